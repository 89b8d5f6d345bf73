//! A version comes from another stack only on that stack's word, and with the bytes that it ran.

use std::time::{Duration, SystemTime};

use beanpole::sandbox::{Environment, Sandbox};

use super::{
    Bundle, Checker, Invariant, Looks, RESYNC,
    events::Told,
    offers::{Offer, Offered},
};
use crate::simulation::{
    coverage::Seen,
    requests::{Entry, Requests, Source},
};

/// The longest that an entry further down may take to hear of a withdrawal: some ticks, for faults.
const HEARSAY: Duration = Duration::from_secs(5 * 60);

impl Checker {
    /// Whether the source has run these very bytes well for the soak.
    pub(super) fn has_soaked_upstream(&self, label: &str) -> bool {
        let build = self.labels[label].upload.as_ref().and_then(|it| self.upstream.build(it));
        build.is_some_and(|it| it.longest + Duration::from_secs(1) >= self.current().import_soak)
    }

    fn vouches(&self, offer: &Offer, bundle: &Bundle) -> bool {
        let words = self.upstream.words(offer, bundle);
        words.iter().any(|it| it.is_well() && it.longest() >= self.current().import_soak)
    }

    fn withdraws(&self, offer: &Offer, bundle: &Bundle) -> bool {
        let words = self.upstream.words(offer, bundle);
        !words.is_empty() && words.into_iter().all(Offered::is_withdrawn)
    }

    /// Judges a version that is on its way to an entry's users, if only an import asks for it.
    pub(super) fn judge_import(&mut self, env: &Environment, label: &str, looks: Looks) {
        let imports = self.requests_since(looks.began).all(|(_, requests)| {
            let entry = requests.entry_of(&env.name).unwrap();
            entry.source == Source::Import && entry.hold.is_none()
        });
        let Some(bundle) = self.labels[label].upload.as_ref().filter(|_| imports) else { return };
        let mut offers = self.upstream.offers_since(looks.began).flatten();
        if offers.any(|offer| self.vouches(offer, bundle) && !offer.is_silent(looks.began)) {
            return self.coverage.add(Seen::PromotionFromStack);
        }
        drop(offers);
        let why = format!("{} took {label}, for which no offer vouched just then", env.name);
        self.fail(Invariant::SourceVouches, why);
    }

    /// Whether the source has withdrawn a version that an entry has from it, and that has been known.
    pub(super) fn is_withdrawn_upstream(&self, entry: &Entry, label: &str, looks: Looks) -> bool {
        let since = looks.began - HEARSAY;
        let imports = self.requests_since(self.first_managed()).all(|(_, requests)| {
            let then = requests.entry_of(entry.sides[0]).unwrap();
            then.source == Source::Import
                && then.hold.is_none()
                && requests.steering(entry.sides[0]).is_some()
        });
        let Some(bundle) = self.labels[label].upload.as_ref() else { return false };
        let mut offers = self.upstream.offers_since(since);
        imports
            && self.skipped < Some(since)
            && offers.all(|offer| offer.is_some_and(|it| self.withdraws(it, bundle)))
    }

    /// Judges `Version Withdrawn`, which is true, and is told once for each withdrawal.
    pub(super) fn on_withdrawal(&mut self, told: &Told) {
        let bundle = told.label.as_ref().and_then(|it| self.labels.get(it)?.upload.as_ref());
        let says = |offer: &Offer| {
            bundle
                .is_some_and(|it| self.upstream.words(offer, it).iter().any(|it| it.is_withdrawn()))
        };
        let offers = self.upstream.offers.iter().filter_map(|(_, offer)| offer.as_ref());
        let mut said = Vec::from_iter(offers.map(says));
        said.dedup();
        let withdrawals = said.into_iter().filter(|it| *it).count();
        let is_same =
            |it: &&Told| (&it.name, &it.event, &it.label) == (&told.name, &told.event, &told.label);
        let before = self.events.iter().rfind(is_same).map(|it| it.time);
        let entry = self.entry_named(&told.name).unwrap();
        let is_anew = before.is_none_or(|at| {
            let is_edited = |(_, it): (usize, &Requests)| {
                let then = it.entry_of(entry.sides[0]).unwrap();
                then.rule != entry.rule
            };
            withdrawals > 1
                || self.requests_since(at).any(is_edited)
                || self.service[entry.name].last().is_some_and(|(since, _)| *since > at)
        });
        if withdrawals > 0 && is_anew {
            return self.coverage.add(Seen::WithdrawalTold);
        }
        let why = format!("{}: {:?} was withdrawn {withdrawals} times", told.name, told.label);
        self.fail(Invariant::WithdrawalIsTold, why);
    }

