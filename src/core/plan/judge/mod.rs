//! Judge: what has happened since the last look, and whether a change was good, bad or unproven.
//!
//! It writes evidence and the way back from a failure. It sends nothing, so it runs for environments
//! that are suspended or unmanaged too.

mod aftermath;
mod alarms;
mod branch;
pub mod checks;
mod health;
mod limit;
mod outcome;
mod swap;
#[cfg(test)]
mod tests;
mod verdict;
mod watch;

use std::mem;

pub use aftermath::tell_aftermath;
pub use alarms::AlarmReading;
pub use branch::is_half_way;
pub use health::{HealthAssessment, has_lasting_harm, is_echo};
pub use outcome::record_answer;
pub use swap::record_swap_answer;
#[cfg(test)]
pub use verdict::SKEW;
pub use verdict::{EVENT_LAG, is_overdue};

use self::limit::{UPDATE_LIMIT, update_limit};
use crate::{
    model::{
        Change, EnvRecord, Environment, Finding, Identity, Kind, MAX_KEEP_PER_ENVIRONMENT, Notice,
        Part, Phase, Retired, Spells, Status, StepBack, Subject, TICK, topic,
    },
    plan::{
        entry::{EntryPlanner, serving},
        env::EnvPlanner,
        input::{EnvInput, Result},
        messages::announce,
        output::Output,
        releases,
    },
};

/// Judges what concerns a whole entry: a pair's swap, and the release.
pub fn judge_entry(entry: &mut EntryPlanner, members: &mut [EnvPlanner]) -> Result<()> {
    if let [blue, green] = members {
        let (live, idle) = if green.cx.is_live() { (green, blue) } else { (blue, green) };
        swap::judge_swap(entry, live, idle)?;
    }
    if let Some(version) = serving(members).and_then(|it| it.out.deployed.as_ref()) {
        entry.record.expected = Some(version.label.clone());
        if entry.record.version_to_run().as_ref() == Some(version) {
            entry.record.serve(version);
        }
    }
    releases::judge(entry, members)
}

/// Brings one environment's record up to date, and returns what has happened.
pub fn judge(cx: EnvInput, record: &mut EnvRecord) -> Result<Output> {
    if let Some(entry) = cx.entry {
        record.health.policy.clone_from(&entry.health);
        // A pair's alarms speak of the side that has the users.
        if entry.pair.is_some() && !cx.is_live() {
            record.health.policy.alarms.clear();
        }
    } else if cx.input.broken.is_none() && record.rollout.is_at_rest() {
        record.health.policy.alarms.clear();
    }
    note_identity(cx, record);
    checks::note_wanted(cx, record);
    note_limit(cx, record)?;
    let mut out = Output::default();
    let ended = outcome::settle_operation(cx, record, &mut out)?;
    branch::note_operation(cx, record, &ended);
    let mut notices = Vec::from_iter(ended.into_iter().map(announce));
    notices.extend(note_version(cx, record));
    note_health(cx, record);
    let alarms = AlarmReading::about(cx, record)?;
    record.health.count_alarms(cx.now, alarms.firing.is_some(), alarms.doubt.is_some());
    out.alarm = alarms.firing.map(|(name, _)| name);
    let mut failed_check = checks::read_answers(cx, record, &mut notices)?;
    let watched = watch::settle_watch(cx, record, &mut failed_check, &mut notices)?;
    branch::note_verdicts(cx, record, &watched);
    out.has_bad_settings |= watched.iter().any(|event| {
        matches!(event, (change @ Change::Settings(_), Phase::Failed(_)) if !change.is_revert())
    });
    notices.extend(watched.into_iter().map(announce));
    notices.extend(failed_check.map(|why| checks::unwatched_failure(cx, record, &why)));
    notices.extend(checks::ask_unwatched(cx, record));
    note_good(cx, record);

    note_platform(cx, record);
    if let Some(entry) = cx.entry {
        record.rollout.keep_to(entry.rollback);
    }
    Ok(Output { notices, ..out })
}

/// Notes which environment has the name. A new id is a new one, and the old keeps its references.
fn note_identity(cx: EnvInput, record: &mut EnvRecord) {
    let Some(env) = cx.living() else {
        let Identity { id, gone, .. } = &mut record.identity;
        *gone = id.as_ref().map(|_| gone.unwrap_or(cx.now));
        record.upkeep.failed_restart = None;
        // No proof can come from it any more.
        if cx.env.is_some() || *gone <= Some(cx.now - TICK * 2) {
            record.evidence.retain(|evidence| evidence.finding != Finding::InDoubt);
        }
        return;
    };
    if let Some(old_id) = record.identity.id.clone().filter(|id| *id != env.id) {
        let mut old = mem::take(record);
        record.rollout = old.rollout.take_launch();
        let labels = old.in_use().chain(old.versions.good.first()).cloned().collect();
        let at = old.identity.gone.unwrap_or(cx.now);
        old.identity.retired.insert(old_id, Retired { labels, at });
        record.identity = old.identity;
        record.health.policy = old.health.policy;
        // What failed under this name is still kept from the others.
        record.evidence = old.evidence;
        record.evidence.retain(|evidence| !matches!(evidence.part, Part::Version(_)));
    }
    if record.identity.id.as_ref() != Some(&env.id)
        && cx.entry.is_some_and(|entry| entry.restart_on_rotation)
    {
        record.upkeep.refreshed = env.created;
    }
    let EnvRecord { identity, health, rollout, reported, .. } = record;
    identity.retired.remove(&env.id);
    identity.id = Some(env.id.clone());
    identity.gone = None;
    identity.is_new_side &= cx.is_idle();
    identity.launched |= cx.entry.is_some_and(|entry| entry.create);
    reported.forget(|topic| topic == topic::LAUNCH);
    let is_busy = !env.is_ready() && !rollout.is_in_flight();
    // Someone else's update hides what ours has done, so its time is no part of the watch.
    if health.busy_since.is_some() && env.is_ready() {
        rollout.prolong_watch(cx.now + health.policy.watch);
    }
    health.busy_since = is_busy.then(|| health.busy_since.unwrap_or(cx.now));
}

