//! An entry's state in a word or two.

use serde::Serialize;

use super::{Sides, Summary};
use crate::{
    model::{Health, ReleaseVerdict, Status, StopKind},
    plan::{choose::is_approval_asked, report::EnvReport, wait::Wait},
};

/// The states, from the most pressing to the least. An entry has the first that is true of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// Its users meet a colour that it does not accept, or one of its alarms is firing.
    Unhealthy,
    RollingBack,
    NeedsAttention,
    Terminated,
    RollingOut,
    /// Its health is not known, or its release has yet to be seen healthy.
    Unproven,
    NeedsApproval,
    Held,
    Suspended,
    Drifted,
    Frozen,
    Waiting,
    IdleUnhealthy,
    /// An operator has taken back what the files ask for.
    Withdrawn,
    UpToDate,
    Unmanaged,
}

impl State {
    pub(super) fn of(summary: &Summary, sides: &Sides) -> Self {
        let serving = sides.serving;
        let waits_for = |kind: fn(&Wait) -> bool| sides.waits().any(kind);
        let has_stop = |kind| summary.stops.iter().any(|stop| stop.kind == kind);
        let swaps = sides.all[0].entry.as_ref().map(|entry| &entry.pair.rollout);
        let rollouts = || sides.all.iter().map(|env| &env.record.rollout).chain(swaps);
        let changes = || {
            let sent = rollouts().flat_map(|it| it.operation()).map(|op| op.change.clone());
            sent.chain(rollouts().flat_map(|it| it.watch()).flat_map(|watch| watch.changes()))
        };
        let is_failing = waits_for(|wait| matches!(wait, Wait::Failing { .. } | Wait::Overdue));
        let is_unproven = serving.is_some_and(|env| {
            let is_unknown = env.health == Some(Health::Grey)
                && !accepts(env)
                && env.status == Some(Status::Ready);
            is_unknown || !env.record.versions.mixed.is_empty()
        }) || summary.release.as_ref().is_some_and(|it| {
            matches!(it.verdict, ReleaseVerdict::Unproven | ReleaseVerdict::Failed)
        });
        let acts = !sides.report.observe_only;
        let states = [
            (Self::Unhealthy, serving.is_some_and(|env| is_harmed(env) || env.alarm.is_some())),
            (Self::Unmanaged, !sides.all[0].managed),
            (Self::RollingBack, acts && !is_failing && changes().any(|change| change.goes_back())),
            (Self::NeedsAttention, waits_for(Wait::is_trouble)),
            (
                Self::Terminated,
                serving.unwrap_or(sides.all[0]).waits_for(|wait| *wait == Wait::Terminated),
            ),
            (Self::RollingOut, acts && (summary.next.is_some() || changes().next().is_some())),
            (Self::Unproven, is_unproven),
            (Self::NeedsApproval, summary.stops.is_empty() && needs_only_approval(sides)),
            (Self::Held, has_stop(StopKind::Hold)),
            (Self::Suspended, has_stop(StopKind::Suspension)),
            (Self::Drifted, serving.is_some_and(|env| !env.drift.is_empty())),
            (Self::Frozen, has_stop(StopKind::Freeze)),
            (Self::Waiting, sides.is_pending() || !summary.queued.is_empty()),
            (Self::IdleUnhealthy, sides.idle.is_some_and(is_of_no_use)),
            (Self::Withdrawn, waits_for(Wait::is_withdrawal)),
        ];
        states
            .into_iter()
            .find_map(|(state, holds)| holds.then_some(state))
            .unwrap_or(Self::UpToDate)
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Unhealthy => "unhealthy",
            Self::RollingBack => "rolling back",
            Self::NeedsAttention => "needs attention",
            Self::Terminated => "terminated",
            Self::RollingOut => "rolling out",
            Self::Unproven => "unproven",
            Self::IdleUnhealthy => "idle unhealthy",
            Self::NeedsApproval => "needs approval",
            Self::Held => "held",
            Self::Suspended => "suspended",
            Self::Drifted => "drifted",
            Self::Frozen => "frozen",
            Self::Waiting => "waiting",
            Self::Withdrawn => "withdrawn",
            Self::UpToDate => "up to date",
            Self::Unmanaged => "not managed",
        }
    }

    pub fn is_a_problem(self) -> bool {
        (self <= Self::Unproven && self != Self::RollingOut) || self == Self::IdleUnhealthy
    }
}

fn accepts(env: &EnvReport) -> bool {
    env.health.is_some_and(|health| env.record.health.policy.accept.contains(&health))
}

/// Whether a living environment has a colour that it does not accept, other than Grey.
pub(super) fn is_harmed(env: &EnvReport) -> bool {
    let is_alive = !matches!(env.status, None | Some(Status::Terminating | Status::Terminated));
    is_alive && !accepts(env) && env.health != Some(Health::Grey)
}

/// Whether an idle side could take no release.
pub(super) fn is_of_no_use(env: &EnvReport) -> bool {
    is_harmed(env) || env.waits_for(|wait| *wait == Wait::Terminated)
}

fn needs_only_approval(sides: &Sides) -> bool {
    sides.all[0].entry.as_ref().is_some_and(is_approval_asked)
}
