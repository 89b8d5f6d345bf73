//! Gates: what may keep a change back. Each is a small function that returns a [`Wait`] or nothing.

use jiff::{SignedDuration, Timestamp};

use super::{
    alarms::AlarmReading,
    health::HealthAssessment,
    input::{EnvInput, PlanInput, Result},
    target::{Target, chain},
    wait::Wait,
};
use crate::model::{
    AppCounters, AppRecord, Approval, Change, Digest, Entry, EntryRecord, EnvName, EnvRecord,
    Label, Manifest, Reason, Rebuffs, SettingsRecord, Source, TemplateRef,
};

/// The first pause after "Must be Ready", and how long that answer is put up with.
const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(10);
const PATIENCE: SignedDuration = SignedDuration::from_mins(10);

/// How long a resolver may keep a CNAME's old target. AWS gives no figure.
const DRAIN: SignedDuration = SignedDuration::from_mins(5);

/// A template, and the digest of its content.
pub type Content<'a> = (&'a TemplateRef, &'a Digest);

/// Keeps every change from a suspended entry, unless an operator holds it.
pub fn suspension(input: &PlanInput, entry: &Entry, record: &EntryRecord) -> Option<Wait> {
    let own = (entry.suspend || record.suspended).then_some(Wait::Suspended);
    if record.is_held() {
        None
    } else {
        own.or(application(input.manifest.ok().flatten(), input.app))
    }
}

/// Keeps every change from a suspended application, and the scheduled cleanup too.
pub fn application(manifest: Option<&Manifest>, record: &AppRecord) -> Option<Wait> {
    (record.suspended || manifest.is_some_and(|it| it.suspend)).then_some(Wait::Suspended)
}

/// Keeps all but rollbacks from an entry whose settings an operator holds, and from any entry while
/// the manifest is broken. A hold on a version passes.
pub fn standstill(input: &PlanInput, record: &EntryRecord) -> bool {
    record.hold.is_none() && (record.settings_hold.is_some() || input.broken.is_some())
}

/// The gates that every call passes last, when nothing else is in its way.
pub fn before_call(input: &PlanInput, rebuffs: Option<Rebuffs>) -> Option<Wait> {
    input.observe_only.then_some(Wait::ObserveOnly).or_else(|| rebuffed(input.now, rebuffs))
}

/// Keeps a call back for ever longer while Beanstalk answers "Must be Ready". In the end it is
/// tried only when something else prompts a look.
fn rebuffed(now: Timestamp, rebuffs: Option<Rebuffs>) -> Option<Wait> {
    let Rebuffs { first, last } = rebuffs?;
    if let Some(wait) = never_ready(rebuffs) {
        return (now < last + PATIENCE).then_some(wait);
    }
    let until = (last + last.duration_since(first).max(FIRST_PAUSE)).min(first + PATIENCE);
    (now < until).then_some(Wait::NotReady { until })
}

/// The wait of an environment that has answered "Must be Ready" for too long.
pub fn never_ready(rebuffs: Option<Rebuffs>) -> Option<Wait> {
    rebuffs.filter(|it| it.last >= it.first + PATIENCE).map(|_| Wait::NeverReady)
}

/// Keeps a change from a pair's old side while DNS may still send users there.
pub fn drain(now: Timestamp, record: &EnvRecord, change: &Change) -> Option<Wait> {
    let until = record.identity.idle_since? + DRAIN;
    (now < until && !change.is_rollback() && !change.is_launch())
        .then_some(Wait::Draining { until })
}

/// Keeps an upload back while a newer one in the bucket is yet to be registered or rejected.
pub fn superseded(cx: EnvInput, change: &Change) -> Result<Option<Wait>> {
    let version = match change {
        Change::Deploy(deploy) => Some(&deploy.version),
        Change::Launch { version, .. } => version.as_ref(),
        Change::Settings(_) | Change::Upkeep(_) => None,
    };
    let (Some(Reason::Upload(stamp)), Some(Source::Follow(glob))) =
        (version.map(|it| &it.reason), cx.entry.map(|it| &it.source))
    else {
        return Ok(None);
    };
    Ok(cx.input.newer_upload(stamp, glob)?.map(|key| Wait::NewerUpload { key: key.clone() }))
}

