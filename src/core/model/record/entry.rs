//! What is remembered of a manifest's entry: its desired version, and what operators asked of it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    change::{DesiredVersion, Reason},
    environment::EnvRecord,
    rollout::Rebuffs,
    stored::{Due, Freeze, Record, Waiting},
    upkeep::Rotations,
};
use crate::model::{App, Author, Digest, EnvName, Label, Origin, PlatformArn, Reported, Written};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EntryRecord {
    /// The manifest's rule for versions. `desired`, `scanned` and `proven` belong to it.
    pub rule: String,
    #[serde(rename = "wish")]
    pub desired: Option<DesiredVersion>,
    /// The count of uploads when `follow` last searched them.
    pub scanned: Option<u64>,
    /// What all the sources of a promotion have proven, oldest first.
    pub proven: Vec<Label>,
    /// What each has proven, if there are several.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub proven_by: BTreeMap<EnvName, Vec<Label>>,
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
    pub pair: Pair,
    pub waiting: Option<Waiting>,
    pub due: Option<Timestamp>,
    #[serde(rename = "said")]
    pub reported: Reported,
}

impl Record for EntryRecord {
    const KIND: &str = "COURSE";

    fn due(&self, app: &str, id: &str) -> Option<Due> {
        Some(Due::Environment { app: App::known(app), name: EnvName::known(id), at: self.due? })
    }
}

impl EntryRecord {
    /// What outlives the entry, in case it comes back: an operator's commands, and a swap's state.
    pub fn let_go(&self) -> Option<Self> {
        let Self { hold, settings_hold, suspended, freeze, pair, .. } = self.clone();
        Some(Self { hold, settings_hold, suspended, freeze, pair, ..Self::default() })
            .filter(|kept| *kept != Self::default())
    }

    /// Ends its holds, and an operator's suspension or freeze.
    pub fn release(&mut self) {
        (self.suspended, self.freeze, self.hold, self.settings_hold) = Default::default();
    }

    /// Approves the change with this id, or none.
    pub fn approve(&mut self, change: Option<String>) {
        (self.approved_change, self.approved_parts) = (change, Vec::new());
    }

    pub fn is_held(&self) -> bool {
        self.hold.is_some() || self.settings_hold.is_some()
    }

    /// Takes over from the entry that some of these environments belonged to.
    pub fn adopt(&mut self, former: &Self, members: &[EnvName]) {
        let is_side = |side: &EnvName| members.len() > 1 && members.contains(side);
        let holds = [self.hold.take(), former.hold.clone()].into_iter().flatten();
        self.hold =
            holds.max_by_key(|hold| hold.at).map(|it| Hold { side: it.side.filter(is_side), ..it });
        self.settings_hold = self.settings_hold.max(former.settings_hold);
        self.suspended |= former.suspended;
        self.freeze = Freeze::longest([self.freeze, former.freeze]);
        if former.pair.live.as_ref().is_some_and(is_side) {
            self.pair = former.pair.clone();
        }
    }

    /// Whether this side of a pair is idle. An entry of one environment has no idle side.
    pub fn is_idle(&self, sides: usize, name: &EnvName) -> bool {
        sides > 1 && self.pair.live.as_ref() != Some(name)
    }

    /// Whether a desired version has been met: by the pair, or else by the one environment.
    pub fn has_met(&self, desired: &DesiredVersion, single: Option<&EnvRecord>) -> bool {
        let served = self.pair.served.as_ref().and_then(|served| served.version.as_ref());
        single.map_or(served, |record| record.versions.met.as_ref()) == Some(desired)
    }

    /// The version to run: an operator's hold beats the manifest.
    pub fn version_to_run(&self) -> Option<DesiredVersion> {
        let held = |hold: &Hold| DesiredVersion {
            label: hold.label.clone(),
            reason: Reason::Hold(hold.at),
        };
        self.hold.as_ref().map(held).or_else(|| self.desired.clone())
    }
}

/// An operator's request to run a version, whatever the manifest says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub label: Label,
    pub at: Timestamp,
    /// The side of a pair that a rollback makes live again.
    pub side: Option<EnvName>,
    /// What rollbacks in a row have moved away from.
    pub left: Vec<Label>,
}

/// The state of a blue/green pair.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pair {
    /// Who was last seen holding the prefix.
    pub live: Option<EnvName>,
    /// What was live before that.
    pub previous: Option<Label>,
    /// Every version that a swap has moved away from, newest first.
    pub once_live: Vec<Label>,
    /// The idle side has changed since it was live, so a swap would not go back.
    pub idle_changed: bool,
    /// The desired state that was last met. While it is still desired, nothing is swapped.
    pub served: Option<Served>,
    /// The desired state that the idle side is taking.
    pub aim: Option<Served>,
    /// A swap was refused or had no effect. None is sent until a new `aim` or `beanpole retry`.
    pub failed: bool,
    pub swap: Option<Swap>,
    /// The id of the last accepted swap, whose events must not be taken for the next one's.
    pub last_request: Option<String>,
    pub rebuffs: Option<Rebuffs>,
}

impl Pair {
    /// Whether the CNAMEs may change at any moment.
    pub fn is_swapping(&self) -> bool {
        let stage = self.swap.as_ref().map(|swap| &swap.stage);
        matches!(stage, Some(SwapStage::Intended { .. } | SwapStage::Accepted))
    }
}

/// A pair's desired state: a version, a digest of the settings, and its upkeep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Served {
    pub version: Option<DesiredVersion>,
    pub settings: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub platform: Option<PlatformArn>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restart: Option<Timestamp>,
}

/// A swap of a pair's CNAMEs, from its intent to the end of its watch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Swap {
    pub to: EnvName,
    pub label: Option<Label>,
    pub serves: Served,
    pub back: bool,
    pub cause: String,
    pub at: Timestamp,
    pub stage: SwapStage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SwapStage {
    Intended {
        until: Timestamp,
    },
    Accepted,
    Watching {
        until: Timestamp,
    },
    /// The new side failed its watch, and the swap back is yet to be sent.
    Unhealthy,
}
