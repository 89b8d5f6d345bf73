//! The verdict on a swap of CNAMEs. Repeating one undoes it, so it is judged by who holds the prefix,
//! and is sent again only when Beanstalk's events show that it never arrived.

use jiff::{SignedDuration, Timestamp};

use super::{
    health::{WatchVerdict, judge_watch},
    limit::UPDATE_LIMIT,
    outcome::{fail_settings, fail_task, intended, record_no_answer},
    verdict::{EVENT_LAG, SKEW},
};
use crate::{
    model::{
        Answer, Baseline, Call, EVERY_TICK, EntryRecord, Event, EventKind, Failure, Finding, Kind,
        Notice, Operation, Part, Phase, Purpose, RollbackPolicy, Rollout, Rotations,
        SettingsRollout, StepBack, Subject, Swap, Task, topic,
    },
    plan::{
        entry::EntryPlanner,
        env::EnvPlanner,
        evidence::{lift_stops, prove},
        input::{EnvInput, Result},
        messages::{announce, no_swap_back, way_back},
        pair::{layers_unlike, settings_brought},
        recovery::note_refused,
        secrets::Secrets,
        settings::list_changes,
    },
};

const MAX_ONCE_LIVE: usize = 20;

/// How long to wait for a swap that Beanstalk accepted. One takes seconds.
const SWAP_LIMIT: SignedDuration = SignedDuration::from_mins(10);

/// Records Beanstalk's answer to the swap that was intended `at`.
pub fn record_swap_answer(
    record: &mut EntryRecord,
    at: Timestamp,
    answer: &Answer,
    secrets: &Secrets,
    now: Timestamp,
) -> Vec<Notice> {
    let pair = &mut record.pair;
    if intended(&pair.rollout, at).is_none() {
        return Vec::new();
    }
    record.due = Some(EVERY_TICK);
    let events = match answer {
        Answer::Accepted { request } => {
            pair.rollout.attribute(request.clone());
            pair.rollout.accept(request.clone())
        }
        Answer::Refused(why) => {
            pair.failed = true;
            Vec::from_iter(pair.rollout.refuse(secrets.scrub([why])))
        }
        _ => {
            record_no_answer(&mut pair.rollout, answer, now);
            Vec::new()
        }
    };
    let notices = Vec::from_iter(events.into_iter().map(announce));
    note_refused(&mut record.reported, &notices);
    notices
}

/// Brings the pair's record up to date: who is live, and what became of the swap.
pub fn judge_swap(
    pair: &mut EntryPlanner,
    live: &mut EnvPlanner,
    idle: &mut EnvPlanner,
) -> Result<()> {
    pair.out.notices.extend(note_live(&mut pair.record, live, idle));
    note_idle_branch(&mut pair.record, idle);
    if let Some(op) = pair.record.pair.rollout.operation().cloned() {
        settle_operation(pair, live, idle, &op)?;
    }
    if !pair.record.pair.rollout.is_in_flight() {
        settle_watch(pair, live, idle)?;
        settle_way_back(pair, live, idle);
    }
    Ok(())
}

/// Notes who holds the prefix, and so is live, however it got there.
fn note_live(
    record: &mut EntryRecord,
    live: &mut EnvPlanner,
    idle: &mut EnvPlanner,
) -> Option<Notice> {
    let name = live.cx.name;
    let state = &mut record.pair;
    if !live.cx.is_live() || state.live.as_ref() == Some(name) {
        return None;
    }
    state.previous = idle.record.versions.running.clone();
    state.idle_changed = idle.record.rollout.is_in_flight();
    state.previous_branch = None;
    state.live.replace(name.clone())?;
    live.record.identity.idle_since = None;
    idle.record.identity.idle_since = Some(live.cx.now);
    // Should the old side be asked to go live again, that is another release.
    idle.record.checks.begin(false);
    // The advice to end this side was for when it had no users.
    if live.record.upkeep.moving.is_some() {
        live.record.reported.forget(|it| it == topic::REFUSAL);
    }
    state.once_live.splice(..0, state.previous.clone());
    state.once_live.truncate(MAX_ONCE_LIVE);
    // Health without traffic does not count towards a soak.
    live.record.health.healthy_since = live.record.health.healthy_since.and(Some(live.cx.now));
    // What now runs there is no drift, unless the side is about to leave it.
    let rollout = &live.record.rollout;
    let is_staying = rollout.version_back().is_none() && rollout.deploying().is_none();
    record.expected = if is_staying { live.record.versions.running.clone() } else { None };
    if state.swapping().is_some_and(|swap| swap.to == *name) {
        return None;
    }
    // Should its checks fail, users get back what they had, and not what this side once ran.
    if let Some(previous) = state.previous.as_ref().filter(|_| live.record.checks.is_owed) {
        let good = &mut live.record.versions.good;
        good.retain(|label| label != previous);
        good.insert(0, previous.clone());
    }
    // Someone else's swap answers whatever was on its way.
    if let Some(aim) = state.aim.take() {
        record.served = aim;
    }
    let message = format!("Someone else swapped the CNAMEs, and {name} is live");
    let notice = Notice::new(Kind::OutsideChange, message).change(Subject::Swap);
    Some(Notice { label: live.record.versions.running.clone(), ..notice })
}

