//! A swap of CNAMEs. Repeating one undoes it, so it is judged by who holds the prefix, and is sent
//! again only when Beanstalk's events show that it never arrived.
//!
//! ```text
//! intended ─▶ accepted ─▶ watched ─▶ done
//!                            └─▶ unhealthy ─▶ intended (the swap back) ...
//! ```

use jiff::{SignedDuration, Timestamp};

use super::sides::{differing, layers_unlike, mirror};
use crate::{
    model::{
        Alert, Answer, Baseline, EVERY_TICK, EntryRecord, Environment, Event, EventKind, Kind,
        Notice, Origin, Pair, PendingPlatform, Phase, Rebuffs, Restart, RollbackPolicy, Rotations,
        Served, SettingsRollout, Subject, Swap, SwapStage, Task, topic,
    },
    plan::{
        authors,
        entry::EntryPlanner,
        env::{EVENT_LAG, EnvPlanner, LATE, SKEW, fail_settings},
        gates,
        health::{WatchVerdict, judge_watch},
        input::{EnvInput, Result},
        limit::UPDATE_LIMIT,
        messages::{announce_swap, way_back},
        output::Action,
        secrets::Secrets,
        wait::Wait,
    },
};

const MAX_ONCE_LIVE: usize = 20;

/// How long to wait for a swap that Beanstalk accepted. One takes seconds.
const SWAP_LIMIT: SignedDuration = SignedDuration::from_mins(10);

pub fn swap_forward(
    pair: &mut EntryPlanner,
    live: &EnvPlanner,
    idle: &EnvPlanner,
    serves: Served,
    cause: (String, Origin),
) {
    if pair.record.pair.failed {
        return pair.out.waits.push(Wait::SwapFailed);
    }
    if !pair.shut.is_empty() {
        return pair.out.waits.extend_from_slice(&pair.shut);
    }
    start(pair, [live, idle], serves, cause, false);
}

/// Returns whether a swap back is pending, and so comes before anything else.
pub fn swap_back(pair: &mut EntryPlanner, live: &EnvPlanner, idle: &EnvPlanner) -> bool {
    let state = &pair.record.pair;
    let Some(failed @ Swap { stage: SwapStage::Unhealthy, .. }) = state.swap.clone() else {
        return false;
    };
    let obstacle = if state.idle_changed || idle.record.versions.running != state.previous {
        "has changed since it was live"
    } else if idle.cx.living().is_none()
        || (idle.health().is_harmed() && idle.record.health.is_past_grace())
    {
        "is not healthy"
    } else {
        let sides = [live.cx.env, idle.cx.env];
        if sides.iter().all(|env| env.is_some_and(Environment::is_ready))
            && !idle.health().is_harmed()
        {
            let origin = authors::sequel(live.cx, failed.origin.as_ref(), None);
            start(pair, [live, idle], failed.serves, (failure_of(live), origin), true);
        }
        return true;
    };
    pair.record.pair.swap = None;
    pair.out.notices.push(no_swap_back([live, idle], obstacle).origin(failed.origin.as_ref()));
    false
}

fn no_swap_back([live, idle]: [&EnvPlanner; 2], obstacle: &str) -> Notice {
    let message = format!("There is no swap back: {} {obstacle}", idle.cx.name);
    Notice::new(Kind::RollbackFailed, message).change(Subject::Swap).cause(&failure_of(live))
}

fn failure_of(side: &EnvPlanner) -> String {
    format!("the failure of {}", side.cx.name)
}

/// Records the intent to make the idle side live, if no gate is shut.
fn start(
    pair: &mut EntryPlanner,
    [live, idle]: [&EnvPlanner; 2],
    serves: Served,
    (cause, origin): (String, Origin),
    back: bool,
) {
    let EntryPlanner { input, entry, record, out, .. } = pair;
    let (from, to) = (live.cx.name.clone(), idle.cx.name.clone());
    if let Some(wait) = gates::before_call(input, record.pair.rebuffs) {
        if wait == Wait::ObserveOnly {
            let notice = Notice::new(Kind::ChangePlanned, format!("Would make {to} live"));
            let alert = Alert::new(notice.change(Subject::Swap).cause(&cause), to);
            out.notices.extend(record.reported.news(topic::PLANNED, Some(alert)));
        }
        return out.waits.push(wait);
    }
    let prefix = entry.cname_prefix.clone().unwrap_or_default();
    out.action = Some(Action::Swap { from, to: to.clone(), prefix });
    let (label, stage) =
        (idle.record.versions.running.clone(), SwapStage::Intended { until: input.deadline });
    let (at, origin) = (input.now, Some(origin));
    let earlier =
        record.pair.swap.replace(Swap { to, label, serves, back, cause, at, stage, origin });
    if let Some(earlier @ Swap { stage: SwapStage::Watching { .. }, .. }) = earlier {
        out.notices.push(announce_swap(&earlier, Phase::Replaced));
    }
}

