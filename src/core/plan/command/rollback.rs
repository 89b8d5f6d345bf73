//! Rollbacks by hand: which release each leads to.

use jiff::Timestamp;

use super::{
    Outcome, Refusal, Setting, Subject, hold,
    withdrawal::{
        make_way_for_settings, withdraw, withdraw_settings, withdraw_swapped_platform,
        withdraw_swapped_settings, withdraw_version,
    },
};
use crate::{
    model::{
        self, Baseline, Change, Digest, EntryRecord, EnvName, EnvRecord, Finding, HeldSettings,
        Hold, Label, Part, Parts, Purpose, StepBack,
    },
    plan::{
        pair::{differing, only_upkeep},
        progress::Followed,
    },
};

/// A version to go back to, and the side of a pair that is to be live if one is still as it was.
type Earlier = (Label, Option<EnvName>);

/// Goes back to the good version before this one, or to the one for which it is `leaving` a rejected one.
pub fn of_version(
    at: &Setting,
    to: &mut Subject,
    leaving: Option<&Hold>,
) -> Result<Outcome, Refusal> {
    if let Some(Hold { label, .. }) = leaving {
        let message = format!(
            "An operator asked to roll back to {label}, and holds it until `beanpole resume`"
        );
        return Ok(hold(
            to,
            Hold { is_rollback: true, ..Hold::new(label.clone(), at.now) },
            message,
        ));
    }
    if let Some((failed, running)) = already_gone_back(to) {
        let message = format!(
            "An operator asked to roll back. It had already gone back from {failed}, and is held on \
             {running} until `beanpole resume`"
        );
        let caveat = format!(
            "It had already gone back from {failed}, so it stays on {running}. Another `beanpole \
             rollback` goes further"
        );
        let stay = Hold { is_rollback: true, ..Hold::new(running, at.now) };
        return Ok(Outcome { caveat: Some(caveat), ..hold(to, stay, message) });
    }
    let (label, side) = deployable(at, earlier(to))?;
    Ok(go_back(at.now, to, label, side))
}

/// Holds the entry on an earlier version, and withdraws what it leaves.
pub(super) fn go_back(
    now: Timestamp,
    to: &mut Subject,
    label: Label,
    side: Option<EnvName>,
) -> Outcome {
    let caveat =
        if side.is_none() { untried(to, &label) } else { None }.or(caveat(to, side.as_ref()));
    // The earlier hold is left too, even if its version has yet to arrive.
    let (mut left, held) =
        to.entry.hold.take().map_or((vec![], None), |it| (it.left, Some(it.label)));
    left.extend(held.filter(|held| *held != label));
    left.extend(to.serving().and_then(|record| record.versions.running.clone()));
    withdraw_version(to, &label);
    if let Some(side) = &side {
        withdraw_swapped_settings(to, side);
        withdraw_swapped_platform(to, side);
    }
    let message =
        format!("An operator asked to roll back to {label}, and holds it until `beanpole resume`");
    let back = Hold { side, left, is_rollback: true, ..Hold::new(label, now) };
    Outcome { caveat, ..hold(to, back, message) }
}

