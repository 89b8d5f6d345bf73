//! Following rollouts to their verdicts. The planner judges; this reads, shows and waits.

use std::{collections::BTreeSet, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{Exit, Exited, Out, Session, Stop, args::Patience};
use crate::{
    controller::{
        LocalFiles, Scope,
        command::{CommandError, target_of},
        preview::{self, look},
        until_settled,
        uploads::{objects, unhandled},
    },
    model::{App, AppRecord, EntryRecord, EnvName, Label, Notice, ROOT, VersionRecord, id_at},
    plan::{
        Target,
        progress::{
            Company, Ending, Followed, OpenCheck, Stage, Trace, Verdict, beside_checks, with_checks,
        },
        report::Detail,
    },
};

const EVENTS_EVERY: SignedDuration = SignedDuration::from_secs(5);

/// The pauses between polls. The first are short, since most answers come within a second.
#[derive(Default)]
pub struct Pace(u32);

impl Pace {
    pub async fn pause(&mut self) {
        self.0 += 1;
        tokio::time::sleep(Duration::from_millis(50 << self.0.min(6))).await;
    }
}

/// One entry that is being followed, and what has been shown of it.
struct Trail<'a> {
    session: &'a Session,
    app: &'a App,
    target: Target<'a>,
    since: Timestamp,
    shown: BTreeSet<String>,
    events_at: Timestamp,
}

impl<'a> Trail<'a> {
    fn new(session: &'a Session, app: &'a App, target: Target<'a>, since: Timestamp) -> Self {
        Self { session, app, target, since, shown: BTreeSet::new(), events_at: since }
    }

    /// Reads what has been published, and shows what is new there and in Beanstalk's events.
    async fn update(&mut self, trace: &mut Trace, busy: bool) -> Result<(), Stop> {
        let (Session { cx, out, .. }, mut lines) = (self.session, Vec::new());
        trace.history =
            cx.ledger.history(self.app, &self.target.names(), &id_at(self.since)).await?;
        let news = trace.history.iter().any(|notice| !self.shown.contains(&notice.id));
        if news || (busy && cx.now() >= self.events_at + EVENTS_EVERY) {
            self.events_at = cx.now();
            for name in &self.target.members {
                // Beanstalk's events are a courtesy, and a failure to read them is no verdict.
                let events = cx.beanstalk.events(self.app, name, self.since).await;
                for event in events.unwrap_or_default() {
                    let Some(words) = event.kind.words() else { continue };
                    let text = format!("{name}: {words}");
                    lines.push((event.time, format!("{}{text}", event.time), text));
                }
            }
        }
        for Notice { id, time, event, message, environment, .. } in &trace.history {
            let name = environment.as_ref().unwrap_or(&self.target.name);
            lines.push((*time, id.clone(), format!("{name}: [{}] {message}", event.name())));
        }
        lines.sort_by_key(|(time, ..)| *time);
        for (time, id, text) in lines {
            if self.shown.insert(id) {
                out.progress(format!("{} {text}", time.strftime("%T")));
            }
        }
        Ok(())
    }

    /// The verdict, if the rollout has ended or patience since `began` has. If not, shows why.
    fn verdict(&mut self, stage: Stage, began: Timestamp, patience: Patience) -> Option<Verdict> {
        let Session { cx, out, .. } = self.session;
        let (name, now) = (&self.target.name, cx.now());
        let verdict = Verdict::of(name, &stage, now, began + patience.timeout, patience.timeout);
        if let (Stage::Open(waiting) | Stage::Gated(_, waiting), None) = (stage, &verdict)
            && !waiting.is_empty()
            && self.shown.insert(waiting.clone())
        {
            out.progress(format!("{} {name}: {waiting}", now.strftime("%T")));
        }
        verdict
    }

    async fn stage_of(&mut self, followed: &Followed, ended: &[Verdict]) -> Result<Stage, Stop> {
        let (ledger, app) = (&self.session.cx.ledger, self.app);
        let entry = ledger.get::<EntryRecord>(app, &self.target.name).await?.value;
        let mut trace = Trace { entry, members: Vec::new(), history: Vec::new() };
        for name in &self.target.members {
            trace.members.push((name.clone(), ledger.get(app, name).await?.value));
        }
        let busy = trace.is_in_flight();
        self.update(&mut trace, busy).await?;
        let theirs = match trace.entry.version_to_run() {
            Some(desired) => ledger.get(app, &desired.label).await?.value,
            None => VersionRecord::default(),
        };
        let stage = trace.of_version(followed, &theirs);
        // A rollback is done without a check, even if it leaves settings that owe one.
        if followed.goes_back() {
            return Ok(stage);
        }
        let stage = with_checks(&trace, stage, &self.target.name, followed.label(), self.since);
        Ok(beside_checks(&trace, stage, ended))
    }
}

