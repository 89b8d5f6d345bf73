//! Making Beanstalk hold a version that the ledger has claimed: for an upload, or for a restore.

use crate::{
    aws::{Beanstalk, Cause, Error, Repeat, Result},
    controller::context::{Controller, until_settled},
    model::{App, Creation, Kind, Label, Notice, VersionRecord, VersionStatus},
    plan::versions::{
        registration::{Presence, presence},
        restoration::{self, Beginning, Restoration, restored},
    },
};

/// Creates the version unless it is there. After a lost reply, looks before trying again.
pub async fn ensure(
    cx: &Controller,
    app: &App,
    label: &Label,
    record: &VersionRecord,
    process: bool,
) -> Result<Presence> {
    let Some(bundle) = &record.bundle else { return Ok(Presence::NoBundle) };
    let (description, began) = (record.description.as_deref(), cx.now());
    // Only a lost reply that no listing settles is an `Err` here, and so is tried again.
    let attempt = || async {
        let answer = cx.beanstalk.create_version(app, label, bundle, description, process).await;
        let listed = match &answer {
            Ok(Creation::Exists | Creation::QuotaFull)
            | Err(Error { cause: Cause::Unknown, .. }) => cx.beanstalk.version(app, label).await,
            Ok(_) => Ok(None),
            Err(error) => Err(error.clone()),
        };
        match listed.map(|listed| presence(record, answer.as_ref().ok(), listed, began, cx.now())) {
            Ok(None) => answer.map(|_| Ok(Presence::As(VersionStatus::Processing))),
            Ok(Some(presence)) => Ok(Ok(presence)),
            Err(error) => Ok(Err(error)),
        }
    };
    cx.clock.retry(Beanstalk::PAUSE, |error| Repeat::Always.attempts(error), attempt).await?
}

/// Brings back a deleted version, for an operator who `asked` or for an environment that needs it.
pub async fn restore(
    cx: &Controller,
    app: &App,
    label: &Label,
    asked: bool,
) -> Result<Restoration> {
    until_settled(|| async {
        let (now, mut stored) = (cx.now(), cx.ledger.get::<VersionRecord>(app, label).await?);
        let (before, listed) = (stored.value.clone(), cx.beanstalk.version(app, label).await?);
        match restoration::begin(&before, listed.as_ref(), asked, now) {
            Beginning::Ended(outcome) => return Ok(outcome),
            Beginning::Yield => {
                cx.put_version(app, label, &stored, VersionRecord::default()).await?;
                return Ok(Restoration::Present);
            }
            Beginning::Create { mark: Some(mark) } => {
                stored = cx.put_version(app, label, &stored, *mark).await?
            }
            Beginning::Create { mark: None } => {}
        }
        let mut transaction = cx.ledger.transaction(app);
        let presence = ensure(cx, app, label, &stored.value, false).await?;
        let (new, outcome) = restoration::end(before, &stored.value, presence, now);
        transaction.say((outcome == Restoration::Restored).then(|| restored(label, asked)));
        transaction.put_version(label, &stored, new);
        cx.commit(transaction).await?;
        if outcome == Restoration::QuotaFull {
            quota_reached(cx, app).await?;
        }
        Ok(outcome)
    })
    .await
}

/// Asks cleanup to make room.
pub async fn quota_reached(cx: &Controller, app: &App) -> Result<()> {
    let message = "The region's quota of application versions is full";
    cx.prompt([Notice::new(Kind::QuotaReached, message).app(app)]).await
}
