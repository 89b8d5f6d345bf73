//! Every change to an environment answers a request, is sent once, and never goes back to an older one.

use std::time::{Duration, SystemTime};

use beanpole::sandbox::{Call, Environment, Sandbox, Status};

use super::{Bundle, Checker, Invariant, Looks, harm::changes, past::Reached, stops::Part};
use crate::simulation::{
    coverage::Seen,
    requests::{Entry, File, Quality, Requests, SOAK, Source, is_live, number},
};

impl Checker {
    pub(super) fn on_update(&mut self, sandbox: &Sandbox, call: &Call, looks: Looks) {
        let env = sandbox.eb().environment(call.param("EnvironmentName").unwrap()).unwrap();
        let launch = call.operation == "CreateEnvironment";
        let steering = self.requests_since(looks.began).filter_map(|(_, w)| w.steering(&env.name));
        let is_steered = steering.into_iter().any(|entry| entry.create || !launch);
        let goes_back = looks.reverts || (call.param("VersionLabel").is_some() && !launch);
        let is_owed = goes_back || self.catches_up(sandbox, &env, call);
        if !(is_steered || (is_owed && self.goes_back_while_broken(looks))) {
            return self.fail_unsteered(&env.name, call);
        }
        self.judge_old_side(sandbox, &env, call);
        if launch {
            self.coverage.add(Seen::Launch);
        }
        let past = &self.pasts[&env.id];
        let rolls_back =
            call.param("VersionLabel").is_some_and(|it| past.troubled && past.ran.contains_key(it));
        let passes = looks.reverts || rolls_back || self.catches_up(sandbox, &env, call);
        self.judge_gates(&env, call, looks, passes);
        if looks.reverts || rolls_back {
            self.pasts.get_mut(&env.id).unwrap().went_back = Some(call.time);
        }
        if looks.reverts {
            self.on_revert(sandbox, &env, call, looks);
        } else {
            self.judge_drain(&env, call);
            if let Some(label) = call.param("VersionLabel") {
                self.on_deploy(sandbox, &env, call, label, looks);
            }
            if launch || call.param("VersionLabel").is_none() || changes(call).next().is_some() {
                self.on_settings(sandbox, &env, call, looks);
            }
        }
        self.note_sent(&env, call);
    }

