//! The platform version that an entry is to run.

use crate::{
    model::{
        Entry, EntryRecord, EnvName, OTHER_BRANCH, OptionKey, PlatformArn, PlatformRule, printable,
    },
    plan::{
        env::EnvPlanner,
        gates,
        input::{DesiredPlatform, PlanInput, Result},
        target::chain,
        wait::Wait,
    },
};

/// The version to be on. Whatever stands in the way of a newer one is added to `waits`.
pub fn choose(
    input: &PlanInput,
    entry: &Entry,
    record: &mut EntryRecord,
    members: &mut [EnvPlanner],
    serving: usize,
    waits: &mut Vec<Wait>,
) -> Result<Option<DesiredPlatform>> {
    let (Some(rule), Some(env)) = (&entry.platform, members[serving].cx.living()) else {
        record.proven_platform = None;
        return Ok(None);
    };
    let Some(running) = env.platform_arn() else {
        waits.push(refused("Beanstalk names no platform version for it".into()));
        return Ok(None);
    };
    let branch = input.branch(&running)?;
    let (newest, is_pinned) = match (rule, branch.and_then(|it| it.recommended.as_ref())) {
        (PlatformRule::Pinned(version), _) => (running.at(version), true),
        (PlatformRule::Recommended, Some(version)) => (running.at(version), false),
        (PlatformRule::Recommended, None) => {
            waits.push(Wait::NoRecommendation);
            (running.clone(), false)
        }
    };
    let wanted = match proven(input, entry, record, (&running, &newest), waits)? {
        Some(proven) if is_pinned => Some(newest).filter(|pin| proven.rank() >= pin.rank()),
        None if is_pinned => Some(newest),
        proven => Some(proven.unwrap_or(newest)).filter(|it| it.rank() > running.rank()),
    };
    if let Some(desired) = wanted.map(|arn| DesiredPlatform { arn, is_pinned }) {
        match obstacle(input, entry, members, &desired)? {
            None => return Ok(Some(desired)),
            wait => waits.extend(wait.filter(|_| desired.is_lacked_by(env))),
        }
    }
    // An idle side catches up with the live one, whoever updated that.
    let same = DesiredPlatform { arn: running, is_pinned: false };
    Ok(obstacle(input, entry, members, &same)?.is_none().then_some(same))
}

/// What keeps a version from those of an entry's environments that lack it.
fn obstacle(
    input: &PlanInput,
    entry: &Entry,
    members: &mut [EnvPlanner],
    desired @ DesiredPlatform { arn, is_pinned }: &DesiredPlatform,
) -> Result<Option<Wait>> {
    let is_lacking =
        |member: &EnvPlanner| member.cx.living().is_some_and(|env| desired.is_lacked_by(env));
    if !members.iter().any(is_lacking) {
        return Ok(None);
    }
    let ours = Vec::from_iter(members.iter().map(|member| member.cx.name));
    let versions = input.branch(arn)?.map_or(&[][..], |branch| &branch.versions);
    let mut branches = members.iter().filter_map(|member| member.cx.living()?.platform_arn());
    let mut obstacle = if members.iter().any(|member| member.record.upkeep.failed.contains(arn)) {
        Some(Wait::PlatformFailed { version: arn.version().into() })
    } else if branches.any(|other| other.branch() != arn.branch()) {
        Some(refused("its two sides are on different branches: launch the idle one again".into()))
    } else if *is_pinned && !versions.is_empty() && !versions.iter().any(|it| it == arn.version()) {
        let name = printable(arn.branch());
        Some(refused(format!("{name} has no version {}, and {OTHER_BRANCH}", arn.version())))
    } else {
        gates::upkeep_stopped(input, &ours, "the platform update", &[arn.as_str()])
    };
    for member in members.iter_mut().filter(|member| is_lacking(member)) {
        obstacle = if obstacle.is_none() { custom_image(member, entry)? } else { obstacle };
    }
    Ok(obstacle)
}

fn refused(why: String) -> Wait {
    Wait::PlatformRefused { why }
}

