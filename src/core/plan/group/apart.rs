//! The alert for a group whose members stay on different versions, however that came about.

use jiff::SignedDuration;

use super::{Member, State, rollout_of, state};
use crate::{
    model::{Alert, Group, Kind, Notice, Subject, list},
    plan::{choose::is_stranded, entry::EntryPlanner, gates, input::Result},
};

const TOPIC: &str = "apart";
/// How long they may be apart with nothing under way. One member's turn may be a tick or two away.
const PATIENCE: SignedDuration = SignedDuration::from_mins(5);

/// Raises or ends the alert, which the first member keeps.
pub(super) fn note(entry: &mut EntryPlanner, group: &Group) -> Result<()> {
    let input = entry.input;
    let members = group.members.iter().filter_map(|name| Member::of(input, name));
    let members = Vec::from_iter(members.filter(Member::is_alive));
    let is_together = members.windows(2).all(|two| two[0].version() == two[1].version());
    if is_together || group.members[0] != *entry.name || input.observe_only {
        forget(entry);
        return Ok(());
    }
    // The alert stands while something is on its way that may mend it.
    if is_explained(entry, group, &members)? {
        entry.record.apart_since = None;
        return Ok(());
    }
    if input.now < *entry.record.apart_since.get_or_insert(input.now) + PATIENCE {
        entry.is_due_again = true;
        return Ok(());
    }
    let runs = |it: &Member| format!("{} {}", it.name, it.version().map_or("none", |label| label));
    let (name, versions) = (&group.name, list(members.iter().map(runs)));
    let message = format!(
        "The members of {name} run different versions: {versions}. `beanpole status {name}` says \
         why. `beanpole rollback {name}` or `beanpole deploy {name} LABEL` brings them together"
    );
    let alert =
        Alert::new(Notice::new(Kind::DriftDetected, message).change(Subject::Version), versions);
    entry.out.notices.extend(entry.record.reported.news(TOPIC, Some(alert)));
    Ok(())
}

pub(super) fn forget(entry: &mut EntryPlanner) {
    entry.record.apart_since = None;
    entry.record.reported.forget(|topic| topic == TOPIC);
}

/// Whether a rollout is mending it, an operator has asked for it, or another alert tells of it.
fn is_explained(entry: &EntryPlanner, group: &Group, members: &[Member]) -> Result<bool> {
    let input = entry.input;
    let explains = |member: &Member| {
        let record = &member.record;
        member.is_moving()
            || member.is_unread()
            || record.hold.as_ref().is_some_and(|hold| !hold.is_of_group || hold.leaves.is_some())
            || gates::is_entry_suspended(input, member.keys, record)
            || is_stranded(record)
    };
    if input.broken.is_some() || members.iter().any(explains) {
        return Ok(true);
    }
    Ok(match rollout_of(input, group) {
        Some(rollout) => state(input, group, rollout)? == State::Going,
        None => members.iter().any(Member::is_gated),
    })
}
