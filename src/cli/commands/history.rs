//! `history`: what was published, with its actor, reason and cause.

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use crate::{
    aws::Result,
    cli::{Exit, Exited, Named, Session, moment::Moment},
    controller::{
        Controller,
        command::target_of,
        uploads::{known_applications, objects},
    },
    model::{App, EntryRecord, EnvName, EnvRecord, Notice, ROOT, id_at},
};

const DEFAULT_LIMIT: usize = 50;
const AT_ONCE: usize = 16;

pub async fn run(
    session @ Session { cx, out, .. }: &Session,
    name: Option<&str>,
    limit: Option<usize>,
    since: Option<Moment>,
) -> Exited {
    let places = match name {
        None => {
            let mut places = vec![(App::known(ROOT), EnvName::known(""))];
            let objects = objects(cx, "").await?;
            for app in known_applications(cx, &objects).await? {
                places.extend(places_of(cx, &app).await?);
            }
            places
        }
        Some(name) => match session.named(name).await? {
            Named::Application(app) => places_of(cx, &app).await?,
            Named::Environment(app, name) => {
                let loaded = cx.files.manifest_in_force(&app).await?;
                let names = target_of(&loaded, &app, &name).map_or(vec![name], |it| it.names());
                names.into_iter().map(|name| (app.clone(), name)).collect()
            }
        },
    };
    let after = &since
        .map(|since| id_at(since.before(cx.now()).max(Default::default())))
        .unwrap_or_default();
    let limit = limit.unwrap_or(if since.is_some() { usize::MAX } else { DEFAULT_LIMIT });
    let read = |(app, name): (App, EnvName)| async move {
        cx.ledger.history(&app, &[name], after).await.map(|notices| latest(notices, limit))
    };
    let notices =
        latest(stream::iter(places).map(read).buffered(AT_ONCE).try_concat().await?, limit);
    out.value(&json!({ "history": notices }));
    let several = |part: fn(&Notice) -> Option<&str>| {
        notices.windows(2).any(|it| part(&it[0]) != part(&it[1]))
    };
    let (apps, envs) =
        (several(|it| it.application.as_deref()), several(|it| it.environment.as_deref()));
    let row = |notice: &Notice| {
        let app = notice.application.as_deref().filter(|_| apps);
        let place =
            Vec::from_iter(app.into_iter().chain(notice.environment.as_deref().filter(|_| envs)));
        let colon = if place.is_empty() { "" } else { ": " };
        let text = format!("{}{colon}{}", place.join("/"), sentence(notice));
        let actor = short_actor(&notice.actor);
        [format!("{:.0}", notice.time), notice.event.name().into(), actor.into(), text]
    };
    out.table(["TIME", "EVENT", "WHO", "WHAT AND WHY"], notices.iter().map(row));
    Ok(Exit::Fine)
}

/// The end of an ARN, which is what tells people apart.
pub fn short_actor(actor: &str) -> &str {
    actor.splitn(6, ':').nth(5).unwrap_or(actor)
}

/// Where an application's history is kept: under no name, and under each that has a record.
async fn places_of(cx: &Controller, app: &App) -> Result<Vec<(App, EnvName)>> {
    let mut names = BTreeSet::from([String::new()]);
    names.extend(cx.ledger.ids::<EnvRecord>(app).await?);
    names.extend(cx.ledger.ids::<EntryRecord>(app).await?);
    Ok(names.into_iter().map(|name| (app.clone(), EnvName::known(name))).collect())
}

fn latest(mut notices: Vec<Notice>, limit: usize) -> Vec<Notice> {
    notices.sort_by(|a, b| a.id.cmp(&b.id));
    notices.split_off(notices.len().saturating_sub(limit))
}

fn sentence(Notice { message, cause, reason, .. }: &Notice) -> String {
    let parts = [("Cause", cause), ("Reason", reason)].into_iter();
    parts.fold(message.clone(), |text, (name, part)| match part {
        Some(part) => format!("{}. {name}: {part}", text.trim_end_matches('.')),
        None => text,
    })
}
