//! The restart that an operator, or the rotation of a secret, asks for.

use crate::{
    model::{Entry, EntryRecord, Restart, Rotations},
    plan::{
        env::EnvPlanner, gates, health::HealthAssessment, input::PlanInput, target::chain,
        wait::Wait,
    },
};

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
    input: &PlanInput,
    entry: &Entry,
    record: &mut EntryRecord,
    members: &[EnvPlanner],
    serving: usize,
    waits: &mut Vec<Wait>,
) -> Option<Restart> {
    record.rotations.take_if(|_| !entry.restart_on_rotation);
    let rotations = record.rotations.as_mut()?;
    let restart = rotations.restart();
    let EnvPlanner { cx, record: here, .. } = &members[serving];
    if !here.upkeep.lacks(&restart) || cx.living().is_none() {
        if record.pair.swap.is_none() && here.rollout.is_at_rest() {
            rotations.secrets.clear();
        }
        // An idle side takes it before it goes live again.
        return Some(restart);
    }
    if has_failed(members, &restart) {
        return None;
    }
    let ours = Vec::from_iter(members.iter().map(|member| member.cx.name));
    let secrets = Vec::from_iter(restart.secrets.iter().map(AsRef::as_ref));
    // A new value may be the fix, so it goes at once to where the last one did harm.
    let failed = || members.iter().filter(|member| member.record.upkeep.failed_restart.is_some());
    let until = rotations.end(here.upkeep.refreshed);
    let wait = if input.now < until {
        Some(Wait::Rotating { until })
    } else if failed().any(|member| member.health().is_harmed()) {
        None
    } else {
        let stopped = gates::upkeep_stopped(input, &ours, RESTART, &secrets);
        stopped.filter(|_| failed().next().is_none()).or_else(|| after(input, entry, rotations))
    };
    let is_clear = wait.is_none();
    waits.extend(wait);
    is_clear.then_some(restart)
}

const RESTART: &str = "the restart for a rotated secret";

fn has_failed(members: &[EnvPlanner], restart: &Restart) -> bool {
    let mut failed =
        members.iter().filter_map(|member| member.record.upkeep.failed_restart.as_ref());
    failed.any(|failed| (failed.since, failed.is_asked) == (restart.since, restart.is_asked))
}

/// Keeps a restart back while an earlier entry has yet to pass its own, or was harmed by it.
fn after(input: &PlanInput, entry: &Entry, ours: &Rotations) -> Option<Wait> {
    let earlier = chain(input.manifest.ok()??, entry).map(|(name, _)| name);
    earlier.chain(entry.source.promoted_from()).find_map(|name| {
        let rotations = input.records.entry(name).value.rotations?;
        let (env, record) = input.site(name)?;
        if record.upkeep.failed_restart.as_ref().is_some_and(|it| !it.is_asked) {
            return Some(Wait::UpkeepStopped { change: RESTART.into(), by: env.name.clone() });
        }
        // Any change may have brought it the new value, so it is its health that counts.
        let has_passed = record.rollout.is_at_rest()
            && !input.is_mid_swap(name, env)
            && HealthAssessment::of(Some(env), record).is_healthy();
        let is_trying = rotations.last >= ours.first && !has_passed;
        (is_trying || record.upkeep.lacks(&rotations.restart()))
            .then(|| Wait::After { earlier: name.clone() })
    })
}
