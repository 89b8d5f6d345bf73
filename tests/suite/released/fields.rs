//! Format 1 is a closed list of fields. The first release erases any other from an item that it
//! rewrites, and keeps its hands off an item only if `v` is above 1.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use beanpole::sandbox::{Sandbox, Service};
use serde_json::{Value, json};

use super::{
    FIRST,
    fixture::Fixture,
    lines,
    outcome::{each, word},
    root,
    stage::Scene,
};

/// A type, and one of its fields or variants.
type Field = (String, String);

/// The fields of `format-1.txt`, each with the type of its value if it has one.
static FORMAT: LazyLock<BTreeMap<Field, Option<String>>> = LazyLock::new(|| {
    let mut format = BTreeMap::new();
    for line in lines(&root().join("format-1.txt")) {
        let (owner, fields) = line.split_once(": ").unwrap();
        for field in fields.split(", ") {
            let (name, kind) = field.split_once('=').map_or((field, None), |(n, k)| (n, Some(k)));
            format.insert((owner.into(), name.into()), kind.map(Into::into));
        }
    }
    format
});

/// The fields that some items hold, each with whether it is ever away from its default.
#[derive(Default)]
struct Census(BTreeMap<Field, bool>);

impl Census {
    fn of(items: &[Value]) -> Self {
        let mut census = Self::default();
        for item in items {
            let kind = item["pk"].as_str().unwrap().split('#').next().unwrap();
            let work = item["data"]["work"].as_str().map(|work| format!(" {work}"));
            census.visit(&format!("{kind}{}", work.unwrap_or_default()), item);
        }
        census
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
                    let its_kind = FORMAT.get(&field).cloned().flatten();
                    self.visit(&its_kind.unwrap_or_else(|| format!("{kind}.{name}")), value);
                    *self.0.entry(field).or_default() |= !is_default(value);
                }
            }
            _ => {
                let variant = (kind.to_owned(), word(value));
                let is_named = || FORMAT.keys().any(|(owner, _)| owner == kind);
                if FORMAT.contains_key(&variant) || (value.is_string() && is_named()) {
                    self.0.insert(variant, true);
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

/// Every item that was written with `v` of 1, for however short a time, has only its fields.
pub fn assert_format_1_is_kept(sandbox: &Sandbox) {
    let mut items = sandbox.items();
    for call in sandbox.calls().iter().filter(|call| call.service == Service::DynamoDb) {
        let puts = each(&call.params["TransactItems"]).map(|write| &write["Put"]);
        for item in puts.chain([&call.params]).filter_map(|put| put.get("Item")) {
            let item: serde_dynamo::Item = serde_json::from_value(item.clone()).unwrap();
            items.push(serde_dynamo::from_item(item).unwrap());
        }
    }
    items.retain(|item| item["v"].as_u64().is_none_or(|format| format <= 1));
    let is_new = |field: &Field| !FORMAT.contains_key(field) && !field.0.ends_with("Topics");
    let new: Vec<_> = Census::of(&items).0.into_keys().filter(is_new).collect();
    assert!(new.is_empty(), "format 1 lacks {new:?}: raise `v` on the items that hold them");
}

#[test]
fn the_fixtures_hold_every_field_and_variant_of_format_1_and_no_other() {
    let fixtures = Fixture::all(&root().join(FIRST));
    let items: Vec<_> = fixtures.into_iter().flat_map(|fixture| fixture.items).collect();
    let Census(held) = Census::of(&items);
    let missing = BTreeSet::from_iter(FORMAT.keys().filter(|f| held.get(*f) != Some(&true)));
    let unlisted = BTreeSet::from_iter(held.keys().filter(|field| !FORMAT.contains_key(*field)));
    assert!(missing.is_empty(), "absent, or always at their default: {missing:?}");
    assert!(unlisted.is_empty(), "not in format-1.txt: {unlisted:?}");
}

#[tokio::test(start_paused = true)]
async fn what_is_written_as_format_1_has_only_its_fields() {
    for scene in Scene::all() {
        assert_format_1_is_kept(&scene.play().await.world);
    }
}
