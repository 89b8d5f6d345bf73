//! What one event suggests has changed.

use std::collections::BTreeMap;

use aws_lambda_events::{eventbridge::EventBridgeEvent, s3::S3Entity};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    aws::AGENT,
    model::{App, BundleKey, EnvName, Key, SAVED, form_decode, import_id},
};

const BEANSTALK: &str = "aws.elasticbeanstalk";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hint {
    Upload(BundleKey),
    /// The version of another stack that the ledger has under this id.
    Import(App, String),
    /// Something in our bucket or ledger that may touch any environment of the application.
    Desired(App),
    Environment(App, EnvName),
    /// An environment, from a call that did not say which application it is in.
    Unplaced(EnvName),
    /// The same, from a call that gave only its id. A name can look like one.
    EnvironmentId(String),
    SavedConfiguration(App),
    /// Someone else created the application, or created or deleted a version.
    Versions(App),
    /// The secret or parameter with this ARN got a new value at this time.
    Rotated(String, Timestamp),
    Tick,
    Resync,
    Schedule,
    QuotaReached,
}

/// A message that cannot be read. It does not quote the payload, which may hold a setting's value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the message cannot be read: {0}")]
pub struct Malformed(pub &'static str);

/// The detail of Beanstalk's own events.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct StatusChange {
    application_name: Option<String>,
    environment_name: Option<String>,
}

/// The detail of a call that CloudTrail saw.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ApiCall {
    event_name: String,
    user_agent: Option<String>,
    error_code: Option<String>,
    request_parameters: Option<BTreeMap<String, Value>>,
}

/// The detail of beanpole's own events.
#[derive(Deserialize)]
struct Ours {
    bucket: Option<String>,
    application: Option<String>,
    environment: Option<String>,
    key: Option<String>,
    label: Option<String>,
    sha256: Option<String>,
}

pub fn parse<T: DeserializeOwned>(value: &Value) -> Result<T, Malformed> {
    T::deserialize(value).map_err(|_| Malformed("it lacks a field that its sender always gives"))
}

/// The hints in an EventBridge event, or in one of our tasks.
pub fn from_event(payload: &Value, bucket: &str) -> Result<Vec<Hint>, Malformed> {
    let event = match (payload["task"].as_str(), parse::<EventBridgeEvent<Option<Value>>>(payload))
    {
        (Some("tick"), _) => return Ok(vec![Hint::Tick]),
        (Some("resync"), _) => return Ok(vec![Hint::Resync]),
        (_, Err(_))
            if !matches!(
                payload["source"].as_str(),
                Some("aws.s3" | "aws.events" | "aws.scheduler" | BEANSTALK | AGENT)
            ) =>
        {
            return Ok(Vec::new());
        }
        (_, event) => event?,
    };
    let (detail, kind) = (&event.detail.unwrap_or_default(), event.detail_type.as_str());
    Ok(match event.source.as_str() {
        "aws.events" | "aws.scheduler" if kind == "Scheduled Event" => vec![Hint::Schedule],
        "aws.s3" if kind.starts_with("Object ") => from_object(parse(detail)?, bucket, true)?,
        "aws.secretsmanager" | "aws.ssm" => Vec::from_iter(from_rotation(payload, kind)),
        BEANSTALK if let Ok(call) = parse(detail) => from_call(call),
        BEANSTALK => Vec::from_iter(from_status(parse(detail)?)),
        AGENT => Vec::from_iter(from_ours(kind, parse(detail)?, bucket)?),
        _ => Vec::new(),
    })
}

/// The hints for an object. S3's notifications encode its key; EventBridge is believed to give it
/// `raw`, so that is read both ways.
pub fn from_object(entity: S3Entity, bucket: &str, raw: bool) -> Result<Vec<Hint>, Malformed> {
    let place = entity.bucket.name.zip(entity.object.key);
    let (name, key) = place.ok_or(Malformed("the S3 event names no bucket and key"))?;
    let mut keys = Vec::from_iter(raw.then(|| key.clone()).into_iter().chain([form_decode(&key)]));
    keys.dedup();
    Ok(keys.iter().filter_map(|key| from_key(&name, key, bucket)).collect())
}

