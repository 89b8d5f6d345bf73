//! Reading the manifest and the templates. Unreadable is never empty.

use std::sync::{Arc, Mutex, PoisonError};
use std::{cmp::Reverse, collections::BTreeMap};

use futures_util::future::try_join;
use jiff::Timestamp;

use super::staging::Staging;
use crate::{
    aws::{Bucket, Cause, Error, Fetched, File, Result},
    ledger::Ledger,
    model::{
        App, FileError, Key, Manifest, TemplateName, TemplateRef, Witness, Written, config,
        manifest_stem, options, saved_key, template_stem,
    },
    plan::Revision,
};

/// How many contents of a broken manifest are searched for a good one.
const MAX_BROKEN: usize = 20;

/// How often the manifest is read again because an apply began or finished meanwhile.
const APPLIES_IN_A_ROW: usize = 4;

/// How many entries and settings the manifests that are kept may have in all.
const MAX_KEPT: usize = 20_000;

/// An application's manifest as it was read.
#[derive(Clone, Debug)]
pub struct LoadedManifest {
    /// The ETags of the `.yml` and the `.yaml` file.
    etags: [Option<String>; 2],
    /// What its templates must be read under.
    pub staging: Staging,
    pub written: Written,
    pub manifest: Result<Option<Arc<Manifest>>, FileError>,
    /// The last good one, if the file is broken and that has been looked for.
    pub last_good: Option<Arc<Manifest>>,
}

impl LoadedManifest {
    /// The manifest that watches, rollbacks and commands go by.
    pub fn in_force(&self) -> Option<&Manifest> {
        self.valid().or(self.last_good.as_deref())
    }

    /// Whether both are readings of the same files.
    pub fn is_same(&self, other: &Self) -> bool {
        self.etags == other.etags && self.staging.is_same(&other.staging)
    }

    pub fn valid(&self) -> Option<&Manifest> {
        self.manifest.as_ref().ok()?.as_deref()
    }

    /// The template, unless it is over its share of memory.
    pub fn admit(&self, name: &TemplateRef, revision: Revision) -> Result<Revision, FileError> {
        let count = self.in_force().map_or(1, |manifest| manifest.templates().len());
        match options::Size::of_template(&revision.template.options, count) {
            Ok(()) => Ok(revision),
            Err(cause) => Err(problem(format!("the template {name}"), "over its share", &cause)),
        }
    }

    fn size(&self) -> usize {
        let entries = self.valid().into_iter().flat_map(|manifest| manifest.entries.values());
        entries.map(|entry| 1 + entry.settings.len()).sum()
    }
}

/// Files that stand in for those in the bucket, for a plan.
#[derive(Clone, Debug, Default)]
pub struct LocalFiles {
    pub manifest: Option<Arc<Manifest>>,
    pub templates: BTreeMap<TemplateName, Revision>,
}

type Read<T> = Result<Result<T, FileError>>;

/// The reader of applications' files.
#[derive(Clone)]
pub struct Files {
    bucket: Bucket,
    ledger: Ledger,
    /// Parsed manifests, which a warm function checks by ETag and need not parse again.
    manifests: Arc<Mutex<BTreeMap<App, LoadedManifest>>>,
}

impl Files {
    pub fn new(bucket: &Bucket, ledger: &Ledger) -> Self {
        Self { bucket: bucket.clone(), ledger: ledger.clone(), manifests: Arc::default() }
    }

    pub async fn manifest(&self, app: &App) -> Result<LoadedManifest> {
        for _ in 0..APPLIES_IN_A_ROW {
            match self.read_manifest(app).await {
                Err(error) if error.is_conflict() => {}
                read => return read,
            }
        }
        self.read_manifest(app).await
    }

