//! An environment's goal: its aim, or its way back, with each part put to the gates.

use super::{Aim, SettingsAim, purpose};
use crate::{
    model::{
        Deploy, DesiredVersion, Digest, Kind, Label, Notice, Purpose, Reason, Restart, StepBack,
        Task, Upkeep, topic,
    },
    plan::{
        converge::{Gated, Goal, GoalKind, SettingsGoal},
        entry::EntryPlanner,
        env::EnvPlanner,
        gates::{self, Brings, Pass, Step},
        input::Result,
        messages::refusal,
        settings::{
            Content, DesiredSettings, Scope, SettingsTarget, TOO_LARGE, changes, desired_settings,
            disown_layers, removes_an_option,
        },
        versions::supply::{Supply, is_gone, supply},
        wait::Wait,
    },
};

/// The goal of a free environment that is to reach this aim.
pub fn admit<'a>(
    entry: &EntryPlanner<'a>,
    side: &mut EnvPlanner,
    aim: &Aim<'a>,
) -> Result<Goal<'a>> {
    // An operator's restart passes the gates by itself. Only an idle side brings anything along.
    let mut passes = if aim.live.is_some() { aim.passes.clone() } else { Vec::new() };
    let is_maintenance = aim.settings == SettingsAim::Repairs;
    let mut goal =
        Goal::new(if is_maintenance { GoalKind::Maintenance } else { GoalKind::Release });
    if has_begun(entry, side, aim)? {
        passes.push(Pass::Begun);
    }
    if let Some((version, purpose)) = &aim.version {
        let brings = Brings { version: Some(version), ..Brings::default() };
        let shut = gates::shut(entry, side, Step::Version, brings, &passes)?;
        note_supply(side, &version.label)?;
        let cause = if *purpose == Purpose::Repair { "drift".into() } else { version.cause() };
        goal.version = Some(Gated { what: deploy(side, version.clone(), *purpose, cause), shut });
    }
    goal.settings = admit_settings(entry, side, aim, &passes)?;
    goal.overtakes_settings = aim.live.is_none() && gates::overtakes_settings(entry, side)?;
    if let Some(task) = side.cx.env.and_then(|env| aim.upkeep.next(env, &side.record)) {
        goal.is_upkeep_apart = aim.live.is_none() && aim.upkeep.pinned().is_none();
        if matches!(task, Task::Restart(Restart { is_asked: true, .. })) {
            passes.clone_from(&aim.passes);
        } else if goal.is_upkeep_apart || task.platform().is_none() {
            passes.retain(|pass| *pass != Pass::Begun);
        }
        let shut = gates::shut(entry, side, Step::Upkeep, Brings::of_task(&task), &passes)?;
        goal.upkeep = Some(Gated { what: upkeep(entry, task), shut });
    }
    if let Some(hold) = &entry.record.hold {
        goal.is_asked = true;
        goal.asker = entry.record.asker.clone();
        goal.is_one_call = matches!(aim.settings, SettingsAim::Saved(_));
        goal.is_version_first = hold.is_version_first;
    }
    Ok(goal)
}

/// Whether a lone environment already has the settings of the very release that is wanted.
fn has_begun(entry: &EntryPlanner, side: &EnvPlanner, aim: &Aim) -> Result<bool> {
    let Some(release) = entry.record.releases.pending() else { return Ok(false) };
    // Its settings go first. A call that never arrived, or a change that was put back, leaves no undo.
    let has_settings = side.record.settings.undo.last().is_some_and(|undo| undo.at > release.time);
    if aim.settings != SettingsAim::Files || side.cx.is_idle() || !has_settings {
        return Ok(false);
    }
    let version = aim.version.as_ref().map(|(version, _)| &version.label);
    let settings = desired_settings(entry.input, entry.entry)?.ok().map(|desired| desired.digest);
    let platform = aim.upkeep.pinned();
    Ok(release.parts.version.as_ref() == version.or(side.record.versions.running.as_ref())
        && release.parts.settings == settings
        && platform.is_none_or(|arn| release.parts.platform.as_ref() == Some(arn)))
}

fn deploy(side: &EnvPlanner, version: DesiredVersion, purpose: Purpose, cause: String) -> Deploy {
    Deploy { version, from: side.record.versions.running.clone(), purpose, cause, origin: None }
}

