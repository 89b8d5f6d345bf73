//! Salted digests, which let the ledger notice a change without holding a value.

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Digest(String);

/// One application's salt.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Salt(String);

impl Salt {
    pub fn new(random: [u8; 16]) -> Self {
        Self(hex::encode(random))
    }

    pub fn is_unset(&self) -> bool {
        self.0.is_empty()
    }

    pub fn digest<S: AsRef<str>>(&self, parts: impl IntoIterator<Item = S>) -> Digest {
        let mut hasher = Sha256::new_with_prefix(&self.0);
        for part in parts {
            hasher.update((part.as_ref().len() as u64).to_be_bytes());
            hasher.update(part.as_ref());
        }
        Digest(hex::encode(&hasher.finalize()[..8]))
    }
}

impl Digest {
    /// The mark, among a wave's stops, of a template that is under suspicion.
    pub fn suspect(template: &str) -> Self {
        Self(format!("suspect {}", &sha256(template)[..16]))
    }

    /// The mark, among a wave's stops, of a platform version or a rotated secret that did harm.
    pub fn upkeep_stop(what: &str) -> Self {
        Self(format!("upkeep {}", &sha256(what)[..16]))
    }

    /// The mark, among a wave's stops, that this content has run well.
    pub fn proof(&self) -> Self {
        Self(format!("proof {}", self.0))
    }
}

impl AsRef<str> for Digest {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

/// 64 hexadecimal digits for text that is no secret.
pub fn sha256(text: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(text))
}