/// Keeps a promotion back until an operator has approved it.
pub fn approval(entry: &Entry, record: &EntryRecord, label: &Label) -> Option<Wait> {
    let waits = entry.approval == Approval::Manual && !record.approved.contains(label);
    waits.then(|| Wait::Approval { label: label.clone() })
}

/// Keeps a change back until `source` has run it well, with quiet alarms, for `period` since it
/// `changed`. `unwell` is the wait while the source is not healthy.
pub fn soak(
    input: &PlanInput,
    source: &EnvName,
    changed: Timestamp,
    period: SignedDuration,
    unwell: Wait,
) -> Result<Option<Wait>> {
    let Some((env, record)) = input.site(source) else { return Ok(Some(unwell)) };
    let look = HealthAssessment::of(Some(env), record);
    let quiet = if record.health.blind_since.is_some() { input.now } else { record.health.alarmed };
    let Some(until) = look.proven_at(changed.max(quiet), period) else {
        return Ok(Some(unwell));
    };
    let names = input.entry(source).map(|entry| entry.health.alarms.as_slice());
    let (alarms, source) = (AlarmReading::of(input, names.unwrap_or_default())?, source.clone());
    Ok(match alarms.firing {
        Some((name, _)) => Some(Wait::Firing { source, name }),
        None => alarms.doubt.or((input.now < until).then_some(Wait::Soaking { source, until })),
    })
}

/// The gates that new template contents pass, one environment after another. A reload passes none.
pub fn wave(cx: EnvInput, record: &SettingsRecord, new: &[Content]) -> Result<Option<Wait>> {
    if new.is_empty() || record.is_reloading() {
        return Ok(None);
    }
    let is_suspect =
        new.iter().any(|(template, _)| record.suspects.contains(&template.to_string()));
    let (is_bound, mut wait) = (!record.layers.is_empty(), stopped(cx, record, new));
    // A fix goes first to where the harm is.
    let is_urgent = is_suspect && is_harmed(cx.input, cx.name);
    for content in new {
        if wait.is_none() && !is_urgent {
            wait = if is_suspect { None } else { proof(cx, *content) };
            wait = if wait.is_none() { after(cx, *content, is_bound)? } else { wait };
        }
    }
    Ok(wait.or_else(|| turn(cx, is_bound)))
}

/// Keeps a launch from bringing a content that failed elsewhere, or is in doubt, to one more place.
pub fn launch(cx: EnvInput, record: &SettingsRecord, all: &[Content]) -> Option<Wait> {
    stopped(cx, record, all).or_else(|| all.iter().find_map(|content| proof(cx, *content)))
}

/// Keeps back a content that failed on another environment. If it failed here too, it is this one's
/// own failure that counts, or two that failed would wait for each other.
fn stopped(cx: EnvInput, record: &SettingsRecord, new: &[Content]) -> Option<Wait> {
    let untried = || new.iter().filter(|(_, content)| !record.stops.contains(content));
    let mut others = cx.input.records.counters.stops.iter().filter(|(by, _)| *by != cx.name);
    let (by, _) = others.find(|(_, stops)| untried().any(|(_, new)| stops.contains(new)))?;
    Some(Wait::WaveStopped { by: by.clone() })
}

/// Keeps back a content that has run well nowhere, while its template is suspect somewhere else.
fn proof(cx: EnvInput, (template, content): Content) -> Option<Wait> {
    let (marks, manifest) = (&cx.input.records.counters.stops, cx.input.manifest.ok()??);
    let is_ours = |name| {
        cx.name == name || cx.entry.iter().flat_map(|it| &it.pair).any(|pair| pair.contains(name))
    };
    let follows = |name: &EnvName| {
        let earlier = Target::named(manifest, name).map(|target| target.earlier(manifest));
        earlier.iter().flatten().any(|it| it.members.contains(cx.name))
    };
    let suspect = Digest::suspect(&template.to_string());
    let others = marks.iter().filter(|(name, marks)| marks.contains(&suspect) && !is_ours(*name));
    let mut suspects = others.map(|(name, _)| name);
    let on = match suspects.clone().find(|name| is_harmed(cx.input, name)) {
        Some(harmed) => harmed,
        // One that comes after this, and is well again, waits for this one as it always does.
        None if suspects.clone().any(follows) => return None,
        None => suspects.next()?,
    };
    (!is_proven(cx.input, content)).then(|| Wait::NoProof { on: on.clone() })
}

