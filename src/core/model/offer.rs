//! An offer: the evidence that an entry with `share` publishes for other stacks.
//!
//! The reader may be of another release, and trusts none of it. Within one format a later release
//! may add fields and states. An unknown field is ignored, and an unknown state proves nothing.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{App, Author, EnvName, Label, copy_owner, is_plain, labels_for, sha256, shorten};

pub const OFFER_FORMAT: u32 = 1;
/// The most versions that an offer tells of.
pub const MAX_OFFERED: usize = 50;
const MAX_OFFER_BYTES: usize = 256 << 10;
/// How long a stack may go without a look at an entry. Its resync makes one every 15 minutes.
pub const SILENCE: SignedDuration = SignedDuration::from_mins(45);
/// The difference allowed between two stacks' clocks.
const SKEW: SignedDuration = SignedDuration::from_mins(5);

/// Where another stack is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OtherStack {
    pub bucket: String,
    pub account: String,
    pub region: String,
}

impl OtherStack {
    pub fn is_bucket(text: &str) -> bool {
        (3..=63).contains(&text.len())
            && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.'))
            && text.trim_matches(['-', '.']) == text
    }

    pub fn is_account(text: &str) -> bool {
        text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())
    }

    /// A region becomes part of a host's name, so nothing but its own shape is taken.
    pub fn is_region(text: &str) -> bool {
        let parts = Vec::from_iter(text.split('-'));
        let is_word =
            |it: &&str| (2..=12).contains(&it.len()) && it.bytes().all(|b| b.is_ascii_lowercase());
        parts.split_last().is_some_and(|(number, words)| {
            (2..=3).contains(&words.len())
                && words.iter().all(is_word)
                && number.parse::<u8>().is_ok()
        })
    }
}

/// An entry of the same application in another stack.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remote {
    pub stack: OtherStack,
    pub entry: EnvName,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub format: u32,
    pub application: App,
    pub entry: EnvName,
    pub written: Timestamp,
    /// The versions that have run well there, the latest to do so last.
    pub versions: Vec<Offered>,
}

/// One version in an offer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offered {
    pub label: Label,
    /// The label without any suffix.
    pub name: Label,
    pub sha256: String,
    pub size: u64,
    pub uploaded: Timestamp,
    /// The bundle's key in the source's bucket, for as long as the source keeps it for others.
    pub key: Option<String>,
    pub description: Option<String>,
    pub author: Option<Author>,
    /// The latest unbroken stretch in which it was seen to run well.
    pub since: Timestamp,
    pub seen: Timestamp,
    /// The length of the longest such stretch since its proof was last withdrawn.
    pub longest_seconds: u32,
    pub state: OfferState,
}

/// What has become of a version's proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OfferState {
    Well,
    /// The source shows harm just now, which may pass.
    Suspended,
    /// The proof must be earned again: the harm lasted, or the source went to an older version.
    Lapsed,
    Failed,
    RolledBack,
    Rejected,
    #[serde(other)]
    Unknown,
}

impl OfferState {
    /// Whether the proof must be earned again.
    pub fn is_withdrawn(self) -> bool {
        !matches!(self, Self::Well | Self::Suspended)
    }

    /// What happened to the version, if that counts against the version itself.
    pub fn withdrawal(self) -> Option<&'static str> {
        match self {
            Self::Failed => Some("it failed"),
            Self::RolledBack => Some("it was rolled back"),
            Self::Rejected => Some("it was rejected"),
            Self::Well | Self::Suspended | Self::Lapsed | Self::Unknown => None,
        }
    }
}

impl Offer {
    /// Reads the offer of this entry. An error repeats nothing from the file.
    pub fn parse(bytes: &[u8], app: &App, entry: &EnvName, now: Timestamp) -> Result<Self, String> {
        if bytes.len() > MAX_OFFER_BYTES {
            return Err(format!("it is larger than {} KiB", MAX_OFFER_BYTES >> 10));
        }
        let mut offer: Self =
            serde_json::from_slice(bytes).map_err(|_| "it is not in beanpole's format")?;
        let faults = [
            (offer.format != OFFER_FORMAT, "it is of another format"),
            (offer.application != *app || offer.entry != *entry, "it is another entry's"),
            (offer.versions.len() > MAX_OFFERED, "it has too many versions"),
            (offer.written > now + SKEW, "its time is in the future"),
            (offer.written < Timestamp::UNIX_EPOCH, "its time is not a true one"),
            (
                !offer.versions.iter().all(|version| version.is_sound(offer.written)),
                "a version in it has a label, a digest or a time that cannot be",
            ),
        ];
        if let Some((_, fault)) = faults.into_iter().find(|(is_there, _)| *is_there) {
            return Err(fault.into());
        }
        offer.versions.iter_mut().for_each(|version| version.tidy(app));
        Ok(offer)
    }

    pub fn is_silent(&self, now: Timestamp) -> bool {
        now > self.written + SILENCE
    }
}

impl Offered {
    fn is_sound(&self, written: Timestamp) -> bool {
        let is_label = |it: &Label| it.parse::<Label>().is_ok() && it.chars().all(is_plain);
        let is_digit = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        is_label(&self.label)
            && is_label(&self.name)
            && self.sha256.len() == 64
            && self.sha256.bytes().all(is_digit)
            && [Timestamp::UNIX_EPOCH, self.since, self.seen, written].is_sorted()
            && [Timestamp::UNIX_EPOCH, self.uploaded, written + SKEW].is_sorted()
    }

    /// Drops any key that is not of one of this application's bundles, and makes its text safe.
    fn tidy(&mut self, app: &App) {
        self.key.take_if(|key| copy_owner(key).as_ref() != Some(app));
        self.description = self.description.as_deref().map(|text| shorten(text, 200));
        self.author = self.author.as_ref().map(|it| Author::new(&it.actor, it.reason.as_deref()));
    }

    /// The labels that these bytes may have in the stack that takes them, best first.
    pub fn labels(&self) -> Vec<Label> {
        labels_for(self.label.clone(), &self.sha256)
    }

    pub fn has_soaked(&self, soak: SignedDuration) -> bool {
        i64::from(self.longest_seconds) >= soak.as_secs()
    }
}

/// The id of the record under which an offered version is copied.
pub fn import_id(label: &str, digest: &str) -> String {
    sha256(format!("{label}/{digest}"))[..32].into()
}