/// Records Beanstalk's answer to the swap that was intended `at`.
pub fn record_swap_answer(
    record: &mut EntryRecord,
    at: Timestamp,
    answer: &Answer,
    secrets: &Secrets,
    now: Timestamp,
) -> Option<Notice> {
    let is_ours =
        |swap: &mut Swap| swap.at == at && matches!(swap.stage, SwapStage::Intended { .. });
    let (swap, state) = (record.pair.swap.take_if(is_ours)?, &mut record.pair);
    record.due = Some(EVERY_TICK);
    let (next, phase) = match answer {
        Answer::Accepted { request } => {
            (state.last_request, state.rebuffs) = (request.clone(), None);
            (staged(&swap, SwapStage::Accepted), Some(Phase::Started))
        }
        Answer::Unknown => (staged(&swap, SwapStage::Intended { until: now + LATE }), None),
        Answer::NotReady => {
            state.rebuffs = Some(Rebuffs::add(state.rebuffs, now));
            (unsent(&swap, state), None)
        }
        Answer::NotNow | Answer::NoSuchVersion => (unsent(&swap, state), None),
        Answer::Refused(why) => {
            state.failed = true;
            (None, Some(Phase::Refused(secrets.scrub([why]))))
        }
    };
    state.swap = next;
    Some(announce_swap(&swap, phase?))
}

pub fn swap_wait(swap: &Swap, live: &EnvPlanner) -> Wait {
    match swap.stage {
        SwapStage::Watching { until } => {
            Wait::Watching { until: live.record.health.watch_end(until) }
        }
        SwapStage::Unhealthy => Wait::InFlight { change: "the swap back".into() },
        _ => Wait::InFlight { change: format!("the swap to {}", swap.to) },
    }
}

/// Brings the pair's record up to date: who is live, and what became of the swap.
pub fn sync_swap(
    pair: &mut EntryPlanner,
    live: &mut EnvPlanner,
    idle: &mut EnvPlanner,
) -> Result<()> {
    let (now, state) = (pair.input.now, &mut pair.record.pair);
    pair.out.notices.extend(note_live(state, live, idle));
    let Some(swap) = state.swap.take() else { return Ok(()) };
    let arrived = live.cx.is_live() && *live.cx.name == swap.to;
    let (next, phase) = match swap.stage {
        SwapStage::Intended { .. } | SwapStage::Accepted if arrived => {
            (state.served, state.aim) = (Some(swap.serves.clone()), None);
            live.record.health.begin(swap.at);
            live.record.health.count(now, live.health().is_harmed());
            let watching = SwapStage::Watching { until: now + pair.entry.health.watch };
            (staged(&swap, watching), (swap.stage != SwapStage::Accepted).then_some(Phase::Started))
        }
        SwapStage::Intended { until } if now <= until + EVENT_LAG => (Some(swap.clone()), None),
        SwapStage::Intended { .. } if was_taken(&swap, state, [live.cx, idle.cx])? => {
            (staged(&swap, SwapStage::Accepted), Some(Phase::Started))
        }
        SwapStage::Intended { .. } => (unsent(&swap, state), None),
        SwapStage::Accepted if now > swap.at + SWAP_LIMIT => {
            // It failed, or someone swapped back before we looked. Either way it stands.
            state.failed = true;
            (None, Some(Phase::Overdue))
        }
        SwapStage::Watching { .. } if !arrived => (None, Some(Phase::Overtaken)),
        SwapStage::Unhealthy if !arrived => (None, None),
        SwapStage::Unhealthy if now > swap.at + UPDATE_LIMIT => {
            pair.out.notices.push(
                no_swap_back([live, idle], "could not be made live within an hour")
                    .origin(swap.origin.as_ref()),
            );
            (None, None)
        }
        _ => (Some(swap.clone()), None),
    };
    state.swap = next;
    pair.out.notices.extend(phase.map(|phase| announce_swap(&swap, phase)));
    let rotation = pair.record.rotations.as_ref().map(Rotations::restart);
    let restart = rotation.filter(|it| swap.serves.restart == Some(it.since));
    let notice = watch(state, pair.entry.rollback != RollbackPolicy::Off, restart, live, idle)?;
    pair.out.notices.extend(notice);
    Ok(())
}

/// Notes who holds the prefix, and so is live, however it got there.
fn note_live(state: &mut Pair, live: &mut EnvPlanner, idle: &mut EnvPlanner) -> Option<Notice> {
    let name = live.cx.name;
    if !live.cx.is_live() || state.live.as_ref() == Some(name) {
        return None;
    }
    state.previous = idle.record.versions.running.clone();
    state.idle_changed = idle.record.rollout.is_in_flight();
    state.live.replace(name.clone())?;
    (live.record.identity.idle_since, idle.record.identity.idle_since) = (None, Some(live.cx.now));
    state.once_live.splice(..0, state.previous.clone());
    state.once_live.truncate(MAX_ONCE_LIVE);
    // Health without traffic does not count towards a soak.
    live.record.health.healthy_since = live.record.health.healthy_since.and(Some(live.cx.now));
    if state.swap.as_ref().is_some_and(|swap| swap.to == *name) {
        return None;
    }
    // Someone else's swap answers whatever was on its way, and what now runs there is no drift,
    // unless the side is about to leave it.
    state.served = state.aim.take().or(state.served.take());
    let rollout = &live.record.rollout;
    let staying = rollout.pending_rollback().is_none() && rollout.deploying().is_none();
    live.record.versions.met = if staying { mirror(live) } else { None };
    let message = format!("Someone else swapped the CNAMEs, and {name} is live");
    let notice = Notice::new(Kind::OutsideChange, message).change(Subject::Swap);
    Some(Notice { label: live.record.versions.running.clone(), ..notice })
}

