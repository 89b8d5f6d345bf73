//! What a history asks for, in terms of its own, and the files that say so.

use std::time::{Duration, SystemTime};

use beanpole::sandbox::{Ending, Environment, Health, Sandbox};
use serde_json::{Value, json};

pub const APP: &str = "shop";
pub const VARIABLES: &str = "aws:elasticbeanstalk:application:environment";
/// The variables that the files can set. `OWN` is an entry's own, and `BASE` the lower layer's.
pub const MANAGED: [&str; 4] = ["REVISION", "OWN", "EXTRA", "BASE"];
/// Every pair's CNAME prefix ends with this.
const LIVE: &str = "-live";
/// The name of a pair's entry ends with this once it has been renamed.
pub const RENAMED: &str = "-new";
/// Every setting's value begins with this.
pub const SECRET: &str = "hush-";
/// The value that an environment holds as an override.
pub const KEPT: &str = "hush-kept";
/// The value that someone else gives `REVISION`.
pub const OUTSIDE: &str = "hush-outside";
/// What the name of an upload begins with, if `follow` excludes it.
pub const EXCLUDED: &str = "vpr";
/// Under `windows`, changes may start in the first half of each such stretch of the clock.
pub const CYCLE: Duration = Duration::from_secs(360);
pub const SOAK: Duration = Duration::from_secs(40);
/// The platform branch that every environment begins on, and the one that pairs may move to.
pub const OLD_BRANCH: &str = "Python 3.13 running on 64bit Amazon Linux 2023";
pub const NEW_BRANCH: &str = "Python 3.14 running on 64bit Amazon Linux 2023";
/// The entry of another stack that a history may promote from, and where that stack is.
pub const SOURCE: &str = "shop-stage";
pub const SOURCE_ACCOUNT: &str = "111111111111";
pub const SOURCE_BUCKET: &str = "beanpole-staging";

#[derive(Clone, Debug, PartialEq)]
pub struct Requests {
    pub manifest: File,
    pub entries: Vec<Entry>,
    pub max_parallel: usize,
    pub process: bool,
    /// Every entry's `health.grace`, in seconds.
    pub grace: u32,
    /// Every entry's `rollback` covers settings too.
    pub reverts: bool,
    /// Each entry has an alarm of its own name.
    pub alarms: bool,
    /// A template lies under the shared one, which overrules all its values but `BASE`.
    pub layered: bool,
    pub windows: bool,
    /// Every entry keeps its platform current, and restarts for a rotated secret.
    pub upkeep: bool,
    pub replacement: Replacement,
    pub retention: Option<Retention>,
    pub template: Template,
    /// The places among `entries` of a group's members, in the group's order.
    pub group: Vec<usize>,
    /// Every check's timeout, in seconds.
    pub check_timeout: u64,
    /// The region of the other stack, if there is one, and the soak of the entries that import.
    pub source_region: Option<String>,
    pub import_soak: Duration,
    /// Pairs may be asked to move to another branch.
    pub moves: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum File {
    Valid,
    Broken,
    Missing,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Its first name, by which the checker knows it. The manifest has [`Entry::key`].
    pub name: &'static str,
    pub renamed: bool,
    /// Its environment, or the two of its pair.
    pub sides: Vec<&'static str>,
    pub listed: bool,
    /// It names the template.
    pub bound: bool,
    pub source: Source,
    /// Counts the times that `source` changed or the entry was let go.
    pub rule: u32,
    /// It takes a template change after the first entry.
    pub after: bool,
    pub own: Option<u32>,
    pub watch: u32,
    pub repair: bool,
    /// A promotion needs approval.
    pub manual: bool,
    /// Every change does.
    pub always: bool,
    /// It promotes only what the second entry has proven too.
    pub joint: bool,
    /// When an operator's freeze ends.
    pub thaws: Option<SystemTime>,
    /// It is bound without `takeover`, while it holds a value of its own for `EXTRA`.
    pub overrides: bool,
    pub create: bool,
    pub suspend: bool,
    /// An operator has suspended it by command.
    pub suspended: bool,
    /// The version that an operator holds it on.
    pub hold: Option<String>,
    /// Other versions that the hold may be on, since it moved while the controller may not have looked.
    pub or_hold: Vec<String>,
    /// Its hold came after its suspension, so `resume` ends the hold first.
    pub is_hold_later: bool,
    /// An operator has rolled its settings back, and holds it there.
    pub settings_held: bool,
    /// The settings that its hold names, if it names any.
    pub whole: Option<Whole>,
    /// Its hold comes from a command that named its group.
    pub is_group_hold: bool,
    /// Its last hold comes from a rollback.
    pub is_held_back: bool,
    pub checks: &'static [&'static str],
    pub shares: bool,
    /// Unless it is pinned, it promotes from the other stack.
    pub imports: bool,
    /// The platform branch that the manifest names for it.
    pub branch: Option<&'static str>,
}