/// The version or the branch that failed, and the version that users have again, if the last release
/// was taken back unasked. Whoever saw only the alert means that rollback, and not one more.
fn already_gone_back(subject: &Subject) -> Option<(String, Label)> {
    let Subject { entry, members } = subject;
    let serving = subject.serving()?;
    let running = serving.versions.running.clone()?;
    let is_steady = serving.versions.mixed.is_empty()
        && serving.rollout.deploying().is_none()
        && !serving.is_on_bad()
        && entry.pair.swapping().is_none()
        && entry.expected.as_ref().is_none_or(|expected| *expected == running);
    if !is_steady || entry.hold.as_ref().is_some_and(|hold| hold.is_rollback) {
        return None;
    }
    let newest = entry.releases.newest().and_then(|release| release.parts.version.clone());
    let has_failed = |label: &Label| {
        members.iter().any(|(_, it)| it.evidence.of_version(label) == Some(Finding::Failed))
    };
    // A version that failed before the upgrade to releases is in none of them.
    let is_unlisted = |label: &Label| {
        entry.releases.newest_first().all(|release| release.parts.version.as_ref() != Some(label))
    };
    let desired = entry.version_to_run().map(|desired| desired.label).filter(is_unlisted);
    let mut latest = newest.into_iter().chain(desired);
    let version = latest.find(|label| *label != running && has_failed(label));
    let platform = entry.releases.newest().and_then(|release| release.parts.platform.clone());
    let branch = platform.filter(|arn| {
        let part = Part::Platform(arn.clone());
        serving.upkeep.platform.iter().any(|(own, _)| !own.shares_branch(arn))
            && members.iter().any(|(_, it)| it.evidence.of(&part) == Some(Finding::Failed))
    });
    let failed = version.map(|label| label.to_string()).or(branch.map(|arn| arn.branch().into()));
    Some((failed?, running))
}

/// The first of these whose version can still be deployed.
fn deployable(at: &Setting, candidates: Vec<Earlier>) -> Result<Earlier, Refusal> {
    let mut refusal = Refusal::NothingEarlier;
    for (label, side) in candidates.into_iter().filter(|(label, _)| !at.is_rejected(label)) {
        if at.can_deploy(&label)? {
            return Ok((label, side));
        }
        refusal = Refusal::NoVersion(at.app.clone(), label);
    }
    Err(refusal)
}

/// What a rollback may lead to, best first.
pub(super) fn earlier(subject: &Subject) -> Vec<Earlier> {
    match &subject.members[..] {
        [(_, only)] => {
            Vec::from_iter(earlier_alone(&subject.entry, only).map(|it| (it.clone(), None)))
        }
        _ => earlier_in_pair(subject),
    }
}

/// Whether a rollback has left this version. A second rollback goes further back, not to it.
pub(super) fn was_left(entry: &EntryRecord, label: &Label) -> bool {
    entry.hold.as_ref().is_some_and(|hold| hold.left.contains(label))
}

fn earlier_alone<'a>(
    entry: &EntryRecord,
    record: &'a EnvRecord,
) -> impl Iterator<Item = &'a Label> {
    // While a deploy is under way, or has failed, the label that Beanstalk shows is the earlier one.
    let (first, leaving) = match record.rollout.operation().map(|op| &op.change) {
        Some(Change::Deploy(it)) if it.purpose == Purpose::Rollback => {
            (Some(&it.version.label), None)
        }
        Some(Change::Deploy(deploy)) => (None, Some(&deploy.version.label)),
        _ if !record.versions.mixed.is_empty() => (None, None),
        _ => (None, record.versions.running.as_ref()),
    };
    let good =
        record.good_versions().filter(move |good| !was_left(entry, good) && Some(*good) != leaving);
    first.into_iter().chain(good)
}

/// A pair's live side and its idle one.
fn sides(subject: &Subject) -> Option<[&(EnvName, EnvRecord); 2]> {
    let live =
        subject.members.iter().find(|(name, _)| subject.entry.pair.live.as_ref() == Some(name))?;
    Some([live, subject.members.iter().find(|(name, _)| *name != live.0)?])
}