    /// A follower has been told of a source that it cannot read, and of a withdrawn version that it runs.
    pub(super) fn judge_import_outcome(&mut self, sandbox: &Sandbox, entry: &Entry) {
        let Some(env) = entry.serving(sandbox).filter(super::outcome::is_ready) else { return };
        if entry.source != Source::Import {
            return;
        }
        let Some(offer) = self.heard_offer(sandbox) else {
            if self.last_told_of(entry, &["Change Refused"]).is_some() {
                return self.coverage.add(Seen::LostSourceTold);
            }
            // Only a look finds that a source has fallen silent.
            let is_recent = self
                .upstream
                .offers
                .last()
                .and_then(|(_, it)| it.as_ref())
                .is_some_and(|offer| !offer.is_silent(sandbox.now() - RESYNC));
            if !entry.is_held() && !is_recent {
                let why = format!("nobody heard that {} has lost its source", entry.name);
                self.fail(Invariant::WithdrawalIsTold, why);
            }
            return;
        };
        let bundle = env.label.as_ref().and_then(|it| self.labels[it].upload.as_ref());
        let is_told = |told: &Told| {
            told.event == "Version Withdrawn"
                && told.label == env.label
                && (told.name == entry.name || entry.has(&told.name))
        };
        let is_imported = env.label.as_ref().is_some_and(|it| self.labels[it].is_imported);
        if is_imported
            && bundle.is_some_and(|it| self.withdraws(offer, it))
            && !self.events.iter().any(is_told)
        {
            let why = format!("{} runs {:?}, and nobody heard of its end", entry.name, env.label);
            self.fail(Invariant::WithdrawalIsTold, why);
        }
    }

    /// The source's offer, unless it is silent or cannot be read.
    fn heard_offer(&self, sandbox: &Sandbox) -> Option<&Offer> {
        self.upstream.offers.last()?.1.as_ref().filter(|it| !it.is_silent(sandbox.now()))
    }

    /// The newest upload of either stack, if the source vouches for it, and when it was uploaded.
    pub(super) fn offered_version(&self, sandbox: &Sandbox) -> Option<(&Bundle, SystemTime)> {
        let (at, bundle) = self.upstream.uploads.last()?;
        let is_due = self.vouches(self.heard_offer(sandbox)?, bundle)
            && self.is_newest(bundle)
            && !self.upstream.build(bundle)?.is_tampered;
        is_due.then_some((bundle, *at))
    }

    /// The version that the source vouches for has been registered here.
    pub(super) fn judge_copy(&self, sandbox: &Sandbox) -> Result<(), String> {
        let Some((bundle, _)) = self.offered_version(sandbox) else { return Ok(()) };
        let is_here = self.labels.values().any(|known| known.upload.as_ref() == Some(bundle));
        if is_here || self.is_rejected(&bundle.name) {
            return Ok(());
        }
        Err(format!("{} was never imported", bundle.name))
    }

    /// Whether each upload of any other bundle, to either stack, came before each of this one.
    pub(super) fn is_newest(&self, bundle: &Bundle) -> bool {
        let uploads = || self.uploads.iter().chain(&self.upstream.uploads);
        let first = uploads().filter(|(_, it)| it == bundle).map(|(at, _)| at).min();
        uploads().all(|(at, it)| it == bundle || Some(at) < first)
    }

    /// When a version's bytes were first uploaded, to either stack.
    pub(super) fn first_uploaded(&self, label: &str) -> Option<SystemTime> {
        let bundle = self.labels.get(label)?.upload.as_ref()?;
        let uploads = self.uploads.iter().chain(&self.upstream.uploads);
        uploads.filter(|(_, it)| it == bundle).map(|(at, _)| *at).min()
    }

    /// The name of the last upload to either stack.
    pub fn newest_name(&self) -> String {
        let uploads = self.uploads.iter().chain(&self.upstream.uploads);
        uploads.max_by_key(|(at, _)| *at).unwrap().1.name.clone()
    }
}
