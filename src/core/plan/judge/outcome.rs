//! What Beanstalk's answer to a call, and the end of its operation, mean for the rest of the record.

use jiff::{SignedDuration, Timestamp};

use super::{
    branch, checks,
    verdict::{Judgement, Verdict, is_overdue, judge_operation},
};
use crate::{
    model::{
        Answer, Baseline, Call, Change, Deploy, EVERY_TICK, EnvRecord, Failure, Finding, Notice,
        Operation, Part, Phase, Purpose, Repairs, RollbackPolicy, Rollout, RolloutEvent,
        SettingsRollout, SettingsUpdate, StepBack, Task, Upkeep,
    },
    plan::{
        input::{EnvInput, Result},
        messages::announce,
        output::Output,
        recovery::note_refused,
        secrets::Secrets,
        settings::{Digests, disown, remember},
    },
};

/// How late a call whose reply was lost might still arrive.
const LATE: SignedDuration = SignedDuration::from_secs(60);

/// The operation that was intended `at`, unless it has been judged already.
pub fn intended(rollout: &Rollout, at: Timestamp) -> Option<Operation> {
    let op = rollout.operation()?;
    (op.at == at && matches!(op.call, Call::Intended { .. })).then(|| op.clone())
}

/// Records an answer that is neither a yes nor a no.
pub fn record_no_answer(rollout: &mut Rollout, answer: &Answer, now: Timestamp) {
    match answer {
        Answer::Unknown => rollout.prolong(now + LATE),
        Answer::NotReady => rollout.rebuff(now),
        _ => rollout.withdraw(),
    }
}

/// Records Beanstalk's answer to the intent written `at`.
pub fn record_answer(
    record: &mut EnvRecord,
    at: Timestamp,
    answer: &Answer,
    secrets: &Secrets,
    now: Timestamp,
) -> Vec<Notice> {
    let Some(op) = intended(&record.rollout, at) else { return Vec::new() };
    record.due = Some(EVERY_TICK);
    match answer {
        Answer::Accepted { request } => {
            return start(record, &op, request.clone()).into_iter().map(announce).collect();
        }
        // Each part may be taken by itself, or else is refused in words of its own.
        Answer::Refused(_) if op.along.is_some() => {
            record.rollout.withdraw();
            match op.task() {
                Some(_) => branch::note_refusal(record, &op),
                None => record.rollout.needs_two_calls = true,
            }
        }
        Answer::Refused(why) => {
            if op.task().is_some_and(Task::is_a_move) {
                branch::note_refusal(record, &op);
            }
            let notices = Vec::from_iter(refuse(record, secrets.scrub([why])));
            note_refused(&mut record.reported, &notices);
            return notices;
        }
        _ => record_no_answer(&mut record.rollout, answer, now),
    }
    Vec::new()
}

/// Beanstalk has taken the operation, which uses up whatever request was behind it.
fn start(record: &mut EnvRecord, op: &Operation, request: Option<String>) -> Vec<RolloutEvent> {
    for change in op.changes() {
        match change {
            Change::Deploy(deploy) => {
                record.evidence.retain(|evidence| {
                    !matches!(evidence.part, Part::Version(_))
                        || evidence.finding != Finding::Retried
                });
                match deploy.purpose {
                    Purpose::Repair => record.versions.repairs.add(op.at),
                    Purpose::Rollback => {}
                    _ => record.versions.repairs = Repairs::default(),
                }
            }
            Change::Settings(update) if update.rollout.reverts => disown(record, update),
            Change::Settings(update) => {
                let settings = &mut record.settings;
                let has_rest = update.partial && settings.is_reloading();
                settings.reload_rest = has_rest.then(|| update.rollout.desired.clone());
                settings.reload = false;
                if update.repair {
                    settings.repairs.add(op.at)
                } else {
                    settings.repairs = Repairs::default()
                }
            }
            Change::Launch { .. } => record.identity.launched = true,
            Change::Upkeep(_) | Change::Swap(_) => {}
        }
    }
    if checks::changes_release(&op.change) {
        record.checks.void();
    }
    record.rollout.accept(request)
}

/// Beanstalk has refused the operation, which is not sent again until someone asks.
fn refuse(record: &mut EnvRecord, why: String) -> Option<Notice> {
    let event = record.rollout.refuse(why)?;
    let notice = announce(event.clone());
    let mut refuse_settings = |desired| {
        let message = notice.message.clone();
        record.settings.fail(Failure::refusal(desired, message));
        record.settings.reload = false;
    };
    match event.0 {
        change if change.is_rollback() => {}
        Change::Settings(update) => refuse_settings(update.rollout.desired),
        Change::Launch { update, .. } => refuse_settings(update.before),
        // It never reached an instance, and so stays good if it was.
        Change::Deploy(it) => {
            record.evidence.note(Part::Version(it.version.label), Finding::Failed)
        }
        // Whether Beanstalk moves one environment in place says nothing of the branch.
        Change::Upkeep(upkeep) if upkeep.task.is_a_move() => {}
        Change::Upkeep(upkeep) => record.fail_task(&upkeep.task),
        Change::Swap(_) => {}
    }
    Some(notice)
}

