//! The table's keys, and the form of an item.

use std::{collections::HashMap, io::Read};

use aws_sdk_dynamodb::types::AttributeValue;
use flate2::read::{GzDecoder, GzEncoder};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    aws::{Cause, Error, Result},
    model::{AppCounters, EnvName, Notice, Record, Stored},
};

/// The format of the items that this release writes, and the latest that it reads.
pub const FORMAT: u32 = 3;

/// Data that is longer than this as JSON is stored compressed. An item holds at most 400 kB.
const PACK_FROM: usize = 100_000;
const MAX_UNPACKED: u64 = 16 << 20;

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

pub fn queue_partition(app: &str) -> String {
    format!("QUEUE#{app}")
}

/// The key of the tick's reminder that an application has a queue.
pub fn queue_reminder_key(app: &str) -> Item {
    key(DUE.into(), format!("{app}/QUEUE"))
}

pub fn history_partition(app: &str, env: &str) -> String {
    format!("HISTORY#{app}/{env}")
}

pub fn outbox_key(notice: &Notice) -> Item {
    key(DUE.into(), format!("/NOTICE#{}", notice.id))
}

#[derive(Deserialize)]
struct Envelope<T> {
    #[serde(default)]
    rev: u64,
    #[serde(default)]
    written: Timestamp,
    data: Option<T>,
}

fn open<T: DeserializeOwned>(item: Item) -> Result<Envelope<T>> {
    check_format(&item)?;
    serde_dynamo::from_item(item).map_err(unreadable)
}

/// Opens an item that is no record, and so has no revision.
pub fn open_data<T: DeserializeOwned>(item: Item) -> Result<T> {
    open(item)?.data.ok_or_else(|| unreadable("it lacks `data`"))
}

/// Opens a record. It notes any field that would not survive being written again.
pub fn open_record<T: Record>(mut item: Item) -> Result<Stored<T>> {
    if let Some(AttributeValue::B(packed)) = item.get("data") {
        let json = GzDecoder::new(packed.as_ref()).take(MAX_UNPACKED);
        let data: serde_json::Value = serde_json::from_reader(json).map_err(unreadable)?;
        item.insert("data".into(), serde_dynamo::to_attribute_value(data).map_err(unreadable)?);
    }
    if format(&item).is_none_or(|format| format < FORMAT)
        && let Some(data) = item.remove("data")
    {
        let mut data = serde_dynamo::from_attribute_value(data).map_err(unreadable)?;
        T::migrate(&mut data);
        item.insert("data".into(), serde_dynamo::to_attribute_value(data).map_err(unreadable)?);
    }
    let stored = item.get("data").cloned();
    let Envelope { rev, written, data } = open::<T>(item)?;
    let value = data.or(T::MAY_BE_BARE.then(T::default)).filter(|_| rev > 0);
    let value = value.ok_or_else(|| unreadable("it lacks `data` or `rev`"))?;
    let kept = serde_dynamo::to_attribute_value(&value).map_err(unreadable)?;
    let unknown = stored.and_then(|stored| lost_field(&stored, &kept));
    Ok(Stored { rev, written, value, unknown })
}

/// An item's `data`.
pub fn pack(data: &impl Serialize) -> Result<AttributeValue> {
    let json = serde_json::to_vec(data).map_err(unreadable)?;
    if json.len() <= PACK_FROM {
        return serde_dynamo::to_attribute_value(data).map_err(unreadable);
    }
    let mut packed = Vec::new();
    GzEncoder::new(&*json, Default::default()).read_to_end(&mut packed).map_err(unreadable)?;
    Ok(AttributeValue::B(packed.into()))
}

/// Opens an item, and returns its id too. An error names the item.
pub fn named<T>(item: Item, open: fn(Item) -> Result<T>) -> (String, Result<T>) {
    let [pk, sk] = ["pk", "sk"].map(|part| item.get(part).and_then(|it| it.as_s().ok()).cloned());
    let (pk, sk) = (pk.unwrap_or_default(), sk.unwrap_or_default());
    let name = |error: Error| {
        error.about(&format!("the item `{pk}`, `{sk}` (see docs/operate/runbook.md)"))
    };
    let opened = open(item).map_err(name);
    (sk, opened)
}

/// Opens an application's counters.
pub fn open_counters(item: Item) -> Result<AppCounters> {
    check_format(&item)?;
    let count = |name| item.get(name).cloned().map_or(Ok(0), serde_dynamo::from_attribute_value);
    // A count that a repair has left below nothing still counts no turn.
    let count = |name| count(name).map(|n: i64| n.max(0) as u64).map_err(unreadable);
    let mut counters = AppCounters {
        uploads: count("uploads")?,
        taking: count("taking")?,
        turns: count("turns")?,
        stopped: count("stopped")?,
        ..AppCounters::default()
    };
    for (name, value) in item {
        if let Some(env) = name.strip_prefix(STOP) {
            let marks = serde_dynamo::from_attribute_value(value).map_err(unreadable)?;
            counters.stops.insert(EnvName::known(env), marks);
        }
    }
    Ok(counters)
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

pub fn format(item: &Item) -> Option<u32> {
    item.get("v")?.as_n().ok()?.parse().ok()
}

fn check_format(item: &Item) -> Result<()> {
    match format(item) {
        Some(format) if format > FORMAT => {
            Err(unreadable(format!("a newer beanpole wrote format {format}: upgrade this one")))
        }
        _ => Ok(()),
    }
}

pub fn unreadable(why: impl ToString) -> Error {
    Error::new("reading the ledger", Cause::Refused(0), why.to_string())
}
