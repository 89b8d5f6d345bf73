//! Planning one entry of the manifest: the order in which judge, choose and converge take their turns.

use super::{
    authors,
    choose::{self, Aim, UpkeepGoal},
    converge::{self, Goal, Standing},
    env::EnvPlanner,
    gates, group,
    input::{PlanInput, Result},
    judge,
    output::{Action, Output, Plan},
    pair,
    queued::queued,
    releases,
    reminder::remind,
    succession::succeed,
    wait::{Wait, summary},
};
use crate::model::{
    DesiredVersion, EVERY_TICK, Entry, EntryRecord, EnvName, Hold, Purpose, Reason,
};

/// One entry of the manifest while it is being planned.
pub struct EntryPlanner<'a> {
    pub input: &'a PlanInput<'a>,
    pub name: &'a EnvName,
    /// Its keys in the manifest.
    pub entry: &'a Entry,
    /// Its ledger item, as this plan will leave it.
    pub record: EntryRecord,
    pub upkeep: UpkeepGoal,
    /// The approval that its change lacks, under `approval: always`.
    pub unapproved: Option<Wait>,
    /// Whether promotions wait for an approved change to arrive.
    pub is_promotion_waiting: bool,
    /// Whether the next tick must plan it again, whatever it waits for.
    pub is_due_again: bool,
    /// Whether the plan is only to tell another member of its group what this one would do.
    pub is_trial: bool,
    pub out: Output,
}

/// The environment that an entry's users reach: its only one, or the live side of its pair.
pub fn serving<'a, 'b>(members: &'b [EnvPlanner<'a>]) -> Option<&'b EnvPlanner<'a>> {
    members.iter().find(|member| !member.cx.is_idle())
}

impl<'a> EntryPlanner<'a> {
    pub fn new(input: &'a PlanInput<'a>, name: &'a EnvName, entry: &'a Entry) -> Self {
        Self {
            input,
            name,
            entry,
            record: input.records.entry(name).value,
            upkeep: UpkeepGoal::default(),
            unapproved: None,
            is_promotion_waiting: false,
            is_due_again: false,
            is_trial: false,
            out: Output::default(),
        }
    }

    /// Whether neither the entry nor any of its environments has anything under way.
    pub fn is_at_rest(&self, members: &[EnvPlanner]) -> bool {
        self.record.pair.is_at_rest() && members.iter().all(|it| it.record.rollout.is_at_rest())
    }

    /// What the entry and its environments wait for, as far as they have been planned.
    pub fn waits<'b>(&'b self, members: &'b [EnvPlanner]) -> impl Iterator<Item = &'b Wait> {
        self.out.waits.iter().chain(members.iter().flat_map(|it| &it.out.waits))
    }

