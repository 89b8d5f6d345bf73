//! Deleting a version, with proof: a survey, a condemned mark, and a last look.

use jiff::SignedDuration;

use super::{Controller, Wishes};
use crate::{
    aws::{Cause, Error, Filter},
    model::{
        beanstalk::{Environment, Event, EventKind, Status, Version},
        name::{App, EnvName, Label},
        notice::{Kind, Notice},
        record::{Call, EnvRecord, Op, VersionRecord, VersionState},
        template::Tier,
    },
    plan::{
        Records,
        retention::{REBUILD_DAYS, Survey, days},
    },
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Deletion {
    Deleted,
    /// This version stays, for this reason.
    Spared(String),
    /// Nothing in the application can be shown to be unneeded just now, for this reason.
    Postponed(String),
}

impl Controller {
    /// The version records are read before all that could claim them, which a deletion relies on.
    pub async fn survey(&self, app: &App, versions: &[Version]) -> Result<(Survey, Wishes), Error> {
        let records = self.aws.all(app, Label::known).await?;
        let courses = self.aws.all(app, EnvName::known).await?;
        let ledger = Records {
            courses,
            envs: self.aws.all(app, EnvName::known).await?,
            ..Records::default()
        };
        let wishes = self.wishes(app).await?;
        let rules = wishes.valid().and_then(|manifest| manifest.retention.as_ref());
        let terminated =
            days(rules.map_or(0, |rules| rules.keep_terminated_days).max(REBUILD_DAYS));
        let survey = Survey {
            envs: self.aws.environments(&Filter { terminated, ..Filter::app(app) }).await?,
            now: self.aws.now(),
            manifest: wishes.manifest.clone().ok().flatten(),
            records,
            ledger,
            versions: versions
                .iter()
                .filter(|v| v.app == *app)
                .map(|v| (v.label.clone(), v.clone()))
                .collect(),
            instances: Vec::new(),
        };
        Ok((survey, wishes))
    }

    /// Adds what instances report. It costs a call for each environment, so it waits for a reason.
    pub async fn ask_instances(&self, survey: &mut Survey) -> Result<(), Error> {
        for env in survey.envs.iter().filter(|env| env.is_alive() && env.tier != Tier::Cluster) {
            let labels = self.aws.instance_labels(env).await?;
            survey.instances.extend(labels.into_iter().map(|label| (env.name.clone(), label)));
        }
        Ok(())
    }

    /// Beanstalk may say Ready for a moment after it has taken a deploy. With no trash to fall back
    /// on, an environment counts as busy while its latest operation has no final event.
    pub(super) async fn doubt_readiness(&self, survey: &mut Survey) -> Result<(), Error> {
        let (since, listed) = (survey.now - SignedDuration::from_mins(2), survey.now);
        let in_trash = |state: &_| matches!(state, VersionState::Deleted { .. });
        let at_stake = survey.records.values().any(|record| in_trash(&record.value.state));
        for env in survey.envs.iter_mut().filter(|env| at_stake && env.is_ready()) {
            let mut events = self.aws.events(&env.app, &env.name, since).await?;
            let latest = events.iter().rev().find_map(|event| event.request.clone());
            events.retain(|event| latest.is_some() && event.request == latest);
            let is_end = |event: &Event| {
                use EventKind::{Completed, Failed, Swapping};
                event.time <= listed && matches!(event.kind, Completed | Failed | Swapping)
            };
            if latest.is_some() && !events.iter().any(is_end) {
                env.status = Status::Updating;
            }
        }
        Ok(())
    }

    /// Deletes a version that the survey found unneeded, or any version if `forced`.
    pub async fn delete(
        &self,
        (survey, wishes): (&Survey, &Wishes),
        version: &Version,
        why: &str,
        forced: bool,
    ) -> Result<Deletion, Error> {
        let Version { app, label, .. } = version;
        let old = survey.records.get(label).cloned().unwrap_or_default();
        // Taking over another's mark and then sparing the version would reopen the race.
        if old.value.is_condemned(self.aws.now()) || old.value.state == VersionState::Pending {
            return Ok(Deletion::Spared("it is being deleted or registered".into()));
        }
        let before = match old.value.bundle == version.bundle {
            true => old.value.clone(),
            false => VersionRecord::default(),
        };
        let failed = before.state == VersionState::Failed;
        let record = |state| VersionRecord {
            bundle: version.bundle.clone(),
            description: version.description.clone(),
            ..before.with_state(if failed { VersionState::Failed } else { state })
        };
        let mut transaction = self.aws.transaction(app);
        let condemned = record(VersionState::Condemned { until: self.aws.deadline, forced });
        let condemned = transaction.put_version(label, &old, condemned);
        match self.commit(transaction).await {
            Err(error) if error.is_conflict() => {
                return Ok(Deletion::Spared("it was just claimed".into()));
            }
            committed => committed?,
        }

        let outcome = self.look_and_delete(version, (survey, wishes), forced).await;
        let mut transaction = self.aws.transaction(app);
        let new = match &outcome {
            Ok(Deletion::Deleted) => {
                let notice =
                    Notice::new(Kind::VersionDeleted, format!("{label} was deleted: {why}"));
                transaction.say([notice.label(label)]);
                record(VersionState::Deleted { at: self.aws.now(), forced })
            }
            // The call may yet arrive, so the mark stands until it expires.
            Err(error) if error.cause == Cause::Unknown && error.call.contains("Delete") => {
                return outcome;
            }
            _ if failed || before.is_deleted() => before.clone(),
            _ => before.with_state(VersionState::Ready),
        };
        transaction.put_version(label, &condemned, new);
        self.commit(transaction).await?;
        outcome
    }

    async fn look_and_delete(
        &self,
        version: &Version,
        surveyed: (&Survey, &Wishes),
        forced: bool,
    ) -> Result<Deletion, Error> {
        let mut attempt = 0;
        loop {
            if !forced && let Some(reprieve) = self.last_look(version, surveyed).await? {
                return Ok(reprieve);
            }
            if !self.aws.has_time() {
                return Ok(Deletion::Postponed("this run is out of time".into()));
            }
            attempt += 1;
            match self.aws.delete_version(&version.app, &version.label).await {
                Ok(()) => return Ok(Deletion::Deleted),
                Err(error)
                    if error.cause == Cause::Throttled
                        && attempt < 16
                        && self.aws.back_off(attempt).await => {}
                Err(error) if matches!(error.cause, Cause::Refused(_)) => {
                    return Ok(Deletion::Spared(error.to_string()));
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Beanstalk will delete a version that is running, so this is the last thing before the call.
    async fn last_look(
        &self,
        Version { app, label, .. }: &Version,
        (survey, wishes): (&Survey, &Wishes),
    ) -> Result<Option<Deletion>, Error> {
        if self.wishes(app).await?.etags != wishes.etags {
            return Ok(Some(Deletion::Postponed("its manifest has just changed".into())));
        }
        let envs = self.aws.environments(&Filter::app(app)).await?;
        if let Some(env) = envs
            .iter()
            .find(|env| env.label.as_ref() == Some(label) && env.status != Status::Terminated)
        {
            return Ok(Some(Deletion::Spared(format!("{} runs it", env.name))));
        }
        // During an update Beanstalk may show the old label, and only we know our own target.
        let is_moving = |env: &&Environment| match env.status {
            Status::Launching => env.label.is_none(),
            status => status == Status::Updating,
        };
        let is_as_surveyed = |env: &Environment| {
            let state = (&env.id, env.status, env.updated);
            survey.envs.iter().any(|then| (&then.id, then.status, then.updated) == state)
        };
        for env in envs.iter().filter(|env| env.is_alive()) {
            let moving = is_moving(&env);
            if !moving && is_as_surveyed(env) {
                continue;
            }
            let record = self.aws.get::<EnvRecord>(app, &env.name).await?.value;
            if moving && !self.is_our_update(env, &record).await {
                let why = format!("{} is being updated, to a version that may not show", env.name);
                return Ok(Some(Deletion::Postponed(why)));
            }
            // A version is in use until the move away from it has ended, and ended well.
            if record.in_use().any(|used| used == label)
                || (!moving && self.aws.instance_labels(env).await?.contains(label))
            {
                let why = format!("instances of {} may still run it", env.name);
                return Ok(Some(Deletion::Spared(why)));
            }
        }
        Ok(None)
    }

    /// The ledger alone cannot tell: our operation may have ended, and someone else's begun.
    async fn is_our_update(&self, env: &Environment, record: &EnvRecord) -> bool {
        let Some(Op { call: Call::Accepted { request: Some(ours) }, at, .. }) = &record.op else {
            return false;
        };
        // Without the events there is no proof, which only postpones the deletion.
        let events = self.aws.events(&env.app, &env.name, *at).await.unwrap_or_default();
        events.iter().rev().find_map(|event| event.request.as_ref()) == Some(ours)
    }
}
