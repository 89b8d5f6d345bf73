//! Leaving a version that was rejected, or that the entry's group has recalled.
//!
//! The entry gets a hold on its last good version, so that it goes back as it would for `rollback`:
//! past every gate, with its settings as they are, and on a pair by a swap. That hold ends by itself,
//! and passes no suspension. An operator's hold on the rejected version moves there and stays.

use super::goal::note_supply;
use crate::{
    model::{EntryRecord, Finding, HeldSettings, Hold, Label, Part, RollbackPolicy, StepBack},
    plan::{
        entry::{EntryPlanner, serving},
        env::EnvPlanner,
        evidence::{against_version, rejection},
        gates,
        input::Result,
        messages::refusal,
        versions::supply::is_gone,
        wait::Wait,
    },
};

const TOPIC: &str = "rejected";

/// Places, moves or ends the hold that leads away from a rejected or recalled version.
pub fn leave(entry: &mut EntryPlanner, members: &mut [EnvPlanner]) -> Result<()> {
    let is_stopped = gates::is_suspended(entry) && entry.record.hold_by_hand().is_none();
    let rejected = to_leave(entry, members);
    entry.record.pair.stalled.take_if(|(label, _)| Some(&*label) != rejected.as_ref());
    let stalled =
        entry.record.pair.stalled.clone().filter(|_| entry.record.hold_by_hand().is_none());
    let back = match (&rejected, stalled) {
        (None, _) => Err(None),
        (Some(_), _) if is_stopped => Err(Some("it is suspended".into())),
        (Some(_), Some((_, why))) => Err(Some(why)),
        (Some(_), None) => {
            last_good(entry, members)?.ok_or(Some("it has no good version to go back to".into()))
        }
    };
    if let (Some(rejected), Ok(back)) = (&rejected, &back)
        && note_supply(&mut members[0], back)?.is_none()
    {
        hold(entry, members, rejected.clone(), back.clone());
    } else {
        let coming = coming(entry, members).cloned();
        let is_over = |hold: &Hold| is_stopped || coming.as_ref() != Some(&hold.label);
        entry.record.hold.take_if(|hold| hold.leaves.is_some() && is_over(hold));
    }
    let running = rejected.filter(|label| has_users(members, label));
    let wait = running.zip(back.err().flatten()).map(|(label, why)| staying(entry, label, why));
    entry.out.waits.extend(wait);
    Ok(())
}

fn is_recalled(entry: &EntryPlanner, label: &Label) -> bool {
    entry.record.recall.as_ref().is_some_and(|recall| recall.label == *label)
}

fn must_leave(entry: &EntryPlanner, label: &Label) -> bool {
    rejection(entry, label).is_some() || is_recalled(entry, label)
}

/// The wait of an entry that cannot leave a version.
fn staying(entry: &EntryPlanner, label: Label, why: String) -> Wait {
    if rejection(entry, &label).is_some() {
        Wait::RunsRejected { label, why }
    } else {
        Wait::RunsRecalled { label, why }
    }
}

/// Whether a person has been told that the entry cannot leave a version.
pub fn is_stranded(record: &EntryRecord) -> bool {
    record.reported.has(TOPIC)
}

/// Tells a person if its users keep a version that they must leave. It follows the plan of the entry's environments.
pub fn note_rejected(entry: &mut EntryPlanner, members: &[EnvPlanner]) {
    let is_obstacle =
        |wait: &Wait| matches!(wait, Wait::RunsRejected { .. } | Wait::RunsRecalled { .. });
    if !entry.out.waits.iter().any(is_obstacle)
        && let Some(label) = to_leave(entry, members).filter(|label| has_users(members, label))
        && let Some(stall) = stall(entry, members)
    {
        let why = match stall {
            Wait::Terminated => "its idle side is gone".into(),
            stall => format!("the way back is blocked: {}", stall.brief()),
        };
        if members.len() > 1 && entry.record.hold.take_if(|hold| hold.leaves.is_some()).is_some() {
            entry.record.pair.stalled = Some((label.clone(), why.clone()));
            entry.out.waits.retain(|wait| wait.going_back_to().is_none());
            // A fix may be waiting.
            entry.is_due_again = true;
        }
        entry.out.waits.push(staying(entry, label, why));
    }
    let alert = refusal(entry.out.waits.iter().find(|wait| is_obstacle(wait)));
    // The alert stands while a fix is on its way.
    if alert.is_some() || !serving(members).is_some_and(|here| is_exposed(entry, here)) {
        entry.out.notices.extend(entry.record.reported.news(TOPIC, alert));
    }
}

