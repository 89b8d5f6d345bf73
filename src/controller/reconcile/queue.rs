//! Who is to take the free turns in a wave. Those that wait for one are planned only when it comes.

use super::snapshot::FEW;
use crate::{
    aws::Result,
    controller::{context::Controller, files::LoadedManifest},
    model::{App, EnvName},
};

/// The most that are taken from the queue for one snapshot. With those that they wait for they are
/// still few enough to be read by name.
const BATCH: usize = FEW * 3 / 4;

/// One reconcile's way down an application's queue. It offers a turn to each at most once.
pub struct Queue {
    last: Option<EnvName>,
    /// Whether a turn may be free, with someone in the queue for it.
    pub is_open: bool,
}

impl Queue {
    pub fn new(is_open: bool) -> Self {
        Self { last: None, is_open }
    }

    /// As many of the next in the queue as there are free turns.
    pub async fn next(
        &mut self,
        cx: &Controller,
        app: &App,
        loaded: &LoadedManifest,
    ) -> Result<Vec<EnvName>> {
        if !self.is_open {
            return Ok(Vec::new());
        }
        let most = loaded.in_force().map_or(1, |manifest| manifest.max_parallel);
        let free = most.saturating_sub(cx.ledger.counters(app).await?.taking as usize);
        // If some have left their turn unused, the wave has stopped, and all must learn of it.
        let count = if self.last.is_some() { BATCH } else { free.min(BATCH) };
        let names = match free {
            0 => Vec::new(),
            _ => cx.ledger.next_in_turn(app, self.last.as_ref(), count).await?,
        };
        if free > 0 && names.is_empty() && self.last.is_none() {
            cx.ledger.forget_queue(app).await?;
        }
        (self.is_open, self.last) = (!names.is_empty(), names.last().cloned());
        Ok(names)
    }
}
