//! What an entry wants of one environment, before the gates have had their say.

use super::UpkeepGoal;
use crate::{
    model::{
        Alert, DesiredVersion, Digest, DriftPolicy, EnvVersions, Finding, HeldSettings, Hold, Kind,
        Label, Notice, Purpose, Reason, Subject, Urgency, topic,
    },
    plan::{
        entry::EntryPlanner,
        env::EnvPlanner,
        evidence::against_version,
        gates::{self, Pass},
        group,
        messages::repair_stopped,
        wait::Wait,
    },
};

/// The parts that an environment is to have. One that is left out stays as it is.
#[derive(Clone)]
pub struct Aim<'a> {
    pub settings: SettingsAim,
    /// The version that it lacks.
    pub version: Option<(DesiredVersion, Purpose)>,
    pub upkeep: UpkeepGoal,
    /// The live side, if this is the idle one and is being made ready to replace it.
    pub live: Option<&'a EnvPlanner<'a>>,
    /// The exemptions from gates that no record tells of, such as that of an operator's restart.
    pub passes: Vec<Pass>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SettingsAim {
    Leave,
    /// Only drift is repaired, if `drift` says so.
    Repairs,
    /// What the manifest and the templates ask for.
    Files,
    /// Those of a release, by their id.
    Saved(Digest),
    /// What the live side holds.
    LikeLive,
}

impl Aim<'_> {
    pub fn of(settings: SettingsAim) -> Self {
        Self {
            settings,
            version: None,
            upkeep: UpkeepGoal::default(),
            live: None,
            passes: Vec::new(),
        }
    }
}

/// The aim of an entry's only environment.
pub fn aim_of_lone(entry: &mut EntryPlanner, only: &mut EnvPlanner) -> Aim<'static> {
    let mut aim = Aim { upkeep: entry.upkeep.clone(), ..Aim::of(SettingsAim::Leave) };
    if entry.record.restart.is_some() && aim.upkeep.restart.is_some() {
        aim.passes.push(Pass::Restart);
    }
    if !entry.may_change() {
        aim.upkeep.platform = None;
        return aim;
    }
    aim.settings = match &entry.record.hold {
        Some(hold) => held_settings(hold, only).unwrap_or(SettingsAim::Leave),
        None => SettingsAim::Files,
    };
    let Some(wanted) = entry.record.version_to_run() else {
        entry.record.served.version = None;
        entry.record.expected = None;
        return aim;
    };
    if let Some(wait) = against_version(entry, &only.record, &wanted.label) {
        only.out.waits.push(wait);
    } else if is_due(entry, only, &wanted) {
        let Some(wait) = group::against_version(entry, &wanted.label) else {
            aim.version = Some((wanted, purpose(entry)));
            return aim;
        };
        only.out.waits.push(wait);
    } else if only.record.versions.runs(&wanted.label) {
        entry.record.serve(&wanted);
    }
    aim.version = repair(entry, only);
    aim
}

/// The settings that a hold names, unless they are those that run or its version has failed.
pub fn held_settings(hold: &Hold, side: &EnvPlanner) -> Option<SettingsAim> {
    match &hold.settings {
        _ if side.record.evidence.bars_version(&hold.label) => None,
        HeldSettings::Current => None,
        // They are yet to be saved, since a template cannot be read.
        HeldSettings::Desired => Some(SettingsAim::Files),
        HeldSettings::Saved(id) => Some(SettingsAim::Saved(id.clone())),
    }
}

/// The purpose of the changes that take an entry to its release.
pub fn purpose(entry: &EntryPlanner) -> Purpose {
    let is_rollback = entry.record.hold.as_ref().is_some_and(|hold| hold.is_rollback);
    if is_rollback { Purpose::RollbackByHand } else { Purpose::Release }
}

/// Whether a request for a version calls for a deploy to an entry's only environment.
fn is_due(entry: &EntryPlanner, only: &EnvPlanner, wanted: &DesiredVersion) -> bool {
    let record = &only.record;
    let label = &wanted.label;
    if record.evidence.of_version(label) == Some(Finding::Retried) {
        return true;
    }
    // After a failure of ours, the label says nothing about what the instances run.
    let is_unsound = !record.versions.mixed.is_empty()
        && record.evidence.has_failed_version()
        && record.rollout.version_back() != Some(label);
    !entry.record.has_served(wanted) && (!record.versions.runs(label) || is_unsound)
}

/// Whether the idle side of a pair needs a deploy before all its instances run this version.
pub fn lacks_version(idle: &EnvPlanner, label: &Label) -> bool {
    let record = &idle.record;
    let is_unsound =
        !record.versions.mixed.is_empty() && record.rollout.version_back() != Some(label);
    !record.versions.runs(label)
        || is_unsound
        || record.evidence.of_version(label) == Some(Finding::Retried)
}

/// Tells of a version that someone else has put before users, and returns any deploy that repairs it.
pub fn repair(entry: &EntryPlanner, serving: &mut EnvPlanner) -> Option<(DesiredVersion, Purpose)> {
    let EnvPlanner { cx, record, out } = serving;
    let wanted = entry.record.version_to_run()?;
    let label = entry.record.expected.clone()?;
    if record.versions.runs(&label) {
        record.versions.repairs.expire(cx.now);
        record.reported.forget(|topic| topic.starts_with(topic::VERSION));
        return None;
    }
    if entry.entry.drift == DriftPolicy::Ignore || record.rollout.owes() {
        return None;
    }
    if let Some(wait) = against_version(entry, record, &label) {
        out.waits.push(wait);
        return None;
    }
    let expected = if wanted.label == label {
        wanted
    } else {
        DesiredVersion { label, reason: Reason::Mirror }
    };
    let is_gated = gates::of_team(entry, serving).is_ok_and(|shut| !shut.is_empty());
    let EnvPlanner { record, out, .. } = serving;
    let EnvVersions { running, since, repairs, .. } = &record.versions;
    let shown = running.as_deref().unwrap_or("no version");
    let next = match entry.entry.drift {
        DriftPolicy::Repair if is_gated => "beanpole will undo that once its gates are open".into(),
        DriftPolicy::Repair => "beanpole will undo that".into(),
        _ => format!("`beanpole deploy {} {}` undoes that", entry.name, expected.label),
    };
    let message = format!("It has run {shown} since {since:.0}, not {}. {next}", expected.label);
    let urgency = if entry.entry.drift == DriftPolicy::Repair && !is_gated {
        Urgency::Watch
    } else {
        Urgency::Act
    };
    let notice =
        Notice::new(Kind::DriftDetected, message).change(Subject::Version).with_urgency(urgency);
    let alert =
        Alert::new(notice.label(&expected.label).cause(&expected.cause()), (running, since));
    out.notices.extend(record.reported.news(topic::VERSION_DRIFT, Some(alert)));
    if entry.entry.drift == DriftPolicy::Report {
        out.waits.push(Wait::VersionDrift { label: expected.label });
        return None;
    }
    if repairs.exhausted() {
        out.notices.extend(
            record.reported.news(topic::VERSION_REPAIR, Some(repair_stopped(Subject::Version))),
        );
        out.waits.push(Wait::RepairStopped);
        return None;
    }
    Some((expected, Purpose::Repair))
}
