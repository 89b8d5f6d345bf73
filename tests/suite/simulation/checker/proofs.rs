//! Nothing starts on a proof that has been withdrawn, or while its source is still harmed.

use std::time::{Duration, SystemTime};

use beanpole::sandbox::{Environment, Sandbox, Status};

use super::{Checker, Invariant, Looks, RESYNC, stops::Part};
use crate::simulation::{
    coverage::Seen,
    requests::{Entry, Source},
};

impl Checker {
    /// Judges a version that is on its way to an entry's users, if only a promotion asks for it.
    pub(super) fn judge_promotion(
        &mut self,
        sandbox: &Sandbox,
        env: &Environment,
        label: &str,
        looks: Looks,
    ) {
        let promotes = self.requests_since(looks.began).all(|(_, requests)| {
            let entry = requests.entry_of(&env.name).unwrap();
            entry.source == Source::Promote && entry.hold.is_none()
        });
        if !promotes {
            return;
        }
        let sources = self.current().sources(self.entry_of(&env.name)).to_vec();
        for source in &sources {
            self.judge_path(sandbox, env, source, label, looks);
        }
        let flaw = sources.iter().find_map(|source| {
            Some((source.name, self.flaw_in_proof(sandbox, source, label, looks)?))
        });
        if let Some((source, flaw)) = flaw {
            let why = format!("{} took {label}, although {source} {flaw}", env.name);
            self.fail(Invariant::ProofStands, why);
        }
    }

    /// A proof needs the source's checks, its whole group, and the word of the stack that it promotes from.
    fn judge_path(
        &mut self,
        sandbox: &Sandbox,
        env: &Environment,
        source: &Entry,
        label: &str,
        looks: Looks,
    ) {
        let (invariant, flaw) = if self.is_unchecked(sandbox, source, label) {
            (Invariant::ChecksHold, "has yet to pass its checks")
        } else if self.lacks_group(source, label) {
            (Invariant::GroupInOrder, "has a group that lacks it")
        } else if self.is_withdrawn_upstream(source, label, looks) {
            (Invariant::SourceVouches, "has it from a stack that has withdrawn it")
        } else {
            if !source.checks.is_empty() {
                self.coverage.add(Seen::ProofAfterCheck);
            }
            return;
        };
        self.fail(invariant, format!("{} took {label}, although {} {flaw}", env.name, source.name));
    }

    /// Whether anything has happened to an entry's sources that may have ended their proof of a version.
    pub(super) fn may_have_lost_proof(
        &self,
        sandbox: &Sandbox,
        entry: &Entry,
        label: &str,
    ) -> bool {
        let is_shaken = |env: &Environment| {
            let past = &self.pasts[&env.id];
            past.blamed.contains(label)
                || past.disturbed.max(past.held).is_some()
                || env.label.as_deref().is_some_and(|it| self.is_older(it, label))
        };
        let sources = self.current().sources(entry);
        sources.iter().any(|source| source.environments(sandbox).iter().any(is_shaken))
            || self.upstream.has_doubted(self.labels[label].upload.as_ref())
    }

    fn flaw_in_proof(
        &self,
        sandbox: &Sandbox,
        source: &Entry,
        label: &str,
        looks: Looks,
    ) -> Option<&'static str> {
        let part = Part::Version(label.into());
        if self.standing(&part, looks).any(|bar| bar.entry == source.name) {
            return Some("has rolled it back");
        }
        let env = source.serving(sandbox).filter(|env| env.status == Status::Ready)?;
        let (past, running) = (&self.pasts[&env.id], env.label.as_deref()?);
        // What others do, and bad health outside a watch, may go unseen until the next resync.
        let was_seen = |since: SystemTime, more: u64| {
            since.max(self.skipped.unwrap_or(since)) + Duration::from_secs(more) < looks.began
        };
        let unseen = if past.disturbed.is_some() { RESYNC.as_secs() } else { 120 };
        if self.is_older(running, label) && was_seen(past.serves_since?, unseen) {
            return Some("runs an older version");
        }
        let patience = RESYNC.as_secs() + u64::from(self.current().grace);
        (running == label && was_seen(past.red_since?, patience)).then_some("is harmed by it")
    }

    /// Whether each upload of one version came before each upload of another.
    fn is_older(&self, label: &str, other: &str) -> bool {
        let Some(first) = self.uploads_of(other).next() else { return false };
        self.uploads_of(label).last().map_or(label == "v0", |last| last < first)
    }

    /// Judges a revision that is new to an entry, by what has become of it elsewhere.
    pub(super) fn judge_spread(&mut self, env: &Environment, revision: u32, looks: Looks) {
        let (entry, first) = (self.entry_of(&env.name), self.current().entries[0].name);
        let part = Part::Revision(revision);
        // Where it has failed too, only the entry's own failure counts.
        if self.bars.iter().any(|bar| bar.entry == entry.name && bar.part == part) {
            return;
        }
        let elsewhere = self.standing(&part, looks).find(|bar| {
            bar.entry != entry.name && (!bar.is_by_hand || (entry.after && bar.entry == first))
        });
        let (invariant, other, how) = match elsewhere {
            Some(bar) if bar.is_by_hand => (Invariant::ProofStands, bar.entry, "was rolled back"),
            Some(bar) => (Invariant::StopsLast, bar.entry, "failed"),
            None => return,
        };
        self.fail(
            invariant,
            format!("{} took revision {revision}, which {how} on {other}", env.name),
        );
    }
}
