//! `history`: what was published, with its actor, reason and cause.

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde_json::json;

use crate::{
    aws::Result,
    cli::{Exit, Exited, Named, Session, Stop, moment::Moment},
    controller::{
        Controller,
        uploads::{known_applications, objects},
    },
    model::{
        App, BundleKey, EntryRecord, EnvName, EnvRecord, Kind, Notice, ROOT, id_at, short_actor,
    },
    plan::Target,
};

const DEFAULT_LIMIT: usize = 50;
const AT_ONCE: usize = 16;

/// The name under which an application's own events are kept.
const OWN: &str = "";

pub async fn run(
    session @ Session { cx, out, .. }: &Session,
    name: Option<&str>,
    limit: Option<usize>,
    since: Option<Moment>,
    until: Option<Moment>,
) -> Exited {
    let now = cx.now();
    let [since, until] = [since, until].map(|moment| moment.map(|it| it.before(now)));
    if let Some((since, until)) = since.zip(until)
        && until < since
    {
        return Err(Stop::usage(format!(
            "--until ({until:.0}) is earlier than --since ({since:.0}): swap them"
        )));
    }
    let named = match name {
        Some(name) => Some(session.named(name).await?),
        None => None,
    };
    let places = match &named {
        None => all_places(cx).await?,
        Some(Named::Application(app)) => places_of(cx, app).await?,
        Some(Named::Entries(entries)) => {
            let mut names = Vec::new();
            for name in entries.names() {
                names.extend(names_of_entry(cx, &entries.app, name).await?);
            }
            names.push(EnvName::known(OWN));
            names.into_iter().map(|name| (entries.app.clone(), name)).collect()
        }
    };
    let is_of_entry = matches!(named, Some(Named::Entries(_)));
    let id = |time: Timestamp| id_at(time.max(Timestamp::UNIX_EPOCH));
    let after = &since.map(id).unwrap_or_default();
    // A time to come leaves nothing out, and its id may be too long to sort.
    let before = &until.filter(|until| *until <= now).map(id);
    let limit = limit.unwrap_or(if since.is_some() { usize::MAX } else { DEFAULT_LIMIT });
    let read = |(app, name): (App, EnvName)| async move {
        let is_sifted = is_of_entry && &*name == OWN;
        let mut notices =
            cx.ledger.history_between(&app, &[name], after, before.as_deref()).await?;
        notices.retain(|notice| !is_sifted || concerns_every_entry(notice));
        Ok(latest(notices, limit))
    };
    let read: Result<_> = stream::iter(places).map(read).buffered(AT_ONCE).try_concat().await;
    let notices = latest(read?, limit);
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

/// Where all history is kept: the stack's own, and each application's.
async fn all_places(cx: &Controller) -> Result<Vec<(App, EnvName)>> {
    let mut places = vec![(App::known(ROOT), EnvName::known(OWN))];
    let objects = objects(cx, "").await?;
    for app in known_applications(cx, &objects).await? {
        places.extend(places_of(cx, &app).await?);
    }
    Ok(places)
}

/// Where an application's history is kept: under no name, and under each that has a record.
async fn places_of(cx: &Controller, app: &App) -> Result<Vec<(App, EnvName)>> {
    let mut names = BTreeSet::from([OWN.to_owned()]);
    names.extend(cx.ledger.ids::<EnvRecord>(app).await?);
    names.extend(cx.ledger.ids::<EntryRecord>(app).await?);
    Ok(names.into_iter().map(|name| (app.clone(), EnvName::known(name))).collect())
}

/// Where the history of an environment or a pair is kept: under its entry's name and any that it had
/// before, and under each side's.
pub async fn names_of_entry(cx: &Controller, app: &App, name: &EnvName) -> Result<Vec<EnvName>> {
    let loaded = cx.files.manifest_in_force(app).await?;
    let envs = cx.ledger.list::<_, EnvRecord>(app, EnvName::known).await?.records;
    let entries = cx.ledger.list::<_, EntryRecord>(app, EnvName::known).await?.records;
    let target = |name: &EnvName| Target::named(loaded.in_force()?, name);
    let last_entry = |env: &EnvName| envs.get(env)?.value.identity.entry.clone();
    // A renamed pair's old record still names the side that was live, which knows the new name.
    let last_live = |pair: &EnvName| entries.get(pair)?.value.pair.live.clone();

    let mut names = BTreeSet::from([name.clone()]);
    match target(name) {
        Some(target) => names.extend(target.names()),
        None => names.extend(last_entry(&last_live(name).unwrap_or(name.clone()))),
    }
    let is_side = |env: &&EnvName| last_entry(env).is_some_and(|entry| names.contains(&entry));
    names.extend(Vec::from_iter(envs.keys().filter(is_side).cloned()));
    let is_former = |pair: &&EnvName| last_live(pair).is_some_and(|side| names.contains(&side));
    names.extend(Vec::from_iter(entries.keys().filter(is_former).cloned()));
    Ok(names.into_iter().collect())
}

/// Whether one of an application's own events belongs in the history of each of its environments.
fn concerns_every_entry(notice: &Notice) -> bool {
    match notice.event {
        Kind::ChangeRequested | Kind::VersionWithdrawn | Kind::FileRejected => true,
        Kind::AlertCleared => notice.key.as_deref().is_some_and(is_a_file),
        _ => false,
    }
}

/// Whether an event's `key` is a manifest or a template, and not an upload.
fn is_a_file(key: &str) -> bool {
    BundleKey::parse(key).is_none()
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
