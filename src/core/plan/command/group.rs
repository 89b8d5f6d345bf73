//! The commands whose meaning for one member depends on the whole group: `rollback` and `resume`.

use super::{
    Outcome, Setting, Subject, hold,
    rollback::{earlier, go_back, was_left},
    withdrawal::current,
};
use crate::model::{EntryRecord, Hold, Label, StopKind};

/// One member's part in its group's rollback. A member that has the version already stays on it.
pub fn rollback(at: &Setting, to: &mut Subject, label: &Label) -> Outcome {
    to.entry.group_rollout = None;
    if current(to) == Some(label) && to.serving().is_some_and(|it| it.versions.runs(label)) {
        let message = format!(
            "An operator asked to roll its group back, and it is held on {label} until `beanpole resume`"
        );
        let left = to.entry.hold.take().map(|hold| hold.left).unwrap_or_default();
        let stay = Hold { left, is_rollback: true, ..Hold::new(label.clone(), at.now) };
        let caveat = format!(
            "{} has {label} already, and stays on it. Another `beanpole rollback` goes further",
            at.name
        );
        return Outcome { caveat: Some(caveat), ..hold(to, stay, message) };
    }
    let side = earlier(to).into_iter().find(|(it, _)| it == label).and_then(|(_, side)| side);
    go_back(at.now, to, label.clone(), side)
}

/// The versions that a group may go back to, best first: those that have run well on every member.
///
/// Members that are apart, or have already gone back by themselves, meet on the best of those.
/// Otherwise the version that they all have is left.
pub fn group_candidates(members: &[&Subject]) -> Vec<Label> {
    let Some((first, others)) = members.split_first() else { return Vec::new() };
    let is_together = others.iter().all(|other| current(other) == current(first));
    let stays = !is_together || members.iter().any(|member| is_back_unasked(member));
    let mut common = ran_well(first);
    common.retain(|label| others.iter().all(|other| ran_well(other).contains(label)));
    common.retain(|label| stays || Some(label) != current(first));
    common
}

/// Whether a member has left its latest release, or is leaving it, with no rollback by hand.
fn is_back_unasked(subject: &Subject) -> bool {
    let Subject { entry, members } = subject;
    let newest = entry.releases.newest_first().filter_map(|it| it.parts.version.as_ref());
    let mut latest = newest.take(1).chain(entry.desired.iter().map(|it| &it.label));
    let is_left = |label: &Label| {
        Some(label) != current(subject)
            && members.iter().any(|(_, it)| it.evidence.bars_version(label))
    };
    let is_asked = entry.hold_by_hand().is_some_and(|hold| hold.is_rollback);
    !is_asked && latest.any(is_left)
}

/// The versions that have served an entry's users well and may again, newest first.
fn ran_well(subject: &Subject) -> Vec<Label> {
    let Some(serving) = subject.serving() else { return Vec::new() };
    let running = serving.good_versions().filter(|label| serving.versions.runs(label));
    let all = running.chain(&subject.entry.pair.once_live).chain(serving.good_versions());
    let is_barred = |label| subject.members.iter().any(|(_, it)| it.evidence.bars_version(label));
    all.filter(|label| !is_barred(label) && !was_left(&subject.entry, label)).cloned().collect()
}

/// The stop that a group's `resume` ends: the later of a suspension and the group's own hold, or else a
/// freeze. A hold on one member alone is not the group's to end.
pub fn group_stop(members: &[&EntryRecord]) -> StopKind {
    let held = members.iter().filter_map(|it| it.hold_by_hand()).filter(|hold| hold.is_of_group);
    let suspended = members.iter().filter(|it| it.suspended).map(|it| it.suspended_at).max();
    match (suspended, held.map(|hold| hold.at).max()) {
        (Some(suspended), held) if held.is_none() || suspended >= held => StopKind::Suspension,
        (_, Some(_)) => StopKind::Hold,
        (_, None) => StopKind::Freeze,
    }
}

/// One member's part in its group's `resume`.
pub fn resume(entry: &mut EntryRecord, kind: StopKind) -> Outcome {
    let ended = match kind {
        StopKind::Suspension => {
            entry.end_suspension();
            "suspension"
        }
        StopKind::Hold => {
            entry.hold.take_if(|hold| hold.is_of_group);
            "hold"
        }
        StopKind::Freeze => {
            entry.freeze = None;
            "freeze"
        }
    };
    Outcome::of(format!("An operator resumed its group, which ends any {ended} of the group's"))
}
