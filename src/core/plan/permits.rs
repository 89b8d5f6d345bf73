//! The gates that a team sets on an entry: its approval, a freeze, and its windows. They hold back
//! every change but a rollback, and an operator's hold passes them.

use super::{
    env::{EnvPlanner, compose_launch},
    input::{Goal, PlanInput, Reach, Result, UpkeepGoal},
    settings::{DesiredSettings, desired_settings},
    wait::Wait,
};
use crate::model::{
    Approval, Digest, DriftPolicy, Entry, EntryRecord, Freeze, Opening, OptionStatus, opening,
};

/// The gates that are shut. An approval that no longer covers all that would be sent is dropped.
pub fn shut(
    input: &PlanInput,
    entry: &Entry,
    record: &mut EntryRecord,
    upkeep: &UpkeepGoal,
    members: &[EnvPlanner],
) -> Result<Vec<Wait>> {
    if record.is_held() || input.broken.is_some() {
        return Ok(Vec::new());
    }
    let gates = [
        approval(input, entry, record, upkeep, members)?,
        freeze(input, record),
        window(input, entry),
    ];
    Ok(gates.into_iter().flatten().collect())
}

fn approval(
    input: &PlanInput,
    entry: &Entry,
    record: &mut EntryRecord,
    upkeep: &UpkeepGoal,
    members: &[EnvPlanner],
) -> Result<Option<Wait>> {
    if entry.approval != Approval::Always {
        record.approve(None);
        return Ok(None);
    }
    let Ok(settings) = desired_settings(input, entry)? else {
        return Ok(Some(Wait::Unapproved { change: None }));
    };
    let label = record.desired.as_ref().map_or("", |desired| &desired.label);
    let ignored = Vec::from_iter(settings.ignored.keys().map(ToString::to_string)).join("\n");
    let platform = upkeep.platform.as_ref().map_or("", |platform| platform.arn.as_str());
    let rotated = record.rotations.as_ref().map(|it| it.last.to_string()).unwrap_or_default();
    let salt = &input.app.salt;
    let mut parts =
        vec![salt.digest([label, settings.digest.as_ref(), &ignored, platform, &rotated])];
    for member in members {
        parts.extend(besides(member, entry, &settings, label)?);
    }
    let change = salt.digest(&parts).as_ref().to_owned();
    // The parts grow fewer as they arrive.
    if record.approved_change.as_ref() == Some(&change) {
        record.approved_parts = parts;
    } else if !parts.iter().all(|part| record.approved_parts.contains(part)) {
        record.approve(None);
    }
    Ok(record.approved_change.is_none().then_some(Wait::Unapproved { change: Some(change) }))
}

/// What an environment would be sent that the desired state does not tell: its launch, a reload, and
/// each repair.
fn besides(
    member: &EnvPlanner,
    entry: &Entry,
    settings: &DesiredSettings,
    label: &str,
) -> Result<Vec<Digest>> {
    let EnvPlanner { cx, record, .. } = member;
    let part = |what: &str, fact: &str| cx.input.app.salt.digest([cx.name, what, fact]);
    let mut parts = Vec::from_iter(record.settings.is_reloading().then(|| part("reload", "")));
    if entry.create
        && member.is_missing()
        && !record.identity.launched
        && let Ok((_, launch)) = compose_launch(*cx, settings, None, entry.cname_prefix.as_deref())
    {
        parts.push(part("launch", launch.before.as_ref()));
    }
    if entry.drift == DriftPolicy::Repair {
        let versions = &record.versions;
        if versions
            .met
            .as_ref()
            .is_some_and(|met| *met.label == *label && !versions.runs(&met.label))
        {
            parts.push(part("version", versions.running.as_deref().unwrap_or_default()));
        }
        // Drift is found by the same step that repairs it, so that is tried on a copy, behind a gate.
        let (mut copy, shut) = (member.clone(), &[Wait::Unapproved { change: None }]);
        copy.pursue(Goal { entry, version: None, reach: Reach::Repairs, shut, upkeep: None })?;
        for (key, option) in &copy.record.settings.applied {
            if let OptionStatus::Drifted(to) = &option.status {
                parts.push(part(&key.to_string(), to.as_ref()));
            }
        }
    }
    Ok(parts)
}

fn freeze(input: &PlanInput, record: &EntryRecord) -> Option<Wait> {
    let freeze = Freeze::longest([input.app.freeze, record.freeze])?;
    (input.now < freeze.end()).then_some(Wait::Frozen { until: freeze.until })
}

fn window(input: &PlanInput, entry: &Entry) -> Option<Wait> {
    match opening(&entry.windows, input.now) {
        Opening::Now => None,
        Opening::At(time) => Some(Wait::Window { until: Some(time) }),
        Opening::OutOfSight => Some(Wait::Window { until: None }),
    }
}
