//! The reconcile function: it gathers hints into one pass for each application.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;

use super::{
    Controller, Failures,
    pass::Job,
    round::{FEW, View},
};
use crate::{
    aws::{Error, Filter, Objects},
    model::{
        key::{BundleKey, Key, SAVED, saved_key},
        name::{App, EnvName},
        notice::{Kind, Notice},
        record::{AppRecord, Due, EnvRecord, ROOT, UploadRecord},
    },
    trigger::Hint,
};

/// After this long, whoever recorded a notice is not going to publish it.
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

impl Controller {
    pub(super) async fn reconcile(&self, hints: BTreeSet<Hint>) -> Failures {
        let (mut agenda, mut failures) = (Agenda::default(), Failures::new());
        for hint in &hints {
            if let Err(error) = self.gather(hint, &mut agenda).await {
                failures.insert(hint.clone(), error);
            }
        }
        if agenda.view.is_none() && agenda.jobs.len() > 1 && hints.contains(&Hint::Tick) {
            agenda.view = self.view().await.ok();
        }
        for (app, (job, hints)) in agenda.jobs {
            if let Err(error) = self.pass(&app, &job, agenda.view.as_ref()).await {
                failures.extend(hints.into_iter().map(|hint| (hint, error.clone())));
            }
        }
        if hints.contains(&Hint::Resync)
            && let Err(error) = self.note_run("resync", failures.get(&Hint::Resync)).await
        {
            failures.insert(Hint::Resync, error);
        }
        failures
    }

    async fn gather(&self, hint: &Hint, agenda: &mut Agenda) -> Result<(), Error> {
        match hint {
            Hint::Wishes(app) => agenda.whole(app, hint).ours = true,
            Hint::SavedConfiguration(app) => agenda.whole(app, hint).saved_edited = true,
            Hint::Updated(app, name) if self.is_in_a_crowd(app, name).await? => {}
            Hint::Environment(app, name) | Hint::Updated(app, name) => {
                agenda.job(app, hint).names.insert(name.clone());
            }
            Hint::Unplaced(text) => {
                let is_id = text.len() == 12 && text.starts_with("e-");
                let filter = match text.parse() {
                    Ok(name) if !is_id => Filter { names: vec![name], ..Filter::default() },
                    _ => Filter { ids: vec![text.clone()], ..Filter::default() },
                };
                for env in self.aws.environments(&filter).await? {
                    agenda.job(&env.app, hint).names.insert(env.name);
                }
            }
            Hint::Versions(app) => {
                let objects = self.aws.objects(&format!("{app}/")).await?;
                if !objects.is_empty() {
                    self.announce(app, &objects).await?;
                    let versions = self.aws.versions(Some(app)).await?;
                    agenda.whole(app, hint).listed =
                        Some(versions.into_iter().map(|v| v.label).collect());
                }
            }
            Hint::Tick => self.tick(agenda).await?,
            Hint::Resync => self.resync(agenda).await?,
            Hint::Upload(_) | Hint::Schedule | Hint::QuotaReached => {}
        }
        Ok(())
    }

    /// Whether it is one of many that are taking a template change. The tick judges all of those
    /// from one listing, where their events would cost a listing each.
    async fn is_in_a_crowd(&self, app: &App, name: &EnvName) -> Result<bool, Error> {
        Ok(self.aws.tally(app).await?.taking > FEW as u64
            && self.aws.get::<EnvRecord>(app, name).await?.value.is_taking())
    }

    async fn view(&self) -> Result<View, Error> {
        Ok(View { at: self.aws.now(), envs: self.aws.environments(&Filter::default()).await? })
    }

    /// With nothing due this reads one partition, and lists saved configurations if any is used.
    async fn tick(&self, agenda: &mut Agenda) -> Result<(), Error> {
        let now = self.aws.now();
        let (mut unpublished, mut uploads, mut watched) = (Vec::new(), Vec::new(), Vec::new());
        for due in self.aws.due(None).await? {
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
                Due::Notice { notice } if notice.time + UNPUBLISHED <= now => {
                    unpublished.push(*notice)
                }
                Due::Environment { .. } | Due::Notice { .. } => {}
            }
        }
        self.publish_recorded(&unpublished).await;
        if let Some((_, bucket, _)) = watched.first() {
            let files = self.aws.etags(bucket, SAVED).await?;
            for (app, _, etags) in &watched {
                if etags
                    .iter()
                    .any(|(name, etag)| files.get(&saved_key(app, name)) != etag.as_ref())
                {
                    agenda.whole(app, &Hint::Tick);
                }
            }
        }
        self.prompt(uploads).await
    }

    async fn resync(&self, agenda: &mut Agenda) -> Result<(), Error> {
        let objects = self.aws.objects("").await?;
        let apps = self.known_applications(&objects).await?;
        if apps.is_empty() {
            return Ok(());
        }
        let existing: BTreeSet<_> =
            self.aws.applications(None).await?.into_iter().map(|a| a.name).collect();
        let mut labels: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for version in self.aws.versions(None).await? {
            labels.entry(version.app).or_default().insert(version.label);
        }
        let mut outcome = Ok(());
        for app in apps {
            outcome = outcome.and(self.announce(&app, &objects).await);
            let job = agenda.whole(&app, &Hint::Resync);
            (job.ours, job.resync) = (true, true);
            job.listed = existing.contains(&app).then(|| labels.remove(&app).unwrap_or_default());
        }
        agenda.view = Some(self.view().await?);
        outcome
    }

    /// Those with files in the bucket, or a record in the ledger.
    pub async fn known_applications(&self, objects: &Objects) -> Result<BTreeSet<App>, Error> {
        let recorded = self.aws.all::<_, AppRecord>(ROOT, App::known).await?.into_keys();
        let current =
            objects.iter().filter(|(_, versions)| versions.first().is_some_and(|v| !v.deleted));
        let filed = current.filter_map(|(key, _)| Key::parse(key)).map(|key| match key {
            Key::Bundle(BundleKey { app, .. }) | Key::Manifest(app) | Key::Template(app) => app,
        });
        Ok(recorded.chain(filed).collect())
    }

    /// Tells register again of each upload that it has not finished with.
    pub(super) async fn announce(&self, app: &App, objects: &Objects) -> Result<(), Error> {
        let records = self.aws.all::<_, UploadRecord>(app, String::from).await?;
        let (prefix, unknown) = (format!("{app}/"), UploadRecord::default());
        let objects =
            objects.range(prefix.clone()..).take_while(|(key, _)| key.starts_with(&prefix));
        let unhandled = objects.filter_map(|(key, versions)| {
            let key = BundleKey::parse(key)?;
            let record = records.get(&key.path).map_or(&unknown, |stored| &stored.value);
            record.next(versions).map(|_| found(&key))
        });
        self.prompt(unhandled.collect::<Vec<_>>()).await
    }
}

fn found(key: &BundleKey) -> Notice {
    Notice::new(Kind::UploadFound, "An upload is yet to be registered").app(&key.app).key(key.key())
}
