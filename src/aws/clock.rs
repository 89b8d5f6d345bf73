//! The time, the deadline of the work in hand, and the one back-off that keeps to it.

use std::time::Duration;

use aws_smithy_async::time::SharedTimeSource;
use backon::{ExponentialBuilder, Retryable};
use jiff::{SignedDuration, Timestamp};

use super::error::{Error, Result};

/// The time to keep in hand for one more call and for recording its outcome.
const RESERVE: SignedDuration = SignedDuration::from_secs(25);

const LONGEST_PAUSE: Duration = Duration::from_millis(6400);

#[derive(Clone)]
pub struct Clock {
    pub source: SharedTimeSource,
    /// When the work in hand must have ended.
    pub deadline: Timestamp,
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        Timestamp::try_from(self.source.now()).unwrap_or_default()
    }

    /// Whether there is time to begin another step.
    pub fn has_time(&self) -> bool {
        self.now() + RESERVE < self.deadline
    }

    /// Runs `step` until it succeeds, has had the `attempts` that its error deserves, or there is no
    /// time for a pause. Pauses are random, up to a limit that doubles from `first` milliseconds.
    pub async fn retry<T, F: Future<Output = Result<T>>>(
        &self,
        first: u64,
        attempts: impl Fn(&Error) -> u32,
        step: impl FnMut() -> F,
    ) -> Result<T> {
        // The crate's own jitter only adds to a pause, so it stays off, and needs no fresh seed.
        let limits = ExponentialBuilder::new().with_jitter_seed(0).without_max_times();
        let limits =
            limits.with_min_delay(Duration::from_millis(first)).with_max_delay(LONGEST_PAUSE);
        let mut made = 0;
        let pause = |error: &Error, limit: Option<Duration>| {
            made += 1;
            let limit = limit.filter(|_| made < attempts(error))?.as_millis() as u64;
            let pause = Duration::from_millis(fastrand::u64(..=limit));
            (self.now() + RESERVE + pause < self.deadline).then_some(pause)
        };
        step.retry(limits).adjust(pause).await
    }
}
