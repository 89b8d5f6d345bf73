//! Making a pair's idle side ready to go live.

use super::{
    Lack, OBSTACLE,
    branch::{self, Clearance},
    launch, maintain, mirror, sides, swap,
};
use crate::{
    model::{Digest, Finding, Part, Restart, SettingsSync, Task},
    plan::{
        choose::{self, Aim, SettingsAim},
        converge,
        entry::EntryPlanner,
        env::EnvPlanner,
        evidence::{against_platform, against_version},
        gates::{self, Pass},
        input::Result,
        judge::checks,
        settings::desired_digest,
        wait::Wait,
    },
};

/// Takes the idle side a step towards what is asked, and swaps once nothing is left to send. Returns
/// what keeps that swap back.
pub fn prepare<'a>(
    pair: &mut EntryPlanner<'a>,
    live: &mut EnvPlanner<'a>,
    idle: &mut EnvPlanner<'a>,
    mut lack: Lack,
) -> Result<Option<Wait>> {
    let settings = settings_aim(pair, live, idle, &lack)?;
    if settings == SettingsAim::LikeLive && pair.record.hold.is_none() {
        // The settings that are asked for stay behind, and so does a version that waits for them.
        lack.request.settings.clone_from(&pair.record.served.settings);
        if !may_version_go_ahead(live, idle, &lack) && !gates::overtakes_settings(pair, idle)? {
            if let (Some(version), None) = (&lack.version, &lack.task) {
                maintain(pair, idle)?;
                return Ok(Some(Wait::BehindSettings { label: version.label.clone() }));
            }
            lack.request.version.clone_from(&pair.record.served.version);
            lack.version = None;
            lack.is_of_version = false;
        }
    }
    if pair.record.pair.aim.replace(lack.request.clone()).as_ref() != Some(&lack.request) {
        pair.record.pair.failed = false;
        // A version that runs well before users gets one more try on the idle side for each request.
        let running = live.record.good_versions().find(|good| live.record.versions.runs(good));
        if let Some(label) =
            running.filter(|it| idle.record.evidence.of_version(it) == Some(Finding::Failed))
        {
            idle.record.evidence.note(Part::Version(label.clone()), Finding::Retried);
        }
    }
    match branch::clear(pair, live, idle, &lack)? {
        Clearance::Given => {}
        Clearance::Obstacle(wait) => return maintain(pair, idle).map(|_| Some(wait)),
        Clearance::Ended(wait) => {
            pair.out.waits.push(wait);
            return Ok(None);
        }
    }
    let passes = passes(pair, live, &lack);
    if matches!(settings, SettingsAim::Saved(_)) {
        carry_changes_by_hand(pair, live, idle)?;
    }
    if !arrives(pair, live, idle, &lack, &settings, &passes)? {
        return Ok(Some(Wait::IdleNotReady { side: idle.cx.name.clone() }));
    }
    let is_going_back =
        pair.record.hold.as_ref().is_some_and(|hold| hold.is_rollback || hold.side.is_some());
    let lost = sides::lost_by_a_swap(&live.record, &idle.record);
    let is_given_up = is_going_back || live.record.settings.is_reloading();
    if !lost.is_empty() && !is_given_up && settings != SettingsAim::LikeLive {
        return Ok(Some(Wait::SwapWouldLose { options: lost }));
    }
    if let Some(wait) = launch::left_out(live, idle)? {
        return Ok(Some(wait));
    }
    let unproven = unproven(pair, live, idle).or_else(|| unchecked(pair, idle));
    if unproven.is_none() {
        swap::go_forward(pair, live, idle, &lack, &passes)?;
    }
    Ok(unproven)
}

