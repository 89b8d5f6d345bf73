//! Everything that a decision may depend on.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::wait::Wait;
use crate::model::{
    Alarm, App, AppCounters, AppRecord, Branch, CheckAnswer, Digest, Entry, EntryRecord, EnvName,
    EnvRecord, Environment, Event, FileError, ImportRecord, Label, Location, Manifest, Message,
    OfferRecord, OptionKey, Options, PlatformArn, Problem, ReleaseValues, Remote, Selection, Stamp,
    Stored, Template, TemplateRef, Version, VersionRecord, Witness, Written, options,
};

/// What the planner is given.
pub struct PlanInput<'a> {
    pub now: Timestamp,
    /// When this invocation must have ended, and with it any call that it makes.
    pub deadline: Timestamp,
    pub observe_only: bool,
    pub application: &'a App,
    pub app: &'a AppRecord,
    /// The manifest in force: while the file is broken, the last good one, if there is one.
    pub manifest: Result<Option<&'a Manifest>, &'a FileError>,
    /// What is wrong with the manifest's file.
    pub broken: Option<&'a FileError>,
    pub envs: &'a BTreeMap<EnvName, Environment>,
    pub records: &'a Records,
    pub reads: &'a Reads,
    /// The labels in a recent listing. It may be stale, so it only prompts a closer look.
    pub listed: Option<&'a BTreeSet<Label>>,
    /// Whether to compare settings even if nothing says that they changed.
    pub reread: bool,
}

/// An application's records, as they were read.
#[derive(Clone, Debug, Default)]
pub struct Records {
    pub envs: BTreeMap<EnvName, Stored<EnvRecord>>,
    pub entries: BTreeMap<EnvName, Stored<EntryRecord>>,
    pub counters: AppCounters,
    /// The names whose records could not be read, and so only look blank.
    pub unread: BTreeSet<EnvName>,
}

impl Records {
    pub fn env(&self, name: &EnvName) -> Stored<EnvRecord> {
        self.envs.get(name).cloned().unwrap_or_default()
    }

    pub fn entry(&self, name: &EnvName) -> Stored<EntryRecord> {
        self.entries.get(name).cloned().unwrap_or_default()
    }
}

/// A fact that the planner lacks.
#[derive(Clone, Debug)]
pub enum Need {
    Application,
    Template(TemplateRef),
    Settings(EnvName),
    /// The default values of an environment's options.
    Defaults(EnvName),
    /// An environment's settings, if they can be read without delay.
    Secrets(EnvName),
    Alarms(Vec<String>),
    /// Why an environment's health is as it is.
    Causes(EnvName),
    Events {
        env: EnvName,
        since: Timestamp,
    },
    Validation {
        env: EnvName,
        options: Options,
    },
    /// Every version's record.
    Records,
    Record(Label),
    /// The version as Beanstalk has it.
    Version(Label),
    /// Whether the bucket has a later upload that matches, and that the records read do not tell of.
    Newer(Stamp, Box<Selection>),
    /// Whether a bundle is still there.
    Bundle(Location),
    /// The record of an entry that may have left the manifest.
    Entry(EnvName),
    /// What events have told of who did what.
    Witnesses,
    /// The branch of this name, with one of its versions if an environment runs any.
    Branch(String, Option<PlatformArn>),
    /// The options that a platform version has.
    PlatformOptions(PlatformArn),
    /// The images that a platform version comes with.
    Images(PlatformArn),
    /// The values of a release's settings.
    Values(Digest),
    /// When the application's manifest or any of its templates was last written.
    LastWrite,
    /// An environment that the snapshot does not cover, and its record.
    Other(EnvName),
    /// The answer at this key.
    Answer(String),
    /// The offer of this `STACK/ENTRY`.
    Offer(EnvName),
    /// The record of the copy with this id.
    Import(String),
}

/// A decision, or the fact that it needs first.
pub type Result<T, E = Need> = std::result::Result<T, E>;

