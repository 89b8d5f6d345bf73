//! Sharing: the offer in which an entry with `share` tells other stacks what has run well there.
//!
//! The source does not know its followers' soaks, so it says for how long it has seen each version run
//! well. It vouches only for time up to a look of its own, and looks often while a version is new.

use jiff::{SignedDuration, Timestamp};

use super::{
    evidence::{self, Claim, Proof},
    input::{PlanInput, Records, Result},
    output::Plan,
    target::Target,
};
use crate::model::{
    EVERY_TICK, Entry, EnvName, Finding, IN_TURN, Label, MAX_OFFERED, OFFER_FORMAT, Offer,
    OfferState, Offered, Part, SILENCE, Shared, TICK, VersionRecord, VersionState, Vouch,
};

/// The longest pause between two offers, given a look. Every resync then writes one.
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(10);
/// How long a version has run well by when the resyncs alone look often enough.
const SETTLED: SignedDuration = SignedDuration::from_mins(150);

/// Brings the entry's evidence for other stacks up to date, from a plan that is otherwise complete.
pub fn conclude(input: &PlanInput, target: &Target, plan: &mut Plan) -> Result<()> {
    let (Some(keys), Some(record)) = (target.entry, &plan.entry) else { return Ok(()) };
    if input.observe_only || (!keys.share && record.shared.is_none()) {
        return Ok(());
    }
    let before = record.shared.clone().unwrap_or_default();
    let mut shared = before.clone();
    let mut due = None;
    if keys.share {
        let records = &as_planned(input, keys, plan);
        due = look(&PlanInput { records, ..*input }, &plan.name, keys, &mut shared)?;
    } else {
        // Its last offer has nothing in it, so that no follower goes on trusting the one before.
        shared.versions.clear();
    }
    let states =
        |it: &Shared| Vec::from_iter(it.versions.iter().map(|it| (it.label.clone(), it.state)));
    if states(&shared) != states(&before) {
        // The next tick publishes it, should this reconcile end between the ledger and the bucket.
        due = Some(EVERY_TICK);
    }
    if shared != before {
        shared.at = input.now.max(before.at + SignedDuration::from_millis(1));
    }
    plan.offer = Some(offer(input, &plan.name, &shared)?);
    let is_over = !keys.share && input.now > shared.at + SILENCE;
    if let Some(record) = &mut plan.entry {
        record.shared = (!is_over).then_some(shared);
    }
    let marked = &mut plan.members[0].record.due;
    // A record that is due at a time is not in the queue for a turn, so it must look for one itself.
    let due = due.map(|due| if *marked == Some(IN_TURN) { EVERY_TICK } else { due });
    *marked = marked.iter().copied().chain(due).min();
    Ok(())
}

/// The records that the entry's evidence depends on, as they will be once the plan is written.
fn as_planned(input: &PlanInput, keys: &Entry, plan: &Plan) -> Records {
    let mut records = Records::default();
    for mate in keys.group.iter().flat_map(|group| &group.members) {
        let sides = input.entry(mate).map_or(&[][..], |entry| entry.members(mate));
        records.envs.extend(sides.iter().map(|side| (side.clone(), input.records.env(side))));
        records.entries.insert(mate.clone(), input.records.entry(mate));
    }
    for member in &plan.members {
        records.envs.entry(member.name.clone()).or_default().value = member.record.clone();
    }
    let entry = records.entries.entry(plan.name.clone()).or_default();
    entry.value = plan.entry.clone().unwrap_or_default();
    records
}

/// Notes what one look shows, and returns when the next is due.
fn look(
    input: &PlanInput,
    name: &EnvName,
    keys: &Entry,
    shared: &mut Shared,
) -> Result<Option<Timestamp>> {
    let before = shared.clone();
    let well = running_well(input, name)?;
    // A version whose record is damaged is left out, and holds nothing else up.
    let known = input.all_records()?;
    for vouch in shared.versions.iter_mut().filter(|vouch| known.contains_key(&vouch.label)) {
        vouch.state = state(input, name, vouch)?;
        if vouch.state.is_withdrawn() {
            vouch.longest = SignedDuration::ZERO;
        }
    }
    let last = shared.versions.last().filter(|last| last.state == OfferState::Well);
    let is_new = well.as_ref().is_some_and(|(label, _)| last.is_none_or(|it| it.label != *label));
    let next =
        well.as_ref().map_or(before.at + LONGEST_PAUSE, |(_, since)| next_look(before.at, *since));
    // A tick may come a moment less than a minute after the one before.
    if *shared != before || is_new || input.now + TICK / 10 >= next {
        shared.at = input.now;
        well.iter().for_each(|(label, since)| vouch(shared, label, *since, input.now));
    }
    Ok(match well {
        // An alarm that fires between two looks would go unseen.
        Some(_) if !keys.health.alarms.is_empty() => Some(EVERY_TICK),
        Some((_, since)) if shared.at < since + SETTLED => Some(next_look(shared.at, since)),
        _ => None,
    })
}

