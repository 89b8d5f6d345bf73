//! Blue/green: a change goes to the idle side, and the CNAMEs swap once it is proven there.

mod sides;
mod swap;

pub use sides::lead;
pub use swap::record_swap_answer;

use self::{
    sides::{differing, has_its_settings, mirror, settings_cause},
    swap::{swap_back, swap_forward, swap_wait, sync_swap},
};
use super::{
    authors,
    entry::EntryPlanner,
    env::EnvPlanner,
    gates,
    input::{Goal, Reach, Result, UpkeepGoal},
    messages::{describe_task, refusal},
    settings::desired_digest,
    wait::Wait,
};
use crate::model::{DesiredVersion, EntryRecord, Served, SettingsSync, Task};

/// The topic of the alert for what keeps a swap from being sent.
const OBSTACLE: &str = "pair";

/// Takes the next step for both sides of a pair, and for its swap.
pub fn plan_pair<'a>(
    pair: &mut EntryPlanner,
    [blue, green]: [&mut EnvPlanner<'a>; 2],
) -> Result<()> {
    let (live, idle) = if green.cx.is_live() { (green, blue) } else { (blue, green) };
    sync_swap(pair, live, idle)?;
    if let Some(wait) = gates::suspension(pair.input, pair.entry, &pair.record) {
        // A side's alert of a failure says why it is not rolled back.
        for side in [&mut *live, &mut *idle].into_iter().filter(|it| it.record.rollout.owes()) {
            side.out.waits.push(wait.clone());
        }
        pair.out.waits.push(wait);
    } else if gates::standstill(pair.input, &pair.record) {
        if !pair.record.pair.is_swapping() && !swap_back(pair, live, idle) {
            for side in [&mut *live, &mut *idle] {
                side.pursue(pair.goal(None, Reach::Rollback))?;
            }
        }
    } else if !pair.record.pair.is_swapping() {
        let obstacle =
            if live.cx.is_live() { serve(pair, live, idle)? } else { launch(pair, [live, idle])? };
        pair.out.notices.extend(pair.record.reported.news(OBSTACLE, refusal(obstacle.as_ref())));
        pair.out.waits.extend(obstacle);
    }
    let EntryRecord { pair: state, reported, .. } = &mut pair.record;
    if state.swap.is_none() && !pair.out.waits.iter().any(Wait::is_rebuff) {
        state.rebuffs = None;
    }
    let stuck = gates::never_ready(state.rebuffs);
    pair.out.notices.extend(reported.news("not ready", refusal(stuck.as_ref())));
    pair.record.pair.idle_changed |= idle.record.rollout.is_in_flight();
    pair.out.waits.extend(pair.record.pair.swap.as_ref().map(|swap| swap_wait(swap, live)));
    Ok(())
}

/// Launches the side that takes the prefix. The other follows once that one is live.
fn launch<'a>(
    pair: &EntryPlanner,
    [blue, green]: [&mut EnvPlanner<'a>; 2],
) -> Result<Option<Wait>> {
    let (version, prefix) = (pair.record.version_to_run(), pair.entry.cname_prefix.as_deref());
    if blue.record.rollout.is_in_flight() || green.record.rollout.is_in_flight() {
        return Ok(None);
    }
    let may_launch = |side: &EnvPlanner| {
        side.is_missing() && pair.entry.create && !side.record.identity.launched
    };
    let side = match (blue.is_missing(), green.is_missing()) {
        (true, true) => blue,
        _ if may_launch(blue) => blue,
        _ if may_launch(green) => green,
        _ => return Ok(Some(Wait::NoLiveSide { prefix: prefix.unwrap_or_default().into() })),
    };
    side.pursue(pair.goal(version.as_ref(), Reach::Launch(prefix))).map(|_| None)
}

