//! One environment while it is being planned, and what is recorded of it when its plan is complete.

use jiff::SignedDuration;

use super::{
    authors, gates,
    input::{EnvInput, PlanInput, Result},
    judge::{self, AlarmReading, HealthAssessment},
    messages::{announce, describe, refusal},
    output::{Action, EnvPlan, Output, Plan},
    target::{Target, chain},
    versions::supply::lost_versions,
    wait::{Wait, distinct, summary},
};
use crate::model::{
    Digest, EVERY_TICK, Entry, EnvName, EnvRecord, Finding, Kind, Notice, Parts, Phase, Reported,
    Rollout, SettingsRecord, UpkeepRecord, topic,
};

/// One environment while it is being planned.
#[derive(Clone)]
pub struct EnvPlanner<'a> {
    pub cx: EnvInput<'a>,
    pub record: EnvRecord,
    pub out: Output,
}

impl<'a> EnvPlanner<'a> {
    /// Begins with the record, brought up to date. This sends nothing, so it is done for
    /// environments that are suspended or unmanaged too.
    pub fn judged(
        input: &'a PlanInput,
        name: &'a EnvName,
        entry: Option<&'a Entry>,
    ) -> Result<Self> {
        let cx = input.about(name, entry);
        let mut record = input.records.env(name).value;
        let out = judge::judge(cx, &mut record)?;
        Ok(Self { cx, record, out })
    }

    /// The parts of the release that it runs.
    pub fn parts(&self) -> Parts {
        Parts {
            version: self.record.versions.running.clone(),
            settings: self.record.settings.id.clone(),
            platform: self.cx.platform(),
        }
    }

    /// Whether the settings with this digest have failed here, or were rolled back by hand.
    pub fn bars_settings(&self, digest: &Digest) -> bool {
        self.record.settings.failure_of(digest).is_some()
    }

    pub fn health(&self) -> HealthAssessment {
        HealthAssessment::of(self.cx.env, &self.record)
    }

    pub fn is_missing(&self) -> bool {
        !self.record.rollout.is_in_flight() && self.cx.living().is_none()
    }

    /// Adds its record and output to the plan.
    pub fn finish(mut self, plan: &mut Plan) -> Result<()> {
        if self.cx.entry.is_none() {
            self.let_go()?;
        }
        self.note_alarms()?;
        let is_soaking = self.is_soaking();
        let Self { cx, mut record, mut out } = self;
        note_rebuffs(&mut record.rollout, &mut record.reported, &mut out);
        judge::tell_aftermath(cx, &record, &mut out)?;
        out.restores.extend(lost_versions(cx)?);
        match (record.rollout.operation(), record.rollout.watch()) {
            (Some(op), _) if op.overdue => out.waits.insert(0, Wait::Overdue),
            (Some(op), _) => out.waits.insert(0, Wait::InFlight { change: describe(&op.change) }),
            (None, Some(watch)) if record.checks.open().next().is_none() => {
                out.waits.insert(0, Wait::Watching { until: record.health.watch_end(watch.until) })
            }
            (None, _) => {}
        }
        out.notices.retain(|notice| !judge::checks::is_void(notice, &record));
        out.waits.extend(judge::checks::waits(cx, &record));
        out.waits = distinct(out.waits);
        if cx.input.reads.outage.is_none() {
            record.reported.forget(|topic| topic == topic::ERROR);
            record.failing_since = None;
        }
        if cx.input.observe_only {
            // Observing binds nothing: the values to keep are those held when it ends.
            let SettingsRecord { id, applied, layers, .. } =
                cx.input.records.env(cx.name).value.settings;
            record.settings = SettingsRecord { id, applied, layers, seen: None, ..record.settings };
            out.values = None;
            out.restores.clear();
        }
        (record.waiting, record.due) = summary(&out.waits);
        // An overdue operation may end in an abort, for which Beanstalk sends no event.
        let is_active =
            out.action.is_some() || !out.restores.is_empty() || record.rollout.is_in_flight();
        if is_active || is_soaking || (record.health.is_in_grace() && cx.entry.is_some()) {
            record.due = Some(EVERY_TICK);
        }
        plan.values.extend(out.values.take());
        plan.actions.extend(out.action.take());
        plan.actions.extend(out.restores.iter().cloned().map(Action::Restore));
        plan.notices.extend(out.notices.drain(..).map(|notice| notice.environment(cx.name)));
        plan.members.push(EnvPlan { name: cx.name.clone(), record, out });
        Ok(())
    }

    /// Tells of an alarm that does not exist, or may not be read.
    fn note_alarms(&mut self) -> Result<()> {
        let (cx, Self { record, out, .. }) = (self.cx, self);
        let AlarmReading { doubt, .. } = AlarmReading::about(cx, record)?;
        if doubt != Some(Wait::AlarmsUnread) {
            out.notices.extend(record.reported.news("alarms", refusal(doubt.as_ref())));
            out.waits.extend(doubt);
        }
        Ok(())
    }

