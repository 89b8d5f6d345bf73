//! What is remembered of who writes an application's files, and of `beanpole apply`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::stored::{Record, push_newest};
use crate::model::Witness;

/// How many unfinished applies are remembered once another has finished. A call of theirs may be late.
const MAX_VOID: usize = 20;
const MAX_WITNESSES: usize = 100;

/// The applies whose files do not count. Each file that an apply writes carries its id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ApplyRecord {
    /// The ids of those that have begun and not finished, oldest first.
    pub void: Vec<String>,
    /// When the latest began, unless it has finished.
    pub open: Option<Timestamp>,
}

impl Record for ApplyRecord {
    const KIND: &str = "APPLY";
}

impl ApplyRecord {
    pub const ID: &str = "files";

    pub fn begun(&self, id: &str, now: Timestamp) -> Self {
        Self { void: [&self.void[..], &[id.into()]].concat(), open: Some(now) }
    }

    pub fn finished(&self, id: &str) -> Self {
        let mut void = Vec::from_iter(self.void.iter().filter(|it| *it != id).cloned());
        void.drain(..void.len().saturating_sub(MAX_VOID));
        Self { void, open: None }
    }
}

/// The latest events that named an actor, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WitnessRecord {
    pub seen: Vec<Witness>,
}

impl Record for WitnessRecord {
    const KIND: &str = "WITNESS";
}

impl WitnessRecord {
    pub const ID: &str = "witnesses";

    pub fn add(&mut self, witness: Witness) {
        push_newest(&mut self.seen, witness, MAX_WITNESSES);
    }
}
