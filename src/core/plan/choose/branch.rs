//! The platform branch that a pair is to be on.
//!
//! While `branch` names one that users do not have, every new release is on it. So whatever keeps the
//! move back keeps versions and settings back too: they may have been made for the new branch.

use super::{
    fitness,
    platform::{earlier_entries, unusable},
    upkeep::{DesiredPlatform, Fit},
};
use crate::{
    model::{
        Attempt, Branch, Entry, EnvName, Finding, Hold, MoveEnd, Part, PlatformArn, PlatformRule,
    },
    plan::{
        entry::EntryPlanner,
        env::EnvPlanner,
        evidence::{self, Claim, Proof},
        gates::{self, Brings},
        input::{EnvInput, PlanInput, Result},
        settings::desired_digest,
        wait::Wait,
    },
};

/// The branch that the manifest names, if this environment is on another.
pub fn lacked<'a>(cx: EnvInput<'a>) -> Option<&'a str> {
    cx.entry?.branch.as_deref().filter(|branch| cx.platform().is_some() && !cx.is_on(branch))
}

/// The platform version that users are to move to, or what the move waits for.
pub fn choose(
    entry: &mut EntryPlanner,
    live: &EnvPlanner,
    idle: &mut EnvPlanner,
    branch: &str,
) -> Result<Result<DesiredPlatform, Wait>> {
    if let Some(wait) = ended(entry, live, idle, branch)? {
        return Ok(Err(wait));
    }
    let offered = match offered(entry.input, entry.entry, branch, idle.cx.platform())? {
        Ok(offered) => offered,
        Err(wait) => return Ok(Err(wait)),
    };
    if let Some(wait) =
        objection(entry, live, idle, &offered.arn)?.or(stopped(entry, live, idle, branch))
    {
        return Ok(Err(wait));
    }
    let proof = proven(entry, &offered)?;
    let to = match &proof {
        Ok(Some(arn)) if offered.fit != Fit::Exactly && !idle.cx.is_on(branch) => {
            DesiredPlatform { arn: arn.clone(), ..offered }
        }
        _ => offered,
    };
    let brings = Brings { platform: Some(&to.arn), ..Brings::default() };
    let wait = gates::of_candidate(entry, live, brings)?.or(proof.err());
    Ok(wait.or_else(|| unproven_version(entry, live, branch)).map_or(Ok(to), Err))
}

/// The version of a branch that the manifest asks for, or why there is none. An idle side that is there
/// already keeps its own, unless another is pinned.
pub fn offered(
    input: &PlanInput,
    entry: &Entry,
    name: &str,
    idle: Option<PlatformArn>,
) -> Result<Result<DesiredPlatform, Wait>> {
    let pin = match &entry.platform {
        Some(PlatformRule::Pinned(version)) => Some(version),
        _ => None,
    };
    let fit = if pin.is_some() { Fit::Exactly } else { Fit::AnyOfBranch };
    let is_there =
        |arn: &PlatformArn| arn.branch() == name && pin.is_none_or(|it| it == arn.version());
    if let Some(arn) = idle.filter(is_there) {
        return Ok(Ok(DesiredPlatform { arn, fit }));
    }
    let refused = |why| Wait::MoveRefused { branch: name.into(), why };
    let Some(branch) = input.branch_named(name)? else {
        return Ok(Err(Wait::BranchUnread { branch: name.into() }));
    };
    let Some(newest) = &branch.newest else { return Ok(Err(refused(not_offered(branch)))) };
    let desired = DesiredPlatform { arn: pin.map_or(newest.clone(), |pin| newest.at(pin)), fit };
    Ok(unusable(&desired, &branch.versions).map(refused).map_or(Ok(desired), Err))
}

fn not_offered(branch: &Branch) -> String {
    match (branch.state, &branch.instead) {
        (None, Some(meant)) => format!("Beanstalk has no such branch: did you mean `{meant}`?"),
        (Some(_), Some(next)) => format!("Beanstalk no longer offers it: write `{next}`"),
        (_, None) => "Beanstalk offers no such branch: `aws elasticbeanstalk \
                      list-platform-branches` has the names"
            .into(),
    }
}

