//! The reconcile function: it gathers hints into one job for each application.

mod app;
mod app_record;
mod job;
pub mod lease;
pub mod snapshot;
mod target;

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;

use self::{
    app::reconcile_app,
    job::Job,
    snapshot::{FEW, View},
};
use super::{
    context::{Controller, Failures},
    uploads::{announce_uploads, found, known_applications, objects},
};
use crate::{
    aws::{Filter, Result},
    model::{App, BundleKey, Due, EnvName, EnvRecord, SAVED, saved_key},
    trigger::Hint,
};

/// The age at which whoever recorded a notice is not going to publish it.
const UNPUBLISHED: SignedDuration = SignedDuration::from_secs(50);

#[derive(Default)]
struct Agenda {
    jobs: BTreeMap<App, (Job, Vec<Hint>)>,
    view: Option<View>,
}

impl Agenda {
    fn job(&mut self, app: &App, hint: &Hint) -> &mut Job {
        let (job, hints) = self.jobs.entry(app.clone()).or_default();
        if hints.last() != Some(hint) {
            hints.push(hint.clone());
        }
        job
    }

    fn whole(&mut self, app: &App, hint: &Hint) -> &mut Job {
        let job = self.job(app, hint);
        job.whole = true;
        job
    }
}

pub async fn run(cx: &Controller, hints: BTreeSet<Hint>) -> Failures {
    let (mut agenda, mut failures) = (Agenda::default(), Failures::new());
    for hint in &hints {
        if let Err(error) = gather(cx, hint, &mut agenda).await {
            failures.insert(hint.clone(), error);
        }
    }
    if agenda.view.is_none() && agenda.jobs.len() > 1 && hints.contains(&Hint::Tick) {
        agenda.view = view(cx).await.ok();
    }
    for (app, (job, hints)) in agenda.jobs {
        if let Err(error) = reconcile_app(cx, &app, &job, agenda.view.as_ref()).await {
            failures.extend(hints.into_iter().map(|hint| (hint, error.clone())));
        }
    }
    if hints.contains(&Hint::Resync)
        && let Err(error) = cx.note_run("resync", failures.get(&Hint::Resync)).await
    {
        failures.insert(Hint::Resync, error);
    }
    failures
}

async fn gather(cx: &Controller, hint: &Hint, agenda: &mut Agenda) -> Result<()> {
    match hint {
        Hint::Desired(app) => agenda.whole(app, hint).ours = true,
        Hint::SavedConfiguration(app) => agenda.whole(app, hint).saved_edited = true,
        Hint::Updated(app, name) if is_in_a_crowd(cx, app, name).await? => {}
        Hint::Environment(app, name) | Hint::Updated(app, name) => {
            agenda.job(app, hint).names.insert(name.clone());
        }
        Hint::Unplaced(text) => {
            let is_id = text.len() == 12 && text.starts_with("e-");
            let filter = match text.parse() {
                Ok(name) if !is_id => Filter { names: vec![name], ..Filter::default() },
                _ => Filter { ids: vec![text.clone()], ..Filter::default() },
            };
            for env in cx.beanstalk.environments(&filter).await? {
                agenda.job(&env.app, hint).names.insert(env.name);
            }
        }
        Hint::Versions(app) => {
            let objects = objects(cx, &format!("{app}/")).await?;
            if !objects.is_empty() {
                announce_uploads(cx, app, &objects).await?;
                let versions = cx.beanstalk.versions(Some(app)).await?;
                agenda.whole(app, hint).listed =
                    Some(versions.into_iter().map(|v| v.label).collect());
            }
        }
        Hint::Tick => tick(cx, agenda).await?,
        Hint::Resync => resync(cx, agenda).await?,
        Hint::Upload(_) | Hint::Schedule | Hint::QuotaReached => {}
    }
    Ok(())
}

/// Whether it is one of many that are taking a template change. The tick judges all of those
/// from one listing, where their events would cost a listing each.
async fn is_in_a_crowd(cx: &Controller, app: &App, name: &EnvName) -> Result<bool> {
    Ok(cx.ledger.counters(app).await?.taking > FEW as u64
        && cx.ledger.get::<EnvRecord>(app, name).await?.value.rollout.is_taking())
}

async fn view(cx: &Controller) -> Result<View> {
    Ok(View { at: cx.now(), envs: cx.beanstalk.environments(&Filter::default()).await? })
}

/// Gathers what is due. When idle it reads one partition, and lists any saved configurations.
async fn tick(cx: &Controller, agenda: &mut Agenda) -> Result<()> {
    let now = cx.now();
    let (mut unpublished, mut uploads, mut watched) = (Vec::new(), Vec::new(), Vec::new());
    for due in cx.ledger.due(None).await? {
        match due {
            Due::Environment { app, name, at } if at <= now => {
                agenda.job(&app, &Hint::Tick).names.insert(name);
            }
            Due::Application { app, at, saved } => {
                if at.is_some_and(|at| at <= now) {
                    agenda.whole(&app, &Hint::Tick);
                }
                watched.extend(saved.bucket.map(|bucket| (app, bucket, saved.etags)));
            }
            Due::Upload { key } => uploads.extend(BundleKey::parse(&key).as_ref().map(found)),
            Due::Notice { notice } if notice.time + UNPUBLISHED <= now => unpublished.push(*notice),
            Due::Environment { .. } | Due::Notice { .. } => {}
        }
    }
    cx.publish_recorded(&unpublished).await;
    if let Some((_, bucket, _)) = watched.first() {
        let files = cx.bucket.etags(bucket, SAVED).await?;
        for (app, _, etags) in &watched {
            if etags.iter().any(|(name, tag)| files.get(&saved_key(app, name)) != tag.as_ref()) {
                agenda.whole(app, &Hint::Tick);
            }
        }
    }
    cx.prompt(uploads).await
}

async fn resync(cx: &Controller, agenda: &mut Agenda) -> Result<()> {
    let objects = objects(cx, "").await?;
    let apps = known_applications(cx, &objects).await?;
    if apps.is_empty() {
        return Ok(());
    }
    let existing: BTreeSet<_> =
        cx.beanstalk.applications(None).await?.into_iter().map(|a| a.name).collect();
    let mut labels: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for version in cx.beanstalk.versions(None).await? {
        labels.entry(version.app).or_default().insert(version.label);
    }
    let mut outcome = Ok(());
    for app in apps {
        outcome = outcome.and(announce_uploads(cx, &app, &objects).await);
        let job = agenda.whole(&app, &Hint::Resync);
        (job.ours, job.resync) = (true, true);
        job.listed = existing.contains(&app).then(|| labels.remove(&app).unwrap_or_default());
    }
    agenda.view = Some(view(cx).await?);
    outcome
}
