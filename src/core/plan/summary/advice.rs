//! The one command to run next for an entry, and what it does.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::{Sides, State, Summary, quoted, state::is_harmed};
use crate::{
    model::{App, EntryRecord, EnvName, Finding, Release, ReleaseVerdict, StopKind},
    plan::{report::EnvReport, wait::Wait},
};

/// How long after a release bad health is first put down to it.
const RECENT: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    pub command: String,
    /// The rest of a sentence that begins with the command.
    pub does: String,
}

impl Advice {
    fn new(command: String, does: impl Into<String>) -> Self {
        Self { command: format!("beanpole {command}"), does: does.into() }
    }

    pub(super) fn of(summary: &Summary, sides: &Sides, now: Timestamp) -> Option<Self> {
        let app = &sides.report.application;
        let plan = Self::new(format!("plan {}", quoted(app)), "shows all that is to change");
        let name = &summary.name;
        let entry = sides.all[0].entry.as_ref();
        let of_trouble =
            || sides.waits().find_map(|wait| Self::of_trouble(app, summary, sides, wait));
        let follow = Self::new(format!("wait {name}"), "follows it to its verdict");
        let logs = |name| Self::new(format!("logs {name}"), "shows what its instances say");
        let is_moving = sides
            .all
            .iter()
            .any(|env| !env.record.rollout.is_at_rest() && !env.record.rollout.owes())
            || entry.is_some_and(|entry| entry.pair.swap().is_some());
        Some(match summary.state {
            State::Unhealthy if is_moving && !sides.waits().any(|it| *it == Wait::Overdue) => {
                follow
            }
            State::Unhealthy => {
                // No rollback takes a secret back.
                let entry = entry.filter(|_| !sides.waits().any(|it| *it == Wait::RestartFailed));
                let back = entry.and_then(|entry| Self::of_way_back(summary, sides, entry, now));
                back.or_else(of_trouble).unwrap_or(logs(name))
            }
            State::RollingBack | State::RollingOut => follow,
            State::NeedsAttention => of_trouble()?,
            State::Terminated => return Self::of_terminated(name, sides.all[0]),
            State::IdleUnhealthy if !sides.idle.is_some_and(is_harmed) => {
                return Self::of_terminated(name, sides.idle?);
            }
            State::Unproven => logs(name),
            State::IdleUnhealthy => logs(&sides.idle?.name),
            State::NeedsApproval => Self::new(
                format!("approve {}", summary.mover()),
                "shows the change, and lets it go",
            ),
            State::Held | State::Suspended | State::Frozen => Self::of_stop(summary, sides)?,
            State::Drifted => {
                match sides.waits().find(|it| matches!(it, Wait::VersionDrift { .. })) {
                    Some(Wait::VersionDrift { label }) => Self::new(
                        format!("deploy {name} {}", quoted(label)),
                        "puts that version back",
                    ),
                    // `reload` passes no gate.
                    _ if !summary.stops.is_empty() || !sides.all[0].gates.is_empty() => plan,
                    _ => Self::new(
                        format!("reload {name}"),
                        "shows the differences, and undoes them",
                    ),
                }
            }
            State::Waiting | State::Withdrawn
                if let Some(Wait::GroupStopped { group, label, .. }) =
                    sides.waits().find(|it| matches!(it, Wait::GroupStopped { .. })) =>
            {
                Self::new(
                    format!("retry {group}"),
                    format!("lets {label} go out again, if it is sound after all"),
                )
            }
            State::Waiting => plan,
            State::Withdrawn | State::UpToDate | State::Unmanaged => return None,
        })
    }

    /// The launch of an environment that beanpole has launched before. No command brings any other back.
    fn of_terminated(name: &EnvName, env: &EnvReport) -> Option<Self> {
        env.record
            .identity
            .launched
            .then(|| Self::new(format!("retry {name}"), "launches it again"))
    }

    /// The rollback of a recent release that users still have, to the good one before it.
    fn of_way_back(
        summary: &Summary,
        sides: &Sides,
        entry: &EntryRecord,
        now: Timestamp,
    ) -> Option<Self> {
        let releases = &entry.releases;
        let newest = releases.newest()?;
        let is_failed_in_place = newest.verdict == ReleaseVerdict::Failed
            && newest.parts.version == summary.version
            && releases.serving().is_some_and(|it| it.parts.version != summary.version);
        let current = if is_failed_in_place { newest } else { releases.serving()? };
        if now > current.time + RECENT
            || current.number != newest.number
            || entry.hold.as_ref().is_some_and(|it| it.is_rollback)
        {
            return None;
        }
        let is_earlier = |it: &&Release| {
            it.verdict == ReleaseVerdict::Good
                && it.parts != current.parts
                && !it.parts.version.iter().any(|it| sides.is_rejected(it))
        };
        let earlier = releases.newest_first().find(is_earlier)?;
        let (from, to, name) = (&current.parts, &earlier.parts, &summary.name);
        let differences = (
            from.version != to.version,
            from.settings != to.settings,
            from.platform != to.platform,
        );
        Some(match differences {
            (false, true, false) => Self::new(
                format!("rollback {name} --settings"),
                "puts the last change of settings back",
            ),
            (true, false, false) => Self::new(
                format!("rollback {}", summary.mover()),
                format!("goes back to {}", to.version.as_ref()?),
            ),
            _ if to.settings.is_some() => {
                let number = earlier.number;
                Self::new(
                    format!("rollback {name} --to {number}"),
                    format!("brings release {number} back"),
                )
            }
            (true, ..) => Self::new(
                format!("rollback {}", summary.mover()),
                "goes back to the last good version",
            ),
            (false, ..) => return None,
        })
    }

