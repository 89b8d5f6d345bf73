//! What the evidence says: whether a part is proven, whether that still stands, and where it failed.

#[cfg(test)]
mod tests;

use jiff::{SignedDuration, Timestamp};

use super::{
    entry::EntryPlanner,
    group,
    input::{PlanInput, Result},
    judge::{AlarmReading, HealthAssessment, has_lasting_harm},
    settings::has_list,
    wait::Wait,
};
use crate::model::{
    AppCounters, Change, Digest, EnvName, EnvRecord, Environment, Evidence, Finding, Label, Part,
    PlatformArn, TemplateRef,
};

/// What another entry is asked to have proven.
#[derive(Clone, Copy)]
pub enum Claim<'a> {
    Version(&'a Label),
    /// One content of a template.
    Content(&'a TemplateRef, &'a Digest),
    /// Its list of templates, as the manifest now has it.
    List,
    Platform(&'a PlatformArn),
    /// The values that its secrets have had since this time.
    Secret(Timestamp),
}

/// Why `source` has not proven a claim, or `None` if it has: it must have run the part well for `soak`.
pub fn proven(
    input: &PlanInput,
    source: &EnvName,
    claim: Claim,
    soak: SignedDuration,
) -> Result<Option<Wait>> {
    let until = match vouched_since(input, source, claim)? {
        Ok(since) => since + soak,
        Err(wait) => return Ok(Some(wait)),
    };
    let source = source.clone();
    Ok((input.now < until).then_some(Wait::Soaking { source, until }))
}

/// As `well_since`, for others to rely on. A version counts only once the source's whole group has it,
/// and not if a stack before the source has withdrawn it.
pub fn vouched_since(
    input: &PlanInput,
    source: &EnvName,
    claim: Claim,
) -> Result<Result<Timestamp, Wait>> {
    if let Claim::Version(label) = claim
        && (group::is_unfinished(input, source, label) || is_disowned(input, source, label))
    {
        return Ok(Err(Wait::Unproven { source: source.clone() }));
    }
    well_since(input, source, claim)
}

fn is_disowned(input: &PlanInput, source: &EnvName, label: &Label) -> bool {
    input.records.entries.get(source).is_some_and(|it| it.value.disowned.contains_key(label))
}

/// Since when `source` has run a part well, or why it does not. It must serve its users with that part,
/// with nothing about the part left to judge, and be healthy with quiet alarms.
pub fn well_since(
    input: &PlanInput,
    source: &EnvName,
    claim: Claim,
) -> Result<Result<Timestamp, Wait>> {
    let not_yet = match claim {
        Claim::Version(_) => Wait::Unproven { source: source.clone() },
        _ => Wait::After { earlier: source.clone() },
    };
    let Some((env, record)) = input.site(source) else { return Ok(Err(not_yet)) };
    let Some(since) = runs_since(input, source, claim, env, record) else {
        let is_settings = matches!(claim, Claim::Content(..) | Claim::List);
        let has_failed = is_settings && record.settings.failure.is_some();
        return Ok(Err(if has_failed {
            Wait::WaveStopped { by: env.name.clone() }
        } else {
            not_yet
        }));
    };
    if is_being_judged(claim, record) || input.is_mid_swap(source, env) {
        return Ok(Err(not_yet));
    }
    if record.checks.is_owed && !matches!(claim, Claim::Secret(_)) {
        return Ok(Err(not_yet));
    }
    let health = &record.health;
    let quiet = if health.blind_since.is_some() { input.now } else { health.alarmed };
    let look = HealthAssessment::of(Some(env), record);
    let Some(since) = look.proven_at(since.max(quiet), SignedDuration::ZERO) else {
        return Ok(Err(not_yet));
    };
    let alarms = alarms_of(input, source)?;
    Ok(match alarms.firing {
        Some((name, _)) => Err(Wait::Firing { source: source.clone(), name }),
        None => alarms.doubt.map_or(Ok(since), Err),
    })
}

/// Since when an environment has had a part that has not failed there.
fn runs_since(
    input: &PlanInput,
    source: &EnvName,
    claim: Claim,
    env: &Environment,
    record: &EnvRecord,
) -> Option<Timestamp> {
    let EnvRecord { versions, settings, upkeep, evidence, .. } = record;
    // On a pair, a rollback is noted on the side which was live at the time.
    let is_rolled_back = |part| finding_against(input, source, &part) == Some(Finding::Withdrawn);
    match claim {
        Claim::Version(label) => {
            let is_whole = versions.mixed.is_empty() && env.label.as_ref() == Some(label);
            let is_barred = evidence.bars_version(label)
                || input.app.rejected.contains_key(label)
                || is_rolled_back(Part::Version(label.clone()));
            (is_whole && versions.runs(label) && !is_barred).then_some(versions.since)
        }
        Claim::Content(template, content) => {
            let layer = settings.layers.get(&template.to_string())?;
            (layer.digest == *content).then_some(settings.taken)
        }
        Claim::List => {
            let templates = &input.entry(source)?.templates;
            has_list(&settings.layers, templates).then_some(settings.taken)
        }
        Claim::Platform(arn) => {
            let (seen, since) = upkeep.platform.as_ref()?;
            let runs = seen == arn && env.platform_arn().as_ref() == Some(arn);
            let is_barred =
                evidence.bars_platform(arn) || is_rolled_back(Part::Platform(arn.clone()));
            (runs && !is_barred).then_some(*since)
        }
        // Any change may have brought it the new value.
        Claim::Secret(since) => (upkeep.refreshed >= since).then_some(upkeep.refreshed),
    }
}

/// Whether a change that bears on a claim is yet to have its verdict.
fn is_being_judged(claim: Claim, EnvRecord { rollout, .. }: &EnvRecord) -> bool {
    match claim {
        Claim::Version(_) | Claim::Secret(_) => !rollout.is_at_rest(),
        Claim::Content(..) | Claim::List => {
            let sends =
                |change: &Change| matches!(change, Change::Settings(_) | Change::Launch { .. });
            rollout.owes_settings()
                || rollout.watch().is_some_and(|watch| watch.settings.is_some())
                || rollout.operation().is_some_and(|op| op.changes().any(sends))
        }
        Claim::Platform(_) => rollout.tasks().any(|task| task.platform().is_some()),
    }
}

fn alarms_of(input: &PlanInput, source: &EnvName) -> Result<AlarmReading> {
    let names = input.entry(source).map(|entry| entry.health.alarms.as_slice());
    AlarmReading::of(input, names.unwrap_or_default())
}

/// What has become of a proof that was given earlier.
#[derive(Clone, Debug, PartialEq)]
pub enum Proof {
    Stands,
    /// The source shows harm just now, which may pass.
    Suspended(Wait),
    /// It must be earned again.
    Withdrawn,
}

/// Whether a version or a platform version that `source` has proven is still proven. It is when the
/// source has only moved on, so that a busy source cannot outrun an approval.
pub fn standing(input: &PlanInput, source: &EnvName, part: &Part) -> Result<Proof> {
    let is_rejected =
        matches!(part, Part::Version(label) if input.app.rejected.contains_key(label));
    if is_rejected || finding_against(input, source, part).is_some() {
        return Ok(Proof::Withdrawn);
    }
    if matches!(part, Part::Version(label) if is_disowned(input, source, label)) {
        return Ok(Proof::Withdrawn);
    }
    let Some((env, record)) = input.site(source) else { return Ok(Proof::Stands) };
    let (runs_it, has_gone_back) = match part {
        Part::Version(label) => {
            let running = record.rollout.deploying().or(record.versions.running.as_ref());
            (record.versions.runs(label), is_older(input, running, Some(label))?)
        }
        Part::Platform(arn) => {
            let running = env.platform_arn();
            let has_left = |it: &PlatformArn| it.precedes(arn) || !it.shares_branch(arn);
            (running.as_ref() == Some(arn), running.as_ref().is_some_and(has_left))
        }
        Part::Content(_) | Part::Template(_) => (false, false),
    };
    let is_harmed = runs_it && HealthAssessment::of(Some(env), record).is_harmed();
    if has_gone_back || (runs_it && has_lasting_harm(Some(env), record)) {
        return Ok(Proof::Withdrawn);
    }
    let source = source.clone();
    if is_harmed {
        return Ok(Proof::Suspended(Wait::Unproven { source }));
    }
    Ok(match if runs_it { alarms_of(input, &source)?.firing } else { None } {
        Some((name, _)) => Proof::Suspended(Wait::Firing { source, name }),
        None => Proof::Stands,
    })
}

/// Whether a part was rolled back by hand on an entry, or else has failed there. An idle side that could
/// not catch up says nothing against a version that its users have.
pub fn finding_against(input: &PlanInput, name: &EnvName, part: &Part) -> Option<Finding> {
    let live = input.site(name).map(|(_, record)| record);
    let serves = matches!(part, Part::Version(label) if live.is_some_and(|it| it.versions.runs(label) && !it.is_on_bad()));
    let sides = input.entry(name)?.members(name).iter().filter_map(|it| input.records.envs.get(it));
    let findings = Vec::from_iter(sides.filter_map(|side| side.value.evidence.of(part)));
    if findings.contains(&Finding::Withdrawn) {
        return Some(Finding::Withdrawn);
    }
    (findings.contains(&Finding::Failed) && !serves).then_some(Finding::Failed)
}

/// Whether one version is known to be older than another.
pub fn is_older(input: &PlanInput, one: Option<&Label>, other: Option<&Label>) -> Result<bool> {
    let Some((one, other)) = one.zip(other).filter(|(one, other)| one != other) else {
        return Ok(false);
    };
    let one = input.stamp(one)?;
    let other = input.stamp(other)?;
    Ok(one.is_some() && one < other)
}

/// The wait of a version that was rejected, unless the entry's hold forces it.
pub fn rejection(entry: &EntryPlanner, label: &Label) -> Option<Wait> {
    let at = entry.input.app.rejected.get(label)?.at;
    let is_forced = entry.record.hold.iter().any(|it| it.label == *label && it.forces == Some(at));
    (!is_forced).then(|| Wait::VersionRejected { label: label.clone() })
}

/// Why a version is not sent to one of an entry's environments: it was rejected, has failed there, or
/// was rolled back by hand.
pub fn against_version(entry: &EntryPlanner, record: &EnvRecord, label: &Label) -> Option<Wait> {
    if let Some(wait) = rejection(entry, label) {
        return Some(wait);
    }
    match record.evidence.of_version(label)? {
        Finding::Failed => Some(Wait::VersionFailed { label: label.clone() }),
        Finding::Withdrawn if let Some(group) = &entry.entry.group => {
            Some(group::stopped(entry.input, group, entry.name, label))
        }
        Finding::Withdrawn => Some(Wait::VersionWithdrawn { label: label.clone() }),
        _ => None,
    }
}

/// As `against_version`, for a platform version.
pub fn against_platform(record: &EnvRecord, arn: &PlatformArn) -> Option<Wait> {
    let version = arn.version().into();
    match record.evidence.of(&Part::Platform(arn.clone()))? {
        Finding::Failed => Some(Wait::PlatformFailed { version }),
        Finding::Withdrawn => Some(Wait::PlatformWithdrawn { version }),
        _ => None,
    }
}

/// Whether an environment's own evidence keeps a content from the others.
pub fn stops(record: &EnvRecord, content: &Digest) -> bool {
    record.evidence.of(&Part::Content(content.clone())).is_some_and(|it| it != Finding::RanWell)
}

/// The environments that have any of these marks in the application's index.
pub fn marked<'a>(input: &'a PlanInput, marks: &[Digest]) -> impl Iterator<Item = &'a EnvName> {
    let index = input.records.counters.stops.iter();
    index.filter(|(_, own)| marks.iter().any(|mark| own.contains(mark))).map(|(name, _)| name)
}

