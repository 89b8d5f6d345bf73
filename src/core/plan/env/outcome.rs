//! What each turn of a rollout means for the rest of the record, for each kind of change.

use jiff::{SignedDuration, Timestamp};

use super::verdict::{Judgement, Verdict, is_overdue, judge};
use crate::{
    model::{
        Answer, Call, Change, Deploy, DesiredVersion, EVERY_TICK, EnvRecord, EnvVersions, Failure,
        Label, Notice, Operation, Phase, Purpose, Repairs, RollbackPolicy, RolloutEvent,
        SettingsRecord, SettingsRollout, Task, Upkeep,
    },
    plan::{
        health::{WatchVerdict, judge_watch},
        input::{EnvInput, Result},
        messages::announce,
        secrets::Secrets,
        settings::{desired_digest, disown, prove, remember},
    },
};

/// How late a call whose reply was lost might still arrive.
pub const LATE: SignedDuration = SignedDuration::from_secs(60);

/// Records Beanstalk's answer to the intent written `at`, unless that has been judged already.
pub fn record_answer(
    record: &mut EnvRecord,
    at: Timestamp,
    answer: &Answer,
    secrets: &Secrets,
    now: Timestamp,
) -> Vec<Notice> {
    let is_ours = |op: &&Operation| op.at == at && matches!(op.call, Call::Intended { .. });
    let Some(op) = record.rollout.operation().filter(is_ours).cloned() else { return Vec::new() };
    record.due = Some(EVERY_TICK);
    match answer {
        Answer::Accepted { request } => {
            return start(record, &op, request.clone()).into_iter().map(announce).collect();
        }
        Answer::Refused(why) => return Vec::from_iter(refuse(record, secrets.scrub([why]))),
        Answer::Unknown => record.rollout.prolong(now + LATE),
        Answer::NotReady => record.rollout.rebuff(now),
        Answer::NotNow | Answer::NoSuchVersion => record.rollout.withdraw(),
    }
    Vec::new()
}

/// Beanstalk has taken the operation, which uses up whatever request was behind it.
fn start(record: &mut EnvRecord, op: &Operation, request: Option<String>) -> Vec<RolloutEvent> {
    let EnvRecord { identity, versions, settings, rollout, .. } = record;
    match &op.change {
        Change::Deploy(deploy) => {
            versions.redo = false;
            match deploy.purpose {
                Purpose::Repair => versions.repairs.add(op.at),
                Purpose::Release => (versions.met, versions.repairs) = Default::default(),
                Purpose::Rollback => {}
            }
        }
        Change::Settings(update) if update.rollout.reverts => disown(settings, update),
        Change::Settings(update) => {
            let has_rest = update.partial && settings.is_reloading();
            settings.reload_rest = has_rest.then(|| update.rollout.desired.clone());
            settings.reload = false;
            if update.repair {
                settings.repairs.add(op.at)
            } else {
                settings.repairs = Repairs::default()
            }
        }
        Change::Launch { .. } => identity.launched = true,
        Change::Upkeep(_) => {}
    }
    rollout.accept(request)
}

/// Beanstalk has refused the operation, which is not sent again until someone asks.
fn refuse(record: &mut EnvRecord, why: String) -> Option<Notice> {
    let event = record.rollout.refuse(why)?;
    let notice = announce(event.clone());
    let desired = match event.0 {
        change if change.is_rollback() => return Some(notice),
        Change::Deploy(deploy) => {
            record.versions.refuse(&deploy.version.label);
            record.versions.redo = false;
            return Some(notice);
        }
        Change::Upkeep(upkeep) => {
            record.upkeep.fail(&upkeep.task);
            return Some(notice);
        }
        Change::Settings(update) => update.rollout.desired,
        Change::Launch { update, .. } => update.before,
    };
    let failure = Failure { desired, message: notice.message.clone(), applied: false };
    (record.settings.failure, record.settings.reload) = (Some(failure), false);
    Some(notice)
}

