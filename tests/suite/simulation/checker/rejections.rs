//! A rejected version goes nowhere, and whatever serves it goes back as it would for `rollback`.

use std::{collections::BTreeSet, time::SystemTime};

use beanpole::sandbox::{Call, Environment, Sandbox};

use super::{Checker, Invariant, Looks, events::Told, releases::Values, upkeep::version};
use crate::simulation::{
    coverage::Seen,
    requests::{Entry, Quality},
};

impl Checker {
    pub fn on_rejection(&mut self, now: SystemTime, label: String) {
        self.tell(now, format!("an operator rejects {label}"));
        self.rejections.insert(label, now);
    }

    pub fn is_rejected(&self, label: &str) -> bool {
        self.rejections.contains_key(label)
    }

    /// Every version that an entry's environments have run.
    pub fn versions_of(&self, sandbox: &Sandbox, entry: &Entry) -> BTreeSet<String> {
        let sides = entry.environments(sandbox);
        let pasts = sides.iter().filter_map(|env| self.pasts.get(&env.id));
        pasts.flat_map(|past| past.ran.keys().cloned()).collect()
    }

    /// Whether an operator has asked for a rejected version since its rejection.
    fn is_forced(&self, env: &Environment, label: &str, since: SystemTime) -> bool {
        let mut entries = self.requests_since(since).filter_map(|(_, it)| it.entry_of(&env.name));
        entries.any(|entry| entry.hold.as_deref() == Some(label))
            && self.pasts[&env.id].held >= self.rejections.get(label).copied()
    }

    /// Has `judge` judge an update, a restart or a swap. One that leaves a rejected version, or goes back with
    /// its group, counts as a hold's.
    pub(super) fn judge_with_rejections(
        &mut self,
        sandbox: &Sandbox,
        call: &Call,
        looks: Looks,
        judge: fn(&mut Self, &Sandbox, &Call, Looks),
    ) {
        let is_named = |env: &Environment| {
            call.param("EnvironmentName") == Some(&env.name)
                || call.param("DestinationEnvironmentId") == Some(&env.id)
        };
        let env = sandbox.eb().environments().into_iter().rfind(is_named);
        let Some((env, entry)) =
            env.and_then(|env| Some((env.clone(), self.current().entry_of(&env.name)?.clone())))
        else {
            return judge(self, sandbox, call, looks);
        };
        let is_swap = call.operation == "SwapEnvironmentCNAMEs";
        let label = if is_swap { env.label.as_deref() } else { call.param("VersionLabel") };
        if let Some(label) = label
            && self.rejections.get(label).is_some_and(|at| *at < looks.began)
            && !self.is_forced(&env, label, looks.began)
        {
            self.fail(Invariant::RejectedStaysOut, format!("{} was given {label}", env.name));
        }
        let goes_back = self.goes_back(sandbox, &entry, &env, call, label);
        let is_rejected = self.must_leave(sandbox, &entry, looks);
        // A swap that brings users a newer revision is a release, whichever version it has.
        let revision = |env: &Environment| Values::of(env).revision();
        let is_release = is_swap
            && entry.serving(sandbox).and_then(|it| revision(&it)).is_some_and(|served| {
                revision(&env).is_some_and(|new| {
                    new > served && !self.pasts[&env.id].served_revisions.contains(&new)
                })
            });
        let is_owed =
            is_rejected || (!is_release && self.follows_group_back(sandbox, &entry, label, looks));
        if !goes_back || looks.reverts || !is_owed {
            return judge(self, sandbox, call, looks);
        }
        self.coverage.add(if is_rejected { Seen::LeftRejected } else { Seen::GroupGoesBack });
        if label.is_some() {
            self.judge_retreat(sandbox, &env, looks);
        }
        for side in entry.environments(sandbox) {
            let past = self.pasts.get_mut(&side.id).unwrap();
            if is_rejected {
                past.left_rejected = Some(call.time);
            } else {
                past.followed_group = Some(call.time);
            }
            past.held = Some(call.time);
            past.order = Some(call.time);
        }
        let requests = self.requests.clone();
        let first = self.requests_since(looks.began).next().map_or(0, |(at, _)| at);
        let entries = self.requests[first..].iter_mut().flat_map(|(_, it)| &mut it.entries);
        for held in entries.filter(|it| it.name == entry.name && !it.suspend && !it.suspended) {
            held.hold = held.hold.take().or(label.map(Into::into)).or(env.label.clone());
        }
        judge(self, sandbox, call, looks);
        self.requests = requests;
    }