/// Whether some environment has run this content of a template well.
pub fn has_run_well(input: &PlanInput, content: &Digest) -> bool {
    marked(input, &[content.proof()]).next().is_some()
}

pub fn is_harmed(input: &PlanInput, name: &EnvName) -> Result<bool> {
    let (env, record) = input.any_env(name)?;
    Ok(HealthAssessment::of(env, record).is_harmed())
}

/// Notes that the contents that an environment has of these templates have run well.
pub fn prove(input: &PlanInput, record: &mut EnvRecord, templates: &[String]) {
    for name in templates {
        record.evidence.forget(&Part::Template(name.clone()));
        if let Some(layer) = record.settings.layers.get(name)
            && !has_run_well(input, &layer.digest)
        {
            record.evidence.note(Part::Content(layer.digest.clone()), Finding::RanWell);
        }
    }
}

/// Lets the template contents that an environment has taken go on to others.
pub fn lift_stops(record: &mut EnvRecord) {
    for layer in record.settings.layers.values() {
        record.evidence.lift_stop(&layer.digest);
    }
}

/// Whether a change to one environment's record may let others go on, which are not due.
pub fn may_open(counters: &AppCounters, old: &EnvRecord, new: &EnvRecord) -> bool {
    let is_proof = |evidence: &&Evidence| evidence.finding == Finding::RanWell;
    let old_marks = old.marks();
    let new_marks = new.marks();
    let old_proofs =
        Vec::from_iter(old.evidence.iter().filter(is_proof).filter_map(|it| it.mark()));
    let is_lifted = old_marks.iter().any(|it| !new_marks.contains(it) && !old_proofs.contains(it));
    let is_doubted =
        |name: &String| counters.stops.values().any(|it| it.contains(&Digest::suspect(name)));
    let has_new_proof = new
        .evidence
        .iter()
        .filter(is_proof)
        .any(|it| old.evidence.of(&it.part) != Some(it.finding));
    is_lifted || (has_new_proof && new.settings.layers.keys().any(is_doubted))
}
