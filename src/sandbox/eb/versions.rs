//! Application versions.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use serde_json::{Value, json};

use super::params::{
    checked_name, combination, description, invalid, page, required, selects, tags,
};
use super::state::Step;
use super::{Hidden, Status, Version, applications};
use crate::{ApiError, Call, Order, Reply, World, clock, s3, yaml};

const MAX_BUNDLE: usize = 524_288_000;
const DAY: Duration = Duration::from_secs(86_400);

pub fn create(world: &mut World, call: &Call) -> Reply {
    let label = checked_name("versionLabel", required(call, "VersionLabel")?)?;
    let description = description(call, None)?;
    if call.param("AutoCreateApplication") == Some("true") {
        applications::ensure(world, required(call, "ApplicationName")?);
    }
    let application = world.eb.application(call)?;
    if world.eb.version(application, label).is_some() {
        return Err(invalid(format!("Application Version {label} already exists.")));
    }
    let quota = world.switches.version_quota;
    if world.eb.versions.len() >= quota {
        let message = format!(
            "You cannot have more than {quota} Application Versions. Either remove some \
             Application Versions or request a limit increase."
        );
        return Err(ApiError::new("TooManyApplicationVersionsException", message));
    }
    let source = &call.params["SourceBundle"];
    let bundle = source["S3Bucket"].as_str().zip(source["S3Key"].as_str());
    if let Some((bucket, key)) = bundle {
        let object = world.store.current(bucket, key).ok_or_else(|| {
            combination(format!(
                "Unable to download from S3 location (Bucket: {bucket}  Key: {key}). \
                 Reason: Not Found"
            ))
        })?;
        if !(1..=MAX_BUNDLE).contains(&object.body.len()) {
            return Err(invalid(format!(
                "Source bundle is empty or exceeds maximum allowed size: {MAX_BUNDLE}"
            )));
        }
    }
    apply_lifecycle(world, application);
    let process = call.param("Process") == Some("true");
    world.eb.sequence += 1;
    let version = Version {
        application: application.to_owned(),
        label: label.to_owned(),
        description,
        bundle: bundle.map(|(bucket, key)| (bucket.to_owned(), key.to_owned())),
        status: if process { "PROCESSING" } else { "UNPROCESSED" },
        created: world.now,
        updated: world.now,
        sequence: world.eb.sequence,
    };
    let key = (version.application.clone(), version.label.clone());
    if process {
        world.eb.schedule(world.now + world.durations.processing, Step::Process(key.clone()));
    }
    let arn = world.eb_arn("applicationversion", &[application, label]);
    world.eb.tags.insert(arn, tags(&call.params["Tags"]));
    let reply = json!({ "ApplicationVersion": version_json(world, &version) });
    world.eb.versions.insert(key, version);
    Ok(reply)
}

pub fn update(world: &mut World, call: &Call) -> Reply {
    let (application, label) = (world.eb.application(call)?, required(call, "VersionLabel")?);
    let version = world.eb.versions.get_mut(&(application.to_owned(), label.to_owned()));
    let version = version.ok_or_else(|| {
        invalid(format!(
            "Application version with label '{label}' not found in application '{application}'"
        ))
    })?;
    version.description = description(call, version.description.clone())?;
    version.updated = world.now;
    let version = version.clone();
    Ok(json!({ "ApplicationVersion": version_json(world, &version) }))
}

pub fn delete(world: &mut World, call: &Call) -> Reply {
    let (application, label) = (world.eb.application(call)?, required(call, "VersionLabel")?);
    let Some(version) = world.eb.version(application, label) else { return Ok(Value::Null) };
    if version.status == "PROCESSING" {
        let message = format!(
            "Unable to delete application version: {label}. An operation is already in \
             progress, please retry again shortly."
        );
        return Err(ApiError::new("OperationInProgressFailure", message));
    }
    if world.switches.deleting_running_version_refused && in_use(world, version, Duration::ZERO) {
        return Err(invalid(format!(
            "Unable to delete application version {label} because it is being used by an \
             environment."
        )));
    }
    remove_version(world, application, label, call.param("DeleteSourceBundle") == Some("true"));
    Ok(Value::Null)
}

