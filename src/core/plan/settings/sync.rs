//! Comparing an environment's settings with the desired ones, and recording how they stand.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    desired::{DesiredSettings, TOO_LARGE, desired_settings},
    diff::{Comparison, Diff},
    digests::Digests,
    update::{compose_update, meant, objection},
};
use crate::{
    model::{
        Alert, Change, Digest, DriftPolicy, Entry, EnvRecord, Environment, Failure, Kind, Layer,
        Notice, OptionStatus, Options, SettingsRecord, SettingsSync, SettingsUpdate, Subject,
        TemplateRef, list, topic,
    },
    plan::{
        gates::{self, Content},
        health::HealthAssessment,
        input::{EnvInput, Goal, Reach, Result},
        messages::{about, refusal, repair_stopped},
        output::{EditSource, Output},
        wait::Wait,
    },
};

/// How an environment's settings stand.
#[derive(Debug)]
pub enum SettingsState {
    /// Nothing is to be sent now, for this reason.
    Resting(SettingsSync),
    /// A template cannot be read.
    Unreadable,
    /// These changes are to be sent.
    Outdated(Box<SettingsUpdate>, Layer),
}

impl SettingsState {
    /// Why nothing is to be sent, unless something is.
    pub fn resting(&self) -> Option<SettingsSync> {
        match self {
            Self::Resting(sync) => Some(*sync),
            Self::Unreadable => Some(SettingsSync::Deferred),
            Self::Outdated(..) => None,
        }
    }
}

/// Compares the settings, unless nothing that the last comparison depended on has changed.
pub fn sync_settings(
    cx: EnvInput,
    env: &Environment,
    Goal { entry, version, reach, shut, .. }: Goal,
    record: &mut EnvRecord,
    out: &mut Output,
) -> Result<SettingsState> {
    let desired = &match desired_settings(cx.input, entry)? {
        Ok(desired) => desired,
        Err(error) => {
            let wait = Wait::BrokenFile { error: error.to_string() };
            // A file that is broken by itself has a notice of its own.
            if error.content == TOO_LARGE {
                out.notices.extend(record.reported.news(TOO_LARGE, refusal(Some(&wait))));
            }
            out.waits.push(wait);
            return Ok(SettingsState::Unreadable);
        }
    };
    record.reported.forget(|topic| topic == TOO_LARGE);
    out.origins = desired.options.iter().map(|(key, one)| (key.clone(), one.origin())).collect();
    forget_outdated(&mut record.settings, desired, cx.now);
    let changed = &changed_layers(entry, desired, &record.settings);
    if changed.is_empty() {
        out.waits.extend(acquit(cx, record));
    }
    // Under a hold an idle side only catches up with the live side, which is no step of a wave.
    let is_held = record.identity.entry.iter().any(|it| cx.input.records.entry(it).value.is_held());
    let gate = if is_held { None } else { gates::wave(cx, &record.settings, changed)? };
    let deferred: &[_] = match (reach, &gate) {
        _ if record.rollout.owes() || !shut.is_empty() => {
            &[EditSource::Template, EditSource::Manifest, EditSource::Repair]
        }
        (Reach::All, None) => &[],
        (Reach::All, Some(_)) => &[EditSource::Template],
        _ => &[EditSource::Template, EditSource::Manifest],
    };
    let (digests, basis) = (Digests(&cx.input.app.salt), (entry, env.updated, deferred));
    let inputs = |record: &EnvRecord, out: &Output| {
        digests.of_comparison(basis, (&desired.digest, &desired.layers), &record.settings, out)
    };
    let mut state = match &record.settings.seen {
        Some((seen, sync)) if !cx.input.reread && *seen == inputs(record, out) => {
            SettingsState::Resting(*sync)
        }
        _ => {
            let old = record.settings.clone();
            let unread = desired.options.is_empty() && old.applied.is_empty();
            let held = &if unread { Options::new() } else { cx.held()? };
            let comparison =
                Comparison { digests, env, entry, desired, held, record: &old, changed, deferred };
            record.settings.read_at = if unread { old.read_at } else { env.updated };
            compare(cx, &comparison, record, out)?
        }
    };
    if let SettingsState::Outdated(update, _) = &mut state {
        update.rollout.slot &= !is_held;
    }
    report(entry, record, out);
    let SettingsState::Resting(sync) = state else {
        record.settings.seen = None;
        return Ok(state);
    };
    record.settings.seen = Some((inputs(record, out), sync));
    let gate = gate.filter(|_| sync == SettingsSync::Deferred && reach == Reach::All);
    let stuck = sync == SettingsSync::Stuck
        || matches!(gate, Some(Wait::WaveStopped { .. } | Wait::NoProof { .. }));
    let is_repairing = entry.drift == DriftPolicy::Repair && record.reported.has(topic::DRIFT);
    if sync == SettingsSync::Deferred && (reach == Reach::All || is_repairing) {
        out.waits.extend_from_slice(shut);
    }
    let SettingsRecord { failure, behind, .. } = &mut record.settings;
    // It could not use a turn, and would keep the queue from emptying.
    out.waits.extend(gate.filter(|gate| shut.is_empty() || *gate != Wait::Turn));
    out.waits.extend(failure.iter().map(|f| Wait::SettingsFailed { error: f.message.clone() }));
    behind.take_if(|(digest, _)| !stuck || *digest != desired.digest);
    if stuck {
        behind.get_or_insert((desired.digest.clone(), version.map(|v| v.label.clone())));
    }
    Ok(SettingsState::Resting(if stuck { SettingsSync::Stuck } else { sync }))
}