fn earlier_in_pair(subject: &Subject) -> Vec<Earlier> {
    let entry = &subject.entry;
    let pair = &subject.entry.pair;
    let Some([(live_name, live), (idle_name, idle)]) = sides(subject) else { return Vec::new() };
    if pair.swapping().is_some_and(|swap| swap.purpose != Purpose::Rollback) && entry.hold.is_none()
    {
        return Vec::from_iter(
            live.versions.running.clone().map(|it| (it, Some(live_name.clone()))),
        );
    }
    let is_usable = |label: &&Label| {
        !was_left(entry, label)
            && !live.evidence.bars_version(label)
            && !idle.evidence.bars_version(label)
    };
    let is_another_release = idle.versions.running != live.versions.running
        || !differing(live, idle).is_empty()
        || only_upkeep(live, idle) == Some(model::Subject::Platform);
    let is_intact = !pair.idle_changed
        && idle.versions.running == pair.previous
        && !idle.settings.failure.as_ref().is_some_and(|failure| failure.applied)
        && !idle.upkeep.platform.iter().any(|(arn, _)| idle.evidence.bars_platform(arn))
        && is_another_release;
    let other_side = pair.previous.iter().filter(|label| is_intact && is_usable(label));
    let good = pair.once_live.iter().chain(&live.versions.good).filter(is_usable);
    let good = good.filter(|label| !live.versions.runs(label));
    let other_side = other_side.map(|label| (label.clone(), Some(idle_name.clone())));
    other_side.chain(good.map(|label| (label.clone(), None))).collect()
}

/// The warning that a version has run well only on a branch that neither side is on any more.
fn untried(subject: &Subject, label: &Label) -> Option<String> {
    let Subject { entry, members } = subject;
    let branches =
        members.iter().filter_map(|(_, side)| Some(side.upkeep.platform.as_ref()?.0.branch()));
    let branches = Vec::from_iter(branches);
    let last = entry
        .releases
        .newest_first()
        .find(|it| it.was_good() && it.parts.version.as_ref() == Some(label))?;
    let (then, now) = (last.parts.platform.as_ref()?.branch(), branches.first()?);
    (members.len() > 1 && !branches.contains(&then)).then(|| {
        format!(
            "{label} last ran on {then}, and goes to {now}. `--to {}` brings its branch back too",
            last.number
        )
    })
}

fn caveat(subject: &Subject, side: Option<&EnvName>) -> Option<String> {
    if side.is_some() {
        let [(_, live), (name, idle)] = sides(subject)?;
        let (to, _) = idle.upkeep.platform.as_ref().filter(|_| side == Some(name))?;
        let (from, _) = live.upkeep.platform.as_ref()?;
        if !to.shares_branch(from) {
            return Some(format!("Users go back to {}", to.branch()));
        }
        return to
            .precedes(from)
            .then(|| "The idle side goes live on its earlier platform version".into());
    }
    let serving = subject.serving()?;
    let changed_settings = match serving.rollout.operation() {
        Some(op) => op.settings().is_some_and(|update| !update.rollout.reverts),
        None => serving.settings.undo.last().is_some_and(|undo| undo.at > serving.versions.since),
    };
    changed_settings
        .then(|| "Its last change was to settings, which stay. `--settings` puts those back".into())
}