/// Judges the operation under way, if there is one.
pub fn settle_operation(
    cx: EnvInput,
    record: &mut EnvRecord,
    out: &mut Output,
) -> Result<Vec<RolloutEvent>> {
    let Some(op) = record.rollout.operation().cloned() else { return Ok(Vec::new()) };
    let Judgement { verdict, request, overtaken, is_aborted } = judge_operation(cx, record, &op)?;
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
        record.identity.is_new_side = cx.is_idle();
        // An environment that was launched has its settings, even if the launch had errors.
        if cx.living().is_some() {
            remember(cx, record, update, overtaken)?;
            out.deployed = version.clone().filter(|it| overtaken || cx.shows(&it.label));
            checks::note_arrival(cx, record, &op.change);
        }
    }
    match verdict {
        Verdict::Open if is_overdue(cx, record, op.at) && !op.overdue => {
            if let Some(update) = op.settings() {
                stop_wave(record, &update.rollout);
            }
            if let Some(task) = op.task() {
                record.fail_task(task);
            }
            events.extend(record.rollout.overrun());
        }
        Verdict::Open => {}
        Verdict::NotTaken => record.rollout.withdraw(),
        Verdict::Completed => events.extend(complete(cx, record, &op, overtaken, out)?),
        Verdict::Failed(why)
            if !is_aborted && let Some(reordered) = branch::reorder(record, &op, &why) =>
        {
            events.extend(reordered)
        }
        Verdict::Failed(why) => events.extend(fail(cx, record, &op, overtaken, &why)?),
    }
    Ok(events)
}

fn complete(
    cx: EnvInput,
    record: &mut EnvRecord,
    op: &Operation,
    overtaken: bool,
    out: &mut Output,
) -> Result<Option<RolloutEvent>> {
    record.health.begin(op.at);
    let fetches_secrets = !matches!(op.change, Change::Settings(_));
    if fetches_secrets && cx.entry.is_none_or(|it| it.restart_on_rotation) {
        record.upkeep.refreshed = op.at;
    }
    for change in op.changes() {
        match change {
            Change::Deploy(Deploy { version, .. }) => {
                let versions = &mut record.versions;
                versions.running = Some(version.label.clone());
                versions.since = cx.now;
                versions.moving_to = None;
                versions.mixed.clear();
                versions.is_unwatched = false;
                out.deployed = Some(version.clone());
            }
            Change::Settings(update) => {
                remember(cx, record, update, overtaken)?;
                // Own settings that have gone back are no later edit, and wait with the templates again.
                if update.rollout.reverts {
                    record.settings.tied = None;
                }
            }
            Change::Upkeep(Upkeep { task: Task::Restart(_), .. }) => {
                record.upkeep.restarted = op.at
            }
            Change::Launch { .. } | Change::Upkeep(_) | Change::Swap(_) => {}
        }
    }
    let event = record.rollout.complete(cx.now + record.health.policy.watch);
    checks::note_arrival(cx, record, &op.change);
    Ok(event)
}

fn fail(
    cx: EnvInput,
    record: &mut EnvRecord,
    op: &Operation,
    overtaken: bool,
    why: &str,
) -> Result<Vec<RolloutEvent>> {
    let stayed = op.settings().map(|update| has_stayed(cx, update, overtaken)).transpose()?;
    let events = record.rollout.fail(why);
    for change in op.changes() {
        match change {
            Change::Deploy(deploy @ Deploy { version, from, .. }) => {
                record.versions.mixed.extend(from.iter().chain([&version.label]).cloned());
                if cx.shows(&version.label) {
                    record.versions.running = Some(version.label.clone());
                }
                fail_deploy(cx, record, deploy, op.before);
                let watched = record.rollout.watch().and_then(|watch| watch.settings.as_ref());
                if watched.is_some_and(|it| it.is_with_version) && !change.is_rollback() {
                    owe_settings(cx, record, &version.label, op.before);
                }
            }
            Change::Settings(update) if stayed == Some(true) => {
                remember(cx, record, update, overtaken)?;
                fail_settings(record, &update.rollout, true, why);
                if !update.rollout.reverts {
                    owe_settings(cx, record, &update.rollout.cause, op.before);
                }
            }
            Change::Settings(update) => fail_settings(record, &update.rollout, false, why),
            Change::Upkeep(upkeep) => fail_task(record, &upkeep.task, op.before),
            Change::Launch { version, .. } => {
                version.iter().for_each(|version| record.fail_version(&version.label))
            }
            Change::Swap(_) => {}
        }
    }
    Ok(events)
}