/// Judges the operation under way, if there is one.
pub fn settle_operation(cx: EnvInput, record: &mut EnvRecord) -> Result<Vec<RolloutEvent>> {
    let Some(op) = record.rollout.operation().cloned() else { return Ok(Vec::new()) };
    let Judgement { verdict, request, overtaken } = judge(cx, record, &op)?;
    let mut events = Vec::new();
    if verdict != Verdict::Open {
        record.rollout.attribute(request.clone());
    }
    let was_taken = matches!(verdict, Verdict::Completed | Verdict::Failed(_));
    if was_taken && matches!(op.call, Call::Intended { .. }) {
        events = start(record, &op, request);
    }
    if was_taken && let Change::Launch { version, update } = &op.change {
        record.identity.launched = true;
        // An environment that was launched has its settings, even if the launch had errors.
        if cx.living().is_some() {
            remember(cx, record, update, overtaken)?;
            record.versions.met = version.clone().filter(|v| overtaken || cx.shows(&v.label));
        }
    }
    match verdict {
        Verdict::Open if is_overdue(cx, record, op.at) && !op.overdue => {
            if let Change::Settings(update) = &op.change {
                stop_wave(&mut record.settings, &update.rollout);
            }
            op.change.task().inspect(|task| record.upkeep.fail(task));
            events.extend(record.rollout.overrun());
        }
        Verdict::Open => {}
        Verdict::NotTaken => record.rollout.withdraw(),
        Verdict::Completed => events.extend(complete(cx, record, op, overtaken)?),
        Verdict::Failed(why) => events.extend(fail(cx, record, &op.change, &why)),
    }
    Ok(events)
}

fn complete(
    cx: EnvInput,
    record: &mut EnvRecord,
    Operation { change, at, .. }: Operation,
    overtaken: bool,
) -> Result<Option<RolloutEvent>> {
    record.health.begin(at);
    if !matches!(change, Change::Settings(_)) && cx.entry.is_some_and(|it| it.restart_on_rotation) {
        record.upkeep.refreshed = at;
    }
    let versions = &mut record.versions;
    match change {
        Change::Deploy(Deploy { version, purpose, .. }) => {
            (versions.running, versions.since) = (Some(version.label.clone()), cx.now);
            (versions.moving_to, versions.mixed) = Default::default();
            if purpose != Purpose::Rollback {
                versions.met = Some(version);
            }
        }
        Change::Settings(update) => remember(cx, record, &update, overtaken)?,
        Change::Upkeep(Upkeep { task: Task::Restart(_), .. }) => record.upkeep.restarted = at,
        Change::Launch { .. } | Change::Upkeep(_) => {}
    }
    Ok(record.rollout.complete(cx.now + record.health.policy.watch))
}

fn fail(cx: EnvInput, record: &mut EnvRecord, change: &Change, why: &str) -> Option<RolloutEvent> {
    let (versions, mut back_to) = (&mut record.versions, None);
    match change {
        Change::Deploy(deploy @ Deploy { version: DesiredVersion { label, .. }, from, .. }) => {
            versions.mixed.extend(from.iter().chain([label]).cloned());
            if cx.shows(label) {
                versions.running = Some(label.clone());
            }
            back_to = fail_deploy(cx, versions, deploy);
        }
        Change::Settings(update) => {
            fail_settings(&mut record.settings, &update.rollout, false, why)
        }
        Change::Upkeep(upkeep) => record.upkeep.fail(&upkeep.task),
        Change::Launch { version, .. } => version.iter().for_each(|v| versions.mark_bad(&v.label)),
    }
    record.rollout.fail(why, back_to)
}

