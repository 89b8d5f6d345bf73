//! What a plan says ahead of time about downtime and platforms, whatever keeps the change back for now.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    choose::{
        DesiredPlatform, Fit,
        branch::{self, fitness},
        unusable,
    },
    foresight::Foresight,
    input::{EnvInput, Result},
    output::{Edit, EditSource, EnvPlan},
    settings::{desired_settings, settled_options},
    wait::Wait,
};
use crate::model::{
    PlatformRule, list,
    options::{self, Replacement},
};

/// What lies ahead of one environment.
#[derive(Default)]
pub struct Hazards {
    /// Why its platform will not be updated.
    pub refusal: Option<Wait>,
    pub notes: Vec<String>,
}

pub fn hazards(cx: EnvInput, member: &EnvPlan, foresight: &Foresight) -> Result<Hazards> {
    if cx.is_idle() || cx.living().is_none() {
        return Ok(Hazards::default());
    }
    let mut hazards = match branch::lacked(cx) {
        Some(branch) => of_move(cx, member, branch)?,
        None => of_platform(cx, member)?,
    };
    hazards.notes.extend(outage(cx, member, foresight)?);
    hazards.notes.extend(proof_of_another_branch(cx));
    Ok(hazards)
}

/// What lies ahead of a pair whose users are to move to this branch.
fn of_move(cx: EnvInput, member: &EnvPlan, name: &str) -> Result<Hazards> {
    let mut hazards = Hazards::default();
    let Some(entry) = cx.entry else { return Ok(hazards) };
    let Some(other) = entry.pair.iter().flatten().find(|side| *side != cx.name) else {
        return Ok(hazards);
    };
    let (idle, record) = (cx.input.about(other, cx.entry), cx.input.records.env(other).value);
    match branch::offered(cx.input, entry, name, idle.platform())? {
        Ok(to) => {
            hazards.notes.push(format!("its users are to move to {name} {}", to.arn.version()));
            hazards.refusal = fitness::objection(cx, idle, &record.settings, &to.arn)?;
            let mut later = fitness::Obstacles::default();
            later.add_set_by_hand(cx, &member.record.settings, &to.arn)?;
            let note = |why| format!("warning: once it is idle, it cannot follow, since {why}");
            hazards.notes.extend(later.named.iter().map(note));
        }
        Err(wait) => hazards.refusal = Some(wait),
    }
    let earlier = BTreeSet::from_iter(entry.source.promoted_from().iter().chain(&entry.after));
    let apart = list(earlier.into_iter().filter(|it| !branch::leads_to(cx.input, it, name)));
    if !apart.is_empty() {
        hazards.notes.push(format!(
            "warning: the move to {name} does not wait for {apart}, which will not try that \
             branch first"
        ));
    }
    Ok(hazards)
}

/// The warning that an entry takes versions from one that is, or is to be, on another branch.
fn proof_of_another_branch(cx: EnvInput) -> Option<String> {
    let (entry, own) = (cx.entry?, cx.platform()?);
    let (source, theirs) = entry.source.promoted_from().iter().find_map(|source| {
        let theirs = cx.input.entry(source)?.branch.as_deref()?;
        (theirs != entry.branch.as_deref().unwrap_or(own.branch())).then_some((source, theirs))
    })?;
    Some(format!(
        "warning: {source} proves versions on {theirs}, and they are promoted to another branch here"
    ))
}

fn of_platform(cx: EnvInput, member: &EnvPlan) -> Result<Hazards> {
    let mut hazards = Hazards::default();
    let (Some(entry), Some(env)) = (cx.entry, cx.env) else { return Ok(hazards) };
    let (Some(rule), Some(running)) = (&entry.platform, env.platform_arn()) else {
        return Ok(hazards);
    };
    let branch = cx.input.branch(&running)?.cloned().unwrap_or_default();
    let (version, fit) = match rule {
        PlatformRule::Pinned(version) => (Some(version), Fit::Exactly),
        PlatformRule::Recommended => (branch.recommended.as_ref(), Fit::OrNewer),
    };
    let wanted = version.map(|version| DesiredPlatform { arn: running.at(version), fit });
    let due = wanted.filter(|wanted| wanted.is_lacked_by(env));
    let mut downtime = None;
    if entry.pair.is_none()
        && !entry.allow_downtime
        && let Ok(desired) = desired_settings(cx.input, entry)?
        && let Some(options) = settled_options(cx, &desired, &member.record.settings)?
    {
        downtime = Replacement::of(&options).objection();
    }
    if let Some(due) = due {
        let why = unusable(&due, &branch.versions).or(downtime);
        hazards.refusal = why.map(|why| Wait::PlatformRefused { why });
    } else if let Some(why) = downtime {
        hazards.notes.push(format!("its next platform update will be refused, since {why}"));
    }
    Ok(hazards)
}

/// The warning that a change of settings will leave an environment's users without an instance.
fn outage(cx: EnvInput, member: &EnvPlan, foresight: &Foresight) -> Result<Option<String>> {
    // A pair's live side takes only repairs in place.
    let is_pair = cx.entry.is_some_and(|entry| entry.pair.is_some());
    let is_in_place =
        |edit: &Edit| !is_pair || (edit.source == EditSource::Repair && !edit.deferred);
    let all = member.out.edits.iter().chain(&foresight.edits);
    let edits = BTreeMap::from_iter(all.filter(|(_, edit)| is_in_place(edit)));
    if edits.keys().any(|key| key.name == "EnvironmentType") {
        let warning = "warning: changing EnvironmentType adds or removes its load balancer and \
                       replaces its instances, so expect downtime";
        return Ok(Some(warning.into()));
    }
    let replacing = edits.keys().filter(|key| options::replaces_instances(key));
    let names = list(replacing.map(|key| &key.name));
    if names.is_empty() {
        return Ok(None);
    }
    let mut options = cx.held()?;
    let before = Replacement::of(&options);
    for (key, edit) in edits {
        options.remove(key);
        options.extend(edit.value.clone().map(|value| (key.clone(), value)));
    }
    // AWS does not say which policy counts for an update that changes it.
    Ok(before.remedy().or(Replacement::of(&options).remedy()).map(|remedy| {
        format!(
            "warning: changing {names} replaces all its instances at once, so expect downtime. To \
             avoid that, first {remedy} and apply that alone"
        )
    }))
}
