//! What has happened in the stack that a history promotes from, and what it may say of that.

use std::time::{Duration, SystemTime};

use beanpole::sandbox::{Call, Health, Outcome, Sandbox, Service, Status};

use super::{
    Bundle, Checker, Invariant,
    offers::{Offer, Offered, SHARED},
};
use crate::simulation::{
    coverage::Seen,
    requests::{Quality, SOURCE},
};

#[derive(Default)]
pub struct Upstream {
    /// Oldest first.
    pub(super) uploads: Vec<(SystemTime, Bundle)>,
    builds: Vec<Build>,
    /// The label that it runs well, and since when.
    stretch: Option<(String, SystemTime)>,
    /// Each offer that it has had, from when on. `None` is one that its followers cannot read.
    pub(super) offers: Vec<(SystemTime, Option<Offer>)>,
    /// The offer that is in its bucket, and since when.
    published: Option<(SystemTime, Offer)>,
    /// Whether its bucket's policy keeps its followers out.
    pub is_denied: bool,
}

/// One bundle's past there.
pub(super) struct Build {
    bundle: Bundle,
    quality: Quality,
    labels: Vec<String>,
    /// The digest that the offers give it.
    sha256: Option<String>,
    /// The longest that it has run there unharmed.
    pub longest: Duration,
    rejected: Option<SystemTime>,
    pub is_tampered: bool,
}

impl Upstream {
    pub(super) fn build(&self, bundle: &Bundle) -> Option<&Build> {
        self.builds.iter().find(|it| it.bundle == *bundle)
    }

    pub(super) fn rejections(&self) -> impl Iterator<Item = SystemTime> {
        self.builds.iter().filter_map(|it| it.rejected)
    }

    fn labelled(&mut self, label: &str) -> Option<&mut Build> {
        self.builds.iter_mut().find(|it| it.labels.iter().any(|it| it == label))
    }

    /// What an offer says of a bundle, under each label that it has had.
    pub(super) fn words<'a>(&self, offer: &'a Offer, bundle: &Bundle) -> Vec<&'a Offered> {
        let digest = self.build(bundle).and_then(|it| it.sha256.as_ref());
        offer.versions.iter().filter(|it| Some(&it.sha256) == digest).collect()
    }

    /// The offers that its followers could have read at some moment from this time on.
    pub(super) fn offers_since(&self, time: SystemTime) -> impl Iterator<Item = Option<&Offer>> {
        let first = self.offers.iter().rposition(|(at, _)| *at < time).unwrap_or(0);
        self.offers[first..].iter().map(|(_, offer)| offer.as_ref())
    }

    /// Whether an offer has ever said of a bundle that it is not well.
    pub(super) fn has_doubted(&self, bundle: Option<&Bundle>) -> bool {
        let offers = self.offers.iter().filter_map(|(_, offer)| offer.as_ref());
        let mut words = offers.flat_map(|offer| bundle.map(|it| self.words(offer, it))).flatten();
        words.any(|it| !it.is_well())
    }

    fn look(&mut self, source: &Sandbox) {
        let (env, now) = (source.eb().environment(SOURCE).unwrap(), source.now());
        let label = env.label.clone().unwrap();
        if env.status == Status::Ready && env.health == Health::Red {
            self.stretch = None;
            return;
        }
        let since = match &self.stretch {
            Some((running, since)) if *running == label => *since,
            _ => env.updated,
        };
        if let Some(build) = self.labelled(&label) {
            build.longest = build.longest.max(now.duration_since(since).unwrap());
        }
        self.stretch = Some((label, since));
    }
}

impl Checker {
    pub fn on_source_upload(&mut self, now: SystemTime, bundle: Bundle, quality: Quality) {
        let here = bundle.quality;
        self.tell(now, format!("{} goes to the source: {quality:?}, here {here:?}", bundle.name));
        self.upstream.uploads.push((now, bundle.clone()));
        if self.upstream.build(&bundle).is_none() {
            self.upstream.builds.push(Build {
                bundle,
                quality,
                labels: Vec::new(),
                sha256: None,
                longest: Duration::ZERO,
                rejected: None,
                is_tampered: false,
            });
        }
    }

    pub fn on_source_rejection(&mut self, now: SystemTime, label: &str) {
        self.tell(now, format!("the source's operator rejects {label}"));
        self.upstream.labelled(label).unwrap().rejected.get_or_insert(now);
    }

    pub fn on_tampering(&mut self, now: SystemTime, bundle: Bundle) {
        self.tell(now, format!("the source's bundle of {} gets other bytes", bundle.name));
        self.coverage.add(Seen::TamperedBundle);
        self.upstream.builds.iter_mut().find(|it| it.bundle == bundle).unwrap().is_tampered = true;
    }

