//! The schemas and docs/reference/manifest.md say what the readers do.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::*;
use crate::model::config::{self, entry, settings};

const DOCS: &str = include_str!("../../../../../docs/reference/manifest.md");

fn manifest_schema() -> Value {
    serde_json::from_str(include_str!("../../../../../schema/manifest.schema.json")).unwrap()
}

fn template_schema() -> Value {
    serde_json::from_str(include_str!("../../../../../schema/template.schema.json")).unwrap()
}

fn properties(schema: &Value) -> &Map<String, Value> {
    schema["properties"].as_object().unwrap()
}

/// An object with every default that the schema gives.
fn defaults(schema: &Value) -> Value {
    let given = properties(schema).iter();
    given
        .filter_map(|(key, property)| Some((key.clone(), property.get("default")?.clone())))
        .collect()
}

#[test]
fn the_schemas_have_the_readers_keys() {
    let (manifest, template) = (manifest_schema(), template_schema());
    for (schema, pointer, keys) in [
        (&manifest, "", config::manifest::KEYS),
        (&manifest, "/properties/retention", config::manifest::RETENTION_KEYS),
        (&manifest, "/definitions/entry", entry::KEYS),
        (&manifest, "/definitions/entry/properties/health", entry::HEALTH_KEYS),
        (&manifest, "/definitions/stack", config::stacks::KEYS),
        (&manifest, "/definitions/check/anyOf/1", config::checks::KEYS),
        (&manifest, "/definitions/window", config::windows::KEYS),
        (&manifest, "/definitions/option", settings::ITEM_KEYS),
        (&template, "", config::template::KEYS),
        (&template, "/properties/Platform", config::template::PLATFORM_KEYS),
        (&template, "/properties/EnvironmentTier", config::template::TIER_KEYS),
    ] {
        let in_schema = properties(schema.pointer(pointer).unwrap()).keys().map(String::as_str);
        assert_eq!(in_schema.collect::<BTreeSet<_>>(), keys.iter().copied().collect());
    }
    for shared in ["settings", "option", "value"] {
        assert_eq!(manifest["definitions"][shared], template["definitions"][shared]);
    }
}

#[test]
fn writing_out_the_schemas_defaults_changes_nothing() {
    let schema = manifest_schema();
    let entry = &schema["definitions"]["entry"];
    let mut full = defaults(&schema);
    full["retention"] = defaults(&schema["properties"]["retention"]);
    full["environments"] = json!({"shop": defaults(entry)});
    full["environments"]["shop"]["health"] = defaults(&entry["properties"]["health"]);
    let read = |text: &str| format!("{:?}", manifest(text).unwrap());
    assert_eq!(read(&full.to_string()), read("retention:\nenvironments:\n  shop:"));

    let read = |text: &str| format!("{:?}", template(text).unwrap());
    assert_eq!(read(&defaults(&template_schema()).to_string()), read("{}"));
}

#[test]
fn the_docs_give_every_key_with_the_schemas_default() {
    let schema = manifest_schema();
    let entry = &schema["definitions"]["entry"];
    for (prefix, block) in [
        ("", &schema),
        ("", &schema["properties"]["retention"]),
        ("", entry),
        ("health.", &entry["properties"]["health"]),
    ] {
        for (key, property) in properties(block).iter().filter(|(key, _)| *key != "health") {
            let default = match property.get("default") {
                Some(value) => {
                    format!("`{}`", value.to_string().replace('"', "").replace(',', ", "))
                }
                None if key == "after" => "as `promote`".into(),
                None if key == "windows" => "the manifest's".into(),
                None => "none".into(),
            };
            let row = format!("| `{prefix}{key}` | {default} |");
            assert!(DOCS.contains(&row), "docs/reference/manifest.md lacks {row}");
        }
    }
    for key in config::template::KEYS {
        assert!(DOCS.contains(&format!("`{key}")), "docs/reference/manifest.md lacks {key}");
    }
}
