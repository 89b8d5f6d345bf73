//! Users change their platform branch only on request, and only by a swap.

use std::{collections::BTreeMap, time::SystemTime};

use beanpole::sandbox::{Call, Environment, Outcome, RefusedMoves, Sandbox};

use super::{Checker, Invariant, Looks, harm::Change};
use crate::simulation::{
    coverage::Seen,
    requests::{Entry, NEW_BRANCH, Quality, Requests, SOAK, Source, is_live},
};

/// What the new branch does to an environment.
#[derive(Default)]
pub struct Branches {
    /// To any version, if it does harm.
    pub harm: Option<Quality>,
    /// The versions that do not run there, and what each does.
    pub unfit: BTreeMap<String, Quality>,
    pub(super) is_tried: bool,
}

impl Branches {
    /// Whether it is still open what the new branch does.
    pub fn is_untried(&self) -> bool {
        !self.is_tried && self.harm.is_none() && self.unfit.is_empty()
    }

    /// Whether a deploy of this version fails for the branch that the environment is on.
    pub(super) fn fails(&self, env: &Environment, label: &str) -> bool {
        let quality = self.unfit.get(label).or(self.harm.as_ref());
        branch(env) == NEW_BRANCH && quality.is_some_and(|it| it.fails())
    }
}

/// One environment's moves.
#[derive(Clone, Default)]
pub(super) struct Travel {
    /// Each branch that users have met on it, and when that was first seen.
    served: BTreeMap<String, SystemTime>,
    /// When it last had users.
    last_served: Option<SystemTime>,
    /// Our last move of it.
    moved: Option<Change>,
    /// When someone else last moved it.
    pub outside: Option<SystemTime>,
    /// The branch that Beanstalk last refused to move it to, and when that invocation began.
    refused: Option<(String, SystemTime)>,
    /// The branch that our swap back took users off, and when.
    left: Option<(String, SystemTime)>,
}

impl Travel {
    pub fn look(&mut self, env: &Environment, serves: bool, now: SystemTime) {
        if serves && let Some(branch) = env.platform_branch() {
            self.served.entry(branch).or_insert(now);
            self.last_served = Some(now);
        }
    }

    /// Whether we have moved it since it last had users. Nothing is taken back on such a side.
    pub fn is_on_its_way(&self) -> bool {
        self.moved.map(|it| it.at) > self.last_served
    }

    pub fn has_served_elsewhere(&self, than: &Environment) -> bool {
        self.served.keys().any(|served| *served != branch(than))
    }
}

pub(super) fn branch(env: &Environment) -> String {
    env.platform_branch().unwrap()
}

fn target(call: &Call) -> Option<&str> {
    call.param("PlatformArn")?.split('/').nth(1)
}

pub(super) fn is_a_move(sandbox: &Sandbox, call: &Call) -> bool {
    let env = call.param("EnvironmentName").and_then(|name| sandbox.eb().environment(name));
    call.operation == "UpdateEnvironment"
        && target(call).zip(env).is_some_and(|(to, env)| to != branch(&env))
}

impl Checker {
    /// Whether the entry of an environment passed a test at some moment of an invocation.
    fn entry_has(&self, env: &Environment, looks: Looks, test: impl Fn(&Entry) -> bool) -> bool {
        let passes =
            |(_, requests): (usize, &Requests)| requests.entry_of(&env.name).is_some_and(&test);
        self.requests_since(looks.began).any(passes)
    }

    /// Whether the manifest named a branch during an invocation. A broken one leaves an earlier in force.
    fn was_asked_for(&self, env: &Environment, to: &str, looks: Looks) -> bool {
        self.entry_has(env, looks, |entry| entry.branch == Some(to))
    }