/// The facts fetched so far.
#[derive(Debug, Default)]
pub struct Reads {
    pub manifest: Written,
    pub witnesses: Option<Vec<Witness>>,
    /// Whether to find out how current every platform is.
    pub is_survey: bool,
    /// By name, or `None` for one that is not known.
    pub branches: BTreeMap<String, Option<Branch>>,
    pub images: BTreeMap<PlatformArn, Result<Vec<String>, String>>,
    pub platform_options: BTreeMap<PlatformArn, Result<BTreeSet<OptionKey>, String>>,
    pub application: Option<bool>,
    pub templates: BTreeMap<TemplateRef, Result<Revision, FileError>>,
    pub settings: BTreeMap<EnvName, Options>,
    pub defaults: BTreeMap<EnvName, Options>,
    /// The environments whose settings were tried for their secrets, in vain.
    pub unread: BTreeSet<EnvName>,
    pub alarms: BTreeMap<Vec<String>, Alarms>,
    pub causes: BTreeMap<EnvName, Vec<Message>>,
    /// Beanstalk's events since a time, oldest first.
    pub events: BTreeMap<(EnvName, Timestamp), Vec<Event>>,
    pub validation: BTreeMap<EnvName, Vec<Problem>>,
    pub all_records: bool,
    /// Whether some of them are damaged, and so left out.
    pub lacks_records: bool,
    pub records: BTreeMap<Label, VersionRecord>,
    pub versions: BTreeMap<Label, Option<Version>>,
    pub newer: BTreeMap<(Stamp, String), Option<String>>,
    pub bundles: BTreeMap<Location, bool>,
    pub entries: BTreeMap<EnvName, EntryRecord>,
    pub values: BTreeMap<Digest, Result<ReleaseValues, NoValues>>,
    pub last_write: Option<Timestamp>,
    pub others: BTreeMap<EnvName, (Option<Environment>, EnvRecord)>,
    pub answers: BTreeMap<String, AnswerReading>,
    pub offers: BTreeMap<EnvName, OfferRecord>,
    /// The record of each copy, or why it is damaged.
    pub imports: BTreeMap<String, Result<ImportRecord, String>>,
    /// Why templates or settings cannot be read for now. The plan must then do without both.
    pub outage: Option<FileError>,
}

/// What the bucket holds in answer to one request for a check.
#[derive(Clone, Debug)]
pub enum AnswerReading {
    Missing,
    /// The first that is in the documented form.
    Found(CheckAnswer),
    /// Something was written there, and it is no answer.
    Malformed,
    Unread,
}

/// Why a release's values are not at hand.
#[derive(Clone, Debug)]
pub enum NoValues {
    /// Only the functions may read them, and this plan is only shown.
    Secret,
    Lost(String),
}

/// The alarms that exist among some names, or why they could not be read.
pub type Alarms = Result<BTreeMap<String, Alarm>, Wait>;

/// One content of a template.
#[derive(Clone, Debug)]
pub struct Revision {
    pub template: Template,
    /// What a person needs to find this content again.
    pub id: String,
    pub written: Written,
}

impl<'a> PlanInput<'a> {
    pub fn about(&'a self, name: &'a EnvName, entry: Option<&'a Entry>) -> EnvInput<'a> {
        EnvInput { input: self, now: self.now, name, entry, env: self.envs.get(name) }
    }

    pub fn entry(&self, name: &EnvName) -> Option<&'a Entry> {
        self.manifest.ok()??.entries.get(name)
    }

    /// The entry of another stack that a source of promotions names, if it names one.
    pub fn remote(&self, source: &EnvName) -> Option<Remote> {
        self.manifest.ok()??.remote(source)
    }

    /// The environment that serves an entry: its only one, or the live side of its pair.
    pub fn site(&self, name: &EnvName) -> Option<(&'a Environment, &'a EnvRecord)> {
        let entry = self.entry(name)?;
        let env = match (&entry.pair, &entry.cname_prefix) {
            (Some(pair), Some(prefix)) => {
                pair.iter().filter_map(|side| self.envs.get(side)).find(|env| env.holds(prefix))?
            }
            _ => self.envs.get(name).filter(|env| env.is_alive())?,
        };
        let record = &self.records.envs.get(&env.name)?.value;
        (record.identity.id.as_ref() == Some(&env.id)).then_some((env, record))
    }

    /// Whether the entry is a pair whose latest swap, by anyone, is yet to be recorded or proven.
    pub fn is_mid_swap(&self, name: &EnvName, site: &Environment) -> bool {
        let pair = self.records.entry(name).value.pair;
        site.name != *name && (!pair.is_at_rest() || pair.live.as_ref() != Some(&site.name))
    }

