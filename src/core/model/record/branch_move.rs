//! A move: the way of a pair's idle side to another platform branch.

use serde::{Deserialize, Serialize};

use super::change::DesiredVersion;
use crate::model::{Digest, Label, PlatformArn};

/// One attempt at a move. It may take several calls, and they are judged as one change, since the old
/// bundle may not run on the new branch, nor the new bundle on the old one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    pub to: PlatformArn,
    /// The version that the side is to run there.
    pub label: Option<Label>,
    pub attempt: Attempt,
    pub order: Order,
    /// Whether options that belong to the new branch are yet to be sent.
    pub has_late_options: bool,
    pub end: Option<MoveEnd>,
}

/// The version and the settings that an entry asked for. Others make a new attempt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub version: Option<DesiredVersion>,
    pub settings: Option<Digest>,
}

/// How the platform and a new version are sent. Each order is tried if the one before it cannot work.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    OneCall,
    PlatformFirst,
    VersionFirst,
}

/// Why an attempt is over.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum MoveEnd {
    Failed,
    /// Beanstalk will not move this environment in place, whatever it is to run.
    Refused,
}
