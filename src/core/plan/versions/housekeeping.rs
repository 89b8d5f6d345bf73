//! What cleanup does besides deleting versions: it empties the trash, heals what a crash left half
//! done, and forgets what can no longer matter.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::retention::{Survey, days};
use crate::model::{
    App, BundleKey, EnvName, Environment, Event, EventKind, HeldSettings, Hold, Kind, Label,
    Notice, ObjectVersion, RELEASES, Stored, UploadRecord, Version, VersionRecord, VersionState,
    VersionStatus, copy_owner, outline_key, values_key,
};

/// The age at which nothing is still being worked on: longer than any invocation.
const SETTLED: SignedDuration = SignedDuration::from_hours(1);

/// The bucket, as it was before the survey's records were read.
pub struct Inventory<'a> {
    pub app: &'a App,
    pub at: Timestamp,
    pub objects: &'a BTreeMap<String, Vec<ObjectVersion>>,
    pub uploads: &'a BTreeMap<String, Stored<UploadRecord>>,
    /// The keys in our bucket that any version in the region names.
    pub named: &'a BTreeSet<String>,
    /// The latest events of each environment that is [`distrusted`].
    pub events: &'a [Vec<Event>],
}

#[derive(Debug)]
pub enum Task {
    /// Beanstalk has the version, whatever a crash left in its record.
    Settle(Label, VersionState),
    /// Marks it deleted, once a look for that label alone agrees.
    Vanished(Label),
    /// Takes it out of the trash, and then deletes its bundle.
    Purge(Label, Vec<ObjectVersion>),
    Delete(ObjectVersion),
    ForgetVersion(Label),
    ForgetUpload(String),
    ForgetEnvironment(EnvName),
    /// Earlier environments of this name, by id.
    ForgetRetired(EnvName, Vec<String>),
}

/// All the housekeeping that one application needs.
pub fn tasks(survey: &Survey, inventory: &Inventory) -> Vec<Task> {
    let pending = inventory.pending_copies();
    let mut tasks = versions(survey, inventory, &pending);
    if survey.retention().is_some() {
        tasks.extend(orphans(survey, inventory, &pending).cloned().map(Task::Delete));
    }
    tasks.extend(unkept_values(survey, inventory).cloned().map(Task::Delete));
    for (path, record) in inventory.uploads {
        let key = format!("{}/{path}", inventory.app);
        if inventory.is_settled(record.written) && !inventory.objects.contains_key(&key) {
            tasks.push(Task::ForgetUpload(path.clone()));
        }
    }
    let entries = survey.manifest.iter().flat_map(|manifest| &manifest.entries);
    let managed: BTreeSet<_> =
        entries.flat_map(|(name, entry)| entry.pair.iter().flatten().chain([name])).collect();
    for (name, Stored { value: record, .. }) in &survey.ledger.envs {
        let is_over = |gone: Timestamp| survey.now > gone + survey.grace(None);
        let expired = record.identity.gone.map_or(record.identity.id.is_none(), is_over);
        let retired = record.identity.retired.iter().filter(|(_, retired)| is_over(retired.at));
        let retired: Vec<_> = retired.map(|(id, _)| id.clone()).collect();
        if expired
            && record.rollout.is_at_rest()
            && !record.evidence.stops_others()
            && !managed.contains(name)
        {
            tasks.push(Task::ForgetEnvironment(name.clone()));
        } else if !retired.is_empty() {
            tasks.push(Task::ForgetRetired(name.clone(), retired));
        }
    }
    tasks
}