    /// Whether a call brings users a version that they had before, or readies an idle side for that.
    fn goes_back(
        &self,
        sandbox: &Sandbox,
        entry: &Entry,
        env: &Environment,
        call: &Call,
        label: Option<&str>,
    ) -> bool {
        let Some(serving) = entry.serving(sandbox) else { return false };
        let is_idle = serving.id != env.id;
        if call.operation == "RestartAppServer" {
            return is_idle && self.awaits_restart(env);
        }
        let Some(label) = label else {
            let [ours, theirs] = [Values::after(env, call), Values::of(&serving)];
            let parts = |it: &Values| (it.revision(), it.own(), it.is_layered());
            let has_its_platform =
                call.param("PlatformArn").is_none_or(|it| it.ends_with(version(&serving)));
            return is_idle && has_its_platform && parts(&ours) == parts(&theirs);
        };
        let was_had = self.pasts[&env.id].served.contains_key(label)
            || self.pasts[&serving.id].ran.contains_key(label);
        was_had && !(is_idle && serving.label.as_deref() == Some(label))
    }

    /// Whether an entry's users have a rejected version, or have been harmed with only that to swap back to.
    fn must_leave(&self, sandbox: &Sandbox, entry: &Entry, looks: Looks) -> bool {
        let Some(serving) = entry.serving(sandbox) else { return false };
        let has_it = |env: &Environment| {
            let mut labels = env.instances.iter().flat_map(|it| &it.label).chain(&env.label);
            labels
                .any(|label| self.is_rejected(label) && !self.is_forced(env, label, sandbox.now()))
        };
        let past = &self.pasts[&serving.id];
        let has_tried_it =
            past.deployed.iter().any(|(label, _)| self.is_rejected(label) && past.troubled);
        let partner = self.partner(sandbox, &serving);
        let is_stranded = past.troubled
            && (partner.as_ref().is_some_and(has_it) || past.left_rejected > past.serves_since);
        has_it(&serving)
            || has_tried_it
            || is_stranded
            || (self.raced_a_swap(&serving, looks) && partner.as_ref().is_some_and(has_it))
    }

    /// Judges an entry that ends up serving a rejected version, and returns whether it does.
    pub(super) fn judge_rejected_outcome(
        &mut self,
        sandbox: &Sandbox,
        entry: &Entry,
        env: &Environment,
    ) -> bool {
        let Some((label, since)) =
            env.label.as_ref().and_then(|it| self.rejections.get_key_value(it))
        else {
            return false;
        };
        let alerts = ["Change Refused", "Rollout Failed", "Rollout Unproven", "Rollback Failed"];
        let is_told = entry
            .sides
            .iter()
            .chain([&entry.name])
            .any(|it| self.last_told(it, &alerts, None) >= Some(*since));
        let is_good = |other: &String| {
            let succeeded = |told: &Told| {
                told.name == entry.name
                    && told.event == "Rollout Succeeded"
                    && told.label.as_ref() == Some(other)
            };
            !self.is_rejected(other)
                && self.quality(other) == Quality::Good
                && self.labels[other].last_deleted.is_none()
                && self.events.iter().any(succeeded)
        };
        let is_troubled = entry.environments(sandbox).iter().any(|side| {
            let past = &self.pasts[&side.id];
            !past.mishaps.is_empty() || past.rolled_back.is_some()
        });
        let has_way_back = !is_troubled && self.versions_of(sandbox, entry).iter().any(is_good);
        if !self.is_forced(env, label, sandbox.now()) && (has_way_back || !is_told) {
            let why = format!(
                "{} was left on {label}: way back {has_way_back}, told {is_told}",
                env.name
            );
            self.fail(Invariant::RejectedStaysOut, why);
        }
        true
    }
}
