//! Writing the ledger.
//!
//! # Flow
//!
//! A writer reads records, decides, and commits all that changed in one transaction, each record on
//! the condition that its `rev` is the one that was read. The same transaction writes what follows
//! from them: due items and queues, the counters, the end of each alert that a record has dropped,
//! and each notice as history and as unpublished.
//!
//! # Guarantees
//!
//! - No decision is recorded on a stale record. The loser gets [`Cause::Conflict`] and reads again.
//! - A deploy's intent raises its version's `rev`, on the condition that the version is `Ready`.
//!   Cleanup condemns a version at the `rev` that it read before it read the environments. So of a
//!   deploy and a deletion, the second to commit fails.
//! - No more than `max_parallel` environments take a template change, and none starts on a wave
//!   that was stopped since the counters were read.
//! - A record with a field that this release does not know is never written, lest that be erased.
//!
//! # Assumptions and caveats
//!
//! Only this module writes the table. After a lost reply a commit may have happened although it
//! returns an error, so an intent may be left to expire unused.

use std::collections::BTreeSet;

use aws_sdk_dynamodb::types::{AttributeValue, Delete, Put, TransactWriteItem, Update};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::item::{
    DUE, FORMAT, Item, STOP, counters_key, history_partition, key, outbox_key, pack, partition,
    queue_partition, queue_reminder_key, unreadable,
};
use crate::{
    aws::{Cause, Error, Result},
    model::{
        App, AppCounters, Author, Digest, Due, EntryRecord, EnvName, EnvRecord, IN_TURN, Label,
        Notice, Record, Stored, VersionRecord, sha256,
    },
};

const HISTORY_LIFE: SignedDuration = SignedDuration::from_hours(400 * 24);

type Write = Result<TransactWriteItem>;

#[derive(Default)]
pub struct Transaction {
    table: String,
    app: String,
    now: Timestamp,
    /// The author of any notice that names none.
    pub author: Author,
    writes: Vec<Write>,
    notices: Vec<Notice>,
    /// The ends of the alerts that its records no longer have.
    cleared: Vec<Notice>,
    claimed: BTreeSet<Label>,
    uploads: bool,
    queues: bool,
    taking: i64,
    stops: Vec<(EnvName, Vec<Digest>)>,
    /// `max_parallel`, and the count of stops, for a transaction that takes a turn.
    turn: Option<(usize, u64)>,
}

impl Transaction {
    pub(super) fn new(table: &str, app: &str, now: Timestamp, author: Author) -> Self {
        Self { table: table.into(), app: app.into(), now, author, ..Self::default() }
    }

    /// Writes a record, and returns it as it will be stored.
    pub fn put<T: Record>(&mut self, id: &str, old: &Stored<T>, new: T) -> Stored<T> {
        let mut item = key(partition::<T>(&self.app), id);
        item.insert("rev".into(), number(old.rev + 1));
        self.writes.push(self.put_item(item, &new, Some(old.rev)));
        self.replace(id, old, new.due(&self.app, id));
        self.cleared.extend(old.value.cleared_in(&new, id));
        Stored { rev: old.rev + 1, written: self.now, value: new, unknown: None }
    }

    pub fn delete<T: Record>(&mut self, id: &str, old: &Stored<T>) {
        self.writes.push(self.delete_item(key(partition::<T>(&self.app), id), Some(old.rev)));
        self.replace(id, old, None);
        self.cleared.extend(old.value.cleared_in(&T::default(), id));
    }

    pub fn put_env(
        &mut self,
        name: &EnvName,
        old: &Stored<EnvRecord>,
        new: EnvRecord,
    ) -> Stored<EnvRecord> {
        let (before, after) = (&old.value.rollout, &new.rollout);
        self.claimed.extend(after.deploying().filter(|l| before.deploying() != Some(l)).cloned());
        self.taking += i64::from(after.is_taking()) - i64::from(before.is_taking());
        if new.marks() != old.value.marks() {
            self.stops.push((name.clone(), new.marks()));
        }
        self.put(name, old, new)
    }

    pub fn put_entry(
        &mut self,
        name: &EnvName,
        old: &Stored<EntryRecord>,
        new: EntryRecord,
    ) -> Stored<EntryRecord> {
        if new.hold != old.value.hold {
            self.claimed.extend(new.hold.iter().map(|hold| hold.label.clone()));
        }
        self.put(name, old, new)
    }