/// The values of settings that no kept release, hold or environment names, and their outlines unless
/// a release that is still listed names those. A file is written just before the record that names
/// it, so a young one stays.
fn unkept_values<'a>(
    survey: &Survey,
    inventory: &'a Inventory,
) -> impl Iterator<Item = &'a ObjectVersion> {
    let mut kept = Vec::new();
    for Stored { value: entry, .. } in survey.ledger.entries.values() {
        kept.extend(
            entry.releases.with_values().filter_map(|release| release.parts.settings.as_ref()),
        );
        if let Some(Hold { settings: HeldSettings::Saved(id), .. }) = &entry.hold {
            kept.push(id);
        }
    }
    for Stored { value: env, .. } in survey.ledger.envs.values() {
        kept.extend(&env.settings.id);
        kept.extend(env.rollout.operation().and_then(|op| op.settings()?.id.as_ref()));
        if !env.rollout.is_at_rest() {
            kept.extend(env.settings.undo.last().and_then(|undo| undo.id.as_ref()));
        }
    }
    let entries = survey.ledger.entries.values();
    let listed = entries.flat_map(|entry| entry.value.releases.newest_first());
    let outlined = listed.filter_map(|it| it.parts.settings.as_ref()).chain(kept.iter().copied());
    let outlines = outlined.map(|id| outline_key(inventory.app, id));
    let values = kept.iter().map(|id| values_key(inventory.app, id));
    let kept = BTreeSet::from_iter(values.chain(outlines));
    let prefix = format!("{RELEASES}{}/", inventory.app);
    let files = inventory
        .objects
        .iter()
        .filter(move |(key, _)| key.starts_with(&prefix) && !kept.contains(*key));
    files.flat_map(|(_, versions)| versions).filter(|version| inventory.is_settled(version.time))
}

fn versions(survey: &Survey, inventory: &Inventory, pending: &BTreeSet<String>) -> Vec<Task> {
    let claims = survey.claims();
    let mut tasks = Vec::new();
    let moving = survey.envs.iter().any(|env| env.is_alive() && !env.is_ready())
        || inventory.events.iter().any(|events| is_unfinished(events, survey.now));
    for (label, Stored { value: record, written, .. }) in &survey.records {
        let listed = survey
            .versions
            .get(label)
            .filter(|v| record.bundle.is_none() || v.bundle == record.bundle);
        let uploads: Vec<_> = inventory.uploads_of(record).collect();
        let awaited = uploads.iter().any(|upload| {
            BundleKey::parse(&upload.key).is_some_and(|key| pending.contains(&key.copy(&upload.id)))
        });
        let needed = claims.contains_key(label);
        let label = label.clone();
        if record.is_deleted() && !awaited && survey.retention().is_some_and(|r| r.delete_uploads) {
            let unnamed = uploads.iter().filter(|upload| !inventory.named.contains(&upload.key));
            tasks.extend(unnamed.map(|upload| Task::Delete((*upload).clone())));
        }
        let settle = |status| match status {
            VersionStatus::Usable => Task::Settle(label.clone(), VersionState::Ready),
            _ => Task::Settle(label.clone(), VersionState::Failed),
        };
        let expire = |deleted: Timestamp| {
            let over = survey.now >= deleted + days(survey.retention()?.trash_days);
            // A deploy that began after the last look may not show its version until it ends.
            purge(record, label.clone(), deleted, inventory).filter(|_| over && !moving && !needed)
        };
        tasks.extend(match (&record.state, listed) {
            // The listing must be younger than the mark's end to tell how the deletion went.
            _ if record.is_condemned(inventory.at) => None,
            (VersionState::Condemned { .. }, Some(version)) => Some(settle(version.status)),
            (VersionState::Condemned { .. }, None) => Some(Task::Vanished(label)),
            (VersionState::Deleted { at, .. }, None) => expire(*at),
            _ if !inventory.is_settled(*written) || awaited => None,
            (VersionState::Pending | VersionState::Deleted { .. }, Some(version)) => {
                Some(settle(version.status))
            }
            (_, Some(_)) => None,
            // A rejected version's record says which bytes are not to be copied from another stack again.
            (VersionState::Purged, None) => {
                let is_rejected = survey.rejected.contains_key(&label);
                (uploads.is_empty() && !is_rejected).then_some(Task::ForgetVersion(label))
            }
            // Beanstalk answers with an empty list for what the caller may not see.
            _ if survey.versions.is_empty() => None,
            (VersionState::Failed, None) => expire(*written),
            _ if record.bundle.is_some() => Some(Task::Vanished(label)),
            _ => (!needed).then_some(Task::ForgetVersion(label)),
        });
    }
    tasks
}

