//! Reading and replacing all of an application's files as one. `staging.rs` has the protocol.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    context::{Controller, until_settled},
    staging::Staging,
};
use crate::{
    aws::{Error, Fetched, Metadata, UNFINISHED, upload},
    model::{
        App, ApplyRecord, Author, FileError, Kind, Notice, Stored, list, manifest_stem, printable,
        template_name,
    },
};

/// The manifest and the templates, by their paths in the application's folder.
pub type Contents = BTreeMap<String, Vec<u8>>;

#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    #[error(transparent)]
    Aws(#[from] Error),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(
        "another apply began meanwhile, so this one changed nothing: run it again if it is the newer"
    )]
    Overtaken,
    #[error("{0}. Nothing was changed: run it again")]
    Unfinished(Error),
    #[error("{0}. It took effect either wholly or not at all: run it again")]
    Unconfirmed(Error),
}

/// The files that are in force.
pub struct Current {
    pub contents: Contents,
    /// The paths at which the bucket shows something else than is in force, each with who wrote that.
    pub covered: BTreeMap<String, Option<Author>>,
    record: Stored<ApplyRecord>,
}

/// The paths that an apply adds, changes and removes.
#[derive(serde::Serialize)]
pub struct Difference {
    pub added: Vec<String>,
    pub changed: Vec<String>,
    pub removed: Vec<String>,
}

impl Difference {
    fn paths(&self) -> impl Iterator<Item = &String> {
        self.added.iter().chain(&self.changed).chain(&self.removed)
    }

    pub fn is_empty(&self) -> bool {
        self.paths().next().is_none()
    }

    pub fn between(old: &Contents, new: &Contents) -> Self {
        let only = |one: &Contents, other: &Contents| {
            one.keys().filter(|path| !other.contains_key(*path)).cloned().collect()
        };
        let changed =
            new.iter().filter(|(path, bytes)| old.get(*path).is_some_and(|it| it != *bytes));
        let changed = changed.map(|(path, _)| path.clone()).collect();
        Self { added: only(new, old), changed, removed: only(old, new) }
    }
}

pub async fn read(cx: &Controller, app: &App) -> Result<Current, ApplyError> {
    let (staging, files) = until_settled(|| async {
        let (staging, mut files) = (Staging::read(&cx.ledger, app).await?, Vec::new());
        let mut keys =
            cx.bucket.etags(&cx.bucket.name, &format!("{}.y", manifest_stem(app))).await?;
        keys.retain(|key, _| key.ends_with("/beanpole.yml") || key.ends_with("/beanpole.yaml"));
        keys.extend(cx.bucket.etags(&cx.bucket.name, &format!("{app}/templates/")).await?);
        for key in keys.into_keys() {
            let path = key[app.len() + 1..].to_owned();
            if path.strip_prefix("templates/").is_some_and(|name| template_name(name).is_none()) {
                continue;
            }
            let top = cx.bucket.file(&cx.bucket.name, &key, None).await?;
            let is_covered = matches!(&top, Fetched::Found(it)
                if staging.is_void(it) || it.metadata.is_removal || it.metadata.is_unfinished);
            files.push((path, staging.resolve(&cx.bucket, &key, top).await?, is_covered));
        }
        staging.confirm(&cx.ledger, app).await.map(|()| (staging, files))
    })
    .await?;
    let mut current =
        Current { contents: Contents::new(), covered: BTreeMap::new(), record: staging.0? };
    for (path, file, is_covered) in files {
        let file = file?;
        let author = file.as_ref().and_then(|file| file.metadata.author.clone());
        current.covered.extend(is_covered.then(|| (path.clone(), author)));
        current.contents.extend(file.map(|file| (path, file.bytes)));
    }
    Ok(current)
}

