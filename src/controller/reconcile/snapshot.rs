//! A snapshot: one observation of an application, on which plans are made.
//!
//! The ledger is read first, and the manifest and Beanstalk after it. Whatever another reconcile
//! recorded before our read, it saw nothing newer than we do; what it records later fails our write.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures_util::future::{join_all, try_join3};
use jiff::{SignedDuration, Timestamp};
use tokio::time::timeout;

use crate::{
    aws::{Cause, Error, Filter, Result, answer, platforms, values},
    controller::{
        branches, context::Controller, files::LoadedManifest, offers, uploads::newer_upload,
    },
    ledger::Listing,
    model::{
        App, AppRecord, Digest, Entry, EnvName, Environment, Label, ROOT, Record, Stored,
        TemplateName, TemplateRef, VersionRecord, WitnessRecord, saved_bucket,
    },
    plan::{self, AnswerReading, Need, NoValues, PlanInput, Reads, Records, Secrets, Target, Wait},
};

/// So many environments are always read by name, and at once.
pub const FEW: usize = 20;

/// How many names one listing asks for. Beanstalk states no limit.
const NAMES: usize = 50;

/// How long a snapshot may be acted on.
pub const FRESH: SignedDuration = SignedDuration::from_secs(30);

/// How long a read may take that only adds to what is told.
pub const BRIEF: Duration = Duration::from_secs(10);

/// The difference allowed between two functions' clocks.
const SKEW: SignedDuration = SignedDuration::from_secs(1);

#[derive(Clone, Debug)]
pub enum Scope {
    Whole,
    /// These, and those that wait for them.
    Only(BTreeSet<EnvName>),
}

/// A listing of the region's environments, which several applications' reconciles share.
pub struct View {
    pub at: Timestamp,
    pub envs: Vec<Environment>,
}

pub struct Snapshot {
    pub app: App,
    pub at: Timestamp,
    pub record: Stored<AppRecord>,
    pub loaded: LoadedManifest,
    pub names: BTreeSet<EnvName>,
    pub records: Records,
    pub envs: BTreeMap<EnvName, Environment>,
    pub reads: Reads,
    pub listed: Option<BTreeSet<Label>>,
    pub saved_etags: BTreeMap<TemplateName, Option<String>>,
    /// The names whose records cannot be read, and so are missing from `records`.
    pub damaged: BTreeMap<EnvName, Error>,
    /// Why the counters cannot be read. Only verdicts and rollbacks do without them.
    pub uncounted: Option<Error>,
    /// Whether it is only shown, and so nothing may be written for it.
    pub is_preview: bool,
    /// The ids of the settings whose values its plans have saved.
    pub saved_values: BTreeSet<Digest>,
}

impl Snapshot {
    /// Fails if one of a target's own records is damaged. One that it waits for only proves nothing.
    pub fn require_records(&self, target: &Target) -> Result<()> {
        target.names().iter().find_map(|name| self.damaged.get(name)).cloned().map_or(Ok(()), Err)
    }

    pub fn require_counters(&self) -> Result<()> {
        self.uncounted.clone().map_or(Ok(()), Err)
    }
}

/// Takes a snapshot to act on.
pub async fn observe(
    cx: &Controller,
    app: &App,
    scope: &Scope,
    mut loaded: LoadedManifest,
    view: Option<&View>,
) -> Result<Snapshot> {
    loop {
        // The manifest says which records to read, and must be no older than they are.
        let mut snapshot = read_ledger(cx, app, scope, loaded).await?;
        loaded = cx.files.manifest_in_force(app).await?;
        if loaded.is_same(&snapshot.loaded) {
            list_environments(cx, &mut snapshot, scope, view).await?;
            return Ok(snapshot);
        }
    }
}

