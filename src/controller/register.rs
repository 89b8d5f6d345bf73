//! The register function: check an upload, pin its bytes, and make it an application version.
//!
//! Each step can be repeated. The copy's key follows from the upload's version id, the label is
//! claimed in the ledger before Beanstalk hears of it, and the upload is marked done last.

use std::collections::BTreeSet;

use super::{Controller, Failures, until_settled, version::Held};
use crate::{
    aws::{Error, Filter, Transaction},
    model::{
        beanstalk::{Location, VersionStatus},
        bundle::{Inspection, Step},
        key::{BundleKey, copy_owner, is_plain},
        name::{App, Label},
        notice::{Kind, Notice},
        record::{
            AppRecord, Handled, ObjectVersion, Outcome, Own, ROOT, Stamp, Stored, UploadRecord,
            UploadWait, VersionRecord, VersionState, push_newest,
        },
        text::{printable, shorten},
    },
    trigger::Hint,
};

/// How many uploads of the same bytes a version remembers.
const MAX_UPLOADS: usize = 20;

/// An upload that passed its check and has been copied.
struct Bundle<'a> {
    key: &'a BundleKey,
    upload: &'a ObjectVersion,
    stamp: &'a Stamp,
    sha256: String,
    description: Option<String>,
    warnings: Vec<String>,
    process: bool,
}

enum Progress {
    Done(Outcome),
    Waits(UploadWait),
}

impl Controller {
    pub(super) async fn register_all(&self, hints: BTreeSet<Hint>) -> Failures {
        let mut failures = Failures::new();
        for hint in hints {
            if let Hint::Upload(key) = &hint
                && let Err(error) = self.register(key).await
            {
                failures.insert(hint, error);
            }
        }
        failures
    }

    /// Deals with each upload to the key that is new, oldest first.
    async fn register(&self, key: &BundleKey) -> Result<(), Error> {
        while until_settled(|| self.register_next(key)).await? {}
        Ok(())
    }

    /// Returns whether there is another to deal with now.
    async fn register_next(&self, key: &BundleKey) -> Result<bool, Error> {
        let old = self.aws.get::<UploadRecord>(&key.app, &key.path).await?;
        let versions = self.aws.objects(&key.key()).await?.remove(&key.key()).unwrap_or_default();
        let (mut new, mut transaction) = (old.value.clone(), self.aws.transaction(&key.app));
        new.waiting = None;
        if let Some((upload, stamp)) = old.value.next(&versions) {
            let progress = match self.aws.has_time() {
                true => self.progress(key, upload, &stamp, &mut transaction).await?,
                false => Progress::Waits(UploadWait::Beanstalk),
            };
            let notice = match &progress {
                Progress::Done(Outcome::Rejected { reason }) => {
                    Some((Kind::VersionRejected, reason.clone()))
                }
                Progress::Waits(wait @ UploadWait::Application) => {
                    Some((Kind::UploadWaiting, wait.explain(&key.app)))
                }
                Progress::Waits(UploadWait::ObserveOnly) => {
                    Some((Kind::ChangePlanned, "Would register it".into()))
                }
                _ => None,
            };
            let shown = printable(&upload.key);
            let notice = notice.map(|(kind, why)| Notice::new(kind, format!("{shown}: {why}")));
            transaction.say(new.said.news("outcome", notice.map(|notice| notice.key(&upload.key))));
            match progress {
                Progress::Done(outcome) => {
                    new.finish(Handled { version: upload.id.clone(), stamp, outcome })
                }
                Progress::Waits(wait) => new.waiting = Some(wait),
            }
        }
        let (waiting, more) = (new.waiting, new.next(&versions).is_some());
        if new != old.value {
            transaction.put(&key.path, &old, new);
        }
        self.commit(transaction).await?;
        if waiting == Some(UploadWait::Quota) {
            self.quota_reached(&key.app).await?;
        }
        Ok(more && waiting.is_none())
    }

