//! The calls about saved configurations, which are files in Beanstalk's bucket, and settings.

use serde_json::{Value, json};

use super::environment::Work;
use super::options::{self, Configuration};
use super::params::{checked_name, combination, description, invalid, missing, required, tags};
use super::saved::Template;
use super::settings::{accept, definitions, described, problems};
use super::{Environment, platforms, stacks};
use crate::{Call, Object, Reply, World, clock, s3};

fn file_key(application: &str, name: &str) -> String {
    format!("resources/templates/{application}/{name}")
}

pub fn names(world: &World, application: &str) -> Vec<String> {
    let prefix = file_key(application, "");
    let Some(bucket) = world.store.buckets.get(&world.storage()) else { return Vec::new() };
    let names = bucket.keys.range(prefix.clone()..).map_while(|(k, _)| k.strip_prefix(&prefix));
    names.map(str::to_owned).collect()
}

pub fn find(world: &World, application: &str, name: &str) -> Reply<Template> {
    let key = file_key(application, name);
    let file = world.store.current(&world.storage(), &key).ok_or_else(|| {
        invalid(format!("No Configuration Template named '{application}/{name}' found."))
    })?;
    match world.eb.unwritten.get(&key) {
        Some((sequence, edited)) if *sequence == file.sequence => Ok(edited.clone()),
        _ => Template::read(file).ok_or_else(|| {
            invalid(format!("The configuration template '{application}/{name}' is malformed."))
        }),
    }
}

fn write(world: &mut World, application: &str, name: &str, template: &Template) {
    let text = template.write(stacks::arn(&world.region, template.solution_stack.as_deref()));
    let file = Object::new(&file_key(application, name), text.into());
    s3::write(world, &world.storage(), file, "PutObject");
}

pub fn remove(world: &mut World, application: &str, name: &str) {
    s3::delete(world, &world.storage(), &file_key(application, name), None);
}

pub fn create(world: &mut World, call: &Call) -> Reply {
    let application = world.eb.application(call)?;
    let name = checked_name("templateName", required(call, "TemplateName")?)?;
    if world.store.current(&world.storage(), &file_key(application, name)).is_some() {
        return Err(invalid(format!("Configuration Template {name} already exists.")));
    }
    let source = &call.params["SourceConfiguration"];
    let mut template = if let Some(name) = source["TemplateName"].as_str() {
        find(world, source["ApplicationName"].as_str().unwrap_or(application), name)?
    } else if let Some(at) = source_environment(world, call)? {
        Template { description: None, ..Template::of(&world.eb.environments[at]) }
    } else {
        Template::default()
    };
    let stack = platforms::requested(call)?.or(template.solution_stack);
    template.solution_stack = Some(stack.ok_or_else(|| missing("a platform or a source"))?);
    template.created = Some(world.now);
    let template = edit(world, template, call)?;
    write(world, application, name, &template);
    let arn = world.eb_arn("configurationtemplate", &[application, name]);
    world.eb.tags.insert(arn, tags(&call.params["Tags"]));
    Ok(to_json(world, call, &template, None))
}

fn source_environment(world: &World, call: &Call) -> Reply<Option<usize>> {
    // Not in the API reference, but it is what `eb config save` sends.
    let source = &call.params["TemplateSpecification"]["TemplateSource"];
    let Some(name) = source["EnvironmentName"].as_str() else {
        return call.param("EnvironmentId").map(|_| world.eb.addressed(call, "")).transpose();
    };
    let unknown = || invalid(format!("No Environment found for EnvironmentName = '{name}'."));
    world.eb.live(name).map(Some).ok_or_else(unknown)
}

pub fn update(world: &mut World, call: &Call) -> Reply {
    let (application, name) = (world.eb.application(call)?, required(call, "TemplateName")?);
    let template = edit(world, find(world, application, name)?, call)?;
    let key = file_key(application, name);
    if world.switches.api_edit_rewrites_file {
        write(world, application, name, &template);
    } else if let Some(file) = world.store.current(&world.storage(), &key) {
        world.eb.unwritten.insert(key, (file.sequence, template.clone()));
    }
    Ok(to_json(world, call, &template, None))
}

