//! Converge: the next call that takes one environment towards a goal.
//!
//! It is the same for a lone environment and for either side of a pair, forwards and back. The goal
//! says which gates are shut; nothing here decides when a change may go. Settings go first, then the
//! version, and upkeep when all else has had its verdict. Only a move to another branch goes
//! together with its version.

mod branch;
mod launch;
#[cfg(test)]
mod tests;

pub use launch::compose_launch;

use super::{
    authors,
    env::EnvPlanner,
    gates,
    input::Result,
    judge::{is_echo, is_overdue},
    messages::{about, describe, refusal},
    output::Action,
    settings::{
        Revert, Scope, SettingsState, SettingsTarget, compose_revert, copy_settings,
        earlier_values, sync_settings,
    },
    wait::Wait,
};
use crate::model::{
    Alert, Author, Change, Deploy, Digest, EnvName, Kind, Label, Launch, Layer, Notice,
    SettingsSync, SettingsUpdate, StepBack, Subject, Tier, Upkeep, topic,
};

/// What one environment is to run. A part that is left out stays as it is.
pub struct Goal<'a> {
    pub kind: GoalKind,
    pub settings: SettingsGoal<'a>,
    pub version: Option<Gated<Deploy>>,
    pub upkeep: Option<Gated<Upkeep>>,
    /// Whether an operator has asked for it.
    pub is_asked: bool,
    /// The author of its hold, which this very plan may have placed.
    pub asker: Option<Author>,
    /// Whether the version and the settings go in one call, if Beanstalk takes that.
    pub is_one_call: bool,
    pub is_version_first: bool,
    /// Whether the version goes on while settings wait, since those came later.
    pub overtakes_settings: bool,
    /// Whether its upkeep is a release of its own, since nobody asked for it along with the rest.
    pub is_upkeep_apart: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GoalKind {
    Release,
    /// The release that runs, with its drift repaired.
    Maintenance,
    WayBack,
}

/// A part of a goal, and the gates that keep it back.
pub struct Gated<T> {
    pub what: T,
    pub shut: Vec<Wait>,
}

pub enum SettingsGoal<'a> {
    Leave,
    /// They cannot be read, and may hold what the version needs.
    Unreadable,
    Desired(Box<SettingsTarget<'a>>),
    /// What the live side holds.
    Like(Gated<&'a EnvPlanner<'a>>),
    /// What Beanstalk held before the last change.
    Earlier {
        cause: String,
        is_asked: bool,
    },
}

pub enum Launching {
    Application,
    Environment(Box<Launch>, Box<Change>),
}

/// Where an environment stands after one step.
#[derive(Clone, Copy, Debug, Default)]
pub struct Standing {
    /// How its settings stand, unless something is being sent or is yet to be taken back.
    pub settings: Option<SettingsSync>,
}

impl Goal<'_> {
    pub fn new(kind: GoalKind) -> Self {
        Self {
            kind,
            settings: SettingsGoal::Leave,
            version: None,
            upkeep: None,
            is_asked: false,
            asker: None,
            is_one_call: false,
            is_version_first: false,
            overtakes_settings: false,
            is_upkeep_apart: false,
        }
    }

    /// Whether a newer version may go in its place. Nothing overtakes a rollback of settings.
    pub fn may_be_overtaken(&self) -> bool {
        matches!(self.settings, SettingsGoal::Leave)
    }

    /// The id of the settings that it names, if it names any whole.
    pub fn settings_id(&self) -> Option<&Digest> {
        match &self.settings {
            SettingsGoal::Desired(target) => Some(&target.desired.digest),
            _ => None,
        }
    }

    /// The version that may go now.
    pub fn admitted_version(&self) -> Option<&Deploy> {
        self.version.as_ref().filter(|version| version.shut.is_empty()).map(|version| &version.what)
    }
}

/// Whether an environment can take an operation now. If not, it notes any obstacle worth telling.
pub fn is_free(EnvPlanner { cx, record, out }: &mut EnvPlanner) -> bool {
    let Some(env) = cx.living() else { return false };
    if record.rollout.is_in_flight() {
        return false;
    }
    let obstacle = if env.tier == Tier::Cluster {
        Some(Wait::Unsupported)
    } else if record.health.busy_since.is_some_and(|at| is_overdue(*cx, record, at)) {
        Some(Wait::Overdue)
    } else {
        (!env.is_ready()).then_some(Wait::Busy)
    };
    out.notices.extend(record.reported.news("obstacle", refusal(obstacle.as_ref())));
    let is_free = obstacle.is_none();
    out.waits.extend(obstacle);
    is_free
}

