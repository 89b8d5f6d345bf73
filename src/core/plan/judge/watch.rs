//! What the verdict of an environment's watch means for the changes that were in it.

use super::{
    branch::is_half_way,
    checks,
    health::{WatchVerdict, judge_watch},
    outcome::{doubt, fail_deploy, fail_settings, fail_task, owe_settings},
};
use crate::{
    model::{
        Change, EnvRecord, Failure, Finding, Notice, Part, Phase, Reason, RolloutEvent,
        SettingsRollout, Task, Watch,
    },
    plan::{
        evidence::{lift_stops, prove},
        input::{EnvInput, Result},
        settings::{desired_digest, held_list_changes},
    },
};

/// Judges the watch, if there is one and no operation has followed. It takes the `failed_check`, if that
/// is its own, and adds any requests for checks to `notices`.
pub fn settle_watch(
    cx: EnvInput,
    record: &mut EnvRecord,
    failed_check: &mut Option<String>,
    notices: &mut Vec<Notice>,
) -> Result<Vec<RolloutEvent>> {
    if record.rollout.is_in_flight() {
        return Ok(Vec::new());
    }
    let mut events = Vec::from_iter(record.rollout.overtake(record.versions.running.as_ref()));
    let Some(watch) = record.rollout.watch().cloned() else { return Ok(events) };
    if is_half_way(cx, record) {
        return Ok(events);
    }
    // Upkeep that outlived a failure is judged once that has been taken back.
    if watch.upkeep.is_some() && watch.changes().count() == 1 && record.rollout.owes() {
        return Ok(events);
    }
    let task = watch.upkeep.as_ref().map(|upkeep| &upkeep.task);
    let is_checked = checks::holds_up(record, &watch);
    let verdict = match failed_check.take_if(|_| is_checked) {
        Some(why) => WatchVerdict::Failed(why),
        None => judge_watch(cx, record, watch.until, watch.before)?,
    };
    match verdict {
        WatchVerdict::Passed if is_checked && checks::is_in_the_way(cx, record) => {
            record.checks.void();
            events.extend(record.rollout.end_watch(Phase::Replaced));
        }
        WatchVerdict::Passed if is_checked => {
            events.extend(record.rollout.pass_rollbacks());
            if !record.rollout.owes() {
                notices.extend(checks::ask(cx, record));
            }
        }
        WatchVerdict::Open => record.rollout.keep_watching(),
        WatchVerdict::Unproven(why) => {
            watch.settings.iter().for_each(|settings| doubt(record, settings));
            if let Some(task @ Task::Platform { .. }) = task {
                record.fail_task(task);
            }
            events.extend(record.rollout.end_watch(Phase::Unproven(why)));
        }
        WatchVerdict::Passed => {
            pass(cx, record, &watch);
            events.extend(record.rollout.end_watch(Phase::Succeeded));
        }
        WatchVerdict::Failed(why) => {
            record.checks.requests.clear();
            events.extend(fail(cx, record, &watch, &why)?);
        }
    }
    Ok(events)
}

fn pass(cx: EnvInput, record: &mut EnvRecord, watch: &Watch) {
    match watch.upkeep.as_ref().map(|upkeep| &upkeep.task) {
        Some(Task::Restart(_)) => record.upkeep.failed_restart = None,
        Some(Task::Platform { to, .. }) => {
            let part = Part::Platform(to.clone());
            record.evidence.retain(|it| it.part != part || it.finding == Finding::Withdrawn);
        }
        _ => {}
    }
    // An idle side has no users, so what it holds is proven by its swap. Settings that an operator
    // has asked to take back are proven by nothing.
    if cx.is_idle() || record.rollout.owes_settings() {
        return;
    }
    // Whatever it holds has now run well here.
    lift_stops(record);
    for content in held_list_changes(cx, &record.settings) {
        record.evidence.lift_stop(&content);
    }
    record.settings.dropped.clear();
    record.settings.forget_failures(Failure::ends_by_running_well);
    // The first of two updates proves nothing if the second has failed.
    if let Some(watched) = &watch.settings
        && record.settings.failure_of(&watched.desired).is_none()
    {
        watched.layers.iter().for_each(|content| record.evidence.lift_stop(content));
        prove(cx.input, record, &watched.templates);
    }
}

fn fail(
    cx: EnvInput,
    record: &mut EnvRecord,
    watch: &Watch,
    why: &str,
) -> Result<Vec<RolloutEvent>> {
    // A version or settings that joined the watch of a platform update or a restart are the likelier
    // cause. If the harm outlasts their rollback, the upkeep fails then.
    let is_likelier = |change: Change| change.task().is_none() && !change.is_rollback();
    let is_a_move = watch.upkeep.iter().any(|upkeep| upkeep.task.is_a_move());
    let spared = if watch.changes().any(is_likelier) && !is_a_move {
        record.rollout.spare_upkeep()
    } else {
        None
    };
    let mut events = record.rollout.end_watch(Phase::Failed(why.into()));
    events.reverse();
    // Users have a copy's settings already, so it is the version that came with them that did harm.
    let is_innocent = |settings: &SettingsRollout| {
        settings.is_a_copy
            && watch.deploy.as_ref().is_some_and(|it| it.version.reason != Reason::Mirror)
    };
    for (change, phase) in &mut events {
        if matches!(change, Change::Settings(update) if is_innocent(&update.rollout)) {
            *phase = Phase::Replaced;
        }
    }
    // An idle side that only caught up with the live one's version is harmed by its new settings.
    let has_new_settings = watch.settings.as_ref().is_some_and(|settings| !settings.reverts);
    match &watch.deploy {
        Some(deploy)
            if has_new_settings && cx.is_idle() && deploy.version.reason == Reason::Mirror =>
        {
            let deploys =
                events.iter_mut().filter(|(change, _)| matches!(change, Change::Deploy(_)));
            deploys.for_each(|(_, phase)| *phase = Phase::Replaced);
        }
        Some(deploy) => fail_deploy(cx, record, deploy, watch.before),
        None => {}
    }
    if let Some(watched) = watch.settings.as_ref().filter(|it| !is_innocent(it)) {
        let standing = record.settings.failure.as_ref().map(|failure| failure.desired.clone());
        fail_settings(record, watched, true, why);
        // The failure of a later change that is still desired is the one to show.
        if let Some(later) = standing
            && desired_digest(cx)?.is_none_or(|desired| desired == later)
        {
            record.settings.aim_at(&later);
        }
        if !watched.reverts {
            owe_settings(cx, record, &watched.cause, watch.before);
        }
    }
    match (spared, &watch.upkeep) {
        (Some(spared), _) if record.rollout.owes() => record.rollout.resume_watch(spared),
        (Some(spared), Some(upkeep)) => {
            fail_task(record, &upkeep.task, watch.before);
            events.extend(spared.changes().map(|change| (change, Phase::Failed(why.into()))));
        }
        (None, Some(upkeep)) => fail_task(record, &upkeep.task, watch.before),
        (_, None) => {}
    }
    Ok(events)
}
