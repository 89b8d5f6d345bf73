//! One entry as whoever is on call needs it: its state in a word, what is wrong, what waits and for
//! what, and the command to run next. `status` shows it, and these types are its JSON.

mod advice;
mod state;
mod stops;

use std::collections::BTreeMap;

pub use advice::Advice;
use jiff::Timestamp;
use serde::Serialize;
pub use state::State;
pub use stops::{Stop, stops};

use super::{
    queued::Queued,
    report::{AppReport, EnvReport, ReleaseReport, release_reports},
    wait::{Wait, distinct},
};
use crate::model::{AppRecord, Currency, EnvName, Health, Label, Manifest, Notice, options};

#[derive(Serialize)]
pub struct Summary {
    pub name: EnvName,
    pub state: State,
    /// The group that it is a member of.
    pub group: Option<EnvName>,
    /// The environment that has its users.
    pub serving: Option<EnvName>,
    pub version: Option<Label>,
    pub health: Option<Health>,
    pub release: Option<ReleaseReport>,
    /// The release that is on its way, or is being watched.
    pub coming: Option<ReleaseReport>,
    /// What is wrong, other than what it waits for.
    pub problems: Vec<String>,
    pub queued: Queued,
    pub stops: Vec<Stop>,
    pub advice: Option<Advice>,
    /// Only `status ENV` looks this up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_failure: Option<Notice>,
    /// What it waits for, other than a stop.
    #[serde(skip)]
    pub waits: Vec<Wait>,
    /// The call that would be made now, such as "about to deploy v2".
    #[serde(skip)]
    pub next: Option<String>,
    /// What else is worth knowing.
    #[serde(skip)]
    pub remarks: Vec<String>,
}

/// The reports of one entry's environments.
struct Sides<'a> {
    all: Vec<&'a EnvReport>,
    serving: Option<&'a EnvReport>,
    idle: Option<&'a EnvReport>,
    /// The whole application.
    report: &'a AppReport,
    app: &'a AppRecord,
}

/// A summary of each entry, and of each environment that has none.
pub fn summaries(
    report: &AppReport,
    app: &AppRecord,
    manifest: Option<&Manifest>,
    now: Timestamp,
) -> Vec<Summary> {
    let mut entries: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for env in &report.environments {
        entries.entry(env.entry_name()).or_default().push(env);
    }
    let summary = |(name, all): (&EnvName, Vec<_>)| {
        let sides = Sides::of(all, report, app);
        let entry = sides.all[0].entry.as_ref();
        let stops = entry.map(|entry| stops(name, entry, app, manifest, now)).unwrap_or_default();
        let mut summary = Summary::of(name, &sides, stops);
        let keys = manifest.and_then(|manifest| manifest.entries.get(name));
        summary.group = keys.and_then(|keys| Some(keys.group.as_ref()?.name.clone()));
        summary.state = State::of(&summary, &sides);
        summary.advice = Advice::of(&summary, &sides, now);
        summary
    };
    entries.into_iter().map(summary).collect()
}

impl<'a> Sides<'a> {
    fn of(all: Vec<&'a EnvReport>, report: &'a AppReport, app: &'a AppRecord) -> Self {
        let serving = all.iter().copied().find(|env| env.live != Some(false));
        let idle = serving.and(all.iter().copied().find(|env| env.live == Some(false)));
        Self { all, serving, idle, report, app }
    }

    fn waits(&self) -> impl Iterator<Item = &Wait> {
        self.all.iter().flat_map(|env| &env.waiting).map(|reason| &reason.wait)
    }

    fn is_rejected(&self, label: &Label) -> bool {
        self.app.rejected.contains_key(label)
    }

    fn is_pending(&self) -> bool {
        self.all.iter().any(|env| env.pending)
    }
}

impl Summary {
    /// The name to give a command that moves its version: its group's, so that the members stay together.
    fn mover(&self) -> &EnvName {
        self.group.as_ref().unwrap_or(&self.name)
    }