    pub(super) fn on_deploy(
        &mut self,
        sandbox: &Sandbox,
        env: &Environment,
        call: &Call,
        label: &str,
        looks: Looks,
    ) {
        let mut past = self.pasts[&env.id].clone();
        let quality = self.labels[label].quality();
        let partner = self.partner(sandbox, env);
        let mirrors = !is_live(env)
            && partner.as_ref().is_some_and(|other| self.pasts[&other.id].ran.contains_key(label));
        let repairs = (partner.is_some() || self.entry_of(&env.name).repair)
            && past.outside_deploy > past.deployed.as_ref().map(|(_, began)| *began)
            && past.ran.contains_key(label);
        let rolls_back = past.troubled && past.ran.contains_key(label);
        if !(rolls_back || mirrors || repairs) {
            self.judge_bars(&env.name, &Part::Version(label.into()), looks);
            self.judge_promotion(sandbox, env, label, looks);
            self.judge_import(env, label, looks);
            self.judge_turn(sandbox, env, label, looks);
            let names_version =
                |(_, it): (usize, &Requests)| it.entry_of(&env.name).unwrap().hold.is_some();
            if env.status != Status::Launching
                && !self.requests_since(looks.began).any(names_version)
            {
                self.judge_hold(env, call, looks);
            }
        }
        match self.request_for(sandbox, env, label, looks.began, past.reached) {
            Some((reached, seen)) => {
                past.reached = reached;
                if seen == Seen::Deploy && !(rolls_back || mirrors || repairs) {
                    self.check_newest(sandbox, env, label, looks);
                }
                self.coverage.add(seen);
            }
            None if rolls_back => {
                self.note_stay(sandbox, env);
                self.coverage.add(Seen::Rollback);
            }
            None if mirrors || repairs => {}
            None => {
                let why = format!("{} was sent {label}, which is not a newer request", env.name);
                let is_held = self.is_held_throughout(&env.name, looks);
                self.fail(
                    if is_held { Invariant::StopsLast } else { Invariant::NeverBackwards },
                    why,
                );
            }
        }
        let since = |at: Option<SystemTime>, began: SystemTime| at.is_some_and(|at| at >= began);
        let repeated = past.deployed.as_ref().is_some_and(|(last, began)| {
            // What serves users gets one more try on the idle side, for each later change.
            let is_for_more = mirrors
                && (past.moved_on > past.harm.deployed.map(|it| it.at)
                    || self.requests_since(*began).count() > 1);
            last == label && !is_for_more && !since(past.outside_deploy.max(past.order), *began)
        });
        if repeated
            || past
                .tried
                .get(label)
                .is_some_and(|began| !since(past.retried.max(past.held), *began))
        {
            self.fail(Invariant::SentOnce, format!("{} was sent {label} again", env.name));
        }
        // A side that someone made live before its verdict goes back to what users had on the other.
        let goes_back_in_place = past.troubled
            && past.outside_swap > past.last_sent()
            && partner.iter().any(|other| self.pasts[&other.id].served.contains_key(label));
        if partner.is_some()
            && is_live(env)
            && env.status != Status::Launching
            && !(rolls_back || goes_back_in_place || repairs || self.raced_a_swap(env, looks))
        {
            self.fail(Invariant::SwapOnce, format!("{} was sent {label} while live", env.name));
        }
        if !rolls_back {
            past.kept.move_on();
            past.moved_on = Some(call.time);
        }
        // Settings that go in the same call fail it too.
        let revision = changes(call).find(|(name, _)| name == "REVISION");
        let revision = revision.and_then(|(_, value)| number(value.as_deref()));
        let errs = |it| matches!(self.revision_quality(it), Quality::Fails | Quality::ErrsAndStays);
        past.troubled =
            quality.fails() || self.branches.fails(env, label) || revision.is_some_and(errs);
        // A version that follows settings before their verdict is judged from before those.
        let verdicts = ["Rollout Succeeded", "Rollout Failed", "Rollout Unproven"];
        let judged = self.last_told(&env.name, &verdicts, Some("settings"));
        let mut change = past.change(sandbox.now());
        change.was_ill |= past.harm.revised.is_some_and(|it| it.was_ill && judged < Some(it.at));
        past.harm.deployed = (env.status != Status::Launching).then_some(change);
        if quality.fails() {
            past.tried.insert(label.into(), looks.began);
        }
        past.deployed = Some((label.into(), looks.began));
        self.pasts.insert(env.id.clone(), past);
    }

    /// Under `follow`, no upload goes while a later one lies in the bucket, yet to be registered.
    fn check_newest(&mut self, sandbox: &Sandbox, env: &Environment, label: &str, looks: Looks) {
        let follows = |(_, requests): (usize, &Requests)| {
            requests
                .steering(&env.name)
                .is_some_and(|it| it.hold.is_none() && it.source == Source::Follow)
        };
        let later = self.uploads_of(label).last().map_or(&[][..], |at| &self.uploads[at + 1..]);
        let mut waiting = later.iter().filter(|(at, bundle)| {
            *at < looks.began && bundle.is_followed() && self.is_awaited(sandbox, bundle)
        });
        if self.requests_since(looks.began).all(follows)
            && !self.is_under_way_in_group(&env.name, label, looks)
            && let Some((_, Bundle { name, .. })) = waiting.next()
        {
            let why = format!("{} was sent {label}, although {name} is newer", env.name);
            self.fail(Invariant::NewestGoes, why);
        }
    }

