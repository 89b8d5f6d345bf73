//! What the bucket holds of a release's settings: their values, which are secrets, and their outline.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Digest, LayerMark, OptionKey, TemplateRef, Value};

#[derive(Clone, Debug, Default)]
pub struct ReleaseValues {
    pub id: Digest,
    /// Each option's value, and the template that it came from.
    pub options: BTreeMap<OptionKey, (Value, Option<TemplateRef>)>,
    pub layers: BTreeMap<String, LayerMark>,
}

/// A release's settings without their secrets: enough to tell how they differ from others.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outline {
    pub options: BTreeMap<OptionKey, OutlinedOption>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutlinedOption {
    pub digest: Digest,
    /// The value, if it is known to be no secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
}
