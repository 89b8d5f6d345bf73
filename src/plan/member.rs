//! One environment while it is being planned.
//!
//! Its rollout is a state machine, kept in the record:
//!
//! ```text
//! at rest ─▶ intended ─▶ accepted ─▶ watched ─▶ at rest
//!               │            │          │
//!           not taken     failed    unhealthy ─▶ rollback owed ─▶ intended ...
//! ```

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;

use super::{Action, Edit, MemberPlan, Need, Plan, Scene, Wait, settings::Reach, wait};
use crate::model::{
    beanstalk::Environment,
    manifest::Entry,
    name::{EnvName, Label},
    notice::{Kind, Notice, Subject},
    option::OptionKey,
    record::{
        Baseline, Call, Change, EVERY_TICK, EnvRecord, HealthPolicy, Op, Purpose, Rest, Wish,
    },
    template::Tier,
    text::list,
};

/// How long any update may take before a person hears of it.
pub(super) const UPDATE_LIMIT: SignedDuration = SignedDuration::from_mins(60);

pub(super) struct Member<'a> {
    pub scene: &'a Scene<'a>,
    pub name: EnvName,
    pub entry: Option<&'a Entry>,
    pub env: Option<&'a Environment>,
    pub record: EnvRecord,
    pub waits: Vec<Wait>,
    pub action: Option<Action>,
    /// These do not wait for `action`: only this pass may have the listing that shows them gone.
    pub restores: BTreeSet<Label>,
    pub notices: Vec<Notice>,
    pub edits: BTreeMap<OptionKey, Edit>,
    pub origins: BTreeMap<OptionKey, String>,
}

impl<'a> Member<'a> {
    pub fn new(scene: &'a Scene<'a>, name: &EnvName, entry: Option<&'a Entry>) -> Self {
        let mut record = scene.records.env(name).value;
        if let Some(entry) = entry {
            record.policy = HealthPolicy { watch: entry.watch, accept: entry.accept.clone() };
        }
        Self {
            scene,
            name: name.clone(),
            entry,
            env: scene.envs.get(name),
            record,
            waits: Vec::new(),
            action: None,
            restores: BTreeSet::new(),
            notices: Vec::new(),
            edits: BTreeMap::new(),
            origins: BTreeMap::new(),
        }
    }

    /// Brings the record up to date with what has happened. This sends nothing, so it also runs
    /// for environments that are suspended or unmanaged.
    pub fn catch_up(&mut self) -> Result<(), Need> {
        self.note_identity();
        self.judge()?;
        self.note_version();
        self.note_health();
        self.watch()?;
        self.note_good();
        if self.entry.is_some_and(|entry| !entry.rollback) {
            self.record.owed = None;
        }
        Ok(())
    }

    /// A rollback if one is owed, else settings, else the version. Returns where the settings
    /// stand, if the environment is free and none are being sent.
    pub fn advance(
        &mut self,
        entry: &Entry,
        wish: Option<&Wish>,
        reach: Reach,
    ) -> Result<Option<Rest>, Need> {
        let Some(env) = self.free() else { return Ok(None) };
        let rest = self.settings(env, entry, wish, reach)?;
        // Only a fix that can go this very moment may overtake a rollback.
        if let Some(rest) = rest {
            match wish {
                Some(wish) if self.is_behind(rest, wish, reach) => {
                    self.waits.push(Wait::BehindSettings { label: wish.label.clone() });
                }
                _ => self.release(env, entry, wish)?,
            }
        }
        if self.record.op.is_none() {
            self.roll_back(env)?;
        }
        Ok(rest)
    }

    /// A hold moves the version only. Settings stay as they are until `resume`.
    pub fn obey_hold(&mut self, entry: &Entry, wish: Option<&Wish>) -> Result<(), Need> {
        let Some(env) = self.free() else { return Ok(()) };
        self.release(env, entry, wish)?;
        match self.record.op {
            None => self.roll_back(env),
            Some(_) => Ok(()),
        }
    }

    /// Forgets our wishes, and leaves every value in place. An unreadable manifest is not empty.
    pub fn let_go(&mut self) {
        if let Err(error) = self.scene.manifest {
            self.waits.push(Wait::BrokenFile { error: error.to_string() });
            return;
        }
        self.waits.push(Wait::Unmanaged);
        self.record.settings = Default::default();
        self.record.said = Default::default();
        (self.record.done, self.record.owed, self.record.redo) = (None, None, false);
    }

    pub fn is_missing(&self) -> bool {
        self.record.op.is_none() && !self.env.is_some_and(Environment::is_alive)
    }

