//! Which version there is to deploy, and whether it can be deployed.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use crate::{
    model::{
        Entry, Label, Own, Selection, Source, VersionRecord, VersionState, VersionStatus,
        copy_owner,
    },
    plan::{
        input::{EnvInput, PlanInput, Result},
        wait::Wait,
    },
};

/// The pause between two uploads that ends the copy of a bucket.
const COPY_PAUSE: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supply {
    Usable,
    Soon,
    Restorable,
    Missing,
}

impl Supply {
    /// What a deploy waits for, while the version is not usable.
    pub fn wait(self, label: &Label) -> Wait {
        let label = label.clone();
        if self == Self::Missing {
            Wait::NoVersion { label }
        } else {
            Wait::VersionNotReady { label }
        }
    }
}

pub fn supply(input: &PlanInput, label: &Label) -> Result<Supply> {
    let record = input.record(label)?;
    Ok(match record.state {
        VersionState::Ready if record.own.is_some() => {
            let doubtful = input.listed.is_some_and(|listed| !listed.contains(label));
            let is_gone = doubtful && input.version(label)?.is_none();
            if is_gone { Supply::Restorable } else { Supply::Usable }
        }
        VersionState::Ready => match input.version(label)?.map(|version| version.status) {
            Some(VersionStatus::Usable) => Supply::Usable,
            Some(VersionStatus::Processing) => Supply::Soon,
            None if record.restored.is_some() => Supply::Restorable,
            Some(VersionStatus::Failed) | None => Supply::Missing,
        },
        VersionState::Pending if record.restored.is_some() => Supply::Restorable,
        VersionState::Condemned { until, .. } if input.now <= until => Supply::Soon,
        VersionState::Condemned { forced: false, .. }
        | VersionState::Deleted { forced: false, .. } => Supply::Restorable,
        // Its own event follows when it is registered.
        VersionState::Pending | VersionState::Failed => Supply::Missing,
        VersionState::Condemned { .. } | VersionState::Deleted { .. } | VersionState::Purged => {
            // Someone else may have registered the label again since.
            let is_theirs = record.is_replaced_by(input.version(label)?);
            if is_theirs { Supply::Restorable } else { Supply::Missing }
        }
    })
}

/// Whether a version cannot be deployed or brought back, or has lost its bundle.
pub fn is_gone(input: &PlanInput, label: &Label) -> Result<bool> {
    if supply(input, label)? == Supply::Missing {
        return Ok(true);
    }
    let bundle = match input.record(label)? {
        VersionRecord { own: Some(_), bundle, .. } => bundle.as_ref(),
        _ => input.version(label)?.and_then(|version| version.bundle.as_ref()),
    };
    Ok(bundle.map(|at| input.has_bundle(at)).transpose()? == Some(false))
}

/// The deleted versions that an environment runs or is pinned to, and that can be brought back.
pub fn lost_versions(cx: EnvInput) -> Result<Vec<Label>> {
    let running = cx.living().and_then(|env| env.label.as_ref());
    let mut lost = Vec::new();
    let pinned =
        if let Some(Entry { source: Source::Pin(pin), .. }) = cx.entry { Some(pin) } else { None };
    for label in running.into_iter().chain(pinned) {
        if cx.input.record(label)?.bundle.is_some()
            && supply(cx.input, label)? == Supply::Restorable
            && (running.is_some() || cx.input.application_exists()?)
        {
            lost.push(label.clone());
        }
    }
    Ok(lost)
}

/// The newest upload that a `follow` glob matches.
pub fn newest<'a>(
    records: impl Iterator<Item = (&'a Label, &'a VersionRecord)>,
    glob: &Selection,
) -> Option<(&'a Label, &'a Own)> {
    let followable = records.filter_map(|(label, record)| Some((label, record.followable()?)));
    followable.filter(|(_, own)| glob.matches(&own.name)).max_by_key(|(_, own)| &own.stamp)
}

/// Whether a version is one that a beanpole registered, and this ledger knows nothing of.
pub fn is_from_another_stack(input: &PlanInput, label: Option<&Label>) -> Result<bool> {
    let Some(label) = label else { return Ok(false) };
    let version = if input.record(label)?.own.is_none() { input.version(label)? } else { None };
    Ok(version.and_then(|it| copy_owner(&it.bundle.as_ref()?.key)).is_some())
}

/// The time up to which uploads count as part of a bucket's copy, which was `seen` under way or done.
/// A copy dates each file anew, so their times say nothing of which is newest.
pub fn end_of_copy<'a>(
    seen: Timestamp,
    records: impl Iterator<Item = &'a VersionRecord>,
) -> Timestamp {
    let times: BTreeSet<_> = records.filter_map(|it| Some(it.own.as_ref()?.stamp.time)).collect();
    times
        .into_iter()
        .fold(seen, |end, time| if time <= end + COPY_PAUSE { end.max(time) } else { end })
}
