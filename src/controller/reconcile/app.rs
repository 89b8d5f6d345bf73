//! Reconciling one application, on as many snapshots as it takes.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::{
    app_record::{note_witnesses, reconcile_app_record},
    backlog::Backlog,
    job::Job,
    lease::leave_pending,
    snapshot::{FRESH, Scope, Snapshot, View, observe},
    target::{Sequel, reconcile_target},
};
use crate::{
    aws::{Cause, Error, Result},
    controller::{
        context::{ATTEMPTS, Controller},
        faults::{CLEANUP, note_faults},
    },
    model::{
        App, AppRecord, EVERY_TICK, EnvName, EnvRecord, Kind, LASTING, Notice, ROOT, Salt, Waiting,
        topic,
    },
    plan::{self, Target},
};

/// How long a failure takes if a call hung, and after how many of those a reconcile passes over the
/// targets that are known to fail.
const HUNG: SignedDuration = SignedDuration::from_secs(15);
const MAX_HANGS: usize = 2;

/// How long a tick works on what is due.
const HANDOVER: SignedDuration = SignedDuration::from_secs(58);

/// How long an update in a wide wave may go without a verdict, while others are yet to be sent.
const UNJUDGED: SignedDuration = SignedDuration::from_mins(6);

/// What a fault of the whole application is noted under.
const EVERYTHING: &str = "every environment";

/// Reconciles an application. Whatever fails is noted, and tried again by the tick.
pub async fn reconcile_app(
    cx: &Controller,
    app: &App,
    job: &Job,
    view: Option<&View>,
) -> Result<()> {
    let (faults, failure, hangs, resume) = Default::default();
    let mut pass = Pass { cx, app, job, began: cx.now(), faults, failure, hangs, resume };
    let mut outcome = cx.clock.within(8, pass.run(view)).await;
    let is_done = matches!(outcome, Ok(true));
    if !is_done && let Err(error) = leave_pending(cx, app, pass.resume.as_ref()).await {
        outcome = outcome.and(Err(error));
    }
    // A large change uses up the rate limit, and is no fault to raise an alarm for.
    if let Err(error @ Error { cause: Cause::Throttled, .. }) = &outcome {
        tracing::warn!(application = &**app, %error, "left for the tick");
        return Ok(());
    }
    pass.faults.extend(outcome.clone().err().map(|error| (EVERYTHING.into(), error)));
    match is_done && job.whole {
        true => note_faults(cx, app, &pass.faults, |subject| subject != CLEANUP).await,
        false if pass.faults.is_empty() => {}
        false => note_faults(cx, app, &pass.faults, |_| false).await,
    }
    outcome.map(drop)
}

/// One invocation's work on one application.
struct Pass<'a> {
    cx: &'a Controller,
    app: &'a App,
    job: &'a Job,
    began: Timestamp,
    /// The errors that no environment's record could take, by what they hold up.
    faults: Vec<(String, Error)>,
    /// Why the application's own record could not be brought up to date.
    failure: Option<Error>,
    hangs: usize,
    /// Where a later reconcile is to go on, should this one run out of time.
    resume: Option<EnvName>,
}

/// What the targets of one snapshot leave to be done.
#[derive(Default)]
struct Rest {
    /// The environments to plan again.
    left: BTreeSet<EnvName>,
    unreached: Vec<EnvName>,
    sequel: Sequel,
    /// Whether a call hung. A reconcile that took over would hang there too, and get no further.
    has_hung: bool,
}

