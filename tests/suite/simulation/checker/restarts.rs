//! A restart has a cause, and a rotated secret keeps to the order of the wave and stops at harm.

use std::time::{Duration, SystemTime};

use beanpole::sandbox::{Call, Environment, Sandbox, Status};

use super::{Checker, Invariant, Looks, RESYNC, upkeep::version};
use crate::simulation::{
    coverage::Seen,
    requests::{Entry, File, MANAGED, Quality, is_live},
};

const SECOND: Duration = Duration::from_secs(1);

impl Checker {
    /// Whether an operator has asked for a restart that this side has not had.
    pub(super) fn awaits_restart(&self, env: &Environment) -> bool {
        let restarted = self.pasts[&env.id].kept.restarted.map(|(_, at)| at);
        self.was_asked_to_restart(
            self.entry_of(&env.name).name,
            restarted.unwrap_or(SystemTime::UNIX_EPOCH),
        )
    }

    /// Whether a swap brings users the restart that an operator has asked for, and nothing else of ours.
    pub(super) fn only_restarts(&mut self, from: &Environment, to: &Environment) -> bool {
        let is_asked = self.awaits_restart(from);
        if !is_asked
            && self.was_asked_to_restart(self.entry_of(&to.name).name, SystemTime::UNIX_EPOCH)
        {
            self.coverage.add(Seen::SwapAfterRestart);
        }
        let is_new_platform =
            version(to) != version(from) && self.pasts[&to.id].kept.sent.contains_key(version(to));
        is_asked
            && !is_new_platform
            && from.label == to.label
            && MANAGED.iter().all(|name| from.variable(name) == to.variable(name))
    }

    fn was_asked_to_restart(&self, entry: &str, since: SystemTime) -> bool {
        self.upkeep.asked.iter().any(|(at, name)| *name == entry && *at >= since)
    }

    /// Whether a call brings an idle side only what the live one has, for an operator's restart.
    pub(super) fn catches_up(&self, sandbox: &Sandbox, env: &Environment, call: &Call) -> bool {
        let entry = self.entry_of(&env.name);
        let mut sides = entry.sides.iter().filter_map(|side| sandbox.eb().environment(side));
        let live = sides.find(|it| it.id != env.id && is_live(it));
        let Some(live) = live else { return false };
        let mut options = call.params["OptionSettings"].as_array().into_iter().flatten();
        self.awaits_restart(&live)
            && call.param("VersionLabel").is_none_or(|it| live.label.as_deref() == Some(it))
            && call.param("PlatformArn").is_none_or(|it| it.ends_with(version(&live)))
            && options.all(|it| {
                let [space, name] =
                    ["Namespace", "OptionName"].map(|key| it[key].as_str().unwrap());
                live.option(space, name) == it["Value"].as_str()
            })
    }

    pub(super) fn on_restart(&mut self, sandbox: &Sandbox, call: &Call, looks: Looks) {
        let Some(env) = self.kept_up(sandbox, call, looks) else { return };
        let (past, name) = (self.pasts[&env.id].clone(), &env.name);
        // An event tells the time in whole seconds.
        let since = past.kept.restarted.map_or(SystemTime::UNIX_EPOCH, |(began, _)| began - SECOND);
        let is_asked = self.was_asked_to_restart(self.entry_of(name).name, since);
        let is_retried = past.kept.restarted.is_some() && past.retried >= Some(since);
        let rotated = self.upkeep.rotations.iter().map(|(at, _)| *at).find(|at| *at >= since);
        // An idle side that only catches up brings users no new value.
        let live = self.partner(sandbox, &env).filter(is_live).zip(rotated);
        let catches_up = live.is_some_and(|(live, at)| self.has_fetched_secrets(&live, at));
        self.judge_side(&env, call, looks);
        match rotated {
            _ if is_asked || is_retried => self.coverage.add(Seen::AskedRestart),
            Some(rotated) => {
                self.judge_gates(&env, call, looks, false);
                self.judge_hold(&env, call, looks);
                if !catches_up {
                    self.judge_rotation(sandbox, &env, rotated);
                }
            }
            None => self.fail(Invariant::UpkeepHasACause, format!("{name} was restarted")),
        }
        let is_bad = self.upkeep.rotations.last().is_some_and(|(_, it)| *it != Quality::Good);
        let kept = &mut self.pasts.get_mut(&env.id).unwrap().kept;
        kept.restarted = Some((looks.began, call.time));
        kept.is_poisoned = is_bad && !is_asked && !catches_up && past.ill_since.is_none();
        self.note_sent(&env, call);
    }

