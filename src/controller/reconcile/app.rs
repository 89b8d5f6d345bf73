//! Reconciling one application.
//!
//! A reconcile works through the targets of one snapshot while that is fresh, and marks the rest due.
//! The same reconcile takes those on new snapshots until its shift ends, and then the ticks do.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};

use super::{
    app_record::{note_witnesses, reconcile_app_record},
    due::{mark_application, mark_environment},
    job::Job,
    queue::{Queue, recount},
    snapshot::{FEW, FRESH, Scope, Snapshot, View, observe},
    target::{Sequel, reconcile_target},
};
use crate::{
    aws::{Cause, Error, Result},
    controller::{
        context::{ATTEMPTS, Controller},
        faults::note_faults,
    },
    model::{
        App, AppRecord, EVERY_TICK, EnvName, EnvRecord, FaultRecord, Kind, LASTING, Notice, ROOT,
        Salt, Waiting, topic,
    },
    plan::{self, Backlog, Target},
};

/// How long a target takes if a call hung, and after how many of those a reconcile passes over the
/// targets that are known to fail.
const HUNG: SignedDuration = SignedDuration::from_secs(15);
const MAX_HANGS: usize = 2;

/// How long a reconcile works on what it has marked due. The next tick begins just after that.
const SHIFT: SignedDuration = SignedDuration::from_secs(58);

/// What a fault of the whole application is noted under.
const EVERYTHING: &str = "every environment";

