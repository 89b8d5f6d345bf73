//! What is remembered of a blue/green pair.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    branch_move::Move,
    change::{Change, Swap},
    entry::Request,
    rollout::Rollout,
};
use crate::model::{Digest, Entry, EnvName, Label};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pair {
    /// Who was last seen holding the prefix.
    pub live: Option<EnvName>,
    /// What was live before that.
    pub previous: Option<Label>,
    /// Every version that a swap has moved away from, newest first.
    pub once_live: Vec<Label>,
    /// The idle side has changed since it was live, so a swap would not go back.
    pub idle_changed: bool,
    /// The branch that the idle side was on when it stopped being live.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_branch: Option<String>,
    /// Whether `branch` has put the sides on two branches. The idle one then follows even if the key goes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_split_by_us: bool,
    /// The move to the manifest's branch that failed on an idle side, which may have moved back since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_move: Option<Move>,
    /// The manifest's branch, if someone else has taken users off it. That stands until `beanpole retry`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overruled: Option<String>,
    /// Since when the reads that a move needs have failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unchecked_since: Option<Timestamp>,
    /// The request that the idle side is taking.
    pub aim: Option<Request>,
    /// A swap was refused or had no effect. None is sent until a new `aim` or `beanpole retry`.
    pub failed: bool,
    /// The rejected version that it could not leave, and why. It then takes a fix like any release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stalled: Option<(Label, String)>,
    /// The life cycle of its swaps, which is that of any change.
    pub rollout: Rollout,
    /// A digest of each side's `DateUpdated` and the desired settings, when the sides were found alike.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alike: Option<Digest>,
}

impl Pair {
    /// Whether the idle side may be moved to another branch, given the pair's keys in the manifest.
    pub fn manages_branch(&self, entry: Option<&Entry>) -> bool {
        self.is_split_by_us || entry.is_some_and(|entry| entry.branch.is_some())
    }

    /// The swap that has been sent, and may change the CNAMEs at any moment.
    pub fn swapping(&self) -> Option<&Swap> {
        match &self.rollout.operation()?.change {
            Change::Swap(swap) => Some(swap),
            _ => None,
        }
    }

    /// The swap that is under way or being watched.
    pub fn swap(&self) -> Option<&Swap> {
        self.swapping().or_else(|| self.rollout.watch()?.swap.as_ref())
    }

    /// Whether every swap has had its verdict, and none is to be taken back.
    pub fn is_at_rest(&self) -> bool {
        self.rollout.is_at_rest()
    }
}
