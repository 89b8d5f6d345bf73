//! Who owes an application a pass. Its record's `pending` is when the tick is to begin one.
//!
//! A pass that must not be lost sets that to its own deadline, as a lease, and clears it at the
//! end. A later pass over the whole application takes the lease over as it begins.

use super::Controller;
use crate::{
    aws::Error,
    model::{
        name::App,
        record::{AppRecord, ROOT, Stored},
    },
};

/// The application's record, as it was when the pass took its lease.
type Lease = Option<Stored<AppRecord>>;

impl Controller {
    pub(super) async fn leave_pending(&self, app: &App) -> Result<(), Error> {
        let mark = |record: &mut AppRecord| {
            record.pending = Some(self.aws.now());
            Vec::new()
        };
        self.amend(ROOT, app, mark).await.map(drop)
    }

    /// Whether a later pass will cover what this long one has yet to reach. Otherwise the two would
    /// go down the list together and read everything twice. Takes the lease if it is free.
    pub(super) async fn is_relieved(&self, app: &App, lease: &mut Lease) -> Result<bool, Error> {
        let (record, ours) = (self.aws.get::<AppRecord>(ROOT, app).await?, Some(self.aws.deadline));
        if lease.as_ref().is_some_and(|lease| lease.value.pending == ours) {
            return Ok(record.value.pending != ours);
        }
        if record.value.pending.is_none() {
            let mut transaction = self.aws.transaction(ROOT);
            let taken = AppRecord { pending: ours, ..record.value.clone() };
            let taken = transaction.put(app, &record, taken);
            match self.commit(transaction).await {
                Ok(()) => *lease = Some(taken),
                Err(error) => error.unless_conflict()?,
            }
        }
        Ok(false)
    }

    /// If the record changed since the lease was taken, someone may have asked for another pass.
    pub(super) async fn release_lease(&self, app: &App, lease: Lease) -> Result<(), Error> {
        let Some(lease) = lease else { return Ok(()) };
        let mut transaction = self.aws.transaction(ROOT);
        transaction.put(app, &lease, AppRecord { pending: None, ..lease.value.clone() });
        self.commit(transaction).await.or_else(Error::unless_conflict)
    }
}
