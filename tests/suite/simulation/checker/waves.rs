//! A template's change keeps to `after` and `max_parallel`, and stops where it fails.

use beanpole::sandbox::{Environment, Sandbox, Status};

use super::{Checker, Invariant};
use crate::simulation::{coverage::Seen, history::WIDE, requests::Quality};

impl Checker {
    pub(super) fn check_wave(&mut self, sandbox: &Sandbox, env: &Environment, revision: u32) {
        let (requests, envs) = (self.current(), sandbox.eb().environments());
        if requests.entries.len() == 1 {
            return;
        }
        let others = || envs.iter().filter(|other| other.id != env.id);
        let busy = others().filter(|other| {
            other.status == Status::Updating && self.pasts[&other.id].taking == Some(other.updated)
        });
        let fails = self.requests.iter().any(|(_, requests)| {
            requests.template.revision == revision && requests.template.quality == Quality::Fails
        });
        let spent = others().filter(|other| {
            let past = &self.pasts[&other.id];
            fails
                && past.revisions.last() == Some(&revision)
                && past.taking.is_some_and(|at| {
                    past.retried < Some(at) && !self.was_let_go_since(&other.name, at)
                })
        });
        // A fix goes first to where the harm is.
        let ahead = self.entry_of(&env.name).after
            && self.pasts[&env.id].ill_since.is_none()
            && !others().any(|first| {
                first.name == requests.entries[0].name
                    && self.pasts[&first.id].revisions.contains(&revision)
                    && !fails
            });
        let (busy, spent) = (busy.count(), spent.count());
        if ahead || busy.max(spent) >= requests.max_parallel {
            let (name, why) = (&env.name, format!("{busy} busy, {spent} failed, too soon {ahead}"));
            self.fail(
                Invariant::WavesInOrder,
                format!("{name} was sent revision {revision}: {why}"),
            );
        }
        self.coverage.add(Seen::WaveStep);
        if self.current().entries.len() >= WIDE {
            self.coverage.add(Seen::WideWave);
        }
    }
}
