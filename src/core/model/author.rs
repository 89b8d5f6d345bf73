//! Who asked for a change, and why.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{printable, shorten};

/// The longest reason. With a description it must fit in the 2 kB of an S3 object's metadata.
pub const MAX_REASON_BYTES: usize = 500;

/// The actor of what nobody is known to have asked for.
pub const BEANPOLE: &str = "beanpole";

/// The actor of a command whose caller AWS did not name, and of history from before actors.
pub const UNKNOWN: &str = "unknown";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Author {
    pub actor: String,
    pub reason: Option<String>,
}

impl Author {
    /// Takes both from outside, and makes them one line each.
    pub fn new(actor: &str, reason: Option<&str>) -> Self {
        let line = |text: &str| shorten(&printable(text.trim()), MAX_REASON_BYTES);
        Self { actor: line(actor), reason: reason.map(line).filter(|it| !it.is_empty()) }
    }
}

impl Default for Author {
    fn default() -> Self {
        Self::new(BEANPOLE, None)
    }
}

/// The end of an ARN, which is what tells people apart.
pub fn short_actor(actor: &str) -> &str {
    actor.splitn(6, ':').nth(5).unwrap_or(actor)
}

/// A rollout's id, and the author of its cause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub rollout: String,
    pub author: Author,
    /// The number of the release that the change leads to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<u32>,
}

/// How a file came to be as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Written {
    pub at: Timestamp,
    /// What a [`Witness`] knows it by.
    pub subject: String,
    /// The author that the file itself names.
    pub author: Option<Author>,
    /// The id of the `beanpole apply` that wrote it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub apply: Option<String>,
}

/// What an S3 or CloudTrail event told of who did something.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Witness {
    /// An object's version id, an environment's name or id, or [`Witness::SAVED`].
    pub subject: String,
    pub actor: String,
    /// When the event was received.
    pub at: Timestamp,
}

impl Witness {
    /// The subject of a call that edited a saved configuration.
    pub const SAVED: &str = "a saved configuration";

    pub fn author(&self) -> Author {
        Author::new(&self.actor, None)
    }
}
