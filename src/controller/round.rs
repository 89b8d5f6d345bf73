//! One observation of an application, and the plans that can be made on it.
//!
//! The ledger is read first, and the wishes and Beanstalk after it. Whatever another pass recorded
//! before our read, it saw nothing newer than we do; whatever it records later fails our write.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::{try_join_all, try_join3};
use jiff::{SignedDuration, Timestamp};

use super::{Controller, LocalFiles, Wishes};
use crate::{
    aws::{Error, Filter},
    model::{
        beanstalk::Environment,
        key::saved_bucket,
        manifest::TemplateRef,
        name::{App, EnvName, Label, TemplateName},
        record::{AppRecord, ROOT, Record, Stored, VersionRecord},
    },
    plan::{self, Need, Plan, Reads, Records, Scene, Unit},
};

/// Up to this many environments are read one by one, and more all at once.
pub(super) const FEW: usize = 20;

/// How long an observation may be acted on.
pub(super) const FRESH: SignedDuration = SignedDuration::from_secs(30);

/// The difference allowed between two functions' clocks.
const SKEW: SignedDuration = SignedDuration::from_secs(1);

#[derive(Clone, Debug)]
pub enum Scope {
    Whole,
    /// These, and those that wait for them.
    Only(BTreeSet<EnvName>),
}

/// A listing of the region's environments, which several applications' passes share.
pub(super) struct View {
    pub at: Timestamp,
    pub envs: Vec<Environment>,
}

pub struct Round {
    pub app: App,
    pub at: Timestamp,
    pub record: Stored<AppRecord>,
    pub wishes: Wishes,
    pub names: BTreeSet<EnvName>,
    pub records: Records,
    pub envs: BTreeMap<EnvName, Environment>,
    pub reads: Reads,
    pub(super) listed: Option<BTreeSet<Label>>,
    pub(super) saved_etags: BTreeMap<TemplateName, Option<String>>,
}

impl Controller {
    /// An observation for reading only, with `local` in place of the bucket's files.
    pub async fn look(&self, app: &App, scope: &Scope, local: &LocalFiles) -> Result<Round, Error> {
        let wishes = match &local.manifest {
            Some(manifest) => Wishes { etags: [None, None], manifest: Ok(Some(manifest.clone())) },
            None => self.wishes(app).await?,
        };
        let mut round = self.read_ledger(app, scope, wishes).await?;
        self.list(&mut round, scope, None).await?;
        let templates = local.templates.iter();
        round.reads.templates =
            templates.map(|(n, t)| (TemplateRef::File(n.clone()), Ok(t.clone()))).collect();
        Ok(round)
    }

    /// An observation to act on.
    pub(super) async fn observe(
        &self,
        app: &App,
        scope: &Scope,
        mut wishes: Wishes,
        view: Option<&View>,
    ) -> Result<Round, Error> {
        loop {
            // The manifest says which records to read, and must be no older than they are.
            let mut round = self.read_ledger(app, scope, wishes).await?;
            wishes = self.wishes(app).await?;
            if wishes.etags == round.wishes.etags {
                self.list(&mut round, scope, view).await?;
                return Ok(round);
            }
        }
    }

    async fn read_ledger(&self, app: &App, scope: &Scope, wishes: Wishes) -> Result<Round, Error> {
        let at = self.aws.now();
        let names = involved(scope, &wishes);
        let (envs, courses, record) = try_join3(
            self.read_some(app, names.as_ref()),
            self.read_some(app, names.as_ref()),
            self.aws.get(ROOT, app),
        )
        .await?;
        Ok(Round {
            app: app.clone(),
            at,
            record,
            wishes,
            names: BTreeSet::new(),
            records: Records { envs, courses, tally: self.aws.tally(app).await? },
            envs: BTreeMap::new(),
            reads: Reads::default(),
            listed: None,
            saved_etags: BTreeMap::new(),
        })
    }

    async fn read_some<T: Record>(
        &self,
        app: &App,
        names: Option<&BTreeSet<EnvName>>,
    ) -> Result<BTreeMap<EnvName, Stored<T>>, Error> {
        let Some(names) = names.filter(|names| names.len() <= FEW) else {
            let ends = names.and_then(|names| names.first().zip(names.last()));
            let ends = ends.map(|(first, last)| (first.to_string(), last.to_string()));
            return self.aws.span(app, ends, EnvName::known).await;
        };
        let records = try_join_all(names.iter().map(|name| self.aws.get(app, name))).await?;
        Ok(names.iter().cloned().zip(records).filter(|(_, record)| record.exists()).collect())
    }

