//! `versions`, `cleanup`, `delete` and `restore`.

use serde_json::json;

use crate::{
    cli::{Exit, Exited, Session, Stop},
    controller::{
        Controller,
        cleanup::{
            Asker, Cleaned, clean,
            deletion::{self, ask_instances, survey},
        },
        register::version,
    },
    model::{App, Label, ROOT, RunRecord, Signature, VersionState, VersionStatus, list},
    plan::versions::{deletion::Deletion, quota, restoration::Restoration, retention::Decision},
};

const HEADER: [&str; 5] = ["VERSION", "UPLOADED", "CLEANUP", "WHY", "DESCRIPTION"];

pub async fn show(session @ Session { cx, out, .. }: &Session, app: &App) -> Exited {
    session.require_application(app).await?;
    let all = cx.beanstalk.versions(None).await?;
    let (mut survey, loaded) = survey(cx, app, &all).await?;
    ask_instances(cx, &mut survey).await?;
    let mut versions = survey.decide();
    if let Err(error) = &loaded.manifest {
        out.progress(format!("The manifest's pins and rules are not counted: {error}"));
        let unneeded = versions.iter_mut().filter(|version| version.needed_by.is_empty());
        unneeded.for_each(|version| version.why = "the manifest is broken".into());
    }
    let rejected = &survey.rejected;
    let deleted = survey.records.iter().filter_map(|(label, stored)| match stored.value.state {
        VersionState::Deleted { at, .. } if stored.value.bundle.is_some() => Some((label, at)),
        _ => None,
    });
    let trash = deleted.clone().map(|(label, at)| {
        let why = format!("at {at:.0}; `beanpole restore` brings it back");
        [
            label.to_string(),
            "-".into(),
            "deleted".into(),
            why,
            survey.records[label].value.description.clone().unwrap_or_default(),
        ]
    });
    let rows = versions.iter().map(|decision| row(decision, "would delete"));
    out.table(HEADER, rows.chain(trash));
    for (label, signature) in
        rejected.iter().filter(|(label, _)| versions.iter().any(|it| it.label == **label))
    {
        out.line(format!("{label} was rejected {signature}."));
    }
    let rejected = Vec::from_iter(rejected.iter().map(|(label, Signature { at, author })| {
        json!({ "label": label, "time": at, "actor": author.actor, "reason": author.reason })
    }));
    let quota = cx.beanstalk.version_quota().await?;
    if let Some(quota) = quota {
        out.line(format!("The region holds {} of {quota} versions.", all.len()));
    }
    let deleted: Vec<_> =
        deleted.map(|(label, at)| json!({ "label": label, "deleted": at })).collect();
    let region = json!({ "versions": all.len(), "quota": quota });
    out.value(
        &json!({ "application": app, "versions": versions, "deleted": deleted, "rejected": rejected, "region": region }),
    );
    Ok(Exit::Fine)
}

pub async fn cleanup(session: &Session, app: Option<&App>, dry: bool) -> Exited {
    let Session { cx, out, .. } = session;
    if let Some(app) = app {
        session.require_application(app).await?;
    }
    if !dry {
        warn_if_observing(session).await?;
    }
    let cleaned = clean(&session.for_minutes(15), Asker::Operator(app), dry).await?;
    let warnings = warnings(cx, &cleaned).await?;
    out.value(&json!({ "dry_run": dry, "applications": cleaned, "warnings": warnings }));
    for app in &cleaned {
        out.heading(&*app.application);
        let verb = if dry { "would delete" } else { "deleted" };
        if !app.versions.is_empty() {
            out.table(HEADER, app.versions.iter().map(|decision| row(decision, verb)));
        }
        for label in &app.purged {
            out.line(format!("From the trash, {verb} the bundle of {label}."));
        }
        let error = app.error.as_ref().map(ToString::to_string);
        // The JSON has no key for it.
        if out.json
            && let Some(error) = &error
        {
            out.progress(format!("{}: {error}", app.application));
        }
        if let Some(why) = app.stopped.as_ref().or(error.as_ref()) {
            out.trouble(format!("Stopped: {why}"));
        }
    }
    warnings.iter().for_each(|warning| out.trouble(warning));
    let whole = cleaned.iter().all(|app| app.stopped.is_none() && app.error.is_none());
    Ok(if whole { Exit::Fine } else { Exit::Failed })
}

