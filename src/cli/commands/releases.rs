//! `releases`: what an entry has run, newest first.

use std::collections::BTreeSet;

use serde_json::json;

use crate::{
    cli::{Exit, Exited, Session},
    controller::command::target_of,
    model::{EntryRecord, short_actor},
    plan::report::{ReleaseReport, release_reports},
};

/// How much of the id of a release's settings is shown.
const SHORT_ID: usize = 6;

pub async fn run(session @ Session { cx, out, .. }: &Session, env: &str) -> Exited {
    let (app, name) = session.environment(env).await?;
    let loaded = cx.files.manifest_in_force(&app).await?;
    let name = target_of(&loaded, &app, &name)?.name;
    let releases =
        release_reports(&cx.ledger.get::<EntryRecord>(&app, &name).await?.value.releases);
    out.value(&json!({ "application": app, "environment": name, "releases": releases }));
    if releases.is_empty() {
        out.line(format!("{name} has no release on record yet."));
    } else {
        let heads = ["RELEASE", "VERSION", "SETTINGS", "PLATFORM", "VERDICT", "TIME", "WHO", "WHY"];
        let branches = BTreeSet::from_iter(releases.iter().flat_map(|it| &it.platform_branch));
        out.table(heads, releases.iter().map(|release| row(release, branches.len() > 1)));
    }
    Ok(Exit::Fine)
}

fn row(release: &ReleaseReport, with_branch: bool) -> [String; 8] {
    let platform = match (&release.platform_branch, &release.platform) {
        (Some(branch), Some(version)) if with_branch => Some(format!("{branch} {version}")),
        (_, version) => version.clone(),
    };
    let or_dash = |text: Option<&str>| text.unwrap_or("-").to_owned();
    let verdict = json!(release.verdict).as_str().unwrap_or_default().to_owned();
    [
        release.number.to_string(),
        or_dash(release.version.as_deref()),
        or_dash(release.settings.as_ref().and_then(|id| id.as_ref().get(..SHORT_ID))),
        or_dash(platform.as_deref()),
        if release.current { format!("{verdict}, current") } else { verdict },
        format!("{:.0}", release.time),
        short_actor(&release.actor).into(),
        release.reason.clone().unwrap_or_default(),
    ]
}
