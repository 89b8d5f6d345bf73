//! From a failure to its end: whether a person must act, and the news that they no longer need to.
//!
//! A failure is an alert that stands in the record of the environment, or of the pair, that it was
//! published for. The next success there is its recovery. With none, it ends once all is well.

use super::{
    input::PlanInput,
    judge::HealthAssessment,
    output::{EnvPlan, Plan},
    target::Target,
    wait::Wait,
};
use crate::model::{
    Change, EnvName, EnvRecord, Finding, Kind, Notice, Reported, Rollout, Subject, Urgency, topic,
};

/// Notes a failure or a refusal that Beanstalk's answer to a call has brought.
pub fn note_refused(reported: &mut Reported, notices: &[Notice]) {
    for notice in notices.iter().filter(|notice| notice.needs_attention()) {
        let topic = if notice.event.is_a_failure() { topic::FAILURE } else { topic::REFUSAL };
        reported.raise(topic, notice);
    }
}

/// Opens and ends the alerts of a target whose plan is otherwise complete.
pub fn conclude(input: &PlanInput, target: &Target, plan: &mut Plan) {
    let is_idle = |name: &EnvName| input.about(name, target.entry).is_idle();
    let mut notices = std::mem::take(&mut plan.notices);
    let has_failure = notices.iter().any(|notice| notice.event.is_a_failure());
    for notice in &mut notices {
        let Some(name) = notice.environment.clone() else { continue };
        let is_success = matches!(notice.event, Kind::RolloutSucceeded | Kind::RollbackSucceeded);
        if notice.event.is_a_failure() {
            open(plan, &name, notice);
        } else if is_success && !has_failure && recover(plan, &name, notice.event, is_idle) {
            notice.urgency = Some(Urgency::Resolved);
            append(notice, "It has recovered from the failure");
        }
    }
    let has_recovered = notices.iter().any(|notice| notice.urgency() == Urgency::Resolved);
    plan.notices = notices;
    let Some(serving) = plan.members.iter().find(|member| !is_idle(&member.name)) else { return };
    if has_failure
        || !plan.is_at_rest()
        || plan.entry.as_ref().is_some_and(|it| !it.pair.is_at_rest())
    {
        return;
    }
    let is_settled = is_settled(plan, serving);
    let is_over = |place: &EnvName| {
        let member = plan.members.iter().find(|member| member.name == *place).unwrap_or(serving);
        is_well(input, serving) && (is_settled || (is_well(input, member) && is_harmless(plan)))
    };
    let places = plan.members.iter().map(|member| &member.name).chain([&plan.name]);
    // A failure that this very plan has answered stays for now, or its end would be told twice.
    let over = Vec::from_iter(places.filter(|place| !has_recovered && is_over(place)).cloned());
    for (place, reported) in alerts(plan) {
        reported.forget(|it| {
            (it == topic::REFUSAL && is_settled) || (it == topic::FAILURE && over.contains(place))
        });
    }
}

/// Whether an environment has been healthy for a whole watch, on one version that has not failed.
fn is_well(input: &PlanInput, EnvPlan { name, record, out }: &EnvPlan) -> bool {
    let look = HealthAssessment::of(input.envs.get(name), record);
    look.proven_at(record.health.alarmed, record.health.policy.watch)
        .is_some_and(|at| at <= input.now)
        && out.alarm.is_none()
        && record.health.blind_since.is_none()
        && !has_bad_version(record)
}

fn has_bad_version(record: &EnvRecord) -> bool {
    let running = record.versions.running.as_ref();
    !record.versions.mixed.is_empty()
        || running.and_then(|it| record.evidence.of_version(it)) == Some(Finding::Failed)
}

/// Whether the files still ask for settings that have failed, which only a person can correct.
fn has_failed_settings(plan: &Plan) -> bool {
    let mut failures = plan.members.iter().filter_map(|EnvPlan { record, .. }| {
        // An idle side that copies the live one's settings is still stuck on the desired ones.
        let stuck = || record.settings.failure_of(&record.settings.behind.as_ref()?.0);
        record.settings.failure.as_ref().or_else(stuck)
    });
    failures.any(|failure| !failure.is_withdrawn && !failure.is_refusal)
}

