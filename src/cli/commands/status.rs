//! `status`: the one command for the worst night.

use serde_json::json;

use super::plan::explain_state;
use crate::{
    cli::{Exit, Exited, Out, Session, Stop},
    controller::{
        Controller, LocalFiles, Scope,
        preview::{self, look},
        uploads::{drop_phantoms, known_applications, objects},
    },
    model::{App, Outcome, UploadRecord},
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
    let mut reports = Vec::new();
    for app in &apps {
        let snapshot = look(cx, app, &Scope::Whole, &LocalFiles::default()).await?;
        let report = preview::report(cx, snapshot, Detail::Quick).await?;
        let uploads = uploads(cx, app).await?;
        show(out, &report, &uploads);
        let mut value = serde_json::to_value(report)?;
        value["uploads"] = json!(uploads);
        reports.push(value);
    }
    out.value(&json!({ "applications": reports }));
    Ok(Exit::Fine)
}

/// The uploads that are waiting, and the newest one if it was refused.
async fn uploads(cx: &Controller, app: &App) -> Result<Vec<String>, Stop> {
    let records = cx.ledger.all::<_, UploadRecord>(app, String::from).await?;
    let waiting = records.iter().filter_map(|(path, stored)| {
        Some(format!("{app}/{path} waits: {}", stored.value.waiting?.explain(app)))
    });
    let latest = records.values().filter_map(|stored| stored.value.handled.last());
    let newest = latest.max_by_key(|last| &last.stamp);
    let refused = newest.and_then(|last| match &last.outcome {
        Outcome::Rejected { reason } => Some(format!("{} was refused: {reason}", last.stamp.key)),
        _ => None,
    });
    Ok(waiting.chain(refused).collect())
}

fn show(out: &Out, report: &AppReport, uploads: &[String]) {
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
    uploads.iter().for_each(|trouble| out.trouble(trouble));
    if !report.environments.is_empty() {
        let header = ["ENVIRONMENT", "VERSION", "HEALTH", "TEMPLATE", "DRIFT", "STATE"];
        out.table(header, report.environments.iter().map(row));
    }
    for env in report.environments.iter().filter(|env| env.managed) {
        let waits = env.waits_for(|wait| *wait != Wait::Idle);
        if waits || [&env.drift, &env.overrides, &env.notes].iter().any(|list| !list.is_empty()) {
            out.heading(format!("{}:", env.name));
            explain_state(out, env);
        }
    }
}

fn row(env: &EnvReport) -> [String; 6] {
    let side = env.live.map_or("", |live| if live { " (live)" } else { " (idle)" });
    let has = |wanted: fn(&Wait) -> bool| env.waits_for(wanted);
    let state = match &env.next {
        Some(next) => &format!("about to {next}"),
        None if env.is_troubled() => "needs attention",
        None if !env.managed => "not in the manifest",
        None if has(|wait| matches!(wait, Wait::Held { .. } | Wait::SettingsHeld)) => "held",
        None if has(|wait| *wait == Wait::Suspended) => "suspended",
        None if has(|wait| *wait == Wait::Terminated) => "terminated",
        None if has(|wait| matches!(wait, Wait::InFlight { .. } | Wait::Watching { .. })) => {
            "rolling out"
        }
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
    ]
}
