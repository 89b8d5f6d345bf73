//! What the bucket holds that register is yet to deal with.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::context::Controller;
use crate::{
    aws::{Objects, Result},
    ledger::Listing,
    model::{
        App, AppRecord, Application, BundleKey, Handled, Key, Kind, Notice, ObjectVersion, Outcome,
        ROOT, RunRecord, Selection, Stamp, Unhandled, UploadRecord, UploadWait, VersionRecord,
        bundle::Form,
    },
};

/// How long before its first resync a release may have been running.
const BEFORE_RESYNC: SignedDuration = SignedDuration::from_mins(20);

/// The objects under a prefix, less the uploads that an earlier release passed over for their names.
/// An upgrade must not deploy a file that has lain there unused.
pub async fn objects(cx: &Controller, prefix: &str) -> Result<Objects> {
    let mut objects = cx.bucket.objects(prefix).await?;
    let is_odd =
        |key: &str| BundleKey::parse(key).is_some_and(|key| !key.form().is_named_archive());
    if objects.keys().any(|key| is_odd(key)) {
        let first = match cx.ledger.get::<RunRecord>(ROOT, "resync").await {
            Err(error) if error.is_lasting() => None,
            run => run?.value.first,
        };
        let since = first.unwrap_or(cx.now()) - BEFORE_RESYNC;
        for (_, versions) in objects.iter_mut().filter(|(key, _)| is_odd(key)) {
            versions.retain(|version| version.time >= since);
        }
    }
    Ok(objects)
}

/// The applications with files in the bucket, or a record in the ledger.
pub async fn known_applications(cx: &Controller, objects: &Objects) -> Result<BTreeSet<App>> {
    let recorded = cx.ledger.applications().await?.into_iter();
    let current = objects.iter().filter(|(_, all)| all.first().is_some_and(|last| !last.deleted));
    let filed = current.filter_map(|(key, _)| match Key::parse(key)? {
        Key::Bundle(key) => (key.form() != Form::Other).then_some(key.app),
        Key::Manifest(app) | Key::Template(app) => Some(app),
    });
    Ok(recorded.chain(filed).collect())
}

/// Drops the names that only the ledger knows: Beanstalk does not list them, and they never had a file.
pub fn drop_phantoms(apps: &mut BTreeSet<App>, objects: &Objects, listed: &[Application]) {
    let filed: BTreeSet<_> =
        objects.keys().filter_map(|key| Some(key.split_once('/')?.0)).collect();
    apps.retain(|app| filed.contains(&**app) || listed.iter().any(|it| it.name == *app));
}

pub async fn unhandled(cx: &Controller, app: &App, objects: &Objects) -> Result<Unhandled> {
    let Listing { records, damaged } = cx.ledger.list::<_, UploadRecord>(app, String::from).await?;
    let (prefix, unknown) = (format!("{app}/"), UploadRecord::default());
    let objects = objects.range(prefix.clone()..).take_while(|(key, _)| key.starts_with(&prefix));
    let unhandled = objects.filter_map(|(key, versions)| {
        let key = BundleKey::parse(key).filter(|key| !damaged.contains_key(&key.path))?;
        let record = records.get(&key.path).map_or(&unknown, |stored| &stored.value);
        record.next(versions).map(|_| (key, record.waiting))
    });
    Ok(unhandled.collect())
}

/// Tells register again of each upload that it has not finished with. Of those that wait for the
/// quota it names only the newest, which wakes the next once it has found room.
pub async fn announce_uploads(cx: &Controller, app: &App, objects: &Objects) -> Result<()> {
    let (queue, others): (Vec<_>, Vec<_>) = unhandled(cx, app, objects)
        .await?
        .into_iter()
        .partition(|it| it.1 == Some(UploadWait::Quota));
    let next = queue.iter().max_by_key(|(key, _)| objects[&key.key()].first().map(|it| it.time));
    cx.prompt(Vec::from_iter(others.iter().chain(next).map(|(key, _)| found(key)))).await
}

/// An upload that matches, is newer than this one, and is or may become a version to follow.
pub async fn newer_upload(
    cx: &Controller,
    app: &App,
    (than, glob): (&Stamp, &Selection),
    whole: &AppRecord,
) -> Result<Option<String>> {
    for (key, versions) in objects(cx, &format!("{app}/")).await? {
        let is_later = |last: &ObjectVersion| {
            !last.deleted && (key == than.key || (last.time, &key) > (than.time, &than.key))
        };
        let upload = BundleKey::parse(&key).filter(|it| glob.matches(&it.name()));
        let Some(upload) = upload.filter(|_| versions.first().is_some_and(is_later)) else {
            continue;
        };
        let record = cx.ledger.get::<UploadRecord>(app, &upload.path).await?.value;
        if record.next(&versions).is_some() {
            return Ok(Some(key));
        }
        // It was registered after the plan's records were read, or else its record is damaged.
        if let Some(Handled { outcome: Outcome::Registered { label, .. }, .. }) =
            record.handled.last()
            && !whole.rejected.contains_key(label)
        {
            let version = cx.ledger.get::<VersionRecord>(app, label).await?.value;
            if version.followable().is_some_and(|own| own.stamp > *than && glob.matches(&own.name))
            {
                return Ok(Some(key));
            }
        }
    }
    Ok(None)
}

pub fn found(key: &BundleKey) -> Notice {
    Notice::new(Kind::UploadFound, "An upload is yet to be registered").app(&key.app).key(key.key())
}
