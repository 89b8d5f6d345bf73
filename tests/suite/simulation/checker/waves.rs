//! A template's change keeps to `after` and `max_parallel`, and stops where it fails.

use beanpole::sandbox::{Environment, Sandbox, Status};

use super::{Checker, Invariant, Looks};
use crate::simulation::{
    coverage::Seen,
    requests::{Entry, Quality},
    scene::WIDE,
};

impl Checker {
    /// Judges an update or a swap that takes a turn. It has no revision if only the layers change.
    pub(super) fn check_wave(
        &mut self,
        sandbox: &Sandbox,
        env: &Environment,
        revision: Option<u32>,
        looks: Looks,
    ) {
        if self.current().entries.len() == 1 {
            return;
        }
        if let Some(revision) = revision {
            self.judge_spread(env, revision, looks);
        }
        let (requests, envs) = (self.current(), sandbox.eb().environments());
        let count = |test: &dyn Fn(&Entry, &Environment) -> bool| {
            let others = requests.entries.iter().filter(|entry| !entry.has(&env.name));
            others.filter(|it| envs.iter().any(|env| it.has(&env.name) && test(it, env))).count()
        };
        // An entry that is let go gives up its turn.
        let is_updating = |other: &Environment| {
            let past = &self.pasts[&other.id];
            other.status == Status::Updating
                && past.taking == Some(other.updated)
                && !self.was_unbound_since(&other.name, other.updated)
        };
        let is_watched = |entry: &Entry, old: &Environment| {
            let swap = self.unjudged_swap(entry, old, &envs);
            swap.is_some_and(|it| it.took_turn && !self.was_unbound_since(&old.name, it.began))
        };
        let fails = revision.is_some_and(|it| self.revision_quality(it) == Quality::Fails);
        let busy = count(&|_, other| is_updating(other));
        let turns = count(&|entry, other| is_updating(other) || is_watched(entry, other));
        let spent = count(&|_, other| {
            let past = &self.pasts[&other.id];
            fails
                && past.revisions.last() == revision.as_ref()
                && past.taking.is_some_and(|at| past.retried < Some(at))
        });
        let ahead = revision.is_some_and(|it| self.is_ahead(&envs, env, it, looks));
        let first = &requests.entries[0];
        let follows = self.entry_of(&env.name).after && !self.may_go_first(&envs, env, looks);
        let is_unchecked =
            follows && revision.is_some_and(|it| self.is_revision_unchecked(sandbox, first, it));
        let (name, most) = (&env.name, requests.max_parallel);
        let what = revision.map_or("other layers".into(), |it| format!("revision {it}"));
        let is_first = self.pasts[&env.id].had.is_empty();
        if ahead || busy.max(spent) >= most {
            let why = format!("{busy} busy, {spent} failed, too soon {ahead}, unbound {is_first}");
            self.fail(Invariant::WavesInOrder, format!("{name} took {what}: {why}"));
        } else if is_unchecked {
            let why = format!("{name} took {what} before {} had passed its checks", first.name);
            self.fail(Invariant::ChecksHold, why);
        } else if turns >= most {
            let why = format!("{name} took {what} before another pair's swap had its verdict");
            self.fail(Invariant::ProofStands, why);
        }
        self.coverage.add(Seen::WaveStep);
        if self.current().entries.len() >= WIDE {
            self.coverage.add(Seen::WideWave);
        }
    }

    /// Whether a revision comes before the users of the entry in `after` have met it.
    fn is_ahead(
        &self,
        envs: &[Environment],
        env: &Environment,
        revision: u32,
        looks: Looks,
    ) -> bool {
        let (entry, first) = (self.entry_of(&env.name), &self.current().entries[0]);
        let mut pasts = envs.iter().filter(|it| first.has(&it.name)).map(|it| &self.pasts[&it.id]);
        // An override hides the revision that the first entry has taken.
        let was_rebound = self.was_unbound_since(first.sides[0], self.first_managed());
        let has_taken = pasts.any(|past| {
            past.served_revisions.contains(&revision)
                || (first.overrides && (past.outside_settings.is_some() || was_rebound))
        });
        entry.after && !has_taken && !self.may_go_first(envs, env, looks)
    }

    /// A fix goes first to where the harm is, and nothing waits for an entry that has no template.
    fn may_go_first(&self, envs: &[Environment], env: &Environment, looks: Looks) -> bool {
        let (entry, first) = (self.entry_of(&env.name), &self.current().entries[0]);
        envs.iter().any(|it| entry.has(&it.name) && self.pasts[&it.id].ill_since.is_some())
            || self.was_unbound_since(first.sides[0], looks.began)
    }
}
