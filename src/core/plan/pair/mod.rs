//! Blue/green: a release goes to the idle side, and the CNAMEs swap once it is proven there.
//!
//! Each side converges as any environment does, and a swap has the life cycle of any change. This
//! module only names the state that the pair is in, and gives each side its aim.

mod branch;
mod launch;
mod prepare;
mod sides;
mod swap;
#[cfg(test)]
mod tests;

pub use sides::{differing, layers_unlike, only_upkeep, settings_brought};

use super::{
    choose::{self, Aim, SettingsAim},
    converge,
    entry::EntryPlanner,
    env::{EnvPlanner, note_rebuffs},
    evidence::{against_version, rejection},
    gates, group,
    input::Result,
    judge::checks,
    messages::{describe, refusal},
    settings::desired_digest,
    wait::Wait,
};
use crate::model::{DesiredVersion, HeldSettings, Reason, Request, SettingsSync, Task, topic};

/// The topic of the alert for what keeps a swap from being sent.
const OBSTACLE: &str = "pair";

#[derive(Debug)]
enum State {
    Suspended(Wait),
    /// A swap has been sent, and the CNAMEs may change at any moment.
    Swapping,
    /// The live side failed its watch, and the swap back is yet to be sent.
    GoingBack,
    NoLiveSide,
    /// The live side is busy, or nothing new may start. Only ways back go on.
    Paused,
    /// The live side runs what is asked.
    Resting(Request, Option<DesiredVersion>),
    /// The idle side is to take this, and then to go live.
    Preparing(Lack),
}

/// What the live side lacks of what is asked.
#[derive(Debug)]
struct Lack {
    request: Request,
    /// A version that is asked for, and has been neither served nor failed.
    version: Option<DesiredVersion>,
    /// Whether users are to get that version, other settings, and which upkeep.
    is_of_version: bool,
    is_of_settings: bool,
    task: Option<Task>,
    /// How the live side's settings stand against the files.
    settings: SettingsSync,
    /// Whether the settings in the files wait for a pinned version, or a move, that is not coming.
    are_settings_kept: bool,
}

/// Takes the next step for both sides of a pair, and for its swap.
pub fn plan_pair<'a>(
    pair: &mut EntryPlanner<'a>,
    [blue, green]: [&mut EnvPlanner<'a>; 2],
) -> Result<()> {
    let (live, idle) = if green.cx.is_live() { (green, blue) } else { (blue, green) };
    match state(pair, live, idle)? {
        State::Suspended(wait) => {
            // A side's alert of a failure says why it is not rolled back.
            for side in [&mut *live, &mut *idle].into_iter().filter(|it| it.record.rollout.owes()) {
                side.out.waits.push(wait.clone());
            }
            pair.out.waits.push(wait);
        }
        State::Swapping => {}
        State::GoingBack => swap::go_back(pair, live, idle),
        State::NoLiveSide => {
            let obstacle = launch::of_live(pair, [live, idle])?;
            note_obstacle(pair, obstacle);
        }
        State::Paused => _ = maintain(pair, idle)?,
        State::Resting(request, version) => {
            // A missing idle side would be launched on the branch that it is to leave.
            if !pair.upkeep.is_move_waiting {
                launch::of_idle(pair, live, idle, version.clone())?;
            }
            if let Some(version) = version {
                pair.record.expected = Some(version.label);
            }
            pair.record.served = request;
            pair.record.pair.aim = None;
            pair.record.pair.failed = false;
            idle.out.waits.extend((!pair.upkeep.is_move_waiting).then_some(Wait::Idle));
            checks::abandon(idle);
            maintain(pair, idle)?;
            // Whatever kept it from leaving a rejected version has not been seen to end.
            if pair.record.pair.stalled.is_none() {
                note_obstacle(pair, None);
            }
        }
        State::Preparing(lack) => {
            if let Some(to) =
                pair.upkeep.platform.as_ref().filter(|_| idle.is_missing() && pair.manages_branch())
            {
                branch::allow_launch(idle, &to.arn);
            }
            launch::of_idle(pair, live, idle, lack.version.clone())?;
            let obstacle = prepare::prepare(pair, live, idle, lack)?;
            note_obstacle(pair, obstacle);
        }
    }
    branch::conclude(pair, live, idle);
    finish(pair, live, idle);
    Ok(())
}

