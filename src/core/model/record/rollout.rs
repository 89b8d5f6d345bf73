//! An environment's rollout: the one life cycle that every kind of change goes through.
//!
//! ```text
//!        intend             accept              complete           end_watch
//! at rest ───▶ intended ──────────▶ accepted ───────────▶ watched ───────────▶ at rest
//!              │ withdraw, refuse   │ fail                │ fail_watch
//!              ▼                    ▼                     ▼
//!           at rest          at rest, or with a rollback pending, which is intended in turn
//! ```
//!
//! A change may be intended while an earlier one is watched, and then inherits its baseline.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    change::{Change, Deploy, SettingsRollout, SettingsUpdate},
    pending::{Baseline, PendingPlatform, PendingRevert, PendingRollback},
    upkeep::{Task, Upkeep},
};
use crate::model::{LASTING, Label, RollbackPolicy};

/// The operation under way, the watch and the pending rollback. They change only through the
/// transitions below, which return any event that they cause.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rollout {
    op: Option<Operation>,
    /// Beanstalk's id for the last operation, whose events must not be taken for the next one's.
    last_request: Option<String>,
    watch: Option<Watch>,
    #[serde(rename = "owed")]
    rollback: Option<PendingRollback>,
    revert: Option<PendingRevert>,
    #[serde(skip_serializing_if = "Option::is_none")]
    platform_rollback: Option<PendingPlatform>,
    rebuffs: Option<Rebuffs>,
    /// Since when no call for it has been answered.
    unanswered: Option<Timestamp>,
}

/// A change, and the point that it has reached.
pub type RolloutEvent = (Change, Phase);

#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    Started,
    Refused(String),
    Overdue,
    Failed(String),
    /// A newer change of ours followed before it was proven.
    Replaced,
    /// Someone else's change followed before it was proven.
    Overtaken,
    Unproven(String),
    Succeeded,
}

impl Rollout {
    pub fn operation(&self) -> Option<&Operation> {
        self.op.as_ref()
    }

    pub fn last_request(&self) -> Option<&String> {
        self.last_request.as_ref()
    }

    pub fn watch(&self) -> Option<&Watch> {
        self.watch.as_ref()
    }

    pub fn pending_rollback(&self) -> Option<&PendingRollback> {
        self.rollback.as_ref()
    }

    pub fn pending_revert(&self) -> Option<&PendingRevert> {
        self.revert.as_ref()
    }

    pub fn pending_platform(&self) -> Option<&PendingPlatform> {
        self.platform_rollback.as_ref()
    }

    /// Whether a rollback of any kind is yet to be sent.
    pub fn owes(&self) -> bool {
        self.rollback.is_some() || self.revert.is_some() || self.platform_rollback.is_some()
    }

    pub fn rebuffs(&self) -> Option<Rebuffs> {
        self.rebuffs
    }

    pub fn is_in_flight(&self) -> bool {
        self.op.is_some()
    }

    pub fn is_at_rest(&self) -> bool {
        self.op.is_none() && self.watch.is_none() && !self.owes()
    }

    /// The version that the operation is putting there.
    pub fn deploying(&self) -> Option<&Label> {
        self.op.as_ref()?.change.label()
    }

    /// Whether it counts against `max_parallel`.
    pub fn is_taking(&self) -> bool {
        matches!(&self.op, Some(Operation { change: Change::Settings(new), .. }) if new.rollout.slot)
            || self.watch.iter().flat_map(|watch| &watch.settings).any(|settings| settings.slot)
            || self.tasks().any(Task::is_in_a_wave)
    }

