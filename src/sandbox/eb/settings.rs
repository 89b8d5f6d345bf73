//! Which options Beanstalk accepts, and how Describe spells them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::catalog::{self, CATALOG, Kind};
use super::options::{
    Configuration, DATABASE, ENVIRONMENT, INSTANCES, LAUNCH, SCHEDULED, variables,
};
use super::params::invalid;
use super::{Environment, OptionKey, Options, Tier, moves};
use crate::{ApiError, Reply, World, clock, yaml};

const UPDATES: &str = "aws:autoscaling:updatepolicy:rollingupdate";

/// Lists the objections to sending `sent`, which gives `merged`, in place of `running`.
pub fn problems(
    world: &World,
    sent: &Options,
    merged: Configuration,
    running: Option<Configuration>,
) -> Vec<Value> {
    let mut problems = Vec::new();
    let mut report = |key: &OptionKey, reason: Option<&str>| {
        let held = || merged.get(&key.namespace, &key.name);
        let value = sent.get(key).map_or_else(held, String::as_str);
        problems.push(problem(key, reason.map(|reason| (value, reason))));
    };
    for (key, value) in sent {
        let Some((namespace, option)) = catalog::find(&key.namespace, &key.name) else {
            report(key, None);
            continue;
        };
        let listener_on_worker = merged.tier == Tier::Worker && key.name == "ListenerEnabled";
        let strict = world.switches.inapplicable_options_refused || listener_on_worker;
        if strict && !merged.applies(namespace, option) {
            report(key, None);
        } else if key.namespace == SCHEDULED && key.resource.is_none() {
            report(key, Some("The scheduled action name cannot be blank."));
        } else if let Some(reason) = option.objection(value) {
            report(key, Some(&reason));
        }
    }
    for namespace in CATALOG.iter() {
        for option in namespace.options.iter().filter(|option| option.fixed) {
            let (place, name) = (namespace.pattern, option.name);
            let changed = |old: Configuration| {
                old.applies(namespace, option) && !merged.is(place, name, old.get(place, name))
            };
            if running.is_some_and(changed) {
                let reason = match name {
                    "DBEngine" => "RDS DB Engine option setting is not allowed to changed",
                    "DBEngineVersion" => {
                        "RDS DB Engine Version option setting is not allowed to changed"
                    }
                    _ => "This option cannot be changed after the environment is created.",
                };
                report(&OptionKey::new(place, name), Some(reason));
            }
        }
    }
    let storage = |of: Configuration| of.get(DATABASE, "DBAllocatedStorage").parse::<i64>().ok();
    let coupled = running.filter(|old| old.is(DATABASE, "HasCoupledDatabase", "true"));
    if coupled.and_then(storage).zip(storage(merged)).is_some_and(|(old, new)| new < old) {
        report(&OptionKey::new(DATABASE, "DBAllocatedStorage"), Some("Storage cannot shrink."));
    }
    let size = |name| merged.get("aws:autoscaling:asg", name).parse::<i64>().ok();
    if size("MinSize").zip(size("MaxSize")).is_some_and(|(min, max)| min > max) {
        let reason = "MinSize must be less than or equal to MaxSize.";
        report(&OptionKey::new("aws:autoscaling:asg", "MinSize"), Some(reason));
    }
    if merged.is(UPDATES, "RollingUpdateType", "Immutable")
        && merged.get("aws:elasticbeanstalk:command", "DeploymentPolicy").starts_with("Rolling")
    {
        let reason = "Immutable updates cannot be combined with rolling deployments.";
        report(&OptionKey::new(UPDATES, "RollingUpdateType"), Some(reason));
    }
    problems
}

/// Writes the objection to an option's value, given with its reason, or else to the option itself.
pub fn problem(key: &OptionKey, bad_value: Option<(&str, &str)>) -> Value {
    let (namespace, name) = (&key.namespace, &key.name);
    let place = format!("(Namespace: '{namespace}', OptionName: '{name}')");
    let message = match bad_value {
        Some((value, reason)) => format!("Invalid option value: '{value}' {place}: {reason}"),
        None => format!("Invalid option specification {place}: Unknown configuration setting."),
    };
    json!({ "Severity": "error", "Namespace": namespace, "OptionName": name, "Message": message })
}

/// Refuses an immutable update that also changes other settings. AWS does not publish its words.
pub fn accept_together(old: Configuration, new: Configuration) -> Reply<()> {
    let keys = old.options.keys().chain(new.options.keys());
    let (instances, others): (Vec<_>, Vec<_>) =
        keys.filter(|key| old.options.get(key) != new.options.get(key)).partition(|key| {
            [LAUNCH, INSTANCES, "aws:ec2:vpc"].contains(&key.namespace.as_str())
                && !key.name.starts_with("ELB")
                && key.name != "DBSubnets"
        });
    if new.is(UPDATES, "RollingUpdateType", "Immutable")
        && !instances.is_empty()
        && !others.is_empty()
    {
        return Err(invalid("An immutable update cannot include resource configuration changes."));
    }
    Ok(())
}

/// Refuses a call with the first of its problems.
pub fn accept(problems: Vec<Value>) -> Reply<()> {
    let Some(problem) = problems.first() else { return Ok(()) };
    let message = yaml::text(&problem["Message"]);
    let message = format!("Configuration validation exception: {message}");
    Err(ApiError::new("ConfigurationValidationException", message))
}