/// Copies the live side's overrides and drift to the idle side, before that takes the settings of a
/// hold. A lone environment keeps them too.
fn carry_changes_by_hand<'a>(
    pair: &mut EntryPlanner<'a>,
    live: &EnvPlanner<'a>,
    idle: &mut EnvPlanner<'a>,
) -> Result<()> {
    let has_begun =
        pair.record.hold.as_ref().is_some_and(|hold| idle.record.health.changed >= hold.at);
    let would_lose = !sides::lost_by_a_swap(&live.record, &idle.record).is_empty();
    if would_lose && !has_begun && converge::is_free(idle) {
        pair.drive(idle, &Aim { live: Some(live), ..Aim::of(SettingsAim::LikeLive) })?;
    }
    Ok(())
}

/// The settings that the idle side is to have. They are the live side's whenever the release that is
/// asked for has no others that can go now, so that no older or failed ones come back with it.
fn settings_aim(
    pair: &EntryPlanner,
    live: &EnvPlanner,
    idle: &EnvPlanner,
    lack: &Lack,
) -> Result<SettingsAim> {
    if let Some(hold) = &pair.record.hold {
        let current = if hold.side.is_some() { SettingsAim::Leave } else { SettingsAim::LikeLive };
        return Ok(choose::held_settings(hold, idle).unwrap_or(current));
    }
    if lack.are_settings_kept {
        return Ok(SettingsAim::LikeLive);
    }
    let Some(digest) = &lack.request.settings else { return Ok(SettingsAim::Files) };
    let is_restart = matches!(lack.task, Some(Task::Restart(_)));
    let goes_alone = if live.bars_settings(digest) {
        true
    } else if lack.task.as_ref().is_some_and(Task::is_a_move) {
        false
    } else if lack.is_of_version && lack.is_of_settings && gates::overtakes_settings(pair, idle)? {
        is_stuck(idle, digest) || !choose::template_waits(pair, idle, live)?.is_empty()
    } else if is_stuck(idle, digest) {
        lack.task.is_some() || may_version_go_ahead(live, idle, lack)
    } else if is_restart && lack.settings != SettingsSync::Met {
        let waits = choose::template_waits(pair, idle, live)?;
        waits.iter().any(|wait| {
            matches!(wait, Wait::After { .. } | Wait::Soaking { .. } | Wait::Firing { .. })
        })
    } else {
        false
    };
    Ok(if goes_alone { SettingsAim::LikeLive } else { SettingsAim::Files })
}

/// Whether the settings with this digest were last found to be stuck on a side.
fn is_stuck(side: &EnvPlanner, digest: &Digest) -> bool {
    side.record.settings.behind.as_ref().is_some_and(|(stuck, _)| stuck == digest)
}

/// Whether a new version came after the desired settings got stuck, and so need not wait for them.
fn may_version_go_ahead(live: &EnvPlanner, idle: &EnvPlanner, lack: &Lack) -> bool {
    let (Some(version), true) = (&lack.version, lack.is_of_version) else { return false };
    // Either side may be the one where they got stuck, since a restart can swap the two meanwhile.
    let stuck =
        Vec::from_iter([live, idle].iter().filter_map(|it| it.record.settings.behind.as_ref()));
    let was_waiting = stuck.iter().any(|(_, waiting)| waiting.as_ref() == Some(&version.label));
    !was_waiting
        && (idle.record.settings.behind.is_some() || live.record.settings.failure.is_some())
}

/// An operator's restart passes the gates, if the swap brings nothing that the live side lacks.
fn passes(pair: &EntryPlanner, live: &EnvPlanner, lack: &Lack) -> Vec<Pass> {
    let mut platform = pair.upkeep.platform.iter().zip(live.cx.env);
    let is_only_a_restart =
        matches!(lack.task, Some(Task::Restart(Restart { is_asked: true, .. })))
            && !lack.is_of_version
            && !lack.is_of_settings
            && lack.settings == SettingsSync::Met
            && !platform.any(|(platform, env)| platform.is_lacked_by(env));
    Vec::from_iter(is_only_a_restart.then_some(Pass::Restart))
}