fn from_key(name: &str, key: &str, bucket: &str) -> Option<Hint> {
    if name != bucket {
        let saved = key.strip_prefix(SAVED).filter(|_| name.starts_with("elasticbeanstalk-"))?;
        return Some(Hint::SavedConfiguration(saved.split_once('/')?.0.parse().ok()?));
    }
    Some(match Key::parse(key)? {
        Key::Bundle(bundle) => Hint::Upload(bundle),
        Key::Manifest(app) | Key::Template(app) => Hint::Desired(app),
    })
}

fn from_rotation(event: &Value, kind: &str) -> Option<Hint> {
    let is_new_value = match kind {
        "Secret Label Updated" => event["detail"]["labelUpdated"] == "AWSCURRENT",
        "Parameter Store Change" => event["detail"]["operation"] != "Delete",
        _ => false,
    };
    let (arn, time) = (event["resources"][0].as_str()?, event["time"].as_str()?.parse().ok()?);
    is_new_value.then(|| Hint::Rotated(arn.into(), time))
}

fn from_status(change: StatusChange) -> Option<Hint> {
    environment(change.application_name.as_deref(), &change.environment_name?)
}

/// The hints in a call. A failed one changed nothing, and we know of our own.
fn from_call(call: ApiCall) -> Vec<Hint> {
    let (agent, request) =
        (call.user_agent.unwrap_or_default(), call.request_parameters.unwrap_or_default());
    let is_ours = agent.split(' ').any(|word| word.strip_prefix("app/") == Some(AGENT));
    // An input transformer writes a field that is absent as an empty string.
    let given = |name: &str| request.get(name)?.as_str().filter(|text| !text.is_empty());
    let app = given("applicationName").and_then(|app| app.parse().ok());
    match call.event_name.as_str() {
        _ if is_ours || call.error_code.is_some_and(|code| !code.is_empty()) => Vec::new(),
        name if name.starts_with("Describe") => Vec::new(),
        name if name.ends_with("ConfigurationTemplate") => {
            Vec::from_iter(app.map(Hint::SavedConfiguration))
        }
        "CreateApplication" | "CreateApplicationVersion" | "DeleteApplicationVersion" => {
            Vec::from_iter(app.map(Hint::Versions))
        }
        _ => {
            let roles = ["environment", "sourceEnvironment", "destinationEnvironment"];
            let each =
                |suffix| roles.iter().filter_map(move |role| given(&format!("{role}{suffix}")));
            let named: Vec<_> =
                each("Name").filter_map(|name| environment(app.as_deref(), name)).collect();
            if named.is_empty() {
                each("Id").map(|id| Hint::EnvironmentId(id.into())).collect()
            } else {
                named
            }
        }
    }
}

fn from_ours(kind: &str, detail: Ours, bucket: &str) -> Result<Option<Hint>, Malformed> {
    let (app, key) = (detail.application.as_deref(), detail.key.as_deref());
    Ok(Some(match (kind, detail.environment.filter(|name| !name.is_empty())) {
        _ if detail.bucket.is_some_and(|name| name != bucket) => return Ok(None),
        ("Upload Found", _)
            if let Some((label, digest)) = detail.label.as_ref().zip(detail.sha256.as_ref()) =>
        {
            let app = app.and_then(|app| app.parse().ok());
            Hint::Import(
                app.ok_or(Malformed("the event names no application"))?,
                import_id(label, digest),
            )
        }
        ("Upload Found", _) => Hint::Upload(
            key.and_then(BundleKey::parse).ok_or(Malformed("the event names no bundle"))?,
        ),
        ("Change Requested", Some(name)) => return Ok(environment(app, &name)),
        (
            "Version Registered" | "Version Restored" | "Version Withdrawn" | "Change Requested",
            _,
        ) => {
            let app = app.and_then(|app| app.parse().ok());
            Hint::Desired(app.ok_or(Malformed("the event names no application"))?)
        }
        ("Quota Reached", _) => Hint::QuotaReached,
        _ => return Ok(None),
    }))
}

fn environment(app: Option<&str>, name: &str) -> Option<Hint> {
    let name = name.parse().ok()?;
    Some(match app.and_then(|app| app.parse().ok()) {
        Some(app) => Hint::Environment(app, name),
        None => Hint::Unplaced(name),
    })
}
