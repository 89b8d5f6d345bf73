//! Planning one entry: which version it asks for (the newest upload, a pin, or a promotion).

use super::{
    authors,
    env::EnvPlanner,
    gates,
    input::{Goal, PlanInput, Reach, Result, UpkeepGoal},
    messages::describe_task,
    output::{Output, Plan},
    permits,
    promotion::Promotion,
    upkeep,
    versions::supply::{end_of_copy, is_from_another_stack, newest},
    wait::{Wait, summary},
};
use crate::model::{
    Alert, DesiredVersion, Entry, EntryRecord, EnvName, Kind, Label, Notice, Reason, Selection,
    Source, list,
};

/// One entry of the manifest while it is being planned.
pub struct EntryPlanner<'a> {
    pub input: &'a PlanInput<'a>,
    name: &'a EnvName,
    pub entry: &'a Entry,
    pub record: EntryRecord,
    /// The gates that keep every change but a rollback back.
    pub shut: Vec<Wait>,
    pub upkeep: UpkeepGoal,
    pub out: Output,
}

impl<'a> EntryPlanner<'a> {
    pub fn new(input: &'a PlanInput<'a>, name: &'a EnvName, entry: &'a Entry) -> Self {
        let record = input.records.entry(name).value;
        Self {
            input,
            name,
            entry,
            record,
            shut: Vec::new(),
            upkeep: UpkeepGoal::default(),
            out: Output::default(),
        }
    }

    /// Takes over the holds and the swaps of any other entry that its environments belonged to.
    pub fn adopt(&mut self, members: &mut [EnvPlanner]) -> Result<()> {
        let names: Vec<_> = members.iter().map(|member| member.cx.name.clone()).collect();
        let is_new_here = |it: &EnvPlanner| it.record.identity.entry.as_ref() != Some(self.name);
        let has_past = members.iter().any(|member| member.record.identity.entry.is_some());
        // What this name was left with went along with them then, unless a command has just come.
        if has_past && members.iter().all(is_new_here) && self.record.due.is_none() {
            self.record.release();
        }
        for member in members {
            let former = member.record.identity.entry.replace(self.name.clone());
            if let Some(former) = former.filter(|former| former != self.name) {
                self.record.adopt(self.input.former_entry(&former)?, &names);
            }
        }
        Ok(())
    }

    pub fn choose_version(&mut self, members: &[EnvPlanner]) -> Result<()> {
        let (record, waits) = (&self.record, &mut self.out.waits);
        waits.extend(self.input.broken.map(|error| Wait::BrokenFile { error: error.to_string() }));
        waits.extend(record.hold.iter().map(|hold| Wait::Held { label: hold.label.clone() }));
        waits.extend(record.settings_hold.map(|_| Wait::SettingsHeld));
        if self.input.broken.is_some() {
            return Ok(());
        }
        let is_single = members.len() == 1;
        let here =
            members.iter().find(|side| is_single || side.cx.is_live()).map(|side| &side.record);
        let running = here.and_then(|record| record.versions.running.as_ref());
        let rule = match &self.entry.source {
            Source::Unmanaged => String::new(),
            Source::Follow(glob) => format!("follow {glob}"),
            Source::Pin(label) => format!("version {label}"),
            Source::Promote(sources) => format!("promote {}", list(sources)),
        };
        let record = &mut self.record;
        if record.rule != rule {
            let is_new = record.rule.is_empty() && matches!(self.entry.source, Source::Follow(_));
            let is_inherited = is_new && is_from_another_stack(self.input, running)?;
            record.inherited = is_inherited.then_some(self.input.now);
            record.rule = rule;
            (record.desired, record.scanned, record.proven, record.proven_by) = Default::default();
        }
        match &self.entry.source {
            Source::Unmanaged => {}
            Source::Follow(glob) => self.follow(glob, running)?,
            Source::Pin(label) => {
                record.desired = Some(DesiredVersion { label: label.clone(), reason: Reason::Pin });
            }
            Source::Promote(_) => {
                let (input, entry) = (self.input, self.entry);
                Promotion { input, entry, here, record, out: &mut self.out }.run()?;
            }
        }
        Ok(())
    }

    pub fn choose_upkeep(&mut self, members: &mut [EnvPlanner]) -> Result<()> {
        self.upkeep =
            upkeep::choose(self.input, self.entry, &mut self.record, members, &mut self.out)?;
        Ok(())
    }

    pub fn check_gates(&mut self, members: &[EnvPlanner]) -> Result<()> {
        self.shut = permits::shut(self.input, self.entry, &mut self.record, &self.upkeep, members)?;
        Ok(())
    }