    async fn read_manifest(&self, app: &App) -> Result<LoadedManifest> {
        let cache = || self.manifests.lock().unwrap_or_else(PoisonError::into_inner);
        let (stem, staging) = (manifest_stem(app), Staging::read(&self.ledger, app).await?);
        // An ETag does not tell whether the same bytes are now a void apply's.
        let cached = cache()
            .get(app)
            .filter(|it| it.staging.is_same(&staging) && staging.is_settled())
            .cloned();
        let known = cached.as_ref().map(|cached| cached.etags.clone()).unwrap_or_default();
        let mut fetched = self.both_spellings(&stem, &known).await?;
        let is_same =
            |pair| matches!(pair, (&Fetched::Unchanged, &Some(_)) | (&Fetched::Missing, &None));
        if let (Some(cached), true) = (cached, fetched.iter().zip(&known).all(is_same)) {
            return Ok(cached);
        }
        if fetched.iter().any(|file| matches!(file, Fetched::Unchanged)) {
            fetched = self.both_spellings(&stem, &[None, None]).await?;
        }
        let is_applied = fetched
            .iter()
            .any(|it| matches!(it, Fetched::Found(file) if file.metadata.apply.is_some()));
        let files = self.in_force(&staging, &stem, fetched).await?;
        if is_applied {
            staging.confirm(&self.ledger, app).await?;
        }
        let etag = |at: usize| Some(files.as_ref().ok()?[at].as_ref()?.etag.clone());
        let (etags, found) = ([etag(0), etag(1)], files.and_then(|files| only_one(&stem, files)));
        let written =
            found.iter().flatten().next().map(|(_, file)| written(file)).unwrap_or_default();
        let parse = |(key, file): (String, File)| config::manifest(&key, &file.bytes).map(Arc::new);
        let manifest = found.and_then(|found| found.map(parse).transpose());
        let loaded = LoadedManifest { etags, staging, written, manifest, last_good: None };
        let mut kept = cache();
        if kept.values().map(LoadedManifest::size).sum::<usize>() > MAX_KEPT {
            kept.clear();
        }
        kept.insert(app.clone(), loaded.clone());
        Ok(loaded)
    }

    /// The manifest, with the last good one from the bucket's history if it is broken.
    pub async fn manifest_in_force(&self, app: &App) -> Result<LoadedManifest> {
        let mut loaded = self.manifest(app).await?;
        if loaded.manifest.is_err() {
            loaded.last_good = self.last_good(app, &loaded.staging).await?;
        }
        Ok(loaded)
    }

    async fn last_good(&self, app: &App, staging: &Staging) -> Result<Option<Arc<Manifest>>> {
        let mut files = self.bucket.objects(&manifest_stem(app)).await?;
        files.retain(|key, _| matches!(Key::parse(key), Some(Key::Manifest(_))));
        let mut contents: Vec<_> = files.into_values().flatten().filter(|it| !it.deleted).collect();
        contents.sort_by_key(|content| Reverse(content.time));
        // The newest is what broke it, unless only the record of applies is at fault.
        for content in contents.iter().skip(usize::from(staging.0.is_ok())).take(MAX_BROKEN) {
            if let Fetched::Found(file) = self.bucket.former(content).await?
                && !staging.is_void(&file)
                && !file.metadata.is_removal
                && let Ok(manifest) = config::manifest(&content.key, &file.bytes)
            {
                return Ok(Some(manifest.into()));
            }
        }
        Ok(None)
    }

    /// When the manifest or any file under `templates/` was last written or deleted.
    pub async fn last_write(&self, app: &App) -> Result<Timestamp> {
        let (templates, manifest) =
            (format!("{app}/templates/"), format!("{}.y", manifest_stem(app)));
        let listings =
            try_join(self.bucket.objects(&templates), self.bucket.objects(&manifest)).await?;
        let versions = listings.0.values().chain(listings.1.values()).flatten();
        Ok(versions.map(|version| version.time).max().unwrap_or_default())
    }

