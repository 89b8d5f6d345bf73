//! All state but DynamoDB's, behind one lock, so that every call is one atomic step.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::bus::{Bus, Message};
use super::cloudwatch::Alarms;
use super::eb::Beanstalk;
use super::formation::Formation;
use super::iam::Identities;
use super::s3::Store;
use super::setup::Place;
use super::tails::Tails;
use super::{Call, Durations, Outcome, Service, Setup, Stack, Switches, clock, partition};

pub struct World {
    /// This is when the present step happens. It trails the clock while Beanstalk catches up.
    pub now: SystemTime,
    pub started: SystemTime,
    pub seed: u64,
    pub rng: fastrand::Rng,
    pub account: String,
    pub region: String,
    /// This is the name that the stack `beanpole` gives its bucket and its table.
    pub bucket: String,
    pub switches: Switches,
    pub durations: Durations,
    pub formation: Formation,
    pub iam: Identities,
    /// These are the values of secrets, by ARN.
    pub secrets: BTreeMap<String, String>,
    pub store: Store,
    pub eb: Beanstalk,
    pub bus: Bus,
    pub alarms: Alarms,
    pub tails: Tails,
}

impl World {
    pub fn new(template: &'static str, setup: Setup, now: SystemTime) -> Self {
        let place = Place { account: setup.account, region: setup.region, bucket: setup.bucket };
        let stack = if setup.installed {
            Stack::first(template, &place, &setup.parameters)
        } else {
            Stack::default()
        };
        Self {
            now,
            started: now,
            seed: setup.seed,
            rng: fastrand::Rng::with_seed(setup.seed),
            store: Store::default(),
            eb: Beanstalk::default(),
            bus: Bus::default(),
            alarms: Alarms::default(),
            tails: Tails::default(),
            formation: Formation::new(stack, now),
            iam: Identities::stock(),
            secrets: BTreeMap::new(),
            account: place.account,
            region: place.region,
            bucket: place.bucket,
            switches: setup.switches,
            durations: setup.durations,
        }
    }

    pub fn place(&self) -> Place {
        Place {
            account: self.account.clone(),
            region: self.region.clone(),
            bucket: self.bucket.clone(),
        }
    }

    pub fn arn(&self, service: &str, resource: &str) -> String {
        let Self { account, region, .. } = self;
        format!("arn:{}:{service}:{region}:{account}:{resource}", partition(region))
    }

    pub fn iam_arn(&self, resource: &str) -> String {
        format!("arn:{}:iam::{}:{resource}", partition(&self.region), self.account)
    }

    pub fn uuid(&mut self) -> String {
        let hex = format!("{:032x}", self.rng.u128(..));
        format!("{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
    }

    /// Draws random digits and lower-case letters in the given base.
    pub fn digits(&mut self, base: u32, length: usize) -> String {
        (0..length).map(|_| self.rng.digit(base)).collect()
    }

    /// Puts an event on the default bus and returns its id.
    pub fn emit(&mut self, source: &str, kind: &str, resources: Value, detail: Value) -> Value {
        let event = self.event(source, kind, resources, detail);
        let id = event["id"].clone();
        if !self.bus.muted {
            self.bus.published.push(event.clone());
            self.bus.unrouted.push((event, None));
        }
        id
    }

    pub fn event(&mut self, source: &str, kind: &str, resources: Value, detail: Value) -> Value {
        json!({
            "version": "0",
            "id": self.uuid(),
            "detail-type": kind,
            "source": source,
            "account": self.account,
            "time": clock::iso_seconds(self.now),
            "region": self.region,
            "resources": resources,
            "detail": detail,
        })
    }

    /// Puts a message on its way to a function.
    pub fn send(&mut self, lane: usize, body: String, delay: Duration) {
        let message = Message { id: self.uuid(), body, sent: self.now, receives: 0 };
        self.bus.sequence += 1;
        self.bus.lanes[lane].messages.insert((self.now + delay, self.bus.sequence), message);
    }

    pub fn eb_arn(&self, kind: &str, path: &[&str]) -> String {
        self.arn("elasticbeanstalk", &format!("{kind}/{}", path.join("/")))
    }

    /// Names Beanstalk's own bucket.
    pub fn storage(&self) -> String {
        format!("elasticbeanstalk-{}-{}", self.region, self.account)
    }

    pub fn create_storage(&mut self) -> String {
        self.store.buckets.entry(self.storage()).or_default();
        self.storage()
    }

    /// Makes the record of a call that arrives now.
    pub fn call(&mut self, caller: &str, service: Service, operation: &str, params: Value) -> Call {
        Call {
            number: 0,
            caller: caller.into(),
            account: self.account.clone(),
            region: self.region.clone(),
            invocation: None,
            time: self.now,
            service,
            operation: operation.into(),
            params,
            request_id: self.uuid(),
            fault: None,
            outcome: Outcome::NotExecuted,
            reply_size: 0,
        }
    }
}
