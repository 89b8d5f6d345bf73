//! Alerts: notices of a standing condition, which are published once while the condition lasts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Notice, sha256};

/// The stored names of the conditions that more than one file reports or clears.
pub mod topic {
    pub const LAUNCH: &str = "launch";
    /// The desired version is missing. The topics of its drift and repair begin with this too.
    pub const VERSION: &str = "version";
    pub const DRIFT: &str = "drift";
    /// A call to AWS keeps being refused.
    pub const ERROR: &str = "error";
    pub const PLANNED: &str = "planned";
}

/// A notice, and the identity of the condition that it tells of.
#[derive(Clone, Debug)]
pub struct Alert {
    pub notice: Notice,
    /// A digest of the message, which is all that ledger format 1 holds.
    wording: String,
    /// A digest of the facts, which stays the same when the message is reworded.
    facts: String,
}

impl Alert {
    /// `facts` is whatever the message tells besides the notice's label and key. It is hashed as
    /// JSON, so it must have a stable form, and hold no secret and none of our own words.
    pub fn new(notice: Notice, facts: impl Serialize) -> Self {
        let facts = serde_json::json!([notice.event, notice.label, notice.key, facts]);
        Self { wording: short(&notice.message), facts: short(&facts.to_string()), notice }
    }

    /// Makes any change of its facts news. It is for a message that keeps some of them secret, and so
    /// reads the same when they change.
    pub fn by_facts_alone(self) -> Self {
        Self { wording: self.facts.clone(), ..self }
    }
}

fn short(text: &str) -> String {
    sha256(text)[..16].into()
}

/// The alerts that have been published and still stand: `WORDING:FACTS` for each topic.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Reported(BTreeMap<String, String>);

impl Reported {
    /// Notes what now holds for `topic`. It is news, and is returned, unless it has the facts or
    /// the wording of what held before.
    pub fn news(&mut self, topic: &str, alert: Option<Alert>) -> Option<Notice> {
        let before = self.0.remove(topic).unwrap_or_default();
        let Alert { notice, wording, facts } = alert?;
        self.0.insert(topic.into(), format!("{wording}:{facts}"));
        before.split(':').all(|known| known != wording && known != facts).then_some(notice)
    }

    pub fn has(&self, topic: &str) -> bool {
        self.0.contains_key(topic)
    }

    pub fn forget(&mut self, stale: impl Fn(&str) -> bool) {
        self.0.retain(|topic, _| !stale(topic));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Kind;

    fn alert(message: &str, facts: u8) -> Option<Alert> {
        Some(Alert::new(Notice::new(Kind::DriftDetected, message), facts))
    }

    #[test]
    fn an_alert_is_news_only_when_its_condition_is() {
        let mut current = Reported::default();
        current.news("t", alert("old words", 1));
        let format_1 = Reported([("t".into(), short("old words"))].into());
        let secretive = |facts| alert("old words", facts).map(Alert::by_facts_alone);
        for (situation, reported, alert, is_news) in [
            ("nothing stood", &Reported::default(), alert("old words", 1), true),
            ("the same again", &current, alert("old words", 1), false),
            ("reworded", &current, alert("new words", 1), false),
            ("the same secret facts", &current, secretive(1), false),
            ("other secret facts", &current, secretive(2), true),
            ("other facts", &current, alert("new words", 2), true),
            ("stored in format 1", &format_1, alert("old words", 1), false),
            ("changed during the upgrade", &format_1, alert("new words", 2), true),
        ] {
            assert_eq!(reported.clone().news("t", alert).is_some(), is_news, "{situation}");
        }
    }
}
