//! Every change to an environment answers a request, is sent once, and never goes back to an older one.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, SystemTime},
};

use beanpole::sandbox::{Call, Environment, Sandbox, Status};
use serde_json::Value;

use super::{Bundle, Checker, Invariant, Looks, harm::Harm, upkeep::Kept};
use crate::simulation::{
    coverage::Seen,
    requests::{Entry, File, KEPT, PREFIX, Quality, Requests, SOAK, Source, VARIABLES, number},
};

const SWAP: Duration = Duration::from_secs(5);

/// What someone other than the functions did to an environment.
#[derive(Debug)]
pub enum Outside {
    Deploy(String),
    Settings,
    Swap,
    Termination,
    Illness,
    Platform,
    Order,
}

/// What has happened to one environment.
#[derive(Clone, Default)]
pub(super) struct Past {
    /// Each label that it has run, and when that was first seen.
    pub ran: BTreeMap<String, SystemTime>,
    /// The labels that it had while it was unhealthy.
    pub blamed: BTreeSet<String>,
    pub outside_deploy: Option<(SystemTime, String)>,
    pub outside_settings: Option<SystemTime>,
    pub outside_swap: Option<SystemTime>,
    pub outside_changes: u32,
    pub order: Option<SystemTime>,
    /// The last deploy failed, or it has been unhealthy since.
    pub troubled: bool,
    /// Since when it has been Red for good, as of when it was last Ready.
    pub ill_since: Option<SystemTime>,
    /// When our swap left it idle, while it is.
    pub left: Option<SystemTime>,
    /// The last deploy's label, and when the invocation that sent it began.
    pub deployed: Option<(String, SystemTime)>,
    /// When each label that fails was last sent.
    pub tried: BTreeMap<String, SystemTime>,
    configured: Option<(Value, SystemTime)>,
    pub revisions: BTreeSet<u32>,
    pub harm: Harm,
    pub kept: Kept,
    /// When its last settings were sent, if they took a turn in a wave.
    taking: Option<SystemTime>,
    reached: Reached,
}

/// The latest request that an environment was sent.
#[derive(Clone, Copy, Default)]
struct Reached {
    requests: usize,
    /// An entry's rule, and the place in the order of uploads that was reached under it.
    upload: Option<(u32, usize)>,
}

impl Checker {
    pub fn on_outside(&mut self, sandbox: &Sandbox, name: &str, what: Outside) {
        let now = sandbox.now();
        self.tell(now, format!("from outside, on {name}: {what:?}"));
        self.look_at_environments(sandbox);
        let Some(env) = sandbox.eb().environment(name) else { return };
        let past = self.pasts.entry(env.id).or_default();
        past.outside_changes += 1;
        self.coverage.add(match what {
            Outside::Deploy(label) => {
                past.outside_deploy = Some((now, label));
                Seen::OutsideDeploy
            }
            Outside::Settings => {
                past.outside_settings = Some(now);
                Seen::OutsideSettings
            }
            Outside::Swap => {
                past.outside_swap = Some(now);
                Seen::OutsideSwap
            }
            Outside::Order => {
                past.order = Some(now);
                Seen::Order
            }
            Outside::Termination => Seen::Termination,
            Outside::Illness => Seen::Illness,
            Outside::Platform => Seen::ManagedUpdate,
        });
    }

    /// Runs whenever beanpole could be looking too.
    pub(super) fn look_at_environments(&mut self, sandbox: &Sandbox) {
        let now = sandbox.now();
        for env in sandbox.eb().environments() {
            let past = self.pasts.entry(env.id.clone()).or_default();
            if let Some(label) = env.label.as_ref().filter(|l| !past.ran.contains_key(*l)) {
                past.ran.insert(label.clone(), now);
            }
            past.kept.look(&env, now);
            self.look_at_health(sandbox, &env);
        }
    }

    pub(super) fn on_update(&mut self, sandbox: &Sandbox, call: &Call, looks: Looks) {
        let env = sandbox.eb().environment(call.param("EnvironmentName").unwrap()).unwrap();
        let launch = call.operation == "CreateEnvironment";
        let steering = self.requests_since(looks.began).filter_map(|(_, w)| w.steering(&env.name));
        let is_steered = steering.into_iter().any(|entry| entry.create || !launch);
        let goes_back = looks.reverts || (call.param("VersionLabel").is_some() && !launch);
        if !(is_steered || (goes_back && self.goes_back_while_broken(looks))) {
            let why = format!("{} was sent {}", env.name, call.params);
            return self.fail(Invariant::OnlyWhatIsManaged, why);
        }
        if launch {
            self.coverage.add(Seen::Launch);
        }
        let past = &self.pasts[&env.id];
        let rolls_back =
            call.param("VersionLabel").is_some_and(|it| past.troubled && past.ran.contains_key(it));
        let passes = looks.reverts || rolls_back || self.catches_up(sandbox, &env, call);
        self.judge_gates(&env, call, looks, passes);
        if looks.reverts {
            return self.on_revert(&env, call);
        }
        self.judge_drain(&env, call);
        if let Some(label) = call.param("VersionLabel") {
            self.on_deploy(sandbox, &env, label, looks);
        }
        if launch || call.param("VersionLabel").is_none() {
            self.on_settings(sandbox, &env, call, looks);
        }
    }

