//! Once faults have stopped, the world comes to be what the history last asked for.

use std::{collections::BTreeSet, time::SystemTime};

use beanpole::sandbox::{Environment, Health, Sandbox, Status};

use super::{Bundle, Checker, Invariant, harm::Change, past::Past, swaps::SWAP};
use crate::simulation::{
    coverage::Seen,
    requests::{APP, Entry, File, KEPT, MANAGED, Quality, Requests, Source, number},
};

impl Checker {
    pub fn judge_outcome(&mut self, sandbox: &Sandbox) {
        self.look_at_environments(sandbox);
        let mut faults = Vec::new();
        for (_, bundle) in &self.uploads {
            if self.is_awaited(sandbox, bundle) {
                faults.push(format!("an upload of {} never became a version", bundle.name));
            }
        }
        for env in sandbox.eb().environments().iter().filter(|env| is_ready(env)) {
            if let Some(label) = env.label.as_ref().filter(|l| self.labels[*l].deleted.is_some()) {
                faults.push(format!("{} runs {label}, which was not restored", env.name));
            }
        }
        let requests = self.current().clone();
        let steered = requests.entries.iter().filter(|it| requests.steering(it.sides[0]).is_some());
        for entry in steered.filter(|_| requests.manifest == File::Valid) {
            let sides = entry.sides.iter().filter_map(|side| sandbox.eb().environment(side));
            for env in sides.filter(is_ready) {
                self.judge_harm(sandbox, &env);
                self.judge_failed_checks(sandbox, &env);
            }
            self.judge_offer_outcome(sandbox, entry);
            self.judge_import_outcome(sandbox, entry);
            faults.extend(self.judge_entry(sandbox, entry).err());
        }
        self.judge_group_outcome(sandbox);
        sandbox.linked().iter().for_each(|source| self.judge_source_outcome(source));
        faults.into_iter().for_each(|why| self.fail(Invariant::Converges, why));
    }

    /// Each environment that takes changes has the template's latest revision, or a value of its own.
    pub fn judge_wave(&mut self, sandbox: &Sandbox) {
        let requests = self.current().clone();
        for env in sandbox.eb().environments().into_iter().filter(is_ready) {
            let is_free = requests.steering(&env.name).is_some_and(|entry| {
                entry.hold.is_none()
                    && entry.bound
                    && !entry.overrides
                    && self.settings_flow(sandbox, entry)
            });
            if is_free && number(env.variable("REVISION")) != Some(requests.template.revision) {
                self.fail(Invariant::NoneMissed, format!("{} lacks the last edit", env.name));
            } else if is_free {
                self.coverage.add(Seen::ReachedWithNoResync);
            }
        }
    }

    /// Whether an upload is no version yet. One that a fault kept unread may give way to the next
    /// upload to its key, if a person is told.
    pub(super) fn is_awaited(&self, sandbox: &Sandbox, bundle: &Bundle) -> bool {
        let key = format!("{APP}/{}.zip", bundle.name);
        let gave_way = || {
            let is_last = self
                .uploads
                .iter()
                .rfind(|(_, it)| it.name == bundle.name)
                .is_some_and(|(_, it)| it == bundle);
            let tells = |item: &serde_json::Value| {
                item["data"]["event"] == "Version Rejected" && item["data"]["key"] == key
            };
            !is_last && sandbox.items().iter().any(tells)
        };
        !self.labels.values().any(|known| known.upload.as_ref() == Some(bundle)) && !gave_way()
    }

