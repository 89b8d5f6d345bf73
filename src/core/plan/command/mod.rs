//! What an operator's commands do to an entry's records, and what the operator is told. The next
//! reconcile does the rest. A command changes only what it names.

mod group;
mod rejection;
mod rollback;
mod stops;
#[cfg(test)]
mod tests;
mod withdrawal;

use std::collections::BTreeMap;

pub use group::{group_candidates, group_stop};
use jiff::Timestamp;
pub use rejection::{readmit, reject};
pub use stops::{apply_to_all, left_standing};

use super::{
    evidence::lift_stops, gates::is_application_suspended, progress::Followed, succession::succeed,
};
use crate::model::{
    App, AppRecord, Approval, Author, Disowning, EVERY_TICK, Entry, EntryRecord, EnvName,
    EnvRecord, Finding, Freeze, HeldSettings, Hold, Label, Manifest, Part, Request, Signature,
    StepBack, StopKind, Version, VersionRecord, VersionState, VersionStatus, push_newest,
};

const MAX_APPROVED: usize = 20;

/// What an operator can ask of an entry.
#[derive(Clone, Debug)]
pub enum OperatorCommand {
    Deploy(Label),
    /// The desired settings, with this version or else with the one that is held or runs.
    DeploySettings(Option<Label>),
    Rollback,
    /// One member's part in the rollback of its group, which goes to this version.
    RollbackWithGroup(Label),
    /// A rollback of settings.
    Revert,
    /// The release with this number.
    RollbackTo(u32),
    Approve(Label),
    /// Under `approval: always`, the change with this id.
    ApproveChange(String),
    Freeze(Freeze),
    Reload,
    Restart,
    Retry,
    Suspend,
    Resume,
    /// One member's part in its group's `resume`, which ends this kind of stop.
    ResumeWithGroup(StopKind),
}

impl OperatorCommand {
    /// Whether it is the cause of the rollout that follows, and not only lets one go on.
    pub fn is_a_cause(&self) -> bool {
        use OperatorCommand::*;
        matches!(
            self,
            Deploy(_)
                | DeploySettings(_)
                | Rollback
                | RollbackWithGroup(_)
                | Revert
                | RollbackTo(_)
                | Reload
                | Restart
        )
    }

    /// Whether it only stops things, which must work while someone is still fixing the manifest.
    pub fn is_a_stop(&self) -> bool {
        matches!(self, Self::Suspend | Self::Freeze(_))
    }
}

/// What a command is given in.
pub struct Setting<'a> {
    pub now: Timestamp,
    pub author: &'a Author,
    pub app: &'a App,
    pub whole: &'a AppRecord,
    /// The manifest in force, and whether its file is broken.
    pub manifest: Option<&'a Manifest>,
    pub is_broken: bool,
    /// The entry's name, and its keys if the manifest has it.
    pub name: &'a EnvName,
    pub entry: Option<&'a Entry>,
    /// Whether the command was given to the entry's whole group.
    pub is_of_group: bool,
    /// Whether each version that has been looked up can be deployed.
    pub deployable: &'a BTreeMap<Label, bool>,
    /// The other entries that its environments last belonged to, as far as they have been looked up.
    pub formers: &'a BTreeMap<EnvName, EntryRecord>,
}

impl Setting<'_> {
    fn can_deploy(&self, label: &Label) -> Result<bool, Refusal> {
        self.deployable.get(label).copied().ok_or_else(|| Refusal::LookUp(label.clone()))
    }

    fn signature(&self) -> Signature {
        Signature { at: self.now, author: self.author.clone() }
    }

    fn is_rejected(&self, label: &Label) -> bool {
        self.whole.rejected.contains_key(label)
    }

    fn require_version(&self, label: &Label) -> Result<(), Refusal> {
        let missing = || Refusal::NoVersion(self.app.clone(), label.clone());
        self.can_deploy(label)?.then_some(()).ok_or_else(missing)
    }
}

/// The records that a command may change: an entry's, and those of its environments.
#[derive(Clone)]
pub struct Subject {
    pub entry: EntryRecord,
    pub members: Vec<(EnvName, EnvRecord)>,
}

impl Subject {
    /// The record of the environment that its users reach.
    fn serving(&self) -> Option<&EnvRecord> {
        let is_serving = |name: &EnvName| !self.entry.is_idle(self.members.len(), name);
        self.members.iter().find(|(name, _)| is_serving(name)).map(|(_, record)| record)
    }

    fn serving_mut(&mut self) -> Option<&mut EnvRecord> {
        let entry = &self.entry;
        let sides = self.members.len();
        self.members
            .iter_mut()
            .find(|(name, _)| !entry.is_idle(sides, name))
            .map(|(_, record)| record)
    }

    fn records(&mut self) -> impl Iterator<Item = &mut EnvRecord> {
        self.members.iter_mut().map(|(_, record)| record)
    }
}

