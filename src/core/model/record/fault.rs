//! What keeps failing in an application, where no other record can tell of it.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::stored::Record;
use crate::model::{Kind, Notice, cleared, shorten};

/// How long an error that may pass goes on before it is told.
pub const LASTING: SignedDuration = SignedDuration::from_mins(5);

/// The most faults that are remembered of one application.
const MAX_FAULTS: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FaultRecord {
    /// By what each holds up.
    pub standing: BTreeMap<String, Fault>,
}

impl Record for FaultRecord {
    const KIND: &str = "FAULT";

    fn cleared_in(&self, later: &Self, _: &str) -> Vec<Notice> {
        let over =
            self.standing.iter().filter(|(subject, _)| !later.standing.contains_key(*subject));
        let notice = |(subject, fault): (&String, &Fault)| {
            Some(cleared(
                Self::kind(subject),
                &format!("{subject} is held up: {}", fault.told.as_ref()?),
            ))
        };
        over.filter_map(notice).collect()
    }
}

impl FaultRecord {
    pub const ID: &str = "faults";
    /// What a cleanup's fault is noted under. Any other is a reconcile's.
    pub const CLEANUP: &str = "its cleanup";

    /// The kind of event that tells of a subject's fault.
    pub fn kind(subject: &str) -> Kind {
        if subject == Self::CLEANUP { Kind::CleanupWarning } else { Kind::ChangeRefused }
    }

    /// Notes that `subject` has failed, and returns whether that is now to be told.
    pub fn note(&mut self, subject: &str, error: (&str, bool), now: Timestamp) -> bool {
        let mut fault = self.standing.remove(subject);
        let has_room = self.standing.len() < MAX_FAULTS;
        let is_news = has_room && Fault::note(&mut fault, error, now);
        self.standing.extend(fault.map(|fault| (subject.into(), fault)));
        is_news
    }
}

/// An error that has come at every try since some time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub since: Timestamp,
    /// The error, once it has been told.
    pub told: Option<String>,
}

impl Fault {
    /// Notes one more error, which `is_lasting` if it cannot pass by itself. Returns whether the fault
    /// is now to be told.
    pub fn note(slot: &mut Option<Self>, (text, is_lasting): (&str, bool), now: Timestamp) -> bool {
        let fault = slot.get_or_insert(Self { since: now, told: None });
        let is_news = fault.told.is_none() && (is_lasting || now >= fault.since + LASTING);
        fault.told = fault.told.take().or(is_news.then(|| shorten(text, 1000)));
        is_news
    }
}
