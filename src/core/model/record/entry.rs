//! What is remembered of a manifest's entry: its releases, and what operators asked of it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    change::{DesiredVersion, Reason},
    group::{GroupRollout, Recall},
    migration,
    pair::Pair,
    release::{Parts, Releases},
    sharing::{Disowning, Shared},
    signature::Signatures,
    stored::{Due, Freeze, Record, Waiting},
    upkeep::Rotations,
};
use crate::model::{
    App, Author, Digest, EnvName, Label, Notice, PlatformArn, Reported, Written, topic,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EntryRecord {
    /// The manifest's rule for versions. `desired`, `scanned` and `proven` belong to it.
    pub rule: String,
    #[serde(rename = "wish")]
    pub desired: Option<DesiredVersion>,
    /// The request that was last answered. While it is still what is asked, no release follows.
    pub served: Request,
    /// The version that beanpole left its users with. Another one after that is drift.
    pub expected: Option<Label>,
    pub releases: Releases,
    /// The count of uploads when `follow` last searched them.
    pub scanned: Option<u64>,
    /// What all the sources of a promotion have proven, oldest first.
    pub proven: Vec<Label>,
    /// What each has proven, if there are several.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub proven_by: BTreeMap<EnvName, Vec<Label>>,
    /// The versions that a stack before it has withdrawn.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub disowned: BTreeMap<Label, Disowning>,
    /// When an operator last asked to try again, if it promotes. A refused copy is then made anew.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retried: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared: Option<Shared>,
    /// The rollout of its group that it began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group_rollout: Option<GroupRollout>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recall: Option<Recall>,
    /// Since when the members of its group have been apart with nothing to mend that, if it is the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub apart_since: Option<Timestamp>,
    pub approved: Vec<Label>,
    /// The id of the change that is approved, under `approval: always`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_change: Option<String>,
    /// What that change consists of.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approved_parts: Vec<Digest>,
    /// For each part of the entry, the manifest that first had it as it is.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub credits: BTreeMap<Digest, Written>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub freeze: Option<Freeze>,
    /// The newest platform version that the earlier entries have proven.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proven_platform: Option<PlatformArn>,
    /// When an operator asked for a restart, until it has been done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rotations: Option<Rotations>,
    /// Who last asked for a deploy, a rollback, a reload or a restart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asker: Option<Author>,
    pub hold: Option<Hold>,
    /// When an operator rolled its settings back, which freezes them and the version.
    pub settings_hold: Option<Timestamp>,
    /// When it was first seen, if it then ran a version of another stack's.
    pub inherited: Option<Timestamp>,
    pub suspended: bool,
    /// When an operator suspended it, if that was recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspended_at: Option<Timestamp>,
    /// Who set its hold, its suspension and its freeze.
    #[serde(skip_serializing_if = "Signatures::is_empty")]
    pub signatures: Signatures,
    /// When the day began after which a person is reminded of what a stop keeps back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reminded: Option<Timestamp>,
    pub pair: Pair,
    pub waiting: Option<Waiting>,
    pub due: Option<Timestamp>,
    #[serde(rename = "said")]
    pub reported: Reported,
}

impl Record for EntryRecord {
    const KIND: &str = "COURSE";

    fn migrate(data: &mut serde_json::Value) {
        migration::entry(data);
    }

    fn cleared_in(&self, later: &Self, id: &str) -> Vec<Notice> {
        let cleared = self.reported.cleared_in(&later.reported);
        cleared.map(|notice| notice.environment(&EnvName::known(id))).collect()
    }

    fn due(&self, app: &str, id: &str) -> Option<Due> {
        Some(Due::Environment { app: App::known(app), name: EnvName::known(id), at: self.due? })
    }
}

impl EntryRecord {
    /// What outlives the entry, in case it comes back: an operator's commands, its releases, a
    /// swap's state, and any restart that is yet to come.
    pub fn let_go(&self) -> Option<Self> {
        let Self { hold, settings_hold, suspended, suspended_at, freeze, pair, releases, .. } =
            self.clone();
        let mut kept = Self { hold, settings_hold, suspended, suspended_at, ..Self::default() };
        kept.freeze = freeze;
        kept.hold.take_if(|hold| hold.leaves.is_some());
        kept.signatures = self.signatures.clone();
        kept.reported.inherit(&self.reported, topic::FAILURE);
        kept.pair = pair;
        kept.releases = releases;
        kept.restart = self.restart;
        kept.rotations = self.rotations.clone();
        // A swap by hand stands until the request changes.
        if kept.pair.live.is_some() {
            kept.served = self.served.clone();
        }
        (kept != Self::default()).then_some(kept)
    }

    pub fn end_holds(&mut self) {
        self.hold = None;
        self.settings_hold = None;
    }

    pub fn end_suspension(&mut self) {
        self.suspended = false;
        self.suspended_at = None;
    }

    /// Approves the change with this id, or none.
    pub fn approve(&mut self, change: Option<String>) {
        self.approved_change = change;
        self.approved_parts = Vec::new();
    }

    /// Whether it has any hold: an operator's, or one that takes it off a rejected or recalled version.
    pub fn is_held(&self) -> bool {
        self.hold.is_some() || self.settings_hold.is_some()
    }

    /// The hold that an operator has put on it, as opposed to one that leaves a rejected version.
    pub fn hold_by_hand(&self) -> Option<&Hold> {
        self.hold.as_ref().filter(|hold| hold.leaves.is_none())
    }

    pub fn is_held_by_hand(&self) -> bool {
        self.hold_by_hand().is_some() || self.settings_hold.is_some()
    }

    /// Takes over from the entry that some of these environments belonged to.
    pub fn adopt(&mut self, former: &Self, members: &[EnvName]) {
        let is_side = |side: &EnvName| members.len() > 1 && members.contains(side);
        let holds = [self.hold.take(), former.hold.clone()].into_iter().flatten();
        self.hold =
            holds.max_by_key(|hold| hold.at).map(|it| Hold { side: it.side.filter(is_side), ..it });
        self.settings_hold = self.settings_hold.max(former.settings_hold);
        self.suspended |= former.suspended;
        self.suspended_at = self.suspended_at.max(former.suspended_at);
        self.freeze = Freeze::longest([self.freeze, former.freeze]);
        self.restart = self.restart.max(former.restart);
        self.signatures.adopt(&former.signatures);
        self.reported.inherit(&former.reported, topic::FAILURE);
        self.rotations = self.rotations.take().or(former.rotations.clone());
        self.recall = self.recall.take().or(former.recall.clone());
        if former.pair.live.as_ref().is_some_and(is_side) {
            self.pair = former.pair.clone();
        }
        if self.served == Request::default() {
            self.served = former.served.clone();
            self.expected = former.expected.clone();
        }
        if self.releases.newest().map(|it| it.time) < former.releases.newest().map(|it| it.time) {
            self.releases = former.releases.clone();
        }
    }

    /// Whether this side of a pair is idle. An entry of one environment has no idle side.
    pub fn is_idle(&self, sides: usize, name: &EnvName) -> bool {
        sides > 1 && self.pair.live.as_ref() != Some(name)
    }

    /// Whether a request for a version has been answered.
    pub fn has_served(&self, desired: &DesiredVersion) -> bool {
        self.served.version.as_ref() == Some(desired)
    }

    /// Notes that its users have the version that was asked for.
    pub fn serve(&mut self, desired: &DesiredVersion) {
        self.served.version = Some(desired.clone());
        self.expected = Some(desired.label.clone());
    }

    /// The version to run: an operator's hold beats the manifest.
    pub fn version_to_run(&self) -> Option<DesiredVersion> {
        let held = |hold: &Hold| DesiredVersion {
            label: hold.label.clone(),
            reason: match hold.leaves.clone() {
                None => Reason::Hold(hold.at),
                Some(label) if hold.is_of_group => Reason::Recall(label),
                Some(label) => Reason::Rejection(label),
            },
        };
        self.hold.as_ref().map(held).or_else(|| self.desired.clone())
    }
}

/// An operator's request to run a release, whatever the manifest says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub label: Label,
    pub at: Timestamp,
    /// The side of a pair that a rollback makes live again.
    pub side: Option<EnvName>,
    /// What rollbacks in a row have moved away from.
    pub left: Vec<Label>,
    #[serde(default)]
    pub settings: HeldSettings,
    /// The platform version to go to. Without one, the platform stays as it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub platform: Option<PlatformArn>,
    #[serde(default)]
    pub is_rollback: bool,
    /// Whether the version goes before the settings, if they cannot go in one call.
    #[serde(default)]
    pub is_version_first: bool,
    /// The earlier release whose settings it brings back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub back_to: Option<u32>,
    /// The number that its own release got with its first call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub number: Option<u32>,
    /// Why it cannot be met whole. No part of it is then sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// The rejected or recalled version that it leads away from. The planner places such a hold, and ends it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leaves: Option<Label>,
    /// The time of its version's rejection, if the operator has asked for it all the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forces: Option<Timestamp>,
    /// Whether the whole group is held, or is going back, so that its members move in order.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_of_group: bool,
}

