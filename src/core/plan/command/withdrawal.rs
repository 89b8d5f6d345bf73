//! What a rollback by hand withdraws. That stays out until someone asks for it again, and proves
//! nothing for other entries.

use super::Subject;
use crate::{
    model::{Digest, EnvName, EnvRecord, Failure, Finding, Label, Part, StepBack},
    plan::pair::differing,
};

/// The version that users have or are getting.
pub(super) fn current(subject: &Subject) -> Option<&Label> {
    let swapping = subject.entry.pair.swapping().and_then(|swap| swap.label.as_ref());
    let serving = subject.serving();
    swapping.or(serving.and_then(|it| it.rollout.deploying().or(it.versions.running.as_ref())))
}

/// Withdraws a part from the environment that serves.
pub(super) fn withdraw(to: &mut Subject, part: Part) {
    if let Some(record) = to.serving_mut().filter(|record| !record.evidence.bars(&part)) {
        record.evidence.note(part, Finding::Withdrawn);
    }
}

/// Withdraws the version that users have or are getting, unless that is the one to go back to.
pub(super) fn withdraw_version(to: &mut Subject, back_to: &Label) {
    if let Some(leaving) = current(to).filter(|leaving| *leaving != back_to).cloned() {
        withdraw(to, Part::Version(leaving));
    }
}

/// Withdraws the settings with this id from every environment of the entry.
pub(super) fn withdraw_settings(to: &mut Subject, id: &Digest) {
    for record in to.records().filter(|record| record.settings.failure_of(id).is_none()) {
        let applied = record.settings.id.as_ref() == Some(id);
        let failure =
            Failure { is_withdrawn: true, ..Failure::new(id.clone(), String::new(), applied) };
        record.settings.fail(failure);
        // No version was waiting behind them: any that comes now is a later one.
        record.settings.behind = Some((id.clone(), None));
    }
}

/// The records of the side that is to be live again, and of the one that users leave for it.
fn staying_and_leaving<'a>(to: &'a Subject, side: &EnvName) -> Option<[&'a EnvRecord; 2]> {
    let find = |is_it| to.members.iter().find(|(name, _)| (name == side) == is_it);
    Some([&find(true)?.1, &find(false)?.1])
}

/// Withdraws the settings that users lose when this `side` of a pair is live again.
pub(super) fn withdraw_swapped_settings(to: &mut Subject, side: &EnvName) {
    if let Some([staying, leaving]) = staying_and_leaving(to, side)
        && !differing(leaving, staying).is_empty()
        && let Some(id) = leaving.settings.id.clone()
    {
        withdraw_settings(to, &id);
    }
}

/// Withdraws any newer platform version that they lose.
pub(super) fn withdraw_swapped_platform(to: &mut Subject, side: &EnvName) {
    let platform = |side: &EnvRecord| side.upkeep.platform.as_ref().map(|(arn, _)| arn.clone());
    if let Some([Some(older), Some(newer)]) =
        staying_and_leaving(to, side).map(|it| it.map(platform))
        && older.precedes(&newer)
    {
        withdraw(to, Part::Platform(newer));
    }
}

/// Withdraws the settings that users have or are getting, and lets those with this id go in their place.
pub(super) fn make_way_for_settings(to: &mut Subject, id: &Digest) {
    let pending = to.entry.releases.pending().and_then(|release| release.parts.settings.clone());
    let current = to.serving().and_then(|record| record.settings.id.clone());
    for leaving in current.into_iter().chain(pending).filter(|leaving| leaving != id) {
        withdraw_settings(to, &leaving);
    }
    for record in to.records() {
        record.settings.forget_failures(|failure| failure.desired == *id);
        record.settings.behind = None;
        record.rollout.give_up(StepBack::is_settings);
    }
    to.entry.settings_hold = None;
    to.entry.served.settings = None;
}
