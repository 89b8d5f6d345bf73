//! What is remembered of an application version.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::stored::Record;
use crate::model::{Author, Label, Location, Version};

/// One label's record. The default is that of a version that someone else registered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct VersionRecord {
    pub state: VersionState,
    /// The upload behind it, if beanpole registered it.
    pub own: Option<Own>,
    pub bundle: Option<Location>,
    pub description: Option<String>,
    /// The author of its newest upload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<Author>,
    /// When it was restored. For a deleted version, when a restore last met a full quota.
    pub restored: Option<Timestamp>,
}

impl Record for VersionRecord {
    const KIND: &str = "VERSION";
    /// A deploy claims a version that someone else registered by raising its revision.
    const MAY_BE_BARE: bool = true;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Own {
    /// The label without any digest. Globs match this.
    pub name: Label,
    pub sha256: String,
    pub size: u64,
    /// The place in time of the newest upload of these bytes.
    pub stamp: Stamp,
    /// The key and version id of each of the latest uploads of these bytes.
    pub uploads: Vec<(String, String)>,
    /// Whether it came only from another stack, and so is no upload for `follow`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_imported: bool,
}

/// An upload's place in time. The order of the fields is the tie-break.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stamp {
    pub time: Timestamp,
    /// S3's times are whole seconds. This counts earlier uploads to the same key in that second.
    pub rank: u32,
    pub key: String,
}

impl Stamp {
    /// The stamp of a version that someone else registered.
    pub fn created(time: Timestamp) -> Self {
        Self { time, rank: 0, key: String::new() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum VersionState {
    /// Claimed, and not yet usable in Beanstalk.
    Pending,
    #[default]
    Ready,
    /// Beanstalk's processing refused it. Deleting it leaves it so, lest it be restored.
    Failed,
    /// About to be deleted. No deploy of it can be recorded.
    Condemned { until: Timestamp, forced: bool },
    /// Gone from Beanstalk. Its bundle is still there.
    Deleted { at: Timestamp, forced: bool },
    /// Its bundle is gone too.
    Purged,
}

impl VersionRecord {
    /// What `follow` may choose. A restored version is not a new upload. One that is condemned may
    /// yet be spared, and passing it over would deploy an older one meanwhile.
    pub fn followable(&self) -> Option<&Own> {
        let stands = matches!(
            self.state,
            VersionState::Ready | VersionState::Condemned { forced: false, .. }
        );
        self.own.as_ref().filter(|own| stands && self.restored.is_none() && !own.is_imported)
    }

    /// Whether beanpole registered it, and it is a version.
    pub fn is_registered(&self) -> bool {
        self.own.is_some() && self.state == VersionState::Ready
    }

    /// Whether Beanstalk's version of the label is someone else's.
    pub fn is_replaced_by(&self, listed: Option<&Version>) -> bool {
        listed.is_some_and(|version| version.bundle != self.bundle)
    }

    /// Whether a deletion may still be under way.
    pub fn has_stale_mark(&self, now: Timestamp) -> bool {
        matches!(self.state, VersionState::Condemned { .. }) && !self.is_condemned(now)
    }

    pub fn is_condemned(&self, now: Timestamp) -> bool {
        matches!(self.state, VersionState::Condemned { until, .. } if now <= until)
    }

    /// Whether it was deleted, with or without its bundle.
    pub fn is_deleted(&self) -> bool {
        matches!(self.state, VersionState::Deleted { .. } | VersionState::Purged)
    }

    pub fn with_state(&self, state: VersionState) -> Self {
        let deleted = matches!(state, VersionState::Deleted { .. });
        Self { state, restored: self.restored.filter(|_| !deleted), ..self.clone() }
    }
}
