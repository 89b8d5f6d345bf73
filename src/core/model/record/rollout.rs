//! A rollout: the one life cycle that every kind of change goes through, a pair's swap included.
//!
//! ```text
//!        intend             accept              complete           end_watch
//! at rest ───▶ intended ──────────▶ accepted ───────────▶ watched ───────────▶ at rest
//!              │ withdraw, refuse   │ fail                │ fail_watch
//!              ▼                    ▼                     ▼
//!           at rest          at rest, or with a way back, whose steps are intended in turn
//! ```
//!
//! A change may be intended while an earlier one is watched, and then inherits its baseline.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    change::{Change, Deploy, SettingsRollout, SettingsUpdate, Swap},
    upkeep::{Task, Upkeep},
    way_back::{Baseline, StepBack, WayBack},
};
use crate::model::{LASTING, Label, Origin, RollbackPolicy};

/// The operation under way, the watch and the way back. They change only through the
/// transitions below, which return any event that they cause.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rollout {
    op: Option<Operation>,
    /// Beanstalk's id for the last operation, whose events must not be taken for the next one's.
    last_request: Option<String>,
    watch: Option<Watch>,
    way_back: Option<WayBack>,
    rebuffs: Option<Rebuffs>,
    /// Since when no call for it has been answered.
    unanswered: Option<Timestamp>,
    /// Whether it holds a turn in a wave for its pair's swap.
    pub has_swap_turn: bool,
    /// Whether Beanstalk has refused a version and settings in one call.
    pub needs_two_calls: bool,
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
    /// A move failed with the bundle that it is to replace, and goes on in another order.
    Reordered(String),
    /// The change is a step of a move whose next step is not being sent.
    Paused,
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

    /// The steps of the way back that are yet to be sent, in order.
    pub fn steps_back(&self) -> &[StepBack] {
        self.way_back.as_ref().map_or(&[], |way_back| &way_back.steps)
    }

    /// The version that the way back leads to, if that is yet to be sent.
    pub fn version_back(&self) -> Option<&Label> {
        self.steps_back().iter().find_map(|step| match step {
            StepBack::Version { to, .. } => Some(to),
            _ => None,
        })
    }

    pub fn owes_settings(&self) -> bool {
        self.steps_back().iter().any(StepBack::is_settings)
    }

    /// Whether a step back of any kind is yet to be sent.
    pub fn owes(&self) -> bool {
        self.way_back.is_some()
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
        self.has_swap_turn
            || matches!(&self.op, Some(Operation { change: Change::Settings(new), .. }) if new.rollout.slot)
            || self.watch.iter().flat_map(|watch| &watch.settings).any(|settings| settings.slot)
            || self.tasks().any(Task::is_in_a_wave)
    }

    /// The upkeep that is under way or being watched.
    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        let watched = self.watch.iter().flat_map(|watch| &watch.upkeep).map(|upkeep| &upkeep.task);
        self.op.iter().filter_map(Operation::task).chain(watched)
    }

    /// Records the intent to call Beanstalk before `until`. A change that follows an unproven or
    /// failed one is judged from before that one.
    pub fn intend(&mut self, change: Change, at: Timestamp, until: Timestamp, unhealthy: bool) {
        let earlier = self.way_back.as_ref().map(|way_back| way_back.before);
        let before = match (earlier.or(self.watch.as_ref().map(|watch| watch.before)), unhealthy) {
            (None, false) => Baseline::Healthy,
            (None, true) => Baseline::Unhealthy,
            (Some(Baseline::Healthy), true) => Baseline::Harmed,
            (Some(earlier), _) => earlier,
        };
        let call = Call::Intended { until };
        self.op = Some(Operation { change, along: None, at, call, before, overdue: false });
    }

    /// Has the deploy that is intended carry these settings, or this move, too.
    pub fn send_along(&mut self, change: Change) {
        self.op.iter_mut().for_each(|op| op.along = Some(change.clone().into()));
    }

    /// Says who is behind the operation, and which release it leads to.
    pub fn set_origin(&mut self, origin: &Origin) {
        if let Some(op) = &mut self.op {
            op.change.set_origin(origin.clone());
            op.along.iter_mut().for_each(|along| along.set_origin(origin.clone()));
        }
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
            self.give_up(|step| step.is_settings() && !update.rollout.reverts);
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
    pub fn clear_baseline(&mut self) {
        let of_watch = self.watch.iter_mut().map(|watch| &mut watch.before);
        let baselines = self.op.iter_mut().map(|op| &mut op.before).chain(of_watch);
        for before in baselines.filter(|before| **before == Baseline::Unhealthy) {
            *before = Baseline::Healthy;
        }
    }

    /// Drops an intent that Beanstalk refused. A refused rollback is not tried again.
    pub fn refuse(&mut self, why: String) -> Option<RolloutEvent> {
        let change = self.op.take()?.change;
        match &change {
            Change::Deploy(_) if change.is_rollback() => self.give_up(StepBack::is_version),
            Change::Upkeep(_) => self.give_up(StepBack::is_platform),
            Change::Settings(_) => self.give_up(StepBack::is_settings),
            Change::Swap(_) => self.give_up(StepBack::is_swap),
            Change::Deploy(_) | Change::Launch { .. } => {}
        }
        Some((change, Phase::Refused(why)))
    }

    /// Notes that Beanstalk took the call. A change ends the watch on an earlier one that it
    /// replaces, and does the job of any step back of its kind.
    pub fn accept(&mut self, request: Option<String>) -> Vec<RolloutEvent> {
        self.unanswered = None;
        let Some(op) = &mut self.op else { return Vec::new() };
        op.call = Call::Accepted { request };
        self.rebuffs = None;
        let mut events = Vec::new();
        for change in Vec::from_iter(op.changes().cloned()) {
            events.extend(self.make_room(&change).map(|earlier| (earlier, Phase::Replaced)));
            events.push((change, Phase::Started));
        }
        events
    }

    /// Drops what a change that has started makes pointless, and returns any watched change.
    fn make_room(&mut self, change: &Change) -> Option<Change> {
        match change {
            Change::Deploy(_) => {
                self.give_up(StepBack::is_version);
                self.watch.as_mut()?.deploy.take().map(Change::Deploy)
            }
            Change::Settings(update) if update.rollout.reverts => {
                self.give_up(|step| step.is_settings() && !update.partial);
                self.watch.as_mut()?.settings.take().map(Change::from)
            }
            Change::Upkeep(_) => {
                self.give_up(StepBack::is_platform);
                None
            }
            Change::Swap(_) => {
                self.give_up(StepBack::is_swap);
                self.watch.take()?.swap.map(Change::Swap)
            }
            Change::Settings(_) | Change::Launch { .. } => None,
        }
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
        let op = self.op.take()?;
        if op.change.is_launch() {
            return Some((op.change, Phase::Succeeded));
        }
        let before = op.before;
        let blank = Watch { until, before, deploy: None, settings: None, upkeep: None, swap: None };
        let mut watch = Watch { until, before, ..self.watch.take().unwrap_or(blank) };
        let mut replaced = None;
        for change in op.changes().cloned() {
            match change {
                Change::Deploy(deploy) => watch.deploy = Some(deploy),
                Change::Upkeep(upkeep) => watch.upkeep = Some(upkeep),
                Change::Swap(swap) => watch.swap = Some(swap),
                Change::Settings(update) => replaced = watch.add_settings(update.rollout),
                Change::Launch { .. } => {}
            }
        }
        self.watch = Some(watch);
        replaced.map(|earlier| (earlier.into(), Phase::Replaced))
    }

    /// Ends the operation badly. One that was overdue has been reported as failed already.
    pub fn fail(&mut self, why: &str) -> Vec<RolloutEvent> {
        let Some(op) = self.op.take() else { return Vec::new() };
        if op.settings().is_some() {
            self.give_up(StepBack::is_settings);
        }
        let failed = op.changes().map(|change| (change.clone(), Phase::Failed(why.into())));
        if op.overdue { Vec::new() } else { failed.collect() }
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

    /// Ends the watch on its rollbacks, which have succeeded, and lets it go on for the rest.
    pub fn pass_rollbacks(&mut self) -> Vec<RolloutEvent> {
        let Some(watch) = &mut self.watch else { return Vec::new() };
        let rollbacks = Vec::from_iter(watch.changes().rev().filter(Change::goes_back));
        for change in &rollbacks {
            match change {
                Change::Deploy(_) => watch.deploy = None,
                Change::Settings(_) => watch.settings = None,
                Change::Upkeep(_) => watch.upkeep = None,
                Change::Swap(_) | Change::Launch { .. } => {}
            }
        }
        rollbacks.into_iter().map(|change| (change, Phase::Succeeded)).collect()
    }

    /// Takes a platform update or a restart out of the watch, so that it is judged by itself.
    pub fn spare_upkeep(&mut self) -> Option<Watch> {
        let watch = self.watch.as_mut()?;
        let upkeep = Some(watch.upkeep.take()?);
        Some(Watch { deploy: None, settings: None, upkeep, ..watch.clone() })
    }

    pub fn resume_watch(&mut self, watch: Watch) {
        self.watch = Some(watch);
    }

    /// Adds a step to the way back, in place of any of its kind. `before` is the health before
    /// whatever failed first.
    pub fn owe(&mut self, step: StepBack, before: Baseline) {
        self.give_up(|other| other.place() == step.place());
        let way_back = self.way_back.get_or_insert(WayBack { before, steps: Vec::new() });
        way_back.steps.push(step);
        way_back.steps.sort_by_key(StepBack::place);
    }

    /// Takes these steps off the way back.
    pub fn give_up(&mut self, is_one: impl Fn(&StepBack) -> bool) {
        self.way_back.iter_mut().for_each(|way_back| way_back.steps.retain(|step| !is_one(step)));
        self.way_back.take_if(|way_back| way_back.steps.is_empty());
    }

    /// Gives up the steps back that nobody asked for and the policy does not cover.
    pub fn keep_to(&mut self, policy: RollbackPolicy) {
        self.give_up(|step| match policy {
            RollbackPolicy::All => false,
            RollbackPolicy::Version => step.is_settings() && !step.is_asked(),
            RollbackPolicy::Off => !step.is_asked(),
        });
    }

    /// Takes out a launch, as the rollout that the new environment begins with.
    pub fn take_launch(&mut self) -> Self {
        Self { op: self.op.take_if(|op| op.change.is_launch()), ..Self::default() }
    }
}

/// The one operation that beanpole has under way on an environment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    pub change: Change,
    /// The settings, or the move to another branch, that a deploy carries in the same call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub along: Option<Box<Change>>,
    pub at: Timestamp,
    pub call: Call,
    #[serde(rename = "was_healthy")]
    pub before: Baseline,
    /// Whether it has been reported as never ending.
    pub overdue: bool,
}

