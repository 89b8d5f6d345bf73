//! Recording an operator's command. The reconcile function carries it out.

use super::{
    context::{Controller, again_if},
    files::LoadedManifest,
    reconcile::lease::leave_pending,
    register::version::restore,
};
use crate::{
    aws::{Error, Result},
    model::{
        App, AppRecord, EntryRecord, EnvName, EnvRecord, FileError, Kind, Label, Notice, ROOT,
        VersionRecord,
    },
    plan::{
        self, Target,
        command::{OperatorCommand, Refusal, can_deploy},
    },
};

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
    #[error(transparent)]
    Refused(#[from] Refusal),
}

/// A command as it was recorded.
pub struct Recorded {
    /// The entry's name, which for one side of a pair is the pair's.
    pub name: EnvName,
    pub entry: EntryRecord,
    pub message: String,
}

/// The target that a name belongs to, in a manifest that must be valid.
pub fn target_of<'a>(
    loaded: &'a LoadedManifest,
    app: &App,
    name: &EnvName,
) -> Result<Target<'a>, CommandError> {
    let manifest =
        loaded.manifest.as_ref().map_err(|error| CommandError::Manifest(error.clone()))?;
    let target = manifest.as_ref().and_then(|manifest| Target::named(manifest, name));
    target.ok_or_else(|| CommandError::Unmanaged(app.clone(), name.clone()))
}

pub async fn record(
    cx: &Controller,
    app: &App,
    name: &EnvName,
    command: &OperatorCommand,
) -> Result<Recorded, CommandError> {
    let lost = |error: &_| matches!(error, CommandError::Aws(error) if error.is_conflict());
    again_if(lost, || async {
        let loaded = cx.files.manifest(app).await?;
        let target = match target_of(&loaded, app, name) {
            // Stopping things must work while someone is still fixing the manifest.
            Err(CommandError::Manifest(_))
                if matches!(command, OperatorCommand::Suspend)
                    && cx.ledger.get::<EntryRecord>(app, name).await?.exists() =>
            {
                Target { name: name.clone(), entry: None, members: Vec::new() }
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
        let message = plan::command::apply(command, &mut entry, &mut members, cx.now())?;
        let label = command.label(&entry);
        if let Some(label) = &label {
            let listed = cx.beanstalk.version(app, label).await?;
            let mut record = cx.ledger.get::<VersionRecord>(app, label).await?.value;
            // Someone else may have registered a label that we had deleted.
            if record.is_deleted() && record.is_replaced_by(listed.as_ref()) {
                restore(cx, app, label, false).await?;
                record = cx.ledger.get::<VersionRecord>(app, label).await?.value;
            }
            if !can_deploy(&record, listed.as_ref()) {
                return Err(CommandError::NoVersion(app.clone(), label.clone()));
            }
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
            leave_pending(cx, app).await?;
        }
        cx.commit(transaction).await?;
        Ok(Recorded { name: target.name, entry, message })
    })
    .await
}

pub async fn suspend_application(cx: &Controller, app: &App, suspended: bool) -> Result<String> {
    let message = format!("An operator {} {app}", if suspended { "suspended" } else { "resumed" });
    let change = |record: &mut AppRecord| {
        (record.suspended, record.pending) = (suspended, Some(cx.now()));
        vec![Notice::new(Kind::ChangeRequested, &message).app(app)]
    };
    cx.amend(ROOT, app, change).await?;
    Ok(message)
}
