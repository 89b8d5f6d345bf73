//! The sandbox's time: a start, plus what tokio says has elapsed, plus any jumps.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use aws_smithy_async::time::TimeSource;
use jiff::Timestamp;

use super::Time;

#[derive(Clone, Debug)]
pub struct Clock {
    start: SystemTime,
    origin: tokio::time::Instant,
    jumped_micros: Arc<AtomicU64>,
}

impl Clock {
    pub fn new(time: Time) -> Self {
        let fixed = SystemTime::UNIX_EPOCH + Duration::from_secs(1_767_571_200);
        let start = if time == Time::Virtual { fixed } else { SystemTime::now() };
        Self { start, origin: tokio::time::Instant::now(), jumped_micros: Arc::default() }
    }

    pub fn jump(&self, by: Duration) {
        self.jumped_micros.fetch_add(by.as_nanos().div_ceil(1000) as u64, Ordering::Relaxed);
    }
}

impl TimeSource for Clock {
    fn now(&self) -> SystemTime {
        let jumped = Duration::from_micros(self.jumped_micros.load(Ordering::Relaxed));
        self.start + self.origin.elapsed() + jumped
    }
}

impl dynoxide::storage_backend::Clock for Clock {
    fn now_unix_secs(&self) -> u64 {
        since_epoch(self.now()).as_secs()
    }

    fn now_unix_secs_f64(&self) -> f64 {
        since_epoch(self.now()).as_secs_f64()
    }
}

pub fn since_epoch(time: SystemTime) -> Duration {
    between(SystemTime::UNIX_EPOCH, time)
}

/// Measures the time that passed, which is zero when `to` is the earlier one.
pub fn between(from: SystemTime, to: SystemTime) -> Duration {
    to.duration_since(from).unwrap_or_default()
}

pub fn millis(time: SystemTime) -> u64 {
    since_epoch(time).as_millis() as u64
}

pub fn whole_seconds(time: SystemTime) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(since_epoch(time).as_secs())
}

pub fn iso_millis(time: SystemTime) -> String {
    format!("{:.3}", Timestamp::try_from(time).unwrap_or_default())
}

pub fn iso_seconds(time: SystemTime) -> String {
    format!("{:.0}", Timestamp::try_from(time).unwrap_or_default())
}

pub fn parse(text: &str) -> Option<SystemTime> {
    text.parse::<Timestamp>().ok()?.try_into().ok()
}
