//! The last part of a verdict: health through the `health.watch` period.

use jiff::SignedDuration;

use super::{
    Need,
    member::{Member, UPDATE_LIMIT, about, describe},
    verdict::capital,
};
use crate::model::{
    beanstalk::Environment,
    notice::{Kind, Notice, Subject},
    record::{Baseline, Change, Failure, HealthPolicy, Trial, Watch},
    text::list,
};

/// How much longer a Grey environment is given to show its health.
const GREY_LIMIT: SignedDuration = SignedDuration::from_mins(15);

pub(super) enum Look {
    Open,
    Healthy,
    Unhealthy(String),
    Unproven(String),
}

/// One look at an environment whose watch runs `until`.
pub(super) fn look(
    env: Option<&Environment>,
    policy: &HealthPolicy,
    now: jiff::Timestamp,
    until: jiff::Timestamp,
    before: Baseline,
) -> Look {
    match env {
        Some(env) if !env.is_alive() => Look::Unproven("the environment was terminated".into()),
        Some(env) if env.is_ready() && policy.fails(env) => match before {
            Baseline::Healthy => Look::Unhealthy(format!("its health turned {:?}", env.health)),
            _ if now < until => Look::Open,
            Baseline::Harmed => Look::Unhealthy(format!("its health is still {:?}", env.health)),
            Baseline::Unhealthy => {
                Look::Unproven(format!("it was unhealthy before, and is still {:?}", env.health))
            }
        },
        Some(env) if policy.passes(env) && now >= until => Look::Healthy,
        Some(env) if env.is_ready() && now >= until + GREY_LIMIT => {
            Look::Unproven("its health stayed Grey".into())
        }
        _ if now > until + UPDATE_LIMIT => Look::Unproven("it was never Ready again".into()),
        _ => Look::Open,
    }
}

impl Member<'_> {
    pub fn watch(&mut self) -> Result<(), Need> {
        let Some(mut watch) = self.record.watch.take_if(|_| self.record.op.is_none()) else {
            return Ok(());
        };
        let running = self.record.running.as_ref();
        if let Some(deploy) = watch.deploy.take_if(|deploy| Some(&deploy.wish.label) != running) {
            let message = "Someone else's deploy followed before it was proven";
            self.say(about(&Change::Deploy(deploy), Kind::RolloutSuperseded, message));
        }
        let Watch { until, before, deploy, settings } = watch.clone();
        let (kind, ending) =
            match look(self.env, &self.record.policy, self.scene.now, until, before) {
                Look::Open => {
                    self.record.watch =
                        Some(watch).filter(|_| deploy.is_some() || settings.is_some());
                    return Ok(());
                }
                Look::Unhealthy(why) => {
                    if let Some(deploy) = deploy {
                        let notice = self.fail_deploy(&deploy, before, &why);
                        self.say(notice);
                    }
                    if let Some(trial) = settings {
                        let later = self.later_failure(&trial)?;
                        let notice = self.fail_settings(&trial, true, &why);
                        self.record.settings.failure =
                            later.or(self.record.settings.failure.take());
                        self.say(notice);
                    }
                    return Ok(());
                }
                Look::Healthy => {
                    // Whatever template it holds has now run well here.
                    let memory = &mut self.record.settings;
                    memory.lift_stops();
                    memory.failure.take_if(|failure| failure.applied);
                    (Kind::RolloutSucceeded, "succeeded".into())
                }
                Look::Unproven(why) => (Kind::RolloutUnproven, format!("completed, but {why}")),
            };
        if let Some(trial) = settings {
            let message = format!("The change of {} {ending}", list(&trial.options));
            self.say(about_trial(&trial, kind, &message));
        }
        if let Some(change) = deploy.map(Change::Deploy) {
            self.say(about(&change, kind, format!("{} {ending}", capital(&describe(&change)))));
        }
        Ok(())
    }

    /// That of a change which followed the trial and is still wished for, so must not go again.
    fn later_failure(&self, trial: &Trial) -> Result<Option<Failure>, Need> {
        let failure = self.record.settings.failure.clone().filter(|f| f.wish != trial.wish);
        let Some((failure, entry)) = failure.clone().zip(self.entry) else { return Ok(failure) };
        let wanted = self.wanted(entry)?.ok();
        Ok(wanted.is_none_or(|wanted| wanted.digest == failure.wish).then_some(failure))
    }
}

pub(super) fn about_trial(trial: &Trial, kind: Kind, message: &str) -> Notice {
    Notice::new(kind, message).change(Subject::Settings).cause(&trial.cause).options(&trial.options)
}