    /// Takes the next step for an entry of one environment.
    pub fn plan_single(&self, member: &mut EnvPlanner) -> Result<()> {
        let reach =
            match (gates::suspension(self.input, self.entry, &self.record), &self.record.hold) {
                (Some(wait), _) => {
                    member.out.waits.push(wait);
                    return Ok(());
                }
                _ if gates::standstill(self.input, &self.record) => Reach::Rollback,
                _ if member.is_missing() && self.input.broken.is_none() => {
                    Reach::Launch(self.entry.cname_prefix.as_deref())
                }
                (_, Some(_)) => Reach::Version,
                (_, None) => Reach::All,
            };
        let version = self.record.version_to_run();
        member
            .pursue(Goal { upkeep: Some(&self.upkeep), ..self.goal(version.as_ref(), reach) })
            .map(drop)
    }

    pub fn goal<'b>(&'b self, version: Option<&'b DesiredVersion>, reach: Reach<'b>) -> Goal<'b> {
        Goal { entry: self.entry, version, reach, shut: &self.shut, upkeep: None }
    }

    /// Chooses the newest matching upload. It never goes to an older one, even if that is deleted.
    fn follow(&mut self, glob: &Selection, running: Option<&Label>) -> Result<()> {
        let (record, uploads) = (&mut self.record, Some(self.input.records.counters.uploads));
        if record.scanned != uploads
            && let all = self.input.all_records()?
            && let Some((label, own)) = newest(all.iter(), glob)
            && (record.inherited).is_none_or(|seen| {
                Some(label) == running || own.stamp.time > end_of_copy(seen, all.values())
            })
            && !matches!(&record.desired,
                Some(DesiredVersion { reason: Reason::Upload(stamp), .. }) if *stamp >= own.stamp)
        {
            let reason = Reason::Upload(own.stamp.clone());
            record.desired = Some(DesiredVersion { label: label.clone(), reason });
        }
        record.scanned = uploads.filter(|_| !self.input.reads.lacks_records);
        if record.desired.is_none() {
            let none = Wait::NoUpload { pattern: glob.to_string() };
            self.out.waits.push(record.inherited.map_or(none, |_| Wait::Inherited));
        }
        Ok(())
    }

    /// Asks for the approval that a change waits for, and ends one whose change has arrived.
    pub fn note_approval(&mut self, members: &[EnvPlanner]) {
        let serving = members.iter().find(|side| members.len() == 1 || side.cx.is_live());
        if serving.is_some_and(|it| it.out.is_settled) && self.record.pair.aim.is_none() {
            self.record.approve(None);
        }
        let id = self.shut.iter().find_map(|wait| match wait {
            Wait::Unapproved { change } => Some((wait, change.as_ref()?)),
            _ => None,
        });
        let waits = members.iter().flat_map(|member| &member.out.waits).chain(&self.out.waits);
        let ask = id.filter(|(wait, _)| waits.into_iter().any(|it| it == *wait)).map(|(_, id)| {
            let (name, desired) = (self.name, self.record.desired.as_ref().map(|it| &it.label));
            let label =
                desired.filter(|label| !serving.is_some_and(|it| it.record.versions.runs(label)));
            let what = match (label, members.iter().find_map(|member| member.out.task.as_ref())) {
                (Some(label), _) => format!("A change to {label}"),
                (None, Some(task)) => format!("A change with {}", describe_task(task)),
                (None, None) => "A change of settings".into(),
            };
            let message = format!(
                "{what} waits. `beanpole approve {name} --change {id}` shows and approves it"
            );
            Alert::new(
                Notice { label: label.cloned(), ..Notice::new(Kind::ApprovalNeeded, message) },
                id,
            )
        });
        // One that is only busy for now has still been asked for.
        if ask.is_some() || id.is_none() || serving.is_some_and(|it| it.out.is_settled) {
            self.out.notices.extend(self.record.reported.news("approval of a change", ask));
        }
    }

    /// Adds its record and output to the plan.
    pub fn finish(mut self, plan: &mut Plan) {
        authors::credit(self.input, self.entry, &mut self.record);
        (self.record.waiting, self.record.due) = summary(&self.out.waits);
        plan.notices.extend(self.out.notices.into_iter().map(|news| news.environment(self.name)));
        plan.actions.extend(self.out.action);
        (plan.waits, plan.shut, plan.entry) = (self.out.waits, self.shut, Some(self.record));
    }
}
