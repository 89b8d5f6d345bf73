//! The register function: check an upload, pin its bytes, and make it an application version.
//!
//! Each step can be repeated. The copy's key follows from the upload's version id, the label is
//! claimed in the ledger before Beanstalk hears of it, and the upload is marked done last.

mod import;
pub mod observing;
pub mod version;

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;

use self::{
    import::import,
    version::{ensure, quota_reached},
};
use super::{
    context::{Controller, Failures, until_settled},
    faults::side_by_side,
    uploads::{announce_uploads, objects},
};
use crate::{
    aws::{Bucket, Cause, Filter, Result},
    ledger::Transaction,
    model::{
        AppRecord, Author, BundleKey, Label, Location, ObjectVersion, Outcome, ROOT, Stamp, Stored,
        UploadRecord, UploadWait, VersionRecord, Witness, bundle,
    },
    plan::versions::registration::{self, Bundle, BundleOrigin, Progress},
    trigger::{Hint, Sighting},
};

pub async fn run(cx: &Controller, hints: BTreeSet<Hint>, seen: &[Sighting]) -> Failures {
    let witnesses = &Vec::from_iter(seen.iter().filter_map(|sighting| sighting.witness(cx.now())));
    let mut by_app: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for hint in &hints {
        if let Hint::Upload(BundleKey { app, .. }) | Hint::Import(app, _) = hint {
            by_app.entry(app).or_default().push(hint);
        }
    }
    let mut work = Vec::new();
    for hints in by_app.into_values() {
        work.push(async move {
            let mut failures = Failures::new();
            for hint in hints {
                let outcome = match hint {
                    Hint::Upload(key) => register(cx, key, witnesses).await,
                    Hint::Import(app, id) => Box::pin(import(cx, app, id)).await,
                    _ => Ok(()),
                };
                failures.extend(outcome.err().map(|error| (hint.clone(), error)));
            }
            failures
        });
    }
    side_by_side(work).await.into_iter().flatten().collect()
}

/// Deals with each upload to the key that is new, oldest first.
async fn register(cx: &Controller, key: &BundleKey, witnesses: &[Witness]) -> Result<()> {
    while until_settled(|| register_next(cx, key, witnesses)).await? {}
    Ok(())
}

/// Returns whether there is another to deal with now.
async fn register_next(cx: &Controller, key: &BundleKey, witnesses: &[Witness]) -> Result<bool> {
    let old = cx.ledger.get::<UploadRecord>(&key.app, &key.path).await?;
    // Another invocation has noted the fault that this one spent its time on.
    if old.value.fault.is_some() && !cx.clock.has_time() {
        return Ok(false);
    }
    let versions = objects(cx, &key.key()).await?.remove(&key.key()).unwrap_or_default();
    let (mut new, mut transaction) = (old.value.clone(), cx.ledger.transaction(&key.app));
    new.waiting = None;
    let (mut failure, fault) = (None, new.fault.take());
    if let Some((upload, stamp)) = old.value.next(&versions) {
        let witness = witnesses.iter().find(|witness| witness.subject == upload.id);
        transaction.author = witness.map(Witness::author).unwrap_or_default();
        let mut reached = Ok(Progress::Waits(UploadWait::Beanstalk));
        if cx.clock.has_time() {
            reached = cx.clock.within(8, progress(cx, key, upload, &stamp, &mut transaction)).await;
        }
        if matches!(reached, Ok(Progress::Waits(UploadWait::ObserveOnly)))
            && old.value.waiting != Some(UploadWait::ObserveOnly)
        {
            let foreseen = cx.clock.within(8, observing::foresee(cx, key)).await;
            reached = foreseen.map(|notice| Progress::Foreseen(notice.into()));
        }
        let notice = match reached {
            Ok(reached) => registration::conclude(&mut new, &key.app, (upload, stamp), reached),
            Err(error) if matches!(error.cause, Cause::Conflict | Cause::Throttled) => {
                return Err(error);
            }
            Err(error) => {
                // Only what is wrong with this very object is a reason to pass over it.
                let is_replaced =
                    Bucket::MOVES_UPLOADS.contains(&error.call) && upload.id != versions[0].id;
                (new.fault, new.waiting) = (fault, old.value.waiting);
                let told = (&*error.to_string(), error.is_lasting());
                let notice = registration::fail(
                    &mut new,
                    &key.app,
                    (upload, stamp),
                    told,
                    is_replaced,
                    cx.now(),
                );
                failure = Some(error).filter(|_| new.fault.iter().any(|it| it.told.is_none()));
                notice
            }
        };
        transaction.say(notice);
    }
    let (waiting, more) = (new.waiting, new.next(&versions).is_some());
    if new != old.value {
        transaction.put(&key.path, &old, new);
    }
    cx.commit(transaction).await?;
    failure.map_or(Ok(()), Err)?;
    if waiting == Some(UploadWait::Quota) {
        quota_reached(cx, &key.app).await?;
    } else if old.value.waiting == Some(UploadWait::Quota) {
        announce_uploads(cx, &key.app, &objects(cx, &format!("{}/", key.app)).await?).await?;
    }
    Ok(more && waiting.is_none())
}

