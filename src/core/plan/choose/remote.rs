//! Promotion from another stack: what its offer proves, and getting those bytes into this stack.
//!
//! A version is known by its digest. It counts as proven here once a label of ours has those bytes,
//! and from there `promotion.rs` treats it as it does any other.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use crate::{
    model::{
        Alert, Disowning, EnvName, ImportRecord, ImportRequest, Kind, Label, Notice, Offer,
        OfferRecord, OfferState, Offered, Remote, UploadWait, Urgency, VersionRecord, VersionState,
        import_id,
    },
    plan::{
        entry::EntryPlanner,
        evidence::Proof,
        input::{PlanInput, Result},
        messages::refusal,
        wait::Wait,
    },
};

/// How long register is given for a copy before it is told again, and how long after one that is stuck.
const COPY_TIME: SignedDuration = SignedDuration::from_mins(2);
const STUCK_TIME: SignedDuration = SignedDuration::from_mins(5);
/// The topics of the alerts: that for each source begins with `SOURCE`.
const SOURCE: &str = "source ";
const DISOWNED: &str = "disowned";

/// The offer of a source, or why it proves nothing just now.
fn offer_of<'a>(input: &PlanInput<'a>, source: &EnvName) -> Result<Result<&'a Offer, Wait>> {
    let OfferRecord { offer, fault, .. } = input.offer(source)?;
    let source = source.clone();
    Ok(match (offer, fault.as_ref().map(|fault| fault.told.clone())) {
        (_, Some(Some(why))) => Err(Wait::SourceUnusable { source, why }),
        (None, _) | (_, Some(None)) => Err(Wait::SourceUnread { source }),
        (Some(offer), None) if offer.is_silent(input.now) => {
            let why = format!(
                "it has been silent since {:.0}: check that it still has `share: true`, and run \
                 `beanpole doctor` there",
                offer.written
            );
            Err(Wait::SourceUnusable { source, why })
        }
        (Some(offer), None) => Ok(offer),
    })
}

/// The labels of ours that hold an offered version's bytes, with their records.
fn holders<'a>(
    input: &PlanInput<'a>,
    offered: &Offered,
) -> Result<impl Iterator<Item = (&'a Label, &'a VersionRecord)>> {
    let all = input.all_records()?;
    let known = offered.labels().into_iter().filter_map(|label| all.get_key_value(&label));
    Ok(known
        .filter(|(_, record)| record.own.as_ref().is_some_and(|own| own.sha256 == offered.sha256)))
}

/// The label that an offered version has here, unless it is yet to be copied. One that was uploaded
/// to the source again is registered again, so that it takes its new place in time.
fn label_here(input: &PlanInput, offered: &Offered) -> Result<Option<Label>> {
    let is_current = |(_, record): &(&Label, &VersionRecord)| {
        let is_there = match record.state {
            VersionState::Pending => record.restored.is_some(),
            VersionState::Failed | VersionState::Purged => false,
            _ => true,
        };
        is_there
            && record.own.iter().all(|own| !own.is_imported || own.stamp.time >= offered.uploaded)
    };
    Ok(holders(input, offered)?.find(is_current).map(|(label, _)| label.clone()))
}

/// The newest version that a source has proven, once it is here. `running` is what the entry runs.
pub fn newest_proof(
    entry: &mut EntryPlanner,
    source: &EnvName,
    remote: &Remote,
    running: Option<&Label>,
) -> Result<Option<Label>> {
    let (proof, waits) = match offer_of(entry.input, source)? {
        Ok(offer) => read_offer(entry, source, remote, offer, running)?,
        Err(wait) => (None, vec![wait]),
    };
    // A source that is only slow to answer has not recovered from what a person was told of.
    if !matches!(waits[..], [Wait::SourceUnread { .. }]) {
        let trouble = waits.iter().find(|wait| wait.is_trouble());
        let alert = refusal(trouble);
        entry.out.notices.extend(entry.record.reported.news(&format!("{SOURCE}{source}"), alert));
    }
    // What is held depends on no source.
    if entry.record.hold.is_none() {
        entry.out.waits.extend(waits);
    }
    Ok(proof)
}

fn read_offer(
    entry: &mut EntryPlanner,
    source: &EnvName,
    remote: &Remote,
    offer: &Offer,
    running: Option<&Label>,
) -> Result<(Option<Label>, Vec<Wait>)> {
    let (input, soak) = (entry.input, entry.entry.soak);
    let mut waits = Vec::new();
    for offered in offer.versions.iter().rev().filter(|it| it.state == OfferState::Well) {
        let here = label_here(input, offered)?;
        let has_soaked = offered.has_soaked(soak);
        let is_soaking = !has_soaked && offered.seen == offer.written;
        // Cleanup may have deleted a rejected copy, which then has no label here.
        let mut known = holders(input, offered)?.map(|(label, _)| label);
        if here.as_ref().or(known.next()).is_some_and(|it| input.app.rejected.contains_key(it)) {
            continue;
        }
        match (here, offered.key.clone()) {
            (Some(label), _) if has_soaked => return Ok((Some(label), waits)),
            (Some(label), _) if is_soaking && Some(&label) != running => {
                let (source, until) = (source.clone(), offered.since + soak);
                waits.push(Wait::Vouching { source, label, until });
            }
            // It is copied before it is due, so that an operator can deploy or reject it meanwhile.
            (None, Some(key)) if has_soaked || is_soaking => {
                let (source, stack, version) =
                    (source.clone(), remote.stack.clone(), offered.clone());
                waits.push(import(
                    entry,
                    ImportRequest { source, stack, key, version, asked: input.now },
                )?);
                if has_soaked {
                    break;
                }
            }
            _ => {}
        }
    }
    if waits.is_empty() && entry.record.desired.is_none() {
        waits.push(Wait::Unproven { source: source.clone() });
    }
    Ok((None, waits))
}

