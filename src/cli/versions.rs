//! `versions`, `cleanup`, `delete` and `restore`.

use serde_json::json;

use super::{Exit, Outcome, Session, Stop};
use crate::{
    controller::{Asker, Cleaned, Deletion, Restoration},
    model::{
        beanstalk::VersionStatus,
        name::{App, Label},
        record::VersionState,
        text::list as listed,
    },
    plan::{quota, retention::Decision},
};

const HEADER: [&str; 4] = ["VERSION", "UPLOADED", "CLEANUP", "WHY"];

pub async fn list(session: &Session, app: &App) -> Outcome {
    session.require_application(app).await?;
    let all = session.aws().versions(None).await?;
    let (mut survey, wishes) = session.controller.survey(app, &all).await?;
    session.controller.ask_instances(&mut survey).await?;
    let mut versions = survey.decide();
    if let Err(error) = &wishes.manifest {
        session.out.progress(format!("The manifest's pins and rules are not counted: {error}"));
        versions
            .iter_mut()
            .filter(|v| v.needed_by.is_empty())
            .for_each(|v| v.why = "the manifest is broken".into());
    }
    let deleted = survey.records.iter().filter_map(|(label, stored)| match stored.value.state {
        VersionState::Deleted { at, .. } if stored.value.bundle.is_some() => Some((label, at)),
        _ => None,
    });
    let trash = deleted.clone().map(|(label, at)| {
        [
            label.to_string(),
            "-".into(),
            "deleted".into(),
            format!("at {at:.0}; `beanpole restore` brings it back"),
        ]
    });
    session
        .out
        .table(HEADER, versions.iter().map(|decision| row(decision, "would delete")).chain(trash));
    let quota = session.aws().version_quota().await?;
    if let Some(quota) = quota {
        session.out.line(format!("The region holds {} of {quota} versions.", all.len()));
    }
    let deleted: Vec<_> =
        deleted.map(|(label, at)| json!({ "label": label, "deleted": at })).collect();
    let region = json!({ "versions": all.len(), "quota": quota });
    session.out.value(
        &json!({ "application": app, "versions": versions, "deleted": deleted, "region": region }),
    );
    Ok(Exit::Fine)
}

pub async fn cleanup(session: &Session, app: Option<&App>, dry: bool) -> Outcome {
    if let Some(app) = app {
        session.require_application(app).await?;
    }
    let cleaned = session.for_minutes(15).clean(Asker::Operator(app), dry).await?;
    let warnings = warnings(session, &cleaned).await?;
    session.out.value(&json!({ "dry_run": dry, "applications": cleaned, "warnings": warnings }));
    for app in &cleaned {
        session.out.heading(&*app.application);
        let verb = if dry { "would delete" } else { "deleted" };
        if !app.versions.is_empty() {
            session.out.table(HEADER, app.versions.iter().map(|decision| row(decision, verb)));
        }
        for label in &app.purged {
            session.out.line(format!("From the trash, {verb} the bundle of {label}."));
        }
        let error = app.error.as_ref().map(ToString::to_string);
        // The JSON has no key for it.
        if let Some(error) = error.as_ref().filter(|_| session.out.json) {
            session.out.progress(format!("{}: {error}", app.application));
        }
        app.stopped
            .as_ref()
            .or(error.as_ref())
            .inspect(|why| session.out.trouble(format!("Stopped: {why}")));
    }
    warnings.iter().for_each(|warning| session.out.trouble(warning));
    let whole = cleaned.iter().all(|app| app.stopped.is_none() && app.error.is_none());
    Ok(if whole { Exit::Fine } else { Exit::Failed })
}

async fn warnings(session: &Session, cleaned: &[Cleaned]) -> Result<Vec<String>, Stop> {
    let aws = session.aws();
    let (limit, versions) = (aws.version_quota().await?, aws.versions(None).await?);
    let room = limit.and_then(|limit| {
        quota::exhausted(limit, &versions).or_else(|| quota::nearly_full(limit, &versions))
    });
    let mut apps = aws.applications(None).await?;
    apps.retain(|app| cleaned.iter().any(|cleaned| cleaned.application == app.name));
    let notices = room.into_iter().chain(apps.iter().filter_map(quota::lifecycle_policy));
    Ok(notices.map(|notice| notice.message).collect())
}

pub async fn delete(session: &Session, app: &App, label: &Label, force: bool) -> Outcome {
    session.require_application(app).await?;
    let controller = session.for_minutes(5);
    let missing = || Stop::failed(format!("{app} has no version {label}: see `beanpole versions`"));
    let version = session.aws().version(app, label).await?.ok_or_else(missing)?;
    let (mut survey, wishes) = controller.survey(app, std::slice::from_ref(&version)).await?;
    if !force {
        wishes
            .manifest
            .clone()
            .map_err(|error| Stop::failed(format!("its pins are unknown: {error}")))?;
        controller.ask_instances(&mut survey).await?;
        if let Some(claims) = survey.claims().get(label) {
            return Err(Stop::failed(format!(
                "{label} is needed: {}. --force deletes it anyway",
                listed(claims)
            )));
        }
    }
    let why = if force { "an operator forced it" } else { "an operator asked" };
    match controller.delete((&survey, &wishes), &version, why, force).await? {
        Deletion::Deleted
            if version.bundle.is_none() || version.status == VersionStatus::Failed =>
        {
            done(session, app, label, "deleted", "is deleted, and cannot be restored")
        }
        Deletion::Deleted => {
            done(session, app, label, "deleted", "is deleted. `beanpole restore` brings it back")
        }
        Deletion::Spared(why) | Deletion::Postponed(why) => {
            Err(Stop::failed(format!("{label} was not deleted: {why}")))
        }
    }
}

pub async fn restore(session: &Session, app: &App, label: &Label) -> Outcome {
    session.require_application(app).await?;
    let why = match session.for_minutes(5).restore(app, label, true).await? {
        Restoration::Restored => return done(session, app, label, "restored", "is restored"),
        Restoration::Present => {
            return done(session, app, label, "present", "is a version already");
        }
        Restoration::Gone => "no bundle is kept for it. Upload it again",
        Restoration::Busy => "it is being deleted or registered. Try again in a few minutes",
        Restoration::QuotaFull => {
            "the region's quota is full. Cleanup has been asked to make room; try again"
        }
    };
    Err(Stop::failed(format!("{label} cannot be restored: {why}")))
}

fn done(session: &Session, app: &App, label: &Label, outcome: &str, words: &str) -> Outcome {
    session.out.line(format!("{label} {words}."));
    session.out.value(&json!({ "application": app, "label": label, "outcome": outcome }));
    Ok(Exit::Fine)
}

fn row(decision: &Decision, verb: &str) -> [String; 4] {
    let fate = if decision.delete { verb } else { "keep" };
    [
        decision.label.to_string(),
        format!("{:.0}", decision.uploaded),
        fate.into(),
        decision.why.clone(),
    ]
}
