//! `status`: the one command for the worst night.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::plan::explain_state;
use crate::{
    aws::Error,
    cli::{Exit, Exited, Out, Session, Stop},
    controller::{
        Controller, LocalFiles, Scope, apply,
        faults::standing,
        preview::{look, report_what_can_be_read},
        uploads::{drop_phantoms, known_applications, objects},
    },
    ledger::Listing,
    model::{App, ApplyRecord, Currency, Outcome, UploadRecord, list},
    plan::{
        Wait,
        report::{AppReport, Detail, EnvReport},
    },
};

pub async fn run(session @ Session { cx, out, .. }: &Session, app: Option<App>) -> Exited {
    let apps = match app {
        Some(app) if matches!(cx.files.manifest(&app).await?.manifest, Ok(None)) => {
            session.require_application(&app).await?;
            [app].into()
        }
        Some(app) => [app].into(),
        None => {
            let objects = objects(cx, "").await?;
            let mut apps = known_applications(cx, &objects).await?;
            drop_phantoms(&mut apps, &objects, &cx.beanstalk.applications(None).await?);
            apps
        }
    };
    if apps.is_empty() {
        out.line("The bucket holds no application yet. Start from `beanpole import APP`.");
    }
    let (mut reports, mut unread) = (Vec::new(), Vec::new());
    for app in &apps {
        match show_application(session, app, &mut unread).await {
            Ok(report) => reports.push(report),
            Err(Stop(_, error)) => unread.push(format!("{app}: {error}")),
        }
    }
    out.value(&json!({ "applications": reports }));
    if unread.is_empty() { Ok(Exit::Fine) } else { Err(Stop::failed(list(unread))) }
}

/// Shows as much as can be read, adds the rest to `unread`, and returns the JSON.
async fn show_application(
    Session { cx, out, .. }: &Session,
    app: &App,
    unread: &mut Vec<String>,
) -> Result<Value, Stop> {
    let snapshot = look(cx, app, &Scope::Whole, &LocalFiles::default()).await?;
    let applies = snapshot.loaded.staging.0.clone().map(|it| it.value);
    let rejected = snapshot.record.value.reported.clone();
    let (report, errors) = report_what_can_be_read(cx, snapshot, Detail::Quick).await;
    unread.extend(errors.iter().map(|(name, error)| format!("{name}: {error}")));
    let mut or_note = |lines: Result<Vec<String>, Error>| {
        lines.inspect_err(|error| unread.push(format!("{app}: {error}"))).unwrap_or_default()
    };
    let (mut faults, uploads) = (or_note(standing(cx, app).await), or_note(uploads(cx, app).await));
    faults.extend(unfinished(cx, app, applies).await);
    // We may be able to read a template that the functions may not.
    let sound = report.environments.iter().filter(|env| !env.waits_for(Wait::is_bad_input));
    for name in BTreeSet::from_iter(sound.flat_map(|env| &env.templates)) {
        faults.extend(rejected.has(&format!("template {name}")).then(|| {
            format!("The template {name} is held up: the functions could not use it. See `beanpole history {app}/`")
        }));
    }
    show(out, &report, &[&faults[..], &uploads].concat());
    let mut value = serde_json::to_value(report)?;
    (value["faults"], value["uploads"]) = (json!(faults), json!(uploads));
    Ok(value)
}

/// What is left of any apply that did not finish.
async fn unfinished(
    cx: &Controller,
    app: &App,
    applies: Result<ApplyRecord, Error>,
) -> Option<String> {
    match applies {
        Err(error) => Some(format!("Every file that `beanpole apply` wrote is held up: {error}")),
        Ok(ApplyRecord { open: Some(began), .. }) => Some(format!(
            "An apply that began at {began:.0} has not finished, and has changed nothing. If it was interrupted, run it again"
        )),
        Ok(ApplyRecord { void, .. }) if void.is_empty() => None,
        Ok(_) => {
            let paths = list(apply::read(cx, app).await.ok()?.covered.keys());
            (!paths.is_empty()).then(|| format!(
                "S3 shows {paths} as an unfinished apply left it, which beanpole passes over. Run `beanpole apply` again"
            ))
        }
    }
}

