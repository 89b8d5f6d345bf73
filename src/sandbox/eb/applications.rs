//! Applications, the account's quotas, and tags.

use serde_json::{Value, json};

use super::environment::Work;
use super::params::{checked_name, description, invalid, required, selects, tags};
use super::progress::begin;
use super::state::Application;
use super::{Hidden, Status, templates};
use crate::{ApiError, Call, Reply, World, clock, yaml};

pub fn ensure<'a>(world: &'a mut World, name: &str) -> &'a mut Application {
    world.create_storage();
    let rule =
        |limit: &str, value| json!({ "Enabled": false, limit: value, "DeleteSourceFromS3": false });
    let lifecycle = json!({ "VersionLifecycleConfig": {
        "MaxCountRule": rule("MaxCount", 200),
        "MaxAgeRule": rule("MaxAgeInDays", 180),
    } });
    let new = Application { description: None, created: world.now, lifecycle };
    world.eb.applications.entry(name.to_owned()).or_insert(new)
}

pub fn create(world: &mut World, call: &Call) -> Reply {
    let name = checked_name("applicationName", required(call, "ApplicationName")?)?;
    if world.eb.applications.contains_key(name) {
        return Err(invalid(format!("Application {name} already exists.")));
    }
    let description = description(call, None)?;
    ensure(world, name).description = description;
    world.eb.tags.insert(world.eb_arn("application", &[name]), tags(&call.params["Tags"]));
    update_lifecycle(world, call)?;
    Ok(json!({ "Application": application_json(world, name) }))
}

pub fn update(world: &mut World, call: &Call) -> Reply {
    let name = world.eb.application(call)?;
    let application = ensure(world, name);
    application.description = description(call, application.description.clone())?;
    Ok(json!({ "Application": application_json(world, name) }))
}

pub fn update_lifecycle(world: &mut World, call: &Call) -> Reply {
    let name = world.eb.application(call)?;
    let lifecycle = &mut ensure(world, name).lifecycle;
    let sent = &call.params["ResourceLifecycleConfig"];
    if let Some(role) = sent.get("ServiceRole") {
        lifecycle["ServiceRole"] = role.clone();
    }
    for (name, rule) in yaml::entries(&sent["VersionLifecycleConfig"]) {
        lifecycle["VersionLifecycleConfig"][name] = rule.clone();
    }
    Ok(json!({ "ApplicationName": name, "ResourceLifecycleConfig": lifecycle }))
}

pub fn delete(world: &mut World, call: &Call) -> Reply {
    let name = world.eb.application(call)?;
    let mut environments = world.eb.environments.iter();
    if environments.any(|env| env.application == name && env.status != Status::Terminated) {
        let message = format!("Unable to delete application {name}: it has environments.");
        return Err(invalid(message));
    }
    for template in templates::names(world, name) {
        templates::remove(world, name, &template);
    }
    world.eb.versions.retain(|(application, _), _| application != name);
    world.eb.applications.remove(name);
    Ok(Value::Null)
}

pub fn describe(world: &World, call: &Call) -> Value {
    let names = world.eb.applications.keys().filter(|name| {
        selects(call, "ApplicationNames", name)
            && !world.eb.script.hidden.contains(&Hidden::Application(name.to_string()))
    });
    json!({ "Applications": Value::from_iter(names.map(|name| application_json(world, name))) })
}

fn application_json(world: &World, name: &str) -> Value {
    let application = &world.eb.applications[name];
    json!({
        "ApplicationName": name,
        "ApplicationArn": world.eb_arn("application", &[name]),
        "Description": application.description,
        "DateCreated": clock::iso_millis(application.created),
        "DateUpdated": clock::iso_millis(application.created),
        "Versions": Vec::from_iter(world.eb.versions_of(name).map(|version| &version.label)),
        "ConfigurationTemplates": templates::names(world, name),
        "ResourceLifecycleConfig": application.lifecycle,
    })
}

pub fn quotas(world: &World) -> Value {
    json!({ "ResourceQuotas": {
        "ApplicationQuota": { "Maximum": 75 },
        "ApplicationVersionQuota": { "Maximum": world.switches.version_quota },
        "EnvironmentQuota": { "Maximum": 200 },
        "ConfigurationTemplateQuota": { "Maximum": 2000 },
        "CustomPlatformQuota": { "Maximum": 50 },
    } })
}

pub fn list_tags(world: &World, call: &Call) -> Reply {
    let arn = required(call, "ResourceArn")?;
    let tags = world.eb.tags.get(arn).into_iter().flatten();
    let tags = tags.map(|(key, value)| json!({ "Key": key, "Value": value }));
    Ok(json!({ "ResourceArn": arn, "ResourceTags": Value::from_iter(tags) }))
}

pub fn update_tags(world: &mut World, call: &Call) -> Reply {
    let arn = required(call, "ResourceArn")?;
    if arn.contains(":environment/") {
        let at = world.eb.live(arn.rsplit('/').next().unwrap_or_default());
        let unknown = || ApiError::new("ResourceNotFoundException", "Resource not found.");
        let at = world.eb.ready(at.ok_or_else(unknown)?)?;
        begin(world, at, &call.request_id, Work::Tag);
    }
    let current = world.eb.tags.entry(arn.to_owned()).or_default();
    current.extend(tags(&call.params["TagsToAdd"]));
    current.retain(|key, _| !yaml::items(&call.params["TagsToRemove"]).contains(&json!(key)));
    Ok(Value::Null)
}
