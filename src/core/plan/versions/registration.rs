//! Making an upload a version: which label it claims, and what Beanstalk's answer makes of that.

use std::cmp::Ordering;

use jiff::{SignedDuration, Timestamp};

use crate::model::{
    Alert, App, Author, Creation, Environment, Fault, Handled, ImportRecord, ImportRequest, Kind,
    Label, Location, Notice, ObjectVersion, Offered, Outcome, Own, Stamp, Stored, UploadRecord,
    UploadWait, Urgency, Version, VersionRecord, VersionState, VersionStatus,
    bundle::{self, Form},
    copy_owner, is_plain, printable, push_newest, shorten,
};

/// How many uploads of the same bytes a version remembers.
const MAX_UPLOADS: usize = 20;

/// How long processing may take before it counts as failed.
const PROCESSING_LIMIT: SignedDuration = SignedDuration::from_mins(60);

/// An upload that passed its check, or another stack's bundle, once it has been copied.
pub struct Bundle<'a> {
    pub app: &'a App,
    /// The label without any suffix.
    pub name: Label,
    pub size: u64,
    pub origin: BundleOrigin<'a>,
    pub stamp: &'a Stamp,
    pub copy: Location,
    pub sha256: String,
    pub description: Option<String>,
    pub author: Option<Author>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum BundleOrigin<'a> {
    Upload(&'a ObjectVersion),
    Import(&'a ImportRequest),
}

/// How far an upload has got.
#[derive(Debug, PartialEq)]
pub enum Progress {
    Done(Outcome),
    Waits(UploadWait),
    /// The stack only observes, and this is what would have come of the upload.
    Foreseen(Box<Notice>),
    /// Someone else's version has the label that was tried.
    Taken,
}

/// Whether Beanstalk has a version that it was asked to create.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    As(VersionStatus),
    /// Someone else's version has the label.
    Taken,
    NoApplication,
    NoBundle,
    QuotaFull,
}

