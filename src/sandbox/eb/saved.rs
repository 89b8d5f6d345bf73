//! A saved configuration, and the file that holds it.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde_json::json;

use super::options::{Configuration, DATABASE};
use super::params::Tags;
use super::{Environment, OptionKey, Options, Tier, stacks};
use crate::{Object, clock, yaml};

#[derive(Clone, Default)]
pub struct Template {
    pub options: Options,
    pub solution_stack: Option<String>,
    pub tier: Option<Tier>,
    pub tags: Tags,
    pub description: Option<String>,
    pub created: Option<SystemTime>,
    pub updated: Option<SystemTime>,
}

impl Template {
    /// Reads an environment's deployed settings as a template.
    pub fn of(env: &Environment) -> Self {
        let Environment { options, solution_stack, description, .. } = env.clone();
        let (tier, created, updated) = (Some(env.tier), Some(env.created), Some(env.updated));
        Self { options, solution_stack, tier, tags: Tags::new(), description, created, updated }
    }

    pub fn read(file: &Object) -> Option<Self> {
        let root = yaml::parse(str::from_utf8(&file.body).ok()?)?;
        root.get("AWSConfigurationTemplateVersion")?;
        let mut options = Options::new();
        for (place, values) in yaml::entries(&root["OptionSettings"]) {
            let (resource, namespace) = match place.split_once(".aws:") {
                Some((resource, _)) => (Some(resource), &place[resource.len() + 1..]),
                None => (None, place.as_str()),
            };
            for (name, value) in yaml::entries(values).filter(|(_, value)| !value.is_null()) {
                options.insert(OptionKey::of(resource, namespace, name), yaml::text(value));
            }
        }
        if root["Extensions"].get("RDS.EBConsoleSnippet").is_some() {
            options.entry(OptionKey::new(DATABASE, "HasCoupledDatabase")).or_insert("true".into());
        }
        let metadata = &root["EnvironmentConfigurationMetadata"];
        let created = yaml::number(&metadata["DateCreated"]).map(std::time::Duration::from_millis);
        let arn = root["Platform"]["PlatformArn"].as_str().or(root["SolutionStack"].as_str());
        let platform = arn.and_then(stacks::stack_of);
        Some(Self {
            options,
            solution_stack: platform.or(root["SolutionStack"].as_str().map(str::to_owned)),
            tier: Tier::parse(&root["EnvironmentTier"]).ok()?,
            tags: yaml::entries(&root["Tags"]).map(|(k, v)| (k.clone(), yaml::text(v))).collect(),
            description: metadata["Description"].as_str().map(str::to_owned),
            created: created.map(|since| SystemTime::UNIX_EPOCH + since).or(Some(file.modified)),
            updated: Some(file.modified),
        })
    }

    pub fn write(&self, platform_arn: Option<String>) -> String {
        let mut lines = vec!["EnvironmentConfigurationMetadata:".to_owned()];
        lines
            .extend(self.description.iter().map(|text| format!("  Description: {}", scalar(text))));
        for (name, time) in [("DateCreated", self.created), ("DateModified", self.updated)] {
            lines.extend(time.map(|time| format!("  {name}: '{}'", clock::millis(time))));
        }
        lines.extend(platform_arn.map(|arn| format!("Platform:\n  PlatformArn: {arn}")));
        let mut places: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (key, value) in &self.options {
            let resource = key.resource.as_ref().map(|name| format!("{name}.")).unwrap_or_default();
            let line = format!("    {}: {}", scalar(&key.name), scalar(value));
            places.entry(resource + &key.namespace).or_default().push(line);
        }
        lines.push(format!("OptionSettings:{}", if places.is_empty() { " {}" } else { "" }));
        lines.extend(
            places.iter().map(|(at, rows)| format!("  {}:\n{}", scalar(at), rows.join("\n"))),
        );
        let (name, kind) = self.tier.unwrap_or_default().wire();
        lines.push(format!("EnvironmentTier:\n  Type: {kind}\n  Name: {name}"));
        lines.push("AWSConfigurationTemplateVersion: 1.1.0.0\n".into());
        lines.join("\n")
    }

    pub fn configuration(&self) -> Configuration<'_> {
        Configuration { tier: self.tier.unwrap_or_default(), options: &self.options }
    }
}

/// Writes a value as in Beanstalk's files: words and booleans bare, numbers quoted.
fn scalar(text: &str) -> String {
    let safe = |c: char| c.is_ascii_alphanumeric() || "-_./:, ".contains(c);
    let reserved = ["null", "yes", "no", "on", "off", "y", "n"].contains(&&*text.to_lowercase());
    if text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.chars().all(safe)
        && !(reserved || text.ends_with([' ', ':']) || text.contains(": "))
    {
        text.to_owned()
    } else if text.chars().any(char::is_control) {
        json!(text).to_string()
    } else {
        format!("'{}'", text.replace('\'', "''"))
    }
}
