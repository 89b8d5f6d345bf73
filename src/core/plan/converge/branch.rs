//! The calls that take an idle side to another branch.

use super::{Gated, Goal, address, send_version, start};
use crate::{
    model::{Change, Order, Upkeep},
    plan::{env::EnvPlanner, input::Result, output::Action, wait::Wait},
};

/// The move in a goal, if it has one.
pub fn of<'a>(goal: &'a Goal) -> Option<&'a Gated<Upkeep>> {
    goal.upkeep.as_ref().filter(|upkeep| upkeep.what.task.is_a_move())
}

/// The gates that keep a move, or the version in it, back. Its settings wait there too.
pub fn shut<'a>(goal: &'a Goal) -> &'a [Wait] {
    match (of(goal), &goal.version) {
        (None, _) => &[],
        (Some(_), Some(version)) if !version.shut.is_empty() => &version.shut,
        (Some(upkeep), _) => &upkeep.shut,
    }
}

/// Sends the platform, the version or both, once the gates admit both. No step waits for a verdict.
pub fn cross(side: &mut EnvPlanner, goal: &Goal, upkeep: &Gated<Upkeep>) -> Result<()> {
    let shut = shut(goal);
    let order = side.record.upkeep.open_move().map_or(Order::OneCall, |moving| moving.order);
    let (env, id) = address(side);
    let task = upkeep.what.task.clone();
    let platform = Change::Upkeep(upkeep.what.clone());
    match (goal.version.as_ref().map(|version| &version.what), order) {
        (Some(deploy), Order::OneCall) => {
            let action =
                Action::Upkeep { env, id, task, label: Some(deploy.version.label.clone()) };
            start(side, goal, Change::Deploy(deploy.clone()), action, shut)?;
            side.record.rollout.send_along(platform);
            Ok(())
        }
        (Some(deploy), Order::VersionFirst) => send_version(side, goal, deploy, shut),
        _ => start(side, goal, platform, Action::Upkeep { env, id, task, label: None }, shut),
    }
}