impl Pass<'_> {
    /// Returns whether all the work is done, or is at least marked due.
    async fn run(&mut self, mut view: Option<&View>) -> Result<bool> {
        let Self { cx, app, job, .. } = *self;
        let mut loaded = cx.files.manifest_in_force(app).await?;
        // An event's key is read both as it is and decoded, so it may name an application that is none.
        if matches!(loaded.manifest, Ok(None))
            && !cx.ledger.get::<AppRecord>(ROOT, app).await?.exists()
            && (!job.ours || cx.bucket.objects(&format!("{app}/")).await?.is_empty())
        {
            return Ok(true);
        }
        note_witnesses(cx, app, job).await;
        let (mut backlog, mut repeats) = (Backlog::default(), 0);
        backlog.queue.is_open = job.has_queue;
        if job.resumes {
            backlog.resume(cx, app, &loaded).await?;
        }
        let mut next = if job.whole && !backlog.is_whole {
            Some(Scope::Whole)
        } else if job.names.is_empty() {
            backlog.next(cx, app, &loaded, BTreeSet::new()).await?
        } else {
            Some(Scope::Only(job.names.clone()))
        };
        while let Some(scope) = next {
            if repeats >= ATTEMPTS || !cx.clock.has_time() {
                return Ok(false);
            }
            let mut snapshot = observe(cx, app, &scope, loaded, view.take()).await?;
            loaded = snapshot.loaded.clone();
            let mut rest = self.work_through(&mut snapshot, &scope, &mut backlog).await?;
            let unreached = std::mem::take(&mut rest.unreached);
            backlog.put_first(unreached, |name| self.hands_over(name, &rest));
            let Rest { left, sequel, has_hung, .. } = rest;
            if !has_hung && (backlog.is_whole || !job.tick) {
                backlog.give_way(cx, app).await?;
            }
            let is_repeat = sequel.again && backlog.names.is_empty();
            repeats += usize::from(is_repeat && cx.now() <= snapshot.at + FRESH);
            let first = backlog.names.iter().find(|name| !job.names.contains(*name));
            self.resume = first.filter(|_| backlog.is_whole && !sequel.wave_changed).cloned();
            backlog.queue.is_open |= sequel.freed_turn;
            next = backlog.next(cx, app, &loaded, left).await?;
            if sequel.wave_changed {
                next = Some(Scope::Whole);
            }
        }
        self.failure.take().map_or(Ok(()), Err)?;
        if self.faults.iter().any(|(_, error)| !error.is_lasting()) {
            return Ok(false);
        }
        backlog.release(cx, app).await.map(|()| true)
    }

    /// Reconciles the targets of one snapshot, the urgent ones first.
    async fn work_through(
        &mut self,
        snapshot: &mut Snapshot,
        scope: &Scope,
        backlog: &mut Backlog,
    ) -> Result<Rest> {
        let Self { cx, app, job, .. } = *self;
        let loaded = snapshot.loaded.clone();
        (snapshot.listed, snapshot.reads.is_survey) = (job.listed.clone(), job.resync.is_some());
        if snapshot.record.value.salt.is_unset() {
            snapshot.record = cx.amend(ROOT, app, salt).await?;
        }
        let all = plan::targets(loaded.in_force(), &snapshot.names);
        let (urgent, mut others) =
            plan::by_urgency(all, &snapshot.records, &snapshot.envs, self.began);
        others.retain(|target| !self.can_wait(snapshot, target));
        let mut rest = Rest::default();
        // One that went ahead of its place may wait for another that had yet to be planned.
        let later = BTreeSet::from_iter(others.iter().map(|it| &it.name));
        let follows = |it: &&Target| {
            let earlier = loaded.in_force().map(|manifest| it.earlier(manifest));
            earlier.iter().flatten().any(|earlier| later.contains(&earlier.name))
        };
        rest.left.extend(urgent.iter().filter(follows).flat_map(|it| it.members.clone()));
        self.take(snapshot, &urgent, true, &mut rest).await;
        if let Scope::Whole = scope {
            // A template that cannot be read must not keep the environments that lack it back.
            self.failure = reconcile_app_record(cx, snapshot, job).await.err();
            // An apply has overtaken the snapshot.
            if self.failure.take_if(|error| error.is_conflict() && !job.saved_edited).is_some() {
                (rest.sequel.again, rest.sequel.wave_changed) = (true, true);
            }
            backlog.restart(snapshot);
        }
        self.take(snapshot, &others, urgent.is_empty(), &mut rest).await;
        Ok(rest)
    }

    /// Whether a target that is not urgent is left to a later tick. In a wide wave, sending has the
    /// first claim on the rate limit.
    fn can_wait(&self, snapshot: &Snapshot, target: &Target) -> bool {
        plan::sent_in_a_crowd(target, &snapshot.records).is_some_and(|sent| match self.job.tick {
            true => snapshot.record.value.pending.is_some() && self.cx.now() < sent + UNJUDGED,
            false => !self.job.names.contains(&target.name),
        })
    }

    /// Whether a tick leaves this to the next, lest the two go down the list together.
    fn hands_over(&self, name: &EnvName, rest: &Rest) -> bool {
        let is_due = self.job.tick && self.job.names.contains(name);
        is_due && !rest.has_hung && self.cx.now() > self.began + HANDOVER
    }

    /// Reconciles each target while the snapshot is fresh, and one at least if these come `first`.
    async fn take(
        &mut self,
        snapshot: &mut Snapshot,
        targets: &[Target<'_>],
        first: bool,
        rest: &mut Rest,
    ) {
        let Self { cx, app, job, .. } = *self;
        for (place, target) in targets.iter().enumerate() {
            let (began, members) = (cx.now(), target.members.iter().cloned());
            let is_late = began > snapshot.at + FRESH || self.hands_over(&target.name, rest);
            let is_stale = (place > 0 || !first) && is_late;
            let was_failing = target.is_failing(&snapshot.records);
            // It is due, so a later tick tries it.
            if self.hangs >= MAX_HANGS && was_failing {
                continue;
            }
            if !cx.clock.has_time() || is_stale {
                rest.unreached.extend(members);
                continue;
            }
            let reread = job.rereads(app, &target.name);
            let outcome = Box::pin(reconcile_target(cx, snapshot, target, reread)).await;
            snapshot.reads.settings.clear();
            match outcome {
                Ok(next) => {
                    rest.sequel.freed_turn |= next.freed_turn;
                    rest.sequel.wave_changed |= next.wave_changed;
                    rest.sequel.again |= next.again;
                    // It came after those that wait for it, which are planned again with it.
                    let has_recovered = was_failing && !target.is_failing(&snapshot.records);
                    rest.left.extend(members.filter(|_| next.again || has_recovered));
                }
                Err(error) if error.is_conflict() => {
                    rest.sequel.again = true;
                    rest.left.extend(members);
                }
                Err(error) => {
                    let has_hung = error.cause == Cause::Unknown && cx.now() > began + HUNG;
                    rest.has_hung |= has_hung;
                    self.hangs += usize::from(has_hung);
                    if postpone(cx, app, target, &error).await.is_err() {
                        self.faults.push((target.name.to_string(), error));
                    }
                }
            }
        }
    }
}