pub async fn read_ledger(
    cx: &Controller,
    app: &App,
    scope: &Scope,
    loaded: LoadedManifest,
) -> Result<Snapshot> {
    let (at, named) = (cx.now(), by_name(scope, &loaded));
    let names = named.as_deref();
    let (envs, entries, record) =
        try_join3(read_some(cx, app, names), read_some(cx, app, names), cx.ledger.get(ROOT, app))
            .await?;
    let damaged = BTreeMap::from_iter(envs.damaged.into_iter().chain(entries.damaged));
    let (counters, uncounted) = match cx.ledger.counters(app).await {
        Err(error) if error.is_lasting() => (Default::default(), Some(error)),
        counters => (counters?, None),
    };
    let unread = damaged.keys().cloned().collect();
    let records = Records { envs: envs.records, entries: entries.records, counters, unread };
    let (app, (names, envs, listed, saved_etags)) = (app.clone(), Default::default());
    let reads = Reads { manifest: loaded.written.clone(), ..Reads::default() };
    Ok(Snapshot {
        app,
        at,
        record,
        loaded,
        names,
        records,
        envs,
        reads,
        listed,
        saved_etags,
        damaged,
        uncounted,
        is_preview: false,
        saved_values: BTreeSet::new(),
    })
}

async fn read_some<T: Record>(
    cx: &Controller,
    app: &App,
    names: Option<&[EnvName]>,
) -> Result<Listing<EnvName, Stored<T>>> {
    let Some(names) = names else { return cx.ledger.list(app, EnvName::known).await };
    let mut found = Vec::new();
    for names in names.chunks(FEW) {
        let records = join_all(names.iter().map(|name| cx.ledger.get::<T>(app, name))).await;
        for (name, record) in names.iter().cloned().zip(records) {
            match record {
                Err(error) if !error.is_lasting() => return Err(error),
                Ok(record) if !record.exists() => {}
                record => found.push((name, record)),
            }
        }
    }
    Ok(found.into_iter().collect())
}

pub async fn list_environments(
    cx: &Controller,
    snapshot: &mut Snapshot,
    scope: &Scope,
    view: Option<&View>,
) -> Result<()> {
    let envs = snapshot.records.envs.values().map(|record| record.written);
    let written = envs.chain(snapshot.records.entries.values().map(|entry| entry.written)).max();
    let usable = |view: &&View| {
        cx.now() < view.at + FRESH && written.is_none_or(|written| written + SKEW < view.at)
    };
    let mut envs = match view.filter(usable) {
        Some(view) => {
            snapshot.at = view.at;
            view.envs.iter().filter(|env| env.app == snapshot.app).cloned().collect()
        }
        None => {
            let (named, mut envs) = (by_name(scope, &snapshot.loaded), Vec::new());
            for names in named.as_ref().map_or(vec![&[][..]], |it| it.chunks(NAMES).collect()) {
                let filter = Filter { names: names.into(), ..Filter::app(&snapshot.app) };
                envs.extend(cx.beanstalk.environments(&filter).await?);
            }
            envs
        }
    };
    // Of several with one name, the living one counts, or else the last to go.
    envs.sort_by_key(|env: &Environment| (env.is_alive(), env.updated));
    snapshot.envs = envs.into_iter().map(|env| (env.name.clone(), env)).collect();
    let living = snapshot.envs.values().filter(|env| env.is_alive()).map(|env| &env.name);
    let named = snapshot.loaded.in_force().into_iter().flat_map(|manifest| manifest.entries.keys());
    snapshot.names = match scope {
        Scope::Only(names) => names.clone(),
        Scope::Whole => living.chain(snapshot.records.envs.keys()).chain(named).cloned().collect(),
    };
    Ok(())
}

/// The snapshot, as the planner takes it.
pub fn plan_input<'a>(cx: &Controller, snapshot: &'a Snapshot, reread: bool) -> PlanInput<'a> {
    let file = snapshot.loaded.manifest.as_ref();
    PlanInput {
        now: cx.now(),
        deadline: cx.clock.deadline,
        observe_only: cx.observe_only,
        application: &snapshot.app,
        app: &snapshot.record.value,
        manifest: snapshot
            .loaded
            .last_good
            .as_deref()
            .map_or(file.map(Option::as_deref), |it| Ok(Some(it))),
        broken: file.err(),
        envs: &snapshot.envs,
        records: &snapshot.records,
        reads: &snapshot.reads,
        listed: snapshot.listed.as_ref(),
        reread,
    }
}

