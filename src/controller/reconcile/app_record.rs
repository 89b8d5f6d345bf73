//! What a reconcile does for an application as a whole: it reports broken files, keeps the tick's watch
//! on saved configurations and other stacks' offers, and cross-checks the former against Beanstalk.

use tokio::time::timeout;

use super::{
    job::Job,
    snapshot::{BRIEF, Snapshot, fetch, plan_input, saved_files_bucket},
};
use crate::{
    aws::{Cause, Error, Fetched, Result},
    controller::context::Controller,
    model::{
        App, AppRecord, EntryRecord, Kind, Manifest, Notice, ROOT, SavedFiles, TemplateName,
        TemplateRef, WatchedOffer, WitnessRecord, saved_key,
    },
    plan::{self, Need},
};

/// Brings the application's record up to date, after the targets of a whole snapshot. Unless that
/// work `is_done`, or is marked due, the tick is to reconcile the whole application again.
pub async fn reconcile_app_record(
    cx: &Controller,
    snapshot: &mut Snapshot,
    job: &Job,
    is_done: bool,
) -> Result<()> {
    let (app, loaded) = (snapshot.app.clone(), snapshot.loaded.clone());
    for template in loaded.valid().map(Manifest::templates).unwrap_or_default() {
        // The ETag that is noted must be the one that the targets were planned on.
        if !snapshot.reads.templates.contains_key(template) {
            fetch(cx, snapshot, Need::Template(template.clone())).await?;
        }
    }
    let offers = offers_to_watch(cx, snapshot).await?;
    let mut record = AppRecord { offers, ..snapshot.record.value.clone() };
    record.pending = if is_done { None } else { record.pending.or(Some(cx.now())) };
    let mut notices = plan::file_errors(&mut record, &plan_input(cx, snapshot, false));
    // Under a broken manifest nothing is watched, or one edit would prompt a reconcile every tick.
    record.saved = SavedFiles { bucket: None, etags: snapshot.saved_etags.clone() };
    if !record.saved.etags.is_empty() {
        record.saved.bucket = saved_files_bucket(cx, snapshot).await?;
    }
    if let Ok(manifest) = &loaded.manifest {
        record.process = manifest.as_ref().is_some_and(|manifest| manifest.process);
        record.described.retain(|name, _| snapshot.saved_etags.contains_key(name));
        for (name, etag) in &snapshot.saved_etags {
            let changed = record.described.get(name).is_none_or(|(known, _)| known != etag);
            if changed || job.saved_edited || job.rereads(&app, name) {
                notices.extend(cross_check(cx, snapshot, name, &mut record).await?);
            }
        }
    }
    rest_entries(cx, snapshot).await?;
    if record == snapshot.record.value {
        return Ok(());
    }
    let mut transaction = cx.ledger.transaction(ROOT);
    transaction.author = job.witnesses.last().map(|it| it.author()).unwrap_or_default();
    transaction.say(notices.into_iter().map(|notice| notice.app(&app)));
    let stored = transaction.put(&app, &snapshot.record, record);
    match cx.commit(transaction).await {
        Ok(()) => snapshot.record = stored,
        // Another reconcile has just done the same, or the next one will.
        Err(error) if error.is_conflict() && !job.saved_edited => {}
        Err(error) => return Err(error),
    }
    Ok(())
}

/// The offers that the manifest promotes from, each as the targets were planned on it.
async fn offers_to_watch(cx: &Controller, snapshot: &mut Snapshot) -> Result<Vec<WatchedOffer>> {
    let loaded = snapshot.loaded.clone();
    let mut offers = Vec::new();
    for (source, remote) in loaded.in_force().map(Manifest::remotes).unwrap_or_default() {
        if !snapshot.reads.offers.contains_key(source) {
            fetch(cx, snapshot, Need::Offer(source.clone())).await?;
        }
        offers.push(WatchedOffer { remote, etag: snapshot.reads.offers[source].etag.clone() });
    }
    Ok(offers)
}

/// Keeps what events told of who did what, for the rollouts that start later. It holds up nothing.
pub async fn note_witnesses(cx: &Controller, app: &App, job: &Job) {
    let note = |record: &mut WitnessRecord| {
        job.witnesses.iter().for_each(|witness| record.add(witness.clone()));
        Vec::new()
    };
    if !job.witnesses.is_empty()
        && let Ok(Err(error)) = timeout(BRIEF, cx.amend(app, WitnessRecord::ID, note)).await
    {
        tracing::warn!(application = &**app, %error, "an actor could not be noted");
    }
}

async fn cross_check(
    cx: &Controller,
    snapshot: &Snapshot,
    name: &TemplateName,
    record: &mut AppRecord,
) -> Result<Option<Notice>> {
    let file = snapshot.reads.templates.get(&TemplateRef::Saved(name.clone()));
    let etag = snapshot.saved_etags.get(name).cloned().flatten();
    let (Some(Ok(file)), Some(bucket)) = (file, record.saved.bucket.clone()) else {
        return Ok(None);
    };
    let topic = format!("mismatch saved:{name}");
    let described = match cx.beanstalk.saved(&snapshot.app, name).await {
        Ok(Some(described)) => described,
        Ok(None) => return Ok(None),
        // Environments follow the file, so a check that is refused must not hold them up.
        Err(error @ Error { cause: Cause::Denied | Cause::Refused(_), .. }) => {
            let message = format!("The file of saved:{name} cannot be cross-checked: {error}");
            let alert = error.alert(Notice::new(Kind::TemplateMismatch, message));
            return Ok(record.reported.news(&topic, Some(alert)));
        }
        Err(error) => return Err(error),
    };
    // A file that was rewritten between the two reads differs for a moment, and the tick sees it.
    let again = cx.bucket.file(&bucket, &saved_key(&snapshot.app, name), etag.as_deref()).await?;
    let Fetched::Unchanged = again else { return Ok(None) };
    let alert = plan::mismatch(record, name, etag, &file.template, &described);
    Ok(record.reported.news(&topic, alert))
}

/// Trims the records of entries that have left the manifest to what an operator asked of them.
/// Under a broken manifest they keep everything but their timers, which no plan would ever clear.
async fn rest_entries(cx: &Controller, snapshot: &mut Snapshot) -> Result<()> {
    let entries = snapshot.loaded.in_force().map(|manifest| &manifest.entries);
    for (name, old) in &snapshot.records.entries {
        if entries.is_some_and(|entries| entries.contains_key(name)) {
            continue;
        }
        let mut transaction = cx.ledger.transaction(&snapshot.app);
        let kept = match snapshot.loaded.manifest {
            Ok(_) => old.value.let_go(),
            Err(_) => Some(EntryRecord { due: None, ..old.value.clone() }),
        };
        match kept {
            Some(kept) if kept == old.value => continue,
            Some(kept) => drop(transaction.put(name, old, kept)),
            None => transaction.delete(name, old),
        }
        cx.commit(transaction).await.or_else(Error::unless_conflict)?;
    }
    Ok(())
}