/// Notes that someone has put the old side on another branch, so that a swap would not go back.
fn note_idle_branch(record: &mut EntryRecord, idle: &EnvPlanner) {
    let state = &mut record.pair;
    if let Some(arn) = idle.cx.platform() {
        let previous = state.previous_branch.get_or_insert(arn.branch().into());
        state.idle_changed |= previous != arn.branch();
    }
}

fn settle_operation(
    pair: &mut EntryPlanner,
    live: &mut EnvPlanner,
    idle: &EnvPlanner,
    op: &Operation,
) -> Result<()> {
    let now = pair.input.now;
    let state = &mut pair.record.pair;
    let has_arrived =
        live.cx.is_live() && state.swapping().is_some_and(|it| it.to == *live.cx.name);
    let mut events = Vec::new();
    match op.call {
        _ if has_arrived => {
            if matches!(op.call, Call::Intended { .. }) {
                events = state.rollout.accept(None);
            }
            if let Some(aim) = state.aim.take()
                && !op.change.is_rollback()
            {
                pair.record.served = aim;
            }
            state.rollout.complete(now + pair.entry.health.watch);
            // It has passed its checks, or is a way back and needs none.
            live.record.checks.begin(false);
            live.record.health.begin(op.at);
            live.record.health.count(now, live.health().is_harmed());
        }
        Call::Intended { until } if now <= until + EVENT_LAG => {}
        Call::Intended { .. } if was_taken(op, &state.rollout, [live.cx, idle.cx])? => {
            events = state.rollout.accept(None);
        }
        Call::Intended { .. } => state.rollout.withdraw(),
        Call::Accepted { .. } if now > op.at + SWAP_LIMIT => {
            // It failed, or someone swapped back before we looked. Either way it stands.
            state.failed = true;
            events.extend(state.rollout.overrun());
            state.rollout.fail("");
        }
        Call::Accepted { .. } => {}
    }
    pair.out.notices.extend(events.into_iter().map(announce));
    Ok(())
}

