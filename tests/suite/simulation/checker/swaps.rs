//! A swap is sent once, brings users nothing older, and meets the gates unless it is a way back.
//! The side that it leaves is that way back until the verdict.

use std::time::{Duration, SystemTime};

use beanpole::sandbox::{Call, Environment, Sandbox};

use super::{Checker, Invariant, Looks, RESYNC, branches::branch, releases::Values, stops::Part};
use crate::simulation::{
    coverage::Seen,
    requests::{Entry, is_live},
};

/// How long a swap takes.
pub const SWAP: Duration = Duration::from_secs(5);

/// A swap of ours that was no way back, as the side that it left knows it.
#[derive(Clone)]
pub(super) struct Swap {
    /// When its invocation began.
    pub began: SystemTime,
    at: SystemTime,
    /// Whether it brought users a change of the templates.
    pub took_turn: bool,
    /// What users had before.
    pub label: Option<String>,
    pub values: Values,
}

impl Checker {
    pub(super) fn on_swap(&mut self, sandbox: &Sandbox, call: &Call, looks: Looks) {
        let envs = sandbox.eb().environments();
        let side =
            |role| envs.iter().find(|env| Some(env.id.as_str()) == call.param(role)).unwrap();
        let (from, to) = (side("SourceEnvironmentId"), side("DestinationEnvironmentId"));
        let is_steered =
            self.requests_since(looks.began).any(|(_, it)| it.steering(&to.name).is_some());
        let is_owed = self.pasts[&from.id].troubled || self.awaits_restart(from);
        if !(is_steered || (is_owed && self.goes_back_while_broken(looks))) {
            return self.fail_unsteered(&to.name, call);
        }
        let raced = self.raced_a_swap(to, looks);
        let is_held = self.was_held_since(&to.name, looks.began);
        let last_swap = self.pasts[&from.id].left.max(self.pasts[&to.id].left);
        let doubled = !is_live(from) || last_swap.is_some_and(|at| call.time < at + SWAP);
        let back = self.is_swap_back(from, to, is_held);
        if !raced {
            self.judge_branches([from, to], back, looks);
        }
        if !(back || is_held || raced) && branch(from) == branch(to) {
            self.judge_platforms(from, to, looks);
        }
        let passes = back || self.only_restarts(from, to);
        self.judge_gates(to, call, looks, passes);
        let mut swap = None;
        if raced {
            // Nobody can tell which side it was meant to make live.
        } else if doubled {
            self.fail(Invariant::SwapOnce, format!("the swap to {} was doubled", to.name));
        } else if back {
            self.coverage.add(Seen::SwapBack);
        } else {
            let took_turn = self.judge_release(sandbox, from, to, looks);
            let (label, values) = (from.label.clone(), Values::of(from));
            swap = Some(Swap { began: looks.began, at: call.time, took_turn, label, values });
        }
        let leaving = self.pasts.get_mut(&from.id).unwrap();
        (leaving.left, leaving.swap) = (Some(call.time), swap);
        let arriving = self.pasts.get_mut(&to.id).unwrap();
        (arriving.left, arriving.swap) = (None, None);
    }

    /// The way back leads to the side that our swap left, while we have sent that nothing since. It
    /// is taken after trouble, or for an operator's rollback.
    fn is_swap_back(&self, from: &Environment, to: &Environment, is_held: bool) -> bool {
        let [leaving, arriving] = [from, to].map(|env| &self.pasts[&env.id]);
        let asked = leaving.rolled_back.max(leaving.revert_asked);
        let is_asked = is_held && asked.is_some();
        // Someone else's swap to a side that we have prepared may stand in for a lost call of ours.
        let is_prepared = leaving.moved_on.is_some() && leaving.moved_on > arriving.moved_on;
        let left = arriving.left.max(arriving.outside_swap.filter(|_| is_asked || is_prepared));
        (leaving.troubled || is_asked) && left.is_some() && left > arriving.last_sent()
    }

