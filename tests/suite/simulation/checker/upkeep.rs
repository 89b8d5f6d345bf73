//! A platform update keeps to the order of the wave and stops at harm. `restarts.rs` has the other
//! kind of upkeep.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::SystemTime,
};

use beanpole::sandbox::{Call, Environment, Sandbox, Status};

use super::{Checker, Invariant, Looks, branches::branch, harm::Change, past::Past};
use crate::simulation::{
    coverage::Seen,
    requests::{Entry, OLD_BRANCH, Quality, Replacement, SOAK, is_live},
};

/// What has happened that calls for upkeep, each oldest first.
#[derive(Default)]
pub struct Causes {
    pub platforms: Vec<(String, Quality)>,
    /// When the last platform version came out, and whether that was within the day.
    pub came_out: Option<SystemTime>,
    pub is_news: bool,
    pub rotations: Vec<(SystemTime, Quality)>,
    /// Whether the event of one was lost, which no resync makes up for.
    pub lost_rotation: bool,
    /// The entries that an operator has asked to restart.
    pub asked: Vec<(SystemTime, &'static str)>,
}

/// One environment's upkeep.
#[derive(Clone, Default)]
pub(super) struct Kept {
    /// Each platform version that it has run, and when that was first seen.
    ran: BTreeMap<String, SystemTime>,
    /// Each that we moved it up to, and when the invocation that did so began.
    pub sent: BTreeMap<String, SystemTime>,
    /// The last of those updates.
    updated: Option<Change>,
    /// The last one that it was ill on. A version that shared that watch goes back first.
    ill_on: Option<String>,
    /// When the invocation of its last restart began, and when it called.
    pub restarted: Option<(SystemTime, SystemTime)>,
    /// Whether that was for a rotation alone, and gave it a bad value.
    pub is_poisoned: bool,
}

impl Kept {
    pub fn look(&mut self, env: &Environment, now: SystemTime) {
        self.ran.entry(version(env).into()).or_insert(now);
    }

    pub fn blame(&mut self, env: &Environment) {
        self.ill_on = env.platform_version().map(String::from);
    }

    /// Rollbacks go first, so after a new version none is owed for an earlier illness.
    pub fn move_on(&mut self) {
        self.ill_on = None;
    }
}

pub(super) fn version(env: &Environment) -> &str {
    env.platform_version().unwrap()
}

fn patch(version: &str) -> u32 {
    version.rsplit('.').next().unwrap().parse().unwrap()
}

impl Checker {
    fn platform_quality(&self, version: &str) -> Quality {
        let known = self.upkeep.platforms.iter().find(|(it, _)| it == version);
        known.map_or(Quality::Good, |(_, quality)| *quality)
    }

    /// The environment that a call is for, unless it is none to keep up.
    pub(super) fn kept_up(
        &mut self,
        sandbox: &Sandbox,
        call: &Call,
        looks: Looks,
    ) -> Option<Environment> {
        let env = sandbox.eb().environment(call.param("EnvironmentName").unwrap()).unwrap();
        let keys = call.params.as_object().unwrap().keys();
        let is_alone = keys.into_iter().all(|key| {
            key.ends_with("Name") && key != "TemplateName"
                || key == "EnvironmentId"
                || key == "PlatformArn"
        });
        let is_steered =
            self.requests_since(looks.began).any(|(_, it)| it.steering(&env.name).is_some());
        let is_owed = self.current().entry_of(&env.name).is_some()
            && (self.pasts[&env.id].kept.ill_on.is_some() || self.awaits_restart(&env));
        let may_go = is_steered || (is_owed && self.goes_back_while_broken(looks));
        if !(self.current().upkeep && is_alone && may_go) {
            self.fail_unsteered(&env.name, call);
            return None;
        }
        self.judge_old_side(sandbox, &env, call);
        Some(env)
    }

    /// The environments of the other entries.
    pub(super) fn others(&self, sandbox: &Sandbox, env: &Environment) -> Vec<Environment> {
        let entries = self.current().entries.iter().filter(|it| !it.sides.contains(&&*env.name));
        entries.flat_map(|it| &it.sides).filter_map(|side| sandbox.eb().environment(side)).collect()
    }

