//! Promotion: the newest version that other entries have proven, while that proof stands.

use super::remote;
use crate::{
    model::{
        Approval, DesiredVersion, EntryRecord, EnvName, Label, Part, Reason, list, push_newest,
    },
    plan::{
        entry::EntryPlanner,
        env::EnvPlanner,
        evidence::{self, Claim, Proof, is_older},
        gates::{self, Brings},
        group,
        input::Result,
        wait::{Wait, distinct},
    },
};

const MAX_PROVEN: usize = 20;

/// Chooses the version of an entry with `promote`. `here` is the environment that serves it, if any.
pub fn choose(entry: &mut EntryPlanner, here: Option<&EnvPlanner>, any: &EnvPlanner) -> Result<()> {
    let running =
        here.and_then(|it| it.record.rollout.deploying().or(it.record.versions.running.as_ref()));
    // The version that its group is in the middle of needs only a proof that still stands.
    let of_group = group::version_due(entry)?;
    if let Some(DesiredVersion { label, .. }) = of_group
        && !entry.record.proven.contains(label)
    {
        entry.record.proven.insert(0, label.clone());
    }
    let mut suspended = Vec::new();
    for source in entry.entry.source.promoted_from() {
        match entry.input.remote(source) {
            Some(theirs) => {
                let proof = remote::newest_proof(entry, source, &theirs, running)?;
                proof.inspect(|label| add_proof(entry, source, label));
            }
            None => note_proof(entry, source, here)?,
        }
        suspended.extend(review_proofs(entry, source, running)?);
    }
    drop_unproven(entry, running, &suspended)?;
    if let Some(version) = of_group {
        let stands =
            entry.record.proven.contains(&version.label) && !suspended.contains(&version.label);
        entry.record.desired = stands.then(|| version.clone());
    } else if is_bound_by_approval(entry, here) {
        entry.is_promotion_waiting = true;
    } else if !group::is_bound_by_approval(entry) {
        take_newest(entry, here.unwrap_or(any), running, &suspended)?;
    }
    name_laggards(entry, running)
}

/// Notes the version that a source runs, once it has proven it.
fn note_proof(entry: &mut EntryPlanner, source: &EnvName, here: Option<&EnvPlanner>) -> Result<()> {
    let site = entry.input.site(source);
    let Some(theirs) = site.and_then(|(_, record)| record.versions.running.as_ref()) else {
        entry.out.waits.push(Wait::Unproven { source: source.clone() });
        return Ok(());
    };
    let is_desired = entry.record.desired.as_ref().is_some_and(|it| it.label == *theirs);
    let runs_here = here.is_some_and(|it| it.record.versions.runs(theirs));
    match evidence::proven(entry.input, source, Claim::Version(theirs), entry.entry.soak)? {
        None => add_proof(entry, source, theirs),
        // It has no soak to wait for, if it runs that version already.
        Some(wait) if is_desired || (runs_here && wait.is_pending()) => {}
        Some(wait) => entry.out.waits.push(wait),
    }
    Ok(())
}

fn add_proof(entry: &mut EntryPlanner, source: &EnvName, label: &Label) {
    let EntryRecord { proven, proven_by, .. } = &mut entry.record;
    let sources = entry.entry.source.promoted_from();
    if sources.len() > 1 {
        let own = proven_by.entry(source.clone()).or_default();
        let is_new = !own.contains(label);
        push_newest(own, label.clone(), MAX_PROVEN);
        let has_it = |source| proven_by.get(source).is_some_and(|all| all.contains(label));
        if !is_new || !sources.iter().all(has_it) {
            return;
        }
    }
    push_newest(proven, label.clone(), MAX_PROVEN);
}

/// Forgets the proofs that a source has withdrawn, and returns those that its health suspends.
fn review_proofs(
    entry: &mut EntryPlanner,
    source: &EnvName,
    running: Option<&Label>,
) -> Result<Vec<Label>> {
    let (input, record) = (entry.input, &entry.record);
    let theirs = input.site(source).and_then(|(_, record)| record.versions.running.as_ref());
    // The proofs that only some sources have given are reviewed once all have.
    let partial =
        record.proven_by.get(source).into_iter().flatten().filter(|it| Some(*it) == theirs);
    let labels = record.proven.iter().chain(partial).filter(|it| Some(*it) != running);
    let mut suspended = Vec::new();
    for label in Vec::from_iter(labels.cloned()) {
        let standing = match input.remote(source) {
            Some(_) => remote::standing(entry, source, &label)?,
            None => evidence::standing(input, source, &Part::Version(label.clone()))?,
        };
        let EntryPlanner { record, out, .. } = entry;
        match standing {
            Proof::Stands => {}
            Proof::Suspended(wait) => {
                if record.hold.is_none() || !wait.is_trouble() {
                    out.waits.push(wait);
                }
                suspended.push(label);
            }
            Proof::Withdrawn => {
                for labels in
                    record.proven_by.get_mut(source).into_iter().chain([&mut record.proven])
                {
                    labels.retain(|other| *other != label);
                }
            }
        }
    }
    Ok(suspended)
}

