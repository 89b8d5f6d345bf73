//! The platform version that an entry is to run.

use std::cmp::Reverse;

use super::{
    downtime, hold,
    inspection::image_option,
    upkeep::{DesiredPlatform, Fit},
};
use crate::{
    model::{Entry, EnvName, Part, PlatformArn, PlatformRule, list, printable},
    plan::{
        entry::{EntryPlanner, serving},
        env::EnvPlanner,
        evidence::{self, Claim, Proof},
        gates::{self, Brings, PLATFORM_UPDATE},
        input::{PlanInput, Result},
        target::chain,
        wait::Wait,
    },
};

/// The version to be on under a hold: the one that it names, or else the one that users have.
pub fn held(
    planner: &mut EntryPlanner,
    members: &mut [EnvPlanner],
    serving: usize,
    waits: &mut Vec<Wait>,
) -> Result<Option<DesiredPlatform>> {
    let Some(hold) = &planner.record.hold else { return Ok(None) };
    let running = members[serving].cx.platform();
    let desired = match (hold.platform.clone(), running) {
        (Some(arn), _) => DesiredPlatform { arn, fit: Fit::Exactly },
        // A swap back by hand takes the other side as it is.
        (None, Some(arn)) if planner.entry.platform.is_some() && hold.side.is_none() => {
            DesiredPlatform { arn, fit: Fit::OrNewer }
        }
        (None, _) => return Ok(None),
    };
    let Some(wait) = obstacle(planner, members, &desired)? else { return Ok(Some(desired)) };
    match wait {
        Wait::PlatformRefused { why } if desired.fit == Fit::Exactly => {
            hold::refuse(planner, format!("its platform cannot come back: {why}"))
        }
        wait if desired.fit == Fit::Exactly => waits.push(wait),
        _ => {}
    }
    Ok(None)
}

/// The version to be on. Whatever stands in the way of a newer one is added to `waits`.
pub fn choose(
    planner: &mut EntryPlanner,
    members: &mut [EnvPlanner],
    serving: usize,
    waits: &mut Vec<Wait>,
) -> Result<Option<DesiredPlatform>> {
    let input = planner.input;
    let entry = planner.entry;
    let (Some(rule), Some(env)) = (&entry.platform, members[serving].cx.living()) else {
        planner.record.proven_platform = None;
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
    let wanted = match proven(planner, &running, &newest, waits)? {
        Some(proven) if is_pinned => Some(newest).filter(|pin| proven.rank() >= pin.rank()),
        None if is_pinned => Some(newest),
        proven => Some(proven.unwrap_or(newest)).filter(|it| it.rank() > running.rank()),
    };
    let fit = if is_pinned { Fit::Exactly } else { Fit::OrNewer };
    if let Some(desired) = wanted.map(|arn| DesiredPlatform { arn, fit }) {
        match obstacle(planner, members, &desired)? {
            None => return Ok(Some(desired)),
            Some(wait) if desired.is_lacked_by(env) => waits.push(wait),
            Some(_) => {}
        }
    }
    catch_up(planner, members, running)
}

/// The version that users have, whoever put it there, if an idle side can catch up with that.
pub fn catch_up(
    planner: &EntryPlanner,
    members: &mut [EnvPlanner],
    running: PlatformArn,
) -> Result<Option<DesiredPlatform>> {
    let same = DesiredPlatform { arn: running, fit: Fit::OrNewer };
    Ok(obstacle(planner, members, &same)?.is_none().then_some(same))
}

/// What keeps a version from those of an entry's environments that lack it.
fn obstacle(
    planner: &EntryPlanner,
    members: &mut [EnvPlanner],
    desired @ DesiredPlatform { arn, .. }: &DesiredPlatform,
) -> Result<Option<Wait>> {
    // A side that is to move from another branch meets the obstacles of a move instead.
    let is_lacking = |member: &EnvPlanner| {
        member.cx.living().is_some_and(|env| desired.is_lacked_by(env))
            && (member.cx.is_on(arn.branch()) || !planner.manages_branch())
    };
    if !members.iter().any(is_lacking) {
        return Ok(None);
    }
    let versions = planner.input.branch(arn)?.map_or(&[][..], |branch| &branch.versions);
    let barred = members.iter().find_map(|member| evidence::against_platform(&member.record, arn));
    let mut obstacle = if barred.is_some() {
        barred
    } else if members.iter().any(|it| is_lacking(it) && !it.cx.is_on(arn.branch())) {
        Some(refused(format!(
            "its two sides are on different branches: add `branch: {}`",
            arn.branch()
        )))
    } else if let Some(why) = unusable(desired, versions) {
        Some(refused(why))
    } else if serving(members).is_some_and(|it| !is_lacking(it)) {
        // An idle side that only catches up brings users nothing new.
        None
    } else {
        let brings = Brings { platform: Some(arn), ..Brings::default() };
        gates::of_candidate(planner, &members[0], brings)?
    };
    for member in members.iter_mut().filter(|member| is_lacking(member)) {
        if obstacle.is_none() {
            obstacle = custom_image(member, planner.entry)?;
        }
        if obstacle.is_none() {
            obstacle = downtime::objection(planner, member)?.map(refused);
        }
    }
    Ok(obstacle)
}

/// Why a pinned version cannot be had and which ones can, if Beanstalk lists others and not that one.
pub fn unusable(desired: &DesiredPlatform, listed: &[String]) -> Option<String> {
    let pin = &desired.arn;
    if desired.fit != Fit::Exactly
        || listed.is_empty()
        || listed.iter().any(|it| it == pin.version())
    {
        return None;
    }
    let mut usable = Vec::from_iter(listed.iter().map(|version| pin.at(version)));
    usable.sort_by_key(|arn| Reverse(arn.rank()));
    let why = format!(
        "this account cannot use version {} of {}. Beanstalk offers only the current version and \
         those that the account has used: choose from {}",
        pin.version(),
        printable(pin.branch()),
        list(usable.iter().map(PlatformArn::version))
    );
    // The versions of one branch share their first number.
    if usable.iter().any(|arn| arn.rank()[0] == pin.rank()[0]) {
        Some(why)
    } else {
        Some(format!("{why}. A pair moves to another branch with `branch`"))
    }
}

fn refused(why: String) -> Wait {
    Wait::PlatformRefused { why }
}

/// The entries that go first: each source for which `leads` holds, and the nearest such in `after`.
pub fn earlier_entries<'a>(
    input: &PlanInput<'a>,
    entry: &'a Entry,
    leads: impl Fn(&EnvName) -> bool,
) -> Vec<&'a EnvName> {
    let manifest = input.manifest.ok().flatten();
    let nearest =
        manifest.and_then(|it| chain(it, entry).map(|(name, _)| name).find(|it| leads(it)));
    let sources = entry.source.promoted_from().iter().filter(|name| leads(name));
    let mut earlier = Vec::from_iter(sources.chain(nearest));
    earlier.dedup();
    earlier
}

