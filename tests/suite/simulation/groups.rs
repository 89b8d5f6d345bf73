//! What a team does with its group in a history.

use beanpole::{controller::command, plan::command::OperatorCommand};

use super::{
    history::History,
    requests::{APP, Quality},
};

impl History {
    /// The places of the members that the manifest has, in their order.
    fn members(&self) -> Vec<usize> {
        let members = self.requests.members();
        let is_member = |at: &usize| members.contains(&&self.requests.entries[*at]);
        self.requests.group.iter().copied().filter(is_member).collect()
    }

    /// Gives a command to the whole group.
    async fn order_group(&mut self, order: OperatorCommand) {
        let (app, entries) = (APP.parse().unwrap(), &self.requests.entries);
        let mut members = self.members();
        if matches!(order, OperatorCommand::Resume) {
            members.retain(|at| entries[*at].is_group_hold);
        }
        let command = |at: &usize| (entries[*at].key().parse().unwrap(), order.clone());
        let commands = Vec::from_iter(members.iter().map(command));
        if !members.is_empty()
            && Box::pin(command::record_for_group(&self.operator, &app, &commands)).await.is_ok()
        {
            members.into_iter().for_each(|at| self.note_order(at, order.clone(), true));
        }
    }

    pub async fn any_group_order(&mut self) {
        let order = match self.rng.u8(..5) {
            0 => return self.order_group(OperatorCommand::Retry).await,
            1 | 2 => {
                let members = self.rng.usize(1..=self.requests.group.len());
                self.upload_for_group(members).await;
                let seconds = [10, 200][self.rng.usize(..2)];
                self.pass(seconds).await;
                OperatorCommand::Rollback
            }
            _ => self.any_deploy(),
        };
        self.order_group(order).await;
        self.pass(400).await;
        if self.rng.u8(..4) > 0 {
            self.order_group(OperatorCommand::Resume).await;
        }
    }

    /// Uploads a version, and waits a while until so many members serve it.
    async fn upload_for_group(&mut self, members: usize) {
        self.clear_way().await;
        self.upload(Quality::Good).await;
        self.until_served(&self.members(), members).await;
    }

    /// An upload meets a stop on one member, which then ends.
    pub async fn shut_one_member(&mut self) {
        self.clear_way().await;
        let Some(at) = self.rng.choice(self.members()) else { return };
        match self.rng.u8(..3) {
            0 => self.freeze_entry(at, false).await,
            1 => self.suspend(at).await,
            _ => {
                let deploy = self.any_deploy();
                self.order(at, deploy).await;
            }
        }
        self.upload(Quality::Good).await;
        self.pass(500).await;
        self.order(at, OperatorCommand::Resume).await;
    }

    /// A good version is halfway through the group when a member falls ill, is rolled back or is frozen, or
    /// the version is rejected.
    pub async fn upset_group(&mut self) {
        let members = self.members();
        let Some(&last) = members.last() else { return };
        match self.rng.u8(..6) {
            0 => {
                self.upload_for_group(members.len() - 1).await;
                self.order(members[0], OperatorCommand::Rollback).await;
            }
            1 => {
                self.upload_for_group(1).await;
                self.freeze_entry(last, true).await;
                self.upload(Quality::Good).await;
            }
            2 => {
                self.upload_for_group(members.len()).await;
                let seconds = [10, 200][self.rng.usize(..2)];
                self.pass(seconds).await;
                if let Some(label) =
                    self.requests.entries[last].serving(&self.sandbox).and_then(|it| it.label)
                    && label != "v0"
                {
                    self.reject_label(label).await;
                }
            }
            _ => {
                self.upload_for_group(members.len()).await;
                if let Some(env) = self.requests.entries[last].serving(&self.sandbox) {
                    self.sicken(&env.name);
                }
            }
        }
        self.pass(400 + u64::from(self.requests.grace)).await;
    }
}