    /// The upkeep that is under way or being watched.
    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        let watched = self.watch.iter().flat_map(|watch| &watch.upkeep).map(|upkeep| &upkeep.task);
        self.op.iter().filter_map(|op| op.change.task()).chain(watched)
    }

    /// Records the intent to call Beanstalk before `until`. A change that follows an unproven or
    /// failed one is judged from before that one.
    pub fn intend(&mut self, change: Change, at: Timestamp, until: Timestamp, unhealthy: bool) {
        let earlier = self.rollback.as_ref().map(|rollback| rollback.before);
        let earlier = earlier.or(self.revert.as_ref().map(|revert| revert.before));
        let earlier = earlier.or(self.platform_rollback.as_ref().map(|rollback| rollback.before));
        let before = match (earlier.or(self.watch.as_ref().map(|watch| watch.before)), unhealthy) {
            (None, false) => Baseline::Healthy,
            (None, true) => Baseline::Unhealthy,
            (Some(Baseline::Healthy), true) => Baseline::Harmed,
            (Some(earlier), _) => earlier,
        };
        let call = Call::Intended { until };
        self.op = Some(Operation { change, at, call, before, overdue: false });
    }

    /// Keeps an intent whose reply was lost, for as long as its call might still arrive.
    pub fn prolong(&mut self, until: Timestamp) {
        self.unanswered = self.unanswered.or(self.op.as_ref().map(|op| op.at));
        self.op.iter_mut().for_each(|op| op.call = Call::Intended { until });
    }

    /// Drops an intent that Beanstalk did not take. The change is free to go again.
    pub fn withdraw(&mut self) {
        // A rollback that was asked for meanwhile would take back the change before this one.
        if let Some(Change::Settings(update)) = self.op.take().map(|op| op.change) {
            self.revert.take_if(|_| !update.rollout.reverts);
        }
    }

    /// Drops an intent for which Beanstalk says that the environment is not Ready.
    pub fn rebuff(&mut self, now: Timestamp) {
        self.withdraw();
        self.rebuffs = Some(Rebuffs::add(self.rebuffs, now));
    }

    /// Since when it has been sending calls of which none arrived, once that has lasted.
    pub fn unanswered(&mut self) -> Option<Timestamp> {
        let is_intent = |op: &Operation| matches!(op.call, Call::Intended { .. });
        self.unanswered.take_if(|_| !self.op.as_ref().is_some_and(is_intent));
        self.unanswered.filter(|since| self.op.as_ref().is_some_and(|op| op.at >= *since + LASTING))
    }

    pub fn forget_rebuffs(&mut self) {
        self.rebuffs = None;
    }

    /// Notes that the bad health before a change was only passing.
    pub fn acquit(&mut self) {
        let of_watch = self.watch.iter_mut().map(|watch| &mut watch.before);
        let baselines = self.op.iter_mut().map(|op| &mut op.before).chain(of_watch);
        for before in baselines.filter(|before| **before == Baseline::Unhealthy) {
            *before = Baseline::Healthy;
        }
    }

    /// Drops an intent that Beanstalk refused. A refused rollback is not tried again.
    pub fn refuse(&mut self, why: String) -> Option<RolloutEvent> {
        let change = self.op.take()?.change;
        self.rollback.take_if(|_| change.is_rollback() && change.label().is_some());
        self.platform_rollback.take_if(|_| change.task().is_some());
        self.revert.take_if(|_| matches!(change, Change::Settings(_)));
        Some((change, Phase::Refused(why)))
    }

    /// Notes that Beanstalk took the call. A deploy ends the watch on the one before it, and does
    /// the job of any pending rollback.
    pub fn accept(&mut self, request: Option<String>) -> Vec<RolloutEvent> {
        self.unanswered = None;
        let Some(op) = &mut self.op else { return Vec::new() };
        (op.call, self.rebuffs) = (Call::Accepted { request }, None);
        let mut events = Vec::new();
        if let Change::Deploy(_) = op.change {
            self.rollback = None;
            let earlier = self.watch.as_mut().and_then(|watch| watch.deploy.take());
            events.extend(earlier.map(|deploy| (Change::Deploy(deploy), Phase::Replaced)));
        }
        if let Change::Settings(update) = &op.change
            && update.rollout.reverts
        {
            self.revert.take_if(|_| !update.partial);
            let earlier = self.watch.as_mut().and_then(|watch| watch.settings.take());
            events.extend(earlier.map(|settings| (settings.into(), Phase::Replaced)));
        }
        self.platform_rollback.take_if(|_| op.change.task().is_some());
        events.push((op.change.clone(), Phase::Started));
        events
    }

    /// Notes which request the operation was judged by.
    pub fn attribute(&mut self, request: Option<String>) {
        self.last_request = request;
    }

    /// Marks the operation as never ending, once.
    pub fn overrun(&mut self) -> Option<RolloutEvent> {
        let op = self.op.as_mut().filter(|op| !op.overdue)?;
        op.overdue = true;
        Some((op.change.clone(), Phase::Overdue))
    }

    /// Ends the operation well, and watches health until `until`. A launch gets no watch.
    pub fn complete(&mut self, until: Timestamp) -> Option<RolloutEvent> {
        let Operation { change, before, .. } = self.op.take()?;
        let blank = Watch { until, before, deploy: None, settings: None, upkeep: None };
        let (mut watch, mut replaced) =
            (Watch { until, before, ..self.watch.take().unwrap_or(blank) }, None);
        match change {
            Change::Launch { .. } => return Some((change, Phase::Succeeded)),
            Change::Deploy(deploy) => watch.deploy = Some(deploy),
            Change::Upkeep(upkeep) => watch.upkeep = Some(upkeep),
            Change::Settings(SettingsUpdate { rollout: mut new, .. }) => {
                // It inherits what the earlier settings had yet to prove.
                replaced = watch.settings.take();
                let is_left = |it: &SettingsRollout| {
                    new.layers.is_empty()
                        || it.templates.iter().any(|it| !new.templates.contains(it))
                };
                if let Some(earlier) = replaced.clone().filter(is_left) {
                    new.layers.extend(earlier.layers);
                    new.back.extend(earlier.back);
                    new.templates.retain(|it| !earlier.templates.contains(it));
                    new.templates.extend(earlier.templates);
                    new.slot |= earlier.slot;
                }
                watch.settings = Some(new);
            }
        }
        self.watch = Some(watch);
        replaced.map(|earlier| (earlier.into(), Phase::Replaced))
    }

    /// Ends the operation badly. One that was overdue has been reported as failed already.
    pub fn fail(&mut self, why: &str, back_to: Option<Label>) -> Option<RolloutEvent> {
        let Operation { change, before, overdue, .. } = self.op.take()?;
        self.revert.take_if(|_| matches!(change, Change::Settings(_)));
        let event = self.failed(change, before, why, back_to);
        (!overdue).then_some(event)
    }

    /// Stops watching a deploy whose version is no longer the one that runs.
    pub fn overtake(&mut self, running: Option<&Label>) -> Option<RolloutEvent> {
        let deploy = self.watch.as_mut()?.deploy.take_if(|d| Some(&d.version.label) != running)?;
        Some((Change::Deploy(deploy), Phase::Overtaken))
    }

    pub fn prolong_watch(&mut self, until: Timestamp) {
        self.watch.iter_mut().for_each(|watch| watch.until = until.max(watch.until));
    }

    /// Lets the watch go on, unless it has nothing left to prove.
    pub fn keep_watching(&mut self) {
        self.watch.take_if(|watch| watch.changes().next().is_none());
    }

    /// Ends the watch without harm: its changes have succeeded, or are unproven.
    pub fn end_watch(&mut self, phase: Phase) -> Vec<RolloutEvent> {
        let changes = self.watch.take().into_iter().flat_map(|watch| watch.changes().rev());
        changes.map(|change| (change, phase.clone())).collect()
    }

    /// Ends the watch, and fails each of its changes.
    pub fn fail_watch(&mut self, why: &str, back_to: Option<Label>) -> Vec<RolloutEvent> {
        let Some(watch) = self.watch.take() else { return Vec::new() };
        let fail = |change| self.failed(change, watch.before, why, back_to.clone());
        watch.changes().map(fail).collect()
    }

    /// Has the last change of settings put back, for this reason or else because an operator asked.
    pub fn owe_revert(&mut self, cause: Option<String>, before: Baseline) {
        let (asked, cause) = (cause.is_none(), cause.unwrap_or("an operator's request".into()));
        self.revert = Some(PendingRevert { cause, before, asked });
    }

    /// Has the platform go back, or with `None` gives that up.
    pub fn owe_platform(&mut self, rollback: Option<PendingPlatform>) {
        self.platform_rollback = rollback;
    }

    pub fn cancel_revert(&mut self) -> Option<PendingRevert> {
        self.revert.take()
    }

    /// Gives up the pending rollbacks that nobody asked for and the policy does not cover.
    pub fn keep_to(&mut self, policy: RollbackPolicy) {
        self.rollback.take_if(|_| policy == RollbackPolicy::Off);
        self.platform_rollback.take_if(|_| policy == RollbackPolicy::Off);
        self.revert.take_if(|revert| policy != RollbackPolicy::All && !revert.asked);
    }

    /// Gives up a pending rollback of the version.
    pub fn cancel_rollback(&mut self) {
        self.rollback = None;
    }

    /// Takes out a launch, as the rollout that the new environment begins with.
    pub fn take_launch(&mut self) -> Self {
        Self { op: self.op.take_if(|op| op.change.is_launch()), ..Self::default() }
    }

    fn failed(&mut self, of: Change, was: Baseline, why: &str, to: Option<Label>) -> RolloutEvent {
        if let Change::Deploy(Deploy { version, .. }) = &of {
            let failed = version.label.clone();
            self.rollback = to.map(|to| PendingRollback { to, failed, before: was });
        }
        if let Some(Task::Platform { from, to }) = of.task().cloned() {
            self.platform_rollback = Some(PendingPlatform { to: from, failed: to, before: was });
        }
        (of, Phase::Failed(why.into()))
    }
}

