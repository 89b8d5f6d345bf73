//! The planner. Each decision is a pure function of what is desired, what was observed, what the
//! ledger remembers, and the time. It has three stages:
//!
//! ```text
//! judge      events and health over time     ─▶ verdicts, evidence and any way back
//! choose     files, uploads, evidence, holds ─▶ a goal for each environment, with the gates that are shut
//! converge   one environment and its goal    ─▶ the next call, or none
//! ```
//!
//! The planner cannot read. When it lacks a fact it returns a [`Need`]; the controller fetches that
//! and asks again. So a reconcile reads only what its decision depends on.

pub mod adoption;
mod authors;
mod choose;
pub mod command;
mod converge;
pub mod diff;
mod entry;
mod env;
mod evidence;
pub mod fallout;
#[cfg(test)]
mod fixture;
pub mod foresight;
mod gates;
mod group;
pub mod hazards;
mod input;
mod judge;
mod messages;
pub mod observed;
mod output;
mod pair;
pub mod progress;
pub mod queued;
mod recovery;
mod releases;
mod reminder;
pub mod report;
pub mod review;
pub mod rights;
mod secrets;
mod settings;
mod share;
mod succession;
pub mod summary;
mod target;
#[cfg(test)]
mod tests;
pub mod versions;
mod wait;

pub use evidence::may_open;
pub use gates::is_application_suspended;
pub use input::{AnswerReading, Need, NoValues, PlanInput, Reads, Records, Revision};
pub use judge::{EVENT_LAG, record_answer, record_swap_answer};
pub use output::{Action, Plan};
pub use secrets::Secrets;
pub use settings::{file_errors, mismatch};
pub use target::{Backlog, Target, by_age, by_urgency, involved, targets};
pub use wait::Wait;

use self::{entry::EntryPlanner, env::EnvPlanner, input::Result};

/// Plans one target: an entry of the manifest, or an environment that it does not name.
pub fn plan(input: &PlanInput, target: &Target) -> Result<Plan> {
    let judged = target.members.iter().map(|name| EnvPlanner::judged(input, name, target.entry));
    let mut members = judged.collect::<Result<Vec<_>, _>>()?;
    let mut plan = Plan::new(&target.name);
    if let Some(entry) = target.entry {
        EntryPlanner::new(input, &target.name, entry).plan(&mut members, &mut plan)?;
    }
    let is_refused = plan.waits.iter().any(|wait| {
        matches!(wait, Wait::PlatformRefused { .. } | Wait::UpkeepStopped { .. })
            || wait.is_about_branches()
    });
    for mut member in members {
        choose::note_currency(&mut member, is_refused)?;
        member.finish(&mut plan)?;
    }
    recovery::conclude(input, target, &mut plan);
    share::conclude(input, target, &mut plan)?;
    let ids = target.members.iter().filter_map(|name| Some(&*input.envs.get(name)?.id));
    let subjects = Vec::from_iter(target.members.iter().map(|name| &**name).chain(ids));
    for notice in &mut plan.notices {
        authors::sign_outside(input, &subjects, notice)?;
    }
    Ok(plan)
}
