//! The values of a release's settings. They are secrets, and live in the bucket.

use std::collections::BTreeMap;

use super::{Digest, LayerMark, OptionKey, TemplateRef, Value};

#[derive(Clone, Debug, Default)]
pub struct ReleaseValues {
    pub id: Digest,
    /// Each option's value, and the template that it came from.
    pub options: BTreeMap<OptionKey, (Value, Option<TemplateRef>)>,
    pub layers: BTreeMap<String, LayerMark>,
}