/// Adds to the snapshot a fact that the planner lacks.
pub async fn fetch(cx: &Controller, snapshot: &mut Snapshot, need: Need) -> Result<()> {
    let (app, eb) = (&snapshot.app, &cx.beanstalk);
    match need {
        Need::Application => {
            snapshot.reads.application = Some(!eb.applications(Some(app)).await?.is_empty())
        }
        Need::Template(reference) => {
            let template = match &reference {
                TemplateRef::File(name) => {
                    cx.files.template(app, name, &snapshot.loaded.staging).await?
                }
                TemplateRef::Saved(name) => {
                    let bucket = saved_files_bucket(cx, snapshot).await?;
                    let (template, etag) =
                        cx.files.saved_template(app, name, bucket.as_deref()).await?;
                    snapshot.saved_etags.insert(name.clone(), etag);
                    template
                }
            };
            let template = template.and_then(|it| snapshot.loaded.admit(&reference, it));
            snapshot.reads.templates.insert(reference, template);
        }
        Need::Settings(env) => {
            let options = eb.settings(app, &env).await?;
            snapshot.reads.settings.insert(env, options);
        }
        Need::Defaults(env) => {
            let defaults = eb.defaults(app, &env).await?;
            snapshot.reads.defaults.insert(env, defaults);
        }
        // None of these seven may fail the plan, since a rollback must not wait for them.
        Need::Alarms(names) => {
            let alarms = cx.cloudwatch.alarms(&names).await.map_err(|error| {
                tracing::warn!(%error, "the alarms could not be read");
                if error.cause == Cause::Denied { Wait::AlarmsDenied } else { Wait::AlarmsUnread }
            });
            snapshot.reads.alarms.insert(names, alarms);
        }
        Need::Branch(name, of) => {
            let manifest = snapshot.loaded.in_force();
            let branch = match snapshot.is_preview {
                true => timeout(BRIEF, branches::known(cx, &name, of.as_ref(), manifest)).await,
                false => {
                    timeout(BRIEF, branches::refreshed(cx, &name, of.as_ref(), manifest)).await
                }
            };
            snapshot.reads.branches.insert(name, branch.ok().and_then(Result::ok).flatten());
        }
        Need::Images(of) => {
            let images = briefly(platforms::images(eb, &of)).await;
            snapshot.reads.images.insert(of, images);
        }
        Need::PlatformOptions(of) => {
            let options = briefly(platforms::options(eb, &of)).await;
            snapshot.reads.platform_options.insert(of, options);
        }
        Need::Witnesses => {
            let record =
                timeout(BRIEF, cx.ledger.get::<WitnessRecord>(app, WitnessRecord::ID)).await;
            let seen = record.ok().and_then(Result::ok).map(|record| record.value.seen);
            snapshot.reads.witnesses = Some(seen.unwrap_or_default());
        }
        Need::Secrets(env) => match timeout(BRIEF, eb.settings(app, &env)).await {
            Ok(Ok(options)) => _ = snapshot.reads.settings.insert(env, options),
            _ => _ = snapshot.reads.unread.insert(env),
        },
        Need::Causes(env) => {
            let causes = eb.health_causes(&env).await.unwrap_or_default();
            snapshot.reads.causes.insert(env, causes);
        }
        Need::Events { env, since } => {
            let events = eb.events(app, &env, since).await?;
            snapshot.reads.events.insert((env, since), events);
        }
        Need::Validation { env, options } => {
            let problems = eb.validate(app, &env, &options).await?;
            snapshot.reads.validation.insert(env, problems);
        }
        Need::Records => {
            // A damaged one is left out, so whatever asks for it by name reads it and fails.
            let all = cx.ledger.list::<_, VersionRecord>(app, Label::known).await?;
            snapshot.reads.lacks_records = !all.damaged.is_empty();
            let all = all.records.into_iter();
            snapshot.reads.records.extend(all.map(|(label, stored)| (label, stored.value)));
            snapshot.reads.all_records = true;
        }
        Need::Record(label) => {
            let record = cx.ledger.get(app, &label).await?.value;
            snapshot.reads.records.insert(label, record);
        }
        Need::Newer(stamp, glob) => {
            let newer = newer_upload(cx, app, (&stamp, &glob), &snapshot.record.value).await?;
            snapshot.reads.newer.insert((stamp, glob.to_string()), newer);
        }
        Need::Bundle(at) => {
            let is_there = cx.bucket.may_have(&at).await;
            snapshot.reads.bundles.insert(at, is_there);
        }
        Need::Entry(name) => {
            let record = cx.ledger.get(app, &name).await?.value;
            snapshot.reads.entries.insert(name, record);
        }
        Need::Values(id) if snapshot.is_preview => {
            snapshot.reads.values.insert(id, Err(NoValues::Secret));
        }
        Need::Values(id) => {
            let values = match values::load(&cx.bucket, app, &id).await {
                Err(error) if error.is_lasting() => Err(NoValues::Lost(error.to_string())),
                values => Ok(values?),
            };
            snapshot.reads.values.insert(id, values);
        }
        // Whoever only looks at a plan may not be allowed to read answers.
        Need::Answer(key) if snapshot.is_preview => {
            snapshot.reads.answers.insert(key, AnswerReading::Unread);
        }
        Need::Answer(key) => {
            let reading =
                timeout(BRIEF, answer::read(&cx.bucket, &key)).await.ok().and_then(Result::ok);
            snapshot.reads.answers.insert(key, reading.unwrap_or(AnswerReading::Unread));
        }
        Need::Offer(source) => {
            let record =
                match snapshot.loaded.in_force().and_then(|manifest| manifest.remote(&source)) {
                    Some(remote) if snapshot.is_preview => {
                        offers::known(cx, app, &source, &remote).await?
                    }
                    Some(remote) => Box::pin(offers::refreshed(cx, app, &source, &remote)).await?,
                    None => Default::default(),
                };
            snapshot.reads.offers.insert(source, record);
        }
        Need::Import(id) => {
            let record = match cx.ledger.get(app, &id).await {
                Err(error) if error.is_lasting() => Err(error.to_string()),
                stored => Ok(stored?.value),
            };
            snapshot.reads.imports.insert(id, record);
        }
        Need::LastWrite => snapshot.reads.last_write = Some(cx.files.last_write(app).await?),
        Need::Other(name) => {
            let record = cx.ledger.get(app, &name).await?.value;
            let filter = Filter { names: vec![name.clone()], ..Filter::app(app) };
            let env = eb.environments(&filter).await?.into_iter().find(Environment::is_alive);
            snapshot.reads.others.insert(name, (env, record));
        }
        Need::Version(label) => {
            let version = eb.version(app, &label).await?;
            snapshot.reads.versions.insert(label, version);
        }
    }
    Ok(())
}