impl Hold {
    /// Whether a release has every part that it names.
    pub fn is_met_by(&self, parts: &Parts) -> bool {
        let has_settings = match &self.settings {
            HeldSettings::Current => true,
            HeldSettings::Desired => false,
            HeldSettings::Saved(id) => parts.settings.as_ref() == Some(id),
        };
        let has_platform = self.platform.is_none() || self.platform == parts.platform;
        parts.version.as_ref() == Some(&self.label) && has_settings && has_platform
    }

    /// A hold on the release that runs, with this version.
    pub fn new(label: Label, at: Timestamp) -> Self {
        Self {
            label,
            at,
            side: None,
            left: Vec::new(),
            settings: HeldSettings::Current,
            platform: None,
            is_rollback: false,
            is_version_first: false,
            back_to: None,
            number: None,
            refusal: None,
            leaves: None,
            forces: None,
            is_of_group: false,
        }
    }
}

/// The settings of a release that an operator holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum HeldSettings {
    /// Those that its users have now.
    #[default]
    Current,
    /// Those that the files ask for. The next plan saves them, so that no later edit counts.
    Desired,
    /// Those with this id.
    Saved(Digest),
}

/// What an entry asks for: a version, a digest of the settings, and its upkeep.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub version: Option<DesiredVersion>,
    pub settings: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub platform: Option<PlatformArn>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restart: Option<Timestamp>,
}
