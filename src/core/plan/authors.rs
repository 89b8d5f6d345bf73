//! Whom a change or a notice is put down to.

use jiff::{SignedDuration, Timestamp};

use super::{
    input::{EnvInput, PlanInput, Result},
    settings::Digests,
};
use crate::model::{
    Author, Change, DesiredVersion, Digest, Entry, EntryRecord, EnvRecord, Kind, Notice, Origin,
    PlatformRule, Purpose, Reason, SettingsRollout, Source, Task, Upkeep, Written, list, sha256,
};

/// How long before an outside change is seen the call behind it may have been made.
const OUTSIDE_CALL: SignedDuration = SignedDuration::from_hours(1);
const SKEW: SignedDuration = SignedDuration::from_mins(1);

/// The origin of a change that is about to start. An automatic rollback is beanpole's own, and part
/// of the rollout that it takes back.
pub fn origin(cx: EnvInput, record: &EnvRecord, change: &Change, is_asked: bool) -> Result<Origin> {
    let author = match change {
        _ if is_asked => asker(cx, record),
        _ if change.is_rollback() => return Ok(following(cx, record.origin.as_ref(), None)),
        Change::Deploy(deploy) if deploy.purpose == Purpose::Repair => None,
        Change::Deploy(deploy) => of_version(cx, record, &deploy.version)?,
        Change::Settings(update) if update.repair => None,
        Change::Settings(_) if record.settings.is_reloading() => asker(cx, record),
        Change::Settings(update) => of_settings(cx, record, &update.rollout)?,
        Change::Upkeep(Upkeep { task: Task::Restart(restart), .. }) => {
            asker(cx, record).filter(|_| restart.is_asked)
        }
        Change::Upkeep(upkeep) if upkeep.task.is_a_move() => {
            of_file(cx.input, &written(cx, record, Part::Branch))?
        }
        Change::Upkeep(_)
            if cx.entry.is_some_and(|it| it.platform == Some(PlatformRule::Recommended)) =>
        {
            None
        }
        Change::Upkeep(_) => of_file(cx.input, &written(cx, record, Part::Platform))?,
        Change::Launch { .. } => of_file(cx.input, &written(cx, record, Part::Settings))?,
        Change::Swap(_) => None,
    };
    Ok(following(cx, None, author))
}

/// An origin that carries on an `earlier` rollout, or else begins one.
pub fn following(cx: EnvInput, earlier: Option<&Origin>, author: Option<Author>) -> Origin {
    let fresh = || sha256(format!("{} {}", cx.name, cx.now))[..12].into();
    let rollout = earlier.map_or_else(fresh, |earlier| earlier.rollout.clone());
    let release = earlier.and_then(|earlier| earlier.release);
    Origin { rollout, author: author.unwrap_or_default(), release }
}

pub fn of_version(
    cx: EnvInput,
    record: &EnvRecord,
    version: &DesiredVersion,
) -> Result<Option<Author>> {
    Ok(match version.reason {
        Reason::Upload(_) | Reason::Promotion(_) => cx.input.record(&version.label)?.author.clone(),
        Reason::Pin => of_file(cx.input, &written(cx, record, Part::Version))?,
        Reason::Hold(_) => asker(cx, record),
        Reason::Rejection(ref label) => {
            cx.input.app.rejected.get(label).map(|it| it.author.clone())
        }
        Reason::Recall(_) => None,
        Reason::Mirror => record.origin.as_ref().map(|origin| origin.author.clone()),
    })
}

/// Puts a change from outside down to whoever last called Beanstalk about one of these environments.
pub fn sign_outside(input: &PlanInput, subjects: &[&str], notice: &mut Notice) -> Result<()> {
    if matches!(notice.event, Kind::OutsideChange | Kind::DriftDetected)
        && let Some(author) = of_outside(input, subjects)?
    {
        notice.sign(&author);
    }
    Ok(())
}

