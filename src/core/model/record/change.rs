//! The kinds of change that go through a rollout.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    applied::{AppliedOption, LayerMark},
    undo::Undo,
    upkeep::{Task, Upkeep},
    version::Stamp,
};
use crate::model::{Digest, EnvName, Label, OptionKey, Origin};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    Deploy(Deploy),
    Settings(SettingsUpdate),
    Launch {
        #[serde(rename = "wish")]
        version: Option<DesiredVersion>,
        #[serde(rename = "sent")]
        update: SettingsUpdate,
    },
    Upkeep(Upkeep),
    Swap(Swap),
}

impl Change {
    /// The version that it puts on the environment.
    pub fn label(&self) -> Option<&Label> {
        match self {
            Self::Deploy(deploy) => Some(&deploy.version.label),
            Self::Launch { version, .. } => version.as_ref().map(|version| &version.label),
            Self::Settings(_) | Self::Upkeep(_) | Self::Swap(_) => None,
        }
    }

    pub fn origin(&self) -> Option<&Origin> {
        match self {
            Self::Deploy(Deploy { origin, .. })
            | Self::Upkeep(Upkeep { origin, .. })
            | Self::Swap(Swap { origin, .. }) => origin.as_ref(),
            Self::Settings(update) | Self::Launch { update, .. } => update.rollout.origin.as_ref(),
        }
    }

    pub fn set_origin(&mut self, origin: Origin) {
        match self {
            Self::Deploy(deploy) => deploy.origin = Some(origin),
            Self::Upkeep(upkeep) => upkeep.origin = Some(origin),
            Self::Swap(swap) => swap.origin = Some(origin),
            Self::Settings(update) | Self::Launch { update, .. } => {
                update.rollout.origin = Some(origin)
            }
        }
    }

    pub fn is_launch(&self) -> bool {
        matches!(self, Self::Launch { .. })
    }

    pub fn purpose(&self) -> Purpose {
        match self {
            Self::Deploy(Deploy { purpose, .. }) | Self::Swap(Swap { purpose, .. }) => *purpose,
            Self::Settings(update) if update.rollout.reverts => Purpose::Rollback,
            Self::Settings(update) if update.rollout.is_by_hand => Purpose::RollbackByHand,
            Self::Settings(update) if update.repair => Purpose::Repair,
            Self::Upkeep(Upkeep { task: Task::PlatformRollback { .. }, .. }) => Purpose::Rollback,
            Self::Upkeep(Upkeep { is_by_hand: true, .. }) => Purpose::RollbackByHand,
            Self::Settings(_) | Self::Upkeep(_) | Self::Launch { .. } => Purpose::Release,
        }
    }

    /// Whether it is a step of a way back, which is never blamed or taken back itself.
    pub fn is_rollback(&self) -> bool {
        self.purpose() == Purpose::Rollback
    }

    /// Whether it is published as a rollback.
    pub fn goes_back(&self) -> bool {
        matches!(self.purpose(), Purpose::Rollback | Purpose::RollbackByHand)
    }

    pub fn task(&self) -> Option<&Task> {
        if let Self::Upkeep(upkeep) = self { Some(&upkeep.task) } else { None }
    }

    /// Whether it is a rollback of settings.
    pub fn is_revert(&self) -> bool {
        matches!(self, Self::Settings(update) if update.rollout.reverts)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deploy {
    #[serde(rename = "wish")]
    pub version: DesiredVersion,
    pub from: Option<Label>,
    pub purpose: Purpose,
    pub cause: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    Release,
    Repair,
    /// A step of the way back from a failure.
    Rollback,
    /// An earlier release that an operator has asked for. It is judged as a release is.
    RollbackByHand,
}

/// A swap of a pair's CNAMEs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Swap {
    /// The branch that it takes users to, if they are on another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// The side that it makes live, and the version that runs there.
    pub to: EnvName,
    pub label: Option<Label>,
    pub purpose: Purpose,
    pub cause: String,
    pub origin: Option<Origin>,
    /// Whether it takes a turn in a wave.
    #[serde(default)]
    pub slot: bool,
    /// The change of settings that it brings users.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<Box<SettingsRollout>>,
}

/// A version that should run. The same label for a new reason is desired anew.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredVersion {
    pub label: Label,
    pub reason: Reason,
}

/// Why a version is desired.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reason {
    Upload(Stamp),
    Pin,
    /// From these entries.
    Promotion(String),
    Hold(Timestamp),
    /// The version is the last good one before this label, which was rejected.
    Rejection(Label),
    /// The version is what ran before this label, which its group could not finish.
    Recall(Label),
    /// The version is that of the release that serves.
    Mirror,
}

impl DesiredVersion {
    pub fn cause(&self) -> String {
        match &self.reason {
            Reason::Upload(stamp) => format!("the upload of {} at {}", stamp.key, stamp.time),
            Reason::Pin => "the manifest's `version`".into(),
            Reason::Promotion(source) => format!("promotion from {source}"),
            Reason::Hold(_) => "an operator's request".into(),
            Reason::Rejection(label) => format!("the rejection of {label}"),
            Reason::Recall(label) => format!("its group's rollback of {label}"),
            Reason::Mirror => "matching the live side".into(),
        }
    }
}

/// A settings update, and what to remember if it succeeds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SettingsUpdate {
    #[serde(rename = "trial")]
    pub rollout: SettingsRollout,
    /// The options that it sends, with `None` for one that is being removed.
    #[serde(rename = "memos")]
    pub applied: BTreeMap<OptionKey, Option<AppliedOption>>,
    /// The templates, if this update takes them in full.
    pub layers: Option<BTreeMap<String, LayerMark>>,
    /// A digest of what those options held, which tells after a lost reply whether the call
    /// arrived. For a launch it is a digest of the whole call.
    pub before: Digest,
    pub repair: bool,
    /// Whether it is the first of two, and the options that replace instances follow.
    #[serde(default)]
    pub partial: bool,
    /// How to put it back, once it has been applied.
    #[serde(default)]
    pub undo: Option<Box<Undo>>,
    /// The id of the settings that it leads to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<Digest>,
}

/// What is needed to report a settings change, and to stop its wave.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SettingsRollout {
    #[serde(rename = "wish")]
    pub desired: Digest,
    pub options: Vec<String>,
    pub cause: String,
    /// The template contents that it tries out.
    pub layers: Vec<Digest>,
    /// The template revisions to go back to.
    pub back: Vec<String>,
    /// Whether it takes a turn in a wave.
    pub slot: bool,
    /// The names of the templates whose contents it tries out.
    #[serde(default)]
    pub templates: Vec<String>,
    /// Whether it puts an earlier change back.
    #[serde(default)]
    pub reverts: bool,
    /// Whether it is part of an earlier release that an operator has asked for.
    #[serde(default)]
    pub is_by_hand: bool,
    /// Whether it was asked for along with a version, and so goes back if that fails.
    #[serde(default)]
    pub is_with_version: bool,
    /// Whether it gives an idle side the settings that the live side's users have.
    #[serde(default)]
    pub is_a_copy: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
}

impl From<SettingsRollout> for Change {
    fn from(rollout: SettingsRollout) -> Self {
        Self::Settings(SettingsUpdate { rollout, ..SettingsUpdate::default() })
    }
}