    pub fn witnesses(&self) -> Result<&'a [Witness]> {
        self.reads.witnesses.as_deref().ok_or(Need::Witnesses)
    }

    pub fn branch(&self, of: &PlatformArn) -> Result<Option<&'a Branch>> {
        let branch = self.reads.branches.get(of.branch()).map(Option::as_ref);
        branch.ok_or_else(|| Need::Branch(of.branch().into(), Some(of.clone())))
    }

    pub fn branch_named(&self, name: &str) -> Result<Option<&'a Branch>> {
        let branch = self.reads.branches.get(name).map(Option::as_ref);
        branch.ok_or_else(|| Need::Branch(name.into(), None))
    }

    pub fn platform_options(
        &self,
        of: &PlatformArn,
    ) -> Result<&'a Result<BTreeSet<OptionKey>, String>> {
        self.reads.platform_options.get(of).ok_or_else(|| Need::PlatformOptions(of.clone()))
    }

    pub fn images(&self, of: &PlatformArn) -> Result<&'a Result<Vec<String>, String>> {
        self.reads.images.get(of).ok_or_else(|| Need::Images(of.clone()))
    }

    pub fn application_exists(&self) -> Result<bool> {
        self.reads.application.ok_or(Need::Application)
    }

    pub fn template(&self, name: &TemplateRef) -> Result<&'a Result<Revision, FileError>> {
        self.reads.templates.get(name).ok_or_else(|| Need::Template(name.clone()))
    }

    pub fn settings(&self, env: &EnvName) -> Result<&'a Options> {
        self.reads.settings.get(env).ok_or_else(|| Need::Settings(env.clone()))
    }

    pub fn defaults(&self, env: &EnvName) -> Result<&'a Options> {
        self.reads.defaults.get(env).ok_or_else(|| Need::Defaults(env.clone()))
    }

    pub fn alarms(&self, names: &[String]) -> Result<&'a Alarms> {
        self.reads.alarms.get(names).ok_or_else(|| Need::Alarms(names.into()))
    }

    pub fn causes(&self, env: &EnvName) -> Result<&'a [Message]> {
        self.reads.causes.get(env).map(Vec::as_slice).ok_or_else(|| Need::Causes(env.clone()))
    }

    pub fn events(&self, env: &EnvName, since: Timestamp) -> Result<&'a [Event]> {
        let events = self.reads.events.get(&(env.clone(), since));
        events.map(Vec::as_slice).ok_or_else(|| Need::Events { env: env.clone(), since })
    }

    pub fn validation(&self, env: &EnvName, options: Options) -> Result<&'a [Problem]> {
        let problems = self.reads.validation.get(env);
        problems.map(Vec::as_slice).ok_or_else(|| Need::Validation { env: env.clone(), options })
    }

    pub fn all_records(&self) -> Result<&'a BTreeMap<Label, VersionRecord>> {
        self.reads.all_records.then_some(&self.reads.records).ok_or(Need::Records)
    }

    pub fn record(&self, label: &Label) -> Result<&'a VersionRecord> {
        self.reads.records.get(label).ok_or_else(|| Need::Record(label.clone()))
    }

    pub fn version(&self, label: &Label) -> Result<Option<&'a Version>> {
        let version = self.reads.versions.get(label);
        version.map(Option::as_ref).ok_or_else(|| Need::Version(label.clone()))
    }

    /// The key of an upload that is to follow this one.
    pub fn newer_upload(&self, than: &Stamp, glob: &Selection) -> Result<Option<&'a String>> {
        let newer = self.reads.newer.get(&(than.clone(), glob.to_string()));
        newer.map(Option::as_ref).ok_or_else(|| Need::Newer(than.clone(), glob.clone().into()))
    }

    pub fn has_bundle(&self, at: &Location) -> Result<bool> {
        self.reads.bundles.get(at).copied().ok_or_else(|| Need::Bundle(at.clone()))
    }

    pub fn values(&self, id: &Digest) -> Result<&'a Result<ReleaseValues, NoValues>> {
        self.reads.values.get(id).ok_or_else(|| Need::Values(id.clone()))
    }

    pub fn answer(&self, key: &str) -> Result<&'a AnswerReading> {
        self.reads.answers.get(key).ok_or_else(|| Need::Answer(key.into()))
    }

    pub fn offer(&self, source: &EnvName) -> Result<&'a OfferRecord> {
        self.reads.offers.get(source).ok_or_else(|| Need::Offer(source.clone()))
    }

    pub fn import(&self, id: &str) -> Result<&'a Result<ImportRecord, String>> {
        self.reads.imports.get(id).ok_or_else(|| Need::Import(id.into()))
    }

    pub fn last_write(&self) -> Result<Timestamp> {
        self.reads.last_write.ok_or(Need::LastWrite)
    }

    /// Any environment of the application, and its record. One that was not read is not missing.
    pub fn any_env(&self, name: &EnvName) -> Result<(Option<&'a Environment>, &'a EnvRecord)> {
        if let Some((env, record)) = self.envs.get(name).zip(self.records.envs.get(name)) {
            return Ok((Some(env), &record.value));
        }
        let (env, record) = self.reads.others.get(name).ok_or_else(|| Need::Other(name.clone()))?;
        Ok((env.as_ref(), record))
    }

    pub fn former_entry(&self, name: &EnvName) -> Result<&'a EntryRecord> {
        self.reads.entries.get(name).ok_or_else(|| Need::Entry(name.clone()))
    }

    /// A version's place in time, whoever registered it.
    pub fn stamp(&self, label: &Label) -> Result<Option<Stamp>> {
        let record = self.record(label)?;
        Ok(match &record.own {
            Some(own) => Some(own.stamp.clone()),
            // It was old enough to be deleted, and Beanstalk dates it from when it was restored.
            None if record.bundle.is_some() => Some(Stamp::created(Timestamp::UNIX_EPOCH)),
            None => self.version(label)?.map(|version| Stamp::created(version.created)),
        })
    }
}

