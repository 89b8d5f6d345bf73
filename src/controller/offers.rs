//! Other stacks' offers. Only the functions may read them, so the ledger keeps what they last read.

use std::time::Duration;

use tokio::time::timeout;

use super::context::Controller;
use crate::{
    aws::{Cause, Error, Fetched, Result, offer},
    model::{
        App, EnvName, Fault, ImportRecord, ImportRequest, Kind, Notice, Offer, OfferRecord, Remote,
        WatchedOffer, import_id, printable,
    },
};

/// How long a read may take. A source that hangs must not hold up a rollback here.
const PATIENCE: Duration = Duration::from_secs(5);

/// What the functions last read of a source.
pub async fn last_read(cx: &Controller, app: &App, source: &EnvName) -> Result<OfferRecord> {
    Ok(cx.ledger.get::<OfferRecord>(app, source).await?.value)
}

/// As `last_read`, for a plan that is only shown, whose manifest may name another place.
pub async fn known(
    cx: &Controller,
    app: &App,
    source: &EnvName,
    remote: &Remote,
) -> Result<OfferRecord> {
    Ok(of_place(last_read(cx, app, source).await?, remote))
}

fn of_place(record: OfferRecord, remote: &Remote) -> OfferRecord {
    if record.remote.as_ref() == Some(remote) {
        return record;
    }
    OfferRecord { remote: Some(remote.clone()), ..OfferRecord::default() }
}

/// Reads a source's offer now. What goes wrong with that is in the record, and fails no plan.
pub async fn refreshed(
    cx: &Controller,
    app: &App,
    source: &EnvName,
    remote: &Remote,
) -> Result<OfferRecord> {
    let old = match cx.ledger.get::<OfferRecord>(app, source).await {
        // A damaged record is only a copy.
        Err(error) if error.is_lasting() => None,
        stored => Some(stored?),
    };
    let mut record = of_place(old.clone().unwrap_or_default().value, remote);
    let etag = record.etag.take();
    let known = if record.fault.is_none() { etag.as_deref() } else { None };
    let fault = match read(cx, app, remote, known).await {
        Ok(Fetched::Unchanged) => {
            record.etag = etag;
            None
        }
        Ok(Fetched::Found(file)) => {
            record.etag = Some(file.etag);
            let offer = Offer::parse(&file.bytes, app, &remote.entry, cx.now());
            let offer = offer.map(|offer| record.offer = Some(offer));
            offer.err().map(|why| (format!("its offer cannot be used: {why}"), true))
        }
        Ok(Fetched::Missing) => Some((unreadable(remote, "is not there"), true)),
        Err(error) => Some((explain(remote, &error), error.is_lasting())),
    };
    match fault {
        Some((why, is_lasting)) => _ = Fault::note(&mut record.fault, (&why, is_lasting), cx.now()),
        None => record.fault = None,
    }
    if let Some(old) = old.filter(|old| old.value != record) {
        let mut transaction = cx.ledger.transaction(app);
        transaction.put(source, &old, record.clone());
        cx.commit(transaction).await.or_else(Error::unless_conflict)?;
    }
    Ok(record)
}

async fn read(cx: &Controller, app: &App, remote: &Remote, etag: Option<&str>) -> Result<Fetched> {
    let read = timeout(PATIENCE, offer::read(&cx.bucket, app, remote, etag)).await;
    read.unwrap_or_else(|_| Err(Error::new("s3:GetObject", Cause::Unknown, "S3 did not answer")))
}

fn explain(remote: &Remote, error: &Error) -> String {
    let stack = &remote.stack;
    match error.cause {
        // S3 answers so for a missing key too, to a reader that may not list the bucket.
        Cause::Denied => unreadable(remote, "is missing, or may not be read"),
        Cause::Refused(301) => {
            format!("the bucket {} is not in {}: correct `region`", stack.bucket, stack.region)
        }
        _ => format!("its offer cannot be read: {}", printable(&error.to_string())),
    }
}

fn unreadable(Remote { stack, entry }: &Remote, how: &str) -> String {
    format!(
        "its offer {how}: {entry} needs `share: true` there, that stack `install --share-with` this \
         account, and this stack `install --promote-from {}`. Check `bucket` and `account` too",
        stack.bucket
    )
}

/// Whether an offer is no longer the one that its followers were planned on.
pub async fn has_changed(cx: &Controller, app: &App, watched: &WatchedOffer) -> bool {
    match read(cx, app, &watched.remote, watched.etag.as_deref()).await {
        Ok(Fetched::Unchanged) => false,
        Ok(Fetched::Found(_)) => true,
        Ok(Fetched::Missing) | Err(_) => watched.etag.is_some(),
    }
}

/// Records that a version is to be copied, and tells register.
pub async fn request_import(cx: &Controller, app: &App, request: &ImportRequest) -> Result<()> {
    let version = &request.version;
    let note = |record: &mut ImportRecord| {
        if record.request.as_ref() != Some(request) {
            *record = ImportRecord { request: Some(request.clone()), ..ImportRecord::default() };
        }
        record.prompted = cx.now();
        Vec::new()
    };
    cx.amend(app, &import_id(&version.label, &version.sha256), note).await?;
    let message = format!("A version of {} is yet to be copied", request.source);
    let notice = Notice::new(Kind::UploadFound, message).app(app);
    cx.prompt([notice.label(&version.label).sha256(&version.sha256)]).await
}