/// Whoever last called Beanstalk about one of these environments, as far as events have told.
pub fn of_outside(input: &PlanInput, subjects: &[&str]) -> Result<Option<Author>> {
    witnessed(input, subjects, input.now - OUTSIDE_CALL)
}

/// A part of an entry that can cause a change.
#[derive(Clone, Copy)]
pub enum Part {
    Version,
    Settings,
    Platform,
    Branch,
}

impl Part {
    fn digest(self, input: &PlanInput, entry: &Entry) -> Option<Digest> {
        let salt = &input.app.salt;
        Some(match (self, &entry.source, &entry.platform) {
            (Self::Version, Source::Pin(label), _) => salt.digest(["version", label]),
            (Self::Platform, _, Some(PlatformRule::Pinned(version))) => {
                salt.digest(["platform", version])
            }
            (Self::Branch, ..) => salt.digest(["branch", entry.branch.as_ref()?]),
            (Self::Settings, ..) => {
                let own =
                    Digests(salt).of_layer(entry.settings.iter().map(|(k, v)| (k, v.as_ref())));
                let flags = format!("{} {} {}", entry.create, entry.takeover, list(&entry.ignore));
                let description = entry.description.as_deref().unwrap_or_default();
                salt.digest([own.as_ref(), &list(&entry.templates), description, &flags])
            }
            _ => return None,
        })
    }
}

/// Notes which manifest brought each part of an entry, since a change may wait through later ones.
pub fn credit(input: &PlanInput, entry: &Entry, record: &mut EntryRecord) {
    let manifest = &input.reads.manifest;
    let old = &record.credits;
    if input.broken.is_none() && (manifest.author.is_some() || !old.is_empty()) {
        let parts = [Part::Version, Part::Settings, Part::Platform, Part::Branch]
            .map(|it| it.digest(input, entry));
        let credited = |part: Digest| (part.clone(), old.get(&part).unwrap_or(manifest).clone());
        record.credits = parts.into_iter().flatten().map(credited).collect();
    }
}

/// The manifest that first had this part of the entry as it is.
pub fn written(cx: EnvInput, record: &EnvRecord, part: Part) -> Written {
    let credited = || {
        let entry = cx.input.records.entries.get(record.identity.entry.as_ref()?)?;
        entry.value.credits.get(&part.digest(cx.input, cx.entry?)?)
    };
    credited().unwrap_or(&cx.input.reads.manifest).clone()
}

fn asker(cx: EnvInput, record: &EnvRecord) -> Option<Author> {
    cx.input.records.entry(record.identity.entry.as_ref()?).value.asker
}

/// The author of the newest file among those that a change comes from.
fn of_settings(cx: EnvInput, record: &EnvRecord, of: &SettingsRollout) -> Result<Option<Author>> {
    let reads = cx.input.reads;
    let manifest = written(cx, record, Part::Settings);
    let taken = reads.templates.iter().filter(|(name, _)| of.templates.contains(&name.to_string()));
    let mut files = Vec::from_iter(taken.filter_map(|(_, it)| Some(&it.as_ref().ok()?.written)));
    if files.is_empty() || of.templates.iter().any(|it| !record.settings.layers.contains_key(it)) {
        files.push(&manifest);
    }
    files.into_iter().max_by_key(|file| file.at).map_or(Ok(None), |file| of_file(cx.input, file))
}

pub fn of_file(input: &PlanInput, file: &Written) -> Result<Option<Author>> {
    match &file.author {
        None => witnessed(input, &[&file.subject], file.at - SKEW),
        named => Ok(named.clone()),
    }
}

fn witnessed(input: &PlanInput, subjects: &[&str], since: Timestamp) -> Result<Option<Author>> {
    let mut witnesses = input.witnesses()?.iter();
    let last = witnesses.rfind(|it| it.at >= since && subjects.contains(&&*it.subject));
    Ok(last.map(|witness| witness.author()))
}
