//! The table. Every read is strongly consistent.

use std::{collections::BTreeMap, sync::Arc};

use aws_config::SdkConfig;
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::{Client, types::AttributeValue};

use super::{
    item::{
        DUE, Item, STOP, check_format, counters_key, history_partition, key, open, open_record,
        outbox_key, partition, unreadable,
    },
    transaction::Transaction,
};
use crate::{
    aws::{Cause, Clock, Error, Result},
    model::{App, AppCounters, Due, EnvName, Notice, Record, Stored},
};

#[derive(Clone)]
pub struct Ledger {
    pub table: Arc<str>,
    pub clock: Clock,
    db: Client,
}

impl Ledger {
    pub fn new(config: &SdkConfig, table: &str, clock: Clock) -> Self {
        Self { table: table.into(), clock, db: Client::new(config) }
    }

    pub async fn get<T: Record>(&self, app: &str, id: &str) -> Result<Stored<T>> {
        let item = self.item(key(partition::<T>(app), id)).await?;
        item.map_or(Ok(Stored::default()), |item| Ok(open_record(item)?.1))
    }

    /// All of an application's records of one kind, by id.
    pub async fn all<K: Ord, T: Record>(
        &self,
        app: &str,
        id: fn(String) -> K,
    ) -> Result<BTreeMap<K, Stored<T>>> {
        self.span(app, None, id).await
    }

    /// The records from one id to another, both included.
    pub async fn span<K: Ord, T: Record>(
        &self,
        app: &str,
        range: Option<(String, String)>,
        id: fn(String) -> K,
    ) -> Result<BTreeMap<K, Stored<T>>> {
        let records = self.query(partition::<T>(app), range, open_record).await?;
        Ok(records.into_iter().map(|(sk, record)| (id(sk), record)).collect())
    }

    pub async fn counters(&self, app: &App) -> Result<AppCounters> {
        let item = self.item(counters_key(app)).await?.unwrap_or_default();
        check_format(&item)?;
        let count = |name| item.get(name).and_then(|n| n.as_n().ok()?.parse().ok()).unwrap_or(0);
        let mut stops = BTreeMap::new();
        for (name, value) in &item {
            if let Some(env) = name.strip_prefix(STOP) {
                let digests =
                    serde_dynamo::from_attribute_value(value.clone()).map_err(unreadable)?;
                stops.insert(EnvName::known(env), digests);
            }
        }
        let [uploads, taking, stopped] = ["uploads", "taking", "stopped"].map(count);
        Ok(AppCounters { uploads, taking, stopped, stops })
    }

    /// The work that is pending, in one application or in all.
    pub async fn due(&self, app: Option<&App>) -> Result<Vec<Due>> {
        let range = app.map(|app| (format!("{app}/"), format!("{app}0")));
        let items = self.query(DUE.into(), range, open).await?;
        Ok(items.into_iter().filter_map(|item| item.data).collect())
    }

    /// The notices under these names after the one with id `after`, oldest first. The application's
    /// own are under the empty name.
    pub async fn history(&self, app: &App, names: &[EnvName], after: &str) -> Result<Vec<Notice>> {
        let mut notices: Vec<Notice> = Vec::new();
        for name in names {
            let range = Some((format!("{after}!"), "~".into()));
            let items = self.query(history_partition(app, name), range, open).await?;
            notices.extend(items.into_iter().filter_map(|item| item.data));
        }
        notices.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(notices)
    }

    pub fn transaction(&self, app: &str) -> Transaction {
        Transaction::new(&self.table, app, self.clock.now())
    }

    /// Returns the notices that are now recorded, and are yet to be published.
    pub async fn commit(&self, transaction: Transaction) -> Result<Vec<Notice>> {
        const CALL: &str = "dynamodb:TransactWriteItems";
        let (items, notices) = transaction.finish()?;
        // Only a clash with another transaction is an `Err` here, and so is tried again.
        let attempt = || async {
            let request = self.db.transact_write_items().set_transact_items(Some(items.clone()));
            let Err(error) = request.send().await else { return Ok(Ok(())) };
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
        let request =
            self.db.delete_item().table_name(&*self.table).set_key(Some(outbox_key(notice)));
        request.send().await.map(drop).map_err(Error::of("dynamodb:DeleteItem"))
    }

    async fn item(&self, key: Item) -> Result<Option<Item>> {
        let request = self.db.get_item().table_name(&*self.table).set_key(Some(key));
        let output = request.consistent_read(true).send().await;
        Ok(output.map_err(Error::of("dynamodb:GetItem"))?.item)
    }

    /// Reads a partition, opening each item as it comes: the SDK's form is many times its size.
    async fn query<T>(
        &self,
        pk: String,
        range: Option<(String, String)>,
        open: fn(Item) -> Result<T>,
    ) -> Result<Vec<T>> {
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
            all.push(open(item.map_err(Error::of("dynamodb:Query"))?)?);
        }
        Ok(all)
    }
}