async fn warnings(cx: &Controller, cleaned: &[Cleaned]) -> Result<Vec<String>, Stop> {
    let limit = cx.beanstalk.version_quota().await?;
    let versions = cx.beanstalk.versions(None).await?;
    let room = limit.and_then(|limit| {
        quota::exhausted(limit, &versions).or_else(|| quota::nearly_full(limit, &versions))
    });
    let mut apps = cx.beanstalk.applications(None).await?;
    apps.retain(|app| cleaned.iter().any(|cleaned| cleaned.application == app.name));
    let notices = room.into_iter().chain(apps.iter().filter_map(quota::lifecycle_policy));
    Ok(notices.map(|alert| alert.notice.message).collect())
}

pub async fn delete(session: &Session, app: &App, label: &Label, force: bool) -> Exited {
    session.require_application(app).await?;
    let label = &session.label(app, label).await?;
    warn_if_observing(session).await?;
    let cx = &session.for_minutes(5);
    let missing = || Stop::failed(format!("{app} has no version {label}: see `beanpole versions`"));
    let version = session.cx.beanstalk.version(app, label).await?.ok_or_else(missing)?;
    let (mut survey, loaded) = survey(cx, app, std::slice::from_ref(&version)).await?;
    if !force {
        let unknown = |error| Stop::failed(format!("its pins are unknown: {error}"));
        loaded.manifest.as_ref().map_err(unknown)?;
        ask_instances(cx, &mut survey).await?;
        if let Some(claims) = survey.claims().get(label) {
            let why = format!("{label} is needed: {}. --force deletes it anyway", list(claims));
            return Err(Stop::failed(why));
        }
    }
    let why = if force { "an operator forced it" } else { "an operator asked" };
    let is_final = version.bundle.is_none() || version.status == VersionStatus::Failed;
    let words = match deletion::delete(cx, (&survey, &loaded), &version, why, force).await? {
        Deletion::Deleted if is_final => "is deleted, and cannot be restored",
        Deletion::Deleted => "is deleted. `beanpole restore` brings it back",
        Deletion::Spared(why) | Deletion::Postponed(why) => {
            return Err(Stop::failed(format!("{label} was not deleted: {why}")));
        }
    };
    done(session, app, label, "deleted", words)
}

pub async fn restore(session: &Session, app: &App, label: &Label) -> Exited {
    session.require_application(app).await?;
    let label = &session.label(app, label).await?;
    warn_if_observing(session).await?;
    let why = match version::restore(&session.for_minutes(5), app, label, true).await? {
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

async fn warn_if_observing(Session { cx, out, .. }: &Session) -> Result<(), Stop> {
    if cx.ledger.get::<RunRecord>(ROOT, "resync").await?.value.observe_only {
        out.progress(
            "warning: the stack only observes, but this command acts, with your own rights",
        );
    }
    Ok(())
}

fn done(session: &Session, app: &App, label: &Label, outcome: &str, words: &str) -> Exited {
    session.out.line(format!("{label} {words}."));
    session.out.value(&json!({ "application": app, "label": label, "outcome": outcome }));
    Ok(Exit::Fine)
}

fn row(decision: &Decision, verb: &str) -> [String; 5] {
    let fate = if decision.delete { verb } else { "keep" };
    let Decision { label, uploaded, why, description, .. } = decision;
    [
        label.to_string(),
        format!("{uploaded:.0}"),
        fate.into(),
        why.clone(),
        description.clone().unwrap_or_default(),
    ]
}