/// What has come of a command.
#[derive(Default)]
pub struct Outcome {
    /// A sentence for the history.
    pub message: String,
    /// The version that it names.
    pub label: Option<Label>,
    /// What else whoever gave it must know.
    pub caveat: Option<String>,
    /// A stop that it has left standing.
    pub remark: Option<String>,
    /// What the entry is now held on, and how to follow that.
    pub held: Option<(String, Followed)>,
}

impl Outcome {
    fn of(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }
}

/// Whether a command may name this version.
pub fn can_deploy(record: &VersionRecord, listed: Option<&Version>) -> bool {
    record.state == VersionState::Ready && listed.is_some_and(|v| v.status != VersionStatus::Failed)
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// The command is to be given again, once it is known whether this version can be deployed.
    #[error("version {0} is yet to be looked up")]
    LookUp(Label),
    /// The same, once this entry's record has been read.
    #[error("entry {0} is yet to be looked up")]
    LookUpEntry(EnvName),
    #[error("{0} has no usable version {1}: see `beanpole versions`, or `beanpole restore` it")]
    NoVersion(App, Label),
    #[error(
        "no earlier good version is on record: choose one from `beanpole versions` and deploy it, or pass --settings"
    )]
    NothingEarlier,
    #[error(
        "no earlier version has run well on every member: choose one from `beanpole versions`, and deploy it"
    )]
    NothingInCommon,
    #[error("it is not known to run a version: name one")]
    NothingRuns,
    #[error("it is held on {0}, which freezes its settings: run `beanpole resume` first")]
    Held(Label),
    #[error("it is held on its earlier settings: run `beanpole resume` first")]
    SettingsHeld,
    #[error("a restart would swap a pair that is held: run `beanpole resume` first")]
    PairHeld,
    #[error("{0} is suspended: resume it first")]
    Suspended(EnvName),
    #[error("no earlier settings are on record: put the earlier template or manifest back")]
    NoEarlierSettings,
    #[error("the manifest is broken, so its desired settings are not known: fix it first")]
    BrokenManifest,
    #[error("release {0} is not on record: choose one from `beanpole releases`")]
    NoRelease(u32),
    #[error("release {0} cannot come back whole, since {1}")]
    NotWhole(u32, String),
    #[error("{0} was rejected: only `beanpole deploy` can force it")]
    Rejected(Label),
    #[error("{0} is not rejected: see `beanpole versions`")]
    NotRejected(Label),
}

/// Applies the command. After a refusal the records must be thrown away.
pub fn apply(
    command: &OperatorCommand,
    at: &Setting,
    to: &mut Subject,
) -> Result<Outcome, Refusal> {
    if at.entry.is_some() {
        let identities = to.members.iter_mut().map(|(name, record)| (&*name, &mut record.identity));
        let former =
            |name: &EnvName| at.formers.get(name).ok_or(Refusal::LookUpEntry(name.clone()));
        succeed(&mut to.entry, at.name, identities.collect(), former)?;
    }
    to.entry.due = Some(EVERY_TICK);
    to.entry.waiting = None;
    to.records().for_each(|record| record.waiting = None);
    // The hold that leaves a rejected version is nobody's stop, so no command names or ends it.
    let leaving = to.entry.hold.take_if(|hold| hold.leaves.is_some());
    let mut outcome = match command {
        OperatorCommand::Deploy(label) => deploy(at, to, label)?,
        OperatorCommand::DeploySettings(label) => deploy_settings(at, to, label.as_ref())?,
        OperatorCommand::Rollback => rollback::of_version(at, to, leaving.as_ref())?,
        OperatorCommand::RollbackWithGroup(label) => group::rollback(at, to, label),
        OperatorCommand::Revert => rollback::of_settings(at, to)?,
        OperatorCommand::RollbackTo(number) => rollback::to_release(at, to, *number)?,
        OperatorCommand::Approve(label) => approve(at, to, label)?,
        OperatorCommand::ApproveChange(id) => {
            to.entry.approve(Some(id.clone()));
            Outcome::of(format!("An operator approved the change {id}"))
        }
        OperatorCommand::Reload => reload(to)?,
        OperatorCommand::Restart => restart(at, to)?,
        OperatorCommand::Retry => retry(at, to),
        OperatorCommand::Freeze(freeze) => stops::freeze(at, &mut to.entry, *freeze),
        OperatorCommand::Suspend => stops::suspend(at, &mut to.entry),
        OperatorCommand::Resume => stops::resume(at, &mut to.entry),
        OperatorCommand::ResumeWithGroup(kind) => group::resume(&mut to.entry, *kind),
    };
    let is_about_a_stop = matches!(command, OperatorCommand::Suspend | OperatorCommand::Restart);
    if outcome.held.is_none() && !is_about_a_stop {
        outcome.remark = stops::standing(at, &to.entry);
    }
    if outcome.held.is_some() {
        to.entry.signatures.sign(StopKind::Hold, at.signature());
        to.entry.hold.iter_mut().for_each(|hold| hold.is_of_group = at.is_of_group);
    }
    if let Some(label) = outcome.label.as_ref().filter(|_| outcome.held.is_some()) {
        let caveats = [outcome.caveat.take(), disowning(&to.entry, label), apart(at)];
        outcome.caveat = caveats.into_iter().flatten().reduce(|all, next| format!("{all}. {next}"));
    }
    to.entry.hold = to.entry.hold.take().or(leaving);
    Ok(outcome)
}

