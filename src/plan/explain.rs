//! Passing on Beanstalk's words about an environment, less anything that can be a setting's value.

use super::{
    input::{EnvInput, Result},
    settings::{DesiredSettings, desired_settings},
};
use crate::model::{Message, Value};

/// What is said in their place, when the values that they may quote are not known.
pub const WITHHELD: &str = "see the environment's events";

/// The first few of these messages, without the values that are desired and the `others`.
pub fn explain<'a>(
    cx: EnvInput,
    messages: impl Iterator<Item = &'a Message>,
    others: impl IntoIterator<Item = &'a Value>,
) -> Result<String> {
    let desired = cx.entry.map(|entry| desired_settings(cx.input, entry)).transpose()?;
    let Ok(desired) = desired.transpose() else { return Ok(WITHHELD.into()) };
    let mut values: Vec<_> = desired.iter().flat_map(DesiredSettings::secrets).collect();
    for value in others {
        values.push(value);
    }
    let label = cx.env.and_then(|env| env.label.as_deref());
    let names: Vec<&str> = label.into_iter().chain([&**cx.name]).collect();
    let scrub = |message: &Message| message.scrubbed_but(&names, values.iter().copied());
    Ok(Vec::from_iter(messages.take(3).map(scrub)).join(" "))
}
