//! Once faults have stopped, a group's members run one version, or a person knows that they do not.

use std::time::SystemTime;

use beanpole::sandbox::{Environment, Sandbox, Status};

use super::{
    Checker, Invariant, RESYNC,
    events::Told,
    groups::{ALERTS, Fellows},
};
use crate::simulation::{
    coverage::Seen,
    requests::{Entry, File, Quality, Requests},
};

impl Checker {
    /// Whether nothing keeps a version from the other members of an entry's group.
    pub(super) fn group_flows(&self, sandbox: &Sandbox, entry: &Entry, label: &str) -> bool {
        let Some(fellows) = Fellows::of(self.current(), entry.name) else { return true };
        let is_clear = |member: &Entry| {
            let sides = member.environments(sandbox);
            let is_sound = |env: &Environment| {
                let past = &self.pasts[&env.id];
                env.status == Status::Ready
                    && !sandbox.eb().is_ill(env)
                    && !past.blamed.contains(label)
                    && past.rolled_back <= past.retried
                    && past.outside_deploy.max(past.outside_swap).is_none()
                    && past.followed_group <= past.retried.max(self.first_uploaded(label))
            };
            let has_failed = |told: &Told| told.is_failure_of(label, member);
            let is_led = member.is_group_hold && member.hold.as_deref() == Some(label);
            let is_free = self.is_free(sandbox, member)
                && self.settings_flow(sandbox, member)
                && self.is_still_approved(member, label);
            (is_free || is_led)
                && !sides.is_empty()
                && sides.iter().all(is_sound)
                && !self.is_stuck(sandbox, member)
                && !self.firing.contains_key(member.name)
                && !self.events.iter().any(has_failed)
        };
        (entry.is_held() && !entry.is_group_hold) || fellows.all().chain([entry]).all(is_clear)
    }

    /// When all is quiet, members differ only if someone parted them or a person was told. One that
    /// could go back does not keep a version that has failed on a later one.
    pub(super) fn judge_group_outcome(&mut self, sandbox: &Sandbox) {
        let members = Vec::from_iter(self.current().members().into_iter().cloned());
        let serving = Option::<Vec<_>>::from_iter(members.iter().map(|it| it.serving(sandbox)));
        let Some(serving) = serving.filter(|it| !it.is_empty()) else { return };
        if serving.iter().all(|env| env.label == serving[0].label) {
            return self.coverage.add(Seen::GroupTogether);
        }
        let together = self.last_together(&members);
        let is_parted = |member: &Entry| {
            let is_stopped = |(_, requests): (usize, &Requests)| {
                let now = requests.entry_of(member.sides[0]).unwrap();
                (now.is_held() && !now.is_group_hold) || !requests.names(now)
            };
            let is_disturbed = |env: &Environment| self.pasts[&env.id].disturbed.is_some();
            self.requests_since(together).any(is_stopped)
                || member.environments(sandbox).iter().any(is_disturbed)
                || member.suspend
                || member.suspended
                || self.waits_for_good(sandbox, member)
        };
        let is_rule_changed = self
            .requests_since(together)
            .any(|(_, it)| it.entry_of(members[0].sides[0]).unwrap().source != members[0].source);
        let is_broken =
            (self.current().manifest, self.current().template.file) != (File::Valid, File::Valid);
        if is_broken || is_rule_changed || members.iter().any(is_parted) {
            return;
        }
        let labels = Vec::from_iter(serving.iter().map(|env| &env.label));
        let mut told = members.iter().map(|it| {
            self.last_told_of(it, &ALERTS).max(self.last_told_of(it, &["Drift Detected"]))
        });
        if !told.any(|at| at >= Some(together)) {
            let why = format!("the members run {labels:?}, and nobody was told");
            return self.fail(Invariant::GroupStaysTogether, why);
        }
        for (at, env) in serving.iter().enumerate() {
            if self.keeps_what_failed(&members[at], env, &members[at + 1..], together) {
                let why = format!("{} did not go back: the members run {labels:?}", env.name);
                return self.fail(Invariant::GroupStaysTogether, why);
            }
        }
    }

    /// Whether a member still has a version that has since failed on a later one, with a way back.
    fn keeps_what_failed(
        &self,
        member: &Entry,
        env: &Environment,
        later: &[Entry],
        together: SystemTime,
    ) -> bool {
        let past = &self.pasts[&env.id];
        let has_failed = |told: &Told| {
            told.event == "Rollout Failed"
                && matches!(told.change.as_deref(), Some("version" | "swap"))
                && told.label == env.label
                && Some(told.time) > past.serves_since
                && later.iter().any(|it| {
                    (told.name == it.name || it.has(&told.name))
                        && !self.has_served_since(
                            it,
                            env.label.as_ref().unwrap(),
                            told.time + RESYNC,
                        )
                })
        };
        let earlier = self.service[member.name].iter().rev().nth(1).map(|(_, label)| label);
        let has_way_back = earlier.is_some_and(|label| {
            let known = &self.labels[label];
            known.quality() == Quality::Good
                && known.deleted.is_none()
                && !past.blamed.contains(label)
                && !self.is_rejected(label)
        });
        past.serves_since >= Some(together)
            && has_way_back
            && self.events.iter().any(has_failed)
            && self.last_told_of(member, &ALERTS[2..]) < past.serves_since
    }

    /// The last moment at which all members served one version, or else the beginning.
    fn last_together(&self, members: &[Entry]) -> SystemTime {
        let served_before = |member: &Entry, time: SystemTime| {
            let mut service = self.service.get(member.name).into_iter().flatten();
            service.rfind(|(at, _)| *at < time).map(|(_, label)| label)
        };
        let changes = members.iter().flat_map(|it| self.service.get(it.name)).flatten();
        let were_together = |time: &SystemTime| {
            let first = served_before(&members[0], *time);
            members.iter().all(|it| served_before(it, *time) == first)
        };
        changes.map(|(at, _)| *at).filter(were_together).max().unwrap_or(SystemTime::UNIX_EPOCH)
    }
}