    fn of_trouble(app: &App, summary: &Summary, sides: &Sides, wait: &Wait) -> Option<Self> {
        use Wait::*;
        let (name, app) = (&summary.name, quoted(app));
        Some(match wait {
            _ if !wait.is_trouble() => return None,
            VersionFailed { .. } | PlatformFailed { .. } | RestartFailed => {
                Self::new(format!("logs {name}"), "shows why it failed")
            }
            SettingsFailed { .. } | BrokenFile { .. } => Self::new(
                format!("apply {app} DIR"),
                "puts in the files, once you have corrected them",
            ),
            WaveStopped { by } | UpkeepStopped { by, .. } | NoProof { on: by } => {
                Self::new(format!("status {by}"), "says what went wrong there")
            }
            IdleUnhealthy { side } | MoveFailed { side, .. } => {
                Self::new(format!("logs {side}"), "shows what its instances say")
            }
            NoVersion { label } => Self::new(
                format!("restore {app} {}", quoted(label)),
                "brings it back, if it was deleted",
            ),
            RunsRejected { .. } | RunsRecalled { .. }
                if summary.stops.iter().any(|it| it.kind == StopKind::Suspension) =>
            {
                Self::new(format!("rollback {name}"), "goes back, past the suspension")
            }
            RunsRejected { .. }
                if sides.all[0].entry.iter().any(|it| it.pair.stalled.is_some()) =>
            {
                Self::new(format!("retry {name}"), "tries again, once the cause is mended")
            }
            RunsDisowned { label, .. } => Self::new(
                format!("reject {app} {}", quoted(label)),
                "withdraws it here too, and goes back",
            ),
            MoveStopped { until, .. } if until.contains("`beanpole retry`") => {
                Self::new(format!("retry {name}"), "tries the move again")
            }
            CheckFailed { .. } => Self::new(format!("retry {name}"), "asks for the check again"),
            RunsRejected { .. } | RunsRecalled { .. } => {
                Self::new(format!("versions {app}"), "lists what `beanpole deploy` can send")
            }
            Failing { .. }
            | AlarmsDenied
            | SourceUnusable { .. }
            | CopyFailed { again: Some(_), .. } => {
                Self::new("doctor".into(), "checks the stack and its rights")
            }
            Overdue => Self {
                command: format!(
                    "aws elasticbeanstalk abort-environment-update --environment-name {}",
                    sides.all.iter().find(|env| env.waits_for(|it| it == wait))?.name
                ),
                does: "ends the update, which then counts as failed".into(),
            },
            CopyFailed { .. } | HoldRefused { .. } | NeverReady | RepairStopped | SwapFailed => {
                Self::new(format!("retry {name}"), "tries again, once the cause is mended")
            }
            _ => Self::new(format!("plan {app}"), "shows what stands in the way"),
        })
    }

    /// The way past a freeze. Only the version is offered if settings wait too, since it may be a hotfix.
    fn of_freeze(Summary { name, queued, waits, .. }: &Summary, sides: &Sides) -> Option<Self> {
        let has_failed = |env: &&EnvReport| {
            queued
                .version
                .iter()
                .any(|label| env.record.evidence.of_version(label) == Some(Finding::Failed))
        };
        if let Some(env) = sides.report.environments.iter().find(has_failed) {
            return Some(Self::new(
                format!("status {}", env.name),
                "says how the queued version failed there",
            ));
        }
        let (argument, what) = match &queued.version {
            Some(label) => (quoted(label), label.to_string()),
            None if queued.options.is_empty() => return None,
            None => ("--settings".into(), "the settings".into()),
        };
        let also = if waits.is_empty() { "" } else { " and past all that it waits for above" };
        let does = format!("sends only {what} past the freeze{also}, if that cannot wait");
        Some(Self::new(format!("deploy {name} {argument}"), does))
    }

    fn of_stop(summary: &Summary, sides: &Sides) -> Option<Self> {
        let app = &sides.report.application;
        let (name, queued, stop) = (&summary.name, &summary.queued, summary.stops.first()?);
        if stop.kind == StopKind::Freeze {
            return Self::of_freeze(summary, sides);
        }
        let does = match summary.stops.len() {
            _ if stop.kind == StopKind::Hold
                && summary.version.iter().any(|it| sides.is_rejected(it)) =>
            {
                "ends the hold, and it goes back from the rejected version".into()
            }
            1 if queued.is_empty() => "lets later changes go out again".into(),
            1 => format!("lets {queued} go on"),
            _ => format!(
                "ends only the {}",
                if stop.kind == StopKind::Hold { "hold" } else { "suspension" }
            ),
        };
        Some(Self { command: stop.command(app, name)?, does })
    }
}
