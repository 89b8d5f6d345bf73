//! What an environment's health says: the one judgement behind watches, soaks, swaps and rollbacks.

use jiff::{SignedDuration, Timestamp};

use super::{alarms::AlarmReading, limit::UPDATE_LIMIT};
use crate::{
    model::{Baseline, EnvRecord, Environment, Health, HealthRecord, Status},
    plan::{
        input::{EnvInput, Result},
        secrets::Secrets,
    },
};

/// How much longer than its watch an environment is given to show its health.
const GREY_LIMIT: SignedDuration = SignedDuration::from_mins(15);

/// What one look shows.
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

    /// The verdict of a watch that was to run `until`.
    pub fn verdict(
        self,
        (health, alarms): (&HealthRecord, &AlarmReading),
        now: Timestamp,
        until: Timestamp,
        before: Baseline,
    ) -> WatchVerdict {
        use {Status::*, WatchVerdict::*};
        let end = health.watch_end(until);
        let ill = health.is_past_grace();
        let fired = alarms.fired_since(health.changed);
        let how = match (self, before) {
            (Self::Harmed(colour, _), Baseline::Healthy) => format!("turned {colour:?}"),
            (Self::Harmed(colour, _), _) => format!("is still {colour:?}"),
            _ if health.policy.grace.is_zero() => "was bad for a moment".into(),
            _ => format!("was bad for {:#} in all", health.policy.grace),
        };
        match (self, fired, &alarms.doubt) {
            (Self::Harmed(_, Terminating | Terminated), ..)
            | (Self::Unknown(Some(Terminating | Terminated)), ..) => {
                Unproven("the environment was terminated".into())
            }
            // An alarm lags as health does, and may yet be the echo of our own earlier harm.
            (_, Some(name), _) if before != Baseline::Harmed || now >= end => {
                Failed(format!("the alarm {name} started firing"))
            }
            (Self::Harmed(_, Ready) | Self::Healthy(_), ..) if ill => match before {
                Baseline::Healthy => Failed(format!("its health {how}")),
                _ if now < until => Open,
                Baseline::Harmed => Failed(format!("its health {how}")),
                Baseline::Unhealthy if self.is_healthy() && now < until + UPDATE_LIMIT => Open,
                Baseline::Unhealthy => Unproven(format!("it was unhealthy before, and {how}")),
            },
            (Self::Healthy(_), _, None) if now >= end => Passed,
            (Self::Healthy(_), _, Some(doubt))
                if now >= end + GREY_LIMIT || (now >= end && doubt.is_trouble()) =>
            {
                Unproven(doubt.to_string())
            }
            (Self::Unknown(Some(Ready)), ..) if now >= end + GREY_LIMIT => {
                Unproven("its health stayed Grey".into())
            }
            _ if now > end + UPDATE_LIMIT => Unproven("it was never Ready again".into()),
            _ => Open,
        }
    }
}

/// Whether an environment shows harm now, and has for longer than its grace.
pub fn has_lasting_harm(env: Option<&Environment>, record: &EnvRecord) -> bool {
    HealthAssessment::of(env, record).is_harmed() && record.health.is_past_grace()
}

/// Whether bad health may be only the passing Red of an update that has just ended, ours or anyone's.
/// That must not excuse the next change, which would then never be rolled back.
pub fn is_echo(cx: EnvInput, EnvRecord { health, rollout, .. }: &EnvRecord) -> bool {
    let is_recent =
        |env: &Environment| cx.now < env.updated.max(health.changed) + health.policy.grace;
    rollout.is_at_rest() && health.healthy_since.is_some() && cx.env.is_some_and(is_recent)
}

/// The verdict of an environment's watch. A failure comes with the causes that Beanstalk gives.
pub fn judge_watch(
    cx: EnvInput,
    record: &EnvRecord,
    until: Timestamp,
    before: Baseline,
) -> Result<WatchVerdict> {
    let alarms = AlarmReading::about(cx, record)?;
    let look = HealthAssessment::of(cx.env, record);
    Ok(match look.verdict((&record.health, &alarms), cx.now, until, before) {
        WatchVerdict::Failed(why) if look.is_harmed() => match cx.input.causes(cx.name)? {
            [] => WatchVerdict::Failed(why),
            causes => {
                let causes = Secrets::of(cx)?.scrub(causes);
                WatchVerdict::Failed(format!("{why}: {}", causes.trim_end_matches('.')))
            }
        },
        verdict => verdict,
    })
}
