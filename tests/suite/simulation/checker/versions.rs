//! No needed version or bundle is deleted, and a label's bytes never change.

use std::time::{Duration, SystemTime};

use beanpole::{
    local,
    sandbox::{BUCKET, Call, Sandbox, Status},
};
use bytes::Bytes;

use super::{Checker, Invariant, Looks, is_release};
use crate::simulation::{
    coverage::Seen,
    requests::{APP, EXCLUDED, File, Quality, Requests, Retention, Source},
};

const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, PartialEq)]
pub struct Bundle {
    pub name: String,
    pub bytes: Bytes,
    pub quality: Quality,
}

impl Bundle {
    pub fn new(name: String, serial: u32, quality: Quality) -> Self {
        Self { name, bytes: local::zip(&[("Procfile", &format!("web: {serial}"))]).into(), quality }
    }

    pub fn is_followed(&self) -> bool {
        !self.name.starts_with(EXCLUDED)
    }
}

/// A label that is a version, or once was.
pub struct Known {
    /// `None` if someone else registered it.
    pub upload: Option<Bundle>,
    /// Its bytes came from the other stack, and were uploaded here under no name.
    pub(super) is_imported: bool,
    /// When it was last deleted, while it is not a version.
    pub deleted: Option<SystemTime>,
    pub(super) last_deleted: Option<SystemTime>,
    pub(super) place: (String, String),
    bytes: Bytes,
    /// When cleanup last deleted it, while it is not a version.
    cleaned: Option<SystemTime>,
}

impl Known {
    fn new(upload: Option<Bundle>, place: (String, String), bytes: Bytes) -> Self {
        Self {
            upload,
            is_imported: false,
            deleted: None,
            last_deleted: None,
            place,
            bytes,
            cleaned: None,
        }
    }

    pub(super) fn quality(&self) -> Quality {
        self.upload.as_ref().map_or(Quality::Good, |bundle| bundle.quality)
    }

    pub(super) fn has_bundle(&self, sandbox: &Sandbox) -> bool {
        sandbox.object(&self.place.0, &self.place.1).is_some()
    }
}

impl Checker {
    pub fn note_foreign_versions(&mut self, sandbox: &Sandbox) {
        for version in sandbox.eb().versions(APP) {
            let place = version.bundle.unwrap();
            let bytes = sandbox.object(&place.0, &place.1).map(|object| object.body);
            let known = || Known::new(None, place, bytes.unwrap());
            self.labels.entry(version.label).or_insert_with(known);
        }
    }

    pub fn on_upload(&mut self, sandbox: &Sandbox, bundle: Bundle) {
        let again = self.uploads.iter().any(|(_, earlier)| *earlier == bundle);
        let how = if again { "again" } else { "anew" };
        self.tell(
            sandbox.now(),
            format!("{} is uploaded {how}: {:?}", bundle.name, bundle.quality),
        );
        if !bundle.is_followed() {
            self.coverage.add(Seen::ExcludedUpload);
        }
        self.uploads.push((sandbox.now(), bundle));
        self.check_bundles(sandbox);
    }

    pub fn on_outside_deletion(&mut self, now: SystemTime, label: &str) {
        self.tell(now, format!("someone deletes version {label}"));
        self.coverage.add(Seen::OutsideDeletion);
        let known = self.labels.get_mut(label).unwrap();
        (known.deleted, known.last_deleted) = (known.deleted.or(Some(now)), Some(now));
    }

    /// The places in the order of uploads that this label's bytes have.
    pub(super) fn uploads_of(&self, label: &str) -> impl Iterator<Item = usize> {
        let bundle = self.labels.get(label).and_then(|known| known.upload.as_ref());
        (0..self.uploads.len()).filter(move |at| Some(&self.uploads[*at].1) == bundle)
    }

    pub(super) fn on_version(&mut self, sandbox: &Sandbox, call: &Call) {
        let label = call.param("VersionLabel").unwrap();
        let part = |name| call.params["SourceBundle"][name].as_str().unwrap().to_owned();
        let place = (part("S3Bucket"), part("S3Key"));
        let Some(bytes) = sandbox.object(&place.0, &place.1).map(|it| it.body) else {
            return self.fail(Invariant::NeededStays, format!("{label} has no bundle of its own"));
        };
        let find = |uploads: &[(SystemTime, Bundle)]| {
            uploads.iter().map(|(_, bundle)| bundle).find(|it| it.bytes == bytes).cloned()
        };
        let (upload, import) = (find(&self.uploads), find(&self.upstream.uploads));
        let is_imported = upload.is_none() && import.is_some();
        if is_imported {
            self.coverage.add(Seen::Import);
            self.has_unrecorded_version = true;
        }
        let mut new = Known { is_imported, ..Known::new(upload.or(import), place, bytes) };
        match (self.labels.get(label), &new.upload) {
            (Some(old), _) if old.bytes == new.bytes => {
                new.last_deleted = old.last_deleted;
                self.coverage.add(Seen::Restore);
            }
            (Some(old), _) if !self.is_forgotten(sandbox, old) => {
                self.fail(Invariant::BytesNeverChange, format!("{label} came back with others"));
            }
            (_, Some(bundle)) if label == bundle.name => self.coverage.add(Seen::Registration),
            (_, Some(bundle)) if label.starts_with(&format!("{}-", bundle.name)) => {
                self.coverage.add(Seen::LabelClash);
            }
            _ => self.fail(Invariant::BytesNeverChange, format!("{label} is not that upload")),
        }
        sandbox.eb().on_label(label, new.quality().ending());
        self.labels.insert(label.into(), new);
    }