/// Whether a swap whose reply was lost arrived. Beanstalk may log it under either environment.
fn was_taken(swap: &Swap, state: &Pair, sides: [EnvInput; 2]) -> Result<bool> {
    let is_new =
        |event: &Event| state.last_request.is_none() || event.request != state.last_request;
    for side in sides {
        let events = side.input.events(side.name, swap.at - SKEW)?;
        if events.iter().any(|event| event.kind == EventKind::Swapping && is_new(event)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Judges the new live side's health, if the swap is being watched. `undo` allows a swap back.
fn watch(
    state: &mut Pair,
    undo: bool,
    restart: Option<Restart>,
    live: &mut EnvPlanner,
    idle: &EnvPlanner,
) -> Result<Option<Notice>> {
    let Some(swap @ Swap { stage: SwapStage::Watching { until }, .. }) = state.swap.clone() else {
        return Ok(None);
    };
    let before = if swap.back { Baseline::Harmed } else { Baseline::Healthy };
    let phase = match judge_watch(live.cx, &live.record, until, before)? {
        WatchVerdict::Open => return Ok(None),
        WatchVerdict::Passed => Phase::Succeeded,
        WatchVerdict::Unproven(why) => Phase::Unproven(why),
        WatchVerdict::Failed(why) if swap.back => {
            Phase::Failed(format!("{} is live again, and {why}", swap.to))
        }
        WatchVerdict::Failed(why) => {
            let pending = Swap { stage: SwapStage::Unhealthy, at: live.cx.now, ..swap.clone() };
            state.swap = undo.then_some(pending);
            let mut notice = blame(&swap, &why, restart, live, idle);
            if !undo {
                notice.message +=
                    " It stays live, since `rollback` is off. `beanpole rollback` swaps back";
            }
            return Ok(Some(notice));
        }
    };
    state.swap = None;
    Ok(Some(announce_swap(&swap, phase)))
}

/// Holds against the side that sickened whatever it has and the other has not.
fn blame(
    swap: &Swap,
    why: &str,
    restart: Option<Restart>,
    live: &mut EnvPlanner,
    idle: &EnvPlanner,
) -> Notice {
    if let Some(label) = swap.label.as_ref().filter(|label| !idle.record.versions.runs(label)) {
        live.record.versions.mark_bad(label);
    }
    let [to, from] = [&*live, idle].map(|side| side.cx.env.and_then(|env| env.platform_arn()));
    if let Some((to, from)) =
        to.zip(from).filter(|(to, from)| to != from && swap.serves.platform.as_ref() == Some(to))
    {
        live.record.upkeep.fail(&Task::Platform { from: from.clone(), to: to.clone() });
        live.record.rollout.owe_platform(Some(PendingPlatform {
            to: from,
            failed: to,
            before: Baseline::Healthy,
        }));
    }
    if let Some(restart) = restart.filter(|it| idle.record.upkeep.lacks(it)) {
        live.record.upkeep.fail(&Task::Restart(restart));
    }
    let (options, mut failed) = (differing(&live.record, &idle.record), SettingsRollout::default());
    if let (Some(desired), [_, ..]) = (swap.serves.settings.clone(), options.as_slice()) {
        let layers: Vec<_> =
            layers_unlike(live, idle).iter().map(|mark| mark.digest.clone()).collect();
        let back = layers_unlike(idle, live).iter().map(|mark| mark.revision.clone()).collect();
        let taken =
            live.record.settings.layers.iter().filter(|(_, it)| layers.contains(&it.digest));
        let templates = taken.map(|(name, _)| name.clone()).collect();
        failed = SettingsRollout { desired, options, layers, back, templates, ..failed };
        fail_settings(&mut live.record.settings, &failed, true, why);
    }
    let message = format!("{} went live, and {why}.{}", swap.to, way_back(&failed));
    announce_swap(swap, Phase::Failed(message)).options(&failed.options)
}

fn staged(swap: &Swap, stage: SwapStage) -> Option<Swap> {
    Some(Swap { stage, ..swap.clone() })
}

/// What is left of a swap that Beanstalk never took: a swap back is still pending.
fn unsent(swap: &Swap, state: &Pair) -> Option<Swap> {
    let to = state.live.clone()?;
    swap.back.then(|| Swap { to, stage: SwapStage::Unhealthy, ..swap.clone() })
}
