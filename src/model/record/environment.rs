//! What is remembered of an environment, managed or not.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Due, Record, Sent, SettingsMemory, Trial, Waiting, Wish, push_newest};
use crate::model::{
    beanstalk::Environment,
    manifest::Health,
    name::{App, EnvName, Label},
    notice::Said,
};

const MAX_BAD: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EnvRecord {
    pub id: Option<String>,
    /// The label last seen while Ready, and since when.
    pub running: Option<Label>,
    pub since: Timestamp,
    /// Another label seen during an update that is not ours.
    pub moving_to: Option<Label>,
    /// The versions that ran well here, newest first.
    pub good: Vec<Label>,
    /// Versions that a failed deploy may have left on instances.
    pub mixed: BTreeSet<Label>,
    /// When it was first seen terminated, or missing from the listing.
    pub gone: Option<Timestamp>,
    /// Earlier environments of this name, by id.
    pub retired: BTreeMap<String, Retired>,
    /// `create` has been honoured.
    pub launched: bool,

    /// A copy of the manifest's, so that a rollout can be judged while the manifest is broken.
    pub policy: HealthPolicy,
    pub healthy_since: Option<Timestamp>,
    pub busy_since: Option<Timestamp>,

    pub op: Option<Op>,
    pub last_request: Option<String>,
    pub watch: Option<Watch>,
    pub owed: Option<Owed>,
    /// The wish that was last met. Another version after that is drift.
    pub done: Option<Wish>,
    /// Versions that failed here, oldest first.
    pub bad: Vec<Label>,
    /// Someone asked for a deploy, even of the label that is running.
    pub redo: bool,
    pub repairs: Repairs,
    pub settings: SettingsMemory,

    pub waiting: Option<Waiting>,
    pub due: Option<Timestamp>,
    pub said: Said,
}

impl Record for EnvRecord {
    const KIND: &str = "ENV";

    fn due(&self, app: &str, id: &str) -> Option<Due> {
        Some(Due::Environment { app: App::known(app), name: EnvName::known(id), at: self.due? })
    }
}

impl EnvRecord {
    /// The version that our operation is putting there.
    pub fn deploying(&self) -> Option<&Label> {
        match &self.op.as_ref()?.change {
            Change::Deploy(deploy) => Some(&deploy.wish.label),
            Change::Launch { wish, .. } => wish.as_ref().map(|wish| &wish.label),
            Change::Settings(_) => None,
        }
    }

    /// Every version that its instances may run.
    pub fn in_use(&self) -> impl Iterator<Item = &Label> {
        self.running.iter().chain(&self.moving_to).chain(self.deploying()).chain(&self.mixed)
    }

    /// Whether it counts against `max_parallel`.
    pub fn is_taking(&self) -> bool {
        let sending = match &self.op {
            Some(Op { change: Change::Settings(sent), .. }) => Some(&sent.trial),
            _ => None,
        };
        let watched = self.watch.as_ref().and_then(|watch| watch.settings.as_ref());
        sending.into_iter().chain(watched).any(|trial| trial.slot)
    }

    pub fn is_at_rest(&self) -> bool {
        self.op.is_none() && self.watch.is_none() && self.owed.is_none()
    }

    /// The version is not tried here again until someone asks.
    pub fn mark_bad(&mut self, label: &Label) {
        self.good.retain(|good| good != label);
        self.refuse(label);
    }

    /// As `mark_bad`, for a version that never reached an instance and so stays good if it was.
    pub fn refuse(&mut self, label: &Label) {
        push_newest(&mut self.bad, label.clone(), MAX_BAD);
    }

    /// The newest good version other than `label`.
    pub fn good_before(&self, label: Option<&Label>) -> Option<&Label> {
        self.good.iter().find(|good| Some(*good) != label && !self.bad.contains(good))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retired {
    pub labels: BTreeSet<Label>,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HealthPolicy {
    pub watch: SignedDuration,
    pub accept: Vec<Health>,
}

impl Default for HealthPolicy {
    fn default() -> Self {
        Self { watch: SignedDuration::from_mins(2), accept: vec![Health::Green, Health::Yellow] }
    }
}

impl HealthPolicy {
    pub fn passes(&self, env: &Environment) -> bool {
        env.is_ready() && self.accept.contains(&env.health)
    }

    /// Grey neither passes nor fails.
    pub fn fails(&self, env: &Environment) -> bool {
        env.health != Health::Grey && !self.accept.contains(&env.health)
    }
}

/// The health before a change, which decides what bad health after it means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Option<bool>", into = "Option<bool>")]
pub enum Baseline {
    /// The change fails at once.
    Healthy,
    /// An earlier change of ours did harm. Health lags, so this one has its whole watch to mend it.
    Harmed,
    /// The change is not to blame.
    Unhealthy,
}

/// The ledger stores whether it was healthy, with null where our own harm hides the answer.
impl From<Option<bool>> for Baseline {
    fn from(healthy: Option<bool>) -> Self {
        healthy.map_or(Self::Harmed, |yes| if yes { Self::Healthy } else { Self::Unhealthy })
    }
}

impl From<Baseline> for Option<bool> {
    fn from(before: Baseline) -> Self {
        (before != Baseline::Harmed).then_some(before == Baseline::Healthy)
    }
}

/// The one operation that beanpole has under way on an environment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Op {
    pub change: Change,
    pub at: Timestamp,
    pub call: Call,
    #[serde(rename = "was_healthy")]
    pub before: Baseline,
    /// It has been reported as never ending.
    pub overdue: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Call {
    /// Written before the call. Nothing else is sent before `until`.
    Intended {
        until: Timestamp,
    },
    Accepted {
        request: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    Deploy(Deploy),
    Settings(Sent),
    Launch { wish: Option<Wish>, sent: Sent },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deploy {
    pub wish: Wish,
    pub from: Option<Label>,
    pub purpose: Purpose,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    Release,
    Repair,
    Rollback,
}

/// Changes that Beanstalk has completed, and whose health is yet to be proven.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub until: Timestamp,
    #[serde(rename = "was_healthy")]
    pub before: Baseline,
    pub deploy: Option<Deploy>,
    pub settings: Option<Trial>,
}

/// A rollback that is yet to be sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owed {
    pub to: Label,
    pub failed: Label,
    #[serde(rename = "was_healthy")]
    pub before: Baseline,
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