/// Takes the idle side one step, and returns whether it has all that it is to go live with.
fn arrives<'a>(
    pair: &mut EntryPlanner<'a>,
    live: &EnvPlanner<'a>,
    idle: &mut EnvPlanner<'a>,
    lack: &Lack,
    settings: &SettingsAim,
    passes: &[Pass],
) -> Result<bool> {
    if !converge::is_free(idle) {
        return Ok(false);
    }
    let mut aim = Aim::of(settings.clone());
    aim.live = Some(live);
    aim.passes = passes.into();
    aim.upkeep = pair.upkeep.clone();
    let basis =
        (*settings == SettingsAim::LikeLive).then(|| basis_of_copy(live, idle)).transpose()?;
    if basis.is_some() && pair.record.pair.alike == basis {
        aim.settings = SettingsAim::Leave;
    }
    let mut is_barred = false;
    let version = if lack.is_of_version { lack.version.clone() } else { mirror(live) };
    if let Some(version) = version {
        if let Some(wait) = against_version(pair, &idle.record, &version.label) {
            idle.out.waits.push(wait);
            is_barred = true;
            // The idle side must not take another version to the new branch.
            aim.upkeep.platform.take_if(|to| !idle.cx.is_on(to.arn.branch()));
        } else if choose::lacks_version(idle, &version.label) {
            aim.version = Some((version, choose::purpose(pair)));
        }
    }
    let has_settings = pair.drive(idle, &aim)?.settings == Some(SettingsSync::Met);
    pair.record.pair.alike = basis.filter(|_| has_settings);
    Ok(has_settings
        && !is_barred
        && aim.version.is_none()
        && idle.out.task.is_none()
        && idle.record.rollout.is_at_rest())
}

/// A digest of all that a copy of the live side's settings depends on. The files say which are ours.
fn basis_of_copy(live: &EnvPlanner, idle: &EnvPlanner) -> Result<Digest> {
    let updated =
        [live, idle].into_iter().filter_map(|side| side.cx.env).map(|env| env.updated.to_string());
    let desired = desired_digest(live.cx)?.unwrap_or_default();
    Ok(live.cx.input.app.salt.digest(updated.chain([desired.as_ref().to_owned()])))
}

/// Why a side that is prepared may not go live yet. An operator's hold needs only one look.
fn unproven(pair: &EntryPlanner, live: &EnvPlanner, idle: &EnvPlanner) -> Option<Wait> {
    let is_held = pair.record.hold.is_some();
    if let Some(arn) = idle.cx.platform()
        && let Some(wait) = against_platform(&idle.record, &arn)
        && live.cx.platform().as_ref() != Some(&arn)
        && !is_held
    {
        return Some(wait);
    }
    // A side that could not follow would take users off the platform version that they have.
    if let Some(arn) = live.cx.platform()
        && let Some(wait @ Wait::PlatformFailed { .. }) = against_platform(&idle.record, &arn)
        && against_platform(&live.record, &arn).is_none()
        && idle.cx.platform().is_some_and(|own| own.precedes(&arn))
        && !is_held
    {
        return Some(wait);
    }
    let now = pair.input.now;
    let health = &idle.record.health;
    // A side that has been reported as unhealthy gets no fresh grace.
    if health.is_in_grace() && !pair.record.reported.has(OBSTACLE) {
        return Some(Wait::Watching { until: health.watch_end(now) });
    }
    let changed = idle.record.versions.since.max(health.spells.ended);
    match idle.health().proven_at(changed, pair.entry.health.watch) {
        Some(until) if now < until && !is_held => Some(Wait::Watching { until }),
        Some(_) => None,
        None => Some(Wait::IdleUnhealthy { side: idle.cx.name.clone() }),
    }
}

/// Keeps a side that is ready from going live until it has passed the entry's checks.
fn unchecked(pair: &EntryPlanner, idle: &mut EnvPlanner) -> Option<Wait> {
    let is_rollback = pair.record.hold.as_ref().is_some_and(|hold| hold.is_rollback);
    if is_rollback
        || idle.record.checks.have_all_passed()
        || !checks::is_new_to_users(idle.cx, &idle.record)
    {
        return None;
    }
    idle.record.checks.is_owed = true;
    Some(Wait::IdleNotReady { side: idle.cx.name.clone() })
}
