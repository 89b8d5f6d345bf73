//! An operator's commands in a history, and the stops that they begin and end.

use std::time::{Duration, SystemTime};

use beanpole::{
    controller::command,
    model::Freeze,
    plan::command::{OperatorCommand, reject},
};

use super::{
    checker::{Order, Outside},
    features::Feature,
    history::History,
    requests::{APP, Entry, Quality, SOAK, Whole},
};

/// How long a freeze with no end counts for.
const FOR_GOOD: Duration = Duration::from_secs(300 * 24 * 3600);

/// The number of a release that a command does not name. No release has it.
const UNNAMED: u32 = 0;

impl History {
    /// Gives a command, and returns whether it was taken.
    pub async fn order(&mut self, at: usize, order: OperatorCommand) -> bool {
        let (app, name) = (APP.parse().unwrap(), self.requests.entries[at].key().parse().unwrap());
        if Box::pin(command::record(&self.operator, &app, &name, &order)).await.is_err() {
            return false;
        }
        self.note_order(at, order, false);
        true
    }

    /// Notes a command that an entry has taken, by its own name or by its group's.
    pub fn note_order(&mut self, at: usize, order: OperatorCommand, is_for_group: bool) {
        let (mut entry, now) = (self.requests.entries[at].clone(), self.sandbox.now());
        self.tell(format!("an operator orders {order:?} on {}", entry.key()));
        let named = self.checker.lock().last_requested_label(entry.name);
        let kind = match order {
            OperatorCommand::Deploy(label) => {
                hold(&mut entry, Some(label.to_string()));
                Order::Deploy
            }
            OperatorCommand::Rollback => {
                hold(&mut entry, Some(named.expect("a rollback's event names its version")));
                Order::Rollback
            }
            OperatorCommand::DeploySettings(_) | OperatorCommand::RollbackTo(_) => {
                hold(&mut entry, Some(named.expect("a hold's event names its version")));
                let release =
                    if let OperatorCommand::RollbackTo(it) = order { Some(it) } else { None };
                entry.whole = Some(Whole { since: now, release });
                entry.settings_held = false;
                self.note(Feature::WholeRelease);
                if release.is_some() { Order::Rollback } else { Order::Deploy }
            }
            // It names a version if it holds the entry on the settings of some earlier release.
            OperatorCommand::Revert if named.is_some() => {
                hold(&mut entry, named);
                entry.whole = Some(Whole { since: now, release: Some(UNNAMED) });
                entry.settings_held = false;
                Order::Rollback
            }
            OperatorCommand::Revert => {
                entry.whole = None;
                entry.settings_held = true;
                entry.is_hold_later = true;
                Order::Revert
            }
            OperatorCommand::Suspend => {
                self.note(Feature::Suspension);
                entry.suspended = true;
                entry.is_hold_later = false;
                Order::Stop
            }
            OperatorCommand::Freeze(Freeze { until }) => {
                self.note(Feature::Freeze);
                let end = until.map(|it| SystemTime::UNIX_EPOCH + it.as_duration().unsigned_abs());
                entry.thaws = entry.thaws.max(Some(end.unwrap_or(now + FOR_GOOD)));
                Order::Stop
            }
            // A member's hold on its settings is not the group's to end.
            OperatorCommand::Resume if is_for_group && entry.settings_held => {
                end_one_stop(&mut entry);
                entry.settings_held = true;
                Order::Resume
            }
            OperatorCommand::Resume => {
                end_one_stop(&mut entry);
                Order::Resume
            }
            OperatorCommand::Retry => Order::Retry,
            OperatorCommand::Restart => Order::Restart,
            _ => return,
        };
        if matches!(kind, Order::Deploy | Order::Rollback | Order::Revert) {
            self.note(Feature::Hold);
            entry.is_held_back = kind != Order::Deploy;
        }
        // A group's hold moves back if a member fails.
        if is_for_group && matches!(kind, Order::Deploy | Order::Rollback) {
            entry.is_group_hold = true;
            entry.or_hold.extend(self.checker.lock().versions_of(&self.sandbox, &entry));
        }
        self.loosen_hold(&mut entry);
        if kind == Order::Rollback {
            self.checker.lock().on_rollback_by_hand(&self.sandbox, &entry);
        }
        for side in &entry.sides {
            self.checker.lock().on_outside(&self.sandbox, side, Outside::Order(kind));
        }
        self.publish(|requests| requests.entries[at] = entry);
    }

