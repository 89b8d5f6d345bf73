//! Giving a pair's idle side the settings that the live side holds, whatever the files now say.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    desired::{DesiredOption, DesiredSettings, desired_settings, is_ignored},
    diff::Comparison,
    digests::Digests,
    sync::{SettingsState, conclude},
};
use crate::{
    model::{
        AppliedOption, OptionKey, OptionStatus, SettingsSync, VARIABLES, Value,
        options::{self, Context},
    },
    plan::{
        env::EnvPlanner,
        input::Result,
        output::{Edit, EditSource},
        pair::differing,
        wait::Wait,
    },
};

/// One side's record of an option, and the value that it holds.
#[derive(Clone, Copy)]
struct Side<'a> {
    applied: Option<&'a AppliedOption>,
    held: Option<&'a Value>,
}

/// What the idle side needs for one option.
enum Copying {
    /// The option is not ours, each side has its own, or the idle side's database depends on it.
    Skip,
    /// It holds the same, and is to remember this of it.
    Same(Option<AppliedOption>),
    Send(Option<Value>, Option<AppliedOption>),
    /// Beanstalk hides the live side's value, and no file has it.
    Hidden,
}

/// Compares the options that beanpole manages on either side. `shut` are the gates that keep an
/// update back.
pub fn copy_settings(
    idle: &mut EnvPlanner,
    live: &EnvPlanner,
    shut: &[Wait],
) -> Result<SettingsState> {
    let cx = idle.cx;
    let (Some(env), Some(entry)) = (cx.env, cx.entry) else { return Ok(SettingsState::Unreadable) };
    let model = &live.record.settings;
    let old = &idle.record.settings.clone();
    let files = desired_settings(cx.input, entry)?.unwrap_or_default();
    // The records lack an option whose first value has yet to arrive, or that was let go meanwhile.
    let recorded = model.applied.keys().chain(old.applied.keys());
    let keys = BTreeSet::from_iter(recorded.chain(files.options.keys()));
    let is_unread = keys.is_empty() || cx.input.reads.outage.is_some();
    // A way back must not wait for settings that cannot be read, if the records show none to send.
    if is_unread {
        let is_alike = differing(&live.record, &idle.record).is_empty();
        return Ok(if is_alike {
            SettingsState::Resting(SettingsSync::Met)
        } else {
            SettingsState::Unreadable
        });
    }
    let theirs = &live.cx.held()?;
    let held = &cx.held()?;
    let digests = Digests(&cx.input.app.salt);
    let EnvPlanner { record, out, .. } = idle;
    let mut edits = BTreeMap::new();
    let mut hidden = Vec::new();
    for key in keys.into_iter().filter(|key| !is_ignored(entry, key)) {
        let from = Side { applied: model.applied.get(key), held: theirs.get(key) };
        let to = Side { applied: old.applied.get(key), held: held.get(key) };
        match copy(digests, key, from, to, files.options.get(key), &Context::of(env, held)) {
            Copying::Skip => {}
            Copying::Hidden => hidden.push(key),
            Copying::Same(None) => _ = record.settings.applied.remove(key),
            Copying::Same(Some(applied)) => {
                _ = record.settings.applied.insert(key.clone(), applied)
            }
            Copying::Send(value, applied) => {
                let origin = "the live side".into();
                let source = EditSource::Manifest;
                let held = to.held.cloned();
                let deferred = !shut.is_empty();
                edits.insert(key.clone(), Edit { held, value, origin, deferred, source, applied });
            }
        }
    }
    if !hidden.is_empty() {
        let error = format!(
            "Beanstalk hides the live side's {}, which the files no longer have.",
            options::named(hidden)
        );
        out.waits.push(Wait::SettingsFailed { error });
        return Ok(SettingsState::Resting(SettingsSync::Deferred));
    }
    let sent = edits.iter().filter_map(|(key, edit)| Some((key.clone(), edit.value.clone()?)));
    let desired = &DesiredSettings {
        options: sent.map(|(key, value)| (key, DesiredOption { value, layer: None })).collect(),
        layers: model.layers.clone(),
        digest: digests
            .0
            .digest(["a copy of", digests.of_held(model.applied.keys(), theirs).as_ref()]),
        ..DesiredSettings::default()
    };
    record.settings.aim_at(&desired.digest);
    record.settings.seen = None;
    if edits.is_empty() {
        record.settings.failure = None;
        record.settings.leave_failures(&model.id.clone().unwrap_or_default());
        record.settings.id.clone_from(&model.id);
        record.settings.layers.clone_from(&model.layers);
    }
    out.edits = edits;
    let changed = &[][..];
    let deferred = &[][..];
    let tied = None;
    let live = None;
    let comparison = Comparison {
        now: cx.now,
        digests,
        env,
        entry,
        desired,
        held,
        defaults: None,
        record: old,
        changed,
        deferred,
        tied,
        live,
    };
    let mut state = conclude(cx, &comparison, &mut record.settings, out)?;
    match &mut state {
        SettingsState::Outdated(update, _) => {
            update.id.clone_from(&model.id);
            update.rollout.is_a_copy = true;
            update.rollout.cause = "matching the live side".into();
        }
        SettingsState::Resting(SettingsSync::Deferred) => out.wait_at(shut.into()),
        _ => {}
    }
    let failure = record.settings.failure.iter();
    out.waits.extend(failure.map(Wait::of_failure));
    Ok(state)
}