/// Whether all that is wrong is that some part is kept from its users.
fn is_harmless(plan: &Plan) -> bool {
    use Wait::*;
    let is_kept_out = |wait: &Wait| {
        wait.is_stop()
            || matches!(
                wait,
                VersionFailed { .. } | PlatformFailed { .. } | UpkeepStopped { .. } | RestartFailed
            )
            || matches!(wait, SourceUnusable { .. } | CopyFailed { .. })
    };
    !has_failed_settings(plan)
        && plan.all_waits().all(|wait| !wait.is_trouble() || is_kept_out(wait))
}

/// The standing alerts of each environment, and then of the entry.
fn alerts(plan: &mut Plan) -> impl Iterator<Item = (&EnvName, &mut Reported)> {
    let members = plan.members.iter_mut().map(|it| (&it.name, &mut it.record.reported));
    members.chain(plan.entry.iter_mut().map(|entry| (&plan.name, &mut entry.reported)))
}

fn open(plan: &mut Plan, name: &EnvName, notice: &mut Notice) {
    let is_mending = match (plan.members.iter().find(|member| member.name == *name), &plan.entry) {
        _ if let Some(to) = plan.waits.iter().find_map(Wait::going_back_to) => {
            append(notice, &format!("Going back to {to}"));
            true
        }
        // A rollback of settings does not take away a version that failed with them.
        (Some(EnvPlan { record: EnvRecord { rollout, .. }, .. }), _) => {
            let has_version = rollout.deploying().or(rollout.version_back()).is_some();
            is_mending(rollout) && (has_version || notice.change != Some(Subject::Version))
        }
        (None, Some(entry)) if is_going_back(&entry.pair.rollout) => {
            let is_suspended = plan.waits.contains(&Wait::Suspended);
            let next = if is_suspended {
                format!("It is suspended, so nothing swaps back. `beanpole rollback {name}` does")
            } else {
                "Swapping back".into()
            };
            append(notice, &next);
            !is_suspended
        }
        (None, _) => false,
    };
    if is_mending {
        notice.urgency = Some(Urgency::Watch);
    }
    if let Some((_, reported)) = alerts(plan).find(|(place, _)| *place == name) {
        reported.raise(topic::FAILURE, notice);
    }
}

fn append(notice: &mut Notice, sentence: &str) {
    notice.message = format!("{}. {sentence}", notice.message.trim_end_matches('.'));
}

/// Whether a rollback, or a version in its place, is being sent.
fn is_mending(rollout: &Rollout) -> bool {
    let mends = |change: &Change| change.goes_back() || matches!(change, Change::Deploy(_));
    rollout.operation().is_some_and(|op| !op.overdue && mends(&op.change))
}

fn is_going_back(rollout: &Rollout) -> bool {
    rollout.owes() || rollout.operation().is_some_and(|op| op.change.is_rollback())
}

/// Ends the failures that a success under this name makes good, and returns whether there were any.
/// A swap ends all of a pair's, and a side's success only its own and, if it is live, the pair's.
fn recover(
    plan: &mut Plan,
    name: &EnvName,
    success: Kind,
    is_idle: impl Fn(&EnvName) -> bool,
) -> bool {
    let member = plan.members.iter().find(|member| member.name == *name);
    let is_unfinished =
        |it: &EnvPlan| is_going_back(&it.record.rollout) || has_bad_version(&it.record);
    let is_beside_the_point = success == Kind::RolloutSucceeded
        && (has_failed_settings(plan) || plan.all_waits().any(Wait::is_about_branches));
    if member.is_some_and(is_unfinished) || is_beside_the_point {
        return false;
    }
    let is_swap = member.is_none();
    let entry = plan.name.clone();
    let ended = alerts(plan)
        .filter(|(place, _)| is_swap || *place == name || (**place == entry && !is_idle(name)));
    let were_open = Vec::from_iter(ended.map(|(_, reported)| reported.answer(topic::FAILURE)));
    were_open.contains(&true)
}

/// Whether its users have all that is desired, and nothing is wrong.
fn is_settled(plan: &Plan, serving: &EnvPlan) -> bool {
    let has_all =
        plan.entry.as_ref().is_none_or(|entry| serving.out.is_settled && entry.pair.aim.is_none());
    has_all && !plan.all_waits().any(Wait::is_trouble)
}
