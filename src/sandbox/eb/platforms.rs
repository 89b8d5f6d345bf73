//! Platforms. Any well-formed name or ARN is accepted, since AWS's list changes every month.

use serde_json::{Value, json};

use super::branch::Branch;
use super::catalog;
use super::environment::Work;
use super::params::{combination, invalid, required};
use super::stacks::{parts, split, stack_of};
use crate::{Call, Reply, World, partition, yaml};

pub const STACKS: [&str; 7] = [
    "64bit Amazon Linux 2023 v4.7.0 running Python 3.13",
    "64bit Amazon Linux 2023 v4.9.0 running Python 3.14",
    "64bit Amazon Linux 2023 v4.7.0 running Docker",
    "64bit Amazon Linux 2023 v6.6.0 running Node.js 22",
    "64bit Amazon Linux 2023 v4.6.0 running Corretto 21",
    "64bit Amazon Linux 2023 v5.7.0 running Tomcat 10 Corretto 21",
    "64bit Windows Server 2022 v2.19.0 running IIS 10.0",
];

/// The last version of some branches that have retired.
const RETIRED: [&str; 3] = [
    "64bit Amazon Linux 2023 v4.7.0 running Python 3.9",
    "64bit Amazon Linux 2 v3.7.0 running Python 3.8",
    "64bit Amazon Linux 2018.03 v2.10.0 running Python 3.6",
];

pub fn list() -> Value {
    let details =
        STACKS.map(|name| json!({ "SolutionStackName": name, "PermittedFileTypes": ["zip"] }));
    json!({ "SolutionStacks": STACKS, "SolutionStackDetails": details })
}

/// Lists platform branches. Of the filters, only those on the branch's name are applied.
pub fn branches(world: &World, call: &Call) -> Value {
    let filters = yaml::items(&call.params["Filters"]);
    let wanted = |name: &String| {
        let mut by_name = filters.iter().filter(|filter| filter["Attribute"] == "BranchName");
        by_name.all(|filter| yaml::items(&filter["Values"]).contains(&json!(name)))
    };
    let names = STACKS.into_iter().chain(RETIRED).filter_map(parts);
    let names = names.map(|(system, _, language)| format!("{language} running on {system}"));
    let branches = names.filter(wanted).map(|name| {
        let platform = name.split(' ').next();
        let state = branch(world, &name).map(|branch| branch.state.to_lowercase());
        json!({ "BranchName": name, "PlatformName": platform, "LifecycleState": state })
    });
    json!({ "PlatformBranchSummaryList": Value::from_iter(branches) })
}

/// Returns a branch as it has been arranged, or else with the one version that a list above names.
pub fn branch(world: &World, name: &str) -> Option<Branch> {
    let listed = |stacks: &[&'static str], state| {
        let (_, version) =
            stacks.iter().filter_map(|stack| split(stack)).find(|(it, _)| it == name)?;
        Some(Branch { state, ..Branch::with(version) })
    };
    world
        .eb
        .branches
        .get(name)
        .cloned()
        .or(listed(&STACKS, "Supported"))
        .or(listed(&RETIRED, "Retired"))
}

/// Lists the versions of a branch that the account can use. Only a filter on the branch's name is modelled.
pub fn versions(world: &World, call: &Call) -> Reply {
    let [filter] = yaml::items(&call.params["Filters"]) else {
        return Err(invalid("Give one filter.".to_owned()));
    };
    let is_modelled = filter["Type"] == "PlatformBranchName" && filter["Operator"] == "=";
    let name = filter["Values"][0].as_str().filter(|_| is_modelled);
    let name = name.ok_or_else(|| invalid("Filter by PlatformBranchName.".to_owned()))?;
    let Some(branch) = branch(world, name) else { return Ok(json!({ "PlatformSummaryList": [] })) };
    let prefix = format!("arn:{}:elasticbeanstalk:{}:", partition(&world.region), world.region);
    let summaries = branch.versions.iter().filter(|it| branch.offers(it)).map(|version| {
        json!({
            "PlatformArn": format!("{prefix}:platform/{name}/{version}"),
            "PlatformOwner": "AWSElasticBeanstalk",
            "PlatformStatus": "Ready",
            "PlatformVersion": version,
            "PlatformBranchName": name,
            "PlatformLifecycleState": branch.recommends(version).then_some("recommended"),
            "PlatformBranchLifecycleState": branch.state.to_lowercase(),
        })
    });
    Ok(json!({ "PlatformSummaryList": Value::from_iter(summaries) }))
}

/// Refuses a known version that the account cannot use.
pub fn check_usable(world: &World, stack: &str) -> Reply<()> {
    let (name, version) = split(stack).unwrap_or_default();
    let is_barred = |it: &Branch| it.versions.iter().any(|it| it == version) && !it.offers(version);
    if world.eb.branches.get(&name).is_some_and(is_barred) {
        return Err(invalid(format!("No Solution Stack named '{stack}' found.")));
    }
    Ok(())
}

/// Remembers the platform version that an operation gives an environment.
pub fn note_use(world: &mut World, at: usize, work: &Work) {
    let stack = match work {
        Work::Launch => world.eb.environments[at].solution_stack.as_deref(),
        Work::Update(change) => change.solution_stack.as_deref(),
        _ => None,
    };
    let Some((name, version)) = stack.and_then(split) else { return };
    let Some(mut branch) = branch(world, &name) else { return };
    branch.used.push(version.into());
    world.eb.branches.insert(name, branch);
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

pub fn describe(world: &World, call: &Call) -> Reply {
    let arn = required(call, "PlatformArn")?;
    let stack = requested(call)?.unwrap_or_default();
    let (name, version) = split(&stack).unwrap_or_default();
    let branch = branch(world, &name).unwrap_or(Branch::with(version));
    let image =
        catalog::find("aws:autoscaling:launchconfiguration", "ImageId").and_then(|it| it.1.default);
    Ok(json!({ "PlatformDescription": {
            "PlatformArn": arn,
            "PlatformOwner": "AWSElasticBeanstalk",
            "PlatformName": name,
            "PlatformBranchName": name,
            "PlatformBranchLifecycleState": branch.state,
            "PlatformLifecycleState": branch.recommends(version).then_some("Recommended"),
            "CustomAmiList": [{ "VirtualizationType": "pv", "ImageId": "" }, { "VirtualizationType": "hvm", "ImageId": image }],
            "PlatformVersion": version,
            "PlatformStatus": "Ready",
            "SolutionStackName": stack,
        } }))
}
