//! The calls that start an operation on an environment.

use std::time::Duration;

use serde_json::{Value, json};

use super::describe::environment_json;
use super::environment::{Change, Work};
use super::options::{self, Configuration};
use super::params::{combination, description, invalid, missing, required, tags, violation};
use super::progress::{self, begin};
use super::settings::{accept, accept_together, problems};
use super::{Environment, Health, Options, Status, Tier, catalog, moves, platforms, templates};
use crate::{Call, Reply, World, partition, yaml};

const REBUILD_WINDOW: Duration = Duration::from_secs(42 * 86_400);

pub fn create(world: &mut World, call: &Call) -> Reply {
    let (application, name) = (world.eb.application(call)?, required(call, "EnvironmentName")?);
    check_host_name("environmentName", name, 40)?;
    if world.eb.live(name).is_some() {
        return Err(invalid(format!("Environment {name} already exists.")));
    }
    let (stack, template_name) = (platforms::requested(call)?, call.param("TemplateName"));
    if template_name.is_some() && call.param("SolutionStackName").is_some() {
        return Err(combination("Specify TemplateName or SolutionStackName, not both."));
    }
    let template = template_name.map(|name| templates::find(world, application, name));
    let template = template.transpose()?.unwrap_or_default();
    let tier = Tier::parse(&call.params["Tier"])?.or(template.tier).unwrap_or_default();
    let unnamed = missing("a SolutionStackName, a PlatformArn or a TemplateName");
    let stack = stack.or(template.solution_stack).ok_or(unnamed);
    let solution_stack = if tier == Tier::Cluster { None } else { Some(stack?) };
    let label = call.param("VersionLabel");
    label.map(|label| world.eb.usable(application, label)).transpose()?;
    let options = options::edited(template.options, &call.params);
    accept(problems(world, &options, Configuration { tier, options: &options }, None))?;
    accept(moves::problems(solution_stack.as_deref(), &options))?;
    let cname = match (tier, call.param("CNAMEPrefix")) {
        (Tier::Worker, None) => None,
        (Tier::Worker, _) => return Err(combination("A worker cannot have a CNAME prefix.")),
        (_, None) => Some(generated_cname(world, name)),
        (_, Some(prefix)) => {
            check_host_name("cNAMEPrefix", prefix, 63)?;
            Some(claim(world, in_zone(world, prefix))?)
        }
    };
    let environment = Environment {
        description: description(call, None)?,
        id: format!("e-{}", world.digits(36, 10)),
        name: name.to_owned(),
        application: application.to_owned(),
        label: label.map(str::to_owned),
        status: Status::Launching,
        health: Health::Grey,
        cname,
        tier,
        has_old_defaults: solution_stack.as_deref().is_some_and(moves::has_old_defaults),
        solution_stack,
        template: template_name.map(str::to_owned),
        options,
        instances: Vec::new(),
        created: world.now,
        updated: world.now,
        operation: None,
        epoch: 0,
        failed_draft: None,
    };
    let mut all_tags = template.tags;
    all_tags.extend(tags(&call.params["Tags"]));
    all_tags.insert("Name".into(), name.into());
    all_tags.insert("elasticbeanstalk:environment-name".into(), name.into());
    all_tags.insert("elasticbeanstalk:environment-id".into(), environment.id.clone());
    world.eb.tags.insert(world.eb_arn("environment", &[application, name]), all_tags);
    let at = world.eb.environments.len();
    world.eb.environments.push(environment);
    begin(world, at, &call.request_id, Work::Launch);
    Ok(environment_json(world, &world.eb.environments[at]))
}

pub fn update(world: &mut World, call: &Call) -> Reply {
    let at = world.eb.ready(world.eb.addressed(call, "")?)?;
    let env = &world.eb.environments[at];
    if Tier::parse(&call.params["Tier"])?.is_some_and(|tier| tier != env.tier) {
        return Err(invalid("Cannot change environment tier"));
    }
    let label = call.param("VersionLabel");
    let (stack, template) = (platforms::requested(call)?, call.param("TemplateName"));
    let lists = ["OptionSettings", "OptionsToRemove"].map(|name| yaml::items(&call.params[name]));
    let configures = template.is_some() || stack.is_some() || lists.iter().any(|l| !l.is_empty());
    let moves_to = stack.as_deref().filter(|_| moves::is_a_move(env, stack.as_deref()));
    moves_to.map(|stack| moves::accept(world, env, call, stack)).transpose()?;
    if label.is_some()
        && configures
        && moves_to.is_none()
        && world.switches.label_with_options_refused
    {
        return Err(combination(
            "You cannot update the application version and make configuration updates at the \
             same time",
        ));
    }
    if label.is_none() && !configures && call.param("Description").is_none() {
        return Err(missing("something to update"));
    }
    label.map(|label| world.eb.usable(&env.application, label)).transpose()?;
    stack.as_ref().map(|stack| platforms::check_usable(world, stack)).transpose()?;
    let options = configures.then(|| reconfigured(world, env, call)).transpose()?;
    accept(match moves_to.zip(options.as_ref()) {
        Some((stack, all)) => moves::problems(Some(stack), all),
        None => moves::problems(env.solution_stack.as_deref(), &options::requested(&call.params)),
    })?;
    let change = Change { label: label.map(str::to_owned), options, solution_stack: stack };
    let description = description(call, env.description.clone())?;
    begin(world, at, &call.request_id, Work::Update(change));
    world.eb.environments[at].description = description;
    let mut reply = environment_json(world, &world.eb.environments[at]);
    if label.is_some() {
        reply["VersionLabel"] = json!(label);
    }
    Ok(reply)
}