    /// Whether another entry may be soaking on this one, which then has its alarms read every tick.
    fn is_soaking(&self) -> bool {
        let EnvRecord { health, versions, settings, upkeep, .. } = &self.record;
        let Some(healthy) = health.healthy_since else { return false };
        if health.policy.alarms.is_empty() {
            return false;
        }
        let began = healthy.max(versions.since).max(settings.taken).max(health.alarmed);
        let began = upkeep.platform.as_ref().map_or(began, |(_, since)| began.max(*since));
        self.longest_soak().is_some_and(|soak| self.cx.now <= began + soak)
    }

    /// The longest `soak` of the entries that could take a change on this one's proof.
    fn longest_soak(&self) -> Option<SignedDuration> {
        let manifest = self.cx.input.manifest.ok()??;
        let Target { name, entry, .. } = Target::named(manifest, self.cx.name)?;
        let source = entry?;
        let may_prove_version = !self.record.is_on_bad();
        let takes_version =
            |it: &Entry| may_prove_version && it.source.promoted_from().contains(&name);
        let takes_template = |it: &Entry| {
            let mut shared =
                it.templates.iter().filter(|template| source.templates.contains(template));
            shared.any(|template| {
                let nearest = chain(manifest, it).find(|(_, it)| it.templates.contains(template));
                nearest.is_some_and(|(nearest, _)| *nearest == name)
            })
        };
        let takes_platform = |it: &Entry| {
            let mut earlier =
                it.source.promoted_from().iter().chain(chain(manifest, it).map(|(name, _)| name));
            let follows =
                (source.platform.is_some() && it.platform.is_some()) || it.branch.is_some();
            follows && earlier.any(|it| *it == name)
        };
        let entries = manifest.entries.values();
        let followers =
            entries.filter(|it| takes_version(it) || takes_template(it) || takes_platform(it));
        followers.map(|it| it.soak).max()
    }

    /// Forgets what was desired, and leaves every value and every failure in place. A broken manifest
    /// is not empty.
    fn let_go(&mut self) -> Result<()> {
        if let Some(error) = self.cx.input.broken {
            self.out.waits.push(Wait::BrokenFile { error: error.to_string() });
            return Ok(());
        }
        self.out.waits.push(Wait::Unmanaged);
        self.tell_of_letting_go()?;
        let is_half_way = judge::is_half_way(self.cx, &self.record);
        let EnvRecord { identity, settings, reported, versions, rollout, upkeep, evidence, .. } =
            &mut self.record;
        identity.is_let_go = identity.entry.is_some();
        reported.forget(|topic| topic != topic::FAILURE);
        versions.unmigrated = None;
        // An update that ends would bind the environment again, and know nothing of its overrides.
        if !rollout.is_in_flight() {
            *settings = settings.unbound();
        }
        evidence.retain(|evidence| evidence.finding != Finding::Retried);
        rollout.give_up(|_| true);
        rollout.has_swap_turn = false;
        if is_half_way && !rollout.is_in_flight() {
            self.out.notices.extend(rollout.end_watch(Phase::Paused).into_iter().map(announce));
        }
        let UpkeepRecord { failed_restart, restarted, refreshed, moving, .. } = upkeep.clone();
        let moving = if rollout.is_at_rest() { None } else { moving };
        *upkeep = UpkeepRecord {
            failed_restart,
            restarted,
            refreshed,
            moving,
            ..UpkeepRecord::default()
        };
        Ok(())
    }

    /// Records in its history that it has just left the manifest.
    fn tell_of_letting_go(&mut self) -> Result<()> {
        let (input, identity) = (self.cx.input, &self.record.identity);
        if identity.entry.is_none() || identity.is_let_go {
            return Ok(());
        }
        let why = match input.manifest {
            Ok(None) => "The manifest was deleted",
            _ => "The manifest no longer names it",
        };
        let message = format!("{why}, so beanpole leaves it as it is");
        let mut notice = Notice::new(Kind::NoLongerManaged, message);
        authors::of_file(input, &input.reads.manifest)?.inspect(|author| notice.sign(author));
        self.out.notices.push(notice);
        Ok(())
    }
}

/// Tells of calls of ours to which Beanstalk keeps answering "Must be Ready", or nothing.
pub fn note_rebuffs(rollout: &mut Rollout, reported: &mut Reported, out: &mut Output) {
    if !rollout.is_in_flight() && !out.waits.iter().any(Wait::is_rebuff) {
        rollout.forget_rebuffs();
    }
    let stuck = gates::never_ready(rollout.rebuffs());
    out.notices.extend(reported.news("not ready", refusal(stuck.as_ref())));
    let error = |since| format!("Beanstalk has answered no update since {since:.0}");
    let deaf = rollout.unanswered().map(|since| Wait::Failing { error: error(since) });
    out.notices.extend(reported.news("unanswered", refusal(deaf.as_ref())));
    out.waits.extend(deaf);
}
