//! Planning one entry: which version it asks for (the newest upload, a pin, or a promotion).

use super::{
    env::EnvPlanner,
    gates,
    input::{Goal, PlanInput, Reach, Result},
    output::{Output, Plan},
    versions::supply::{end_of_copy, is_from_another_stack, newest},
    wait::{Wait, summary},
};
use crate::model::{
    Alert, DesiredVersion, Entry, EntryRecord, EnvName, EnvRecord, Glob, Kind, Label, Notice,
    Reason, Source, push_newest,
};

const MAX_PROVEN: usize = 20;

/// One entry of the manifest while it is being planned.
pub struct EntryPlanner<'a> {
    pub input: &'a PlanInput<'a>,
    name: &'a EnvName,
    pub entry: &'a Entry,
    pub record: EntryRecord,
    pub out: Output,
}

impl<'a> EntryPlanner<'a> {
    pub fn new(input: &'a PlanInput<'a>, name: &'a EnvName, entry: &'a Entry) -> Self {
        Self { input, name, entry, record: input.records.entry(name).value, out: Output::default() }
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
            Source::Promote(source) => format!("promote {source}"),
        };
        let record = &mut self.record;
        if record.rule != rule {
            let is_new = record.rule.is_empty() && matches!(self.entry.source, Source::Follow(_));
            let is_inherited = is_new && is_from_another_stack(self.input, running)?;
            record.inherited = is_inherited.then_some(self.input.now);
            record.rule = rule;
            (record.desired, record.scanned, record.proven) = Default::default();
        }
        match &self.entry.source {
            Source::Unmanaged => {}
            Source::Follow(glob) => self.follow(glob, running)?,
            Source::Pin(label) => {
                record.desired = Some(DesiredVersion { label: label.clone(), reason: Reason::Pin });
            }
            Source::Promote(source) => {
                self.note_proof(source, running)?;
                self.promote(source, here, is_single)?;
            }
        }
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
        member.pursue(self.goal(self.record.version_to_run().as_ref(), reach)).map(drop)
    }

    pub fn goal(&self, version: Option<&'a DesiredVersion>, reach: Reach<'a>) -> Goal<'a> {
        Goal { entry: self.entry, version, reach }
    }

    /// Chooses the newest matching upload. It never goes to an older one, even if that is deleted.
    fn follow(&mut self, glob: &Glob, running: Option<&Label>) -> Result<()> {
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

    /// Notes the version that the source has proven. A proof stands when the source moves on, so
    /// that a busy source cannot outrun an approval.
    fn note_proof(&mut self, source: &EnvName, here: Option<&Label>) -> Result<()> {
        let (input, unproven) = (self.input, Wait::Unproven { source: source.clone() });
        let site = input.site(source);
        let running = site.and_then(|(_, record)| record.versions.running.as_ref());
        let sound = site.zip(running).filter(|((env, record), label)| {
            record.rollout.is_at_rest()
                && !input.is_mid_swap(source, env)
                && record.versions.mixed.is_empty()
                && !record.versions.bad.contains(label)
                && env.label.as_ref() == Some(label)
        });
        let wait = match sound {
            Some(((_, record), _)) => {
                gates::soak(input, source, record.versions.since, self.entry.soak, unproven)?
            }
            None => Some(unproven),
        };
        let desired = self.record.desired.as_ref().map(|desired| &desired.label);
        match (wait, running) {
            (None, Some(label)) => push_newest(&mut self.record.proven, label.clone(), MAX_PROVEN),
            _ if running.is_some() && running == desired => {}
            // It has no soak to wait for, if it runs that version already.
            (Some(wait), Some(_)) if running == here && wait.is_pending() => {}
            (wait, _) => self.out.waits.extend(wait),
        }
        Ok(())
    }

    /// Chooses the newest proven version that is approved, and no older than what runs here.
    fn promote(
        &mut self,
        source: &EnvName,
        here: Option<&EnvRecord>,
        is_single: bool,
    ) -> Result<()> {
        let (input, record) = (self.input, &mut self.record);
        let sides = input.entry(source).and_then(|entry| entry.pair.as_ref());
        for side in sides.map_or(std::slice::from_ref(source), |sides| sides) {
            let bad = input.records.env(side).value.versions.bad;
            record.proven.retain(|label| !bad.contains(label));
        }
        let running = here.and_then(|it| it.rollout.deploying().or(it.versions.running.as_ref()));
        // A promotion that has yet to land must not replace something newer that came meanwhile.
        if let (Some(desired), Some(here)) = (&record.desired, here)
            && !record.has_met(desired, is_single.then_some(here))
            && is_older(input, &desired.label, running)?
        {
            record.desired = None;
        }
        let mut unapproved = None;
        for (at, label) in record.proven.clone().into_iter().enumerate().rev() {
            if record.desired.as_ref().is_some_and(|desired| desired.label == label) {
                break;
            }
            if running != Some(&label) {
                if is_older(input, &label, running)? {
                    self.out.waits.push(Wait::Backwards { label });
                    break;
                }
                if let Some(wait) = gates::approval(self.entry, record, &label) {
                    unapproved.get_or_insert((label, wait));
                    continue;
                }
            }
            record.proven.drain(..at);
            record.approved.retain(|approved| *approved != label);
            record.desired =
                Some(DesiredVersion { label, reason: Reason::Promotion(source.clone()) });
            break;
        }
        let ask = unapproved.as_ref().map(|(label, _)| {
            let message = format!("{source} has proven {label}. `beanpole approve` promotes it");
            Alert::new(Notice::new(Kind::ApprovalNeeded, message).label(label), source)
        });
        self.out.notices.extend(record.reported.news("approval", ask));
        self.out.waits.extend(unapproved.map(|(_, wait)| wait));
        Ok(())
    }

    /// Adds its record and output to the plan.
    pub fn finish(mut self, plan: &mut Plan) {
        (self.record.waiting, self.record.due) = summary(&self.out.waits);
        plan.notices.extend(self.out.notices.into_iter().map(|news| news.environment(self.name)));
        plan.actions.extend(self.out.action);
        (plan.waits, plan.entry) = (self.out.waits, Some(self.record));
    }
}

fn is_older(input: &PlanInput, label: &Label, running: Option<&Label>) -> Result<bool> {
    let Some(running) = running else { return Ok(false) };
    let (candidate, running) = (input.stamp(label)?, input.stamp(running)?);
    Ok(candidate.is_some() && candidate < running)
}
