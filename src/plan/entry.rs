//! Planning one entry: which version it asks for (the newest upload, a pin, or a promotion).

use super::{
    env::EnvPlanner,
    gates,
    input::{Goal, PlanInput, Reach, Result},
    output::{Output, Plan},
    versions::supply::newest,
    wait::{Wait, summary},
};
use crate::model::{
    Alert, DesiredVersion, Entry, EntryRecord, EnvName, Glob, Kind, Label, Notice, Reason, Source,
    push_newest,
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

    pub fn choose_version(&mut self, members: &[EnvPlanner]) -> Result<()> {
        let rule = match &self.entry.source {
            Source::Unmanaged => String::new(),
            Source::Follow(glob) => format!("follow {glob}"),
            Source::Pin(label) => format!("version {label}"),
            Source::Promote(source) => format!("promote {source}"),
        };
        let record = &mut self.record;
        if record.rule != rule {
            record.rule = rule;
            (record.desired, record.scanned, record.proven) = Default::default();
        }
        self.out.waits.extend(record.hold.iter().map(|h| Wait::Held { label: h.label.clone() }));
        match &self.entry.source {
            Source::Unmanaged => {}
            Source::Follow(glob) => self.follow(glob)?,
            Source::Pin(label) => {
                record.desired = Some(DesiredVersion { label: label.clone(), reason: Reason::Pin });
            }
            Source::Promote(source) => {
                self.note_proof(source)?;
                self.promote(source, members)?;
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
                _ if member.is_missing() => Reach::Launch(self.entry.cname_prefix.as_deref()),
                (_, Some(_)) => Reach::Version,
                (_, None) => Reach::All,
            };
        member.pursue(self.goal(self.record.version_to_run().as_ref(), reach)).map(drop)
    }

    pub fn goal(&self, version: Option<&'a DesiredVersion>, reach: Reach<'a>) -> Goal<'a> {
        Goal { entry: self.entry, version, reach }
    }

    /// Chooses the newest matching upload. It never goes to an older one, even if that is deleted.
    fn follow(&mut self, glob: &Glob) -> Result<()> {
        let (record, uploads) = (&mut self.record, Some(self.input.records.counters.uploads));
        if record.scanned != uploads
            && let Some((label, own)) = newest(self.input.all_records()?.iter(), glob)
            && !matches!(&record.desired,
                Some(DesiredVersion { reason: Reason::Upload(stamp), .. }) if *stamp >= own.stamp)
        {
            let reason = Reason::Upload(own.stamp.clone());
            record.desired = Some(DesiredVersion { label: label.clone(), reason });
        }
        record.scanned = uploads;
        if record.desired.is_none() {
            self.out.waits.push(Wait::NoUpload { pattern: glob.to_string() });
        }
        Ok(())
    }

    /// Notes the version that the source has proven. A proof stands when the source moves on, so
    /// that a busy source cannot outrun an approval.
    fn note_proof(&mut self, source: &EnvName) -> Result<()> {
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
            (Some(wait @ Wait::Soaking { .. }), _) => self.out.waits.push(wait),
            _ if desired.is_some() && running == desired => {}
            (wait, _) => self.out.waits.extend(wait),
        }
        Ok(())
    }

    /// Chooses the newest proven version that is approved, and no older than what runs here.
    fn promote(&mut self, source: &EnvName, members: &[EnvPlanner]) -> Result<()> {
        let (input, record) = (self.input, &mut self.record);
        let sides = input.entry(source).and_then(|entry| entry.pair.as_ref());
        for side in sides.map_or(std::slice::from_ref(source), |sides| sides) {
            let bad = input.records.env(side).value.versions.bad;
            record.proven.retain(|label| !bad.contains(label));
        }
        let is_single = members.len() == 1;
        let here =
            members.iter().find(|side| is_single || side.cx.is_live()).map(|side| &side.record);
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
