//! Leaving work to the tick. Whatever a reconcile cannot finish, it marks due in the ledger.

use jiff::Timestamp;

use crate::{
    aws::Result,
    controller::context::{Controller, until_settled},
    model::{App, AppRecord, EnvName, EnvRecord, ROOT},
};

/// Has the next tick reconcile the whole application.
pub async fn mark_application(cx: &Controller, app: &App) -> Result<()> {
    let mark = |record: &mut AppRecord| {
        record.pending = Some(cx.now());
        Vec::new()
    };
    cx.amend(ROOT, app, mark).await.map(drop)
}

/// Makes an environment due `at` the latest.
///
/// The record is written even if it is due already. Otherwise a reconcile that is still planning it
/// from older files could clear the mark.
pub async fn mark_environment(
    cx: &Controller,
    app: &App,
    name: &EnvName,
    at: Timestamp,
) -> Result<()> {
    until_settled(|| async {
        let old = cx.ledger.get::<EnvRecord>(app, name).await?;
        let due = old.value.due.map_or(at, |due| due.min(at));
        let mut transaction = cx.ledger.transaction(app);
        transaction.put(name, &old, EnvRecord { due: Some(due), ..old.value.clone() });
        cx.commit(transaction).await
    })
    .await
}
