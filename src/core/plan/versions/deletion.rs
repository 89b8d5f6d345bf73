//! Deleting a version, with proof: a survey, a condemned mark, and a last look.

use jiff::Timestamp;

use crate::model::{
    EnvRecord, Environment, Event, EventKind, Label, Operation, Status, Version, VersionRecord,
    VersionState,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Deletion {
    Deleted,
    /// This version stays, for this reason.
    Spared(String),
    /// Nothing in the application can be shown to be unneeded just now, for this reason.
    Postponed(String),
}

/// The record of a version in a state of deletion. One that failed processing stays failed.
pub fn marked(old: &VersionRecord, version: &Version, state: VersionState) -> VersionRecord {
    let before = known(old, version);
    let state = if before.state == VersionState::Failed { VersionState::Failed } else { state };
    let bundle = version.bundle.clone();
    let description = version.description.clone();
    VersionRecord { bundle, description, ..before.with_state(state) }
}

/// The record of a version that was marked and then not deleted.
pub fn spared(old: &VersionRecord, version: &Version) -> VersionRecord {
    let before = known(old, version);
    let stays = before.state == VersionState::Failed || before.is_deleted();
    if stays { before } else { before.with_state(VersionState::Ready) }
}

/// The record, unless someone else deleted our version and registered its label again.
fn known(old: &VersionRecord, version: &Version) -> VersionRecord {
    if old.bundle == version.bundle { old.clone() } else { VersionRecord::default() }
}

/// Why a version may not be marked. Taking over another's mark and then sparing the version would
/// reopen the race with a deploy.
pub fn objection_to_mark(old: &VersionRecord, now: Timestamp) -> Option<Deletion> {
    let is_busy = old.is_condemned(now) || old.state == VersionState::Pending;
    is_busy.then(|| Deletion::Spared("it is being deleted or registered".into()))
}

/// The last look's first part: the environments that have moved since the survey, and so need a
/// closer look, unless one plainly runs the version.
pub fn doubts<'a>(
    label: &Label,
    surveyed: &[Environment],
    envs: &'a [Environment],
) -> Result<Vec<&'a Environment>, Deletion> {
    let runs_it =
        |env: &&Environment| env.label.as_ref() == Some(label) && env.status != Status::Terminated;
    if let Some(env) = envs.iter().find(runs_it) {
        return Err(Deletion::Spared(format!("{} runs it", env.name)));
    }
    let has_moved = |env: &&Environment| is_moving(env) || !is_as_in(surveyed, env);
    Ok(envs.iter().filter(|env| env.is_alive()).filter(has_moved).collect())
}

/// The last look's last part: why not to go on, if an environment has moved during the closer look.
pub fn stirred(before: &[Environment], envs: &[Environment]) -> Option<Deletion> {
    let env = envs.iter().find(|env| env.is_alive() && !is_as_in(before, env))?;
    Some(Deletion::Postponed(format!("{} has just changed", env.name)))
}

fn is_as_in(listing: &[Environment], env: &Environment) -> bool {
    let state = |env: &Environment| (env.id.clone(), env.status, env.updated, env.label.clone());
    listing.iter().any(|then| then.name == env.name && state(then) == state(env))
}

/// Whether it may be on its way to a version that Beanstalk does not show.
pub fn is_moving(env: &Environment) -> bool {
    env.status == Status::Updating || (env.status == Status::Launching && env.label.is_none())
}

/// The closer look at one environment. `events` are those since the survey or our operation began, if it is
/// moving, and `instances` are what its instances run.
pub fn reprieve(
    label: &Label,
    env: &Environment,
    record: &EnvRecord,
    events: &[Event],
    instances: &[Label],
) -> Option<Deletion> {
    // The ledger alone cannot tell: our operation may have ended, and someone else's begun.
    let latest = events.iter().rev().find_map(|event| event.request.as_ref());
    // An instance that is taking our update does not tell what a failed deploy had left on it.
    let has_failed = events.iter().any(|event| event.kind == EventKind::Failed);
    if is_moving(env)
        && (has_failed
            || latest.is_none()
            || latest != record.rollout.operation().and_then(Operation::request))
    {
        let why = format!("{} is being updated, to a version that may not show", env.name);
        return Some(Deletion::Postponed(why));
    }
    // A version is in use until the move away from it has ended, and ended well.
    let in_use = record.in_use().chain(instances).any(|used| used == label);
    in_use.then(|| Deletion::Spared(format!("instances of {} may still run it", env.name)))
}