/// The warning for a version that another stack has withdrawn.
fn disowning(entry: &EntryRecord, label: &Label) -> Option<String> {
    let Disowning { source, state } = entry.disowned.get(label)?;
    Some(format!("{source} has withdrawn {label}: {}", state.withdrawal()?))
}

/// The warning for a command that moves one member of a group by itself.
fn apart(at: &Setting) -> Option<String> {
    let group = &at.entry?.group.as_ref().filter(|_| !at.is_of_group)?.name;
    Some(format!(
        "This moves only {}. To keep its group together, give the command to {group}",
        at.name
    ))
}

fn deploy(at: &Setting, to: &mut Subject, label: &Label) -> Result<Outcome, Refusal> {
    at.require_version(label)?;
    let rejected = if at.is_rejected(label) { ", which was rejected" } else { "" };
    let message =
        format!("An operator asked for {label}{rejected}, and holds it until `beanpole resume`");
    let has_gates =
        at.entry.is_some_and(|it| it.approval == Approval::Always || !it.windows.is_empty());
    let caveat = has_gates.then(|| "A deploy waits for no approval, freeze or window".into());
    let mut new = Hold::new(label.clone(), at.now);
    let caveat = rejection::force(at, &mut new).or(caveat);
    Ok(Outcome { caveat, ..hold(to, new, message) })
}

fn deploy_settings(
    at: &Setting,
    to: &mut Subject,
    label: Option<&Label>,
) -> Result<Outcome, Refusal> {
    if at.is_broken {
        return Err(Refusal::BrokenManifest);
    }
    label.map(|label| at.require_version(label)).transpose()?;
    let running =
        to.serving().and_then(|it| it.rollout.deploying().or(it.versions.running.as_ref()));
    let has_failed =
        |label: &Label| to.members.iter().any(|(_, it)| it.evidence.bars_version(label));
    let held = to.entry.hold.as_ref().filter(|it| it.refusal.is_none() && !has_failed(&it.label));
    let is_named = label.is_some();
    let forces = held.filter(|_| !is_named).and_then(|hold| hold.forces);
    let label =
        label.or(held.map(|hold| &hold.label)).or(running).cloned().ok_or(Refusal::NothingRuns)?;
    let message = format!(
        "An operator asked for the desired settings with {label}, and holds them until `beanpole resume`"
    );
    to.entry.settings_hold = None;
    to.records().for_each(|record| record.rollout.give_up(StepBack::is_settings));
    let mut new = Hold { settings: HeldSettings::Desired, ..Hold::new(label, at.now) };
    let caveat = if is_named { rejection::force(at, &mut new) } else { None };
    new.forces = new.forces.or(forces);
    Ok(Outcome { caveat, ..hold(to, new, message) })
}

/// Holds the entry on a release, which goes even if its version has failed here.
fn hold(to: &mut Subject, hold: Hold, message: String) -> Outcome {
    let version = Part::Version(hold.label.clone());
    for record in to.records() {
        let is_unsound = !record.versions.mixed.is_empty()
            || record.evidence.of(&version) == Some(Finding::Failed);
        record.evidence.forget(&version);
        if is_unsound && record.rollout.deploying() != Some(&hold.label) {
            record.evidence.note(version.clone(), Finding::Retried);
        }
        record.rollout.give_up(StepBack::is_version);
        record.rollout.forget_rebuffs();
        record.rollout.needs_two_calls = false;
        // An operator who is in a hurry does not wait for the old side to drain.
        record.identity.idle_since = None;
    }
    to.entry.pair.failed = false;
    to.entry.pair.rollout.forget_rebuffs();
    to.entry.hold = Some(hold.clone());
    let label = Some(hold.label.clone());
    let held = if hold.settings == HeldSettings::Current && hold.platform.is_none() {
        (hold.label.to_string(), Followed::Hold(hold))
    } else {
        (format!("{} and those settings", hold.label), Followed::Release(hold.at))
    };
    Outcome { label, held: Some(held), ..Outcome::of(message) }
}

