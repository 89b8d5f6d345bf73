//! Making Beanstalk hold a version that the ledger has claimed: for an upload, or for a restore.

use jiff::SignedDuration;

use super::{Controller, until_settled};
use crate::{
    aws::{Cause, Creation, Error},
    model::{
        beanstalk::{Version, VersionStatus},
        name::{App, Label},
        notice::{Kind, Notice},
        record::{VersionRecord, VersionState},
    },
};

/// Processing that takes longer counts as failed.
const PROCESSING_LIMIT: SignedDuration = SignedDuration::from_mins(60);

/// How long a restore that nobody asked for leaves cleanup to make room.
const QUOTA_PAUSE: SignedDuration = SignedDuration::from_mins(5);

pub(super) enum Held {
    As(VersionStatus),
    /// Someone else's version has the label.
    Taken,
    NoApplication,
    NoBundle,
    QuotaFull,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restoration {
    Restored,
    /// Beanstalk has a version of that label already.
    Present,
    /// No bundle is kept for it.
    Gone,
    /// It is being deleted or registered this moment.
    Busy,
    QuotaFull,
}

impl Controller {
    /// Creates the version unless it is there. After a lost reply, looks before trying again.
    pub(super) async fn ensure(
        &self,
        app: &App,
        label: &Label,
        record: &VersionRecord,
        process: bool,
    ) -> Result<Held, Error> {
        let Some(bundle) = &record.bundle else { return Ok(Held::NoBundle) };
        let (description, mut attempt) = (record.description.as_deref(), 0);
        let began = self.aws.now();
        loop {
            // What holds if Beanstalk turns out not to list the label.
            let unlisted =
                match self.aws.create_version(app, label, bundle, description, process).await {
                    Ok(Creation::Created(version)) => return Ok(self.held(&version)),
                    Ok(Creation::NoApplication) => return Ok(Held::NoApplication),
                    Ok(Creation::NoBundle) => return Ok(Held::NoBundle),
                    Ok(Creation::Exists) => Ok(Held::As(VersionStatus::Processing)),
                    Ok(Creation::QuotaFull) => Ok(Held::QuotaFull),
                    Err(error) if error.cause == Cause::Unknown => Err(error),
                    Err(error) => return Err(error),
                };
            attempt += 1;
            // An older one may be deleted and still listed, unless Beanstalk said "already exists".
            let is_proof = |version: &Version| match unlisted {
                Ok(Held::QuotaFull) if record.restored.is_none() => true,
                Ok(Held::QuotaFull) | Err(_) => version.created >= began,
                Ok(_) => true,
            };
            match self.aws.version(app, label).await?.filter(is_proof) {
                Some(version) if version.bundle == record.bundle => return Ok(self.held(&version)),
                Some(_) => return Ok(Held::Taken),
                None if unlisted.is_err() && attempt <= 3 && self.aws.back_off(attempt).await => {}
                None => return unlisted,
            }
        }
    }

    fn held(&self, version: &Version) -> Held {
        let overdue = self.aws.now() > version.created + PROCESSING_LIMIT;
        Held::As(match version.status {
            VersionStatus::Processing if overdue => VersionStatus::Failed,
            status => status,
        })
    }

    /// Brings back a deleted version. Only an operator, who `asked`, can undo a forced deletion.
    pub async fn restore(
        &self,
        app: &App,
        label: &Label,
        asked: bool,
    ) -> Result<Restoration, Error> {
        until_settled(|| self.try_restore(app, label, asked)).await
    }

    async fn try_restore(
        &self,
        app: &App,
        label: &Label,
        asked: bool,
    ) -> Result<Restoration, Error> {
        let (now, mut stored) = (self.aws.now(), self.aws.get::<VersionRecord>(app, label).await?);
        let (before, listed) = (stored.value.clone(), self.aws.version(app, label).await?);
        let mut transaction = self.aws.transaction(app);
        match (&before.state, &listed) {
            _ if before.is_condemned(now) => return Ok(Restoration::Busy),
            (VersionState::Pending, _) if before.restored.is_none() => {
                return Ok(Restoration::Busy);
            }
            (VersionState::Ready | VersionState::Failed, Some(_)) => {
                return Ok(Restoration::Present);
            }
            (_, Some(version)) if version.bundle != before.bundle => {
                transaction.put_version(label, &stored, VersionRecord::default());
                return self.commit(transaction).await.map(|()| Restoration::Present);
            }
            (VersionState::Condemned { forced, .. } | VersionState::Deleted { forced, .. }, _)
                if *forced && !asked =>
            {
                return Ok(Restoration::Gone);
            }
            (VersionState::Purged | VersionState::Failed, _) => return Ok(Restoration::Gone),
            _ if before.bundle.is_none() => return Ok(Restoration::Gone),
            (VersionState::Deleted { .. }, _)
                if !asked && before.restored.is_some_and(|at| now < at + QUOTA_PAUSE) =>
            {
                return Ok(Restoration::QuotaFull);
            }
            _ => {}
        }
        // A version that never reached the trash keeps its place among the uploads.
        let mut record = before.clone();
        if asked || before.is_deleted() {
            // While it is pending, cleanup leaves its bundle alone.
            (record.state, record.restored) = (VersionState::Pending, Some(now));
            stored = transaction.put_version(label, &stored, record.clone());
            self.commit(transaction).await?;
        }

        let mut transaction = self.aws.transaction(app);
        let (new, outcome) = match self.ensure(app, label, &record, false).await? {
            Held::As(_) => {
                let cause = if asked { "an operator's request" } else { "an environment's need" };
                let notice =
                    Notice::new(Kind::VersionRestored, format!("{label} is a version again"));
                transaction.say([notice.label(label).cause(cause)]);
                (record.with_state(VersionState::Ready), Restoration::Restored)
            }
            Held::Taken => (VersionRecord::default(), Restoration::Present),
            Held::NoBundle => (before.with_state(VersionState::Purged), Restoration::Gone),
            Held::NoApplication => (before, Restoration::Gone),
            Held::QuotaFull => {
                let state = match before.state {
                    VersionState::Deleted { .. } => before.state.clone(),
                    _ => VersionState::Deleted { at: now, forced: false },
                };
                (VersionRecord { state, restored: Some(now), ..before }, Restoration::QuotaFull)
            }
        };
        transaction.put_version(label, &stored, new);
        self.commit(transaction).await?;
        if outcome == Restoration::QuotaFull {
            self.quota_reached(app).await?;
        }
        Ok(outcome)
    }

    pub(super) async fn quota_reached(&self, app: &App) -> Result<(), Error> {
        let notice =
            Notice::new(Kind::QuotaReached, "The region's quota of application versions is full");
        self.prompt([notice.app(app)]).await
    }
}