fn copy(
    digests: Digests,
    key: &OptionKey,
    from: Side,
    to: Side,
    file: Option<&DesiredOption>,
    idle: &Context,
) -> Copying {
    use OptionStatus::*;
    let is_intact = |side: Side| {
        side.applied.is_some_and(|it| !it.is_by_hand() && it.echo == digests.of(key, side.held))
    };
    let mut applied = from.applied.cloned();
    let value = match (from.applied, to.applied) {
        (Some(AppliedOption { status: LeftOut(_) | Fixed | Scheduled | Unasked, .. }), _) => {
            return Copying::Skip;
        }
        (
            Some(AppliedOption { status: Override, .. }),
            Some(AppliedOption { status: Override, .. }),
        ) => {
            return Copying::Skip;
        }
        (None, Some(own)) if !own.is_ours() => return Copying::Skip,
        (Some(model), Some(own))
            if model.desired == own.desired && is_intact(from) && is_intact(to) =>
        {
            return Copying::Skip;
        }
        (Some(model), _) if is_intact(from) => {
            let file =
                file.and_then(|file| file.own_part(key, to.held, idle).ok()).map(|file| file.value);
            match file.filter(|value| digests.of(key, Some(value)) == model.desired) {
                Some(value) => Some(value),
                None if options::hidden(key, from.held) => return Copying::Hidden,
                None => own_value(key, from, to, idle).map(|it| as_asked(digests, key, it, model)),
            }
        }
        _ if options::hidden(key, from.held) => return Copying::Skip,
        _ => {
            // The idle side remembers that this value is someone else's, so that no later swap loses it.
            if let Some(unnoticed) = applied.as_mut().filter(|applied| !applied.is_by_hand()) {
                unnoticed.status = Drifted(digests.of(key, from.held));
            }
            own_value(key, from, to, idle)
        }
    };
    // Beanstalk adds the idle side's own group or CNAME to what it is sent.
    let asked = |group: &str| to.applied.is_some_and(|own| has_asked(digests, own, group));
    let is_held = digests.of(key, value.as_ref()) == digests.of(key, to.held)
        || value.as_ref().is_some_and(|value| options::same(key, value, to.held, idle, &asked));
    if is_held && !options::hidden(key, to.held) {
        Copying::Same(applied)
    } else if options::fixed(key, value.as_ref(), idle.options)
        || options::endangers_database(key, value.as_ref(), idle.options)
        || (options::is_of_database(key) && !options::has_database(idle.options))
    {
        Copying::Skip
    } else {
        Copying::Send(value, applied)
    }
}

/// The live side's value, without what Beanstalk made for that environment alone.
fn own_value(key: &OptionKey, from: Side, to: Side, idle: &Context) -> Option<Value> {
    // An empty value is none, unless it cannot be had by a removal.
    let is_kept =
        key.namespace == VARIABLES || *key == OptionKey::description() || to.held == from.held;
    let value = from.held.filter(|value| is_kept || !value.expose().is_empty())?;
    options::without_foreign(key, value, to.held, idle).or(to.held.cloned())
}

/// A value that Beanstalk has kept as it was sent, without the security group that it added by id.
fn as_asked(digests: Digests, key: &OptionKey, held: Value, applied: &AppliedOption) -> Value {
    let mut groups = options::groups(key, &held);
    if groups.is_empty() || applied.status != OptionStatus::Held {
        return held;
    }
    groups.retain(|group| has_asked(digests, applied, group));
    Value::new(groups.join(","))
}

fn has_asked(digests: Digests, applied: &AppliedOption, group: &str) -> bool {
    applied.groups.contains(&digests.0.digest([group]))
}
