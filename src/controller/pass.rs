//! A pass over one application, in as many rounds as it takes.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{
    ATTEMPTS, Controller, Round, Scope, Wishes,
    round::{FEW, FRESH, View},
    step::Sequel,
};
use crate::{
    aws::{Cause, Error},
    model::{
        digest::{Salt, sha256},
        name::{App, EnvName, Label},
        notice::{Kind, Notice},
        record::{AppRecord, Due, EVERY_TICK, EnvRecord, ROOT, Waiting},
    },
    plan::{self, Unit},
};

/// The settings of every environment are read once a day, a share in each resync.
const RESYNCS_A_DAY: i64 = 96;

/// How many of the environments that a round did not reach are observed for the next. With those
/// that they wait for they are still few, so a round costs the same in an application of any size.
const BATCH: usize = FEW * 3 / 4;

/// What a pass is asked to cover.
#[derive(Debug, Default)]
pub(super) struct Job {
    pub whole: bool,
    pub names: BTreeSet<EnvName>,
    /// The application has files in our bucket, even if it has no manifest.
    pub ours: bool,
    /// Beanstalk says that a saved configuration was edited.
    pub saved_edited: bool,
    /// The labels that Beanstalk listed a moment ago.
    pub listed: Option<BTreeSet<Label>>,
    pub resync: bool,
}

impl Controller {
    pub(super) async fn pass(
        &self,
        app: &App,
        job: &Job,
        view: Option<&View>,
    ) -> Result<(), Error> {
        let wishes = self.wishes(app).await?;
        if !job.ours
            && matches!(wishes.manifest, Ok(None))
            && !self.aws.get::<AppRecord>(ROOT, app).await?.exists()
        {
            return Ok(());
        }
        let outcome = self.rounds(app, job, wishes, view).await;
        if !matches!(outcome, Ok(true)) {
            self.leave_pending(app).await?;
        }
        match outcome {
            // A large change uses up the rate limit, and is no fault to raise an alarm for.
            Err(error) if error.cause == Cause::Throttled => {
                tracing::warn!(application = &**app, %error, "left for the tick");
                Ok(())
            }
            outcome => outcome.map(drop),
        }
    }

    /// Returns whether all the work is done, or is at least marked due.
    async fn rounds(
        &self,
        app: &App,
        job: &Job,
        mut wishes: Wishes,
        mut view: Option<&View>,
    ) -> Result<bool, Error> {
        let mut scope = if job.whole { Scope::Whole } else { Scope::Only(job.names.clone()) };
        let (mut repeats, mut lease, mut backlog) = (0, None, Vec::new());
        while repeats < ATTEMPTS && self.aws.has_time() {
            let mut round = self.observe(app, &scope, wishes, view.take()).await?;
            wishes = round.wishes.clone();
            round.listed = job.listed.clone();
            if round.record.value.salt.is_unset() {
                round.record = self.amend(ROOT, app, salt).await?;
            }
            if let Scope::Whole = scope {
                self.tend_application(&mut round, job).await?;
                lease = Some(round.record.clone()).filter(|record| record.value.pending.is_some());
                backlog.clear();
            }
            let (mut left, sequel, unreached) = self.steps(&mut round, job).await?;
            backlog.splice(..0, unreached);
            let mut seen = BTreeSet::new();
            backlog.retain(|name| seen.insert(name.clone()));
            if !backlog.is_empty() && self.is_relieved(app, &mut lease).await? {
                backlog.clear();
            }
            let is_repeat = sequel.again && backlog.is_empty();
            repeats += usize::from(is_repeat && self.aws.now() <= round.at + FRESH);
            if sequel.freed_turn {
                left.extend(self.aws.due(Some(app)).await?.into_iter().filter_map(
                    |due| match due {
                        Due::Environment { name, at, .. } if at == EVERY_TICK => Some(name),
                        _ => None,
                    },
                ));
            }
            left.extend(backlog.drain(..BATCH.min(backlog.len())));
            scope = match left.is_empty() {
                _ if sequel.wave_changed => Scope::Whole,
                false => Scope::Only(left),
                true => return self.release_lease(app, lease).await.map(|()| true),
            };
        }
        Ok(false)
    }

    /// Takes each unit's step while the observation is fresh. Returns the environments to plan
    /// again, and those that were not reached.
    async fn steps(
        &self,
        round: &mut Round,
        job: &Job,
    ) -> Result<(BTreeSet<EnvName>, Sequel, Vec<EnvName>), Error> {
        let (app, wishes) = (round.app.clone(), round.wishes.clone());
        let (mut left, mut sequel, mut unreached) =
            (BTreeSet::new(), Sequel::default(), Vec::new());
        for (place, unit) in plan::units(wishes.valid(), &round.names).into_iter().enumerate() {
            if !self.aws.has_time() || (place > 0 && self.aws.now() > round.at + FRESH) {
                unreached.extend(unit.members);
                continue;
            }
            let reread = job.resync && is_its_turn(&app, &unit.name, round.at);
            match self.step(round, &unit, reread).await {
                Ok(next) => {
                    sequel.freed_turn |= next.freed_turn;
                    sequel.wave_changed |= next.wave_changed;
                    sequel.again |= next.again;
                    left.extend(unit.members.into_iter().filter(|_| next.again));
                }
                Err(error) if error.is_conflict() => {
                    sequel.again = true;
                    left.extend(unit.members);
                }
                Err(error) => self.postpone(&app, &unit, &error).await?,
            }
        }
        Ok((left, sequel, unreached))
    }

    /// One environment's trouble does not hold up the others. The tick tries it again.
    async fn postpone(&self, app: &App, unit: &Unit<'_>, error: &Error) -> Result<(), Error> {
        tracing::error!(application = &**app, environment = &*unit.name, %error, "left for the tick");
        let mark = |record: &mut EnvRecord| {
            record.due = Some(EVERY_TICK);
            record.waiting = Some(Waiting { text: error.to_string(), blocked: false });
            let denied = matches!(error.cause, Cause::Denied | Cause::Refused(_));
            let notice = Notice::new(Kind::ChangeRefused, error.to_string());
            record
                .said
                .news("error", Some(notice.environment(&unit.members[0])).filter(|_| denied))
                .into_iter()
                .collect()
        };
        self.amend(app, &unit.members[0], mark).await.map(drop)
    }
}

fn salt(record: &mut AppRecord) -> Vec<Notice> {
    let mut random = [0; 16];
    if record.salt.is_unset() {
        getrandom::fill(&mut random).expect("the system has a source of randomness");
        record.salt = Salt::new(random);
    }
    Vec::new()
}

/// Whether the daily rotation has come round to this name.
pub(super) fn is_its_turn(app: &App, name: &str, now: Timestamp) -> bool {
    let place = i64::from_str_radix(&sha256(&format!("{app}/{name}"))[..8], 16).unwrap_or(0);
    (place - now.as_second() / (24 * 3600 / RESYNCS_A_DAY)) % RESYNCS_A_DAY == 0
}
