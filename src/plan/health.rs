//! What an environment's health says: the one judgement behind watches, soaks, swaps and rollbacks.

use jiff::{SignedDuration, Timestamp};

use crate::model::{Baseline, EnvRecord, Environment, Health, Status};

/// How long any update may take before a person hears of it.
pub const UPDATE_LIMIT: SignedDuration = SignedDuration::from_mins(60);

/// How much longer than its watch a Grey environment is given to show its health.
const GREY_LIMIT: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HealthAssessment {
    /// It is Ready, with a colour that the policy accepts, and has been since this time.
    Healthy(Option<Timestamp>),
    /// It has a colour that the policy does not accept, other than Grey.
    Harmed(Health, Status),
    /// It is Grey, not Ready, or not listed.
    Unknown(Option<Status>),
}

/// Where a watch stands.
#[derive(Debug, PartialEq)]
pub enum WatchVerdict {
    Open,
    Passed,
    Failed(String),
    Unproven(String),
}

impl HealthAssessment {
    pub fn of(env: Option<&Environment>, record: &EnvRecord) -> Self {
        let Some(env) = env else { return Self::Unknown(None) };
        let accepted = record.health.policy.accept.contains(&env.health);
        if accepted && env.is_ready() {
            Self::Healthy(record.health.healthy_since)
        } else if accepted || env.health == Health::Grey {
            Self::Unknown(Some(env.status))
        } else {
            Self::Harmed(env.health, env.status)
        }
    }

    pub fn is_healthy(self) -> bool {
        matches!(self, Self::Healthy(_))
    }

    pub fn is_harmed(self) -> bool {
        matches!(self, Self::Harmed(..))
    }

    /// When it will have been healthy for `period` since a change, if it is healthy now.
    pub fn proven_at(self, changed: Timestamp, period: SignedDuration) -> Option<Timestamp> {
        let Self::Healthy(since) = self else { return None };
        Some(since?.max(changed) + period)
    }

    /// The verdict of a watch that runs `until`.
    pub fn verdict(self, now: Timestamp, until: Timestamp, before: Baseline) -> WatchVerdict {
        use {Status::*, WatchVerdict::*};
        match self {
            Self::Harmed(_, Terminating | Terminated)
            | Self::Unknown(Some(Terminating | Terminated)) => {
                Unproven("the environment was terminated".into())
            }
            Self::Harmed(colour, Ready) => match before {
                Baseline::Healthy => Failed(format!("its health turned {colour:?}")),
                _ if now < until => Open,
                Baseline::Harmed => Failed(format!("its health is still {colour:?}")),
                _ => Unproven(format!("it was unhealthy before, and is still {colour:?}")),
            },
            Self::Healthy(_) if now >= until => Passed,
            Self::Unknown(Some(Ready)) if now >= until + GREY_LIMIT => {
                Unproven("its health stayed Grey".into())
            }
            _ if now > until + UPDATE_LIMIT => Unproven("it was never Ready again".into()),
            _ => Open,
        }
    }
}
