//! A template, in the format of Beanstalk's saved configurations.

use std::collections::BTreeMap;

use super::{Field, Fields, Kind, Node, Pair, Result, settings};
use crate::model::{Platform, Template, Tier};

pub(super) const KEYS: &[&str] = &[
    "OptionSettings",
    "option_settings",
    "Platform",
    "SolutionStack",
    "EnvironmentTier",
    "Tags",
    // Saved configurations and env.yaml files hold these. Only `Extensions` has an effect here.
    "AWSConfigurationTemplateVersion",
    "EnvironmentConfigurationMetadata",
    "Extensions",
    "EnvironmentName",
    "EnvironmentLinks",
    "CName",
];
pub(super) const PLATFORM_KEYS: &[&str] = &["PlatformArn"];
pub(super) const TIER_KEYS: &[&str] = &["Name", "Type", "Version"];

pub(super) fn read(root: Node) -> Result<Template> {
    // The AWS CLI's `options.json` is a bare list of options.
    if matches!(&root.kind, Kind::List(items) if !items.is_empty()) {
        let options = settings::read(Field { key: "OptionSettings", node: &root })?;
        return Ok(Template { options, ..Template::default() });
    }
    let fields = Fields::top(&root, "a template", KEYS)?;
    let options = fields.one_of(&["OptionSettings", "option_settings"])?;
    let arn = fields.read("Platform", |it| it.fields(PLATFORM_KEYS)?.read("PlatformArn", name))?;
    let stack = fields.read("SolutionStack", name)?;
    let stack = stack.map(|it| {
        if it.starts_with("arn:") { Platform::Arn(it) } else { Platform::SolutionStack(it) }
    });
    let extensions = fields.get("Extensions").and_then(|it| it.node.pairs()).unwrap_or_default();
    Ok(Template {
        extensions: extensions.iter().map(|pair| pair.key.to_string()).collect(),
        options: options.map(settings::read).transpose()?.unwrap_or_default(),
        platform: arn.flatten().map(Platform::Arn).or(stack),
        tier: fields.read("EnvironmentTier", tier)?,
        tags: fields.read("Tags", tags)?.unwrap_or_default(),
    })
}

fn name(field: Field) -> Result<String> {
    field.parse("text, and not empty", |text| {
        Some(text.trim()).filter(|name| !name.is_empty()).map(Into::into)
    })
}

fn tier(field: Field) -> Result<Tier> {
    let (name, kind) = match field.node.text() {
        Some(_) => (Some(field), None),
        None => {
            let fields = field.fields(TIER_KEYS)?;
            (fields.get("Name"), fields.get("Type"))
        }
    };
    let mut texts = [name, kind].into_iter().flatten().filter_map(|field| field.node.text());
    if texts.any(|text| text.to_ascii_lowercase().contains("cluster")) {
        return Ok(Tier::Cluster);
    }
    name.ok_or_else(|| field.mistake("needs `Name: WebServer` or `Name: Worker`"))?
        .choice(&[("WebServer", Tier::Web), ("Worker", Tier::Worker)])
}

fn tags(field: Field) -> Result<BTreeMap<String, String>> {
    let tag = |pair: &Pair| {
        let value = Field { node: &pair.value, ..field };
        let text = if pair.value.is_null() { "" } else { value.parse("text values", Some)? };
        Ok((pair.key.to_string(), text.into()))
    };
    let pairs = field.node.pairs().ok_or_else(|| field.mistake("must be `Name: value` lines"))?;
    let length = |pair: &Pair| pair.key.len() + pair.value.text().map_or(0, str::len);
    if pairs.iter().map(length).sum::<usize>() > 32 << 10 {
        return Err(field.mistake("must be under 32 KiB in all: Beanstalk takes at most 50"));
    }
    pairs.iter().map(tag).collect()
}
