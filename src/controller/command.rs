//! Recording an operator's command. The reconcile function carries it out.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{
    context::{Controller, again_if},
    files::LoadedManifest,
    reconcile::due::mark_application,
    register::version::restore,
};
use crate::plan::versions::deletion::spared;
use crate::{
    aws::{Error, Result},
    ledger::Transaction,
    model::{
        App, AppRecord, Entry, EntryRecord, EnvName, EnvRecord, FileError, Kind, Label, Notice,
        ROOT, Signature, Stored, VersionRecord, list,
    },
    plan::{
        Target,
        command::{
            OperatorCommand, Outcome, Refusal, Setting, Subject, apply, apply_to_all, can_deploy,
            group_candidates, group_stop,
        },
    },
};

const SHORTEST_PREFIX: usize = 4;

/// Why a command was not recorded.
#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error(transparent)]
    Aws(#[from] Error),
    #[error("{0}. Nothing changes until the manifest is fixed")]
    Manifest(FileError),
    #[error("{0}/beanpole.yml does not name {1}, and beanpole touches only what it names: add it")]
    Unmanaged(App, EnvName),
    #[error("{0} begins several labels: choose from {1}")]
    Ambiguous(Label, String),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

/// A command as it was recorded.
pub struct Recorded {
    /// The entry's name, which for one side of a pair is the pair's.
    pub name: EnvName,
    pub entry: EntryRecord,
    pub outcome: Outcome,
}

/// The target that a name belongs to, in the manifest that is in force.
pub fn target_of<'a>(
    loaded: &'a LoadedManifest,
    app: &App,
    name: &EnvName,
) -> Result<Target<'a>, CommandError> {
    match (loaded.in_force().and_then(|manifest| Target::named(manifest, name)), &loaded.manifest) {
        (Some(target), _) => Ok(target),
        (None, Err(error)) => Err(CommandError::Manifest(error.clone())),
        (None, Ok(_)) => Err(CommandError::Unmanaged(app.clone(), name.clone())),
    }
}

/// A command that has been applied to copies of its records, and is yet to be recorded.
pub struct Draft {
    pub name: EnvName,
    pub subject: Subject,
    pub outcome: Outcome,
    /// The records as they were read.
    entry: Stored<EntryRecord>,
    members: Vec<Stored<EnvRecord>>,
    is_managed: bool,
}

/// One entry's records, as they were read for a command.
struct Reading<'a> {
    name: EnvName,
    keys: Option<&'a Entry>,
    subject: Subject,
    entry: Stored<EntryRecord>,
    members: Vec<Stored<EnvRecord>>,
}

/// What all the entries that one command is given to have in common.
struct Occasion<'a> {
    cx: &'a Controller,
    app: &'a App,
    loaded: LoadedManifest,
    whole: AppRecord,
    is_of_group: bool,
}

impl<'a> Occasion<'a> {
    async fn new(cx: &'a Controller, app: &'a App, is_of_group: bool) -> Result<Self> {
        let loaded = cx.files.manifest_in_force(app).await?;
        // Only what the operator is told depends on it, so a damaged one must not stop a rollback.
        let whole = cx.ledger.get::<AppRecord>(ROOT, app).await.unwrap_or_default().value;
        Ok(Self { cx, app, loaded, whole, is_of_group })
    }