/// Names the pair's state. If nothing else is in the way, the live side is first given its repairs,
/// since only comparing its settings tells whether it lacks any.
fn state<'a>(
    pair: &mut EntryPlanner<'a>,
    live: &mut EnvPlanner<'a>,
    idle: &EnvPlanner,
) -> Result<State> {
    if let Some(wait) = gates::of_everything(pair, live)? {
        return Ok(State::Suspended(wait));
    }
    if pair.record.pair.swapping().is_some() {
        return Ok(State::Swapping);
    }
    if swap::can_go_back(pair, idle) {
        return Ok(State::GoingBack);
    }
    if !live.cx.is_live() && pair.may_change() {
        return Ok(State::NoLiveSide);
    }
    let Some(settings) = maintain(pair, live)? else { return Ok(State::Paused) };
    if !pair.may_change() {
        return Ok(State::Paused);
    }
    let digest = match pair.record.hold.as_ref().map(|hold| &hold.settings) {
        // The settings are looked at afresh when the hold ends.
        Some(HeldSettings::Current) => None,
        Some(HeldSettings::Saved(id)) => Some(id.clone()),
        Some(HeldSettings::Desired) | None => match desired_digest(live.cx)? {
            None => return Ok(State::Paused),
            digest => digest,
        },
    };
    let mut request = Request {
        version: pair.record.version_to_run(),
        settings: digest,
        platform: pair.upkeep.platform.as_ref().map(|platform| platform.arn.clone()),
        restart: pair.upkeep.restart.as_ref().map(|restart| restart.since),
    };
    let mut version = new_version(pair, &request, [live, idle]);
    // A rejected version is not answered by staying, and goes if the rejection is undone.
    request.version.take_if(|version| rejection(pair, &version.label).is_some());
    let kept = kept_by_group(pair, live, version.as_ref())?;
    let is_kept = kept.is_some();
    if let Some(wait) = kept {
        // The version is left out, so that it keeps no settings or upkeep back.
        version = None;
        request.version.clone_from(&pair.record.served.version);
        pair.out.waits.push(wait);
        (live.out.is_gated, live.out.is_converged, live.out.is_settled) = (true, false, false);
    }
    let waits_for_pin = version.is_none()
        && pair.record.hold.is_none()
        && gates::waits_for_pin(pair, [live, idle])?;
    if waits_for_pin {
        // Neither is answered by staying, so they still go together if the version is let go again.
        request.version.clone_from(&pair.record.served.version);
        request.settings.clone_from(&pair.record.served.settings);
    }
    let mut is_of_settings =
        !waits_for_pin && lacks_settings(pair, &request, [live, idle], settings);
    // A move waits for the version that is to go with it, and no version or settings go ahead of a move.
    let is_move_kept = pair.record.hold.is_none()
        && choose::branch::lacked(live.cx).is_some()
        && (pair.upkeep.is_move_waiting || is_kept || waits_for_pin);
    if is_move_kept {
        let new = version.take_if(|new| !live.record.versions.runs(&new.label));
        wait_with_move(pair, live, &mut request, new, is_of_settings);
        is_of_settings = false;
    }
    let is_asked_side =
        pair.record.hold.iter().flat_map(|hold| &hold.side).all(|it| it == live.cx.name);
    let is_of_version = version
        .as_ref()
        .is_some_and(|new| !live.record.versions.runs(&new.label) || !is_asked_side);
    let task = lacking_upkeep(pair, &request, live);
    Ok(if is_of_version || is_of_settings || task.is_some() {
        State::Preparing(Lack {
            request,
            version,
            is_of_version,
            is_of_settings,
            task,
            settings,
            are_settings_kept: waits_for_pin || is_move_kept,
        })
    } else {
        State::Resting(request, version)
    })
}

/// Leaves a move out of the request, and with it any `new` version and settings.
fn wait_with_move(
    pair: &mut EntryPlanner,
    live: &mut EnvPlanner,
    request: &mut Request,
    new: Option<DesiredVersion>,
    has_settings: bool,
) {
    pair.upkeep.is_move_waiting = true;
    pair.upkeep.platform = pair.upkeep.without_move.clone();
    request.platform = live.cx.platform();
    request.settings.clone_from(&pair.record.served.settings);
    // A failed version stays unanswered too, since it goes with the move on `retry`.
    if request.version.as_ref().is_some_and(|it| !live.record.versions.runs(&it.label)) {
        request.version.clone_from(&pair.record.served.version);
    }
    if new.is_some() || has_settings {
        pair.out.waits.push(Wait::BehindMove { label: new.map(|version| version.label) });
    }
    (live.out.is_converged, live.out.is_settled) = (false, false);
}

