//! The three functions. Each fetches what the planner needs, and carries out its plan.

#[cfg(feature = "cli")]
pub mod apply;
pub mod branches;
pub mod cleanup;
pub mod command;
mod context;
pub mod faults;
mod files;
#[cfg(feature = "cli")]
pub mod footprints;
pub mod offers;
pub mod preview;
mod reconcile;
pub mod register;
mod staging;
pub mod uploads;

use std::collections::BTreeSet;

use aws_lambda_events::sqs::SqsBatchResponse;
pub use context::{Controller, until_settled};
pub use files::{LoadedManifest, LocalFiles};
pub use reconcile::snapshot::{Scope, Snapshot};
use serde_json::{Value, json};

use self::context::Failures;
use crate::{
    aws::Error,
    trigger::{self, Hint, Sighting},
};

/// The log target of messages that are meant for nobody.
pub const IGNORED: &str = "beanpole::ignored";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Function {
    Register,
    Reconcile,
    Cleanup,
}

/// What a function returns to Lambda. An SQS batch is answered with the messages that failed.
pub type Reply = Result<Value, String>;

// Each function has a handler of its own, so that its binary holds nothing of the other two.

pub async fn handle_register(cx: &Controller, payload: &Value) -> Reply {
    handle(cx, Function::Register, payload, async |cx, hints, seen| {
        register::run(&cx, hints, &seen).await
    })
    .await
}

pub async fn handle_reconcile(cx: &Controller, payload: &Value) -> Reply {
    handle(cx, Function::Reconcile, payload, async |cx, hints, seen| {
        reconcile::run(&cx, hints, &seen).await
    })
    .await
}

pub async fn handle_cleanup(cx: &Controller, payload: &Value) -> Reply {
    handle(cx, Function::Cleanup, payload, async |cx, hints, _| cleanup::run(&cx, hints).await)
        .await
}

/// Gives `run` the hints of one payload that are meant for this function.
async fn handle<F: Future<Output = Failures>>(
    cx: &Controller,
    function: Function,
    payload: &Value,
    run: impl FnOnce(Controller, BTreeSet<Hint>, Vec<Sighting>) -> F,
) -> Reply {
    let messages = trigger::read(payload, &cx.bucket.name);
    let hints = messages.iter().flat_map(|message| message.hints.iter().flatten());
    let hints: BTreeSet<_> = hints.filter(|hint| taker(hint) == function).cloned().collect();
    let seen = Vec::from_iter(messages.iter().flat_map(|message| message.sightings.clone()));
    let work = async { Ok(run(cx.paced(), hints.clone(), seen).await) };
    let all_failed = |error: Error| hints.iter().map(|it| (it.clone(), error.clone())).collect();
    let failures = cx.clock.within(2, work).await.unwrap_or_else(all_failed);
    let mut answer = SqsBatchResponse::default();
    for trigger::Message { id, hints, .. } in &messages {
        let error = match hints {
            Err(malformed) => Some(malformed.to_string()),
            Ok(hints) if hints.iter().all(|hint| taker(hint) != function) => {
                tracing::info!(target: IGNORED, id, "nothing in this message is for this function");
                None
            }
            Ok(hints) => hints.iter().find_map(|hint| failures.get(hint)).map(Error::to_string),
        };
        let Some(error) = error else { continue };
        tracing::error!(id, error, "a message failed");
        answer.add_failure(id.as_ref().ok_or(error)?);
    }
    Ok(if messages.iter().any(|message| message.id.is_some()) { json!(answer) } else { json!({}) })
}

fn taker(hint: &Hint) -> Function {
    match hint {
        Hint::Upload(_) | Hint::Import(..) => Function::Register,
        Hint::Schedule | Hint::QuotaReached => Function::Cleanup,
        _ => Function::Reconcile,
    }
}
