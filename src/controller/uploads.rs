//! What the bucket holds that register is yet to deal with.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::context::Controller;
use crate::{
    aws::{Objects, Result},
    model::{
        App, AppRecord, Application, BundleKey, Key, Kind, Notice, ROOT, RunRecord, Unhandled,
        UploadRecord, bundle::Form,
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
        let first = cx.ledger.get::<RunRecord>(ROOT, "resync").await?.value.first;
        let since = first.unwrap_or(cx.now()) - BEFORE_RESYNC;
        for (_, versions) in objects.iter_mut().filter(|(key, _)| is_odd(key)) {
            versions.retain(|version| version.time >= since);
        }
    }
    Ok(objects)
}

/// The applications with files in the bucket, or a record in the ledger.
pub async fn known_applications(cx: &Controller, objects: &Objects) -> Result<BTreeSet<App>> {
    let recorded = cx.ledger.all::<_, AppRecord>(ROOT, App::known).await?.into_keys();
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
    let records = cx.ledger.all::<_, UploadRecord>(app, String::from).await?;
    let (prefix, unknown) = (format!("{app}/"), UploadRecord::default());
    let objects = objects.range(prefix.clone()..).take_while(|(key, _)| key.starts_with(&prefix));
    let unhandled = objects.filter_map(|(key, versions)| {
        let key = BundleKey::parse(key)?;
        let record = records.get(&key.path).map_or(&unknown, |stored| &stored.value);
        record.next(versions).map(|_| (key, record.waiting))
    });
    Ok(unhandled.collect())
}

/// Tells register again of each upload that it has not finished with.
pub async fn announce_uploads(cx: &Controller, app: &App, objects: &Objects) -> Result<()> {
    cx.prompt(Vec::from_iter(unhandled(cx, app, objects).await?.iter().map(|(key, _)| found(key))))
        .await
}

pub fn found(key: &BundleKey) -> Notice {
    Notice::new(Kind::UploadFound, "An upload is yet to be registered").app(&key.app).key(key.key())
}