/// Brings the desired state to whichever side is live. Returns what keeps a swap from being sent.
fn serve(
    pair: &mut EntryPlanner,
    live: &mut EnvPlanner,
    idle: &mut EnvPlanner,
) -> Result<Option<Wait>> {
    if swap_back(pair, live, idle) {
        return Ok(None);
    }
    let Some(settings) = maintain(pair, live, live.record.versions.met.clone())? else {
        return Ok(None);
    };
    // A hold asks for no settings, so they are looked at afresh when it ends.
    let is_held = pair.record.hold.is_some();
    let digest = if is_held { None } else { desired_digest(live.cx)? };
    if !is_held && digest.is_none() {
        return maintain(pair, idle, None).map(|_| None);
    }
    let UpkeepGoal { platform, restart } = &pair.upkeep;
    let (platform, restart) =
        (platform.as_ref().map(|it| it.arn.clone()), restart.as_ref().map(|it| it.since));
    let aim = Served { version: pair.record.version_to_run(), settings: digest, platform, restart };
    let task = lacking(pair, &aim, live);
    let release = new_version(pair, &aim, [live, idle]);
    if idle.is_missing() {
        let sound = mirror(live).filter(|same| !live.record.versions.bad.contains(&same.label));
        idle.pursue(pair.goal(release.clone().or(sound).as_ref(), Reach::Launch(None)))?;
    }
    let will_do = live_will_do(&pair.record, &aim, release.as_ref(), live, settings);
    if task.is_none() && will_do {
        live.record.versions.met = release.or(live.record.versions.met.take());
        let state = &mut pair.record.pair;
        (state.served, state.aim, state.failed) = (Some(aim), None, false);
        idle.out.waits.push(Wait::Idle);
        return maintain(pair, idle, None).map(|_| None);
    }
    // Upkeep leaves the way back alone until the last swap has its verdict.
    if will_do && pair.record.pair.swap.is_some() {
        return maintain(pair, idle, None).map(|_| None);
    }
    // An operator's restart passes the gates, if the swap brings nothing that the live side lacks.
    let mut platform = pair.upkeep.platform.iter().zip(live.cx.env);
    if pair.record.restart.is_some()
        && will_do
        && settings == SettingsSync::Met
        && !platform.any(|(platform, env)| platform.is_lacked_by(env))
    {
        pair.shut.clear();
    }
    if pair.record.pair.aim.replace(aim.clone()).as_ref() != Some(&aim) {
        (pair.record.pair.failed, idle.record.versions.met) = (false, None);
    }
    if !prepare(pair, release.clone().or_else(|| mirror(live)).as_ref(), live, idle)? {
        return Ok(Some(Wait::IdleNotReady { side: idle.cx.name.clone() }));
    }
    let unproven = unproven(pair, live, idle);
    if unproven.is_none() {
        let prepared = idle.record.origin.as_ref().filter(|_| pair.record.pair.idle_changed);
        let (cause, author) = match &release {
            Some(release) => {
                (release.cause(), authors::of_version(idle.cx, &idle.record, release)?)
            }
            None => (
                task.as_ref().map_or_else(|| settings_cause(idle, live), describe_task),
                prepared.map(|origin| origin.author.clone()),
            ),
        };
        let origin = authors::sequel(idle.cx, prepared, author);
        swap_forward(pair, live, idle, aim, (cause, origin));
    }
    Ok(unproven)
}

/// Gives a side that is not being prepared its rollback and, unless held, its repairs.
/// Returns where its settings stand, if it is free.
fn maintain(
    pair: &EntryPlanner,
    side: &mut EnvPlanner,
    keep: Option<DesiredVersion>,
) -> Result<Option<SettingsSync>> {
    side.record.versions.redo = false;
    let reach = if pair.record.hold.is_some() { Reach::Rollback } else { Reach::Repairs };
    let settings =
        side.pursue(pair.goal(pair.record.desired.as_ref().and(keep.as_ref()), reach))?;
    Ok(if side.record.rollout.is_in_flight() { None } else { settings })
}

