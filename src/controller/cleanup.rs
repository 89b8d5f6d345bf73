//! The cleanup function: one run over every application, under each one's own rules.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use super::{Controller, Deletion, Failures};
use crate::{
    aws::{Error, Objects},
    model::{
        beanstalk::{Application, Version},
        name::{App, Label},
        notice::{Kind, Notice},
        record::{AppRecord, ROOT, RunRecord, UploadRecord, VersionState},
    },
    plan::{
        chores::{Chore, Shelves, chores},
        quota,
        retention::{Decision, Survey},
    },
    trigger::Hint,
};

/// What a run did, or would do, in one application.
#[derive(Debug, Serialize)]
pub struct Cleaned {
    pub application: App,
    /// Why nothing, or nothing more, was deleted.
    pub stopped: Option<String>,
    pub versions: Vec<Decision>,
    /// The deleted versions whose time in the trash is over.
    pub purged: Vec<Label>,
    #[serde(skip)]
    pub error: Option<Error>,
}

/// Who asks for a run.
#[derive(Clone, Copy)]
pub enum Asker<'a> {
    /// The schedule, or a full quota. It leaves suspended applications alone.
    Event,
    /// For one application, or all.
    Operator(Option<&'a App>),
}

impl Controller {
    pub(super) async fn clean_on(&self, hints: BTreeSet<Hint>) -> Failures {
        if hints.is_empty() {
            return Failures::new();
        }
        let run = self.clean(Asker::Event, self.observe_only).await;
        let error = run.map_or_else(Some, |apps| apps.into_iter().find_map(|app| app.error));
        let error = self.note_run("cleanup", error.as_ref()).await.err().or(error);
        error.map_or_else(Failures::new, |error| {
            hints.into_iter().map(|h| (h, error.clone())).collect()
        })
    }

    /// A dry run reads the same, and changes nothing.
    pub async fn clean(&self, asker: Asker<'_>, dry: bool) -> Result<Vec<Cleaned>, Error> {
        let only = if let Asker::Operator(only) = asker { only } else { None };
        let (at, objects) = (self.aws.now(), self.aws.objects("").await?);
        let apps = match only {
            Some(app) => BTreeSet::from([app.clone()]),
            None => self.known_applications(&objects).await?,
        };
        let applications = self.aws.applications(None).await?;
        let mut versions = self.aws.versions(None).await?;
        let mut cleaned = Vec::new();
        for app in &apps {
            let mut result = Cleaned {
                application: app.clone(),
                stopped: None,
                versions: Vec::new(),
                purged: Vec::new(),
                error: None,
            };
            // Beanstalk answers with empty lists for what the caller may not see.
            if !applications.iter().any(|listed| listed.name == *app) {
                result.stopped = Some("Beanstalk does not list this application".into());
            } else if let Err(error) =
                self.clean_application(&mut result, &versions, asker, dry).await
            {
                (result.stopped, result.error) = (Some(error.to_string()), Some(error));
            }
            for decision in result.versions.iter().filter(|decision| decision.delete && dry) {
                tracing::info!(application = &**app, label = &*decision.label, "would delete");
            }
            cleaned.push(result);
        }
        if !dry {
            let deleted = cleaned.iter().flat_map(|app| {
                let deleted = app.versions.iter().filter(|decision| decision.delete);
                deleted.map(|decision| (&app.application, &decision.label))
            });
            let deleted: BTreeSet<_> = deleted.collect();
            if !deleted.is_empty() {
                versions = self.aws.versions(None).await?;
                // Beanstalk may go on listing them for a while.
                versions.retain(|version| !deleted.contains(&(&version.app, &version.label)));
            }
            let ours = applications.iter().filter(|listed| apps.contains(&listed.name)).collect();
            let freed = !deleted.is_empty();
            self.mind_quota(ours, only, &versions, freed, &objects).await?;
        }
        for result in cleaned.iter_mut().filter(|result| result.stopped.is_none()) {
            result.error = self.do_chores(result, at, &objects, &versions, dry).await.err();
        }
        Ok(cleaned)
    }

    async fn clean_application(
        &self,
        result: &mut Cleaned,
        versions: &[Version],
        asker: Asker<'_>,
        dry: bool,
    ) -> Result<(), Error> {
        let (mut survey, wishes) = self.survey(&result.application, versions).await?;
        if let Err(error) = &wishes.manifest {
            result.stopped = Some(error.to_string());
            return Ok(());
        }
        if let Asker::Event = asker
            && (wishes.valid().is_some_and(|manifest| manifest.suspend)
                || self.aws.get::<AppRecord>(ROOT, &result.application).await?.value.suspended)
        {
            result.stopped = Some("it is suspended".into());
            return Ok(());
        }
        if survey.decide().iter().any(|decision| decision.delete) {
            self.ask_instances(&mut survey).await?;
        }
        result.versions = survey.decide();
        for decision in result.versions.iter_mut().rev().filter(|decision| decision.delete && !dry)
        {
            let version = &survey.versions[&decision.label];
            let outcome = match &result.stopped {
                Some(why) => Ok(Deletion::Postponed(why.clone())),
                None if !self.aws.has_time() => {
                    Ok(Deletion::Postponed("this run is out of time".into()))
                }
                None => self.delete((&survey, &wishes), version, &decision.why, false).await,
            };
            let why = match outcome {
                Ok(Deletion::Deleted) => continue,
                Ok(Deletion::Spared(why)) => why,
                Ok(Deletion::Postponed(why)) => result.stopped.insert(why).clone(),
                Err(error) => result.stopped.insert(result.error.insert(error).to_string()).clone(),
            };
            (decision.delete, decision.why) = (false, why);
        }
        Ok(())
    }