/// Whether a swap whose reply was lost arrived. Beanstalk may log it under either environment.
fn was_taken(op: &Operation, rollout: &Rollout, sides: [EnvInput; 2]) -> Result<bool> {
    let last = rollout.last_request();
    let is_new = |event: &Event| last.is_none() || event.request.as_ref() != last;
    for side in sides {
        let events = side.input.events(side.name, op.at - SKEW)?;
        if events.iter().any(|event| event.kind == EventKind::Swapping && is_new(event)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Judges the new live side's health, if the swap is being watched.
fn settle_watch(
    pair: &mut EntryPlanner,
    live: &mut EnvPlanner,
    idle: &mut EnvPlanner,
) -> Result<()> {
    let Some(watch) = pair.record.pair.rollout.watch().cloned() else { return Ok(()) };
    let Some(swap) = &watch.swap else { return Ok(()) };
    let mut options = Vec::new();
    let phase = if !live.cx.is_live() || *live.cx.name != swap.to {
        Phase::Overtaken
    } else {
        match judge_watch(live.cx, &live.record, watch.until, watch.before)? {
            WatchVerdict::Open => return Ok(()),
            WatchVerdict::Passed => {
                pass(live, idle);
                Phase::Succeeded
            }
            WatchVerdict::Unproven(why) => Phase::Unproven(why),
            WatchVerdict::Failed(why) if swap.purpose == Purpose::Rollback => {
                Phase::Failed(format!("{} is live again, and {why}", swap.to))
            }
            WatchVerdict::Failed(why) => {
                let failed = blame(&mut pair.record, swap, &why, live, idle);
                let mut message = format!("{} went live, and {why}.{}", swap.to, way_back(&failed));
                if pair.entry.rollback == RollbackPolicy::Off {
                    message +=
                        " It stays live, since `rollback` is off. `beanpole rollback` swaps back";
                } else {
                    let failed = swap.to.clone();
                    let origin = swap.origin.clone();
                    let step = StepBack::Swap { failed, since: live.cx.now, origin };
                    pair.record.pair.rollout.owe(step, Baseline::Healthy);
                }
                options = failed.options;
                Phase::Failed(message)
            }
        }
    };
    let events = pair.record.pair.rollout.end_watch(phase);
    pair.out.notices.extend(events.into_iter().map(|event| announce(event).options(&options)));
    Ok(())
}

/// Gives up a swap back that is no longer needed, or has waited for too long.
fn settle_way_back(pair: &mut EntryPlanner, live: &EnvPlanner, idle: &EnvPlanner) {
    let rollout = &mut pair.record.pair.rollout;
    let Some(step @ StepBack::Swap { failed, since, .. }) = rollout.steps_back().first() else {
        return;
    };
    if live.cx.is_live() && live.cx.name == failed {
        if live.cx.now <= *since + UPDATE_LIMIT {
            return;
        }
        let why = "could not be made live within an hour";
        pair.out.notices.push(no_swap_back(step, idle.cx.name, why));
    }
    rollout.give_up(StepBack::is_swap);
}

/// Notes that what the live side holds has run well under traffic.
fn pass(live: &mut EnvPlanner, idle: &mut EnvPlanner) {
    lift_stops(&mut live.record);
    let lists = list_changes(live.cx, &idle.record.settings.layers, &live.record.settings.layers);
    lists.iter().for_each(|content| live.record.evidence.lift_stop(&content.digest));
    live.record.settings.dropped.clear();
    let names = Vec::from_iter(layers_unlike(&live.record, &idle.record).map(|(it, _)| it.clone()));
    prove(live.cx.input, &mut live.record, &names);
    for (name, layer) in &live.record.settings.layers {
        idle.record.evidence.lift_stop(&layer.digest);
        idle.record.evidence.forget(&Part::Template(name.clone()));
    }
    live.record.settings.forget_failures(Failure::ends_by_running_well);
    if let Some(part) = live.cx.platform().map(Part::Platform) {
        for record in [&mut live.record, &mut idle.record] {
            record.evidence.retain(|it| it.part != part || it.finding != Finding::Failed);
        }
    }
}

/// Holds against the side that sickened whatever it has and the other has not. Returns the change of
/// settings that it has blamed.
fn blame(
    record: &mut EntryRecord,
    swap: &Swap,
    why: &str,
    live: &mut EnvPlanner,
    idle: &EnvPlanner,
) -> SettingsRollout {
    let version = swap.label.as_ref().filter(|label| !idle.record.versions.runs(label));
    if let Some(label) = version {
        live.record.fail_version(label);
    }
    let settings = blame_settings(record, swap, why, live, idle);
    // A branch and whatever came with it were one change.
    if let Some(arn) = live.cx.platform().filter(|_| swap.branch.is_some()) {
        live.record.evidence.note(Part::Platform(arn), Finding::Failed);
    }
    if version.is_some() || !settings.options.is_empty() {
        // Any upkeep that went along with them gets a swap of its own.
        record.served.platform = None;
        record.served.restart = None;
        return settings;
    }
    let [to, from] = [&*live, idle].map(|side| side.cx.env.and_then(|env| env.platform_arn()));
    if let Some((to, from)) = to.zip(from)
        && to != from
        && record.served.platform.as_ref() == Some(&to)
    {
        fail_task(&mut live.record, &Task::Platform { from, to }, Baseline::Healthy);
    }
    if let Some(restart) = record.rotations.as_ref().map(Rotations::restart)
        && record.served.restart == Some(restart.since)
        && idle.record.upkeep.lacks(&restart)
    {
        live.record.fail_task(&Task::Restart(restart));
    }
    settings
}

fn blame_settings(
    record: &EntryRecord,
    swap: &Swap,
    why: &str,
    live: &mut EnvPlanner,
    idle: &EnvPlanner,
) -> SettingsRollout {
    // The sides no longer tell what the swap brought, if their template has been unbound since.
    let brought = settings_brought(live, idle, record.served.settings.as_ref());
    let Some(failed) = brought.or(swap.settings.as_deref().cloned()) else {
        return SettingsRollout::default();
    };
    fail_settings(&mut live.record, &failed, true, why);
    // No version was waiting behind them: any that came since is a later one.
    live.record.settings.behind = Some((failed.desired.clone(), None));
    failed
}
