//! What the bucket holds that register is yet to deal with.

use std::collections::BTreeSet;

use super::context::Controller;
use crate::{
    aws::{Objects, Result},
    model::{App, AppRecord, BundleKey, Key, Kind, Notice, ROOT, Unhandled, UploadRecord},
};

/// The applications with files in the bucket, or a record in the ledger.
pub async fn known_applications(cx: &Controller, objects: &Objects) -> Result<BTreeSet<App>> {
    let recorded = cx.ledger.all::<_, AppRecord>(ROOT, App::known).await?.into_keys();
    let current = objects.iter().filter(|(_, all)| all.first().is_some_and(|last| !last.deleted));
    let filed = current.filter_map(|(key, _)| Key::parse(key)).map(|key| match key {
        Key::Bundle(BundleKey { app, .. }) | Key::Manifest(app) | Key::Template(app) => app,
    });
    Ok(recorded.chain(filed).collect())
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
