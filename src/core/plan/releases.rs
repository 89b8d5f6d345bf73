//! An entry's releases, and their verdicts. One gets its number with its first call, or else when it is
//! found running, as after an adoption or someone else's deploy.

use super::{
    authors,
    converge::{Goal, GoalKind, SettingsGoal},
    entry::{EntryPlanner, serving},
    env::EnvPlanner,
    input::Result,
    wait::Wait,
};
use crate::model::{
    Author, Change, Finding, HeldSettings, Kind, Origin, Part, Parts, Purpose, Release,
    ReleaseVerdict, Releases,
};

/// Puts the number of its release on the call that has just been decided for an environment.
pub fn number(entry: &mut EntryPlanner, side: &mut EnvPlanner, goal: &Goal) {
    let Some(op) = side.record.rollout.operation() else { return };
    // The idle side's own way back belongs to the release that failed there, and a copy of the live
    // side's settings is no part of a hold that names others.
    let names_settings = entry.record.hold.iter().any(|it| it.settings != HeldSettings::Current);
    let is_a_copy = matches!(goal.settings, SettingsGoal::Like(_)) && names_settings;
    if (goal.kind == GoalKind::WayBack && side.cx.is_idle()) || is_a_copy {
        return;
    }
    let mut parts = side.parts();
    if let Some(update) = op.settings() {
        parts.settings = update.id.clone();
    } else if let Some(id) = goal.settings_id()
        && goal.is_version_first
    {
        parts.settings = Some(id.clone());
    }
    if let Some(deploy) = goal.admitted_version() {
        parts.version = Some(deploy.version.label.clone());
    }
    if let Some(upkeep) = goal.upkeep.as_ref().filter(|upkeep| upkeep.shut.is_empty())
        && let Some(platform) = upkeep.what.task.platform()
        && (!goal.is_upkeep_apart || op.change.task().is_some())
    {
        parts.platform = Some(platform.clone());
    }
    let is_repair = goal.kind == GoalKind::Maintenance
        || (op.change.purpose() == Purpose::Repair && !side.cx.is_idle());
    let kind = match goal.kind {
        _ if is_repair => GoalKind::Maintenance,
        GoalKind::WayBack if goal.is_asked => GoalKind::Release,
        kind => kind,
    };
    stamp(entry, side, parts, kind);
}

/// As `number`, for a launch.
pub fn number_launch(entry: &mut EntryPlanner, side: &mut EnvPlanner) {
    let Some(Change::Launch { version, update }) =
        side.record.rollout.operation().map(|op| &op.change)
    else {
        return;
    };
    let version = version.as_ref().map(|version| version.label.clone());
    let parts = Parts { version, settings: update.id.clone(), platform: None };
    let is_spare = side.cx.is_idle() && entry.record.releases.serving().is_some();
    stamp(entry, side, parts, if is_spare { GoalKind::Maintenance } else { GoalKind::Release });
}

fn stamp(entry: &mut EntryPlanner, side: &mut EnvPlanner, parts: Parts, kind: GoalKind) {
    if let Some(origin) = &mut side.record.origin {
        assign(entry, origin, parts, kind);
        side.record.rollout.set_origin(origin);
    }
}

/// Gives a change the number of the release with these parts, which is a new one if need be.
pub fn assign(entry: &mut EntryPlanner, origin: &mut Origin, parts: Parts, kind: GoalKind) {
    let releases = &mut entry.record.releases;
    let has_them = |release: &&Release| release.parts == parts;
    let known = match kind {
        GoalKind::Release => {
            releases.pending().filter(has_them).or(releases.serving().filter(has_them))
        }
        GoalKind::WayBack => {
            let current = releases.pending().or(releases.serving());
            releases.good_with(&parts).or(current.filter(has_them))
        }
        GoalKind::Maintenance => releases.good_with(&parts).or(releases.serving()),
    };
    origin.release = known.map(|release| release.number);
    if origin.release.is_none() && kind != GoalKind::Maintenance {
        origin.release = Some(releases.open(parts, entry.input.now, origin.author.clone()));
    }
    if let Some(hold) = &mut entry.record.hold
        && kind == GoalKind::Release
    {
        hold.number = origin.release;
    }
}

/// Gives the pending release its verdict if it has one, before anything new is chosen.
pub fn judge(entry: &mut EntryPlanner, members: &[EnvPlanner]) -> Result<()> {
    if let Some(pending) = entry.record.releases.pending()
        && has_failed(entry, members, pending)
    {
        entry.record.releases.judge(pending.number, ReleaseVerdict::Failed);
    }
    let here = serving(members);
    let is_outside = |member: &EnvPlanner| {
        let mut notices = member.out.notices.iter().chain(&entry.out.notices);
        notices.any(|notice| notice.event == Kind::OutsideChange)
    };
    if let Some(env) = here.filter(|it| is_outside(it)).and_then(|it| it.cx.env) {
        let author = authors::of_outside(entry.input, &[&env.name, &env.id])?;
        note_serving(entry, members, Some(author.unwrap_or_default()));
    } else {
        // A release that is pending may yet be finished by this very plan.
        let author = entry.record.releases.pending().is_none().then(Author::default);
        note_serving(entry, members, author);
    }
    Ok(())
}

