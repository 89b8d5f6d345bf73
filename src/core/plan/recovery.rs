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
use crate::model::{Change, EnvName, Finding, Kind, Notice, Reported, Rollout, Urgency, topic};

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
        } else if is_success && !has_failure && recover(plan, &name, is_idle) {
            notice.urgency = Some(Urgency::Resolved);
            notice.message += ". It has recovered from the failure";
        }
    }
    let has_recovered = notices.iter().any(|notice| notice.urgency() == Urgency::Resolved);
    plan.notices = notices;
    let Some(serving) = plan.members.iter().find(|member| !is_idle(&member.name)) else { return };
    if has_failure || !is_settled(plan, serving) {
        return;
    }
    let is_well = HealthAssessment::of(input.envs.get(&serving.name), &serving.record).is_healthy()
        && serving.out.alarm.is_none()
        && serving.record.health.blind_since.is_none();
    // A failure that this very plan has answered stays for now, or its end would be told twice.
    for (_, reported) in alerts(plan) {
        reported.forget(|it| {
            it == topic::REFUSAL || (it == topic::FAILURE && is_well && !has_recovered)
        });
    }
}

/// The standing alerts of each environment, and then of the entry.
fn alerts(plan: &mut Plan) -> impl Iterator<Item = (&EnvName, &mut Reported)> {
    let members = plan.members.iter_mut().map(|it| (&it.name, &mut it.record.reported));
    members.chain(plan.entry.iter_mut().map(|entry| (&plan.name, &mut entry.reported)))
}

fn open(plan: &mut Plan, name: &EnvName, notice: &mut Notice) {
    let member = plan.members.iter().find(|member| member.name == *name);
    let swaps = plan.entry.as_ref().map(|entry| &entry.pair.rollout);
    let is_mending = match member {
        Some(member) => is_mending(&member.record.rollout),
        None => swaps.is_some_and(is_mending),
    };
    if is_mending {
        notice.urgency = Some(Urgency::Watch);
        if member.is_none() && swaps.is_some_and(is_going_back) {
            notice.message = format!("{}. Swapping back", notice.message.trim_end_matches('.'));
        }
    }
    if let Some((_, reported)) = alerts(plan).find(|(place, _)| *place == name) {
        reported.raise(topic::FAILURE, notice);
    }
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
fn recover(plan: &mut Plan, name: &EnvName, is_idle: impl Fn(&EnvName) -> bool) -> bool {
    let member = plan.members.iter().find(|member| member.name == *name);
    if member.is_some_and(|EnvPlan { record, .. }| {
        let running = record.versions.running.as_ref();
        is_going_back(&record.rollout)
            || !record.versions.mixed.is_empty()
            || running.and_then(|it| record.evidence.of_version(it)) == Some(Finding::Failed)
    }) {
        return false;
    }
    let is_swap = member.is_none();
    let entry = plan.name.clone();
    let ended = alerts(plan)
        .filter(|(place, _)| is_swap || *place == name || (**place == entry && !is_idle(name)));
    ended.map(|(_, reported)| reported.answer(topic::FAILURE)).filter(|was_open| *was_open).count()
        > 0
}

/// Whether its users have all that is desired, with nothing under way and nothing wrong.
fn is_settled(plan: &Plan, serving: &EnvPlan) -> bool {
    let mut waits = plan.waits.iter().chain(plan.members.iter().flat_map(|it| &it.out.waits));
    let has_all = plan.entry.as_ref().is_none_or(|entry| {
        serving.out.is_settled && entry.pair.aim.is_none() && entry.pair.is_at_rest()
    });
    has_all && plan.is_at_rest() && !waits.any(Wait::is_trouble)
}