/// Writes `OptionSettings` as Describe returns them, for an environment or for a template.
pub fn described(world: &World, config: Configuration, env: Option<&Environment>) -> Value {
    let aggregate = variables(config.options);
    let row = |(key, value): (OptionKey, Option<&str>)| {
        let (namespace, option) = catalog::find(&key.namespace, &key.name)?;
        if option.kind == Kind::Hidden || !config.applies(namespace, option) {
            return None;
        }
        let mut value = match value {
            _ if option.name == "EnvironmentVariables" => Some(aggregate.as_str()),
            Some("") if option.kind != Kind::Exact => option.default,
            value => value,
        }
        .map(|value| respelt(world, &option.kind, value, config, env));
        value = value.or_else(|| generated(world, &option.kind, env?));
        if let (Some(rewrite), Some(_)) = (&world.eb.script.rewrite, config.options.get(&key)) {
            value = rewrite(&key, value.as_deref().unwrap_or_default());
        }
        Some(key.entry(namespace.resource, value.as_deref()))
    };
    let mut rows = config.rows();
    let stack = env.and_then(|env| env.solution_stack.as_deref());
    let defaults = platform_defaults(stack, env.is_some_and(|env| env.has_old_defaults));
    rows.extend(
        defaults
            .filter(|(key, _)| !config.options.contains_key(key))
            .map(|(key, it)| (key, Some(it))),
    );
    rows.into_iter().filter_map(row).collect()
}

/// Lists the defaults that a platform has beside, or in place of, those of the catalogue.
fn platform_defaults(
    stack: Option<&str>,
    are_old: bool,
) -> impl Iterator<Item = (OptionKey, &'static str)> {
    let own = stack.and_then(moves::own_options).unwrap_or_default().iter().copied();
    let rows = own.chain(are_old.then_some((LAUNCH, "DisableIMDSv1", "false")));
    rows.map(|(namespace, name, default)| (OptionKey::new(namespace, name), default))
}

/// Writes `Options` as DescribeConfigurationOptions returns them. An option that has no default
/// has no `DefaultValue`, and one that the user named is `UserDefined`.
pub fn definitions(config: Configuration, stack: Option<&str>) -> Value {
    let own =
        BTreeMap::from_iter(platform_defaults(stack, stack.is_some_and(moves::has_old_defaults)));
    let row = |key: OptionKey| {
        let (_, option) = catalog::find(&key.namespace, &key.name)?;
        Some(json!({
            "Namespace": key.namespace,
            "Name": key.name,
            "DefaultValue": own.get(&key).copied().or(option.default),
            "UserDefined": option.name == "*" && !own.contains_key(&key),
        }))
    };
    let keys = BTreeSet::from_iter(config.rows().into_keys().chain(own.keys().cloned()));
    keys.into_iter().filter_map(row).collect()
}

/// Names the resource that Beanstalk makes for an environment when the option names none.
fn generated(world: &World, kind: &Kind, env: &Environment) -> Option<String> {
    let World { account, region, .. } = world;
    let id = &env.id;
    match kind {
        Kind::BalancerGroups => Some(format!("sg-1{}", &hex::encode(id)[8..])),
        Kind::Queue => Some(format!(
            "https://sqs.{region}.amazonaws.com/{account}/awseb-{id}-stack-AWSEBWorkerQueue-1"
        )),
        _ => None,
    }
}

fn respelt(
    world: &World,
    kind: &Kind,
    value: &str,
    config: Configuration,
    env: Option<&Environment>,
) -> String {
    let mut list: Vec<&str> = value.split(',').map(str::trim).collect();
    list.retain(|item| !item.is_empty());
    match kind {
        Kind::Boolean => return value.to_lowercase(),
        Kind::Upper => return value.to_uppercase(),
        Kind::Secret => return "****".into(),
        Kind::Spaced => return list.join(", "),
        Kind::Interval => return value.to_lowercase().trim_end_matches('s').into(),
        Kind::Profile => return value.rsplit('/').next().unwrap_or(value).into(),
        Kind::Time => return clock::parse(value).map_or(value.into(), clock::iso_seconds),
        Kind::Json => return value.parse().map_or(value.into(), |v: Value| v.to_string()),
        Kind::Role if !value.starts_with("arn:") => {
            return world.iam_arn(&format!("role/{value}"));
        }
        Kind::Set | Kind::BalancerGroups => list.sort_unstable(),
        Kind::Ssh => {
            list.iter_mut().filter(|item| item.starts_with("sg-")).for_each(|i| *i = "null");
        }
        Kind::Hosts if config.is(ENVIRONMENT, "LoadBalancerIsShared", "true") => {
            list.extend(env.and_then(|env| env.cname.as_deref()));
        }
        Kind::Groups => {
            let in_vpc = !config.get("aws:ec2:vpc", "VPCId").is_empty();
            let by_id = in_vpc || list.iter().any(|group| group.starts_with("sg-"));
            let own = env.map(|env| env.security_group(by_id));
            let groups: BTreeSet<&str> = list.into_iter().chain(own.as_deref()).collect();
            return Vec::from_iter(groups).join(",");
        }
        _ => return value.into(),
    }
    list.join(",")
}
