//! Makes time pass: fires schedules, routes events and hands messages to functions.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::bus::Batch;
use super::lambda::{self, Answer, Current};
use super::{Delivery, Function, Invocation, Shared, Time, World, clock, lock};

#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    Idle,
    Time(SystemTime),
    Never,
}

/// Drives a sandbox, and all that are linked to it.
pub async fn drive(shared: &Arc<Shared>, until: Until) {
    let all = shared.link.members();
    let step_all = || all.iter().filter_map(|member| step(member, until)).min();
    let is_busy = || all.iter().any(|member| lock(&member.lambda).is_busy(member.position));
    let resume_panic = || all.iter().for_each(|member| member.resume_panic());
    loop {
        // Made before looking, so that no change in between is missed.
        let changed = shared.changed.notified();
        resume_panic();
        let due = step_all();
        let busy = is_busy();
        let now = shared.now();
        let wake = match until {
            // An invocation on another thread may have ended since the step.
            Until::Idle if !busy && step_all().is_none_or(|due| due > now) => {
                if is_busy() {
                    continue;
                }
                return resume_panic();
            }
            Until::Time(end) if now >= end => return,
            Until::Time(end) => Some(due.map_or(end, |due| due.min(end))),
            Until::Idle | Until::Never => due,
        };
        match wake.map(|wake| clock::between(now, wake)) {
            Some(gap) if shared.time == Time::Real && until != Until::Never && !busy => {
                shared.clock.jump(gap);
            }
            Some(gap) => drop(tokio::time::timeout(gap, changed).await),
            None => changed.await,
        }
    }
}

/// Does all that is due, and says when something will be due next.
fn step(shared: &Arc<Shared>, until: Until) -> Option<SystemTime> {
    let ticking = until != Until::Idle;
    if ticking {
        shared.with(fire_schedules);
    }
    route(shared);
    let attached = lock(&shared.lambda).attached();
    while let Some((batch, payload)) = shared.with(|world| next_batch(world, &attached)) {
        launch(shared, batch.function, payload, Some(batch));
    }
    shared.with(|world| {
        let firing = ticking && world.switches.schedules;
        let schedule = if firing { world.bus.next_schedule() } else { None };
        let unrouted = (!world.bus.unrouted.is_empty()).then_some(world.now);
        let message = world.bus.lanes.iter().filter_map(|lane| lane.next_visible(&attached)).min();
        [schedule, unrouted, message, world.eb.next_due()].into_iter().flatten().min()
    })
}

/// Passes new events through the rules. The event hook runs here, with no lock held.
pub fn route(shared: &Shared) {
    let hook = lock(&shared.hooks).event.clone();
    for parcel in shared.with(|world| world.bus.route()) {
        let fate = hook.as_ref().zip(parcel.function);
        let delays = match fate.map(|(hook, function)| hook(function, &parcel.payload)) {
            None | Some(Delivery::Normal) => vec![Duration::ZERO],
            Some(Delivery::Drop) => vec![],
            Some(Delivery::Delay(delay)) => vec![delay],
            Some(Delivery::Repeat(delay)) => vec![Duration::ZERO, delay],
        };
        for delay in delays {
            shared.with(|world| match parcel.lane {
                Some(lane) => world.send(lane, parcel.payload.to_string(), delay),
                None => world
                    .bus
                    .notifications
                    .extend(parcel.topic.clone().zip(Some(parcel.payload.clone()))),
            });
        }
        shared.changed.notify_waiters();
    }
}

/// Starts an invocation as a task, which is killed at its deadline or on a fault.
pub fn launch(
    shared: &Arc<Shared>,
    function: Function,
    payload: Value,
    batch: Option<Batch>,
) -> tokio::task::JoinHandle<Answer> {
    let (started, timeout) =
        shared.with(|world| (world.now, world.formation.wired().timeout(function)));
    let mut lambda = lock(&shared.lambda);
    let handler = lambda.handlers.get(&function).cloned();
    let number = lambda.log.len() as u64;
    lambda.running.insert(number, Vec::new());
    let record = Invocation { number, function, payload: payload.clone(), started, ended: None };
    lambda.log.push(record);
    drop(lambda);

    let (kill, mut killed) = watch::channel(false);
    let current = Current { position: shared.position, number, killed: kill };
    let work = lambda::CURRENT.scope(current, async move {
        let handler = handler.ok_or_else(|| format!("nothing is attached to {function:?}"))?;
        handler(payload, started + timeout).await
    });
    let shared = shared.clone();
    tokio::spawn(async move {
        let answer = tokio::select! {
            biased;
            _ = killed.changed() => Err("Runtime exited: killed by a fault".into()),
            () = tokio::time::sleep(timeout) => {
                Err(format!("Task timed out after {} seconds", timeout.as_secs()))
            }
            result = AssertUnwindSafe(work).catch_unwind() => result.unwrap_or_else(|panic| {
                lock(&shared.lambda).panic.get_or_insert(panic);
                Err("Runtime exited: the handler panicked".into())
            }),
        };
        if let Some(batch) = batch {
            shared.with(|world| world.bus.lanes[batch.lane].finish(batch, &answer, world.now));
        }
        let mut lambda = lock(&shared.lambda);
        lambda.running.remove(&number);
        lambda.log[number as usize].ended = Some((shared.now(), answer.clone()));
        shared.changed.notify_waiters();
        answer
    })
}

fn fire_schedules(world: &mut World) {
    let due = world.bus.skip_schedules(world.now);
    if !world.switches.schedules {
        return;
    }
    for arn in due {
        let event = world.event("aws.events", "Scheduled Event", json!([arn]), json!({}));
        world.bus.unrouted.push((event, Some(arn)));
    }
}

/// Takes the messages for one invocation, and makes its payload.
fn next_batch(world: &mut World, attached: &[Function]) -> Option<(Batch, Value)> {
    let lanes = world.bus.lanes.iter_mut().enumerate();
    for (index, lane) in lanes.filter(|(_, lane)| lane.next_visible(attached).is_some()) {
        let messages = lane.receive(world.now, &mut world.bus.dead_letters);
        if !messages.is_empty() {
            lane.running += 1;
            let payload = lane.payload(&messages, &world.account, &world.region);
            return Some((Batch { function: lane.function, lane: index, messages }, payload));
        }
    }
    None
}
