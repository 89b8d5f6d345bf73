//! Reading the ledger. Every read is strongly consistent.

use std::collections::{BTreeMap, HashMap};

use aws_sdk_dynamodb::types::AttributeValue;
use serde::{Deserialize, de::DeserializeOwned};

use super::{Aws, Cause, Error};
use crate::model::{
    name::{App, EnvName},
    notice::Notice,
    record::{Due, Record, Stored, Tally},
};

/// The format of the items that this release writes, and the latest that it reads.
pub const FORMAT: u32 = 1;

pub(super) const DUE: &str = "DUE";
pub(super) const STOP: &str = "stop:";

pub(super) type Item = HashMap<String, AttributeValue>;

#[derive(Deserialize)]
struct Envelope<T> {
    sk: String,
    #[serde(default)]
    rev: u64,
    #[serde(default)]
    written: jiff::Timestamp,
    data: Option<T>,
}

pub(super) fn key(pk: String, sk: impl Into<String>) -> Item {
    [("pk".into(), AttributeValue::S(pk)), ("sk".into(), AttributeValue::S(sk.into()))].into()
}

pub(super) fn partition<T: Record>(app: &str) -> String {
    format!("{}#{app}", T::KIND)
}

pub(super) fn tally_key(app: &str) -> Item {
    key(format!("TALLY#{app}"), "tally")
}

pub(super) fn history_partition(app: &str, env: &str) -> String {
    format!("HISTORY#{app}/{env}")
}

impl Aws {
    pub async fn get<T: Record>(&self, app: &str, id: &str) -> Result<Stored<T>, Error> {
        match self.item(key(partition::<T>(app), id)).await? {
            Some(item) => Ok(open(item)?.into()),
            None => Ok(Stored::default()),
        }
    }

    /// All of an application's records of one kind, by id.
    pub async fn all<K: Ord, T: Record>(
        &self,
        app: &str,
        id: fn(String) -> K,
    ) -> Result<BTreeMap<K, Stored<T>>, Error> {
        self.span(app, None, id).await
    }

    /// Those from one id to another, both included.
    pub async fn span<K: Ord, T: Record>(
        &self,
        app: &str,
        range: Option<(String, String)>,
        id: fn(String) -> K,
    ) -> Result<BTreeMap<K, Stored<T>>, Error> {
        let records = self.query(partition::<T>(app), range).await?;
        Ok(records.into_iter().map(|record| (id(record.sk.clone()), record.into())).collect())
    }

    pub async fn tally(&self, app: &App) -> Result<Tally, Error> {
        let item = self.item(tally_key(app)).await?.unwrap_or_default();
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
        Ok(Tally {
            uploads: count("uploads"),
            taking: count("taking"),
            stopped: count("stopped"),
            stops,
        })
    }

    /// The work that is pending, in one application or in all.
    pub async fn due(&self, app: Option<&App>) -> Result<Vec<Due>, Error> {
        let range = app.map(|app| (format!("{app}/"), format!("{app}0")));
        Ok(values(self.query(DUE.into(), range).await?))
    }

    /// An environment's notices after the one with id `after`, oldest first. The application's own
    /// are under the empty name.
    pub async fn history(&self, app: &App, env: &str, after: &str) -> Result<Vec<Notice>, Error> {
        let range = (format!("{after}!"), "~".into());
        Ok(values(self.query(history_partition(app, env), Some(range)).await?))
    }

    async fn item(&self, key: Item) -> Result<Option<Item>, Error> {
        let request = self.db.get_item().table_name(&*self.table).set_key(Some(key));
        let output = request.consistent_read(true).send().await;
        Ok(output.map_err(|error| Error::from_sdk("dynamodb:GetItem", error))?.item)
    }

    /// Items are opened as they come, since the SDK's form of one is many times its size.
    async fn query<T: DeserializeOwned>(
        &self,
        pk: String,
        range: Option<(String, String)>,
    ) -> Result<Vec<Envelope<T>>, Error> {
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
            all.push(open(item.map_err(|error| Error::from_sdk("dynamodb:Query", error))?)?);
        }
        Ok(all)
    }
}

fn open<T: DeserializeOwned>(item: Item) -> Result<Envelope<T>, Error> {
    check_format(&item)?;
    serde_dynamo::from_item(item).map_err(unreadable)
}

impl<T: Record> From<Envelope<T>> for Stored<T> {
    fn from(Envelope { rev, written, data, .. }: Envelope<T>) -> Self {
        Self { rev, written, value: data.unwrap_or_default() }
    }
}

fn values<T>(items: Vec<Envelope<T>>) -> Vec<T> {
    items.into_iter().filter_map(|item| item.data).collect()
}

fn check_format(item: &Item) -> Result<(), Error> {
    match item.get("v").and_then(|v| v.as_n().ok()?.parse::<u32>().ok()) {
        Some(format) if format > FORMAT => {
            Err(unreadable(format!("a newer beanpole wrote format {format}: upgrade this one")))
        }
        _ => Ok(()),
    }
}

pub(super) fn unreadable(why: impl ToString) -> Error {
    Error::new("reading the ledger", Cause::Refused(0), why.to_string())
}
