//! Approvals: the id of an entry's whole change, how long an approval of it lasts, and when to ask.

use super::{Aim, SettingsAim, admit, branch};
use crate::{
    model::{Alert, Approval, Digest, DriftPolicy, EntryRecord, Kind, Notice, OptionStatus, list},
    plan::{
        converge::{self, compose_launch},
        entry::{EntryPlanner, serving},
        env::EnvPlanner,
        evidence::against_version,
        gates,
        input::Result,
        messages::describe_task,
        settings::{DesiredSettings, desired_settings},
        versions::supply::{Supply, supply},
        wait::Wait,
    },
};

/// The topics of the two alerts.
const OF_CHANGE: &str = "approval of a change";
const OF_PROMOTION: &str = "approval";

/// Finds the approval that the entry lacks. One that no longer covers all that would be sent is dropped.
pub fn check<'a>(entry: &mut EntryPlanner<'a>, members: &[EnvPlanner<'a>]) -> Result<()> {
    if entry.record.is_held() || entry.input.broken.is_some() {
        return Ok(());
    }
    if entry.entry.approval != Approval::Always {
        entry.record.approve(None);
        return Ok(());
    }
    entry.unapproved = Some(Wait::Unapproved { change: None });
    let Ok(settings) = desired_settings(entry.input, entry.entry)? else { return Ok(()) };
    let label = entry.record.desired.as_ref().map(|desired| desired.label.clone());
    // Nobody can have seen a version that is yet to be uploaded.
    if let Some(label) = &label
        && !serving(members).is_some_and(|it| it.record.versions.runs(label))
        && supply(entry.input, label)? == Supply::Missing
    {
        entry.record.approve(None);
        return Ok(());
    }
    let label = label.as_deref().unwrap_or_default();
    let ignored = Vec::from_iter(settings.ignored.keys().map(ToString::to_string)).join("\n");
    let platform = entry.upkeep.platform.as_ref().map_or("", |platform| platform.arn.as_str());
    let rotated = entry.record.rotations.as_ref().map(|it| it.last.to_string()).unwrap_or_default();
    let salt = &entry.input.app.salt;
    let mut parts =
        vec![salt.digest([label, settings.digest.as_ref(), &ignored, platform, &rotated])];
    for member in members {
        parts.extend(besides(entry, member, &settings)?);
    }
    let change = salt.digest(&parts).as_ref().to_owned();
    let record = &mut entry.record;
    // The parts grow fewer as they arrive.
    if record.approved_change.as_ref() == Some(&change) {
        record.approved_parts = parts;
    } else if !parts.iter().all(|part| record.approved_parts.contains(part)) {
        record.approve(None);
    }
    let is_lacking = record.approved_change.is_none();
    entry.unapproved = is_lacking.then_some(Wait::Unapproved { change: Some(change) });
    Ok(())
}

/// What an environment would be sent that the desired state does not tell: its launch, a reload, and
/// each repair.
fn besides<'a>(
    planner: &EntryPlanner<'a>,
    member: &EnvPlanner<'a>,
    settings: &DesiredSettings,
) -> Result<Vec<Digest>> {
    let (entry, EnvPlanner { cx, record, .. }) = (planner.entry, member);
    let part = |what: &str, fact: &str| cx.input.app.salt.digest([cx.name, what, fact]);
    let mut parts = Vec::from_iter(record.settings.is_reloading().then(|| part("reload", "")));
    if entry.create
        && member.is_missing()
        && !record.identity.launched
        && let Ok(platform) = branch::of_launch(*cx)?
        && let Ok((_, launch)) =
            compose_launch(*cx, settings, None, entry.cname_prefix.as_deref(), platform)
    {
        parts.push(part("launch", launch.before.as_ref()));
    }
    if entry.drift != DriftPolicy::Repair {
        return Ok(parts);
    }
    let versions = &record.versions;
    if !cx.is_idle() && planner.record.expected.as_ref().is_some_and(|it| !versions.runs(it)) {
        parts.push(part("version", versions.running.as_deref().unwrap_or_default()));
    }
    // Drift is found by the same step that repairs it, so that is tried on a copy, behind the gate.
    let mut copy = member.clone();
    if converge::is_free(&mut copy) {
        let goal = admit(planner, &mut copy, &Aim::of(SettingsAim::Repairs))?;
        converge::converge(&mut copy, &goal)?;
    }
    for (key, option) in &copy.record.settings.applied {
        if let OptionStatus::Drifted(to) = &option.status {
            parts.push(part(&key.to_string(), to.as_ref()));
        }
    }
    Ok(parts)
}