/// Gives a side that is not being prepared its way back and its repairs: under a hold, only those of
/// the version. Returns where its settings stand, if it is free and nothing is being sent.
fn maintain<'a>(
    pair: &mut EntryPlanner<'a>,
    side: &mut EnvPlanner<'a>,
) -> Result<Option<SettingsSync>> {
    if !converge::is_free(side) {
        return Ok(None);
    }
    let mut aim = Aim::of(SettingsAim::Leave);
    if pair.may_change() {
        let record = &pair.record;
        if record.hold.is_none() {
            aim.settings = SettingsAim::Repairs;
        }
        let is_hold_on_its_way = record.hold.is_some()
            && record.version_to_run().is_some_and(|it| !record.has_served(&it));
        if side.cx.is_live() && !is_hold_on_its_way {
            aim.version = choose::repair(pair, side);
        }
    }
    Ok(pair.drive(side, &aim)?.settings)
}

/// The version to leave the live side for. One that has been served, or has failed, is no reason to.
fn new_version(
    pair: &mut EntryPlanner,
    request: &Request,
    sides: [&EnvPlanner; 2],
) -> Option<DesiredVersion> {
    let desired = request.version.as_ref()?;
    if let Some(wait) =
        sides.iter().find_map(|side| against_version(pair, &side.record, &desired.label))
    {
        pair.out.waits.push(wait);
        return None;
    }
    (!pair.record.has_served(desired)).then(|| desired.clone())
}

/// Why its group keeps a new version from the pair. While its own gates are shut, the version waits at
/// those instead, so that any approval is asked for.
fn kept_by_group(
    pair: &EntryPlanner,
    live: &EnvPlanner,
    version: Option<&DesiredVersion>,
) -> Result<Option<Wait>> {
    let Some(version) = version.filter(|it| !live.record.versions.runs(&it.label)) else {
        return Ok(None);
    };
    match group::against_version(pair, &version.label) {
        None if pair.entry.group.is_some() && gates::of_team(pair, live)?.is_empty() => {
            group::going_forward(pair, version)
        }
        wait => Ok(wait),
    }
}

/// Whether users lack the settings that are asked for. Those that have been served, or have failed
/// before users, are no reason to leave the live side.
fn lacks_settings(
    pair: &EntryPlanner,
    request: &Request,
    [live, idle]: [&EnvPlanner; 2],
    sync: SettingsSync,
) -> bool {
    let Some(digest) = &request.settings else { return false };
    if pair.record.served.settings == request.settings || live.bars_settings(digest) {
        return false;
    }
    match &pair.record.hold {
        Some(hold) => {
            let is_sound = [live, idle].iter().all(|it| choose::held_settings(hold, it).is_some());
            is_sound && live.record.settings.id.as_ref() != Some(digest)
        }
        None => sync != SettingsSync::Met,
    }
}

/// The upkeep to leave the live side for. What has been served is no reason to.
fn lacking_upkeep(pair: &EntryPlanner, request: &Request, live: &EnvPlanner) -> Option<Task> {
    let mut goal = pair.upkeep.clone();
    if pair.record.served.platform == request.platform {
        goal.platform = None;
    }
    if pair.record.served.restart == request.restart {
        goal.restart = None;
    }
    goal.next(live.cx.env?, &live.record)
}

/// The live side's version, as one that is desired.
fn mirror(live: &EnvPlanner) -> Option<DesiredVersion> {
    Some(DesiredVersion { label: live.record.versions.running.clone()?, reason: Reason::Mirror })
}

fn note_obstacle(pair: &mut EntryPlanner, obstacle: Option<Wait>) {
    pair.out.notices.extend(pair.record.reported.news(OBSTACLE, refusal(obstacle.as_ref())));
    pair.out.waits.extend(obstacle);
}

/// Records what the pair's state means for its sides, and what it waits for.
fn finish<'a>(pair: &mut EntryPlanner, live: &mut EnvPlanner<'a>, idle: &mut EnvPlanner<'a>) {
    let EntryPlanner { record, out, .. } = pair;
    note_rebuffs(&mut record.pair.rollout, &mut record.reported, out);
    // Another version is drift only before users.
    idle.record.reported.forget(|it| it == topic::VERSION_DRIFT || it == topic::VERSION_REPAIR);
    record.pair.idle_changed |= idle.record.rollout.is_in_flight();
    for side in [&mut *live, &mut *idle] {
        let swap = record.pair.swap();
        side.record.rollout.has_swap_turn =
            swap.is_some_and(|it| it.slot && it.to == *side.cx.name);
    }
    let rollout = &record.pair.rollout;
    if let Some(op) = rollout.operation() {
        out.waits.push(Wait::InFlight { change: describe(&op.change) });
    } else if let Some(watch) = rollout.watch() {
        out.waits.push(Wait::Watching { until: live.record.health.watch_end(watch.until) });
    } else if rollout.owes() {
        out.waits.push(Wait::InFlight { change: "the swap back, once it can be sent".into() });
    }
}
