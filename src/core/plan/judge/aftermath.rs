//! What follows a failure, told once it is decided, so that an alert promises only what will happen.

use super::outcome::policy;
use crate::{
    model::{Change, EnvRecord, Kind, MoveEnd, RollbackPolicy, StepBack, Subject, Urgency, list},
    plan::{
        input::{EnvInput, Result},
        output::Output,
        settings::compose_revert,
        wait::after_a_failed_move,
    },
};

const AFTER_A_RESTART: &str =
    " A restart cannot be taken back. If a secret is at fault, put its earlier value back";

/// Ends each notice of a failure with what happens next, or why nothing does.
pub fn tell_aftermath(cx: EnvInput, record: &EnvRecord, out: &mut Output) -> Result<()> {
    // An update that has outlasted its limit has not ended yet.
    if record.rollout.operation().is_some_and(|op| op.overdue) {
        return Ok(());
    }
    let obstacle = list(&out.waits);
    // A command for a pair acts on its live side.
    let is_idle = cx.is_idle();
    let of_move = of_move(cx, record);
    // One failure of a move pages once, though each of its parts has an event.
    let failures = out.notices.iter_mut().filter(|notice| notice.event == Kind::RolloutFailed);
    if of_move.is_some() {
        failures.rev().skip(1).for_each(|notice| notice.urgency = Some(Urgency::Watch));
    }
    for notice in out.notices.iter_mut().filter(|notice| notice.event == Kind::RolloutFailed) {
        notice.message += &match notice.change {
            _ if let Some(text) = &of_move => text.clone(),
            Some(Subject::Version | Subject::Settings)
                if is_idle && !record.rollout.is_in_flight() =>
            {
                " Whatever arrived stays for now on this idle side, which has no users".into()
            }
            Some(Subject::Version) => of_version(cx, record, &obstacle),
            Some(Subject::Settings) => of_settings(cx, record, &obstacle, out.has_bad_settings)?,
            Some(Subject::Platform) => of_platform(cx, record, &obstacle),
            Some(Subject::Restart) => AFTER_A_RESTART.into(),
            _ => String::new(),
        };
    }
    Ok(())
}

fn of_move(cx: EnvInput, record: &EnvRecord) -> Option<String> {
    let moving = record.upkeep.moving.as_ref().filter(|it| it.end == Some(MoveEnd::Failed))?;
    let ways_on = if record.settings.failure.as_ref().is_some_and(|failure| !failure.applied) {
        "Correct the settings that failed there".into()
    } else {
        after_a_failed_move(cx.users_branch_unless(&moving.to).as_deref())
    };
    Some(format!(" This idle side has no users, and stays as it is. {ways_on}"))
}

fn of_version(cx: EnvInput, record: &EnvRecord, obstacle: &str) -> String {
    let name = cx.name;
    let next = record.rollout.operation().map(|op| &op.change);
    match (next, record.rollout.version_back()) {
        (Some(change @ Change::Deploy(deploy)), _) => match change.is_rollback() {
            true => format!(" Rolling back to {}", deploy.version.label),
            false => format!(" {} follows in its place", deploy.version.label),
        },
        (Some(_), Some(to)) => format!(" Rolling back to {to}, after the settings"),
        (None, Some(to)) => format!(
            " The rollback to {to} has to wait{}. `beanpole rollback {name}` passes a suspension",
            because(obstacle)
        ),
        _ if policy(cx) == RollbackPolicy::Off => {
            format!(" It stays, since `rollback` is off. `beanpole rollback {name}` goes back")
        }
        _ => format!(
            " It stays, since there is no good version to go back to. Upload a fix, or choose one \
             for `beanpole deploy {name}`"
        ),
    }
}

fn of_settings(cx: EnvInput, record: &EnvRecord, obstacle: &str, are_held: bool) -> Result<String> {
    let EnvRecord { rollout, settings, .. } = record;
    // The record forgets a failure once other settings are desired, though those may have to wait.
    let are_replaced =
        rollout.operation().is_some_and(|op| matches!(op.change, Change::Settings(_)));
    let stay = settings.failure.iter().any(|it| it.applied) || (are_held && !are_replaced);
    let command = format!("`beanpole rollback {} --settings`", cx.name);
    Ok(if rollout.operation().is_some_and(|op| op.change.is_revert()) {
        format!(" Rolling back the settings.{}", compose_revert(cx, settings, "")?.rest)
    } else if rollout.owes_settings() {
        format!(" The rollback has to wait{}. {command} passes a suspension", because(obstacle))
    } else if policy(cx) != RollbackPolicy::All && stay {
        format!(" The settings stay, since `rollback` is not `true`. {command} puts them back")
    } else {
        String::new()
    })
}

fn of_platform(
    cx: EnvInput,
    EnvRecord { rollout, evidence, .. }: &EnvRecord,
    obstacle: &str,
) -> String {
    let running = cx.env.and_then(|env| env.platform_arn());
    match rollout.steps_back().last() {
        Some(StepBack::Platform { to, .. }) if rollout.is_in_flight() => {
            format!(" Rolling back to platform {}", to.version())
        }
        Some(StepBack::Platform { .. }) => {
            format!(" The rollback has to wait{}", because(obstacle))
        }
        _ if cx.entry.is_some()
            && running.is_some_and(|running| evidence.bars_platform(&running)) =>
        {
            " It stays, since `rollback` is off. Name the earlier version in `platform` to go back"
                .into()
        }
        _ => String::new(),
    }
}

fn because(obstacle: &str) -> String {
    if obstacle.is_empty() { String::new() } else { format!(" ({obstacle})") }
}