/// Has a version copied, unless that is under way or was refused. Returns what that waits for.
fn import(entry: &mut EntryPlanner, new: ImportRequest) -> Result<Wait> {
    let input = entry.input;
    if input.observe_only {
        return Ok(Wait::ObserveOnly);
    }
    let (source, label) = (new.source.clone(), new.version.label.clone());
    let ImportRecord { request, prompted, waiting, fault, refusal } =
        match input.import(&import_id(&label, &new.version.sha256))? {
            Ok(record) => record,
            Err(why) => {
                let (why, again) = (why.clone(), Some(input.now + STUCK_TIME));
                return Ok(Wait::CopyFailed { source, label, why, again });
            }
        };
    let is_same = |old: &&ImportRequest| {
        let place = |it: &ImportRequest| (it.stack.clone(), it.key.clone(), it.version.uploaded);
        place(old) == place(&new) && entry.record.retried.is_none_or(|retried| retried < old.asked)
    };
    let Some(request) = request.as_ref().filter(is_same) else {
        entry.out.imports.push(new);
        return Ok(Wait::Copying { source, label });
    };
    if let Some(why) = refusal.clone() {
        return Ok(Wait::CopyFailed { source, label, why, again: None });
    }
    let is_full = *waiting == Some(UploadWait::Quota);
    let full = is_full.then(|| UploadWait::Quota.explain(input.application));
    let stuck = fault.as_ref().and_then(|fault| fault.told.clone()).or(full);
    let pause = if stuck.is_some() { STUCK_TIME } else { COPY_TIME };
    let mut again = *prompted + pause;
    if input.now >= again {
        entry.out.imports.push(request.clone());
        again = input.now + pause;
    }
    Ok(match stuck {
        Some(why) => Wait::CopyFailed { source, label, why, again: Some(again) },
        None => Wait::Copying { source, label },
    })
}

/// Whether a version that a source has proven is still proven. Nothing is, while the source is silent.
pub fn standing(entry: &EntryPlanner, source: &EnvName, label: &Label) -> Result<Proof> {
    let input = entry.input;
    if input.app.rejected.contains_key(label) || entry.record.disowned.contains_key(label) {
        return Ok(Proof::Withdrawn);
    }
    let offer = match offer_of(input, source)? {
        Ok(offer) => offer,
        Err(wait) => return Ok(Proof::Suspended(wait)),
    };
    let digest = input.record(label)?.own.as_ref().map(|own| &own.sha256);
    let is_it = |it: &&Offered| Some(&it.sha256) == digest && it.labels().contains(label);
    let offered = offer.versions.iter().rfind(is_it);
    Ok(match offered.filter(|it| it.has_soaked(entry.entry.soak)).map(|it| it.state) {
        Some(OfferState::Well) => Proof::Stands,
        Some(OfferState::Suspended) => Proof::Suspended(Wait::Unproven { source: source.clone() }),
        _ => Proof::Withdrawn,
    })
}

/// Notes the versions that any stack before this entry has withdrawn, and tells a person if it runs one.
pub fn note_withdrawals(entry: &mut EntryPlanner, running: Option<&Label>) -> Result<()> {
    let input = entry.input;
    let sources = entry.entry.source.promoted_from();
    // What it runs stays withdrawn if the source only stops telling of it.
    let earlier = running.and_then(|label| entry.record.disowned.get_key_value(label));
    let earlier = earlier.filter(|(_, it)| sources.contains(&it.source));
    let mut disowned = BTreeMap::from_iter(earlier.map(|(label, it)| (label.clone(), it.clone())));
    for source in sources {
        if input.remote(source).is_none() {
            // A source that has just been renamed has no record yet, and undoes no withdrawal.
            let theirs = input.records.entries.get(source).filter(|it| it.exists());
            disowned.extend(theirs.map_or(&entry.record, |it| &it.value).disowned.clone());
            continue;
        }
        let versions = input.offer(source)?.offer.iter().flat_map(|offer| &offer.versions);
        for offered in versions {
            for (label, _) in holders(input, offered)? {
                if offered.state.withdrawal().is_some() {
                    disowned.insert(
                        label.clone(),
                        Disowning { source: source.clone(), state: offered.state },
                    );
                } else if disowned.get(label).is_some_and(|it| it.source == *source) {
                    disowned.remove(label);
                }
            }
        }
    }
    let EntryPlanner { record, out, name, entry: keys, .. } = entry;
    record.disowned = disowned;
    let is_stale = |source: &str| !sources.iter().any(|it| **it == *source);
    record.reported.forget(|topic| topic.strip_prefix(SOURCE).is_some_and(is_stale));
    let running = running.and_then(|label| record.disowned.get_key_value(label));
    let alert = running.map(|(label, Disowning { source, state })| {
        let why = state.withdrawal().unwrap_or_default();
        let target = keys.group.as_ref().map_or(*name, |group| &group.name);
        let message = format!(
            "It runs {label}, which {source} has withdrawn: {why}. To go back, run `beanpole \
             rollback {target}`, or `beanpole reject` for every entry here"
        );
        if record.hold.is_none() {
            let (source, label, why) = (source.clone(), label.clone(), why.into());
            out.waits.push(Wait::RunsDisowned { source, label, why });
        }
        Alert::new(
            Notice::new(Kind::VersionWithdrawn, message).label(label).with_urgency(Urgency::Act),
            source,
        )
    });
    out.notices.extend(record.reported.news(DISOWNED, alert));
    Ok(())
}
