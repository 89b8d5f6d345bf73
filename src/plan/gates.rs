//! Gates: what may keep a change back. Each is a small function that returns a [`Wait`] or nothing.

use jiff::Timestamp;

use super::{
    health::HealthAssessment,
    input::{EnvInput, PlanInput},
    target::chain,
    wait::Wait,
};
use crate::model::{
    Approval, Change, Digest, Entry, EntryRecord, EnvName, EnvRecord, Label, SettingsRecord,
    TemplateRef,
};

/// A template, and the digest of its content.
pub type Content<'a> = (&'a TemplateRef, &'a Digest);

/// Keeps every change from a suspended entry, unless an operator holds it on a version.
pub fn suspension(input: &PlanInput, entry: &Entry, record: &EntryRecord) -> Option<Wait> {
    let manifest = input.manifest.ok().flatten().is_some_and(|manifest| manifest.suspend);
    let suspended = manifest || entry.suspend || record.suspended || input.app.suspended;
    (suspended && record.hold.is_none()).then_some(Wait::Suspended)
}

/// The gates that every call passes last, when nothing else is in its way.
pub fn before_call(input: &PlanInput) -> Option<Wait> {
    input.observe_only.then_some(Wait::ObserveOnly)
}

/// Keeps a promotion back until an operator has approved it.
pub fn approval(entry: &Entry, record: &EntryRecord, label: &Label) -> Option<Wait> {
    let waits = entry.approval == Approval::Manual && !record.approved.contains(label);
    waits.then(|| Wait::Approval { label: label.clone() })
}

/// Keeps a change back until `source` has run it well for long enough.
pub fn soak(now: Timestamp, source: &EnvName, until: Timestamp) -> Option<Wait> {
    (now < until).then(|| Wait::Soaking { source: source.clone(), until })
}

/// The gates that new template contents pass, one environment after another. A reload passes none.
pub fn wave(cx: EnvInput, record: &SettingsRecord, new: &[Content]) -> Option<Wait> {
    if new.is_empty() || record.reload {
        return None;
    }
    let is_bound = !record.layers.is_empty();
    stopped(cx, new)
        .or_else(|| new.iter().find_map(|(name, content)| after(cx, name, content, is_bound)))
        .or_else(|| turn(cx, is_bound))
}

/// Keeps back a content that failed on another environment.
fn stopped(cx: EnvInput, new: &[Content]) -> Option<Wait> {
    let mut others = cx.input.records.counters.stops.iter().filter(|(by, _)| *by != cx.name);
    let (by, _) = others.find(|(_, stops)| new.iter().any(|(_, new)| stops.contains(new)))?;
    Some(Wait::WaveStopped { by: by.clone() })
}

/// Keeps a content back until the nearest earlier entry with that template has shown it to be safe.
fn after(cx: EnvInput, template: &TemplateRef, content: &Digest, is_bound: bool) -> Option<Wait> {
    let (manifest, entry) = (cx.input.manifest.ok()??, cx.entry?);
    let (earlier, _) = chain(manifest, entry).find(|(_, e)| e.templates.contains(template))?;
    let not_yet = Some(Wait::After { earlier: earlier.clone() });
    let Some((env, record)) = cx.input.site(earlier) else { return not_yet };
    let EnvRecord { settings, rollout, .. } = record;
    let taken = settings.layers.get(&template.to_string()).is_some_and(|l| l.digest == *content);
    if !taken && settings.failure.is_some() {
        return Some(Wait::WaveStopped { by: env.name.clone() });
    }
    let trying = rollout.watch().is_some_and(|watch| watch.settings.is_some())
        || rollout.operation().is_some_and(|op| !matches!(op.change, Change::Deploy(_)));
    if !taken || trying || cx.input.is_mid_swap(earlier, env) {
        return not_yet;
    }
    if !is_bound {
        return None;
    }
    let proven = HealthAssessment::of(Some(env), record).proven_at(settings.taken, entry.soak);
    proven.map_or(not_yet, |until| soak(cx.now, earlier, until))
}

/// Keeps a wave to `max_parallel`. A first binding is no change to the template, and takes no turn.
fn turn(cx: EnvInput, is_bound: bool) -> Option<Wait> {
    let (records, most) = (cx.input.records, cx.input.manifest.ok()??.max_parallel);
    let own = u64::from(records.env(cx.name).value.rollout.is_taking());
    (is_bound && records.counters.taking.saturating_sub(own) >= most as u64).then_some(Wait::Turn)
}
