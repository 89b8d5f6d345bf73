//! What has happened to each environment, as the sandbox and the history tell it.
//!
//! Whatever can excuse the controller is kept as a time. An invariant compares that with the change
//! that it judges, so an excuse ends with the change that it concerns.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::SystemTime,
};

use beanpole::sandbox::{Call, Environment, Sandbox};
use serde_json::Value;

use super::{
    Checker,
    branches::Travel,
    harm::{Change, Harm},
    releases::Values,
    swaps::Swap,
    upkeep::Kept,
};
use crate::simulation::{
    coverage::Seen,
    requests::{OUTSIDE, number},
};

/// What someone other than the functions did to an environment.
#[derive(Debug)]
pub enum Outside {
    Deploy(String),
    Settings,
    Swap,
    Termination,
    Illness,
    Platform,
    /// A move to another platform branch.
    Move,
    Order(Order),
}

/// An operator's command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Deploy,
    Rollback,
    /// A rollback of settings.
    Revert,
    /// A freeze or a suspension.
    Stop,
    Retry,
    Resume,
    Restart,
}

/// What has happened to one environment. A single time is that of the last such event.
#[derive(Clone, Default)]
pub(super) struct Past {
    /// Each label that it has run, and when that was first seen.
    pub ran: BTreeMap<String, SystemTime>,
    /// The same, for the labels that users have met on it.
    pub served: BTreeMap<String, SystemTime>,
    /// The label that it serves users now, and since when.
    serves: Option<String>,
    pub serves_since: Option<SystemTime>,
    /// The revisions that it has held, and those that users have met on it.
    pub had: BTreeSet<u32>,
    pub served_revisions: BTreeSet<u32>,
    /// When someone else's value was last seen to arrive.
    pub reconfigured: Option<SystemTime>,
    holds_outside_value: bool,
    /// When its settings were first read. A value that it had by then is no drift.
    pub first_read: Option<SystemTime>,
    /// The labels that it had while it was unhealthy.
    pub blamed: BTreeSet<String>,
    pub outside_deploy: Option<SystemTime>,
    /// The version of that deploy.
    pub outside_label: Option<String>,
    /// The versions of all such deploys.
    pub outside_labels: BTreeSet<String>,
    pub outside_settings: Option<SystemTime>,
    pub outside_swap: Option<SystemTime>,
    /// When anything but a command was done to it from outside.
    pub disturbed: Option<SystemTime>,
    /// How often someone else has changed its version or its settings, since any `retry`.
    pub drifts: u32,
    /// The revisions that it had been sent when someone else first changed its settings, unless all had
    /// gone back.
    pub revisions_before_edit: Option<BTreeSet<u32>>,
    /// When an operator gave any command but a stop, a deploy or a rollback, and each of these three.
    pub order: Option<SystemTime>,
    pub held: Option<SystemTime>,
    pub rolled_back: Option<SystemTime>,
    pub retried: Option<SystemTime>,
    pub revert_asked: Option<SystemTime>,
    /// When an operator's rollback led to the version that it served.
    pub rolled_back_in_place: Option<SystemTime>,
    /// When a call was last made to take its entry off a rejected version.
    pub left_rejected: Option<SystemTime>,
    /// The same, for a version that its group could not finish.
    pub followed_group: Option<SystemTime>,
    /// When it was last sent an automatic rollback.
    pub went_back: Option<SystemTime>,
    /// When each update or restart of ours arrived.
    pub sent: Vec<SystemTime>,
    /// The last of those that was sure to fetch its secrets, as a change of settings is not.
    pub fetched_secrets: Option<SystemTime>,
    /// Each time that it was seen in a state that may fail a change.
    pub mishaps: Vec<SystemTime>,
    /// When a call was denied that would have changed it, or read its earlier values.
    pub denied: Option<SystemTime>,
    /// The last deploy failed, or it has been unhealthy since.
    pub troubled: bool,
    /// Since when it has been Red for good, as of when it was last Ready.
    pub ill_since: Option<SystemTime>,
    /// When it was last seen so.
    pub last_ill: Option<SystemTime>,
    /// Since when that has shown.
    pub red_since: Option<SystemTime>,
    /// When our swap left it idle, while it is.
    pub left: Option<SystemTime>,
    pub swap: Option<Swap>,
    /// The last deploy's label, and when the invocation that sent it began.
    pub deployed: Option<(String, SystemTime)>,
    /// When each label that fails was last sent.
    pub tried: BTreeMap<String, SystemTime>,
    /// The last settings that it was sent, and when the invocation that sent them began.
    pub configured: Option<(Value, SystemTime)>,
    /// What it held before those, and what they were to make of that.
    pub last_settings: Option<[Values; 2]>,
    /// When it was last sent a version or settings that were no way back.
    pub moved_on: Option<SystemTime>,
    /// When it was sent new settings, if it has been sent nothing since.
    pub begun: Option<SystemTime>,
    pub revisions: BTreeSet<u32>,
    /// When the invocation began that last sent it each of those.
    pub revised: BTreeMap<u32, SystemTime>,
    /// The same for each variable.
    pub variables_sent: BTreeMap<String, SystemTime>,
    pub harm: Harm,
    pub kept: Kept,
    pub travel: Travel,
    /// When its last settings were sent, if they took a turn in a wave.
    pub taking: Option<SystemTime>,
    pub reached: Reached,
}