/// What a read gives within [`BRIEF`], or why it gave nothing.
async fn briefly<T>(read: impl Future<Output = Result<T>>) -> Result<T, String> {
    let answer = timeout(BRIEF, read).await.map_err(|_| "Beanstalk did not answer")?;
    answer.map_err(|error| error.to_string())
}

/// The values that Beanstalk's words about an environment may quote, as far as they can be read.
pub async fn secrets(
    cx: &Controller,
    snapshot: &mut Snapshot,
    entry: Option<&Entry>,
    env: &EnvName,
) -> Secrets {
    loop {
        let input = plan_input(cx, snapshot, false);
        match Secrets::of(input.about(env, entry)) {
            Ok(secrets) => return secrets,
            Err(need) if fetch(cx, snapshot, need.clone()).await.is_ok() => {}
            Err(_) => return Secrets::default(),
        }
    }
}

/// The bucket in which Beanstalk keeps saved configurations.
pub async fn saved_files_bucket(cx: &Controller, snapshot: &Snapshot) -> Result<Option<String>> {
    let from_env = || snapshot.envs.values().find_map(|env| saved_bucket(&env.arn));
    if let Some(bucket) = snapshot.record.value.saved.bucket.clone().or_else(from_env) {
        return Ok(Some(bucket));
    }
    let apps = cx.beanstalk.applications(Some(&snapshot.app)).await?;
    Ok(apps.iter().find_map(|app| saved_bucket(&app.arn)))
}

/// Every name whose records a plan for the scope reads, unless it costs less to read them all.
fn by_name(scope: &Scope, loaded: &LoadedManifest) -> Option<Vec<EnvName>> {
    let Scope::Only(names) = scope else { return None };
    let names = plan::involved(loaded.in_force(), names);
    let all = loaded.in_force().map_or(0, |manifest| manifest.entries.len());
    (names.len() <= FEW.max(all / 4)).then(|| names.into_iter().collect())
}
