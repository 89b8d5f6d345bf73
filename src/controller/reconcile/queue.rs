//! Who is to take the free turns in a wave. Those that wait for one are planned only when it comes.

use std::collections::BTreeMap;

use super::snapshot::{FEW, Snapshot};
use crate::{
    aws::{Error, Result},
    controller::{context::Controller, files::LoadedManifest},
    model::{App, EnvName, EnvRecord, Stored},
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

/// Counts the turns of a whole snapshot again, if its records do not add up to the count. A record
/// that was lost in a wave would otherwise keep its turn for ever. Returns whether it set the count.
pub async fn recount(cx: &Controller, snapshot: &Snapshot) -> Result<bool> {
    let count = |records: &BTreeMap<EnvName, Stored<EnvRecord>>| {
        records.values().filter(|record| record.value.rollout.is_taking()).count() as u64
    };
    let is_whole = snapshot.damaged.is_empty() && snapshot.uncounted.is_none();
    if !is_whole || count(&snapshot.records.envs) == snapshot.records.counters.taking {
        return Ok(false);
    }
    // The snapshot read the count after the records, so a turn may have moved in between.
    let seen = cx.ledger.counters(&snapshot.app).await?;
    let taking = count(&cx.ledger.all(&snapshot.app, EnvName::known).await?);
    if taking == seen.taking {
        return Ok(false);
    }
    let mut transaction = cx.ledger.transaction(&snapshot.app);
    transaction.recount(taking, &seen);
    cx.commit(transaction).await.or_else(Error::unless_conflict)?;
    Ok(true)
}
