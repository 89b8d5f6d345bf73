//! A swap is sent once, brings users nothing older, and meets the gates unless it is a way back.

use std::time::Duration;

use beanpole::sandbox::{Call, Environment, Sandbox};

use super::{Checker, Invariant, Looks};
use crate::simulation::{
    coverage::Seen,
    requests::{PREFIX, number},
};

/// How long a swap takes.
pub const SWAP: Duration = Duration::from_secs(5);

impl Checker {
    pub(super) fn on_swap(&mut self, sandbox: &Sandbox, call: &Call, looks: Looks) {
        let envs = sandbox.eb().environments();
        let side =
            |role| envs.iter().find(|env| Some(env.id.as_str()) == call.param(role)).unwrap();
        let (from, to) = (side("SourceEnvironmentId"), side("DestinationEnvironmentId"));
        let is_steered =
            self.requests_since(looks.began).any(|(_, it)| it.steering(&to.name).is_some());
        if !(is_steered || (self.pasts[&from.id].troubled && self.goes_back_while_broken(looks))) {
            return self.fail(Invariant::OnlyWhatIsManaged, format!("{} was swapped", to.name));
        }
        let sides = [&from.id, &to.id];
        let [leaving, arriving] = [from, to].map(|env| &self.pasts[&env.id]);
        let raced = self.raced_a_swap(to, looks);
        let mut entries =
            self.requests_since(looks.began).filter_map(|(_, it)| it.steering(&to.name));
        let is_held = entries.any(|entry| entry.hold.is_some());
        drop(entries);
        let doubled = from.cname_prefix() != Some(PREFIX)
            || self.last_swap.is_some_and(|at| call.time < at + SWAP);
        let label = to.label.as_deref().unwrap_or_default();
        let older = |name| {
            let [new, old] = [to, from].map(|env| number(env.variable(name)));
            new.is_some() && new < old
        };
        let forward = match to.label == from.label {
            true => !older("REVISION") && !older("OWN") || is_held,
            false => self.request_for(sandbox, to, label, looks.began, leaving.reached).is_some(),
        };
        // The way back leads to the side that our swap left, while we have sent that nothing since.
        let back =
            leaving.troubled && arriving.left.is_some() && arriving.left > arriving.last_sent();
        if !(back || is_held || raced) {
            self.judge_platforms(from, to, looks);
        }
        let passes = back || self.only_restarts(from, to);
        self.judge_gates(to, call, looks, passes);
        let to = &to.name;
        match () {
            () if raced => {}
            () if doubled => {
                self.fail(Invariant::SwapOnce, format!("the swap to {to} was doubled"))
            }
            () if back => self.coverage.add(Seen::SwapBack),
            () if forward => self.coverage.add(Seen::Swap),
            () => self.fail(Invariant::SwapOnce, format!("{to} went live with an older request")),
        }
        self.last_swap = Some(call.time);
        for (side, left) in sides.into_iter().zip([Some(call.time), None]) {
            self.pasts.get_mut(side).unwrap().left = left;
        }
    }

    /// Whether someone else's swap may have landed between the invocation's last look and its call.
    pub(super) fn raced_a_swap(&self, env: &Environment, looks: Looks) -> bool {
        self.pasts[&env.id].outside_swap >= Some(looks.began - SWAP - self.switches.stale_ready)
    }
}