/// Puts the last change of settings back. A pair swaps back, if that is all that it changes.
pub fn of_settings(at: &Setting, to: &mut Subject) -> Result<Outcome, Refusal> {
    let message =
        "An operator asked to roll back the settings, and holds them until `beanpole resume`";
    let serving = to.serving().filter(|record| record.identity.gone.is_none());
    let serving = serving.ok_or(Refusal::NoEarlierSettings)?;
    let held = Some(("its earlier settings".into(), Followed::Revert(at.now)));
    if have_settings_gone_back(to, serving) {
        to.entry.settings_hold = Some(at.now);
        let caveat = "Its last change of settings has already gone back, or never arrived, so they \
                      stay as they are. Another `beanpole rollback --settings` goes further";
        return Ok(Outcome { caveat: Some(caveat.into()), held, ..Outcome::of(message) });
    }
    let is_only_settings =
        sides(to).is_some_and(|[(_, live), (_, idle)]| only_upkeep(live, idle).is_none());
    if let Some((label, Some(side))) = earlier(to).into_iter().next()
        && is_only_settings
        && serving.versions.runs(&label)
        && !to.entry.is_held()
    {
        let caveat = caveat(to, Some(&side));
        withdraw_swapped_settings(to, &side);
        let back = Hold { side: Some(side), is_rollback: true, ..Hold::new(label, at.now) };
        return Ok(Outcome { label: None, caveat, ..hold(to, back, message.into()) });
    }
    // The values that an environment saved are not the step before, after a rollback to a release,
    // or on a side of a pair that was idle through a change.
    let has_jumped = to.entry.hold.as_ref().is_some_and(|hold| hold.back_to.is_some());
    let saved = serving.settings.undo.last().and_then(|undo| undo.id.as_ref());
    match earlier_settings(to) {
        Some((number, id)) if has_jumped || (to.members.len() > 1 && saved != Some(&id)) => {
            return to_settings_of(at, to, number, id, message);
        }
        None if has_jumped => return Err(Refusal::NoEarlierSettings),
        _ => {}
    }
    let op = serving.rollout.operation();
    let sending = op.and_then(|op| op.settings()).map(|update| update.rollout.clone());
    if sending.is_none() && serving.settings.undo.is_empty() {
        return Err(Refusal::NoEarlierSettings);
    }
    // One that is going back already needs no second rollback.
    if !sending.as_ref().is_some_and(|sending| sending.reverts) {
        let leaving = sending.map(|sending| sending.desired).or(serving.settings.id.clone());
        if let Some(id) = leaving {
            withdraw_settings(to, &id);
        }
        let step = StepBack::Settings { cause: "an operator's request".into(), is_asked: true };
        if let Some(serving) = to.serving_mut() {
            serving.rollout.owe(step, Baseline::Healthy);
        }
    }
    to.records().for_each(|record| record.rollout.forget_rebuffs());
    if let Some(hold) = &mut to.entry.hold {
        hold.settings = HeldSettings::Current;
    }
    to.entry.settings_hold = Some(at.now);
    Ok(Outcome { held, ..Outcome::of(message) })
}

/// The newest good release before the one that is held whose settings are others, and may go again.
fn earlier_settings(subject: &Subject) -> Option<(u32, Digest)> {
    let Subject { entry, members } = subject;
    let current = subject.serving()?.settings.id.as_ref()?;
    let before = entry.hold.as_ref().and_then(|hold| hold.back_to).unwrap_or(u32::MAX);
    let earlier = entry.releases.with_values().filter(|it| it.was_good() && it.number < before);
    let mut settings = earlier.filter_map(|it| Some((it.number, it.parts.settings.clone()?)));
    settings.find(|(_, id)| {
        id != current && members.iter().all(|(_, record)| record.settings.failure_of(id).is_none())
    })
}

/// Holds the entry on the version that it has, with the settings of an earlier release.
fn to_settings_of(
    at: &Setting,
    to: &mut Subject,
    number: u32,
    id: Digest,
    message: &str,
) -> Result<Outcome, Refusal> {
    let running = to.serving().and_then(|record| record.versions.running.clone());
    let (left, held) = to.entry.hold.take().map_or((vec![], None), |it| (it.left, Some(it.label)));
    let label = held.or(running).ok_or(Refusal::NothingRuns)?;
    make_way_for_settings(to, &id);
    let back = Hold {
        settings: HeldSettings::Saved(id),
        back_to: Some(number),
        left,
        is_rollback: true,
        ..Hold::new(label, at.now)
    };
    Ok(hold(to, back, message.into()))
}

/// Whether the last change of settings failed and users no longer have it, without anyone asking.
fn have_settings_gone_back(subject: &Subject, serving: &EnvRecord) -> bool {
    let Subject { entry, members } = subject;
    let is_asked =
        entry.settings_hold.is_some() || entry.hold.as_ref().is_some_and(|it| it.is_rollback);
    let is_changing = serving.rollout.owes_settings()
        || serving.rollout.operation().is_some_and(|op| op.settings().is_some());
    let has_failed = |record: &EnvRecord| {
        let failure = record.settings.failure.as_ref();
        failure
            .is_some_and(|it| !it.is_withdrawn && serving.settings.id.as_ref() != Some(&it.desired))
    };
    let holds_them = serving.settings.failure.as_ref().is_some_and(|failure| failure.applied);
    !is_asked && !is_changing && !holds_them && members.iter().any(|(_, record)| has_failed(record))
}

