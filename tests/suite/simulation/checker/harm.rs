//! Harm does not spread, is taken back, and stays only if a person was told why.

use std::{
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use beanpole::sandbox::{Call, Environment, Sandbox, Status};
use serde_json::Value;

use super::{Checker, Invariant, Looks};
use crate::simulation::{
    coverage::Seen,
    requests::{File, Quality, number},
};

/// What we have done to one environment that could have harmed it.
#[derive(Clone, Default)]
pub(super) struct Harm {
    /// When it was last sent a version, and a revision of the template. A launch has no way back.
    pub deployed: Option<SystemTime>,
    revised: Option<SystemTime>,
    /// Each variable that we have changed, with the value that it had before.
    earlier: BTreeSet<(String, Option<String>)>,
    /// When it was sent a rollback of settings, if that was the last of them.
    reverted: Option<SystemTime>,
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

/// Each line of an environment's history from this time on: its time, its event and its message.
fn told(sandbox: &Sandbox, name: &str, since: SystemTime) -> Vec<(SystemTime, String, String)> {
    let items = sandbox.items().into_iter().filter(|it| it["pk"] == format!("HISTORY#shop/{name}"));
    let lines = items.map(|item| {
        let text = |key: &str| item["data"][key].as_str().unwrap().to_owned();
        let time = text("time").parse::<jiff::Timestamp>().unwrap();
        (SystemTime::UNIX_EPOCH + time.as_duration().unsigned_abs(), text("event"), text("message"))
    });
    lines.filter(|(time, ..)| *time >= since).collect()
}

impl Checker {
    /// Whether the manifest may have been broken, under which the last good one allows rollbacks.
    pub(super) fn goes_back_while_broken(&mut self, looks: Looks) -> bool {
        let broken = self.requests_since(looks.began).any(|(_, it)| it.manifest == File::Broken);
        broken.then(|| self.coverage.add(Seen::WayBackUnderBrokenManifest)).is_some()
    }

    pub(super) fn note_earlier_values(&mut self, env: &Environment, call: &Call) {
        let harm = &mut self.pasts.get_mut(&env.id).unwrap().harm;
        for (name, _) in changes(call) {
            harm.revised = if name == "REVISION" { Some(call.time) } else { harm.revised };
            harm.earlier.insert((name.clone(), env.variable(&name).map(Into::into)));
        }
        harm.reverted = None;
    }

    /// A rollback of settings has a cause, is sent once, and only undoes what we did.
    pub(super) fn on_revert(&mut self, env: &Environment, call: &Call) {
        self.coverage.add(Seen::Revert);
        let is_automatic = self.current().reverts;
        let past = self.pasts.get_mut(&env.id).unwrap();
        let has_cause = past.order.is_some()
            || (is_automatic && (!past.blamed.is_empty() || past.outside_changes > 0));
        self.blamed.extend(past.revisions.last().filter(|_| past.order.is_none()));
        let is_again = past.harm.reverted.replace(call.time).is_some() && past.order.is_none();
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
            let is_known = |(at, event, _): &(SystemTime, String, String)| {
                event == "Rollout Failed" && *at + Duration::from_secs(30) < looks.began
            };
            first.count() > 0
                && sandbox.eb().is_ill(other)
                && other.status != Status::Terminated
                && past.outside_changes == 0
                && past.harm.deployed.is_none()
                && !self.was_let_go(&other.name)
                && told(sandbox, &other.name, SystemTime::UNIX_EPOCH).iter().any(is_known)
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

    /// An environment that still has a version or a revision of ours that harms it has a line in its
    /// history that says why.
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
        let since = by_settings.and(past.harm.revised).or(by_version.and(past.harm.deployed));
        let since = since.or(self.harmful_platform_since(env));
        let is_ours = past.outside_deploy.is_none() && !self.was_let_go(&env.name);
        let Some(since) = since.filter(|_| is_ours) else { return };
        let explains = |(_, event, message): &(SystemTime, String, String)| match event.as_str() {
            "Rollback Failed" | "Rollout Unproven" => true,
            "Rollout Failed" => message.contains(" stay"),
            _ => false,
        };
        match told(sandbox, &env.name, since).iter().any(explains) {
            true => self.coverage.add(Seen::ToldWhyHarmStays),
            false => self.fail(Invariant::NotLeftHarmed, format!("{} was left Red", env.name)),
        }
    }

    /// Whether the template may be waiting for proof from an environment that cannot give it.
    pub(super) fn lacks_proof(&self, sandbox: &Sandbox) -> bool {
        let requests = self.current();
        let sides = requests.entries.iter().flat_map(|entry| &entry.sides);
        sides.filter_map(|side| sandbox.eb().environment(side)).any(|env| {
            let past = &self.pasts[&env.id];
            let is_suspect = past.outside_changes > 0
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