    pub fn put_version(
        &mut self,
        label: &Label,
        old: &Stored<VersionRecord>,
        new: VersionRecord,
    ) -> Stored<VersionRecord> {
        self.uploads |= new.followable().is_some() && new.followable() != old.value.followable();
        self.put(label, old, new)
    }

    /// Writes an environment's marks to the index, even if its record has not changed. The record
    /// that they came from may have been lost.
    pub fn index(&mut self, name: &EnvName, record: &EnvRecord) {
        self.stops.retain(|(other, _)| other != name);
        self.stops.push((name.clone(), record.marks()));
    }

    /// Sets the count of turns, on the condition that none has been taken or given up since `seen`.
    pub fn recount(&mut self, taking: u64, seen: &AppCounters) {
        let update = (Update::builder().table_name(&self.table))
            .set_key(Some(counters_key(&self.app)))
            .update_expression("SET v = :v, taking = :taking")
            .condition_expression("attribute_not_exists(turns) OR turns = :seen")
            .expression_attribute_values(":v", number(FORMAT))
            .expression_attribute_values(":taking", number(taking))
            .expression_attribute_values(":seen", number(seen.turns));
        let update = update.build().map_err(unreadable);
        self.writes.push(update.map(|update| TransactWriteItem::builder().update(update).build()));
    }

    /// Makes any turn that this transaction takes depend on the wave still having room.
    pub fn limit_turns(&mut self, max_parallel: usize, counters: &AppCounters) {
        self.turn = Some((max_parallel, counters.stopped));
    }

    pub fn changes_wave(&self) -> bool {
        self.taking != 0 || !self.stops.is_empty()
    }

    /// Records notices, as history and as yet to be published. However many there are, they fit.
    pub fn say(&mut self, notices: impl IntoIterator<Item = Notice>) {
        for mut notice in Notice::fold(notices) {
            if !self.app.is_empty() {
                notice = notice.app(&App::known(&self.app));
            }
            notice.stamp(self.now, self.notices.len(), &self.author);
            let (app, env) = (notice.application.as_deref(), notice.environment.as_deref());
            let history = history_partition(app.unwrap_or_default(), env.unwrap_or_default());
            let mut item = key(history, &notice.id);
            item.insert("ttl".into(), number((self.now + HISTORY_LIFE).as_second()));
            self.writes.push(self.put_item(item, &notice, None));
            let unpublished = Due::Notice { notice: notice.clone().into() };
            self.writes.push(self.put_item(outbox_key(&notice), &unpublished, None));
            self.notices.push(notice);
        }
    }

    /// All its writes, with those that follow from the records, and its notices.
    pub(super) fn finish(mut self) -> Result<(Vec<TransactWriteItem>, Vec<Notice>)> {
        let cleared = std::mem::take(&mut self.cleared);
        self.say(cleared);
        let mut derived: Vec<_> = self.claimed.iter().map(|label| self.claim(label)).collect();
        derived.extend((self.uploads || self.changes_wave()).then(|| self.count()));
        let reminder = || Due::Queue { app: App::known(&self.app) };
        let remind = || self.put_item(queue_reminder_key(&self.app), &reminder(), None);
        derived.extend(self.queues.then(remind));
        Ok((self.writes.into_iter().chain(derived).collect::<Result<_, _>>()?, self.notices))
    }

    /// Checks that the old record may go, and keeps its due item in step.
    fn replace<T: Record>(&mut self, id: &str, old: &Stored<T>, due: Option<Due>) {
        if let Some(field) = &old.unknown {
            let why = format!(
                "a newer beanpole wrote `{field}` for {id}, which this one would erase: upgrade it"
            );
            self.writes.push(Err(Error::new("writing the ledger", Cause::Newer, why)));
        }
        let was = old.value.due(&self.app, id);
        if due == was {
            return;
        }
        let place = |due: &Due| match due {
            Due::Environment { at, .. } if *at == IN_TURN => {
                key(queue_partition(&self.app), format!("{id}#{}", T::KIND))
            }
            // An id may be as long as a key can be.
            _ => key(DUE.into(), format!("{}/{}#{}", self.app, T::KIND, &sha256(id)[..32])),
        };
        let (from, to) = (was.as_ref().map(place), due.as_ref().map(place));
        let left = from.filter(|from| Some(from) != to.as_ref());
        self.writes.extend(left.map(|key| self.delete_item(key, None)));
        self.queues |= matches!(due, Some(Due::Environment { at, .. }) if at == IN_TURN);
        self.writes.extend(to.zip(due).map(|(key, due)| self.put_item(key, &due, None)));
    }

