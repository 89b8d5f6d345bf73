//! Who has set a stop or rejected a version, when and why.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Author, short_actor};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub at: Timestamp,
    pub author: Author,
}

/// The end of a sentence, such as "by alice at 2027-01-04T09:00:00Z (reason: it loses orders)".
impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "by {} at {:.0}", short_actor(&self.author.actor), self.at)?;
        self.author.reason.iter().try_for_each(|reason| write!(f, " (reason: {reason})"))
    }
}

/// The ways in which an operator keeps changes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StopKind {
    Hold,
    Suspension,
    Freeze,
}

/// The signature of the last stop of each kind. Whether that stop stands is recorded elsewhere.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Signatures(BTreeMap<StopKind, Signature>);

impl Signatures {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn of(&self, kind: StopKind) -> Option<&Signature> {
        self.0.get(&kind)
    }

    pub fn sign(&mut self, kind: StopKind, signature: Signature) {
        self.0.insert(kind, signature);
    }

    /// Takes over those of another record that are later.
    pub fn adopt(&mut self, other: &Self) {
        for (kind, theirs) in &other.0 {
            if self.of(*kind).is_none_or(|ours| ours.at < theirs.at) {
                self.sign(*kind, theirs.clone());
            }
        }
    }
}
