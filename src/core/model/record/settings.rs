//! What is remembered of an environment's settings: names and salted digests, never values.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    applied::{AppliedOption, LayerMark},
    stored::push_newest,
    undo::Undo,
};
use crate::model::{Digest, Label, OptionKey, options};

/// How many changes can be put back, and how many options the earlier ones may have in all.
const MAX_UNDO: usize = 5;
const MAX_UNDO_OPTIONS: usize = 200;

const MAX_PAST_FAILURES: usize = 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SettingsRecord {
    /// The id of the settings that it was last brought to. Their values are in the bucket.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Digest>,
    /// The templates as they were last taken in full. Empty until the environment is bound.
    pub layers: BTreeMap<String, LayerMark>,
    pub taken: Timestamp,
    /// The templates that an update has taken away since it last passed a watch.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dropped: Vec<String>,
    #[serde(rename = "memos")]
    pub applied: BTreeMap<OptionKey, AppliedOption>,
    /// The last comparison, which stands while nothing that went into it changes.
    pub seen: Option<(Digest, SettingsSync)>,
    /// The environment's `DateUpdated` when its settings were last read.
    pub read_at: Timestamp,
    /// The failure of the settings that it is now to have.
    pub failure: Option<Failure>,
    /// The failures of other settings, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub past_failures: Vec<Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tied: Option<Tied>,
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

    /// The failure of the settings with this digest, if they have failed here.
    pub fn failure_of(&self, digest: &Digest) -> Option<&Failure> {
        self.failure.iter().chain(&self.past_failures).find(|failure| failure.desired == *digest)
    }

    /// Makes `failure` that of the settings with this digest, and keeps any other for later.
    pub fn aim_at(&mut self, digest: &Digest) {
        if let Some(other) = self.failure.take_if(|failure| failure.desired != *digest) {
            push_newest(&mut self.past_failures, other, MAX_PAST_FAILURES);
        }
        let known = self.past_failures.extract_if(.., |failure| failure.desired == *digest).last();
        self.failure = self.failure.take().or(known);
    }

    pub fn fail(&mut self, failure: Failure) {
        self.aim_at(&failure.desired);
        self.failure = Some(failure);
    }

    pub fn forget_failures(&mut self, is_over: impl Fn(&Failure) -> bool) {
        self.failure.take_if(|failure| is_over(failure));
        self.past_failures.retain(|failure| !is_over(failure));
    }

    /// Notes that the environment now holds the settings with this digest, and so none other that
    /// have failed.
    pub fn leave_failures(&mut self, held: &Digest) {
        for failure in self.failure.iter_mut().chain(&mut self.past_failures) {
            failure.applied &= failure.desired == *held;
        }
    }

    /// What outlives the environment's binding to its templates.
    pub fn unbound(&self) -> Self {
        let Self { failure, past_failures, .. } = self.clone();
        Self { failure, past_failures, ..Self::default() }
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
}

/// The edits of an entry's own `settings` that came with a change of its templates, and wait for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tied {
    /// A digest of the template contents that wait.
    pub to: Digest,
    /// A digest of each option's new value.
    pub options: BTreeMap<OptionKey, Digest>,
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

/// Settings that were refused or failed, and are not sent again until someone asks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    #[serde(rename = "wish")]
    pub desired: Digest,
    pub message: String,
    /// Whether they were refused before anything started. That is forgotten once they change.
    #[serde(default)]
    pub is_refusal: bool,
    /// Whether an operator rolled them back, and they did not fail.
    #[serde(default)]
    pub is_withdrawn: bool,
    /// Beanstalk applied it, and the environment then turned unhealthy.
    pub applied: bool,
}

impl Failure {
    /// Settings that Beanstalk took and that failed. They are `applied` if it still holds them.
    pub fn new(desired: Digest, message: String, applied: bool) -> Self {
        Self { desired, message, applied, is_refusal: false, is_withdrawn: false }
    }

    /// Whether it is over once the environment passes a watch, since that still holds these settings.
    pub fn ends_by_running_well(&self) -> bool {
        self.applied && !self.is_withdrawn
    }

    pub fn refusal(desired: Digest, message: String) -> Self {
        Self { is_refusal: true, ..Self::new(desired, message, false) }
    }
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
