//! A group goes back for a cause, and in the reverse of its order.

use std::time::{Duration, SystemTime};

use beanpole::sandbox::{Call, Environment, Sandbox};

use super::{
    Checker, Invariant, Looks, RESYNC,
    groups::{ALERTS, Fellows},
    past::{Past, Reached},
    releases::Values,
};
use crate::simulation::{
    coverage::Seen,
    requests::{Entry, Requests, Source},
};

const PATIENCE: Duration = Duration::from_secs(20 * 60);

/// The events that can send a group back.
const CAUSES: [&str; 3] = ["Rollout Failed", "Version Withdrawn", "Change Requested"];

impl Checker {
    /// Whether a member has cause to leave the version that it serves for this one, which it had
    /// before, since its group cannot finish.
    pub(super) fn follows_group_back(
        &self,
        sandbox: &Sandbox,
        entry: &Entry,
        label: Option<&str>,
        looks: Looks,
    ) -> bool {
        let Some(env) = entry.serving(sandbox) else { return false };
        let past = &self.pasts[&env.id];
        let (Some(served), Some(since)) = (env.label.as_deref(), past.serves_since) else {
            return false;
        };
        let is_backward = |label: &str| {
            let is_named = entry.hold.as_deref() == Some(label)
                || (entry.hold.is_none() && entry.source == Source::Pin(label.into()));
            let reached = Reached { requests: 0, ..past.reached };
            let is_requested =
                self.request_for(sandbox, &env, label, looks.began, reached).is_some();
            // A deploy by hand may have brought an older version, so that the way back is a newer one.
            let service = self.service.get(entry.name).map_or(&[][..], Vec::as_slice);
            let undoes_a_deploy = self.was_held_since(&env.name, since)
                && service.iter().rev().nth(1).is_some_and(|(_, before)| before == label);
            !is_named
                && (undoes_a_deploy
                    || self.first_uploaded(label) < self.first_uploaded(served)
                    || !is_requested
                    || entry.is_group_hold)
        };
        let groups = self.requests_since(since).filter_map(|it| Fellows::of(it.1, entry.name));
        let fellows = Vec::from_iter(groups.flat_map(|it| it.earlier.into_iter().chain(it.later)));
        let began = past.deployed.as_ref().map_or(since, |(_, began)| since.min(*began));
        let has_trouble = |other: &Entry| {
            let is_disturbed = |env: &Environment| {
                let past = &self.pasts[&env.id];
                past.disturbed.is_some() || past.rolled_back >= Some(began)
            };
            self.last_told_of(other, &ALERTS) >= Some(began)
                || other.environments(sandbox).iter().any(is_disturbed)
        };
        let has_lost_proof = match entry.source {
            Source::Promote => self.may_have_lost_proof(sandbox, entry, served),
            Source::Import => self.upstream.has_doubted(self.labels[served].upload.as_ref()),
            _ => false,
        };
        // Its own failure of a later version ends the unfinished one that this had replaced, too.
        let has_failed = self.events.iter().any(|told| {
            told.event == "Rollout Failed"
                && (told.name == entry.name || entry.has(&told.name))
                && told.label.as_deref().is_some_and(|it| it != served)
                && Some(&told.time) > past.served.get(served)
        });
        let is_apart = fellows.iter().any(|it| {
            !self.has_served_since(it, served, sandbox.now())
                || self.events.iter().any(|told| told.is_failure_of(served, it))
                || self.entry_of(it.sides[0]).hold.as_ref().is_some_and(|held| held != served)
        });
        label.map_or(is_apart, is_backward)
            && !fellows.is_empty()
            && (has_lost_proof || has_failed || fellows.iter().any(has_trouble))
    }

