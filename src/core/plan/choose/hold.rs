//! A hold that names settings goes out whole, or not at all.

use crate::{
    model::{Digest, HeldSettings, Kind, Notice, topic},
    plan::{
        entry::{EntryPlanner, serving},
        env::EnvPlanner,
        input::{NoValues, Result},
        settings::desired_settings,
        wait::Wait,
    },
};

/// Makes sure that the settings which a hold names can be had.
pub fn check_settings(entry: &mut EntryPlanner, members: &mut [EnvPlanner]) -> Result<()> {
    let Some(hold) = entry.record.hold.as_ref().filter(|hold| hold.refusal.is_none()) else {
        return Ok(());
    };
    match hold.settings.clone() {
        HeldSettings::Current => Ok(()),
        HeldSettings::Desired => save_desired(entry, members),
        HeldSettings::Saved(id) => check_saved(entry, members, &id),
    }
}

/// Keeps every part of the hold from being sent, and tells a person why.
pub fn refuse(entry: &mut EntryPlanner, why: String) {
    let Some(hold) = entry.record.hold.as_mut().filter(|hold| hold.refusal.is_none()) else {
        return;
    };
    let why = why.trim_end_matches('.').to_owned();
    hold.refusal = Some(why.clone());
    let kind = if hold.is_rollback { Kind::RollbackFailed } else { Kind::ChangeRefused };
    let notice = Notice::new(kind, Wait::HoldRefused { why }.to_string());
    if kind == Kind::ChangeRefused {
        entry.record.reported.raise(topic::REFUSAL, &notice);
    }
    entry.out.notices.push(notice);
}

/// Fixes the settings that the files now ask for, so that no later edit joins the hold.
fn save_desired(entry: &mut EntryPlanner, members: &mut [EnvPlanner]) -> Result<()> {
    let desired = match desired_settings(entry.input, entry.entry)? {
        Ok(desired) => desired,
        Err(_) if entry.input.reads.outage.is_some() => return Ok(()),
        Err(error) => {
            refuse(entry, format!("its settings cannot be read: {error}"));
            return Ok(());
        }
    };
    let Some(hold) = &mut entry.record.hold else { return Ok(()) };
    // A version that cannot start fails every change of settings, so its fix must come first.
    let is_suspect = |it: &EnvPlanner| it.bars_settings(&desired.digest) || it.health().is_harmed();
    hold.is_version_first = members.iter().any(is_suspect);
    for member in members {
        member.record.settings.forget_failures(|failure| failure.desired == desired.digest);
        member.record.settings.behind = None;
    }
    hold.settings = HeldSettings::Saved(desired.digest.clone());
    entry.out.values = Some(desired.values());
    Ok(())
}

/// Refuses the hold if an environment needs the values with this id, and cannot have them.
fn check_saved(entry: &mut EntryPlanner, members: &[EnvPlanner], id: &Digest) -> Result<()> {
    let lacks = |side: &EnvPlanner| side.record.settings.id.as_ref() != Some(id);
    let has_version = entry.record.version_to_run().is_some_and(|it| entry.record.has_served(&it));
    let has_arrived = has_version && !serving(members).is_some_and(lacks);
    if has_arrived
        || !members.iter().any(lacks)
        || desired_settings(entry.input, entry.entry)?.is_ok_and(|desired| desired.digest == *id)
    {
        return Ok(());
    }
    let why = match entry.input.values(id)? {
        Err(NoValues::Lost(why)) => why.clone(),
        Ok(values) if !values.layers.is_empty() && entry.entry.templates.is_empty() => {
            "they came from a template, and the entry now has none".into()
        }
        Ok(_) | Err(NoValues::Secret) => return Ok(()),
    };
    refuse(entry, format!("the settings of that release cannot come back: {why}"));
    Ok(())
}
