//! How the two sides of a pair compare.

use std::collections::BTreeSet;

use crate::{
    model::{DesiredVersion, EnvRecord, LayerMark, Reason, SettingsSync, Subject, list},
    plan::{
        env::EnvPlanner,
        input::{Goal, Result},
        output::Output,
        settings::sync_settings,
    },
};

/// Whether a side holds the desired settings. Asking changes nothing.
pub fn has_its_settings(goal: Goal, side: &EnvPlanner) -> Result<bool> {
    let Some(env) = side.cx.env else { return Ok(false) };
    let state =
        sync_settings(side.cx, env, goal, &mut side.record.clone(), &mut Output::default())?;
    Ok(state.resting() == Some(SettingsSync::Met))
}

/// The templates as one side has taken them, where the other has not.
pub fn layers_unlike<'a>(one: &'a EnvPlanner, other: &EnvPlanner) -> Vec<&'a LayerMark> {
    let (ours, theirs) = (&one.record.settings.layers, &other.record.settings.layers);
    let unlike = ours
        .iter()
        .filter(|(name, mark)| theirs.get(*name).is_none_or(|m| m.digest != mark.digest));
    unlike.map(|(_, mark)| mark).collect()
}

/// The options for which the two sides were last given different values.
pub fn differing(one: &EnvRecord, other: &EnvRecord) -> Vec<String> {
    let (one, other) = (&one.settings.applied, &other.settings.applied);
    let mut keys: BTreeSet<_> = one.keys().chain(other.keys()).collect();
    keys.retain(|key| one.get(key).map(|it| &it.desired) != other.get(key).map(|it| &it.desired));
    keys.iter().map(ToString::to_string).collect()
}

/// The upkeep that the live side has had, if that is all that tells it from the idle one.
pub fn lead(live: &EnvRecord, idle: &EnvRecord) -> Option<Subject> {
    let [ours, theirs] = [live, idle].map(|EnvRecord { upkeep, .. }| {
        (upkeep.platform.as_ref().map(|(arn, _)| arn), upkeep.restarted.max(upkeep.refreshed))
    });
    if live.versions.running != idle.versions.running || !differing(live, idle).is_empty() {
        None
    } else if ours.0 != theirs.0 {
        Some(Subject::Platform)
    } else {
        (ours.1 > theirs.1).then_some(Subject::Restart)
    }
}

/// The cause of a swap that changes only settings.
pub fn settings_cause(idle: &EnvPlanner, live: &EnvPlanner) -> String {
    match layers_unlike(idle, live).as_slice() {
        [] => "the manifest".into(),
        marks => list(marks.iter().map(|mark| &mark.revision)),
    }
}

/// The live side's version, as one that is desired.
pub fn mirror(live: &EnvPlanner) -> Option<DesiredVersion> {
    Some(DesiredVersion { label: live.record.versions.running.clone()?, reason: Reason::Mirror })
}
