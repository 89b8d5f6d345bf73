//! What all records have in common: a revision, and the work that they leave for the tick.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::sharing::WatchedOffer;
use crate::model::{App, EnvName, Notice, TemplateName};

/// A due time that has always passed: the work is looked at on every tick.
pub const EVERY_TICK: Timestamp = Timestamp::UNIX_EPOCH;

/// A due time that never comes: the work waits in its application's queue for a turn in a wave.
pub const IN_TURN: Timestamp = Timestamp::MAX;

/// The application's name for the records that belong to none.
pub const ROOT: &str = "";

/// A kind of item in the ledger.
pub trait Record: Clone + Default + PartialEq + Serialize + DeserializeOwned {
    /// The partition key is `KIND#application`.
    const KIND: &str;

    /// Whether an item may exist with nothing but a revision.
    const MAY_BE_BARE: bool = false;

    /// Rewrites the `data` of an item of an earlier format, as this release would have stored it.
    fn migrate(_data: &mut serde_json::Value) {}

    /// What the tick should do for this record. The ledger writes both in one transaction.
    fn due(&self, _app: &str, _id: &str) -> Option<Due> {
        None
    }

    /// The notices that end the alerts which this record has, and its `later` state lacks. The ledger
    /// writes them in the same transaction.
    fn cleared_in(&self, _later: &Self, _id: &str) -> Vec<Notice> {
        Vec::new()
    }
}

/// A record as it was read. A write succeeds only while `rev` is still current.
#[derive(Clone, Debug, Default)]
pub struct Stored<T> {
    /// 0 for a record that does not exist.
    pub rev: u64,
    pub written: Timestamp,
    pub value: T,
    /// A stored field that this release does not know, and that a write would erase.
    pub unknown: Option<String>,
}

impl<T> Stored<T> {
    pub fn exists(&self) -> bool {
        self.rev > 0
    }
}

/// Puts `item` last in a list that runs oldest first, once, and keeps only the last `most`.
pub fn push_newest<T: PartialEq>(items: &mut Vec<T>, item: T, most: usize) {
    items.retain(|other| *other != item);
    items.push(item);
    items.drain(..items.len().saturating_sub(most));
}

/// Why the last reconcile left something alone, for those who may read only the ledger.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    pub text: String,
    /// Nothing will happen until a person acts.
    pub blocked: bool,
    /// When the gates open that hold a change back. It is [`Timestamp::MAX`] if that is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gated: Option<Timestamp>,
}

/// An operator's request that no change start.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Freeze {
    /// When it ends by itself, if it does.
    pub until: Option<Timestamp>,
}

impl Freeze {
    pub fn end(&self) -> Timestamp {
        self.until.unwrap_or(Timestamp::MAX)
    }

    pub fn longest(freezes: [Option<Self>; 2]) -> Option<Self> {
        freezes.into_iter().flatten().max_by_key(Self::end)
    }
}

/// An item of the one partition that the tick reads, or of a queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "work")]
pub enum Due {
    Environment {
        app: App,
        name: EnvName,
        at: Timestamp,
    },
    Application {
        app: App,
        at: Option<Timestamp>,
        saved: SavedFiles,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        offers: Vec<WatchedOffer>,
    },
    /// The application's queue may not be empty.
    Queue {
        app: App,
    },
    Upload {
        key: String,
    },
    /// Recorded, and not yet known to be published.
    Notice {
        notice: Box<Notice>,
    },
}

/// The saved configurations that the manifest uses. The tick watches their files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedFiles {
    pub bucket: Option<String>,
    /// `None` for a file that is missing.
    pub etags: BTreeMap<TemplateName, Option<String>>,
}
