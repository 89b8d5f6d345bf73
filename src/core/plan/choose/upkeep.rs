//! Which platform update and which restart an entry asks of its environments.

use super::{branch, inspection, platform, restart};
use crate::{
    model::{EnvRecord, Environment, PlatformArn, Restart, Task},
    plan::{entry::EntryPlanner, env::EnvPlanner, input::Result, messages::refusal, wait::Wait},
};

/// The platform version and the restart that an entry asks for.
#[derive(Clone, Debug, Default)]
pub struct UpkeepGoal {
    pub platform: Option<DesiredPlatform>,
    pub restart: Option<Restart>,
    /// Whether a move to another branch is asked for and cannot go, so that no release may.
    pub is_move_waiting: bool,
    /// The platform for whatever goes without the move, if one is asked for.
    pub without_move: Option<DesiredPlatform>,
}

#[derive(Clone, Debug)]
pub struct DesiredPlatform {
    pub arn: PlatformArn,
    pub fit: Fit,
}

/// Which versions of its branch will do in place of a desired one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fit {
    Exactly,
    OrNewer,
    AnyOfBranch,
}

impl DesiredPlatform {
    pub fn is_lacked_by(&self, env: &Environment) -> bool {
        env.platform_arn().is_some_and(|own| match self.fit {
            _ if !own.shares_branch(&self.arn) => true,
            Fit::Exactly => own != self.arn,
            Fit::OrNewer => own.precedes(&self.arn),
            Fit::AnyOfBranch => false,
        })
    }
}

impl UpkeepGoal {
    /// The platform version that the manifest or a hold names.
    pub fn pinned(&self) -> Option<&PlatformArn> {
        self.platform.as_ref().filter(|it| it.fit == Fit::Exactly).map(|platform| &platform.arn)
    }

    /// The first task that an environment lacks. New instances need no restart for a secret, but a
    /// platform update waits for good health, and the secret may be the cure.
    pub fn next(&self, env: &Environment, record: &EnvRecord) -> Option<Task> {
        let restart = self.restart.clone().filter(|restart| record.upkeep.lacks(restart));
        let platform = self.platform.as_ref().filter(|platform| platform.is_lacked_by(env));
        let is_well = record.health.policy.accept.contains(&env.health);
        let update = platform
            .zip(env.platform_arn())
            .map(|(to, from)| Task::Platform { from, to: to.arn.clone() });
        match (restart, update) {
            (_, Some(update)) if update.is_a_move() => Some(update),
            (Some(restart), update) if restart.is_asked || update.is_none() || !is_well => {
                Some(Task::Restart(restart))
            }
            (_, update) => update,
        }
    }
}

/// Chooses an entry's upkeep. Whatever must wait for something other than a turn or a team's gate is
/// left out, so that it keeps no release back.
pub fn choose(entry: &mut EntryPlanner, members: &mut [EnvPlanner]) -> Result<UpkeepGoal> {
    for member in members.iter_mut() {
        inspection::inspect(member)?;
    }
    let Some(serving) = members.iter().position(|side| !side.cx.is_idle()) else {
        return Ok(UpkeepGoal::default());
    };
    let mut goal = UpkeepGoal::default();
    let mut waits = Vec::new();
    goal.restart = restart::asked(&mut entry.record, members, serving);
    if entry.record.hold.is_some() {
        goal.platform = match branch::of_rollback(entry, &members[serving]) {
            None => platform::held(entry, members, serving, &mut waits)?,
            earlier => earlier,
        };
    } else if entry.may_change() {
        let rotation = restart::rotation(entry, members, serving, &mut waits)?;
        goal.restart = goal.restart.or(rotation);
        let mut is_told = false;
        if let Some(name) = branch::lacked(members[serving].cx)
            && let Ok([live, idle]) = members.get_disjoint_mut([serving, 1 - serving])
        {
            let chosen = branch::choose(entry, live, idle, name)?;
            goal.is_move_waiting = chosen.is_err();
            is_told = matches!(chosen, Err(Wait::MoveFailed { .. } | Wait::NoMoveInPlace { .. }))
                && !branch::is_untold(live, idle);
            let users = branch::of_users(entry, live);
            goal.without_move = match users.as_ref().filter(|_| entry.entry.platform.is_some()) {
                Some(own) => platform::catch_up(entry, members, own.arn.clone())?.or(users),
                None => users,
            };
            goal.platform =
                chosen.map_err(|wait| waits.push(wait)).ok().or(goal.without_move.clone());
        } else {
            goal.platform = platform::choose(entry, members, serving, &mut waits)?;
        }
        let refused = waits.iter().find(|wait| wait.refuses_platform() || wait.is_about_branches());
        // What could not be read does not show that a refusal is over.
        let is_unread = match refused {
            Some(wait) => matches!(wait, Wait::MoveUnchecked { .. }),
            None => entry.input.reads.outage.is_some(),
        };
        if !is_unread {
            let alert = if is_told { None } else { refusal(refused) };
            entry.out.notices.extend(entry.record.reported.news("platform", alert));
        }
    }
    goal.platform = goal.platform.or_else(|| branch::of_users(entry, &members[serving]));
    let has_failed = |member: &EnvPlanner| member.record.upkeep.failed_restart.is_some();
    waits.extend(members.iter().any(has_failed).then_some(Wait::RestartFailed));
    entry.out.waits.extend(waits);
    Ok(goal)
}
