//! A call's parameters, and the errors with which Beanstalk refuses them.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde_json::Value;

use crate::{ApiError, Call, Reply, Switches, clock, yaml};

pub type Tags = BTreeMap<String, String>;
type Page<T> = (Vec<T>, Option<String>);

pub fn invalid(message: impl Into<String>) -> ApiError {
    ApiError::new("InvalidParameterValue", message)
}

pub fn combination(message: impl Into<String>) -> ApiError {
    ApiError::new("InvalidParameterCombination", message)
}

pub fn missing(what: &str) -> ApiError {
    ApiError::new("MissingRequiredParameter", format!("You must specify {what}."))
}

pub fn violation(field: &str, constraint: &str) -> ApiError {
    let message = format!(
        "1 validation error detected: Value at '{field}' failed to satisfy constraint: \
         Member must {constraint}"
    );
    ApiError::new("ValidationError", message)
}

pub fn required<'a>(call: &'a Call, name: &str) -> Reply<&'a str> {
    call.param(name).ok_or_else(|| missing(name))
}

/// Checks a name or label: it has 1 to 100 characters and no slash.
pub fn checked_name<'a>(field: &str, name: &'a str) -> Reply<&'a str> {
    if !(1..=100).contains(&name.chars().count()) {
        Err(violation(field, "have length between 1 and 100"))
    } else if name.contains('/') {
        Err(violation(field, "satisfy regular expression pattern: [^/]+"))
    } else {
        Ok(name)
    }
}

/// Returns the description after a call: unchanged if none was sent, cleared by an empty one.
pub fn description(call: &Call, old: Option<String>) -> Reply<Option<String>> {
    match call.param("Description") {
        None => Ok(old),
        Some("") => Ok(None),
        Some(text) if text.chars().count() <= 200 => Ok(Some(text.to_owned())),
        Some(_) => Err(violation("description", "have length less than or equal to 200")),
    }
}

/// Says whether a list parameter is absent or empty, or else holds this value.
pub fn selects(call: &Call, filter: &str, value: &str) -> bool {
    let wanted = yaml::items(&call.params[filter]);
    wanted.is_empty() || wanted.iter().any(|wanted| wanted == value)
}

pub fn time(call: &Call, name: &str) -> Reply<Option<SystemTime>> {
    let malformed = || ApiError::new("MalformedInput", "timestamp must follow ISO8601");
    call.param(name).map(|text| clock::parse(text).ok_or_else(malformed)).transpose()
}

pub fn tags(list: &Value) -> Tags {
    let field = |tag: &Value, name| tag[name].as_str().unwrap_or_default().to_owned();
    yaml::items(list).iter().map(|tag| (field(tag, "Key"), field(tag, "Value"))).collect()
}

/// Returns one page of a listing, and the token for the next. Tokens are offsets, so a listing that
/// changes between pages can skip or repeat an entry.
pub fn page<T>(switches: &Switches, call: &Call, all: Vec<T>, default: usize) -> Reply<Page<T>> {
    let asked = match call.param("MaxRecords").map(str::parse) {
        None => default,
        Some(Ok(max @ 1..=1000)) => max,
        Some(_) => return Err(violation("maxRecords", "have value between 1 and 1000")),
    };
    let start = call.param("NextToken").map_or(Ok(0), str::parse::<usize>);
    let start = start.map_err(|_| invalid("The NextToken is not valid."))?;
    let end = start.saturating_add(switches.page_size(asked));
    let next = (end < all.len()).then(|| end.to_string());
    Ok((all.into_iter().take(end).skip(start).collect(), next))
}
