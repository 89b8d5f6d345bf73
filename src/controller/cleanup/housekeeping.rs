//! Carrying out cleanup's housekeeping.

use jiff::Timestamp;

use super::deletion::survey;
use crate::{
    aws::{Error, Objects, Result},
    controller::context::Controller,
    model::{App, Label, UploadRecord, Version, VersionState},
    plan::EVENT_LAG,
    plan::versions::{
        housekeeping::{Inventory, Task, distrusted, tasks, vanished},
        retention::Survey,
    },
};

/// Does each task in one application, and adds to `purged` the versions that leave the trash.
pub async fn keep_house(
    cx: &Controller,
    app: &App,
    (at, objects): (Timestamp, &Objects),
    versions: &[Version],
    dry: bool,
    purged: &mut Vec<Label>,
) -> Result<()> {
    let uploads = &cx.ledger.all::<_, UploadRecord>(app, String::from).await?;
    let (survey, loaded) = survey(cx, app, versions).await?;
    let (since, mut events) = (survey.now - EVENT_LAG, Vec::new());
    for env in distrusted(&survey) {
        events.push(cx.beanstalk.events(app, &env.name, since).await?);
    }
    let bundles = versions.iter().filter_map(|version| version.bundle.as_ref());
    let named =
        &bundles.filter(|at| at.bucket == *cx.bucket.name).map(|at| at.key.clone()).collect();
    let inventory = Inventory { app, at, objects, uploads, named, events: &events };
    // One object that cannot be deleted must not hold up the rest for ever.
    let mut outcome = Ok(());
    for task in &tasks(&survey, &inventory) {
        if loaded.manifest.is_err() || !cx.clock.has_time() {
            break;
        }
        let done = if dry { Ok(()) } else { carry_out(cx, task, &survey, &inventory).await };
        if let (Task::Purge(label, _), Ok(())) = (task, &done) {
            purged.push(label.clone());
        }
        outcome = outcome.and(done.or_else(Error::unless_conflict));
    }
    outcome
}

async fn carry_out(
    cx: &Controller,
    task: &Task,
    survey: &Survey,
    inventory: &Inventory<'_>,
) -> Result<()> {
    let (mut transaction, mut objects) = (cx.ledger.transaction(inventory.app), &[][..]);
    let mut mark = |label: &Label, state| {
        let old = &survey.records[label];
        transaction.put_version(label, old, old.value.with_state(state));
    };
    match task {
        Task::Settle(label, state) => mark(label, state.clone()),
        Task::Vanished(label) => {
            let (old, listed) =
                (&survey.records[label], cx.beanstalk.version(inventory.app, label).await?);
            if let Some((new, notice)) = vanished(label, &old.value, listed, cx.now()) {
                transaction.put_version(label, old, new);
                transaction.say(notice);
            }
        }
        Task::Purge(label, bundle) => {
            mark(label, VersionState::Purged);
            objects = bundle;
        }
        Task::Delete(object) => objects = std::slice::from_ref(object),
        Task::ForgetVersion(label) => transaction.delete(label, &survey.records[label]),
        Task::ForgetUpload(path) => transaction.delete(path, &inventory.uploads[path]),
        Task::ForgetEnvironment(name) => transaction.delete(name, &survey.ledger.envs[name]),
        Task::ForgetRetired(name, ids) => {
            let old = &survey.ledger.envs[name];
            let mut new = old.value.clone();
            new.identity.retired.retain(|id, _| !ids.contains(id));
            transaction.put_env(name, old, new);
        }
    }
    cx.commit(transaction).await?;
    for object in objects {
        cx.bucket.delete(object).await?;
    }
    Ok(())
}
