//! What a history asks for, in terms of its own, and the files that say so.

use std::time::{Duration, SystemTime};

use beanpole::sandbox::{Ending, Health};
use serde_json::{Value, json};

pub const APP: &str = "shop";
pub const VARIABLES: &str = "aws:elasticbeanstalk:application:environment";
pub const PREFIX: &str = "shop-live";
/// Every setting's value begins with this.
pub const SECRET: &str = "hush-";
/// The value that an environment holds as an override.
pub const KEPT: &str = "hush-kept";
/// What the name of an upload begins with, if `follow` excludes it.
pub const EXCLUDED: &str = "vpr";
/// Under `windows`, changes may start in the first half of each such stretch of the clock.
pub const CYCLE: Duration = Duration::from_secs(360);
pub const SOAK: Duration = Duration::from_secs(40);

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
    /// A template lies under the shared one, which overrules its only value.
    pub layered: bool,
    pub windows: bool,
    /// Every entry keeps its platform current, and restarts for a rotated secret.
    pub upkeep: bool,
    pub retention: Option<Retention>,
    pub template: Template,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum File {
    Valid,
    Broken,
    Missing,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub name: &'static str,
    /// Its environment, or the two of its pair.
    pub sides: Vec<&'static str>,
    pub listed: bool,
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
    /// An operator's order, which is in no file.
    pub hold: Option<String>,
    /// An operator has rolled its settings back, and holds it there.
    pub frozen: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    None,
    Follow,
    Pin(String),
    /// From the first entry.
    Promote,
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

    pub fn ending(self) -> Ending {
        match self {
            Self::Good | Self::Alarms => Ending::Succeeds,
            Self::Fails => Ending::Fails,
            Self::Sickens => Ending::Turns(Health::Red, Duration::ZERO),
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

impl Requests {
    /// The entry that may change this environment. Under a broken manifest, only for an operator.
    pub fn steering(&self, env: &str) -> Option<&Entry> {
        let entry = self.entries.iter().find(|entry| entry.sides.contains(&env))?;
        let is_held = entry.hold.is_some() || entry.frozen;
        let is_active = match self.manifest {
            File::Valid => entry.listed && (!entry.suspend || is_held),
            File::Broken => is_held,
            File::Missing => false,
        };
        is_active.then_some(entry)
    }

    /// The entries that one promotes from.
    pub fn sources(&self, entry: &Entry) -> &[Entry] {
        &self.entries[..1 + usize::from(entry.joint)]
    }

    pub fn manifest_text(&self) -> String {
        let listed = self.entries.iter().filter(|entry| entry.listed);
        let entries: Value = listed.map(|entry| (entry.name, self.entry(entry))).collect();
        let mut manifest = json!({
            "environments": entries,
            "max_parallel": self.max_parallel,
            "process": self.process,
        });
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
        let first = self.entries[0].name;
        let mut keys = json!({
            "takeover": !entry.overrides,
            "drift": if entry.repair { "repair" } else { "report" },
            "health": { "watch": format!("{}s", entry.watch), "grace": format!("{}s", self.grace) },
            "rollback": if self.reverts { json!(true) } else { json!("version") },
            "create": entry.create,
            "suspend": entry.suspend,
        });
        let web = if self.template.saved { "saved:web" } else { "web" };
        match self.layered {
            true => keys["layers"] = json!(["base", web]),
            false => keys["template"] = json!(web),
        }
        if self.alarms {
            keys["health"]["alarms"] = json!([entry.name]);
        }
        if entry.manual && entry.source == Source::Promote {
            keys["approval"] = json!("manual");
        }
        if self.upkeep {
            (keys["platform"], keys["restart_on_rotation"]) = (json!("recommended"), json!(true));
        }
        if entry.always {
            keys["approval"] = json!("always");
        }
        match &entry.source {
            Source::None => {}
            Source::Follow => keys["follow"] = json!(["v*", format!("!{EXCLUDED}*")]),
            Source::Pin(label) => keys["version"] = json!(label),
            Source::Promote if entry.joint => {
                keys["promote"] = json!([first, self.entries[1].name])
            }
            Source::Promote => keys["promote"] = json!(first),
        }
        if entry.after {
            (keys["after"], keys["soak"]) = (json!(first), json!(format!("{}s", SOAK.as_secs())));
        }
        if let Some(own) = entry.own {
            keys["settings"] = json!({ VARIABLES: { "OWN": secret(own) } });
        }
        if entry.sides.len() == 2 {
            (keys["pair"], keys["cname_prefix"]) = (json!(entry.sides), json!(PREFIX));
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

/// A broken file is one that was cut short.
fn damaged(content: &Value, file: File) -> String {
    let mut text = content.to_string();
    text.truncate(text.len() - if file == File::Broken { 3 } else { 0 });
    text
}