/// Reconciles an application. Whatever fails is noted, and tried again by the tick.
pub async fn reconcile_app(
    cx: &Controller,
    app: &App,
    job: &Job,
    view: Option<&View>,
) -> Result<()> {
    let began = cx.now();
    let shift_end = if job.is_survey() { cx.clock.deadline } else { began + SHIFT };
    let mut pass =
        Pass { cx, app, job, began, shift_end, faults: Vec::new(), failure: None, hangs: 0 };
    let mut outcome = cx.clock.within(8, pass.run(view)).await;
    let is_done = matches!(outcome, Ok(true));
    if !is_done && let Err(error) = mark_application(cx, app).await {
        outcome = outcome.and(Err(error));
    }
    // A large change uses up the rate limit, and is no fault to raise an alarm for.
    if let Err(error @ Error { cause: Cause::Throttled, .. }) = &outcome {
        tracing::warn!(application = &**app, %error, "left for the tick");
        return Ok(());
    }
    pass.faults.extend(outcome.clone().err().map(|error| (EVERYTHING.into(), error)));
    match is_done && job.whole {
        true => note_faults(cx, app, &pass.faults, |subject| subject != FaultRecord::CLEANUP).await,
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
    /// When it leaves to the ticks whatever it has not reached.
    shift_end: Timestamp,
    /// The errors that no environment's record could take, by what they hold up.
    faults: Vec<(String, Error)>,
    /// Why the application's own record could not be brought up to date.
    failure: Option<Error>,
    hangs: usize,
}

/// What the targets of one snapshot leave to be done.
#[derive(Default)]
struct Rest {
    /// The environments to plan again.
    again: BTreeSet<EnvName>,
    /// The environments that the snapshot did not stay fresh for.
    unreached: BTreeSet<EnvName>,
    sequel: Sequel,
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
        let mut queue = Queue::new(job.has_queue);
        let mut is_whole = job.whole;
        let mut names = job.names.clone();
        let mut repeats = 0;
        loop {
            if !is_whole {
                names.extend(queue.next(cx, app, &loaded).await?);
                if names.is_empty() {
                    break;
                }
            }
            if repeats >= ATTEMPTS || !cx.clock.has_time() {
                return Ok(false);
            }
            let scope = if is_whole { Scope::Whole } else { Scope::Only(names) };
            let mut snapshot = observe(cx, app, &scope, loaded, view.take()).await?;
            loaded = snapshot.loaded.clone();
            let rest = self.work_through(&mut snapshot, is_whole).await?;
            repeats += usize::from(rest.sequel.again && rest.unreached.is_empty());
            queue.is_open |= rest.sequel.freed_turn;
            is_whole = rest.sequel.wave_changed;
            names = rest.again;
            if cx.now() < self.shift_end && cx.clock.has_time() {
                names.extend(rest.unreached);
            }
        }
        self.failure.take().map_or(Ok(()), Err)?;
        Ok(!self.must_repeat())
    }

    /// Whether some target is neither done nor due, for a reason that may pass.
    fn must_repeat(&self) -> bool {
        self.faults.iter().any(|(_, error)| !error.is_lasting())
    }

    /// Reconciles the targets of one snapshot, the urgent ones first, and marks the rest due.
    async fn work_through(&mut self, snapshot: &mut Snapshot, is_whole: bool) -> Result<Rest> {
        let Self { cx, app, job, .. } = *self;
        let loaded = snapshot.loaded.clone();
        (snapshot.listed, snapshot.reads.is_survey) = (job.listed.clone(), job.resync.is_some());
        if snapshot.record.value.salt.is_unset() {
            snapshot.record = cx.amend(ROOT, app, salt).await?;
        }
        let all = plan::targets(loaded.in_force(), &snapshot.names);
        // Two reconciles that went down the backlog together would read everything twice.
        let backlog = if job.tick { Backlog::OldestFirst } else { Backlog::NewestFirst };
        let all = plan::by_age(all, &snapshot.records, backlog, cx.now());
        let (urgent, others) = plan::by_urgency(all, &snapshot.records, &snapshot.envs, self.began);
        let mut rest = Rest::default();
        // One that went ahead of its place may wait for another that had yet to be planned.
        let later = BTreeSet::from_iter(others.iter().map(|it| &it.name));
        let follows = |it: &&Target| {
            let earlier = loaded.in_force().map(|manifest| it.earlier(manifest));
            earlier.iter().flatten().any(|earlier| later.contains(&earlier.name))
        };
        rest.again.extend(urgent.iter().filter(follows).flat_map(|it| it.members.clone()));
        self.take(snapshot, &urgent, true, &mut rest).await;
        self.take(snapshot, &others, urgent.is_empty(), &mut rest).await;

        let needs_mark = |target: &&Target| {
            let name = &target.members[0];
            if is_whole {
                rest.unreached.contains(name) || rest.again.contains(name)
            } else {
                rest.unreached.contains(name) && !target.is_due(&snapshot.records, cx.now())
            }
        };
        let left = Vec::from_iter(urgent.iter().chain(&others).filter(needs_mark));
        self.mark_due(snapshot, left).await;
        if is_whole {
            rest.sequel.freed_turn |= recount(cx, snapshot).await?;
            let is_done = !rest.sequel.wave_changed && !self.must_repeat();
            self.failure = reconcile_app_record(cx, snapshot, job, is_done).await.err();
            // An apply has overtaken the snapshot.
            if self.failure.take_if(|error| error.is_conflict() && !job.saved_edited).is_some() {
                (rest.sequel.again, rest.sequel.wave_changed) = (true, true);
            }
        }
        Ok(rest)
    }

    async fn mark_due(&mut self, snapshot: &Snapshot, mut targets: Vec<&Target<'_>>) {
        let Self { cx, app, .. } = *self;
        // A name that is nothing's must not get a record.
        targets.retain(|Target { entry, name, .. }| {
            entry.is_some()
                || snapshot.envs.contains_key(name)
                || snapshot.records.envs.contains_key(name)
        });
        let now = cx.now();
        for targets in targets.chunks(FEW) {
            let marks = targets.iter().map(|it| mark_environment(cx, app, &it.members[0], now));
            for (target, outcome) in targets.iter().zip(join_all(marks).await) {
                self.faults.extend(outcome.err().map(|error| (target.name.to_string(), error)));
            }
        }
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
            let is_the_ticks = began > self.shift_end && target.is_due(&snapshot.records, began);
            let is_late = began > snapshot.at + FRESH || is_the_ticks;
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
                    let offer = || format!("the offer of {}", target.name);
                    self.faults.extend(next.unshared.map(|error| (offer(), error)));
                    rest.sequel.freed_turn |= next.freed_turn;
                    rest.sequel.wave_changed |= next.wave_changed;
                    rest.sequel.again |= next.again;
                    // It came after those that wait for it, which are planned again with it.
                    let has_recovered = was_failing && !target.is_failing(&snapshot.records);
                    rest.again.extend(members.filter(|_| next.again || has_recovered));
                }
                Err(error) if error.is_conflict() => {
                    rest.sequel.again = true;
                    rest.again.extend(members);
                }
                Err(error) => {
                    if postpone(cx, app, target, &error).await.is_err() {
                        self.faults.push((target.name.to_string(), error));
                    }
                }
            }
            // The next tick may hang here too, so that time must not come out of the others' shift.
            let took = cx.now().duration_since(began);
            if took > HUNG {
                self.hangs += 1;
                self.shift_end = self.shift_end.checked_add(took).unwrap_or(Timestamp::MAX);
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
