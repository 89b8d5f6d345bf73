//! Whoever answers checks in a history: mostly with a pass, and at times badly, late or never.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use beanpole::{
    plan::command::OperatorCommand,
    sandbox::{Call, Outcome, Sandbox},
};
use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    checker::{Answer, Shared},
    history::History,
    requests::Quality,
};

/// How the tester treats the requests that it hears of from now on.
#[derive(Clone, Copy, PartialEq)]
pub enum Mood {
    Erratic,
    Passing,
    Failing,
    Away,
}

#[derive(Clone)]
pub struct Tester(Arc<Mutex<State>>);

struct State {
    dice: Rng,
    mood: Mood,
    /// For the folder of each check of each entry, the keys of its requests so far.
    heard: BTreeMap<String, Vec<String>>,
}

impl Tester {
    pub fn new(seed: u64) -> Self {
        let dice = Rng::with_seed(seed);
        Self(Arc::new(Mutex::new(State { dice, mood: Mood::Erratic, heard: BTreeMap::new() })))
    }

    pub fn set_mood(&self, mood: Mood) {
        self.0.lock().unwrap().mood = mood;
    }

    /// Begins to answer each request that a call has put on the bus.
    pub fn on_call(&self, sandbox: &Sandbox, checker: &Shared, call: &Call) {
        if call.operation != "PutEvents" || call.outcome != Outcome::Ok {
            return;
        }
        let events = call.params["Entries"].as_array().into_iter().flatten();
        for event in events.filter(|it| it["DetailType"] == "Check Requested") {
            let detail: Value = serde_json::from_str(event["Detail"].as_str().unwrap()).unwrap();
            let timeout = checker.lock().current().check_timeout;
            let script = self.0.lock().unwrap().script(detail["key"].as_str().unwrap(), timeout);
            tokio::spawn(write(sandbox.clone(), checker.clone(), script));
        }
    }
}

/// Answers to write, each after a pause of so many seconds, and under a key.
type Script = Vec<(u64, String, Answer)>;

impl State {
    fn script(&mut self, key: &str, timeout: u64) -> Script {
        let folder = key.rsplit_once('/').unwrap().0;
        let heard = self.heard.entry(folder.into()).or_default();
        if heard.iter().any(|it| it == key) {
            return Vec::new();
        }
        let stale = heard.last().cloned();
        heard.push(key.into());
        let soon = self.dice.u64(1..60);
        let own = |seconds, answer| (seconds, key.to_owned(), answer);
        match (self.mood, self.dice.u8(..32)) {
            (Mood::Away, _) | (Mood::Erratic, 0) => Vec::new(),
            (Mood::Failing, _) | (Mood::Erratic, 1 | 2) => vec![own(soon, Answer::Fail)],
            (Mood::Erratic, 3) => vec![own(soon, Answer::Fail), own(1, Answer::Pass)],
            (Mood::Erratic, 4) => vec![own(soon, Answer::Pass), own(1, Answer::Fail)],
            (Mood::Erratic, 5) => vec![own(1, Answer::Rubbish), own(100, Answer::Pass)],
            (Mood::Erratic, 6) => vec![own(timeout + 3, Answer::Pass)],
            (Mood::Erratic, 7..11) => {
                let stale = stale.map(|key| (1, key, Answer::Pass));
                stale.into_iter().chain([own(200, Answer::Pass)]).collect()
            }
            _ => vec![own(soon, Answer::Pass)],
        }
    }
}

async fn write(sandbox: Sandbox, checker: Shared, script: Script) {
    for (seconds, key, answer) in script {
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        let body = match answer {
            Answer::Pass => json!({ "result": "pass" }),
            Answer::Fail => json!({ "result": "fail", "reason": "The basket is empty" }),
            Answer::Rubbish => json!({ "result": "passable" }),
        };
        sandbox.put_object(&key, body.to_string());
        checker.lock().on_answer(&sandbox, &key, answer);
    }
}

impl History {
    /// Makes a good change in this mood, and waits a while for a request. Returns whose it is.
    async fn until_request(&mut self, mood: Mood) -> Option<usize> {
        self.clear_way().await;
        let began = self.sandbox.now();
        self.tester.set_mood(mood);
        if self.rng.u8(..3) == 0 {
            self.edit_template(Quality::Good);
        } else {
            self.upload(Quality::Good).await;
        }
        let mut asked = None;
        for _ in 0..60 {
            self.pass(10).await;
            asked = self.checker.lock().asked_since(began);
            if asked.is_some() {
                break;
            }
        }
        self.tester.set_mood(Mood::Erratic);
        self.requests.entries.iter().position(|entry| Some(entry.name) == asked)
    }

    /// A healthy change fails its check, and at times an operator has it tried again.
    pub async fn fail_check(&mut self) {
        let Some(at) = self.until_request(Mood::Failing).await else { return };
        self.pass(240).await;
        if self.rng.bool() {
            self.order(at, OperatorCommand::Retry).await;
        }
    }

    /// A request goes unanswered, and is overtaken by a newer upload or by a rollback, or times out.
    pub async fn leave_check_open(&mut self) {
        let Some(at) = self.until_request(Mood::Away).await else { return };
        match self.rng.u8(..4) {
            0 => self.upload(Quality::Good).await,
            1 => self.pass(self.requests.check_timeout + 100).await,
            _ => {
                let began = self.sandbox.now();
                self.tester.set_mood(Mood::Away);
                if self.order(at, OperatorCommand::Rollback).await {
                    self.pass(4 * 60).await;
                    let entry = &self.requests.entries[at];
                    self.checker.lock().judge_rollback_past_check(&self.sandbox, entry, began);
                }
                self.tester.set_mood(Mood::Erratic);
            }
        }
    }
}
