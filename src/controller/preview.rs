//! Plans that are only shown: they are made on a snapshot of their own, and never recorded.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    cleanup::deletion::{ask_instances, survey},
    context::Controller,
    files::LocalFiles,
    reconcile::snapshot::{
        Scope, Snapshot, fetch, list_environments, plan_input, read_ledger, secrets,
    },
    register::observing,
};
use crate::{
    aws::{Error, Result},
    model::{App, EnvName, EnvRecord, Environment, Manifest, ROOT, RunRecord, TemplateRef, topic},
    plan::{
        self, Need, Plan, PlanInput, Secrets, Target, Wait,
        command::Subject,
        foresight::{Foresight, foresee},
        hazards::{Hazards, hazards},
        observed,
        report::{AppReport, Detail, EnvReport, RetentionChange, env_report},
        review::{self, Findings},
    },
};

/// A snapshot for reading only, with `local` in place of the bucket's files.
pub async fn look(
    cx: &Controller,
    app: &App,
    scope: &Scope,
    local: &LocalFiles,
) -> Result<Snapshot> {
    let mut loaded = cx.files.manifest_in_force(app).await?;
    if local.manifest.is_some() {
        (loaded.manifest, loaded.last_good) = (Ok(local.manifest.clone()), None);
    }
    let mut snapshot = read_ledger(cx, app, scope, loaded).await?;
    (snapshot.is_preview, snapshot.reads.is_survey) = (true, matches!(scope, Scope::Whole));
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

/// The reports of one entry's environments. A `draft` of a command counts as if it had been recorded.
pub async fn of_entry(
    cx: &Controller,
    app: &App,
    name: &EnvName,
    draft: Option<Subject>,
    detail: Detail,
) -> Result<Vec<EnvReport>> {
    let mut snapshot =
        look(cx, app, &Scope::Only([name.clone()].into()), &LocalFiles::default()).await?;
    if let Some(Subject { entry, members }) = draft {
        snapshot.records.entries.entry(name.clone()).or_default().value = entry;
        for (name, record) in members {
            snapshot.records.envs.entry(name).or_default().value = record;
        }
    }
    let mut envs = report(cx, snapshot, detail).await?.environments;
    envs.retain(|env| env.belongs_to(name));
    Ok(envs)
}

/// As `report`, without the targets that cannot be planned, which come with their errors.
pub async fn report_what_can_be_read(
    cx: &Controller,
    mut snapshot: Snapshot,
    detail: Detail,
) -> (AppReport, Vec<(EnvName, Error)>) {
    let (loaded, mut environments, mut errors) = (snapshot.loaded.clone(), Vec::new(), Vec::new());
    for target in plan::targets(loaded.in_force(), &snapshot.names.clone()) {
        let (mut plan, foresights) = match plan_target(cx, &mut snapshot, &target, detail).await {
            Ok(planned) => planned,
            Err(error) => {
                errors.push((target.name, error));
                continue;
            }
        };
        // The functions' rights are not ours, so only the ledger shows what they fail at.
        let EnvRecord { reported, waiting, .. } = snapshot.records.env(&target.members[0]).value;
        let failing = waiting.filter(|_| reported.has(topic::ERROR));
        plan.waits.extend(failing.map(|waiting| Wait::Failing { error: waiting.text }));
        for (member, foresight) in plan.members.iter().zip(foresights) {
            let (env, records) = (snapshot.envs.get(&member.name), &mut snapshot.records);
            if target.entry.is_some() || env.is_some_and(Environment::is_alive) {
                let mut report = env_report(env, target.entry, &plan, member, detail);
                report.foresee(member, foresight, detail);
                environments.push(report);
            }
            let old = &mut records.envs.entry(member.name.clone()).or_default().value;
            let takes_a_turn = member.record.rollout.is_taking() && !old.rollout.is_taking();
            records.counters.taking += u64::from(takes_a_turn);
            *old = member.record.clone();
        }
    }
    let observe_only =
        cx.ledger.get::<RunRecord>(ROOT, "resync").await.is_ok_and(|it| it.value.observe_only);
    let manifest_error = loaded.manifest.as_ref().err().map(ToString::to_string);
    let application = snapshot.app;
    let mut report = AppReport { application, manifest_error, observe_only, environments };
    if observe_only && let Some(manifest) = loaded.valid() {
        match observing::unregistered(cx, &report.application).await {
            Ok(uploads) => observed::show_deploys(&mut report, manifest, &uploads),
            Err(error) => errors.push((EnvName::known(&*report.application), error)),
        }
    }
    (report, errors)
}

/// A target's plan, and for each of its members what lies beyond it.
async fn plan_target(
    cx: &Controller,
    snapshot: &mut Snapshot,
    target: &Target<'_>,
    detail: Detail,
) -> Result<(Plan, Vec<Foresight>)> {
    snapshot.require_records(target)?;
    snapshot.require_counters()?;
    let is_full = detail != Detail::Quick;
    let mut plan = supplied(cx, snapshot, is_full, |input| plan::plan(input, target)).await?;
    let mut foresights = Vec::new();
    for member in &mut plan.members {
        snapshot.reads.validation.clear();
        let foresee = |input: &PlanInput| match is_full {
            true => {
                foresee(input.about(&member.name, target.entry), member, &plan.actions, &plan.waits)
            }
            false => Ok(Foresight::default()),
        };
        let foresight = supplied(cx, snapshot, is_full, foresee).await?;
        if is_full {
            let ahead = |input: &PlanInput| {
                hazards(input.about(&member.name, target.entry), member, &foresight)
            };
            let Hazards { refusal, notes } = supplied(cx, snapshot, is_full, ahead).await?;
            let is_told =
                plan.waits.iter().any(|it| it.refuses_platform() || Some(it) == refusal.as_ref());
            if !is_told {
                member.out.waits.extend(refusal);
            }
            member.out.notes.extend(notes);
        }
        foresights.push(foresight);
    }
    Ok((plan, foresights))
}

/// Fetches what a decision needs until it is made.
pub(super) async fn supplied<T>(
    cx: &Controller,
    snapshot: &mut Snapshot,
    reread: bool,
    decide: impl Fn(&PlanInput) -> Result<T, Need>,
) -> Result<T> {
    loop {
        match decide(&plan_input(cx, snapshot, reread)) {
            Ok(decision) => return Ok(decision),
            Err(need) => fetch(cx, snapshot, need).await?,
        }
    }
}

/// What is wrong or doubtful in a snapshot's manifest and templates.
pub async fn review(cx: &Controller, snapshot: &mut Snapshot) -> Result<Findings> {
    let (loaded, mut findings) = (snapshot.loaded.clone(), Findings::default());
    let Some(manifest) = loaded.valid() else { return Ok(findings) };
    for name in manifest.templates() {
        supplied(cx, snapshot, false, |input| input.template(name).map(drop)).await?;
    }
    let read = snapshot.reads.templates.iter();
    let templates: BTreeMap<_, _> =
        read.filter_map(|(name, it)| Some((name.clone(), &it.as_ref().ok()?.template))).collect();
    findings.add("the manifest", review::of_manifest(manifest, &templates));
    for (name, template) in &templates {
        let of_template = review::of_template(name, template, Some(manifest), Some(&snapshot.envs));
        findings.add(&format!("the template {name}"), of_template);
    }
    Ok(findings)
}

/// What the next cleanup would delete under the bucket's manifest, and under `manifest`, unless the
/// two have the same `retention`.
pub async fn retention(
    cx: &Controller,
    app: &App,
    manifest: &Arc<Manifest>,
) -> Result<Option<RetentionChange>> {
    let loaded = cx.files.manifest(app).await?;
    if loaded.valid().and_then(|it| it.retention.as_ref()) == manifest.retention.as_ref() {
        return Ok(None);
    }
    let (mut survey, _) = survey(cx, app, &cx.beanstalk.versions(Some(app)).await?).await?;
    ask_instances(cx, &mut survey).await?;
    let before = survey.decide();
    survey.manifest = Some(manifest.clone());
    Ok(Some(RetentionChange::of(&before, &survey)))
}
