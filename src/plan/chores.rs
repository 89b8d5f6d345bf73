//! What cleanup does besides deleting versions: it empties the trash, heals what a crash left half
//! done, and forgets what can no longer matter.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::retention::{Survey, days};
use crate::model::{
    beanstalk::VersionStatus,
    key::{BundleKey, copy_owner},
    name::{App, EnvName, Label},
    record::{ObjectVersion, Stored, UploadRecord, VersionRecord, VersionState},
};

/// Longer than any invocation, so that nothing this old is still being worked on.
const SETTLED: SignedDuration = SignedDuration::from_hours(1);

/// The bucket, as it was before the survey's records were read.
pub struct Shelves<'a> {
    pub app: &'a App,
    pub at: Timestamp,
    pub objects: &'a BTreeMap<String, Vec<ObjectVersion>>,
    pub uploads: &'a BTreeMap<String, Stored<UploadRecord>>,
    /// The keys in our bucket that any version in the region names.
    pub named: &'a BTreeSet<String>,
}

#[derive(Debug)]
pub enum Chore {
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

pub fn chores(survey: &Survey, shelves: &Shelves) -> Vec<Chore> {
    let pending = shelves.pending_copies();
    let mut chores = versions(survey, shelves, &pending);
    if survey.retention().is_some() {
        chores.extend(orphans(survey, shelves, &pending).cloned().map(Chore::Delete));
    }
    for (path, record) in shelves.uploads {
        let key = format!("{}/{path}", shelves.app);
        if shelves.is_settled(record.written) && !shelves.objects.contains_key(&key) {
            chores.push(Chore::ForgetUpload(path.clone()));
        }
    }
    let entries = survey.manifest.iter().flat_map(|manifest| &manifest.entries);
    let managed: BTreeSet<_> =
        entries.flat_map(|(name, entry)| entry.pair.iter().flatten().chain([name])).collect();
    for (name, Stored { value: record, .. }) in &survey.ledger.envs {
        let is_over = |gone: Timestamp| survey.now > gone + survey.grace("");
        let expired = record.gone.map_or(record.id.is_none(), is_over);
        let retired = record.retired.iter().filter(|(_, retired)| is_over(retired.at));
        let retired: Vec<_> = retired.map(|(id, _)| id.clone()).collect();
        if expired
            && record.is_at_rest()
            && record.settings.stops.is_empty()
            && !managed.contains(name)
        {
            chores.push(Chore::ForgetEnvironment(name.clone()));
        } else if !retired.is_empty() {
            chores.push(Chore::ForgetRetired(name.clone(), retired));
        }
    }
    chores
}

fn versions(survey: &Survey, shelves: &Shelves, pending: &BTreeSet<String>) -> Vec<Chore> {
    let (claims, mut chores) = (survey.claims(), Vec::new());
    let moving = survey.envs.iter().any(|env| env.is_alive() && !env.is_ready());
    for (label, Stored { value: record, written, .. }) in &survey.records {
        let listed = survey
            .versions
            .get(label)
            .filter(|v| record.bundle.is_none() || v.bundle == record.bundle);
        let uploads: Vec<_> = shelves.uploads_of(record).collect();
        let awaited = uploads.iter().any(|upload| {
            BundleKey::parse(&upload.key).is_some_and(|key| pending.contains(&key.copy(&upload.id)))
        });
        let (needed, label) = (claims.contains_key(label), label.clone());
        if record.is_deleted() && !awaited && survey.retention().is_some_and(|r| r.delete_uploads) {
            let unnamed = uploads.iter().filter(|upload| !shelves.named.contains(&upload.key));
            chores.extend(unnamed.map(|upload| Chore::Delete((*upload).clone())));
        }
        let settle = |status| match status {
            VersionStatus::Usable => Chore::Settle(label.clone(), VersionState::Ready),
            _ => Chore::Settle(label.clone(), VersionState::Failed),
        };
        let expire = |deleted: Timestamp| {
            let over = survey.now >= deleted + days(survey.retention()?.trash_days);
            // A deploy that began after the last look may not show its version until it ends.
            purge(record, label.clone(), deleted, shelves).filter(|_| over && !moving && !needed)
        };
        chores.extend(match (&record.state, listed) {
            // The listing must be younger than the mark's end to tell how the deletion went.
            _ if record.is_condemned(shelves.at) => None,
            (VersionState::Condemned { .. }, Some(version)) => Some(settle(version.status)),
            (VersionState::Condemned { .. }, None) => Some(Chore::Vanished(label)),
            (VersionState::Deleted { at, .. }, None) => expire(*at),
            _ if !shelves.is_settled(*written) || awaited => None,
            (VersionState::Pending | VersionState::Deleted { .. }, Some(version)) => {
                Some(settle(version.status))
            }
            (_, Some(_)) => None,
            (VersionState::Purged, None) => {
                uploads.is_empty().then_some(Chore::ForgetVersion(label))
            }
            // Beanstalk answers with an empty list for what the caller may not see.
            _ if survey.versions.is_empty() => None,
            (VersionState::Failed, None) => expire(*written),
            _ if record.bundle.is_some() => Some(Chore::Vanished(label)),
            _ => (!needed).then_some(Chore::ForgetVersion(label)),
        });
    }
    chores
}

fn purge(
    record: &VersionRecord,
    label: Label,
    deleted: Timestamp,
    shelves: &Shelves,
) -> Option<Chore> {
    // The bundle of an adopted version is not ours to delete. While Beanstalk may go on listing
    // the version, only its record tells that it is gone.
    let Some(bundle) = record.bundle.as_ref().filter(|_| record.own.is_some()) else {
        return shelves.is_settled(deleted).then_some(Chore::ForgetVersion(label));
    };
    let objects = shelves.objects.get(&bundle.key).cloned().unwrap_or_default();
    (!shelves.named.contains(&bundle.key)).then_some(Chore::Purge(label, objects))
}

/// Copies that nothing names: of bytes that were already a version, or left by a crash.
fn orphans<'a>(
    survey: &'a Survey,
    shelves: &'a Shelves,
    pending: &'a BTreeSet<String>,
) -> impl Iterator<Item = &'a ObjectVersion> {
    let records = survey.records.values().map(|stored| &stored.value);
    let kept = records.filter(|record| record.state != VersionState::Purged);
    let kept: BTreeSet<_> = kept.filter_map(|record| Some(&record.bundle.as_ref()?.key)).collect();
    (shelves.objects.iter())
        .filter(move |(key, _)| {
            !kept.contains(key) && !shelves.named.contains(*key) && !pending.contains(*key)
        })
        .filter(|(key, _)| copy_owner(key).as_ref() == Some(shelves.app))
        .flat_map(|(_, versions)| versions)
        .filter(|version| shelves.is_settled(version.time))
}

impl Shelves<'_> {
    fn is_settled(&self, time: Timestamp) -> bool {
        time + SETTLED < self.at
    }

    /// The copies that register may yet make into versions.
    fn pending_copies(&self) -> BTreeSet<String> {
        let (mut pending, unknown) = (BTreeSet::new(), UploadRecord::default());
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
