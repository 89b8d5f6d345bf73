//! What instances have in their logs, and the samples of that which they have uploaded.

use std::collections::BTreeMap;
use std::time::SystemTime;

use bytes::Bytes;

/// A sample is one instance's answer to one request for tail logs.
pub struct Sample {
    /// This is the environment's position among Beanstalk's.
    pub environment: usize,
    pub instance: String,
    /// It is listed from this time on.
    pub time: SystemTime,
    pub key: String,
}

#[derive(Default)]
pub struct Tails {
    /// These are the texts that a test has chosen, by instance. With `None` it does not answer.
    pub scripted: BTreeMap<String, Option<Bytes>>,
    pub samples: Vec<Sample>,
}

impl Tails {
    /// Returns what an instance uploads, if it answers.
    pub fn text(&self, instance: &str) -> Option<Bytes> {
        let usual = || Some(format!("/var/log/web.stdout.log\n{instance} is running\n").into());
        self.scripted.get(instance).cloned().unwrap_or_else(usual)
    }
}
