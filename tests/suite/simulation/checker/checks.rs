//! A release goes no further until it has passed its checks, and goes back when it fails one.

use std::time::{Duration, SystemTime};

use beanpole::sandbox::{Call, Environment, Sandbox};

use super::{
    Checker, Invariant, Looks, branches::branch, events::Told, mentions, outcome::is_ready,
    releases::Values, upkeep::version,
};
use crate::simulation::{
    coverage::Seen,
    requests::{Entry, Requests},
};

/// S3 rounds an answer's time down to this.
const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Pass,
    Fail,
    /// An object that is no answer.
    Rubbish,
}

/// What `Check Requested` says.
pub(super) struct Question {
    pub check: String,
    pub key: String,
    pub deadline: SystemTime,
}

/// A request for a check, with what its environment ran at the time.
pub(super) struct Request {
    question: Question,
    entry: &'static str,
    env: Environment,
    asked: SystemTime,
    /// The first valid answer, if it came by the deadline.
    answer: Option<(SystemTime, Answer)>,
    /// When the environment was next sent an update.
    voided: Option<SystemTime>,
    /// When it was failed or timed out, if it was still open.
    failed: Option<SystemTime>,
}

impl Request {
    fn has_passed(&self) -> bool {
        matches!(self.answer, Some((_, Answer::Pass)))
    }

    fn is_open(&self) -> bool {
        self.answer.is_none() && self.voided.is_none() && self.failed.is_none()
    }

    /// Whether it was made for the release that an environment has now.
    fn is_for(&self, env: &Environment) -> bool {
        self.env.label == env.label
            && Values::of(&self.env) == Values::of(env)
            && version(&self.env) == version(env)
    }
}

impl Checker {
    pub(super) fn on_request(&mut self, sandbox: &Sandbox, told: &Told, question: Question) {
        let entry = self.entry_named(&told.name).unwrap().clone();
        let idle = entry.environments(sandbox).into_iter().find(|it| !entry.is_served_by(it));
        let Some(env) = sandbox.eb().environment(&told.name).or(idle) else { return };
        if !entry.checks.contains(&&*question.check) {
            self.fail(Invariant::ChecksHold, format!("{} has no {}", entry.name, question.check));
        }
        self.coverage.add(Seen::CheckRequested);
        self.judge_need_for_check(&entry, &env);
        self.checks.push(Request {
            question,
            entry: entry.name,
            env,
            asked: told.time,
            answer: None,
            voided: None,
            failed: None,
        });
    }

    /// An environment that has been taken back to a release that passed there is asked nothing. Nor is an
    /// idle side that an operator's rollback leads to.
    fn judge_need_for_check(&mut self, entry: &Entry, env: &Environment) {
        let Some(past) = self.pasts.get(&env.id) else { return };
        let is_held_back = |(_, requests): (usize, &Requests)| {
            let entry = requests.entry_of(&env.name).unwrap();
            entry.is_held_back && entry.hold.is_some() && entry.hold == env.label
        };
        let began = past.deployed.as_ref().map(|(_, began)| *began);
        if !entry.is_served_by(env)
            && began.is_some_and(|at| self.requests_since(at).all(is_held_back))
        {
            let why = format!("{} was asked for a check on its way back", env.name);
            return self.fail(Invariant::WayBackNeedsNoCheck, why);
        }
        let Some(went_back) = past.went_back.filter(|at| Some(*at) == past.last_sent()) else {
            return;
        };
        // An operator's deploy is checked, even if a rollback was about to lead to the same version.
        let is_deployed = entry.hold.is_some() && entry.hold == env.label && !entry.is_held_back;
        let is_left_alone = past.disturbed.max(past.order) < Some(went_back) && !is_deployed;
        let has_passed = self.check_without_pass(entry, |it| it.is_for(env)).is_none();
        if is_left_alone && has_passed && entry.is_served_by(env) {
            let why = format!("{} was asked for a check of its rollback", env.name);
            self.fail(Invariant::WayBackNeedsNoCheck, why);
        }
    }

    pub fn on_answer(&mut self, sandbox: &Sandbox, key: &str, answer: Answer) {
        let now = sandbox.now();
        self.tell(now, format!("the tester writes {answer:?} to {key}"));
        let Some(request) = self.checks.iter_mut().find(|it| it.question.key == key) else {
            return self.fail(Invariant::ChecksHold, format!("the history lacks {key}"));
        };
        let is_in_time = now < request.question.deadline + SECOND;
        if request.answer.is_some() || request.voided.is_some() || !is_in_time {
            self.coverage.add(Seen::StaleAnswer);
        } else if answer != Answer::Rubbish {
            request.answer = Some((now, answer));
        }
        self.look_at_checks(now);
    }

