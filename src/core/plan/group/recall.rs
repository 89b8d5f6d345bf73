//! Taking a version back from a group that cannot finish it.
//!
//! Each member that took it notes a recall, and withdraws the version as a rollback by hand would.
//! `choose/rejection.rs` then leads it away, and `gate.rs` keeps that in reverse order.

use super::{
    Member, State,
    gate::is_a_dead_end,
    member::{is_held_for, version_of},
    rollout_due, rollout_of, state,
};
use crate::{
    model::{
        Digest, Entry, EntryRecord, EnvName, Finding, GroupRollout, Kind, Label, Notice, Part,
        Reason, Recall, Release, RollbackPolicy, Source, Subject,
    },
    plan::{
        entry::{EntryPlanner, serving},
        env::EnvPlanner,
        input::Result,
        wait::Wait,
    },
};

/// Ends the entry's recall once it is done, and notes one if its group's rollout has failed.
pub fn recall(entry: &mut EntryPlanner, members: &mut [EnvPlanner]) -> Result<()> {
    let bars = |members: &[EnvPlanner], label: &Label| {
        members.iter().any(|side| side.record.evidence.bars_version(label))
    };
    let current =
        serving(members).and_then(|here| version_of(&entry.record, &here.record)).cloned();
    let EntryRecord { recall, hold, .. } = &mut entry.record;
    // `retry` and `deploy` end a withdrawal, and with it the recall.
    recall.take_if(|Recall { label, .. }| {
        let is_coming =
            current.iter().chain(hold.iter().map(|hold| &hold.label)).any(|it| it == label);
        let is_in_use = serving(members).is_some_and(|it| it.record.in_use().any(|it| it == label));
        !bars(members, label) || !(is_in_use || is_coming)
    });
    let Some(group) = &entry.entry.group else { return Ok(()) };
    let Some(rollout) = rollout_of(entry.input, group) else { return Ok(()) };
    let label = to_recall(entry.name, entry.entry, &entry.record, current.as_ref(), rollout);
    let Some(label) = label.cloned() else { return Ok(()) };
    // A member that has failed it takes its own way back first. Only a hold on it is then left to move.
    let has_hold_to_move = is_held_for(&entry.record, rollout)
        && entry.record.recall.is_none()
        && entry.is_at_rest(members);
    let is_due = !bars(members, &label) || has_hold_to_move;
    if is_due && state(entry.input, group, rollout)? == State::Failed {
        withdraw(entry, members, rollout, label);
    }
    Ok(())
}

/// The version of a failed rollout that a member has, or is held on, if it is to go back from that.
fn to_recall<'a>(
    name: &EnvName,
    keys: &Entry,
    record: &EntryRecord,
    current: Option<&Label>,
    rollout: &'a GroupRollout,
) -> Option<&'a Label> {
    let from = rollout.from.get(name)?.as_ref();
    if keys.rollback == RollbackPolicy::Off {
        return None;
    }
    let label = match record.hold_by_hand() {
        Some(_) if is_held_for(record, rollout) => &rollout.version.label,
        Some(_) => return None,
        None => rollout.labels().find(|label| Some(*label) == current)?,
    };
    (Some(label) != from).then_some(label)
}

/// Whether a member has yet to note its recall.
pub(super) fn is_yet_to_learn(member: &Member, rollout: &GroupRollout) -> bool {
    let label = to_recall(member.name, member.keys, &member.record, member.version(), rollout);
    let is_held = member.is_held_for(rollout) && member.record.recall.is_none();
    member.is_unread() || label.is_some_and(|label| is_held || !member.bars(label))
}

fn withdraw(
    entry: &mut EntryPlanner,
    members: &mut [EnvPlanner],
    rollout: &GroupRollout,
    label: Label,
) {
    if !members.iter().any(|side| side.record.evidence.bars_version(&label)) {
        let serving = members.iter().position(|side| !side.cx.is_idle()).unwrap_or_default();
        members[serving].record.evidence.note(Part::Version(label.clone()), Finding::Withdrawn);
    }
    let to = rollout.from.get(entry.name).cloned().flatten();
    let settings = to.as_ref().and_then(|to| settings_before(entry, &label, to));
    entry.record.recall = Some(Recall { label, to, settings });
    entry.is_due_again = true;
}

/// The settings that an entry had with the version `to`, if others came in one release with a pinned version.
fn settings_before(entry: &EntryPlanner, pinned: &Label, to: &Label) -> Option<Digest> {
    if !matches!(entry.entry.source, Source::Pin(_)) {
        return None;
    }
    let releases = &entry.record.releases;
    let has = |label| move |release: &&Release| release.parts.version.as_ref() == Some(label);
    let before = &releases.newest_first().filter(|it| it.was_good()).find(has(to))?;
    let first = releases
        .newest_first()
        .take_while(|it| it.number > before.number)
        .filter(has(pinned))
        .last()?;
    before.parts.settings.clone().filter(|id| first.parts.settings.as_ref() != Some(id))
}

/// Gives the group's version up if this member cannot take it, so that the others go back.
pub(super) fn give_up(entry: &mut EntryPlanner, members: &mut [EnvPlanner]) -> Result<()> {
    let Some(rollout) = rollout_due(entry)? else { return Ok(()) };
    let label = &rollout.version.label;
    let has_it = serving(members).is_some_and(|here| here.record.in_use().any(|it| it == label));
    let has_failed = members.iter().any(|side| side.record.evidence.bars_version(label));
    if has_it || has_failed || !entry.record.pair.is_at_rest() || entry.input.broken.is_some() {
        return Ok(());
    }
    // A call that another member has only intended may never arrive, and leaves nothing to take back.
    let mut takers = rollout.from.keys().filter_map(|name| Member::of(entry.input, name));
    if !takers.any(|member| member.runs(label)) {
        return Ok(());
    }
    let Some(why) = obstacle(entry, members, rollout) else { return Ok(()) };
    withdraw(entry, members, rollout, label.clone());
    let next = match entry.entry.rollback {
        RollbackPolicy::Off => "The members that took it keep it, since `rollback` is off",
        _ => "The members that took it go back",
    };
    let message = format!("It cannot follow its group to {label}: {why}. {next}");
    let notice = Notice::new(Kind::RolloutFailed, message).change(Subject::Version).label(label);
    entry.out.notices.push(notice.cause(&rollout.version.cause()));
    Ok(())
}

/// Why a member will not take its group's version. A gate that a team has shut is only waited for.
fn obstacle(
    entry: &EntryPlanner,
    members: &[EnvPlanner],
    rollout: &GroupRollout,
) -> Option<String> {
    let needs_proof = matches!(entry.entry.source, Source::Promote(_))
        && !matches!(rollout.version.reason, Reason::Hold(_));
    if needs_proof && !entry.record.proven.contains(&rollout.version.label) {
        return Some("its proof was withdrawn".into());
    }
    if !entry.is_at_rest(members)
        || entry.record.hold.is_some() != is_held_for(&entry.record, rollout)
    {
        return None;
    }
    let is_behind = entry.waits(members).any(|wait| matches!(wait, Wait::BehindSettings { .. }));
    let stops_settings =
        |wait: &Wait| wait.is_stop() || matches!(wait, Wait::SettingsFailed { .. });
    let is_final = |wait: &&Wait| {
        is_a_dead_end(wait)
            || (is_behind && stops_settings(wait))
            || (members.len() > 1 && matches!(wait, Wait::CheckFailed { .. }))
    };
    entry.waits(members).find(is_final).map(Wait::brief)
}