    fn on_deploy(&mut self, sandbox: &Sandbox, env: &Environment, label: &str, looks: Looks) {
        let mut past = self.pasts[&env.id].clone();
        let quality = self.labels[label].quality();
        let partner = self.partner(sandbox, env);
        let (mirrors, repairs) = match &partner {
            Some(other) => (
                self.pasts[&other.id].ran.contains_key(label) && env.cname_prefix() != Some(PREFIX),
                past.outside_deploy.is_some() && past.ran.contains_key(label),
            ),
            None => (false, false),
        };
        let rolls_back = past.troubled && past.ran.contains_key(label);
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
                self.fail(Invariant::NeverBackwards, why);
            }
        }
        let since = |at: Option<SystemTime>, began: SystemTime| at.is_some_and(|at| at >= began);
        let repeated = past.deployed.as_ref().is_some_and(|(last, began)| {
            let outside = past.outside_deploy.as_ref().map(|(at, _)| *at);
            last == label && !since(outside.max(past.order), *began)
        });
        if repeated || past.tried.get(label).is_some_and(|began| !since(past.order, *began)) {
            self.fail(Invariant::SentOnce, format!("{} was sent {label} again", env.name));
        }
        if let Some(other) = partner.filter(|_| env.cname_prefix() == Some(PREFIX))
            && env.status != Status::Launching
            && !(rolls_back || repairs || self.pasts[&other.id].outside_swap.is_some())
        {
            self.fail(Invariant::SwapOnce, format!("{} was sent {label} while live", env.name));
        }
        if !rolls_back {
            past.kept.move_on();
        }
        past.troubled = quality.fails();
        past.harm.deployed = (env.status != Status::Launching).then(|| sandbox.now());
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
            && let Some((_, Bundle { name, .. })) = waiting.next()
        {
            let why = format!("{} was sent {label}, although {name} is newer", env.name);
            self.fail(Invariant::NewestGoes, why);
        }
    }

    /// The earliest request for this label that the invocation could have read, and that is no older
    /// than the one already reached.
    fn request_for(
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
            match (&entry.hold, &entry.source) {
                (Some(named), _) | (None, Source::Pin(named)) => {
                    (named == label).then_some((same, Seen::Deploy))
                }
                (None, Source::Follow) => {
                    let floor = reached.upload.filter(|(rule, _)| *rule == entry.rule);
                    let place = self.uploads_of(label).find(|at| {
                        self.uploads[*at].1.is_followed() && floor.is_none_or(|f| *at >= f.1)
                    })?;
                    Some((Reached { upload: Some((entry.rule, place)), ..same }, Seen::Deploy))
                }
                (None, Source::Promote) => {
                    let envs = sandbox.eb().environments();
                    let has_soaked = |source: &Entry| {
                        let envs = envs.iter().filter(|env| env.name == source.name);
                        let first = envs.filter_map(|env| self.pasts[&env.id].ran.get(label)).min();
                        first.is_some_and(|first| *first + SOAK <= sandbox.now())
                    };
                    let sound = self.labels[label].quality() == Quality::Good
                        && (!entry.manual || self.approved.contains(label));
                    let seen = if entry.joint { Seen::JointPromotion } else { Seen::Promotion };
                    (sound && requests.sources(entry).iter().all(has_soaked))
                        .then_some((same, seen))
                }
                (None, Source::None) => None,
            }
        })
    }

    fn on_settings(&mut self, sandbox: &Sandbox, env: &Environment, call: &Call, looks: Looks) {
        self.coverage.add(Seen::SettingsUpdate);
        let listed = |name| call.params[name].as_array().into_iter().flatten();
        let ours = |option: &Value| {
            option["Namespace"] == VARIABLES
                && ["REVISION", "EXTRA", "OWN"].iter().any(|name| option["OptionName"] == *name)
        };
        if !listed("OptionSettings").chain(listed("OptionsToRemove")).all(ours)
            || call.param("TemplateName").is_some()
        {
            let why = format!("{} was sent {}", env.name, call.params);
            self.fail(Invariant::OnlyWhatIsManaged, why);
        }
        let mut named = listed("OptionSettings").chain(listed("OptionsToRemove"));
        if env.variable("EXTRA") == Some(KEPT) {
            self.coverage.add(Seen::Override);
            if named.any(|option| option["OptionName"] == "EXTRA") && !self.gained_extra() {
                self.fail(Invariant::OnlyWhatIsManaged, format!("{} lost its override", env.name));
            }
        }
        if self.current().layered {
            self.coverage.add(Seen::Layers);
        }
        if call.operation == "UpdateEnvironment" {
            self.note_earlier_values(env, call);
        }
        let past = self.pasts[&env.id].clone();
        if let Some((last, began)) = &past.configured
            && *last == call.params
            && self.requests_since(*began).count() == 1
            && past.order.max(past.outside_settings).is_none_or(|at| at < *began)
        {
            self.fail(Invariant::SentOnce, format!("{} was sent {last} again", env.name));
        }
        let sent = listed("OptionSettings").find(|option| option["OptionName"] == "REVISION");
        let revision = sent.and_then(|option| number(option["Value"].as_str()));
        let mut taking = None;
        if let Some(revision) = revision {
            let requested = self.requests_since(looks.began).any(|(_, requests)| {
                requests.template.revision == revision && requests.template.file == File::Valid
            });
            if !requested || past.revisions.last().is_some_and(|last| *last > revision) {
                let why = format!("{} was sent revision {revision} of the template", env.name);
                self.fail(Invariant::NeverBackwards, why);
            }
            // A first binding, a launch and a repair take no turn.
            let bound = number(env.variable("REVISION")).is_some_and(|held| held < revision);
            if bound && !self.was_let_go(&env.name) && past.outside_changes == 0 {
                self.check_wave(sandbox, env, revision);
                self.check_proof(sandbox, env, revision, looks);
                taking = Some(call.time);
            }
        }
        let past = self.pasts.get_mut(&env.id).unwrap();
        (past.configured, past.taking) = (Some((call.params.clone(), looks.began)), taking);
        past.revisions.extend(revision);
    }

    fn check_wave(&mut self, sandbox: &Sandbox, env: &Environment, revision: u32) {
        let (requests, envs) = (self.current(), sandbox.eb().environments());
        if requests.entries.len() == 1 {
            return;
        }
        let others = || envs.iter().filter(|other| other.id != env.id);
        let busy = others().filter(|other| {
            other.status == Status::Updating && self.pasts[&other.id].taking == Some(other.updated)
        });
        let fails = self.requests.iter().any(|(_, requests)| {
            requests.template.revision == revision && requests.template.quality == Quality::Fails
        });
        let spent = others().filter(|other| {
            let past = &self.pasts[&other.id];
            fails
                && past.taking.is_some()
                && past.revisions.last() == Some(&revision)
                && past.outside_changes == 0
                && !self.was_let_go(&other.name)
        });
        let ahead = self.entry_of(&env.name).after
            && !others().any(|first| {
                first.name == requests.entries[0].name
                    && self.pasts[&first.id].revisions.contains(&revision)
                    && !fails
            });
        let (busy, spent) = (busy.count(), spent.count());
        if ahead || busy.max(spent) >= requests.max_parallel {
            let (name, why) = (&env.name, format!("{busy} busy, {spent} failed, too soon {ahead}"));
            self.fail(
                Invariant::WavesInOrder,
                format!("{name} was sent revision {revision}: {why}"),
            );
        }
        self.coverage.add(Seen::WaveStep);
        if self.current().entries.len() > 3 {
            self.coverage.add(Seen::WideWave);
        }
    }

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
        // Someone else's swap or update may land between the last look and the call.
        let window = looks.began - SWAP - self.switches.stale_ready;
        let raced = arriving.outside_swap.is_some_and(|at| at >= window);
        let doubled = from.cname_prefix() != Some(PREFIX)
            || self.last_swap.is_some_and(|at| call.time < at + SWAP);
        let label = to.label.as_deref().unwrap_or_default();
        let older = |name| {
            let [new, old] = [to, from].map(|env| number(env.variable(name)));
            new.is_some() && new < old
        };
        let forward = match to.label == from.label {
            true => !older("REVISION") && !older("OWN") || arriving.order.is_some(),
            false => self.request_for(sandbox, to, label, looks.began, leaving.reached).is_some(),
        };
        let (is_troubled, side) = (leaving.troubled, to);
        let (back, to) = (is_troubled && !forward, &to.name);
        self.judge_platforms(from, side);
        let is_asked = self.was_asked_to_restart(self.entry_of(to).name, SystemTime::UNIX_EPOCH);
        self.judge_gates(side, call, looks, is_troubled || is_asked);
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

    pub(super) fn entry_of(&self, env: &str) -> &Entry {
        self.current().entries.iter().find(|entry| entry.sides.contains(&env)).unwrap()
    }

    fn partner(&self, sandbox: &Sandbox, env: &Environment) -> Option<Environment> {
        let other = self.entry_of(&env.name).sides.iter().find(|side| **side != env.name)?;
        sandbox.eb().environment(other)
    }

    /// Whether the template has ever lacked `EXTRA`. An option that it gains later is no override.
    pub(super) fn gained_extra(&self) -> bool {
        let templates = self.requests.iter().map(|(_, requests)| requests.template);
        templates.filter(|template| template.file == File::Valid).any(|template| !template.extra)
    }

    /// Whether it has left the manifest since it first was in it.
    pub(super) fn was_let_go(&self, env: &str) -> bool {
        let mut requests = self.requests.iter().skip_while(|(_, w)| w.manifest == File::Missing);
        requests.any(|(_, requests)| {
            requests.manifest == File::Missing
                || requests.entries.iter().any(|entry| entry.sides.contains(&env) && !entry.listed)
        })
    }
}
