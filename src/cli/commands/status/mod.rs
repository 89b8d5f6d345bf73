//! `status`: one table for whoever is on call, or one entry's story.

mod gather;
mod story;
mod table;

use std::collections::BTreeSet;

use futures_util::{StreamExt, stream};
use serde_json::json;

use self::gather::Standing;
use super::history::names_of_entry;
use crate::{
    cli::{Entries, Exit, Exited, Session, Stop},
    controller::uploads::{drop_phantoms, known_applications, objects},
    model::{App, list},
};

/// How many applications are read at once.
const AT_ONCE: usize = 4;

pub async fn run(session @ Session { cx, .. }: &Session, name: Option<&str>) -> Exited {
    let Some(name) = name else {
        let objects = objects(cx, "").await?;
        let mut apps = known_applications(cx, &objects).await?;
        drop_phantoms(&mut apps, &objects, &cx.beanstalk.applications(None).await?);
        return of_applications(session, apps).await;
    };
    // An application wins over an environment of the same name, which is then `APP/ENV`.
    let app = name.strip_suffix('/').unwrap_or(name).parse::<App>().ok();
    if let Some(app) = &app
        && (!matches!(cx.files.manifest(app).await?.manifest, Ok(None))
            || !cx.beanstalk.applications(Some(app)).await?.is_empty())
    {
        return of_applications(session, [app.clone()].into()).await;
    }
    match (session.find_entries(name).await?, app) {
        (Some(entries), _) => of_entries(session, &entries).await,
        (None, app) => {
            let unknown = match app {
                Some(app) => session.require_application(&app).await.err(),
                None => None,
            };
            let others = unknown.map_or("see `beanpole status`".into(), |Stop(_, why)| why);
            Err(Stop::failed(format!("there is no environment {name}; {others}")))
        }
    }
}

async fn of_applications(Session { cx, out, .. }: &Session, apps: BTreeSet<App>) -> Exited {
    if apps.is_empty() {
        out.line("The bucket holds no application yet. Start from `beanpole import APP`.");
    }
    let read = |app| async move { (app, Box::pin(Standing::read(cx, app)).await) };
    let mut all = Vec::new();
    let mut unread = Vec::new();
    for (app, standing) in stream::iter(&apps).map(read).buffered(AT_ONCE).collect::<Vec<_>>().await
    {
        match standing {
            Ok(standing) => {
                unread.extend(standing.unread.iter().map(|error| (app, error.clone())));
                all.push(standing);
            }
            Err(error) => unread.push((app, format!("{app}: {error}"))),
        }
    }
    table::show(out, &all, &unread, cx.now());
    out.value(&json!({ "applications": all }));
    conclude(unread.into_iter().map(|(_, error)| error).collect())
}

/// The story of one entry, or of each member of a group in its order.
async fn of_entries(Session { cx, out, .. }: &Session, entries: &Entries) -> Exited {
    let (app, name) = (&entries.app, &entries.name);
    let mut standing = Box::pin(Standing::read(cx, app)).await?;
    let envs = &mut standing.report.environments;
    let entry_of = |name| Some(envs.iter().find(|env| env.belongs_to(name))?.entry_name().clone());
    let names = Vec::from_iter(entries.names().iter().filter_map(entry_of));
    envs.retain(|env| names.iter().any(|name| env.belongs_to(name)));
    standing.entries.retain(|summary| names.contains(&summary.name));
    standing.entries.sort_by_key(|summary| names.iter().position(|name| *name == summary.name));
    for summary in &mut standing.entries {
        let history = async {
            cx.ledger.history(app, &names_of_entry(cx, app, &summary.name).await?, "").await
        };
        match history.await {
            Ok(history) => {
                summary.last_failure = history.into_iter().rfind(|it| it.event.is_a_failure())
            }
            Err(error) => standing.unread.push(format!("its history: {error}")),
        }
    }
    for (at, summary) in standing.entries.iter().enumerate() {
        if at > 0 {
            out.line("");
        }
        story::show(out, &standing, summary, cx.now());
    }
    if standing.entries.is_empty() && standing.unread.is_empty() {
        out.line(format!(
            "{name} is not in the manifest, and does not run. See `beanpole history {name}`."
        ));
    }
    out.value(&json!({ "applications": [&standing] }));
    conclude(standing.unread)
}

fn conclude(unread: Vec<String>) -> Exited {
    if unread.is_empty() { Ok(Exit::Fine) } else { Err(Stop::failed(list(unread))) }
}
