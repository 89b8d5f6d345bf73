//! The commands that ask something of an environment.

use serde_json::json;

use super::plan::show;
use crate::{
    cli::{
        Exit, Exited, Named, Session, Stop, args::Follow, args::NameOrApp, follow, moment::Moment,
    },
    controller::{
        LocalFiles, Scope,
        command::{self, Recorded, record_for_all, target_of},
        preview::{self, look},
    },
    model::{App, AppRecord, EntryRecord, EnvName, Freeze, Manifest, ROOT, Stored},
    plan::{
        command::{OperatorCommand, apply},
        gates,
        progress::Followed,
        report::{DOWNTIME, Detail},
    },
};

pub async fn give_to(session: &Session, env: &str, command: OperatorCommand) -> Exited {
    let (app, name) = session.environment(env).await?;
    give(session, &app, &name, &command).await
}

pub async fn hold(
    session: &Session,
    env: &str,
    mut command: OperatorCommand,
    follow: Follow,
) -> Exited {
    let (app, name) = session.environment(env).await?;
    if let OperatorCommand::Deploy(label) = &mut command {
        *label = session.label(&app, label).await?;
    }
    if follow.no_wait {
        return give(session, &app, &name, &command).await;
    }
    let Recorded { name, entry, caveat, .. } =
        command::record(&session.cx, &app, &name, &command).await?;
    caveat.inspect(|caveat| session.out.progress(format!("warning: {caveat}")));
    let label = command.label(&entry);
    let (since, on, followed) = match (entry.hold, entry.settings_hold) {
        (Some(hold), reverted) if Some(hold.at) >= reverted => {
            (hold.at, hold.label.to_string(), Followed::Hold(hold))
        }
        (_, Some(at)) => (at, "its earlier settings".into(), Followed::Revert(at)),
        _ => return Ok(Exit::Fine),
    };
    session.out.progress(format!("{name} is held on {on} until `beanpole resume {name}`"));
    let verdicts =
        follow::rollouts(session, &app, &[name], &followed, since, follow.patience).await?;
    Ok(follow::conclude(&session.out, label.as_ref(), &verdicts))
}

pub async fn restart(
    session @ Session { cx, out, .. }: &Session,
    env: &str,
    yes: bool,
    follow: Follow,
) -> Exited {
    let (app, name) = session.environment(env).await?;
    let loaded = cx.files.manifest_in_force(&app).await?;
    let target = target_of(&loaded, &app, &name)?;
    let (record, whole) = (
        cx.ledger.get::<EntryRecord>(&app, &target.name).await?.value,
        cx.ledger.get(ROOT, &app).await?.value,
    );
    let is_suspended = record.suspended || target.entry.is_some_and(|entry| entry.suspend);
    // It would otherwise lie in wait, and come as a surprise.
    if !record.is_held()
        && (is_suspended || gates::application(loaded.in_force(), &whole).is_some())
    {
        return Err(Stop::failed(format!("{name} is suspended: resume it first")));
    }
    out.progress(match target.members.len() {
        1 => format!("warning: {DOWNTIME}"),
        _ => "The idle side is restarted, and the CNAMEs then swap.".into(),
    });
    if !yes {
        out.confirm(&format!("Restart {}?", target.name))?;
    }
    if follow.no_wait {
        return give(session, &app, &name, &OperatorCommand::Restart).await;
    }
    let began = cx.now();
    command::record(cx, &app, &name, &OperatorCommand::Restart).await?;
    let (_, verdicts) =
        follow::entries(session, &app, &[name].into(), began, follow.patience).await?;
    Ok(follow::conclude(out, None, &verdicts))
}

pub async fn freeze(session: &Session, subject: NameOrApp, until: Option<Moment>) -> Exited {
    let now = session.cx.now();
    match until.map(|until| until.after(now)) {
        Some(until) if until <= now => {
            Err(Stop::usage(format!("{until:.0} has passed: give a later --until")))
        }
        until => pause(session, subject, OperatorCommand::Freeze(Freeze { until })).await,
    }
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
    let resumes = matches!(command, OperatorCommand::Resume);
    let message = record_for_all(cx, &app, &command).await?;
    out.line(&message);
    out.value(&json!({ "application": app, "message": message }));
    let entries = cx.ledger.all::<_, EntryRecord>(&app, EnvName::known).await?;
    for (name, Stored { value, .. }) in entries {
        if resumes && (value.is_held() || value.suspended) {
            out.progress(format!("{name} stays held or suspended until `beanpole resume {name}`"));
        } else if resumes && value.freeze.is_some_and(|freeze| cx.now() < freeze.end()) {
            out.progress(format!("{name} stays frozen: `beanpole resume {name}` ends that"));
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
        out.insist(&format!("Apply this to {name}?"))?;
    }
    if changes {
        command::record(cx, &app, &name, &OperatorCommand::Reload).await?;
        out.line(format!("Reloading. `beanpole wait {name}` follows it."));
    }
    out.value(&json!({ "reloading": changes, "environments": envs }));
    Ok(Exit::Fine)
}

pub async fn give(
    session: &Session,
    app: &App,
    name: &EnvName,
    command: &OperatorCommand,
) -> Exited {
    use OperatorCommand::{Deploy, Restart, Revert, Rollback, Suspend};
    let Session { cx, out, .. } = session;
    let Recorded { name, entry, message, caveat } = command::record(cx, app, name, command).await?;
    let message = caveat.map_or(message.clone(), |caveat| format!("{message}. {caveat}"));
    out.line(format!("{name}: {message}"));
    let held = entry.hold.as_ref().map(|hold| &hold.label);
    out.value(
        &json!({ "application": app, "environment": name, "message": message, "held": held }),
    );
    let loaded = cx.files.manifest_in_force(app).await?;
    let suspends = |manifest: &Manifest| {
        manifest.suspend || manifest.entries.get(&name).is_some_and(|e| e.suspend)
    };
    let whole = cx.ledger.get::<AppRecord>(ROOT, app).await?.value;
    out.progress(match (command, held) {
        (Suspend | Restart | Deploy(_) | Rollback | Revert, _) => return Ok(Exit::Fine),
        (_, Some(label)) => format!("It is held on {label} until `beanpole resume {name}`"),
        _ if entry.is_held() => format!("Its settings are held until `beanpole resume {name}`"),
        _ if loaded.manifest.is_err() => "Nothing new starts until the manifest is fixed".into(),
        _ if loaded.in_force().is_some_and(suspends) => {
            "It stays suspended while the manifest says `suspend: true`".into()
        }
        _ if whole.suspended => format!("It stays suspended until `beanpole resume --app {app}`"),
        _ if entry.suspended => format!("It stays suspended until `beanpole resume {name}`"),
        _ if whole.freeze.is_some_and(|freeze| cx.now() < freeze.end()) => {
            format!("All of {app} is frozen: `beanpole resume --app {app}` ends that")
        }
        _ => return Ok(Exit::Fine),
    });
    Ok(Exit::Fine)
}
