//! A hold that names settings brings just those: the desired ones, or those of an earlier release.

use std::time::{Duration, SystemTime};

use beanpole::sandbox::{Call, Environment, Sandbox, Status};

use super::{Checker, Invariant, Looks, events::Told, harm::changes, releases::Values};
use crate::simulation::{
    coverage::Seen,
    requests::{Entry, File, Quality, Whole},
};

impl Checker {
    /// Notes what users have, now that a release has been said to have succeeded.
    pub(super) fn on_release(&mut self, sandbox: &Sandbox, told: &Told, number: u32) {
        let mut entries = self.current().entries.iter();
        let Some(entry) = entries.find(|entry| entry.name == told.name) else { return };
        let env = entry.serving(sandbox).filter(|env| env.status == Status::Ready);
        // The changes of two releases can share one watch, and users then have the later one.
        let is_start = |it: &&Told| it.name == told.name && it.event.ends_with("Started");
        let is_followed =
            self.events.iter().rfind(is_start).and_then(|it| it.release) > Some(number);
        let env = env.filter(|_| !is_followed && self.is_all_ours(sandbox, entry));
        self.releases.insert((entry.name, number), env.as_ref().map(Values::of));
    }

    pub fn releases_of(&self, entry: &str) -> Vec<u32> {
        self.releases.keys().filter(|(name, _)| *name == entry).map(|(_, it)| *it).collect()
    }

    /// Whether every value that an entry holds has always come from the files.
    fn is_all_ours(&self, sandbox: &Sandbox, entry: &Entry) -> bool {
        let is_ours = |env: &Environment| {
            let past = &self.pasts[&env.id];
            past.outside_settings.max(past.outside_swap).is_none()
                && !self.was_unbound_since(&env.name, self.first_managed())
        };
        !entry.overrides && entry.environments(sandbox).iter().all(is_ours)
    }

    /// The last hold on settings that the invocation could have seen.
    pub(super) fn whole_hold(&self, env: &str, looks: Looks) -> Option<Whole> {
        self.requests_since(looks.began).filter_map(|(_, it)| it.entry_of(env)?.whole).last()
    }

    /// Whether the settings that a hold names had no template, or could not be read, at this time.
    pub(super) fn could_not_be_met(&self, env: &str, time: SystemTime) -> bool {
        let looked = time - Duration::from_secs(30);
        let was_denied = self.denied_reads.iter().any(|at| (looked..=time).contains(at));
        let then = self.requests_since(looked).take_while(|(at, _)| self.requests[*at].0 <= time);
        then.into_iter().any(|(_, requests)| {
            let is_unreadable = was_denied || requests.template.file != File::Valid;
            requests
                .entry_of(env)
                .is_some_and(|it| it.whole.is_some() && (is_unreadable || !it.bound))
        })
    }

    /// Whether a person was told that a hold cannot be met, and has not asked again.
    pub(super) fn is_hold_refused(&self, entry: &Entry) -> bool {
        let Some(whole) = entry.whole else { return false };
        let asked = self.retries.get(entry.name).map_or(whole.since, |at| whole.since.max(*at));
        let mut refusals = self.told(entry.name, &["Change Refused", "Rollback Failed"], None);
        refusals.any(|at| at >= asked && self.could_not_be_met(entry.sides[0], at))
    }

    /// Whether the settings that a hold names have failed, which keeps its version back too.
    pub(super) fn have_held_settings_failed(&self, entry: &Entry) -> bool {
        let failed = |side: &&str| {
            self.last_told(side, &["Rollout Failed", "Rollback Failed"], Some("settings"))
        };
        entry
            .whole
            .is_some_and(|whole| entry.sides.iter().any(|it| failed(it) >= Some(whole.since)))
    }

    /// Whether a hold names these values. The desired ones are those that the files have when the
    /// controller first looks, which is before it sends any.
    fn is_held(&self, env: &str, whole: Whole, values: &Values) -> bool {
        let entry = self.entry_of(env);
        let Some(number) = whole.release else {
            let first = self.held_revisions.get(&(entry.name, whole.since));
            let mut files = self.requests_since(whole.since).map(|(_, it)| it.template.revision);
            // If the entry had no template just then, the hold names no revision.
            if first.is_none() && self.was_unbound_since(env, whole.since) {
                return true;
            }
            return values.revision().is_none_or(|revision| {
                first.map_or_else(|| files.any(|it| it == revision), |first| *first == revision)
            });
        };
        let known = self.releases.get(&(entry.name, number)).and_then(Option::as_ref);
        known.is_none_or(|known| values.revision().is_none_or(|it| Some(it) == known.revision()))
    }

    /// Whether the invocation can have seen no other hold than this one, nor none.
    fn is_only_hold(&self, env: &str, whole: Whole, looks: Looks) -> bool {
        self.requests_since(looks.began)
            .all(|(_, it)| it.entry_of(env).unwrap().whole == Some(whole))
    }

    pub(super) fn judge_held_update(
        &mut self,
        env: &Environment,
        whole: Whole,
        call: &Call,
        looks: Looks,
    ) {
        let new = Values::after(env, call);
        let names_revision = changes(call).any(|(name, _)| name == "REVISION");
        if !names_revision || !self.is_only_hold(&env.name, whole, looks) {
            return;
        }
        self.coverage.add(Seen::HeldSettings);
        if !self.is_held(&env.name, whole, &new) {
            let why = format!("{} was sent {new:?} under a hold on other settings", env.name);
            self.fail(Invariant::ComesBackWhole, why);
        }
        let hold = (self.entry_of(&env.name).name, whole.since);
        self.held_revisions.extend(new.revision().map(|revision| (hold, revision)));
    }

    pub(super) fn judge_held_swap(&mut self, to: &Environment, whole: Whole, looks: Looks) {
        let new = Values::of(to);
        if self.is_only_hold(&to.name, whole, looks) && !self.is_held(&to.name, whole, &new) {
            let why = format!("{} went live with {new:?} under a hold on other settings", to.name);
            self.fail(Invariant::ComesBackWhole, why);
        }
    }

    /// Where nothing has gone wrong since, users have every value of the release that is held.
    pub(super) fn judge_held_outcome(
        &mut self,
        sandbox: &Sandbox,
        entry: &Entry,
        env: &Environment,
    ) {
        let Some(Whole { since, release: Some(number) }) = entry.whole else { return };
        let Some(Some(known)) = self.releases.get(&(entry.name, number)) else { return };
        let has_failed = |name: &&str| {
            self.last_told(name, &["Rollout Failed", "Rollback Failed"], None) >= Some(since)
        };
        let is_sound = entry.hold.as_ref().is_some_and(|it| self.quality(it) == Quality::Good)
            && !entry.sides.iter().chain([&entry.name]).any(has_failed);
        if !is_sound || !self.is_all_ours(sandbox, entry) {
            return;
        }
        if Values::of(env) == *known {
            return self.coverage.add(Seen::CameBackWhole);
        }
        let why =
            format!("{} has {:?}, and release {number} had {known:?}", env.name, Values::of(env));
        self.fail(Invariant::ComesBackWhole, why);
    }
}
