//! What it takes to put a change of settings back. The values themselves are in the bucket.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::applied::{AppliedOption, LayerMark};
use crate::model::{Digest, OptionKey};

/// One change of settings, or several of which only the last could be judged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Undo {
    /// When the change ended.
    pub at: Timestamp,
    pub options: BTreeMap<OptionKey, Earlier>,
    /// The options that it touched and that cannot be put back.
    pub stays: Vec<String>,
    /// The templates as they were before it.
    pub layers: BTreeMap<String, LayerMark>,
    /// Whether updates were immutable, before it or after.
    pub immutable: bool,
    /// The id of the settings before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Digest>,
}

/// One option before a change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Earlier {
    /// The name of the file that holds its value.
    pub file: Digest,
    /// What the change left there, or blank if that is not known. Any other value is someone else's.
    pub after: Digest,
    pub applied: Option<AppliedOption>,
}

impl Undo {
    /// Takes in a later change, so that both go back together.
    pub fn absorb(&mut self, later: Self) {
        for (key, option) in later.options {
            let after = option.after.clone();
            self.options.entry(key).or_insert(option).after = after;
        }
        self.stays.retain(|name| !later.stays.contains(name));
        self.stays.extend(later.stays);
        self.at = later.at;
        self.immutable = self.immutable || later.immutable;
    }
}