    /// Takes the upload as far as it can go. What it adds to `last` is committed with the outcome.
    async fn progress(
        &self,
        key: &BundleKey,
        upload: &ObjectVersion,
        stamp: &Stamp,
        last: &mut Transaction,
    ) -> Result<Progress, Error> {
        let (mut inspection, mut description) =
            (Inspection::new(upload.size, &key.extension()), None);
        let mut report = loop {
            match inspection.step() {
                Step::Done(report) => break report,
                Step::Read(range) => {
                    let Some((bytes, found)) = self.aws.read(upload, range).await? else {
                        return Ok(Progress::Done(Outcome::Vanished));
                    };
                    inspection.feed(bytes);
                    description = found;
                }
            }
        };
        if let Some(backslashes) = report.backslashes.filter(|_| report.refusal.is_none()) {
            let envs = self.aws.environments(&Filter::app(&key.app)).await?;
            let linux: BTreeSet<_> =
                envs.iter().filter(|env| env.is_alive()).map(|env| env.linux).collect();
            match linux == BTreeSet::from([true]) {
                true => report.refusal = Some(backslashes),
                false => report.warnings.push(backslashes),
            }
        }
        if let Some(reason) = report.refusal {
            return Ok(Progress::Done(Outcome::Rejected { reason }));
        }
        if self.observe_only {
            return Ok(Progress::Waits(UploadWait::ObserveOnly));
        }
        let Some(sha256) = self.aws.copy(upload, &key.copy(&upload.id)).await? else {
            return Ok(Progress::Done(Outcome::Vanished));
        };
        let process = match self.wishes(&key.app).await?.manifest {
            Ok(manifest) => manifest.is_some_and(|manifest| manifest.process),
            Err(_) => self.aws.get::<AppRecord>(ROOT, &key.app).await?.value.process,
        };
        let description = description.as_deref().and_then(clean);
        let bundle =
            Bundle { key, upload, stamp, sha256, description, warnings: report.warnings, process };
        for (label, stored) in self.candidates(&bundle).await? {
            if let Some(progress) = self.try_label(&bundle, &label, stored, last).await? {
                return Ok(progress);
            }
        }
        let reason = "every label that it could have is taken: upload it under another name".into();
        Ok(Progress::Done(Outcome::Rejected { reason }))
    }

    /// The label that these bytes have, if they have one; else those that we have not given away.
    async fn candidates(
        &self,
        bundle: &Bundle<'_>,
    ) -> Result<Vec<(Label, Stored<VersionRecord>)>, Error> {
        let labels = bundle.key.labels(&bundle.sha256);
        let records =
            labels.iter().map(|label| self.aws.get::<VersionRecord>(&bundle.key.app, label));
        let records = futures_util::future::try_join_all(records).await?;
        let mut candidates: Vec<_> = labels.into_iter().zip(records).collect();
        candidates.retain(|(_, stored)| {
            stored.value.own.as_ref().is_none_or(|own| own.sha256 == bundle.sha256)
        });
        candidates.sort_by_key(|(_, stored)| stored.value.own.is_none());
        Ok(candidates)
    }