fn approve(at: &Setting, to: &mut Subject, label: &Label) -> Result<Outcome, Refusal> {
    at.require_version(label)?;
    if at.is_rejected(label) {
        return Err(Refusal::Rejected(label.clone()));
    }
    push_newest(&mut to.entry.approved, label.clone(), MAX_APPROVED);
    let is_needless = at.entry.is_some_and(|entry| entry.approval != Approval::Manual);
    let needless =
        "It needs no approval, so nothing changes: only `approval: manual` waits for one";
    Ok(Outcome {
        label: Some(label.clone()),
        caveat: is_needless.then(|| needless.into()),
        ..Outcome::of(format!("An operator approved {label}"))
    })
}

fn reload(to: &mut Subject) -> Result<Outcome, Refusal> {
    if let Some(hold) = &to.entry.hold {
        return Err(Refusal::Held(hold.label.clone()));
    }
    if to.entry.settings_hold.is_some() {
        return Err(Refusal::SettingsHeld);
    }
    to.entry.served.settings = None;
    for record in to.records() {
        record.settings.reload = true;
        record.settings.behind = None;
        record.settings.forget_failures(|_| true);
    }
    Ok(Outcome::of("An operator asked for the template in full"))
}

fn restart(at: &Setting, to: &mut Subject) -> Result<Outcome, Refusal> {
    let is_suspended = to.entry.suspended
        || at.entry.is_some_and(|entry| entry.suspend)
        || is_application_suspended(at.manifest, at.whole);
    // It would otherwise lie in wait, and come as a surprise.
    if is_suspended && !to.entry.is_held() {
        return Err(Refusal::Suspended(at.name.clone()));
    }
    if to.members.len() > 1 && to.entry.is_held() {
        return Err(Refusal::PairHeld);
    }
    to.entry.restart = Some(at.now);
    Ok(Outcome::of("An operator asked for a restart"))
}

/// Ends every failure of the entry's, and whatever was rolled back by hand.
fn retry(at: &Setting, to: &mut Subject) -> Outcome {
    let Subject { entry, members } = to;
    let desired = entry.version_to_run().map(|desired| desired.label);
    let mut has_failed = std::mem::take(&mut entry.pair.failed);
    entry.pair.stalled = None;
    entry.pair.failed_move = None;
    has_failed |= entry.pair.overruled.take().is_some();
    if at.entry.is_some_and(|keys| keys.source.promoted_from().iter().any(|it| it.contains('/'))) {
        entry.retried = Some(at.now);
    }
    entry.pair.rollout.forget_rebuffs();
    if let Some(hold) = &mut entry.hold {
        hold.refusal = None;
    }
    for (_, record) in members.iter_mut() {
        let restart = record.upkeep.failed_restart.take();
        let ended = record.upkeep.moving.take_if(|moving| moving.end.is_some());
        has_failed |= restart.is_some()
            || ended.is_some()
            || record.settings.failure.is_some()
            || desired.as_ref().is_some_and(|label| record.evidence.bars_version(label))
            || record.evidence.iter().any(|evidence| matches!(evidence.part, Part::Platform(_)));
        entry.restart = entry.restart.or(restart.filter(|it| it.is_asked).map(|it| it.since));
        // Alarms are not read each tick on a version that has failed, so one may have fired until now.
        if record.is_on_bad() && !record.health.policy.alarms.is_empty() {
            record.health.alarmed = at.now;
        }
        retry_evidence(record, desired.as_ref(), at.entry.is_some());
        record.checks.retry();
        record.rollout.forget_rebuffs();
        record.versions.repairs = Default::default();
        record.identity.launched &= record.identity.id.is_some() && record.identity.gone.is_none();
        record.settings.forget_failures(|_| true);
        record.settings.behind = None;
        record.settings.repairs = Default::default();
    }
    if has_failed && members.len() > 1 {
        entry.served = Request::default();
    }
    let group = at.entry.and_then(|keys| keys.group.as_ref()).filter(|_| !at.is_of_group);
    let caveat = group.map(|it| {
        format!("A version that its group has given up needs `beanpole retry {}`", it.name)
    });
    Outcome { caveat, ..Outcome::of("An operator asked to try again") }
}

fn retry_evidence(record: &mut EnvRecord, desired: Option<&Label>, is_managed: bool) {
    lift_stops(record);
    for evidence in Vec::from_iter(record.evidence.iter().cloned()) {
        let is_sent_again = match (&evidence.part, evidence.finding) {
            (_, Finding::RanWell) => continue,
            (Part::Version(label), finding) => {
                Some(label) == desired && finding != Finding::Withdrawn
            }
            // A content that has yet to be taken here must succeed here before it goes on.
            (Part::Content(_), _) => is_managed,
            _ => false,
        };
        if is_sent_again {
            record.evidence.note(evidence.part, Finding::Retried);
        } else {
            record.evidence.forget(&evidence.part);
        }
    }
}