impl Past {
    fn look(&mut self, env: &Environment, serves: bool, now: SystemTime) {
        let revision = number(env.variable("REVISION"));
        if let Some(label) = env.label.as_ref().filter(|it| !self.ran.contains_key(*it)) {
            self.ran.insert(label.clone(), now);
        }
        let label = if serves { env.label.as_ref() } else { None };
        if label != self.serves.as_ref() {
            self.serves = label.cloned();
            self.serves_since = label.map(|_| now);
            if let Some(label) = label {
                self.served.entry(label.clone()).or_insert(now);
            }
        }
        self.had.extend(revision);
        if serves {
            self.served_revisions.extend(revision);
        }
        let is_outside = env.variable("REVISION") == Some(OUTSIDE);
        if is_outside && !self.holds_outside_value {
            self.reconfigured = Some(now);
        }
        self.holds_outside_value = is_outside;
        self.kept.look(env, now);
        self.travel.look(env, serves, now);
    }

    pub fn last_sent(&self) -> Option<SystemTime> {
        self.sent.last().copied()
    }

    pub fn last_revised(&self) -> Option<SystemTime> {
        self.revised.values().max().copied()
    }

    /// A change that is sent to it now.
    pub fn change(&self, at: SystemTime) -> Change {
        Change { at, was_ill: self.ill_since.is_some() }
    }

    /// Whether it had a mishap between the last change that we sent before `time`, and `time`.
    pub fn had_mishap_before(&self, time: SystemTime) -> bool {
        let sent = self.sent.iter().rfind(|sent| **sent < time);
        self.mishaps.iter().any(|at| Some(at) >= sent && *at <= time)
    }
}

/// The latest request that an environment was sent.
#[derive(Clone, Copy, Default)]
pub(super) struct Reached {
    pub requests: usize,
    /// An entry's rule, and the place in the order of uploads that was reached under it.
    pub upload: Option<(u32, usize)>,
}

