//! The two names of a platform version: a solution stack, and an ARN.

use crate::partition;

/// Returns the system, version and language in a solution stack's name.
pub fn parts(stack: &str) -> Option<(&str, &str, &str)> {
    let (rest, language) = stack.split_once(" running ")?;
    let (system, version) = rest.rsplit_once(" v")?;
    system.starts_with("64bit ").then_some((system, version, language))
}

/// Returns the names of a solution stack's branch and of its version.
pub fn split(stack: &str) -> Option<(String, &str)> {
    let (system, version, language) = parts(stack)?;
    Some((format!("{language} running on {system}"), version))
}

pub fn stack_of(arn: &str) -> Option<String> {
    let (branch, version) = arn.split_once(":platform/")?.1.rsplit_once('/')?;
    let (language, system) = branch.split_once(" running on ")?;
    Some(format!("{system} v{version} running {language}"))
}

pub fn arn(region: &str, stack: Option<&str>) -> Option<String> {
    let (system, version, language) = parts(stack?)?;
    let prefix = format!("arn:{}:elasticbeanstalk:{region}:", partition(region));
    Some(format!("{prefix}:platform/{language} running on {system}/{version}"))
}
