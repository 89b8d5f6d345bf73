//! Comparing an environment's settings with the desired ones, and recording how they stand.

use std::collections::BTreeMap;

use super::{
    contents::{Content, changes},
    desired::{DesiredSettings, is_ignored},
    diff::{Comparison, Diff, is_only_here},
    digests::Digests,
    nulls::notes_on_nulls,
    report::report,
    update::{compose_update, objection},
};
use crate::{
    model::{
        Change, Digest, DriftPolicy, EnvRecord, Failure, Finding, Kind, Label, Layer, OptionKey,
        OptionStatus, Options, Part, ReleaseValues, SettingsRecord, SettingsSync, SettingsUpdate,
        TemplateRef, Tied, options, topic,
    },
    plan::{
        env::EnvPlanner,
        evidence::prove,
        input::{EnvInput, Result},
        judge::HealthAssessment,
        messages::about,
        output::{Edit, EditSource, Output},
        recovery::note_refused,
        wait::Wait,
    },
};

/// The settings that an environment is to have, and the gates that keep each source of edits back.
pub struct SettingsTarget<'a> {
    pub desired: DesiredSettings<'a>,
    pub scope: Scope,
    pub templates: Vec<Wait>,
    pub own: Vec<Wait>,
    pub repairs: Vec<Wait>,
    /// The record of the live side, if this environment is to replace that.
    pub live: Option<&'a SettingsRecord>,
    pub takes_a_turn: bool,
    pub is_by_hand: bool,
    /// Why a hold asks for them, if one does.
    pub held_for: Option<String>,
    pub is_with_version: bool,
    /// Whether it is about to leave its branch, which may lack the options that are meant for the next.
    pub is_before_move: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    /// They are what the files ask for, and only drift from them is sent.
    Repairs,
    Files,
    /// They are those of a release that an operator holds.
    Saved,
}

impl<'a> SettingsTarget<'a> {
    pub fn new(desired: DesiredSettings<'a>) -> Self {
        Self {
            desired,
            scope: Scope::Repairs,
            templates: Vec::new(),
            own: Vec::new(),
            repairs: Vec::new(),
            live: None,
            takes_a_turn: false,
            is_by_hand: false,
            held_for: None,
            is_with_version: false,
            is_before_move: false,
        }
    }

    /// The sources of edits that must wait.
    fn deferred(&self) -> Vec<EditSource> {
        let is_only_repairs = self.scope == Scope::Repairs;
        let sources = [
            (EditSource::Template, is_only_repairs || !self.templates.is_empty()),
            (EditSource::Manifest, is_only_repairs || !self.own.is_empty()),
            (EditSource::Repair, !self.repairs.is_empty()),
        ];
        sources.into_iter().filter(|(_, waits)| *waits).map(|(source, _)| source).collect()
    }
}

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

