//! Each released format is a closed list of fields. An item with any other needs a higher `v`: the
//! first release would erase that field, and the second would refuse to write the record.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use beanpole::sandbox::{Sandbox, Service};
use serde_json::{Value, json};

use super::{
    FIRST, SECOND,
    fixture::{Fixture, gzipped_data, unpacked},
    lines,
    outcome::{each, word},
    root,
    stage::Scene,
};

/// A type, and one of its fields or variants.
type Field = (String, String);

/// The fields of a format, each with the type of its value if it has one.
type Format = BTreeMap<Field, Option<String>>;

/// The released formats, by their `v`.
static FORMATS: LazyLock<BTreeMap<u64, Format>> =
    LazyLock::new(|| [1, 2].map(|number| (number, read_format(number))).into());

fn read_format(number: u64) -> Format {
    let mut format = Format::new();
    for line in lines(&root().join(format!("format-{number}.txt"))) {
        let (owner, fields) = line.split_once(": ").unwrap();
        for field in fields.split(", ") {
            let (name, kind) = field.split_once('=').map_or((field, None), |(n, k)| (n, Some(k)));
            format.insert((owner.into(), name.into()), kind.map(Into::into));
        }
    }
    format
}

/// A count of what some items hold, by the types of one format.
struct Census<'a> {
    format: &'a Format,
    /// Each field, with whether it is ever away from its default.
    held: BTreeMap<Field, bool>,
}

impl<'a> Census<'a> {
    fn of(format: &'a Format, items: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut census = Self { format, held: BTreeMap::new() };
        for item in items.into_iter().map(unpacked) {
            let kind = item["pk"].as_str().unwrap().split('#').next().unwrap();
            let work = item["data"]["work"].as_str().map(|work| format!(" {work}"));
            census.visit(&format!("{kind}{}", work.unwrap_or_default()), &item);
        }
        census
    }

    /// The fields that the items hold and the format lacks.
    fn unlisted(&self) -> BTreeSet<&Field> {
        self.held.keys().filter(|field| !self.format.contains_key(*field)).collect()
    }

    fn visit(&mut self, kind: &str, value: &Value) {
        match value {
            Value::Array(items) if kind.starts_with('(') => self.visit(inner(kind), &items[1]),
            Value::Array(items) => items.iter().for_each(|item| self.visit(kind, item)),
            Value::Object(map) if kind.starts_with('{') => {
                map.values().for_each(|value| self.visit(inner(kind), value));
            }
            Value::Object(fields) => {
                for (name, value) in fields {
                    let name = if name.starts_with("stop:") { "stop:ENV" } else { name };
                    let field = (kind.to_owned(), name.to_owned());
                    let its_kind = self.format.get(&field).cloned().flatten();
                    self.visit(&its_kind.unwrap_or_else(|| format!("{kind}.{name}")), value);
                    *self.held.entry(field).or_default() |= !is_default(value);
                }
            }
            _ => {
                let variant = (kind.to_owned(), word(value));
                let is_named = || self.format.keys().any(|(owner, _)| owner == kind);
                if self.format.contains_key(&variant) || (value.is_string() && is_named()) {
                    self.held.insert(variant, true);
                }
            }
        }
    }
}

fn inner(kind: &str) -> &str {
    &kind[1..kind.len() - 1]
}

fn is_default(value: &Value) -> bool {
    each(&json!([false, 0, "", [], {}, "1970-01-01T00:00:00Z"])).any(|default| default == value)
        || value.is_null()
}

/// The items of the ledger, and every item that was ever put there.
fn all_items(sandbox: &Sandbox) -> Vec<Value> {
    let mut items = sandbox.items();
    for call in sandbox.calls().iter().filter(|call| call.service == Service::DynamoDb) {
        let puts = each(&call.params["TransactItems"]).map(|write| &write["Put"]);
        for mut item in puts.chain([&call.params]).filter_map(|put| put.get("Item").cloned()) {
            if let Some(base64) = item["data"].get("B") {
                item["data"] = json!({ "S": base64 });
            }
            let item: serde_dynamo::Item = serde_json::from_value(item).unwrap();
            items.push(serde_dynamo::from_item(item).unwrap());
        }
    }
    items
}

/// Every item that was written in a released format, for however short a time, has only its fields.
pub fn assert_formats_are_kept(sandbox: &Sandbox) {
    let items = all_items(sandbox);
    for (number, format) in &*FORMATS {
        let has_format = |item: &&Value| item["v"].as_u64().unwrap_or(1) == *number;
        let census = Census::of(format, items.iter().filter(has_format));
        let mut new = census.unlisted();
        new.retain(|(owner, _)| !owner.ends_with("Topics"));
        assert!(new.is_empty(), "format {number} lacks {new:?}: raise `v` on the items with them");
    }
}

fn items_of(release: &str) -> Vec<Value> {
    Fixture::all(&root().join(release)).into_iter().flat_map(|fixture| fixture.items).collect()
}

fn assert_is_whole_format(number: u64, items: &[Value]) {
    let format = &FORMATS[&number];
    let census = Census::of(format, items);
    let missing = BTreeSet::from_iter(format.keys().filter(|f| census.held.get(*f) != Some(&true)));
    let unlisted = census.unlisted();
    assert!(
        missing.is_empty() && unlisted.is_empty(),
        "absent, or always at their default: {missing:?}\nnot in format-{number}.txt: {unlisted:?}"
    );
}

#[test]
fn the_fixtures_hold_every_field_and_variant_of_format_1_and_no_other() {
    assert_is_whole_format(1, &items_of(FIRST));
}

#[test]
fn the_fixtures_hold_every_field_and_variant_of_format_2_and_no_other() {
    let items = items_of(SECOND);
    assert_is_whole_format(2, &items);
    assert!(items.iter().any(|item| gzipped_data(item).is_some()), "no `data` is gzipped");
}

#[tokio::test(start_paused = true)]
async fn what_is_written_in_a_released_format_has_only_its_fields() {
    for scene in Scene::all() {
        assert_formats_are_kept(&scene.play().await.world);
    }
}