impl Bundle<'_> {
    fn upload(&self) -> Option<&ObjectVersion> {
        if let BundleOrigin::Upload(upload) = self.origin { Some(upload) } else { None }
    }

    /// The label that these bytes have, if they have one; then those that we have not given away.
    pub fn choose(&self, labels: &mut Vec<(Label, Stored<VersionRecord>)>) {
        labels.retain(|(_, stored)| stored.value.own.iter().all(|own| own.sha256 == self.sha256));
        labels.sort_by_key(|(_, stored)| stored.value.own.is_none());
    }

    /// The label's record once this upload counts towards it, or why there is nothing to create.
    /// `listed` is Beanstalk's version of a label of which the ledger knows nothing.
    pub fn claim(
        &self,
        label: &Label,
        before: &VersionRecord,
        listed: Option<Version>,
        now: Timestamp,
    ) -> Result<VersionRecord, Progress> {
        // One that names a copy of ours was registered since its record was read. Our claim will
        // lose, and be made afresh.
        let is_ours = |at: Location| at.bucket == self.copy.bucket && copy_owner(&at.key).is_some();
        let is_theirs = listed.is_some_and(|version| !version.bundle.is_some_and(is_ours));
        let mut own = match &before.own {
            _ if before.is_condemned(now) => return Err(Progress::Waits(UploadWait::Beanstalk)),
            // Even a passing claim on their label would stop a deploy of it, or a rollback to it.
            None if before.bundle.is_some() || is_theirs => return Err(Progress::Taken),
            _ if before.state == VersionState::Failed => return Err(unprocessable()),
            Some(own)
                if before.is_deleted() && own.stamp > *self.stamp && self.upload().is_some() =>
            {
                return Err(self.registered(label));
            }
            Some(own) => own.clone(),
            None => Own {
                name: self.name.clone(),
                sha256: self.sha256.clone(),
                size: self.size,
                stamp: self.stamp.clone(),
                uploads: Vec::new(),
                is_imported: true,
            },
        };
        let author = match own.stamp.cmp(self.stamp) {
            Ordering::Less => self.author.clone(),
            Ordering::Equal => self.author.clone().or(before.author.clone()),
            Ordering::Greater => before.author.clone(),
        };
        if let Some(upload) = self.upload() {
            own.is_imported = false;
            push_newest(&mut own.uploads, (upload.key.clone(), upload.id.clone()), MAX_UPLOADS);
        }
        // Another stack must not make one of our uploads the newest, which `follow` would then take.
        if self.upload().is_some() || own.is_imported {
            own.stamp = own.stamp.max(self.stamp.clone());
        }
        let kept = if before.state == VersionState::Purged { None } else { before.bundle.clone() };
        Ok(VersionRecord {
            state: VersionState::Ready,
            own: Some(own),
            bundle: kept.or(Some(self.copy.clone())),
            description: before.description.clone().or(self.description.as_deref().and_then(clean)),
            author,
            restored: None,
        })
    }

    /// What Beanstalk's answer makes of a claim: the record to write, if any, and the progress.
    pub fn settle(
        &self,
        label: &Label,
        claim: VersionRecord,
        presence: Presence,
    ) -> (Option<VersionRecord>, Progress) {
        let waits = Progress::Waits;
        match presence {
            Presence::As(VersionStatus::Usable) => (Some(claim), self.registered(label)),
            Presence::As(VersionStatus::Processing) => (None, waits(UploadWait::Beanstalk)),
            Presence::As(VersionStatus::Failed) => {
                (Some(claim.with_state(VersionState::Failed)), unprocessable())
            }
            Presence::NoApplication => (None, waits(UploadWait::Application)),
            Presence::QuotaFull => (None, waits(UploadWait::Quota)),
            // Someone removed the earlier copy. The next attempt names this upload's.
            Presence::NoBundle => {
                (Some(claim.with_state(VersionState::Purged)), waits(UploadWait::Beanstalk))
            }
            Presence::Taken => (Some(VersionRecord::default()), Progress::Taken),
        }
    }

    /// The notice that it is a version.
    pub fn announce(&self, label: &Label, before: &VersionRecord) -> Notice {
        let what =
            if before.is_registered() { "has the same bytes as version" } else { "is version" };
        let notice = |message: String| {
            Notice::new(Kind::VersionRegistered, message.trim()).label(label).sha256(&self.sha256)
        };
        match self.origin {
            BundleOrigin::Upload(ObjectVersion { key, .. }) => {
                let warnings = self.warnings.join(" ");
                notice(format!("{} {what} {label}. {warnings}", printable(key))).key(key)
            }
            BundleOrigin::Import(ImportRequest { source, version, .. })
                if version.label == *label =>
            {
                notice(format!("The {label} of {source} {what} {label}"))
            }
            BundleOrigin::Import(ImportRequest {
                source,
                version: Offered { label: theirs, .. },
                ..
            }) => {
                let message = format!(
                    "The {theirs} of {source} {what} {label}, since {theirs} here is not known \
                     to hold the same bytes. {label} is what gets promoted. Find out who made the {theirs} here"
                );
                notice(message).with_urgency(Urgency::Act)
            }
        }
    }

    fn registered(&self, label: &Label) -> Progress {
        Progress::Done(Outcome::Registered {
            label: label.clone(),
            warnings: self.warnings.clone(),
        })
    }
}

/// The record to write before Beanstalk hears of a claim. A version that stands needs none.
pub fn mark(before: &VersionRecord, claim: &VersionRecord) -> Option<VersionRecord> {
    let pending = claim.with_state(VersionState::Pending);
    (!before.is_registered() && pending != *before).then_some(pending)
}

/// Whether the verdict on a bundle depends on the platforms of the application's environments.
pub fn depends_on_platform(form: Form, report: &bundle::Report) -> bool {
    report.refusal.is_none()
        && (form.is_docker() || report.backslashes.is_some() || !report.misfits.is_empty())
}

/// Refuses a bundle that no environment could run: a Docker file where none is on Docker, or a zip
/// with backslashes where all are on Linux. Elsewhere backslashes are a warning, as is whatever
/// else their platforms cannot use.
pub fn judge_for_platforms(form: Form, report: &mut bundle::Report, envs: &[Environment]) {
    let living = Vec::from_iter(envs.iter().filter(|env| env.is_alive()));
    let all =
        |test: fn(&Environment) -> bool| !living.is_empty() && living.iter().all(|it| test(it));
    if form.is_docker() && all(|env| !env.docker) {
        let why = "It is a lone Docker file, and no environment of the application is on Docker.";
        report.refusal = Some(why.into());
    } else if all(|env| env.linux) {
        report.refusal = report.backslashes.take();
    }
    report.warnings.extend(report.backslashes.take());
    report.warnings.extend(report.misfits.iter().filter_map(|misfit| misfit.warning(&living)));
}