    /// Neither kind goes to the live side of a pair, or to one that is draining.
    pub(super) fn judge_side(&mut self, env: &Environment, call: &Call, looks: Looks) {
        if is_live(env) && !self.raced_a_swap(env, looks) {
            self.fail(
                Invariant::SwapOnce,
                format!("{} had {} while live", env.name, call.operation),
            );
        }
        self.judge_drain(env, call);
    }

    pub(super) fn on_platform(&mut self, sandbox: &Sandbox, call: &Call, looks: Looks) {
        let Some(env) = self.kept_up(sandbox, call, looks) else { return };
        let to = call.param("PlatformArn").unwrap().rsplit('/').next().unwrap();
        let (past, name) = (self.pasts[&env.id].clone(), &env.name);
        self.judge_downtime(sandbox, &env, call);
        if self.whole_hold(name, looks).is_some_and(|whole| whole.release.is_some()) {
            self.judge_side(&env, call, looks);
            return self.note_platform(&env, call, to, looks);
        }
        // A managed update may have ended between the last look and the call.
        let is_raced = past.kept.ran[version(&env)] >= looks.began - self.switches.stale_ready
            && !past.kept.sent.contains_key(version(&env));
        if patch(to) < patch(version(&env)) && !is_raced {
            let is_ours = past.kept.sent.contains_key(version(&env));
            let is_blamed = past.troubled || past.kept.ill_on.as_deref() == Some(version(&env));
            let sides = self.entry_of(name).environments(sandbox);
            let has_run = sides.iter().any(|side| self.pasts[&side.id].kept.ran.contains_key(to));
            if !(is_ours && is_blamed && has_run) {
                self.fail(Invariant::NeverBackwards, format!("{name} was sent platform {to}"));
            }
            self.judge_gates(&env, call, looks, true);
            self.note_sent(&env, call);
            return self.coverage.add(Seen::PlatformRollback);
        }
        self.judge_gates(&env, call, looks, self.catches_up(sandbox, &env, call));
        self.judge_side(&env, call, looks);
        // A platform version that shared a failed watch with another change is judged again by itself.
        if past
            .kept
            .sent
            .get(to)
            .is_some_and(|began| past.retried.max(past.moved_on) < Some(*began))
        {
            self.fail(Invariant::SentOnce, format!("{name} was sent platform {to} again"));
        }
        let live = self.partner(sandbox, &env).filter(is_live);
        if live.is_some_and(|live| version(&live) == to) {
            // It only catches up with what users have.
            return self.note_platform(&env, call, to, looks);
        }
        self.judge_hold(&env, call, looks);
        let (others, is_bad) =
            (self.others(sandbox, &env), self.platform_quality(to) != Quality::Good);
        let has_a_turn = |other: &&Environment| {
            let past = &self.pasts[&other.id];
            let is_under_way = other.status == Status::Updating
                && !past.kept.ran.contains_key(to)
                && past.kept.updated.map(|it| it.at) == past.last_sent();
            let sent = past.kept.sent.get(to);
            sent.is_some_and(|began| is_under_way || (is_bad && past.retried < Some(*began)))
        };
        let turns = others.iter().filter(has_a_turn).map(|it| self.entry_of(&it.name).name);
        let taken = BTreeSet::from_iter(turns).len();
        // An entry on another branch proves nothing of this one's versions.
        let first = self.current().entries[0].environments(sandbox);
        let has_left =
            first.iter().any(|side| self.pasts[&side.id].travel.has_served_elsewhere(&env));
        let is_staged = self.entry_of(name).after && !has_left;
        let has_soaked = |other: &Environment, fits: &dyn Fn(&str) -> bool| {
            let mut ran = self.pasts[&other.id].kept.ran.iter();
            ran.any(|(it, at)| fits(it) && *at + SOAK <= call.time)
        };
        // Of two sources on different versions, the earlier version goes.
        let is_proven = || {
            let first = &self.current().entries[0];
            others
                .iter()
                .any(|it| first.has(&it.name) && has_soaked(it, &|it| patch(it) >= patch(to)))
                && others.iter().any(|other| has_soaked(other, &|it| it == to))
                && !is_bad
        };
        let is_early = is_staged && !is_proven();
        if is_early || taken >= self.current().max_parallel {
            let why =
                format!("{name} was sent platform {to}: {taken} before it, too soon {is_early}");
            self.fail(Invariant::UpkeepInOrder, why);
        }
        self.coverage.add(if is_staged { Seen::StagedPlatform } else { Seen::PlatformUpdate });
        self.note_platform(&env, call, to, looks);
    }

