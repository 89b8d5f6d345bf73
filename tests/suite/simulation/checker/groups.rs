//! A group's members take a version in their order, and start only when all can.

use std::time::{Duration, SystemTime};

use beanpole::sandbox::{Environment, Sandbox, Status};

use super::{Checker, Invariant, Looks, RESYNC, events::Told};
use crate::simulation::{
    coverage::Seen,
    requests::{Entry, File, Requests, Source},
};

pub(super) const ALERTS: [&str; 4] =
    ["Rollout Failed", "Rollout Unproven", "Rollback Failed", "Change Refused"];

/// The other members of an entry's group.
pub(super) struct Fellows {
    pub earlier: Vec<Entry>,
    pub later: Vec<Entry>,
}

impl Fellows {
    pub fn of(requests: &Requests, name: &str) -> Option<Self> {
        let mut earlier = Vec::from_iter(requests.members().into_iter().cloned());
        let at = earlier.iter().position(|it| it.name == name)?;
        let later = earlier.split_off(at + 1);
        earlier.pop();
        Some(Self { earlier, later })
    }

    pub fn all(&self) -> impl Iterator<Item = &Entry> {
        self.earlier.iter().chain(&self.later)
    }
}

impl Checker {
    /// An entry's fellows, if the invocation can have seen no other group.
    pub(super) fn fellows(&self, entry: &Entry, looks: Looks) -> Option<Fellows> {
        let names = |it: &Requests| Vec::from_iter(it.members().iter().map(|it| it.name));
        let is_steady = self
            .requests_since(looks.began)
            .all(|(_, it)| it.manifest == File::Valid && names(it) == names(self.current()));
        if is_steady { Fellows::of(self.current(), entry.name) } else { None }
    }

    /// Whether an entry's users had a version at some moment from this time on.
    pub(super) fn has_served_since(&self, entry: &Entry, label: &str, time: SystemTime) -> bool {
        let service = self.service.get(entry.name).map_or(&[][..], Vec::as_slice);
        let first = service.iter().rposition(|(at, _)| *at < time).unwrap_or(0);
        service[first..].iter().any(|(_, it)| it == label)
    }

    /// Whether the invocation may have taken a member for one that has a version.
    fn may_have(&self, sandbox: &Sandbox, member: &Entry, label: &str, looks: Looks) -> bool {
        let sides = member.environments(sandbox);
        let is_disturbed = sides.iter().any(|env| self.pasts[&env.id].disturbed.is_some());
        let unseen = if is_disturbed { RESYNC } else { self.switches.stale_ready };
        let since = looks.began.min(self.skipped.unwrap_or(looks.began).max(looks.began - unseen));
        self.has_served_since(member, label, since - unseen)
    }

    /// Whether a member has a version, or was last sent it.
    fn has_begun(&self, sandbox: &Sandbox, member: &Entry, label: &str, looks: Looks) -> bool {
        let was_sent = |env: &Environment| {
            env.moving_to() == Some(label)
                || self.pasts[&env.id].deployed.as_ref().is_some_and(|(it, _)| it == label)
        };
        self.may_have(sandbox, member, label, looks)
            || member.environments(sandbox).iter().any(was_sent)
    }

    /// Whether another member has taken a version, so that it is no longer news to the group.
    pub(super) fn is_under_way_in_group(&self, env: &str, label: &str, looks: Looks) -> bool {
        let name = self.entry_of(env).name;
        let mut groups = self.requests_since(looks.began).filter_map(|it| Fellows::of(it.1, name));
        groups.any(|it| it.all().any(|other| self.has_served_since(other, label, looks.began)))
    }

    /// Whether an entry lacks a version that is under way in its group.
    pub(super) fn is_due_in_group(&self, env: &str, label: &str, looks: Looks) -> bool {
        let served = self.service.get(self.entry_of(env).name).and_then(|it| it.last());
        served.is_none_or(|(_, it)| it != label) && self.is_under_way_in_group(env, label, looks)
    }

