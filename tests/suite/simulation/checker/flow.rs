//! What may rightly keep a change from an entry for good, so that the outcome need not have it.

use beanpole::sandbox::{Environment, Health, Sandbox, Status};

use super::{Checker, outcome::is_ready};
use crate::simulation::requests::{Entry, File, OUTSIDE, Quality, Source, number};

impl Checker {
    /// Whether a pair cannot swap: it lacks a healthy idle side, or would lose the live side's drift.
    pub(super) fn is_stuck(&self, sandbox: &Sandbox, entry: &Entry) -> bool {
        let sides = entry.environments(sandbox);
        if !sides.iter().all(is_ready) || self.is_between_branches(sandbox, entry) {
            return true;
        }
        let is_in_the_way = |env: &Environment| {
            if !entry.is_served_by(env) {
                return env.health == Health::Red || sandbox.eb().is_ill(env);
            }
            let past = &self.pasts[&env.id];
            let is_repaired = entry.repair && past.drifts < 3;
            let is_outdated =
                past.served_revisions.last() < Some(&self.current().template.revision);
            env.variable("REVISION") == Some(OUTSIDE)
                && !(is_repaired || is_outdated || entry.hold.is_some())
        };
        entry.is_pair() && (sides.len() < 2 || sides.iter().any(is_in_the_way))
    }

    /// Whether someone else's swap may have answered the template, which is then never proven there.
    pub(super) fn is_answered_by_a_swap(&self, sandbox: &Sandbox, entry: &Entry) -> bool {
        entry.serving(sandbox).is_some_and(|env| {
            self.pasts[&env.id].outside_swap.is_some()
                && (number(env.variable("REVISION")) != Some(self.current().template.revision)
                    || env.variable("BASE").is_some() != self.current().layered)
        })
    }

    /// Whether the entry that others come `after` can take a template and prove it.
    fn leads(&self, sandbox: &Sandbox, first: &Entry) -> bool {
        let is_well = |env: Environment| env.health == Health::Green && !sandbox.eb().is_ill(&env);
        self.is_free(sandbox, first)
            && !self.is_stuck(sandbox, first)
            && !self.is_answered_by_a_swap(sandbox, first)
            && first.serving(sandbox).is_some_and(is_well)
            && !self.firing.contains_key(first.name)
    }

    /// Whether the settings that are desired now are among those that an operator has rolled back.
    fn is_rolled_back(&self, sandbox: &Sandbox) -> bool {
        let revision = self.current().template.revision;
        sandbox.eb().environments().iter().any(|env| {
            let past = &self.pasts[&env.id];
            // A pair's rollback may swap back, which leaves the settings too, as one to a release does.
            let mut entries = self.requests.iter().filter_map(|(_, it)| it.entry_of(&env.name));
            let leaves_settings = entries.any(|it| it.is_pair() || it.whole.is_some());
            let asked = past.revert_asked.max(past.rolled_back.filter(|_| leaves_settings));
            let lost_layer = self.current().layered
                && past.variables_sent.contains_key("BASE")
                && env.variable("BASE").is_none();
            // A rollback also leaves a revision whose call was lost on its way.
            let written = self.requests.iter().find(|(_, it)| it.template.revision == revision);
            let was_due = written.map(|(at, _)| *at) < past.revert_asked;
            asked > past.retried && (past.had.contains(&revision) || was_due || lost_layer)
        })
    }

    /// Whether nothing that is meant to stop the template stands between it and this entry.
    pub(super) fn settings_flow(&self, sandbox: &Sandbox, entry: &Entry) -> bool {
        let requests = self.current();
        let template = requests.template;
        let led = !entry.after || self.leads(sandbox, &requests.entries[0]);
        // Settings wait for a version that was pinned with them.
        let lacks_pin = matches!(entry.source, Source::Pin(_))
            && self.requested_version(sandbox, entry).is_none();
        // A termination keeps a change from its verdict, and later ones wait for proof from there.
        let is_cut_short = |env: &Environment| {
            let Some(entry) = requests.entry_of(&env.name) else { return false };
            let change = if entry.is_pair() { "swap" } else { "settings" };
            let revised = entry
                .environments(sandbox)
                .into_iter()
                .chain([env.clone()])
                .map(|it| self.pasts[&it.id].last_revised());
            env.status == Status::Terminated
                && self.last_told(entry.name, &["Rollout Succeeded"], Some(change))
                    < revised.max().flatten()
        };
        let interrupted =
            requests.entries.len() > 1 && sandbox.eb().environments().iter().any(is_cut_short);
        led && !interrupted
            && !entry.settings_held
            && !lacks_pin
            && !self.is_rolled_back(sandbox)
            && !self.waits_for_good(sandbox, entry)
            && !self.lacks_proof(sandbox)
            && (template.file, template.quality) == (File::Valid, Quality::Good)
            && !self.blamed.contains(&template.revision)
    }
}