/// Whether Beanstalk has the version, going by its answer, which is `None` if it was lost, and by
/// what it has `listed` since the call `began`. Returns `None` if nothing shows it yet.
pub fn presence(
    record: &VersionRecord,
    answer: Option<&Creation>,
    listed: Option<Version>,
    began: Timestamp,
    now: Timestamp,
) -> Option<Presence> {
    let of = |version: &Version| match version.status {
        VersionStatus::Processing if now > version.created + PROCESSING_LIMIT => {
            Presence::As(VersionStatus::Failed)
        }
        status => Presence::As(status),
    };
    // An older one may be deleted and still listed, unless Beanstalk said that it exists.
    let (unlisted, any_age) = match answer {
        Some(Creation::Created(version)) => return Some(of(version)),
        Some(Creation::NoApplication) => return Some(Presence::NoApplication),
        Some(Creation::NoBundle) => return Some(Presence::NoBundle),
        Some(Creation::Exists) => (None, true),
        Some(Creation::QuotaFull) => (Some(Presence::QuotaFull), record.restored.is_none()),
        None => (None, false),
    };
    let proof = listed.filter(|version| any_age || version.created >= began);
    proof.map(|v| if v.bundle == record.bundle { of(&v) } else { Presence::Taken }).or(unlisted)
}

/// Writes an upload's progress into its key's record, and returns any news.
pub fn conclude(
    record: &mut UploadRecord,
    app: &App,
    (upload, stamp): (&ObjectVersion, Stamp),
    progress: Progress,
) -> Option<Notice> {
    let alert = |kind, why: &str| {
        let notice = Notice::new(kind, format!("{}: {why}", printable(&upload.key)));
        Some(Alert::new(notice.key(&upload.key), ()))
    };
    let reason = "every label that it could have is taken: upload it under another name".into();
    let outcome = match progress {
        Progress::Done(outcome) => outcome,
        Progress::Taken => Outcome::Rejected { reason },
        Progress::Foreseen(notice) => {
            record.waiting = Some(UploadWait::ObserveOnly);
            return record.reported.news("outcome", Some(Alert::new(*notice, ())));
        }
        Progress::Waits(wait) => {
            record.waiting = Some(wait);
            let alert = match wait {
                UploadWait::Application => alert(Kind::UploadWaiting, &wait.explain(app)),
                // What was foreseen at first still stands.
                UploadWait::ObserveOnly => return None,
                UploadWait::Quota | UploadWait::Beanstalk | UploadWait::Fault => None,
            };
            return record.reported.news("outcome", alert);
        }
    };
    record.finish(Handled { version: upload.id.clone(), stamp, outcome: outcome.clone() });
    let Outcome::Rejected { reason } = outcome else { return None };
    Some(alert(Kind::VersionRejected, &reason)?.notice)
}

/// Notes an error that an upload has met, and returns any news. Once that has lasted, the upload
/// waits, or is rejected if it `is_replaced` by a later one to its key.
pub fn fail(
    record: &mut UploadRecord,
    app: &App,
    (upload, stamp): (&ObjectVersion, Stamp),
    error: (&str, bool),
    is_replaced: bool,
    now: Timestamp,
) -> Option<Notice> {
    let is_news = Fault::note(&mut record.fault, error, now);
    let why = record.fault.as_ref()?.told.clone()?;
    if is_replaced {
        let reason = format!("a later upload takes its place, since {why}");
        return conclude(
            record,
            app,
            (upload, stamp),
            Progress::Done(Outcome::Rejected { reason }),
        );
    }
    record.waiting = Some(UploadWait::Fault);
    let message = format!("{}: {why}", printable(&upload.key));
    is_news.then(|| Notice::new(Kind::UploadWaiting, message).key(&upload.key))
}

/// Why the copy of an offered version is refused, if it is not the bundle that was proven.
pub fn mismatch(request: &ImportRequest, digest: &str) -> Option<Progress> {
    let proven = &request.version.sha256;
    (digest != proven).then(|| {
        let reason = format!("its SHA-256 is {digest}, and what was proven there has {proven}");
        Progress::Done(Outcome::Rejected { reason })
    })
}

/// Writes the progress of a copy from another stack into its record. Returns whether it is a version.
pub fn conclude_import(record: &mut ImportRecord, progress: Progress) -> bool {
    (record.waiting, record.fault) = (None, None);
    record.refusal = match progress {
        Progress::Done(Outcome::Registered { .. }) => return true,
        Progress::Done(Outcome::Rejected { reason }) => Some(reason),
        Progress::Done(Outcome::Vanished) => {
            Some("its bundle is gone from that stack's bucket".into())
        }
        Progress::Taken => Some("every label that it could have here is taken".into()),
        Progress::Waits(wait) => {
            record.waiting = Some(wait);
            None
        }
        Progress::Foreseen(_) => None,
    };
    false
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
