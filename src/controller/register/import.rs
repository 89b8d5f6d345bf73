//! Making another stack's bundle a version: copy it, check its digest, and claim a label.

use super::register_bundle;
use crate::{
    aws::{Cause, Result},
    controller::context::{Controller, until_settled},
    ledger::Transaction,
    model::{
        App, Fault, ImportRecord, ImportRequest, Location, Offered, Outcome, Stamp, UploadWait,
        bundle::Form, copy_key,
    },
    plan::versions::registration::{self, Bundle, BundleOrigin, Progress},
};

/// Takes the copy with this id as far as it can go. Reconcile tells a person of what goes wrong.
pub async fn import(cx: &Controller, app: &App, id: &str) -> Result<()> {
    until_settled(|| async {
        let old = cx.ledger.get::<ImportRecord>(app, id).await?;
        let is_wanted = old.value.refusal.is_none() && !cx.observe_only;
        let Some(request) = old.value.request.as_ref().filter(|_| is_wanted) else { return Ok(()) };
        let (mut new, mut transaction) = (old.value.clone(), cx.ledger.transaction(app));
        let is_done = match cx.clock.within(8, progress(cx, app, request, &mut transaction)).await {
            Ok(progress) => registration::conclude_import(&mut new, progress),
            Err(error) if matches!(error.cause, Cause::Conflict | Cause::Throttled) => {
                return Err(error);
            }
            Err(error) => {
                Fault::note(&mut new.fault, (&error.to_string(), error.is_lasting()), cx.now());
                false
            }
        };
        let is_full = new.waiting == Some(UploadWait::Quota);
        if is_done {
            transaction.delete(id, &old);
        } else if new != old.value {
            transaction.put(id, &old, new);
        }
        cx.commit(transaction).await?;
        if is_full {
            super::version::quota_reached(cx, app).await?;
        }
        Ok(())
    })
    .await
}

async fn progress(
    cx: &Controller,
    app: &App,
    request: &ImportRequest,
    last: &mut Transaction,
) -> Result<Progress> {
    let ImportRequest { stack, key, version, asked, .. } = request;
    let Offered { label, name, size, uploaded, description, author, .. } = version.clone();
    // Each request has a copy of its own, so one that was refused never stands in for the next.
    let to = copy_key(app, &format!("{asked} {} {key}", stack.bucket), Form::of(key));
    let Some(sha256) = cx.bucket.import(stack, key, &to).await? else {
        return Ok(Progress::Done(Outcome::Vanished));
    };
    if let Some(refusal) = registration::mismatch(request, &sha256) {
        return Ok(refusal);
    }
    last.author = author.clone().unwrap_or_default();
    let bundle = Bundle {
        app,
        name,
        size,
        origin: BundleOrigin::Import(request),
        stamp: &Stamp { time: uploaded, rank: 0, key: label.to_string() },
        copy: Location { bucket: cx.bucket.name.to_string(), key: to },
        sha256,
        description,
        author,
        warnings: Vec::new(),
    };
    register_bundle(cx, &bundle, version.labels(), last).await
}
