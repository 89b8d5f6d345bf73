//! Reading what a deletion's proof needs, and carrying it out.

use crate::{
    aws::{Beanstalk, Cause, Error, Filter, Repeat, Result},
    controller::{context::Controller, files::LoadedManifest},
    model::{App, AppRecord, EnvName, EnvRecord, Kind, Label, Notice, ROOT, Version, VersionState},
    plan::{
        Records,
        versions::{
            deletion::{
                Deletion, doubts, is_moving, marked, objection_to_mark, reprieve, spared, stirred,
            },
            retention::{REBUILD_DAYS, Survey, days},
        },
    },
};

/// Surveys an application. A deletion relies on version records being read before any claim.
pub async fn survey(
    cx: &Controller,
    app: &App,
    versions: &[Version],
) -> Result<(Survey, LoadedManifest)> {
    let records = cx.ledger.all(app, Label::known).await?;
    let entries = cx.ledger.all(app, EnvName::known).await?;
    let envs = cx.ledger.all(app, EnvName::known).await?;
    let ledger = Records { entries, envs, ..Records::default() };
    let loaded = cx.files.manifest(app).await?;
    let rules = loaded.valid().and_then(|manifest| manifest.retention.as_ref());
    let terminated = days(rules.map_or(0, |rules| rules.keep_terminated_days).max(REBUILD_DAYS));
    let envs = cx.beanstalk.environments(&Filter { terminated, ..Filter::app(app) }).await?;
    let ours = versions.iter().filter(|version| version.app == *app);
    let versions = ours.map(|version| (version.label.clone(), version.clone())).collect();
    let (now, manifest) = (cx.now(), loaded.manifest.clone().ok().flatten());
    let rejected = cx.ledger.get::<AppRecord>(ROOT, app).await?.value.rejected;
    let survey =
        Survey { rejected, now, manifest, records, ledger, versions, envs, instances: Vec::new() };
    Ok((survey, loaded))
}

/// Adds what instances report. It costs a call for each environment, so it waits for a reason.
pub async fn ask_instances(cx: &Controller, survey: &mut Survey) -> Result<()> {
    for env in survey.envs.iter().filter(|env| env.is_alive()) {
        let labels = cx.beanstalk.instance_labels(env).await?;
        survey.instances.extend(labels.into_iter().map(|label| (env.name.clone(), label)));
    }
    Ok(())
}

/// Deletes a version that the survey found unneeded, or any version if `forced`.
pub async fn delete(
    cx: &Controller,
    surveyed: (&Survey, &LoadedManifest),
    version: &Version,
    why: &str,
    forced: bool,
) -> Result<Deletion> {
    let Version { app, label, .. } = version;
    let old = surveyed.0.records.get(label).cloned().unwrap_or_default();
    if let Some(spared) = objection_to_mark(&old.value, cx.now()) {
        return Ok(spared);
    }
    let mark = VersionState::Condemned { until: cx.clock.deadline, forced };
    let condemned = match cx.put_version(app, label, &old, marked(&old.value, version, mark)).await
    {
        Err(error) if error.is_conflict() => {
            return Ok(Deletion::Spared("it was just claimed".into()));
        }
        Err(error) if error.cause == Cause::Newer => {
            return Ok(Deletion::Spared(error.to_string()));
        }
        stored => stored?,
    };
    // Only the deletion's own error is an `Err` here. Each attempt has a last look of its own.
    let attempt = || async {
        match if forced { Ok(None) } else { last_look(cx, version, surveyed).await } {
            Ok(None) if cx.clock.has_time() => {}
            Ok(reprieve) => return Ok(Ok(reprieve.unwrap_or_else(out_of_time))),
            Err(error) => return Ok(Err(error)),
        }
        cx.beanstalk.delete_version(app, label).await.map(|()| Ok(Deletion::Deleted))
    };
    let attempts = |error: &_| Repeat::IfThrottled.attempts(error);
    let outcome = match cx.clock.retry(Beanstalk::PAUSE, attempts, attempt).await {
        // The call may yet arrive, so the mark stands until it expires.
        Err(error @ Error { cause: Cause::Unknown, .. }) => return Err(error),
        Err(error @ Error { cause: Cause::Refused(_), .. }) => {
            Ok(Deletion::Spared(error.to_string()))
        }
        outcome => outcome.flatten(),
    };
    let (mut transaction, mut new) = (cx.ledger.transaction(app), spared(&old.value, version));
    if let Ok(Deletion::Deleted) = outcome {
        let notice = Notice::new(Kind::VersionDeleted, format!("{label} was deleted: {why}"));
        transaction.say([notice.label(label)]);
        new = marked(&old.value, version, VersionState::Deleted { at: cx.now(), forced });
    }
    transaction.put_version(label, &condemned, new);
    cx.commit(transaction).await?;
    outcome
}

pub fn out_of_time() -> Deletion {
    Deletion::Postponed("this run is out of time".into())
}

/// The last thing before the call, since Beanstalk will delete a version that is running.
async fn last_look(
    cx: &Controller,
    Version { app, label, .. }: &Version,
    (survey, loaded): (&Survey, &LoadedManifest),
) -> Result<Option<Deletion>> {
    if !cx.files.manifest(app).await?.is_same(loaded) {
        return Ok(Some(Deletion::Postponed("its manifest has just changed".into())));
    }
    let envs = cx.beanstalk.environments(&Filter::app(app)).await?;
    let moved = match doubts(label, &survey.envs, &envs) {
        Ok(moved) => moved,
        Err(spared) => return Ok(Some(spared)),
    };
    for env in &moved {
        let record = cx.ledger.get::<EnvRecord>(app, &env.name).await?.value;
        let (mut events, instances) = (Vec::new(), cx.beanstalk.instance_labels(env).await?);
        if is_moving(env)
            && let Some(op) = record.rollout.operation().filter(|op| op.request().is_some())
        {
            // Without the events there is no proof, which only postpones the deletion.
            events = cx
                .beanstalk
                .events(app, &env.name, op.at.min(survey.now))
                .await
                .unwrap_or_default();
        }
        if let Some(reprieve) = reprieve(label, env, &record, &events, &instances) {
            return Ok(Some(reprieve));
        }
    }
    // The closer look took time, so the listing is taken again to be the last.
    if moved.is_empty() {
        return Ok(None);
    }
    Ok(stirred(&envs, &cx.beanstalk.environments(&Filter::app(app)).await?))
}