/// The version and the settings that are asked for now.
pub fn attempt(entry: &EntryPlanner, side: &EnvPlanner) -> Result<Attempt> {
    Ok(Attempt { version: entry.record.version_to_run(), settings: desired_digest(side.cx)? })
}

/// The wait of an idle side whose move to this branch has failed or been refused. A failure ends when
/// something else is asked for, and either ends with the side itself, which may then be launched.
pub fn ended(
    entry: &EntryPlanner,
    live: &EnvPlanner,
    idle: &mut EnvPlanner,
    branch: &str,
) -> Result<Option<Wait>> {
    let is_gone = idle.is_missing();
    let now = attempt(entry, live)?;
    let record = &mut idle.record;
    let Some(moving) = record.upkeep.moving.as_mut().filter(|it| it.to.branch() == branch) else {
        return Ok(None);
    };
    // Settings that cannot be read are not other settings.
    let is_another = now.version != moving.attempt.version
        || (now.settings.is_some() && now.settings != moving.attempt.settings);
    let (side, branch) = (idle.cx.name.clone(), branch.to_owned());
    match moving.end {
        None => return Ok(None),
        Some(_) if is_gone => record.identity.launched = false,
        Some(MoveEnd::Failed) if is_another => {}
        Some(MoveEnd::Failed) => {
            let old = idle.cx.users_branch_unless(&moving.to);
            return Ok(Some(Wait::MoveFailed { side, branch, old }));
        }
        Some(MoveEnd::Refused) => return Ok(Some(Wait::NoMoveInPlace { side, branch })),
    }
    moving.end = None;
    record.evidence.forget(&Part::Platform(moving.to.clone()));
    Ok(None)
}

/// What stands against a move, unless this very attempt has begun.
pub fn objection(
    entry: &EntryPlanner,
    live: &EnvPlanner,
    idle: &EnvPlanner,
    to: &PlatformArn,
) -> Result<Option<Wait>> {
    let now = attempt(entry, live)?;
    let has_begun = !idle.record.rollout.is_at_rest()
        && idle.record.upkeep.moving.iter().any(|it| it.to == *to && it.attempt == now);
    if has_begun {
        return Ok(None);
    }
    fitness::objection(live.cx, idle.cx, &idle.record.settings, to)
}

/// The wait of a move that only `retry` lets go on.
fn stopped(
    entry: &EntryPlanner,
    live: &EnvPlanner,
    idle: &EnvPlanner,
    branch: &str,
) -> Option<Wait> {
    let evidence = || [live, idle].into_iter().flat_map(|side| side.record.evidence.iter());
    let of_branch =
        evidence().find(|it| matches!(&it.part, Part::Platform(arn) if arn.branch() == branch));
    // The version that runs is no stand-in for one that may have failed for want of the new branch.
    let desired = entry.record.desired.as_ref().filter(|it| !live.record.versions.runs(&it.label));
    let failed = desired.map(|it| &it.label).filter(|label| {
        let has_failed =
            |side: &EnvPlanner| side.record.evidence.of_version(label) == Some(Finding::Failed);
        (has_failed(live) || has_failed(idle)) && evidence::rejection(entry, label).is_none()
    });
    let why = match (of_branch.map(|it| it.finding), failed) {
        (Some(Finding::Withdrawn), _) => "it was rolled back".into(),
        (Some(_), _) => "it failed".into(),
        (None, Some(label)) => format!("{label} has failed here and no later version has come"),
        (None, None) => return None,
    };
    let old = live.cx.platform()?.branch().into();
    Some(Wait::MoveStopped { branch: branch.into(), why, old })
}

/// Whether an entry is on a branch or is to move there, and so can prove it for later ones.
pub fn leads_to(input: &PlanInput, name: &EnvName, branch: &str) -> bool {
    let running = input.site(name).and_then(|(env, _)| env.platform_arn());
    let named = input.entry(name).and_then(|entry| entry.branch.as_deref());
    named.or(running.as_ref().map(PlatformArn::branch)) == Some(branch)
}

