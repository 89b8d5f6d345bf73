//! Alerts: notices of a standing condition, which are published once while the condition lasts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Kind, Notice, sha256, shorten};

/// The stored names of the conditions that more than one file reports or clears.
pub mod topic {
    pub const LAUNCH: &str = "launch";
    /// The desired version is missing. The topics of its drift and repair begin with this too.
    pub const VERSION: &str = "version";
    pub const VERSION_DRIFT: &str = "version drift";
    pub const VERSION_REPAIR: &str = "version repair";
    pub const DRIFT: &str = "drift";
    /// A call to AWS keeps being refused.
    pub const ERROR: &str = "error";
    pub const PLANNED: &str = "planned";
    /// A rollout or a rollback has failed, and nothing has recovered from that yet.
    pub const FAILURE: &str = "failure";
    /// A change was refused once, and the entry has not had all that is desired since.
    pub const REFUSAL: &str = "refusal";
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

/// The alerts that have been published and still stand, by topic.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Reported(BTreeMap<String, Said>);

/// One standing alert. Its digests are `WORDING:FACTS`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Said {
    /// Nobody is waiting to hear of its end.
    Quiet(String),
    Open {
        digests: String,
        event: Kind,
        message: String,
        key: Option<String>,
    },
}

/// How much of an alert's message is repeated when it ends.
const QUOTED: usize = 200;

impl Said {
    fn new(digests: String, notice: &Notice) -> Self {
        if !notice.needs_attention() {
            return Self::Quiet(digests);
        }
        let message = shorten(&notice.message, QUOTED);
        Self::Open { digests, event: notice.event, message, key: notice.key.clone() }
    }

    fn has(&self, digest: &str) -> bool {
        let (Self::Quiet(digests) | Self::Open { digests, .. }) = self;
        digests.split(':').any(|known| known == digest)
    }
}

/// The notice that an alert of this kind is over.
pub fn cleared(event: Kind, message: &str) -> Notice {
    let said = shorten(message, QUOTED);
    Notice::new(Kind::AlertCleared, format!("{} no longer stands. It said: {said}", event.name()))
}

impl Reported {
    /// Notes what now holds for `topic`. It is news, and is returned, unless it has the facts or
    /// the wording of what held before.
    pub fn news(&mut self, topic: &str, alert: Option<Alert>) -> Option<Notice> {
        let before = self.0.remove(topic);
        let Alert { notice, wording, facts } = alert?;
        self.0.insert(topic.into(), Said::new(format!("{wording}:{facts}"), &notice));
        (!before.is_some_and(|it| it.has(&wording) || it.has(&facts))).then_some(notice)
    }

    /// Notes a notice that is published anyway, so that its end is told too.
    pub fn raise(&mut self, topic: &str, notice: &Notice) {
        self.0.insert(topic.into(), Said::new(String::new(), notice));
    }

    /// Notes that another event tells of an alert's end. Returns whether anyone was waiting for that.
    pub fn answer(&mut self, topic: &str) -> bool {
        let open = self.0.get_mut(topic).filter(|said| matches!(said, Said::Open { .. }));
        open.map(|said| *said = Said::Quiet(String::new())).is_some()
    }

    /// Takes over another record's alert of this topic.
    pub fn inherit(&mut self, other: &Self, topic: &str) {
        self.0.extend(other.0.get(topic).map(|said| (topic.into(), said.clone())));
    }

    pub fn has(&self, topic: &str) -> bool {
        self.0.contains_key(topic)
    }

    pub fn forget(&mut self, stale: impl Fn(&str) -> bool) {
        self.0.retain(|topic, _| !stale(topic));
    }

    /// A notice for each alert that a person has heard of, and that `later` no longer has.
    pub fn cleared_in(&self, later: &Self) -> impl Iterator<Item = Notice> {
        self.0.iter().filter(|(topic, _)| !later.has(topic)).filter_map(|(_, said)| match said {
            Said::Open { event, message, key, .. } => {
                Some(Notice { key: key.clone(), ..cleared(*event, message) })
            }
            Said::Quiet(_) => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn alert(message: &str, facts: u8) -> Option<Alert> {
        Some(Alert::new(Notice::new(Kind::DriftDetected, message), facts))
    }

    #[test]
    fn an_alert_is_news_only_when_its_condition_is() {
        let mut current = Reported::default();
        current.news("t", alert("old words", 1));
        let format_1 = Reported([("t".into(), Said::Quiet(short("old words")))].into());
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
