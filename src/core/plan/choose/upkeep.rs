//! Which platform update and which restart an entry asks of its environments.

use super::{inspection, platform, restart};
use crate::{
    model::{EnvRecord, Environment, PlatformArn, Restart, Task},
    plan::{entry::EntryPlanner, env::EnvPlanner, input::Result, messages::refusal, wait::Wait},
};

/// The platform version and the restart that an entry asks for.
#[derive(Clone, Debug, Default)]
pub struct UpkeepGoal {
    pub platform: Option<DesiredPlatform>,
    pub restart: Option<Restart>,
}

#[derive(Clone, Debug)]
pub struct DesiredPlatform {
    pub arn: PlatformArn,
    /// Whether a newer version is to give way to it.
    pub is_pinned: bool,
}

impl DesiredPlatform {
    pub fn is_lacked_by(&self, env: &Environment) -> bool {
        let is_off =
            |own: PlatformArn| own != self.arn && (self.is_pinned || own.rank() < self.arn.rank());
        env.platform_arn().is_some_and(is_off)
    }
}

impl UpkeepGoal {
    /// The platform version that the manifest or a hold names.
    pub fn pinned(&self) -> Option<&PlatformArn> {
        self.platform.as_ref().filter(|platform| platform.is_pinned).map(|platform| &platform.arn)
    }

    /// The first task that an environment lacks. New instances need no restart for a secret, but a
    /// platform update waits for good health, and the secret may be the cure.
    pub fn next(&self, env: &Environment, record: &EnvRecord) -> Option<Task> {
        let restart = self.restart.clone().filter(|restart| record.upkeep.lacks(restart));
        let platform = self.platform.as_ref().filter(|platform| platform.is_lacked_by(env));
        let is_well = record.health.policy.accept.contains(&env.health);
        match (restart, platform.zip(env.platform_arn())) {
            (Some(restart), platform) if restart.is_asked || platform.is_none() || !is_well => {
                Some(Task::Restart(restart))
            }
            (_, platform) => platform.map(|(to, from)| Task::Platform { from, to: to.arn.clone() }),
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
        goal.platform = platform::held(entry, members, serving, &mut waits)?;
    } else if entry.may_change() {
        let rotation = restart::rotation(entry, members, serving, &mut waits)?;
        goal.restart = goal.restart.or(rotation);
        goal.platform = platform::choose(entry, members, serving, &mut waits)?;
        let refused = waits.iter().find(|wait| matches!(wait, Wait::PlatformRefused { .. }));
        entry.out.notices.extend(entry.record.reported.news("platform", refusal(refused)));
    }
    let has_failed = |member: &EnvPlanner| member.record.upkeep.failed_restart.is_some();
    waits.extend(members.iter().any(has_failed).then_some(Wait::RestartFailed));
    entry.out.waits.extend(waits);
    Ok(goal)
}
