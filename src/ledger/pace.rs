//! The pace of our calls to Beanstalk, shared by all invocations.
//!
//! The rate limit is the account's. Once Beanstalk throttles us, each call books the next free moment
//! in one record, until there has been no call for a minute.

use std::{
    sync::{Mutex, PoisonError},
    time::Duration,
};

use futures_util::future::BoxFuture;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::table::Ledger;
use crate::{
    aws::{Pace, Result},
    model::{ROOT, Record},
};

/// A little under the two calls a second that Beanstalk is reported to allow.
const INTERVAL: SignedDuration = SignedDuration::from_millis(530);
/// How much unused time may be made up for: a third of Beanstalk's burst.
const CREDIT: SignedDuration = SignedDuration::from_millis(5 * 530);
/// What each throttled call leaves to the account's other users.
const YIELD: SignedDuration = SignedDuration::from_secs(1);
const LAPSE: SignedDuration = SignedDuration::from_mins(1);
/// How long an invocation goes by its last look, if that found no pace to keep.
const TRUST: SignedDuration = SignedDuration::from_secs(2);
/// The longest that a booking may take, and that a call waits.
const BOOKING: Duration = Duration::from_secs(2);
const LONGEST: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct PaceRecord {
    next: Timestamp,
}

impl Record for PaceRecord {
    const KIND: &str = "PACE";
}

/// One invocation's part in keeping the pace. If the ledger fails it, calls go unpaced.
pub struct Pacer {
    ledger: Ledger,
    free_until: Mutex<Timestamp>,
}

impl Pacer {
    pub fn new(ledger: Ledger) -> Self {
        Self { ledger, free_until: Mutex::default() }
    }

    /// Books a moment for a call, or after one that `was_throttled` a pause for all.
    async fn next_free(&self, was_throttled: bool) -> Result<Option<Timestamp>> {
        loop {
            let old = self.ledger.get::<PaceRecord>(ROOT, "beanstalk").await?;
            let (now, booked) = (self.ledger.clock.now(), old.value.next);
            let (at, length) = match was_throttled {
                true => (booked.max(now), YIELD),
                false if booked + LAPSE < now => return Ok(None),
                false => (booked.max(now - CREDIT), INTERVAL),
            };
            let mut transaction = self.ledger.transaction(ROOT);
            transaction.put(
                "beanstalk",
                &old,
                PaceRecord { next: (at + length).min(now + LONGEST) },
            );
            match self.ledger.commit(transaction).await {
                Err(error) if error.is_conflict() => {}
                done => return done.map(|_| Some(at)),
            }
        }
    }

    async fn wait(&self, was_throttled: bool) -> Duration {
        let free_until = || self.free_until.lock().unwrap_or_else(PoisonError::into_inner);
        if !was_throttled && self.ledger.clock.now() < *free_until() {
            return Duration::ZERO;
        }
        let booked = tokio::time::timeout(BOOKING, self.next_free(was_throttled)).await;
        let (now, at) = (self.ledger.clock.now(), booked.ok().and_then(Result::ok).flatten());
        *free_until() = if at.is_some() { now } else { now + TRUST };
        at.and_then(|at| at.duration_since(now).try_into().ok()).unwrap_or_default()
    }
}

impl Pace for Pacer {
    fn book(&self, was_throttled: bool) -> BoxFuture<'_, Duration> {
        Box::pin(self.wait(was_throttled))
    }
}