/// A hold on settings as well as a version.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Whole {
    pub since: SystemTime,
    /// The release that is to come back. Without one, the settings are those of the files.
    pub release: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    None,
    Follow,
    Pin(String),
    /// From the first entry.
    Promote,
    /// From the other stack.
    Import,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retention {
    pub keep_last: u32,
    pub keep_days: u64,
    pub keep_per_environment: u32,
    pub trash_days: u64,
    pub adopt: bool,
    pub delete_uploads: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Template {
    pub file: File,
    pub saved: bool,
    /// Rises with each edit.
    pub revision: u32,
    pub quality: Quality,
    /// It sets a second variable.
    pub extra: bool,
}

/// What a bundle or a template does to an environment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quality {
    Good,
    Fails,
    Sickens,
    /// It turns Red soon after users reach it, and is Green on an idle side.
    SickensUnderTraffic,
    /// It turns Red when most watches have ended.
    SickensLater,
    /// Its update ends with an error, and its values stay. Only a template does this.
    ErrsAndStays,
    /// It stays Green, and fires the alarm.
    Alarms,
    /// Its deploy runs until someone aborts it.
    Hangs,
}

impl Quality {
    /// Whether its update never ends well.
    pub fn fails(self) -> bool {
        matches!(self, Self::Fails | Self::Hangs)
    }

    /// Whether it can pass a watch and a soak.
    pub fn may_pass(self) -> bool {
        matches!(self, Self::Good | Self::SickensUnderTraffic | Self::SickensLater)
    }

    pub fn ending(self) -> Ending {
        match self {
            Self::Good | Self::Alarms => Ending::Succeeds,
            Self::Fails => Ending::Fails,
            Self::Sickens => Ending::Turns(Health::Red, Duration::ZERO),
            Self::SickensUnderTraffic => Ending::TurnsUnderTraffic(Duration::from_secs(10)),
            Self::SickensLater => Ending::Turns(Health::Red, Duration::from_secs(200)),
            Self::ErrsAndStays => Ending::AppliedWithErrors,
            Self::Hangs => Ending::NeverEnds,
        }
    }
}

pub fn secret(number: u32) -> String {
    format!("{SECRET}{number:04}")
}

/// The number in a value that [`secret`] made.
pub fn number(value: Option<&str>) -> Option<u32> {
    value?.strip_prefix(SECRET)?.parse().ok()
}

/// Whether an environment is the live side of a pair.
pub fn is_live(env: &Environment) -> bool {
    env.cname_prefix().is_some_and(|prefix| prefix.ends_with(LIVE))
}

impl Entry {
    /// Its name in the manifest.
    pub fn key(&self) -> String {
        format!("{}{}", self.name, if self.renamed { RENAMED } else { "" })
    }

    pub fn is_pair(&self) -> bool {
        self.sides.len() == 2
    }

    /// The CNAME prefix of a pair.
    pub fn prefix(&self) -> String {
        format!("{}{LIVE}", self.name)
    }

    pub fn is_held(&self) -> bool {
        self.hold.is_some() || self.settings_held
    }

    pub fn may_be_held_on(&self, label: &str) -> bool {
        self.hold.iter().chain(&self.or_hold).any(|it| it == label)
    }

    pub fn has(&self, env: &str) -> bool {
        self.sides.contains(&env)
    }

    /// Whether its users are on this environment.
    pub fn is_served_by(&self, env: &Environment) -> bool {
        self.has(&env.name) && (!self.is_pair() || is_live(env))
    }

    pub fn environments(&self, sandbox: &Sandbox) -> Vec<Environment> {
        self.sides.iter().filter_map(|side| sandbox.eb().environment(side)).collect()
    }

    /// The environment that its users are on.
    pub fn serving(&self, sandbox: &Sandbox) -> Option<Environment> {
        self.environments(sandbox).into_iter().find(|env| self.is_served_by(env))
    }
}

/// How the environments replace their instances.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Replacement {
    Rolling,
    DowntimeAllowed,
    /// All at once, which no entry allows.
    AllAtOnce,
}

