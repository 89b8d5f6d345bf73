//! `answer`: pass or fail the check that a release waits for.

use jiff::SignedDuration;
use serde_json::json;

use crate::{
    aws::{Metadata, answer},
    cli::{
        Entries, Exit, Exited, Session, Stop,
        args::{AnswerArgs, CheckWord},
        follow::Pace,
    },
    controller::{Controller, command::target_of},
    model::{
        AnswerFile, App, CheckRequest, CheckResult, EnvName, EnvRecord, Kind, Notice, id_at, list,
    },
};

/// How long the functions are given to read an answer. They look each minute.
const PATIENCE: SignedDuration = SignedDuration::from_mins(5);

pub async fn run(session @ Session { cx, out, .. }: &Session, args: &AnswerArgs) -> Exited {
    let entries = session.entries(&args.env).await?;
    let (env, request) = find_request(cx, &entries, args).await?;
    let result = match args.result {
        CheckWord::Pass => CheckResult::Pass,
        CheckWord::Fail => CheckResult::Fail,
    };
    let author = cx.ledger.author.clone();
    let file = AnswerFile { result, reason: author.reason.clone() };
    let metadata = Metadata { author: Some(author), ..Metadata::default() };
    answer::write(&cx.bucket, &request.key, &file, &metadata).await?;
    out.progress("The answer is written. beanpole reads it within a minute.");
    let counted = counted(cx, &entries.app, &env, &request).await?;
    if counted.result != Some(result) {
        return Err(Stop::failed(format!("another answer came first. {}", counted.message)));
    }
    let release = counted.label.as_ref().map(|label| format!(" for {label}")).unwrap_or_default();
    out.line(format!("{env}: {}{release}", counted.message));
    out.value(&json!({
        "application": entries.app,
        "environment": env,
        "check": request.check,
        "id": request.id,
        "result": result,
        "label": counted.label,
    }));
    Ok(Exit::Fine)
}

/// The open request that the arguments mean, and the environment that it is about.
async fn find_request(
    cx: &Controller,
    entries: &Entries,
    args: &AnswerArgs,
) -> Result<(EnvName, CheckRequest), Stop> {
    let Entries { app, name, .. } = entries;
    let loaded = cx.files.manifest_in_force(app).await?;
    let mut open = Vec::new();
    for entry in entries.names() {
        for env in target_of(&loaded, app, entry)?.members {
            let checks = cx.ledger.get::<EnvRecord>(app, &env).await?.value.checks;
            open.extend(checks.open().map(|request| (env.clone(), request.clone())));
        }
    }
    let names = list(open.iter().map(|(_, request)| &request.check));
    open.retain(|(_, request)| request.check == args.check);
    if open.is_empty() {
        let others = if names.is_empty() {
            "see `beanpole status`".into()
        } else {
            format!("it waits for {names}")
        };
        return Err(Stop::failed(format!("{name} waits for no check {}: {others}", args.check)));
    }
    open.retain(|(_, request)| args.id.as_ref().is_none_or(|id| *id == request.id));
    match open.len() {
        1 => Ok(open.remove(0)),
        0 => Err(Stop::failed(
            "another request is open there now, so nothing was answered: check that release, and answer with its id",
        )),
        _ => Err(Stop::usage(format!("several requests for {} are open: give --id", args.check))),
    }
}

/// Waits for the notice of the answer that has counted for a request.
async fn counted(
    cx: &Controller,
    app: &App,
    env: &EnvName,
    request: &CheckRequest,
) -> Result<Notice, Stop> {
    let (until, mut pace) = (cx.now() + PATIENCE, Pace::default());
    let is_it =
        |it: &Notice| it.event == Kind::CheckAnswered && it.check_id.as_ref() == Some(&request.id);
    loop {
        // The notice is written with the record, so a request that has closed has any by then.
        let checks = cx.ledger.get::<EnvRecord>(app, env).await?.value.checks;
        if checks.open().all(|open| open.id != request.id) {
            let history =
                cx.ledger.history(app, std::slice::from_ref(env), &id_at(request.asked)).await?;
            let late = format!(
                "the request ended before the answer could count: see `beanpole history {env}`"
            );
            return history.into_iter().find(is_it).ok_or(Stop::failed(late));
        }
        if cx.now() > until {
            return Err(Stop::failed(
                "the answer is written, but not read yet: run `beanpole doctor`",
            ));
        }
        pace.pause().await;
    }
}
