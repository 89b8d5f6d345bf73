//! Only a bad change is failed, and an environment that cannot take a call is left in peace.

use std::time::{Duration, SystemTime};

use beanpole::sandbox::{Call, Environment, Health, Outcome, Sandbox, Status};

use super::{Checker, Invariant, Looks, events::Told, parse_time, swaps::SWAP};
use crate::simulation::{
    coverage::Seen,
    requests::{Quality, RENAMED, number},
};

const DRAIN: Duration = Duration::from_secs(300);

/// The most calls in twenty minutes of "Must be Ready". Without a back-off there is one a minute.
const MOST_REBUFFS: usize = 15;

impl Checker {
    /// Notes an environment's illness, and keeps its alarm in step with the version that it runs.
    /// `serves` names the entry whose users it has, which is also the alarm's name.
    pub(super) fn look_at_health(
        &mut self,
        sandbox: &Sandbox,
        env: &Environment,
        serves: Option<&'static str>,
    ) {
        let is_ill = sandbox.eb().is_ill(env);
        let alarming = env.label.clone().filter(|label| self.quality(label) == Quality::Alarms);
        let fired_by = |alarm| self.firing.get(alarm).map(|(label, _)| label);
        if let Some(alarm) = serves.filter(|alarm| fired_by(*alarm) != alarming.as_ref()) {
            sandbox.set_alarm(alarm, false);
            self.firing.remove(alarm);
            if let Some(label) = alarming.clone() {
                sandbox.set_alarm(alarm, true);
                self.firing.insert(alarm, (label, sandbox.now()));
                self.coverage.add(Seen::AlarmFired);
            }
        }
        let hangs = env.moving_to().is_some_and(|label| self.hangs(label));
        let past = self.pasts.get_mut(&env.id).unwrap();
        // Other people's updates add spells of Red of their own, which may use up the grace.
        let is_disturbed = past.disturbed > past.last_sent();
        if is_ill || alarming.is_some() || is_disturbed || hangs {
            past.mishaps.push(sandbox.now());
        }
        if is_ill || alarming.is_some() {
            past.troubled = true;
            past.kept.blame(env);
            past.blamed.extend(env.label.clone());
            self.blamed.extend(number(env.variable("REVISION")));
        } else if env.health == Health::Red {
            self.coverage.add(Seen::PassingRed);
            past.troubled |= is_disturbed;
        }
        if env.status == Status::Ready && !env.is_busy() {
            let is_red = is_ill && env.health == Health::Red;
            if serves.is_some() && !is_red {
                self.ran_well.extend(number(env.variable("REVISION")));
            }
            past.red_since = is_red.then(|| past.red_since.unwrap_or(sandbox.now()));
            past.last_ill = past.last_ill.max(is_ill.then(|| sandbox.now()));
            past.ill_since = is_ill.then(|| past.ill_since.unwrap_or(env.updated));
        }
    }

    /// Lets time jump with no tick. That does not count towards how long a bad version stays.
    pub fn skip(&mut self, sandbox: &Sandbox, time: Duration) {
        sandbox.skip(time);
        self.skipped = Some(sandbox.now());
    }

    /// Notes how long a version that turned an environment Red stayed, now that it is being undone.
    pub(super) fn note_stay(&mut self, sandbox: &Sandbox, env: &Environment) {
        let is_bad = env.label.as_ref().is_some_and(|it| self.quality(it) == Quality::Sickens);
        if let Some(since) =
            self.pasts[&env.id].ill_since.filter(|at| is_bad && Some(*at) > self.skipped)
        {
            let (grace, stay) =
                (self.current().grace, sandbox.now().duration_since(since).unwrap());
            self.coverage.stays.entry(grace).or_default().push(stay.as_secs());
        }
    }

