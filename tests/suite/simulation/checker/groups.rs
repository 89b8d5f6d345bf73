//! A group's members take a version in their order, and leave it in the reverse order.

use std::time::{Duration, SystemTime};

use beanpole::sandbox::{Environment, Sandbox, Status};

use super::{
    Checker, Invariant, Looks, RESYNC,
    events::Told,
    past::{Past, Reached},
};
use crate::simulation::{
    coverage::Seen,
    requests::{Entry, File, Quality, Requests, Source},
};

const ALERTS: [&str; 4] =
    ["Rollout Failed", "Rollout Unproven", "Rollback Failed", "Change Refused"];

/// The other members of an entry's group.
struct Fellows {
    earlier: Vec<Entry>,
    later: Vec<Entry>,
}

impl Fellows {
    fn of(requests: &Requests, name: &str) -> Option<Self> {
        let mut earlier = Vec::from_iter(requests.members().into_iter().cloned());
        let at = earlier.iter().position(|it| it.name == name)?;
        let later = earlier.split_off(at + 1);
        earlier.pop();
        Some(Self { earlier, later })
    }

    fn all(&self) -> impl Iterator<Item = &Entry> {
        self.earlier.iter().chain(&self.later)
    }
}

impl Checker {
    /// An entry's fellows, if the invocation can have seen no other group.
    fn fellows(&self, entry: &Entry, looks: Looks) -> Option<Fellows> {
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
            return self.judge_retreat(sandbox, &entry, looks);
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
            !is_named
                && (self.first_uploaded(label) < self.first_uploaded(served)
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
        let is_apart = fellows.iter().any(|it| !self.has_served_since(it, served, sandbox.now()));
        label.map_or(is_apart, is_backward)
            && !fellows.is_empty()
            && (has_lost_proof || fellows.iter().any(has_trouble))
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

    /// A member goes back only once those after it have, unless they cannot.
    pub(super) fn judge_retreat(&mut self, sandbox: &Sandbox, entry: &Entry, looks: Looks) {
        let Some(fellows) = self.fellows(entry, looks) else { return };
        let Some(own) = entry.serving(sandbox) else { return };
        let past = &self.pasts[&own.id];
        let (Some(label), Some(since)) = (own.label.as_deref(), past.serves_since) else { return };
        if past.troubled || past.disturbed >= Some(since) {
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
            if env.label.as_deref() == Some(label) || (started > Some(since) && ended < started) {
                let why = format!("{} left {label} before {} had", entry.name, member.name);
                return self.fail(Invariant::GroupInOrder, why);
            }
            self.coverage.add(Seen::GroupInReverse);
        }
    }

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
            let has_failed = |told: &Told| {
                told.event == "Rollout Failed"
                    && told.label.as_deref() == Some(label)
                    && (told.name == member.name || member.has(&told.name))
            };
            let is_led = member.is_group_hold && member.hold.as_deref() == Some(label);
            let is_free = self.is_free(sandbox, member)
                && self.settings_flow(sandbox, member)
                && self.is_approved(member, label);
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
        let mut told = members.iter().map(|it| self.last_told_of(it, &ALERTS));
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