    fn judge_downtime(&mut self, sandbox: &Sandbox, env: &Environment, call: &Call) {
        if self.entry_of(&env.name).is_pair() || !sandbox.eb().outages().contains(&call.request_id)
        {
            return;
        }
        if self.current().replacement == Replacement::DowntimeAllowed {
            self.coverage.add(Seen::DowntimeAllowed);
        } else {
            self.fail(Invariant::NoDowntime, format!("{} lost all its instances", env.name));
        }
    }

    fn note_platform(&mut self, env: &Environment, call: &Call, to: &str, looks: Looks) {
        let past = self.pasts.get_mut(&env.id).unwrap();
        past.kept.sent.insert(to.into(), looks.began);
        past.kept.updated = Some(past.change(call.time));
        self.note_sent(env, call);
    }

    /// A swap brings users no older platform version, unless the live side has only just got its own.
    pub(super) fn judge_platforms(&mut self, from: &Environment, to: &Environment, looks: Looks) {
        let arrived = self.pasts[&from.id].kept.ran[version(from)];
        // An operator's rollback keeps out the version that it leaves, even if its hold ends early.
        let past = &self.pasts[&from.id];
        if patch(version(to)) < patch(version(from))
            && past.rolled_back <= past.retried.max(Some(arrived))
            && arrived < looks.began - self.switches.stale_ready
        {
            self.fail(
                Invariant::NeverBackwards,
                format!("{} went live on {}", to.name, version(to)),
            );
        }
    }

    /// Our update to the platform version that it runs, if that is a harmful one.
    pub(super) fn harmful_platform(&self, env: &Environment) -> Option<Change> {
        let kept = &self.pasts[&env.id].kept;
        let is_harmful = self.platform_quality(version(env)) == Quality::Sickens;
        if is_harmful && kept.sent.contains_key(version(env)) { kept.updated } else { None }
    }

    /// Where nothing is in the way, the newest platform version and the last secret arrive.
    pub(super) fn judge_upkeep(
        &mut self,
        sandbox: &Sandbox,
        entry: &Entry,
        env: &Environment,
    ) -> Result<(), String> {
        let requests = self.current();
        if !requests.upkeep {
            return Ok(());
        }
        let rotated = self.known_rotation(env);
        let is_clear = |it: &Entry| {
            self.is_free(sandbox, it)
                && !self.is_stuck(sandbox, it)
                && self.settings_flow(sandbox, it)
        };
        let is_troubled = |past: &Past| !past.blamed.is_empty() || past.troubled;
        if !requests.entries.iter().all(is_clear) || self.pasts.values().any(is_troubled) {
            return self.judge_late_secret(entry, env, rotated);
        }
        if let Some((newest, Quality::Good)) =
            self.upkeep.platforms.last().filter(|_| !self.upkeep.is_news)
        {
            // Someone else's swap answers what was asked for before it.
            let is_answered = self.pasts[&env.id].outside_swap >= self.upkeep.came_out;
            let is_left = entry.environments(sandbox).iter().any(|side| {
                let past = &self.pasts[&side.id];
                past.rolled_back > past.retried.max(self.upkeep.came_out)
            });
            // An entry may wait for a lone one, whose update is refused.
            let is_refused = requests.replacement == Replacement::AllAtOnce
                && requests
                    .entries
                    .iter()
                    .any(|it| !it.is_pair() && (it.name == entry.name || entry.after));
            if version(env) != newest
                && branch(env) == OLD_BRANCH
                && !is_answered
                && !is_left
                && !is_refused
            {
                return Err(format!(
                    "{} is on platform {} in place of {newest}",
                    entry.name,
                    version(env)
                ));
            }
            self.coverage.add(Seen::ConvergedOnPlatform);
        }
        if let Some(at) = rotated {
            if !self.is_fresh(env, at) {
                return Err(format!("{} has yet to get the rotated secret", entry.name));
            }
            self.coverage.add(Seen::ConvergedOnSecret);
        }
        Ok(())
    }
}
