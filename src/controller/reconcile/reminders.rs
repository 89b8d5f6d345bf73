//! Mending the tick's partition. Its items are only reminders of what the records say.

use crate::{
    aws::{Error, Result},
    controller::context::Controller,
    model::{AppRecord, EntryRecord, EnvRecord, Kind, Notice, ROOT, Record, Stored},
};

/// Removes a reminder that cannot be read, and writes those of its application again.
pub async fn replace_reminder(cx: &Controller, id: &str, error: &Error) -> Result<()> {
    cx.ledger.forget_due(id).await?;
    match id.split('/').next().unwrap_or_default() {
        ROOT => remind::<AppRecord>(cx, ROOT).await?,
        app => {
            remind::<EnvRecord>(cx, app).await?;
            remind::<EntryRecord>(cx, app).await?;
        }
    }
    let mut transaction = cx.ledger.transaction(ROOT);
    let message = format!("{error}. It was only a reminder, and needs no repair");
    transaction.say([Notice::new(Kind::ChangeRefused, message)]);
    cx.commit(transaction).await
}

/// Writes each record that is due as if it had not been.
async fn remind<T: Record>(cx: &Controller, app: &str) -> Result<()> {
    for (id, old) in cx.ledger.list::<_, T>(app, String::from).await?.records {
        if old.value.due(app, &id).is_some() && old.unknown.is_none() {
            let mut transaction = cx.ledger.transaction(app);
            transaction.put(&id, &Stored { value: T::default(), ..old.clone() }, old.value);
            cx.commit(transaction).await.or_else(Error::unless_conflict)?;
        }
    }
    Ok(())
}
