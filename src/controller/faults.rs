//! Keeping a fault where it is: applications are worked on side by side, and what fails is told once.

use futures_util::{StreamExt, stream};

use super::context::Controller;
use crate::{
    aws::{Error, Result},
    model::{App, Fault, FaultRecord, Notice},
};

/// How many applications are worked on at once.
const AT_ONCE: usize = 4;

/// Runs each piece of work, so that one that hangs holds up no other.
pub async fn side_by_side<T>(work: Vec<impl Future<Output = T>>) -> Vec<T> {
    stream::iter(work).buffer_unordered(AT_ONCE).collect().await
}

/// Notes what has failed, by what it holds up, and forgets the faults that `were_tried` and did not.
pub async fn note_faults(
    cx: &Controller,
    app: &App,
    failed: &[(String, Error)],
    were_tried: fn(&str) -> bool,
) {
    let note = |record: &mut FaultRecord| {
        let has_failed = |subject: &str| failed.iter().any(|(it, _)| it == subject);
        record.standing.retain(|subject, _| !were_tried(subject) || has_failed(subject));
        let tell = |(subject, error): &(String, Error)| {
            let kind = FaultRecord::kind(subject);
            let is_news = record.note(subject, (&error.to_string(), error.is_lasting()), cx.now());
            is_news.then(|| Notice::new(kind, format!("In {app}, {subject} is held up: {error}")))
        };
        failed.iter().filter_map(tell).collect()
    };
    if let Err(error) = cx.amend(app, FaultRecord::ID, note).await {
        tracing::error!(application = &**app, %error, "its faults could not be noted");
    }
}

/// The faults that have been told and still stand.
pub async fn standing(cx: &Controller, app: &App) -> Result<Vec<String>> {
    let faults = cx.ledger.get::<FaultRecord>(app, FaultRecord::ID).await?.value.standing;
    let line = |(subject, fault): (String, Fault)| {
        Some(format!("Since {:.0}, {subject} is held up: {}", fault.since, fault.told?))
    };
    Ok(faults.into_iter().filter_map(line).collect())
}
