//! The cleanup function: one run over every application, under each one's own rules.

pub mod deletion;
mod housekeeping;

use std::collections::BTreeSet;

use serde::Serialize;

use self::{
    deletion::{ask_instances, delete, out_of_time, survey},
    housekeeping::keep_house,
};
use super::{
    context::{Controller, Failures},
    faults::note_faults,
    uploads::{announce_uploads, drop_phantoms, known_applications, objects},
};
use crate::{
    aws::{Error, Result},
    model::{App, AppRecord, Application, FaultRecord, Label, ROOT, RunRecord, Version},
    plan::{
        is_application_suspended,
        versions::{deletion::Deletion, quota, retention::Decision},
    },
    trigger::Hint,
};

/// What a run did, or would do, in one application.
#[derive(Debug, Serialize)]
pub struct Cleaned {
    pub application: App,
    /// Why nothing, or nothing more, was deleted.
    pub stopped: Option<String>,
    pub versions: Vec<Decision>,
    /// The deleted versions whose time in the trash is over.
    pub purged: Vec<Label>,
    #[serde(skip)]
    pub error: Option<Error>,
}

/// Who asks for a run.
#[derive(Clone, Copy)]
pub enum Asker<'a> {
    /// The schedule or a full quota, which leave alone an application that is suspended.
    Function,
    /// For one application, or all.
    Operator(Option<&'a App>),
}

pub async fn run(cx: &Controller, hints: BTreeSet<Hint>) -> Failures {
    if hints.is_empty() || is_running(cx).await {
        return Failures::new();
    }
    let run = clean(cx, Asker::Function, cx.observe_only).await;
    let mut errors = Vec::from_iter(run.as_ref().err().cloned());
    let is_lost = !errors.is_empty();
    for Cleaned { application, error, .. } in run.unwrap_or_default() {
        let failed =
            Vec::from_iter(error.clone().map(|error| (FaultRecord::CLEANUP.into(), error)));
        note_faults(cx, &application, &failed, |subject| subject == FaultRecord::CLEANUP).await;
        errors.extend(error);
    }
    let unnoted = cx.note_run("cleanup", errors.first()).await.err();
    // Running again does not help an application whose fault lasts.
    let error = unnoted.or(errors.into_iter().find(|error| is_lost || !error.is_lasting()));
    hints.into_iter().filter_map(|hint| Some((hint, error.clone()?))).collect()
}

/// Whether another run is under way. If not, this one is marked as being so, as far as that works.
async fn is_running(cx: &Controller) -> bool {
    let Ok(old) = cx.ledger.get::<RunRecord>(ROOT, "cleanup").await else { return false };
    if old.value.running_until.is_some_and(|until| cx.now() < until) {
        return true;
    }
    let mut transaction = cx.ledger.transaction(ROOT);
    let running = RunRecord { running_until: Some(cx.clock.deadline), ..old.value.clone() };
    transaction.put("cleanup", &old, running);
    cx.commit(transaction).await.is_err_and(|error| error.is_conflict())
}

/// Cleans up. A dry run reads the same, and changes nothing.
pub async fn clean(cx: &Controller, asker: Asker<'_>, dry: bool) -> Result<Vec<Cleaned>> {
    let only = if let Asker::Operator(only) = asker { only } else { None };
    let (at, objects) = (cx.now(), objects(cx, "").await?);
    let mut apps = match only {
        Some(app) => BTreeSet::from([app.clone()]),
        None => known_applications(cx, &objects).await?,
    };
    let applications = cx.beanstalk.applications(None).await?;
    drop_phantoms(&mut apps, &objects, &applications);
    let mut versions = cx.beanstalk.versions(None).await?;
    let mut cleaned = Vec::new();
    for app in &apps {
        let (stopped, decisions, purged, error) = Default::default();
        let mut result =
            Cleaned { application: app.clone(), stopped, versions: decisions, purged, error };
        // Beanstalk answers with empty lists for what the caller may not see.
        if !applications.iter().any(|listed| listed.name == *app) {
            result.stopped = Some("Beanstalk does not list this application".into());
        } else if let Err(error) = clean_application(cx, &mut result, &versions, asker, dry).await {
            (result.stopped, result.error) = (Some(error.to_string()), Some(error));
        }
        for decision in result.versions.iter().filter(|decision| decision.delete && dry) {
            tracing::info!(application = &**app, label = &*decision.label, "would delete");
        }
        cleaned.push(result);
    }
    let deleted = cleaned.iter().filter(|_| !dry).flat_map(|app| {
        let deleted = app.versions.iter().filter(|decision| decision.delete);
        deleted.map(|decision| (&app.application, &decision.label))
    });
    let deleted: BTreeSet<_> = deleted.collect();
    let freed = !deleted.is_empty();
    if freed {
        versions = cx.beanstalk.versions(None).await?;
        // Beanstalk may go on listing them for a while.
        versions.retain(|version| !deleted.contains(&(&version.app, &version.label)));
    }
    for result in cleaned.iter_mut().filter(|result| result.stopped.is_none()) {
        let Cleaned { application: app, purged, error, .. } = result;
        *error = keep_house(cx, app, (at, &objects), &versions, dry, purged).await.err();
    }
    if !dry {
        let ours = applications.iter().filter(|listed| apps.contains(&listed.name)).collect();
        mind_quota(cx, ours, only, &versions, freed).await?;
    }
    Ok(cleaned)
}