fn upkeep(entry: &EntryPlanner, task: Task) -> Upkeep {
    let cause = match &task {
        Task::Restart(Restart { is_asked: false, since, .. }) => {
            format!("the rotation of a secret at {since:.0}")
        }
        _ if task.is_a_move() && entry.record.hold.is_none() => match &entry.entry.branch {
            Some(_) => "the manifest's `branch`".into(),
            None => "matching the live side".into(),
        },
        Task::Platform { .. } if entry.record.hold.is_none() => "the manifest's `platform`".into(),
        _ => "an operator's request".into(),
    };
    let is_by_hand = task.platform().is_some() && purpose(entry) == Purpose::RollbackByHand;
    Upkeep { task, cause, origin: None, is_by_hand }
}

/// Has a deleted version brought back, and tells of one that is missing.
pub(super) fn note_supply(side: &mut EnvPlanner, label: &Label) -> Result<Option<Wait>> {
    let supply = supply(side.cx.input, label)?;
    if supply == Supply::Restorable {
        side.out.restores.insert(label.clone());
    }
    let wait = (supply != Supply::Usable).then(|| supply.wait(label));
    side.out.notices.extend(side.record.reported.news(topic::VERSION, refusal(wait.as_ref())));
    Ok(wait)
}

fn admit_settings<'a>(
    entry: &EntryPlanner<'a>,
    side: &mut EnvPlanner,
    aim: &Aim<'a>,
    passes: &[Pass],
) -> Result<SettingsGoal<'a>> {
    let desired = match (&aim.settings, aim.live) {
        (SettingsAim::Leave, _) | (SettingsAim::LikeLive, None) => return Ok(SettingsGoal::Leave),
        (SettingsAim::LikeLive, Some(live)) => {
            let shut = gates::shut(entry, side, Step::Repair, Brings::default(), passes)?;
            return Ok(SettingsGoal::Like(Gated { what: live, shut }));
        }
        (SettingsAim::Saved(id), None) if side.record.settings.id.as_ref() == Some(id) => {
            return Ok(SettingsGoal::Leave);
        }
        (SettingsAim::Saved(id), _) => saved(entry, side, id)?,
        (SettingsAim::Files | SettingsAim::Repairs, _) => of_files(entry, side)?,
    };
    let Some(desired) = desired else { return Ok(SettingsGoal::Unreadable) };
    let is_by_hand = purpose(entry) == Purpose::RollbackByHand;
    if is_by_hand && !side.cx.is_idle() {
        disown_layers(&mut side.record, &desired.layers);
    }
    let mut target = SettingsTarget::new(desired);
    target.repairs = gates::shut(entry, side, Step::Repair, Brings::default(), passes)?;
    if aim.settings == SettingsAim::Repairs {
        return Ok(SettingsGoal::Desired(target.into()));
    }
    let contents = new_contents(entry, side, aim.live, &target.desired);
    let removes_an_option = removes_an_option(entry.entry, &target.desired, &side.record.settings);
    let own = Brings { removes_an_option, ..Brings::default() };
    target.own = gates::shut(entry, side, Step::Own, own, passes)?;
    target.templates =
        gates::shut(entry, side, Step::Templates, Brings { contents: &contents, ..own }, passes)?;
    target.scope = match aim.settings {
        SettingsAim::Saved(_) => Scope::Saved,
        _ => Scope::Files,
    };
    target.live = aim.live.map(|live| &live.record.settings);
    target.takes_a_turn =
        !contents.is_empty() && !entry.record.is_held() && !side.record.settings.is_reloading();
    target.is_by_hand = is_by_hand;
    let to = aim.upkeep.platform.as_ref().filter(|_| aim.live.is_some());
    target.is_before_move = to.is_some_and(|to| !side.cx.is_on(to.arn.branch()));
    if target.scope == Scope::Saved {
        target.held_for = entry.record.version_to_run().map(|version| version.cause());
    }
    target.is_with_version = aim.version.is_some()
        && (target.scope == Scope::Saved || gates::pinned_version(entry, side).is_some());
    Ok(SettingsGoal::Desired(target.into()))
}

/// The settings that the files ask for, unless a template cannot be read.
fn of_files<'a>(
    entry: &EntryPlanner<'a>,
    side: &mut EnvPlanner,
) -> Result<Option<DesiredSettings<'a>>> {
    let error = match desired_settings(entry.input, entry.entry)? {
        Ok(desired) => {
            side.record.reported.forget(|topic| topic == TOO_LARGE);
            return Ok(Some(desired));
        }
        Err(error) => error,
    };
    let wait = Wait::BrokenFile { error: error.to_string() };
    // A file that is broken by itself has a notice of its own.
    if error.content == TOO_LARGE {
        side.out.notices.extend(side.record.reported.news(TOO_LARGE, refusal(Some(&wait))));
    }
    side.out.waits.push(wait);
    Ok(None)
}

