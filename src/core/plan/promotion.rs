//! Promotion: the version that other entries have proven.

use super::{
    gates,
    input::{PlanInput, Result},
    output::Output,
    wait::Wait,
};
use crate::model::{
    Alert, DesiredVersion, Entry, EntryRecord, EnvName, EnvRecord, Kind, Label, Notice, Reason,
    list, push_newest,
};

const MAX_PROVEN: usize = 20;

/// An entry with `promote`, while its version is being chosen.
pub struct Promotion<'a> {
    pub input: &'a PlanInput<'a>,
    pub entry: &'a Entry,
    /// The record of the environment that serves it.
    pub here: Option<&'a EnvRecord>,
    pub record: &'a mut EntryRecord,
    pub out: &'a mut Output,
}

impl Promotion<'_> {
    pub fn run(&mut self) -> Result<()> {
        let sources = self.entry.source.promoted_from();
        for source in sources {
            self.note_proof(source)?;
        }
        for source in sources {
            let sides = self.input.entry(source).and_then(|entry| entry.pair.as_ref());
            for side in sides.map_or(std::slice::from_ref(source), |sides| sides) {
                let EntryRecord { proven, proven_by, .. } = &mut *self.record;
                let bad = self.input.records.env(side).value.versions.bad;
                for labels in proven_by.get_mut(source).into_iter().chain([proven]) {
                    labels.retain(|label| !bad.contains(label));
                }
            }
        }
        self.choose()?;
        self.name_laggards()
    }

    /// Notes the version that a source has proven. A proof stands when the source moves on, so
    /// that a busy source cannot outrun an approval, or another source.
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
        let here = self.here.and_then(|record| record.versions.running.as_ref());
        match (wait, running) {
            (None, Some(label)) => self.add_proof(source, label),
            _ if running.is_some() && running == desired => {}
            // It has no soak to wait for, if it runs that version already.
            (Some(wait), Some(_)) if running == here && wait.is_pending() => {}
            (wait, _) => self.out.waits.extend(wait),
        }
        Ok(())
    }

    fn add_proof(&mut self, source: &EnvName, label: &Label) {
        let EntryRecord { proven, proven_by, .. } = &mut *self.record;
        let sources = self.entry.source.promoted_from();
        if sources.len() > 1 {
            let own = proven_by.entry(source.clone()).or_default();
            let is_new = !own.contains(label);
            push_newest(own, label.clone(), MAX_PROVEN);
            let has_it = |source| proven_by.get(source).is_some_and(|all| all.contains(label));
            if !is_new || !sources.iter().all(has_it) {
                return;
            }
        }
        push_newest(proven, label.clone(), MAX_PROVEN);
    }

    /// Chooses the newest proven version that is approved, and no older than what runs here.
    fn choose(&mut self) -> Result<()> {
        let (input, running, here) = (self.input, self.running().cloned(), self.here);
        let (record, running) = (&mut *self.record, running.as_ref());
        let sources = list(self.entry.source.promoted_from());
        // A promotion that has yet to land must not replace something newer that came meanwhile.
        if let (Some(desired), Some(here)) = (&record.desired, here)
            && !record.has_met(desired, self.entry.pair.is_none().then_some(here))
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
                Some(DesiredVersion { label, reason: Reason::Promotion(sources.clone()) });
            break;
        }
        let ask = unapproved.as_ref().map(|(label, _)| {
            let verb = if self.entry.source.promoted_from().len() > 1 { "have" } else { "has" };
            let message =
                format!("{sources} {verb} proven {label}. `beanpole approve` promotes it");
            Alert::new(Notice::new(Kind::ApprovalNeeded, message).label(label), &sources)
        });
        self.out.notices.extend(record.reported.news("approval", ask));
        self.out.waits.extend(unapproved.map(|(_, wait)| wait));
        Ok(())
    }

    /// Waits for each source that lacks a newer version which another has proven.
    fn name_laggards(&mut self) -> Result<()> {
        let EntryRecord { proven, proven_by, .. } = &*self.record;
        for label in proven_by.values().filter_map(|labels| labels.last()) {
            let running = self.running();
            if proven.contains(label)
                || running == Some(label)
                || is_older(self.input, label, running)?
            {
                continue;
            }
            let sources = self.entry.source.promoted_from().iter();
            let lacking =
                sources.filter(|it| proven_by.get(*it).is_none_or(|all| !all.contains(label)));
            let waits = lacking
                .map(|source| Wait::Lagging { source: source.clone(), label: label.clone() });
            self.out.waits.extend(waits);
        }
        self.out.waits.dedup();
        Ok(())
    }

    fn running(&self) -> Option<&Label> {
        self.here.and_then(|it| it.rollout.deploying().or(it.versions.running.as_ref()))
    }
}

fn is_older(input: &PlanInput, label: &Label, running: Option<&Label>) -> Result<bool> {
    let Some(running) = running else { return Ok(false) };
    let (candidate, running) = (input.stamp(label)?, input.stamp(running)?);
    Ok(candidate.is_some() && candidate < running)
}