fn remove_version(world: &mut World, application: &str, label: &str, with_bundle: bool) {
    let key = (application.to_owned(), label.to_owned());
    let Some(version) = world.eb.versions.remove(&key) else { return };
    if with_bundle && let Some((bucket, key)) = &version.bundle {
        s3::delete(world, bucket, key, None);
    }
    world.eb.lingering.retain(|(until, _)| *until > world.now);
    world.eb.lingering.push((world.now + world.switches.deleted_version_lingers, version));
}

/// Says whether an environment that is live, or ended less than `grace` ago, uses a version.
fn in_use(world: &World, version: &Version, grace: Duration) -> bool {
    world.eb.environments.iter().any(|env| {
        env.application == version.application
            && [env.label.as_deref(), env.moving_to()].contains(&Some(&version.label))
            && (env.status != Status::Terminated || env.updated + grace > world.now)
    })
}

/// Does Beanstalk's own cleanup, which runs with each new version and does not count it.
fn apply_lifecycle(world: &mut World, application: &str) {
    let rules = world.eb.applications[application].lifecycle["VersionLifecycleConfig"].clone();
    for (_, rule) in yaml::entries(&rules).filter(|(_, rule)| rule["Enabled"] == "true") {
        let mut versions: Vec<&Version> = world.eb.versions_of(application).collect();
        versions.sort_by_key(|version| version.sequence);
        let count = yaml::number(&rule["MaxCount"]).map_or(usize::MAX, |max| max as usize);
        let excess = versions.len().saturating_sub(count);
        let days = yaml::number(&rule["MaxAgeInDays"]);
        let is_old = |version: &Version| {
            let age = clock::between(version.created, world.now);
            days.is_some_and(|days| age.as_secs() / DAY.as_secs() >= days)
        };
        let unused = versions.into_iter().filter(|version| !in_use(world, version, DAY * 70));
        let doomed = unused.enumerate().filter(|(rank, v)| *rank < excess || is_old(v));
        let labels = Vec::from_iter(doomed.take(100).map(|(_, v)| v.label.clone()));
        for label in labels {
            remove_version(world, application, &label, rule["DeleteSourceFromS3"] == "true");
        }
    }
}

pub fn describe(world: &World, call: &Call) -> Reply {
    for label in yaml::items(&call.params["VersionLabels"]) {
        checked_name("versionLabels", &yaml::text(label))?;
    }
    let lingering = world.eb.lingering.iter().filter(|(until, version)| {
        *until > world.now && world.eb.version(&version.application, &version.label).is_none()
    });
    let application = call.param("ApplicationName");
    let mut versions: Vec<&Version> = match application {
        Some(name) => world.eb.versions_of(name).collect(),
        None => world.eb.versions.values().collect(),
    };
    versions.extend(lingering.map(|(_, version)| version));
    versions.retain(|version| {
        application.is_none_or(|name| name == version.application)
            && selects(call, "VersionLabels", &version.label)
            && !world.eb.script.hides(&version.application, Hidden::Version, &version.label)
    });
    versions.sort_by_cached_key(|version| match world.switches.version_order {
        Order::OldestFirst => version.sequence,
        Order::NewestFirst => u64::MAX - version.sequence,
        Order::Shuffled => {
            let mut hasher = DefaultHasher::new();
            (world.seed, version.sequence).hash(&mut hasher);
            hasher.finish()
        }
    });
    let (page, next) = page(&world.switches, call, versions, usize::MAX)?;
    let page = Value::from_iter(page.into_iter().map(|version| version_json(world, version)));
    Ok(json!({ "ApplicationVersions": page, "NextToken": next }))
}

fn version_json(world: &World, version: &Version) -> Value {
    let (application, label) = (&version.application, &version.label);
    let bundle = version.bundle.as_ref();
    json!({
        "ApplicationVersionArn": world.eb_arn("applicationversion", &[application, label]),
        "ApplicationName": application,
        "VersionLabel": label,
        "Description": version.description,
        "SourceBundle": bundle.map(|(bucket, key)| json!({ "S3Bucket": bucket, "S3Key": key })),
        "Status": version.status,
        "DateCreated": clock::iso_millis(version.created),
        "DateUpdated": clock::iso_millis(version.updated),
    })
}
