//! Plans that are only shown: they are made on a snapshot of their own, and never recorded.

use super::{
    context::Controller,
    files::{LoadedManifest, LocalFiles},
    reconcile::snapshot::{
        Scope, Snapshot, fetch, list_environments, plan_input, read_ledger, secrets,
    },
};
use crate::{
    aws::{Error, Result},
    model::{App, EnvName, EnvRecord, Environment, ROOT, RunRecord, TemplateRef, topic},
    plan::{
        self, Plan, Secrets, Target, Wait,
        report::{AppReport, Detail, env_report},
    },
};

/// A snapshot for reading only, with `local` in place of the bucket's files.
pub async fn look(
    cx: &Controller,
    app: &App,
    scope: &Scope,
    local: &LocalFiles,
) -> Result<Snapshot> {
    let loaded = match local.manifest.clone() {
        None => cx.files.manifest_in_force(app).await?,
        manifest => LoadedManifest { etags: [None, None], manifest: Ok(manifest), last_good: None },
    };
    let mut snapshot = read_ledger(cx, app, scope, loaded).await?;
    list_environments(cx, &mut snapshot, scope, None).await?;
    for (name, revision) in local.templates.clone() {
        snapshot.reads.templates.insert(TemplateRef::File(name), Ok(revision));
    }
    Ok(snapshot)
}

/// The values to keep out of Beanstalk's words about an environment.
pub async fn secrets_of(cx: &Controller, app: &App, env: &EnvName) -> Secrets {
    let (scope, local) = (Scope::Only([env.clone()].into()), LocalFiles::default());
    let Ok(mut snapshot) = look(cx, app, &scope, &local).await else { return Secrets::default() };
    let loaded = snapshot.loaded.clone();
    let entry = loaded.in_force().and_then(|manifest| Target::named(manifest, env)?.entry);
    secrets(cx, &mut snapshot, entry, env).await
}

/// Plans every target in order, each as if those before it had been recorded.
pub async fn report(cx: &Controller, snapshot: Snapshot, detail: Detail) -> Result<AppReport> {
    let (report, errors) = report_what_can_be_read(cx, snapshot, detail).await;
    errors.into_iter().next().map_or(Ok(report), |(_, error)| Err(error))
}

/// As `report`, without the targets that cannot be planned, which come with their errors.
pub async fn report_what_can_be_read(
    cx: &Controller,
    mut snapshot: Snapshot,
    detail: Detail,
) -> (AppReport, Vec<(EnvName, Error)>) {
    let (loaded, mut environments, mut errors) = (snapshot.loaded.clone(), Vec::new(), Vec::new());
    for target in plan::targets(loaded.in_force(), &snapshot.names.clone()) {
        let mut plan = match plan_target(cx, &mut snapshot, &target, detail).await {
            Ok(plan) => plan,
            Err(error) => {
                errors.push((target.name, error));
                continue;
            }
        };
        // The functions' rights are not ours, so only the ledger shows what they fail at.
        let EnvRecord { reported, waiting, .. } = snapshot.records.env(&target.members[0]).value;
        let failing = waiting.filter(|_| reported.has(topic::ERROR));
        plan.waits.extend(failing.map(|waiting| Wait::Failing { error: waiting.text }));
        for member in &plan.members {
            let (env, records) = (snapshot.envs.get(&member.name), &mut snapshot.records);
            if target.entry.is_some() || env.is_some_and(Environment::is_alive) {
                environments.push(env_report(env, target.entry, &plan, member, detail));
            }
            let old = &mut records.envs.entry(member.name.clone()).or_default().value;
            let takes_a_turn = member.record.rollout.is_taking() && !old.rollout.is_taking();
            records.counters.taking += u64::from(takes_a_turn);
            *old = member.record.clone();
        }
    }
    let observe_only =
        cx.ledger.get::<RunRecord>(ROOT, "resync").await.is_ok_and(|it| it.value.observe_only);
    let manifest_error = loaded.manifest.err().map(|error| error.to_string());
    (AppReport { application: snapshot.app, manifest_error, observe_only, environments }, errors)
}

async fn plan_target(
    cx: &Controller,
    snapshot: &mut Snapshot,
    target: &Target<'_>,
    detail: Detail,
) -> Result<Plan> {
    snapshot.require_records(target)?;
    snapshot.require_counters()?;
    loop {
        match plan::plan(&plan_input(cx, snapshot, detail != Detail::Quick), target) {
            Ok(plan) => return Ok(plan),
            Err(need) => fetch(cx, snapshot, need).await?,
        }
    }
}
