//! The commands that ask something of an environment.

use serde_json::json;

use super::plan::show;
use crate::{
    cli::{
        Entries, Exit, Exited, Named, Session, Stop, args::Follow, args::NameOrApp, follow,
        moment::Moment,
    },
    controller::{
        command::{self, Recorded, record_for_all},
        preview,
    },
    model::{App, EntryRecord, EnvName, Freeze, Label},
    plan::{
        command::{OperatorCommand, Outcome, left_standing},
        report::{DOWNTIME, Detail},
    },
};

pub async fn give_to(session: &Session, env: &str, command: OperatorCommand) -> Exited {
    give_to_all(session, &session.entries(env).await?, &command).await
}

pub async fn deploy(
    session: &Session,
    env: &str,
    label: Option<Label>,
    with_settings: bool,
    follow: Follow,
) -> Exited {
    let entries = session.entries(env).await?;
    let app = &entries.app;
    let command = match label {
        Some(typed) if !with_settings => OperatorCommand::Deploy(session.label(app, &typed).await?),
        Some(typed) => OperatorCommand::DeploySettings(Some(session.label(app, &typed).await?)),
        None => OperatorCommand::DeploySettings(None),
    };
    hold(session, entries, command, follow).await
}

/// Gives a command that leaves a hold, and follows what it sends.
pub async fn hold(
    session: &Session,
    mut entries: Entries,
    command: OperatorCommand,
    follow: Follow,
) -> Exited {
    // A group has only its version in common. Settings and releases are each member's own.
    if !matches!(command, OperatorCommand::Deploy(_) | OperatorCommand::Rollback) {
        let (app, name) = entries.only()?;
        entries = Entries { app, name, group: None };
    }
    if follow.no_wait {
        return give_to_all(session, &entries, &command).await;
    }
    let (mut followed, mut label) = (Vec::new(), None);
    for Recorded { name, outcome, .. } in
        record(session, &entries, &each(&entries, &command)).await?
    {
        outcome.caveat.inspect(|caveat| session.out.progress(format!("warning: {caveat}")));
        let Some((on, request)) = outcome.held else { return Ok(Exit::Fine) };
        let given = if entries.group.is_some() { &entries.name } else { &name };
        session.out.progress(format!("{name} is held on {on} until `beanpole resume {given}`"));
        label = outcome.label;
        followed.push((name, request));
    }
    let since = followed.iter().find_map(|(_, it)| it.asked_at()).unwrap_or(session.cx.now());
    let verdicts =
        follow::rollouts(session, &entries.app, &followed, since, follow.patience).await?;
    Ok(follow::conclude(&session.out, label.as_ref(), &verdicts))
}

pub async fn restart(
    session @ Session { cx, out, .. }: &Session,
    env: &str,
    yes: bool,
    follow: Follow,
) -> Exited {
    let (app, name) = session.environment(env).await?;
    let target = Box::pin(command::draft(cx, &app, &name, &OperatorCommand::Restart)).await?;
    out.progress(match target.subject.members.len() {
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
    Box::pin(command::record(cx, &app, &name, &OperatorCommand::Restart)).await?;
    let (_, verdicts) =
        follow::entries(session, &app, &[name].into(), began, follow.patience, false).await?;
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
        Named::Entries(entries) => return give_to_all(session, &entries, &command).await,
        Named::Application(app) => app,
    };
    let Session { cx, out, .. } = session;
    let message = record_for_all(cx, &app, &command).await?;
    out.line(&message);
    out.value(&json!({ "application": app, "message": message }));
    if matches!(command, OperatorCommand::Resume) {
        for (name, entry) in cx.ledger.all::<_, EntryRecord>(&app, EnvName::known).await? {
            left_standing(&name, &entry.value, cx.now()).inspect(|stop| out.progress(stop));
        }
    }
    Ok(Exit::Fine)
}

/// Shows the plan as it would be after the command, and asks.
pub async fn reload(session: &Session, env: &str, yes: bool, show_values: bool) -> Exited {
    let Session { cx, out, .. } = session;
    let (app, name) = session.environment(env).await?;
    let draft = Box::pin(command::draft(cx, &app, &name, &OperatorCommand::Reload)).await?;
    let detail = Detail::full(show_values);
    let envs =
        Box::pin(preview::of_entry(cx, &app, &draft.name, Some(draft.subject), detail)).await?;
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
        Box::pin(command::record(cx, &app, &name, &OperatorCommand::Reload)).await?;
        out.line(format!("Reloading. `beanpole wait {name}` follows it."));
    }
    out.value(&json!({ "reloading": changes, "environments": envs }));
    Ok(Exit::Fine)
}

async fn give(session: &Session, app: &App, name: &EnvName, command: &OperatorCommand) -> Exited {
    give_to_all(session, &Entries { app: app.clone(), name: name.clone(), group: None }, command)
        .await
}

pub async fn give_to_all(
    session: &Session,
    entries: &Entries,
    command: &OperatorCommand,
) -> Exited {
    give_each(session, entries, &each(entries, command)).await
}

fn each(entries: &Entries, command: &OperatorCommand) -> Vec<(EnvName, OperatorCommand)> {
    entries.names().iter().map(|name| (name.clone(), command.clone())).collect()
}

async fn record(
    Session { cx, .. }: &Session,
    entries: &Entries,
    commands: &[(EnvName, OperatorCommand)],
) -> Result<Vec<Recorded>, Stop> {
    Ok(match (commands, &entries.group) {
        ([(name, command)], None) => {
            vec![Box::pin(command::record(cx, &entries.app, name, command)).await?]
        }
        _ => Box::pin(command::record_for_group(cx, &entries.app, commands)).await?,
    })
}

/// Records a command for one entry, or one for each of some members of a group, and tells what came of it.
pub async fn give_each(
    session: &Session,
    entries: &Entries,
    commands: &[(EnvName, OperatorCommand)],
) -> Exited {
    let (Session { cx, out, .. }, app) = (session, &entries.app);
    let mut results = Vec::new();
    for (Recorded { name, entry, outcome }, (_, command)) in
        record(session, entries, commands).await?.into_iter().zip(commands)
    {
        let Outcome { message, caveat, remark, .. } = outcome;
        let message = caveat.map_or(message.clone(), |caveat| format!("{message}. {caveat}"));
        out.line(format!("{name}: {message}"));
        let held = entry.hold_by_hand().map(|hold| &hold.label);
        results.push(
            json!({ "application": app, "environment": name, "message": message, "held": held }),
        );
        if let Some(remark) = remark {
            out.progress(remark);
        } else if matches!(command, OperatorCommand::Resume) {
            // The command is recorded, so a plan that cannot be made is no failure of it.
            let envs = Box::pin(preview::of_entry(cx, app, &name, None, Detail::Quick))
                .await
                .unwrap_or_default();
            for env in &envs {
                env.outlook().inspect(|outlook| out.progress(format!("{}: {outlook}", env.name)));
            }
        }
    }
    match &entries.group {
        Some(group) => {
            out.value(&json!({ "application": app, "group": group.name, "environments": results }))
        }
        None => results.iter().for_each(|result| out.value(result)),
    }
    Ok(Exit::Fine)
}