/// Drops the failures of settings that are no longer desired, and the count of old repairs.
fn forget_outdated(record: &mut SettingsRecord, desired: &DesiredSettings, now: Timestamp) {
    if !record.applied.values().any(|option| matches!(option.status, OptionStatus::Drifted(_))) {
        record.repairs.expire(now);
    }
    record.failure.take_if(|failure| failure.desired != desired.digest);
    record.reload_rest.take_if(|digest| *digest != desired.digest);
    let is_desired =
        |content: &Digest| desired.layers.values().any(|layer| layer.digest == *content);
    record.stops.retain(is_desired);
    record.proofs.retain(is_desired);
    record.suspects.retain(|name| desired.layers.contains_key(name));
}

/// Clears the suspects of an environment that has its templates, once it has run them well for a
/// watch. Returns the wait until then, if it is healthy.
fn acquit(cx: EnvInput, record: &mut EnvRecord) -> Option<Wait> {
    let EnvRecord { settings, rollout, health, .. } = &*record;
    if settings.suspects.is_empty() || settings.failure.is_some() || !rollout.is_at_rest() {
        return None;
    }
    let until = HealthAssessment::of(cx.env, record)
        .proven_at(settings.taken.max(health.alarmed), health.policy.watch)?;
    if health.blind_since.is_some() || cx.now < until {
        return health.blind_since.is_none().then_some(Wait::Watching { until });
    }
    let names = Vec::from_iter(settings.suspects.clone());
    prove(cx, &mut record.settings, &names);
    None
}

/// Notes that the contents that it has of these templates have run well.
pub fn prove(cx: EnvInput, record: &mut SettingsRecord, templates: &[String]) {
    for name in templates {
        record.suspects.remove(name);
        let content = record.layers.get(name).map(|layer| layer.digest.clone());
        record.proofs.extend(content.filter(|content| !gates::is_proven(cx.input, content)));
    }
}

/// The template contents that differ from what the environment last took.
pub fn changed_layers<'a>(
    entry: &'a Entry,
    desired: &'a DesiredSettings,
    record: &SettingsRecord,
) -> Vec<Content<'a>> {
    let changed = |template: &'a TemplateRef| {
        let (name, new) = desired.layers.get_key_value(&template.to_string())?;
        let is_new = record.layers.get(name).is_none_or(|old| old.digest != new.digest);
        is_new.then_some((template, &new.digest))
    };
    entry.templates.iter().filter_map(changed).collect()
}

