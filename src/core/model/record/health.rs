//! What is remembered of an environment's health, which is a stretch of time and not one look.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::model::Health;

/// The time between two looks at an environment that is being watched.
pub const TICK: SignedDuration = SignedDuration::from_mins(1);

/// What an environment's health is judged by, and how long it has been as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HealthRecord {
    /// A copy of the manifest's policy, so that a rollout is judged while the manifest is broken.
    pub policy: HealthPolicy,
    /// Since when it has been healthy, but for spells that are within the grace.
    pub healthy_since: Option<Timestamp>,
    pub busy_since: Option<Timestamp>,
    /// How long the update under way may take, once it has run for so long that this was read.
    pub update_limit: Option<SignedDuration>,
    /// When its latest change began. An alarm that fired before then is not that change's doing.
    pub changed: Timestamp,
    pub spells: Spells,
    /// When an alarm was last seen firing, or may have been.
    pub alarmed: Timestamp,
    /// Since when the state of some alarm has not been known.
    pub blind_since: Option<Timestamp>,
}

impl HealthRecord {
    /// Begins to judge a change that began `at`, and has now taken effect.
    pub fn begin(&mut self, at: Timestamp) {
        self.changed = at;
        self.spells = Spells::default();
    }

    /// Whether its spells of bad health have added up to the grace.
    pub fn is_past_grace(&self) -> bool {
        self.spells.total.is_some_and(|total| total >= self.policy.grace)
    }

    /// Whether it is in a spell of bad health that may yet prove harmless.
    pub fn is_in_grace(&self) -> bool {
        self.spells.seen.is_some() && !self.is_past_grace()
    }

    /// When a watch that was to run `until` ends, given that each spell restarts it.
    pub fn watch_end(&self, until: Timestamp) -> Timestamp {
        until.max(self.spells.seen.unwrap_or(self.spells.ended) + self.policy.watch)
    }

    /// Counts one look at the alarms. A stretch in which they could not be read was not quiet.
    pub fn count_alarms(&mut self, now: Timestamp, is_firing: bool, is_blind: bool) {
        let was_blind = self.blind_since.is_some_and(|since| !is_blind && now > since + TICK * 2);
        if is_firing || was_blind {
            self.alarmed = now;
        }
        self.blind_since = is_blind.then(|| self.blind_since.unwrap_or(now));
    }

    /// Counts one look. Spells that have used up the grace are forgotten one look after they end.
    pub fn count(&mut self, now: Timestamp, is_bad: bool) {
        if self.is_past_grace() {
            match self.spells.seen {
                Some(_) if is_bad => return,
                Some(_) => {}
                None => self.spells.total = None,
            }
        }
        let Spells { seen, total, ended } = &mut self.spells;
        let gap = seen.map(|seen| now.duration_since(seen).max(SignedDuration::ZERO));
        if is_bad {
            *total = Some(total.unwrap_or_default() + gap.unwrap_or_default());
        } else if let Some(gap) = gap {
            // It recovered at some time since the last look, and our own absence must not count.
            (*total, *ended) = (total.map(|total| total + gap.min(TICK) / 2), now);
        }
        *seen = is_bad.then_some(now);
    }
}

/// The spells of bad health since the latest change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spells {
    /// The latest look that was counted, while a spell lasts.
    pub seen: Option<Timestamp>,
    /// Their lengths added up, if there was one.
    pub total: Option<SignedDuration>,
    /// When the last one was seen to be over.
    pub ended: Timestamp,
}

/// An entry's `health`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HealthPolicy {
    pub watch: SignedDuration,
    pub grace: SignedDuration,
    pub accept: Vec<Health>,
    pub alarms: Vec<String>,
}

impl Default for HealthPolicy {
    fn default() -> Self {
        Self {
            watch: SignedDuration::from_mins(2),
            grace: SignedDuration::from_mins(5),
            accept: vec![Health::Green, Health::Yellow],
            alarms: Vec::new(),
        }
    }
}
