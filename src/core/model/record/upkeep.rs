//! Upkeep: platform updates and restarts, the changes that touch neither version nor settings.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    branch_move::Move,
    stored::{Record, push_newest},
};
use crate::model::{Branch, Digest, Options, Origin, PlatformArn, Salt, options::Replacement};

const MAX_ROTATED: usize = 50;

/// The pause that ends a burst of rotations, and the longest that a burst may put a restart off.
const QUIET: SignedDuration = SignedDuration::from_mins(2);
const LONGEST_BURST: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Upkeep {
    pub task: Task,
    pub cause: String,
    pub origin: Option<Origin>,
    /// Whether it is part of an earlier release that an operator has asked for.
    #[serde(default)]
    pub is_by_hand: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Task {
    Platform { from: PlatformArn, to: PlatformArn },
    PlatformRollback { to: PlatformArn },
    Restart(Restart),
}

impl Task {
    /// Whether it takes a turn in a wave.
    pub fn is_in_a_wave(&self) -> bool {
        matches!(self, Self::Platform { .. } | Self::Restart(Restart { is_asked: false, .. }))
    }

    pub fn platform(&self) -> Option<&PlatformArn> {
        match self {
            Self::Platform { to, .. } | Self::PlatformRollback { to } => Some(to),
            Self::Restart(_) => None,
        }
    }

    /// Whether it leads to another branch.
    pub fn is_a_move(&self) -> bool {
        matches!(self, Self::Platform { from, to } if !from.shares_branch(to))
    }
}

/// A reason to restart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restart {
    /// When an operator asked, or the last secret was rotated.
    pub since: Timestamp,
    pub is_asked: bool,
    pub secrets: Vec<Digest>,
}

/// What is remembered of one environment's upkeep.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UpkeepRecord {
    /// The platform version last seen while Ready, and since when.
    pub platform: Option<(PlatformArn, Timestamp)>,
    /// When the last restart that completed began.
    pub restarted: Timestamp,
    /// The same, of any change after which its instances fetch their secrets.
    pub refreshed: Timestamp,
    /// The restart that failed here. Its secrets restart nothing else.
    pub failed_restart: Option<Restart>,
    pub inspection: Option<Inspection>,
    /// The environment's move to another branch, while it is the idle side of a pair.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moving: Option<Move>,
}

/// What upkeep needs to know of an environment's settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inspection {
    /// The environment's `DateUpdated` when they were read.
    pub at: Timestamp,
    /// The secrets and parameters that it names.
    pub secrets: Vec<Digest>,
    pub has_managed_updates: bool,
    /// Its image, if that can be compared with its platform's.
    pub image: Option<Digest>,
    /// Whether that is not its platform's own, once that has been asked.
    pub is_custom: Option<bool>,
    /// An inspection without this is made again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replacement: Option<Replacement>,
}

impl Inspection {
    /// Whether it holds for an environment with this `DateUpdated`.
    pub fn is_current(&self, updated: Timestamp) -> bool {
        self.at == updated && self.replacement.is_some()
    }
}

impl UpkeepRecord {
    pub fn is_blank(&self) -> bool {
        *self == Self::default()
    }

    /// The environment's move, unless that has failed or been refused.
    pub fn open_move(&mut self) -> Option<&mut Move> {
        self.moving.as_mut().filter(|moving| moving.end.is_none())
    }

    pub fn lacks(&self, restart: &Restart) -> bool {
        restart.since > if restart.is_asked { self.restarted } else { self.refreshed }
    }

    /// What the other environments must know of a restart that failed here.
    pub fn marks(&self) -> impl Iterator<Item = Digest> {
        let secrets = self.failed_restart.iter().flat_map(|restart| &restart.secrets);
        secrets.map(|secret| Digest::upkeep_stop(secret.as_ref()))
    }
}

/// The latest rotations of the secrets that an entry's environments name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rotations {
    /// When the latest burst began, and its last rotation.
    pub first: Timestamp,
    pub last: Timestamp,
    /// Those that have yet to reach the environment that serves the entry.
    pub secrets: Vec<Digest>,
}

impl Rotations {
    pub fn add(&mut self, secret: &Digest, at: Timestamp) {
        if at > self.last + QUIET || self.secrets.is_empty() {
            self.first = at.max(self.first);
        }
        self.last = self.last.max(at);
        push_newest(&mut self.secrets, secret.clone(), MAX_ROTATED);
    }

    /// Whether a new rotation may yet belong to the latest burst.
    pub fn is_bursting(&self, now: Timestamp) -> bool {
        now < self.last + QUIET
    }

    /// When the burst counts as over, for an environment that last fetched its secrets then.
    pub fn end(&self, refreshed: Timestamp) -> Timestamp {
        (self.last + QUIET).min(self.first.max(refreshed) + LONGEST_BURST)
    }

    pub fn restart(&self) -> Restart {
        Restart { since: self.last, is_asked: false, secrets: self.secrets.clone() }
    }
}

/// The secrets and parameters that an environment with these options fetches.
pub fn named_secrets(salt: &Salt, held: &Options) -> Vec<Digest> {
    const SECRETS: &str = "aws:elasticbeanstalk:application:environmentsecrets";
    let named = held.iter().filter(|(key, _)| key.namespace == SECRETS);
    named.map(|(_, arn)| secret_digest(salt, arn.expose())).collect()
}

/// What a secret or a parameter is known by: its ARN, without any JSON key, label or version.
pub fn secret_digest(salt: &Salt, arn: &str) -> Digest {
    let parts = if arn.split(':').nth(2) == Some("secretsmanager") { 7 } else { 6 };
    salt.digest(arn.trim().split(':').take(parts))
}

/// What Beanstalk last said of a branch. It is kept under the branch's name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BranchRecord {
    /// When to ask again.
    pub expires: Timestamp,
    pub asked: Timestamp,
    pub branch: Option<Branch>,
}

impl Record for BranchRecord {
    const KIND: &str = "BRANCH";
}