    /// Plans the entry, whose environments have each been judged, and adds it to the plan.
    pub fn plan(mut self, members: &mut [EnvPlanner<'a>], plan: &mut Plan) -> Result<()> {
        self.adopt(members)?;
        judge::judge_entry(&mut self, members)?;
        choose::choose(&mut self, members)?;
        match members {
            [blue, green] => pair::plan_pair(&mut self, [blue, green])?,
            [only] => self.plan_lone(only)?,
            _ => {}
        }
        group::conclude(&mut self, members)?;
        choose::note_rejected(&mut self, members);
        releases::conclude(&mut self, members);
        plan.shut = gates::of_team(&self, &members[0])?;
        choose::note_approval(&mut self, members, &plan.shut);
        choose::note_late_secret(&mut self, members);
        if self.input.reads.is_survey && !self.is_trial {
            plan.queued = queued(&self, members)?;
        }
        remind(&mut self, &plan.queued);
        let desired = self.record.desired.as_ref().map(|desired| &desired.label);
        plan.rejected = desired.filter(|it| self.input.app.rejected.contains_key(*it)).cloned();
        self.finish(plan);
        Ok(())
    }

    /// Takes in what its environments bring: from another entry, or from a time out of the manifest.
    fn adopt(&mut self, members: &mut [EnvPlanner]) -> Result<()> {
        let identities = members.iter_mut().map(|it| (it.cx.name, &mut it.record.identity));
        let input = self.input;
        succeed(&mut self.record, self.name, identities.collect(), |name| {
            input.former_entry(name)
        })?;
        if self.entry.pair.is_none() {
            self.record.pair = Default::default();
            members[0].record.rollout.has_swap_turn = false;
            members[0].record.upkeep.moving = None;
        }
        members.iter_mut().for_each(|member| self.take_in(member));
        Ok(())
    }

    /// Takes in what an environment's record holds for its entry.
    fn take_in(&mut self, member: &mut EnvPlanner) {
        let was_let_go = std::mem::take(&mut member.record.identity.is_let_go);
        let unmigrated = member.record.versions.unmigrated.take();
        if member.cx.is_idle() {
            return;
        }
        match unmigrated {
            Some(met) if self.entry.pair.is_none() => self.record.serve(&met),
            Some(met) => self.record.expected = Some(met.label),
            None => {}
        }
        // A restart that was due when it left the manifest would now come as a surprise.
        if was_let_go {
            self.record.restart.take_if(|at| *at < self.input.reads.manifest.at);
            self.record.rotations.take_if(|it| it.last < self.input.reads.manifest.at);
        }
        // A hold means "stay as you are". It must not undo what people did while beanpole was away.
        let versions = &member.record.versions;
        if let (Some(hold), Some(running)) = (&mut self.record.hold, &versions.running)
            && was_let_go
            && versions.is_unwatched
            && versions.since > hold.at
            && *running != hold.label
        {
            *hold = Hold::new(running.clone(), hold.at);
        }
    }

    /// Takes the next step for an entry of one environment.
    fn plan_lone(&mut self, only: &mut EnvPlanner<'a>) -> Result<()> {
        if let Some(wait) = gates::of_everything(self, only)? {
            only.out.waits.push(wait);
        } else if only.is_missing() && self.input.broken.is_none() && self.may_change() {
            let version = self.record.version_to_run();
            self.launch(only, version.as_ref(), self.entry.cname_prefix.as_deref())?;
        } else if converge::is_free(only) {
            let aim = choose::aim_of_lone(self, only);
            self.drive(only, &aim)?;
        }
        Ok(())
    }

    /// Whether anything but a way back may be sent. Nothing new starts while an operator holds its
    /// earlier settings, or while the manifest is broken, unless it is held on a release that can be met.
    pub fn may_change(&self) -> bool {
        match &self.record.hold {
            Some(hold) => hold.refusal.is_none(),
            None => self.record.settings_hold.is_none() && self.input.broken.is_none(),
        }
    }

    /// Whether the idle side of its pair may be moved to another branch.
    pub fn manages_branch(&self) -> bool {
        self.record.pair.manages_branch(Some(self.entry))
    }

    pub fn launch(
        &mut self,
        side: &mut EnvPlanner,
        version: Option<&DesiredVersion>,
        prefix: Option<&str>,
    ) -> Result<()> {
        if let Some(launch) = choose::admit_launch(self, side, version, prefix)? {
            converge::launch(side, launch)?;
            releases::number_launch(self, side);
        }
        Ok(())
    }

    /// Takes a free environment one step: along its way back if it has one, or else towards its aim.
    pub fn drive(&mut self, side: &mut EnvPlanner<'a>, aim: &Aim<'_>) -> Result<Standing> {
        while let Some(back) = choose::way_back(side)? {
            if back.may_be_overtaken() && self.overtake(side, aim)? {
                return Ok(Standing::default());
            }
            let steps = side.record.rollout.steps_back().len();
            converge::converge(side, &back)?;
            self.note_call(side, &back);
            if side.record.rollout.steps_back().len() == steps {
                return Ok(Standing::default());
            }
        }
        let goal = choose::admit(self, side, aim)?;
        let standing = converge::converge(side, &goal)?;
        self.note_call(side, &goal);
        Ok(standing)
    }

    /// Sends a fix in place of the way back, if its version can go this very moment.
    fn overtake(&mut self, side: &mut EnvPlanner<'a>, aim: &Aim) -> Result<bool> {
        // The live side's version is no fix, and would be blamed for what is yet to go back.
        if aim.version.as_ref().is_none_or(|(version, _)| version.reason == Reason::Mirror) {
            return Ok(false);
        }
        let mut trial = side.clone();
        let goal = choose::admit(self, &mut trial, aim)?;
        converge::converge(&mut trial, &goal)?;
        let is_sent = trial.record.rollout.deploying().is_some()
            && matches!(trial.out.action, Some(Action::Deploy { .. } | Action::Configure { .. }));
        if is_sent {
            *side = trial;
            self.note_call(side, &goal);
        }
        Ok(is_sent)
    }

    /// Notes in the entry's record any call that has just been decided for an environment.
    fn note_call(&mut self, side: &mut EnvPlanner, goal: &Goal) {
        let Some(op) = side.record.rollout.operation() else { return };
        if op.change.label().is_some()
            && op.change.purpose() != Purpose::Repair
            && !side.cx.is_idle()
        {
            self.record.expected = None;
            if self.entry.pair.is_none() {
                self.record.served.version = None;
            }
        }
        releases::number(self, side, goal);
    }

    /// Adds its record and output to the plan.
    fn finish(mut self, plan: &mut Plan) {
        authors::credit(self.input, self.entry, &mut self.record);
        (self.record.waiting, self.record.due) = summary(&self.out.waits);
        if self.is_due_again || (self.is_promotion_waiting && self.record.approved_change.is_none())
        {
            self.record.due = Some(EVERY_TICK);
        }
        plan.notices.extend(self.out.notices.into_iter().map(|news| news.environment(self.name)));
        plan.actions.extend(self.out.action);
        plan.actions.extend(self.out.imports.into_iter().map(|it| Action::Import(it.into())));
        plan.values.extend(self.out.values);
        plan.waits = self.out.waits;
        plan.entry = Some(self.record);
    }
}