/// Compares the settings, unless nothing that the last comparison depended on has changed. `version`
/// is one that is to follow them.
pub fn sync_settings(
    side: &mut EnvPlanner,
    target: &SettingsTarget,
    version: Option<&Label>,
) -> Result<SettingsState> {
    let (cx, EnvPlanner { record, out, .. }) = (side.cx, side);
    let (Some(env), Some(entry)) = (cx.env, cx.entry) else { return Ok(SettingsState::Unreadable) };
    let desired = &target.desired;
    out.origins = desired.options.iter().map(|(key, one)| (key.clone(), one.origin())).collect();
    record.settings.aim_at(&desired.digest);
    if target.scope != Scope::Saved {
        forget_outdated(cx, record, desired);
    }
    let changed = &changes(cx, entry, &record.settings.layers, &desired.layers);
    if changed.is_empty() {
        note_places(&mut record.settings, desired);
        if target.live.is_none() {
            out.waits.extend(clear_doubts(cx, record));
        }
    }
    let deferred = &target.deferred();
    let digests = Digests(&cx.input.app.salt);
    let basis = (entry, env.updated, &deferred[..]);
    let inputs = |record: &EnvRecord, out: &Output| {
        digests.of_comparison(basis, (&desired.digest, &desired.layers), &record.settings, out)
    };
    let is_known = !cx.input.reread
        && record.upkeep.open_move().is_none()
        && !needs_repair_for_users(&record.settings, target);
    let mut state = match &record.settings.seen {
        Some((seen, sync)) if is_known && *seen == inputs(record, out) => {
            let sync = *sync;
            if !changed.is_empty() {
                let to = contents_digest(digests, changed);
                record.settings.tied.get_or_insert(Tied { to, options: BTreeMap::new() });
            }
            SettingsState::Resting(sync)
        }
        _ => {
            let old = &record.settings.clone();
            let is_unread =
                desired.options.is_empty() && desired.unset.is_empty() && old.applied.is_empty();
            let held = &if is_unread { Options::new() } else { cx.held()? };
            let live = target.live;
            let tied = None;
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
            record.settings.read_at = if is_unread { old.read_at } else { env.updated };
            let told = out.notices.len();
            let state = compare(cx, comparison.with_defaults(cx)?, target, record, out)?;
            note_refused(&mut record.reported, &out.notices[told..]);
            state
        }
    };
    report(entry, !target.repairs.is_empty(), record, out);
    match &mut state {
        SettingsState::Outdated(update, _) => {
            update.rollout.slot &= target.takes_a_turn;
            if let Some(cause) = &target.held_for {
                update.rollout.cause.clone_from(cause);
                update.rollout.back.clear();
            }
            update.rollout.is_by_hand = target.is_by_hand;
            update.rollout.is_with_version = target.is_with_version;
            record.settings.seen = None;
        }
        SettingsState::Resting(sync) => {
            record.settings.seen = (!target.is_before_move).then(|| (inputs(record, out), *sync));
            *sync = rest(cx, target, *sync, version, record, out);
        }
        SettingsState::Unreadable => {}
    }
    Ok(state)
}

/// Notes what settings that are not being sent wait for. Returns how they stand, given the gates.
fn rest(
    cx: EnvInput,
    target: &SettingsTarget,
    sync: SettingsSync,
    version: Option<&Label>,
    EnvRecord { settings, reported, .. }: &mut EnvRecord,
    out: &mut Output,
) -> SettingsSync {
    let digest = &target.desired.digest;
    let is_deferred = sync == SettingsSync::Deferred;
    let repairs =
        cx.entry.is_some_and(|it| it.drift == DriftPolicy::Repair) && reported.has(topic::DRIFT);
    if is_deferred {
        out.wait_at([&target.own[..], &target.templates].concat());
        out.wait_at(if repairs { target.repairs.clone() } else { Vec::new() });
    }
    out.waits.extend(settings.failure.iter().map(Wait::of_failure));
    if sync == SettingsSync::Met && settings.id.as_ref() != Some(digest) {
        settings.id = Some(digest.clone());
        out.values = Some(target.desired.values());
    }
    let is_stuck =
        sync == SettingsSync::Stuck || (is_deferred && target.templates.iter().any(Wait::is_stop));
    settings.behind.take_if(|(stuck, _)| !is_stuck || stuck != digest);
    if is_stuck {
        settings.behind.get_or_insert((digest.clone(), version.cloned()));
        return SettingsSync::Stuck;
    }
    sync
}

/// Drops what no longer matters once other settings are desired. Failures stay.
fn forget_outdated(
    cx: EnvInput,
    EnvRecord { settings, evidence, .. }: &mut EnvRecord,
    desired: &DesiredSettings,
) {
    if !settings.applied.values().any(|option| matches!(option.status, OptionStatus::Drifted(_))) {
        settings.repairs.expire(cx.now);
    }
    settings.forget_failures(|failure| failure.is_refusal && failure.desired != desired.digest);
    settings.reload_rest.take_if(|digest| *digest != desired.digest);
    let is_desired =
        |content: &Digest| desired.layers.values().any(|layer| layer.digest == *content);
    evidence.retain(|evidence| match (&evidence.part, evidence.finding) {
        (Part::Content(content), Finding::RanWell | Finding::Retried) => is_desired(content),
        _ => true,
    });
}

