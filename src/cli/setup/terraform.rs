//! The command line's part in a stack that Terraform manages: it prints the module's variables, and
//! leaves the stack alone.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::discovery::Discovery;
use crate::{
    aws::stack::{Stack, Tags},
    cli::{Out, Stop, rights::PROTECTED_ROLES},
    model::Parameters,
};

/// The parameters that the module takes as sets.
const LISTS: [&str; 7] = [
    "PassRoles",
    "NotificationTopics",
    "SharedLoadBalancers",
    "BundleBuckets",
    "ShareWith",
    "PromoteFrom",
    PROTECTED_ROLES,
];

pub fn manages(stack: &Stack) -> bool {
    stack.outputs.get("ManagedByTerraform").is_some_and(|it| it == "true")
}

/// Refuses a stack that Terraform manages, since its next apply would undo any change.
pub fn refuse(stack: Option<&Stack>, fix: &str) -> Result<(), Stop> {
    match stack {
        Some(stack) if manages(stack) => Err(Stop::failed(format!(
            "nothing was changed, since Terraform manages the stack {}: {fix}",
            stack.name
        ))),
        _ => Ok(()),
    }
}

/// Prints the arguments of a `module` block that gives a stack these parameters and tags, and
/// protects saved configurations from the instance roles that were found.
pub fn print(out: &Out, name: &str, parameters: &Parameters, tags: &Tags, found: &Discovery) {
    let mut variables = Map::new();
    variables.insert("name".into(), json!(name));
    variables.insert("tags".into(), json!(tags));
    for (parameter, text) in parameters {
        variables.insert(snake_case(parameter), typed(parameter, text));
    }
    let mut roles = items(&parameters[PROTECTED_ROLES]);
    roles.extend(found.needs.instance_roles.iter().filter_map(|arn| arn.rsplit('/').next()));
    variables.insert(snake_case(PROTECTED_ROLES), json!(roles));

    if found.apps.is_empty() {
        out.progress("warning: no application was read, so nothing was found: name one with --app");
    }
    out.progress("Nothing was changed. These are the variables for the Terraform module:");
    let width = variables.keys().map(String::len).max().unwrap_or_default();
    for (variable, value) in &variables {
        out.line(format!("{variable:width$} = {}", hcl(value)));
    }
    out.value(&json!({ "variables": variables }));
}

fn items(list: &str) -> BTreeSet<&str> {
    list.split(',').filter(|item| !item.is_empty()).collect()
}

fn typed(parameter: &str, text: &str) -> Value {
    if LISTS.contains(&parameter) {
        return json!(items(text));
    }
    text.parse().map_or(json!(text), Value::Bool)
}

fn snake_case(parameter: &str) -> String {
    let mut name = String::new();
    for letter in parameter.chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}

/// A value on one line, as `terraform fmt` writes it.
fn hcl(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(hcl)).join(", ")),
        Value::Object(fields) if !fields.is_empty() => {
            let pairs = fields.iter().map(|(key, it)| format!("{} = {}", json!(key), hcl(it)));
            format!("{{ {} }}", Vec::from_iter(pairs).join(", "))
        }
        other => other.to_string(),
    }
}