/// The input as it bears on one environment.
#[derive(Clone, Copy)]
pub struct EnvInput<'a> {
    pub input: &'a PlanInput<'a>,
    pub now: Timestamp,
    pub name: &'a EnvName,
    /// Its entry in the manifest, if it has one.
    pub entry: Option<&'a Entry>,
    /// What Beanstalk lists under its name.
    pub env: Option<&'a Environment>,
}

impl<'a> EnvInput<'a> {
    pub fn living(&self) -> Option<&'a Environment> {
        self.env.filter(|env| env.is_alive())
    }

    /// Whether it holds the CNAME prefix of its entry.
    pub fn is_live(&self) -> bool {
        let prefix = self.entry.and_then(|entry| entry.cname_prefix.as_ref());
        self.env.zip(prefix).is_some_and(|(env, prefix)| env.holds(prefix))
    }

    /// Whether it is the side of a pair that has no users.
    pub fn is_idle(&self) -> bool {
        self.entry.is_some_and(|entry| entry.pair.is_some()) && !self.is_live()
    }

    pub fn platform(&self) -> Option<PlatformArn> {
        self.living()?.platform_arn()
    }

    /// Whether it runs on this platform branch.
    pub fn is_on(&self, branch: &str) -> bool {
        self.platform().is_some_and(|arn| arn.branch() == branch)
    }

    /// The platform of the other side of its pair, if that is of another branch than its own.
    pub fn partner_apart(&self) -> Option<PlatformArn> {
        let own = self.platform()?;
        let sides = self.entry?.pair.iter().flatten();
        let mut platforms = sides.filter_map(|side| self.input.about(side, self.entry).platform());
        platforms.find(|other| !other.shares_branch(&own))
    }

    /// The branch that the users of its pair are on, unless it is this platform version's.
    pub fn users_branch_unless(&self, to: &PlatformArn) -> Option<String> {
        let users = self.partner_apart().filter(|_| self.is_idle()).or(self.platform())?;
        (!users.shares_branch(to)).then(|| users.branch().into())
    }

    /// Whether Beanstalk shows this label on it.
    pub fn shows(&self, label: &Label) -> bool {
        self.env.is_some_and(|env| env.label.as_ref() == Some(label))
    }

    /// The options that it holds, under each name that they have, and its description.
    pub fn held(&self) -> Result<Options> {
        let mut held = self.input.settings(self.name)?.clone();
        let aliases = held.iter().filter_map(|(key, it)| Some((options::alias(key)?, it.clone())));
        held.extend(Vec::from_iter(aliases));
        held.extend(self.env.map(|env| (OptionKey::description(), env.description.clone())));
        Ok(held)
    }

    /// As `held`, for what must go on even if they cannot be read.
    pub fn held_if_known(&self) -> Result<Option<Options>> {
        self.input.reads.outage.is_none().then(|| self.held()).transpose()
    }
}
