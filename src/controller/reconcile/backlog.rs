//! What one reconcile has yet to reach, and so what its next snapshot is to cover.

use std::collections::BTreeSet;

use super::{
    lease::{Lease, is_relieved, release_lease, take_over},
    queue::Queue,
    snapshot::{BATCH, Scope, Snapshot},
};
use crate::{
    aws::Result,
    controller::{context::Controller, files::LoadedManifest},
    model::{App, EnvName},
    plan,
};

#[derive(Default)]
pub struct Backlog {
    /// The environments that no snapshot has been fresh for, in order.
    pub names: Vec<EnvName>,
    pub queue: Queue,
    /// Whether this reconcile answers for the whole application.
    pub is_whole: bool,
    /// Whether it has skipped some environments, and so must end with a snapshot of them all.
    owes_whole: bool,
    lease: Lease,
}

impl Backlog {
    /// Goes on where a reconcile that ran out of time stopped, if there is one.
    pub async fn resume(
        &mut self,
        cx: &Controller,
        app: &App,
        loaded: &LoadedManifest,
    ) -> Result<()> {
        if let Some((lease, from)) = take_over(cx, app).await? {
            self.names = plan::entries_from(loaded.in_force(), &from);
            (self.lease, self.is_whole, self.owes_whole) = (lease, true, true);
        }
        Ok(())
    }

    /// Begins afresh, on a snapshot of the whole application.
    pub fn restart(&mut self, snapshot: &Snapshot) {
        self.lease = Some(snapshot.record.clone()).filter(|it| it.value.pending.is_some());
        (self.names, self.is_whole, self.owes_whole) = (Vec::new(), true, false);
    }

    /// Puts first those that the last snapshot did not reach, and drops those that are `handed_over`.
    pub fn put_first(&mut self, unreached: Vec<EnvName>, handed_over: impl Fn(&EnvName) -> bool) {
        let mut seen = BTreeSet::new();
        self.names.splice(..0, unreached);
        self.names.retain(|name| seen.insert(name.clone()) && !handed_over(name));
    }

    /// Drops all that is left, if a later reconcile will cover it.
    pub async fn give_way(&mut self, cx: &Controller, app: &App) -> Result<()> {
        if !self.names.is_empty() && is_relieved(cx, app, &mut self.lease).await? {
            (self.names, self.owes_whole) = (Vec::new(), false);
        }
        Ok(())
    }

    /// The next snapshot's scope, if one is needed: those to plan `again`, those whose turn has come,
    /// and the next batch.
    pub async fn next(
        &mut self,
        cx: &Controller,
        app: &App,
        loaded: &LoadedManifest,
        mut again: BTreeSet<EnvName>,
    ) -> Result<Option<Scope>> {
        again.extend(self.queue.next(cx, app, loaded).await?);
        again.extend(self.names.drain(..BATCH.min(self.names.len())));
        Ok(if again.is_empty() {
            self.owes_whole.then_some(Scope::Whole)
        } else {
            Some(Scope::Only(again))
        })
    }

    pub async fn release(self, cx: &Controller, app: &App) -> Result<()> {
        release_lease(cx, app, self.lease).await
    }
}
