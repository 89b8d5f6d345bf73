//! What became of our operation, judged by Beanstalk's events for it and then by the label.

use jiff::{SignedDuration, Timestamp};

use super::{
    Need,
    answer::{NEWER, started},
    diff::Digests,
    member::{Member, UPDATE_LIMIT, about, describe},
    watch::about_trial,
};
use crate::model::{
    beanstalk::{Environment, Event, EventKind},
    notice::{Kind, Notice},
    record::{Baseline, Call, Change, Deploy, Failure, Op, Owed, Purpose, Trial, Watch},
    rules,
    text::{Message, list},
};

/// Beanstalk may say Ready for a moment after it has taken a call, and its events may lag.
const GRACE: SignedDuration = SignedDuration::from_mins(2);

/// The difference allowed between our clock and Beanstalk's.
pub(super) const SKEW: SignedDuration = SignedDuration::from_secs(5);

enum Verdict {
    Open,
    NotTaken,
    Completed,
    Failed(String),
}

/// What Beanstalk's events tell of one request.
#[derive(Default)]
struct Story<'e> {
    /// The time of its latest event, if it has any.
    last: Option<Timestamp>,
    errors: Vec<&'e Message>,
    completed: bool,
    /// Someone else's update began after it.
    overtaken: bool,
}

impl<'e> Story<'e> {
    fn of(request: &String, events: &'e [Event]) -> Self {
        let is_ours = |event: &Event| event.request.as_ref() == Some(request);
        let ours = || events.iter().filter(|event| is_ours(event));
        let Some(last) = events.iter().rposition(is_ours) else { return Self::default() };
        let completed = ours().any(|event| event.kind == EventKind::Completed);
        // An abort is a request of its own, so what cut ours short is not logged under ours.
        let sequel = events[last + 1..].iter().take_while(|event| !completed && !is_update(event));
        let errors = ours().chain(sequel).filter(|event| event.kind == EventKind::Failed);
        let last = events[last].time;
        Self {
            last: Some(last),
            errors: errors.map(|event| &event.message).collect(),
            completed,
            overtaken: events.iter().any(|e| e.time >= last && is_update(e) && !is_ours(e)),
        }
    }
}

