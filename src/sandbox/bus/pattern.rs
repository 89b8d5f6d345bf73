//! EventBridge's event patterns and input transformation.

use serde_json::Value;

use crate::yaml::{self, text};

pub fn matches(pattern: &Value, event: &Value) -> bool {
    yaml::entries(pattern).all(|(name, wanted)| match (wanted, event.get(name)) {
        (Value::Array(patterns), _) if name == "$or" => patterns.iter().any(|p| matches(p, event)),
        (Value::Array(tests), found) => tests.iter().any(|test| passes(test, found)),
        (_, Some(Value::Array(found))) => found.iter().any(|item| matches(wanted, item)),
        (_, found) => matches(wanted, found.unwrap_or(&Value::Null)),
    })
}

fn passes(test: &Value, found: Option<&Value>) -> bool {
    // Tests apply to leaves only.
    let found = found.filter(|value| !value.is_object());
    if let Some(wanted) = test.get("exists") {
        return *wanted == found.is_some();
    }
    let Some(found) = found else { return false };
    if let Value::Array(items) = found {
        return items.iter().any(|item| passes(test, Some(item)));
    }
    let Some((operator, operand)) = yaml::entries(test).next() else { return test == found };
    if operator == "anything-but" {
        return !alternatives(operand).iter().any(|test| passes(test, Some(found)));
    }
    let Some(found) = found.as_str() else { return false };
    alternatives(operand).iter().any(|operand| {
        let (found, operand) = match operand.get("equals-ignore-case") {
            Some(operand) => (found.to_lowercase(), text(operand).to_lowercase()),
            None => (found.to_owned(), text(operand)),
        };
        match operator.as_str() {
            "prefix" => found.starts_with(&operand),
            "suffix" => found.ends_with(&operand),
            "equals-ignore-case" => found.to_lowercase() == operand.to_lowercase(),
            "wildcard" => wildcard(&operand, &found),
            other => panic!("the sandbox cannot match an event by {other}"),
        }
    })
}

fn alternatives(operand: &Value) -> &[Value] {
    operand.as_array().map_or(std::slice::from_ref(operand), Vec::as_slice)
}

fn wildcard(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == text };
    let tails =
        |rest: &str| (0..=rest.len()).any(|i| rest.get(i..).is_some_and(|t| wildcard(tail, t)));
    text.strip_prefix(head).is_some_and(tails)
}

/// Makes what a target receives for an event, or `None` when its template yields broken JSON.
pub fn input(target: &Value, event: &Value) -> Option<Value> {
    if let Some(constant) = target["Input"].as_str() {
        return serde_json::from_str(constant).ok();
    }
    if let Some(path) = target["InputPath"].as_str() {
        return select(event, path).cloned();
    }
    let transformer = &target["InputTransformer"];
    let Some(mut rest) = transformer["InputTemplate"].as_str() else { return Some(event.clone()) };
    let mut out = String::new();
    while let Some((before, after)) = rest.split_once('<') {
        out += before;
        let variable = after
            .split_once('>')
            .and_then(|(name, after)| Some((transformer["InputPathsMap"][name].as_str()?, after)));
        rest = variable.map_or(after, |(_, after)| after);
        let quoted = out.replace("\\\\", "").replace("\\\"", "").matches('"').count() % 2 == 1;
        match variable.map(|(path, _)| select(event, path)) {
            None => out.push('<'),
            Some(None) => {}
            // EventBridge does not escape what it puts between quotes.
            Some(Some(value)) if quoted => out += &text(value),
            Some(Some(value)) => out += &value.to_string(),
        }
    }
    serde_json::from_str(&(out + rest)).ok()
}

fn select<'a>(event: &'a Value, path: &str) -> Option<&'a Value> {
    event.pointer(&path.strip_prefix('$')?.replace(['.', '['], "/").replace(']', ""))
}