/// Whether some environment has run this content of a template well.
pub fn is_proven(input: &PlanInput, content: &Digest) -> bool {
    input.records.counters.stops.values().any(|marks| marks.contains(&content.proof()))
}

/// Whether a change to one environment's record may let others go on, which are not due.
pub fn may_open(counters: &AppCounters, old: &EnvRecord, new: &EnvRecord) -> bool {
    if old.upkeep.marks().any(|mark| new.upkeep.marks().all(|other| other != mark)) {
        return true;
    }
    let (old, new) = (&old.settings, &new.settings);
    let is_suspect =
        |name: &String| counters.stops.values().any(|it| it.contains(&Digest::suspect(name)));
    old.stops.iter().any(|stop| !new.stops.contains(stop))
        || !old.suspects.is_subset(&new.suspects)
        || (new.proofs.iter().any(|it| !old.proofs.contains(it))
            && new.layers.keys().any(is_suspect))
}

fn is_harmed(input: &PlanInput, name: &EnvName) -> bool {
    HealthAssessment::of(input.envs.get(name), &input.records.env(name).value).is_harmed()
}

/// Keeps a content back until the nearest earlier entry with that template has shown it to be safe.
fn after(cx: EnvInput, (template, content): Content, is_bound: bool) -> Result<Option<Wait>> {
    let (Ok(Some(manifest)), Some(entry)) = (cx.input.manifest, cx.entry) else { return Ok(None) };
    let earlier = chain(manifest, entry).find(|(_, e)| e.templates.contains(template));
    let Some((earlier, _)) = earlier else { return Ok(None) };
    let not_yet = Wait::After { earlier: earlier.clone() };
    let Some((env, record)) = cx.input.site(earlier) else { return Ok(Some(not_yet)) };
    let EnvRecord { settings, rollout, .. } = record;
    let taken = settings.layers.get(&template.to_string()).is_some_and(|l| l.digest == *content);
    if !taken && settings.failure.is_some() {
        return Ok(Some(Wait::WaveStopped { by: env.name.clone() }));
    }
    let trying = rollout.pending_revert().is_some()
        || rollout.watch().is_some_and(|watch| watch.settings.is_some())
        || rollout
            .operation()
            .is_some_and(|op| !matches!(op.change, Change::Deploy(_) | Change::Upkeep(_)));
    if !taken || trying || cx.input.is_mid_swap(earlier, env) {
        return Ok(Some(not_yet));
    }
    if !is_bound {
        return Ok(None);
    }
    soak(cx.input, earlier, settings.taken, entry.soak, not_yet)
}

/// Keeps a wave to `max_parallel`. A first binding is no change to the template, and takes no turn.
pub fn turn(cx: EnvInput, is_bound: bool) -> Option<Wait> {
    let (records, most) = (cx.input.records, cx.input.manifest.ok()??.max_parallel);
    let own = u64::from(records.env(cx.name).value.rollout.is_taking());
    (is_bound && records.counters.taking.saturating_sub(own) >= most as u64).then_some(Wait::Turn)
}

/// Keeps back upkeep for a platform version or for secrets that have harmed an environment elsewhere.
pub fn upkeep_stopped(
    input: &PlanInput,
    ours: &[&EnvName],
    change: &str,
    what: &[&str],
) -> Option<Wait> {
    let stops = Vec::from_iter(what.iter().map(|what| Digest::upkeep_stop(what)));
    let mut others = input.records.counters.stops.iter().filter(|(by, _)| !ours.contains(by));
    let (by, _) = others.find(|(_, marks)| stops.iter().any(|stop| marks.contains(stop)))?;
    Some(Wait::UpkeepStopped { change: change.into(), by: by.clone() })
}