/// The uploads that are waiting, and the newest one if it was refused.
async fn uploads(cx: &Controller, app: &App) -> Result<Vec<String>, Error> {
    let Listing { records, damaged } = cx.ledger.list::<_, UploadRecord>(app, String::from).await?;
    let waiting = records.iter().filter_map(|(path, it)| Some((path, it.value.why_waiting(app)?)));
    let waiting = waiting.chain(damaged.iter().map(|(path, error)| (path, error.to_string())));
    let waiting = waiting.map(|(path, why)| format!("{app}/{path} waits: {why}"));
    let latest = records.values().filter_map(|stored| stored.value.handled.last());
    let newest = latest.max_by_key(|last| &last.stamp);
    let refused = newest.and_then(|last| match &last.outcome {
        Outcome::Rejected { reason } => Some(format!("{} was refused: {reason}", last.stamp.key)),
        _ => None,
    });
    Ok(waiting.chain(refused).collect())
}

fn show(out: &Out, report: &AppReport, troubles: &[String]) {
    let mode = if report.observe_only { " (observe-only)" } else { "" };
    out.heading(format!("{}{mode}", report.application));
    if let Some(error) = &report.manifest_error {
        let rest = match report.environments.iter().any(|env| env.managed) {
            true => "Watches, rollbacks and commands go by the last good one",
            false => "There is no earlier good one, so rollbacks wait too",
        };
        out.trouble(error);
        out.trouble(format!("The manifest is broken, so nothing new starts. {rest}."));
    }
    troubles.iter().for_each(|trouble| out.trouble(trouble));
    if !report.environments.is_empty() {
        let header = ["ENVIRONMENT", "VERSION", "HEALTH", "TEMPLATE", "DRIFT", "STATE", "PLATFORM"];
        out.table(header, report.environments.iter().map(row));
    }
    for env in report.environments.iter().filter(|env| env.managed) {
        let waits = env.waits_for(|wait| *wait != Wait::Idle);
        let waits = waits || env.gates.iter().any(|it| !matches!(it.wait, Wait::Unapproved { .. }));
        if waits || [&env.drift, &env.overrides, &env.notes].iter().any(|list| !list.is_empty()) {
            out.heading(format!("{}:", env.name));
            explain_state(out, env);
        }
    }
}

fn row(env: &EnvReport) -> [String; 7] {
    let side = env.live.map_or("", |live| if live { " (live)" } else { " (idle)" });
    let has = |wanted: fn(&Wait) -> bool| env.waits_for(wanted);
    let state = match &env.next {
        _ if has(|wait| matches!(wait, Wait::Failing { .. })) => "needs attention",
        Some(next) => &format!("about to {next}"),
        None if env.is_troubled() => "needs attention",
        None if !env.managed => "not in the manifest",
        None if has(|wait| matches!(wait, Wait::Held { .. } | Wait::SettingsHeld)) => "held",
        None if has(|wait| *wait == Wait::Suspended) => "suspended",
        None if has(|wait| *wait == Wait::Terminated) => "terminated",
        None if has(|wait| matches!(wait, Wait::InFlight { .. } | Wait::Watching { .. })) => {
            "rolling out"
        }
        None if env.gates.iter().any(|it| matches!(it.wait, Wait::Frozen { .. })) => "frozen",
        None if env.pending || has(|wait| matches!(wait, Wait::Approval { .. })) => "waiting",
        None => "up to date",
    };
    let or_dash = |text: String| if text.is_empty() { "-".into() } else { text };
    [
        format!("{}{side}", env.name),
        env.version.as_deref().unwrap_or("-").into(),
        env.health.map_or("-".into(), |health| format!("{health:?}")),
        or_dash(env.templates.join(", ")),
        if env.drift.is_empty() { "-".into() } else { env.drift.len().to_string() },
        state.into(),
        env.platform.as_ref().map_or("-".into(), Currency::summary),
    ]
}
