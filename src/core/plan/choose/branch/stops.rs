//! What stops a move that was asked for, and what ends that stop.

use crate::{
    model::{Attempt, EnvName, Finding, LASTING, Move, MoveEnd, Part, topic},
    plan::{
        entry::EntryPlanner, env::EnvPlanner, evidence::against_version, input::Result,
        settings::desired_digest, wait::Wait,
    },
};

const RETRY: &str = "`beanpole retry` tries again";

/// The version and the settings that are asked for now. Files that ask for the version that users have
/// ask for nothing new.
pub fn attempt(entry: &EntryPlanner, live: &EnvPlanner) -> Result<Attempt> {
    let mut version = entry.record.version_to_run();
    version.take_if(|it| entry.record.hold.is_none() && live.record.versions.runs(&it.label));
    Ok(Attempt { version, settings: desired_digest(live.cx)? })
}

/// The wait of a move to this branch that has failed on the idle side, or been refused there. A failure
/// ends when something else is asked for, and either ends with the side itself, which may then be launched.
pub fn ended(
    entry: &mut EntryPlanner,
    live: &mut EnvPlanner,
    idle: &mut EnvPlanner,
    branch: &str,
) -> Result<Option<Wait>> {
    let now = attempt(entry, live)?;
    let is_gone = idle.is_missing() && idle.record.rollout.watch().is_none();
    let moves = idle.record.upkeep.moving.iter().chain(&entry.record.pair.failed_move);
    let mut moves = moves.filter(|it| it.to.branch() == branch && (it.end.is_some() || is_gone));
    let Some(over) = moves.next().cloned() else { return Ok(None) };
    // Settings that cannot be read are not other settings.
    let is_another = now.version != over.attempt.version
        || (now.settings.is_some() && now.settings != over.attempt.settings);
    let (side, branch) = (idle.cx.name.clone(), branch.to_owned());
    match over.end {
        _ if is_gone => forget_side(idle, &over),
        Some(MoveEnd::Failed) if is_another => {}
        Some(MoveEnd::Refused) => return Ok(Some(Wait::NoMoveInPlace { side, branch })),
        _ => {
            let old = idle.cx.users_branch_unless(&over.to);
            return Ok(Some(Wait::MoveFailed { side, branch, old }));
        }
    }
    entry.record.pair.failed_move = None;
    for record in [&mut live.record, &mut idle.record] {
        record.evidence.forget(&Part::Platform(over.to.clone()));
    }
    // Settings that shared the failed watch are still there, and are judged again with the rest.
    let record = &mut idle.record;
    record
        .settings
        .forget_failures(|it| it.applied && Some(&it.desired) == over.attempt.settings.as_ref());
    if let Some(moving) = record.upkeep.moving.as_mut().filter(|it| it.to == over.to) {
        moving.end = None;
    }
    Ok(None)
}

/// Lets a side that was ended be launched once more, with the version that may have failed on its way.
fn forget_side(idle: &mut EnvPlanner, over: &Move) {
    let record = &mut idle.record;
    record.identity.launched = false;
    record.upkeep.moving = None;
    let version = over.label.clone().map(Part::Version);
    record
        .evidence
        .retain(|it| Some(&it.part) != version.as_ref() || it.finding != Finding::Failed);
}

/// The wait of a move that users have been taken off again, or whose version cannot go.
pub fn stopped(
    entry: &mut EntryPlanner,
    live: &EnvPlanner,
    idle: &EnvPlanner,
    branch: &str,
) -> Option<Wait> {
    let mut evidence = [live, idle].into_iter().flat_map(|side| side.record.evidence.iter());
    let of_branch = evidence.find(|it| it.part.is_of_branch(branch));
    // The request has been answered, so it is someone else who has put users where they are.
    let record = &mut entry.record;
    if record.served.platform.iter().any(|arn| arn.branch() == branch) && of_branch.is_none() {
        record.pair.overruled = Some(branch.into());
    }
    let (why, until) = match of_branch.map(|it| it.finding) {
        Some(Finding::Withdrawn) => ("it was rolled back".into(), RETRY),
        Some(_) => ("it failed".into(), RETRY),
        None if record.pair.overruled.as_deref() == Some(branch) => {
            ("someone else has put users on another branch".into(), RETRY)
        }
        None => barred_version(entry, live, idle)?,
    };
    wait(live, branch, why, until.into())
}

/// Why the desired version cannot go, and what ends that. The one that runs is no stand-in for it, since
/// it may be the only one that runs on the new branch.
fn barred_version(
    entry: &EntryPlanner,
    live: &EnvPlanner,
    idle: &EnvPlanner,
) -> Option<(String, &'static str)> {
    let desired =
        entry.record.desired.as_ref().filter(|it| !live.record.versions.runs(&it.label))?;
    let wait = [live, idle]
        .iter()
        .find_map(|side| against_version(entry, &side.record, &desired.label))?;
    Some(match wait {
        Wait::VersionRejected { label } => {
            (format!("{label} was rejected"), "a later version comes")
        }
        Wait::VersionFailed { label } => (
            format!("{label} has failed here"),
            "a later version comes or `beanpole retry` tries again",
        ),
        _ => (
            format!("{} was rolled back", desired.label),
            "a later version comes or `beanpole retry` tries again",
        ),
    })
}

/// The wait of a move that has failed on another environment.
pub fn failed_on(live: &EnvPlanner, branch: &str, by: &EnvName) -> Option<Wait> {
    let until = format!("it succeeds there or `beanpole retry {by}` lets it go on");
    wait(live, branch, format!("it did not succeed on {by}"), until)
}

fn wait(live: &EnvPlanner, branch: &str, why: String, until: String) -> Option<Wait> {
    let old = live.cx.platform()?.branch().into();
    Some(Wait::MoveStopped { branch: branch.into(), why, until, old })
}

/// Whether no alert of either side tells that a move has ended. Its own notice does at first.
pub fn is_untold(live: &EnvPlanner, idle: &EnvPlanner) -> bool {
    let has_failure = |side: &EnvPlanner| {
        side.record.reported.has(topic::FAILURE)
            || side.out.notices.iter().any(|it| it.event.is_a_failure())
    };
    !has_failure(live) && !has_failure(idle) && !idle.record.reported.has(topic::REFUSAL)
}

/// A move's wait as it is told. A read that fails is tried each tick, and is a refusal once that has lasted.
pub fn told(entry: &mut EntryPlanner, wait: Option<Wait>) -> Option<Wait> {
    let since = entry.record.pair.unchecked_since.take();
    let Some(Wait::MoveUnchecked { branch, error }) = &wait else { return wait };
    let since = *entry.record.pair.unchecked_since.insert(since.unwrap_or(entry.input.now));
    if entry.input.now < since + LASTING {
        return wait;
    }
    Some(Wait::MoveRefused {
        branch: branch.clone(),
        why: format!("it cannot be checked, since {error}"),
    })
}