    /// The earliest request for this label that the invocation could have read, and that is no older
    /// than the one already reached.
    pub(super) fn request_for(
        &self,
        sandbox: &Sandbox,
        env: &Environment,
        label: &str,
        began: SystemTime,
        reached: Reached,
    ) -> Option<(Reached, Seen)> {
        let mut requests = self.requests_since(began).filter(|(at, _)| *at >= reached.requests);
        requests.find_map(|(at, requests)| {
            let entry = requests.steering(&env.name)?;
            let same = Reached { requests: at, ..reached };
            // What its users had before a hold needs no approval to come back.
            let is_approved = || {
                self.is_approved(entry, label)
                    || (self.was_held_since(&env.name, SystemTime::UNIX_EPOCH)
                        && self.has_served_since(entry, label, SystemTime::UNIX_EPOCH))
            };
            match (&entry.hold, &entry.source) {
                (Some(named), _) | (None, Source::Pin(named)) => {
                    let is_named = named == label || entry.or_hold.iter().any(|it| it == label);
                    is_named.then_some((same, Seen::Deploy))
                }
                (None, Source::Follow) => {
                    let reached = reached.upload.filter(|(rule, _)| *rule == entry.rule);
                    let floor = reached.and_then(|(_, at)| self.oldest_to_follow(env, at));
                    let place = self
                        .uploads_of(label)
                        .find(|at| self.uploads[*at].1.is_followed() && Some(*at) >= floor)?;
                    Some((Reached { upload: Some((entry.rule, place)), ..same }, Seen::Deploy))
                }
                (None, Source::Promote) => {
                    let envs = sandbox.eb().environments();
                    let has_soaked = |source: &Entry| {
                        let envs = envs.iter().filter(|env| source.has(&env.name));
                        let first =
                            envs.filter_map(|env| self.pasts[&env.id].served.get(label)).min();
                        first.is_some_and(|first| *first + SOAK <= sandbox.now())
                    };
                    let sound = self.labels[label].quality().may_pass() && is_approved();
                    let seen = if entry.joint { Seen::JointPromotion } else { Seen::Promotion };
                    (sound && requests.sources(entry).iter().all(has_soaked))
                        .then_some((same, seen))
                }
                (None, Source::Import) => (self.has_soaked_upstream(label) && is_approved())
                    .then_some((same, Seen::Deploy)),
                (None, Source::None) => None,
            }
        })
    }

    /// The oldest upload that may go to an environment that has reached this one. If that is rejected,
    /// an earlier one may go in its place, but none before the last that the environment ran.
    fn oldest_to_follow(&self, env: &Environment, reached: usize) -> Option<usize> {
        if !self.rejections.keys().any(|it| self.uploads_of(it).any(|at| at == reached)) {
            return Some(reached);
        }
        let ran = self.pasts[&env.id].ran.keys().filter(|it| !self.is_rejected(it));
        let kept =
            ran.filter(|it| self.labels.get(*it).is_some_and(|it| it.last_deleted.is_none()));
        let uploads = kept.flat_map(|it| self.uploads_of(it).next());
        uploads.filter(|at| *at < reached && self.uploads[*at].1.is_followed()).max()
    }

    pub(super) fn entry_of(&self, env: &str) -> &Entry {
        self.current().entry_of(env).unwrap()
    }

    pub(super) fn partner(&self, sandbox: &Sandbox, env: &Environment) -> Option<Environment> {
        let other = self.entry_of(&env.name).sides.iter().find(|side| **side != env.name)?;
        sandbox.eb().environment(other)
    }

    /// Whether the template has ever lacked `EXTRA`. An option that it gains later is no override.
    pub(super) fn gained_extra(&self) -> bool {
        let templates = self.requests.iter().map(|(_, requests)| requests.template);
        templates.filter(|template| template.file == File::Valid).any(|template| !template.extra)
    }

    /// The moment after the manifest was first written.
    pub(super) fn first_managed(&self) -> SystemTime {
        let first = self.requests.iter().find(|(_, requests)| requests.manifest != File::Missing);
        first.expect("a history writes its manifest").0 + Duration::from_nanos(1)
    }

    /// When an entry was last let go, which it still is.
    pub fn let_go_at(&self, name: &str) -> SystemTime {
        let names = |it: &Requests| it.entries.iter().any(|e| e.name == name && it.names(e));
        let last = self.requests.iter().rposition(|(_, requests)| names(requests));
        self.requests[last.map_or(0, |at| at + 1)].0
    }

    pub(super) fn was_held_since(&self, env: &str, time: SystemTime) -> bool {
        self.requests_since(time).any(|(_, it)| it.entry_of(env).is_some_and(Entry::is_held))
    }

    /// Whether it was out of the manifest, or without the template, at any moment from this time on.
    pub(super) fn was_unbound_since(&self, env: &str, time: SystemTime) -> bool {
        let is_unbound = |it: &Requests| it.entry_of(env).is_some_and(|entry| !entry.bound);
        self.was_let_go_since(env, time) || self.requests_since(time).any(|(_, it)| is_unbound(it))
    }

    /// Whether it was out of the manifest at any moment from this time on.
    pub(super) fn was_let_go_since(&self, env: &str, time: SystemTime) -> bool {
        self.requests_since(time).any(|(_, requests)| {
            requests.manifest == File::Missing
                || requests.entries.iter().any(|entry| entry.sides.contains(&env) && !entry.listed)
        })
    }
}
