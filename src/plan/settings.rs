//! Bringing an environment's settings to the wish: compare, check, send, and learn.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Action, Edit, Need, Wait,
    diff::{Comparison, Diff, Digests, EditSource},
    member::Member,
    wanted::Wanted,
};
use crate::model::{
    beanstalk::{Environment, Problem},
    digest::Digest,
    manifest::{DriftPolicy, Entry},
    notice::{Kind, Notice, Subject},
    option::{Layer, OptionKey, Options, VARIABLES, Value},
    record::{Change, Failure, Memo, Rest, Sent, Standing, Trial, Wish},
    rules,
    text::list,
};

/// Which changes an environment may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    All,
    /// The side of a pair that is not taking a new wish.
    RepairsOnly,
}

impl Member<'_> {
    /// Returns where the settings stand, or `None` if an update is to be sent.
    pub fn settings(
        &mut self,
        env: &Environment,
        entry: &Entry,
        wish: Option<&Wish>,
        reach: Reach,
    ) -> Result<Option<Rest>, Need> {
        let wanted = match self.wanted(entry)? {
            Ok(wanted) => wanted,
            Err(error) => {
                self.waits.push(Wait::BrokenFile { error: error.to_string() });
                // The template may hold what the next version needs, so that waits too.
                return Ok(Some(Rest::Deferred));
            }
        };
        self.origins = wanted.options.iter().map(|(key, w)| (key.clone(), w.origin())).collect();
        let memory = &mut self.record.settings;
        if !memory.memos.values().any(|memo| matches!(memo.standing, Standing::Drifted(_))) {
            memory.repairs.expire(self.scene.now);
        }
        memory.failure.take_if(|failure| failure.wish != wanted.digest);
        memory.stops.retain(|stop| wanted.layers.values().any(|layer| layer.digest == *stop));
        let changed: BTreeSet<_> = (wanted.layers.iter())
            .filter(|(name, new)| {
                memory.layers.get(*name).is_none_or(|old| old.digest != new.digest)
            })
            .map(|(name, _)| name.as_str())
            .collect();
        let gate = self.gate(entry, &wanted, &changed);
        let deferred: &[_] = match (reach, &gate) {
            _ if self.record.owed.is_some() => {
                &[EditSource::Template, EditSource::Manifest, EditSource::Repair]
            }
            (Reach::RepairsOnly, _) => &[EditSource::Template, EditSource::Manifest],
            (Reach::All, Some(_)) => &[EditSource::Template],
            (Reach::All, None) => &[],
        };
        let inputs = self.inputs(env, entry, &wanted, deferred);
        let rest = match &self.record.settings.seen {
            Some((seen, rest)) if *seen == inputs && !self.scene.reread => *rest,
            _ => {
                let Some(rest) = self.compare(env, entry, &wanted, &changed, deferred)? else {
                    self.record.settings.seen = None;
                    return Ok(None);
                };
                self.record.settings.seen =
                    Some((self.inputs(env, entry, &wanted, deferred), rest));
                rest
            }
        };
        self.report_standing(entry);
        let gate = gate.filter(|_| rest == Rest::Deferred && reach == Reach::All);
        let stuck = rest == Rest::Stuck || matches!(gate, Some(Wait::WaveStopped { .. }));
        self.waits.extend(gate);
        let memory = &mut self.record.settings;
        self.waits.extend(
            memory.failure.iter().map(|f| Wait::SettingsFailed { error: f.message.clone() }),
        );
        memory.behind.take_if(|(digest, _)| !stuck || *digest != wanted.digest);
        if stuck {
            memory.behind.get_or_insert((wanted.digest, wish.map(|wish| wish.label.clone())));
        }
        Ok(Some(if stuck { Rest::Stuck } else { rest }))
    }

    /// Settings go first. A version that was waiting when they got stuck keeps waiting.
    pub fn is_behind(&self, rest: Rest, wish: &Wish, reach: Reach) -> bool {
        let waited = |(_, label): &(_, Option<_>)| label.as_ref() == Some(&wish.label);
        let broken = self.waits.iter().any(|wait| matches!(wait, Wait::BrokenFile { .. }));
        self.lacks(wish)
            && !self.record.bad.contains(&wish.label)
            && match rest {
                Rest::Met => false,
                Rest::Deferred => reach == Reach::All || broken,
                Rest::Stuck => self.record.settings.behind.as_ref().is_some_and(waited),
            }
    }

    /// A digest of all that a comparison depends on. `DateUpdated` stands for the held values.
    fn inputs(
        &self,
        env: &Environment,
        entry: &Entry,
        wanted: &Wanted,
        wait: &[EditSource],
    ) -> Digest {
        let memory = &self.record.settings;
        let flags = (memory.reload, memory.failure.is_some(), memory.repairs.exhausted());
        let layers: Vec<_> =
            wanted.layers.iter().map(|(name, mark)| (name, &mark.digest)).collect();
        let ignore: Vec<_> = entry.ignore.iter().map(ToString::to_string).collect();
        let inputs = (env.updated, entry.drift, flags, wait, layers, ignore);
        self.scene
            .app
            .salt
            .digest([wanted.digest.as_ref(), &format!("{inputs:?}{:?}", self.origins)])
    }

    pub fn held(&self, env: &Environment) -> Result<Options, Need> {
        let mut held = self.scene.settings(&self.name)?.clone();
        held.insert(OptionKey::description(), env.description.clone());
        Ok(held)
    }

    fn compare(
        &mut self,
        env: &Environment,
        entry: &Entry,
        wanted: &Wanted,
        changed: &BTreeSet<&str>,
        deferred: &[EditSource],
    ) -> Result<Option<Rest>, Need> {
        let memory = &self.record.settings;
        let blank = wanted.options.is_empty() && memory.memos.is_empty();
        let held = &if blank { Options::new() } else { self.held(env)? };
        let digests = Digests(&self.scene.app.salt);
        let Diff { memos, edits } =
            Comparison { digests, env, entry, wanted, held, memory, changed, deferred }.run();
        self.edits = edits;
        let sending = self.edits.values().any(|edit| !edit.deferred);
        let memory = &mut self.record.settings;
        memory.memos = memos;
        if !blank {
            memory.read_at = env.updated;
        }
        if self.edits.is_empty() {
            memory.reload = false;
            memory.failure.take_if(|failure| !failure.applied);
            if !changed.is_empty() || memory.layers.len() != wanted.layers.len() {
                (memory.layers, memory.taken) = (wanted.layers.clone(), self.scene.now);
            }
        }
        match (&memory.failure, sending) {
            (Some(_), _) => return Ok(Some(Rest::Stuck)),
            (None, false) if self.edits.is_empty() => return Ok(Some(Rest::Met)),
            (None, false) => return Ok(Some(Rest::Deferred)),
            (None, true) => {}
        }
        self.report_standing(entry);
        let changes: Layer =
            self.sending().map(|(key, e)| (key.clone(), e.value.clone())).collect();
        let sent = self.sent(wanted, changed, held);
        if let Some(why) = self.objection(wanted, &changes, held)? {
            let message =
                format!("The change of {} was not sent: {why}", list(&sent.trial.options));
            self.say(super::watch::about_trial(&sent.trial, Kind::ChangeRefused, &message));
            let failure = Failure { wish: wanted.digest.clone(), message, applied: false };
            (self.record.settings.failure, self.record.settings.reload) = (Some(failure), false);
            return Ok(Some(Rest::Stuck));
        }
        let action = Action::Configure { env: self.name.clone(), id: env.id.clone(), changes };
        self.start(Change::Settings(sent), action);
        Ok(None)
    }

    fn sending(&self) -> impl Iterator<Item = (&OptionKey, &Edit)> {
        self.edits.iter().filter(|(_, edit)| !edit.deferred)
    }

    /// Our own checks, then Beanstalk's, on the merged result.
    fn objection(
        &self,
        wanted: &Wanted,
        changes: &Layer,
        held: &Options,
    ) -> Result<Option<String>, Need> {
        let mut merged = wanted.flat();
        let ours = rules::refuse(changes, held);
        if let Some(why) = ours.or_else(|| rules::stale_policy(changes, held, &merged)) {
            return Ok(Some(why));
        }
        let is_option = |key: &OptionKey| *key != OptionKey::description();
        if !changes.iter().any(|(key, value)| value.is_some() && is_option(key)) {
            return Ok(None);
        }
        // Some options are described as blank and may not be sent, even as blank.
        let agreed = |key: &OptionKey, value: &Value| {
            let memo = self.record.settings.memos.get(key);
            memo.is_some_and(|memo| memo.standing == Standing::Held)
                && !self.edits.contains_key(key)
                && !value.expose().is_empty()
        };
        merged.retain(|key, value| {
            is_option(key) && (changes.contains_key(key) || agreed(key, value))
        });
        // Validation cannot be told of a removal. A blank keeps the old value from clashing with the
        // new ones, and whatever may be an objection to that blank is left for the update to raise.
        let going: Vec<_> = (changes.iter())
            .filter(|(key, value)| value.is_none() && key.namespace != VARIABLES)
            .map(|(key, _)| key)
            .collect();
        merged.extend(going.iter().map(|key| ((*key).clone(), Value::new(""))));
        let about_blank = |problem: &Problem| {
            let is_it = |key: &OptionKey, at: &OptionKey| {
                key.namespace == at.namespace && key.name == at.name
            };
            going.iter().any(|key| problem.option.as_ref().is_none_or(|at| is_it(key, at)))
        };
        let problems = self.scene.validation(&self.name, merged)?;
        let messages: Vec<_> = (problems.iter().filter(|problem| !about_blank(problem)))
            .take(5)
            .map(|problem| {
                let hint = problem.option.as_ref().and_then(rules::suggest);
                let hint = hint.map(|name| format!(" Did you mean {name}?")).unwrap_or_default();
                problem.message.scrubbed(wanted.values().chain(held.values())) + &hint
            })
            .collect();
        Ok((!messages.is_empty()).then(|| messages.join(" ")))
    }

    fn sent(&self, wanted: &Wanted, changed: &BTreeSet<&str>, held: &Options) -> Sent {
        let memory = &self.record.settings;
        let sources: Vec<_> = self.sending().map(|(_, edit)| edit.source).collect();
        let taking = changed.iter().filter(|_| sources.contains(&EditSource::Template));
        let taking: Vec<_> = taking.filter_map(|name| wanted.layers.get_key_value(*name)).collect();
        let mut causes: Vec<_> = taking.iter().map(|(_, mark)| mark.revision.clone()).collect();
        if sources.contains(&EditSource::Manifest) {
            causes.push(if memory.reload { "`beanpole reload`" } else { "the manifest" }.into());
        }
        causes.extend(sources.contains(&EditSource::Repair).then(|| "drift".into()));
        let trial = Trial {
            wish: wanted.digest.clone(),
            options: self.sending().map(|(key, _)| key.to_string()).collect(),
            cause: causes.join(" and "),
            layers: taking.iter().map(|(_, mark)| mark.digest.clone()).collect(),
            back: (taking.iter().filter_map(|(name, _)| memory.layers.get(*name)))
                .map(|mark| mark.revision.clone())
                .collect(),
            slot: !taking.is_empty() && !memory.layers.is_empty() && !memory.reload,
        };
        let memos: BTreeMap<_, _> =
            self.sending().map(|(k, e)| (k.clone(), e.memo.clone())).collect();
        Sent {
            trial,
            before: Digests(&self.scene.app.salt).of_held(memos.keys(), held),
            layers: (memos.len() == self.edits.len()).then(|| wanted.layers.clone()),
            memos,
            repair: sources.iter().all(|source| *source == EditSource::Repair),
        }
    }

    /// After a successful update, takes what Beanstalk holds as its answer to what we asked: for
    /// the other options too, since it changes some along with others. If someone else's update
    /// came first, what it holds is not that answer, and any difference will count as drift.
    pub fn remember(&mut self, sent: &Sent, overtaken: bool) -> Result<(), Need> {
        let Some(env) = self.env else { return Ok(()) };
        let held = self.held(env)?;
        let memory = &mut self.record.settings;
        for (key, memo) in &sent.memos {
            match memo {
                Some(memo) => memory
                    .memos
                    .insert(key.clone(), Memo { echo: memo.wish.clone(), ..memo.clone() }),
                None => memory.memos.remove(key),
            };
        }
        for (key, memo) in memory.memos.iter_mut().filter(|_| !overtaken) {
            if matches!(memo.standing, Standing::Held | Standing::Altered) {
                memo.echo = Digests(&self.scene.app.salt).of(key, held.get(key));
            }
        }
        if let Some(layers) = &sent.layers {
            (memory.layers, memory.taken) = (layers.clone(), self.scene.now);
        }
        (memory.seen, memory.read_at) = (None, env.updated);
        Ok(())
    }

    /// Publishes, once each, the ways in which the environment differs and will go on differing.
    fn report_standing(&mut self, entry: &Entry) {
        let mut groups: BTreeMap<&str, (Vec<_>, Vec<_>)> = BTreeMap::new();
        let memos = self.record.settings.memos.clone();
        for (key, memo) in memos.iter().filter(|(key, _)| self.origins.contains_key(key)) {
            let (topic, detail) = match &memo.standing {
                Standing::Held => continue,
                Standing::Drifted(_) if entry.drift == DriftPolicy::Ignore => continue,
                Standing::Drifted(digest) => ("drift", format!(" (#{})", &digest.as_ref()[..4])),
                Standing::Altered => {
                    let hint = rules::suggest(key).map(|name| format!(" (did you mean {name}?)"));
                    ("altered", hint.unwrap_or_default())
                }
                Standing::Override => ("overrides", String::new()),
                Standing::LeftOut(why) => ("left out", format!(" ({why})")),
                Standing::Fixed => ("fixed", String::new()),
            };
            let (keys, details) = groups.entry(topic).or_default();
            keys.push(key);
            details.push(format!("{key}{detail}"));
        }
        for (topic, kind, lead) in [
            ("drift", Kind::DriftDetected, "Changed from outside"),
            ("altered", Kind::SettingsDiffer, "Beanstalk did not keep this as sent"),
            ("overrides", Kind::SettingsDiffer, "Kept as its own until `takeover`"),
            ("left out", Kind::SettingsDiffer, "Left out"),
            ("fixed", Kind::ChangeRefused, "Cannot change on a running environment"),
        ] {
            let notice = groups.get(topic).map(|(keys, details)| {
                let notice = Notice::new(kind, format!("{lead}: {}", details.join(", ")));
                notice.change(Subject::Settings).options(keys)
            });
            self.say_once(topic, notice);
        }
        let repairing = entry.drift == DriftPolicy::Repair && groups.contains_key("drift");
        match repairing && self.record.settings.repairs.exhausted() {
            true => self.stop_repair("settings repair", Subject::Settings),
            false => self.say_once("settings repair", None),
        }
    }
}