    fn judge_entry(&mut self, sandbox: &Sandbox, entry: &Entry) -> Result<(), String> {
        let sides: Vec<_> =
            entry.sides.iter().filter_map(|s| sandbox.eb().environment(s)).collect();
        if !sides.iter().all(is_ready) || self.is_hold_refused(entry) {
            return Ok(());
        }
        let flowing = self.settings_flow(sandbox, entry);
        let request = self.requested_version(sandbox, entry);
        let Some(env) = sides.iter().find(|side| entry.is_served_by(side)) else {
            let is_free = flowing
                && self.group_agrees(entry, |it| {
                    self.is_free(sandbox, it) && !self.is_between_branches(sandbox, it)
                });
            let due =
                entry.create && entry.bound && sides.is_empty() && is_free && request.is_some();
            return if due { Err(format!("{} was never launched", entry.name)) } else { Ok(()) };
        };
        self.judge_alerts(sandbox, entry, env);
        if self.judge_rejected_outcome(sandbox, entry, env) {
            return Ok(());
        }
        let past = self.pasts[&env.id].clone();
        let paired = entry.is_pair();
        let stuck = self.is_stuck(sandbox, entry);
        let blamed: BTreeSet<_> =
            sides.iter().flat_map(|side| self.pasts[&side.id].blamed.clone()).collect();
        // What was changed from outside stands, unless it is repaired or the request is newer.
        let swapped = past.outside_swap.map(|at| at + SWAP + self.switches.stale_ready);
        let stands = |outside: Option<SystemTime>, requested: SystemTime| {
            let is_repaired = entry.repair && past.drifts < 3;
            (outside >= Some(requested) && !is_repaired) || swapped >= Some(requested)
        };

        self.judge_branch_outcome(sandbox, entry, env)?;
        self.judge_upkeep(sandbox, entry, env)?;
        if !stuck {
            self.judge_held_outcome(sandbox, entry, env);
        }
        let template = self.current().template;
        if flowing && !stuck && entry.hold.is_none() && entry.bound {
            let edited =
                self.requests.iter().find(|(_, w)| w.template.revision == template.revision);
            let held = MANAGED.map(|name| number(env.variable(name)));
            let wanted = [
                Some(template.revision),
                entry.own,
                template.extra.then_some(0),
                self.current().layered.then_some(0),
            ];
            // A value that it held when it left the manifest is no longer ours to remove.
            let is_left = |name: &str| {
                let sent = past.variables_sent.get(name).copied();
                let since = sent.unwrap_or(self.first_managed());
                self.was_let_go_since(&env.name, since)
                    || (name != "OWN" && self.was_unbound_since(&env.name, since))
            };
            // Nor need one be that it held from the start, if the files dropped it before the binding.
            let is_spare = |name: &str| is_left(name) || !past.variables_sent.contains_key(name);
            // Bound again without `takeover`, it keeps what it holds of the template's options.
            let is_rebound = |name| entry.overrides && is_left(name);
            // So does one that was edited before any binding stood: a rollback undoes the first.
            let came_first = entry.overrides
                && past.revisions_before_edit.as_ref().is_some_and(|sent| {
                    sent.iter().all(|it| self.blamed.contains(it) || !self.ran_well.contains(it))
                });
            // Someone else's swap answers all the settings that were asked for before it.
            let is_same = |requests: &Requests| {
                requests.template == template
                    && requests.layered == self.current().layered
                    && requests
                        .entries
                        .iter()
                        .any(|it| it.name == entry.name && it.own == entry.own)
            };
            let asked = self.requests.iter().find(|(_, requests)| is_same(requests));
            let is_answered = swapped >= asked.map(|(at, _)| *at);
            let excused = [
                stands(past.outside_settings, edited.unwrap().0)
                    || is_rebound("REVISION")
                    || came_first,
                wanted[1].is_none() && is_left("OWN"),
                (wanted[2].is_none() && is_spare("EXTRA"))
                    || env.variable("EXTRA") == Some(KEPT)
                    || is_rebound("EXTRA"),
                wanted[3].is_none() && is_spare("BASE"),
            ];
            if !is_answered && (0..MANAGED.len()).any(|at| held[at] != wanted[at] && !excused[at]) {
                return Err(format!("{} holds {held:?} in place of {wanted:?}", env.name));
            }
            self.coverage.add(Seen::ConvergedOnSettings);
        }

        if !paired && self.current().template.file == File::Valid {
            self.judge_recovery(env)?;
        }
        let Some((label, since)) = request else {
            let is_due = entry.source == Source::Import && !entry.manual && flowing;
            return if is_due && self.is_free(sandbox, entry) {
                self.judge_copy(sandbox)
            } else {
                Ok(())
            };
        };
        // A change of settings takes someone else's version along to the other side.
        let runs_theirs = |past: &&Past| past.outside_label == env.label;
        let theirs = sides.iter().map(|side| &self.pasts[&side.id]).filter(runs_theirs);
        let deployed = theirs.filter_map(|past| past.outside_deploy).max().max(past.outside_deploy);
        if self.labels[&label].quality() != Quality::Good || stands(deployed, since) {
            return Ok(());
        }
        // What an operator's rollback left stays out, unless it is what is held.
        let is_left = entry.hold.is_none()
            && sides.iter().any(|side| {
                let past = &self.pasts[&side.id];
                let was_sent = past.ran.contains_key(&label)
                    || past.deployed.as_ref().is_some_and(|it| it.0 == label)
                    || self.requests.iter().any(|(_, it)| {
                        it.entry_of(&side.name).unwrap().hold.as_ref() == Some(&label)
                    });
                // A rollback to the version that runs has left one that was about to be sent.
                past.rolled_back > past.retried
                    && (was_sent || past.rolled_back_in_place > Some(since))
            });
        // `GoodStays` judges whether a failure had a cause.
        let has_failed = self.events.iter().any(|told| {
            told.is_failure_of(&label, entry)
                && Some(told.time) > past.retried.max(entry.hold.as_ref().and(past.held))
        });
        let may_have_moved = !entry.or_hold.is_empty() && !entry.is_group_hold;
        if is_left || has_failed || may_have_moved || !self.group_flows(sandbox, entry, &label) {
            return Ok(());
        }
        if stuck
            || blamed.contains(&label)
            || self.have_held_settings_failed(entry)
            || !(flowing || entry.hold.is_some())
        {
            return Ok(());
        }
        self.coverage.add(Seen::ConvergedOnVersion);
        if entry.source == Source::Import && entry.hold.is_none() {
            self.coverage.add(Seen::ConvergedOnImport);
        }
        if paired && (past.disturbed.is_some() || !blamed.is_empty()) {
            self.coverage.add(Seen::ConvergedOnDisturbedPair);
        }
        match env.label.as_ref() == Some(&label) {
            true => Ok(()),
            false => Err(format!("{} runs {:?} in place of {label}", env.name, env.label)),
        }
    }