    pub async fn template(
        &self,
        app: &App,
        name: &TemplateName,
        staging: &Staging,
    ) -> Read<Revision> {
        let stem = template_stem(app, name);
        let problem = |content, cause| problem(format!("{stem}.yml"), content, cause);
        let denied =
            "it may not be read: check the bucket's policy, and the key that encrypts the file";
        let found = match self.both_spellings(&stem, &[None, None]).await {
            Err(Error { cause: Cause::Denied, .. }) => Err(problem("denied", denied)),
            fetched => {
                self.in_force(staging, &stem, fetched?).await?.and_then(|it| only_one(&stem, it))
            }
        };
        staging.confirm(&self.ledger, app).await?;
        let missing = problem("missing", "the manifest uses this template: upload it");
        Ok(found
            .and_then(|found| found.ok_or(missing))
            .and_then(|(key, file)| revision(&key, &file)))
    }

    /// A saved configuration, and the ETag of its file.
    pub async fn saved_template(
        &self,
        app: &App,
        name: &TemplateName,
        bucket: Option<&str>,
    ) -> Result<(Result<Revision, FileError>, Option<String>)> {
        let (key, shown) = (saved_key(app, name), format!("{app}/saved:{name}"));
        let fetched = match bucket {
            Some(bucket) => self.bucket.file(bucket, &key, None).await,
            None => Ok(Fetched::Missing),
        };
        let missing =
            "Beanstalk has no saved configuration of this name: create it, or correct the manifest";
        let denied = "its file in Beanstalk's bucket may not be read: check that bucket's policy";
        Ok(match fetched {
            Ok(Fetched::Found(file)) => {
                let written = Written { subject: Witness::SAVED.into(), ..written(&file) };
                (revision(&key, &file).map(|it| Revision { written, ..it }), Some(file.etag))
            }
            Ok(_) => (Err(problem(shown, "missing", missing)), None),
            Err(Error { cause: Cause::Denied, .. }) => {
                (Err(problem(shown, "denied", denied)), None)
            }
            Err(error) => return Err(error),
        })
    }

    async fn in_force(
        &self,
        staging: &Staging,
        stem: &str,
        [yml, yaml]: [Fetched; 2],
    ) -> Read<[Option<File>; 2]> {
        let yml = staging.resolve(&self.bucket, &format!("{stem}.yml"), yml).await?;
        let yaml = staging.resolve(&self.bucket, &format!("{stem}.yaml"), yaml).await?;
        Ok(yml.and_then(|yml| Ok([yml, yaml?])))
    }

    async fn both_spellings(
        &self,
        stem: &str,
        known: &[Option<String>; 2],
    ) -> Result<[Fetched; 2]> {
        let (bucket, yml, yaml) =
            (&self.bucket.name, format!("{stem}.yml"), format!("{stem}.yaml"));
        let yml = self.bucket.file(bucket, &yml, known[0].as_deref());
        try_join(yml, self.bucket.file(bucket, &yaml, known[1].as_deref())).await.map(Into::into)
    }
}

fn only_one(stem: &str, files: [Option<File>; 2]) -> Result<Option<(String, File)>, FileError> {
    match files {
        [Some(_), Some(_)] => {
            let cause = "there is a .yaml file of this name too: delete one";
            Err(problem(format!("{stem}.yml"), "twice", cause))
        }
        [Some(file), _] => Ok(Some((format!("{stem}.yml"), file))),
        [_, Some(file)] => Ok(Some((format!("{stem}.yaml"), file))),
        _ => Ok(None),
    }
}

fn revision(key: &str, file: &File) -> Result<Revision, FileError> {
    let version = file.version.as_ref().map(|id| format!(" (S3 version {id})")).unwrap_or_default();
    let id = format!("{key} as of {}{version}", file.modified);
    Ok(Revision { template: config::template(key, &file.bytes)?, id, written: written(file) })
}

fn written(file: &File) -> Written {
    let (subject, author) =
        (file.version.clone().unwrap_or_default(), file.metadata.author.clone());
    Written { at: file.modified, subject, author, apply: file.metadata.apply.clone() }
}

fn problem(file: String, content: &str, cause: &str) -> FileError {
    FileError { file, line: None, cause: cause.into(), content: content.into() }
}
