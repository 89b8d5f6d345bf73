//! The table's keys, and opening an item.

use std::collections::HashMap;

use aws_sdk_dynamodb::types::AttributeValue;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{
    aws::{Cause, Error, Result},
    model::{Notice, Record, Stored},
};

/// The format of the items that this release writes, and the latest that it reads.
pub const FORMAT: u32 = 2;

pub const DUE: &str = "DUE";
pub const STOP: &str = "stop:";

pub type Item = HashMap<String, AttributeValue>;

pub fn key(pk: String, sk: impl Into<String>) -> Item {
    [("pk".into(), AttributeValue::S(pk)), ("sk".into(), AttributeValue::S(sk.into()))].into()
}

pub fn partition<T: Record>(app: &str) -> String {
    format!("{}#{app}", T::KIND)
}

pub fn counters_key(app: &str) -> Item {
    key(format!("TALLY#{app}"), "tally")
}

pub fn history_partition(app: &str, env: &str) -> String {
    format!("HISTORY#{app}/{env}")
}

pub fn outbox_key(notice: &Notice) -> Item {
    key(DUE.into(), format!("/NOTICE#{}", notice.id))
}

#[derive(Deserialize)]
pub struct Envelope<T> {
    sk: String,
    #[serde(default)]
    rev: u64,
    #[serde(default)]
    written: Timestamp,
    pub data: Option<T>,
}

pub fn open<T: DeserializeOwned>(item: Item) -> Result<Envelope<T>> {
    check_format(&item)?;
    serde_dynamo::from_item(item).map_err(unreadable)
}

/// A record and its id. It notes any field that would not survive being written again.
pub fn open_record<T: Record>(item: Item) -> Result<(String, Stored<T>)> {
    let stored = item.get("data").cloned();
    let Envelope { sk, rev, written, data } = open::<T>(item)?;
    let value = data.unwrap_or_default();
    let kept = serde_dynamo::to_attribute_value(&value).map_err(unreadable)?;
    let unknown = stored.and_then(|stored| lost_field(&stored, &kept));
    Ok((sk, Stored { rev, written, value, unknown }))
}

fn lost_field(stored: &AttributeValue, kept: &AttributeValue) -> Option<String> {
    match (stored, kept) {
        (AttributeValue::M(stored), AttributeValue::M(kept)) => {
            stored.iter().find_map(|(name, value)| {
                kept.get(name).map_or_else(|| Some(name.clone()), |kept| lost_field(value, kept))
            })
        }
        (AttributeValue::L(stored), AttributeValue::L(kept)) => {
            stored.iter().zip(kept).find_map(|(stored, kept)| lost_field(stored, kept))
        }
        _ => None,
    }
}

pub fn check_format(item: &Item) -> Result<()> {
    match item.get("v").and_then(|v| v.as_n().ok()?.parse::<u32>().ok()) {
        Some(format) if format > FORMAT => {
            Err(unreadable(format!("a newer beanpole wrote format {format}: upgrade this one")))
        }
        _ => Ok(()),
    }
}

pub fn unreadable(why: impl ToString) -> Error {
    Error::new("reading the ledger", Cause::Refused(0), why.to_string())
}
