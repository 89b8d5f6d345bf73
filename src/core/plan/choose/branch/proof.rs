//! Whether the entries before a pair have proven the branch that it is to move to.

use crate::{
    model::{EnvName, Part, PlatformArn},
    plan::{
        choose::{DesiredPlatform, Fit, platform::earlier_entries},
        entry::EntryPlanner,
        env::EnvPlanner,
        evidence::{self, Claim, Proof},
        input::{PlanInput, Result},
        wait::Wait,
    },
};

/// Whether an entry is on a branch or is to move there, and so can prove it for later ones.
pub fn leads_to(input: &PlanInput, name: &EnvName, branch: &str) -> bool {
    let running = input.site(name).and_then(|(env, _)| env.platform_arn());
    let named = input.entry(name).and_then(|entry| entry.branch.as_deref());
    named.or(running.as_ref().map(PlatformArn::branch)) == Some(branch)
}

/// The version of the branch that the entries before this one have all proven, if any of them lead
/// there. A proof stands when they move on.
pub fn proven(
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
pub fn unproven_version(entry: &EntryPlanner, live: &EnvPlanner, branch: &str) -> Option<Wait> {
    let desired = entry.record.desired.as_ref().filter(|it| !entry.record.has_served(it));
    let label = desired.map(|it| &it.label).or(live.record.versions.running.as_ref())?;
    let source = entry.entry.source.promoted_from().iter().find(|source| {
        let releases = entry.input.records.entry(source).value.releases;
        leads_to(entry.input, source, branch) && !releases.was_good_on(label, branch)
    })?;
    Some(Wait::NoVersionForMove { source: source.clone(), branch: branch.into() })
}