/// Gives up the rollback of a platform version that it no longer has, or never got.
fn note_platform(cx: EnvInput, EnvRecord { rollout, .. }: &mut EnvRecord) {
    let running = cx.env.filter(|env| env.is_ready()).map(Environment::platform_arn);
    let has_left = |failed: &_| running.iter().any(|running| running.as_ref() != Some(failed));
    rollout.give_up(|step| match step {
        StepBack::Platform { failed, .. } => cx.living().is_none() || has_left(failed),
        _ => false,
    });
}

/// Notes how long an update may take, once it has outlasted the least limit.
fn note_limit(cx: EnvInput, EnvRecord { health, rollout, .. }: &mut EnvRecord) -> Result<()> {
    let began = rollout.operation().map(|op| op.at).or(health.busy_since);
    let is_long = began.is_some_and(|at| cx.now > at + UPDATE_LIMIT)
        && cx.env.is_some_and(|env| env.is_alive() && env.status != Status::Launching);
    health.update_limit = match health.update_limit {
        None if is_long && cx.input.reads.outage.is_none() => {
            Some(update_limit(cx.input.settings(cx.name)?))
        }
        known if is_long => known,
        _ => None,
    };
    Ok(())
}

/// Notes a version that someone else put there, or is putting there.
fn note_version(
    cx: EnvInput,
    EnvRecord { versions, rollout, health, checks, .. }: &mut EnvRecord,
) -> Option<Notice> {
    if rollout.is_in_flight() {
        return None;
    }
    let env = cx.living()?;
    if !env.is_ready() {
        let target = env.label.as_ref().filter(|label| !versions.runs(label))?;
        versions.mixed.extend(versions.moving_to.replace(target.clone()).filter(|l| l != target));
        return None;
    }
    // An update that was under way at the first look may have shown the label that it replaced.
    let aimed_at = versions.moving_to.take().filter(|_| versions.running.is_some());
    if env.label == versions.running {
        // If it was moving, and is back on the old label, that deploy failed.
        versions.mixed.extend(aimed_at);
        return None;
    }
    let before = mem::replace(&mut versions.running, env.label.clone());
    versions.since = cx.now;
    versions.is_unwatched = true;
    health.spells = Spells::default();
    versions.mixed = aimed_at.into_iter().filter(|label| !cx.shows(label)).collect();
    rollout.give_up(StepBack::is_version);
    // What ran there when it was first seen is not put to the checks.
    checks.begin(checks.is_owed || (before.is_some() && !cx.is_idle()));
    let (before, label) = before.zip(env.label.as_ref())?;
    let message = format!("Someone else deployed {label} in place of {before}");
    Some(Notice::new(Kind::OutsideChange, message).change(Subject::Version).label(label))
}

/// Notes its spells of bad health, and since when it has been healthy. An update that shows no harm
/// does not break that stretch, and nor do spells within the grace.
fn note_health(cx: EnvInput, record: &mut EnvRecord) {
    let look = HealthAssessment::of(cx.env, record);
    let EnvRecord { health, rollout, .. } = record;
    // A watch does not answer for the harm that a later update shows.
    let is_excused = rollout.watch().is_some() && !cx.env.is_some_and(Environment::is_ready);
    health.count(cx.now, look.is_harmed() && !is_excused);
    let unbroken = if health.is_past_grace() { None } else { health.healthy_since };
    health.healthy_since = match look {
        HealthAssessment::Healthy(_) => unbroken.or(Some(cx.now)),
        HealthAssessment::Unknown(Some(Status::Ready)) => None,
        HealthAssessment::Harmed(..) | HealthAssessment::Unknown(_) => unbroken,
    };
    let changed = rollout.operation().map_or(health.changed, |op| op.at);
    if cx.env.is_some_and(|env| health.policy.accept.contains(&env.health))
        && unbroken.is_some_and(|since| since < changed)
    {
        rollout.clear_baseline();
    }
}

/// Marks a version good once it is seen healthy with nothing of ours left to prove. An outside
/// deploy gets no watch, so it loses that mark if it sickens as soon as a watch would have seen.
fn note_good(cx: EnvInput, record: &mut EnvRecord) {
    let Some(label) = record.versions.running.clone() else { return };
    if !record.rollout.is_at_rest() || record.checks.is_owed {
        return;
    }
    let look = HealthAssessment::of(cx.env, record);
    let EnvRecord { versions, health, evidence, .. } = record;
    let has_sickened = matches!(look, HealthAssessment::Harmed(_, Status::Ready))
        && health.is_past_grace()
        && cx.now < versions.since + health.policy.watch + health.policy.grace * 2;
    if look.is_healthy() && versions.mixed.is_empty() && !evidence.bars_version(&label) {
        versions.good.retain(|good| *good != label);
        versions.good.insert(0, label);
        versions.good.truncate(MAX_KEEP_PER_ENVIRONMENT + 1);
    } else if has_sickened && versions.is_unwatched && versions.good.len() > 1 {
        versions.good.retain(|good| *good != label);
    }
}