    fn judge_rotation(&mut self, sandbox: &Sandbox, env: &Environment, rotated: SystemTime) {
        self.coverage.add(Seen::RotationRestart);
        // A new value may be the fix, and so goes at once to where the last one did harm.
        let was_harmed = |side: &Environment| {
            let past = &self.pasts[&side.id];
            past.kept.restarted.is_some() && !past.blamed.is_empty()
        };
        if self.entry_of(&env.name).environments(sandbox).iter().any(was_harmed) {
            return;
        }
        let others = self.others(sandbox, env);
        let is_harmed = |other: &&Environment| {
            let past = &self.pasts[&other.id];
            let restarted = past.kept.restarted.map(|(began, _)| began);
            // Illness that is yet to show, after a later update, is that update's.
            let is_the_cause = past.red_since.is_some()
                || past.last_sent() <= past.kept.restarted.map(|(_, at)| at);
            past.kept.is_poisoned
                && past.retried < restarted
                && sandbox.eb().is_ill(other)
                && is_the_cause
        };
        let harmed = others.iter().filter(is_harmed).count();
        // A secret does not wait for an environment that is gone.
        let first = self.current().entries[0].serving(sandbox);
        let first =
            first.filter(|it| !matches!(it.status, Status::Terminating | Status::Terminated));
        let is_early = self.entry_of(&env.name).after
            && first
                .is_some_and(|it| self.was_known_at(&it, rotated) && !self.is_fresh(&it, rotated));
        if is_early || harmed >= self.current().max_parallel {
            let why = format!("{} was restarted: {harmed} harmed, too soon {is_early}", env.name);
            self.fail(Invariant::UpkeepInOrder, why);
        }
    }

    /// Whether it has had a restart, a deploy or a platform update from us since this time.
    fn has_fetched_secrets(&self, env: &Environment, since: SystemTime) -> bool {
        let past = &self.pasts[&env.id];
        let restarted = past.kept.restarted.map(|(_, at)| at);
        let deployed = past.deployed.as_ref().map(|(_, began)| *began);
        restarted.max(deployed).max(past.kept.sent.values().max().copied()) >= Some(since)
    }

    /// Whether it has been restarted or updated since this time.
    pub(super) fn is_fresh(&self, env: &Environment, since: SystemTime) -> bool {
        env.updated >= since
            || self.pasts[&env.id].kept.restarted.is_some_and(|(_, at)| at >= since)
    }

    /// The last rotation, if the controller must have heard of it and known that it concerns `env`.
    pub(super) fn known_rotation(&self, env: &Environment) -> Option<SystemTime> {
        let (rotated, _) = *self.upkeep.rotations.last()?;
        (self.was_known_at(env, rotated) && !self.upkeep.lost_rotation).then_some(rotated)
    }

    /// Whether the controller must have looked at an environment's secrets by this time.
    fn was_known_at(&self, env: &Environment, rotated: SystemTime) -> bool {
        let managed = self.first_managed();
        let was_looked_at =
            self.events.iter().any(|told| told.name == env.name && told.time < rotated);
        let since = managed.max(rotated - RESYNC);
        let stayed_named = !self.was_let_go_since(&env.name, since)
            && self.requests_since(since).all(|(_, it)| it.manifest == File::Valid);
        was_looked_at && stayed_named
    }

    /// A person hears of a secret that has been kept from an entry for an hour.
    pub(super) fn judge_late_secret(
        &self,
        entry: &Entry,
        env: &Environment,
        rotated: Option<SystemTime>,
    ) -> Result<(), String> {
        if rotated.is_none_or(|at| self.is_fresh(env, at)) {
            return Ok(());
        }
        // The alert may stand from an earlier rotation that has not arrived either.
        let fetched = self.pasts[&env.id].fetched_secrets;
        let mut rotations = self.upkeep.rotations.iter().map(|(at, _)| *at);
        let first = rotations.find(|at| Some(*at) > fetched || !self.is_fresh(env, *at));
        let alerts = ["Change Refused", "Rollout Failed", "Rollout Unproven"];
        let mut names = entry.sides.iter().chain([&entry.name]);
        if names.any(|name| self.last_told(name, &alerts, None) >= first) {
            return Ok(());
        }
        Err(format!("{} lacks the rotated secret, and nobody was told", entry.name))
    }
}