    async fn read(
        &self,
        name: &EnvName,
        command: &OperatorCommand,
    ) -> Result<Reading<'_>, CommandError> {
        let Self { cx, app, loaded, .. } = self;
        let (name, keys, names) = match target_of(loaded, app, name) {
            Ok(target) => (target.name, target.entry, target.members),
            Err(CommandError::Manifest(_))
                if command.is_a_stop()
                    && cx.ledger.get::<EntryRecord>(app, name).await?.exists() =>
            {
                (name.clone(), None, Vec::new())
            }
            // A failure outlives the entry, and so must the way to end it.
            Err(CommandError::Unmanaged(..))
                if matches!(command, OperatorCommand::Retry)
                    && cx.ledger.counters(app).await?.stops.contains_key(name) =>
            {
                (name.clone(), None, vec![name.clone()])
            }
            Err(error) => return Err(error),
        };
        let entry = cx.ledger.get::<EntryRecord>(app, &name).await?;
        let mut members = Vec::new();
        for member in &names {
            members.push(cx.ledger.get::<EnvRecord>(app, member).await?);
        }
        let records = members.iter().map(|member| member.value.clone());
        let subject = Subject {
            entry: entry.value.clone(),
            members: names.into_iter().zip(records).collect(),
        };
        Ok(Reading { name, keys, subject, entry, members })
    }

    /// Applies a command that is given `now` to copies of an entry's records.
    async fn draft(
        &self,
        reading: Reading<'_>,
        command: &OperatorCommand,
        now: Timestamp,
    ) -> Result<Draft, CommandError> {
        let Self { cx, app, loaded, whole, .. } = self;
        let Reading { name, keys, subject: before, entry, members } = reading;
        let mut deployable = BTreeMap::new();
        let mut formers = BTreeMap::new();
        loop {
            let setting = Setting {
                now,
                author: &cx.ledger.author,
                app,
                whole,
                manifest: loaded.in_force(),
                is_broken: loaded.manifest.is_err(),
                name: &name,
                entry: keys,
                is_of_group: self.is_of_group,
                deployable: &deployable,
                formers: &formers,
            };
            let mut subject = before.clone();
            match apply(command, &setting, &mut subject) {
                Err(Refusal::LookUp(label)) => {
                    let is_deployable = is_deployable(cx, app, &label).await?;
                    deployable.insert(label, is_deployable);
                }
                Err(Refusal::LookUpEntry(former)) => {
                    let record = cx.ledger.get::<EntryRecord>(app, &former).await?.value;
                    formers.insert(former, record);
                }
                outcome => {
                    let is_managed = keys.is_some() || members.is_empty();
                    return Ok(Draft {
                        name,
                        subject,
                        outcome: outcome?,
                        entry,
                        members,
                        is_managed,
                    });
                }
            }
        }
    }

    /// The version that a group's rollback leads to.
    async fn way_back(&self, readings: &[Reading<'_>]) -> Result<Label, CommandError> {
        for label in group_candidates(&Vec::from_iter(readings.iter().map(|it| &it.subject))) {
            if !self.whole.rejected.contains_key(&label)
                && is_deployable(self.cx, self.app, &label).await?
            {
                return Ok(label);
            }
        }
        Err(Refusal::NothingInCommon.into())
    }
}

/// Finds out what a command would do, and changes nothing.
pub async fn draft(
    cx: &Controller,
    app: &App,
    name: &EnvName,
    command: &OperatorCommand,
) -> Result<Draft, CommandError> {
    let occasion = Occasion::new(cx, app, false).await?;
    let reading = occasion.read(name, command).await?;
    occasion.draft(reading, command, cx.now()).await
}

pub async fn record(
    cx: &Controller,
    app: &App,
    name: &EnvName,
    command: &OperatorCommand,
) -> Result<Recorded, CommandError> {
    again_if(is_lost, || async {
        let draft = Box::pin(draft(cx, app, name, command)).await?;
        let mut transaction = cx.ledger.transaction(app);
        let recorded = add(&mut transaction, draft, command);
        commit(cx, app, transaction).await?;
        Ok(recorded)
    })
    .await
}

/// Records a command for each of some members of a group: all of them, or none.
pub async fn record_for_group(
    cx: &Controller,
    app: &App,
    commands: &[(EnvName, OperatorCommand)],
) -> Result<Vec<Recorded>, CommandError> {
    again_if(is_lost, || async {
        let occasion = Occasion::new(cx, app, true).await?;
        let mut readings = Vec::new();
        for (name, command) in commands {
            readings.push(occasion.read(name, command).await?);
        }
        let shared = match commands {
            [(_, OperatorCommand::Rollback), ..] => {
                Some(OperatorCommand::RollbackWithGroup(occasion.way_back(&readings).await?))
            }
            [(_, OperatorCommand::Resume), ..] => {
                let records = Vec::from_iter(readings.iter().map(|it| &it.subject.entry));
                Some(OperatorCommand::ResumeWithGroup(group_stop(&records)))
            }
            _ => None,
        };
        let (now, mut transaction, mut recorded) =
            (cx.now(), cx.ledger.transaction(app), Vec::new());
        for (reading, (_, command)) in readings.into_iter().zip(commands) {
            let command = shared.as_ref().unwrap_or(command);
            let draft = Box::pin(occasion.draft(reading, command, now)).await?;
            recorded.push(add(&mut transaction, draft, command));
        }
        commit(cx, app, transaction).await?;
        Ok(recorded)
    })
    .await
}

