//! What every function works with: the clients, and recording what it does.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use aws_config::SdkConfig;
use jiff::{SignedDuration, Timestamp};

use super::files::Files;
use crate::{
    aws::{self, Beanstalk, Bucket, Bus, Clock, CloudWatch, Error, Result},
    ledger::{Ledger, Pacer, Transaction},
    model::{App, Label, Notice, ROOT, Record, RunRecord, Stored, VERSION, VersionRecord},
    trigger::Hint,
};

/// How often a write is tried against a record that keeps changing.
pub const ATTEMPTS: usize = 8;

const PUBLISHING: SignedDuration = SignedDuration::from_secs(10);

/// The hints that could not be followed up, and why.
pub type Failures = BTreeMap<Hint, Error>;

#[derive(Clone)]
pub struct Controller {
    pub clock: Clock,
    pub beanstalk: Beanstalk,
    pub bucket: Bucket,
    pub files: Files,
    pub bus: Bus,
    pub cloudwatch: CloudWatch,
    pub ledger: Ledger,
    pub observe_only: bool,
    metrics: Arc<Mutex<BTreeMap<&'static str, u64>>>,
}

impl Controller {
    pub fn new(config: &SdkConfig, bucket: &str, table: &str, observe_only: bool) -> Self {
        let (config, metrics) = (&aws::configure(config), Arc::default());
        let clock =
            Clock { source: config.time_source().unwrap_or_default(), deadline: Timestamp::MAX };
        let (bus, bucket) = (Bus::new(config, bucket), Bucket::new(config, bucket));
        let ledger = Ledger::new(config, table, clock.clone());
        let (beanstalk, files) =
            (Beanstalk::new(config, clock.clone()), Files::new(&bucket, &ledger));
        let cloudwatch = CloudWatch::new(config);
        Self { clock, beanstalk, bucket, files, bus, cloudwatch, ledger, observe_only, metrics }
    }

    /// The same controller, for work that must end by `deadline`.
    pub fn until(&self, deadline: Timestamp) -> Self {
        let mut new = self.clone();
        [new.clock.deadline, new.beanstalk.clock.deadline, new.ledger.clock.deadline] =
            [deadline; 3];
        new
    }

    /// The same controller, keeping the pace that all invocations share.
    pub fn paced(&self) -> Self {
        let mut new = self.clone();
        new.beanstalk.pace = Some(Arc::new(Pacer::new(self.ledger.clone())));
        new
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Writes one version's record by itself, and returns it as it is stored.
    pub async fn put_version(
        &self,
        app: &App,
        label: &Label,
        old: &Stored<VersionRecord>,
        new: VersionRecord,
    ) -> Result<Stored<VersionRecord>> {
        let mut transaction = self.ledger.transaction(app);
        let stored = transaction.put_version(label, old, new);
        self.commit(transaction).await.map(|()| stored)
    }

    /// How many notices of each counted kind were recorded since this was last asked.
    pub fn take_metrics(&self) -> BTreeMap<&'static str, u64> {
        std::mem::take(&mut self.metrics.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Commits, then publishes. A notice that cannot be published now is left for the tick.
    pub async fn commit(&self, transaction: Transaction) -> Result<()> {
        let notices = self.record(transaction).await?;
        self.publish_recorded(&notices).await;
        Ok(())
    }

    /// Commits, and returns the notices that are yet to be published.
    pub async fn record(&self, transaction: Transaction) -> Result<Vec<Notice>> {
        let notices = self.ledger.commit(transaction).await?;
        let mut metrics = self.metrics.lock().unwrap_or_else(PoisonError::into_inner);
        for notice in &notices {
            let (event, application) = (notice.event.name(), notice.application.as_deref());
            let environment = notice.environment.as_deref();
            tracing::info!(event, application, environment, "{}", notice.message);
            notice.event.metric().inspect(|name| *metrics.entry(name).or_default() += 1);
        }
        Ok(notices)
    }

    pub async fn publish_recorded(&self, notices: &[Notice]) {
        for batch in notices.chunks(10) {
            let published = async {
                self.bus.publish(batch).await?;
                for notice in batch {
                    self.ledger.forget_notice(notice).await?;
                }
                Ok::<_, Error>(())
            };
            // A call to Beanstalk may be waiting behind this.
            let soon = Clock { deadline: self.now() + PUBLISHING, ..self.clock.clone() };
            if let Err(error) = soon.within(0, published).await {
                return tracing::warn!(%error, "the tick will publish these events");
            }
        }
    }

    /// Publishes events that only prompt work. If they are lost, the resync makes up for it.
    pub async fn prompt(&self, notices: impl IntoIterator<Item = Notice>) -> Result<()> {
        let mut notices: Vec<_> = notices.into_iter().collect();
        notices.iter_mut().for_each(|notice| notice.stamp(self.now(), 0, &self.ledger.author));
        self.bus.publish(&notices).await
    }

    /// Changes one record that nothing else follows from, reading it again until the write holds.
    pub async fn amend<T: Record>(
        &self,
        app: &str,
        id: &str,
        change: impl Fn(&mut T) -> Vec<Notice>,
    ) -> Result<Stored<T>> {
        until_settled(|| async {
            let old = self.ledger.get::<T>(app, id).await?;
            let (mut new, mut transaction) = (old.value.clone(), self.ledger.transaction(app));
            transaction.say(change(&mut new));
            let stored = if new == old.value { old } else { transaction.put(id, &old, new) };
            self.commit(transaction).await.map(|()| stored)
        })
        .await
    }

    /// Leaves word of a scheduled run, for `beanpole doctor`.
    pub async fn note_run(&self, name: &str, error: Option<&Error>) -> Result<()> {
        let note = |run: &mut RunRecord| {
            (run.at, run.error) = (self.now(), error.map(Error::to_string));
            run.first.get_or_insert(run.at);
            (run.observe_only, run.release) = (self.observe_only, Some(VERSION.into()));
            run.running_until.take_if(|until| *until == self.clock.deadline);
            Vec::new()
        };
        self.amend(ROOT, name, note).await.map(drop)
    }
}

/// Runs a read, decide and write step again for as long as its write loses a race.
pub async fn until_settled<T, F>(step: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    again_if(Error::is_conflict, step).await
}

/// Runs a step again for as long as its error says that it `lost` a race.
pub async fn again_if<T, E, F>(lost: fn(&E) -> bool, step: impl Fn() -> F) -> Result<T, E>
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