impl Checker {
    pub fn on_outside(&mut self, sandbox: &Sandbox, name: &str, what: Outside) {
        let now = Some(sandbox.now());
        self.tell(sandbox.now(), format!("from outside, on {name}: {what:?}"));
        self.look_at_environments(sandbox);
        if let (Outside::Order(Order::Retry), Some(entry)) = (&what, self.current().entry_of(name))
        {
            self.retries.insert(entry.name, sandbox.now());
        }
        let Some(env) = sandbox.eb().environment(name) else { return };
        let has_revision = env.variable("REVISION").is_some();
        let past = self.pasts.entry(env.id).or_default();
        if !matches!(what, Outside::Order(_)) {
            past.disturbed = now;
        }
        self.coverage.add(match what {
            Outside::Deploy(label) => {
                past.outside_labels.insert(label.clone());
                past.outside_label = Some(label);
                past.outside_deploy = now;
                past.drifts += 1;
                Seen::OutsideDeploy
            }
            Outside::Settings => {
                past.outside_settings = now;
                past.drifts += 1;
                let kept = if has_revision { past.revisions.clone() } else { BTreeSet::new() };
                past.revisions_before_edit.get_or_insert(kept);
                Seen::OutsideSettings
            }
            Outside::Swap => {
                past.outside_swap = now;
                Seen::OutsideSwap
            }
            Outside::Order(order) => {
                if order != Order::Stop {
                    past.order = now;
                }
                match order {
                    Order::Deploy => past.held = now,
                    Order::Rollback => (past.held, past.rolled_back) = (now, now),
                    Order::Revert => past.revert_asked = now,
                    Order::Retry => (past.retried, past.drifts) = (now, 0),
                    Order::Resume | Order::Restart | Order::Stop => {}
                }
                Seen::Order
            }
            Outside::Termination => Seen::Termination,
            Outside::Illness => Seen::Illness,
            Outside::Platform => Seen::ManagedUpdate,
            Outside::Move => {
                past.travel.outside = now;
                self.branches.is_tried = true;
                Seen::OutsideMove
            }
        });
    }

    /// Runs whenever beanpole could be looking too.
    pub(super) fn look_at_environments(&mut self, sandbox: &Sandbox) {
        let now = sandbox.now();
        let envs = sandbox.eb().environments();
        for (at, env) in envs.iter().enumerate() {
            let is_replaced = envs[at + 1..].iter().any(|later| later.name == env.name);
            let entry = self.requests.first().and_then(|(_, it)| it.entry_of(&env.name));
            let serves = entry.filter(|it| it.is_served_by(env) && !is_replaced).map(|it| it.name);
            let past = self.pasts.entry(env.id.clone()).or_default();
            past.look(env, serves.is_some(), now);
            if let Some((entry, label)) = serves.zip(env.label.as_ref()) {
                let service = self.service.entry(entry).or_default();
                if service.last().is_none_or(|(_, last)| last != label) {
                    service.push((now, label.clone()));
                }
            }
            self.look_at_health(sandbox, env, serves);
        }
    }

    /// When someone else last deployed to an environment, if that was at this time or later.
    pub fn outside_deploy_since(&self, env: &Environment, time: SystemTime) -> Option<SystemTime> {
        self.pasts.get(&env.id)?.outside_deploy.filter(|at| *at >= time)
    }

    /// Whether it runs the version of that deploy, and did not before.
    pub fn runs_outside_deploy(&self, env: &Environment) -> bool {
        let past = &self.pasts[&env.id];
        past.outside_label == env.label && past.serves_since >= past.outside_deploy
    }

    pub(super) fn note_settings_read(&mut self, sandbox: &Sandbox, call: &Call) {
        if let Some(env) = call.param("EnvironmentName").and_then(|it| sandbox.eb().environment(it))
        {
            self.pasts.entry(env.id).or_default().first_read.get_or_insert(call.time);
        }
    }

    pub(super) fn note_denial(&mut self, sandbox: &Sandbox, call: &Call) {
        let params = call.params.to_string();
        for env in sandbox.eb().environments() {
            if params.contains(&env.name) || params.contains(&env.id) {
                let past = self.pasts.entry(env.id).or_default();
                past.denied = Some(call.time);
                past.mishaps.push(call.time);
            }
        }
    }

    /// Notes an update or a restart of ours, once it has been judged.
    pub(super) fn note_sent(&mut self, env: &Environment, call: &Call) {
        self.updates += 1;
        let past = self.pasts.get_mut(&env.id).unwrap();
        past.sent.push(call.time);
        if call.params["OptionSettings"].is_null() && call.params["OptionsToRemove"].is_null() {
            past.fetched_secrets = Some(call.time);
        }
        past.begun = past.begun.filter(|at| *at == call.time);
        if call.operation != "RestartAppServer" {
            self.void_checks(env, call.time);
        }
    }
}