/// Follows one upload or one command on several entries, each with its own part in that.
pub async fn rollouts(
    session: &Session,
    app: &App,
    requests: &[(EnvName, Followed)],
    since: Timestamp,
    patience: Patience,
) -> Result<Vec<Verdict>, Stop> {
    let (mut open, mut verdicts, mut pace) = (Vec::new(), Vec::new(), Pace::default());
    let Some((_, first)) = requests.first() else { return Ok(verdicts) };
    // An upload goes nowhere under a broken manifest, but an operator's command does.
    let (files, is_upload) = (&session.cx.files, matches!(first, Followed::Upload(..)));
    let loaded =
        if is_upload { files.manifest(app).await? } else { files.manifest_in_force(app).await? };
    for (name, followed) in requests {
        open.push((Trail::new(session, app, target_of(&loaded, app, name)?, since), followed));
    }
    let began = session.cx.now();
    loop {
        let current = if is_upload { files.manifest(app).await?.manifest } else { Ok(None) };
        let current = current.map_err(CommandError::Manifest)?;
        let rejection = rejection(session, app, first).await;
        for (mut trail, followed) in std::mem::take(&mut open) {
            let entry = current.as_ref().and_then(|it| it.entries.get(&trail.target.name));
            let mut sources =
                entry.map(|it| it.source.promoted_from().to_vec()).unwrap_or_default();
            if let Some(group) = trail.target.entry.and_then(|entry| entry.group.as_ref())
                && !followed.goes_back()
            {
                sources.extend_from_slice(group.before(&trail.target.name));
            }
            let stage = match rejection.clone().or(Stage::behind(&verdicts, &sources)) {
                Some(stage) => stage,
                None => trail.stage_of(followed, &verdicts).await?,
            };
            match trail.verdict(stage, began, patience) {
                Some(verdict) => verdicts.push(verdict),
                None => open.push((trail, followed)),
            }
        }
        if open.is_empty() {
            return Ok(verdicts);
        }
        pace.pause().await;
    }
}

/// The end of an upload's rollouts, if its version has been rejected.
async fn rejection(Session { cx, .. }: &Session, app: &App, followed: &Followed) -> Option<Stage> {
    let Followed::Upload(label, _) = followed else { return None };
    let signature =
        cx.ledger.get::<AppRecord>(ROOT, app).await.ok()?.value.rejected.remove(label)?;
    Some(Stage::Ended(Ending::Failed, format!("{label} was rejected {signature}")))
}

/// `wait`: until the planner has nothing left to do, whatever the change was.
pub async fn wait(session: &Session, env: &str, patience: Patience) -> Exited {
    let found = session.entries(env).await?;
    let names = found.names().iter().cloned().collect();
    let (label, verdicts) =
        entries(session, &found.app, &names, session.cx.now(), patience, false).await?;
    Ok(conclude(&session.out, label.as_ref(), &verdicts))
}

/// Follows entries until nothing is pending. Also returns the first version seen rolling out. A
/// change that `is_of_files` is still pending under a hold or a suspension.
pub async fn entries(
    session @ Session { cx, .. }: &Session,
    app: &App,
    names: &BTreeSet<EnvName>,
    began: Timestamp,
    patience: Patience,
    is_of_files: bool,
) -> Result<(Option<Label>, Vec<Verdict>), Stop> {
    let (loaded, mut open) = (cx.files.manifest_in_force(app).await?, Vec::new());
    for name in names {
        open.push((Trail::new(session, app, target_of(&loaded, app, name)?, began), None));
    }
    let (mut pace, mut first, mut verdicts) = (Pace(3), None, Vec::new());
    while !open.is_empty() {
        let uploads = unhandled(cx, app, &objects(cx, &format!("{app}/")).await?).await?;
        let unended = BTreeSet::from_iter(open.iter().map(|(trail, _)| trail.target.name.clone()));
        let scope = &Scope::Only(unended.clone());
        let (records, report) = until_settled(|| async {
            let snapshot = look(cx, app, scope, &LocalFiles::default()).await?;
            Ok((snapshot.records.clone(), preview::report(cx, snapshot, Detail::Quick).await?))
        })
        .await?;
        for (mut trail, label) in std::mem::take(&mut open) {
            let Target { name, members, entry: keys, .. } = trail.target.clone();
            let members = members.iter().map(|name| (name.clone(), records.env(name).value));
            let entry = records.entry(&name).value;
            let mut trace = Trace { entry, members: members.collect(), history: Vec::new() };
            let (label, busy) = (label.or(trace.rolling_out()), !trace.is_at_rest());
            first = first.or(label.clone());
            trail.update(&mut trace, busy).await?;
            let envs =
                Vec::from_iter(report.environments.iter().filter(|env| env.belongs_to(&name)));
            let company = Company {
                observe_only: report.observe_only,
                uploads: &uploads,
                ended: &verdicts,
                unended: &unended,
                is_of_files,
            };
            let stage = trace.of_entry(keys, &envs, label.as_ref(), &company);
            let stage = with_checks(&trace, stage, &name, None, began);
            let stage = beside_checks(&trace, stage, &verdicts);
            match trail.verdict(stage, began, patience) {
                Some(verdict) => verdicts.push(verdict),
                None => open.push((trail, label)),
            }
        }
        if !open.is_empty() {
            pace.pause().await;
        }
    }
    Ok((first, verdicts))
}

/// Prints the verdicts, for people and as JSON.
pub fn conclude(out: &Out, label: Option<&Label>, verdicts: &[Verdict]) -> Exit {
    out.value(
        &json!({ "label": label, "environments": verdicts, "checks": open_checks(verdicts) }),
    );
    tell(out, verdicts)
}

pub fn open_checks(verdicts: &[Verdict]) -> Vec<&OpenCheck> {
    verdicts.iter().flat_map(|verdict| &verdict.checks).collect()
}

/// Prints the verdicts for people, and returns the exit of the worst.
pub fn tell(out: &Out, verdicts: &[Verdict]) -> Exit {
    for Verdict { environment, outcome, message, timed_out, .. } in verdicts {
        let word =
            if *timed_out { "timed out".into() } else { format!("{outcome:?}").to_lowercase() };
        out.progress(format!("{environment}: {word}: {message}"));
    }
    match verdicts.iter().map(|verdict| verdict.outcome).max() {
        Some(Ending::Failed) => Exit::Failed,
        Some(Ending::Superseded) => Exit::Superseded,
        Some(Ending::Waiting) => Exit::Pending,
        Some(Ending::Fine) | None => Exit::Fine,
    }
}