    pub async fn any_order(&mut self) {
        let at = self.any_entry();
        let is_stopped = has_stop(&self.requests.entries[at]);
        let order = match self.rng.u8(..6) {
            0 => OperatorCommand::Retry,
            1 => OperatorCommand::Revert,
            _ if is_stopped && self.rng.u8(..3) > 0 => OperatorCommand::Resume,
            2 | 3 => OperatorCommand::Rollback,
            _ => self.any_deploy(),
        };
        self.order(at, order).await;
    }

    pub fn any_deploy(&mut self) -> OperatorCommand {
        OperatorCommand::Deploy(self.any_label().parse().unwrap())
    }

    /// Freezes an entry, for minutes or for good.
    pub async fn freeze_entry(&mut self, at: usize, is_brief: bool) {
        let thaws = self.sandbox.now() + Duration::from_secs(200);
        let until = is_brief.then(|| thaws.try_into().unwrap());
        self.order(at, OperatorCommand::Freeze(Freeze { until })).await;
    }

    /// Suspends an entry, or resumes one that is suspended.
    pub async fn suspend(&mut self, at: usize) {
        let is_suspended = self.requests.entries[at].suspended;
        let order = if is_suspended { OperatorCommand::Resume } else { OperatorCommand::Suspend };
        self.order(at, order).await;
    }

    /// Two stops meet on one entry and one of them ends. An upload then tries the other.
    pub async fn stack_stops(&mut self) {
        let at = self.any_entry();
        for _ in 0..2 {
            match self.rng.u8(..6) {
                0 | 1 => self.freeze_entry(at, false).await,
                2 => self.freeze_entry(at, true).await,
                3 | 4 => self.suspend(at).await,
                _ => {
                    let deploy = self.any_deploy();
                    self.order(at, deploy).await;
                }
            }
            self.pass(2).await;
        }
        self.order(at, OperatorCommand::Resume).await;
        self.upload(Quality::Good).await;
    }

    /// An operator holds an entry and lets it go again, and then the template is edited.
    pub async fn edit_after_hold(&mut self) {
        let (at, deploy) = (self.any_entry(), self.any_deploy());
        self.order(at, deploy).await;
        self.wait().await;
        self.order(at, OperatorCommand::Resume).await;
        self.edit_template(Quality::Good);
    }

    /// A pair's settings change, and an operator deploys while a further edit has yet to arrive.
    pub async fn hotfix(&mut self) {
        let Some(at) = self.any_pair() else { return };
        self.edit_template(Quality::Good);
        self.pass(120).await;
        self.next_live(at).await;
        self.edit_template(Quality::Good);
        let deploy = self.any_deploy();
        self.order(at, deploy).await;
    }

    /// An operator sends an edit now, at times in a freeze, and the template is edited again.
    pub async fn send_settings(&mut self) {
        let at = self.any_entry();
        if self.rng.bool() {
            self.freeze_entry(at, true).await;
        }
        let quality = if self.rng.u8(..5) == 0 { Quality::Sickens } else { Quality::Good };
        self.edit_template(quality);
        let label = self.rng.bool().then(|| self.any_label().parse().unwrap());
        self.order(at, OperatorCommand::DeploySettings(label)).await;
        self.wait().await;
        self.edit_template(Quality::Good);
    }

    /// An operator brings an earlier release back, after one more change.
    pub async fn bring_back(&mut self) {
        let at = self.any_entry();
        self.prove_a_change().await;
        let known = self.checker.lock().releases_of(self.requests.entries[at].name);
        let number = self.rng.choice(known).unwrap_or(1);
        self.order(at, OperatorCommand::RollbackTo(number)).await;
    }

