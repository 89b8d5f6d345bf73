//! Platforms. Any well-formed name or ARN is accepted, since AWS's list changes every month.

use serde_json::{Value, json};

use super::params::{combination, invalid, required};
use crate::sandbox::{Call, Reply, partition, yaml};

pub const STACKS: [&str; 6] = [
    "64bit Amazon Linux 2023 v4.7.0 running Python 3.13",
    "64bit Amazon Linux 2023 v4.7.0 running Docker",
    "64bit Amazon Linux 2023 v6.6.0 running Node.js 22",
    "64bit Amazon Linux 2023 v4.6.0 running Corretto 21",
    "64bit Amazon Linux 2023 v5.7.0 running Tomcat 10 Corretto 21",
    "64bit Windows Server 2022 v2.19.0 running IIS 10.0",
];

pub fn list() -> Value {
    let details =
        STACKS.map(|name| json!({ "SolutionStackName": name, "PermittedFileTypes": ["zip"] }));
    json!({ "SolutionStacks": STACKS, "SolutionStackDetails": details })
}

/// Lists platform branches. Of the filters, only those on the branch's name are applied.
pub fn branches(call: &Call) -> Value {
    let filters = yaml::items(&call.params["Filters"]);
    let wanted = |name: &String| {
        let mut by_name = filters.iter().filter(|filter| filter["Attribute"] == "BranchName");
        by_name.all(|filter| yaml::items(&filter["Values"]).contains(&json!(name)))
    };
    let names = STACKS.into_iter().filter_map(parts);
    let names = names.map(|(system, _, language)| format!("{language} running on {system}"));
    let branches = names.filter(wanted).map(|name| {
        let platform = name.split(' ').next();
        json!({ "BranchName": name, "PlatformName": platform, "LifecycleState": "Supported" })
    });
    json!({ "PlatformBranchSummaryList": Value::from_iter(branches) })
}

/// Returns the system, version and language in a solution stack's name.
fn parts(stack: &str) -> Option<(&str, &str, &str)> {
    let (rest, language) = stack.split_once(" running ")?;
    let (system, version) = rest.rsplit_once(" v")?;
    system.starts_with("64bit ").then_some((system, version, language))
}

pub fn stack_of(arn: &str) -> Option<String> {
    let (branch, version) = arn.split_once(":platform/")?.1.rsplit_once('/')?;
    let (language, system) = branch.split_once(" running on ")?;
    Some(format!("{system} v{version} running {language}"))
}

/// Returns the solution stack that a call names, either way.
pub fn requested(call: &Call) -> Reply<Option<String>> {
    match (call.param("SolutionStackName"), call.param("PlatformArn")) {
        (Some(_), Some(_)) => {
            Err(combination("Specify SolutionStackName or PlatformArn, not both."))
        }
        (Some(name), _) if parts(name).is_some() => Ok(Some(name.to_owned())),
        (Some(name), _) => Err(invalid(format!("No Solution Stack named '{name}' found."))),
        (_, Some(arn)) => match stack_of(arn) {
            None => Err(invalid(format!("No Platform named '{arn}' found."))),
            stack => Ok(stack),
        },
        _ => Ok(None),
    }
}

pub fn arn(region: &str, stack: Option<&str>) -> Option<String> {
    let (system, version, language) = parts(stack?)?;
    let prefix = format!("arn:{}:elasticbeanstalk:{region}:", partition(region));
    Some(format!("{prefix}:platform/{language} running on {system}/{version}"))
}

pub fn describe(call: &Call) -> Reply {
    let arn = required(call, "PlatformArn")?;
    let stack = requested(call)?.unwrap_or_default();
    let (system, version, language) = parts(&stack).unwrap_or_default();
    let branch = format!("{language} running on {system}");
    Ok(json!({ "PlatformDescription": {
            "PlatformArn": arn,
            "PlatformOwner": "AWSElasticBeanstalk",
            "PlatformName": branch,
            "PlatformBranchName": branch,
            "PlatformBranchLifecycleState": "Supported",
            "PlatformLifecycleState": "Recommended",
            "PlatformVersion": version,
            "PlatformStatus": "Ready",
            "SolutionStackName": stack,
        } }))
}