/// Asks for an approval once that is all that a change lacks, and ends one whose change has arrived.
pub fn note_approval(entry: &mut EntryPlanner, members: &[EnvPlanner], team_gates: &[Wait]) {
    let is_settled = serving(members).is_some_and(|it| it.out.is_settled);
    if is_settled && entry.record.pair.aim.is_none() {
        entry.record.approve(None);
    }
    if entry.input.broken.is_none() {
        if !entry.record.is_held() {
            ask_for_change(entry, members);
        }
        ask_for_promotion(entry, members, team_gates);
    }
}

/// Whether a person has been asked for an approval that is still lacking.
pub fn is_approval_asked(record: &EntryRecord) -> bool {
    record.reported.has(OF_CHANGE) || record.reported.has(OF_PROMOTION)
}

/// `approval: always`.
fn ask_for_change(entry: &mut EntryPlanner, members: &[EnvPlanner]) {
    let id = match &entry.unapproved {
        Some(Wait::Unapproved { change }) => change.as_ref(),
        _ => None,
    };
    let is_last =
        entry.out.lacks_only_approval || members.iter().any(|it| it.out.lacks_only_approval);
    let awaited = if is_last { id } else { None };
    let ask = awaited.map(|id| {
        let desired = entry.record.desired.as_ref().map(|it| &it.label);
        let label = desired.filter(|label| {
            !serving(members).is_some_and(|it| it.record.versions.runs(label))
                && members.iter().all(|it| against_version(entry, &it.record, label).is_none())
        });
        let what = match (label, members.iter().find_map(|member| member.out.task.as_ref())) {
            (Some(label), _) => format!("A change to {label}"),
            (None, Some(task)) => format!("A change with {}", describe_task(task)),
            (None, None) => "A change of settings".into(),
        };
        let name = entry.name;
        let mut message =
            format!("{what} waits. `beanpole approve {name} --change {id}` shows and approves it");
        if let Some(group) = &entry.entry.group {
            message += &format!(", and `beanpole approve {}` its whole group", group.name);
        }
        Alert::new(
            Notice { label: label.cloned(), ..Notice::new(Kind::ApprovalNeeded, message) },
            id,
        )
    });
    let is_gone = serving(members).is_some_and(|it| it.out.is_converged)
        && entry.record.pair.aim.is_none()
        && !entry.waits(members).any(|wait| matches!(wait, Wait::Unapproved { .. }));
    // A change that is busy or gated for now has still been asked for.
    if ask.is_some() || entry.unapproved.is_none() || is_gone {
        entry.out.notices.extend(entry.record.reported.news(OF_CHANGE, ask));
    }
}

/// `approval: manual`.
fn ask_for_promotion(entry: &mut EntryPlanner, members: &[EnvPlanner], team_gates: &[Wait]) {
    let label = entry.out.waits.iter().find_map(|wait| match wait {
        Wait::Approval { label } => Some(label),
        _ => None,
    });
    let Some(label) = label else {
        return entry.record.reported.forget(|topic| topic == OF_PROMOTION);
    };
    // The version would go after any settings that wait for an earlier entry.
    let is_behind = |wait: &Wait| {
        matches!(wait, Wait::After { .. } | Wait::Soaking { .. } | Wait::Firing { .. })
    };
    if entry.record.is_held()
        || gates::is_suspended(entry)
        || !team_gates.is_empty()
        || members.iter().flat_map(|member| &member.out.waits).any(is_behind)
    {
        return;
    }
    let sources = entry.entry.source.promoted_from();
    let verb = if sources.len() > 1 { "have" } else { "has" };
    let sources = list(sources);
    let name = entry.entry.group.as_ref().map_or(entry.name, |group| &group.name);
    let message = format!("{sources} {verb} proven {label}. `beanpole approve {name}` promotes it");
    let ask = Alert::new(Notice::new(Kind::ApprovalNeeded, message).label(label), &sources);
    entry.out.notices.extend(entry.record.reported.news(OF_PROMOTION, Some(ask)));
}