/// The version to leave the live side for. One that has been served, or has failed, is no reason to.
fn new_version(
    pair: &mut EntryPlanner,
    aim: &Served,
    sides: [&EnvPlanner; 2],
) -> Option<DesiredVersion> {
    let desired = aim.version.as_ref()?;
    if sides.iter().any(|side| side.record.versions.bad.contains(&desired.label)) {
        pair.out.waits.push(Wait::VersionFailed { label: desired.label.clone() });
        return None;
    }
    (!pair.record.has_met(desired, None)).then(|| desired.clone())
}

/// The upkeep to leave the live side for. What has been served is no reason to.
fn lacking(pair: &EntryPlanner, aim: &Served, live: &EnvPlanner) -> Option<Task> {
    let (mut goal, served) = (pair.upkeep.clone(), pair.record.pair.served.as_ref());
    goal.platform.take_if(|_| served.is_some_and(|it| it.platform == aim.platform));
    goal.restart.take_if(|_| served.is_some_and(|it| it.restart == aim.restart));
    goal.next(live.cx.env?, &live.record)
}

fn live_will_do(
    record: &EntryRecord,
    aim: &Served,
    new: Option<&DesiredVersion>,
    live: &EnvPlanner,
    settings: SettingsSync,
) -> bool {
    let is_asked_for =
        record.hold.iter().flat_map(|hold| &hold.side).all(|side| side == live.cx.name);
    let was_served = record.pair.served.as_ref().is_some_and(|old| old.settings == aim.settings);
    new.is_none_or(|new| live.record.versions.runs(&new.label) && is_asked_for)
        && (settings == SettingsSync::Met || was_served)
}

/// Takes the idle side a step towards the desired state, and returns whether it has arrived.
fn prepare(
    pair: &EntryPlanner,
    version: Option<&DesiredVersion>,
    live: &EnvPlanner,
    idle: &mut EnvPlanner,
) -> Result<bool> {
    // Under a hold the idle side takes only settings that the live side has already.
    let frozen = match &pair.record.hold {
        Some(hold) => {
            hold.side.is_some() || !has_its_settings(pair.goal(None, Reach::Repairs), live)?
        }
        None => false,
    };
    let goal = pair.goal(version, if frozen { Reach::Version } else { Reach::All });
    let settings = idle.pursue(Goal { upkeep: Some(&pair.upkeep), ..goal })?;
    // Stuck settings do not keep a later release back, if the swap would change no setting.
    let passable = version.map(|version| &version.label) != live.record.versions.running.as_ref()
        && differing(&idle.record, &live.record).is_empty();
    let record = &idle.record;
    Ok((settings == Some(SettingsSync::Met) || (settings == Some(SettingsSync::Stuck) && passable))
        && record.rollout.is_at_rest()
        && idle.out.task.is_none()
        && version.is_none_or(|v| !record.lacks(v) && !record.versions.bad.contains(&v.label)))
}

/// Why a side that is prepared may not go live yet. An operator's hold needs only one look.
fn unproven(pair: &EntryPlanner, live: &EnvPlanner, idle: &EnvPlanner) -> Option<Wait> {
    let [ours, theirs] = [idle, live].map(|side| side.cx.env.and_then(|env| env.platform_arn()));
    if let Some(arn) =
        ours.filter(|arn| idle.record.upkeep.failed.contains(arn) && Some(arn) != theirs.as_ref())
        && pair.record.hold.is_none()
    {
        return Some(Wait::PlatformFailed { version: arn.version().into() });
    }
    let (health, watch) = (&idle.record.health, pair.entry.health.watch);
    // A side that has been reported as unhealthy gets no fresh grace.
    if health.is_in_grace() && !pair.record.reported.has(OBSTACLE) {
        return Some(Wait::Watching { until: health.watch_end(pair.input.now) });
    }
    match idle.health().proven_at(idle.record.versions.since.max(health.spells.ended), watch) {
        Some(until) if idle.record.versions.mixed.is_empty() => (pair.record.hold.is_none()
            && pair.input.now < until)
            .then_some(Wait::Watching { until }),
        _ => Some(Wait::IdleUnhealthy { side: idle.cx.name.clone() }),
    }
}
