//! What is remembered of an application as a whole.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    sharing::WatchedOffer,
    signature::{Signature, Signatures},
    stored::{Due, Freeze, Record, SavedFiles},
};
use crate::model::{App, Digest, EnvName, Label, Notice, Reported, Salt, TemplateName};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AppRecord {
    pub salt: Salt,
    pub suspended: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub freeze: Option<Freeze>,
    /// Who set its suspension and its freeze.
    #[serde(skip_serializing_if = "Signatures::is_empty")]
    pub signatures: Signatures,
    /// The versions that an operator has withdrawn everywhere.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rejected: BTreeMap<Label, Signature>,
    /// The manifest's `process`, for while the manifest is broken.
    pub process: bool,
    /// When the whole application is next to be reconciled, if that has been asked for.
    pub pending: Option<Timestamp>,
    pub saved: SavedFiles,
    /// The offers of the other stacks that it promotes from.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub offers: Vec<WatchedOffer>,
    /// Each saved configuration's ETag, and what Beanstalk described while the file had it.
    pub described: BTreeMap<TemplateName, (Option<String>, Digest)>,
    #[serde(rename = "said")]
    pub reported: Reported,
}

impl Record for AppRecord {
    const KIND: &str = "APP";

    /// Drops two fields that only steered how a reconcile was scheduled. `pending` says all that is
    /// still owed.
    fn migrate(data: &mut serde_json::Value) {
        if let Some(fields) = data.as_object_mut() {
            fields.retain(|name, _| name != "is_large" && name != "resume");
        }
    }

    fn cleared_in(&self, later: &Self, app: &str) -> Vec<Notice> {
        self.reported.cleared_in(&later.reported).map(|it| it.app(&App::known(app))).collect()
    }

    fn due(&self, _: &str, app: &str) -> Option<Due> {
        let is_watching = !self.saved.etags.is_empty() || !self.offers.is_empty();
        (self.pending.is_some() || is_watching).then(|| Due::Application {
            app: App::known(app),
            at: self.pending,
            saved: self.saved.clone(),
            offers: self.offers.clone(),
        })
    }
}

/// Counters that the ledger keeps in step with an application's other records.
#[derive(Clone, Debug, Default)]
pub struct AppCounters {
    /// Rises whenever a version may have become the newest.
    pub uploads: u64,
    /// How many environments are taking a template change.
    pub taking: u64,
    /// Rises whenever a turn is taken or given up.
    pub turns: u64,
    /// The index of the application's evidence: each environment's marks.
    pub stops: BTreeMap<EnvName, Vec<Digest>>,
    /// Rises whenever a stop is added.
    pub stopped: u64,
}

/// A function's last scheduled run, or a warning about the whole region.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunRecord {
    pub at: Timestamp,
    /// The first run of a release that takes uploads under any name.
    pub first: Option<Timestamp>,
    pub error: Option<String>,
    pub observe_only: bool,
    /// The version of the function that ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// The deadline of the cleanup that is under way.
    pub running_until: Option<Timestamp>,
    /// Cleanup deleted a version.
    pub freed: bool,
    #[serde(rename = "said")]
    pub reported: Reported,
}

impl Record for RunRecord {
    const KIND: &str = "RUN";

    fn cleared_in(&self, later: &Self, _: &str) -> Vec<Notice> {
        self.reported.cleared_in(&later.reported).collect()
    }
}
