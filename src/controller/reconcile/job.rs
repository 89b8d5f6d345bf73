//! What a reconcile of one application is asked to cover.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::model::{App, EnvName, Label, Witness, sha256};

/// How many resyncs share the daily reading of every environment's settings.
const RESYNCS_A_DAY: i64 = 96;

#[derive(Debug, Default)]
pub struct Job {
    pub whole: bool,
    /// Whether environments may be waiting for a turn in a wave.
    pub has_queue: bool,
    pub names: BTreeSet<EnvName>,
    /// Whether the application has files in our bucket, even if it has no manifest.
    pub ours: bool,
    /// Whether Beanstalk says that a saved configuration was edited.
    pub saved_edited: bool,
    /// The labels that Beanstalk listed a moment ago.
    pub listed: Option<BTreeSet<Label>>,
    /// What its events told of who did what.
    pub witnesses: Vec<Witness>,
    /// When the resync began, if it is one's.
    pub resync: Option<Timestamp>,
    /// Whether it is a tick's, so that another will follow for whatever is due.
    pub tick: bool,
}

impl Job {
    /// Whether it is the resync that reads this name's settings today.
    pub fn rereads(&self, app: &App, name: &str) -> bool {
        let Some(at) = self.resync else { return false };
        let place = i64::from_str_radix(&sha256(format!("{app}/{name}"))[..8], 16).unwrap_or(0);
        (place - at.as_second() / (24 * 3600 / RESYNCS_A_DAY)) % RESYNCS_A_DAY == 0
    }

    /// Whether it checks more than a tick would, and so should reach every environment itself.
    pub fn is_survey(&self) -> bool {
        self.resync.is_some() || self.listed.is_some()
    }
}
