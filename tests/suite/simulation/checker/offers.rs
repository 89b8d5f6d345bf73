//! An offer vouches only for what has run well, and cleanup keeps the bundles that it names.

use std::time::{Duration, SystemTime};

use beanpole::sandbox::{Call, Sandbox};
use serde::Deserialize;

use super::{Checker, Invariant, Looks, parse_time, stops::Part};
use crate::simulation::{
    coverage::Seen,
    requests::{Entry, File, RENAMED},
};

pub(super) const SHARED: &str = ".beanpole/shared/shop/";

/// An offer that is older than this proves nothing.
pub(super) const SILENCE: Duration = Duration::from_secs(45 * 60);

/// An offer, as its published format has it.
#[derive(Clone, Deserialize)]
pub(super) struct Offer {
    entry: String,
    written: String,
    pub versions: Vec<Offered>,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Offered {
    pub label: String,
    pub sha256: String,
    pub key: Option<String>,
    #[serde(default)]
    longest_seconds: u64,
    pub state: String,
}

impl Offer {
    pub fn read(sandbox: &Sandbox, key: &str) -> Option<Self> {
        serde_json::from_slice(&sandbox.object(&sandbox.bucket(), key)?.body).ok()
    }

    pub fn is_silent(&self, now: SystemTime) -> bool {
        parse_time(&self.written) + SILENCE < now
    }

    pub fn names(&self, key: &str) -> bool {
        self.versions.iter().any(|it| it.key.as_deref() == Some(key))
    }

    pub fn summary(&self) -> String {
        let line = |it: &Offered| {
            let key = if it.key.is_some() { "" } else { ", no key" };
            format!("{} {} {}s{key}", it.label, it.state, it.longest_seconds)
        };
        Vec::from_iter(self.versions.iter().map(line)).join("; ")
    }
}

impl Offered {
    pub fn is_well(&self) -> bool {
        self.state == "well"
    }

    pub fn is_withdrawn(&self) -> bool {
        ["failed", "rolled-back", "rejected"].contains(&&*self.state)
    }

    pub fn longest(&self) -> Duration {
        Duration::from_secs(self.longest_seconds)
    }
}

impl Checker {
    /// Judges an offer that one of the history's own entries has just published.
    pub(super) fn on_offer(&mut self, sandbox: &Sandbox, call: &Call, looks: Looks) {
        let key = call.param("Key").unwrap();
        let Some(offer) = Offer::read(sandbox, key) else {
            if call.operation != "DeleteObject" {
                self.fail(Invariant::OffersAreTrue, format!("{key} is no offer"));
            }
            return self.offers.retain(|(_, it, _)| it != key);
        };
        self.tell(call.time, format!("{} offers {}", offer.entry, offer.summary()));
        let entry = self.entry_named(offer.entry.trim_end_matches(RENAMED)).unwrap().clone();
        if !entry.shares {
            self.fail(Invariant::OnlyWhatIsManaged, format!("{} does not share", entry.name));
        }
        for version in offer.versions.iter().filter(|it| it.is_well()) {
            match self.flaw_in_offer(sandbox, &entry, version, looks) {
                None => self.coverage.add(Seen::Offer),
                Some(flaw) => {
                    let why = format!("{} vouches for {}, {flaw}", entry.name, version.label);
                    self.fail(Invariant::OffersAreTrue, why);
                }
            }
        }
        self.offers.push((call.time, key.into(), offer));
    }

    fn flaw_in_offer(
        &self,
        sandbox: &Sandbox,
        entry: &Entry,
        version: &Offered,
        looks: Looks,
    ) -> Option<String> {
        let label = &version.label;
        let served = self.longest_service(entry, label, sandbox.now());
        let bytes = version.key.as_ref().map(|key| sandbox.object(&sandbox.bucket(), key));
        let has_other_bytes = bytes.is_some_and(|object| {
            object.map(|it| it.body).as_ref()
                != self.labels[label].upload.as_ref().map(|it| &it.bytes)
        });
        let part = Part::Version(label.clone());
        let is_rolled_back =
            self.standing(&part, looks).any(|bar| bar.entry == entry.name && bar.is_by_hand);
        let flaws = [
            (served.is_none_or(|it| it + SLACK < version.longest()), "which it never ran so long"),
            (has_other_bytes, "whose bundle is not at that key"),
            (self.is_unchecked(sandbox, entry, label), "which has yet to pass its checks"),
            (self.lacks_group(entry, label), "which its group lacks"),
            (self.rejections.get(label).is_some_and(|at| *at < looks.began), "which is rejected"),
            (is_rolled_back, "which it has rolled back"),
        ];
        flaws.into_iter().find_map(|(is_flawed, flaw)| is_flawed.then(|| flaw.into()))
    }

    /// The time from when an entry's users first had a version to when they last did.
    fn longest_service(&self, entry: &Entry, label: &str, now: SystemTime) -> Option<Duration> {
        let service = self.service.get(entry.name)?;
        let first = service.iter().find(|(_, it)| it == label)?.0;
        let last = service.iter().rposition(|(_, it)| it == label)?;
        service.get(last + 1).map_or(now, |(at, _)| *at).duration_since(first).ok()
    }

    /// Judges the deletion of a bundle, by the offers that cleanup can have read.
    pub(super) fn judge_offered_bundle(&mut self, key: &str, looks: Looks) {
        let is_kept = |entry: &Entry| {
            let own = format!("{SHARED}{}.v1.json", entry.key());
            let offers = Vec::from_iter(self.offers.iter().filter(|(_, it, _)| *it == own));
            let first = offers.iter().rposition(|(at, ..)| *at < looks.began);
            let is_shared = self.requests_since(looks.began).all(|(_, requests)| {
                let then = requests.entry_of(entry.sides[0]).unwrap();
                requests.names(then) && then.renamed == entry.renamed
            });
            is_shared && first.is_some_and(|at| offers[at..].iter().all(|it| it.2.names(key)))
        };
        if self.current().entries.iter().any(is_kept) {
            self.fail(Invariant::NeededStays, format!("{key} is offered"));
        }
    }

    /// An entry that shares has an offer that is not silent.
    pub(super) fn judge_offer_outcome(&mut self, sandbox: &Sandbox, entry: &Entry) {
        let is_there = entry.serving(sandbox).is_some_and(|env| super::outcome::is_ready(&env));
        if !entry.shares || !is_there || self.current().manifest != File::Valid {
            return;
        }
        let offer = Offer::read(sandbox, &format!("{SHARED}{}.v1.json", entry.key()));
        if offer.is_none_or(|it| it.is_silent(sandbox.now())) {
            self.fail(Invariant::Converges, format!("{} has no offer, or an old one", entry.name));
        }
    }
}

/// The most that the checker's look at an environment can trail the change that it finds.
const SLACK: Duration = Duration::from_secs(60);