impl Operation {
    /// What it changes, with any settings first.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.along.as_deref().into_iter().chain([&self.change])
    }

    /// The settings that it sends, unless it is a launch.
    pub fn settings(&self) -> Option<&SettingsUpdate> {
        self.changes().find_map(|change| match change {
            Change::Settings(update) => Some(update),
            _ => None,
        })
    }

    pub fn task(&self) -> Option<&Task> {
        self.changes().find_map(Change::task)
    }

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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub swap: Option<Swap>,
}

impl Watch {
    pub fn changes(&self) -> impl DoubleEndedIterator<Item = Change> + use<> {
        let Self { deploy, settings, upkeep, swap, .. } = self.clone();
        let changes = [
            deploy.map(Change::Deploy),
            settings.map(Change::from),
            upkeep.map(Change::Upkeep),
            swap.map(Change::Swap),
        ];
        changes.into_iter().flatten()
    }

    /// Watches new settings in place of the earlier ones, which it returns. The new ones inherit
    /// what those had yet to prove.
    fn add_settings(&mut self, mut new: SettingsRollout) -> Option<SettingsRollout> {
        let replaced = self.settings.take();
        let is_left = |earlier: &SettingsRollout| {
            new.layers.is_empty() || earlier.templates.iter().any(|it| !new.templates.contains(it))
        };
        if let Some(earlier) = replaced.clone().filter(is_left) {
            new.layers.extend(earlier.layers);
            new.back.extend(earlier.back);
            new.templates.retain(|it| !earlier.templates.contains(it));
            new.templates.extend(earlier.templates);
            new.slot |= earlier.slot;
        }
        self.settings = Some(new);
        replaced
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