    pub(super) fn on_move(&mut self, sandbox: &Sandbox, call: &Call, looks: Looks) {
        let env = sandbox.eb().environment(call.param("EnvironmentName").unwrap()).unwrap();
        let (name, to) = (&env.name, target(call).unwrap());
        self.branches.is_tried = true;
        let is_steered =
            self.requests_since(looks.began).any(|(_, it)| it.steering(name).is_some());
        let catches_up = self.catches_up(sandbox, &env, call);
        if !(is_steered || (catches_up && self.goes_back_while_broken(looks))) {
            return self.fail_unsteered(name, call);
        }
        self.judge_old_side(sandbox, &env, call);
        self.judge_side(&env, call, looks);
        self.judge_gates(&env, call, looks, catches_up);
        self.judge_refused_again(&env, to, looks);
        let users = self.partner(sandbox, &env).filter(is_live);
        let has_ever_named = self
            .requests
            .iter()
            .any(|(_, it)| it.entry_of(name).is_some_and(|it| it.branch.is_some()));
        let comes_back = self.whole_hold(name, looks).is_some_and(|whole| whole.release.is_some());
        // Someone else's move may have ended between the last look and the call.
        let is_raced = self.raced_a_swap(&env, looks)
            || self.pasts[&env.id].travel.outside >= Some(looks.began - self.switches.stale_ready);
        if is_raced {
            // Nobody can tell which move it was meant to be.
        } else if !has_ever_named || !self.entry_of(name).is_pair() {
            self.fail(Invariant::MovesAsAsked, format!("{name} was moved, with no `branch`"));
        } else if users.is_some_and(|live| branch(&live) == to) {
            self.coverage.add(Seen::OldSideFollowed);
        } else if !comes_back {
            self.judge_new_move(sandbox, &env, call, looks);
        }
        if let Some(label) = call.param("VersionLabel") {
            self.coverage.add(Seen::MoveWithVersion);
            self.on_deploy(sandbox, &env, call, label, looks);
        }
        let past = self.pasts.get_mut(&env.id).unwrap();
        past.travel.moved = Some(past.change(call.time));
        past.moved_on = Some(call.time);
        let version = call.param("PlatformArn").unwrap().rsplit('/').next().unwrap();
        past.kept.sent.insert(version.into(), looks.began);
        self.note_sent(&env, call);
    }

    /// A move that is new to users is asked for, meets no hold, and follows the entry before it.
    fn judge_new_move(&mut self, sandbox: &Sandbox, env: &Environment, call: &Call, looks: Looks) {
        let (name, to) = (&env.name, target(call).unwrap());
        if !self.was_asked_for(env, to, looks) {
            return self.fail(Invariant::MovesAsAsked, format!("{name} was moved to {to} unasked"));
        }
        self.judge_hold(env, call, looks);
        self.coverage.add(Seen::Move);
        let leads = |(_, it): (usize, &Requests)| {
            it.entries[0].branch == Some(to)
                && it.entries[0].listed
                && it.entry_of(name).unwrap().after
        };
        if !self.requests_since(looks.began).all(leads) {
            return;
        }
        self.coverage.add(Seen::StagedMove);
        let first = sandbox
            .eb()
            .environments()
            .into_iter()
            .filter(|it| self.current().entries[0].has(&it.name));
        let mut served =
            first.filter_map(|side| self.pasts[&side.id].travel.served.get(to).copied());
        if !served.any(|since| since + SOAK <= call.time) {
            self.fail(
                Invariant::MovesAsAsked,
                format!("{name} was moved before the first entry had soaked"),
            );
        }
    }

    pub(super) fn on_refused_move(&mut self, sandbox: &Sandbox, call: &Call, looks: Looks) {
        // A lost answer is no refusal, and a version beside the move may be all that Beanstalk minds.
        let is_refusal = call.outcome == Outcome::Error("InvalidParameterValue".into())
            && call.fault.is_none()
            && call.param("VersionLabel").is_none();
        if !is_refusal
            || !is_a_move(sandbox, call)
            || self.switches.refused_moves != RefusedMoves::All
        {
            return;
        }
        let env = sandbox.eb().environment(call.param("EnvironmentName").unwrap()).unwrap();
        let to = target(call).unwrap();
        self.coverage.add(Seen::MoveRefused);
        self.judge_refused_again(&env, to, looks);
        self.pasts.get_mut(&env.id).unwrap().travel.refused = Some((to.into(), looks.began));
    }

    fn judge_refused_again(&mut self, env: &Environment, to: &str, looks: Looks) {
        let past = &self.pasts[&env.id];
        let Some((_, began)) = past.travel.refused.as_ref().filter(|(branch, _)| branch == to)
        else {
            return;
        };
        // The controller knows of a refusal once it has told of it.
        let is_known = self
            .told(&env.name, &["Change Refused"], Some("platform"))
            .any(|at| *began <= at && at < looks.began);
        if is_known && past.retried < Some(*began) && !self.was_let_go_since(&env.name, *began) {
            self.fail(
                Invariant::MovesAsAsked,
                format!("{} was sent the refused move again", env.name),
            );
        }
    }