async fn clean_application(
    cx: &Controller,
    result: &mut Cleaned,
    versions: &[Version],
    asker: Asker<'_>,
    dry: bool,
) -> Result<()> {
    let (mut survey, loaded) = survey(cx, &result.application, versions).await?;
    if let Err(error) = &loaded.manifest {
        result.stopped = Some(error.to_string());
        return Ok(());
    }
    if let Asker::Function = asker
        && let record = cx.ledger.get::<AppRecord>(ROOT, &result.application).await?.value
        && is_application_suspended(loaded.valid(), &record)
    {
        result.stopped = Some("it is suspended".into());
        return Ok(());
    }
    if survey.decide().iter().any(|decision| decision.delete) {
        ask_instances(cx, &mut survey).await?;
    }
    result.versions = survey.decide();
    for decision in result.versions.iter_mut().rev().filter(|decision| decision.delete && !dry) {
        let version = &survey.versions[&decision.label];
        let outcome = match &result.stopped {
            Some(why) => Ok(Deletion::Postponed(why.clone())),
            None if !cx.clock.has_time() => Ok(out_of_time()),
            None => delete(cx, (&survey, &loaded), version, &decision.why, false).await,
        };
        let why = match outcome {
            Ok(Deletion::Deleted) => continue,
            Ok(Deletion::Spared(why)) => why,
            Ok(Deletion::Postponed(why)) => result.stopped.insert(why).clone(),
            Err(error) => result.stopped.insert(result.error.insert(error).to_string()).clone(),
        };
        (decision.delete, decision.why) = (false, why);
    }
    Ok(())
}

/// Warns of what threatens the quota or our versions, and wakes the uploads that wait for room.
async fn mind_quota(
    cx: &Controller,
    ours: Vec<&Application>,
    only: Option<&App>,
    versions: &[Version],
    freed: bool,
) -> Result<()> {
    let limit = cx.beanstalk.version_quota().await?.unwrap_or(usize::MAX);
    let earlier = cx.ledger.get::<RunRecord>(ROOT, "cleanup").await?.value.freed;
    let note = |run: &mut RunRecord| {
        run.freed = freed;
        // An upload that is woken may need the next run.
        run.running_until.take_if(|until| *until == cx.clock.deadline);
        let mut notices = vec![run.reported.news("near", quota::nearly_full(limit, versions))];
        // Only a run over every application knows that no more may go.
        if only.is_none() {
            notices.push(run.reported.news("full", quota::exhausted(limit, versions)));
        }
        for app in &ours {
            let topic = format!("lifecycle {}", app.name);
            notices.push(run.reported.news(&topic, quota::lifecycle_policy(app)));
        }
        notices.into_iter().flatten().collect()
    };
    cx.amend(ROOT, "cleanup", note).await?;
    // Waking them when nothing was freed would only bring this run round again. An upload may
    // have begun to wait just as the last run ended, though.
    let mut outcome = Ok(());
    for app in ours.iter().filter(|_| versions.len() < limit && (freed || earlier)) {
        let wake = async {
            announce_uploads(cx, &app.name, &objects(cx, &format!("{}/", app.name)).await?).await
        };
        outcome = outcome.and(wake.await);
    }
    outcome
}
