//! Moves between platform branches in a history.

use beanpole::sandbox::{RefusedMoves, Status, Switches};
use fastrand::Rng;
use serde_json::json;

use super::{
    checker::Outside,
    features::Feature,
    history::History,
    requests::{Entry, NEW_BRANCH, OLD_BRANCH, Quality, Requests, is_live},
    scene,
};

const NEW_STACK: &str = "64bit Amazon Linux 2023 v4.9.0 running Python 3.14";

/// Decides what AWS leaves open about a move, from a stream of its own.
pub fn switches(seed: u64, rest: Switches) -> Switches {
    let mut rng = Rng::with_seed(seed ^ 0x6272_616e);
    Switches {
        refused_moves: if rng.u8(..6) == 0 { RefusedMoves::All } else { RefusedMoves::None },
        label_with_move_refused: rng.bool(),
        removal_with_move_refused: rng.bool(),
        move_logs_configuration: rng.bool(),
        move_takes_new_defaults: rng.bool(),
        failed_move_stays: rng.bool(),
        ..rest
    }
}

/// Makes sure that a scene has a pair, and mostly makes every entry one.
pub fn add_pair(rng: &mut Rng, requests: &mut Requests) {
    requests.moves = true;
    requests.entries.truncate(3);
    let certain = rng.usize(..requests.entries.len());
    for (at, entry) in requests.entries.iter_mut().enumerate() {
        if at == certain || rng.u8(..3) > 0 {
            entry.sides = scene::named_entry(rng, at, true, entry.source.clone()).sides;
            entry.overrides = false;
        }
    }
}

impl History {
    /// Asks one pair or all for the new branch. That may be harmful, or run only bundles yet to come.
    pub async fn move_branch(&mut self, bad: Quality) {
        self.note(Feature::Branch);
        self.clear_way().await;
        let pairs = self.places(Entry::is_pair);
        let movers = if self.rng.u8(..4) == 0 { Vec::from_iter(self.any_pair()) } else { pairs };
        let is_untried = self.checker.lock().branches.is_untried();
        let needs_bundle = is_untried && self.rng.u8(..3) == 0;
        if needs_bundle {
            let labels = Vec::from_iter(self.checker.lock().labels.keys().cloned());
            for label in &labels {
                self.sandbox.eb().on_branch(NEW_BRANCH, Some(label), bad.ending());
            }
            self.tell(format!("on the new branch, {labels:?} are {bad:?}"));
            self.checker.lock().branches.unfit.extend(labels.into_iter().map(|it| (it, bad)));
        } else if is_untried && self.rng.u8(..3) == 0 {
            let quality = if self.rng.bool() { bad } else { Quality::SickensUnderTraffic };
            self.sandbox.eb().on_branch(NEW_BRANCH, None, quality.ending());
            self.tell(format!("the new branch is {quality:?}"));
            self.checker.lock().branches.harm = Some(quality);
        }
        self.publish(|requests| {
            movers.iter().for_each(|at| requests.entries[*at].branch = Some(NEW_BRANCH))
        });
        if needs_bundle || self.rng.u8(..3) == 0 {
            self.upload(Quality::Good).await;
        }
        // Mostly the move is given time to get somewhere.
        for _ in 0..self.rng.u8(..6) {
            self.next_live(movers[0]).await;
        }
    }

    /// A pair's `branch` names the old one, or is dropped.
    pub fn call_move_off(&mut self) {
        let Some(at) = self.any_pair() else { return };
        let branch = self.rng.bool().then_some(OLD_BRANCH);
        self.publish(|requests| requests.entries[at].branch = branch);
    }

    /// Someone moves an idle side, and may swap to it. A change follows.
    pub async fn outside_move(&mut self) {
        let Some(at) = self.any_pair() else { return };
        let sides = self.requests.entries[at].environments(&self.sandbox);
        let Some(idle) = sides.iter().find(|env| !is_live(env) && env.status == Status::Ready)
        else {
            return;
        };
        let params = json!({ "EnvironmentName": idle.name, "SolutionStackName": NEW_STACK });
        if self.sandbox.eb().call("UpdateEnvironment", params).is_err() {
            return;
        }
        self.checker.lock().on_outside(&self.sandbox, &idle.name, Outside::Move);
        self.pass(120).await;
        if self.rng.bool() {
            self.swap_by_hand(at);
        }
        self.upload(Quality::Good).await;
    }
}