    /// `None` if someone else's version has the label.
    async fn try_label(
        &self,
        bundle: &Bundle<'_>,
        label: &Label,
        mut stored: Stored<VersionRecord>,
        last: &mut Transaction,
    ) -> Result<Option<Progress>, Error> {
        let (app, before) = (&bundle.key.app, stored.value.clone());
        let is_new = before.own.as_ref().is_none_or(|own| own.stamp <= *bundle.stamp);
        let registered =
            Outcome::Registered { label: label.clone(), warnings: bundle.warnings.clone() };
        match before.state {
            _ if before.is_condemned(self.aws.now()) => {
                return Ok(Some(Progress::Waits(UploadWait::Beanstalk)));
            }
            // Someone else's, in the trash or listed. Even a passing claim on its label would stop
            // a deploy of it, or a rollback to it.
            _ if before.own.is_none()
                && (before.bundle.is_some() || self.is_theirs(app, label).await?) =>
            {
                return Ok(None);
            }
            VersionState::Failed => return Ok(Some(unprocessable())),
            _ if before.is_deleted() && !is_new => return Ok(Some(Progress::Done(registered))),
            _ => {}
        }
        let mut record = self.claim(bundle, &before);
        let known = before.own.is_some() && before.state == VersionState::Ready;
        let pending = record.with_state(VersionState::Pending);
        if !known && pending != before {
            let mut transaction = self.aws.transaction(app);
            stored = transaction.put_version(label, &stored, pending);
            self.commit(transaction).await?;
        }
        let progress = match self.ensure(app, label, &record, bundle.process).await? {
            Held::As(VersionStatus::Usable) => {
                let what = if known { "has the same bytes as version" } else { "is version" };
                let (key, warnings) = (&bundle.upload.key, bundle.warnings.join(" "));
                let message = format!("{} {what} {label}. {warnings}", printable(key));
                let notice = Notice::new(Kind::VersionRegistered, message.trim());
                last.say([notice.label(label).key(key)]);
                Progress::Done(registered)
            }
            Held::As(VersionStatus::Processing) => {
                return Ok(Some(Progress::Waits(UploadWait::Beanstalk)));
            }
            Held::As(VersionStatus::Failed) => {
                record.state = VersionState::Failed;
                unprocessable()
            }
            Held::NoApplication => return Ok(Some(Progress::Waits(UploadWait::Application))),
            Held::QuotaFull => return Ok(Some(Progress::Waits(UploadWait::Quota))),
            Held::NoBundle => {
                // Someone removed the earlier copy. The next attempt names this upload's.
                record.state = VersionState::Purged;
                Progress::Waits(UploadWait::Beanstalk)
            }
            Held::Taken => {
                let mut transaction = self.aws.transaction(app);
                transaction.put_version(label, &stored, VersionRecord::default());
                return self.commit(transaction).await.map(|()| None);
            }
        };
        last.put_version(label, &stored, record);
        Ok(Some(progress))
    }

    /// One that names a copy of ours was registered since we read its record, so our claim will
    /// lose and we will read again.
    async fn is_theirs(&self, app: &App, label: &Label) -> Result<bool, Error> {
        let is_ours = |at: Location| at.bucket == *self.aws.bucket && copy_owner(&at.key).is_some();
        Ok(self.aws.version(app, label).await?.is_some_and(|v| !v.bundle.is_some_and(is_ours)))
    }

    /// The version's record once this upload counts towards it.
    fn claim(&self, bundle: &Bundle, before: &VersionRecord) -> VersionRecord {
        let Bundle { key, upload, stamp, .. } = *bundle;
        let mut own = before.own.clone().unwrap_or_else(|| Own {
            name: key.name(),
            sha256: bundle.sha256.clone(),
            size: upload.size,
            stamp: stamp.clone(),
            uploads: Vec::new(),
        });
        own.stamp = own.stamp.max(stamp.clone());
        push_newest(&mut own.uploads, (upload.key.clone(), upload.id.clone()), MAX_UPLOADS);
        let copy = Location { bucket: self.aws.bucket.to_string(), key: key.copy(&upload.id) };
        let kept = before.bundle.clone().filter(|_| before.state != VersionState::Purged);
        VersionRecord {
            state: VersionState::Ready,
            own: Some(own),
            bundle: kept.or(Some(copy)),
            description: before.description.clone().or(bundle.description.clone()),
            restored: None,
        }
    }
}

fn unprocessable() -> Progress {
    let reason =
        "Beanstalk could not process it, and gives no reason: check env.yaml and .ebextensions";
    Progress::Done(Outcome::Rejected { reason: reason.into() })
}

/// A description as Beanstalk takes it.
fn clean(description: &str) -> Option<String> {
    let words: Vec<_> = description
        .split(|c: char| c.is_whitespace() || !is_plain(c))
        .filter(|w| !w.is_empty())
        .collect();
    (!words.is_empty()).then(|| shorten(&words.join(" "), 200))
}
