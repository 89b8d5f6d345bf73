//! The reads behind what a stack that only observes says of uploads.

use crate::{
    aws::Result,
    controller::{
        context::Controller,
        uploads::{objects, unhandled},
    },
    model::{App, BundleKey, Notice, UploadWait},
    plan::observed::{self, Prospect, Upload},
};

/// The notice of what would come of an upload, if the stack acted.
pub async fn foresee(cx: &Controller, key: &BundleKey) -> Result<Notice> {
    let loaded = cx.files.manifest(&key.app).await?;
    let prospect = Prospect {
        key,
        manifest: loaded.manifest.as_ref().map(Option::as_deref),
        uploads: &unregistered(cx, &key.app).await?,
        is_label_taken: cx.beanstalk.version(&key.app, &key.name()).await?.is_some(),
        now: cx.now(),
    };
    Ok(observed::announce(&prospect))
}

/// The uploads that wait because the stack only observes, or that are yet to be checked.
pub async fn unregistered(cx: &Controller, app: &App) -> Result<Vec<Upload>> {
    let objects = objects(cx, &format!("{app}/")).await?;
    let upload = |(key, wait): (BundleKey, Option<UploadWait>)| {
        let time = objects.get(&key.key())?.first()?.time;
        let is_checked = wait == Some(UploadWait::ObserveOnly);
        (is_checked || wait.is_none()).then_some(Upload { key, time, is_checked })
    };
    Ok(unhandled(cx, app, &objects).await?.into_iter().filter_map(upload).collect())
}
