//! YAML as JSON, for the stack template and saved configurations.
//!
//! Both need what a general reader drops: `!Ref` and its kin, and scalars as they were typed.

use granit_parser::{Event, Parser, ScalarStyle, Tag};
use serde_json::{Map, Value, json};

const MAX_DEPTH: usize = 64;

pub fn parse(source: &str) -> Option<Value> {
    let events = Parser::new_from_str(source.trim_start_matches('\u{feff}'));
    let events: Vec<Event> = events.map(|item| Some(item.ok()?.0)).collect::<Option<_>>()?;
    let mut events = events.into_iter().filter(|event| event.is_node() || is_end(event));
    node(events.next()?, &mut events, 0)
}

/// Returns a scalar as it was typed, or a collection as JSON.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub fn number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

/// Returns the items of a list, and none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Returns the entries of a map, and none for anything else.
pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn is_end(event: &Event) -> bool {
    matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. })
}

fn node<'a>(
    first: Event<'a>,
    rest: &mut impl Iterator<Item = Event<'a>>,
    depth: usize,
) -> Option<Value> {
    let value = match &first {
        _ if depth > MAX_DEPTH => return None,
        Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } => plain(value),
        Event::Scalar { value, .. } => json!(value),
        Event::SequenceStart { .. } => {
            let mut list = Vec::new();
            while let Some(event) = rest.next().filter(|event| !is_end(event)) {
                list.push(node(event, rest, depth + 1)?);
            }
            Value::Array(list)
        }
        Event::MappingStart { .. } => {
            let mut map = Map::new();
            while let Some(event) = rest.next().filter(|event| !is_end(event)) {
                let key = text(&node(event, rest, depth + 1)?);
                map.insert(key, node(rest.next()?, rest, depth + 1)?);
            }
            Value::Object(map)
        }
        _ => return None,
    };
    Some(match first.tag().filter(|tag| tag.is_custom()).map(Tag::suffix) {
        Some(name @ ("Ref" | "Condition")) => json!({ name: value }),
        Some(name) => json!({ format!("Fn::{name}"): value }),
        None => value,
    })
}

/// Types a scalar only if it prints back the same, so `022` and `1.10` stay text.
fn plain(scalar: &str) -> Value {
    match (scalar, scalar.parse::<i64>()) {
        ("" | "~" | "null", _) => Value::Null,
        ("true" | "false", _) => json!(scalar == "true"),
        (_, Ok(number)) if number.to_string() == scalar => json!(number),
        _ => json!(scalar),
    }
}
