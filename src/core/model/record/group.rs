//! What is remembered of a group's rollout. It is kept in the records of the members.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::change::DesiredVersion;
use crate::model::{Digest, EnvName, Label};

/// One version on its way through a group. The member that took it first keeps this, and ends it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupRollout {
    pub version: DesiredVersion,
    /// The manifest's rule for versions when it began.
    pub rule: String,
    pub began: Timestamp,
    /// The members that are to take it, each with the version that it goes back to.
    pub from: BTreeMap<EnvName, Option<Label>>,
    /// The versions of the unfinished rollouts whose place it has taken.
    pub superseded: Vec<Label>,
}

impl GroupRollout {
    /// Every version that it may have put on a member.
    pub fn labels(&self) -> impl Iterator<Item = &Label> {
        self.superseded.iter().chain([&self.version.label])
    }
}

/// A version that a member is to leave, since its group could not finish it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recall {
    pub label: Label,
    pub to: Option<Label>,
    /// The id of the settings that go back with it, since newer ones were pinned with the version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<Digest>,
}