    /// The environment, if it can take an operation now.
    pub fn free(&mut self) -> Option<&'a Environment> {
        let env = self.env.filter(|env| env.is_alive() && self.record.op.is_none())?;
        let overdue = self.record.busy_since.is_some_and(|at| self.scene.now > at + UPDATE_LIMIT);
        let obstacle = match () {
            () if env.tier == Tier::Cluster => Some(Wait::Unsupported),
            () if overdue => Some(Wait::Overdue),
            () => (!env.is_ready()).then_some(Wait::Busy),
        };
        self.refuse("obstacle", obstacle.as_ref().filter(|wait| wait.is_trouble()));
        let free = obstacle.is_none();
        self.waits.extend(obstacle);
        free.then_some(env)
    }

    /// Records the intent to make a call.
    pub fn start(&mut self, change: Change, action: Action) {
        if self.scene.observe_only {
            let planned = format!("Would start {}", describe(&change));
            self.say_once("planned", Some(about(&change, Kind::ChangePlanned, planned)));
            return self.waits.push(Wait::ObserveOnly);
        }
        let (call, before) = (Call::Intended { until: self.scene.deadline }, self.baseline());
        self.record.op = Some(Op { change, at: self.scene.now, call, before, overdue: false });
        self.action = Some(action);
    }

    /// A change that follows an unproven or failed one is judged from before that one.
    fn baseline(&self) -> Baseline {
        let record = &self.record;
        let earlier = record.owed.as_ref().map(|owed| owed.before);
        let earlier = earlier.or(record.watch.as_ref().map(|watch| watch.before));
        match (earlier, self.env.is_some_and(|env| record.policy.fails(env))) {
            (None, false) => Baseline::Healthy,
            (None, true) => Baseline::Unhealthy,
            (Some(Baseline::Healthy), true) => Baseline::Harmed,
            (Some(earlier), _) => earlier,
        }
    }

    pub fn say(&mut self, notice: Notice) {
        self.notices.push(notice.environment(&self.name));
    }

    pub fn say_once(&mut self, topic: &str, notice: Option<Notice>) {
        if let Some(news) = self.record.said.news(topic, notice) {
            self.say(news);
        }
    }

    /// Publishes, once, that a wish cannot be met.
    pub fn refuse(&mut self, topic: &str, wait: Option<&Wait>) {
        self.say_once(topic, wait.map(|wait| Notice::new(Kind::ChangeRefused, wait.to_string())));
    }

    pub fn finish(mut self, plan: &mut Plan) {
        match (&self.record.op, &self.record.watch) {
            (Some(op), _) if op.overdue => self.waits.insert(0, Wait::Overdue),
            (Some(op), _) => self.waits.insert(0, Wait::InFlight { change: describe(&op.change) }),
            (None, Some(watch)) => self.waits.insert(0, Wait::Watching { until: watch.until }),
            (None, None) => {}
        }
        self.waits.dedup();
        self.record.said.forget(|topic| topic == "error");
        if self.scene.observe_only {
            // Observing binds nothing: the values to keep are those held when it ends.
            let before = self.scene.records.env(&self.name).value.settings;
            (self.record.settings.memos, self.record.settings.layers) =
                (before.memos, before.layers);
            self.record.settings.seen = None;
        }
        (self.record.waiting, self.record.due) = wait::summary(&self.waits);
        // An overdue operation may end in an abort, for which Beanstalk sends no event.
        if self.action.is_some() || !self.restores.is_empty() || self.record.op.is_some() {
            self.record.due = Some(EVERY_TICK);
        }
        plan.actions.extend(self.action);
        plan.actions.extend(self.restores.into_iter().map(Action::Restore));
        plan.notices.append(&mut self.notices);
        let Self { name, record, waits, edits, origins, .. } = self;
        plan.members.push(MemberPlan { name, record, waits, edits, origins });
    }
}

pub(super) fn describe(change: &Change) -> String {
    match change {
        Change::Deploy(deploy) => match deploy.purpose {
            Purpose::Rollback => format!("the rollback to {}", deploy.wish.label),
            Purpose::Release | Purpose::Repair => format!("the deploy of {}", deploy.wish.label),
        },
        Change::Settings(sent) => format!("the change of {}", list(&sent.trial.options)),
        Change::Launch { .. } => "the launch".into(),
    }
}

/// A notice about a change, with its cause. A rollback has kinds of its own.
pub(super) fn about(change: &Change, kind: Kind, message: impl AsRef<str>) -> Notice {
    let notice = Notice::new(kind, message);
    match change {
        Change::Deploy(deploy) => {
            let event =
                if deploy.purpose == Purpose::Rollback { kind.for_rollback() } else { kind };
            let notice = notice.change(Subject::Version).label(&deploy.wish.label);
            Notice { event, ..notice.cause(&deploy.cause) }
        }
        Change::Settings(sent) => {
            notice.change(Subject::Settings).cause(&sent.trial.cause).options(&sent.trial.options)
        }
        Change::Launch { wish, sent } => {
            let label = wish.as_ref().map(|wish| wish.label.clone());
            Notice { label, ..notice.change(Subject::Launch).cause(&sent.trial.cause) }
        }
    }
}
