//! Harm does not spread, is taken back, and stays only if there is no way back.

use std::{
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use beanpole::sandbox::{Call, Environment, Sandbox, Status};
use serde_json::Value;

use super::{Checker, Invariant, Looks, branches::branch, past::Past, releases::Values};
use crate::simulation::{
    coverage::Seen,
    requests::{File, Quality, number},
};

/// What we have done to one environment that could have harmed it.
#[derive(Clone, Default)]
pub(super) struct Harm {
    /// When it was last sent a version, and a revision of the template. A launch has no way back.
    pub deployed: Option<Change>,
    pub revised: Option<Change>,
    /// Each variable that we have changed, with the value that it had before.
    earlier: BTreeSet<(String, Option<String>)>,
    /// When it was sent a rollback of settings, if that was the last of them.
    pub reverted: Option<SystemTime>,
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
pub(super) fn changes(call: &Call) -> impl Iterator<Item = (String, Option<String>)> {
    let lists = ["OptionSettings", "OptionsToRemove"].map(|list| call.params[list].as_array());
    let text = |value: &Value| value.as_str().map(String::from);
    lists
        .into_iter()
        .flatten()
        .flatten()
        .map(move |it| (text(&it["OptionName"]).unwrap(), text(&it["Value"])))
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
    pub(super) fn on_revert(
        &mut self,
        sandbox: &Sandbox,
        env: &Environment,
        call: &Call,
        looks: Looks,
    ) {
        self.coverage.add(Seen::Revert);
        let is_automatic = self.current().reverts;
        let past = self.pasts.get_mut(&env.id).unwrap();
        let configured = past.configured.as_ref().map(|(_, began)| *began);
        // A command is answered by one rollback, which may wait for a change that was on its way.
        let is_asked = past.revert_asked.is_some() && past.revert_asked > past.harm.answered;
        // The settings of a hold go back with its version.
        let version_failed = past.tried.values().max().copied().filter(|_| past.held.is_some());
        let harm = past.mishaps.last().copied().max(version_failed);
        let has_cause = is_asked || (is_automatic && harm >= configured);
        if is_asked {
            past.harm.answered = Some(looks.began);
        } else {
            self.blamed.extend(past.revisions.last());
        }
        let is_again = past.harm.reverted.replace(call.time).is_some() && !is_asked;
        let is_ours = changes(call).all(|change| past.harm.earlier.contains(&change));
        if let Some(asked) = past.revert_asked.filter(|_| is_asked)
            && self.entry_of(&env.name).serving(sandbox).is_some_and(|it| it.id == env.id)
        {
            self.on_revert_by_hand(&env.name, [Values::of(env), Values::after(env, call)], asked);
        }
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
            let recovered = self.last_told(&other.name, &["Rollback Succeeded"], Some("settings"));
            let is_ill_anew = recovered > Some(revised) && past.disturbed > recovered;
            first.count() > 0
                && !is_ill_anew
                && sandbox.eb().is_ill(other)
                && other.status != Status::Terminated
                && past.retried < Some(revised)
                // One that no longer has the template can give no proof.
                && !self.was_unbound_since(&other.name, looks.began)
                && self
                    .told(&other.name, &["Rollout Failed"], Some("settings"))
                    .any(|at| is_known(&at))
        };
        let envs = sandbox.eb().environments();
        let Some(harmed) = envs.iter().find(|other| is_harmed(other)) else { return };
        let is_suspect = self.entry_of(&env.name).environments(sandbox).iter().any(|side| {
            let past = &self.pasts[&side.id];
            !past.blamed.is_empty()
                || past.revert_asked > past.retried
                || past.revisions.last().is_some_and(|last| !self.ran_well.contains(last))
                || side.id == harmed.id
        });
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
        let entry = self.entry_of(&env.name).clone();
        let shows_in_watch = |quality| match quality {
            Quality::Sickens | Quality::ErrsAndStays => true,
            Quality::SickensUnderTraffic => {
                entry.watch > 0 && sandbox.eb().is_ill(env) && entry.is_served_by(env)
            }
            _ => false,
        };
        let sickens = |revision: &u32| shows_in_watch(self.revision_quality(*revision));
        let revision = number(env.variable("REVISION"));
        let by_settings = past.revisions.last().filter(|it| Some(**it) == revision && sickens(it));
        let by_version = past.deployed.as_ref().filter(|(label, _)| {
            env.label.as_ref() == Some(label) && shows_in_watch(self.quality(label))
        });
        let harms = [
            (by_settings.and(past.harm.revised), self.current().reverts),
            (by_version.and(past.harm.deployed), self.has_earlier_version(past)),
            (self.harmful_platform(env), true),
            (self.harmful_branch(sandbox, env), true),
        ];
        let is_idle = !entry.is_served_by(env);
        let partner = self.partner(sandbox, env).map(|other| self.pasts[&other.id].clone());
        let past = past.clone();
        for (change, can_go_back) in harms {
            let Some(Change { at, was_ill }) = change else { continue };
            // The harm is no longer ours after someone else's deploy, or once the entry was let go.
            if past.outside_deploy.max(past.outside_swap) > Some(at)
                || self.was_let_go_since(&env.name, at)
            {
                continue;
            }
            // A swap back needs a healthy old side, and is given up after an hour of suspension.
            let cannot_swap = partner.as_ref().is_some_and(|old| {
                let mut entries =
                    self.requests_since(at).filter_map(|(_, it)| it.entry_of(&env.name));
                old.ill_since.is_some()
                    || old.last_ill > Some(at)
                    || old.disturbed.max(old.denied) > Some(at)
                    || entries.any(|it| it.suspend || it.suspended)
            });
            let may_stay = !can_go_back
                || was_ill
                || is_idle
                || cannot_swap
                || entry.hold.is_some()
                || past.disturbed.max(past.held).max(past.denied) > Some(at);
            let mut endings = vec!["Rollout Failed", "Rollout Unproven", "Rollback Failed"];
            // A part of a move that has paused is not judged.
            if is_idle && entry.branch.is_some_and(|asked| branch(env) != asked) {
                endings.push("Rollout Superseded");
            }
            let is_told = [&env.name, entry.name]
                .iter()
                .any(|it| self.last_told(it, &endings, None) >= Some(at));
            if may_stay && is_told {
                self.coverage.add(Seen::HarmMustStay);
            } else {
                let why = format!(
                    "{} was left Red: may stay {may_stay}, told {is_told}, {:?}",
                    env.name,
                    revision.map(|it| self.revision_quality(it))
                );
                self.fail(Invariant::NotLeftHarmed, why);
            }
        }
    }

    /// Whether an environment has run a version that it could go back to.
    pub(super) fn has_earlier_version(&self, past: &Past) -> bool {
        past.ran.keys().any(|label| {
            let known = &self.labels[label];
            known.quality() == Quality::Good
                && known.deleted.is_none()
                && !past.blamed.contains(label)
                && !self.is_rejected(label)
        })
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
            let entry = self.entry_of(&env.name);
            let is_free = entry.bound
                && self.is_free(sandbox, entry)
                && !self.is_stuck(sandbox, entry)
                && !self.is_answered_by_a_swap(sandbox, entry);
            requests.entries.len() > 1 && is_suspect && (!is_free || sandbox.eb().is_ill(&env))
        })
    }
}
