//! What is remembered of an environment's settings: names and salted digests, never values.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Repairs;
use crate::model::{digest::Digest, name::Label, option::OptionKey};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SettingsMemory {
    /// The templates as they were last taken in full. Empty until the environment is bound.
    pub layers: BTreeMap<String, LayerMark>,
    pub taken: Timestamp,
    pub memos: BTreeMap<OptionKey, Memo>,
    /// The last comparison, which stands while nothing that went into it changes.
    pub seen: Option<(Digest, Rest)>,
    /// The environment's `DateUpdated` when its settings were last read.
    pub read_at: Timestamp,
    pub failure: Option<Failure>,
    /// Template contents that failed here, and so go nowhere else.
    pub stops: Vec<Digest>,
    /// The wish that is stuck, and the version that was waiting behind it then.
    pub behind: Option<(Digest, Option<Label>)>,
    /// `beanpole reload` was asked for.
    pub reload: bool,
    pub repairs: Repairs,
}

impl SettingsMemory {
    /// Lets the template contents that the environment has taken go on to others.
    pub fn lift_stops(&mut self) {
        let layers = &self.layers;
        self.stops.retain(|stop| !layers.values().any(|layer| layer.digest == *stop));
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LayerMark {
    pub digest: Digest,
    pub revision: String,
}

/// One option: what we wished, and what Beanstalk then held.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memo {
    pub wish: Digest,
    pub echo: Digest,
    pub inherited: bool,
    pub standing: Standing,
    /// The security groups that we have ever asked for in this option.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<Digest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Standing {
    Held,
    /// Beanstalk did not keep this as sent.
    Altered,
    /// Someone else has changed it, to the value with this digest.
    Drifted(Digest),
    /// The environment had its own value when it was bound.
    Override,
    /// It does not apply here, for this reason.
    LeftOut(String),
    /// It differs, and cannot change on a running environment.
    Fixed,
}

impl Memo {
    /// Whether the value is ours, and so ours to remove.
    pub fn is_ours(&self) -> bool {
        matches!(self.standing, Standing::Held | Standing::Altered | Standing::Drifted(_))
    }
}

/// Why no settings are being sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rest {
    Met,
    /// Some wait their turn.
    Deferred,
    /// Some will not go until the wish changes or someone asks.
    Stuck,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub wish: Digest,
    pub message: String,
    /// Beanstalk applied it, and the environment then turned unhealthy.
    pub applied: bool,
}

/// A settings update, and what to remember if it succeeds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sent {
    pub trial: Trial,
    /// `None` for an option that is being removed.
    pub memos: BTreeMap<OptionKey, Option<Memo>>,
    /// Set when this update takes the templates in full.
    pub layers: Option<BTreeMap<String, LayerMark>>,
    /// What those options held before. After a lost reply, it tells whether the call arrived.
    /// For a launch it is a digest of the whole call.
    pub before: Digest,
    pub repair: bool,
}

/// What is needed to report a settings change, and to stop its wave.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub wish: Digest,
    pub options: Vec<String>,
    pub cause: String,
    /// The template contents that it tries out.
    pub layers: Vec<Digest>,
    /// The template revisions to go back to.
    pub back: Vec<String>,
    pub slot: bool,
}