fn purge(
    record: &VersionRecord,
    label: Label,
    at: Timestamp,
    inventory: &Inventory,
) -> Option<Task> {
    // The bundle of an adopted version is not ours to delete. While Beanstalk may go on listing
    // the version, only its record tells that it is gone.
    let Some(bundle) = record.bundle.as_ref().filter(|_| record.own.is_some()) else {
        return inventory.is_settled(at).then_some(Task::ForgetVersion(label));
    };
    let objects = inventory.objects.get(&bundle.key).cloned().unwrap_or_default();
    (!inventory.named.contains(&bundle.key)).then_some(Task::Purge(label, objects))
}

/// Copies that nothing names: of bytes that were already a version, or left by a crash.
fn orphans<'a>(
    survey: &'a Survey,
    inventory: &'a Inventory,
    pending: &'a BTreeSet<String>,
) -> impl Iterator<Item = &'a ObjectVersion> {
    let records = survey.records.values().map(|stored| &stored.value);
    let kept = records.filter(|record| record.state != VersionState::Purged);
    let kept: BTreeSet<_> = kept.filter_map(|record| Some(&record.bundle.as_ref()?.key)).collect();
    (inventory.objects.iter())
        .filter(move |(key, _)| {
            !kept.contains(key) && !inventory.named.contains(*key) && !pending.contains(*key)
        })
        .filter(|(key, _)| copy_owner(key).as_ref() == Some(inventory.app))
        .flat_map(|(_, versions)| versions)
        .filter(|version| inventory.is_settled(version.time))
}

impl Inventory<'_> {
    fn is_settled(&self, time: Timestamp) -> bool {
        time + SETTLED < self.at
    }

    /// The copies that register may yet make into versions.
    fn pending_copies(&self) -> BTreeSet<String> {
        let mut pending = BTreeSet::new();
        let unknown = UploadRecord::default();
        for (key, versions) in self.objects {
            if let Some(key) = BundleKey::parse(key).filter(|key| key.app == *self.app) {
                let record = self.uploads.get(&key.path).map_or(&unknown, |stored| &stored.value);
                pending.extend(record.unhandled(versions).map(|version| key.copy(&version.id)));
            }
        }
        pending
    }

    /// The uploads of a version that still exist.
    fn uploads_of<'a>(
        &'a self,
        record: &'a VersionRecord,
    ) -> impl Iterator<Item = &'a ObjectVersion> {
        let uploads = record.own.iter().flat_map(|own| &own.uploads);
        uploads
            .filter_map(|(key, id)| self.objects.get(key)?.iter().find(|version| version.id == *id))
    }
}

/// The record and the notice of a version that Beanstalk has lost, unless it is `listed` after all.
pub fn vanished(
    label: &Label,
    record: &VersionRecord,
    listed: Option<Version>,
    at: Timestamp,
) -> Option<(VersionRecord, Option<Notice>)> {
    let (forced, how) = match record.state {
        _ if listed.is_some_and(|listed| listed.bundle == record.bundle) => return None,
        VersionState::Condemned { forced, .. } => (forced, Some("by a run that was cut short")),
        VersionState::Pending => (false, None),
        _ => (false, Some("by someone else")),
    };
    let notice =
        |how| Notice::new(Kind::VersionDeleted, format!("{label} was deleted {how}")).label(label);
    Some((record.with_state(VersionState::Deleted { at, forced }), how.map(notice)))
}

/// The environments whose Ready is not enough to empty the trash: it has no days to fall back on.
pub fn distrusted(survey: &Survey) -> impl Iterator<Item = &Environment> {
    let mut states = survey.records.values().map(|record| &record.value.state);
    let is_hasty = survey.retention().is_some_and(|rules| rules.trash_days == 0)
        && states.any(|state| matches!(state, VersionState::Deleted { .. }));
    survey.envs.iter().filter(move |env| is_hasty && env.is_ready())
}

/// Whether an environment that was `listed` as Ready may have just taken a deploy all the same:
/// its latest operation has no final event.
fn is_unfinished(events: &[Event], listed: Timestamp) -> bool {
    use EventKind::{Completed, Failed, Swapping};
    let latest = events.iter().rev().find(|event| event.request.is_some());
    let ends = |e: &&Event| e.time <= listed && matches!(e.kind, Completed | Failed | Swapping);
    latest
        .is_some_and(|latest| !events.iter().filter(ends).any(|end| end.request == latest.request))
}
