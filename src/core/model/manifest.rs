//! What `APP/beanpole.yml` asks for, with every default filled in.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::{
    Check, EnvName, HealthPolicy, Label, Layer, OtherStack, PlatformRule, Remote, TemplateName,
    Window,
};

#[derive(Clone, Debug)]
pub struct Manifest {
    pub max_parallel: usize,
    pub process: bool,
    pub suspend: bool,
    pub entries: BTreeMap<EnvName, Entry>,
    pub retention: Option<Retention>,
    pub groups: BTreeMap<EnvName, Arc<Group>>,
    /// The stacks that it may promote from, by name.
    pub stacks: BTreeMap<String, OtherStack>,
    /// The windows of the entries that have none of their own.
    pub windows: Arc<[Window]>,
}

impl Manifest {
    /// Every template that it names.
    pub fn templates(&self) -> BTreeSet<&TemplateRef> {
        self.entries.values().flat_map(|entry| &entry.templates).collect()
    }

    /// The entry of another stack that a source of promotions names, if it has the form `STACK/ENTRY`.
    pub fn remote(&self, source: &EnvName) -> Option<Remote> {
        let (stack, entry) = source.split_once('/')?;
        Some(Remote { stack: self.stacks.get(stack)?.clone(), entry: EnvName::known(entry) })
    }

    /// Every entry of another stack that it promotes from, by its `STACK/ENTRY`.
    pub fn remotes(&self) -> BTreeMap<&EnvName, Remote> {
        let sources = self.entries.values().flat_map(|entry| entry.source.promoted_from());
        sources.filter_map(|source| Some((source, self.remote(source)?))).collect()
    }
}

/// Entries that take each version one after another, and go back together.
#[derive(Debug)]
pub struct Group {
    pub name: EnvName,
    pub members: Vec<EnvName>,
}

impl Group {
    /// The members that take a version before this one.
    pub fn before(&self, member: &EnvName) -> &[EnvName] {
        self.members.split(|other| other == member).next().unwrap_or_default()
    }

    /// The members that take a version after this one.
    pub fn after(&self, member: &EnvName) -> &[EnvName] {
        self.members.split(|other| other == member).nth(1).unwrap_or_default()
    }
}

/// One environment, or one blue/green pair.
#[derive(Clone, Debug)]
pub struct Entry {
    pub templates: Vec<TemplateRef>,
    pub source: Source,
    /// The entry that goes first. `promote` fills this in where the file does not.
    pub after: Option<EnvName>,
    /// How long an earlier entry must have been healthy on a change.
    pub soak: SignedDuration,
    pub approval: Approval,
    pub takeover: bool,
    pub description: Option<String>,
    pub settings: Layer,
    pub ignore: Vec<Glob>,
    pub drift: DriftPolicy,
    pub health: HealthPolicy,
    pub checks: Vec<Check>,
    /// Whether it publishes its evidence for other stacks.
    pub share: bool,
    pub group: Option<Arc<Group>>,
    pub rollback: RollbackPolicy,
    pub platform: Option<PlatformRule>,
    /// The platform branch of a pair. `platform` is then a version of that branch.
    pub branch: Option<String>,
    /// Whether a platform update may replace all instances at once.
    pub allow_downtime: bool,
    pub restart_on_rotation: bool,
    pub create: bool,
    pub cname_prefix: Option<String>,
    pub suspend: bool,
    pub pair: Option<[EnvName; 2]>,
    /// Its own, or else the manifest's.
    pub windows: Arc<[Window]>,
}

impl Entry {
    /// The names of its environments, given its own.
    pub fn members<'a>(&'a self, name: &'a EnvName) -> &'a [EnvName] {
        self.pair.as_ref().map_or(std::slice::from_ref(name), |pair| pair)
    }
}

/// Where an entry's version comes from.
#[derive(Clone, Debug)]
pub enum Source {
    Unmanaged,
    Follow(Selection),
    Pin(Label),
    /// From one entry at least. One of another stack is named `STACK/ENTRY`.
    Promote(Vec<EnvName>),
}

impl Source {
    /// Whether it takes an upload of this name straight from the bucket.
    pub fn takes(&self, name: &Label) -> bool {
        match self {
            Self::Follow(selection) => selection.matches(name),
            Self::Pin(label) => label == name,
            Self::Promote(_) | Self::Unmanaged => false,
        }
    }

    /// Its text, which two sources share only if they choose the same versions.
    pub fn rule(&self) -> String {
        match self {
            Self::Unmanaged => String::new(),
            Self::Follow(glob) => format!("follow {glob}"),
            Self::Pin(label) => format!("version {label}"),
            Self::Promote(sources) => format!("promote {}", super::list(sources)),
        }
    }

    pub fn promoted_from(&self) -> &[EnvName] {
        match self {
            Self::Promote(sources) => sources,
            _ => &[],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TemplateRef {
    File(TemplateName),
    Saved(TemplateName),
}

impl TemplateRef {
    /// The template that is displayed with this name.
    pub fn known(name: &str) -> Self {
        match name.strip_prefix("saved:") {
            Some(name) => Self::Saved(TemplateName::known(name)),
            None => Self::File(TemplateName::known(name)),
        }
    }
}

impl fmt::Display for TemplateRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(name) => write!(f, "{name}"),
            Self::Saved(name) => write!(f, "saved:{name}"),
        }
    }
}

/// From the loosest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Approval {
    Auto,
    /// For promotions.
    Manual,
    /// For every change.
    Always,
}

/// What is taken back when it fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RollbackPolicy {
    All,
    Version,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DriftPolicy {
    Report,
    Repair,
    Ignore,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Health {
    Green,
    Yellow,
    Red,
    Grey,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Retention {
    pub keep_last: usize,
    pub keep_days: u32,
    pub keep_per_environment: usize,
    pub keep_terminated_days: u32,
    pub keep: Vec<Glob>,
    pub trash_days: u32,
    pub adopt: bool,
    pub delete_uploads: bool,
}

/// The most good versions of one environment that the ledger remembers.
pub const MAX_KEEP_PER_ENVIRONMENT: usize = 100;

impl Default for Retention {
    fn default() -> Self {
        Self {
            keep_last: 20,
            keep_days: 14,
            keep_per_environment: 3,
            keep_terminated_days: 42,
            keep: Vec::new(),
            trash_days: 7,
            adopt: false,
            delete_uploads: false,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Glob(globset::GlobMatcher);

impl Glob {
    pub fn new(pattern: &str) -> Result<Self, globset::Error> {
        Ok(Self(globset::Glob::new(pattern)?.compile_matcher()))
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.glob().glob())
    }
}

impl PartialEq for Glob {
    fn eq(&self, other: &Self) -> bool {
        self.0.glob() == other.0.glob()
    }
}

/// The labels that match one of some globs and none of some others.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// With none, every label is included.
    pub included: Vec<Glob>,
    pub excluded: Vec<Glob>,
}

impl Selection {
    pub fn matches(&self, label: &str) -> bool {
        let any = |globs: &[Glob]| globs.iter().any(|glob| glob.matches(label));
        (self.included.is_empty() || any(&self.included)) && !any(&self.excluded)
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let excluded = self.excluded.iter().map(|glob| format!("!{glob}"));
        let all = self.included.iter().map(Glob::to_string).chain(excluded);
        f.write_str(&Vec::from_iter(all).join(", "))
    }
}
