//! Which platform update and which restart an entry asks of its environments.

mod inspection;
mod platform;
mod restart;

pub use inspection::note_currency;

use super::{
    env::EnvPlanner,
    input::{PlanInput, Result, UpkeepGoal},
    messages::refusal,
    output::Output,
    wait::Wait,
};
use crate::model::{Entry, EntryRecord};

/// Chooses an entry's upkeep. Whatever must wait for something other than a turn or a gate is left
/// out of the goal, so that it keeps no release back.
pub fn choose(
    input: &PlanInput,
    entry: &Entry,
    record: &mut EntryRecord,
    members: &mut [EnvPlanner],
    out: &mut Output,
) -> Result<UpkeepGoal> {
    for member in members.iter_mut() {
        inspection::inspect(member)?;
    }
    let is_single = members.len() == 1;
    let Some(serving) = members.iter().position(|side| is_single || side.cx.is_live()) else {
        return Ok(UpkeepGoal::default());
    };
    let (mut goal, mut waits) = (UpkeepGoal::default(), Vec::new());
    goal.restart = restart::asked(record, members, serving);
    if !record.is_held() && input.broken.is_none() {
        let rotation = restart::rotation(input, entry, record, members, serving, &mut waits);
        goal.restart = goal.restart.or(rotation);
        goal.platform = platform::choose(input, entry, record, members, serving, &mut waits)?;
        let refused = waits.iter().find(|wait| matches!(wait, Wait::PlatformRefused { .. }));
        out.notices.extend(record.reported.news("platform", refusal(refused)));
    }
    let has_failed = |member: &EnvPlanner| member.record.upkeep.failed_restart.is_some();
    waits.extend(members.iter().any(has_failed).then_some(Wait::RestartFailed));
    out.waits.extend(waits);
    Ok(goal)
}
