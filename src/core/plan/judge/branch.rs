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
    record.upkeep.moving.iter().filter(|it| it.end.is_none() && !cx.is_live()).any(|moving| {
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

/// Fails the move if one of its operations has just failed. Settings that do are at fault by themselves,
/// as they are anywhere.
pub fn note_operation(cx: EnvInput, record: &mut EnvRecord, events: &[RolloutEvent]) {
    if !events.iter().any(|(change, _)| matches!(change, Change::Settings(_))) {
        note_verdicts(cx, record, events);
    }
}

/// Fails the move if any of its changes has just failed, or proved nothing.
pub fn note_verdicts(cx: EnvInput, record: &mut EnvRecord, events: &[RolloutEvent]) {
    let is_failure =
        |phase: &Phase| matches!(phase, Phase::Failed(_) | Phase::Unproven(_) | Phase::Overdue);
    let has_failed = cx.is_idle() && events.iter().any(|(_, phase)| is_failure(phase));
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
