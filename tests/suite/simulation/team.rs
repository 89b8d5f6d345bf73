//! What a team does with its gates in a history.

use std::time::Duration;

use beanpole::{
    controller::{LocalFiles, Scope, preview},
    plan::{Wait, command::OperatorCommand, report::Detail},
};

use super::{
    checker::{Approved, Bundle},
    history::History,
    requests::{APP, EXCLUDED, Entry, Quality},
};

impl History {
    pub async fn upload_excluded(&mut self) {
        let serial = self.next_serial();
        self.put(Bundle::new(format!("{EXCLUDED}{serial}"), serial, Quality::Good)).await;
    }

    /// Freezes an entry, for minutes or for good: at times just as a bad version is on its way there.
    pub async fn freeze(&mut self) {
        if self.rng.bool() {
            self.sandbox.elapse(Duration::from_secs(150)).await;
            self.upload(Quality::Sickens).await;
            self.sandbox.elapse(Duration::from_secs(10)).await;
        }
        let (at, is_brief) = (self.any_entry(), self.rng.bool());
        self.freeze_entry(at, is_brief).await;
    }

    /// Restarts a pair, and later may freeze it while a release is on its idle side.
    pub async fn freeze_after_restart(&mut self) {
        let Some(at) = self.any_pair() else { return };
        self.restart(at).await;
        // Long enough for the idle side to catch up and go live, and for the other to drain.
        self.sandbox.elapse(Duration::from_secs(25 * 60)).await;
        self.upload(Quality::Good).await;
        self.sandbox.elapse(Duration::from_secs(5)).await;
        if self.rng.bool() {
            let is_brief = self.rng.bool();
            self.freeze_entry(at, is_brief).await;
        }
    }

    /// Makes a change and approves it, and at times makes another at once.
    pub async fn approve_then_edit(&mut self) {
        for is_approved in [true, false] {
            match self.rng.u8(..if is_approved { 2 } else { 4 }) {
                0 => self.upload(Quality::Good).await,
                1 => self.edit_template(Quality::Good),
                _ => {}
            }
            if is_approved {
                self.sandbox.elapse(Duration::from_secs(5)).await;
                self.approve_change().await;
            }
        }
    }

    /// Approves whatever a plan shows for the entry under `approval: always`.
    pub async fn approve_change(&mut self) {
        let at = self.requests.entries.iter().position(|entry| entry.always).unwrap();
        let (entry, app) = (self.requests.entries[at].clone(), APP.parse().unwrap());
        let report = async {
            let snapshot =
                preview::look(&self.operator, &app, &Scope::Whole, &LocalFiles::default()).await?;
            preview::report(&self.operator, snapshot, Detail::Quick).await
        };
        let envs = Box::pin(report).await.map(|report| report.environments).unwrap_or_default();
        let Some(env) = envs.iter().find(|env| *env.name == *entry.sides[0]) else { return };
        let Some(Wait::Unapproved { change: Some(id) }) = env.gates.first().map(|it| &it.wait)
        else {
            return;
        };
        let label = env.wanted.as_ref().map(ToString::to_string);
        let approved =
            Approved { label, revision: self.requests.template.revision, own: entry.own };
        self.checker.lock().approved_changes.push(approved);
        self.order(at, OperatorCommand::ApproveChange(id.clone())).await;
    }

    /// Approves the newest upload for the entries that need that.
    pub async fn approve(&mut self) {
        let label = self.checker.lock().newest_name();
        for at in 0..self.requests.entries.len() {
            let Entry { name, manual, .. } = self.requests.entries[at];
            if manual && self.order(at, OperatorCommand::Approve(label.parse().unwrap())).await {
                self.checker.lock().on_approval(self.sandbox.now(), name, label.clone());
            }
        }
    }
}
