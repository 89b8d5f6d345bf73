//! The stack that a history promotes from: in another account and region, with one entry.

use std::time::Duration;

use beanpole::{
    controller::{Controller, command},
    local,
    plan::command::{OperatorCommand, reject},
    sandbox::{Health, NewEnvironment, Sandbox, Setup},
};
use serde_json::json;

use super::{
    checker::{Bundle, Shared},
    history::History,
    requests::{APP, Quality, SOURCE, SOURCE_ACCOUNT, SOURCE_BUCKET, Source},
    run,
};

const OFFER: &str = ".beanpole/shared/shop/shop-stage.v1.json";

#[derive(Clone)]
pub struct Upstream {
    pub sandbox: Sandbox,
    operator: Controller,
    /// Its bucket's policy, as its stack made it.
    policy: String,
    /// Whether its schedules are off.
    is_silenced: bool,
}

/// What keeps a source's word from its followers.
#[derive(Clone, Copy, Debug)]
enum Outage {
    Denied,
    Garbled,
    Silent,
}

/// Moves a stack to a region of its own, and returns the setup of a source that it may read.
pub fn setups(own: Setup) -> [Setup; 2] {
    let mut source = Setup {
        seed: !own.seed,
        account: SOURCE_ACCOUNT.into(),
        region: run::fresh_region(),
        bucket: SOURCE_BUCKET.into(),
        durations: own.durations.clone(),
        ..Setup::default()
    };
    let mut own = Setup { region: run::fresh_region(), ..own };
    local::grant(&mut source, &mut own);
    [own, source]
}

impl Upstream {
    pub fn begin(sandbox: Sandbox, checker: &Shared) -> Self {
        local::attach_each(&sandbox, |name| run::controller(&sandbox, name));
        let observer = checker.clone();
        sandbox.observe(move |sandbox, call| observer.lock().on_source_call(sandbox, call));
        sandbox.eb().add_environment(NewEnvironment::new(APP, SOURCE).label("v0"));
        let health = json!({ "watch": "30s", "grace": "0s" });
        let manifest = json!({
            "environments": { SOURCE: { "follow": "*", "share": true, "health": health } },
            "retention":
                { "keep_last": 0, "keep_days": 0, "keep_per_environment": 0, "trash_days": 0 },
        });
        sandbox.put_object("shop/beanpole.yml", manifest.to_string());
        let policy = sandbox.bucket_policy(SOURCE_BUCKET).unwrap();
        Self {
            operator: run::controller(&sandbox, "operator"),
            sandbox,
            policy,
            is_silenced: false,
        }
    }

    fn silence(&mut self, is_silenced: bool) {
        self.is_silenced = is_silenced;
        self.sandbox.switch(|switches| switches.schedules = !is_silenced);
    }

    fn label(&self) -> String {
        self.sandbox.eb().environment(SOURCE).unwrap().label.unwrap()
    }

    async fn order(&self, order: OperatorCommand) -> bool {
        let (app, name) = (APP.parse().unwrap(), SOURCE.parse().unwrap());
        Box::pin(command::record(&self.operator, &app, &name, &order)).await.is_ok()
    }
}

impl History {
    /// Uploads to the source alone, to both stacks, or to this one. A label may clash here.
    pub async fn put_on_path(&mut self, bundle: Bundle) {
        match self.rng.u8(..8) {
            0 => return self.put_here(bundle).await,
            1 | 2 => self.put_here(bundle.clone()).await,
            3 => {
                let other = Bundle::new(bundle.name.clone(), self.next_serial(), Quality::Good);
                self.put_here(other).await;
            }
            _ => {}
        }
        self.put_upstream(bundle).await;
    }

    /// A bad version is at times good at the source, as one is that needs production's data.
    async fn put_upstream(&mut self, bundle: Bundle) {
        let shows =
            matches!(bundle.quality, Quality::Fails | Quality::Sickens | Quality::SickensLater);
        let there = if shows && self.rng.bool() { bundle.quality } else { Quality::Good };
        // S3 tells the time in whole seconds, and so cannot order two keys within one.
        self.pass(1).await;
        self.source()
            .sandbox
            .put_object(&format!("{APP}/{}.zip", bundle.name), bundle.bytes.clone());
        self.checker.lock().on_source_upload(self.sandbox.now(), bundle, there);
        self.pass(1).await;
    }

    fn source(&self) -> Upstream {
        self.upstream.clone().expect("only a history that imports takes this step")
    }

    /// Uploads a version to the source, and waits until it could have soaked there.
    async fn prove_upstream(&mut self, quality: Quality) -> Bundle {
        let serial = self.next_serial();
        let bundle = Bundle::new(format!("v{serial}"), serial, quality);
        self.note_quality(quality);
        self.put_upstream(bundle.clone()).await;
        for _ in 0..100 {
            if self.checker.lock().is_vouched_for(&bundle) {
                break;
            }
            self.pass(10).await;
        }
        bundle
    }

    /// A version is given the time to come over from the source.
    pub async fn carry_over(&mut self) {
        self.clear_way().await;
        let qualities = [Quality::Sickens, Quality::SickensLater, Quality::Good, Quality::Good];
        let quality = qualities[self.rng.usize(..qualities.len())];
        self.prove_upstream(quality).await;
        let seconds = self.rng.u64(..400);
        self.pass(seconds).await;
    }

    /// Freezes an entry that imports, so that a proof waits there.
    async fn freeze_importer(&mut self) -> Option<usize> {
        let at = self.requests.entries.iter().position(|it| it.source == Source::Import)?;
        self.freeze_entry(at, false).await;
        Some(at)
    }