fn edit(world: &World, mut template: Template, call: &Call) -> Reply<Template> {
    template.description = description(call, template.description)?;
    template.options = options::edited(template.options, &call.params);
    template.updated = Some(world.now);
    accept(problems(world, &options::requested(&call.params), template.configuration(), None))?;
    Ok(template)
}

pub fn delete(world: &mut World, call: &Call) -> Reply {
    remove(world, world.eb.application(call)?, required(call, "TemplateName")?);
    Ok(Value::Null)
}

/// Finds what a call for settings is about: a template, or an environment read as one.
fn subject<'a>(world: &'a World, call: &Call) -> Reply<(Template, Option<&'a Environment>)> {
    let application = world.eb.application(call)?;
    match (call.param("TemplateName"), call.param("EnvironmentName")) {
        (Some(name), None) => Ok((find(world, application, name)?, None)),
        (None, Some(_)) => {
            let env = &world.eb.environments[world.eb.addressed(call, "")?];
            Ok((Template::of(env), Some(env)))
        }
        (None, None) => Err(missing("either TemplateName or EnvironmentName")),
        _ => Err(combination("Specify TemplateName or EnvironmentName, not both.")),
    }
}

pub fn describe_settings(world: &World, call: &Call) -> Reply {
    let (template, env) = subject(world, call)?;
    let mut sets = vec![to_json(world, call, &template, env)];
    let draft = env.and_then(|env| match env.work() {
        Some(Work::Update(change)) => change.options.clone().zip(Some("pending")),
        _ => env.failed_draft.clone().zip(Some("failed")),
    });
    if let Some((options, status)) = draft {
        // The draft comes first, so that a caller cannot get by with taking the first set.
        sets.insert(0, to_json(world, call, &Template { options, ..template }, env));
        sets[0]["DeploymentStatus"] = json!(status);
    }
    Ok(json!({ "ConfigurationSettings": sets }))
}

pub fn describe_options(world: &World, call: &Call) -> Reply {
    let template = match platforms::requested(call)? {
        None => subject(world, call)?.0,
        solution_stack => Template { solution_stack, ..Template::default() },
    };
    Ok(json!({
        "SolutionStackName": template.solution_stack,
        "PlatformArn": stacks::arn(&world.region, template.solution_stack.as_deref()),
        "Options": definitions(template.configuration(), template.solution_stack.as_deref()),
    }))
}

pub fn validate_settings(world: &World, call: &Call) -> Reply {
    let (template, env) = subject(world, call)?;
    let running = env.map(Environment::configuration);
    let sent = options::requested(&call.params);
    let options = template.options.clone().into_iter().chain(sent.clone()).collect();
    // A template's own options are checked too: `eb config put` sends none.
    let checked = if running.is_some() { &sent } else { &options };
    let merged = Configuration { options: &options, ..template.configuration() };
    let mut messages = problems(world, checked, merged, running);
    messages.extend(super::moves::problems(template.solution_stack.as_deref(), checked));
    Ok(json!({ "Messages": messages }))
}

fn to_json(world: &World, call: &Call, template: &Template, env: Option<&Environment>) -> Value {
    json!({
        "ApplicationName": call.param("ApplicationName"),
        "TemplateName": call.param("TemplateName"),
        "EnvironmentName": env.map(|env| &env.name),
        "Description": template.description,
        "DeploymentStatus": env.and(Some("deployed")),
        "SolutionStackName": template.solution_stack,
        "PlatformArn": stacks::arn(&world.region, template.solution_stack.as_deref()),
        "DateCreated": template.created.map(clock::iso_seconds),
        "DateUpdated": template.updated.map(clock::iso_seconds),
        "OptionSettings": described(world, template.configuration(), env),
    })
}