    async fn do_chores(
        &self,
        Cleaned { application: app, purged, .. }: &mut Cleaned,
        at: Timestamp,
        objects: &Objects,
        versions: &[Version],
        dry: bool,
    ) -> Result<(), Error> {
        let uploads = &self.aws.all::<_, UploadRecord>(app, String::from).await?;
        let (mut survey, wishes) = self.survey(app, versions).await?;
        if survey.retention().is_some_and(|rules| rules.trash_days == 0) {
            self.doubt_readiness(&mut survey).await?;
        }
        let bundles = versions.iter().filter_map(|version| version.bundle.as_ref());
        let named =
            &bundles.filter(|at| at.bucket == *self.aws.bucket).map(|at| at.key.clone()).collect();
        let shelves = Shelves { app, at, objects, uploads, named };
        // One object that cannot be deleted must not hold up the rest for ever.
        let mut outcome = Ok(());
        for chore in chores(&survey, &shelves).iter().filter(|_| wishes.manifest.is_ok()) {
            if !self.aws.has_time() {
                break;
            }
            let done = if dry { Ok(()) } else { self.do_chore(chore, &survey, &shelves).await };
            if let (Chore::Purge(label, _), Ok(())) = (chore, &done) {
                purged.push(label.clone());
            }
            outcome = outcome.and(done.or_else(Error::unless_conflict));
        }
        outcome
    }

    async fn do_chore(
        &self,
        chore: &Chore,
        survey: &Survey,
        shelves: &Shelves<'_>,
    ) -> Result<(), Error> {
        let mut transaction = self.aws.transaction(shelves.app);
        let mut mark = |label: &Label, state| {
            let old = &survey.records[label];
            transaction.put_version(label, old, old.value.with_state(state));
        };
        let mut objects: &[_] = &[];
        match chore {
            Chore::Settle(label, state) => mark(label, state.clone()),
            Chore::Vanished(label) => {
                let record = &survey.records[label].value;
                let listed = self.aws.version(shelves.app, label).await?;
                if listed.is_some_and(|listed| listed.bundle == record.bundle) {
                    return Ok(());
                }
                let (forced, how) = match record.state {
                    VersionState::Condemned { forced, .. } => {
                        (forced, Some("by a run that was cut short"))
                    }
                    VersionState::Pending => (false, None),
                    _ => (false, Some("by someone else")),
                };
                mark(label, VersionState::Deleted { at: self.aws.now(), forced });
                transaction.say(how.map(|how| {
                    Notice::new(Kind::VersionDeleted, format!("{label} was deleted {how}"))
                        .label(label)
                }));
            }
            Chore::Purge(label, bundle) => {
                mark(label, VersionState::Purged);
                objects = bundle;
            }
            Chore::Delete(object) => objects = std::slice::from_ref(object),
            Chore::ForgetVersion(label) => transaction.delete(label, &survey.records[label]),
            Chore::ForgetUpload(path) => transaction.delete(path, &shelves.uploads[path]),
            Chore::ForgetEnvironment(name) => transaction.delete(name, &survey.ledger.envs[name]),
            Chore::ForgetRetired(name, ids) => {
                let old = &survey.ledger.envs[name];
                let mut new = old.value.clone();
                new.retired.retain(|id, _| !ids.contains(id));
                transaction.put_env(name, old, new);
            }
        }
        self.commit(transaction).await?;
        for object in objects {
            self.aws.delete(object).await?;
        }
        Ok(())
    }

    /// Warns of what threatens the quota or our versions, and wakes the uploads that wait for room.
    async fn mind_quota(
        &self,
        ours: Vec<&Application>,
        only: Option<&App>,
        versions: &[Version],
        freed: bool,
        objects: &Objects,
    ) -> Result<(), Error> {
        let limit = self.aws.version_quota().await?.unwrap_or(usize::MAX);
        let earlier = self.aws.get::<RunRecord>(ROOT, "cleanup").await?.value.freed;
        let note = |run: &mut RunRecord| {
            run.freed = freed;
            let mut notices = vec![run.said.news("near", quota::nearly_full(limit, versions))];
            // Only a run over every application knows that no more may go.
            if only.is_none() {
                notices.push(run.said.news("full", quota::exhausted(limit, versions)));
            }
            for app in &ours {
                let topic = format!("lifecycle {}", app.name);
                notices.push(run.said.news(&topic, quota::lifecycle_policy(app)));
            }
            notices.into_iter().flatten().collect()
        };
        self.amend(ROOT, "cleanup", note).await?;
        // Waking them when nothing was freed would only bring this run round again. An upload may
        // have begun to wait just as the last run ended, though.
        for app in ours.iter().filter(|_| versions.len() < limit && (freed || earlier)) {
            self.announce(&app.name, objects).await?;
        }
        Ok(())
    }
}
