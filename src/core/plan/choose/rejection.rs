//! Leaving a version that was rejected.
//!
//! The entry gets a hold on its last good version, so that it goes back as it would for `rollback`:
//! past every gate, with its settings as they are, and on a pair by a swap. That hold ends by itself,
//! and passes no suspension. An operator's hold on the rejected version moves there and stays.

use super::goal::note_supply;
use crate::{
    model::{Finding, Hold, Label, Part, RollbackPolicy, StepBack},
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

/// Places, moves or ends the hold that leads away from a rejected version.
pub fn leave(entry: &mut EntryPlanner, members: &mut [EnvPlanner]) -> Result<()> {
    let is_stopped = gates::is_suspended(entry) && entry.record.hold_by_hand().is_none();
    let rejected = to_leave(entry, members);
    let mut obstacle = None;
    let mut back = None;
    match &rejected {
        Some(_) if is_stopped => obstacle = Some("it is suspended"),
        Some(_) => {
            back = last_good(entry, members)?;
            obstacle = back.is_none().then_some("it has no good version to go back to");
        }
        None => {}
    }
    match rejected.clone().zip(back) {
        Some((rejected, back)) if note_supply(&mut members[0], &back)?.is_none() => {
            hold(entry, members, rejected, back)
        }
        _ => {
            let coming = coming(entry, members).cloned();
            let is_over = |hold: &Hold| is_stopped || coming.as_ref() != Some(&hold.label);
            entry.record.hold.take_if(|hold| hold.leaves.is_some() && is_over(hold));
        }
    }
    let running = rejected.filter(|label| {
        serving(members).is_some_and(|here| here.record.in_use().any(|it| it == label))
    });
    let wait =
        running.zip(obstacle).map(|(label, why)| Wait::RunsRejected { label, why: why.into() });
    entry.out.notices.extend(entry.record.reported.news(TOPIC, refusal(wait.as_ref())));
    entry.out.waits.extend(wait);
    Ok(())
}

/// The version that a deploy or a swap is bringing to its users.
fn coming<'a>(entry: &'a EntryPlanner, members: &'a [EnvPlanner]) -> Option<&'a Label> {
    let swapping = entry.record.pair.swapping().and_then(|swap| swap.label.as_ref());
    swapping.or(serving(members)?.record.rollout.deploying())
}

/// The rejected version that it is held on, or that its users have or are getting.
fn to_leave(entry: &EntryPlanner, members: &[EnvPlanner]) -> Option<Label> {
    let is_rejected = |label: &&Label| rejection(entry, label).is_some();
    if let Some(hold) = entry.record.hold_by_hand() {
        return Some(&hold.label).filter(is_rejected).cloned();
    }
    let here = serving(members).filter(|here| here.cx.living().is_some())?;
    if let Some(coming) = coming(entry, members) {
        return Some(coming).filter(is_rejected).cloned();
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
    labels.into_iter().find(is_rejected).cloned()
}

/// The newest version that has served its users well, and may run again.
fn last_good(entry: &EntryPlanner, members: &[EnvPlanner]) -> Result<Option<Label>> {
    let Some(here) = serving(members) else { return Ok(None) };
    let good = || here.record.good_versions();
    let running = good().filter(|label| here.record.versions.runs(label));
    for label in running.chain(&entry.record.pair.once_live).chain(good()) {
        let is_barred =
            members.iter().any(|it| against_version(entry, &it.record, label).is_some());
        if !is_barred && !is_gone(entry.input, label)? {
            return Ok(Some(label.clone()));
        }
    }
    Ok(None)
}

fn hold(entry: &mut EntryPlanner, members: &mut [EnvPlanner], rejected: Label, back: Label) {
    let EntryPlanner { input, record, .. } = entry;
    if record.hold.as_ref().is_none_or(|hold| hold.label != back) {
        record.asker = input.app.rejected.get(&rejected).map(|it| it.author.clone());
        let new = Hold { is_rollback: true, ..Hold::new(back.clone(), input.now) };
        record.hold = Some(match record.hold_by_hand() {
            Some(held) => Hold { settings: held.settings.clone(), ..new },
            None => Hold { leaves: Some(rejected), ..new },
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
