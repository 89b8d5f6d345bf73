//! The reconcile function: it gathers hints into one job for each application.

mod app;
mod app_record;
pub mod due;
mod job;
mod queue;
mod reminders;
mod rotation;
pub mod snapshot;
mod target;

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use jiff::SignedDuration;

use self::{
    app::reconcile_app, job::Job, reminders::replace_reminder, rotation::note_rotation,
    snapshot::View,
};
use super::{
    context::{Controller, Failures},
    faults::side_by_side,
    offers::has_changed,
    uploads::{announce_uploads, found, known_applications, objects},
};
use crate::{
    aws::{Filter, Result},
    ledger::Listing,
    model::{App, BundleKey, Due, SAVED, saved_key, sha256},
    trigger::{Hint, Sighting},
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

pub async fn run(cx: &Controller, hints: BTreeSet<Hint>, seen: &[Sighting]) -> Failures {
    let (mut agenda, mut failures) = (Agenda::default(), Failures::new());
    for hint in &hints {
        if let Err(error) = gather(cx, hint, &mut agenda).await {
            failures.insert(hint.clone(), error);
        }
    }
    for (job, own) in agenda.jobs.values_mut() {
        job.tick = hints.contains(&Hint::Tick);
        let seen = seen.iter().filter(|sighting| own.contains(&sighting.hint));
        job.witnesses = seen.filter_map(|sighting| sighting.witness(cx.now())).collect();
    }
    if agenda.view.is_none() && agenda.jobs.len() > 1 && hints.contains(&Hint::Tick) {
        agenda.view = view(cx).await.ok();
    }
    // An application that keeps failing is reconciled whole, and none may always be last.
    let (mut jobs, minute) = (Vec::from_iter(&agenda.jobs), cx.now().as_second() / 60);
    jobs.sort_by_cached_key(|(app, (job, _))| (job.whole, sha256(format!("{minute}{app}"))));
    let mut work = Vec::new();
    for (app, (job, hints)) in jobs {
        let view = agenda.view.as_ref();
        work.push(async move { (hints, reconcile_app(cx, app, job, view).await) });
    }
    let mut of_resync = failures.get(&Hint::Resync).cloned();
    for (hints, outcome) in side_by_side(work).await {
        let Err(error) = outcome else { continue };
        of_resync = of_resync.or(hints.contains(&Hint::Resync).then(|| error.clone()));
        // The tick tries it again, and a message that is sent again would only add to that.
        let is_lost = |hint: &&Hint| !error.is_lasting() && !matches!(hint, Hint::Tick);
        failures.extend(hints.iter().filter(is_lost).map(|hint| (hint.clone(), error.clone())));
    }
    if hints.contains(&Hint::Resync)
        && let Err(error) = cx.note_run("resync", of_resync.as_ref()).await
    {
        failures.insert(Hint::Resync, error);
    }
    failures
}

async fn gather(cx: &Controller, hint: &Hint, agenda: &mut Agenda) -> Result<()> {
    match hint {
        Hint::Desired(app) => agenda.whole(app, hint).ours = true,
        Hint::SavedConfiguration(app) => agenda.whole(app, hint).saved_edited = true,
        Hint::Environment(app, name) => {
            agenda.job(app, hint).names.insert(name.clone());
        }
        Hint::Unplaced(name) => {
            place(cx, hint, Filter { names: vec![name.clone()], ..Filter::default() }, agenda)
                .await?
        }
        Hint::EnvironmentId(id) => {
            place(cx, hint, Filter { ids: vec![id.clone()], ..Filter::default() }, agenda).await?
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
        Hint::Rotated(arn, at) => {
            let mut outcome = Ok(());
            for app in cx.ledger.applications().await? {
                match note_rotation(cx, &app, arn, *at).await {
                    Ok(names) if names.is_empty() => {}
                    Ok(names) => agenda.job(&app, hint).names.extend(names),
                    Err(error) => outcome = Err(error),
                }
            }
            outcome?;
        }
        Hint::Tick => tick(cx, agenda).await?,
        Hint::Resync => resync(cx, agenda).await?,
        Hint::Upload(_) | Hint::Import(..) | Hint::Schedule | Hint::QuotaReached => {}
    }
    Ok(())
}

/// Finds the application of an environment that an event names.
async fn place(cx: &Controller, hint: &Hint, filter: Filter, agenda: &mut Agenda) -> Result<()> {
    for env in cx.beanstalk.environments(&filter).await? {
        agenda.job(&env.app, hint).names.insert(env.name);
    }
    Ok(())
}

async fn view(cx: &Controller) -> Result<View> {
    Ok(View { at: cx.now(), envs: cx.beanstalk.environments(&Filter::default()).await? })
}

/// Gathers what is due. When idle it reads one partition, and looks at any saved configurations
/// and other stacks' offers.
async fn tick(cx: &Controller, agenda: &mut Agenda) -> Result<()> {
    let now = cx.now();
    let (mut unpublished, mut uploads, mut watched) = (Vec::new(), Vec::new(), Vec::new());
    let mut offers = Vec::new();
    let Listing { records, damaged } = cx.ledger.due().await?;
    for due in records.into_values() {
        match due {
            Due::Environment { app, name, at } if at <= now => {
                agenda.job(&app, &Hint::Tick).names.insert(name);
            }
            Due::Application { app, at, saved, offers: theirs } => {
                offers.extend(theirs.into_iter().map(|offer| (app.clone(), offer)));
                if at.is_some_and(|at| at <= now) {
                    agenda.whole(&app, &Hint::Tick);
                }
                watched.extend(saved.bucket.map(|bucket| (app, bucket, saved.etags)));
            }
            Due::Queue { app } => agenda.job(&app, &Hint::Tick).has_queue = true,
            Due::Upload { key } => uploads.extend(BundleKey::parse(&key).as_ref().map(found)),
            Due::Notice { notice } if notice.time + UNPUBLISHED <= now => unpublished.push(*notice),
            Due::Environment { .. } | Due::Notice { .. } => {}
        }
    }
    unpublished.sort_by(|a, b| a.id.cmp(&b.id));
    cx.publish_recorded(&unpublished).await;
    for (id, error) in damaged {
        replace_reminder(cx, &id, &error).await?;
    }
    let changes = join_all(offers.iter().map(|(app, offer)| has_changed(cx, app, offer))).await;
    for ((app, _), _) in offers.iter().zip(changes).filter(|(_, has_changed)| *has_changed) {
        agenda.whole(app, &Hint::Tick);
    }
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
    let (now, objects) = (cx.now(), objects(cx, "").await?);
    let apps = known_applications(cx, &objects).await?;
    if apps.is_empty() {
        return Ok(());
    }
    let mut outcome = Ok(());
    for app in &apps {
        outcome = outcome.and(announce_uploads(cx, app, &objects).await);
    }
    let existing: BTreeSet<_> =
        cx.beanstalk.applications(None).await?.into_iter().map(|a| a.name).collect();
    let mut versions: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for version in cx.beanstalk.versions(None).await? {
        versions.entry(version.app).or_default().insert(version.label);
    }
    for app in apps {
        let listed = existing.contains(&app).then(|| versions.remove(&app).unwrap_or_default());
        let job = agenda.whole(&app, &Hint::Resync);
        (job.ours, job.resync) = (true, Some(now));
        job.listed = listed;
    }
    agenda.view = Some(view(cx).await?);
    outcome
}
