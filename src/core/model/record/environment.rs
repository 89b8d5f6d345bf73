//! What is remembered of an environment, managed or not.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    change::DesiredVersion,
    checks::CheckRecord,
    evidence::{Finding, Findings, Part},
    health::HealthRecord,
    migration,
    rollout::Rollout,
    settings::{Repairs, SettingsRecord},
    stored::{Due, Record, Waiting},
    upkeep::{Task, UpkeepRecord},
};
use crate::model::{App, Digest, EnvName, Label, Notice, Origin, Reported};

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
    pub evidence: Findings,
    pub settings: SettingsRecord,
    #[serde(skip_serializing_if = "UpkeepRecord::is_blank")]
    pub upkeep: UpkeepRecord,
    #[serde(skip_serializing_if = "CheckRecord::is_blank")]
    pub checks: CheckRecord,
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

    fn migrate(data: &mut serde_json::Value) {
        migration::environment(data);
    }

    fn cleared_in(&self, later: &Self, id: &str) -> Vec<Notice> {
        let cleared = self.reported.cleared_in(&later.reported);
        cleared.map(|notice| notice.environment(&EnvName::known(id))).collect()
    }

    fn due(&self, app: &str, id: &str) -> Option<Due> {
        Some(Due::Environment { app: App::known(app), name: EnvName::known(id), at: self.due? })
    }
}

impl EnvRecord {
    /// What the other environments must know of this one's part in any wave.
    pub fn marks(&self) -> Vec<Digest> {
        self.evidence.marks().chain(self.upkeep.marks()).collect()
    }

    /// Every version that its instances may run.
    pub fn in_use(&self) -> impl Iterator<Item = &Label> {
        let EnvVersions { running, moving_to, mixed, .. } = &self.versions;
        running.iter().chain(moving_to).chain(self.rollout.deploying()).chain(mixed)
    }

    /// Whether it runs a version that has failed here.
    pub fn is_on_bad(&self) -> bool {
        self.versions.running.as_ref().is_some_and(|label| self.evidence.bars_version(label))
    }

    /// The versions that ran well here and may run again, newest first.
    pub fn good_versions(&self) -> impl Iterator<Item = &Label> {
        self.versions.good.iter().filter(|good| !self.evidence.bars_version(good))
    }

    /// Keeps a version that did harm from being tried here again until someone asks.
    pub fn fail_version(&mut self, label: &Label) {
        self.versions.good.retain(|good| good != label);
        self.evidence.note(Part::Version(label.clone()), Finding::Failed);
    }

    /// Keeps a task from being tried again here, or anywhere else, until someone asks.
    pub fn fail_task(&mut self, task: &Task) {
        match task {
            Task::Platform { to, .. } => {
                self.evidence.note(Part::Platform(to.clone()), Finding::Failed)
            }
            Task::Restart(restart) => self.upkeep.failed_restart = Some(restart.clone()),
            Task::PlatformRollback { .. } => {}
        }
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
    /// Whether it was launched as a pair's idle side, and has yet to be live.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_new_side: bool,
    /// When it stopped being the live side of a pair, while it is not.
    pub idle_since: Option<Timestamp>,
    /// The entry that it last belonged to.
    pub entry: Option<EnvName>,
    /// Whether it has been out of the manifest since that entry was last planned.
    pub is_let_go: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retired {
    pub labels: BTreeSet<Label>,
    pub at: Timestamp,
}

/// The versions that an environment runs, and has run well.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EnvVersions {
    /// The label last seen while Ready, and since when.
    pub running: Option<Label>,
    pub since: Timestamp,
    /// Whether someone else put that version there, so that it had no watch.
    pub is_unwatched: bool,
    /// Another label seen during an update that is not ours.
    pub moving_to: Option<Label>,
    /// The versions that ran well here, newest first.
    pub good: Vec<Label>,
    /// Versions that a failed deploy may have left on instances.
    pub mixed: BTreeSet<Label>,
    /// The request that it last answered, as formats 1 and 2 stored it. Its first plan moves that to
    /// the entry's record.
    #[serde(rename = "done", skip_serializing_if = "Option::is_none")]
    pub unmigrated: Option<DesiredVersion>,
    pub repairs: Repairs,
}

impl EnvVersions {
    pub fn runs(&self, label: &Label) -> bool {
        self.running.as_ref() == Some(label)
    }
}
