//! Who is to reconcile an application. Its record's `pending` is when the tick is to begin that.
//!
//! A reconcile that must not be lost sets that to its own deadline, as a lease, and clears it at the
//! end. A later one of the whole application takes the lease over as it begins.

use crate::{
    aws::{Error, Result},
    controller::context::Controller,
    model::{App, AppRecord, EnvName, ROOT, Stored},
};

/// The application's record, as it was when the reconcile took its lease.
pub type Lease = Option<Stored<AppRecord>>;

/// Has the next tick reconcile the whole application: first from `resume` on, if the lease is ours.
pub async fn leave_pending(cx: &Controller, app: &App, resume: Option<&EnvName>) -> Result<()> {
    let mark = |record: &mut AppRecord| {
        record.resume = resume.filter(|_| record.pending == Some(cx.clock.deadline)).cloned();
        record.pending = Some(cx.now());
        Vec::new()
    };
    cx.amend(ROOT, app, mark).await.map(drop)
}

/// Takes the lease of a reconcile that ran out of time, and returns it with where that stopped.
pub async fn take_over(cx: &Controller, app: &App) -> Result<Option<(Lease, EnvName)>> {
    let record = cx.ledger.get::<AppRecord>(ROOT, app).await?;
    let Some(from) = record.value.resume.clone() else { return Ok(None) };
    Ok(take(cx, app, &record).await?.map(|lease| (Some(lease), from)))
}

async fn take(cx: &Controller, app: &App, record: &Stored<AppRecord>) -> Result<Lease> {
    let mut transaction = cx.ledger.transaction(ROOT);
    let taken =
        AppRecord { pending: Some(cx.clock.deadline), resume: None, ..record.value.clone() };
    let taken = transaction.put(app, record, taken);
    match cx.commit(transaction).await {
        Ok(()) => Ok(Some(taken)),
        Err(error) => error.unless_conflict().map(|()| None),
    }
}

/// Whether a later reconcile will cover what this long one has yet to reach. Otherwise the two would
/// go down the list together and read everything twice. Takes the lease if it is free.
pub async fn is_relieved(cx: &Controller, app: &App, lease: &mut Lease) -> Result<bool> {
    let (record, ours) = (cx.ledger.get::<AppRecord>(ROOT, app).await?, Some(cx.clock.deadline));
    if lease.as_ref().is_some_and(|lease| lease.value.pending == ours) {
        return Ok(record.value.pending != ours);
    }
    if record.value.pending.is_none() {
        *lease = take(cx, app, &record).await?.or(lease.take());
    }
    Ok(false)
}

/// Ends the lease, unless the record has changed: someone may have asked for another reconcile.
pub async fn release_lease(cx: &Controller, app: &App, lease: Lease) -> Result<()> {
    let Some(lease) = lease else { return Ok(()) };
    let mut transaction = cx.ledger.transaction(ROOT);
    transaction.put(app, &lease, AppRecord { pending: None, ..lease.value.clone() });
    cx.commit(transaction).await.or_else(Error::unless_conflict)
}
