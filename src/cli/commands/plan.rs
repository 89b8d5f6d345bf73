//! `plan`: what would happen, and why.

use super::check::local_files;
use crate::{
    cli::{Exit, Exited, Out, Session, Stop, args::PlanArgs},
    controller::{
        Scope,
        preview::{self, look},
    },
    plan::{
        Wait,
        report::{Detail, EnvReport, OptionChange, Verb, WaitReport},
    },
};

pub async fn run(session: &Session, args: &PlanArgs) -> Exited {
    let (out, app) = (&session.out, &args.app);
    let snapshot = look(&session.cx, app, &Scope::Whole, &local_files(&args.files)?).await?;
    let manifest = snapshot.loaded.manifest.clone()?;
    if !manifest.iter().flat_map(|manifest| manifest.entries.values()).any(|entry| entry.create) {
        session.require_application(app).await?;
    }
    if manifest.is_none() {
        let absent = format!("the bucket has no {app}/beanpole.yml: start from `beanpole import`");
        return Err(Stop::failed(absent));
    }
    let report = preview::report(&session.cx, snapshot, Detail::full(args.show_values)).await?;
    out.value(&report);
    for env in report.environments.iter().filter(|env| env.managed) {
        show(out, env, args.explain);
    }
    Ok(match &report.environments {
        envs if envs.iter().any(|env| env.waits_for(Wait::is_bad_input)) => Exit::Failed,
        envs if args.check && envs.iter().any(|env| env.pending) => Exit::Pending,
        _ => Exit::Fine,
    })
}

pub fn show(out: &Out, env: &EnvReport, explain: bool) {
    let idle = if env.pending { "waits" } else { "no change" };
    out.heading(format!("{}: {}", env.name, env.next.as_deref().unwrap_or(idle)));
    env.changes.iter().for_each(|change| out.line(format!("  {}", line(change))));
    let is_behind = env.pending && env.version != env.wanted;
    if is_behind && let Some(wanted) = &env.wanted {
        out.line(format!("  version: {} -> {wanted}", env.version.as_deref().unwrap_or("none")));
    }
    explain_state(out, env);
    for (option, origin) in env.origins.iter().filter(|_| explain) {
        let origin = if env.overrides.contains(option) { "its own override" } else { origin };
        out.line(format!("  {option} comes from {origin}"));
    }
}

/// Shows what it waits for, and how it differs from the desired state.
pub fn explain_state(out: &Out, env: &EnvReport) {
    for WaitReport { wait, message } in &env.waiting {
        match wait {
            Wait::Idle | Wait::Unmanaged => {}
            _ if wait.is_trouble() => out.trouble(format!("  {message}")),
            _ => out.line(format!("  {message}")),
        }
    }
    for (lead, options) in
        [("changed from outside", &env.drift), ("kept as its own until `takeover`", &env.overrides)]
    {
        if !options.is_empty() {
            out.line(format!("  {lead}: {}", options.join(", ")));
        }
    }
    env.notes.iter().for_each(|note| out.line(format!("  {note}")));
}

fn line(change: &OptionChange) -> String {
    let OptionChange { option, origin, .. } = change;
    let show =
        |value: &Option<String>| value.as_ref().map_or("(hidden)".into(), |v| format!("{v:?}"));
    let (from, to) = (show(&change.from), show(&change.to));
    let later = if change.deferred { ", later" } else { "" };
    match change.action {
        Verb::Remove => format!("- {option} ({origin}{later})"),
        Verb::Add => format!("+ {option} = {to} ({origin}{later})"),
        Verb::Change => format!("~ {option}: {from} -> {to} ({origin}{later})"),
    }
}