    /// An environment that was healthy until it was sent a bad version is rid of it again.
    fn judge_recovery(&mut self, env: &Environment) -> Result<(), String> {
        let past = &self.pasts[&env.id];
        let is_bad = |label: &String| !self.labels[label].quality().may_pass();
        let Some(Change { at, was_ill }) = past.harm.deployed else { return Ok(()) };
        let simple = past.disturbed.max(past.held).max(past.denied) < Some(at)
            && !(was_ill && past.disturbed.max(past.denied).is_some())
            && self.entry_of(&env.name).hold.is_none()
            && past.ran.contains_key("v0")
            && past.blamed.iter().all(is_bad)
            && !self.was_let_go_since(&env.name, at);
        if !simple || (past.blamed.is_empty() && past.tried.is_empty()) {
            return Ok(());
        }
        self.coverage.add(Seen::RecoveredFromBadVersion);
        match env
            .instances
            .iter()
            .filter_map(|instance| instance.label.as_ref())
            // A rollback may lead to what someone else had deployed, which is not ours to judge.
            .find(|l| is_bad(l) && past.outside_label.as_ref() != Some(*l))
        {
            Some(bad) => Err(format!("{} was left on {bad}, which is bad", env.name)),
            None => Ok(()),
        }
    }

    /// Whether someone else has registered a version during the history, which may be the newest.
    fn has_foreign_version(&self) -> bool {
        self.labels
            .iter()
            .any(|(it, known)| known.upload.is_none() && it.starts_with('v') && it != "v0")
    }

