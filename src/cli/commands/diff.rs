//! `diff`: how two environments or releases differ.

use crate::{
    aws::{Filter, values},
    cli::{Exit, Exited, Out, Session, Stop},
    controller::{Controller, command::target_of},
    model::{App, AppRecord, EntryRecord, EnvName, EnvRecord, ROOT, options},
    plan::{
        diff::{Diff, Live, OptionDiff, Recorded, Side, Summary, compare},
        report::Verb,
    },
};

pub async fn run(session: &Session, from: &str, to: &str, show_values: bool) -> Exited {
    let from = read(session, from).await?;
    let to = read(session, to).await?;
    let diff = compare(&from, &to, show_values).map_err(|why| Stop::usage(why.to_string()))?;
    session.out.value(&diff);
    show(&session.out, &diff);
    Ok(Exit::Fine)
}

/// Reads what `ENV` or `ENV@N` names.
async fn read(session: &Session, text: &str) -> Result<Side, Stop> {
    // An application's name may have an `@` of its own.
    let Some((env, number)) = text.rsplit_once('@').filter(|(_, end)| !end.contains('/')) else {
        let (app, name) = session.environment(text).await?;
        return Ok(Side::Live(live(&session.cx, &app, &name).await?.into()));
    };
    let number = number.parse().map_err(|_| {
        Stop::usage(format!(
            "{text} names no release: give a number from `beanpole releases {env}`"
        ))
    })?;
    let (app, name) = session.environment(env).await?;
    let unknown =
        || Stop::failed(format!("{env} has no release {number}: see `beanpole releases {env}`"));
    let recorded = recorded(&session.cx, app, &name, number).await?.ok_or_else(unknown)?;
    Ok(Side::Recorded(recorded.into()))
}

/// The environment of this name, or the live side of the pair.
async fn live(cx: &Controller, app: &App, name: &EnvName) -> Result<Live, Stop> {
    let loaded = cx.files.manifest_in_force(app).await?;
    let entry = loaded.in_force().and_then(|manifest| manifest.entries.get(name));
    let names = entry.map_or(vec![name.clone()], |entry| entry.members(name).to_vec());
    let mut envs = cx.beanstalk.environments(&Filter { names, ..Filter::app(app) }).await?;
    envs.retain(|env| env.is_alive());
    let pair = entry.filter(|entry| entry.pair.is_some());
    let env = match pair.and_then(|pair| pair.cname_prefix.as_deref()) {
        Some(prefix) => envs.into_iter().find(|env| env.holds(prefix)).ok_or_else(|| {
            Stop::failed(format!(
                "neither side of {name} holds the CNAME prefix {prefix}: name one"
            ))
        })?,
        None => envs.pop().ok_or_else(|| {
            Stop::failed(format!("no environment {name} is running: see `beanpole status {app}`"))
        })?,
    };
    let held = cx.beanstalk.settings(app, &env.name).await?;
    let record = cx.ledger.get::<EnvRecord>(app, &env.name).await?.value;
    Ok(Live::new(env, held, record.settings.applied))
}

/// The release with this number, of the entry that a name belongs to, if it is listed.
async fn recorded(
    cx: &Controller,
    app: App,
    name: &EnvName,
    number: u32,
) -> Result<Option<Recorded>, Stop> {
    let loaded = cx.files.manifest_in_force(&app).await?;
    let entry = target_of(&loaded, &app, name)?.name;
    let releases = cx.ledger.get::<EntryRecord>(&app, &entry).await?.value.releases;
    let Some(release) = releases.get(number).cloned() else { return Ok(None) };
    let outline = match &release.parts.settings {
        Some(id) => values::load_outline(&cx.bucket, &app, id).await?,
        None => None,
    };
    let salt = cx.ledger.get::<AppRecord>(ROOT, &app).await?.value.salt;
    Ok(Some(Recorded { app, entry, release, outline, salt }))
}

fn show(out: &Out, diff: &Diff) {
    let Diff { from, to, .. } = diff;
    let verdict = match &diff.options {
        _ if diff.differs => "",
        Some(_) => ": no difference",
        None => ": no difference in what could be compared",
    };
    out.heading(format!("{} -> {}{verdict}", from.name(), to.name()));
    if diff.version_differs {
        let [from, to] = [from, to].map(|side| side.version.as_deref().unwrap_or("none"));
        out.line(format!("  version: {from} -> {to}"));
    }
    if diff.platform_differs {
        out.line(format!("  platform: {} -> {}", platform(from, to), platform(to, from)));
    }
    let options = diff.options.as_deref().unwrap_or_default();
    let names = options::short_names(options.iter().map(|option| &option.option));
    for (name, option) in names.iter().zip(options) {
        out.line(format!("  {}", line(name, option)));
    }
    diff.notes.iter().for_each(|note| out.line(format!("note: {note}")));
}

/// A side's platform version, with its branch if the other side is on another.
fn platform(side: &Summary, other: &Summary) -> String {
    let version = side.platform.as_deref().unwrap_or_default();
    match &side.platform_branch {
        Some(branch) if side.platform_branch != other.platform_branch => {
            format!("{branch} {version}")
        }
        _ => version.into(),
    }
}

fn line(name: &str, option: &OptionDiff) -> String {
    let [from, to] = [&option.from, &option.to]
        .map(|value| value.as_ref().map_or("(hidden)".into(), |value| format!("{value:?}")));
    match option.action {
        Verb::Remove => format!("- {name} = {from}"),
        Verb::Add => format!("+ {name} = {to}"),
        Verb::Change => format!("~ {name}: {from} -> {to}"),
    }
}
