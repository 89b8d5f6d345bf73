//! The restart that an operator, or the rotation of a secret, asks for.

use jiff::SignedDuration;

use crate::{
    model::{Alert, EVERY_TICK, EntryRecord, Kind, Notice, Restart, Subject, list},
    plan::{
        entry::{EntryPlanner, serving},
        env::EnvPlanner,
        gates::{self, Brings},
        input::Result,
        wait::{Wait, distinct},
    },
};

/// How long a rotated secret may be kept back before a person is told, and how soon a gate must open
/// by itself for that to be needless.
const LATE: SignedDuration = SignedDuration::from_hours(1);
const SOON: SignedDuration = SignedDuration::from_hours(24);

const LATE_SECRET: &str = "late secret";

/// An operator's, until the environment that serves the entry has had it or it has failed.
pub fn asked(record: &mut EntryRecord, members: &[EnvPlanner], serving: usize) -> Option<Restart> {
    let restart = Restart { since: record.restart?, is_asked: true, secrets: Vec::new() };
    let serving = &members[serving];
    if !serving.record.upkeep.lacks(&restart)
        || has_failed(members, &restart)
        || serving.cx.living().is_none()
    {
        record.restart = None;
    }
    record.restart.map(|_| restart)
}

/// That for the latest burst of rotations, unless it must wait for something, which is added to `waits`.
pub fn rotation(
    entry: &mut EntryPlanner,
    members: &[EnvPlanner],
    serving: usize,
    waits: &mut Vec<Wait>,
) -> Result<Option<Restart>> {
    let record = &mut entry.record;
    if !entry.entry.restart_on_rotation {
        record.rotations = None;
    }
    let Some(rotations) = record.rotations.as_mut() else { return Ok(None) };
    let restart = rotations.restart();
    let here = &members[serving];
    if !here.record.upkeep.lacks(&restart) || here.cx.living().is_none() {
        if record.pair.is_at_rest() && here.record.rollout.is_at_rest() {
            rotations.secrets.clear();
        }
        // An idle side takes it before it goes live again.
        return Ok(Some(restart));
    }
    if has_failed(members, &restart) {
        return Ok(None);
    }
    let until = rotations.end(here.record.upkeep.refreshed);
    // A new value may be the fix, so it goes at once to where the last one did harm.
    let is_a_fix =
        |it: &EnvPlanner| it.record.upkeep.failed_restart.is_some() && it.health().is_harmed();
    let wait = if entry.input.now < until {
        Some(Wait::Rotating { until })
    } else if members.iter().any(is_a_fix) {
        None
    } else {
        gates::of_candidate(entry, here, Brings { rotation: Some(&restart), ..Brings::default() })?
    };
    let is_clear = wait.is_none();
    waits.extend(wait);
    Ok(is_clear.then_some(restart))
}

fn has_failed(members: &[EnvPlanner], restart: &Restart) -> bool {
    let mut failed =
        members.iter().filter_map(|member| member.record.upkeep.failed_restart.as_ref());
    failed.any(|failed| (failed.since, failed.is_asked) == (restart.since, restart.is_asked))
}

/// Tells a person, once, that users still have the old value of a secret and will keep it.
pub fn note_late_secret(entry: &mut EntryPlanner, members: &[EnvPlanner]) {
    let now = entry.input.now;
    let lacking =
        entry.record.rotations.as_ref().zip(serving(members)).filter(|(rotations, here)| {
            let restart = rotations.restart();
            here.cx.living().is_some()
                && here.record.upkeep.lacks(&restart)
                && !has_failed(members, &restart)
        });
    let Some((rotations, here)) = lacking else {
        return entry.record.reported.forget(|topic| topic == LATE_SECRET);
    };
    let since = rotations.first.max(here.record.upkeep.refreshed);
    let waits = || entry.waits(members);
    let opens_soon =
        |wait: &Wait| wait.opens().is_some_and(|at| EVERY_TICK < at && at < now + SOON);
    let is_moving = !entry.is_at_rest(members);
    if now < since + LATE || is_moving || waits().next().is_none() || waits().any(opens_soon) {
        return;
    }
    let message = format!(
        "A secret was rotated at {:.0}, and it still has the old value: {}",
        rotations.first,
        list(distinct(waits().filter(|wait| **wait != Wait::Idle).cloned().collect()))
    );
    // The alert is published again if users have had a new value since the last one.
    let notice = Notice::new(Kind::ChangeRefused, message).change(Subject::Restart);
    let alert = Alert::new(notice, here.record.upkeep.refreshed);
    entry.out.notices.extend(entry.record.reported.news(LATE_SECRET, Some(alert)));
}
