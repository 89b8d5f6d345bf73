//! The fourth step: writing a step into the record. Every operation begins here.

use super::{classify::EnvState, decide::Step};
use crate::{
    model::{Alert, DesiredVersion, EnvRecord, EnvVersions, Kind, Notice, Subject, topic},
    plan::{
        health::{HealthAssessment, is_echo},
        input::EnvInput,
        messages::{about, describe, refusal, repair_stopped},
        output::{Action, Output},
        versions::supply::Supply,
        wait::Wait,
    },
};

pub fn apply(cx: EnvInput, state: &EnvState, step: Step, record: &mut EnvRecord, out: &mut Output) {
    if let EnvState::Launchable(..) = state {
        record.settings.failure = None;
    }
    if let EnvState::UpkeepDue(task) = state {
        out.task = Some(task.clone());
    }
    for (topic, alert) in alerts(state, &step, record) {
        out.notices.extend(record.reported.news(topic, alert));
    }
    match step {
        Step::Start(change, action) => {
            // More alarms may yet follow the one that has failed a change.
            let is_alarmed = record.health.alarmed == cx.now && record.rollout.owes();
            let is_harmed = HealthAssessment::of(cx.env, record).is_harmed();
            let unhealthy = is_alarmed || (is_harmed && !is_echo(cx, record));
            record.origin = change.origin().cloned();
            record.rollout.intend(*change, cx.now, cx.input.deadline, unhealthy);
            out.action = Some(action);
        }
        Step::CreateApplication => out.action = Some(Action::CreateApplication),
        Step::AwaitVersion(label, supply) => {
            out.waits.push(supply.wait(&label));
            out.restores.extend((supply == Supply::Restorable).then_some(label));
        }
        Step::AbandonRollback(rollback) => {
            record.rollout.cancel_rollback();
            let message = format!(
                "There is no version {} to roll back to, nor an earlier good one. Choose one for `beanpole deploy {}`",
                rollback.to, cx.name
            );
            let notice = Notice::new(Kind::RollbackFailed, message);
            out.notices.push(
                notice.label(&rollback.to).cause(&rollback.cause()).origin(record.origin.as_ref()),
            );
        }
        Step::AbandonRevert(why) => {
            // The next request goes one change further back.
            let is_asked = record.rollout.cancel_revert().is_some_and(|revert| revert.asked);
            record.settings.undo.pop_if(|_| is_asked);
            let message =
                format!("No setting was put back.{why} Correct the template or the manifest");
            out.notices.push(
                Notice::new(Kind::RollbackFailed, message)
                    .change(Subject::Settings)
                    .origin(record.origin.as_ref()),
            );
        }
        Step::Settle(None) => (record.versions.met, record.versions.redo) = (None, false),
        Step::Settle(met) => {
            record.versions.met = met;
            record.versions.repairs.expire(cx.now);
            record.reported.forget(|topic| topic.starts_with(topic::VERSION));
        }
        Step::Gated(_, waits) => {
            out.is_gated = true;
            out.waits.extend(waits);
        }
        Step::Wait(wait) => out.waits.push(wait),
        Step::Nothing => {}
    }
}

/// The conditions that this state and step bear on, each with its alert if it now holds.
fn alerts(state: &EnvState, step: &Step, record: &EnvRecord) -> Vec<(&'static str, Option<Alert>)> {
    let mut alerts = vec![match state {
        EnvState::OutOfReach => return Vec::new(),
        EnvState::Launchable(..) => (topic::LAUNCH, None),
        // A broken file and a refused launch have notices of their own.
        EnvState::Unlaunchable(Wait::BrokenFile { .. }, _) => (topic::LAUNCH, None),
        EnvState::Unlaunchable(..) if record.settings.failure.is_some() => (topic::LAUNCH, None),
        EnvState::Unlaunchable(wait, files) => {
            (topic::LAUNCH, refusal(Some(wait)).map(|alert| Alert::new(alert.notice, files)))
        }
        EnvState::Unavailable(wait) => ("obstacle", refusal(Some(wait))),
        _ => ("obstacle", None),
    }];
    if let EnvState::VersionDrifted(desired @ DesiredVersion { label, .. }) = state {
        let EnvVersions { running, since, .. } = &record.versions;
        let shown = running.as_deref().unwrap_or("no version");
        let message = format!("It has run {shown} since {since}, not {label}");
        let notice = Notice::new(Kind::DriftDetected, message).change(Subject::Version);
        let alert = Alert::new(notice.label(label).cause(&desired.cause()), (running, since));
        alerts.push(("version drift", Some(alert)));
    }
    match step {
        Step::AwaitVersion(label, supply) => {
            alerts.push((topic::VERSION, refusal(Some(&supply.wait(label)))))
        }
        Step::Start(change, _) | Step::Gated(change, _) if change.label().is_some() => {
            alerts.push((topic::VERSION, None));
        }
        Step::Wait(Wait::RepairStopped) => {
            alerts.push(("version repair", Some(repair_stopped(Subject::Version))));
        }
        _ => {}
    }
    if let Step::Gated(change, waits) = step
        && waits.contains(&Wait::ObserveOnly)
    {
        let notice =
            about(change, Kind::ChangePlanned, format!("Would start {}", describe(change)));
        let facts = (notice.change, notice.options.clone(), change.is_rollback());
        alerts.push((topic::PLANNED, Some(Alert::new(notice, facts))));
    }
    alerts
}