    fn of(name: &EnvName, sides: &Sides, stops: Vec<Stop>) -> Self {
        let serving = sides.serving;
        let entry = sides.all[0].entry.as_ref();
        // A stack that only observes records no release.
        let recorded = entry.filter(|_| !sides.report.observe_only);
        let releases = recorded.map(|entry| release_reports(&entry.releases)).unwrap_or_default();
        let version = serving.and_then(|env| env.version.clone());
        let number = entry.and_then(|entry| entry.releases.pending()).map(|release| release.number);
        let (coming, others): (Vec<_>, Vec<_>) =
            releases.into_iter().partition(|it| Some(it.number) == number && !it.current);
        // Until a failed release has gone back, users have it in place of the one that served.
        let release = others
            .into_iter()
            .filter(|it| it.version == version || !coming.is_empty())
            .min_by_key(|it| !it.current);
        let verb = if sides.report.observe_only { "would" } else { "about to" };
        let queued = serving.map(|env| env.queued.clone()).unwrap_or_default();
        // A window or an approval is worth naming only if something waits.
        let gates = sides.all[0].gates.iter().map(|gate| &gate.wait).filter(|_| !queued.is_empty());
        let waits = sides.waits().chain(gates).filter(|wait| !is_said_otherwise(wait));
        Self {
            name: name.clone(),
            state: State::UpToDate,
            group: None,
            serving: serving.map(|env| env.name.clone()),
            version,
            health: serving.and_then(|env| env.health),
            release,
            coming: coming.into_iter().next(),
            problems: problems(sides),
            waits: distinct(waits.cloned().collect()),
            next: sides
                .all
                .iter()
                .find_map(|env| env.next.as_ref())
                .map(|next| format!("{verb} {next}")),
            remarks: serving
                .and_then(|env| outdated(env.platform.as_ref()?, &queued))
                .into_iter()
                .collect(),
            queued,
            stops,
            advice: None,
            last_failure: None,
        }
    }
}

/// Whether a wait is a stop, which is named with its author, or says nothing to a person.
fn is_said_otherwise(wait: &Wait) -> bool {
    use Wait::*;
    matches!(wait, Held { .. } | SettingsHeld | Suspended | Frozen { .. } | Idle | Unmanaged)
        || matches!(wait, BehindSettings { .. } | IdleNotReady { .. })
}

fn problems(sides: &Sides) -> Vec<String> {
    let mut problems = Vec::new();
    if let Some(env) = sides.serving {
        problems.extend(env.alarm.as_ref().map(|name| format!("the alarm {name} is firing")));
        if !env.record.versions.mixed.is_empty() && env.record.rollout.is_at_rest() {
            problems.push("its instances may run different versions".into());
        }
        let is_told =
            |wait: &Wait| matches!(wait, Wait::RunsRejected { .. } | Wait::LeavingRejected { .. });
        let rejected =
            env.version.as_ref().filter(|it| sides.is_rejected(it) && !env.waits_for(is_told));
        problems.extend(rejected.map(|label| format!("it runs {label}, which was rejected")));
        let drift = Vec::from_iter(env.drift.iter().filter(|it| *it != "version"));
        if !drift.is_empty() {
            problems.push(format!("changed from outside: {}", options::named(drift)));
        }
    }
    if let Some(env) = sides.idle.filter(|env| state::is_of_no_use(env)) {
        let health = env.health.filter(|_| state::is_harmed(env));
        let how = health.map_or("gone".into(), |health| format!("{health:?}"));
        problems.push(format!("its idle side {} is {how}", env.name));
    }
    problems
}

/// How its platform falls behind, unless the newer version is queued.
fn outdated(currency: &Currency, queued: &Queued) -> Option<String> {
    let newer = currency.newer.as_ref().filter(|_| queued.platform.is_none());
    let decline = currency.decline().map(|state| format!("its platform branch is {state}"));
    decline.or(newer.map(|newer| format!("platform {newer} is out")))
}

/// A name as one word of a shell's command.
fn quoted(name: &str) -> String {
    shlex::try_quote(name).map_or(name.into(), Into::into)
}