/// Returns the options that an update leaves. Loading a template drops all but the fixed ones.
fn reconfigured(world: &World, env: &Environment, call: &Call) -> Reply<Options> {
    let mut sent = options::requested(&call.params);
    let mut base = env.options.clone();
    if let Some(name) = call.param("TemplateName") {
        let loaded = templates::find(world, &env.application, name)?.options;
        base.retain(|key, _| {
            catalog::find(&key.namespace, &key.name).is_some_and(|(_, o)| o.fixed)
        });
        base.extend(loaded.clone());
        sent = loaded.into_iter().chain(sent).collect();
    }
    let options = options::edited(base, &call.params);
    let merged = Configuration { tier: env.tier, options: &options };
    accept(problems(world, &sent, merged, Some(env.configuration())))?;
    accept_together(env.configuration(), merged)?;
    Ok(options)
}

pub fn restart(world: &mut World, call: &Call) -> Reply {
    let at = world.eb.ready(world.eb.addressed(call, "")?)?;
    begin(world, at, &call.request_id, Work::Restart);
    Ok(Value::Null)
}

pub fn abort(world: &mut World, call: &Call) -> Reply {
    let at = world.eb.addressed(call, "")?;
    let Some(Work::Update(change)) = world.eb.environments[at].work().cloned() else {
        return Err(world.eb.wrong_state(at, "pending deployment"));
    };
    begin(world, at, &call.request_id, Work::Abort(change));
    Ok(Value::Null)
}

pub fn terminate(world: &mut World, call: &Call) -> Reply {
    let at = world.eb.addressed(call, "")?;
    if world.eb.environments[at].status != Status::Launching {
        world.eb.ready(at)?;
    }
    begin(world, at, &call.request_id, Work::Terminate);
    Ok(environment_json(world, &world.eb.environments[at]))
}

pub fn rebuild(world: &mut World, call: &Call) -> Reply {
    let at = world.eb.addressed(call, "")?;
    let env = &world.eb.environments[at];
    if env.status != Status::Terminated {
        world.eb.ready(at)?;
    } else if env.updated + REBUILD_WINDOW < world.now {
        return Err(invalid(format!("No Environment found for EnvironmentId = '{}'.", env.id)));
    } else if world.eb.live(&env.name).is_some() {
        return Err(invalid(format!("Environment {} already exists.", env.name)));
    } else if let Some(cname) = &env.cname {
        claim(world, cname.clone())?;
    }
    env.label.as_ref().map(|label| world.eb.usable(&env.application, label)).transpose()?;
    begin(world, at, &call.request_id, Work::Launch);
    Ok(Value::Null)
}

pub fn swap_cnames(world: &mut World, call: &Call) -> Reply {
    let by_id = |role| call.param(&format!("{role}EnvironmentId")).is_some();
    if by_id("Source") != by_id("Destination") {
        return Err(combination("Name both environments by id, or both by name."));
    }
    let source = world.eb.ready(world.eb.addressed(call, "Source")?)?;
    let destination = world.eb.ready(world.eb.addressed(call, "Destination")?)?;
    let has_cname = |at: usize| world.eb.environments[at].cname.is_some();
    if source == destination || !has_cname(source) || !has_cname(destination) {
        return Err(invalid("CNAMEs can be swapped only between two web server environments."));
    }
    progress::begin_swap(world, [source, destination], &call.request_id);
    Ok(Value::Null)
}

pub fn check_dns(world: &World, call: &Call) -> Reply {
    let prefix = required(call, "CNAMEPrefix")?;
    check_host_name("cNAMEPrefix", prefix, 63)?;
    let cname = claim(world, in_zone(world, prefix)).ok();
    Ok(json!({ "Available": cname.is_some(), "FullyQualifiedCNAME": cname }))
}

fn in_zone(world: &World, host: &str) -> String {
    let china = partition(&world.region) == "aws-cn";
    let zone = if china { "eb.amazonaws.com.cn" } else { "elasticbeanstalk.com" };
    format!("{host}.{}.{zone}", world.region)
}

fn generated_cname(world: &mut World, name: &str) -> String {
    let host = if partition(&world.region) == "aws-cn" {
        format!("{name}-{}", world.digits(36, 10))
    } else {
        format!("{name}.eba-{}", world.digits(36, 8))
    };
    in_zone(world, &host)
}

fn claim(world: &World, cname: String) -> Reply<String> {
    let live = world.eb.environments.iter().filter(|env| env.status != Status::Terminated);
    let mut taken = live.filter_map(|env| env.cname.as_deref());
    if cname.starts_with("eba-") || taken.any(|taken| taken.eq_ignore_ascii_case(&cname)) {
        return Err(invalid(format!("DNS name ({cname}) is not available.")));
    }
    Ok(cname)
}

fn check_host_name(field: &str, name: &str, max: usize) -> Reply<()> {
    if !(4..=max).contains(&name.len()) {
        return Err(violation(field, &format!("have length between 4 and {max}")));
    }
    let allowed = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    if !allowed || name.trim_matches('-') != name {
        return Err(invalid(format!(
            "Value {name} at '{field}' failed to satisfy constraint: Member must contain only \
             letters, digits, and the dash character and may not start or end with a dash"
        )));
    }
    Ok(())
}
