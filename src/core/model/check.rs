//! Checks: questions about a release that something outside beanpole answers.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Author, UNKNOWN};

/// One of an entry's `checks`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub timeout: SignedDuration,
}

/// The object that answers a request. Its form is released.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AnswerFile {
    pub result: CheckResult,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckResult {
    Pass,
    Fail,
}

/// An answer, as it was found in the bucket.
#[derive(Clone, Debug)]
pub struct CheckAnswer {
    pub result: CheckResult,
    pub at: Timestamp,
    pub author: Author,
}

impl CheckAnswer {
    /// Reads an object that was written `at`, by this `actor` if it names one.
    pub fn parse(bytes: &[u8], at: Timestamp, actor: Option<&str>) -> Option<Self> {
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let AnswerFile { result, reason } = serde_json::from_str(&text).ok()?;
        Some(Self { result, at, author: Author::new(actor.unwrap_or(UNKNOWN), reason.as_deref()) })
    }
}