    /// Counts each check that has failed or timed out as harm to its environment.
    pub(super) fn look_at_checks(&mut self, now: SystemTime) {
        for request in self.checks.iter_mut().filter(|it| it.voided.or(it.failed).is_none()) {
            let (failed, seen) = match request.answer {
                Some((at, Answer::Fail)) => (at, Seen::CheckFailed),
                None if request.question.deadline <= now => {
                    (request.question.deadline, Seen::CheckTimedOut)
                }
                _ => continue,
            };
            request.failed = Some(failed);
            self.coverage.add(seen);
            let past = self.pasts.entry(request.env.id.clone()).or_default();
            past.troubled = true;
            past.mishaps.extend([request.asked, failed]);
            past.kept.blame(&request.env);
            past.blamed.extend(request.env.label.clone());
            self.blamed.extend(Values::of(&request.env).revision());
        }
    }

    /// Voids the requests for an environment that has been sent an update.
    pub(super) fn void_checks(&mut self, env: &Environment, now: SystemTime) {
        for request in self.checks.iter_mut().filter(|it| it.env.id == env.id) {
            request.voided.get_or_insert(now);
        }
    }

    /// The entry of a request that has been made since this time.
    pub fn asked_since(&self, time: SystemTime) -> Option<&'static str> {
        self.checks.last().filter(|it| it.asked > time).map(|it| it.entry)
    }

    pub fn has_open_check(&self) -> bool {
        self.checks.iter().any(Request::is_open)
    }

    /// Whether an entry's users have, or were about to have, a version that failed a check just now.
    pub(super) fn has_failed_check(&self, entry: &str, label: &str) -> bool {
        self.checks.iter().any(|it| {
            it.entry == entry
                && it.env.label.as_deref() == Some(label)
                && it.failed.is_some()
                && it.voided.is_none()
        })
    }

    /// One of an entry's checks that none of the requests that fit has passed.
    fn check_without_pass(
        &self,
        entry: &Entry,
        fits: impl Fn(&Request) -> bool,
    ) -> Option<&'static str> {
        let passes = || self.checks.iter().filter(|it| it.entry == entry.name && it.has_passed());
        let mut checks = entry.checks.iter().copied();
        checks.find(|check| !passes().any(|it| it.question.check == *check && fits(it)))
    }

    /// Whether a version has come to an entry that has checks, and has yet to pass them there.
    pub(super) fn is_unchecked(&self, sandbox: &Sandbox, entry: &Entry, label: &str) -> bool {
        // What runs when an entry is first seen, or seen again, is not checked.
        let was_found = entry.environments(sandbox).iter().any(|env| {
            let past = &self.pasts[&env.id];
            let is_theirs = past.outside_labels.contains(label);
            label == "v0"
                || (is_theirs && self.was_let_go_since(&env.name, self.first_managed()))
                || (is_theirs && !self.was_told_of_before(env, past.ran.get(label).copied()))
        });
        let fits = |request: &Request| request.env.label.as_deref() == Some(label);
        !was_found && self.check_without_pass(entry, fits).is_some()
    }

    fn was_told_of_before(&self, env: &Environment, time: Option<SystemTime>) -> bool {
        self.events.iter().any(|told| told.name == env.name && Some(told.time) < time)
    }

    /// Whether we have sent a revision to an entry that has checks, and it has yet to pass them.
    pub(super) fn is_revision_unchecked(
        &self,
        sandbox: &Sandbox,
        entry: &Entry,
        revision: u32,
    ) -> bool {
        let sides = entry.environments(sandbox);
        let was_sent = sides.iter().any(|env| self.pasts[&env.id].revisions.contains(&revision));
        let fits =
            |request: &Request| Values::of(&request.env).revision().is_none_or(|it| it == revision);
        was_sent && self.check_without_pass(entry, fits).is_some()
    }

    /// A swap that is no way back brings users a release that has passed on that very side.
    pub(super) fn judge_checked_swap(
        &mut self,
        from: &Environment,
        to: &Environment,
        looks: Looks,
    ) {
        let (entry, past) = (self.entry_of(&to.name), &self.pasts[&to.id]);
        let is_new_platform =
            version(to) != version(from) && past.kept.sent.contains_key(version(to));
        let is_new =
            from.label != to.label || Values::of(from) != Values::of(to) || is_new_platform;
        if entry.checks.is_empty() || !is_new || self.is_held_to_go_back(to, looks) {
            return;
        }
        // What someone else has done to the side since the request may have gone unseen.
        let fits = |request: &Request| {
            request.env.id == to.id && (request.is_for(to) || past.disturbed > past.moved_on)
        };
        match self.check_without_pass(entry, fits) {
            None => self.coverage.add(Seen::SwapAfterCheck),
            Some(check) => {
                let why = format!("{} went live with no pass of {check}", to.name);
                self.fail(Invariant::ChecksHold, why);
            }
        }
    }

    /// Whether the invocation may have seen a hold that a rollback or a rejection began.
    pub(super) fn is_held_to_go_back(&self, env: &Environment, looks: Looks) -> bool {
        let past = &self.pasts[&env.id];
        let is_held_back = |(_, requests): (usize, &Requests)| {
            let entry = requests.entry_of(&env.name).unwrap();
            let is_rejected = entry.hold.as_ref().is_some_and(|it| self.is_rejected(it));
            entry.is_held() && (entry.is_held_back || is_rejected)
        };
        past.left_rejected.max(past.followed_group) >= Some(looks.began)
            || self.requests_since(looks.began).any(is_held_back)
    }

    /// An operator's rollback has begun within minutes, although a request was open.
    pub fn judge_rollback_past_check(
        &mut self,
        sandbox: &Sandbox,
        entry: &Entry,
        asked: SystemTime,
    ) {
        let Some(env) = entry.serving(sandbox).filter(|_| !entry.is_pair()) else { return };
        let past = &self.pasts[&env.id];
        let is_open = self.checks.iter().any(|it| it.env.id == env.id && it.is_open());
        // An intent whose call or record went astray is waited out, which takes up to five minutes.
        let is_astray = |call: &Call| {
            let is_intent = matches!(&*call.operation, "UpdateEnvironment" | "TransactWriteItems");
            is_intent
                && call.caller == "reconcile"
                && call.time >= asked
                && call.fault.is_some()
                && mentions(&call.params, &env.name)
        };
        let is_hindered = past.denied.max(past.disturbed).is_some()
            || sandbox.calls().iter().any(is_astray)
            || self.last_told_of(entry, &["Change Refused", "Rollback Started"]) >= Some(asked);
        if past.last_sent() >= Some(asked) {
            self.coverage.add(Seen::RollbackPastCheck);
        } else if is_open && env.label != entry.hold && !is_hindered {
            self.fail(Invariant::WayBackNeedsNoCheck, format!("{} has yet to go back", env.name));
        }
    }

    /// An environment whose last check has failed has no way back, and a person has been told.
    pub(super) fn judge_failed_checks(&mut self, sandbox: &Sandbox, env: &Environment) {
        let is_last = |it: &&Request| it.env.id == env.id && it.voided.is_none();
        let Some(request) = self.checks.iter().rfind(is_last).filter(|it| it.failed.is_some())
        else {
            return;
        };
        let (entry, past) = (self.entry_of(&env.name), &self.pasts[&env.id]);
        let names = [env.name.as_str(), entry.name];
        let told = |events: &[&str]| {
            names.iter().any(|it| self.last_told(it, events, None) >= Some(request.asked))
        };
        let sent = past.last_sent();
        // An idle side's release is checked for the sake of users, and a pair may have lost them.
        let has_no_users =
            entry.is_pair() && entry.serving(sandbox).is_none_or(|it| !is_ready(&it));
        let is_overtaken = past.disturbed.max(past.order).max(past.denied) > sent
            || has_no_users
            || self.was_let_go_since(&env.name, request.asked)
            || told(&["Rollout Superseded"]);
        if is_overtaken || sent.is_none() {
            return;
        }
        let is_in_watch = !names.iter().any(|it| {
            self.last_told(it, &["Rollout Unproven"], None) >= sent
                || self.last_told(it, &["Rollout Succeeded"], None) >= sent
        });
        let is_our_version = past.harm.deployed.is_some_and(|it| Some(it.at) >= sent)
            && past.went_back < sent
            && self.has_earlier_version(past);
        // Nothing is taken back on an idle side that is on another branch, whoever moved it there.
        let is_moving = past.travel.is_on_its_way()
            || (!entry.is_served_by(env)
                && self.partner(sandbox, env).is_some_and(|live| branch(&live) != branch(env)));
        let must_go_back = is_in_watch && is_our_version && entry.hold.is_none() && !is_moving;
        if must_go_back || !told(&["Rollout Failed"]) {
            let why = format!("{} failed a check and stayed: way back {must_go_back}", env.name);
            self.fail(Invariant::FailedCheckGoesBack, why);
        }
    }
}
