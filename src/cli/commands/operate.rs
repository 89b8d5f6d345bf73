//! The commands that ask something of an environment.

use std::io;

use serde_json::json;

use super::plan::show;
use crate::{
    cli::{Exit, Exited, Named, Out, Session, Stop, args::Follow, args::NameOrApp, follow},
    controller::{
        LocalFiles, Scope,
        command::{self, Recorded, suspend_application, target_of},
        preview::{self, look},
    },
    model::{App, AppRecord, EntryRecord, EnvName, Manifest, ROOT, Stored},
    plan::{
        command::{OperatorCommand, apply},
        progress::Followed,
        report::Detail,
    },
};

pub async fn give_to(session: &Session, env: &str, command: OperatorCommand) -> Exited {
    let (app, name) = session.environment(env).await?;
    give(session, &app, &name, &command).await
}

pub async fn hold(
    session: &Session,
    env: &str,
    command: OperatorCommand,
    follow: Follow,
) -> Exited {
    let (app, name) = session.environment(env).await?;
    if follow.no_wait {
        return give(session, &app, &name, &command).await;
    }
    let Recorded { name, entry, .. } = command::record(&session.cx, &app, &name, &command).await?;
    let Some(hold) = entry.hold else { return Ok(Exit::Fine) };
    let (label, since) = (hold.label.clone(), hold.at);
    session.out.progress(format!("{name} is held on {label} until `beanpole resume {name}`"));
    let (names, followed) = (&[name], &Followed::Hold(hold));
    let verdicts = follow::rollouts(session, &app, names, followed, since, follow.patience).await?;
    Ok(follow::conclude(&session.out, Some(&label), &verdicts))
}

pub async fn pause(session: &Session, subject: NameOrApp, command: OperatorCommand) -> Exited {
    let named = match subject.app {
        Some(app) => session.require_application(&app).await.map(|()| Named::Application(app))?,
        None => session.named(&subject.name.unwrap_or_default()).await?,
    };
    let app = match named {
        Named::Environment(app, name) => return give(session, &app, &name, &command).await,
        Named::Application(app) => app,
    };
    let Session { cx, out, .. } = session;
    let suspends = matches!(command, OperatorCommand::Suspend);
    let message = suspend_application(cx, &app, suspends).await?;
    out.line(&message);
    out.value(&json!({ "application": app, "message": message }));
    let entries = cx.ledger.all::<_, EntryRecord>(&app, EnvName::known).await?;
    for (name, Stored { value, .. }) in entries {
        if !suspends && (value.hold.is_some() || value.suspended) {
            out.progress(format!("{name} stays held or suspended until `beanpole resume {name}`"));
        }
    }
    Ok(Exit::Fine)
}

/// Shows the plan as it would be after the command, and asks.
pub async fn reload(session: &Session, env: &str, yes: bool, show_values: bool) -> Exited {
    let Session { cx, out, .. } = session;
    let (app, name) = session.environment(env).await?;
    let scope = Scope::Only([name.clone()].into());
    let mut snapshot = look(cx, &app, &scope, &LocalFiles::default()).await?;
    let loaded = snapshot.loaded.clone();
    let target = target_of(&loaded, &app, &name)?;
    let member = |name: &EnvName| (name.clone(), snapshot.records.env(name).value);
    let mut members: Vec<_> = target.members.iter().map(member).collect();
    let entry = &mut snapshot.records.entries.entry(target.name.clone()).or_default().value;
    apply(&OperatorCommand::Reload, entry, &mut members, snapshot.at)?;
    for (name, record) in members {
        snapshot.records.envs.entry(name).or_default().value = record;
    }

    let mut envs = preview::report(cx, snapshot, Detail::full(show_values)).await?.environments;
    envs.retain(|env| env.belongs_to(&target.name));
    envs.iter().for_each(|env| show(out, env, false));
    let mut waits = envs.iter().flat_map(|env| &env.waiting);
    if let Some(reason) = waits.find(|reason| reason.wait.bars_reload()) {
        return Err(Stop::failed(format!("{name} cannot be reloaded now: {}", reason.message)));
    }
    let changes = envs.iter().any(|env| !env.changes.is_empty());
    if changes && !yes {
        confirm(out, &name)?;
    }
    if changes {
        command::record(cx, &app, &name, &OperatorCommand::Reload).await?;
        out.line(format!("Reloading. `beanpole wait {name}` follows it."));
    }
    out.value(&json!({ "reloading": changes, "environments": envs }));
    Ok(Exit::Fine)
}

fn confirm(out: &Out, name: &EnvName) -> Result<(), Stop> {
    if !out.is_interactive() || out.json {
        return Err(Stop::usage("nothing was changed, since there is nobody to ask: pass --yes"));
    }
    out.progress(format!("Apply this to {name}? [y/N]"));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Stop::failed("nothing was changed")),
    }
}

async fn give(session: &Session, app: &App, name: &EnvName, command: &OperatorCommand) -> Exited {
    use OperatorCommand::{Deploy, Rollback, Suspend};
    let Session { cx, out, .. } = session;
    let Recorded { name, entry, message } = command::record(cx, app, name, command).await?;
    out.line(format!("{name}: {message}"));
    let held = entry.hold.as_ref().map(|hold| &hold.label);
    out.value(
        &json!({ "application": app, "environment": name, "message": message, "held": held }),
    );
    let loaded = cx.files.manifest(app).await?;
    let suspends = |manifest: &Manifest| {
        manifest.suspend || manifest.entries.get(&name).is_some_and(|e| e.suspend)
    };
    let whole = cx.ledger.get::<AppRecord>(ROOT, app).await?.value.suspended;
    out.progress(match (command, held) {
        (Suspend | Deploy(_) | Rollback, _) => return Ok(Exit::Fine),
        (_, Some(label)) => format!("It is held on {label} until `beanpole resume {name}`"),
        _ if loaded.valid().is_some_and(suspends) => {
            "It stays suspended while the manifest says `suspend: true`".into()
        }
        _ if whole => format!("It stays suspended until `beanpole resume --app {app}`"),
        _ if entry.suspended => format!("It stays suspended until `beanpole resume {name}`"),
        _ => return Ok(Exit::Fine),
    });
    Ok(Exit::Fine)
}