/// Puts `new` in place of the files that were read, unless another apply has begun since.
pub async fn write(
    cx: &Controller,
    app: &App,
    current: &Current,
    new: &Contents,
) -> Result<(), ApplyError> {
    let written = put_in(cx, app, current, new).await;
    // The loser of a race leaves its files on top, and S3 would in time drop the ones below.
    if (current.record.value.open.is_some() || matches!(written, Err(ApplyError::Overtaken)))
        && let Ok(now) = read(cx, app).await
        && now.record.value.open.is_none()
    {
        _ = put_in(cx, app, &now, &now.contents).await;
    }
    written
}

async fn put_in(
    cx: &Controller,
    app: &App,
    current: &Current,
    new: &Contents,
) -> Result<(), ApplyError> {
    let difference = Difference::between(&current.contents, new);
    if difference.is_empty() && current.covered.is_empty() && current.record.value.open.is_none() {
        return Ok(());
    }
    let id = format!("{:016x}", getrandom::u64().expect("the system has a source of randomness"));
    let mut transaction = cx.ledger.transaction(app);
    let begun = transaction.put(
        ApplyRecord::ID,
        &current.record,
        current.record.value.begun(&id, cx.now()),
    );
    cx.commit(transaction).await.map_err(|error| overtaken_or(error, ApplyError::Unfinished))?;

    let removal = format!("# Removed by `beanpole apply` {id}\n").into_bytes();
    let paths = BTreeSet::from_iter(difference.paths().chain(current.covered.keys()));
    for path in &paths {
        let bytes = new.get(*path);
        let kept = current.covered.get(*path).filter(|_| bytes == current.contents.get(*path));
        let author = kept.cloned().flatten().or(Some(cx.ledger.author.clone()));
        let metadata = Metadata {
            author,
            apply: Some(id.clone()),
            is_removal: bytes.is_none(),
            is_unfinished: bytes.is_some(),
            description: None,
        };
        let key = format!("{app}/{path}");
        let bytes = bytes.map_or(removal.clone(), |bytes| [bytes, UNFINISHED].concat());
        let written =
            upload::upload(&cx.bucket, &key, &bytes[..], bytes.len() as u64, &metadata).await;
        written.map_err(ApplyError::Unfinished)?;
    }

    let mut transaction = cx.ledger.transaction(app);
    transaction.put(ApplyRecord::ID, &begun, begun.value.finished(&id));
    transaction.say((!difference.is_empty()).then(|| announce(&difference)));
    if let Err(error) = cx.commit(transaction).await {
        let now = cx.ledger.get::<ApplyRecord>(app, ApplyRecord::ID).await;
        if !now.is_ok_and(|it| !it.value.void.contains(&id)) {
            return Err(overtaken_or(error, ApplyError::Unconfirmed));
        }
    }
    // The apply is in force. A file that stays as it is does no harm, and the next apply clears it.
    for path in paths {
        _ = tidy(cx, &format!("{app}/{path}"), &id).await;
    }
    Ok(())
}

/// Leaves a file of the apply `id` as plain content, or as none, unless another has come on top.
async fn tidy(cx: &Controller, key: &str, id: &str) -> Result<(), Error> {
    let Fetched::Found(file) = cx.bucket.file(&cx.bucket.name, key, None).await? else {
        return Ok(());
    };
    if file.metadata.apply.as_deref() != Some(id) {
        Ok(())
    } else if file.metadata.is_removal {
        upload::remove(&cx.bucket, key, &file.etag).await
    } else {
        let metadata = Metadata { is_unfinished: false, ..file.metadata };
        upload::replace(&cx.bucket, key, &file.etag, &file.bytes, &metadata).await
    }
}

fn overtaken_or(error: Error, other: fn(Error) -> ApplyError) -> ApplyError {
    if error.is_conflict() { ApplyError::Overtaken } else { other(error) }
}

fn announce(Difference { added, changed, removed }: &Difference) -> Notice {
    let parts = [("added", added), ("changed", changed), ("removed", removed)];
    let parts = parts.iter().filter(|(_, paths)| !paths.is_empty());
    let parts = Vec::from_iter(parts.map(|(verb, paths)| format!("{verb} {}", list(*paths))));
    Notice::new(Kind::ChangeRequested, printable(&format!("An apply {}", parts.join("; "))))
}