/// Notes which release serves, now that the plan has decided whatever it will send.
pub fn conclude(entry: &mut EntryPlanner, members: &[EnvPlanner]) {
    let Some(here) = serving(members) else { return };
    if let Some(id) = &here.record.settings.id
        && here.out.values.as_ref().is_some_and(|values| values.id == *id)
    {
        entry.record.releases.learn_settings(id);
    }
    let author = entry.record.releases.pending().map(|pending| pending.author.clone());
    note_serving(entry, members, Some(author.unwrap_or_default()));
    let is_withdrawn = here.out.is_converged
        && entry.waits(members).any(|wait| matches!(wait, Wait::VersionRejected { .. }));
    let wants_no_more = here.out.is_settled || entry.record.is_held() || is_withdrawn;
    if wants_no_more && entry.record.pair.aim.is_none() && entry.is_at_rest(members) {
        entry.record.releases.supersede();
    }
}

fn has_failed(entry: &EntryPlanner, members: &[EnvPlanner], release: &Release) -> bool {
    let mut notices = members.iter().flat_map(|it| &it.out.notices).chain(&entry.out.notices);
    let is_told = notices.any(|notice| {
        matches!(notice.event, Kind::RolloutFailed | Kind::RollbackFailed)
            && notice.release == Some(release.number)
    });
    // A refusal is recorded with Beanstalk's answer, between two plans.
    let was_refused = entry.record.pair.failed
        || members.iter().any(|it| has(it, &release.parts, Finding::Failed));
    is_told || (was_refused && entry.is_at_rest(members))
}

/// Whether one of these parts has failed on an environment, or has been withdrawn there.
fn has(member: &EnvPlanner, parts: &Parts, finding: Finding) -> bool {
    let is_found = |part| member.record.evidence.of(&part) == Some(finding);
    let failure = parts.settings.as_ref().and_then(|id| member.record.settings.failure_of(id));
    parts.version.clone().map(Part::Version).is_some_and(is_found)
        || parts.platform.clone().map(Part::Platform).is_some_and(is_found)
        || failure.is_some_and(|failure| failure.is_withdrawn == (finding == Finding::Withdrawn))
}

/// Notes the release that users have, once nothing is under way there, and judges it by its health.
/// If it is none that is known, it becomes a new one by `author`, if one is given.
fn note_serving(entry: &mut EntryPlanner, members: &[EnvPlanner], author: Option<Author>) {
    let Some(here) = serving(members) else { return };
    let is_steady = here.cx.living().is_some_and(|env| env.is_ready())
        && here.record.rollout.is_at_rest()
        && entry.record.pair.is_at_rest();
    if !is_steady || entry.input.observe_only {
        return;
    }
    let releases = &mut entry.record.releases;
    let parts = here.parts();
    let Some(number) = known(releases, here)
        .or_else(|| Some(releases.open(parts.clone(), entry.input.now, author?)))
    else {
        return;
    };
    if let Some(left) = releases.serving().filter(|it| it.number != number && it.was_good())
        && (left.parts.version.iter().any(|it| entry.input.app.rejected.contains_key(it))
            || members.iter().any(|member| has(member, &left.parts, Finding::Withdrawn)))
    {
        releases.judge(left.number, ReleaseVerdict::RolledBack);
    }
    releases.serve(number, &parts);
    let is_well = here.health().is_healthy()
        && !here.record.checks.is_owed
        && here.record.versions.mixed.is_empty()
        && !has(here, &parts, Finding::Failed);
    match releases.get(number).map(|release| release.verdict) {
        Some(ReleaseVerdict::Good | ReleaseVerdict::RolledBack) => {}
        _ if is_well => releases.judge(number, ReleaseVerdict::Good),
        _ if here.record.checks.failure.is_some() => releases.judge(number, ReleaseVerdict::Failed),
        Some(ReleaseVerdict::Pending) => releases.judge(number, ReleaseVerdict::Unproven),
        _ => {}
    }
}

/// The number of the release that an environment runs, if it is the newest, the one that served, or the
/// one that was last sent there.
fn known(releases: &Releases, here: &EnvPlanner) -> Option<u32> {
    let parts = here.parts();
    let last_sent = match &here.record.origin {
        Some(origin) if !here.record.versions.is_unwatched => origin.release,
        _ => None,
    };
    let last_sent = last_sent.and_then(|number| releases.get(number));
    // A launch does not say which platform version it will get.
    let has_them = |release: &&Release| {
        let platform = release.parts.platform.clone().or(parts.platform.clone());
        Parts { platform, ..release.parts.clone() } == parts
    };
    // An environment that has been out of the manifest no longer knows its settings.
    let may_have_them = |it: &&Release| Parts { settings: None, ..it.parts.clone() } == parts;
    let candidates = [releases.pending(), releases.serving(), last_sent, releases.newest()];
    let found = candidates.into_iter().flatten().find(has_them);
    found.or(releases.serving().filter(may_have_them)).map(|release| release.number)
}
