//! Harm does not spread, is taken back, and stays only if there is no way back.

use std::{
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use beanpole::sandbox::{Call, Environment, Sandbox, Status};
use serde_json::Value;

use super::{Checker, Invariant, Looks, time_of};
use crate::simulation::{
    coverage::Seen,
    requests::{File, PREFIX, Quality, number},
};

/// What we have done to one environment that could have harmed it.
#[derive(Clone, Default)]
pub(super) struct Harm {
    /// When it was last sent a version, and a revision of the template. A launch has no way back.
    pub deployed: Option<Change>,
    revised: Option<Change>,
    /// Each variable that we have changed, with the value that it had before.
    earlier: BTreeSet<(String, Option<String>)>,
    /// When it was sent a rollback of settings, if that was the last of them.
    reverted: Option<SystemTime>,
    /// When the last invocation began that sent one for an operator.
    answered: Option<SystemTime>,
}

/// A change that we sent.
#[derive(Clone, Copy)]
pub(super) struct Change {
    pub at: SystemTime,
    /// Whether the environment was ill before it, so that it is not to blame.
    pub was_ill: bool,
}

/// Each variable that an update names, with its new value.
fn changes(call: &Call) -> impl Iterator<Item = (String, Option<String>)> {
    let lists = ["OptionSettings", "OptionsToRemove"].map(|list| call.params[list].as_array());
    let text = |value: &Value| value.as_str().map(String::from);
    lists
        .into_iter()
        .flatten()
        .flatten()
        .map(move |it| (text(&it["OptionName"]).unwrap(), text(&it["Value"])))
}

/// When the environment's history tells of one of these events, about this kind of change or any.
pub(super) fn told(
    sandbox: &Sandbox,
    name: &str,
    events: &[&str],
    change: Option<&str>,
) -> Vec<SystemTime> {
    let items = sandbox.items().into_iter().filter(|it| it["pk"] == format!("HISTORY#shop/{name}"));
    let lines = items.map(|mut item| item["data"].take()).filter(|line| {
        events.iter().any(|event| line["event"] == *event)
            && change.is_none_or(|it| line["change"] == it)
    });
    lines.map(|line| time_of(&line)).collect()
}

impl Checker {
    /// Whether the manifest may have been broken, under which the last good one allows rollbacks.
    pub(super) fn goes_back_while_broken(&mut self, looks: Looks) -> bool {
        let broken = self.requests_since(looks.began).any(|(_, it)| it.manifest == File::Broken);
        broken.then(|| self.coverage.add(Seen::WayBackUnderBrokenManifest)).is_some()
    }

    pub(super) fn note_earlier_values(&mut self, env: &Environment, call: &Call) {
        let past = self.pasts.get_mut(&env.id).unwrap();
        let (change, harm) = (past.change(call.time), &mut past.harm);
        for (name, _) in changes(call) {
            harm.revised = if name == "REVISION" { Some(change) } else { harm.revised };
            harm.earlier.insert((name.clone(), env.variable(&name).map(Into::into)));
        }
        harm.reverted = None;
    }

    /// A rollback of settings has a cause, is sent once, and only undoes what we did.
    pub(super) fn on_revert(&mut self, env: &Environment, call: &Call, looks: Looks) {
        self.coverage.add(Seen::Revert);
        let is_automatic = self.current().reverts;
        let past = self.pasts.get_mut(&env.id).unwrap();
        let configured = past.configured.as_ref().map(|(_, began)| *began);
        // A command is answered by one rollback, which may wait for a change that was on its way.
        let is_asked = past.revert_asked.is_some() && past.revert_asked > past.harm.answered;
        let has_cause = is_asked || (is_automatic && past.mishaps.last().copied() >= configured);
        if is_asked {
            past.harm.answered = Some(looks.began);
        } else {
            self.blamed.extend(past.revisions.last());
        }
        let is_again = past.harm.reverted.replace(call.time).is_some() && !is_asked;
        let is_ours = changes(call).all(|change| past.harm.earlier.contains(&change));
        if !has_cause || is_again || !is_ours {
            let why = format!("cause {has_cause}, again {is_again}, ours {is_ours}");
            self.fail(
                Invariant::TakesBackOurs,
                format!("{} was sent {}: {why}", env.name, call.params),
            );
        }
    }

    /// Once a template's change is known to have harmed one environment, a revision that has run
    /// well nowhere goes to no environment that it has not harmed.
    pub(super) fn check_proof(
        &mut self,
        sandbox: &Sandbox,
        env: &Environment,
        revision: u32,
        looks: Looks,
    ) {
        let is_harmed = |other: &Environment| {
            let past = &self.pasts[&other.id];
            let first = past.revisions.iter().rev().take_while(|it| !self.ran_well.contains(it));
            let Some(revised) = past.last_revised() else { return false };
            let is_known =
                |at: &SystemTime| *at > revised && *at + Duration::from_secs(30) < looks.began;
            first.count() > 0
                && sandbox.eb().is_ill(other)
                && other.status != Status::Terminated
                && past.retried < Some(revised)
                && !self.was_let_go_since(&other.name, revised)
                && told(sandbox, &other.name, &["Rollout Failed"], Some("settings"))
                    .iter()
                    .any(is_known)
        };
        let envs = sandbox.eb().environments();
        let Some(harmed) = envs.iter().find(|other| is_harmed(other)) else { return };
        let past = &self.pasts[&env.id];
        let is_suspect = !past.blamed.is_empty()
            || past.revisions.last().is_some_and(|last| !self.ran_well.contains(last))
            || self.entry_of(&env.name).sides.contains(&&*harmed.name);
        if is_suspect || self.ran_well.contains(&revision) {
            return self.coverage.add(Seen::EditAfterHarm);
        }
        let why =
            format!("{} was sent revision {revision}, while {} is harmed", env.name, harmed.name);
        self.fail(Invariant::SpreadsOnProof, why);
    }

    /// An environment that still has a version or a revision of ours that harms it has no way back,
    /// and its history tells of the failure.
    pub(super) fn judge_harm(&mut self, sandbox: &Sandbox, env: &Environment) {
        let past = &self.pasts[&env.id];
        let sickens = |revision: &u32| {
            let mut templates = self.requests.iter().map(|(_, requests)| requests.template);
            templates.any(|it| it.revision == *revision && it.quality == Quality::Sickens)
        };
        let revision = number(env.variable("REVISION"));
        let by_settings = past.revisions.last().filter(|it| Some(**it) == revision && sickens(it));
        let by_version = past.deployed.as_ref().filter(|(label, _)| {
            env.label.as_ref() == Some(label) && self.quality(label) == Quality::Sickens
        });
        let has_earlier_version = past.ran.keys().any(|label| {
            let known = &self.labels[label];
            known.quality() == Quality::Good
                && known.deleted.is_none()
                && !past.blamed.contains(label)
        });
        let harms = [
            (by_settings.and(past.harm.revised), self.current().reverts),
            (by_version.and(past.harm.deployed), has_earlier_version),
            (self.harmful_platform(env), true),
        ];
        let entry = self.entry_of(&env.name).clone();
        let is_idle = entry.sides.len() == 2 && env.cname_prefix() != Some(PREFIX);
        let past = past.clone();
        for (change, can_go_back) in harms {
            let Some(Change { at, was_ill }) = change else { continue };
            // The harm is no longer ours after someone else's deploy, or once the entry was let go.
            if past.outside_deploy > Some(at) || self.was_let_go_since(&env.name, at) {
                continue;
            }
            let may_stay = !can_go_back
                || was_ill
                || is_idle
                || entry.hold.is_some()
                || past.disturbed.max(past.held).max(past.denied) > Some(at);
            let failures = ["Rollout Failed", "Rollout Unproven", "Rollback Failed"];
            let is_told = told(sandbox, &env.name, &failures, None).iter().any(|told| *told >= at);
            if may_stay && is_told {
                self.coverage.add(Seen::HarmMustStay);
            } else {
                let why = format!("{} was left Red: may stay {may_stay}, told {is_told}", env.name);
                self.fail(Invariant::NotLeftHarmed, why);
            }
        }
    }

    /// Whether the template may be waiting for proof from an environment that cannot give it.
    pub(super) fn lacks_proof(&self, sandbox: &Sandbox) -> bool {
        let requests = self.current();
        let sides = requests.entries.iter().flat_map(|entry| &entry.sides);
        sides.filter_map(|side| sandbox.eb().environment(side)).any(|env| {
            let past = &self.pasts[&env.id];
            let is_suspect = past.disturbed.max(past.revert_asked) > past.last_revised()
                || past
                    .revisions
                    .iter()
                    .any(|it| self.blamed.contains(it) || !self.ran_well.contains(it));
            let is_free = requests.steering(&env.name).is_some_and(|it| {
                it.hold.is_none() && !it.frozen && !self.waits_for_good(sandbox, it)
            });
            requests.entries.len() > 1 && is_suspect && (!is_free || sandbox.eb().is_ill(&env))
        })
    }
}