    /// Each failure follows a mishap or an error in Beanstalk's log, since the change.
    pub(super) fn judge_verdicts(&mut self, sandbox: &Sandbox) {
        let (envs, log) = (sandbox.eb().environments(), sandbox.eb().events());
        for event in sandbox.published().iter().filter(|event| event["source"] == "beanpole") {
            let text = |key: &str| event["detail"][key].as_str().unwrap_or_default();
            match event["detail-type"].as_str().unwrap() {
                "Rollout Succeeded" => self.coverage.add(Seen::GoodChange),
                "Rollout Failed" | "Rollback Failed" => {
                    let name = text("environment").trim_end_matches(RENAMED);
                    let time = parse_time(text("time"));
                    let entry = self.current().entries.iter().find(|entry| entry.name == name);
                    let sides = entry.map_or(std::slice::from_ref(&name), |entry| &entry.sides);
                    let has_cause = |env: &Environment| {
                        let past = &self.pasts[&env.id];
                        let sent = past.sent.iter().rfind(|sent| **sent < time).copied();
                        let is_since = |at: SystemTime| Some(at) >= sent && at <= time;
                        let mut errors = log
                            .iter()
                            .filter(|it| it.environment == env.name && it.severity == "ERROR");
                        past.had_mishap_before(time)
                            || errors.any(|error| is_since(error.time))
                            || self.could_not_be_met(&env.name, time)
                            || self.could_not_follow(&env.name, text("label"), time)
                    };
                    if !envs.iter().filter(|env| sides.contains(&&*env.name)).any(has_cause) {
                        self.fail(Invariant::GoodStays, format!("{name}: {}", text("message")));
                    }
                }
                _ => {}
            }
        }
    }

    /// A deploy that is said to have succeeded had set off no alarm when the invocation began.
    pub(super) fn judge_quiet(&mut self, sandbox: &Sandbox, told: &Told, looks: Looks) {
        let Some((label, fired)) = self.firing.get(&*told.name) else { return };
        let Some(env) = sandbox.eb().environment(&told.name) else { return };
        let deployed = self.pasts[&env.id].deployed.as_ref();
        let is_ours = deployed.is_some_and(|(sent, began)| sent == label && began <= fired);
        if is_ours && told.label.as_ref() == Some(label) && *fired < looks.began {
            let why = format!("{label} succeeded on {} with its alarm firing", told.name);
            self.fail(Invariant::AlarmsFail, why);
        }
    }

    /// The side that our swap left takes nothing but a rollback until it has drained.
    pub(super) fn judge_drain(&mut self, env: &Environment, call: &Call) {
        let past = &self.pasts[&env.id];
        // An operator's hold does not wait, nor a group's way back. After someone else's swap the other side drains.
        let stands = |left: &SystemTime| {
            let swapped = past.outside_swap.map(|at| at + SWAP + self.switches.stale_ready);
            past.held.max(past.revert_asked).max(swapped) < Some(*left)
                && !self.has_troubled_fellow(self.entry_of(&env.name), *left)
        };
        let Some(left) = past.left.filter(stands) else { return };
        let may_roll_back = call.param("VersionLabel").is_some() && past.troubled;
        match call.time < left + DRAIN && !may_roll_back {
            true => self.fail(Invariant::Drains, format!("{} was sent an update", env.name)),
            false => self.coverage.add(Seen::Drained),
        }
    }

    pub fn judge_jam(&mut self, sandbox: &Sandbox, name: &str, began: SystemTime) {
        let is_rebuff = |call: &&Call| {
            (call.time >= began && call.operation == "UpdateEnvironment" && call.fault.is_none())
                && call.param("EnvironmentName") == Some(name)
                && call.outcome != Outcome::Ok
        };
        match sandbox.calls().iter().filter(is_rebuff).count() {
            0 => {}
            1..=MOST_REBUFFS => self.coverage.add(Seen::Rebuff),
            count => self.fail(Invariant::BacksOff, format!("{name} was called {count} times")),
        }
    }

    /// Whether an alarm is firing on an entry that another takes changes from. Its soak starts when the
    /// alarm stops, which only a look each tick can tell. An entry that shares has its alarms read each tick.
    pub fn has_alarmed_source(&self) -> bool {
        let requests = self.current();
        let followers = requests.entries.iter().filter(|entry| entry.listed && entry.after);
        let mut sources = followers.flat_map(|entry| requests.sources(entry));
        sources.any(|source| self.firing.contains_key(source.name))
            || (requests.alarms && requests.entries.iter().any(|entry| entry.shares))
    }

    pub(super) fn revision_quality(&self, revision: u32) -> Quality {
        let mut templates = self.requests.iter().map(|(_, requests)| requests.template);
        templates.find(|it| it.revision == revision).map_or(Quality::Good, |it| it.quality)
    }

    pub fn hangs(&self, label: &str) -> bool {
        self.quality(label) == Quality::Hangs
    }

    pub(super) fn quality(&self, label: &str) -> Quality {
        self.labels.get(label).map_or(Quality::Good, |known| known.quality())
    }
}
