//! Looking an option up in the table.

use std::collections::BTreeSet;

use super::rule::{Change, Namespace, Rule, rule};
use super::{Context, kind::Kind, table::TABLE};
use crate::model::OptionKey;

pub(super) fn rule_of(key: &OptionKey) -> Rule {
    let mut rules = rules_beside(key).iter().copied();
    rules.find(|rule| rule.names.contains(&key.name.as_str())).unwrap_or(rule(Kind::Text, &[]))
}

fn namespace_of(key: &OptionKey) -> Option<&'static Namespace> {
    TABLE.iter().find(|namespace| covers(namespace.pattern, &key.namespace))
}

fn covers(pattern: &str, namespace: &str) -> bool {
    pattern.strip_suffix('*').map_or(namespace == pattern, |start| namespace.starts_with(start))
}

fn rules_beside(key: &OptionKey) -> &'static [Rule] {
    namespace_of(key).map_or(&[], |namespace| namespace.rules)
}

/// Why the option must not be sent to this environment. It applies unless the context rules it out.
pub fn left_out(key: &OptionKey, context: &Context) -> Option<&'static str> {
    let wide = namespace_of(key).and_then(|namespace| namespace.scope.excludes(key, context));
    wide.or_else(|| rule_of(key).scope.excludes(key, context))
}

/// Whether the option names subnets or security groups, which belong to one VPC.
pub fn in_vpc(key: &OptionKey) -> bool {
    rule_of(key).change == Change::WithinVpc
}

/// Whether a saved configuration's value belongs to the platform version that it was saved from.
pub fn platform_owned(key: &OptionKey) -> bool {
    rule_of(key).change == Change::WithPlatform
}

/// Whether the option is one that some platform branches have and others lack.
pub fn is_of_branch(key: &OptionKey) -> bool {
    ["aws:elasticbeanstalk:container:*", "aws:elasticbeanstalk:environment:proxy*"]
        .iter()
        .any(|pattern| covers(pattern, &key.namespace))
}

/// Whether a branch has one of those options, given the ones that Beanstalk lists for it. The names of
/// static files are the user's, and every branch that is still offered takes the proxy's.
pub fn is_offered(key: &OptionKey, listed: &BTreeSet<OptionKey>) -> bool {
    match key.namespace.strip_suffix(":staticfiles") {
        Some("aws:elasticbeanstalk:environment:proxy") => true,
        Some(_) => listed.iter().any(|it| it.namespace == key.namespace),
        None => listed.contains(key),
    }
}

/// The namespaces that have no rows in the table. A final `*` stands for anything.
const WITHOUT_RULES: &[&str] = &[
    "aws:cloudformation:template:*",
    "aws:elasticbeanstalk:application:environment",
    "aws:elasticbeanstalk:application:environmentsecrets",
    "aws:elasticbeanstalk:container:*",
    "aws:elasticbeanstalk:customoption",
    "aws:elasticbeanstalk:eks*",
    "aws:elasticbeanstalk:environment:proxy:staticfiles",
];

/// Fails for a namespace that Beanstalk does not have, with any that was probably meant.
pub fn check_namespace(key: &OptionKey) -> Result<(), Option<String>> {
    let all = || TABLE.iter().map(|it| it.pattern).chain(WITHOUT_RULES.iter().copied());
    if all().any(|pattern| covers(pattern, &key.namespace)) {
        return Ok(());
    }
    let distance = |pattern: &&str| strsim::osa_distance(pattern, &key.namespace);
    let nearest = all().min_by_key(distance).filter(|pattern| distance(pattern) <= 4);
    Err(suggest_namespace(key).or(nearest.map(Into::into)))
}

/// The namespace that was meant, when this one is AWS's in another letter case.
pub fn suggest_namespace(key: &OptionKey) -> Option<String> {
    let lower = OptionKey::new(&key.namespace.to_ascii_lowercase(), None, "");
    // The name of a process, a rule or a policy is the user's, and keeps its case.
    let stem = namespace_of(&lower).and_then(|namespace| namespace.pattern.strip_suffix('*'));
    let meant = stem.map_or(lower.namespace, |it| it.to_owned() + &key.namespace[it.len()..]);
    (meant.starts_with("aws:") && meant != key.namespace).then_some(meant)
}

/// The option that was probably meant, when this name is a near miss in a known namespace.
pub fn suggest(key: &OptionKey) -> Option<&'static str> {
    let letters = |name: &str| name.to_lowercase().replace([' ', '_', '-'], "");
    let typed = letters(&key.name);
    let slips = if typed.len() < 8 { 1 } else { 2 };
    let names = rules_beside(key).iter().flat_map(|rule| rule.names.iter().copied());
    let (_, nearest) = names
        .filter(|name| letters(name).len().abs_diff(typed.len()) <= slips)
        .map(|name| (strsim::osa_distance(&typed, &letters(name)), name))
        .filter(|(distance, _)| *distance <= slips)
        .min()?;
    (nearest != key.name).then_some(nearest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_row_is_shadowed_by_another() {
        for namespace in TABLE {
            for rule in namespace.rules {
                for name in rule.names {
                    let key = OptionKey::new(&namespace.pattern.replace('*', "x"), None, name);
                    assert_eq!(namespace_of(&key).unwrap().pattern, namespace.pattern);
                    assert_eq!(rule_of(&key).names, rule.names, "{key}");
                    assert_eq!(suggest(&key), None, "{key}");
                }
            }
        }
    }
}
