//! An entry's `checks`.

use jiff::SignedDuration;

use super::{Field, Kind, Result};
use crate::model::Check;

pub(super) const KEYS: &[&str] = &["name", "timeout"];
const MAX_CHECKS: usize = 5;
const DEFAULT_TIMEOUT: SignedDuration = SignedDuration::from_mins(30);

pub(super) fn read(field: Field) -> Result<Vec<Check>> {
    if field.node.items().len() > MAX_CHECKS {
        return Err(
            field.mistake(&format!("takes at most {MAX_CHECKS}: let one answer for several"))
        );
    }
    let checks = field.list(check)?;
    let is_repeated = |at: usize| checks[..at].iter().any(|other| other.name == checks[at].name);
    if (0..checks.len()).any(is_repeated) {
        return Err(field.mistake("names a check twice: name each once"));
    }
    Ok(checks)
}

fn check(field: Field) -> Result<Check> {
    if !matches!(field.node.kind, Kind::Map(_)) {
        return Ok(Check { name: name(field)?, timeout: DEFAULT_TIMEOUT });
    }
    let fields = field.fields(KEYS)?;
    let unnamed =
        || field.mistake("needs a `name` for each check, as in {name: smoke, timeout: 1h}");
    Ok(Check {
        name: fields.read("name", name)?.ok_or_else(unnamed)?,
        timeout: fields.read("timeout", timeout)?.unwrap_or(DEFAULT_TIMEOUT),
    })
}

fn name(field: Field) -> Result<String> {
    field.parse("a name of 1 to 40 letters, digits, `-` and `_`, such as smoke", |text| {
        super::is_short_name(text).then(|| text.into())
    })
}

fn timeout(field: Field) -> Result<SignedDuration> {
    match field.duration()? {
        short if short.as_mins() < 1 => Err(field.mistake("must be 1m or longer")),
        timeout => Ok(timeout),
    }
}
