//! Who is to reconcile an application. Its record's `pending` is when the tick is to begin that.
//!
//! A reconcile that must not be lost sets that to its own deadline, as a lease, and clears it at the
//! end. A later one of the whole application takes the lease over as it begins.

use crate::{
    aws::{Error, Result},
    controller::context::Controller,
    model::{App, AppRecord, ROOT, Stored},
};

/// The application's record, as it was when the reconcile took its lease.
type Lease = Option<Stored<AppRecord>>;

/// Has the next tick reconcile the whole application.
pub async fn leave_pending(cx: &Controller, app: &App) -> Result<()> {
    let mark = |record: &mut AppRecord| {
        record.pending = Some(cx.now());
        Vec::new()
    };
    cx.amend(ROOT, app, mark).await.map(drop)
}

/// Whether a later reconcile will cover what this long one has yet to reach. Otherwise the two would
/// go down the list together and read everything twice. Takes the lease if it is free.
pub async fn is_relieved(cx: &Controller, app: &App, lease: &mut Lease) -> Result<bool> {
    let (record, ours) = (cx.ledger.get::<AppRecord>(ROOT, app).await?, Some(cx.clock.deadline));
    if lease.as_ref().is_some_and(|lease| lease.value.pending == ours) {
        return Ok(record.value.pending != ours);
    }
    if record.value.pending.is_none() {
        let mut transaction = cx.ledger.transaction(ROOT);
        let taken = AppRecord { pending: ours, ..record.value.clone() };
        let taken = transaction.put(app, &record, taken);
        match cx.commit(transaction).await {
            Ok(()) => *lease = Some(taken),
            Err(error) => error.unless_conflict()?,
        }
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