/// Notes the order of templates that are unchanged, which format 2 did not record.
fn note_places(record: &mut SettingsRecord, desired: &DesiredSettings) {
    for (name, mark) in &mut record.layers {
        mark.place = desired.layers.get(name).map_or(mark.place, |desired| desired.place);
    }
}

/// Whether an idle side holds a value that someone set there alone, and that users must not meet.
fn needs_repair_for_users(record: &SettingsRecord, target: &SettingsTarget) -> bool {
    let Some(live) = target.live else { return false };
    let mut desired =
        record.applied.iter().filter(|(key, _)| target.desired.options.contains_key(key));
    desired.any(|(key, option)| is_only_here(&option.status, live.applied.get(key)))
}

/// Ends the doubts of an environment that has its templates, once it has run them well for a watch.
/// Returns the wait until then, if it is healthy.
fn clear_doubts(cx: EnvInput, record: &mut EnvRecord) -> Option<Wait> {
    let EnvRecord { settings, rollout, health, evidence, .. } = &*record;
    let doubts = evidence.doubts().filter(|name| settings.layers.contains_key(*name));
    let names = Vec::from_iter(doubts.cloned());
    if names.is_empty() || settings.failure.is_some() || !rollout.is_at_rest() {
        return None;
    }
    let look = HealthAssessment::of(cx.env, record);
    let until = look.proven_at(settings.taken.max(health.alarmed), health.policy.watch)?;
    if health.blind_since.is_some() || cx.now < until {
        return health.blind_since.is_none().then_some(Wait::Watching { until });
    }
    prove(cx.input, record, &names);
    None
}

fn contents_digest(digests: Digests, changed: &[Content]) -> Digest {
    digests.0.digest(changed.iter().map(|content| &content.digest))
}

fn compare(
    cx: EnvInput,
    comparison: Comparison,
    target: &SettingsTarget,
    record: &mut EnvRecord,
    out: &mut Output,
) -> Result<SettingsState> {
    let settings = &mut record.settings;
    let mut diff = comparison.run();
    let is_changing = target.own.iter().any(|wait| matches!(wait, Wait::FilesChanging { .. }));
    settings.tied = tie(&comparison, &diff.edits, is_changing);
    let tied = settings.tied.clone().filter(|tied| !tied.options.is_empty());
    let comparison = Comparison { tied: tied.as_ref().map(|tied| &tied.options), ..comparison };
    if tied.is_some() {
        diff = comparison.run();
    }
    let is_late = |key: &OptionKey, edit: &Edit| {
        options::is_of_branch(key)
            && edit.value.is_some()
            && (target.is_before_move || edit.deferred)
    };
    if let Some(moving) = record.upkeep.open_move() {
        moving.has_late_options = diff.edits.iter().any(|(key, edit)| is_late(key, edit));
    }
    if target.is_before_move {
        diff.edits.retain(|key, edit| !is_late(key, edit));
    }
    Diff { applied: settings.applied, edits: out.edits } = diff;
    out.notes.extend(notes_on_nulls(&comparison, &out.edits));
    if lets_go_of_a_removal(&comparison) {
        settings.failure.take_if(|failure| failure.is_refusal);
    }
    if out.edits.is_empty() {
        settings.reload = false;
        settings.reload_rest = None;
        settings.failure.take_if(|failure| !failure.applied);
        let desired = &comparison.desired.layers;
        // Overrides or `ignore` may hide the very values that failed, which have then not run here.
        let is_barred = |it: &Content| record.evidence.bars(&Part::Content(it.digest.clone()));
        let is_new = !comparison.changed.is_empty() || settings.layers.len() != desired.len();
        if is_new && !comparison.changed.iter().any(is_barred) {
            settings.layers = desired.clone();
            settings.taken = cx.now;
        }
    }
    let mut state = conclude(cx, &comparison, settings, out)?;
    if let SettingsState::Outdated(update, _) = &mut state
        && !update.repair
    {
        let values = admitted_values(&comparison, &out.edits);
        update.id = Some(values.id.clone());
        out.values = Some(values);
    }
    Ok(state)
}