fn compare(
    cx: EnvInput,
    comparison: &Comparison,
    record: &mut EnvRecord,
    out: &mut Output,
) -> Result<SettingsState> {
    let (desired, settings) = (comparison.desired, &mut record.settings);
    Diff { applied: settings.applied, edits: out.edits } = comparison.run();
    if out.edits.is_empty() {
        (settings.reload, settings.reload_rest) = (false, None);
        settings.failure.take_if(|failure| !failure.applied);
        if !comparison.changed.is_empty() || settings.layers.len() != desired.layers.len() {
            (settings.layers, settings.taken) = (desired.layers.clone(), cx.now);
        }
    }
    let (update, changes) = compose_update(comparison, &out.edits);
    Ok(SettingsState::Resting(if settings.failure.is_some() {
        SettingsSync::Stuck
    } else if out.edits.is_empty() {
        SettingsSync::Met
    } else if changes.is_empty() {
        SettingsSync::Deferred
    } else if let Some(why) = objection(cx, comparison, settings, &out.edits, &changes)? {
        let message =
            format!("The change of {} was not sent: {why}", list(&update.rollout.options));
        out.notices.push(about(&Change::Settings(update), Kind::ChangeRefused, &message));
        let failure = Failure { desired: desired.digest.clone(), message, applied: false };
        (settings.failure, settings.reload) = (Some(failure), false);
        SettingsSync::Stuck
    } else {
        return Ok(SettingsState::Outdated(update.into(), changes));
    }))
}

/// Publishes, once each, the ways in which the environment differs and will go on differing.
fn report(entry: &Entry, EnvRecord { settings, reported, .. }: &mut EnvRecord, out: &mut Output) {
    let mut groups: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for (key, option) in settings.applied.iter().filter(|(key, _)| out.origins.contains_key(key)) {
        let hint = || meant(key).map(|name| format!("did you mean {name}?"));
        let (topic, detail, fact) = match &option.status {
            OptionStatus::Held | OptionStatus::Scheduled => continue,
            OptionStatus::Drifted(_) if entry.drift == DriftPolicy::Ignore => continue,
            OptionStatus::Drifted(to) => (topic::DRIFT, None, to.as_ref().to_owned()),
            OptionStatus::Altered => ("altered", hint(), String::new()),
            OptionStatus::Override => ("overrides", None, String::new()),
            OptionStatus::LeftOut(why) => ("left out", Some(why.clone()), String::new()),
            OptionStatus::Fixed => ("fixed", None, String::new()),
        };
        let text = detail.map_or(key.to_string(), |detail| format!("{key} ({detail})"));
        groups.entry(topic).or_default().push((text, (key, fact)));
    }
    for (topic, kind, lead) in [
        (topic::DRIFT, Kind::DriftDetected, "Changed from outside"),
        ("altered", Kind::SettingsDiffer, "Beanstalk did not keep this as sent"),
        ("overrides", Kind::SettingsDiffer, "Kept as its own until `takeover`"),
        ("left out", Kind::SettingsDiffer, "Left out"),
        ("fixed", Kind::ChangeRefused, "Cannot change on a running environment"),
    ] {
        let alert = groups.get(topic).map(|group| {
            let (texts, facts): (Vec<_>, Vec<_>) = group.iter().cloned().unzip();
            let notice = Notice::new(kind, format!("{lead}: {}", texts.join(", ")));
            let keys = facts.iter().map(|(key, _)| key);
            let alert = Alert::new(notice.change(Subject::Settings).options(keys), &facts);
            if topic == topic::DRIFT { alert.by_facts_alone() } else { alert }
        });
        out.notices.extend(reported.news(topic, alert));
    }
    let repairing = entry.drift == DriftPolicy::Repair && groups.contains_key(topic::DRIFT);
    let stopped = repairing && settings.repairs.exhausted();
    let alert = stopped.then(|| repair_stopped(Subject::Settings));
    out.notices.extend(reported.news("settings repair", alert));
    out.waits.extend(stopped.then_some(Wait::RepairStopped));
}