impl Requests {
    pub fn entry_of(&self, env: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.has(env))
    }

    /// Whether the manifest names this entry, or did so before it broke.
    pub fn names(&self, entry: &Entry) -> bool {
        entry.listed && self.manifest != File::Missing
    }

    /// The entry that may change this environment. Under a broken manifest, only for an operator.
    pub fn steering(&self, env: &str) -> Option<&Entry> {
        let entry = self.entry_of(env)?;
        let is_held = entry.is_held();
        let is_active = match self.manifest {
            File::Valid => entry.listed && (!(entry.suspend || entry.suspended) || is_held),
            File::Broken => is_held,
            File::Missing => false,
        };
        is_active.then_some(entry)
    }

    /// The entries that one promotes from.
    pub fn sources(&self, entry: &Entry) -> &[Entry] {
        &self.entries[..1 + usize::from(entry.joint)]
    }

    /// The members of the group that the manifest has. It has none with fewer than two.
    pub fn members(&self) -> Vec<&Entry> {
        let members = self.group.iter().map(|at| &self.entries[*at]);
        let members = Vec::from_iter(members.filter(|entry| self.names(entry)));
        if members.len() > 1 { members } else { Vec::new() }
    }

    pub fn manifest_text(&self) -> String {
        let listed = self.entries.iter().filter(|entry| entry.listed);
        let entries: Value = listed.map(|entry| (entry.key(), self.entry(entry))).collect();
        let mut manifest = json!({
            "environments": entries,
            "max_parallel": self.max_parallel,
            "process": self.process,
        });
        let members = Vec::from_iter(self.members().into_iter().map(Entry::key));
        if !members.is_empty() {
            manifest["groups"] = json!({ "production": members });
        }
        if let Some(region) = &self.source_region {
            let stack =
                json!({ "bucket": SOURCE_BUCKET, "account": SOURCE_ACCOUNT, "region": region });
            manifest["stacks"] = json!({ "staging": stack });
        }
        if self.windows {
            manifest["windows"] =
                json!([{ "allow": "*/6 * * * *", "for": "3m", "zone": "Asia/Tokyo" }]);
        }
        if let Some(rules) = self.retention {
            manifest["retention"] = json!({
                "keep_last": rules.keep_last,
                "keep_days": rules.keep_days,
                "keep_per_environment": rules.keep_per_environment,
                "trash_days": rules.trash_days,
                "adopt": rules.adopt,
                "delete_uploads": rules.delete_uploads,
            });
        }
        damaged(&manifest, self.manifest)
    }

    fn entry(&self, entry: &Entry) -> Value {
        let first = self.entries[0].key();
        let mut keys = json!({
            "takeover": !entry.overrides,
            "drift": if entry.repair { "repair" } else { "report" },
            "health": { "watch": format!("{}s", entry.watch), "grace": format!("{}s", self.grace) },
            "rollback": if self.reverts { json!(true) } else { json!("version") },
            "create": entry.create && entry.bound,
            "suspend": entry.suspend,
        });
        let web = if self.template.saved { "saved:web" } else { "web" };
        if entry.bound && self.layered {
            keys["layers"] = json!(["base", web]);
        } else if entry.bound {
            keys["template"] = json!(web);
        }
        if self.alarms {
            keys["health"]["alarms"] = json!([entry.name]);
        }
        if entry.manual && matches!(entry.source, Source::Promote | Source::Import) {
            keys["approval"] = json!("manual");
        }
        if self.upkeep {
            (keys["platform"], keys["restart_on_rotation"]) = (json!("recommended"), json!(true));
            keys["allow_downtime"] = json!(self.replacement == Replacement::DowntimeAllowed);
        }
        if entry.always {
            keys["approval"] = json!("always");
        }
        match &entry.source {
            Source::None => {}
            Source::Follow => keys["follow"] = json!(["v*", format!("!{EXCLUDED}*")]),
            Source::Pin(label) => keys["version"] = json!(label),
            Source::Promote if entry.joint => {
                keys["promote"] = json!([first, self.entries[1].key()])
            }
            Source::Promote => keys["promote"] = json!(first),
            Source::Import => {
                keys["promote"] = json!(format!("staging/{SOURCE}"));
                keys["soak"] = json!(format!("{}s", self.import_soak.as_secs()));
            }
        }
        if !entry.checks.is_empty() {
            let timeout = format!("{}s", self.check_timeout);
            let check = |name| json!({ "name": name, "timeout": timeout });
            keys["checks"] = entry.checks.iter().map(check).collect();
        }
        if let Some(branch) = entry.branch {
            keys["branch"] = json!(branch);
        }
        if entry.shares {
            keys["share"] = json!(true);
        }
        if entry.after {
            (keys["after"], keys["soak"]) = (json!(first), json!(format!("{}s", SOAK.as_secs())));
        }
        if let Some(own) = entry.own {
            keys["settings"] = json!({ VARIABLES: { "OWN": secret(own) } });
        }
        if entry.is_pair() {
            (keys["pair"], keys["cname_prefix"]) = (json!(entry.sides), json!(entry.prefix()));
        }
        keys
    }
}

impl Template {
    pub fn text(&self) -> String {
        let mut variables = json!({ "REVISION": secret(self.revision) });
        if self.extra {
            variables["EXTRA"] = json!(secret(0));
        }
        let template = json!({
            "AWSConfigurationTemplateVersion": "1.1.0.0",
            "SolutionStack": "64bit Amazon Linux 2023 v4.7.0 running Python 3.13",
            // The second does not apply to a web server.
            "OptionSettings": { VARIABLES: variables, "aws:elasticbeanstalk:sqsd": { "MaxRetries": "3" } },
        });
        damaged(&template, self.file)
    }
}

/// The template that lies under the shared one.
pub fn base_text() -> String {
    json!({ "OptionSettings": { VARIABLES: { "REVISION": secret(0), "BASE": secret(0) } } })
        .to_string()
}

/// A broken file is one that was cut short.
fn damaged(content: &Value, file: File) -> String {
    let mut text = content.to_string();
    text.truncate(text.len() - if file == File::Broken { 3 } else { 0 });
    text
}