/// Decides the next call for a free environment, and records the intent to make it.
pub fn converge(side: &mut EnvPlanner, goal: &Goal) -> Result<Standing> {
    let version = goal.version.as_ref().map(|version| &version.what.version.label);
    let state = match &goal.settings {
        SettingsGoal::Leave => SettingsState::Resting(SettingsSync::Met),
        SettingsGoal::Unreadable => SettingsState::Unreadable,
        SettingsGoal::Desired(target) => sync_settings(side, target, version)?,
        SettingsGoal::Like(live) => copy_settings(side, live.what, &live.shut)?,
        SettingsGoal::Earlier { cause, is_asked } => {
            revert(side, goal, cause, *is_asked)?;
            return Ok(Standing::default());
        }
    };
    let settings = state.resting();
    side.out.task = goal.upkeep.as_ref().map(|upkeep| upkeep.what.task.clone());
    if let SettingsState::Outdated(update, changes) = state {
        configure(side, goal, *update, changes)?;
        return Ok(Standing::default());
    }
    if let Some(upkeep) = branch::of(goal) {
        if settings == Some(SettingsSync::Met) {
            branch::cross(side, goal, upkeep)?;
        } else {
            side.out
                .waits
                .extend(version.map(|label| Wait::BehindSettings { label: label.clone() }));
        }
        return Ok(Standing::default());
    }
    let is_deferred = match &goal.settings {
        SettingsGoal::Desired(target) if target.scope == Scope::Repairs => false,
        _ => settings == Some(SettingsSync::Deferred),
    };
    if let Some(Gated { what: deploy, shut }) = &goal.version {
        let label = &deploy.version.label;
        let is_behind =
            is_deferred || (settings == Some(SettingsSync::Stuck) && was_waiting(side, label));
        if is_behind && !goal.overtakes_settings {
            side.out.waits.push(Wait::BehindSettings { label: label.clone() });
        } else {
            send_version(side, goal, deploy, shut)?;
        }
    }
    if let Some(Gated { what: upkeep, shut }) = &goal.upkeep {
        // Upkeep is judged by itself. A pinned platform may have come with the settings that wait.
        let is_its_turn = match goal.kind {
            GoalKind::WayBack => !side.record.rollout.is_in_flight(),
            _ => {
                side.record.rollout.is_at_rest()
                    && !(is_deferred && upkeep.task.platform().is_some())
            }
        };
        if is_its_turn {
            let (env, id) = address(side);
            let action = Action::Upkeep { env, id, task: upkeep.task.clone(), label: None };
            start(side, goal, Change::Upkeep(upkeep.clone()), action, shut)?;
        }
    }
    side.out.is_converged = matches!(goal.settings, SettingsGoal::Desired(_))
        && settings != Some(SettingsSync::Deferred)
        && goal.version.is_none()
        && goal.upkeep.is_none();
    side.out.is_settled = side.out.is_converged
        && settings == Some(SettingsSync::Met)
        && !side.out.waits.iter().any(Wait::is_blocking);
    Ok(if side.record.rollout.is_in_flight() { Standing::default() } else { Standing { settings } })
}

/// Whether a version was waiting when the settings got stuck. It keeps waiting; a later one goes on.
fn was_waiting(side: &EnvPlanner, label: &Label) -> bool {
    matches!(&side.record.settings.behind, Some((_, Some(waiting))) if waiting == label)
}

fn address(side: &EnvPlanner) -> (EnvName, String) {
    (side.cx.name.clone(), side.cx.env.map(|env| env.id.clone()).unwrap_or_default())
}

fn send_version(side: &mut EnvPlanner, goal: &Goal, deploy: &Deploy, shut: &[Wait]) -> Result<()> {
    let (env, id) = address(side);
    let action = Action::Deploy { env, id, label: deploy.version.label.clone() };
    start(side, goal, Change::Deploy(deploy.clone()), action, shut)
}