    /// Whether a member lacked a version that another had, and anything had gone wrong that could block it.
    pub(super) fn could_not_follow(&self, env: &str, label: &str, time: SystemTime) -> bool {
        let Some(entry) = self.current().entry_of(env) else { return false };
        let has_it = |member: &Entry| {
            let service = self.service.get(member.name).into_iter().flatten();
            service.rev().find(|(at, _)| *at <= time).is_some_and(|(_, it)| it == label)
        };
        let mut groups = self.requests.iter().filter_map(|(_, it)| Fellows::of(it, entry.name));
        let is_troubled = |past: &Past| {
            !past.mishaps.is_empty() || past.troubled || past.held.max(past.revert_asked).is_some()
        };
        let is_in_doubt = self.labels.get(label).is_some_and(|known| {
            known.last_deleted.is_some() || self.upstream.has_doubted(known.upload.as_ref())
        });
        !has_it(entry)
            && groups
                .any(|it| it.all().any(|other| self.has_served_since(other, label, time - RESYNC)))
            && (is_in_doubt || self.pasts.values().any(is_troubled))
    }

    /// Whether a person has been told of trouble on another member of an entry's group since this time.
    pub(super) fn has_troubled_fellow(&self, entry: &Entry, since: SystemTime) -> bool {
        let mut groups = self.requests_since(since).filter_map(|it| Fellows::of(it.1, entry.name));
        groups.any(|it| it.all().any(|other| self.last_told_of(other, &ALERTS) >= Some(since)))
    }

    /// Whether a pinned member's way back brings it settings that its users have had.
    pub(super) fn returns_with_group(&self, env: &Environment, call: &Call) -> bool {
        let (past, revision) = (&self.pasts[&env.id], Values::after(env, call).revision());
        past.followed_group == Some(call.time)
            && matches!(self.entry_of(&env.name).source, Source::Pin(_))
            && revision.is_some_and(|it| past.served_revisions.contains(&it))
    }

    /// A member goes back only once those after it have, unless they cannot.
    pub(super) fn judge_retreat(&mut self, sandbox: &Sandbox, env: &Environment, looks: Looks) {
        let entry = &self.entry_of(&env.name).clone();
        // An idle side may be made ready at any time. It is the swap that counts.
        if !entry.is_served_by(env) && env.moving_to().is_some() {
            return;
        }
        let Some(fellows) = self.fellows(entry, looks) else { return };
        let Some(own) = entry.serving(sandbox) else { return };
        let past = &self.pasts[&own.id];
        let (Some(label), Some(since)) = (own.label.as_deref(), past.serves_since) else { return };
        let is_held_alone = entry.is_held() && !entry.is_group_hold;
        // A jump of the clock, once the way back has its cause, uses up every member's patience.
        let is_out_of_patience = self.events.iter().any(|told| {
            CAUSES.contains(&&*told.event) && told.time >= since && Some(told.time) < self.skipped
        });
        if past.troubled || past.disturbed >= Some(since) || is_held_alone || is_out_of_patience {
            return;
        }
        for member in &fellows.later {
            let Some(env) = member.serving(sandbox) else { continue };
            let past = &self.pasts[&env.id];
            let is_stopped = |(_, requests): (usize, &Requests)| {
                let member = requests.entry_of(&env.name).unwrap();
                member.suspend || member.suspended || (member.is_held() && !member.is_group_hold)
            };
            let is_excused = self.requests_since(since).any(is_stopped)
                || member
                    .environments(sandbox)
                    .iter()
                    .any(|it| self.pasts[&it.id].disturbed.is_some())
                || self.last_told_of(member, &["Rollback Failed", "Change Refused"]) >= Some(since)
                || !self.has_earlier_version(past);
            let took_it = past.served.get(label).is_some_and(|at| *at > since);
            if is_excused || !took_it {
                continue;
            }
            let started = self.last_told_of(member, &["Rollback Started"]);
            let ended = self.last_told_of(member, &["Rollback Succeeded", "Rollout Unproven"]);
            // A member waits only so long for the verdict on another's way back.
            let is_open = started > Some(since.max(sandbox.now() - PATIENCE)) && ended < started;
            if env.label.as_deref() == Some(label) || is_open {
                let why = format!("{} left {label} before {} had", entry.name, member.name);
                return self.fail(Invariant::GroupInOrder, why);
            }
            self.coverage.add(Seen::GroupInReverse);
        }
    }
}