/// Brings an earlier release back whole, or says which part cannot come back.
pub fn to_release(at: &Setting, to: &mut Subject, number: u32) -> Result<Outcome, Refusal> {
    let releases = &to.entry.releases;
    let parts = releases.get(number).ok_or(Refusal::NoRelease(number))?.parts.clone();
    let not_whole = |why: String| Refusal::NotWhole(number, why);
    let label = parts.version.clone().ok_or_else(|| not_whole("it had no version".into()))?;
    if at.is_rejected(&label) {
        return Err(Refusal::Rejected(label));
    }
    if !at.can_deploy(&label)? {
        let why = format!("its version {label} is gone: `beanpole restore` it, or choose another");
        return Err(not_whole(why));
    }
    let id = parts.settings.clone().filter(|id| {
        releases.with_values().any(|release| release.parts.settings.as_ref() == Some(id))
    });
    let Some(id) = id else {
        let why = format!(
            "its settings are not on record. `beanpole deploy` can bring {label} back alone"
        );
        return Err(not_whole(why));
    };
    let now = releases.serving().map(|release| release.parts.clone()).unwrap_or_default();
    let (platform, caveat) = platform_of(at, &to.entry, &parts, &now).map_err(not_whole)?;
    let pending = releases.pending().map(|release| release.parts.clone()).unwrap_or_default();
    let later = releases.newest_first().take_while(|release| release.number > number);
    let left = later.filter_map(|release| release.parts.version.clone());
    let left = Vec::from_iter(left.filter(|left| *left != label));
    withdraw_version(to, &label);
    if let Some(coming) = pending.version.filter(|coming| *coming != label) {
        withdraw(to, Part::Version(coming));
    }
    make_way_for_settings(to, &id);
    if let Some(platform) = &platform {
        for newer in now.platform.into_iter().chain(pending.platform) {
            if platform.precedes(&newer) {
                withdraw(to, Part::Platform(newer));
            }
        }
        to.records().for_each(|record| record.evidence.forget(&Part::Platform(platform.clone())));
    }
    let message = format!(
        "An operator asked to roll back to release {number}, and holds it until `beanpole resume`"
    );
    let back = Hold {
        settings: HeldSettings::Saved(id),
        platform,
        back_to: Some(number),
        left,
        is_rollback: true,
        ..Hold::new(label, at.now)
    };
    let held = Some((format!("release {number}"), Followed::Release(at.now)));
    Ok(Outcome { caveat, held, ..hold(to, back, message) })
}

/// The platform version that a release is to come back with, or why it stays as it is.
fn platform_of(
    at: &Setting,
    record: &EntryRecord,
    then: &Parts,
    now: &Parts,
) -> Result<(Option<model::PlatformArn>, Option<String>), String> {
    let is_managed = at.entry.is_some_and(|entry| entry.platform.is_some());
    let manages_branch = record.pair.manages_branch(at.entry);
    match then.platform.as_ref().zip(now.platform.as_ref()) {
        Some((then, now)) if !then.shares_branch(now) && manages_branch => {
            Ok((Some(then.clone()), Some(format!("Users go back to {}", then.branch()))))
        }
        Some((then, now))
            if !then.shares_branch(now) && at.entry.is_some_and(|it| it.pair.is_some()) =>
        {
            Err(format!(
                "it ran on {}: give the entry `branch: {}`, so that its sides may move",
                then.branch(),
                now.branch()
            ))
        }
        Some((then, now)) if then != now && !is_managed => {
            let now = now.version();
            let then = then.version();
            Ok((
                None,
                Some(format!(
                    "Its platform stays {now}, and was {then}: the entry has no `platform`"
                )),
            ))
        }
        Some((then, now)) if !then.shares_branch(now) => {
            Err("its platform is of another branch, to which a lone environment cannot move".into())
        }
        _ if is_managed => Ok((then.platform.clone(), None)),
        _ => Ok((None, None)),
    }
}