/// Sends settings, and with them any version that is to go in the same call.
fn configure(
    side: &mut EnvPlanner,
    goal: &Goal,
    update: SettingsUpdate,
    changes: Layer,
) -> Result<()> {
    let is_one_call = goal.is_one_call && branch::of(goal).is_none();
    let deploy = if is_one_call { goal.admitted_version() } else { None };
    let fits_one_call = !side.record.rollout.needs_two_calls && !update.partial;
    if let Some(deploy) = deploy
        && !fits_one_call
        && goal.is_version_first
    {
        return send_version(side, goal, deploy, &[]);
    }
    let deploy = if fits_one_call { deploy } else { None };
    let (env, id) = address(side);
    let earlier = (update.before.clone(), earlier_values(&update, &side.cx.held()?));
    let label = deploy.map(|deploy| deploy.version.label.clone());
    let action = Action::Configure { env, id, changes, earlier, label };
    let Some(deploy) = deploy else {
        return start(side, goal, Change::Settings(update), action, branch::shut(goal));
    };
    start(side, goal, Change::Deploy(deploy.clone()), action, &[])?;
    side.record.rollout.send_along(Change::Settings(update));
    Ok(())
}

/// Puts the last change of settings back, or gives that up if no setting can go back.
fn revert(side: &mut EnvPlanner, goal: &Goal, cause: &str, is_asked: bool) -> Result<()> {
    let Revert { update, files, rest } = compose_revert(side.cx, &side.record.settings, cause)?;
    if !files.is_empty() {
        let (env, id) = address(side);
        return start(side, goal, Change::Settings(update), Action::Revert { env, id, files }, &[]);
    }
    side.record.rollout.give_up(StepBack::is_settings);
    // The next request goes one change further back.
    if is_asked {
        side.record.settings.undo.pop();
    }
    let message = format!("No setting was put back.{rest} Correct the template or the manifest");
    let notice = Notice::new(Kind::RollbackFailed, message).change(Subject::Settings);
    side.out.notices.push(notice.origin(side.record.origin.as_ref()));
    Ok(())
}

/// Launches a missing environment, or first its application.
pub fn launch(side: &mut EnvPlanner, Gated { what, shut }: Gated<Launching>) -> Result<()> {
    match what {
        Launching::Application => {
            match gates::of_call(side.cx.input, None) {
                _ if !shut.is_empty() => side.out.wait_at(shut),
                Some(wait) => side.out.waits.push(wait),
                None => side.out.action = Some(Action::CreateApplication),
            }
            Ok(())
        }
        Launching::Environment(call, change) => {
            start(side, &Goal::new(GoalKind::Release), *change, Action::Launch(*call), &shut)
        }
    }
}

/// Records the intent of a change, unless a gate is shut. Every operation on an environment begins here.
fn start(
    side: &mut EnvPlanner,
    goal: &Goal,
    mut change: Change,
    action: Action,
    shut: &[Wait],
) -> Result<()> {
    let is_harmed = side.health().is_harmed();
    let EnvPlanner { cx, record, out } = side;
    let last =
        if shut.is_empty() { gates::of_call(cx.input, record.rollout.rebuffs()) } else { None };
    if last == Some(Wait::ObserveOnly) {
        out.notices.extend(record.reported.news(topic::PLANNED, Some(planned(&change))));
    }
    if !shut.is_empty() || last.is_some() {
        out.is_gated = true;
        out.wait_at(shut.iter().cloned().chain(last).collect());
        return Ok(());
    }
    let mut origin = authors::origin(*cx, record, &change, goal.is_asked)?;
    origin.author = goal.asker.clone().unwrap_or(origin.author);
    change.set_origin(origin.clone());
    record.origin = Some(origin);
    // More alarms may yet follow the one that has failed a change.
    let is_alarmed = record.health.alarmed == cx.now && record.rollout.owes();
    let is_unhealthy = is_alarmed || (is_harmed && !is_echo(*cx, record));
    record.rollout.intend(change, cx.now, cx.input.deadline, is_unhealthy);
    out.action = Some(action);
    Ok(())
}

/// What is told of a change in place of sending it, while beanpole only observes.
fn planned(change: &Change) -> Alert {
    let notice = about(change, Kind::ChangePlanned, format!("Would start {}", describe(change)));
    let facts = (notice.change, notice.options.clone(), change.is_rollback());
    Alert::new(notice, facts)
}