    async fn list(
        &self,
        round: &mut Round,
        scope: &Scope,
        view: Option<&View>,
    ) -> Result<(), Error> {
        let envs = round.records.envs.values().map(|record| record.written);
        let written = envs.chain(round.records.courses.values().map(|course| course.written)).max();
        let usable = |view: &&View| {
            self.aws.now() < view.at + FRESH
                && written.is_none_or(|written| written + SKEW < view.at)
        };
        let mut envs = match view.filter(usable) {
            Some(view) => {
                round.at = view.at;
                view.envs.iter().filter(|env| env.app == round.app).cloned().collect()
            }
            None => {
                let few = involved(scope, &round.wishes).filter(|names| names.len() <= FEW);
                let names = few.into_iter().flatten().collect();
                self.aws.environments(&Filter { names, ..Filter::app(&round.app) }).await?
            }
        };
        // Of several with one name, the living one counts, or else the last to go.
        envs.sort_by_key(|env: &Environment| (env.is_alive(), env.updated));
        round.envs = envs.into_iter().map(|env| (env.name.clone(), env)).collect();
        round.names = match scope {
            Scope::Only(names) => names.clone(),
            Scope::Whole => (round.envs.values().filter(|env| env.is_alive()).map(|env| &env.name))
                .chain(round.records.envs.keys())
                .chain(
                    round.wishes.valid().into_iter().flat_map(|manifest| manifest.entries.keys()),
                )
                .cloned()
                .collect(),
        };
        Ok(())
    }

    /// Asks the planner, and fetches what it needs until it can answer.
    pub async fn plan(
        &self,
        round: &mut Round,
        unit: &Unit<'_>,
        reread: bool,
    ) -> Result<Plan, Error> {
        loop {
            match plan::plan(&self.scene(round, reread), unit) {
                Ok(plan) => return Ok(plan),
                Err(need) => self.fetch(round, need).await?,
            }
        }
    }

    pub(super) fn scene<'a>(&self, round: &'a Round, reread: bool) -> Scene<'a> {
        Scene {
            now: self.aws.now(),
            deadline: self.aws.deadline,
            observe_only: self.observe_only,
            app: &round.record.value,
            manifest: round.wishes.manifest.as_ref().map(Option::as_deref),
            envs: &round.envs,
            records: &round.records,
            reads: &round.reads,
            listed: round.listed.as_ref(),
            reread,
        }
    }

    pub(super) async fn fetch(&self, round: &mut Round, need: Need) -> Result<(), Error> {
        let (aws, app) = (&self.aws, &round.app.clone());
        match need {
            Need::Application => {
                round.reads.application = Some(!aws.applications(Some(app)).await?.is_empty());
            }
            Need::Template(reference) => {
                let template = match &reference {
                    TemplateRef::File(name) => self.template(app, name).await?,
                    TemplateRef::Saved(name) => {
                        let bucket = self.saved_bucket(round).await?;
                        let (template, etag) =
                            self.saved_template(app, name, bucket.as_deref()).await?;
                        round.saved_etags.insert(name.clone(), etag);
                        template
                    }
                };
                round.reads.templates.insert(reference, template);
            }
            Need::Settings(env) => {
                let options = aws.settings(app, &env).await?;
                round.reads.settings.insert(env, options);
            }
            Need::Events { env, since } => {
                let events = aws.events(app, &env, since).await?;
                round.reads.events.insert((env, since), events);
            }
            Need::Validation { env, options } => {
                let problems = aws.validate(app, &env, &options).await?;
                round.reads.validation.insert(env, problems);
            }
            Need::Records => {
                let all = aws.all::<_, VersionRecord>(app, Label::known).await?;
                round
                    .reads
                    .records
                    .extend(all.into_iter().map(|(label, stored)| (label, stored.value)));
                round.reads.all_records = true;
            }
            Need::Record(label) => {
                let record = aws.get(app, &label).await?.value;
                round.reads.records.insert(label, record);
            }
            Need::Version(label) => {
                let version = aws.version(app, &label).await?;
                round.reads.versions.insert(label, version);
            }
        }
        Ok(())
    }

    pub(super) async fn saved_bucket(&self, round: &Round) -> Result<Option<String>, Error> {
        let from_env = || round.envs.values().find_map(|env| saved_bucket(&env.arn));
        match round.record.value.saved.bucket.clone().or_else(from_env) {
            Some(bucket) => Ok(Some(bucket)),
            None => Ok(self
                .aws
                .applications(Some(&round.app))
                .await?
                .iter()
                .find_map(|a| saved_bucket(&a.arn))),
        }
    }
}

/// Every name whose records a plan for the scope reads. `None` for the whole application.
fn involved(scope: &Scope, wishes: &Wishes) -> Option<BTreeSet<EnvName>> {
    let Scope::Only(names) = scope else { return None };
    let mut units = plan::units(wishes.valid(), names);
    if let Some(manifest) = wishes.valid() {
        units.extend(units.iter().flat_map(|unit| unit.earlier(manifest)).collect::<Vec<_>>());
    }
    Some(units.into_iter().flat_map(|unit| unit.members.into_iter().chain([unit.name])).collect())
}