    /// A label is free again once its version has left the trash and nothing holds its bytes.
    fn is_forgotten(&self, sandbox: &Sandbox, old: &Known) -> bool {
        let held = sandbox.object_versions(BUCKET).iter().any(|object| object.body == old.bytes);
        let trash = self.current().retention.map_or(0, |rules| rules.trash_days);
        !held && old.deleted.is_some_and(|at| at + DAY * trash as u32 <= sandbox.now())
    }

    pub(super) fn on_refused_update(&mut self, call: &Call) {
        let (label, env) = (call.param("VersionLabel"), call.param("EnvironmentName"));
        let known = label.and_then(|label| self.labels.get(label));
        if known.is_some_and(|known| known.cleaned.is_some()) {
            let why = format!("cleanup deleted {label:?}, which was on its way to {env:?}");
            self.fail(Invariant::NeededStays, why);
        }
    }

    pub(super) fn on_deletion(&mut self, sandbox: &Sandbox, call: &Call, looks: Looks) {
        let (label, now) = (call.param("VersionLabel").unwrap(), call.time);
        if self.labels[label].deleted.is_some() {
            return;
        }
        self.coverage.add(Seen::Deletion);
        let first = self.first_uploaded(label);
        let permits = |rules: &Retention| {
            first.map_or(rules.adopt, |at| at + DAY * rules.keep_days as u32 <= now + SECOND)
        };
        // Nothing can close the gap between the last look, which follows the mark, and the call.
        let read = looks.read_manifest.max(looks.wrote_ledger);
        let listed = looks.listed_environments.max(looks.wrote_ledger) - self.switches.stale_ready;
        let allowed = self.requests_since(read).any(|(_, requests)| {
            requests.manifest == File::Valid
                && requests.retention.as_ref().is_some_and(permits)
                && !is_named(requests, label)
        });
        if !allowed {
            self.fail(Invariant::NeededStays, format!("the manifest keeps {label}, or names it"));
        }
        for env in sandbox.eb().environments().iter().filter(|env| env.application == APP) {
            let instances = env.instances.iter().map(|instance| instance.label.as_deref());
            if !instances.chain([env.label.as_deref(), env.moving_to()]).any(|l| l == Some(label)) {
                continue;
            }
            let outside =
                self.pasts.get(&env.id).filter(|past| past.outside_deploy >= Some(listed));
            match outside.is_some_and(|past| past.outside_label.as_deref() == Some(label)) {
                true => self.coverage.add(Seen::DeletedInWindow),
                false => self.fail(Invariant::NeededStays, format!("{} needs {label}", env.name)),
            }
        }
        let known = self.labels.get_mut(label).unwrap();
        (known.deleted, known.cleaned, known.last_deleted) = (Some(now), Some(now), Some(now));
        self.check_bundles(sandbox);
    }

    pub(super) fn on_bucket_write(&mut self, sandbox: &Sandbox, call: &Call, looks: Looks) {
        let key = call.param("Key").unwrap_or_default();
        let (ours, rules) = (key.starts_with(".beanpole/bundles/shop/"), self.current().retention);
        let upload = call.operation == "DeleteObject"
            && key.ends_with(".zip")
            && rules.is_some_and(|rules| rules.delete_uploads);
        let erases = call.operation == "DeleteObject" && is_release(call);
        if call.param("Bucket") != Some(BUCKET) || !(ours || upload || erases) {
            self.fail(Invariant::OnlyWhatIsManaged, format!("{} of {key}", call.operation));
        }
        if ours && call.operation == "DeleteObject" {
            self.judge_offered_bundle(key, looks);
        }
        self.check_bundles(sandbox);
        let lost = self.labels.iter().find(|(_, k)| k.place.1 == key && !k.has_bundle(sandbox));
        let Some((label, known)) = lost.filter(|_| call.operation == "DeleteObject") else {
            return;
        };
        let trash = DAY * rules.map_or(u32::from(u16::MAX), |rules| rules.trash_days as u32);
        let early = known.deleted.is_none_or(|at| call.time < at + trash);
        let named = self.requests_since(looks.began).all(|(_, requests)| is_named(requests, label));
        let used = sandbox.eb().environments().iter().any(|env| {
            env.application == APP
                && env.status != Status::Terminated
                && [env.label.as_deref(), env.moving_to()].contains(&Some(label))
        });
        if early || named || used {
            let why =
                format!("the bundle of {label} went: early {early}, named {named}, used {used}");
            self.fail(Invariant::NeededStays, why);
        }
        self.coverage.add(Seen::Purge);
    }

    /// Beanstalk reads a version's key at every deploy.
    fn check_bundles(&mut self, sandbox: &Sandbox) {
        let mut versions = self.labels.iter().filter(|(_, known)| known.deleted.is_none());
        let broken = versions.find_map(|(label, known)| {
            match sandbox.object(&known.place.0, &known.place.1) {
                None => Some((Invariant::NeededStays, format!("the bundle of {label} is gone"))),
                Some(object) => (object.body != known.bytes)
                    .then(|| (Invariant::BytesNeverChange, format!("{label} has other bytes"))),
            }
        });
        if let Some((invariant, why)) = broken {
            self.fail(invariant, why);
        }
    }
}

/// S3 rounds an upload's time down to this.
const SECOND: Duration = Duration::from_secs(1);

/// Whether an entry is pinned to the label, or held on it.
fn is_named(requests: &Requests, label: &str) -> bool {
    let mut entries =
        requests.entries.iter().filter(|e| e.listed && requests.manifest != File::Missing);
    entries.any(|e| {
        (e.hold.as_deref() == Some(label) && e.or_hold.is_empty())
            || e.source == Source::Pin(label.into())
    })
}
