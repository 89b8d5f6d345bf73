//! One member of a group, as its stored records show it to the others.

use crate::{
    model::{
        Entry, EntryRecord, EnvName, EnvRecord, GroupRollout, Label, Reason, Rollout, Waiting,
    },
    plan::{
        evidence::{self, Claim},
        input::{PlanInput, Result},
    },
};

pub struct Member<'a> {
    input: &'a PlanInput<'a>,
    pub name: &'a EnvName,
    pub keys: &'a Entry,
    pub record: EntryRecord,
    sides: Vec<&'a EnvRecord>,
    /// The record of the environment that its users reach, or that is being launched for them.
    serving: Option<&'a EnvRecord>,
}

impl<'a> Member<'a> {
    pub fn of(input: &'a PlanInput, name: &'a EnvName) -> Option<Self> {
        let keys = input.entry(name)?;
        let sides = keys.members(name).iter().filter_map(|side| input.records.envs.get(side));
        let sides = Vec::from_iter(sides.map(|stored| &stored.value));
        let launching = || sides.iter().copied().find(|side| side.rollout.deploying().is_some());
        let serving = input.site(name).map(|(_, record)| record).or_else(launching);
        Some(Self { input, name, keys, record: input.records.entry(name).value, sides, serving })
    }

    /// Whether any of its records is damaged, and so only looks blank.
    pub fn is_unread(&self) -> bool {
        let mut names = self.keys.members(self.name).iter().chain([self.name]);
        names.any(|name| self.input.records.unread.contains(name))
    }

    pub fn is_alive(&self) -> bool {
        self.serving.is_some()
    }

    /// The version that its users are getting, or else the one that they have.
    pub fn version(&self) -> Option<&Label> {
        version_of(&self.record, self.serving?)
    }

    /// The version that it would be on, were all that has failed or been recalled taken back.
    pub fn settled_version(&self) -> Option<&Label> {
        let serving = self.serving?;
        let recalled = self.record.recall.as_ref().and_then(|recall| recall.to.as_ref());
        let running = serving.versions.running.as_ref().filter(|_| !serving.is_on_bad());
        recalled.or(running).or(serving.good_versions().next())
    }

    pub fn runs(&self, label: &Label) -> bool {
        self.serving.is_some_and(|it| it.versions.runs(label))
    }

    pub fn has(&self, label: &Label) -> bool {
        self.version() == Some(label) || self.runs(label)
    }

    /// Whether it has answered a request for the version, whatever it has run since.
    pub fn has_served(&self, label: &Label) -> bool {
        self.record.served.version.as_ref().is_some_and(|version| version.label == *label)
    }

    /// Whether the version has had a good verdict there, and is still what its users have.
    pub fn has_passed(&self, label: &Label) -> bool {
        self.serving.is_some_and(|serving| {
            let EnvRecord { versions, rollout, checks, .. } = serving;
            versions.runs(label)
                && versions.mixed.is_empty()
                && serving.good_versions().any(|good| good == label)
                && rollout.deploying().is_none()
                && rollout.watch().is_none_or(|watch| watch.deploy.is_none())
                && !checks.is_owed
        }) && self
            .input
            .site(self.name)
            .is_some_and(|(env, _)| !self.input.is_mid_swap(self.name, env))
    }

    /// Whether the version has served its users well, whatever they have now.
    pub fn has_run_well(&self, label: &Label) -> bool {
        let was_live = self.record.pair.previous.iter().chain(&self.record.pair.once_live);
        let good = self.serving.into_iter().flat_map(EnvRecord::good_versions);
        good.chain(was_live).any(|it| it == label) && !self.bars(label)
    }

    /// Whether it runs the version, and is healthy with nothing left to judge.
    pub fn runs_well(&self, label: &Label) -> Result<bool> {
        Ok(evidence::well_since(self.input, self.name, Claim::Version(label))?.is_ok())
    }

    /// Whether the version has failed there, or was taken back from it.
    pub fn bars(&self, label: &Label) -> bool {
        self.sides.iter().any(|side| side.evidence.bars_version(label))
    }

    fn rollouts(&self) -> impl Iterator<Item = &Rollout> {
        self.sides.iter().map(|side| &side.rollout).chain([&self.record.pair.rollout])
    }

    pub fn is_moving(&self) -> bool {
        self.rollouts().any(|rollout| !rollout.is_at_rest())
            || self.sides.iter().any(|side| side.checks.open().next().is_some())
    }

    /// Whether a change waits there for an approval, a freeze or a window.
    pub fn is_gated(&self) -> bool {
        self.waiting().any(|waiting| waiting.gated.is_some())
    }

    /// Whether nothing will happen there until a person acts.
    pub fn is_blocked(&self) -> bool {
        self.waiting().any(|waiting| waiting.blocked)
    }

    fn waiting(&self) -> impl Iterator<Item = &Waiting> {
        self.record.waiting.iter().chain(self.sides.iter().flat_map(|side| &side.waiting))
    }

    /// Whether a rollback of what its users have is pending, under way or being watched.
    pub fn is_going_back(&self) -> bool {
        let goes_back = |rollout: &Rollout| {
            let sent = rollout.operation().map(|op| op.change.clone());
            let watched = rollout.watch().into_iter().flat_map(|watch| watch.changes());
            rollout.owes() || watched.chain(sent).any(|change| change.goes_back())
        };
        self.serving.is_some_and(|serving| goes_back(&serving.rollout))
            || goes_back(&self.record.pair.rollout)
    }

    /// Whether it has the hold that began this rollout.
    pub fn is_held_for(&self, rollout: &GroupRollout) -> bool {
        is_held_for(&self.record, rollout)
    }
}

/// The version that an entry's users are getting or going back to, or else the one that they have.
pub fn version_of<'a>(entry: &'a EntryRecord, serving: &'a EnvRecord) -> Option<&'a Label> {
    let swapping = entry.pair.swapping().and_then(|swap| swap.label.as_ref());
    let EnvRecord { rollout, versions, .. } = serving;
    swapping.or(rollout.deploying()).or(rollout.version_back()).or(versions.running.as_ref())
}

pub fn is_held_for(entry: &EntryRecord, rollout: &GroupRollout) -> bool {
    entry.hold_by_hand().is_some_and(|hold| {
        hold.label == rollout.version.label && Reason::Hold(hold.at) == rollout.version.reason
    })
}
