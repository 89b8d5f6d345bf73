//! The second step: naming the state that an environment is in, given its goal.

use super::{launch::compose_launch, verdict::is_overdue};
use crate::{
    model::{
        Change, DesiredVersion, Digest, DriftPolicy, EnvRecord, Environment, Label, Launch, Layer,
        PendingPlatform, PendingRevert, PendingRollback, SettingsRecord, SettingsSync,
        SettingsUpdate, Status, Task, Tier,
    },
    plan::{
        gates,
        input::{EnvInput, Goal, Reach, Result},
        settings::{SettingsState, changed_layers, desired_settings},
        wait::Wait,
    },
};

#[derive(Debug)]
pub enum EnvState {
    /// Our own operation is under way, or it is missing and is not to be launched.
    OutOfReach,
    /// It is alive and cannot take an operation, for this reason.
    Unavailable(Wait),
    /// It is missing and cannot be launched, for this reason, with the files that have this digest.
    Unlaunchable(Wait, Option<Digest>),
    Launchable(Box<Launch>, Box<Change>),
    SettingsOutdated(Box<SettingsUpdate>, Layer),
    VersionBehindSettings(Label),
    VersionFailed(Label),
    VersionOutdated(DesiredVersion),
    /// The desired version was met, and someone has since deployed another.
    VersionDrifted(DesiredVersion),
    /// Its version is not ours to change just now.
    VersionLeftAlone,
    UpToDate(Option<DesiredVersion>),
    RollbackPending(PendingRollback),
    RevertPending(PendingRevert),
    UpkeepDue(Task),
    PlatformRollbackPending(PendingPlatform),
}

/// Any pending rollback of settings, the state with regard to the goal, and any pending rollback of
/// the version. That comes later because a fix that can go this very moment overtakes it. The platform's
/// rollback and any upkeep come last.
pub fn classify(
    cx: EnvInput,
    record: &EnvRecord,
    goal: Goal,
    settings: SettingsState,
) -> Result<Vec<EnvState>> {
    let state = match (goal.reach, free(cx, record), settings) {
        (Reach::Launch(prefix), ..) => return Ok(vec![missing(cx, record, goal, prefix)?]),
        (_, Err(None), _) => return Ok(vec![EnvState::OutOfReach]),
        (_, Err(Some(wait)), _) => return Ok(vec![EnvState::Unavailable(wait)]),
        (.., SettingsState::Outdated(update, layer)) => EnvState::SettingsOutdated(update, layer),
        (Reach::Rollback, ..) => EnvState::VersionLeftAlone,
        (.., settings) => version(record, goal, &settings),
    };
    let rollback = record.rollout.pending_rollback().cloned().map(EnvState::RollbackPending);
    let revert = record.rollout.pending_revert().cloned().map(EnvState::RevertPending);
    let platform =
        record.rollout.pending_platform().cloned().map(EnvState::PlatformRollbackPending);
    let upkeep = goal.upkeep.zip(cx.env).and_then(|(goal, env)| goal.next(env, record));
    let rest = [rollback, platform, upkeep.map(EnvState::UpkeepDue)].into_iter().flatten();
    Ok(revert.into_iter().chain([state]).chain(rest).collect())
}

/// The environment, if it can take an operation now. If not, any obstacle that is worth telling.
pub fn free<'a>(cx: EnvInput<'a>, record: &EnvRecord) -> Result<&'a Environment, Option<Wait>> {
    let overdue = record.health.busy_since.is_some_and(|at| is_overdue(cx, record, at));
    match cx.living() {
        _ if record.rollout.is_in_flight() => Err(None),
        Some(env) if env.tier == Tier::Cluster => Err(Some(Wait::Unsupported)),
        Some(_) if overdue => Err(Some(Wait::Overdue)),
        Some(env) if !env.is_ready() => Err(Some(Wait::Busy)),
        env => env.ok_or(None),
    }
}

fn version(record: &EnvRecord, goal: Goal, settings: &SettingsState) -> EnvState {
    let Some(desired) = goal.version.cloned() else { return EnvState::UpToDate(None) };
    // Settings go first. A template that cannot be read may hold what the version needs, and a
    // version that was waiting when the settings got stuck keeps waiting.
    let behind = match settings {
        SettingsState::Resting(SettingsSync::Met) => false,
        SettingsState::Resting(SettingsSync::Deferred) => goal.reach == Reach::All,
        SettingsState::Resting(SettingsSync::Stuck) => {
            matches!(&record.settings.behind, Some((_, Some(label))) if *label == desired.label)
        }
        SettingsState::Unreadable | SettingsState::Outdated(..) => true,
    };
    if record.versions.bad.contains(&desired.label) {
        EnvState::VersionFailed(desired.label)
    } else if !record.lacks(&desired) {
        EnvState::UpToDate(Some(desired))
    } else if behind {
        EnvState::VersionBehindSettings(desired.label)
    } else if record.versions.met.as_ref() != Some(&desired) || record.versions.redo {
        EnvState::VersionOutdated(desired)
    } else if goal.entry.drift == DriftPolicy::Ignore {
        EnvState::VersionLeftAlone
    } else {
        EnvState::VersionDrifted(desired)
    }
}

/// The state of a missing environment. `create` is honoured once.
fn missing(cx: EnvInput, record: &EnvRecord, goal: Goal, prefix: Option<&str>) -> Result<EnvState> {
    let (identity, stuck) = (&record.identity, |wait| Ok(EnvState::Unlaunchable(wait, None)));
    if identity.launched || !goal.entry.create {
        let known = identity.launched || identity.id.is_some();
        return stuck(if known { Wait::Terminated } else { Wait::NoEnvironment });
    }
    if cx.env.is_some_and(|env| env.status != Status::Terminated) {
        return stuck(Wait::Busy);
    }
    let desired = match desired_settings(cx.input, goal.entry)? {
        Ok(desired) => desired,
        Err(error) => return stuck(Wait::BrokenFile { error: error.to_string() }),
    };
    let all = changed_layers(goal.entry, &desired, &SettingsRecord::default());
    if let Some(wait) = gates::launch(cx, &record.settings, &all) {
        return stuck(wait);
    }
    match (compose_launch(cx, &desired, goal.version, prefix), &record.settings.failure) {
        (Err(wait), _) => {
            let files = desired.layers.values().map(|layer| layer.revision.as_str());
            let files = cx.input.app.salt.digest(files.chain([desired.digest.as_ref()]));
            Ok(EnvState::Unlaunchable(wait, Some(files)))
        }
        (Ok((_, update)), Some(failure)) if failure.desired == update.before => {
            stuck(Wait::SettingsFailed { error: failure.message.clone() })
        }
        (Ok((launch, update)), _) => {
            let change = Change::Launch { version: goal.version.cloned(), update };
            Ok(EnvState::Launchable(launch.into(), change.into()))
        }
    }
}
