//! How two environments or releases differ, for `diff`. The types that serialise are released JSON output.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{report::Verb, settings::Digests};
use crate::model::{
    App, AppliedOption, EnvName, Environment, Label, OptionKey, OptionStatus, Options, Outline,
    OutlinedOption, Platform, PlatformArn, Release, ReleaseValues, Salt, VARIABLES, Value,
    options::{self, Context},
};

/// The outline of a release's settings, which is saved with their values.
pub fn outline(salt: &Salt, values: &ReleaseValues) -> Outline {
    let options = values.options.iter().map(|(key, (value, _))| {
        let digest = Digests(salt).of(key, Some(value));
        let value = options::is_harmless(key, value).then(|| value.expose().into());
        (key.clone(), OutlinedOption { digest, value })
    });
    Outline { options: options.collect() }
}

/// One of the two things that are compared.
pub enum Side {
    Live(Box<Live>),
    Recorded(Box<Recorded>),
}

/// An environment as Beanstalk holds it now.
pub struct Live {
    pub env: Environment,
    pub held: Options,
    /// The options that beanpole manages there.
    pub applied: BTreeMap<OptionKey, AppliedOption>,
}

/// One of an entry's releases.
pub struct Recorded {
    pub app: App,
    pub entry: EnvName,
    pub release: Release,
    pub outline: Option<Outline>,
    /// The salt of the outline's digests.
    pub salt: Salt,
}

#[derive(Serialize)]
pub struct Diff {
    pub from: Summary,
    pub to: Summary,
    /// Whether anything that could be compared differs.
    pub differs: bool,
    pub version_differs: bool,
    pub platform_differs: bool,
    /// The options that differ, or `None` if a release's settings are not known.
    pub options: Option<Vec<OptionDiff>>,
    /// What was not compared, and why.
    pub notes: Vec<String>,
}

/// What one side is, and what it runs.
#[derive(Serialize)]
pub struct Summary {
    pub application: App,
    /// The environment that was read, or the entry whose release it is.
    pub environment: EnvName,
    pub release: Option<u32>,
    pub version: Option<Label>,
    pub platform: Option<String>,
    pub platform_branch: Option<String>,
}

#[derive(Serialize)]
pub struct OptionDiff {
    pub option: String,
    /// What would turn the first side into the second.
    pub action: Verb,
    /// Whether a value is withheld.
    pub hidden: bool,
    pub from: Option<String>,
    pub to: Option<String>,
}

/// Why two sides cannot be compared.
#[derive(Debug, thiserror::Error)]
#[error(
    "a release can be compared only within its application, since {0} and {1} each salt their \
     digests differently: compare the two environments, without @N"
)]
pub struct DifferentApplications(App, App);

/// What one side has for an option.
enum Setting {
    Unset,
    Known(Value),
    /// A value of which only a digest is known.
    Secret,
}

/// The options that differ, with what each side has.
type Differences = Vec<(OptionKey, Setting, Setting)>;

/// Compares two sides. An environment's values that may be secrets are given only with `show_values`.
pub fn compare(from: &Side, to: &Side, show_values: bool) -> Result<Diff, DifferentApplications> {
    let mut notes = Vec::from_iter(from.caveats().into_iter().chain(to.caveats()));
    let summaries = [from.summary(), to.summary()];
    let [one, other] = summaries.each_ref().map(|summary| &summary.application);
    if one != other && summaries.iter().any(|summary| summary.release.is_some()) {
        return Err(DifferentApplications(one.clone(), other.clone()));
    }
    let differences = match (from, to) {
        (Side::Live(from), Side::Live(to)) => Some(of_environments(from, to, &mut notes)),
        (Side::Live(from), Side::Recorded(to)) => against_release(from, to, &mut notes),
        (Side::Recorded(from), Side::Live(to)) => against_release(to, from, &mut notes)
            .map(|all| all.into_iter().map(|(key, live, then)| (key, then, live)).collect()),
        (Side::Recorded(from), Side::Recorded(to)) => of_releases(from, to),
    };
    let options = differences.map(|all| {
        Vec::from_iter(all.iter().map(|(key, from, to)| shown(key, [from, to], show_values)))
    });
    if show_values && options.iter().flatten().any(|option| option.hidden) {
        notes.push("a release's values that may be secrets are never shown".into());
    }
    notes.dedup();
    let [from, to] = summaries;
    let version_differs = from.version != to.version;
    let platform_differs = from.platform.is_some()
        && to.platform.is_some()
        && (from.platform != to.platform || from.platform_branch != to.platform_branch);
    let differs = version_differs || platform_differs || options.iter().any(|it| !it.is_empty());
    Ok(Diff { from, to, differs, version_differs, platform_differs, options, notes })
}