/// Judges the watch, if there is one and no operation has followed.
pub fn settle_watch(cx: EnvInput, record: &mut EnvRecord) -> Result<Vec<RolloutEvent>> {
    if record.rollout.is_in_flight() {
        return Ok(Vec::new());
    }
    let mut events = Vec::from_iter(record.rollout.overtake(record.versions.running.as_ref()));
    let Some(watch) = record.rollout.watch().cloned() else { return Ok(events) };
    let verdict = judge_watch(cx, record, watch.until, watch.before)?;
    let EnvRecord { versions, settings, rollout, upkeep, .. } = record;
    match (&verdict, watch.upkeep.as_ref().map(|watched| &watched.task)) {
        (WatchVerdict::Failed(_), Some(task))
        | (WatchVerdict::Unproven(_), Some(task @ Task::Platform { .. })) => upkeep.fail(task),
        (WatchVerdict::Passed, Some(Task::Restart(_))) => upkeep.failed_restart = None,
        (WatchVerdict::Passed, Some(Task::Platform { to, .. })) => {
            upkeep.failed.retain(|it| it != to)
        }
        _ => {}
    }
    match verdict {
        WatchVerdict::Open => rollout.keep_watching(),
        WatchVerdict::Unproven(why) => {
            settings.suspects.extend(watch.settings.into_iter().flat_map(|it| it.templates));
            events.extend(rollout.end_watch(Phase::Unproven(why)));
        }
        WatchVerdict::Passed => {
            // Whatever template it holds has now run well here.
            settings.lift_stops();
            watch.settings.iter().for_each(|watched| prove(cx, settings, &watched.templates));
            settings.failure.take_if(|failure| failure.applied);
            events.extend(rollout.end_watch(Phase::Succeeded));
        }
        WatchVerdict::Failed(why) => {
            let back_to = watch.deploy.and_then(|deploy| fail_deploy(cx, versions, &deploy));
            match (&watch.settings, &settings.failure) {
                // The failure of a later change that is still desired stands, lest it go again.
                (Some(watched), Some(later))
                    if later.desired != watched.desired
                        && desired_digest(cx)?.is_none_or(|now| now == later.desired) =>
                {
                    stop_wave(settings, watched);
                }
                (Some(watched), _) => fail_settings(settings, watched, true, &why),
                (None, _) => {}
            }
            events.extend(rollout.fail_watch(&why, back_to));
            if let Some(watched) = watch.settings.filter(|it| !it.reverts)
                && policy(cx) == RollbackPolicy::All
                && rollout.pending_revert().is_none()
            {
                rollout.owe_revert(Some(format!("the failure of {}", watched.cause)), watch.before);
            }
        }
    }
    Ok(events)
}

/// Marks a deploy's version bad here, and returns the version to roll back to. A failed rollback
/// does neither: its version is still the last that ran well.
fn fail_deploy(cx: EnvInput, versions: &mut EnvVersions, deploy: &Deploy) -> Option<Label> {
    if deploy.purpose == Purpose::Rollback {
        return None;
    }
    versions.mark_bad(&deploy.version.label);
    let from = deploy.from.as_ref().filter(|from| !versions.bad.contains(from));
    let allowed = policy(cx) != RollbackPolicy::Off;
    let untouched = cx.living().is_some_and(|env| env.label == versions.running);
    if allowed && untouched { versions.good_before(None).or(from).cloned() } else { None }
}

/// What is taken back here. With no manifest in force, a rollback stays pending until there is one.
pub fn policy(cx: EnvInput) -> RollbackPolicy {
    let unknown = if cx.input.broken.is_some() { RollbackPolicy::All } else { RollbackPolicy::Off };
    cx.entry.map_or(unknown, |entry| entry.rollback)
}

/// Keeps failed settings from being sent here again, or anywhere else.
pub fn fail_settings(record: &mut SettingsRecord, of: &SettingsRollout, applied: bool, why: &str) {
    // The failure that a rollback answers is the one that stands.
    if of.reverts {
        return;
    }
    let message = announce((of.clone().into(), Phase::Failed(why.into()))).message;
    record.failure = Some(Failure { desired: of.desired.clone(), message, applied });
    stop_wave(record, of);
}

fn stop_wave(record: &mut SettingsRecord, of: &SettingsRollout) {
    record.stop_wave(&of.layers);
    record.suspects.extend(of.templates.clone());
}
