//! Following rollouts to their verdicts. The controller judges; this only reads what it recorded.

use std::{collections::BTreeSet, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::json;

use super::{
    Exit, Outcome, Session, Stop,
    args::Patience,
    history,
    report::{Detail, report},
};
use crate::{
    controller::{LocalFiles, OrderError, Scope},
    model::{
        key::BundleKey,
        name::{App, EnvName, Label},
        notice::{Kind, Notice, Subject, id_at},
        record::{Course, EnvRecord, Hold, Reason, Stamp, UploadRecord, UploadWait, VersionRecord},
    },
    plan::{Unit, Wait},
};

const EVENTS_EVERY: SignedDuration = SignedDuration::from_secs(5);

pub enum Goal {
    Upload(Label, Stamp),
    Hold(Hold),
}

#[derive(Serialize)]
pub struct Verdict {
    environment: EnvName,
    outcome: Exit,
    message: String,
    /// Scripts see this as a failure, but people must not read that the rollout failed.
    #[serde(skip)]
    timed_out: bool,
}

/// Polls quickly at first, since most answers come within a second.
#[derive(Default)]
pub struct Pace(u32);

impl Pace {
    pub async fn pause(&mut self) {
        self.0 += 1;
        tokio::time::sleep(Duration::from_millis(50 << self.0.min(6))).await;
    }
}

/// What has been shown of one entry.
struct Trail {
    name: EnvName,
    names: Vec<EnvName>,
    members: Vec<EnvName>,
    since: Timestamp,
    notices: Vec<Notice>,
    shown: BTreeSet<String>,
    events_at: Timestamp,
}

impl Trail {
    async fn of(
        session: &Session,
        app: &App,
        name: &EnvName,
        since: Timestamp,
    ) -> Result<Self, Stop> {
        let manifest =
            session.controller.wishes(app).await?.manifest.map_err(OrderError::Manifest)?;
        let unit = manifest.as_ref().and_then(|manifest| Unit::named(manifest, name));
        let unit = unit.ok_or_else(|| OrderError::Unmanaged(app.clone(), name.clone()))?;
        let (names, Unit { name, members, .. }) = (history::names(&unit), unit);
        Ok(Self {
            name,
            names,
            members,
            since,
            notices: Vec::new(),
            shown: BTreeSet::new(),
            events_at: since,
        })
    }

    /// Shows what is new, from Beanstalk and from the ledger.
    async fn update(&mut self, session: &Session, app: &App, busy: bool) -> Result<(), Stop> {
        let mut lines = Vec::new();
        self.notices = history::of(session, app, &self.names, &id_at(self.since)).await?;
        let news = self.notices.iter().any(|notice| !self.shown.contains(&notice.id));
        if news || (busy && session.aws().now() >= self.events_at + EVENTS_EVERY) {
            self.events_at = session.aws().now();
            for name in &self.members {
                // Beanstalk's events are a courtesy, and a failure to read them is no verdict.
                for event in session.aws().events(app, name, self.since).await.unwrap_or_default() {
                    let text = format!("{name}: {}", event.message.scrubbed([]));
                    lines.push((event.time, format!("{}{text}", event.time), text));
                }
            }
        }
        for notice in &self.notices {
            let name = notice.environment.as_ref().unwrap_or(&self.name);
            lines.push((
                notice.time,
                notice.id.clone(),
                format!("{name}: [{}] {}", notice.event.name(), notice.message),
            ));
        }
        lines.sort_by_key(|(time, ..)| *time);
        for (time, id, text) in lines {
            if self.shown.insert(id) {
                session.out.progress(format!("{} {text}", time.strftime("%T")));
            }
        }
        Ok(())
    }

    fn note(&mut self, session: &Session, waiting: &str) {
        if !waiting.is_empty() && self.shown.insert(waiting.into()) {
            session.out.progress(format!(
                "{} {}: {waiting}",
                session.aws().now().strftime("%T"),
                self.name
            ));
        }
    }

    fn verdict(&self, outcome: Exit, message: impl Into<String>) -> Verdict {
        Verdict {
            environment: self.name.clone(),
            outcome,
            message: message.into(),
            timed_out: false,
        }
    }

    /// How the rollout of `label` ended, if it has. For a pair only the swap is success.
    fn ending(&self, label: Option<&Label>) -> Option<Verdict> {
        let is_last_step =
            |notice: &Notice| self.members.len() == 1 || notice.change == Some(Subject::Swap);
        self.notices
            .iter()
            .filter(|notice| label.is_none() || notice.label.as_ref() == label)
            .find_map(|notice| {
                let outcome = match notice.event {
                    Kind::RolloutSucceeded if is_last_step(notice) && label.is_some() => Exit::Fine,
                    Kind::RolloutSuperseded if label.is_some() => Exit::Superseded,
                    Kind::RolloutFailed | Kind::RolloutUnproven | Kind::RollbackFailed => {
                        Exit::Failed
                    }
                    _ => return None,
                };
                Some(self.verdict(outcome, &notice.message))
            })
    }
}

/// Follows one version on several entries.
pub async fn rollouts(
    session: &Session,
    app: &App,
    names: &[EnvName],
    goal: &Goal,
    since: Timestamp,
    patience: Patience,
) -> Result<Vec<Verdict>, Stop> {
    let (mut open, mut verdicts, mut pace) = (Vec::new(), Vec::new(), Pace::default());
    for name in names {
        open.push(Trail::of(session, app, name, since).await?);
    }
    let until = session.aws().now() + patience.timeout;
    while !open.is_empty() {
        let wishes = session.controller.wishes(app).await?;
        wishes.manifest.clone().map_err(OrderError::Manifest)?;
        for mut trail in std::mem::take(&mut open) {
            let source = wishes
                .valid()
                .and_then(|manifest| manifest.entries.get(&trail.name)?.source.promoted_from());
            let stopped = verdicts
                .iter()
                .find(|v: &&Verdict| Some(&v.environment) == source && v.outcome != Exit::Fine);
            if let Some(stopped) = stopped {
                let message = format!("it did not get past {}", stopped.environment);
                let verdict = Verdict { environment: trail.name.clone(), message, ..*stopped };
                verdicts.push(verdict);
                continue;
            }
            match judge(session, app, &mut trail, goal).await? {
                Some(verdict) => verdicts.push(verdict),
                None if session.aws().now() > until => verdicts.push(timed_out(&trail, patience)),
                None => open.push(trail),
            }
        }
        if !open.is_empty() {
            pace.pause().await;
        }
    }
    Ok(verdicts)
}

async fn judge(
    session: &Session,
    app: &App,
    trail: &mut Trail,
    goal: &Goal,
) -> Result<Option<Verdict>, Stop> {
    let course = session.aws().get::<Course>(app, &trail.name).await?.value;
    let mut members = Vec::new();
    for name in &trail.members {
        members.push((name.clone(), session.aws().get::<EnvRecord>(app, name).await?.value));
    }
    let records = || members.iter().map(|(_, record)| record);
    trail.update(session, app, records().any(|record| record.op.is_some())).await?;
    let (Goal::Upload(label, _) | Goal::Hold(Hold { label, .. })) = goal;
    if let Some(verdict) = trail.ending(Some(label)) {
        return Ok(Some(verdict));
    }
    let waiting: Vec<_> =
        course.waiting.iter().chain(records().flat_map(|record| &record.waiting)).collect();
    let reasons =
        waiting.iter().map(|waiting| waiting.text.as_str()).collect::<Vec<_>>().join("; ");
    let under_way =
        course.pair.swap.as_ref().is_some_and(|swap| swap.label.as_ref() == Some(label))
            || records().any(|record| {
                record.deploying() == Some(label)
                    || (record.watch.is_some() && record.running.as_ref() == Some(label))
            });
    if under_way {
        return Ok(None);
    }
    let target = course.target();
    let (wished, overtaken) = match (goal, &target) {
        (Goal::Hold(hold), _) => {
            (course.hold.as_ref() == Some(hold), course.hold.as_ref() != Some(hold))
        }
        (Goal::Upload(..), None) => (false, false),
        (Goal::Upload(_, ours), Some(wish)) => match &wish.reason {
            Reason::Hold(_) if wish.label != *label => {
                return Ok(Some(trail.verdict(Exit::Failed, reasons)));
            }
            Reason::Upload(stamp) => {
                (wish.label == *label && stamp >= ours, wish.label != *label && stamp > ours)
            }
            _ => {
                let theirs = session.aws().get::<VersionRecord>(app, &wish.label).await?.value.own;
                (
                    wish.label == *label,
                    wish.label != *label && theirs.is_some_and(|own| own.stamp > *ours),
                )
            }
        },
    };
    let met = match members.as_slice() {
        [(_, record)] => {
            record.done == target
                && record.running.as_ref() == Some(label)
                && !record.redo
                && !record.bad.contains(label)
        }
        _ => {
            let is_live = |name: &EnvName| course.pair.live.as_ref() == Some(name);
            course.pair.served.as_ref().is_some_and(|served| served.version == target)
                && members
                    .iter()
                    .any(|(name, record)| is_live(name) && record.running.as_ref() == Some(label))
        }
    };
    // A pin's failure from before the upload is only that the version was missing.
    let heard = !matches!((goal, &target), (Goal::Upload(..), Some(wish)) if wish.reason == Reason::Pin)
        || !records().any(|record| record.said.has("version"));
    let blocked =
        waiting.iter().any(|waiting| waiting.blocked) && records().all(EnvRecord::is_at_rest);
    Ok(match () {
        () if overtaken => Some(trail.verdict(Exit::Superseded, "a newer wish took its place")),
        () if wished && met => Some(trail.verdict(Exit::Fine, format!("it runs {label}"))),
        () if wished
            && heard
            && (blocked || records().any(|record| record.bad.contains(label))) =>
        {
            Some(trail.verdict(Exit::Failed, reasons))
        }
        () => {
            trail.note(
                session,
                if wished || course.due.is_some() || !course.proven.is_empty() {
                    &reasons
                } else {
                    ""
                },
            );
            None
        }
    })
}

/// `wait`: until the planner has nothing left to do, whatever the change was.
pub async fn wait(session: &Session, env: &str, patience: Patience) -> Outcome {
    let (app, name) = session.environment(env).await?;
    let began = session.aws().now();
    let (mut trail, mut pace, mut label) =
        (Trail::of(session, &app, &name, began).await?, Pace(3), None);
    let verdict = loop {
        let registering = is_registering(session, &app).await?;
        let scope = Scope::Only([name.clone()].into());
        let round = session.controller.look(&app, &scope, &LocalFiles::default()).await?;
        let unrecorded =
            trail.members.iter().any(|name| !round.records.env(name).value.is_at_rest())
                || round.records.course(&trail.name).value.pair.swap.is_some();
        let sent = trail.members.iter().find_map(|name| {
            let record = round.records.env(name).value;
            let watched =
                record.watch.as_ref().and_then(|watch| Some(&watch.deploy.as_ref()?.wish.label));
            record.deploying().or(watched).cloned()
        });
        label = label.or(sent);
        let mut report = report(session, round, Detail::Quick).await?;
        report.manifest_error.map_or(Ok(()), |error| Err(Stop::failed(error)))?;
        report.environments.retain(|env| env.belongs_to(&trail.name));
        trail.update(session, &app, unrecorded).await?;

        let reasons = report
            .environments
            .iter()
            .flat_map(|env| &env.waiting)
            .filter(|reason| reason.wait != Wait::Idle);
        let text =
            reasons.clone().map(|reason| reason.message.as_str()).collect::<Vec<_>>().join("; ");
        let moving = registering
            || unrecorded
            || report.environments.iter().any(|env| env.next.is_some() && !report.observe_only)
            || reasons.clone().any(|reason| reason.wait.is_pending());
        let ended = trail
            .ending(None)
            .or(trail.ending(label.as_ref()).filter(|end| end.outcome != Exit::Fine));
        let stuck = report.environments.iter().any(|env| env.is_troubled() || env.pending);
        match ended {
            Some(verdict) => break verdict,
            None if moving && session.aws().now() > began + patience.timeout => {
                break timed_out(&trail, patience);
            }
            None if moving => trail.note(session, if unrecorded { "" } else { &text }),
            None if stuck => break trail.verdict(Exit::Failed, text),
            None if text.is_empty() => break trail.verdict(Exit::Fine, "nothing is pending"),
            None => break trail.verdict(Exit::Fine, format!("nothing is pending: {text}")),
        }
        pace.pause().await;
    };
    Ok(conclude(session, label.as_ref(), &[verdict]))
}

/// Whether an upload is on its way to being a version.
async fn is_registering(session: &Session, app: &App) -> Result<bool, Stop> {
    let objects = session.aws().objects(&format!("{app}/")).await?;
    let records = session.aws().all::<_, UploadRecord>(app, String::from).await?;
    Ok(objects.iter().filter_map(|(key, versions)| Some((BundleKey::parse(key)?, versions))).any(
        |(key, versions)| {
            let record =
                records.get(&key.path).map(|stored| stored.value.clone()).unwrap_or_default();
            record.next(versions).is_some()
                && record.waiting.is_none_or(|wait| wait == UploadWait::Beanstalk)
        },
    ))
}

fn timed_out(trail: &Trail, patience: Patience) -> Verdict {
    let message = format!("no verdict after {:#}; the rollout goes on", patience.timeout);
    Verdict { timed_out: true, ..trail.verdict(Exit::Failed, message) }
}

/// Prints the verdicts. A failure outweighs being superseded.
pub fn conclude(session: &Session, label: Option<&Label>, verdicts: &[Verdict]) -> Exit {
    for Verdict { environment, outcome, message, timed_out } in verdicts {
        let word = match *timed_out {
            true => "timed out".to_owned(),
            false => format!("{outcome:?}").to_lowercase(),
        };
        session.out.progress(format!("{environment}: {word}: {message}"));
    }
    session.out.value(&json!({ "label": label, "environments": verdicts }));
    let any = |exit: &Exit| verdicts.iter().any(|verdict| verdict.outcome == *exit);
    [Exit::Failed, Exit::Superseded].into_iter().find(any).unwrap_or(Exit::Fine)
}
