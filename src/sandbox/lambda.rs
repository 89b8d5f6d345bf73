//! Lambda: the attached handlers, their invocations, and how a fault kills one.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::watch;

use super::wire::Broken;
use super::{Call, Function};

#[derive(Clone, Debug)]
pub struct Invocation {
    pub number: u64,
    pub function: Function,
    pub payload: Value,
    pub started: SystemTime,
    /// This is when and how it ended, or `None` while it runs.
    pub ended: Option<(SystemTime, Answer)>,
}

pub type Answer = Result<Value, String>;
type Handler = Arc<dyn Fn(Value, SystemTime) -> BoxFuture<'static, Answer> + Send + Sync>;
type Release = watch::Sender<Option<Call>>;

#[derive(Default)]
pub(super) struct Lambda {
    pub handlers: BTreeMap<Function, Handler>,
    pub log: Vec<Invocation>,
    /// These are the running invocations, with the pauses that each has run into.
    pub running: BTreeMap<u64, Vec<Release>>,
    /// A handler's panic is kept for whoever drives the sandbox, so that it fails their test.
    pub panic: Option<Box<dyn Any + Send>>,
}

impl Lambda {
    pub fn attached(&self) -> Vec<Function> {
        self.handlers.keys().copied().collect()
    }

    /// Says whether any invocation is at work, apart from the one asking and those held by a pause.
    /// `position` is this sandbox's among those that are linked.
    pub fn is_busy(&self, position: usize) -> bool {
        let asking = CURRENT.try_with(|it| (it.position, it.number)).ok();
        self.running.iter().any(|(number, pauses)| {
            Some((position, *number)) != asking && pauses.iter().all(Release::is_closed)
        })
    }
}

/// This is the invocation that a task runs.
pub(super) struct Current {
    /// The position is that of its sandbox, among those that are linked.
    pub position: usize,
    pub number: u64,
    pub killed: watch::Sender<bool>,
}

tokio::task_local! {
    pub(super) static CURRENT: Current;
}

pub(super) fn current() -> Option<u64> {
    CURRENT.try_with(|it| it.number).ok()
}

/// Kills the calling invocation, and so returns only to other callers.
pub(super) async fn crash<T>() -> Result<T, Broken> {
    let _ = CURRENT.try_with(|it| it.killed.send_replace(true));
    stop_if_killed().await;
    Err(Broken)
}

/// Stops a killed invocation, which may be polled once more: its other calls must not go through.
pub(super) async fn stop_if_killed() {
    if CURRENT.try_with(|it| *it.killed.borrow()) == Ok(true) {
        std::future::pending::<()>().await;
    }
}