    /// Judges a version that is new to a member, unless a command has named that member alone.
    pub(super) fn judge_turn(
        &mut self,
        sandbox: &Sandbox,
        env: &Environment,
        label: &str,
        looks: Looks,
    ) {
        let entry = self.entry_of(&env.name).clone();
        let Some(fellows) = self.fellows(&entry, looks) else { return };
        let is_held = self.was_held_since(&env.name, looks.began);
        let is_led = |member: &Entry| {
            self.requests_since(looks.began).all(|(_, it)| {
                let member = it.entry_of(member.sides[0]).unwrap();
                member.is_group_hold && member.hold.as_deref() == Some(label)
            })
        };
        let is_group_order = is_led(&entry) && fellows.all().all(is_led);
        let goes_back = self.is_held_to_go_back(env, looks);
        if is_group_order && goes_back {
            return self.judge_retreat(sandbox, env, looks);
        }
        let is_group_deploy = is_group_order && !goes_back;
        if env.status == Status::Launching || (is_held && !is_group_deploy) {
            return;
        }
        for member in &fellows.earlier {
            if let Some(flaw) = self.flaw_in_verdict(sandbox, member, label, looks) {
                let why = format!("{} took {label}, although {} {flaw}", env.name, member.name);
                return self.fail(Invariant::GroupInOrder, why);
            }
            self.coverage.add(if is_held { Seen::GroupDeploy } else { Seen::GroupTurn });
        }
        // The swap of a pair that goes first is the start, as its idle side's update is.
        let has_begun = fellows.all().any(|it| self.has_begun(sandbox, it, label, looks));
        if is_held || has_begun || self.has_served_since(&entry, label, looks.began) {
            return;
        }
        for member in &fellows.later {
            if let Some(gate) = self.shut_gate(sandbox, member, label, looks) {
                let why = format!("{} began {label}, although {} {gate}", env.name, member.name);
                return self.fail(Invariant::GroupStartsTogether, why);
            }
        }
        self.coverage.add(Seen::GroupStart);
    }

    /// Why a member cannot be said to have run a version well.
    pub(super) fn flaw_in_verdict(
        &self,
        sandbox: &Sandbox,
        member: &Entry,
        label: &str,
        looks: Looks,
    ) -> Option<&'static str> {
        if !self.may_have(sandbox, member, label, looks) {
            return Some("lacks it");
        }
        if self.is_unchecked(sandbox, member, label) {
            return Some("has yet to pass its checks");
        }
        let env = member.serving(sandbox).filter(|env| env.label.as_deref() == Some(label))?;
        let past = &self.pasts[&env.id];
        let arrived = past.served.get(label).copied();
        let is_ours = !past.outside_labels.contains(label) && past.outside_swap.is_none();
        let is_verdict = |told: &&Told| {
            told.name == member.name
                && Some(told.time + Duration::from_secs(30)) >= arrived
                && !["Rollout Started", "Check Requested"].contains(&&*told.event)
                && told.event.starts_with("Roll")
        };
        let is_judged = self.events.iter().any(|it| is_verdict(&it));
        let was_launched = member.create && self.service[member.name][0].1 == label;
        (is_ours && label != "v0" && !was_launched && !is_judged).then_some("has no verdict on it")
    }

    /// A gate that kept a version from a member at every moment at which the invocation could look.
    fn shut_gate(
        &self,
        sandbox: &Sandbox,
        member: &Entry,
        label: &str,
        looks: Looks,
    ) -> Option<&'static str> {
        let gate = |requests: &Requests| {
            let member = requests.entry_of(member.sides[0]).unwrap();
            let needs_approval = !self.is_approved(member, label)
                && matches!(member.source, Source::Promote | Source::Import)
                && !self.has_served_since(member, label, SystemTime::UNIX_EPOCH);
            let gates = [
                (member.suspend || member.suspended, "is suspended"),
                (member.is_held(), "is held"),
                (member.thaws.is_some_and(|at| sandbox.now() < at), "is frozen"),
                (needs_approval, "lacks an approval"),
                (member.always && self.approved_changes.is_empty(), "lacks an approval"),
            ];
            let gate = gates.into_iter().find_map(|(is_shut, why)| is_shut.then_some(why));
            gate.filter(|_| !member.may_be_held_on(label))
        };
        self.requests_since(looks.began).map(|(_, it)| gate(it)).min().flatten()
    }

    /// A member proves a version to others only once every member has served it.
    pub(super) fn lacks_group(&self, source: &Entry, label: &str) -> bool {
        let is_lacking = |requests: &Requests| {
            Fellows::of(requests, source.name).is_some_and(|fellows| {
                fellows.all().any(|it| !self.has_served_since(it, label, SystemTime::UNIX_EPOCH))
            })
        };
        self.requests_since(self.first_managed()).all(|(_, it)| is_lacking(it))
    }

    /// Whether every other member of a source's group is as `agrees` says.
    pub(super) fn group_agrees(&self, source: &Entry, agrees: impl Fn(&Entry) -> bool) -> bool {
        Fellows::of(self.current(), source.name).is_none_or(|it| it.all().all(agrees))
    }
}