impl Member<'_> {
    pub fn judge(&mut self) -> Result<(), Need> {
        let Some(op) = self.record.op.clone() else { return Ok(()) };
        let launch = matches!(op.change, Change::Launch { .. });
        let earlier_life = |env: &Environment| {
            launch && !env.is_alive() && self.record.gone.is_some_and(|gone| gone <= op.at)
        };
        let mut overtaken = false;
        let verdict = match self.env.filter(|env| !earlier_life(env)) {
            Some(env) if env.is_ready() => {
                let verdict;
                (verdict, overtaken) = self.read_events(env, &op)?;
                verdict
            }
            Some(env) if !env.is_alive() => {
                Verdict::Failed("the environment was terminated".into())
            }
            Some(_) => Verdict::Open,
            None => match op.call {
                Call::Intended { until } if launch && self.scene.now > until => Verdict::NotTaken,
                _ if self.scene.now > op.at + UPDATE_LIMIT => {
                    Verdict::Failed("Beanstalk no longer lists the environment".into())
                }
                _ => Verdict::Open,
            },
        };
        if matches!(verdict, Verdict::Open) {
            self.keep_waiting(&op);
            return Ok(());
        }
        self.record.op = None;
        if !matches!(verdict, Verdict::NotTaken) {
            if let Call::Intended { .. } = op.call {
                self.notices.extend(started(&mut self.record, &op, &self.name));
            }
            self.record.launched |= launch;
        }
        match verdict {
            Verdict::Open | Verdict::NotTaken => {}
            Verdict::Completed => self.complete(op, overtaken)?,
            Verdict::Failed(why) => self.fail(op, &why, overtaken)?,
        }
        Ok(())
    }

    /// The verdict, and whether someone else's update followed before we looked.
    fn read_events(&mut self, env: &Environment, op: &Op) -> Result<(Verdict, bool), Need> {
        let now = self.scene.now;
        let events = self.scene.events(&self.name, op.at - SKEW)?;
        let request = match &op.call {
            Call::Accepted { request: Some(request) } => Some(request),
            _ => self.likely_request(events, &op.change),
        };
        let Story { last, errors, completed, mut overtaken } =
            request.map(|request| Story::of(request, events)).unwrap_or_default();
        let (unsure, patient) = match op.call {
            Call::Intended { until } => (true, now <= until.max(last.unwrap_or(op.at) + GRACE)),
            Call::Accepted { .. } => (false, now <= last.unwrap_or(op.at) + GRACE),
        };
        let arrived = match &op.change {
            Change::Deploy(deploy) => env.label.as_ref() == Some(&deploy.wish.label),
            Change::Settings(sent) if unsure && completed => {
                // The update may be someone else's, even of the same options. Only our own values
                // show that it is ours, and where one is missing it is no answer of Beanstalk's.
                let (held, digests) = (self.held(env)?, Digests(&self.scene.app.salt));
                let kept: Vec<_> = (sent.memos.iter())
                    .filter_map(|(key, memo)| Some((key, &memo.as_ref()?.wish, held.get(key))))
                    .filter(|(key, _, held)| !rules::hidden(key, *held))
                    .map(|(key, wish, held)| digests.of(key, held) == *wish)
                    .collect();
                overtaken |= kept.contains(&false);
                digests.of_held(sent.memos.keys(), &held) != sent.before
                    && (kept.is_empty() || kept.contains(&true))
            }
            Change::Settings(_) | Change::Launch { .. } => true,
        };
        let verdict = match &op.change {
            _ if !errors.is_empty() => {
                Verdict::Failed(self.explain(&op.change, errors.into_iter())?)
            }
            _ if completed && (arrived || (overtaken && !unsure)) => Verdict::Completed,
            _ if patient => Verdict::Open,
            Change::Launch { .. } => Verdict::Completed,
            _ if unsure && (last.is_none() || !arrived) => Verdict::NotTaken,
            _ if arrived => Verdict::Completed,
            _ => Verdict::Failed("Beanstalk is Ready, and not on that version".into()),
        };
        if !matches!(verdict, Verdict::Open) {
            self.record.last_request = request.cloned();
        }
        Ok((verdict, overtaken))
    }

    /// After a lost reply: the first operation of the right sort since the intent.
    fn likely_request<'e>(&self, events: &'e [Event], change: &Change) -> Option<&'e String> {
        let fits = |event: &Event| match change {
            Change::Deploy(_) => event.kind == EventKind::Deploying,
            Change::Settings(_) => event.kind == EventKind::Configuring,
            Change::Launch { .. } => true,
        };
        let mut requests = events.iter().filter(|e| fits(e)).filter_map(|e| e.request.as_ref());
        requests.find(|request| Some(*request) != self.record.last_request.as_ref())
    }

    /// Beanstalk's words, less any value. Without the values that were sent, they are left out.
    pub fn explain<'m>(
        &self,
        change: &Change,
        messages: impl Iterator<Item = &'m Message>,
    ) -> Result<String, Need> {
        let wanted = match self.entry {
            Some(entry) => self.wanted(entry)?.ok(),
            None => None,
        };
        if let Change::Settings(sent) | Change::Launch { sent, .. } = change
            && wanted.as_ref().is_none_or(|wanted| wanted.digest != sent.trial.wish)
        {
            return Ok("see the environment's events".into());
        }
        // An error about settings may quote other people's values too.
        let held = match change {
            Change::Settings(_) => Some(self.scene.settings(&self.name)?),
            Change::Deploy(_) | Change::Launch { .. } => None,
        };
        let held = || held.into_iter().flat_map(|held| held.values());
        let values = || wanted.iter().flat_map(|wanted| wanted.values()).chain(held());
        Ok(messages.take(3).map(|message| message.scrubbed(values())).collect::<Vec<_>>().join(" "))
    }

    fn keep_waiting(&mut self, op: &Op) {
        if self.scene.now > op.at + UPDATE_LIMIT && !op.overdue {
            self.record.op = Some(Op { overdue: true, ..op.clone() });
            if let Change::Settings(sent) = &op.change {
                self.stop_wave(&sent.trial);
            }
            let message = format!(
                "Beanstalk has not finished {} after an hour. Look at its events, or abort it",
                describe(&op.change)
            );
            self.say(about(&op.change, Kind::RolloutFailed, message));
        }
    }

    fn complete(&mut self, op: Op, overtaken: bool) -> Result<(), Need> {
        let until = self.scene.now + self.record.policy.watch;
        let earlier = self.record.watch.take();
        let (deploy, settings) = earlier.map_or((None, None), |w| (w.deploy, w.settings));
        let mut watch = Watch { until, before: op.before, deploy, settings };
        match op.change {
            Change::Deploy(deploy) => {
                self.arrive(&deploy);
                watch.deploy = Some(deploy);
            }
            Change::Settings(sent) => {
                self.remember(&sent, overtaken)?;
                // Had this one failed, the earlier settings would have stood, and their watch too.
                if let Some(earlier) = &watch.settings {
                    self.say(about_trial(earlier, Kind::RolloutSuperseded, NEWER));
                }
                watch.settings = Some(merge(sent.trial, watch.settings));
            }
            Change::Launch { .. } => {
                self.settle_launch(&op.change, overtaken)?;
                self.say(about(&op.change, Kind::RolloutSucceeded, "The environment was launched"));
                return Ok(());
            }
        }
        self.record.watch = Some(watch);
        Ok(())
    }

    fn arrive(&mut self, deploy: &Deploy) {
        self.record.running = Some(deploy.wish.label.clone());
        self.record.since = self.scene.now;
        self.record.moving_to = None;
        self.record.mixed.clear();
        if deploy.purpose != Purpose::Rollback {
            self.record.done = Some(deploy.wish.clone());
        }
    }

    /// An environment that was launched has its settings, even if the launch had errors.
    fn settle_launch(&mut self, change: &Change, overtaken: bool) -> Result<(), Need> {
        if let (Change::Launch { wish, sent }, Some(env)) = (change, self.env)
            && env.is_alive()
        {
            self.remember(sent, overtaken)?;
            self.record.done =
                wish.clone().filter(|wish| overtaken || env.label.as_ref() == Some(&wish.label));
        }
        Ok(())
    }

    fn fail(&mut self, op: Op, why: &str, overtaken: bool) -> Result<(), Need> {
        let notice = match &op.change {
            Change::Deploy(deploy) => {
                self.record.mixed.insert(deploy.wish.label.clone());
                self.record.mixed.extend(deploy.from.clone());
                if self.env.is_some_and(|env| env.label.as_ref() == Some(&deploy.wish.label)) {
                    self.record.running = Some(deploy.wish.label.clone());
                }
                self.fail_deploy(deploy, op.before, why)
            }
            Change::Settings(sent) => self.fail_settings(&sent.trial, false, why),
            Change::Launch { wish, .. } => {
                self.settle_launch(&op.change, overtaken)?;
                wish.iter().for_each(|wish| self.record.mark_bad(&wish.label));
                about(&op.change, Kind::RolloutFailed, format!("The launch failed: {why}"))
            }
        };
        // An overdue operation has been reported as failed already.
        if !op.overdue {
            self.say(notice);
        }
        Ok(())
    }

    /// Marks the version bad here, and owes one rollback. A failed rollback does neither: its
    /// version is still the last that ran well.
    pub fn fail_deploy(&mut self, deploy: &Deploy, before: Baseline, why: &str) -> Notice {
        let failed = &deploy.wish.label;
        let mut to = None;
        if deploy.purpose != Purpose::Rollback {
            self.record.mark_bad(failed);
            let from = deploy.from.as_ref().filter(|from| !self.record.bad.contains(from));
            to = self.record.good_before(None).or(from).filter(|_| self.may_roll_back()).cloned();
        }
        let next = match &to {
            Some(to) => format!("Rolling back to {to}"),
            None => "Nothing more is sent until there is a new wish, or `beanpole retry`".into(),
        };
        self.record.owed = to.map(|to| Owed { to, failed: failed.clone(), before });
        let change = Change::Deploy(deploy.clone());
        let message = format!("{} failed: {}. {next}", capital(&describe(&change)), trim(why));
        about(&change, Kind::RolloutFailed, message)
    }

    /// While the manifest is unreadable, the rollback is owed until it can be read.
    fn may_roll_back(&self) -> bool {
        let theirs = |env: &Environment| env.label != self.record.running;
        self.env.is_some_and(|env| env.is_alive() && !theirs(env))
            && self.entry.map_or(self.scene.manifest.is_err(), |entry| entry.rollback)
    }

    pub fn fail_settings(&mut self, trial: &Trial, applied: bool, why: &str) -> Notice {
        let (options, back) = (list(&trial.options), way_back(trial));
        let message = format!("The change of {options} failed: {}.{back}", trim(why));
        let notice = about_trial(trial, Kind::RolloutFailed, &message);
        self.record.settings.failure = Some(Failure { wish: trial.wish.clone(), message, applied });
        self.stop_wave(trial);
        notice
    }

    fn stop_wave(&mut self, trial: &Trial) {
        let stops = &mut self.record.settings.stops;
        stops.retain(|stop| !trial.layers.contains(stop));
        stops.extend(trial.layers.iter().cloned());
    }
}

/// A sentence to append, naming the template revisions from before the trial.
pub(super) fn way_back(trial: &Trial) -> String {
    match trial.back.as_slice() {
        [] => String::new(),
        back => format!(" To go back, restore {}.", list(back)),
    }
}

fn is_update(event: &Event) -> bool {
    matches!(event.kind, EventKind::Deploying | EventKind::Configuring)
}

/// A change that follows another under watch inherits what that one had yet to prove.
fn merge(mut trial: Trial, earlier: Option<Trial>) -> Trial {
    if let Some(earlier) = earlier.filter(|_| trial.layers.is_empty()) {
        (trial.layers, trial.back) = (earlier.layers, earlier.back);
        trial.slot |= earlier.slot;
    }
    trial
}

fn trim(sentence: &str) -> &str {
    sentence.trim_end_matches('.')
}

pub(super) fn capital(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}
