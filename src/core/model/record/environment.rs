//! What is remembered of an environment, managed or not.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    change::DesiredVersion,
    health::HealthRecord,
    rollout::Rollout,
    settings::{Repairs, SettingsRecord},
    stored::{Due, Record, Waiting, push_newest},
    upkeep::UpkeepRecord,
};
use crate::model::{App, Digest, EnvName, Label, Origin, Reported};

const MAX_BAD: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EnvRecord {
    #[serde(flatten)]
    pub identity: Identity,
    #[serde(flatten)]
    pub versions: EnvVersions,
    #[serde(flatten)]
    pub health: HealthRecord,
    #[serde(flatten)]
    pub rollout: Rollout,
    pub settings: SettingsRecord,
    #[serde(skip_serializing_if = "UpkeepRecord::is_blank")]
    pub upkeep: UpkeepRecord,
    /// That of its latest change, which a rollback or a swap carries on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    pub waiting: Option<Waiting>,
    pub due: Option<Timestamp>,
    /// Since when every reconcile of it has failed.
    pub failing_since: Option<Timestamp>,
    #[serde(rename = "said")]
    pub reported: Reported,
}

impl Record for EnvRecord {
    const KIND: &str = "ENV";

    fn due(&self, app: &str, id: &str) -> Option<Due> {
        Some(Due::Environment { app: App::known(app), name: EnvName::known(id), at: self.due? })
    }
}

impl EnvRecord {
    /// What the other environments must know of this one's part in any wave.
    pub fn marks(&self) -> Vec<Digest> {
        self.settings.marks().into_iter().chain(self.upkeep.marks()).collect()
    }

    /// Every version that its instances may run.
    pub fn in_use(&self) -> impl Iterator<Item = &Label> {
        let EnvVersions { running, moving_to, mixed, .. } = &self.versions;
        running.iter().chain(moving_to).chain(self.rollout.deploying()).chain(mixed)
    }

    /// Whether the desired version asks for a deploy, were nothing in its way.
    pub fn lacks(&self, desired: &DesiredVersion) -> bool {
        let versions = &self.versions;
        // After a failure the label says nothing about what the instances run.
        let mended = self.rollout.pending_rollback().is_some_and(|back| back.to == desired.label);
        let unsound = !versions.mixed.is_empty() && !versions.bad.is_empty() && !mended;
        !versions.runs(&desired.label)
            || versions.redo
            || (unsound && versions.met.as_ref() != Some(desired))
    }
}

/// Which environment has the name, and which had it before.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    pub id: Option<String>,
    /// When it was first seen terminated, or missing from the listing.
    pub gone: Option<Timestamp>,
    /// Earlier environments of this name, by id.
    pub retired: BTreeMap<String, Retired>,
    /// Whether `create` has been honoured.
    pub launched: bool,
    /// When it stopped being the live side of a pair, while it is not.
    pub idle_since: Option<Timestamp>,
    /// The entry that it last belonged to.
    pub entry: Option<EnvName>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retired {
    pub labels: BTreeSet<Label>,
    pub at: Timestamp,
}

/// The versions that an environment runs, has run, and has failed to run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EnvVersions {
    /// The label last seen while Ready, and since when.
    pub running: Option<Label>,
    pub since: Timestamp,
    /// Another label seen during an update that is not ours.
    pub moving_to: Option<Label>,
    /// The versions that ran well here, newest first.
    pub good: Vec<Label>,
    /// Versions that a failed deploy may have left on instances.
    pub mixed: BTreeSet<Label>,
    /// Versions that failed here, oldest first.
    pub bad: Vec<Label>,
    /// The desired version that was last met. Another version after that is drift.
    #[serde(rename = "done")]
    pub met: Option<DesiredVersion>,
    /// Whether someone asked for a deploy, even of the label that is running.
    pub redo: bool,
    pub repairs: Repairs,
}

impl EnvVersions {
    pub fn runs(&self, label: &Label) -> bool {
        self.running.as_ref() == Some(label)
    }

    /// Whether it runs a version that has failed here.
    pub fn is_on_bad(&self) -> bool {
        self.running.as_ref().is_some_and(|label| self.bad.contains(label))
    }

    /// Keeps the version from being tried here again until someone asks.
    pub fn mark_bad(&mut self, label: &Label) {
        self.good.retain(|good| good != label);
        self.refuse(label);
    }

    /// As `mark_bad`, for a version that never reached an instance and so stays good if it was.
    pub fn refuse(&mut self, label: &Label) {
        push_newest(&mut self.bad, label.clone(), MAX_BAD);
    }

    /// The newest good version other than `label`.
    pub fn good_before(&self, label: Option<&Label>) -> Option<&Label> {
        self.good.iter().find(|good| Some(*good) != label && !self.bad.contains(good))
    }
}