/// What keeps a hold from being met until a person acts, once nothing is under way.
fn stall(entry: &EntryPlanner, members: &[EnvPlanner]) -> Option<Wait> {
    let waits = || entry.waits(members);
    let is_moving = !entry.is_at_rest(members) || waits().any(Wait::is_pending);
    let blocks = |wait: &&Wait| {
        (wait.is_trouble() && !matches!(wait, Wait::BrokenFile { .. }))
            || **wait == Wait::Terminated
    };
    if is_moving || entry.input.observe_only { None } else { waits().find(blocks).cloned() }
}

fn has_users(members: &[EnvPlanner], label: &Label) -> bool {
    serving(members).is_some_and(|here| here.record.in_use().any(|it| it == label))
}

fn is_exposed(entry: &EntryPlanner, here: &EnvPlanner) -> bool {
    here.cx.living().is_some() && here.record.in_use().any(|label| must_leave(entry, label))
}

/// The version that a deploy or a swap is bringing to its users.
fn coming<'a>(entry: &'a EntryPlanner, members: &'a [EnvPlanner]) -> Option<&'a Label> {
    let swapping = entry.record.pair.swapping().and_then(|swap| swap.label.as_ref());
    swapping.or(serving(members)?.record.rollout.deploying())
}

/// The rejected or recalled version that it is held on, or that its users have or are getting.
fn to_leave(entry: &EntryPlanner, members: &[EnvPlanner]) -> Option<Label> {
    let is_unwanted = |label: &&Label| must_leave(entry, label);
    if let Some(held) = entry.record.hold_by_hand().map(|hold| &hold.label).filter(is_unwanted) {
        return Some(held.clone());
    }
    let here = serving(members).filter(|here| here.cx.living().is_some())?;
    if let Some(coming) = coming(entry, members) {
        return Some(coming).filter(is_unwanted).cloned();
    }
    let versions = &here.record.versions;
    let mut labels = Vec::from_iter(&versions.running);
    let finding = versions.running.as_ref().and_then(|it| here.record.evidence.of_version(it));
    if members.len() == 1 {
        labels.extend(&versions.mixed);
    } else if finding == Some(Finding::Failed) && entry.entry.rollback != RollbackPolicy::Off {
        // The side that a swap back would lead to cannot be used.
        labels.extend(&entry.record.pair.previous);
    }
    labels.into_iter().find(is_unwanted).cloned()
}

/// The version that an operator holds, or else the newest that has served its users well, if it may run.
fn last_good(entry: &EntryPlanner, members: &[EnvPlanner]) -> Result<Option<Label>> {
    let Some(here) = serving(members) else { return Ok(None) };
    let good = || here.record.good_versions();
    let running = good().filter(|label| here.record.versions.runs(label));
    let held =
        entry.record.hold_by_hand().filter(|it| it.refusal.is_none()).map(|hold| &hold.label);
    let recalled = entry.record.recall.as_ref().and_then(|recall| recall.to.as_ref());
    for label in held
        .into_iter()
        .chain(recalled)
        .chain(running)
        .chain(&entry.record.pair.once_live)
        .chain(good())
    {
        let is_barred =
            members.iter().any(|it| against_version(entry, &it.record, label).is_some());
        if !is_barred && !is_gone(entry.input, label)? {
            return Ok(Some(label.clone()));
        }
    }
    Ok(None)
}

fn hold(entry: &mut EntryPlanner, members: &mut [EnvPlanner], rejected: Label, back: Label) {
    let is_of_group = match entry.record.hold_by_hand() {
        Some(held) => held.is_of_group,
        None => rejection(entry, &rejected).is_none(),
    };
    let EntryPlanner { input, record, .. } = entry;
    if record.hold.as_ref().is_none_or(|hold| hold.label != back || hold.refusal.is_some()) {
        record.asker = input.app.rejected.get(&rejected).map(|it| it.author.clone());
        // Settings that cannot come back must not keep the version from going back.
        if record.hold.is_some() {
            record.recall.iter_mut().for_each(|recall| recall.settings = None);
        }
        let settings = record.recall.as_ref().and_then(|recall| recall.settings.clone());
        let settings = settings.map_or(HeldSettings::Current, HeldSettings::Saved);
        let new = Hold { is_rollback: true, is_of_group, ..Hold::new(back.clone(), input.now) };
        record.hold = Some(match record.hold_by_hand() {
            Some(held) if held.refusal.is_none() => Hold { settings: held.settings.clone(), ..new },
            Some(_) => new,
            None => Hold { leaves: Some(rejected), settings, ..new },
        });
        for EnvPlanner { record, .. } in members {
            if !record.versions.mixed.is_empty() {
                record.evidence.note(Part::Version(back.clone()), Finding::Retried);
            }
            record.rollout.give_up(StepBack::is_version);
            record.identity.idle_since = None;
        }
    }
    // Someone may have brought the rejected version back since the same request was answered.
    if record.version_to_run().is_some_and(|version| record.has_served(&version)) {
        record.served.version = None;
    }
}
