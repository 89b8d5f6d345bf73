//! Which version an entry wishes for: the newest upload, a pin, or a promotion.

use super::{Action, Need, Plan, Scene, Wait, member::Member, wait};
use crate::model::{
    manifest::{Approval, Entry, Glob, Source},
    name::{EnvName, Label},
    notice::{Kind, Notice},
    record::{Course, Own, Reason, VersionRecord, Wish, push_newest},
};

const MAX_PROVEN: usize = 20;

/// One entry while it is being planned.
pub(super) struct Helm<'a> {
    pub scene: &'a Scene<'a>,
    pub name: &'a EnvName,
    pub entry: &'a Entry,
    pub course: Course,
    pub waits: Vec<Wait>,
    pub action: Option<Action>,
    pub notices: Vec<Notice>,
}

impl<'a> Helm<'a> {
    pub fn new(scene: &'a Scene<'a>, name: &'a EnvName, entry: &'a Entry) -> Self {
        let course = scene.records.course(name).value;
        Self { scene, name, entry, course, waits: Vec::new(), action: None, notices: Vec::new() }
    }

    pub fn choose_version(&mut self, members: &[Member]) -> Result<(), Need> {
        let rule = match &self.entry.source {
            Source::Unmanaged => String::new(),
            Source::Follow(glob) => format!("follow {glob}"),
            Source::Pin(label) => format!("version {label}"),
            Source::Promote(source) => format!("promote {source}"),
        };
        if self.course.rule != rule {
            self.course.rule = rule;
            (self.course.wish, self.course.scanned, self.course.proven) = Default::default();
        }
        self.waits.extend(self.course.hold.iter().map(|h| Wait::Held { label: h.label.clone() }));
        match &self.entry.source {
            Source::Unmanaged => {}
            Source::Follow(glob) => self.follow(glob)?,
            Source::Pin(label) => {
                self.course.wish = Some(Wish { label: label.clone(), reason: Reason::Pin });
            }
            Source::Promote(source) => {
                self.note_proof(source);
                self.promote(source, members)?;
            }
        }
        Ok(())
    }

    /// The wish only ever moves to a newer upload, even when the newest is deleted.
    fn follow(&mut self, glob: &Glob) -> Result<(), Need> {
        let uploads = self.scene.records.tally.uploads;
        if self.course.scanned != Some(uploads) {
            if let Some((label, own)) = newest(self.scene.all_records()?.iter(), glob)
                && !matches!(&self.course.wish,
                    Some(Wish { reason: Reason::Upload(stamp), .. }) if *stamp >= own.stamp)
            {
                let reason = Reason::Upload(own.stamp.clone());
                self.course.wish = Some(Wish { label: label.clone(), reason });
            }
            self.course.scanned = Some(uploads);
        }
        if self.course.wish.is_none() {
            self.waits.push(Wait::NoUpload { pattern: glob.to_string() });
        }
        Ok(())
    }

    /// A proof stands when the source moves on, so that a busy source cannot outrun an approval.
    fn note_proof(&mut self, source: &EnvName) {
        let site = self.scene.site(source).filter(|(env, record)| {
            record.is_at_rest()
                && !self.scene.is_mid_swap(source, env)
                && record.policy.passes(env)
                && record.mixed.is_empty()
                && env.label == record.running
        });
        let proof = site.and_then(|(_, record)| {
            let label = record.running.as_ref().filter(|label| !record.bad.contains(label))?;
            Some((label, record.healthy_since?.max(record.since) + self.entry.soak))
        });
        let wished = self.course.wish.as_ref().map(|wish| &wish.label);
        let source = source.clone();
        match proof {
            Some((label, until)) if self.scene.now >= until => {
                push_newest(&mut self.course.proven, label.clone(), MAX_PROVEN);
            }
            Some((_, until)) => self.waits.push(Wait::Soaking { source, until }),
            None => {
                let running =
                    self.scene.site(&source).and_then(|(_, record)| record.running.as_ref());
                if wished.is_none() || running != wished {
                    self.waits.push(Wait::Unproven { source });
                }
            }
        }
    }

    fn promote(&mut self, source: &EnvName, members: &[Member]) -> Result<(), Need> {
        let sides = self.scene.entry(source).and_then(|entry| entry.pair.as_ref());
        for side in sides.map_or(std::slice::from_ref(source), |sides| sides) {
            let bad = self.scene.records.env(side).value.bad;
            self.course.proven.retain(|label| !bad.contains(label));
        }
        let here = members.iter().find(|member| match &self.entry.pair {
            Some(_) => self.is_live(member),
            None => true,
        });
        let running =
            here.and_then(|here| here.record.deploying().or(here.record.running.as_ref()));
        // A promotion that has yet to land must not replace something newer that came meanwhile.
        if let Some(wish) = &self.course.wish
            && here.is_some_and(|here| !self.has_met(here, wish))
            && self.is_older(&wish.label, running)?
        {
            self.course.wish = None;
        }
        let mut unapproved = None;
        for (at, label) in self.course.proven.clone().into_iter().enumerate().rev() {
            if self.course.wish.as_ref().is_some_and(|wish| wish.label == label) {
                break;
            }
            if running != Some(&label) {
                if self.is_older(&label, running)? {
                    self.waits.push(Wait::Backwards { label });
                    break;
                }
                if self.entry.approval == Approval::Manual && !self.course.approved.contains(&label)
                {
                    unapproved.get_or_insert(label);
                    continue;
                }
            }
            self.course.proven.drain(..at);
            self.course.approved.retain(|approved| *approved != label);
            self.course.wish = Some(Wish { label, reason: Reason::Promotion(source.clone()) });
            break;
        }
        let ask = unapproved.as_ref().map(|label| {
            let message = format!("{source} has proven {label}. `beanpole approve` promotes it");
            Notice::new(Kind::ApprovalNeeded, message).label(label)
        });
        self.say_once("approval", ask);
        self.waits.extend(unapproved.map(|label| Wait::Approval { label }));
        Ok(())
    }

    fn has_met(&self, here: &Member, wish: &Wish) -> bool {
        let met = match self.entry.pair {
            Some(_) => self.course.pair.served.as_ref().and_then(|served| served.version.as_ref()),
            None => here.record.done.as_ref(),
        };
        met == Some(wish)
    }

    fn is_older(&self, label: &Label, running: Option<&Label>) -> Result<bool, Need> {
        let Some(running) = running else { return Ok(false) };
        let (candidate, running) = (self.scene.stamp(label)?, self.scene.stamp(running)?);
        Ok(candidate.is_some() && candidate < running)
    }

    pub fn say_once(&mut self, topic: &str, notice: Option<Notice>) {
        self.notices.extend(self.course.said.news(topic, notice));
    }

    pub fn finish(mut self, plan: &mut Plan) {
        (self.course.waiting, self.course.due) = wait::summary(&self.waits);
        plan.notices.extend(self.notices.into_iter().map(|notice| notice.environment(self.name)));
        plan.actions.extend(self.action);
        plan.waits = self.waits;
        plan.course = Some(self.course);
    }
}

pub(super) fn newest<'a>(
    records: impl Iterator<Item = (&'a Label, &'a VersionRecord)>,
    glob: &Glob,
) -> Option<(&'a Label, &'a Own)> {
    let followable = records.filter_map(|(label, record)| Some((label, record.followable()?)));
    followable.filter(|(_, own)| glob.matches(&own.name)).max_by_key(|(_, own)| &own.stamp)
}
