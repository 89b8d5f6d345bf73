//! The planner. Each decision is a pure function of what is desired, what was observed, what the
//! ledger remembers, and the time.
//!
//! The planner cannot read. When it lacks a fact it returns a [`Need`]; the controller fetches that
//! and asks again. So a reconcile reads only what its decision depends on.

pub mod adoption;
mod alarms;
mod authors;
pub mod command;
mod entry;
mod env;
#[cfg(test)]
mod fixture;
pub mod foresight;
pub mod gates;
mod health;
mod input;
mod limit;
mod messages;
mod output;
mod pair;
mod permits;
pub mod progress;
mod promotion;
pub mod report;
pub mod review;
mod secrets;
mod settings;
mod target;
#[cfg(test)]
mod tests;
mod upkeep;
pub mod versions;
mod wait;

pub use env::{EVENT_LAG, record_answer};
pub use input::{Need, PlanInput, Reads, Records, Revision};
pub use output::{Action, Plan};
pub use pair::record_swap_answer;
pub use secrets::Secrets;
pub use settings::{file_errors, mismatch};
pub use target::{Backlog, Target, by_age, by_urgency, involved, targets};
pub use wait::Wait;

use self::{entry::EntryPlanner, env::EnvPlanner, input::Result};

/// Plans one target: an entry of the manifest, or an environment that it does not name.
pub fn plan(input: &PlanInput, target: &Target) -> Result<Plan> {
    let synced = target.members.iter().map(|name| EnvPlanner::sync(input, name, target.entry));
    let mut members = synced.collect::<Result<Vec<_>, _>>()?;
    let mut plan = Plan::new(&target.name);
    if let Some(entry) = target.entry {
        let mut planner = EntryPlanner::new(input, &target.name, entry);
        planner.adopt(&mut members)?;
        planner.choose_version(&members)?;
        planner.choose_upkeep(&mut members)?;
        planner.check_gates(&members)?;
        match members.as_mut_slice() {
            [blue, green] => pair::plan_pair(&mut planner, [blue, green])?,
            [member, ..] => planner.plan_single(member)?,
            [] => {}
        }
        planner.note_approval(&members);
        planner.finish(&mut plan);
    }
    for mut member in members {
        upkeep::note_currency(&mut member)?;
        member.finish(&mut plan)?;
    }
    let ids = target.members.iter().filter_map(|name| Some(&*input.envs.get(name)?.id));
    let subjects = Vec::from_iter(target.members.iter().map(|name| &**name).chain(ids));
    for notice in &mut plan.notices {
        authors::sign_outside(input, &subjects, notice)?;
    }
    Ok(plan)
}