    fn put_item(&self, mut item: Item, data: &impl Serialize, rev: Option<u64>) -> Write {
        item.insert("v".into(), number(FORMAT));
        item.insert("written".into(), AttributeValue::S(self.now.to_string()));
        item.insert("data".into(), pack(data)?);
        let (condition, values) = at_rev(rev);
        let put = Put::builder().table_name(&self.table).set_item(Some(item));
        let put = put.set_condition_expression(condition).set_expression_attribute_values(values);
        Ok(TransactWriteItem::builder().put(put.build().map_err(unreadable)?).build())
    }

    fn delete_item(&self, key: Item, rev: Option<u64>) -> Write {
        let (condition, values) = at_rev(rev);
        let gone = Delete::builder().table_name(&self.table).set_key(Some(key));
        let gone = gone.set_condition_expression(condition).set_expression_attribute_values(values);
        Ok(TransactWriteItem::builder().delete(gone.build().map_err(unreadable)?).build())
    }

    /// Raises a version's `rev`, on the condition that it can be deployed.
    fn claim(&self, label: &Label) -> Write {
        let update = (Update::builder().table_name(&self.table))
            .set_key(Some(key(partition::<VersionRecord>(&self.app), &**label)))
            .update_expression("SET v = if_not_exists(v, :v) ADD rev :one")
            .condition_expression("attribute_not_exists(#0) OR #0.#1 = :ready")
            .expression_attribute_names("#0", "data")
            .expression_attribute_names("#1", "state")
            .expression_attribute_values(":v", number(FORMAT))
            .expression_attribute_values(":one", number(1))
            .expression_attribute_values(":ready", AttributeValue::S("Ready".into()));
        Ok(TransactWriteItem::builder().update(update.build().map_err(unreadable)?).build())
    }

    /// Moves the application's counters, on the condition that any turn is free to take.
    fn count(&self) -> Write {
        let stopped = self.stops.iter().any(|(_, stops)| !stops.is_empty());
        let mut update = (Update::builder().table_name(&self.table))
            .set_key(Some(counters_key(&self.app)))
            .expression_attribute_values(":v", number(FORMAT))
            .expression_attribute_values(":uploads", number(u8::from(self.uploads)))
            .expression_attribute_values(":taking", number(self.taking))
            .expression_attribute_values(":turns", number(u8::from(self.taking != 0)))
            .expression_attribute_values(":stopped", number(u8::from(stopped)));
        let (mut set, mut remove) = ("SET v = :v".to_owned(), String::new());
        for (at, (env, stops)) in self.stops.iter().enumerate() {
            update = update.expression_attribute_names(format!("#{at}"), format!("{STOP}{env}"));
            if stops.is_empty() {
                remove += &format!("{} #{at}", if remove.is_empty() { " REMOVE" } else { "," });
            } else {
                set += &format!(", #{at} = :{at}");
                let stops = serde_dynamo::to_attribute_value(stops).map_err(unreadable)?;
                update = update.expression_attribute_values(format!(":{at}"), stops);
            }
        }
        if let (Some((most, seen)), 1..) = (self.turn, self.taking) {
            update = (update.expression_attribute_values(":most", number(most)))
                .expression_attribute_values(":seen", number(seen))
                .condition_expression(
                    "attribute_not_exists(taking) OR (taking < :most AND stopped = :seen)",
                );
        }
        let add = "ADD uploads :uploads, taking :taking, turns :turns, stopped :stopped";
        let update = update.update_expression(format!("{set}{remove} {add}"));
        Ok(TransactWriteItem::builder().update(update.build().map_err(unreadable)?).build())
    }
}

/// The condition that an item is still at this revision, and its values.
fn at_rev(rev: Option<u64>) -> (Option<String>, Option<Item>) {
    match rev {
        None => (None, None),
        Some(0) => (Some("attribute_not_exists(pk)".into()), None),
        Some(rev) => (Some("rev = :rev".into()), Some([(":rev".into(), number(rev))].into())),
    }
}

fn number(value: impl ToString) -> AttributeValue {
    AttributeValue::N(value.to_string())
}
