//! Plans that are only shown: they are made on a snapshot of their own, and never recorded.

use super::{
    context::Controller,
    files::{LoadedManifest, LocalFiles},
    reconcile::snapshot::{Scope, Snapshot, fetch, list_environments, plan_input, read_ledger},
};
use crate::{
    aws::Result,
    model::{App, Environment, ROOT, RunRecord, TemplateRef},
    plan::{
        self,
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

/// Plans every target in order, each as if those before it had been recorded.
pub async fn report(cx: &Controller, mut snapshot: Snapshot, detail: Detail) -> Result<AppReport> {
    let (loaded, mut environments) = (snapshot.loaded.clone(), Vec::new());
    for target in plan::targets(loaded.in_force(), &snapshot.names.clone()) {
        let plan = loop {
            match plan::plan(&plan_input(cx, &snapshot, detail != Detail::Quick), &target) {
                Ok(plan) => break plan,
                Err(need) => fetch(cx, &mut snapshot, need).await?,
            }
        };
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
    let observe_only = cx.ledger.get::<RunRecord>(ROOT, "resync").await?.value.observe_only;
    let manifest_error = loaded.manifest.err().map(|error| error.to_string());
    Ok(AppReport { application: snapshot.app, manifest_error, observe_only, environments })
}
