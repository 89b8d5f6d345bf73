//! Updates that Beanstalk refuses, or accepts and then gets wrong. A reason names options, never values.

use super::{
    canonical, hidden, lookup::rule_of, rule::Change, scope::ENVIRONMENT, table::DATABASE,
};
use crate::model::{Layer, OptionKey, Options, VARIABLES, Value};

const MAX_VARIABLE_BYTES: usize = 4096;

/// A reason not to send `changes` to an environment that holds `held`.
pub fn refuse(changes: &Layer, held: &Options) -> Option<String> {
    oversized_variables(changes, held).or_else(|| crowded_decoupling(changes, held))
}

/// A reason not to decouple the database: it would go under another policy than the one desired.
pub fn stale_policy(changes: &Layer, held: &Options, desired: &Options) -> Option<String> {
    let policy = OptionKey::new(DATABASE, None, "DBDeletionPolicy");
    let of = |options: &Options| options.get(&policy).map(|value| canonical(&policy, value));
    (decouples(changes, held) && of(desired).is_some() && of(desired) != of(held)).then(|| {
        format!(
            "this update would decouple the database while the environment holds another {policy} \
             than the desired one, which could delete the data; apply the policy first"
        )
    })
}

/// Whether an environment that holds `held` cannot take this value, or lose the option.
pub fn fixed(key: &OptionKey, to: Option<&Value>, held: &Options) -> bool {
    let kind = held.get(&OptionKey::new(ENVIRONMENT, None, "EnvironmentType"));
    let is_single = kind.is_some_and(|kind| kind.expose() == "SingleInstance");
    let number = |value: Option<&Value>| value?.expose().trim().parse::<u64>().ok();
    match rule_of(key).change {
        // A single instance may yet choose its kind of load balancer.
        Change::AtLaunch => !(is_single && key.name.contains("LoadBalancer")),
        Change::WithDatabase => has_database(held),
        Change::Upwards => has_database(held) && number(to) < number(held.get(key)),
        Change::AnyTime | Change::WithPlatform | Change::WithinVpc => false,
    }
}

/// Whether this part of some changes can be put back. Going back on a database could lose its data.
pub fn is_reversible(key: &OptionKey, changes: &Layer, held: &Options) -> bool {
    let is_for_good =
        matches!(rule_of(key).change, Change::AtLaunch | Change::Upwards | Change::WithDatabase);
    let is_of_database = key.namespace == DATABASE || key.name == "DBSubnets";
    !(is_for_good
        || hidden(key, held.get(key))
        || (is_of_database && changes.contains_key(&coupled())))
}

/// Whether a database is coupled. One from before `HasCoupledDatabase` shows by its other options.
pub fn has_database(held: &Options) -> bool {
    held.get(&coupled()).map_or_else(|| held.keys().any(|key| key.namespace == DATABASE), is_true)
}

fn coupled() -> OptionKey {
    OptionKey::new(DATABASE, None, "HasCoupledDatabase")
}

fn is_true(value: &Value) -> bool {
    value.expose().trim().eq_ignore_ascii_case("true")
}

/// Whether the changes decouple a database. Removing the option does, since its default is false.
fn decouples(changes: &Layer, held: &Options) -> bool {
    has_database(held)
        && changes.get(&coupled()).is_some_and(|to| !to.as_ref().is_some_and(is_true))
}

fn oversized_variables(changes: &Layer, held: &Options) -> Option<String> {
    let set = changes.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
    // What Beanstalk already holds must not block other changes, nor removals.
    set.clone().find(|(key, _)| key.namespace == VARIABLES)?;
    let sizes = (held.iter().filter(|(key, _)| !changes.contains_key(key)).chain(set))
        .filter(|(key, _)| key.namespace == VARIABLES)
        .map(|(key, value)| (key.name.len() + "=".len() + value.expose().len(), &key.name));
    // The limit is CloudFormation's, on one parameter in which commas part the variables.
    let total = sizes.clone().map(|(size, _)| size + ",".len()).sum::<usize>() - ",".len();
    let (_, largest) = sizes.max().filter(|_| total > MAX_VARIABLE_BYTES)?;
    Some(format!(
        "the environment variables would take {total} bytes as `key=value,key=value`, and Beanstalk \
         allows {MAX_VARIABLE_BYTES}; shorten or remove some (the largest is {largest:?}), or move \
         them to Secrets Manager or Parameter Store"
    ))
}

fn crowded_decoupling(changes: &Layer, held: &Options) -> Option<String> {
    let coupled = coupled();
    let others: Vec<_> = changes
        .keys()
        .filter(|key| key.namespace.starts_with("aws:rds:") && **key != coupled)
        .map(|key| format!("{:?}", key.name))
        .collect();
    (decouples(changes, held) && !others.is_empty()).then(|| {
        format!(
            "this update would decouple the database and also change {}; Beanstalk ignores such \
             changes while it decouples, so an old DBDeletionPolicy could delete the data; apply \
             them first, then turn off {coupled} on its own",
            others.join(", ")
        )
    })
}