/// The settings with this id, unless their values are not at hand.
fn saved<'a>(
    entry: &EntryPlanner<'a>,
    side: &mut EnvPlanner,
    id: &Digest,
) -> Result<Option<DesiredSettings<'a>>> {
    if let Some(failure) = side.record.settings.failure_of(id) {
        side.out.waits.push(Wait::of_failure(failure));
        return Ok(None);
    }
    if let Ok(desired) = desired_settings(entry.input, entry.entry)?
        && desired.digest == *id
    {
        return Ok(Some(desired));
    }
    let Ok(values) = entry.input.values(id)? else {
        side.out.waits.push(Wait::HeldSettingsDue);
        return Ok(None);
    };
    Ok(Some(DesiredSettings::of_values(values, entry.entry)))
}

/// The template contents that are new to an environment. An idle side only catches up with those
/// that its users have already, which is no step of a wave.
fn new_contents<'a>(
    entry: &EntryPlanner<'a>,
    side: &EnvPlanner,
    live: Option<&EnvPlanner>,
    desired: &DesiredSettings,
) -> Vec<Content<'a>> {
    let lacked_by =
        |it: &EnvPlanner| changes(it.cx, entry.entry, &it.record.settings.layers, &desired.layers);
    // A side that was never bound has no list to have dropped a template from.
    let is_bound = |it: &&EnvPlanner| !it.record.settings.layers.is_empty();
    let Some(live) = live.filter(is_bound) else { return lacked_by(side) };
    let mut contents = lacked_by(live);
    if is_bound(&side) {
        let lacked = lacked_by(side);
        contents.retain(|content| lacked.contains(content));
    }
    contents
}

/// The gates that keep the templates from the idle side of a pair.
pub fn template_waits(
    entry: &EntryPlanner,
    idle: &EnvPlanner,
    live: &EnvPlanner,
) -> Result<Vec<Wait>> {
    let Ok(desired) = desired_settings(entry.input, entry.entry)? else { return Ok(Vec::new()) };
    let contents = new_contents(entry, idle, Some(live), &desired);
    gates::shut(
        entry,
        idle,
        Step::Templates,
        Brings { contents: &contents, ..Brings::default() },
        &[],
    )
}

/// The goal that takes an environment back to its last good release, if it has a way back. That
/// depends on no file, and only a suspension keeps it back.
pub fn way_back<'a>(side: &mut EnvPlanner) -> Result<Option<Goal<'a>>> {
    let mut goal = Goal::new(GoalKind::WayBack);
    for step in side.record.rollout.steps_back().to_vec() {
        let cause = step.cause();
        match step {
            StepBack::Settings { is_asked, .. } => {
                goal.settings = SettingsGoal::Earlier { cause, is_asked };
                goal.is_asked = is_asked;
            }
            StepBack::Version { to, .. } => goal.version = version_back(side, &to, cause)?,
            StepBack::Platform { to, .. } => {
                let task = Task::PlatformRollback { to };
                let what = Upkeep { task, cause, origin: None, is_by_hand: false };
                goal.upkeep = Some(Gated { what, shut: Vec::new() });
            }
            StepBack::Swap { .. } => {}
        }
    }
    Ok(side.record.rollout.owes().then_some(goal))
}

/// The deploy of the newest good version that is still there. With none, that step is given up.
fn version_back(side: &mut EnvPlanner, to: &Label, cause: String) -> Result<Option<Gated<Deploy>>> {
    for label in Vec::from_iter([to].into_iter().chain(side.record.good_versions()).cloned()) {
        if !side.cx.input.app.rejected.contains_key(&label) && !is_gone(side.cx.input, &label)? {
            let shut = Vec::from_iter(note_supply(side, &label)?);
            let version = DesiredVersion { label, reason: Reason::Pin };
            return Ok(Some(Gated { what: deploy(side, version, Purpose::Rollback, cause), shut }));
        }
    }
    side.record.rollout.give_up(StepBack::is_version);
    let lack = if side.cx.input.app.rejected.contains_key(to) {
        format!("{to} was rejected, so there is neither that to roll back to")
    } else {
        format!("There is no version {to} to roll back to")
    };
    let message = format!(
        "{lack}, nor an earlier good one. Choose one for `beanpole deploy {}`",
        side.cx.name
    );
    let notice = Notice::new(Kind::RollbackFailed, message).label(to).cause(&cause);
    side.out.notices.push(notice.origin(side.record.origin.as_ref()));
    Ok(None)
}
