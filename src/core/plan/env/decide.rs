//! The third step: what to do about a state, once the gates have had their say.

use super::classify::EnvState;
use crate::{
    model::{
        Change, Deploy, DesiredVersion, DriftPolicy, EnvRecord, Label, PendingPlatform,
        PendingRollback, Purpose, Reason, Restart, Source, Task, Upkeep,
    },
    plan::{
        authors, gates,
        health::HealthAssessment,
        input::{EnvInput, Goal, Result},
        output::Action,
        settings::{Revert, compose_revert, earlier_values},
        versions::supply::{Supply, is_gone, supply},
        wait::Wait,
    },
};

#[derive(Debug)]
pub enum Step {
    Start(Box<Change>, Action),
    /// These gates keep this change back.
    Gated(Box<Change>, Vec<Wait>),
    CreateApplication,
    /// The version cannot be deployed yet, or at all.
    AwaitVersion(Label, Supply),
    /// No version is left to roll back to.
    AbandonRollback(PendingRollback),
    /// No setting can be put back, for these reasons.
    AbandonRevert(String),
    /// Nothing is to be sent, and this version counts as met.
    Settle(Option<DesiredVersion>),
    Wait(Wait),
    Nothing,
}

pub fn decide(cx: EnvInput, record: &EnvRecord, goal: Goal, state: &EnvState) -> Result<Step> {
    use EnvState::*;
    let entry = goal.entry;
    let start = |change, action| start(cx, record, goal.shut, change, action);
    let (env, id) = (cx.name.clone(), cx.env.map(|env| env.id.clone()).unwrap_or_default());
    let deploy = |version: &DesiredVersion, purpose, cause| {
        let action =
            Action::Deploy { env: env.clone(), id: id.clone(), label: version.label.clone() };
        let (version, from) = (version.clone(), record.versions.running.clone());
        start(Change::Deploy(Deploy { version, from, purpose, cause, origin: None }), action)
    };
    let upkeep = |task: Task, cause| {
        let action = Action::Upkeep { env: env.clone(), id: id.clone(), task: task.clone() };
        start(Change::Upkeep(Upkeep { task, cause, origin: None }), action)
    };
    Ok(match state {
        OutOfReach | VersionLeftAlone => Step::Nothing,
        Unavailable(wait) | Unlaunchable(wait, _) => Step::Wait(wait.clone()),
        // Its first version cannot be registered until the application is there.
        Launchable(..) if !cx.input.application_exists()? => goal
            .shut
            .first()
            .cloned()
            .or(gates::before_call(cx.input, None))
            .map_or(Step::CreateApplication, Step::Wait),
        Launchable(launch, change) => match (&launch.label, &entry.source) {
            (Some(_), _) | (_, Source::Unmanaged) => {
                start(*change.clone(), Action::Launch(*launch.clone()))?
            }
            _ => Step::Nothing,
        },
        SettingsOutdated(update, changes) => {
            let earlier = (update.before.clone(), earlier_values(update, &cx.held()?));
            let action = Action::Configure { env, id, changes: changes.clone(), earlier };
            start(Change::Settings(*update.clone()), action)?
        }
        VersionBehindSettings(label) => Step::Wait(Wait::BehindSettings { label: label.clone() }),
        VersionFailed(label) => Step::Wait(Wait::VersionFailed { label: label.clone() }),
        VersionOutdated(desired) => deploy(desired, Purpose::Release, desired.cause())?,
        VersionDrifted(desired) => match entry.drift {
            DriftPolicy::Repair if record.versions.repairs.exhausted() => {
                Step::Wait(Wait::RepairStopped)
            }
            DriftPolicy::Repair => deploy(desired, Purpose::Repair, "drift".into())?,
            _ => Step::Wait(Wait::VersionDrift { label: desired.label.clone() }),
        },
        UpToDate(desired) => Step::Settle(desired.clone()),
        RollbackPending(rollback) => {
            let good = record.versions.good.iter().filter(|it| !record.versions.bad.contains(it));
            for label in [&rollback.to].into_iter().chain(good) {
                if !is_gone(cx.input, label)? {
                    let version = DesiredVersion { label: label.clone(), reason: Reason::Pin };
                    return deploy(&version, Purpose::Rollback, rollback.cause());
                }
            }
            Step::AbandonRollback(rollback.clone())
        }
        // It is judged by itself, so it waits until all else has been.
        UpkeepDue(_) if !record.rollout.is_at_rest() => Step::Nothing,
        UpkeepDue(Task::Platform { from, to })
            if to.rank() > from.rank() && HealthAssessment::of(cx.env, record).is_harmed() =>
        {
            Step::Wait(Wait::Unwell)
        }
        UpkeepDue(task) => {
            let cause = match task {
                Task::Restart(Restart { is_asked: true, .. }) => "an operator's request".into(),
                Task::Restart(Restart { since, .. }) => {
                    format!("the rotation of a secret at {since:.0}")
                }
                _ => "the manifest's `platform`".into(),
            };
            upkeep(task.clone(), cause)?
        }
        PlatformRollbackPending(PendingPlatform { to, failed, .. }) => upkeep(
            Task::PlatformRollback { to: to.clone() },
            format!("the failure of platform {}", failed.version()),
        )?,
        RevertPending(revert) => match compose_revert(cx, &record.settings, &revert.cause)? {
            Revert { files, rest, .. } if files.is_empty() => Step::AbandonRevert(rest),
            Revert { update, files, .. } => {
                start(Change::Settings(update), Action::Revert { env, id, files })?
            }
        },
    })
}

/// Starts a change, if its version can be deployed and no gate is shut.
fn start(
    cx: EnvInput,
    record: &EnvRecord,
    shut: &[Wait],
    mut change: Change,
    action: Action,
) -> Result<Step> {
    if let Some(label) = change.label()
        && let supply = supply(cx.input, label)?
        && supply != Supply::Usable
    {
        return Ok(Step::AwaitVersion(label.clone(), supply));
    }
    if !shut.is_empty() && !change.passes_gates() {
        return Ok(Step::Gated(change.into(), shut.into()));
    }
    let shut = gates::drain(cx.now, record, &change);
    let shut = shut.or_else(|| gates::turn(cx, change.task().is_some_and(Task::is_in_a_wave)));
    let shut = shut.or_else(|| gates::before_call(cx.input, record.rollout.rebuffs()));
    Ok(match if shut.is_some() { shut } else { gates::superseded(cx, &change)? } {
        Some(wait) => Step::Gated(change.into(), vec![wait]),
        None => {
            change.set_origin(authors::origin(cx, record, &change)?);
            Step::Start(change.into(), action)
        }
    })
}
