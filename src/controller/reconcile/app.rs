//! Reconciling one application, on as many snapshots as it takes.

use std::collections::BTreeSet;

use super::{
    app_record::reconcile_app_record,
    job::{Job, is_its_turn},
    lease::{is_relieved, leave_pending, release_lease},
    snapshot::{FEW, FRESH, Scope, Snapshot, View, observe},
    target::{Sequel, reconcile_target},
};
use crate::{
    aws::{Cause, Error, Result},
    controller::{
        context::{ATTEMPTS, Controller},
        files::LoadedManifest,
    },
    model::{
        App, AppRecord, Due, EVERY_TICK, EnvName, EnvRecord, Kind, Notice, ROOT, Salt, Waiting,
        topic,
    },
    plan::{self, Target},
};

/// How many of the environments that a batch did not reach are observed for the next. With those
/// that they wait for they are still few, so a snapshot costs the same in any application.
const BATCH: usize = FEW * 3 / 4;

pub async fn reconcile_app(
    cx: &Controller,
    app: &App,
    job: &Job,
    view: Option<&View>,
) -> Result<()> {
    let loaded = cx.files.manifest_in_force(app).await?;
    // An event's key is read both as it is and decoded, so it may name an application that is none.
    if matches!(loaded.manifest, Ok(None))
        && !cx.ledger.get::<AppRecord>(ROOT, app).await?.exists()
        && (!job.ours || cx.bucket.objects(&format!("{app}/")).await?.is_empty())
    {
        return Ok(());
    }
    let outcome = reconcile_batches(cx, app, job, loaded, view).await;
    if !matches!(outcome, Ok(true)) {
        leave_pending(cx, app).await?;
    }
    match outcome {
        // A large change uses up the rate limit, and is no fault to raise an alarm for.
        Err(error) if error.cause == Cause::Throttled => {
            tracing::warn!(application = &**app, %error, "left for the tick");
            Ok(())
        }
        outcome => outcome.map(drop),
    }
}

/// Returns whether all the work is done, or is at least marked due.
async fn reconcile_batches(
    cx: &Controller,
    app: &App,
    job: &Job,
    mut loaded: LoadedManifest,
    mut view: Option<&View>,
) -> Result<bool> {
    let mut scope = if job.whole { Scope::Whole } else { Scope::Only(job.names.clone()) };
    let (mut repeats, mut lease, mut backlog) = (0, None, Vec::new());
    let mut failure = None;
    while repeats < ATTEMPTS && cx.clock.has_time() {
        let mut snapshot = observe(cx, app, &scope, loaded, view.take()).await?;
        loaded = snapshot.loaded.clone();
        snapshot.listed = job.listed.clone();
        if snapshot.record.value.salt.is_unset() {
            snapshot.record = cx.amend(ROOT, app, salt).await?;
        }
        if let Scope::Whole = scope {
            // A template that cannot be read must not keep a rollback back.
            failure = reconcile_app_record(cx, &mut snapshot, job).await.err();
            lease = Some(snapshot.record.clone()).filter(|record| record.value.pending.is_some());
            backlog.clear();
        }
        let (mut left, sequel, unreached) = reconcile_targets(cx, &mut snapshot, job).await?;
        backlog.splice(..0, unreached);
        let mut seen = BTreeSet::new();
        backlog.retain(|name| seen.insert(name.clone()));
        if !backlog.is_empty() && is_relieved(cx, app, &mut lease).await? {
            backlog.clear();
        }
        let is_repeat = sequel.again && backlog.is_empty();
        repeats += usize::from(is_repeat && cx.now() <= snapshot.at + FRESH);
        let due = if sequel.freed_turn { cx.ledger.due(Some(app)).await? } else { Vec::new() };
        left.extend(due.into_iter().filter_map(|due| match due {
            Due::Environment { name, at, .. } if at == EVERY_TICK => Some(name),
            _ => None,
        }));
        left.extend(backlog.drain(..BATCH.min(backlog.len())));
        if left.is_empty() && !sequel.wave_changed {
            failure.map_or(Ok(()), Err)?;
            return release_lease(cx, app, lease).await.map(|()| true);
        }
        scope = if sequel.wave_changed { Scope::Whole } else { Scope::Only(left) };
    }
    Ok(false)
}

/// Reconciles each target while the snapshot is fresh. Returns the environments to plan
/// again, and those that were not reached.
async fn reconcile_targets(
    cx: &Controller,
    snapshot: &mut Snapshot,
    job: &Job,
) -> Result<(BTreeSet<EnvName>, Sequel, Vec<EnvName>)> {
    let (app, loaded) = (snapshot.app.clone(), snapshot.loaded.clone());
    let (mut left, mut sequel, mut unreached) = (BTreeSet::new(), Sequel::default(), Vec::new());
    for (place, target) in plan::targets(loaded.in_force(), &snapshot.names).into_iter().enumerate()
    {
        if !cx.clock.has_time() || (place > 0 && cx.now() > snapshot.at + FRESH) {
            unreached.extend(target.members);
            continue;
        }
        let reread = job.resync && is_its_turn(&app, &target.name, snapshot.at);
        match reconcile_target(cx, snapshot, &target, reread).await {
            Ok(next) => {
                sequel.freed_turn |= next.freed_turn;
                sequel.wave_changed |= next.wave_changed;
                sequel.again |= next.again;
                left.extend(if next.again { target.members } else { Vec::new() });
            }
            Err(error) if error.is_conflict() => {
                sequel.again = true;
                left.extend(target.members);
            }
            Err(error) => postpone(cx, &app, &target, &error).await?,
        }
    }
    Ok((left, sequel, unreached))
}

/// Leaves a target to the tick, so that its trouble does not hold up the others.
async fn postpone(cx: &Controller, app: &App, target: &Target<'_>, error: &Error) -> Result<()> {
    tracing::error!(application = &**app, environment = &*target.name, %error, "left for the tick");
    let name = &target.members[0];
    let mark = |record: &mut EnvRecord| {
        record.due = Some(EVERY_TICK);
        record.failing_since.get_or_insert(cx.now());
        record.waiting = Some(Waiting { text: error.to_string(), blocked: false });
        let denied = matches!(error.cause, Cause::Denied | Cause::Refused(_) | Cause::Newer);
        let notice = Notice::new(Kind::ChangeRefused, error.to_string()).environment(name);
        Vec::from_iter(record.reported.news(topic::ERROR, denied.then(|| error.alert(notice))))
    };
    let marked = cx.amend(app, name, mark).await;
    marked.map(drop).or_else(|error| if error.cause == Cause::Newer { Ok(()) } else { Err(error) })
}

fn salt(record: &mut AppRecord) -> Vec<Notice> {
    let mut random = [0; 16];
    if record.salt.is_unset() {
        getrandom::fill(&mut random).expect("the system has a source of randomness");
        record.salt = Salt::new(random);
    }
    Vec::new()
}