    /// Makes a good change, and returns the command that takes it back once it has been proven.
    async fn prove_a_change(&mut self) -> OperatorCommand {
        let back = if self.rng.u8(..3) == 0 {
            self.edit_template(Quality::Good);
            OperatorCommand::Revert
        } else {
            self.upload(Quality::Good).await;
            OperatorCommand::Rollback
        };
        self.pass(6 * 60 + SOAK.as_secs()).await;
        back
    }

    pub async fn roll_back_and_resume(&mut self) {
        let (at, back) = (self.any_entry(), self.prove_a_change().await);
        if self.order(at, back).await {
            self.pass(100).await;
            self.order(at, OperatorCommand::Resume).await;
        }
    }

    /// A source proves a change while its follower is frozen, and then rolls it back or falls ill.
    pub async fn withdraw_proof(&mut self) {
        let Some(follower) = self.requests.entries.iter().position(|it| it.after) else { return };
        let source =
            self.rng.usize(..self.requests.sources(&self.requests.entries[follower]).len());
        self.freeze_entry(follower, false).await;
        let back = self.prove_a_change().await;
        if self.rng.u8(..4) > 0 {
            self.order(source, back).await;
            self.wait().await;
        } else if let Some(env) = self.requests.entries[source].serving(&self.sandbox) {
            self.sicken(&env.name);
            self.pass(18 * 60 + u64::from(self.requests.grace)).await;
        }
        self.order(follower, OperatorCommand::Resume).await;
    }

    /// An operator rejects a version that runs somewhere, or one that is on its way.
    pub async fn reject(&mut self) {
        self.upload(Quality::Good).await;
        let seconds = [10, 100, 400, 900][self.rng.usize(..4)];
        self.pass(seconds).await;
        let at = self.any_entry();
        let served = self.requests.entries[at].serving(&self.sandbox).and_then(|env| env.label);
        let newest = self.checker.lock().newest_name();
        let label = served.filter(|label| label != "v0" && self.rng.bool()).unwrap_or(newest);
        self.reject_label(label).await;
    }

    pub async fn reject_label(&mut self, label: String) {
        let (app, name) = (APP.parse().unwrap(), label.parse().unwrap());
        let change = |record: &mut _, signature| Ok(reject(record, &name, signature));
        Box::pin(command::amend_application(&self.operator, &app, change)).await.unwrap();
        self.note(Feature::Rejection);
        self.checker.lock().on_rejection(self.sandbox.now(), label);
        let mut entries = self.requests.entries.clone();
        entries.iter_mut().for_each(|entry| self.loosen_hold(entry));
        self.publish(|requests| requests.entries = entries);
    }

    /// A hold on a rejected version may move to any other that the entry has had.
    fn loosen_hold(&self, entry: &mut Entry) {
        let checker = self.checker.lock();
        if entry.hold.as_ref().is_some_and(|label| checker.is_rejected(label)) {
            entry.or_hold.extend(checker.versions_of(&self.sandbox, entry));
        }
    }

    /// Ends every hold, suspension and freeze.
    pub async fn resume_all(&mut self) {
        for at in 0..self.requests.entries.len() {
            while has_stop(&self.requests.entries[at])
                && self.order(at, OperatorCommand::Resume).await
            {}
        }
    }

    /// A change that Beanstalk denied stays refused until someone asks again.
    pub async fn retry_after_denials(&mut self) {
        if self.checker.lock().was_denied {
            for at in 0..self.requests.entries.len() {
                self.order(at, OperatorCommand::Retry).await;
            }
        }
    }
}

fn has_stop(entry: &Entry) -> bool {
    entry.is_held() || entry.suspended || entry.thaws.is_some()
}

fn hold(entry: &mut Entry, label: Option<String>) {
    entry.hold = label;
    entry.or_hold.clear();
    entry.is_group_hold = false;
    entry.whole = None;
    entry.is_hold_later = true;
}

/// `resume` ends the later of a hold and a suspension, or else the freeze.
fn end_one_stop(entry: &mut Entry) {
    if entry.is_held() && (entry.is_hold_later || !entry.suspended) {
        hold(entry, None);
        entry.settings_held = false;
    } else if entry.suspended {
        entry.suspended = false;
    } else {
        entry.thaws = None;
    }
}
