//! What is remembered of an environment's settings: names and salted digests, never values.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    applied::{AppliedOption, LayerMark},
    undo::Undo,
};
use crate::model::{Digest, Label, OptionKey, options};

/// How many changes can be put back, and how many options the earlier ones may have in all.
const MAX_UNDO: usize = 5;
const MAX_UNDO_OPTIONS: usize = 200;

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
    /// The templates whose last change here failed or was not proven. No content of theirs goes
    /// elsewhere until it is proven.
    pub suspects: BTreeSet<String>,
    /// The template contents that ran well here before they had anywhere else.
    pub proofs: Vec<Digest>,
    /// The changes that can be put back, oldest first.
    pub undo: Vec<Undo>,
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

    /// What the other environments must know of this one's part in a wave.
    pub fn marks(&self) -> Vec<Digest> {
        let suspects = self.suspects.iter().map(|name| Digest::suspect(name));
        self.stops
            .iter()
            .cloned()
            .chain(suspects)
            .chain(self.proofs.iter().map(Digest::proof))
            .collect()
    }

    /// Remembers how to put a change back: along with the last, if that `is_unproven`.
    pub fn push_undo(&mut self, undo: Undo, is_unproven: bool) {
        match self.undo.last_mut().filter(|_| is_unproven) {
            Some(last) => last.absorb(undo),
            None => self.undo.push(undo),
        }
        let size = |all: &[Undo]| all.iter().map(|undo| undo.options.len()).sum::<usize>();
        while self.undo.len() > MAX_UNDO
            || (self.undo.len() > 1 && size(&self.undo) > MAX_UNDO_OPTIONS)
        {
            self.undo.remove(0);
        }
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