/// Leaves a target to the tick, so that its trouble does not hold up the others.
async fn postpone(cx: &Controller, app: &App, target: &Target<'_>, error: &Error) -> Result<()> {
    tracing::error!(application = &**app, environment = &*target.name, %error, "left for the tick");
    let name = &target.members[0];
    let mark = |record: &mut EnvRecord| {
        record.due = Some(EVERY_TICK);
        let since = *record.failing_since.get_or_insert(cx.now());
        record.waiting = Some(Waiting { text: error.to_string(), blocked: false, gated: None });
        let is_stuck = error.cause != Cause::Throttled && cx.now() >= since + LASTING;
        if !error.is_lasting() && (!is_stuck || record.reported.has(topic::ERROR)) {
            return Vec::new();
        }
        let notice = Notice::new(Kind::ChangeRefused, error.to_string()).environment(name);
        Vec::from_iter(record.reported.news(topic::ERROR, Some(error.alert(notice))))
    };
    cx.amend(app, name, mark).await.map(drop)
}

fn salt(record: &mut AppRecord) -> Vec<Notice> {
    let mut random = [0; 16];
    if record.salt.is_unset() {
        getrandom::fill(&mut random).expect("the system has a source of randomness");
        record.salt = Salt::new(random);
    }
    Vec::new()
}