    /// Judges what a swap brings users, and returns whether that takes a turn in a wave.
    fn judge_release(
        &mut self,
        sandbox: &Sandbox,
        from: &Environment,
        to: &Environment,
        looks: Looks,
    ) -> bool {
        self.coverage.add(Seen::Swap);
        if to.label != from.label {
            let label = to.label.as_deref().unwrap_or_default();
            let reached = self.pasts[&from.id].reached;
            // A rollback of settings holds the version that users had when it was given.
            let is_held = self.was_held_since(&to.name, looks.began)
                && self.pasts[&to.id].revert_asked.is_some_and(|at| {
                    self.has_served_since(self.entry_of(&to.name), label, at - RESYNC)
                });
            if !is_held && self.request_for(sandbox, to, label, looks.began, reached).is_none() {
                self.fail(
                    Invariant::SwapOnce,
                    format!("{} went live with an older request", to.name),
                );
            }
            self.judge_bars(&to.name, &Part::Version(label.into()), looks);
            self.judge_promotion(sandbox, to, label, looks);
            self.judge_import(to, label, looks);
            self.judge_turn(sandbox, to, label, looks);
        }
        self.judge_checked_swap(from, to, looks);
        match self.whole_hold(&to.name, looks) {
            Some(whole) => self.judge_held_swap(to, whole, looks),
            None => self.judge_swapped_settings(from, to, looks),
        }
        let [old, new] = [from, to].map(Values::of);
        // A move that failed is tried again with the next version, and so are the settings in it.
        let arriving = &self.pasts[&to.id];
        let failed = self.last_told(&to.name, &["Rollout Failed"], Some("settings"));
        let is_new_attempt = arriving.travel.is_on_its_way() && arriving.moved_on >= failed;
        if old != new && !is_new_attempt {
            self.judge_bars(&to.name, &Part::Settings(new.clone()), looks);
        }
        let takes_turn = new.revision() > self.pasts[&from.id].served_revisions.last().copied()
            && new.revision() > self.pasts[&to.id].served_revisions.last().copied()
            && !self.was_held_since(&to.name, looks.began)
            && !self.was_unbound_since(&to.name, looks.began);
        if takes_turn {
            self.coverage.add(Seen::SwapTookTurn);
            self.check_wave(sandbox, to, new.revision(), looks);
        }
        takes_turn
    }

    /// Our swap that left this side, while it has no verdict and nobody has overtaken it.
    pub(super) fn unjudged_swap(
        &self,
        entry: &Entry,
        old: &Environment,
        envs: &[Environment],
    ) -> Option<&Swap> {
        let past = &self.pasts[&old.id];
        let swap = past.swap.as_ref()?;
        let ended =
            |events: &[&str]| self.last_told(entry.name, events, Some("swap")) >= Some(swap.at);
        let verdicts = ["Rollout Succeeded", "Rollout Failed", "Rollout Unproven"];
        // A swap for an operator's rollback is told as a rollback.
        let is_judged = ended(&verdicts) || ended(&["Rollback Succeeded", "Rollback Failed"]);
        let mut sides = envs.iter().filter(|env| entry.has(&env.name));
        let is_disturbed = sides.any(|env| self.pasts[&env.id].disturbed >= Some(swap.began));
        let is_overtaken = past.held.max(past.revert_asked).max(past.outside_swap)
            >= Some(swap.began)
            || (is_disturbed && ended(&["Rollout Superseded"]));
        (!is_judged && !is_overtaken).then_some(swap)
    }

    /// Judges any call for a side that may be the way back from a swap.
    pub(super) fn judge_old_side(&mut self, sandbox: &Sandbox, env: &Environment, call: &Call) {
        if self.pasts[&env.id].swap.is_none() {
            return;
        }
        let entry = self.entry_of(&env.name);
        if self.unjudged_swap(entry, env, &entry.environments(sandbox)).is_some() {
            let why =
                format!("{} was changed before its swap's verdict: {}", env.name, call.params);
            self.fail(Invariant::KeepsWayBack, why);
        } else {
            self.coverage.add(Seen::OldSideAfterVerdict);
        }
    }

    /// Whether someone else's swap may have landed between the invocation's last look and its call.
    pub(super) fn raced_a_swap(&self, env: &Environment, looks: Looks) -> bool {
        self.pasts[&env.id].outside_swap >= Some(looks.began - SWAP - self.switches.stale_ready)
    }
}
