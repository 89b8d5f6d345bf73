//! What Beanstalk says about environments, which is not always their true state.

use std::time::Duration;

use serde_json::{Value, json};

use super::environment::Work;
use super::params::{page, selects, time};
use super::{Environment, Health, Hidden, Status, Tier, stacks};
use crate::{ApiError, Call, Reply, Shown, World, clock, yaml};

/// A terminated environment is listed for this long when the caller names no earlier time.
const RECENT: Duration = Duration::from_secs(3600);

pub fn environments(world: &World, call: &Call) -> Reply {
    let by_default = world.switches.include_deleted_by_default;
    let deleted = call.param("IncludeDeleted").map_or(by_default, |flag| flag == "true");
    let back_to = time(call, "IncludedDeletedBackTo")?.unwrap_or(world.now - RECENT);
    let listed = world.eb.environments.iter().rev().filter(|env| {
        (env.status != Status::Terminated || deleted && env.updated >= back_to)
            && call.param("ApplicationName").is_none_or(|name| name == env.application)
            && call.param("VersionLabel").is_none_or(|label| Some(label) == shown(world, env))
            && selects(call, "EnvironmentNames", &env.name)
            && selects(call, "EnvironmentIds", &env.id)
            && !world.eb.script.hides(&env.application, Hidden::Environment, &env.name)
    });
    let (page, next) = page(&world.switches, call, listed.collect(), usize::MAX)?;
    let page = Value::from_iter(page.into_iter().map(|env| listed_json(world, env)));
    Ok(json!({ "Environments": page, "NextToken": next }))
}

fn shown<'a>(world: &World, env: &'a Environment) -> Option<&'a str> {
    let new =
        if world.switches.label_while_updating == Shown::New { env.moving_to() } else { None };
    new.or(env.label.as_deref())
}

fn listed_json(world: &World, env: &Environment) -> Value {
    let stale = env.operation.as_ref().filter(|operation| {
        matches!(operation.work, Work::Update(_))
            && world.now < operation.started + world.switches.stale_ready
    });
    let Some(operation) = stale else { return environment_json(world, env) };
    let (health, updated) = operation.before;
    let old =
        Environment { status: Status::Ready, health, updated, operation: None, ..env.clone() };
    environment_json(world, &old)
}

pub fn environment_json(world: &World, env: &Environment) -> Value {
    let (tier, kind) = env.tier.wire();
    let launched = env.tier != Tier::Worker && env.status != Status::Launching;

    json!({
        "EnvironmentName": env.name,
        "EnvironmentId": env.id,
        "EnvironmentArn": world.eb_arn("environment", &[&env.application, &env.name]),
        "ApplicationName": env.application,
        "VersionLabel": shown(world, env),
        "SolutionStackName": env.solution_stack,
        "PlatformArn": stacks::arn(&world.region, env.solution_stack.as_deref()),
        "TemplateName": world.switches.template_name_returned.then_some(&env.template),
        "Description": env.description,
        "EndpointURL": launched.then(|| env.endpoint(&world.region)),
        "CNAME": env.cname,
        "DateCreated": clock::iso_millis(env.created),
        "DateUpdated": clock::iso_millis(env.updated),
        "Status": format!("{:?}", env.status),
        "AbortableOperationInProgress": matches!(env.work(), Some(Work::Update(_))),
        "Health": format!("{:?}", env.health),
        "HealthStatus": is_enhanced(env).then(|| health_status(env)),
        "Tier": { "Name": tier, "Type": kind, "Version": "1.0" },
        "EnvironmentLinks": [],
    })
}

pub fn resources(world: &World, call: &Call) -> Reply {
    let env = &world.eb.environments[world.eb.addressed(call, "")?];
    let named = |kind| json!([{ "Name": format!("awseb-{}-stack-{kind}", env.id) }]);
    let balanced = env.tier == Tier::Web && env.configuration().scales();
    Ok(json!({ "EnvironmentResources": {
        "EnvironmentName": env.name,
        "AutoScalingGroups": named("AWSEBAutoScalingGroup"),
        "Instances": Value::from_iter(env.instances.iter().map(|i| json!({ "Id": i.id }))),
        "LaunchConfigurations": [],
        "LaunchTemplates": [{ "Id": format!("lt-{}", &env.id[2..]) }],
        "LoadBalancers": if balanced { named("AWSEBLoadBalancer") } else { json!([]) },
        "Triggers": [],
        "Queues": [],
    } }))
}

fn monitored<'a>(world: &'a World, call: &Call) -> Reply<&'a Environment> {
    let env = &world.eb.environments[world.eb.addressed(call, "")?];
    if !is_enhanced(env) || env.status == Status::Terminated {
        let message = format!("{} is not supported.", call.operation);
        return Err(ApiError::new("InvalidRequestException", message));
    }
    Ok(env)
}

pub fn health(world: &World, call: &Call) -> Reply {
    let env = monitored(world, call)?;
    Ok(json!({
        "EnvironmentName": env.name,
        "Status": format!("{:?}", env.status),
        "Color": format!("{:?}", env.health),
        "HealthStatus": health_status(env),
        "Causes": match env.health {
            Health::Red => json!(["100.0 % of the requests are failing with HTTP 5xx."]),
            _ => json!([]),
        },
        "RefreshedAt": clock::iso_seconds(world.now),
    }))
}

pub fn instances(world: &World, call: &Call) -> Reply {
    let env = monitored(world, call)?;
    let (page, next) = page(&world.switches, call, env.instances.iter().collect(), usize::MAX)?;
    // Without attribute names the API gives only the instance's id.
    let attributes = yaml::items(&call.params["AttributeNames"]);
    let wanted = |name: &str| attributes.iter().any(|asked| asked == "All" || asked == name);
    let page = page.into_iter().map(|instance| {
        let (label, status) = match env.moving_to() {
            Some(label) if *instance == env.instances[0] => (Some(label), "In Progress"),
            _ => (instance.label.as_deref(), instance.status),
        };
        let id = instance.deployment;
        let deployment = json!({ "VersionLabel": label, "DeploymentId": id, "Status": status });
        json!({
            "InstanceId": instance.id,
            "HealthStatus": wanted("HealthStatus").then(|| health_status(env)),
            "Color": wanted("Color").then(|| format!("{:?}", env.health)),
            "Deployment": wanted("Deployment").then_some(deployment),
        })
    });
    Ok(json!({
        "InstanceHealthList": Value::from_iter(page),
        "RefreshedAt": clock::iso_seconds(world.now),
        "NextToken": next,
    }))
}

fn is_enhanced(env: &Environment) -> bool {
    env.configuration().is("aws:elasticbeanstalk:healthreporting:system", "SystemType", "enhanced")
}

fn health_status(env: &Environment) -> &'static str {
    match (env.health, env.status) {
        (Health::Grey, Status::Launching) => "Pending",
        (Health::Grey, Status::Updating) => "Info",
        (health, _) => health.enhanced(),
    }
}
