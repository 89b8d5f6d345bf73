//! The three functions. Each observes, asks the planner, and does what it says.

mod cleanup;
mod deletion;
mod files;
mod lease;
mod order;
mod pass;
mod reconcile;
mod register;
mod round;
mod step;
mod tend;
mod version;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

pub use cleanup::{Asker, Cleaned};
pub use deletion::Deletion;
pub use files::{LocalFiles, Wishes};
use jiff::Timestamp;
pub use order::{OrderError, Ordered};
pub use round::{Round, Scope};
use serde_json::{Value, json};
pub use version::Restoration;

use crate::{
    aws::{Aws, Error, Transaction},
    model::{
        name::App,
        notice::Notice,
        record::{ROOT, Record, RunRecord, Stored},
    },
    trigger::{self, Hint, Message},
};

/// The log target of messages that are meant for nobody.
pub const IGNORED: &str = "beanpole::ignored";

/// How often a write is tried against a record that keeps changing.
const ATTEMPTS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Register,
    Reconcile,
    Cleanup,
}

#[derive(Clone)]
pub struct Controller {
    pub aws: Aws,
    observe_only: bool,
    /// Parsed manifests, which a warm function checks by ETag and need not parse again.
    manifests: Arc<Mutex<BTreeMap<App, Wishes>>>,
    metrics: Arc<Mutex<BTreeMap<&'static str, u64>>>,
}

/// The hints that could not be followed up, and why.
type Failures = BTreeMap<Hint, Error>;

impl Controller {
    pub fn new(aws: Aws, observe_only: bool) -> Self {
        Self { aws, observe_only, manifests: Arc::default(), metrics: Arc::default() }
    }

    /// The same controller, for work that must end by `deadline`.
    pub fn until(&self, deadline: Timestamp) -> Self {
        let mut bounded = self.clone();
        bounded.aws.deadline = deadline;
        bounded
    }

    /// Takes one payload. An SQS batch is answered with the messages that failed.
    pub async fn handle(&self, function: Function, payload: &Value) -> Result<Value, String> {
        let messages = trigger::read(payload, &self.aws.bucket);
        let hints = messages.iter().flat_map(|message| message.hints.iter().flatten());
        let hints = hints.filter(|hint| taker(hint) == function).cloned().collect();
        let failures = match function {
            Function::Register => self.register_all(hints).await,
            Function::Reconcile => self.reconcile(hints).await,
            Function::Cleanup => self.clean_on(hints).await,
        };
        let mut failed = Vec::new();
        for Message { id, hints } in &messages {
            let error = match hints {
                Err(malformed) => Some(malformed.to_string()),
                Ok(hints) if hints.iter().all(|hint| taker(hint) != function) => {
                    tracing::info!(target: IGNORED, id, "nothing in this message is for this function");
                    None
                }
                Ok(hints) => hints.iter().find_map(|hint| failures.get(hint)).map(Error::to_string),
            };
            let Some(error) = error else { continue };
            tracing::error!(id, error, "a message failed");
            failed.push(json!({ "itemIdentifier": id.as_ref().ok_or(error)? }));
        }
        let batch = messages.iter().any(|message| message.id.is_some());
        Ok(if batch { json!({ "batchItemFailures": failed }) } else { json!({}) })
    }

    /// How many notices of each counted kind were recorded since this was last asked.
    pub fn take_metrics(&self) -> BTreeMap<&'static str, u64> {
        std::mem::take(&mut self.metrics.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Commits, then publishes. A notice that cannot be published now is left for the tick.
    pub async fn commit(&self, transaction: Transaction) -> Result<(), Error> {
        let notices = self.record(transaction).await?;
        self.publish_recorded(&notices).await;
        Ok(())
    }

    async fn record(&self, transaction: Transaction) -> Result<Vec<Notice>, Error> {
        let notices = self.aws.commit(transaction).await?;
        let mut metrics = self.metrics.lock().unwrap_or_else(PoisonError::into_inner);
        for notice in &notices {
            let (application, environment) =
                (notice.application.as_deref(), notice.environment.as_deref());
            tracing::info!(
                event = notice.event.name(),
                application,
                environment,
                "{}",
                notice.message
            );
            notice.event.metric().inspect(|name| *metrics.entry(name).or_default() += 1);
        }
        Ok(notices)
    }

    async fn publish_recorded(&self, notices: &[Notice]) {
        for batch in notices.chunks(10) {
            let published = async {
                self.aws.publish(batch).await?;
                for notice in batch {
                    self.aws.forget_notice(notice).await?;
                }
                Ok::<_, Error>(())
            };
            if let Err(error) = published.await {
                tracing::warn!(%error, "the tick will publish these events");
            }
        }
    }

    /// Publishes events that only prompt work. If they are lost, the resync makes up for it.
    async fn prompt(&self, notices: impl IntoIterator<Item = Notice>) -> Result<(), Error> {
        let mut notices: Vec<_> = notices.into_iter().collect();
        notices.iter_mut().for_each(|notice| notice.stamp(self.aws.now(), 0));
        self.aws.publish(&notices).await
    }

    /// Changes one record that nothing else follows from, reading it again until the write holds.
    pub async fn amend<T: Record>(
        &self,
        app: &str,
        id: &str,
        change: impl Fn(&mut T) -> Vec<Notice>,
    ) -> Result<Stored<T>, Error> {
        until_settled(|| async {
            let old = self.aws.get::<T>(app, id).await?;
            let (mut new, mut transaction) = (old.value.clone(), self.aws.transaction(app));
            transaction.say(change(&mut new));
            let stored = if new == old.value { old } else { transaction.put(id, &old, new) };
            self.commit(transaction).await.map(|()| stored)
        })
        .await
    }

    /// Leaves word of a scheduled run, for `beanpole doctor`.
    async fn note_run(&self, name: &str, error: Option<&Error>) -> Result<(), Error> {
        let note = |run: &mut RunRecord| {
            (run.at, run.error) = (self.aws.now(), error.map(Error::to_string));
            run.observe_only = self.observe_only;
            Vec::new()
        };
        self.amend(ROOT, name, note).await.map(drop)
    }
}

/// Runs a read, decide and write step again for as long as its write loses a race.
pub async fn until_settled<T, F>(step: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    again_if(Error::is_conflict, step).await
}

async fn again_if<T, E, F>(lost: fn(&E) -> bool, step: impl Fn() -> F) -> Result<T, E>
where
    F: Future<Output = Result<T, E>>,
{
    for _ in 1..ATTEMPTS {
        match step().await {
            Err(error) if lost(&error) => {}
            settled => return settled,
        }
    }
    step().await
}

fn taker(hint: &Hint) -> Function {
    match hint {
        Hint::Upload(_) => Function::Register,
        Hint::Schedule | Hint::QuotaReached => Function::Cleanup,
        _ => Function::Reconcile,
    }
}
