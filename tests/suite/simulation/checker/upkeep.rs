//! A platform update or a restart has a cause, keeps to the order of the wave, and stops at harm.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, SystemTime},
};

use beanpole::sandbox::{Call, Environment, Sandbox, Status};

use super::{Checker, Invariant, Looks, RESYNC, harm::Change, past::Past};
use crate::simulation::{
    coverage::Seen,
    requests::{Entry, File, MANAGED, Quality, SOAK, is_live},
};

const SECOND: Duration = Duration::from_secs(1);

/// What has happened that calls for upkeep, each oldest first.
#[derive(Default)]
pub struct Causes {
    pub platforms: Vec<(String, Quality)>,
    /// Whether the last platform version came out within the day.
    pub is_news: bool,
    pub rotations: Vec<(SystemTime, Quality)>,
    /// The entries that an operator has asked to restart.
    pub asked: Vec<(SystemTime, &'static str)>,
}

/// One environment's upkeep.
#[derive(Clone, Default)]
pub(super) struct Kept {
    /// Each platform version that it has run, and when that was first seen.
    ran: BTreeMap<String, SystemTime>,
    /// Each that we moved it up to, and when the invocation that did so began.
    sent: BTreeMap<String, SystemTime>,
    /// The last of those updates.
    updated: Option<Change>,
    /// The last one that it was ill on. A version that shared that watch goes back first.
    ill_on: Option<String>,
    /// When the invocation of its last restart began, and when it called.
    restarted: Option<(SystemTime, SystemTime)>,
    /// Whether that was for a rotation alone, and gave it a bad value.
    is_poisoned: bool,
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

fn version(env: &Environment) -> &str {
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
    fn kept_up(&mut self, sandbox: &Sandbox, call: &Call, looks: Looks) -> Option<Environment> {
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
    fn others(&self, sandbox: &Sandbox, env: &Environment) -> Vec<Environment> {
        let entries = self.current().entries.iter().filter(|it| !it.sides.contains(&&*env.name));
        entries.flat_map(|it| &it.sides).filter_map(|side| sandbox.eb().environment(side)).collect()
    }

    /// Neither kind goes to the live side of a pair, or to one that is draining.
    fn judge_side(&mut self, env: &Environment, call: &Call, looks: Looks) {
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
        // A managed update may have ended between the last look and the call.
        let is_raced = past.kept.ran[version(&env)] >= looks.began - self.switches.stale_ready
            && !past.kept.sent.contains_key(version(&env));
        if patch(to) < patch(version(&env)) && !is_raced {
            let is_ours = past.kept.sent.contains_key(version(&env));
            let is_blamed = past.troubled || past.kept.ill_on.as_deref() == Some(version(&env));
            if !(is_ours && is_blamed && past.kept.ran.contains_key(to)) {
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
            let is_under_way = other.status == Status::Updating && !past.kept.ran.contains_key(to);
            let sent = past.kept.sent.get(to);
            sent.is_some_and(|began| is_under_way || (is_bad && past.retried < Some(*began)))
        };
        let turns = others.iter().filter(has_a_turn).map(|it| self.entry_of(&it.name).name);
        let taken = BTreeSet::from_iter(turns).len();
        let is_staged = self.entry_of(name).after;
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

    fn note_platform(&mut self, env: &Environment, call: &Call, to: &str, looks: Looks) {
        let past = self.pasts.get_mut(&env.id).unwrap();
        past.kept.sent.insert(to.into(), looks.began);
        past.kept.updated = Some(past.change(call.time));
        self.note_sent(env, call);
    }

    /// A swap brings users no older platform version, unless the live side has only just got its own.
    pub(super) fn judge_platforms(&mut self, from: &Environment, to: &Environment, looks: Looks) {
        let arrived = self.pasts[&from.id].kept.ran[version(from)];
        if patch(version(to)) < patch(version(from))
            && arrived < looks.began - self.switches.stale_ready
        {
            self.fail(
                Invariant::NeverBackwards,
                format!("{} went live on {}", to.name, version(to)),
            );
        }
    }

    /// Whether an operator has asked for a restart that this side has not had.
    pub(super) fn awaits_restart(&self, env: &Environment) -> bool {
        let restarted = self.pasts[&env.id].kept.restarted.map(|(_, at)| at);
        self.was_asked_to_restart(
            self.entry_of(&env.name).name,
            restarted.unwrap_or(SystemTime::UNIX_EPOCH),
        )
    }

    /// Whether a swap brings users the restart that an operator has asked for, and nothing else of ours.
    pub(super) fn only_restarts(&mut self, from: &Environment, to: &Environment) -> bool {
        let is_asked = self.awaits_restart(from);
        if !is_asked
            && self.was_asked_to_restart(self.entry_of(&to.name).name, SystemTime::UNIX_EPOCH)
        {
            self.coverage.add(Seen::SwapAfterRestart);
        }
        let is_new_platform =
            version(to) != version(from) && self.pasts[&to.id].kept.sent.contains_key(version(to));
        is_asked
            && !is_new_platform
            && from.label == to.label
            && MANAGED.iter().all(|name| from.variable(name) == to.variable(name))
    }

    fn was_asked_to_restart(&self, entry: &str, since: SystemTime) -> bool {
        self.upkeep.asked.iter().any(|(at, name)| *name == entry && *at >= since)
    }

    /// Whether a call brings an idle side only what the live one has, for an operator's restart.
    pub(super) fn catches_up(&self, sandbox: &Sandbox, env: &Environment, call: &Call) -> bool {
        let entry = self.entry_of(&env.name);
        let mut sides = entry.sides.iter().filter_map(|side| sandbox.eb().environment(side));
        let live = sides.find(|it| it.id != env.id && is_live(it));
        let Some(live) = live else { return false };
        let mut options = call.params["OptionSettings"].as_array().into_iter().flatten();
        self.awaits_restart(&live)
            && call.param("VersionLabel").is_none_or(|it| live.label.as_deref() == Some(it))
            && call.param("PlatformArn").is_none_or(|it| it.ends_with(version(&live)))
            && options.all(|it| {
                let [space, name] =
                    ["Namespace", "OptionName"].map(|key| it[key].as_str().unwrap());
                live.option(space, name) == it["Value"].as_str()
            })
    }

    pub(super) fn on_restart(&mut self, sandbox: &Sandbox, call: &Call, looks: Looks) {
        let Some(env) = self.kept_up(sandbox, call, looks) else { return };
        let (past, name) = (self.pasts[&env.id].clone(), &env.name);
        // An event tells the time in whole seconds.
        let since = past.kept.restarted.map_or(SystemTime::UNIX_EPOCH, |(began, _)| began - SECOND);
        let is_asked = self.was_asked_to_restart(self.entry_of(name).name, since);
        let is_retried = past.kept.restarted.is_some() && past.retried >= Some(since);
        let rotated = self.upkeep.rotations.iter().map(|(at, _)| *at).find(|at| *at >= since);
        self.judge_side(&env, call, looks);
        match rotated {
            _ if is_asked || is_retried => self.coverage.add(Seen::AskedRestart),
            Some(rotated) => {
                self.judge_gates(&env, call, looks, false);
                self.judge_hold(&env, call, looks);
                self.judge_rotation(sandbox, &env, rotated);
            }
            None => self.fail(Invariant::UpkeepHasACause, format!("{name} was restarted")),
        }
        let is_bad = self.upkeep.rotations.last().is_some_and(|(_, it)| *it != Quality::Good);
        let kept = &mut self.pasts.get_mut(&env.id).unwrap().kept;
        kept.restarted = Some((looks.began, call.time));
        kept.is_poisoned = is_bad && !is_asked && past.ill_since.is_none();
        self.note_sent(&env, call);
    }

    fn judge_rotation(&mut self, sandbox: &Sandbox, env: &Environment, rotated: SystemTime) {
        self.coverage.add(Seen::RotationRestart);
        // A new value may be the fix, and so goes at once to where the last one did harm.
        let was_harmed = |side: &Environment| {
            let past = &self.pasts[&side.id];
            past.kept.restarted.is_some() && !past.blamed.is_empty()
        };
        if self.entry_of(&env.name).environments(sandbox).iter().any(was_harmed) {
            return;
        }
        let others = self.others(sandbox, env);
        let is_harmed = |other: &&Environment| {
            let past = &self.pasts[&other.id];
            let restarted = past.kept.restarted.map(|(began, _)| began);
            past.kept.is_poisoned && past.retried < restarted && sandbox.eb().is_ill(other)
        };
        let harmed = others.iter().filter(is_harmed).count();
        let first = self.current().entries[0].serving(sandbox);
        let is_early =
            self.entry_of(&env.name).after && !first.is_some_and(|it| self.is_fresh(&it, rotated));
        if is_early || harmed >= self.current().max_parallel {
            let why = format!("{} was restarted: {harmed} harmed, too soon {is_early}", env.name);
            self.fail(Invariant::UpkeepInOrder, why);
        }
    }

    /// Whether it has been restarted or updated since this time.
    fn is_fresh(&self, env: &Environment, since: SystemTime) -> bool {
        env.updated >= since
            || self.pasts[&env.id].kept.restarted.is_some_and(|(_, at)| at >= since)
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
        // A rotation counts only for an entry that the manifest has named, readably, ever since.
        let rotated = self.upkeep.rotations.last().map(|(at, _)| *at).filter(|at| {
            !self.coverage.has(Seen::EventLost)
                && !self.was_let_go_since(
                    &env.name,
                    *at - RESYNC.min(at.duration_since(self.first_managed()).unwrap()),
                )
                && self.requests_since(*at).all(|(_, it)| it.manifest == File::Valid)
        });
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
            if version(env) != newest {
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

    /// A person hears of a secret that has been kept from an entry for an hour.
    fn judge_late_secret(
        &self,
        entry: &Entry,
        env: &Environment,
        rotated: Option<SystemTime>,
    ) -> Result<(), String> {
        if rotated.is_none_or(|at| self.is_fresh(env, at)) {
            return Ok(());
        }
        // The alert may stand from an earlier rotation that has not arrived either.
        let mut rotations = self.upkeep.rotations.iter().map(|(at, _)| *at);
        let first = rotations.find(|at| !self.is_fresh(env, *at));
        let alerts = ["Change Refused", "Rollout Failed", "Rollout Unproven"];
        let mut names = entry.sides.iter().chain([&entry.name]);
        if names.any(|name| self.last_told(name, &alerts, None) >= first) {
            return Ok(());
        }
        Err(format!("{} lacks the rotated secret, and nobody was told", entry.name))
    }
}