/// The newest version that the entries before this one have all proven, if any of them keep their
/// platform too. A proof stands when they move on.
fn proven(
    input: &PlanInput,
    entry: &Entry,
    record: &mut EntryRecord,
    (running, newest): (&PlatformArn, &PlatformArn),
    waits: &mut Vec<Wait>,
) -> Result<Option<PlatformArn>> {
    let leads = |name: &&EnvName| {
        let theirs = input.site(name).and_then(|(env, _)| env.platform_arn());
        input.entry(name).is_some_and(|it| it.platform.is_some())
            && theirs.is_none_or(|theirs| theirs.branch() == running.branch())
    };
    let nearest = input
        .manifest
        .ok()
        .flatten()
        .and_then(|it| chain(it, entry).map(|(name, _)| name).find(leads));
    let mut earlier =
        Vec::from_iter(entry.source.promoted_from().iter().filter(leads).chain(nearest));
    earlier.dedup();
    if earlier.is_empty() {
        record.proven_platform = None;
        return Ok(None);
    }
    let mut proofs = Vec::new();
    for name in earlier {
        let (not_yet, site) = (Wait::After { earlier: name.clone() }, input.site(name));
        let failed = site.map_or(&[][..], |(_, record)| &record.upkeep.failed);
        record.proven_platform.take_if(|it| failed.contains(it) || it.branch() != running.branch());
        let steady = site.and_then(|(env, record)| {
            let (arn, since) = record.upkeep.platform.as_ref()?;
            let is_trying = record.rollout.tasks().any(|it| it.platform().is_some())
                || input.is_mid_swap(name, env);
            (!is_trying && !failed.contains(arn) && env.platform_arn().as_ref() == Some(arn))
                .then_some((arn, *since))
        });
        let wait = match steady {
            Some((_, since)) => gates::soak(input, name, since, entry.soak, not_yet.clone())?,
            None => Some(not_yet.clone()),
        };
        let theirs = steady.map(|(arn, _)| arn);
        proofs.push(theirs.filter(|_| wait.is_none()));
        let is_following = input.entry(name).is_some_and(|it| it.platform == entry.platform);
        if theirs.is_some_and(|theirs| theirs.rank() > running.rank()) {
            waits.extend(wait);
        } else if newest.rank() > running.rank() && failed.contains(newest) {
            waits.push(Wait::UpkeepStopped {
                change: "the platform update".into(),
                by: name.clone(),
            });
        } else if newest.rank() > running.rank()
            && (is_following || entry.platform != Some(PlatformRule::Recommended))
        {
            waits.push(not_yet);
        }
    }
    let common = proofs.into_iter().min_by_key(|arn| arn.map(PlatformArn::rank)).flatten();
    record.proven_platform = common.cloned().or(record.proven_platform.take());
    Ok(Some(record.proven_platform.clone().unwrap_or(running.clone())))
}

/// Refuses an environment whose image would stay through an update, and so miss its patches.
fn custom_image(
    EnvPlanner { cx, record, .. }: &mut EnvPlanner,
    entry: &Entry,
) -> Result<Option<Wait>> {
    let (Some(inspection), Some((arn, _))) =
        (&mut record.upkeep.inspection, &record.upkeep.platform)
    else {
        return Ok(None);
    };
    if let (None, Some(image)) = (inspection.is_custom, &inspection.image) {
        let stock = match cx.input.images(arn)? {
            Ok(stock) => stock,
            Err(error) => {
                return Ok(Some(refused(format!("its image cannot be checked: {error}"))));
            }
        };
        let is_stock = stock.iter().any(|id| cx.input.app.salt.digest([id]) == *image);
        inspection.is_custom = Some(!stock.is_empty() && !is_stock);
    }
    let own =
        entry.settings.get(&OptionKey::new("aws:autoscaling:launchconfiguration", None, "ImageId"));
    let why = "it has a custom image, which would stay and miss the new version's patches: build a \
               new image, or remove ImageId";
    Ok((inspection.is_custom == Some(true) || own.is_some_and(Option::is_some))
        .then(|| refused(why.into())))
}