/// The version of the branch that the entries before this one have all proven, if any of them lead
/// there. A proof stands when they move on.
fn proven(
    entry: &mut EntryPlanner,
    offered: &DesiredPlatform,
) -> Result<Result<Option<PlatformArn>, Wait>> {
    let input = entry.input;
    let earlier =
        earlier_entries(input, entry.entry, |name| leads_to(input, name, offered.arn.branch()));
    let will_do = |arn: &PlatformArn| {
        arn.shares_branch(&offered.arn)
            && (offered.fit != Fit::Exactly || !arn.precedes(&offered.arn))
    };
    let mut proofs = Vec::new();
    let mut wait = None;
    for name in earlier.iter().copied() {
        let theirs = input.site(name).and_then(|(env, _)| env.platform_arn()).filter(will_do);
        wait = wait.or(match &theirs {
            Some(arn) => evidence::proven(input, name, Claim::Platform(arn), entry.entry.soak)?,
            None => Some(Wait::After { earlier: name.clone() }),
        });
        proofs.extend(theirs);
    }
    let kept = &mut entry.record.proven_platform;
    kept.take_if(|arn| !will_do(arn));
    let Some(wait) = wait else {
        *kept = proofs.into_iter().min_by_key(PlatformArn::rank);
        return Ok(Ok(kept.clone()));
    };
    let Some(arn) = kept.clone() else { return Ok(Err(wait)) };
    for name in earlier {
        match evidence::standing(input, name, &Part::Platform(arn.clone()))? {
            Proof::Stands => {}
            Proof::Suspended(wait) => return Ok(Err(wait)),
            Proof::Withdrawn => {
                *kept = None;
                return Ok(Err(wait));
            }
        }
    }
    Ok(Ok(Some(arn)))
}

/// Keeps a promoted version from a branch on which its source has never run it well.
fn unproven_version(entry: &EntryPlanner, live: &EnvPlanner, branch: &str) -> Option<Wait> {
    let desired = entry.record.desired.as_ref().filter(|it| {
        !entry.record.has_served(it)
            && evidence::against_version(entry, &live.record, &it.label).is_none()
    });
    let label = desired.map(|it| &it.label).or(live.record.versions.running.as_ref())?;
    let source = entry.entry.source.promoted_from().iter().find(|source| {
        let releases = entry.input.records.entry(source).value.releases;
        leads_to(entry.input, source, branch) && !releases.was_good_on(label, branch)
    })?;
    Some(Wait::NoVersionForMove { source: source.clone(), branch: branch.into() })
}

/// The platform of the idle side, if a rollback is to a version that has run well only on that branch.
pub fn of_rollback(entry: &EntryPlanner, live: &EnvPlanner) -> Option<DesiredPlatform> {
    let Some(Hold { label, is_rollback: true, side: None, platform: None, .. }) =
        &entry.record.hold
    else {
        return None;
    };
    let arn = live.cx.partner_apart().filter(|_| !live.record.versions.runs(label))?;
    let was_good = |on: &PlatformArn| entry.record.releases.was_good_on(label, on.branch());
    (was_good(&arn) && !was_good(&live.cx.platform()?))
        .then_some(DesiredPlatform { arn, fit: Fit::AnyOfBranch })
}

/// The branch that users have, for an idle side that may be moved there. A swap back by hand takes the
/// other side as it is.
pub fn of_users(entry: &EntryPlanner, live: &EnvPlanner) -> Option<DesiredPlatform> {
    let is_swap_back = entry.record.hold.iter().any(|hold| hold.side.is_some());
    if is_swap_back || !entry.manages_branch() {
        return None;
    }
    Some(DesiredPlatform { arn: live.cx.platform()?, fit: Fit::AnyOfBranch })
}

/// The platform that a launch would have if nothing kept it back, unless that is the template's.
pub fn of_launch(cx: EnvInput) -> Result<Result<Option<PlatformArn>, Wait>> {
    let Some((entry, name)) = cx.entry.and_then(|it| Some((it, it.branch.as_ref()?))) else {
        return Ok(Ok(None));
    };
    let mut sides = entry.pair.iter().flatten().map(|side| cx.input.about(side, cx.entry));
    let running = sides.find_map(|side| side.platform());
    Ok(offered(cx.input, entry, name, running)?.map(|platform| Some(platform.arn)))
}
