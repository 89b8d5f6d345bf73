//! One unit's step: plan, record the intent, call, record the answer. Nothing is chosen here.

use jiff::{SignedDuration, Timestamp};

use super::{Controller, Restoration, Round, until_settled};
use crate::{
    aws::{Error, Filter},
    model::{
        beanstalk::{Answer, Environment},
        name::{App, EnvName},
        notice::Notice,
        option::Value,
        record::{Course, EnvRecord, Tally},
    },
    plan::{self, Action, Need, Plan, Unit},
};

/// What planning one unit leaves to do.
#[derive(Default)]
pub(super) struct Sequel {
    pub again: bool,
    pub freed_turn: bool,
    pub wave_changed: bool,
}

impl Controller {
    pub(super) async fn step(
        &self,
        round: &mut Round,
        unit: &Unit<'_>,
        reread: bool,
    ) -> Result<Sequel, Error> {
        let (plan, at) = loop {
            let scene = self.scene(round, reread);
            match plan::plan(&scene, unit) {
                Ok(plan) => break (plan, scene.now),
                Err(Need::Settings(env) | Need::Events { env, .. })
                    if self.is_stale(round, &env).await? =>
                {
                    return Ok(Sequel { again: true, ..Sequel::default() });
                }
                Err(need) => self.fetch(round, need).await?,
            }
        };
        if !plan.actions.is_empty() && !self.aws.has_time() {
            return Ok(Sequel { again: true, ..Sequel::default() });
        }
        let (mut sequel, notices) = self.write(round, &plan).await?;
        self.publish_recorded(&notices).await;
        let mut outcome = Ok(());
        for action in &plan.actions {
            let acted = self.act(round, &plan.name, action, at).await;
            outcome = outcome.and(acted.map(|again| sequel.again |= again));
        }
        outcome.map(|()| sequel)
    }

    /// A long pass is often overtaken by another. The ledger tells so for less than Beanstalk does.
    async fn is_stale(&self, round: &Round, env: &EnvName) -> Result<bool, Error> {
        Ok(self.aws.now() > round.at + SignedDuration::from_secs(1)
            && self.aws.get::<EnvRecord>(&round.app, env).await?.rev != round.records.env(env).rev)
    }

    /// Records the plan. One that acts is tied to every record of its unit, changed or not.
    async fn write(&self, round: &mut Round, plan: &Plan) -> Result<(Sequel, Vec<Notice>), Error> {
        let (acts, tally) = (!plan.actions.is_empty(), &round.records.tally);
        let most = round.wishes.valid().map_or(1, |manifest| manifest.max_parallel);
        let (mut transaction, mut sequel) = (self.aws.transaction(&round.app), Sequel::default());
        transaction.limit_turns(most, tally);
        let mut envs = Vec::new();
        for member in &plan.members {
            let (old, new) = (round.records.env(&member.name), &member.record);
            let phantom = plan.course.is_none() && !old.exists() && new.id.is_none();
            if (acts || old.value != *new) && !phantom {
                sequel.freed_turn |=
                    old.value.is_taking() && !new.is_taking() && tally.taking >= most as u64;
                sequel.wave_changed |=
                    old.value.settings.stops.iter().any(|s| !new.settings.stops.contains(s));
                envs.push((
                    member.name.clone(),
                    transaction.put_env(&member.name, &old, new.clone()),
                ));
            }
        }
        let old = round.records.course(&plan.name);
        let course = plan.course.clone().filter(|new| acts || old.value != *new);
        let course =
            course.map(|new| (plan.name.clone(), transaction.put_course(&plan.name, &old, new)));
        transaction.say(plan.notices.clone());
        let wave = transaction.changes_wave();
        let notices = self.record(transaction).await?;
        round.records.envs.extend(envs);
        round.records.courses.extend(course);
        // The count of uploads must stay as old as the version records that were read after it.
        if wave && let Ok(tally) = self.aws.tally(&round.app).await {
            round.records.tally = Tally { uploads: round.records.tally.uploads, ..tally };
        }
        Ok((sequel, notices))
    }

    /// Returns whether the unit's next step may follow at once.
    async fn act(
        &self,
        round: &mut Round,
        unit: &EnvName,
        action: &Action,
        at: Timestamp,
    ) -> Result<bool, Error> {
        let (aws, app) = (&self.aws, &round.app);
        let (env, answer, label, sent): (_, _, _, Vec<&Value>) = match action {
            Action::Deploy { env, id, label } => {
                (env, aws.deploy(app, env, id, label).await, Some(label), vec![])
            }
            Action::Configure { env, id, changes } => {
                let held = round.reads.settings.get(env).into_iter().flat_map(|held| held.values());
                let values = changes.values().flatten().chain(held).collect();
                (env, aws.configure(app, env, id, changes).await, None, values)
            }
            Action::Launch(launch) => {
                let values = launch.options.values().collect();
                (&launch.env, aws.launch(app, launch).await, launch.label.as_ref(), values)
            }
            Action::Swap { from, to, prefix } => {
                let answer = self.swap(app, from, to, prefix).await;
                let note = |course: &mut Course| {
                    let notice = plan::answer_swap(course, at, &answer, aws.now());
                    notice.map(|notice| notice.environment(unit)).into_iter().collect()
                };
                let course = self.amend(app, unit, note).await?;
                round.records.courses.insert(unit.clone(), course);
                return Ok(false);
            }
            Action::CreateApplication => {
                aws.create_application(app).await?;
                self.announce(app, &aws.objects(&format!("{app}/")).await?).await?;
                return Ok(true);
            }
            Action::Restore(label) => {
                let outcome = self.restore(app, label, false).await?;
                return Ok(matches!(outcome, Restoration::Restored | Restoration::Present));
            }
        };
        let stored = until_settled(|| async {
            let old = aws.get::<EnvRecord>(app, env).await?;
            let (mut new, mut transaction) = (old.value.clone(), aws.transaction(app));
            transaction.say(plan::answer(&mut new, env, at, &answer, &sent, aws.now()));
            let stored = transaction.put_env(env, &old, new);
            self.commit(transaction).await.map(|()| stored)
        });
        let stored = stored.await?;
        round.records.envs.insert(env.clone(), stored);
        if let (Answer::NoSuchVersion, Some(label)) = (answer, label) {
            self.restore(app, label, false).await?;
        }
        Ok(false)
    }

    /// Swaps only if a last look shows the CNAMEs as they were planned on.
    async fn swap(&self, app: &App, from: &EnvName, to: &EnvName, prefix: &str) -> Answer {
        let filter = Filter { names: vec![from.clone(), to.clone()], ..Filter::app(app) };
        let envs = self.aws.environments(&filter).await.unwrap_or_default();
        let ready = |name: &EnvName| {
            envs.iter().find(|env: &&Environment| env.name == *name && env.is_ready())
        };
        match ready(from).filter(|from| from.holds(prefix) && self.aws.has_time()).zip(ready(to)) {
            Some((from, to)) => self.aws.swap(&from.id, &to.id).await,
            None => Answer::NotNow,
        }
    }
}
