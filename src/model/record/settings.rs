//! What is remembered of an environment's settings: names and salted digests, never values.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::model::{Digest, Label, OptionKey, options};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SettingsRecord {
    /// The templates as they were last taken in full. Empty until the environment is bound.
    pub layers: BTreeMap<String, LayerMark>,
    pub taken: Timestamp,
    #[serde(rename = "memos")]
    pub applied: BTreeMap<OptionKey, AppliedOption>,
    /// The last comparison, which stands while nothing that went into it changes.
    pub seen: Option<(Digest, SettingsSync)>,
    /// The environment's `DateUpdated` when its settings were last read.
    pub read_at: Timestamp,
    pub failure: Option<Failure>,
    /// Template contents that failed here, and so go nowhere else.
    pub stops: Vec<Digest>,
    /// The desired settings that are stuck, and the version that was waiting behind them then.
    pub behind: Option<(Digest, Option<Label>)>,
    /// `beanpole reload` was asked for.
    pub reload: bool,
    /// The desired settings of a reload that was split, while its second update is yet to be sent.
    pub reload_rest: Option<Digest>,
    pub repairs: Repairs,
}

impl SettingsRecord {
    pub fn is_reloading(&self) -> bool {
        self.reload || self.reload_rest.is_some()
    }

    /// Whether the option's desired value is to be sent, past any override or drift.
    pub fn reloads(&self, key: &OptionKey) -> bool {
        self.reload || (self.reload_rest.is_some() && options::replaces_instances(key))
    }

    /// Keeps these template contents from going on to others.
    pub fn stop_wave(&mut self, layers: &[Digest]) {
        self.stops.retain(|stop| !layers.contains(stop));
        self.stops.extend_from_slice(layers);
    }

    /// Lets the template contents that the environment has taken go on to others.
    pub fn lift_stops(&mut self) {
        let layers = &self.layers;
        self.stops.retain(|stop| !layers.values().any(|layer| layer.digest == *stop));
    }
}

/// One template's content, and where a person finds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LayerMark {
    pub digest: Digest,
    pub revision: String,
}

/// One option: digests of what we asked for, and of what Beanstalk then held.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AppliedOption {
    #[serde(rename = "wish")]
    pub desired: Digest,
    pub echo: Digest,
    pub inherited: bool,
    #[serde(rename = "standing")]
    pub status: OptionStatus,
    /// The security groups that we have ever asked for in this option.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<Digest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum OptionStatus {
    Held,
    /// Beanstalk did not keep this as sent.
    Altered,
    /// Someone else has changed it, to the value with this digest.
    Drifted(Digest),
    /// The environment had its own value when it was bound.
    Override,
    /// It does not apply here, for this reason.
    LeftOut(String),
    /// It differs, and cannot change on a running environment.
    Fixed,
    /// It is a size of the Auto Scaling group, which a scheduled action has moved.
    Scheduled,
}

impl AppliedOption {
    /// Whether the value is ours, and so ours to remove.
    pub fn is_ours(&self) -> bool {
        use OptionStatus::*;
        matches!(self.status, Held | Altered | Drifted(_) | Scheduled)
    }
}

/// Why no settings are being sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SettingsSync {
    Met,
    /// Some wait their turn.
    Deferred,
    /// Some will not go until the desired settings change or someone asks.
    Stuck,
}

/// Settings that were refused or failed, and are not sent again while they are desired.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    #[serde(rename = "wish")]
    pub desired: Digest,
    pub message: String,
    /// Beanstalk applied it, and the environment then turned unhealthy.
    pub applied: bool,
}

/// Repairs of drift in a row, each within three days of the last.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Repairs {
    pub count: u32,
    pub last: Timestamp,
}

impl Repairs {
    pub const LIMIT: u32 = 3;

    pub fn exhausted(&self) -> bool {
        self.count >= Self::LIMIT
    }

    pub fn add(&mut self, now: Timestamp) {
        self.expire(now);
        *self = Self { count: self.count + 1, last: now };
    }

    /// A repair that has held for three days ends the row. Some drift is seen only once a day.
    pub fn expire(&mut self, now: Timestamp) {
        if now >= self.last + SignedDuration::from_hours(72) {
            *self = Self::default();
        }
    }
}