/// The newest version that the entries before this one have all proven, if any of them keep their
/// platform too. A proof stands when they move on.
fn proven(
    planner: &mut EntryPlanner,
    running: &PlatformArn,
    newest: &PlatformArn,
    waits: &mut Vec<Wait>,
) -> Result<Option<PlatformArn>> {
    let EntryPlanner { input, entry, record, .. } = planner;
    let leads = |name: &EnvName| {
        let theirs = input.site(name).and_then(|(env, _)| env.platform_arn());
        input.entry(name).is_some_and(|it| it.platform.is_some())
            && theirs.is_none_or(|theirs| theirs.shares_branch(running))
    };
    let earlier = earlier_entries(input, entry, leads);
    if earlier.is_empty() {
        record.proven_platform = None;
        return Ok(None);
    }
    record.proven_platform.take_if(|it| !it.shares_branch(running));
    let mut proofs = Vec::new();
    for name in earlier.iter().copied() {
        let not_yet = Wait::After { earlier: name.clone() };
        let site = input.site(name);
        let theirs = site.and_then(|(env, record)| {
            let is_changing = record.rollout.tasks().any(|task| task.platform().is_some());
            env.platform_arn().filter(|arn| !is_changing && !record.evidence.bars_platform(arn))
        });
        let wait = match &theirs {
            Some(arn) => evidence::proven(input, name, Claim::Platform(arn), entry.soak)?,
            None => Some(not_yet.clone()),
        };
        proofs.push(if wait.is_none() { theirs.clone() } else { None });
        let is_following = input.entry(name).is_some_and(|it| it.platform == entry.platform);
        let is_behind = newest.rank() > running.rank();
        if theirs.is_some_and(|theirs| theirs.rank() > running.rank()) {
            waits.extend(wait);
        } else if is_behind && site.is_some_and(|(_, it)| it.evidence.bars_platform(newest)) {
            waits.push(Wait::UpkeepStopped { change: PLATFORM_UPDATE.into(), by: name.clone() });
        } else if is_behind && (is_following || entry.platform != Some(PlatformRule::Recommended)) {
            waits.push(not_yet);
        }
    }
    let common = proofs.into_iter().min_by_key(|arn| arn.as_ref().map(PlatformArn::rank)).flatten();
    record.proven_platform = common.or(record.proven_platform.take());
    let mut proven = record.proven_platform.clone();
    for name in earlier {
        let Some(arn) = proven.clone().filter(|arn| arn != running) else { break };
        match evidence::standing(input, name, &Part::Platform(arn))? {
            Proof::Stands => {}
            Proof::Suspended(_) => proven = None,
            Proof::Withdrawn => (proven, record.proven_platform) = (None, None),
        }
    }
    Ok(Some(proven.unwrap_or(running.clone())))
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
    let own = entry.settings.get(&image_option());
    let why = "it has a custom image, which would stay and miss the new version's patches: build a \
               new image, or remove ImageId";
    Ok((inspection.is_custom == Some(true) || own.is_some_and(Option::is_some))
        .then(|| refused(why.into())))
}