/// Gives up a promotion that has yet to land, if its proof no longer stands or something newer came.
fn drop_unproven(
    entry: &mut EntryPlanner,
    running: Option<&Label>,
    suspended: &[Label],
) -> Result<()> {
    let record = &mut entry.record;
    let Some(desired) = record.desired.clone() else { return Ok(()) };
    let label = &desired.label;
    if record.has_served(&desired) || running == Some(label) {
        return Ok(());
    }
    let is_overtaken = is_older(entry.input, Some(label), running)?;
    if !record.proven.contains(label) || suspended.contains(label) || is_overtaken {
        record.desired = None;
        // Its approval counts again if its proof does.
        if entry.entry.approval == Approval::Manual {
            push_newest(&mut record.approved, desired.label, MAX_PROVEN);
        }
    }
    Ok(())
}

/// Whether a change has been approved and can still go. A promotion that joined it would void that.
fn is_bound_by_approval(entry: &EntryPlanner, here: Option<&EnvPlanner>) -> bool {
    let mut waiting =
        entry.record.waiting.iter().chain(here.and_then(|it| it.record.waiting.as_ref()));
    entry.entry.approval == Approval::Always
        && entry.record.approved_change.is_some()
        && !waiting.any(|waiting| waiting.blocked)
}

/// Chooses the newest proven version that is approved, and no older than what runs here.
fn take_newest(
    entry: &mut EntryPlanner,
    side: &EnvPlanner,
    running: Option<&Label>,
    suspended: &[Label],
) -> Result<()> {
    let sources = list(entry.entry.source.promoted_from());
    let mut unapproved = None;
    for (at, label) in entry.record.proven.clone().into_iter().enumerate().rev() {
        if entry.record.desired.as_ref().is_some_and(|desired| desired.label == label) {
            break;
        }
        if suspended.contains(&label) {
            continue;
        }
        if running != Some(&label) {
            if is_older(entry.input, Some(&label), running)? {
                entry.out.waits.push(Wait::Backwards { label });
                break;
            }
            let brings = Brings { promotion: Some(&label), ..Brings::default() };
            if let Some(wait) = gates::of_candidate(entry, side, brings)? {
                unapproved.get_or_insert(wait);
                continue;
            }
        }
        let record = &mut entry.record;
        record.proven.drain(..at);
        record.approved.retain(|approved| *approved != label);
        let desired = DesiredVersion { label, reason: Reason::Promotion(sources.clone()) };
        // A version that already runs here has met no gate, so it must not replace someone else's.
        let versions = &side.record.versions;
        let runs = running == Some(&desired.label) && versions.runs(&desired.label);
        if runs && versions.mixed.is_empty() && record.hold.is_none() {
            record.serve(&desired);
        }
        record.desired = Some(desired);
        break;
    }
    entry.out.waits.extend(unapproved);
    Ok(())
}

/// Waits for each source that lacks a newer version which another has proven.
fn name_laggards(entry: &mut EntryPlanner, running: Option<&Label>) -> Result<()> {
    let EntryRecord { proven, proven_by, .. } = &entry.record;
    for label in proven_by.values().filter_map(|labels| labels.last()) {
        if proven.contains(label)
            || running == Some(label)
            || is_older(entry.input, Some(label), running)?
        {
            continue;
        }
        let sources = entry.entry.source.promoted_from().iter();
        let lacking =
            sources.filter(|it| proven_by.get(*it).is_none_or(|all| !all.contains(label)));
        let waits =
            lacking.map(|source| Wait::Lagging { source: source.clone(), label: label.clone() });
        entry.out.waits.extend(waits);
    }
    entry.out.waits = distinct(std::mem::take(&mut entry.out.waits));
    Ok(())
}
