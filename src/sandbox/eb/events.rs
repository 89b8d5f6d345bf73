//! Beanstalk's event log, its native events on the bus, and CloudTrail's.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::params::{page, time, violation};
use super::{Event, Health, Hidden};
use crate::{ApiError, Call, Reply, World, clock};

const SOURCE: &str = "aws.elasticbeanstalk";
const SEVERITIES: [&str; 6] = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"];
const KEPT: Duration = Duration::from_secs(42 * 86_400);

/// Logs a message of the operation under way.
pub fn info(world: &mut World, at: usize, message: &str) {
    report(world, at, "INFO", message);
}

pub fn error(world: &mut World, at: usize, message: &str) {
    report(world, at, "ERROR", message);
}

fn report(world: &mut World, at: usize, severity: &'static str, message: &str) {
    let operation = world.eb.environments[at].operation.as_ref();
    let request_id = operation.map(|operation| operation.request_id.clone());
    log(world, at, severity, message, request_id.as_deref());
    notify(world, at, severity, message);
}

pub fn log(world: &mut World, at: usize, severity: &'static str, message: &str, id: Option<&str>) {
    let env = &world.eb.environments[at];
    world.eb.events.push(Event {
        time: SystemTime::UNIX_EPOCH + Duration::from_millis(clock::millis(world.now)),
        application: env.application.clone(),
        environment: env.name.clone(),
        environment_id: env.id.clone(),
        request_id: id.map(str::to_owned),
        severity,
        message: message.to_owned(),
    });
}

/// Emits the native event for a message, if it has one.
pub fn notify(world: &mut World, at: usize, severity: &str, message: &str) {
    let status = match message {
        "createEnvironment is starting." => "Environment creation started",
        "createEnvironment completed successfully." => "Environment creation successful",
        "Failed to launch environment." => "Environment creation failed",
        "Environment update is starting." => "Environment update started",
        "Environment update completed successfully." => "Environment update successful",
        "Failed to deploy configuration." => "Environment update failed",
        "Failed to deploy application." if world.switches.failed_deploy_emits_event => {
            "Environment update failed"
        }
        "terminateEnvironment is starting." => "Environment termination started",
        "terminateEnvironment completed successfully." => "Environment termination successful",
        _ => return,
    };
    native(world, at, "Elastic Beanstalk resource status change", status, severity, message);
}

pub fn health_changed(world: &mut World, at: usize, from: Health, to: Health) {
    let severity = if matches!(to, Health::Yellow | Health::Red) { "WARN" } else { "INFO" };
    let (from, to) = (from.enhanced(), to.enhanced());
    let message = format!("Environment health has transitioned from {from} to {to}.");
    log(world, at, severity, &message, None);
    native(world, at, "Health status change", "Environment health changed", severity, &message);
}

fn native(world: &mut World, at: usize, kind: &str, status: &str, severity: &str, message: &str) {
    let env = &world.eb.environments[at];
    let detail = json!({
        "Status": status,
        "EventDate": clock::millis(world.now),
        "ApplicationName": env.application,
        "EnvironmentName": env.name,
        "Message": message,
        "Severity": severity,
    });
    let arn = world.eb_arn("environment", &[&env.application, &env.name]);
    world.emit(SOURCE, kind, json!([arn]), detail);
}

pub fn trail(world: &mut World, call: &Call, user_agent: &str, error: Option<&ApiError>) {
    let user = world.iam_arn(&format!("user/{}", call.caller));
    let mut detail = json!({
        "eventVersion": "1.08",
        "userIdentity": { "type": "IAMUser", "arn": user, "accountId": call.account },
        "eventTime": clock::iso_seconds(world.now),
        "eventSource": "elasticbeanstalk.amazonaws.com",
        "eventName": call.operation,
        "awsRegion": world.region,
        "sourceIPAddress": "127.0.0.1",
        "userAgent": user_agent,
        "requestParameters": lower_camel(&call.params),
        "responseElements": null,
        "requestID": call.request_id,
        "eventID": world.uuid(),
        "readOnly": false,
        "eventType": "AwsApiCall",
        "managementEvent": true,
        "recipientAccountId": call.account,
        "eventCategory": "Management",
    });
    if let Some(error) = error {
        detail["errorCode"] = json!(error.code);
        detail["errorMessage"] = json!(error.message);
    }
    world.emit(SOURCE, "AWS API Call via CloudTrail", json!([]), detail);
}

pub fn describe(world: &World, call: &Call) -> Reply {
    let rank = |severity: &str| SEVERITIES.iter().position(|known| *known == severity);
    let least = rank(call.param("Severity").unwrap_or("TRACE"));
    least.ok_or_else(|| violation("severity", "satisfy enum value set"))?;
    let start = time(call, "StartTime")?.max(Some(world.now - KEPT));
    let end = time(call, "EndTime")?;
    let filters = ["ApplicationName", "EnvironmentName", "EnvironmentId", "RequestId"];
    let filters = filters.map(|name| call.param(name));
    // No event here is about a version or a template.
    let none = call.param("VersionLabel").or(call.param("TemplateName")).is_some();
    let recent = world.eb.events.iter().rev().take_while(|e| !none && Some(e.time) >= start);
    let events = recent.filter(|event| {
        let id = event.request_id.as_deref().unwrap_or_default();
        let fields = [&*event.application, &*event.environment, &*event.environment_id, id];
        filters.iter().zip(fields).all(|(wanted, field)| wanted.is_none_or(|w| w == field))
            && end.is_none_or(|end| event.time < end)
            && rank(event.severity) >= least
            && !world.eb.script.hides(&event.application, Hidden::Environment, &event.environment)
    });
    let (page, next) = page(&world.switches, call, events.collect(), 1000)?;
    let page = page.into_iter().map(|event| {
        json!({
            "EventDate": clock::iso_millis(event.time),
            "Message": event.message,
            "ApplicationName": event.application,
            "EnvironmentName": event.environment,
            "RequestId": event.request_id,
            "Severity": event.severity,
        })
    });
    Ok(json!({ "Events": Value::from_iter(page), "NextToken": next }))
}

fn lower_camel(value: &Value) -> Value {
    let field = |(name, value): (&String, &Value)| {
        let (first, rest) = name.split_at_checked(1).unwrap_or(("", name));
        let value = match value.as_str() {
            Some(flag @ ("true" | "false")) if name != "Value" => json!(flag == "true"),
            _ => lower_camel(value),
        };
        (first.to_lowercase() + rest, value)
    };
    match value {
        Value::Object(map) => map.iter().map(field).collect(),
        Value::Array(list) => list.iter().map(lower_camel).collect(),
        scalar => scalar.clone(),
    }
}
