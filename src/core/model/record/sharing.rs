//! What is remembered of promotion between stacks: by the source, and by the stack that follows it.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{fault::Fault, stored::Record, upload::UploadWait};
use crate::model::{EnvName, Label, Offer, OfferState, Offered, OtherStack, Remote};

/// How many of its newest proven versions an entry keeps for other stacks to copy.
const KEPT_FOR_OTHERS: usize = 10;

/// The evidence that an entry's offer is made from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shared {
    /// The offer's time. It rises with every change, so an older offer never replaces a newer one.
    pub at: Timestamp,
    /// The latest to run well is last.
    pub versions: Vec<Vouch>,
}

/// What an entry vouches for about one version. [`Offered`] explains the fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vouch {
    pub label: Label,
    pub since: Timestamp,
    pub seen: Timestamp,
    pub longest: SignedDuration,
    pub state: OfferState,
}

impl Shared {
    /// The versions whose bundles are on offer, and which cleanup therefore keeps.
    pub fn offered(&self) -> impl Iterator<Item = &Label> {
        let stands = |it: &&Vouch| !it.state.is_withdrawn();
        self.versions.iter().rev().filter(stands).take(KEPT_FOR_OTHERS).map(|it| &it.label)
    }
}

/// The withdrawal of a version by another stack, which holds for every entry after that stack.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Disowning {
    /// The `STACK/ENTRY` that told of it.
    pub source: EnvName,
    pub state: OfferState,
}

/// What the functions last read of another stack's offer. It is kept under `STACK/ENTRY`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OfferRecord {
    pub remote: Option<Remote>,
    /// The ETag at the last read, unless that failed.
    pub etag: Option<String>,
    /// The last offer that could be used. Its withdrawals count even while there is a `fault`.
    pub offer: Option<Offer>,
    pub fault: Option<Fault>,
}

impl Record for OfferRecord {
    const KIND: &str = "OFFER";
}

/// An offer that the tick watches, with the ETag that its followers were planned on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WatchedOffer {
    pub remote: Remote,
    pub etag: Option<String>,
}

/// The copying of one offered version. Reconcile asks for it, and register deletes it when done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ImportRecord {
    pub request: Option<ImportRequest>,
    /// When register was last told of it.
    pub prompted: Timestamp,
    pub waiting: Option<UploadWait>,
    pub fault: Option<Fault>,
    /// Why it will not be a version. It is not copied again until someone asks.
    pub refusal: Option<String>,
}

impl Record for ImportRecord {
    const KIND: &str = "IMPORT";
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImportRequest {
    pub source: EnvName,
    pub stack: OtherStack,
    /// The bundle's key in that stack's bucket.
    pub key: String,
    pub version: Offered,
    pub asked: Timestamp,
}