    /// The version that the entry asks for and can have, and when it first asked.
    pub(super) fn requested_version(
        &self,
        sandbox: &Sandbox,
        entry: &Entry,
    ) -> Option<(String, SystemTime)> {
        let first_asked = |asks: &dyn Fn(&Entry) -> bool| {
            let asked = |e: &Entry| e.name == entry.name && asks(e);
            self.requests.iter().find(|(_, requests)| requests.entries.iter().any(asked)).unwrap().0
        };
        let (label, since) = match (&entry.hold, &entry.source) {
            (Some(label), _) => (label.clone(), first_asked(&|e| e.hold == entry.hold)),
            (None, Source::Pin(label)) => {
                (label.clone(), first_asked(&|e| e.source == entry.source))
            }
            (None, Source::Follow) => {
                let (at, newest) = self.uploads.iter().rfind(|(_, bundle)| bundle.is_followed())?;
                let mut labels = self.labels.iter();
                let (label, known) = labels.find(|(_, k)| k.upload.as_ref() == Some(newest))?;
                // `follow` passes over a version that was deleted since it was uploaded.
                (known.last_deleted < Some(*at)).then(|| (label.clone(), *at))?
            }
            (None, Source::Promote) => {
                let source = self.current().entries[0].serving(sandbox)?;
                let label = source.label.clone().filter(|_| source.health == Health::Green)?;
                let past = &self.pasts[&source.id];
                let agrees = |other: &Entry| {
                    other.serving(sandbox).is_some_and(|env| {
                        let past = &self.pasts[&env.id];
                        is_ready(&env)
                            && env.health == Health::Green
                            && env.instances.iter().all(|instance| instance.label == source.label)
                            && env.label == source.label
                            && other
                                .environments(sandbox)
                                .iter()
                                .all(|side| !self.pasts[&side.id].blamed.contains(&label))
                            && past.rolled_back <= past.retried
                    })
                };
                // It is promoted unless that would go backwards, which the newest upload cannot.
                let bundle = self.labels[&label].upload.as_ref()?;
                let is_newest = if self.upstream.uploads.is_empty() {
                    self.uploads.last().is_some_and(|(_, last)| last == bundle)
                } else {
                    self.is_newest(bundle) && !self.upstream.has_doubted(Some(bundle))
                };
                let sources = self.current().sources(entry);
                let proven = is_newest
                    && !self.has_foreign_version()
                    && !past.blamed.contains(&label)
                    && sources.iter().all(|it| agrees(it) && self.group_agrees(it, agrees))
                    && !sources.iter().any(|it| self.is_unchecked(sandbox, it, &label))
                    && source.instances.iter().all(|instance| instance.label == source.label)
                    && self.is_still_approved(entry, &label);
                let sides = self.current().entries[0].environments(sandbox);
                let ran = sides.iter().filter_map(|side| self.pasts[&side.id].ran.get(&label));
                (label.clone(), *ran.min().filter(|_| proven)?)
            }
            (None, Source::Import) => {
                let (bundle, at) = self.offered_version(sandbox)?;
                let mut labels = self.labels.iter();
                let (label, _) = labels.find(|(_, k)| k.upload.as_ref() == Some(bundle))?;
                let is_due = self.is_still_approved(entry, label) && !self.has_foreign_version();
                is_due.then(|| (label.clone(), at))?
            }
            (None, Source::None) => return None,
        };
        let known = &self.labels[&label];
        let restorable = known.upload.is_some() && known.has_bundle(sandbox);
        ((known.deleted.is_none() || restorable) && !self.is_rejected(&label))
            .then_some((label, since))
    }
}

pub(super) fn is_ready(env: &Environment) -> bool {
    env.application == APP && env.status == Status::Ready
}
