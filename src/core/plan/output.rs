//! What the planner decides.

use std::collections::{BTreeMap, BTreeSet};

use super::{queued::Queued, wait::Wait};
use crate::model::{
    AppliedOption, Currency, DesiredVersion, Digest, EntryRecord, EnvName, EnvRecord,
    ImportRequest, Label, Launch, Layer, Notice, Offer, OptionKey, ReleaseValues, Task, Value,
};

/// What to record and do for one target.
#[derive(Clone, Debug)]
pub struct Plan {
    pub name: EnvName,
    /// The entry's new record, or `None` if the target has no entry.
    pub entry: Option<EntryRecord>,
    /// Why the entry as a whole is left alone.
    pub waits: Vec<Wait>,
    /// The gates that are shut, whether or not anything waits at them.
    pub shut: Vec<Wait>,
    /// What has yet to start there. Only a survey finds out.
    pub queued: Queued,
    /// The version that the manifest asks for, if that was rejected.
    pub rejected: Option<Label>,
    pub members: Vec<EnvPlan>,
    pub actions: Vec<Action>,
    pub notices: Vec<Notice>,
    /// The values of settings that the records name for the first time. They must be saved first.
    pub values: Vec<ReleaseValues>,
    /// What other stacks are to read of the entry, once its records are written.
    pub offer: Option<Offer>,
}

impl Plan {
    pub fn new(name: &EnvName) -> Self {
        Self {
            name: name.clone(),
            entry: None,
            waits: Vec::new(),
            shut: Vec::new(),
            queued: Queued::default(),
            rejected: None,
            members: Vec::new(),
            actions: Vec::new(),
            notices: Vec::new(),
            values: Vec::new(),
            offer: None,
        }
    }

    /// What the entry and each of its environments wait for.
    pub fn all_waits(&self) -> impl Iterator<Item = &Wait> {
        self.waits.iter().chain(self.members.iter().flat_map(|member| &member.out.waits))
    }

    /// Whether none of its environments has anything under way.
    pub fn is_at_rest(&self) -> bool {
        self.members.iter().all(|member| member.record.rollout.is_at_rest())
    }
}

/// One environment's new record, and what was found on the way to it.
#[derive(Clone, Debug)]
pub struct EnvPlan {
    pub name: EnvName,
    pub record: EnvRecord,
    pub out: Output,
}

/// What the steps yield besides a record.
#[derive(Clone, Debug, Default)]
pub struct Output {
    pub waits: Vec<Wait>,
    pub action: Option<Action>,
    /// Whether it was found to have its desired settings and version.
    pub is_settled: bool,
    /// Whether nothing is left that could be sent, though some part may have failed.
    pub is_converged: bool,
    /// Whether a gate keeps a change back.
    pub is_gated: bool,
    /// Whether an approval is all that some change lacks.
    pub lacks_only_approval: bool,
    /// The name of an alarm of its own that is firing.
    pub alarm: Option<String>,
    /// Whether the settings that it holds have just failed their watch.
    pub has_bad_settings: bool,
    /// The version that a deploy or a launch of ours has just put there.
    pub deployed: Option<DesiredVersion>,
    /// The values of the settings that it has just been found to have, or is being sent.
    pub values: Option<ReleaseValues>,
    /// The upkeep that it lacks.
    pub task: Option<Task>,
    pub currency: Option<Currency>,
    /// What a plan is to say of it besides.
    pub notes: Vec<String>,
    /// The deleted versions to bring back. They do not wait for `action`, since only this
    /// reconcile may have the listing that shows them gone.
    pub restores: BTreeSet<Label>,
    /// The versions to copy from other stacks.
    pub imports: Vec<ImportRequest>,
    pub notices: Vec<Notice>,
    /// The settings that differ from the desired ones, if they were read.
    pub edits: BTreeMap<OptionKey, Edit>,
    /// The layer that each desired option comes from.
    pub origins: BTreeMap<OptionKey, String>,
}

impl Output {
    /// Notes the gates that keep one change back.
    pub fn wait_at(&mut self, shut: Vec<Wait>) {
        let is_approval = |wait: &Wait| matches!(wait, Wait::Unapproved { .. });
        self.lacks_only_approval |= !shut.is_empty() && shut.iter().all(is_approval);
        self.waits.extend(shut);
    }
}

/// A call to Beanstalk. Its intent is in the plan's records, which must be written first.
#[derive(Clone, Debug)]
pub enum Action {
    Deploy {
        env: EnvName,
        id: String,
        label: Label,
    },
    /// The `earlier` values must be saved, under this name, before the intent is.
    Configure {
        env: EnvName,
        id: String,
        changes: Layer,
        earlier: (Digest, Layer),
        /// A version to deploy in the same call.
        label: Option<Label>,
    },
    /// Puts each option back to its value in a saved file.
    Revert {
        env: EnvName,
        id: String,
        files: BTreeMap<OptionKey, Digest>,
    },
    Upkeep {
        env: EnvName,
        id: String,
        task: Task,
        /// The version that goes to another branch in the same call.
        label: Option<Label>,
    },
    Launch(Launch),
    Swap {
        from: EnvName,
        to: EnvName,
        prefix: String,
    },
    CreateApplication,
    Restore(Label),
    /// Has the register function copy a version from another stack. It is no call to Beanstalk.
    Import(Box<ImportRequest>),
}

/// An option that should change.
#[derive(Clone, Debug)]
pub struct Edit {
    pub held: Option<Value>,
    /// The new value. `None` removes the option.
    pub value: Option<Value>,
    pub origin: String,
    /// Whether it waits its turn.
    pub deferred: bool,
    pub source: EditSource,
    pub applied: Option<AppliedOption>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EditSource {
    /// A change to a template, which goes to one environment after another.
    Template,
    Manifest,
    Repair,
}
