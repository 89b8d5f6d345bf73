//! Choose: the release that an entry is to run, and the goal that gives each of its environments.
//!
//! The release is the first of these:
//!
//! 1. The one that an operator holds.
//! 2. A new one, of the newest version, settings and platform that have not failed here.
//! 3. After a failure, the last good one.
//! 4. The one that runs.
//!
//! This module says what is wanted. `goal.rs` puts each part of that to the gates.

mod aim;
mod approval;
pub mod branch;
mod downtime;
mod goal;
mod hold;
mod inspection;
mod launch;
mod platform;
mod promotion;
mod rejection;
mod remote;
mod restart;
#[cfg(test)]
mod tests;
mod upkeep;

pub use aim::{Aim, SettingsAim, aim_of_lone, held_settings, lacks_version, purpose, repair};
pub use approval::{is_approval_asked, note_approval};
pub use goal::{admit, template_waits, way_back};
pub use inspection::note_currency;
pub use launch::admit_launch;
pub use platform::unusable;
pub use rejection::{is_stranded, note_rejected};
pub use restart::note_late_secret;
pub use upkeep::{DesiredPlatform, Fit, UpkeepGoal};

use super::{
    entry::{EntryPlanner, serving},
    env::EnvPlanner,
    evidence::is_older,
    group,
    input::Result,
    versions::supply::{end_of_copy, is_from_another_stack, newest},
    wait::Wait,
};
use crate::model::{DesiredVersion, Label, Reason, Selection, Source};

/// Chooses the entry's version and upkeep, and finds out whether they need approval.
pub fn choose<'a>(entry: &mut EntryPlanner<'a>, members: &mut [EnvPlanner<'a>]) -> Result<()> {
    group::recall(entry, members)?;
    rejection::leave(entry, members)?;
    let EntryPlanner { input, record, out, .. } = entry;
    out.waits.extend(input.broken.map(|error| Wait::BrokenFile { error: error.to_string() }));
    out.waits.extend(record.hold.clone().map(|hold| match hold.leaves {
        Some(label) if hold.is_of_group => Wait::LeavingRecalled { label, to: hold.label },
        Some(label) => Wait::LeavingRejected { label, to: hold.label },
        None => Wait::Held { label: hold.label },
    }));
    out.waits.extend(record.settings_hold.map(|_| Wait::SettingsHeld));
    remote::note_withdrawals(
        entry,
        serving(members).and_then(|it| it.record.versions.running.as_ref()),
    )?;
    if entry.input.broken.is_none() {
        choose_version(entry, members)?;
    }
    hold::check_settings(entry, members)?;
    entry.upkeep = upkeep::choose(entry, members)?;
    let refusal = entry.record.hold.as_ref().and_then(|hold| hold.refusal.clone());
    entry.out.waits.extend(refusal.map(|why| Wait::HoldRefused { why }));
    approval::check(entry, members)
}

fn choose_version(entry: &mut EntryPlanner, members: &[EnvPlanner]) -> Result<()> {
    let here = serving(members);
    let running = here.and_then(|it| it.record.versions.running.as_ref());
    let source = &entry.entry.source;
    let rule = source.rule();
    let record = &mut entry.record;
    if record.rule != rule {
        let is_new = record.rule.is_empty() && matches!(source, Source::Follow(_));
        let is_inherited = is_new && is_from_another_stack(entry.input, running)?;
        record.inherited = is_inherited.then_some(entry.input.now);
        record.rule = rule;
        record.desired = None;
        record.scanned = None;
        record.proven.clear();
        record.proven_by.clear();
    }
    match source {
        Source::Unmanaged => {}
        Source::Follow(glob) => match group::version_due(entry)? {
            // A newer upload is looked for again once its group has finished this one.
            Some(version) => {
                (entry.record.desired, entry.record.scanned) = (Some(version.clone()), None)
            }
            None => follow(entry, glob, running)?,
        },
        Source::Pin(label) => {
            record.desired = Some(DesiredVersion { label: label.clone(), reason: Reason::Pin });
        }
        Source::Promote(_) => promotion::choose(entry, here, &members[0])?,
    }
    Ok(())
}

/// Chooses the newest matching upload that was not rejected. It never goes to an older one, even if
/// that is deleted, unless the newer one was rejected before it got here.
fn follow(entry: &mut EntryPlanner, glob: &Selection, running: Option<&Label>) -> Result<()> {
    let EntryPlanner { input, record, out, entry: keys, .. } = entry;
    let is_rejected = |label: &Label| input.app.rejected.contains_key(label);
    let uploads = Some(input.records.counters.uploads);
    if record.scanned != uploads || record.desired.iter().any(|it| is_rejected(&it.label)) {
        let all = input.all_records()?;
        if let Some((label, own)) = newest(all.iter().filter(|(it, _)| !is_rejected(it)), glob)
            && (record.inherited).is_none_or(|seen| {
                Some(label) == running || own.stamp.time > end_of_copy(seen, all.values())
            })
        {
            let is_next = match &record.desired {
                Some(DesiredVersion { reason: Reason::Upload(stamp), label: newer })
                    if *stamp >= own.stamp =>
                {
                    // The members of a group must all choose alike.
                    let mates = keys
                        .group
                        .iter()
                        .flat_map(|group| &group.members)
                        .filter_map(|it| input.records.entries.get(it));
                    let releases = mates.map(|it| &it.value.releases).chain([&record.releases]);
                    let mut sent =
                        releases.flat_map(|it| it.newest_first()).flat_map(|it| &it.parts.version);
                    is_rejected(newer)
                        && !sent.any(|it| it == newer)
                        && is_older(input, running, Some(label))?
                }
                _ => true,
            };
            if is_next {
                let reason = Reason::Upload(own.stamp.clone());
                record.desired = Some(DesiredVersion { label: label.clone(), reason });
            }
        }
        // A rejection can be undone with no new upload.
        let may_change = newest(all.iter(), glob).is_some_and(|(label, _)| is_rejected(label));
        record.scanned = if input.reads.lacks_records || may_change { None } else { uploads };
    }
    if record.desired.is_none() {
        let none = Wait::NoUpload { pattern: glob.to_string() };
        out.waits.push(record.inherited.map_or(none, |_| Wait::Inherited));
    }
    Ok(())
}
