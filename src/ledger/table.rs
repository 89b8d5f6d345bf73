//! The table. Every read is strongly consistent.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use aws_config::SdkConfig;
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::{Client, types::AttributeValue};

use super::{
    item::{
        DUE, Item, counters_key, history_partition, key, named, open_counters, open_data,
        open_record, outbox_key, partition, queue_partition, queue_reminder_key,
    },
    transaction::Transaction,
};
use crate::{
    aws::{Cause, Clock, Error, Result},
    model::{
        App, AppCounters, AppRecord, Author, Due, EnvName, Kind, Notice, ROOT, Record, Stored,
        UNKNOWN,
    },
};

/// Some items by id. One that is damaged must never be taken for one that is not there.
pub struct Listing<K, T> {
    pub records: BTreeMap<K, T>,
    pub damaged: BTreeMap<K, Error>,
}

impl<K: Ord, T> FromIterator<(K, Result<T>)> for Listing<K, T> {
    fn from_iter<I: IntoIterator<Item = (K, Result<T>)>>(items: I) -> Self {
        let (mut records, mut damaged) = (BTreeMap::new(), BTreeMap::new());
        for (id, item) in items {
            match item {
                Ok(record) => _ = records.insert(id, record),
                Err(error) => _ = damaged.insert(id, error),
            }
        }
        Self { records, damaged }
    }
}

#[derive(Clone)]
pub struct Ledger {
    pub table: Arc<str>,
    pub clock: Clock,
    /// Whose doing is recorded through it.
    pub author: Author,
    db: Client,
}

impl Ledger {
    pub fn new(config: &SdkConfig, table: &str, clock: Clock) -> Self {
        Self { table: table.into(), clock, author: Author::default(), db: Client::new(config) }
    }

    pub async fn get<T: Record>(&self, app: &str, id: &str) -> Result<Stored<T>> {
        self.item(key(partition::<T>(app), id), open_record).await
    }

    /// The format in which a record is stored, even if this release cannot read it.
    pub async fn format<T: Record>(&self, app: &str, id: &str) -> Result<Option<u32>> {
        self.item(key(partition::<T>(app), id), |item| Ok(super::item::format(&item))).await
    }

    /// All of an application's records of one kind, by id. It fails if one is damaged.
    pub async fn all<K: Ord, T: Record>(
        &self,
        app: &str,
        id: fn(String) -> K,
    ) -> Result<BTreeMap<K, Stored<T>>> {
        let Listing { records, damaged } = self.list(app, id).await?;
        damaged.into_values().next().map_or(Ok(records), Err)
    }

    /// As `all`, with those that are damaged apart.
    pub async fn list<K: Ord, T: Record>(
        &self,
        app: &str,
        id: fn(String) -> K,
    ) -> Result<Listing<K, Stored<T>>> {
        let items = self.query(partition::<T>(app), None, open_record).await?;
        Ok(items.into_iter().map(|(sk, record)| (id(sk), record)).collect())
    }

    /// The applications that have a record, damaged or not.
    pub async fn applications(&self) -> Result<BTreeSet<App>> {
        Ok(self.ids::<AppRecord>(ROOT).await?.into_iter().map(App::known).collect())
    }

    /// The ids of an application's records of one kind, damaged or not.
    pub async fn ids<T: Record>(&self, app: &str) -> Result<Vec<String>> {
        let items = self.query(partition::<T>(app), None, |_| Ok(())).await?;
        Ok(items.into_iter().map(|(id, _)| id).collect())
    }

    pub async fn counters(&self, app: &App) -> Result<AppCounters> {
        self.item(counters_key(app), open_counters).await
    }

    /// The work that is pending, in all applications.
    pub async fn due(&self) -> Result<Listing<String, Due>> {
        Ok(self.query(DUE.into(), None, open_data).await?.into_iter().collect())
    }

    /// The first in an application's queue for turns, or the first `after` a name. Only keys are
    /// read, so nothing in it can be damaged.
    pub async fn next_in_turn(
        &self,
        app: &App,
        after: Option<&EnvName>,
        most: usize,
    ) -> Result<Vec<EnvName>> {
        // `$` comes after the `#` that ends a name, and before all that a name may hold.
        let after = format!("{}$", after.map_or("", |name| &**name));
        let request = (self.db.query().table_name(&*self.table).consistent_read(true))
            .key_condition_expression("pk = :pk AND sk > :after")
            .expression_attribute_values(":pk", AttributeValue::S(queue_partition(app)))
            .expression_attribute_values(":after", AttributeValue::S(after));
        let output = Box::pin(request.limit(most as i32).send()).await;
        let items = output.map_err(Error::of("dynamodb:Query"))?.items.into_iter().flatten();
        let ids = items.map(|item| named(item, |_| Ok(())).0);
        Ok(ids.filter_map(|id| id.split('#').next().map(EnvName::known)).collect())
    }