    /// Judges a swap by the branches of its two sides.
    pub(super) fn judge_branches(
        &mut self,
        [from, to]: [&Environment; 2],
        is_back: bool,
        looks: Looks,
    ) {
        let (old, new) = (branch(from), branch(to));
        let is_held = self.was_held_since(&to.name, looks.began);
        if old == new {
            let waits = |(_, it): (usize, &Requests)| {
                it.entry_of(&to.name).unwrap().branch.is_some_and(|it| it != new)
            };
            if !is_back
                && !is_held
                && from.label != to.label
                && self.requests_since(looks.began).all(waits)
            {
                self.fail(
                    Invariant::MovesAsAsked,
                    format!("{:?} went live ahead of the move", to.label),
                );
            }
            return;
        }
        let sides = [from, to].map(|env| &self.pasts[&env.id]);
        let leaves_a_version =
            sides[0].left_rejected.max(sides[0].followed_group) >= Some(looks.began);
        let is_rollback = is_held
            && (leaves_a_version
                || self.entry_has(to, looks, |it| {
                    it.is_held_back || it.is_group_hold || !it.or_hold.is_empty()
                }));
        if (is_back || is_rollback)
            && sides.iter().any(|past| past.travel.served.contains_key(&new))
        {
            self.coverage.add(Seen::SwapBackToBranch);
            self.pasts.get_mut(&from.id).unwrap().travel.left = Some((old, looks.began));
            return;
        }
        let is_barred = sides.iter().any(|past| {
            past.travel
                .left
                .as_ref()
                .is_some_and(|(left, at)| *left == new && past.retried < Some(*at))
        });
        let is_raced = sides[1].travel.outside >= Some(looks.began - self.switches.stale_ready);
        if (is_held || is_barred || !self.was_asked_for(to, &new, looks)) && !is_raced {
            let why = format!("{} went live on {new}: held {is_held}, barred {is_barred}", to.name);
            self.fail(Invariant::UsersKeepTheirBranch, why);
        }
        self.coverage.add(Seen::SwapToBranch);
    }

    /// Our move to the branch that it runs, if that is harmful under traffic.
    pub(super) fn harmful_branch(&self, sandbox: &Sandbox, env: &Environment) -> Option<Change> {
        let entry = self.entry_of(&env.name);
        let is_harmful =
            self.branches.harm == Some(Quality::SickensUnderTraffic) && branch(env) == NEW_BRANCH;
        let shows = entry.watch > 0 && entry.is_served_by(env) && sandbox.eb().is_ill(env);
        let is_first = self.partner(sandbox, env).is_some_and(|other| branch(&other) != NEW_BRANCH);
        self.pasts[&env.id].travel.moved.filter(|_| is_harmful && shows && is_first)
    }

    /// Whether a move of one of an entry's sides may have met trouble, or been taken back.
    fn has_troubled_move(&self, sides: &[Environment]) -> bool {
        self.switches.refused_moves == RefusedMoves::All
            || self.branches.harm.is_some()
            || sides.iter().map(|side| (side, &self.pasts[&side.id])).any(|(side, past)| {
                let has_failed = self
                    .last_told_of(
                        self.entry_of(&side.name),
                        &["Rollout Failed", "Rollback Failed", "Rollout Unproven"],
                    )
                    .is_some();
                has_failed
                    || past.denied.is_some()
                    || past.travel.left.is_some()
                    || past.rolled_back.is_some()
            })
    }

    /// Whether a pair takes no release: its users lack the branch that is asked for, or its idle side is
    /// on another and may not or cannot follow.
    pub(super) fn is_between_branches(&self, sandbox: &Sandbox, entry: &Entry) -> bool {
        let (sides, Some(live)) = (entry.environments(sandbox), entry.serving(sandbox)) else {
            return false;
        };
        let is_apart = sides.iter().any(|side| branch(side) != branch(&live));
        let has_moved = sides.iter().any(|side| self.pasts[&side.id].travel.moved.is_some());
        let is_waiting =
            entry.hold.is_none() && entry.branch.is_some_and(|asked| asked != branch(&live));
        is_waiting
            || (is_apart && entry.branch.is_none())
            || ((is_apart || has_moved) && self.has_troubled_move(&sides))
    }

    /// Where nothing is in the way, users come to be on the branch that is asked for.
    pub(super) fn judge_branch_outcome(
        &mut self,
        sandbox: &Sandbox,
        entry: &Entry,
        env: &Environment,
    ) -> Result<(), String> {
        let Some(asked) = entry.branch else { return Ok(()) };
        if branch(env) == asked {
            if self.pasts[&env.id].travel.moved.is_some() {
                self.coverage.add(Seen::ConvergedOnBranch);
            }
            return Ok(());
        }
        // Any entry may stop the others, or be one that this one waits for.
        let is_clear = |it: &Entry| {
            let sides = it.environments(sandbox);
            let is_calm = |side: &Environment| {
                self.pasts[&side.id].disturbed.is_none() && self.pasts[&side.id].blamed.is_empty()
            };
            sides.len() == it.sides.len()
                && sides.iter().all(is_calm)
                && !self.has_troubled_move(&sides)
                && self.is_free(sandbox, it)
        };
        let has_version = entry.source == Source::None
            || self
                .requested_version(sandbox, entry)
                .is_some_and(|(label, _)| self.group_flows(sandbox, entry, &label));
        if has_version
            && self.settings_flow(sandbox, entry)
            && self.current().entries.iter().all(is_clear)
        {
            return Err(format!("{} is on {} in place of {asked}", entry.name, branch(env)));
        }
        Ok(())
    }
}
