//! The way back from a failure to the last good release, and the health that it is judged from.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{EnvName, Label, Origin, PlatformArn};

/// What is yet to be sent to take a failure back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WayBack {
    pub before: Baseline,
    /// At most one of each kind, in the order in which they go.
    pub steps: Vec<StepBack>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum StepBack {
    /// The last change of settings is put back.
    Settings {
        cause: String,
        is_asked: bool,
    },
    Version {
        to: Label,
        failed: Label,
    },
    Platform {
        to: PlatformArn,
        failed: PlatformArn,
    },
    /// The users of a pair leave the side that failed.
    Swap {
        failed: EnvName,
        since: Timestamp,
        origin: Option<Origin>,
    },
}

impl StepBack {
    pub fn is_settings(&self) -> bool {
        matches!(self, Self::Settings { .. })
    }

    pub fn is_version(&self) -> bool {
        matches!(self, Self::Version { .. })
    }

    pub fn is_platform(&self) -> bool {
        matches!(self, Self::Platform { .. })
    }

    pub fn is_swap(&self) -> bool {
        matches!(self, Self::Swap { .. })
    }

    pub fn is_asked(&self) -> bool {
        matches!(self, Self::Settings { is_asked: true, .. })
    }

    pub fn cause(&self) -> String {
        match self {
            Self::Settings { cause, .. } => cause.clone(),
            Self::Version { failed, .. } => format!("the failure of {failed}"),
            Self::Platform { failed, .. } => {
                format!("the failure of platform {}", failed.version())
            }
            Self::Swap { failed, .. } => format!("the failure of {failed}"),
        }
    }

    /// Its place on the way back. Settings go first, as they do forwards.
    pub(super) fn place(&self) -> u8 {
        match self {
            Self::Swap { .. } => 0,
            Self::Settings { .. } => 1,
            Self::Version { .. } => 2,
            Self::Platform { .. } => 3,
        }
    }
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