/// All the options that differ in meaning, but for what Beanstalk made for each environment.
fn of_environments(from: &Live, to: &Live, notes: &mut Vec<String>) -> Differences {
    let mut differences = Differences::new();
    for key in BTreeSet::from_iter(from.held.keys().chain(to.held.keys())) {
        let [one, other] = [from, to].map(|live| live.own(key));
        let is_masked = |value: &Option<Value>| {
            value.as_ref().is_some_and(|value| options::hidden(key, Some(value)))
        };
        if is_masked(&one) || is_masked(&other) {
            notes.push(unreported(key));
        } else if is_same(key, one.as_ref(), other.as_ref(), &to.context()) {
            continue;
        } else if differ_by_their_own_groups(key, [from, to]) {
            notes.push(format!(
                "{} differs by one id, which is taken for the group that Beanstalk made",
                options::short_name(key)
            ));
        } else {
            differences.push((key.clone(), Setting::of(one), Setting::of(other)));
        }
    }
    differences
}

fn is_same(key: &OptionKey, one: Option<&Value>, other: Option<&Value>, context: &Context) -> bool {
    // No group may pass for a generated one, since those that can be told are already gone.
    let matches = |value, held| options::same(key, value, held, context, &|_| true);
    match (one, other) {
        (Some(value), held) | (held, Some(value)) => matches(value, held),
        (None, None) => true,
    }
}

/// Whether each environment lists the security groups that both have, and at most its own besides.
/// In a VPC that one is listed by an id like any other.
fn differ_by_their_own_groups(key: &OptionKey, sides: [&Live; 2]) -> bool {
    let groups = |live: &Live| live.held.get(key).map(|held| options::groups(key, held));
    let [Some(mut common), Some(theirs)] = sides.map(groups) else { return false };
    common.retain(|group| theirs.contains(group));
    let common = Value::new(common.join(","));
    sides.iter().all(|live| {
        options::may_hide_own_group(key, &live.held[key], &live.context())
            && options::same(key, &common, live.held.get(key), &live.context(), &|_| false)
    })
}

/// The options that beanpole manages in the environment or in the release, and that differ.
fn against_release(live: &Live, then: &Recorded, notes: &mut Vec<String>) -> Option<Differences> {
    let outlined = &then.outline.as_ref()?.options;
    let mut differences = Differences::new();
    for key in BTreeSet::from_iter(live.applied.keys().chain(outlined.keys())) {
        let applied = live.applied.get(key);
        if applied.is_some_and(|applied| matches!(applied.status, OptionStatus::LeftOut(_)))
            || options::left_out(key, &live.context()).is_some()
        {
            continue;
        }
        let held = live.held.get(key);
        let recorded = outlined.get(key);
        if options::hidden(key, held) {
            // What beanpole last sent stands in for a value that Beanstalk does not report.
            match applied.filter(|applied| applied.is_ours()) {
                None => notes.push(unreported(key)),
                Some(sent) if recorded.is_some_and(|it| it.digest == sent.desired) => {}
                Some(_) => differences.push((key.clone(), Setting::Secret, recorded.into())),
            }
            continue;
        }
        let is_same = match recorded {
            Some(recorded) => live.holds(key, recorded, &then.salt),
            None => live.set(key).is_none(),
        };
        if !is_same {
            differences.push((key.clone(), Setting::of(live.set(key).cloned()), recorded.into()));
        }
    }
    Some(differences)
}

fn of_releases(from: &Recorded, to: &Recorded) -> Option<Differences> {
    let from = &from.outline.as_ref()?.options;
    let to = &to.outline.as_ref()?.options;
    let mut differences = Differences::new();
    for key in BTreeSet::from_iter(from.keys().chain(to.keys())) {
        let [one, other] = [from.get(key), to.get(key)];
        if one.map(|it| &it.digest) != other.map(|it| &it.digest) {
            differences.push((key.clone(), one.into(), other.into()));
        }
    }
    Some(differences)
}

/// A difference as it may be shown. As in a plan, one value that may be a secret hides both.
fn shown(key: &OptionKey, settings: [&Setting; 2], show_values: bool) -> OptionDiff {
    let is_harmless = |setting: &&Setting| match setting {
        Setting::Unset => true,
        Setting::Known(value) => options::is_harmless(key, value),
        Setting::Secret => false,
    };
    let may_show = show_values || settings.iter().all(is_harmless);
    let [from, to] = settings.map(|setting| match setting {
        Setting::Known(value) if may_show => Some(value.expose().to_owned()),
        _ => None,
    });
    let action = match settings {
        [Setting::Unset, _] => Verb::Add,
        [_, Setting::Unset] => Verb::Remove,
        _ => Verb::Change,
    };
    let hidden = !may_show || settings.iter().any(|setting| matches!(setting, Setting::Secret));
    OptionDiff { option: key.to_string(), action, hidden, from, to }
}

