//! What is remembered of an environment's checks.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::Check;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckRecord {
    /// A copy of the manifest's `checks`, so that a release is judged while the manifest is broken.
    pub wanted: Vec<Check>,
    /// Whether the release that it runs has yet to pass them. Until it has, it proves nothing.
    pub is_owed: bool,
    /// Whether it is owed for its settings, and for its platform. A rollback of another part leaves those.
    pub is_for_settings: bool,
    pub is_for_platform: bool,
    /// The requests about that release. Another release starts with none.
    pub requests: Vec<CheckRequest>,
    /// Why that release has failed them.
    pub failure: Option<String>,
    /// Whether a release still owed them when its entry left the manifest. It does again if that returns.
    pub is_put_off: bool,
    /// Since when the answer to an open request cannot be read.
    pub unread_since: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckRequest {
    pub check: String,
    pub id: String,
    /// The key of the object that answers it.
    pub key: String,
    pub url: Option<String>,
    pub asked: Timestamp,
    pub deadline: Timestamp,
    pub has_passed: bool,
}

impl CheckRecord {
    pub fn is_blank(&self) -> bool {
        *self == Self::default()
    }

    /// The requests that wait for an answer.
    pub fn open(&self) -> impl Iterator<Item = &CheckRequest> {
        self.requests.iter().filter(|request| !request.has_passed)
    }

    pub fn have_all_passed(&self) -> bool {
        let passed = || self.requests.iter().filter(|request| request.has_passed);
        self.wanted.iter().all(|check| passed().any(|request| request.check == check.name))
    }

    /// Forgets every request and answer, since they were about another release.
    pub fn void(&mut self) {
        self.requests.clear();
        self.failure = None;
        self.unread_since = None;
    }

    /// Notes that another release has arrived, and whether that is to be checked.
    pub fn begin(&mut self, is_owed: bool) {
        self.void();
        self.is_for_settings &= self.is_owed;
        self.is_for_platform &= self.is_owed;
        self.is_owed = is_owed && !self.wanted.is_empty();
    }

    pub fn fail(&mut self, why: &str) {
        self.requests.clear();
        self.failure = Some(why.into());
    }

    /// Has every check that has not passed asked for again, under a new id.
    pub fn retry(&mut self) {
        self.requests.retain(|request| request.has_passed);
        self.failure = None;
    }
}
