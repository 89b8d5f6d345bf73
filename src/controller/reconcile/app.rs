//! Reconciling one application, on as many snapshots as it takes.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::{
    app_record::reconcile_app_record,
    job::{Job, is_its_turn},
    lease::{is_relieved, leave_pending, release_lease, take_over},
    queue::Queue,
    snapshot::{BATCH, FRESH, Scope, Snapshot, View, observe},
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
    let (faults, hangs, resume) = Default::default();
    let mut pass = Pass { cx, app, job, began: cx.now(), faults, hangs, resume };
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
        let mut scope = if job.whole { Scope::Whole } else { Scope::Only(job.names.clone()) };
        let (mut repeats, mut lease, mut backlog, mut failure) = (0, None, Vec::new(), None);
        let (mut is_whole, mut queue) = (false, Queue::default());
        queue.is_open = job.has_queue;
        // It skips ahead, so as not to read every record at every deadline, and ends with them all.
        let mut owes_whole = false;
        if job.resumes
            && let Some((taken, from)) = take_over(cx, app).await?
        {
            backlog = plan::entries_from(loaded.in_force(), &from);
            (scope, lease, is_whole, owes_whole) =
                (Scope::Only(job.names.clone()), taken, true, true);
        }
        if let Scope::Only(names) = &mut scope
            && names.is_empty()
        {
            names.extend(backlog.drain(..BATCH.min(backlog.len())));
            names.extend(queue.next(cx, app, &loaded).await?);
            match (names.is_empty(), owes_whole) {
                (true, true) => scope = Scope::Whole,
                (true, false) => return Ok(true),
                _ => {}
            }
        }
        while repeats < ATTEMPTS && cx.clock.has_time() {
            let mut snapshot = observe(cx, app, &scope, loaded, view.take()).await?;
            loaded = snapshot.loaded.clone();
            snapshot.listed = job.listed.clone();
            if snapshot.record.value.salt.is_unset() {
                snapshot.record = cx.amend(ROOT, app, salt).await?;
            }
            let all = plan::targets(loaded.in_force(), &snapshot.names);
            let (urgent, mut others) =
                plan::by_urgency(all, &snapshot.records, &snapshot.envs, self.began);
            others.retain(|target| !self.can_wait(&snapshot, target));
            let mut rest = Rest::default();
            // One that went ahead of its place may wait for another that had yet to be planned.
            let later = BTreeSet::from_iter(others.iter().map(|it| &it.name));
            let follows = |it: &&Target| {
                let earlier = loaded.in_force().map(|manifest| it.earlier(manifest));
                earlier.iter().flatten().any(|earlier| later.contains(&earlier.name))
            };
            rest.left.extend(urgent.iter().filter(follows).flat_map(|it| it.members.clone()));
            self.take(&mut snapshot, &urgent, true, &mut rest).await;
            if let Scope::Whole = scope {
                // A template that cannot be read must not keep the environments that lack it back.
                failure = reconcile_app_record(cx, &mut snapshot, job).await.err();
                lease = Some(snapshot.record.clone()).filter(|it| it.value.pending.is_some());
                (backlog, is_whole, owes_whole) = (Vec::new(), true, false);
            }
            self.take(&mut snapshot, &others, urgent.is_empty(), &mut rest).await;
            backlog.splice(..0, std::mem::take(&mut rest.unreached));
            let mut seen = BTreeSet::new();
            backlog.retain(|name| seen.insert(name.clone()) && !self.hands_over(name, &rest));
            let Rest { mut left, sequel, has_hung, .. } = rest;
            if !backlog.is_empty() && !has_hung && (is_whole || !job.tick) {
                let is_over = is_relieved(cx, app, &mut lease).await?;
                backlog.retain(|_| !is_over);
                owes_whole &= !is_over;
            }
            let is_repeat = sequel.again && backlog.is_empty();
            repeats += usize::from(is_repeat && cx.now() <= snapshot.at + FRESH);
            let next = backlog.iter().find(|name| !job.names.contains(*name));
            self.resume = next.filter(|_| is_whole && !sequel.wave_changed).cloned();
            queue.is_open |= sequel.freed_turn;
            left.extend(queue.next(cx, app, &loaded).await?);
            left.extend(backlog.drain(..BATCH.min(backlog.len())));
            let is_for_all = sequel.wave_changed || (left.is_empty() && owes_whole);
            if left.is_empty() && !is_for_all {
                failure.map_or(Ok(()), Err)?;
                if self.faults.iter().any(|(_, error)| !error.is_lasting()) {
                    return Ok(false);
                }
                return release_lease(cx, app, lease).await.map(|()| true);
            }
            scope = if is_for_all { Scope::Whole } else { Scope::Only(left) };
        }
        Ok(false)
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
            // It is due, so a later tick tries it.
            if self.hangs >= MAX_HANGS && target.is_failing(&snapshot.records) {
                continue;
            }
            if !cx.clock.has_time() || is_stale {
                rest.unreached.extend(members);
                continue;
            }
            let reread = job.resync && is_its_turn(app, &target.name, snapshot.at);
            let outcome = Box::pin(reconcile_target(cx, snapshot, target, reread)).await;
            snapshot.reads.settings.clear();
            match outcome {
                Ok(next) => {
                    rest.sequel.freed_turn |= next.freed_turn;
                    rest.sequel.wave_changed |= next.wave_changed;
                    rest.sequel.again |= next.again;
                    rest.left.extend(members.filter(|_| next.again));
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
        record.waiting = Some(Waiting { text: error.to_string(), blocked: false });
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