/// Whether an environment holds the values of an update that failed. Beanstalk mostly puts them back.
fn has_stayed(cx: EnvInput, update: &SettingsUpdate, overtaken: bool) -> Result<bool> {
    if cx.living().is_none() {
        return Ok(false);
    }
    let Some(held) = cx.held_if_known()? else { return Ok(false) };
    let digests = Digests(&cx.input.app.salt);
    let has_ours = update.applied.iter().any(|(key, sent)| {
        sent.as_ref().is_some_and(|sent| digests.of(key, held.get(key)) == sent.desired)
    });
    let has_changed = digests.of_held(update.applied.keys(), &held) != update.before;
    Ok(has_changed && (has_ours || !overtaken))
}

/// Marks a deploy's version as failed here, and has the last good one go back. A failed rollback
/// does neither: its version is still the last that ran well.
pub fn fail_deploy(cx: EnvInput, record: &mut EnvRecord, deploy: &Deploy, before: Baseline) {
    record.rollout.give_up(StepBack::is_version);
    if deploy.purpose == Purpose::Rollback {
        return;
    }
    let failed = deploy.version.label.clone();
    record.fail_version(&failed);
    // With no good version, users get back what they had, even if that was once rolled back by hand.
    let from = deploy.from.as_ref().filter(|from| match record.evidence.of_version(from) {
        Some(Finding::Failed) => false,
        Some(Finding::Withdrawn) => !cx.is_idle(),
        _ => true,
    });
    let is_untouched = cx.living().is_some_and(|env| env.label == record.versions.running);
    // A rollback by hand that fails returns to what ran, and not to a version that nobody asked for.
    let left = deploy.from.as_ref().filter(|from| {
        deploy.purpose == Purpose::RollbackByHand
            && record.evidence.of_version(from) == Some(Finding::Withdrawn)
    });
    let last_good = left.or(record.good_versions().next()).or(from).cloned();
    if let Some(to) = last_good
        && is_untouched
        && policy(cx) != RollbackPolicy::Off
    {
        record.rollout.owe(StepBack::Version { to, failed }, before);
    }
}

/// Marks a platform update or a restart as failed here, and has the platform go back within its branch.
pub fn fail_task(record: &mut EnvRecord, task: &Task, before: Baseline) {
    record.fail_task(task);
    if let Task::Platform { from, to } = task.clone()
        && !task.is_a_move()
    {
        record.rollout.owe(StepBack::Platform { to: from, failed: to }, before);
    }
}

/// Has the last change of settings put back for the failure of `what`, if the policy allows.
pub fn owe_settings(cx: EnvInput, record: &mut EnvRecord, what: &str, before: Baseline) {
    if policy(cx) == RollbackPolicy::All && !record.rollout.owes_settings() {
        let cause = format!("the failure of {what}");
        record.rollout.owe(StepBack::Settings { cause, is_asked: false }, before);
    }
}

/// What is taken back here. With no manifest in force, a rollback stays pending until there is one.
pub fn policy(cx: EnvInput) -> RollbackPolicy {
    let unknown = if cx.input.broken.is_some() { RollbackPolicy::All } else { RollbackPolicy::Off };
    cx.entry.map_or(unknown, |entry| entry.rollback)
}

/// Keeps failed settings from being sent here again, or anywhere else.
pub fn fail_settings(record: &mut EnvRecord, of: &SettingsRollout, applied: bool, why: &str) {
    // The failure that a rollback answers is the one that stands.
    if of.reverts {
        return;
    }
    let message = announce((of.clone().into(), Phase::Failed(why.into()))).message;
    let desired = of.desired.clone();
    record.settings.fail(Failure::new(desired, message, applied));
    stop_wave(record, of);
}

/// Keeps a change's contents from other environments, and puts its templates in doubt.
pub fn stop_wave(record: &mut EnvRecord, of: &SettingsRollout) {
    for content in &of.layers {
        record.evidence.note(Part::Content(content.clone()), Finding::Failed);
    }
    doubt(record, of);
}

pub fn doubt(record: &mut EnvRecord, of: &SettingsRollout) {
    for name in &of.templates {
        record.evidence.note(Part::Template(name.clone()), Finding::InDoubt);
    }
}
