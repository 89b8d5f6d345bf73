//! The platform branch that a pair is to be on.
//!
//! While `branch` names one that users do not have, every new release is on it. So whatever keeps the
//! move back keeps versions and settings back too: they may have been made for the new branch.

pub mod fitness;
mod proof;
mod stops;

pub use proof::leads_to;
pub use stops::{attempt, ended, is_untold, told};

use super::{
    platform::unusable,
    upkeep::{DesiredPlatform, Fit},
};
use crate::{
    model::{Branch, Entry, Hold, PlatformArn, PlatformRule},
    plan::{
        entry::EntryPlanner,
        env::EnvPlanner,
        gates::{self, Brings},
        input::{EnvInput, PlanInput, Result},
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
    live: &mut EnvPlanner,
    idle: &mut EnvPlanner,
    branch: &str,
) -> Result<Result<DesiredPlatform, Wait>> {
    if let Some(wait) = ended(entry, live, idle, branch)? {
        return Ok(Err(wait));
    }
    let stop = stops::stopped(entry, live, idle, branch);
    let offered = offered(entry.input, entry.entry, branch, idle.cx.platform())?;
    let objection = match &offered {
        Ok(offered) => objection(entry, live, idle, &offered.arn)?,
        Err(wait) => Some(wait.clone()),
    };
    let offered = match told(entry, objection).or(stop).map_or(offered, Err) {
        Ok(offered) => offered,
        Err(wait) => return Ok(Err(wait)),
    };
    let proof = proof::proven(entry, &offered)?;
    let to = match &proof {
        Ok(Some(arn)) if offered.fit != Fit::Exactly && !idle.cx.is_on(branch) => {
            DesiredPlatform { arn: arn.clone(), ..offered }
        }
        _ => offered,
    };
    let brings = Brings { platform: Some(&to.arn), ..Brings::default() };
    let wait = match gates::of_candidate(entry, live, brings)? {
        Some(Wait::UpkeepStopped { by, .. }) => stops::failed_on(live, branch, &by),
        wait => wait.or(proof.err()),
    };
    Ok(wait.or_else(|| proof::unproven_version(entry, live, branch)).map_or(Ok(to), Err))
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
        let error = "elasticbeanstalk:ListPlatformVersions failed for that branch".into();
        return Ok(Err(Wait::MoveUnchecked { branch: name.into(), error }));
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

/// The platform that users last had, for a launch that finds no live side while no move may go.
pub fn of_last_release(entry: &EntryPlanner) -> Option<PlatformArn> {
    let EntryPlanner { record, input, .. } = entry;
    let branch = entry.entry.branch.as_deref().filter(|_| record.hold.is_none());
    let sides = entry.entry.members(entry.name).iter().filter_map(|it| input.records.envs.get(it));
    let mut evidence = sides.flat_map(|side| side.value.evidence.iter());
    let may_move = branch.is_some_and(|branch| evidence.all(|it| !it.part.is_of_branch(branch)));
    if may_move || !entry.manages_branch() {
        return None;
    }
    let held = record.hold.as_ref().and_then(|hold| hold.platform.clone());
    held.or_else(|| record.releases.serving()?.parts.platform.clone())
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
