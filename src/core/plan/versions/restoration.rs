//! Bringing back a deleted version.

use jiff::{SignedDuration, Timestamp};

use super::registration::Presence;
use crate::model::{Kind, Label, Notice, Version, VersionRecord, VersionState};

/// How long a restore that nobody asked for leaves cleanup to make room.
const QUOTA_PAUSE: SignedDuration = SignedDuration::from_mins(5);

/// How a restore ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restoration {
    Restored,
    /// Beanstalk has a version of that label already.
    Present,
    /// No bundle is kept for it.
    Gone,
    /// It is being deleted or registered this moment.
    Busy,
    QuotaFull,
}

/// How a restore begins.
#[derive(Debug, PartialEq)]
pub enum Beginning {
    Ended(Restoration),
    /// Someone else has registered the label since, so our record of it goes.
    Yield,
    /// The version is to be created, once it is marked as pending if `mark` says so.
    Create {
        mark: Option<Box<VersionRecord>>,
    },
}

/// Decides how a restore begins. Only an operator, who `asked`, can undo a forced deletion.
pub fn begin(
    before: &VersionRecord,
    listed: Option<&Version>,
    asked: bool,
    now: Timestamp,
) -> Beginning {
    use VersionState::*;
    let has_paused = before.restored.is_some_and(|at| now < at + QUOTA_PAUSE);
    Beginning::Ended(match (&before.state, listed) {
        _ if before.is_condemned(now) => Restoration::Busy,
        (Pending, _) if before.restored.is_none() => Restoration::Busy,
        (Ready | Failed, Some(_)) => Restoration::Present,
        _ if before.is_replaced_by(listed) => return Beginning::Yield,
        (Condemned { forced: true, .. } | Deleted { forced: true, .. }, _) if !asked => {
            Restoration::Gone
        }
        (Purged | Failed, _) => Restoration::Gone,
        _ if before.bundle.is_none() => Restoration::Gone,
        (Deleted { .. }, _) if !asked && has_paused => Restoration::QuotaFull,
        _ => {
            // While it is pending, cleanup leaves its bundle alone. One that never reached the
            // trash is not marked, and so keeps its place among the uploads.
            let pending = VersionRecord { state: Pending, restored: Some(now), ..before.clone() };
            return Beginning::Create {
                mark: (asked || before.is_deleted()).then(|| pending.into()),
            };
        }
    })
}

/// The record to leave once Beanstalk has answered for `created`, and how the restore ended.
pub fn end(
    before: VersionRecord,
    created: &VersionRecord,
    presence: Presence,
    now: Timestamp,
) -> (VersionRecord, Restoration) {
    match presence {
        Presence::As(_) => (created.with_state(VersionState::Ready), Restoration::Restored),
        Presence::Taken => (VersionRecord::default(), Restoration::Present),
        Presence::NoBundle => (before.with_state(VersionState::Purged), Restoration::Gone),
        Presence::NoApplication => (before, Restoration::Gone),
        Presence::QuotaFull => {
            let trashed = VersionState::Deleted { at: now, forced: false };
            let state = if before.is_deleted() { before.state } else { trashed };
            (VersionRecord { state, restored: Some(now), ..before }, Restoration::QuotaFull)
        }
    }
}

pub fn restored(label: &Label, asked: bool) -> Notice {
    let cause = if asked { "an operator's request" } else { "an environment's need" };
    Notice::new(Kind::VersionRestored, format!("{label} is a version again"))
        .label(label)
        .cause(cause)
}
