//! What options are called in text for people. JSON keeps their full names.

use super::table::TABLE;
use crate::model::{SCHEDULED_ACTION, VARIABLES, list};

/// The name of each option, with its namespace only where that tells it from another: one of these,
/// or one that Beanstalk has. Each comes as `[resource.]namespace:name`.
pub fn short_names<T: ToString>(options: impl IntoIterator<Item = T>) -> Vec<String> {
    let full = Vec::from_iter(options.into_iter().map(|option| option.to_string()));
    let short = Vec::from_iter(full.iter().map(|name| shorten(name)));
    let clashes =
        |at: usize| (0..full.len()).any(|it| short[it] == short[at] && full[it] != full[at]);
    (0..full.len()).map(|at| if clashes(at) { &full[at] } else { &short[at] }.clone()).collect()
}

/// As `short_names`, for an option that is named alone.
pub fn short_name(option: impl ToString) -> String {
    shorten(&option.to_string())
}

/// The short names, joined for a sentence.
pub fn named<T: ToString>(options: impl IntoIterator<Item = T>) -> String {
    list(short_names(options))
}

fn shorten(full: &str) -> String {
    if let Some(variable) = full.strip_prefix(VARIABLES).and_then(|rest| rest.strip_prefix(':')) {
        return if namespaces_with(variable).next().is_some() { full } else { variable }.into();
    }
    if let Some((action, name)) = full.split_once(&format!(".{SCHEDULED_ACTION}:")) {
        return format!("{action}.{name}");
    }
    match full.rsplit_once(':') {
        Some((namespace, name)) if is_only_in(namespace, name) => name.into(),
        _ => full.into(),
    }
}

/// Whether a name can mean only the option of this namespace. One with a `*` exists many times.
fn is_only_in(namespace: &str, name: &str) -> bool {
    let is_default = |pattern: &str| pattern.replace('*', "default") == namespace;
    namespaces_with(name).all(is_default) && !name.starts_with('/')
}

/// The namespaces that have an option of this name, but for a scheduled action's.
fn namespaces_with(name: &str) -> impl Iterator<Item = &'static str> {
    let with_it = TABLE.iter().filter(move |it| it.rules.iter().any(|it| it.names.contains(&name)));
    with_it.map(|it| it.pattern).filter(|pattern| *pattern != SCHEDULED_ACTION)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_is_named_only_where_it_is_ambiguous() {
        let variable = |name| format!("{VARIABLES}:{name}");
        for (full, short) in [
            (variable("KILL_SWITCH"), "KILL_SWITCH"),
            (variable("Logging:Level"), "Logging:Level"),
            ("aws:autoscaling:asg:MinSize".into(), "MinSize"),
            ("night.aws:autoscaling:scheduledaction:MinSize".into(), "night.MinSize"),
            ("aws:elasticbeanstalk:environment:process:default:Port".into(), "Port"),
            ("environment:Description".into(), "Description"),
        ] {
            assert_eq!(short_name(full), short);
        }
        for full in [
            "aws:elasticbeanstalk:command:Timeout".into(),
            "aws:elbv2:listener:443:Protocol".into(),
            "aws:elasticbeanstalk:environment:process:admin:Port".into(),
            "aws:elasticbeanstalk:environment:proxy:staticfiles:/static".into(),
            variable("MinSize"),
        ] {
            assert_eq!(short_name(&full), full);
        }
        let both = [variable("DB"), format!("{VARIABLES}secrets:DB")];
        assert_eq!(short_names(&both), both);
    }
}
