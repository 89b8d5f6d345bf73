//! Which branch a pair's idle side goes live on, and the record of its move there.

use super::{Lack, mirror};
use crate::{
    model::{Move, MoveEnd, Order, Phase, PlatformArn},
    plan::{
        choose::branch, entry::EntryPlanner, env::EnvPlanner, input::Result, judge::is_half_way,
        messages::announce, wait::Wait,
    },
};

/// Whether the idle side may be prepared.
pub enum Clearance {
    Given,
    /// An obstacle that a person is yet to be told of.
    Obstacle(Wait),
    /// The idle side's move has ended, which has been told.
    Ended(Wait),
}

/// Makes sure that the idle side is on the branch that is asked for, or on its way there. With none
/// asked for, that is the branch that users have.
pub fn clear(
    pair: &mut EntryPlanner,
    live: &mut EnvPlanner,
    idle: &mut EnvPlanner,
    lack: &Lack,
) -> Result<Clearance> {
    let is_swap_back = pair.record.hold.iter().any(|hold| hold.side.is_some());
    let (Some(users), Some(own), false) = (live.cx.platform(), idle.cx.platform(), is_swap_back)
    else {
        return Ok(Clearance::Given);
    };
    let to = &pair.upkeep.platform.as_ref().map_or(&users, |platform| &platform.arn).clone();
    if !own.shares_branch(to) && !pair.manages_branch() {
        let (side, branch, live) =
            (idle.cx.name.clone(), own.branch().into(), users.branch().into());
        return Ok(Clearance::Obstacle(Wait::SidesApart { side, branch, live }));
    }
    if let Some(wait) = branch::ended(pair, live, idle, to.branch())? {
        return Ok(if branch::is_untold(live, idle) {
            Clearance::Obstacle(wait)
        } else {
            Clearance::Ended(wait)
        });
    }
    // A move that the manifest asks for was chosen only because nothing stands against it.
    let is_chosen = !users.shares_branch(to) && pair.record.hold.is_none();
    if !own.shares_branch(to) && !is_chosen {
        let objection = branch::objection(pair, live, idle, to)?;
        if let Some(wait) = branch::told(pair, objection) {
            return Ok(Clearance::Obstacle(wait));
        }
    }
    if !idle.record.rollout.is_in_flight() {
        let label = if lack.is_of_version { lack.version.clone() } else { mirror(live) };
        let attempt = branch::attempt(pair, live)?;
        let upkeep = &mut idle.record.upkeep;
        let begun =
            upkeep.moving.take_if(|it| it.end.is_none()).filter(|it| it.to.shares_branch(to));
        if begun.is_some() || is_chosen || !own.shares_branch(to) {
            let order = begun
                .as_ref()
                .filter(|it| it.attempt == attempt)
                .map_or(Order::OneCall, |it| it.order);
            let has_late_options = begun.is_some_and(|it| it.has_late_options);
            let label = label.map(|version| version.label);
            upkeep.moving =
                Some(Move { to: to.clone(), label, attempt, order, has_late_options, end: None });
        }
    }
    Ok(Clearance::Given)
}

/// Lets an idle side that was ended on another branch than `to` be launched once more.
pub fn allow_launch(idle: &mut EnvPlanner, to: &PlatformArn) {
    if idle.record.upkeep.platform.take_if(|(last, _)| !last.shares_branch(to)).is_some() {
        idle.record.identity.launched = false;
    }
}

/// Ends what is left of a move that has arrived, or that nothing is carrying on.
pub fn conclude(pair: &mut EntryPlanner, live: &mut EnvPlanner, idle: &mut EnvPlanner) {
    if live.cx.is_live() {
        live.record.upkeep.moving.take_if(|moving| moving.end != Some(MoveEnd::Refused));
    }
    let is_half_way = is_half_way(idle.cx, &idle.record);
    let is_about_to_go_on = idle.record.rollout.is_in_flight()
        || idle.out.waits.iter().any(|wait| matches!(wait, Wait::Busy | Wait::NotReady { .. }));
    // A watch that cannot be judged must not keep its turn in a wave.
    if is_half_way && !is_about_to_go_on {
        let events = idle.record.rollout.end_watch(Phase::Paused);
        idle.out.notices.extend(events.into_iter().map(announce));
    }
    // What is left there is no release. Whatever goes live later is put to the checks then.
    let checks = &mut idle.record.checks;
    if pair.upkeep.is_move_waiting
        && pair.record.pair.aim.is_none()
        && checks.is_owed
        && checks.failure.is_none()
    {
        checks.begin(false);
    }
    let is_split = live.cx.partner_apart().is_some();
    let state = &mut pair.record.pair;
    match branch::lacked(live.cx) {
        Some(asked) => {
            let is_failure =
                |it: &&Move| it.end == Some(MoveEnd::Failed) && it.to.branch() == asked;
            if let Some(failed) = idle.record.upkeep.moving.iter().find(is_failure) {
                state.failed_move = Some(failed.clone());
            }
        }
        None if live.cx.is_on(pair.entry.branch.as_deref().unwrap_or_default()) => {
            (state.failed_move, state.overruled) = (None, None)
        }
        None => {}
    }
    if idle.record.rollout.is_at_rest() && (state.aim.is_none() || !(is_split || is_half_way)) {
        // A move that only waits keeps its order, or it would repeat the calls that have failed.
        let is_kept = |moving: &Move| pair.upkeep.is_move_waiting && moving.order != Order::OneCall;
        idle.record.upkeep.moving.take_if(|moving| moving.end.is_none() && !is_kept(moving));
    }
    let is_moving = is_split || idle.record.upkeep.open_move().is_some();
    if pair.entry.branch.is_some() && is_moving {
        state.is_split_by_us = true;
    } else if !is_moving && state.aim.is_none() {
        state.is_split_by_us = false;
    }
}
