//! Whether what Beanstalk holds matches the desired value.

use std::collections::BTreeSet;

use super::{
    kind::{Kind, items},
    lookup::rule_of,
    scope::{Context, ENVIRONMENT},
    table::LAUNCH,
};
use crate::model::{OptionKey, VARIABLES, Value};

/// One spelling for values that certainly mean the same.
pub fn canonical(key: &OptionKey, value: &Value) -> Value {
    Value::new(rule_of(key).kind.spell(value.expose()))
}

/// Whether `held` matches the desired value. A [`hidden`] value never does.
///
/// `asked_before` says whether a security group was ever desired. Such a group cannot be the one
/// that Beanstalk adds.
pub fn same(
    key: &OptionKey,
    desired: &Value,
    held: Option<&Value>,
    context: &Context,
    asked_before: &dyn Fn(&str) -> bool,
) -> bool {
    if key.namespace == VARIABLES {
        return held == Some(desired);
    }
    if hidden(key, held) {
        return false;
    }
    let kind = rule_of(key).kind;
    let desired = kind.spell(desired.expose());
    let held = kind.spell(held.map_or("", Value::expose));
    if desired == held {
        return true;
    }
    let generated = |group: &str| group.starts_with("awseb-");
    let added_group = || {
        let has_room = !items(&desired).any(generated);
        lone_extra(&desired, &held).filter(|group| has_room && !asked_before(group))
    };
    match kind {
        Kind::InstanceGroups => {
            !context.says(LAUNCH, "DisableDefaultEC2SecurityGroup", "true")
                && added_group().is_some_and(|group| generated(group) || group.starts_with("sg-"))
        }
        Kind::BalancerGroups => added_group().is_some_and(|group| {
            generated(group) || (desired.is_empty() && group.starts_with("sg-"))
        }),
        Kind::Queue => desired.is_empty() && held.contains("/awseb-e-"),
        Kind::Hosts => {
            let extra = lone_extra(&desired, &held).zip(context.cname);
            context.says(ENVIRONMENT, "LoadBalancerIsShared", "true")
                && extra.is_some_and(|(host, cname)| host.eq_ignore_ascii_case(cname))
        }
        Kind::Iam(resource) => {
            abbreviates(&desired, &held, resource) || abbreviates(&held, &desired, resource)
        }
        _ => false,
    }
}

/// The extra item, when `held` is all of `desired` and exactly one more.
fn lone_extra<'a>(desired: &str, held: &'a str) -> Option<&'a str> {
    let mut extras: BTreeSet<_> = items(held).collect();
    let complete = items(desired).all(|item| extras.remove(item));
    if complete && extras.len() == 1 { extras.pop_first() } else { None }
}

/// Whether `short` is `long` without its ARN prefix, and perhaps without its path.
fn abbreviates(short: &str, long: &str, resource: &str) -> bool {
    let path = match long.splitn(6, ':').collect::<Vec<_>>()[..] {
        ["arn", _, "iam", "", _, rest] => match rest.split_once('/') {
            Some((found, path)) if found == resource => path,
            _ => return false,
        },
        [path] => path.trim_start_matches('/'),
        _ => return false,
    };
    let short = short.trim_start_matches('/');
    !short.is_empty() && (short == path || path.rsplit('/').next() == Some(short))
}

/// The security groups that a value names.
pub fn groups(key: &OptionKey, value: &Value) -> Vec<String> {
    let names_groups = matches!(rule_of(key).kind, Kind::InstanceGroups | Kind::BalancerGroups);
    if names_groups { items(value.expose()).map(Into::into).collect() } else { Vec::new() }
}

/// Whether `held` says nothing about the option's true value.
pub fn hidden(key: &OptionKey, held: Option<&Value>) -> bool {
    let held = held.map_or("", Value::expose);
    let unreported = key.namespace.starts_with("aws:elb:policies:")
        || key.namespace == "aws:elasticbeanstalk:customoption";
    match rule_of(key).kind {
        Kind::Password => held.bytes().all(|byte| byte == b'*'),
        Kind::SshSource => items(held).last() == Some("null"),
        _ => unreported && held.is_empty(),
    }
}
