//! What beanpole has told people, as `beanpole history` shows it.

use std::time::SystemTime;

use beanpole::sandbox::{Call, Sandbox};
use serde_json::Value;

use super::{Checker, Looks, checks::Question, parse_time};
use crate::simulation::requests::{Entry, RENAMED};

/// One event in the history of an environment or a pair.
pub(super) struct Told {
    pub time: SystemTime,
    /// The environment, or the first name of the pair.
    pub name: String,
    pub event: String,
    pub change: Option<String>,
    pub label: Option<String>,
    pub release: Option<u32>,
    pub is_resolved: bool,
}

impl Told {
    /// Whether it tells that this version has failed on an entry, or on either of its sides.
    pub fn is_failure_of(&self, label: &str, entry: &Entry) -> bool {
        self.event == "Rollout Failed"
            && self.label.as_deref() == Some(label)
            && (self.name == entry.name || entry.has(&self.name))
    }
}

/// The items that a transaction puts.
pub(super) fn items(call: &Call) -> impl Iterator<Item = &Value> {
    call.params["TransactItems"].as_array().into_iter().flatten().map(|it| &it["Put"]["Item"])
}

impl Checker {
    /// Notes the events in a transaction that has been committed.
    pub(super) fn note_events(&mut self, sandbox: &Sandbox, call: &Call, looks: Looks) {
        for item in items(call) {
            let key = item["pk"]["S"].as_str().unwrap_or_default();
            let Some(name) = key.strip_prefix("HISTORY#shop/") else { continue };
            let text = |field: &str| item["data"]["M"][field]["S"].as_str().map(String::from);
            // A transaction that is sent again after a lost reply succeeds again.
            if !self.event_ids.insert((key.into(), text("id").unwrap())) {
                continue;
            }
            let told = Told {
                time: parse_time(&text("time").unwrap()),
                name: name.trim_end_matches(RENAMED).into(),
                event: text("event").unwrap(),
                change: text("change"),
                label: text("label"),
                release: item["data"]["M"]["release"]["N"].as_str().map(|it| it.parse().unwrap()),
                is_resolved: text("urgency").as_deref() == Some("resolved"),
            };
            let message = text("message").unwrap_or_default();
            self.tell(call.time, format!("{name}: {}: {message}", told.event));
            if told.event == "Rollout Failed" {
                self.on_failure(sandbox, &told);
            } else if told.event == "Check Requested" {
                let [check, key, deadline] =
                    ["check", "key", "deadline"].map(|it| text(it).unwrap());
                let question = Question { check, key, deadline: parse_time(&deadline) };
                self.on_request(sandbox, &told, question);
            } else if told.event == "Version Withdrawn" && self.entry_named(&told.name).is_some() {
                self.on_withdrawal(&told);
            } else if told.event.ends_with("Succeeded") {
                self.on_success(sandbox, &told);
                if told.is_resolved {
                    self.on_recovery(&told);
                }
            }
            if told.event == "Rollout Succeeded" && told.change.as_deref() == Some("version") {
                self.judge_quiet(sandbox, &told, looks);
            }
            if let Some(number) = told.release.filter(|_| told.event.ends_with("Succeeded")) {
                self.on_release(sandbox, &told, number);
            }
            self.events.push(told);
        }
    }

    /// When a history last told of one of these events, about this kind of change or any.
    pub(super) fn last_told(
        &self,
        name: &str,
        events: &[&str],
        change: Option<&str>,
    ) -> Option<SystemTime> {
        self.told(name, events, change).max()
    }

    /// When the history of an entry, or of either side, last told of one of these events.
    pub(super) fn last_told_of(&self, entry: &Entry, events: &[&str]) -> Option<SystemTime> {
        entry
            .sides
            .iter()
            .chain([&entry.name])
            .filter_map(|it| self.last_told(it, events, None))
            .max()
    }

    /// The entry that a history of this name belongs to.
    pub(super) fn entry_named(&self, name: &str) -> Option<&Entry> {
        self.current().entries.iter().find(|entry| entry.name == name || entry.has(name))
    }

    /// Each time that it did.
    pub(super) fn told(
        &self,
        name: &str,
        events: &[&str],
        change: Option<&str>,
    ) -> impl Iterator<Item = SystemTime> {
        let fits = move |it: &&Told| {
            it.name == name
                && events.contains(&&*it.event)
                && (change.is_none() || it.change.as_deref() == change)
        };
        self.events.iter().filter(fits).map(|it| it.time)
    }

    /// The version that the last command for an entry was said to ask for.
    pub fn last_requested_label(&self, entry: &str) -> Option<String> {
        let is_command = |it: &&Told| it.name == entry && it.event == "Change Requested";
        self.events.iter().rfind(is_command)?.label.clone()
    }
}