    /// Whether the source's offer meets the soak of its followers for a bundle.
    pub fn is_vouched_for(&self, bundle: &Bundle) -> bool {
        let Some((_, offer)) = &self.upstream.published else { return false };
        let words = self.upstream.words(offer, bundle);
        words.iter().any(|it| !it.is_well() || it.longest() >= self.current().import_soak)
    }

    pub fn on_source_call(&mut self, source: &Sandbox, call: &Call) {
        self.upstream.look(source);
        if call.outcome != Outcome::Ok || call.is_read() {
            return;
        }
        let key = call.param("Key").unwrap_or_default();
        match call.operation.as_str() {
            "CreateApplicationVersion" => self.on_source_version(source, call),
            "PutObject" if key.starts_with(SHARED) => self.on_source_offer(source, key),
            "DeleteObject" => self.on_source_deletion(call.time, key),
            _ => {}
        }
        if call.service == Service::Beanstalk {
            self.tell(call.time, format!("the source: {} {}", call.operation, call.params));
        }
    }

    fn on_source_version(&mut self, source: &Sandbox, call: &Call) {
        let label = call.param("VersionLabel").unwrap();
        let key = call.params["SourceBundle"]["S3Key"].as_str().unwrap();
        let bytes = source.object(&source.bucket(), key).unwrap().body;
        let builds = &mut self.upstream.builds;
        let Some(at) = builds.iter().position(|it| it.bundle.bytes == bytes) else { return };
        builds.iter_mut().for_each(|build| build.labels.retain(|it| it != label));
        builds[at].labels.push(label.into());
        source.eb().on_label(label, builds[at].quality.ending());
    }

    fn on_source_offer(&mut self, source: &Sandbox, key: &str) {
        let Some(offer) = Offer::read(source, key) else {
            return self.fail(Invariant::OffersAreTrue, "the source wrote no offer".into());
        };
        self.tell(source.now(), format!("the source offers {}", offer.summary()));
        for version in &offer.versions {
            if let Some(build) = self.upstream.labelled(&version.label) {
                build.sha256.get_or_insert(version.sha256.clone());
            }
            let mut builds = self.upstream.builds.iter();
            let build = builds.find(|it| it.sha256.as_ref() == Some(&version.sha256));
            let is_true = build.is_some_and(|it| {
                it.quality.may_pass() && version.longest() <= it.longest + Duration::from_secs(1)
            });
            if version.is_well() && !is_true {
                let why = format!("the source never ran {} so well", version.label);
                self.fail(Invariant::OffersAreTrue, why);
            }
        }
        self.look_at_offer(source);
    }

    /// Notes what the source's followers can read from now on.
    pub fn look_at_offer(&mut self, source: &Sandbox) {
        let offer = Offer::read(source, &format!("{SHARED}{SOURCE}.v1.json"));
        let upstream = &mut self.upstream;
        upstream.published = offer.clone().map(|offer| (source.now(), offer));
        upstream.offers.push((source.now(), if upstream.is_denied { None } else { offer }));
    }

    fn on_source_deletion(&mut self, now: SystemTime, key: &str) {
        self.tell(now, format!("the source deletes {key}"));
        if self.upstream.published.as_ref().is_some_and(|(_, offer)| offer.names(key)) {
            self.fail(Invariant::NeededStays, format!("the source deleted {key}, which it offers"));
        }
    }

    /// Once faults have stopped, the source has published each rejection, and its copies here have
    /// outlived what it has deleted.
    pub(super) fn judge_source_outcome(&mut self, source: &Sandbox) {
        let kept = source.objects(&source.bucket());
        for known in self.labels.values().filter(|it| it.is_imported && it.deleted.is_none()) {
            let bytes = &known.upload.as_ref().unwrap().bytes;
            if !kept.iter().any(|it| it.body == *bytes && it.key.starts_with(".beanpole/")) {
                self.coverage.add(Seen::CopyOutlivedSource);
            }
        }
        let Some((_, offer)) = &self.upstream.published else { return };
        let is_unpublished = |build: &&Build| {
            let words = self.upstream.words(offer, &build.bundle);
            build.rejected.is_some() && !words.is_empty() && words.iter().all(|it| it.is_well())
        };
        let unpublished = self.upstream.builds.iter().find(is_unpublished);
        if let Some(build) = unpublished.filter(|_| !offer.is_silent(source.now())) {
            let why = format!("the source vouches for {}, which is rejected", build.bundle.name);
            self.fail(Invariant::OffersAreTrue, why);
        }
    }
}