/// The one operation that beanpole has under way on an environment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    pub change: Change,
    pub at: Timestamp,
    pub call: Call,
    #[serde(rename = "was_healthy")]
    pub before: Baseline,
    /// Whether it has been reported as never ending.
    pub overdue: bool,
}

impl Operation {
    /// Beanstalk's id for it, if it was accepted with one.
    pub fn request(&self) -> Option<&String> {
        if let Call::Accepted { request } = &self.call { request.as_ref() } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Call {
    /// The intent is written before the call. Nothing else is sent before `until`.
    Intended {
        until: Timestamp,
    },
    Accepted {
        request: Option<String>,
    },
}

/// Changes that Beanstalk has completed, and whose health is yet to be proven.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub until: Timestamp,
    #[serde(rename = "was_healthy")]
    pub before: Baseline,
    pub deploy: Option<Deploy>,
    pub settings: Option<SettingsRollout>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upkeep: Option<Upkeep>,
}

impl Watch {
    fn changes(&self) -> impl DoubleEndedIterator<Item = Change> + use<> {
        let Self { deploy, settings, upkeep, .. } = self.clone();
        [deploy.map(Change::Deploy), settings.map(Change::from), upkeep.map(Change::Upkeep)]
            .into_iter()
            .flatten()
    }
}

/// The first and the last time in a row that Beanstalk said "Must be Ready".
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rebuffs {
    pub first: Timestamp,
    pub last: Timestamp,
}

impl Rebuffs {
    pub fn add(earlier: Option<Self>, now: Timestamp) -> Self {
        Self { first: earlier.map_or(now, |earlier| earlier.first), last: now }
    }
}
