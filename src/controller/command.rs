//! Recording an operator's command. The reconcile function carries it out.

use std::collections::BTreeSet;

use super::{
    context::{Controller, again_if},
    files::LoadedManifest,
    reconcile::due::mark_application,
    register::version::restore,
};
use crate::plan::versions::deletion::spared;
use crate::{
    aws::{Error, Result},
    model::{
        App, AppRecord, EntryRecord, EnvName, EnvRecord, FileError, Kind, Label, Notice, ROOT,
        VersionRecord, list,
    },
    plan::{
        self, Target,
        command::{OperatorCommand, Refusal, apply_to_all, can_deploy},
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
    #[error("{0} has no usable version {1}: see `beanpole versions`, or `beanpole restore` it")]
    NoVersion(App, Label),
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
    pub message: String,
    pub caveat: Option<&'static str>,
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

pub async fn record(
    cx: &Controller,
    app: &App,
    name: &EnvName,
    command: &OperatorCommand,
) -> Result<Recorded, CommandError> {
    let lost = |error: &_| matches!(error, CommandError::Aws(error) if error.is_conflict());
    again_if(lost, || async {
        let loaded = cx.files.manifest_in_force(app).await?;
        let target = match target_of(&loaded, app, name) {
            // Stopping things must work while someone is still fixing the manifest.
            Err(CommandError::Manifest(_))
                if matches!(command, OperatorCommand::Suspend | OperatorCommand::Freeze(_))
                    && cx.ledger.get::<EntryRecord>(app, name).await?.exists() =>
            {
                let mut target = Target::unmanaged(name);
                target.members.clear();
                target
            }
            target => target?,
        };
        let old = cx.ledger.get::<EntryRecord>(app, &target.name).await?;
        let (mut entry, mut stored, mut members) = (old.value.clone(), Vec::new(), Vec::new());
        for member in &target.members {
            let record = cx.ledger.get::<EnvRecord>(app, member).await?;
            members.push((member.clone(), record.value.clone()));
            stored.push(record);
        }
        // A rollback passes over the good versions that are gone.
        let (mut gone, before) = (None, members.clone());
        let (message, label) = loop {
            let (mut new, mut changed) = (entry.clone(), members.clone());
            let message = match plan::command::apply(command, &mut new, &mut changed, cx.now()) {
                Err(refusal) => return Err(gone.unwrap_or(refusal.into())),
                Ok(message) => message,
            };
            match command.label(&new) {
                Some(label) if !is_deployable(cx, app, &label).await? => {
                    let error = CommandError::NoVersion(app.clone(), label.clone());
                    let is_good = members.iter().any(|(_, it)| it.versions.good.contains(&label));
                    if !matches!(command, OperatorCommand::Rollback) || !is_good {
                        return Err(error);
                    }
                    members
                        .iter_mut()
                        .for_each(|(_, it)| it.versions.good.retain(|good| *good != label));
                    entry.pair.once_live.retain(|once| *once != label);
                    gone = Some(error);
                }
                label => {
                    (entry, members) = (new, changed);
                    break (message, label);
                }
            }
        };
        let caveat = plan::command::caveat(command, target.entry, &entry, &before);
        if command.is_a_cause() {
            entry.asker = Some(cx.ledger.author.clone());
        }
        let mut transaction = cx.ledger.transaction(app);
        for ((name, record), old) in members.into_iter().zip(&stored) {
            transaction.put_env(&name, old, record);
        }
        transaction.put_entry(&target.name, &old, entry.clone());
        let notice = Notice::new(Kind::ChangeRequested, &message).environment(&target.name);
        transaction.say([Notice { label, ..notice }]);
        // Environments that a failure had stopped are not due, and must be looked at again.
        if transaction.changes_wave() {
            mark_application(cx, app).await?;
        }
        cx.commit(transaction).await?;
        Ok(Recorded { name: target.name, entry, message, caveat })
    })
    .await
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
) -> Result<String> {
    let change = |record: &mut AppRecord| {
        record.pending = Some(cx.now());
        vec![Notice::new(Kind::ChangeRequested, apply_to_all(command, app, record)).app(app)]
    };
    let mut record = cx.amend(ROOT, app, change).await?.value;
    Ok(apply_to_all(command, app, &mut record))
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
