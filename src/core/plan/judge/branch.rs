//! The verdict on an idle side's move to another branch. Its steps are judged together, and none is
//! taken back: the side has no users, and no way back in place is known.

use crate::{
    model::{
        Change, EnvRecord, Finding, MoveEnd, Operation, Order, Part, Phase, RolloutEvent, Task,
    },
    plan::input::EnvInput,
};

/// Whether it holds only some parts of a move. Its health then says nothing of the release.
pub fn is_half_way(cx: EnvInput, record: &EnvRecord) -> bool {
    record.upkeep.moving.iter().filter(|it| it.end.is_none() && cx.is_idle()).any(|moving| {
        !cx.is_on(moving.to.branch())
            || moving.label.iter().any(|label| !record.versions.runs(label))
            || moving.has_late_options
    })
}

/// Notes that Beanstalk has refused a call with a move in it. It may only mind the version beside it.
pub fn note_refusal(record: &mut EnvRecord, op: &Operation) {
    match record.upkeep.open_move() {
        Some(moving) if op.along.is_some() => moving.order = Order::PlatformFirst,
        Some(moving) => moving.end = Some(MoveEnd::Refused),
        None => {}
    }
}

/// Ends an operation that failed, if the move can go on: the version that it carried to the new branch
/// is one that it is to replace.
pub fn reorder(record: &mut EnvRecord, op: &Operation, why: &str) -> Option<Vec<RolloutEvent>> {
    let running = record.versions.running.clone();
    let moving = record.upkeep.open_move()?;
    let is_old = moving.label.is_some() && moving.label != running;
    if !op.change.task().is_some_and(Task::is_a_move) || !is_old {
        return None;
    }
    moving.order = Order::VersionFirst;
    let events = record.rollout.fail(why).into_iter();
    Some(events.map(|(change, _)| (change, Phase::Reordered(why.into()))).collect())
}

/// Fails the move if one of its steps, or their watch, has just failed.
pub fn note_failure(cx: EnvInput, record: &mut EnvRecord, events: &[RolloutEvent]) {
    if !cx.is_idle() || record.upkeep.open_move().is_none() {
        return;
    }
    let is_half_way = is_half_way(cx, record);
    let has_failed = events.iter().any(|(change, phase)| {
        // Settings that fail on their way are at fault by themselves, as they are anywhere.
        let is_apart = is_half_way && matches!(change, Change::Settings(_));
        matches!(phase, Phase::Failed(_) | Phase::Unproven(_) | Phase::Overdue) && !is_apart
    });
    let Some(moving) = record.upkeep.open_move().filter(|_| has_failed) else { return };
    moving.end = Some(MoveEnd::Failed);
    let to = moving.to.clone();
    record.rollout.give_up(|_| true);
    // A side that could not follow its users says nothing against their branch.

    let is_asked = cx.entry.is_some_and(|entry| entry.branch.as_deref() == Some(to.branch()));
    if is_asked && cx.users_branch_unless(&to).is_some() {
        record.evidence.note(Part::Platform(to), Finding::Failed);
    } else {
        record.evidence.forget(&Part::Platform(to));
    }
}
