//! `status ENV`: what runs there, what waits and for what, who stopped it, and what to do next.

use std::collections::BTreeSet;

use console::Style;
use jiff::Timestamp;

use super::gather::Standing;
use crate::{
    cli::Out,
    model::{BEANPOLE, Notice, options, short_actor},
    plan::{
        Wait,
        report::{EnvReport, ReleaseReport},
        summary::{State, Summary},
    },
};

/// The width of the words at the left.
const MARGIN: usize = 12;

pub fn show(out: &Out, standing: &Standing, summary: &Summary, now: Timestamp) {
    let Summary { name, state, queued, .. } = summary;
    let (app, envs) = (&standing.report.application, &standing.report.environments);
    let mode = if standing.report.observe_only { " (observe-only)" } else { "" };
    let title = format!("{app}/{name}{mode}:");
    out.columns([(&*title, 0, Style::new().bold())], state.words(), &colour(*state));
    let styled = |word: &str, text: &str, style: Style| {
        out.columns([(word, MARGIN, Style::new().dim())], text, &style)
    };
    let line = |word: &str, text: &str| styled(word, text, Style::new());
    let (idle, live): (Vec<_>, Vec<_>) =
        envs.iter().filter(|env| env.entry_name() == name).partition(|env| env.live == Some(false));
    let branches = BTreeSet::from_iter(
        live.iter().chain(&idle).flat_map(|env| &env.platform).map(|it| &it.branch),
    );
    live.iter().for_each(|env| line("Runs", &runs(env, branches.len() > 1)));
    idle.iter().for_each(|env| line("Idle side", &runs(env, branches.len() > 1)));
    summary.group.iter().for_each(|group| line("Group", group));
    summary.release.iter().for_each(|it| line("Release", &release(it, now)));
    summary.coming.iter().for_each(|it| line("On its way", &release(it, now)));
    summary.next.iter().for_each(|next| line("Now", next));
    for problem in standing.troubles().iter().chain(&summary.problems) {
        styled("Problem", problem, Style::new().red());
    }
    if !queued.is_empty() {
        line("Queued", &queued.to_string());
    }
    for stop in &summary.stops {
        line("Stopped", &format!("{stop}. {}", stop.remedy(app, name)));
    }
    // A broken file is among the application's problems.
    for wait in summary.waits.iter().filter(|wait| !matches!(wait, Wait::BrokenFile { .. })) {
        if wait.is_trouble() {
            styled("Problem", &wait.to_string(), Style::new().red());
        } else {
            line("Waits", &wait.to_string());
        }
    }
    for env in live {
        if !env.overrides.is_empty() {
            line(
                "Note",
                &format!("kept as its own until `takeover`: {}", options::named(&env.overrides)),
            );
        }
        env.notes.iter().chain(&summary.remarks).for_each(|note| line("Note", note));
    }
    summary.last_failure.iter().for_each(|it| line("Last failure", &failure(it, now)));
    match &summary.advice {
        Some(advice) => {
            out.unbroken(
                [("Next", MARGIN, Style::new().dim())],
                &advice.command,
                &Style::new().bold(),
            );
            line("", &advice.does);
        }
        None => line("Next", "nothing to run"),
    }
}

fn runs(env: &EnvReport, with_branch: bool) -> String {
    let Some((status, health)) = env.status.zip(env.health) else {
        return format!("nothing: there is no environment {}", env.name);
    };
    let side = env.pair.as_ref().map(|_| format!(" on {}", env.name)).unwrap_or_default();
    let mut parts = vec![
        format!("{}{side}", env.version.as_deref().unwrap_or("no version")),
        format!("{health:?}"),
        format!("{status:?}"),
    ];
    parts.extend(
        env.platform.iter().map(|it| {
            format!("{} {}", if with_branch { &it.branch } else { "platform" }, it.version)
        }),
    );
    parts.extend(env.templates.iter().map(|name| format!("template {name}")));
    parts.join(", ")
}

fn release(release: &ReleaseReport, now: Timestamp) -> String {
    let ReleaseReport { number, version, verdict, time, actor, reason, .. } = release;
    let version = version.as_deref().unwrap_or("no version");
    let who =
        if actor == BEANPOLE { String::new() } else { format!(", by {}", short_actor(actor)) };
    let why = reason.as_ref().map(|reason| format!(" (reason: {reason})")).unwrap_or_default();
    let verdict = serde_json::json!(verdict);
    let verdict = verdict.as_str().unwrap_or_default();
    format!("{number} with {version}, {verdict}, from {time:.0} ({}){who}{why}", ago(*time, now))
}

fn failure(Notice { time, message, cause, .. }: &Notice, now: Timestamp) -> String {
    let cause = cause.as_ref().map(|cause| format!(" Cause: {cause}")).unwrap_or_default();
    format!("{time:.0} ({}). {}.{cause}", ago(*time, now), message.trim_end_matches('.'))
}

/// Such as "3h ago".
pub fn ago(time: Timestamp, now: Timestamp) -> String {
    match now.duration_since(time).as_mins() {
        ..1 => "just now".into(),
        minutes @ ..120 => format!("{minutes}m ago"),
        minutes @ ..2880 => format!("{}h ago", minutes / 60),
        minutes => format!("{}d ago", minutes / 1440),
    }
}

pub fn colour(state: State) -> Style {
    match state {
        _ if state.is_a_problem() => Style::new().red().bold(),
        State::UpToDate => Style::new().green(),
        State::Unmanaged => Style::new().dim(),
        _ => Style::new().yellow(),
    }
}
