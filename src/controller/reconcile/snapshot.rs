//! A snapshot: one observation of an application, on which plans are made.
//!
//! The ledger is read first, and the manifest and Beanstalk after it. Whatever another reconcile
//! recorded before our read, it saw nothing newer than we do; what it records later fails our write.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::{try_join_all, try_join3};
use jiff::{SignedDuration, Timestamp};

use crate::{
    aws::{Cause, Filter, Result},
    controller::{context::Controller, files::LoadedManifest},
    model::{
        App, AppRecord, EnvName, Environment, Label, ROOT, Record, Stored, TemplateName,
        TemplateRef, VersionRecord, saved_bucket,
    },
    plan::{self, Need, PlanInput, Reads, Records, Wait},
};

/// The most environments that are read one by one. More are read all at once.
pub const FEW: usize = 20;

/// How long a snapshot may be acted on.
pub const FRESH: SignedDuration = SignedDuration::from_secs(30);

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
        if loaded.etags == snapshot.loaded.etags {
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
    let (at, involved) = (cx.now(), involved(scope, &loaded));
    let names = involved.as_ref();
    let (envs, entries, record) =
        try_join3(read_some(cx, app, names), read_some(cx, app, names), cx.ledger.get(ROOT, app))
            .await?;
    let records = Records { envs, entries, counters: cx.ledger.counters(app).await? };
    let (app, (names, envs, reads, listed, saved_etags)) = (app.clone(), Default::default());
    Ok(Snapshot { app, at, record, loaded, names, records, envs, reads, listed, saved_etags })
}

async fn read_some<T: Record>(
    cx: &Controller,
    app: &App,
    names: Option<&BTreeSet<EnvName>>,
) -> Result<BTreeMap<EnvName, Stored<T>>> {
    let Some(names) = names.filter(|names| names.len() <= FEW) else {
        let ends = names.and_then(|names| names.first().zip(names.last()));
        let ends = ends.map(|(first, last)| (first.to_string(), last.to_string()));
        return cx.ledger.span(app, ends, EnvName::known).await;
    };
    let records = try_join_all(names.iter().map(|name| cx.ledger.get(app, name))).await?;
    Ok(names.iter().cloned().zip(records).filter(|(_, record)| record.exists()).collect())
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
            let few = involved(scope, &snapshot.loaded).filter(|names| names.len() <= FEW);
            let names = few.into_iter().flatten().collect();
            cx.beanstalk.environments(&Filter { names, ..Filter::app(&snapshot.app) }).await?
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
                TemplateRef::File(name) => cx.files.template(app, name).await?,
                TemplateRef::Saved(name) => {
                    let bucket = saved_files_bucket(cx, snapshot).await?;
                    let (template, etag) =
                        cx.files.saved_template(app, name, bucket.as_deref()).await?;
                    snapshot.saved_etags.insert(name.clone(), etag);
                    template
                }
            };
            snapshot.reads.templates.insert(reference, template);
        }
        Need::Settings(env) => {
            let options = eb.settings(app, &env).await?;
            snapshot.reads.settings.insert(env, options);
        }
        // Neither of these may fail the plan, since a rollback must not wait for them.
        Need::Alarms(names) => {
            let alarms = cx.cloudwatch.alarms(&names).await.map_err(|error| {
                tracing::warn!(%error, "the alarms could not be read");
                if error.cause == Cause::Denied { Wait::AlarmsDenied } else { Wait::AlarmsUnread }
            });
            snapshot.reads.alarms.insert(names, alarms);
        }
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
            let all = cx.ledger.all::<_, VersionRecord>(app, Label::known).await?.into_iter();
            snapshot.reads.records.extend(all.map(|(label, stored)| (label, stored.value)));
            snapshot.reads.all_records = true;
        }
        Need::Record(label) => {
            let record = cx.ledger.get(app, &label).await?.value;
            snapshot.reads.records.insert(label, record);
        }
        Need::Bundle(at) => {
            let is_there = cx.bucket.may_have(&at).await;
            snapshot.reads.bundles.insert(at, is_there);
        }
        Need::Entry(name) => {
            let record = cx.ledger.get(app, &name).await?.value;
            snapshot.reads.entries.insert(name, record);
        }
        Need::Version(label) => {
            let version = eb.version(app, &label).await?;
            snapshot.reads.versions.insert(label, version);
        }
    }
    Ok(())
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

/// Every name whose records a plan for the scope reads. `None` for the whole application.
fn involved(scope: &Scope, loaded: &LoadedManifest) -> Option<BTreeSet<EnvName>> {
    let Scope::Only(names) = scope else { return None };
    let (manifest, targets) = (loaded.in_force(), plan::targets(loaded.in_force(), names));
    let earlier = targets.iter().filter_map(|target| Some(target.earlier(manifest?))).flatten();
    Some(earlier.chain(targets.clone()).flat_map(|target| target.names()).collect())
}
