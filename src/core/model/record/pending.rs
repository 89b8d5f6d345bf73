//! The rollbacks that are yet to be sent, and the health that they are judged from.

use serde::{Deserialize, Serialize};

use crate::model::{Label, PlatformArn};

/// A rollback that is yet to be sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingRollback {
    pub to: Label,
    pub failed: Label,
    #[serde(rename = "was_healthy")]
    pub before: Baseline,
}

impl PendingRollback {
    pub fn cause(&self) -> String {
        format!("the failure of {}", self.failed)
    }
}

/// A rollback of settings that is yet to be sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingRevert {
    pub cause: String,
    pub before: Baseline,
    pub asked: bool,
}

/// A rollback of the platform that is yet to be sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingPlatform {
    pub to: PlatformArn,
    pub failed: PlatformArn,
    pub before: Baseline,
}

/// The health before a change, which decides what bad health after it means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Option<bool>", into = "Option<bool>")]
pub enum Baseline {
    /// The change fails as soon as the grace is used up.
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
