//! The time, the deadline of the work in hand, and the one back-off that keeps to it.

use std::time::Duration;

use aws_smithy_async::time::SharedTimeSource;
use backon::{ExponentialBuilder, Retryable};
use futures_util::{FutureExt, future::BoxFuture};
use jiff::{SignedDuration, Timestamp};

use super::error::{Cause, Error, Result};

/// The time to keep in hand for one more call and for recording its outcome.
const RESERVE: SignedDuration = SignedDuration::from_secs(25);

const LONGEST_PAUSE: Duration = Duration::from_millis(6400);

/// Spreads calls over time.
pub trait Pace: Send + Sync {
    /// Returns how long the next call is to wait, or notes that the last one `was_throttled`.
    fn book(&self, was_throttled: bool) -> BoxFuture<'_, Duration>;
}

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

    /// Gives up on `work` this many seconds before the deadline. That is as safe as a crash.
    pub fn within<T>(
        &self,
        spare: i64,
        work: impl Future<Output = Result<T>>,
    ) -> impl Future<Output = Result<T>> {
        let left = self.deadline.duration_since(self.now()) - SignedDuration::from_secs(spare);
        let late =
            |_| Err(Error::new("a call", Cause::Unknown, "it had not ended by the deadline"));
        // Boxed, since a future this large would be copied into each frame above it.
        let ended = tokio::time::timeout(left.try_into().unwrap_or_default(), Box::pin(work));
        ended.map(move |ended| ended.unwrap_or_else(late))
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
