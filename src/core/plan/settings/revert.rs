//! Putting a change of settings back: what is saved before it, and the update that undoes it.

use std::collections::BTreeMap;

use super::digests::Digests;
use crate::{
    model::{
        Digest, Earlier, EnvRecord, Finding, Layer, LayerMark, OptionKey, OptionStatus, Options,
        Part, SettingsRecord, SettingsRollout, SettingsUpdate, Undo, VARIABLES, options,
    },
    plan::input::{EnvInput, Result},
};

/// How to put back these changes, whose earlier values are saved as `file`.
pub fn prepare_undo(
    changes: &Layer,
    held: &Options,
    record: &SettingsRecord,
    file: &Digest,
) -> Undo {
    let (back, stays): (Vec<_>, Vec<_>) =
        changes.keys().partition(|key| options::is_reversible(key, changes, held));
    let earlier = |key| Earlier {
        file: file.clone(),
        after: Digest::default(),
        applied: record.applied.get(key).cloned(),
    };
    let mut values =
        changes.iter().filter_map(|(key, value)| Some((key, value.as_ref()?))).chain(held);
    Undo {
        options: back.into_iter().map(|key| (key.clone(), earlier(key))).collect(),
        stays: stays.iter().map(ToString::to_string).collect(),
        layers: record.layers.clone(),
        id: record.id.clone(),
        immutable: values.any(|(key, value)| options::makes_immutable(key, value)),
        ..Undo::default()
    }
}

/// The values to save before an update. An option that is blank, or not there, is to be removed.
pub fn earlier_values(update: &SettingsUpdate, held: &Options) -> Layer {
    let value = |key: &OptionKey| {
        let may_be_blank = key.namespace == VARIABLES || *key == OptionKey::description();
        held.get(key).filter(|value| may_be_blank || !value.expose().is_empty()).cloned()
    };
    update
        .undo
        .iter()
        .flat_map(|undo| undo.options.keys())
        .map(|key| (key.clone(), value(key)))
        .collect()
}

/// What is left to put back of the last change.
#[derive(Debug, Default)]
pub struct Revert {
    pub update: SettingsUpdate,
    /// The file that holds each option's earlier value. It is empty if nothing can go back.
    pub files: BTreeMap<OptionKey, Digest>,
    /// A sentence, after a space, on the options that do not go back, if there are any.
    pub rest: String,
}

pub fn compose_revert(cx: EnvInput, record: &SettingsRecord, cause: &str) -> Result<Revert> {
    let Some(undo) = record.undo.last() else {
        return Ok(Revert { rest: " No earlier values were saved.".into(), ..Revert::default() });
    };
    let held = cx.held_if_known()?;
    let digests = Digests(&cx.input.app.salt);
    let is_untouched = |(key, earlier): &(&OptionKey, &Earlier)| match &held {
        Some(held) if earlier.after != Digest::default() => {
            digests.of(key, held.get(key)) == earlier.after
        }
        _ => {
            !record.applied.get(key).is_some_and(|it| matches!(it.status, OptionStatus::Drifted(_)))
        }
    };
    let (mut ours, theirs): (BTreeMap<_, _>, BTreeMap<_, _>) =
        undo.options.iter().partition(is_untouched);
    let partial = undo.immutable && options::needs_split(ours.keys().copied());
    ours.retain(|key, _| !(partial && options::replaces_instances(key)));
    let options = ours.keys().map(ToString::to_string).collect();
    let cause = cause.into();
    let update = SettingsUpdate {
        rollout: SettingsRollout { options, cause, reverts: true, ..SettingsRollout::default() },
        applied: ours.iter().map(|(key, it)| ((*key).clone(), it.applied.clone())).collect(),
        layers: Some(undo.layers.clone()),
        before: held.map(|held| digests.of_held(ours.keys().copied(), &held)).unwrap_or_default(),
        partial,
        id: undo.id.clone(),
        ..SettingsUpdate::default()
    };
    let rest = [
        (options::named(&undo.stays), "Beanstalk hides these or cannot reverse them, so they stay"),
        (options::named(theirs.keys()), "Someone else has changed these since, so they stay"),
    ];
    let rest = rest.iter().filter(|(names, _)| !names.is_empty());
    Ok(Revert {
        update,
        files: ours.into_iter().map(|(key, it)| (key.clone(), it.file.clone())).collect(),
        rest: rest.map(|(names, why)| format!(" {why}: {names}.")).collect(),
    })
}

/// Notes how to put back an update that has succeeded, or that it has put one back. `held` is
/// Beanstalk's answer to it, if that is known.
pub fn remember_undo(
    cx: EnvInput,
    record: &mut SettingsRecord,
    update: &SettingsUpdate,
    held: Option<&Options>,
    follows_unproven: bool,
) {
    let digests = Digests(&cx.input.app.salt);
    if let Some(mut undo) = update.undo.clone() {
        for (key, earlier) in &mut undo.options {
            earlier.after = match (held, &update.applied[key]) {
                (Some(held), _) => digests.of(key, held.get(key)),
                (None, Some(sent)) => sent.desired.clone(),
                (None, None) if key.namespace == VARIABLES => digests.of(key, None),
                // It has fallen back to a default that we do not know.
                (None, None) => Digest::default(),
            };
        }
        record.push_undo(Undo { at: cx.now, ..*undo }, follows_unproven);
    } else if update.rollout.reverts {
        if !update.partial {
            record.undo.pop();
        } else if let Some(undo) = record.undo.last_mut() {
            undo.options.retain(|key, _| !update.applied.contains_key(key));
        }
    }
}

/// Keeps from other environments the template contents that a rollback has begun to take back.
pub fn disown(record: &mut EnvRecord, revert: &SettingsUpdate) {
    disown_layers(record, &revert.layers.clone().unwrap_or_default());
}

/// As `disown`, for an environment that is going back to these templates.
pub fn disown_layers(record: &mut EnvRecord, earlier: &BTreeMap<String, LayerMark>) {
    for (name, mark) in &record.settings.layers {
        if earlier.get(name).is_some_and(|earlier| earlier.digest == mark.digest) {
            continue;
        }
        let content = Part::Content(mark.digest.clone());
        if !record.evidence.bars(&content) {
            record.evidence.note(content, Finding::Withdrawn);
        }
        record.evidence.note(Part::Template(name.clone()), Finding::InDoubt);
    }
}