fn unreported(key: &OptionKey) -> String {
    format!("{} is not compared, since Beanstalk does not report it", options::short_name(key))
}

impl Setting {
    fn of(value: Option<Value>) -> Self {
        value.map_or(Self::Unset, Self::Known)
    }
}

impl From<Option<&OutlinedOption>> for Setting {
    fn from(option: Option<&OutlinedOption>) -> Self {
        match option.map(|option| &option.value) {
            None => Self::Unset,
            Some(None) => Self::Secret,
            Some(Some(value)) => Self::Known(Value::new(value)),
        }
    }
}

impl Live {
    pub fn new(
        env: Environment,
        mut held: Options,
        applied: BTreeMap<OptionKey, AppliedOption>,
    ) -> Self {
        held.insert(OptionKey::description(), env.description.clone());
        Self { env, held, applied }
    }

    fn context(&self) -> Context<'_> {
        Context::of(&self.env, &self.held)
    }

    /// An option's value, if it has one. Only a variable can be set to a blank.
    fn set(&self, key: &OptionKey) -> Option<&Value> {
        self.held.get(key).filter(|value| is_set(key, value))
    }

    /// The part of an option's value that somebody could have chosen for another environment too.
    fn own(&self, key: &OptionKey) -> Option<Value> {
        let [one_type, types] = options::instance_types();
        if options::left_out(key, &self.context()).is_some()
            || (options::is_of_database(key) && !options::has_database(&self.held))
            || (*key == one_type && self.held.contains_key(&types))
        {
            return None;
        }
        let own = options::without_foreign(key, self.set(key)?, None, &self.context());
        own.filter(|own| is_set(key, own))
    }

    /// Whether it holds a release's value of an option.
    fn holds(&self, key: &OptionKey, recorded: &OutlinedOption, salt: &Salt) -> bool {
        let held = self.held.get(key);
        let Some(value) = recorded.value.as_ref().map(Value::new) else {
            let blank = Value::new("");
            let held = if key.namespace == VARIABLES { held } else { held.or(Some(&blank)) };
            return recorded.digest == Digests(salt).of(key, held);
        };
        // A template may name what Beanstalk made for another environment, which is never sent.
        let sent = options::without_foreign(key, &value, held, &self.context());
        sent.is_some_and(|sent| options::same(key, &sent, held, &self.context(), &|_| false))
    }
}

fn is_set(key: &OptionKey, value: &Value) -> bool {
    key.namespace == VARIABLES || !value.expose().trim().is_empty()
}

impl Side {
    fn summary(&self) -> Summary {
        let version = |arn: &PlatformArn| arn.version().to_owned();
        let branch = |arn: &PlatformArn| arn.branch().to_owned();
        match self {
            Self::Live(live) => {
                let arn = live.env.platform_arn();
                let name = live.env.platform.first();
                let name = name.map(|(Platform::Arn(it) | Platform::SolutionStack(it))| it.clone());
                Summary {
                    application: live.env.app.clone(),
                    environment: live.env.name.clone(),
                    release: None,
                    version: live.env.label.clone(),
                    platform: arn.as_ref().map(version).or(name),
                    platform_branch: arn.as_ref().map(branch),
                }
            }
            Self::Recorded(then) => Summary {
                application: then.app.clone(),
                environment: then.entry.clone(),
                release: Some(then.release.number),
                version: then.release.parts.version.clone(),
                platform: then.release.parts.platform.as_ref().map(version),
                platform_branch: then.release.parts.platform.as_ref().map(branch),
            },
        }
    }

    /// What is unknown or unsettled on this side.
    fn caveats(&self) -> Vec<String> {
        let summary = self.summary();
        let name = summary.name();
        let mut caveats = Vec::new();
        match self {
            Self::Live(live) if !live.env.is_ready() => {
                caveats.push(format!("{name} is busy, so what it holds may be changing"));
            }
            Self::Recorded(then) if then.release.parts.settings.is_none() => caveats
                .push(format!("{name} has no settings on record, so options are not compared")),
            Self::Recorded(then) if then.outline.is_none() => caveats.push(format!(
                "the outline of the settings of {name} is missing, so options are not compared"
            )),
            _ => {}
        }
        if summary.platform.is_none() {
            caveats.push(format!("{name} has no platform on record, so that is not compared"));
        }
        caveats
    }
}

impl Summary {
    /// Its name, as `diff` takes it.
    pub fn name(&self) -> String {
        match self.release {
            Some(number) => format!("{}@{number}", self.environment),
            None => self.environment.to_string(),
        }
    }
}