/// When to vouch again for a version that has run well `since`. A soak then ends at most a tenth late.
fn next_look(last: Timestamp, since: Timestamp) -> Timestamp {
    last + (last.duration_since(since) / 10).clamp(TICK, LONGEST_PAUSE)
}

/// The version that runs well there and since when, if beanpole registered it and so knows its bytes.
fn running_well(input: &PlanInput, name: &EnvName) -> Result<Option<(Label, Timestamp)>> {
    let running = input.site(name).and_then(|(_, record)| record.versions.running.as_ref());
    let Some(label) = running else { return Ok(None) };
    if input.record(label)?.own.is_none() {
        return Ok(None);
    }
    let since = evidence::vouched_since(input, name, Claim::Version(label))?;
    Ok(since.ok().map(|since| (label.clone(), since)))
}

/// Vouches for a version up to `now`. A stretch in which nobody looked is not vouched for.
fn vouch(shared: &mut Shared, label: &Label, since: Timestamp, now: Timestamp) {
    let known = shared.versions.extract_if(.., |it| it.label == *label).last();
    let since = match &known {
        Some(known) if now > known.seen + SILENCE || known.state.is_withdrawn() => now,
        Some(known) => since.max(known.since),
        None => since,
    };
    let since = since.min(now);
    let longest = now.duration_since(since).max(known.map(|it| it.longest).unwrap_or_default());
    let state = OfferState::Well;
    shared.versions.push(Vouch { label: label.clone(), since, seen: now, longest, state });
    shared.versions.drain(..shared.versions.len().saturating_sub(MAX_OFFERED));
}

/// What has become of a proof. One that was withdrawn stays so until the version runs well again.
fn state(input: &PlanInput, name: &EnvName, vouch: &Vouch) -> Result<OfferState> {
    let label = &vouch.label;
    let part = &Part::Version(label.clone());
    let disowned = input.records.entries.get(name).and_then(|it| it.value.disowned.get(label));
    Ok(if input.app.rejected.contains_key(label) {
        OfferState::Rejected
    } else if let Some(disowning) = disowned {
        disowning.state
    } else if let Some(finding) = evidence::finding_against(input, name, part) {
        if finding == Finding::Failed { OfferState::Failed } else { OfferState::RolledBack }
    } else {
        match evidence::standing(input, name, part)? {
            _ if vouch.state.is_withdrawn() => OfferState::Lapsed,
            Proof::Stands => OfferState::Well,
            Proof::Suspended(_) => OfferState::Suspended,
            Proof::Withdrawn => OfferState::Lapsed,
        }
    })
}

fn offer(input: &PlanInput, name: &EnvName, shared: &Shared) -> Result<Offer> {
    let mut versions = Vec::new();
    for Vouch { label, since, seen, longest, state } in shared.versions.iter().cloned() {
        let Some(record @ VersionRecord { own: Some(own), .. }) = input.all_records()?.get(&label)
        else {
            continue;
        };
        let is_there = record.state == VersionState::Ready;
        let is_kept = is_there && shared.offered().any(|offered| *offered == label);
        versions.push(Offered {
            label,
            name: own.name.clone(),
            sha256: own.sha256.clone(),
            size: own.size,
            uploaded: own.stamp.time.min(shared.at),
            key: if is_kept { record.bundle.as_ref().map(|it| it.key.clone()) } else { None },
            description: record.description.clone(),
            author: record.author.clone(),
            since,
            seen,
            longest_seconds: longest.as_secs().try_into().unwrap_or(u32::MAX),
            state,
        });
    }
    let (application, entry) = (input.application.clone(), name.clone());
    Ok(Offer { format: OFFER_FORMAT, application, entry, written: shared.at, versions })
}