/// Adds a draft's records, and its line in the history, to a transaction.
fn add(transaction: &mut Transaction, draft: Draft, command: &OperatorCommand) -> Recorded {
    let Draft { name, subject, outcome, entry: old, members, is_managed } = draft;
    let mut entry = subject.entry;
    if command.is_a_cause() {
        entry.asker = Some(transaction.author.clone());
    }
    for ((name, record), old) in subject.members.into_iter().zip(&members) {
        let stored = transaction.put_env(&name, old, record);
        if matches!(command, OperatorCommand::Retry) {
            transaction.index(&name, &stored.value);
        }
    }
    if is_managed {
        transaction.put_entry(&name, &old, entry.clone());
    }
    let notice = Notice::new(Kind::ChangeRequested, &outcome.message).environment(&name);
    transaction.say([Notice { label: outcome.label.clone(), ..notice }]);
    Recorded { name, entry, outcome }
}

async fn commit(cx: &Controller, app: &App, transaction: Transaction) -> Result<()> {
    // Environments that a failure had stopped are not due, and must be looked at again.
    if transaction.changes_wave() {
        mark_application(cx, app).await?;
    }
    cx.commit(transaction).await
}

async fn is_deployable(cx: &Controller, app: &App, label: &Label) -> Result<bool> {
    let listed = cx.beanstalk.version(app, label).await?;
    let mut record = cx.ledger.get::<VersionRecord>(app, label).await?.value;
    // Someone else may have registered a label that we had deleted.
    if record.is_deleted() && record.is_replaced_by(listed.as_ref()) {
        restore(cx, app, label, false).await?;
        record = cx.ledger.get::<VersionRecord>(app, label).await?.value;
    }
    // A cleanup that was interrupted has left its mark on a version that is still there.
    if let Some(version) = listed.as_ref().filter(|_| record.has_stale_mark(cx.now())) {
        let old = cx.ledger.get::<VersionRecord>(app, label).await?;
        if old.value.has_stale_mark(cx.now()) {
            record = cx.put_version(app, label, &old, spared(&old.value, version)).await?.value;
        }
    }
    Ok(can_deploy(&record, listed.as_ref())
        && match listed.and_then(|version| version.bundle) {
            Some(bundle) => cx.bucket.may_have(&bundle).await,
            None => true,
        })
}

/// Records a command for a whole application, and returns the sentence in its history.
pub async fn record_for_all(
    cx: &Controller,
    app: &App,
    command: &OperatorCommand,
) -> Result<String, CommandError> {
    let apply = |record: &mut _, signature| {
        Ok(Notice::new(Kind::ChangeRequested, apply_to_all(command, app, record, signature)))
    };
    amend_application(cx, app, apply).await
}

/// Records a change to an application's own record, and returns the sentence in its history.
pub async fn amend_application(
    cx: &Controller,
    app: &App,
    change: impl Fn(&mut AppRecord, Signature) -> Result<Notice, Refusal>,
) -> Result<String, CommandError> {
    again_if(is_lost, || async {
        let old = cx.ledger.get::<AppRecord>(ROOT, app).await?;
        let mut record = AppRecord { pending: Some(cx.now()), ..old.value.clone() };
        let notice =
            change(&mut record, Signature { at: cx.now(), author: cx.ledger.author.clone() })?;
        let mut transaction = cx.ledger.transaction(ROOT);
        transaction.put(app, &old, record);
        transaction.say([notice.clone().app(app)]);
        cx.commit(transaction).await?;
        Ok(notice.message)
    })
    .await
}

/// Whether a command has lost a race for its records.
fn is_lost(error: &CommandError) -> bool {
    matches!(error, CommandError::Aws(error) if error.is_conflict())
}

/// The label that a command means: this one, or else the only one that begins with it.
pub async fn complete(cx: &Controller, app: &App, typed: &Label) -> Result<Label, CommandError> {
    if typed.chars().count() < SHORTEST_PREFIX
        || cx.ledger.get::<VersionRecord>(app, typed).await?.exists()
        || cx.beanstalk.version(app, typed).await?.is_some()
    {
        return Ok(typed.clone());
    }
    let listed = cx.beanstalk.versions(Some(app)).await?.into_iter().map(|version| version.label);
    let recorded = cx.ledger.ids::<VersionRecord>(app).await?.into_iter().map(Label::known);
    let mut found: BTreeSet<_> =
        listed.chain(recorded).filter(|it| it.starts_with(&**typed)).collect();
    match found.len() {
        0 | 1 => Ok(found.pop_first().unwrap_or(typed.clone())),
        _ => Err(CommandError::Ambiguous(typed.clone(), list(found))),
    }
}
