//! Whoever hears of a failure hears of its end, and nobody hears of the end of nothing.

use beanpole::sandbox::{Environment, Sandbox};

use super::{Checker, Invariant, events::Told};
use crate::simulation::{coverage::Seen, requests::Entry};

const FAILURES: [&str; 3] = ["Rollout Failed", "Rollout Unproven", "Rollback Failed"];
const SUCCESSES: [&str; 2] = ["Rollout Succeeded", "Rollback Succeeded"];

fn is_of(entry: &Entry, told: &Told) -> bool {
    told.name == entry.name || entry.has(&told.name)
}

impl Checker {
    /// A success that is told as a recovery follows a failure of that entry's.
    pub(super) fn on_recovery(&mut self, told: &Told) {
        let mut entries = self.current().entries.iter();
        let Some(entry) = entries.find(|entry| is_of(entry, told)) else { return };
        if self.events.iter().any(|it| is_of(entry, it) && FAILURES.contains(&&*it.event)) {
            self.coverage.add(Seen::Recovery);
        } else {
            self.fail(Invariant::RecoveryIsTold, format!("{} recovered from nothing", told.name));
        }
    }

    /// An entry whose users had a success after the last failure, and are well, has been said to be so.
    pub(super) fn judge_alerts(&mut self, sandbox: &Sandbox, entry: &Entry, env: &Environment) {
        let Some(failed) = self.last_told(entry.name, &FAILURES, None) else { return };
        let has_failed =
            |it: &Told| is_of(entry, it) && FAILURES.contains(&&*it.event) && it.label == env.label;
        let is_well = !sandbox.eb().is_ill(env)
            && env.instances.iter().all(|instance| instance.label == env.label)
            && !self.events.iter().any(has_failed)
// Settings that have failed need a person for as long as the files ask for them.
&& self.settings_flow(sandbox, entry) && !self.is_stuck(sandbox, entry)
            && self.pasts[&env.id].outside_deploy.is_none();
        let is_told =
            self.events.iter().any(|it| is_of(entry, it) && it.is_resolved && it.time > failed);
        if is_well && self.last_told(entry.name, &SUCCESSES, None) > Some(failed) && !is_told {
            self.fail(
                Invariant::RecoveryIsTold,
                format!("nobody heard that {} is well again", entry.name),
            );
        }
    }
}