/// Takes the upload as far as it can go. What it adds to `last` is committed with the outcome.
async fn progress(
    cx: &Controller,
    key: &BundleKey,
    upload: &ObjectVersion,
    stamp: &Stamp,
    last: &mut Transaction,
) -> Result<Progress> {
    let (mut inspection, mut description) = (bundle::Inspection::new(upload.size, &key.path), None);
    let mut report = loop {
        match inspection.step() {
            bundle::Step::Done(report) => break report,
            bundle::Step::Read(range) => {
                let Some((bytes, metadata)) = cx.bucket.read(upload, range).await? else {
                    return Ok(Progress::Done(Outcome::Vanished));
                };
                inspection.feed(bytes);
                description = metadata.description;
                last.author = metadata.author.unwrap_or(last.author.clone());
            }
        }
    };
    if registration::depends_on_platform(key.form(), &report) {
        let envs = cx.beanstalk.environments(&Filter::app(&key.app)).await?;
        registration::judge_for_platforms(key.form(), &mut report, &envs);
    }
    if let Some(reason) = report.refusal {
        return Ok(Progress::Done(Outcome::Rejected { reason }));
    }
    if cx.observe_only {
        return Ok(Progress::Waits(UploadWait::ObserveOnly));
    }
    let copy = Location { bucket: cx.bucket.name.to_string(), key: key.copy(&upload.id) };
    let mut copied = cx.clock.within(10, cx.bucket.copy(upload, &copy.key)).await;
    if let Err(error) = &mut copied {
        error.call = Bucket::COPY;
    }
    let Some(sha256) = copied? else {
        return Ok(Progress::Done(Outcome::Vanished));
    };
    let labels = key.labels(&sha256);
    let bundle = Bundle {
        app: &key.app,
        name: key.name(),
        size: upload.size,
        origin: BundleOrigin::Upload(upload),
        stamp,
        copy,
        sha256,
        description,
        author: Some(last.author.clone()).filter(|it| *it != Author::default()),
        warnings: report.warnings,
    };
    register_bundle(cx, &bundle, labels, last).await
}

/// Makes a bundle that has been copied a version, under the first of these labels that it can have.
async fn register_bundle(
    cx: &Controller,
    bundle: &Bundle<'_>,
    labels: Vec<Label>,
    last: &mut Transaction,
) -> Result<Progress> {
    let app = bundle.app;
    let process = match cx.files.manifest(app).await?.manifest {
        Ok(manifest) => manifest.is_some_and(|manifest| manifest.process),
        Err(_) => cx.ledger.get::<AppRecord>(ROOT, app).await?.value.process,
    };
    let records = try_join_all(labels.iter().map(|label| cx.ledger.get(app, label))).await?;
    let mut labels = labels.into_iter().zip(records).collect();
    bundle.choose(&mut labels);
    for (label, stored) in labels {
        match try_label(cx, bundle, (&label, stored), process, last).await? {
            Progress::Taken => {}
            progress => return Ok(progress),
        }
    }
    Ok(Progress::Taken)
}

/// Claims a label in the ledger, and then has Beanstalk create it.
async fn try_label(
    cx: &Controller,
    bundle: &Bundle<'_>,
    (label, mut stored): (&Label, Stored<VersionRecord>),
    process: bool,
    last: &mut Transaction,
) -> Result<Progress> {
    let (app, before) = (bundle.app, stored.value.clone());
    let is_unknown = before.own.is_none() && before.bundle.is_none();
    let listed = if is_unknown { cx.beanstalk.version(app, label).await? } else { None };
    let claim = match bundle.claim(label, &before, listed, cx.now()) {
        Ok(claim) => claim,
        Err(progress) => return Ok(progress),
    };
    if let Some(pending) = registration::mark(&before, &claim) {
        stored = cx.put_version(app, label, &stored, pending).await?;
    }
    let presence = ensure(cx, app, label, &claim, process).await?;
    let (record, progress) = bundle.settle(label, claim, presence);
    if let Progress::Done(Outcome::Registered { .. }) = progress {
        last.say([bundle.announce(label, &before)]);
    }
    match record {
        Some(record) if progress == Progress::Taken => {
            _ = cx.put_version(app, label, &stored, record).await?
        }
        Some(record) => _ = last.put_version(label, &stored, record),
        None => {}
    }
    Ok(progress)
}
