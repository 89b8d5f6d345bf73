//! `logs`: the log of a failed deployment, or else the instances' tail logs.
//!
//! A log may hold secrets, so it goes to standard output and nowhere else.

use std::{collections::BTreeMap, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::{
    aws::{
        self, Cause, Filter,
        logs::{self, Log, MAX_BYTES, Requested, Sample},
    },
    cli::{Exit, Exited, Session, Stop, args::LogsArgs},
    controller::preview::secrets_of,
    model::{App, EnvName, Environment, EventKind, Kind, Location, Notice, Subject, id_at},
    plan::Target,
};

/// How far back a failure is looked for.
const RECENT: SignedDuration = SignedDuration::from_hours(7 * 24);
/// How many failed operations are searched for a log. Not all of them are deployments.
const MAX_OPERATIONS: usize = 5;
const MAX_INSTANCES: usize = 20;
const POLL: Duration = Duration::from_secs(2);
/// How long to wait for one more instance, and how long if one is known to be missing.
const QUIET: [SignedDuration; 2] = [SignedDuration::from_secs(4), SignedDuration::from_secs(20)];

/// An environment whose logs may be shown, and what has failed there.
struct Side {
    env: Environment,
    /// Whether it holds its pair's CNAME. `None` outside a pair.
    live: Option<bool>,
    /// When Beanstalk or beanpole last reported a failure.
    failed: Option<Timestamp>,
    /// The time and request id of each failed operation, newest first.
    operations: Vec<(Timestamp, String)>,
}

/// A log, and where and when it is from.
struct Found {
    /// The instance of a tail log. A deployment's log names none.
    instance: Option<String>,
    time: Timestamp,
    location: Location,
    log: Log,
}

pub async fn run(session: &Session, args: &LogsArgs) -> Exited {
    let (app, name) = session.environment(&args.env).await?;
    let sides = sides(session, &app, &name).await?.into_iter();
    let missing = format!(
        "Beanstalk has no environment {name}, so there are no logs: see `beanpole status {app}`"
    );
    let side = sides.max_by_key(|side| (side.failed, side.live)).ok_or(Stop::failed(missing))?;
    if side.env.name != name {
        let role = if side.live == Some(true) { "live" } else { "idle" };
        let why = side.failed.map_or(String::new(), |at| format!(", which failed at {at:.0}"));
        session.out.progress(format!("{name}: showing the {role} side, {}{why}", side.env.name));
    }
    let deployment = if args.tail { None } else { deployment(session, &side).await? };
    let (source, found) = match deployment {
        Some(found) => ("deployment", vec![found]),
        None => ("tail", tails(session, &side.env, args.timeout).await?),
    };
    let logs: Vec<_> = found.iter().map(|found| show(session, &side.env, found)).collect();
    session.out.value(&json!({
        "application": app,
        "environment": side.env.name,
        "live": side.live,
        "source": source,
        "logs": logs,
    }));
    Ok(Exit::Fine)
}

/// The environment of this name, or both sides if it is a pair's.
async fn sides(session: &Session, app: &App, name: &EnvName) -> Result<Vec<Side>, Stop> {
    let (cx, since) = (&session.cx, session.cx.now() - RECENT);
    let loaded = cx.files.manifest_in_force(app).await?;
    let target = loaded.in_force().and_then(|manifest| Target::named(manifest, name));
    let entry = target.as_ref().and_then(|target| target.entry).filter(|e| e.pair.is_some());
    let prefix = entry.and_then(|entry| entry.cname_prefix.as_deref());
    let names = match &target {
        Some(target) if target.name == *name => target.members.clone(),
        _ => vec![name.clone()],
    };
    let recorded = target.map_or(names.clone(), |target| target.names());
    let history = cx.ledger.history(app, &recorded, &id_at(since)).await?;
    let filter = Filter { names: names.clone(), terminated: RECENT, ..Filter::app(app) };
    let listed = cx.beanstalk.environments(&filter).await?;
    let mut sides = Vec::new();
    for name in &names {
        let namesakes = listed.iter().filter(|env| env.name == *name);
        let Some(env) = namesakes.max_by_key(|env| (env.is_alive(), env.updated)) else { continue };
        let live = prefix.map(|prefix| env.holds(prefix));
        let rollout = failed_rollout(&history, name, live);
        // What failed before that rollout would be taken for the reason why it failed.
        let since = rollout.and_then(|(_, earlier)| earlier).unwrap_or(since);
        let mut operations: Vec<(Timestamp, String)> = Vec::new();
        for event in cx.beanstalk.events(app, name, since).await?.into_iter().rev() {
            if let (EventKind::Failed, Some(request)) = (event.kind, event.request)
                && event.time > since
                && operations.iter().all(|(_, known)| *known != request)
            {
                operations.push((event.time, request));
            }
        }
        let failed = operations.first().map(|(at, _)| *at).max(rollout.map(|(at, _)| at));
        sides.push(Side { env: env.clone(), live, failed, operations });
    }
    Ok(sides)
}

/// When a rollout last failed on an environment, and when the one before it ended. Beanstalk
/// reports no error for a rollout that failed its watch.
fn failed_rollout(
    history: &[Notice],
    name: &EnvName,
    live: Option<bool>,
) -> Option<(Timestamp, Option<Timestamp>)> {
    let is_swap = |notice: &Notice| notice.change == Some(Subject::Swap);
    let moves_cname = |notice: &&Notice| {
        use Kind::{OutsideChange, RollbackStarted, RolloutStarted};
        is_swap(notice) && matches!(notice.event, RolloutStarted | RollbackStarted | OutsideChange)
    };
    let is_here = |at: usize| {
        if is_swap(&history[at]) {
            // It is the failure of the side that was live then.
            live == Some(history[at..].iter().filter(moves_cname).count() % 2 == 0)
        } else {
            history[at].environment.as_ref() == Some(name)
        }
    };
    let at =
        (0..history.len()).rfind(|at| history[*at].event == Kind::RolloutFailed && is_here(*at))?;
    let failed = &history[at];
    let earlier = history[..at].iter().rfind(|notice| {
        use Kind::{RollbackFailed, RolloutFailed, RolloutSucceeded};
        matches!(notice.event, RolloutSucceeded | RolloutFailed | RollbackFailed)
            && (is_swap(failed) || notice.environment == failed.environment)
    });
    Some((failed.time, earlier.map(|notice| notice.time)))
}

/// The log of the last failed operation that left one.
async fn deployment(session: &Session, side: &Side) -> Result<Option<Found>, Stop> {
    let (Session { cx, out, .. }, name) = (session, &side.env.name);
    for (time, request) in side.operations.iter().take(MAX_OPERATIONS) {
        let location = logs::of_deployment(&side.env, request);
        if let Some(log) = logs::read(&cx.bucket, &location).await.map_err(explain)? {
            out.progress(format!("{name}: for what the instances log now, pass --tail"));
            return Ok(Some(Found { instance: None, time: *time, location, log }));
        }
        out.progress(format!("{name}: the operation that failed at {time:.0} left no log"));
    }
    Ok(None)
}

/// Fresh tail logs, from as many instances as answer in time.
async fn tails(
    session: &Session,
    env: &Environment,
    timeout: SignedDuration,
) -> Result<Vec<Found>, Stop> {
    let (Session { cx, out, .. }, name) = (session, &env.name);
    if !env.is_alive() {
        return Err(Stop::failed(format!(
            "{name} is terminated, and its instances' logs went with it: see `beanpole history {name}`"
        )));
    }
    let deadline = cx.now() + timeout;
    let (before, request) = request(session, env, deadline).await?;
    // Beanstalk counts instances only under enhanced health.
    let expected = cx.beanstalk.instance_labels(env).await.unwrap_or_default().len();
    let (mut samples, asked, mut grew) = (BTreeMap::new(), cx.now(), cx.now());
    loop {
        tokio::time::sleep(POLL).await;
        let mut listed = logs::samples(&cx.beanstalk, env).await.map_err(explain)?;
        listed.sort_by_key(|sample| sample.time);
        for sample in listed.into_iter().filter(|sample| Some(sample.time) > before) {
            if samples.insert(sample.instance.clone(), sample).is_none() {
                grew = cx.now();
            }
        }
        let quiet = cx.now() >= grew + QUIET[usize::from(samples.len() < expected)];
        if cx.now() >= deadline || (quiet && !samples.is_empty()) {
            break;
        }
        if quiet && let Some(request) = &request {
            stop_if_failed(session, env, request, asked).await?;
        }
    }
    let (answered, mut found) = (samples.len(), Vec::new());
    for Sample { instance, time, location } in samples.into_values().take(MAX_INSTANCES) {
        let log = logs::read(&cx.bucket, &location).await.map_err(explain)?;
        found.extend(log.map(|log| Found { instance: Some(instance), time, location, log }));
    }
    if found.is_empty() {
        return Err(Stop::failed(format!(
            "no instance of {name} sent logs within {timeout:#}: {CHECK}, or raise --timeout"
        )));
    }
    let all = expected.max(answered);
    if found.len() < all {
        out.progress(format!("{name}: showing the logs of {} of {all} instances", found.len()));
    }
    Ok(found)
}

const CHECK: &str =
    "check that it has instances, and that their profile may write to Beanstalk's bucket";

/// Asks for tail logs once Beanstalk is free. Returns the request's id, after the time of the last
/// earlier sample: by that, unlike by this machine's clock, the new ones can be told apart.
async fn request(
    session: &Session,
    env: &Environment,
    deadline: Timestamp,
) -> Result<(Option<Timestamp>, Option<String>), Stop> {
    let (Session { cx, out, .. }, name, mut waiting) = (session, &env.name, false);
    out.progress(format!("{name}: asking the instances for tail logs"));
    loop {
        let earlier = logs::samples(&cx.beanstalk, env).await.map_err(explain)?;
        match logs::request_tails(&cx.beanstalk, env).await.map_err(explain)? {
            Requested::Accepted { request } => {
                return Ok((earlier.iter().map(|sample| sample.time).max(), request));
            }
            Requested::Busy if cx.now() >= deadline => {
                return Err(Stop::failed(format!(
                    "{name} is busy, and Beanstalk fetches logs only when it is Ready: \
                     try again then, or raise --timeout"
                )));
            }
            Requested::Busy if waiting => {}
            Requested::Busy => out.progress(format!("{name}: waiting until it is Ready")),
        }
        waiting = true;
        tokio::time::sleep(POLL).await;
    }
}

/// Stops with Beanstalk's reason, if it has given up on a request for tail logs.
async fn stop_if_failed(
    session: &Session,
    env: &Environment,
    request: &String,
    asked: Timestamp,
) -> Result<(), Stop> {
    let since = asked - SignedDuration::from_mins(5);
    let mut events = session.cx.beanstalk.events(&env.app, &env.name, since).await?.into_iter();
    match events.find(|e| e.kind == EventKind::Failed && e.request.as_ref() == Some(request)) {
        Some(event) => {
            let secrets = secrets_of(&session.cx, &env.app, &env.name).await;
            let (name, why) = (&env.name, secrets.scrub([&event.message]));
            Err(Stop::failed(format!("Beanstalk got no logs from {name} ({why}): {CHECK}")))
        }
        None => Ok(()),
    }
}

/// Prints a log for people, and returns it for scripts.
fn show(session: &Session, env: &Environment, found: &Found) -> serde_json::Value {
    let (out, Found { instance, time, location, log }) = (&session.out, found);
    let file = format!("s3://{}/{}", location.bucket, location.key);
    out.heading(match instance {
        Some(instance) => format!("{}: tail logs of {instance} at {time:.0}", env.name),
        None => format!("{}: log of the deployment that failed at {time:.0}", env.name),
    });
    if log.truncated {
        out.line(format!("(only the last {} KiB of {file})", MAX_BYTES / 1024));
    }
    let text = out.foreign(log.text.expose());
    json!({ "instance": instance, "time": time, "file": file, "truncated": log.truncated, "text": text })
}

/// Names the fix for a denial: a stack from before this command grants none of its calls.
fn explain(error: aws::Error) -> Stop {
    match error.cause {
        Cause::Denied => {
            Stop::failed(format!("{error}. The current stack's OperatorPolicy allows it"))
        }
        _ => error.into(),
    }
}