    /// The source takes back a version that waits here, is on its way, or runs.
    pub async fn withdraw_upstream(&mut self) {
        self.clear_way().await;
        let frozen = if self.rng.bool() { self.freeze_importer().await } else { None };
        self.prove_upstream(Quality::Good).await;
        if frozen.is_none() {
            self.until_served(&self.places(|it| it.imports), 1).await;
        }
        let seconds = [5, 70, 200][self.rng.usize(..3)];
        self.pass(seconds).await;
        let (source, label) = (self.source(), self.source().label());
        match self.rng.u8(..5) {
            0 => {
                self.tell("the source falls ill".into());
                source.sandbox.eb().set_health(SOURCE, Health::Red);
                run::resync(&source.sandbox);
            }
            1 | 2 if label != "v0" => {
                let (app, name) = (APP.parse().unwrap(), label.parse().unwrap());
                let change = |record: &mut _, signature| Ok(reject(record, &name, signature));
                Box::pin(command::amend_application(&source.operator, &app, change)).await.unwrap();
                self.checker.lock().on_source_rejection(self.sandbox.now(), &label);
            }
            _ => {
                if source.order(OperatorCommand::Rollback).await {
                    self.tell(format!("the source's operator rolls {label} back"));
                    self.pass(20).await;
                    source.order(OperatorCommand::Resume).await;
                }
            }
        }
        let seconds = [5, 20, 400][self.rng.usize(..3)];
        self.pass(seconds).await;
        if let Some(at) = frozen {
            self.order(at, OperatorCommand::Resume).await;
        }
        if self.rng.bool() {
            self.pass(200).await;
            run::cleanup(&source.sandbox);
            self.pass(60).await;
            run::cleanup(&source.sandbox);
        }
    }

    /// The source's word stops coming, mostly while a proof waits here, and mostly for a while only.
    pub async fn lose_source(&mut self) {
        self.clear_way().await;
        let frozen = if self.rng.u8(..4) > 0 { self.freeze_importer().await } else { None };
        self.prove_upstream(Quality::Good).await;
        self.pass(100).await;
        let outage = [Outage::Denied, Outage::Garbled, Outage::Silent][self.rng.usize(..3)];
        self.begin_outage(outage).await;
        if let Some(at) = frozen {
            self.order(at, OperatorCommand::Resume).await;
        }
        self.pass(400).await;
        if self.rng.u8(..3) > 0 {
            self.mend_source();
        }
    }

    /// The source ends as it is, out of reach, or with a good version to give.
    pub async fn leave_source(&mut self) {
        match self.rng.u8(..6) {
            0 => {}
            1 => self.begin_outage(Outage::Denied).await,
            2 => self.begin_outage(Outage::Silent).await,
            _ => {
                self.mend_source();
                let serial = self.next_serial();
                self.put_upstream(Bundle::new(format!("v{serial}"), serial, Quality::Good)).await;
            }
        }
    }

    async fn begin_outage(&mut self, outage: Outage) {
        let source = self.source().sandbox;
        self.tell(format!("the source is {outage:?}"));
        match outage {
            Outage::Denied => {
                source.set_bucket_policy(SOURCE_BUCKET, "{}");
                self.checker.lock().upstream.is_denied = true;
            }
            Outage::Garbled => _ = source.put_object(OFFER, r#"{"format":1,"versions":"v9"}"#),
            Outage::Silent => {
                self.upstream.as_mut().unwrap().silence(true);
                self.sandbox.settle().await;
                self.checker.lock().skip(&self.sandbox, Duration::from_secs(50 * 60));
            }
        }
        self.checker.lock().look_at_offer(&source);
    }

    pub fn mend_source(&mut self) {
        let Upstream { sandbox, policy, .. } = self.source();
        self.tell("the source is mended".into());
        sandbox.set_bucket_policy(SOURCE_BUCKET, &policy);
        self.upstream.as_mut().unwrap().silence(false);
        let mut checker = self.checker.lock();
        checker.upstream.is_denied = false;
        checker.look_at_offer(&sandbox);
    }

    /// Lets an hour jump by, in which a source that is at work does not fall silent.
    pub async fn skip_an_hour(&self) {
        let Some(source) = self.upstream.as_ref().filter(|it| !it.is_silenced) else {
            return self.checker.lock().skip(&self.sandbox, Duration::from_secs(61 * 60));
        };
        for minutes in [25, 25, 11] {
            self.checker.lock().skip(&self.sandbox, Duration::from_secs(minutes * 60));
            run::resync(&source.sandbox);
            self.sandbox.settle().await;
        }
    }

    /// Other bytes take the place of a bundle that the source offers, before it can be copied.
    pub async fn tamper(&mut self) {
        self.begin_outage(Outage::Denied).await;
        let bundle = self.prove_upstream(Quality::Good).await;
        let source = self.source().sandbox;
        let is_copy = |key: &str| key.starts_with(".beanpole/bundles/");
        let mut objects = source.objects(SOURCE_BUCKET).into_iter();
        if let Some(object) = objects.find(|it| it.body == bundle.bytes && is_copy(&it.key)) {
            source.put_object(&object.key, forged(&bundle));
            self.checker.lock().on_tampering(self.sandbox.now(), bundle);
        }
        self.mend_source();
        self.pass(200).await;
    }

    /// The source moves on, and cleans up while its followers may have yet to copy what it offers.
    pub async fn clean_upstream(&mut self) {
        for _ in 0..2 {
            self.prove_upstream(Quality::Good).await;
        }
        for _ in 0..2 {
            run::cleanup(&self.source().sandbox);
            self.pass(30).await;
        }
    }
}

/// A bundle's bytes with another time in the first header, which leaves a sound zip of the same size.
fn forged(bundle: &Bundle) -> Vec<u8> {
    let mut bytes = bundle.bytes.to_vec();
    bytes[10] ^= 1;
    bytes
}