    /// Stops the tick from looking at a queue that is empty.
    pub async fn forget_queue(&self, app: &App) -> Result<()> {
        self.forget(queue_reminder_key(app)).await
    }

    /// The notices under these names after the one with id `after`, oldest first. The application's
    /// own are under the empty name.
    pub async fn history(&self, app: &App, names: &[EnvName], after: &str) -> Result<Vec<Notice>> {
        self.history_between(app, names, after, None).await
    }

    /// As `history`, without the notices whose ids begin with `before` or anything later.
    pub async fn history_between(
        &self,
        app: &App,
        names: &[EnvName],
        after: &str,
        before: Option<&str>,
    ) -> Result<Vec<Notice>> {
        let end = before.map_or("~".into(), |before| format!("{before}!"));
        let mut notices: Vec<Notice> = Vec::new();
        for name in names {
            let range = Some((format!("{after}!"), end.clone()));
            let items = self.query(history_partition(app, name), range, open_data).await?;
            let lost = |id, error: Error| Notice {
                id,
                actor: UNKNOWN.into(),
                ..Notice::new(Kind::ChangeRefused, error.to_string())
            };
            notices
                .extend(items.into_iter().map(|(id, it)| it.unwrap_or_else(|why| lost(id, why))));
        }
        notices.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(notices)
    }

    pub fn transaction(&self, app: &str) -> Transaction {
        Transaction::new(&self.table, app, self.clock.now(), self.author.clone())
    }

    /// Returns the notices that are now recorded, and are yet to be published.
    pub async fn commit(&self, transaction: Transaction) -> Result<Vec<Notice>> {
        const CALL: &str = "dynamodb:TransactWriteItems";
        let (items, notices) = transaction.finish()?;
        // Only a clash with another transaction is an `Err` here, and so is tried again.
        let attempt = || async {
            let request = self.db.transact_write_items().set_transact_items(Some(items.clone()));
            let Err(error) = Box::pin(request.send()).await else { return Ok(Ok(())) };
            let reasons = match error.as_service_error() {
                Some(TransactWriteItemsError::TransactionCanceledException(all)) => {
                    all.cancellation_reasons()
                }
                _ => return Ok(Err(Error::from_sdk(CALL, error))),
            };
            let has = |code| reasons.iter().any(|reason| reason.code() == Some(code));
            match (has("ConditionalCheckFailed"), has("ValidationError")) {
                (true, _) => Ok(Err(Error::new(CALL, Cause::Conflict, ""))),
                (_, true) => Ok(Err(Error::from_sdk(CALL, error))),
                _ => Err(Error::from_sdk(CALL, error)),
            }
        };
        if !items.is_empty() {
            self.clock.retry(200, |_| 7, attempt).await??;
        }
        Ok(notices)
    }

    /// Notes that a notice has been published.
    pub async fn forget_notice(&self, notice: &Notice) -> Result<()> {
        self.forget(outbox_key(notice)).await
    }

    /// Removes an item of pending work that cannot be read.
    pub async fn forget_due(&self, id: &str) -> Result<()> {
        self.forget(key(DUE.into(), id)).await
    }

    async fn forget(&self, key: Item) -> Result<()> {
        let request = self.db.delete_item().table_name(&*self.table).set_key(Some(key));
        Box::pin(request.send()).await.map(drop).map_err(Error::of("dynamodb:DeleteItem"))
    }

    async fn item<T: Default>(&self, key: Item, open: fn(Item) -> Result<T>) -> Result<T> {
        let request = self.db.get_item().table_name(&*self.table).set_key(Some(key));
        let output = Box::pin(request.consistent_read(true).send()).await;
        let item = output.map_err(Error::of("dynamodb:GetItem"))?.item;
        item.map_or(Ok(T::default()), |item| named(item, open).1)
    }

    /// Reads a partition, opening each item as it comes: the SDK's form is many times its size.
    async fn query<T>(
        &self,
        pk: String,
        range: Option<(String, String)>,
        open: fn(Item) -> Result<T>,
    ) -> Result<Vec<(String, Result<T>)>> {
        let request = (self.db.query().table_name(&*self.table).consistent_read(true))
            .expression_attribute_values(":pk", AttributeValue::S(pk));
        let request = match range {
            None => request.key_condition_expression("pk = :pk"),
            Some((low, high)) => (request
                .key_condition_expression("pk = :pk AND sk BETWEEN :low AND :high"))
            .expression_attribute_values(":low", AttributeValue::S(low))
            .expression_attribute_values(":high", AttributeValue::S(high)),
        };
        let (mut all, mut items) = (Vec::new(), request.into_paginator().items().send());
        while let Some(item) = items.next().await {
            all.push(named(item.map_err(Error::of("dynamodb:Query"))?, open));
        }
        Ok(all)
    }
}