/// Whether `ignore` has come to cover an option of ours. If that option was to be removed, the update
/// is now another, though the desired settings are the same.
fn lets_go_of_a_removal(Comparison { entry, record, .. }: &Comparison) -> bool {
    record.applied.iter().any(|(key, applied)| applied.is_ours() && is_ignored(entry, key))
}

/// The edits of the entry's own `settings` that wait with a change of its templates: those that were
/// first seen along with it, or while files were still being written.
fn tie(
    comparison: &Comparison,
    edits: &BTreeMap<OptionKey, Edit>,
    is_changing: bool,
) -> Option<Tied> {
    if !edits.values().any(|edit| edit.source == EditSource::Template && edit.deferred) {
        return None;
    }
    let to = contents_digest(comparison.digests, comparison.changed);
    let own = edits.iter().filter(|(_, edit)| edit.source == EditSource::Manifest);
    let mut options = BTreeMap::from_iter(
        own.map(|(key, edit)| (key.clone(), comparison.digests.of(key, edit.value.as_ref()))),
    );
    if let Some(known) = comparison.record.tied.as_ref().filter(|it| it.to == to && !is_changing) {
        options.retain(|key, value| known.options.get(key) == Some(value));
    }
    Some(Tied { to, options })
}

/// The settings that an environment has once the edits that need not wait have arrived.
fn admitted_values(comparison: &Comparison, edits: &BTreeMap<OptionKey, Edit>) -> ReleaseValues {
    let mut values = comparison.desired.values();
    let waiting =
        edits.iter().filter(|(_, edit)| edit.deferred && edit.source != EditSource::Repair);
    let waiting = Vec::from_iter(waiting);
    if waiting.is_empty() {
        return values;
    }
    let record = comparison.record;
    for (key, edit) in waiting {
        let ours = record.applied.get(key).filter(|applied| applied.is_ours());
        let Some((applied, value)) = ours.zip(edit.held.clone()) else {
            values.options.remove(key);
            continue;
        };
        let template = if applied.inherited { record.layers.keys().next() } else { None };
        values.options.insert(key.clone(), (value, template.map(|name| TemplateRef::known(name))));
    }
    values.layers = record.layers.clone();
    let options = values.options.iter().map(|(key, (value, _))| (key, Some(value)));
    values.id = comparison.digests.of_layer(options);
    values
}

/// What follows from the edits in `out`: an update, or the reason for none.
pub(super) fn conclude(
    cx: EnvInput,
    comparison: &Comparison,
    settings: &mut SettingsRecord,
    out: &mut Output,
) -> Result<SettingsState> {
    let (update, changes) = compose_update(comparison, &out.edits);
    Ok(SettingsState::Resting(if settings.failure.is_some() {
        SettingsSync::Stuck
    } else if out.edits.is_empty() {
        SettingsSync::Met
    } else if changes.is_empty() {
        SettingsSync::Deferred
    } else if let Some(why) = objection(cx, comparison, settings, &out.edits, &changes)? {
        let message = format!(
            "The change of {} was not sent: {why}",
            options::named(&update.rollout.options)
        );
        out.notices.push(about(&Change::Settings(update), Kind::ChangeRefused, &message));
        let desired = comparison.desired.digest.clone();
        settings.fail(Failure::refusal(desired, message));
        settings.reload = false;
        SettingsSync::Stuck
    } else {
        return Ok(SettingsState::Outdated(update.into(), changes));
    }))
}
