//! What one event suggests has changed.

use serde_json::Value;

use super::Malformed;
use crate::{
    aws::AGENT,
    model::{
        key::{BundleKey, Key, SAVED, form_decode},
        name::{App, EnvName},
    },
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hint {
    Upload(BundleKey),
    /// Something in our bucket or ledger that may touch any environment of the application.
    Wishes(App),
    Environment(App, EnvName),
    /// Beanstalk says that an update went well, which is the least urgent news of an environment.
    Updated(App, EnvName),
    /// An environment's name or id, from a call that did not say which application it is in.
    Unplaced(String),
    SavedConfiguration(App),
    /// Someone else created the application, or created or deleted a version.
    Versions(App),
    Tick,
    Resync,
    Schedule,
    QuotaReached,
}

/// An EventBridge event, or one of our tasks.
pub fn from_event(event: &Value, bucket: &str) -> Result<Vec<Hint>, Malformed> {
    let (detail, kind) = (&event["detail"], event["detail-type"].as_str().unwrap_or_default());
    Ok(match (event["task"].as_str(), event["source"].as_str()) {
        (Some("tick"), _) => vec![Hint::Tick],
        (Some("resync"), _) => vec![Hint::Resync],
        (_, Some("aws.events" | "aws.scheduler")) if kind == "Scheduled Event" => {
            vec![Hint::Schedule]
        }
        (_, Some("aws.s3")) if kind.starts_with("Object ") => {
            let (name, key) = object(detail)?;
            // The key is believed to come raw, though S3's notifications encode it.
            let mut hints: Vec<_> =
                [key, &form_decode(key)].iter().filter_map(|k| from_key(name, k, bucket)).collect();
            hints.dedup();
            hints
        }
        (_, Some("aws.elasticbeanstalk")) if detail.get("eventName").is_some() => from_call(detail),
        (_, Some("aws.elasticbeanstalk")) => {
            let hints = environment(&detail["ApplicationName"], &detail["EnvironmentName"]);
            match (hints.as_slice(), detail["Status"].as_str()) {
                ([Hint::Environment(app, name)], Some("Environment update successful")) => {
                    vec![Hint::Updated(app.clone(), name.clone())]
                }
                _ => hints,
            }
        }
        (_, Some(AGENT)) if detail["bucket"].as_str().is_none_or(|name| name == bucket) => {
            from_ours(kind, detail)?
        }
        _ => Vec::new(),
    })
}

pub fn from_notification(s3: &Value, bucket: &str) -> Result<Vec<Hint>, Malformed> {
    let (name, key) = object(s3)?;
    Ok(from_key(name, &form_decode(key), bucket).into_iter().collect())
}

fn object(detail: &Value) -> Result<(&str, &str), Malformed> {
    let place = detail["bucket"]["name"].as_str().zip(detail["object"]["key"].as_str());
    place.ok_or(Malformed("the S3 event names no bucket and key"))
}

fn from_key(name: &str, key: &str, bucket: &str) -> Option<Hint> {
    if name != bucket {
        let saved = key.strip_prefix(SAVED).filter(|_| name.starts_with("elasticbeanstalk-"))?;
        return Some(Hint::SavedConfiguration(saved.split_once('/')?.0.parse().ok()?));
    }
    Some(match Key::parse(key)? {
        Key::Bundle(bundle) => Hint::Upload(bundle),
        Key::Manifest(app) | Key::Template(app) => Hint::Wishes(app),
    })
}

/// A call that CloudTrail saw. Failed calls changed nothing, and we know of our own.
fn from_call(call: &Value) -> Vec<Hint> {
    let agent = call["userAgent"].as_str().unwrap_or_default();
    if text(&call["errorCode"]).is_some()
        || agent.split(' ').any(|word| word.strip_prefix("app/") == Some(AGENT))
    {
        return Vec::new();
    }
    let (name, request) =
        (call["eventName"].as_str().unwrap_or_default(), &call["requestParameters"]);
    let app = text(&request["applicationName"]).and_then(|app| app.parse().ok());
    match name {
        _ if name.starts_with("Describe") => Vec::new(),
        _ if name.ends_with("ConfigurationTemplate") => {
            app.map(Hint::SavedConfiguration).into_iter().collect()
        }
        "CreateApplication" | "CreateApplicationVersion" | "DeleteApplicationVersion" => {
            app.map(Hint::Versions).into_iter().collect()
        }
        _ => {
            let names = ["environmentName", "sourceEnvironmentName", "destinationEnvironmentName"];
            let ids = ["environmentId", "sourceEnvironmentId", "destinationEnvironmentId"];
            let named = names
                .iter()
                .flat_map(|name| environment(&request["applicationName"], &request[name]));
            let mut hints: Vec<_> = named.collect();
            if hints.is_empty() {
                hints.extend(
                    ids.iter()
                        .filter_map(|id| text(&request[id]))
                        .map(|id| Hint::Unplaced(id.into())),
                );
            }
            hints
        }
    }
}

fn from_ours(kind: &str, detail: &Value) -> Result<Vec<Hint>, Malformed> {
    let app = || {
        let app = text(&detail["application"]).and_then(|app| app.parse().ok());
        app.ok_or(Malformed("the event names no application"))
    };
    Ok(match kind {
        "Upload Found" => {
            let key = text(&detail["key"]).and_then(BundleKey::parse);
            vec![Hint::Upload(key.ok_or(Malformed("the event names no bundle"))?)]
        }
        "Change Requested" if text(&detail["environment"]).is_some() => {
            environment(&detail["application"], &detail["environment"])
        }
        "Version Registered" | "Version Restored" | "Change Requested" => {
            vec![Hint::Wishes(app()?)]
        }
        "Quota Reached" => vec![Hint::QuotaReached],
        _ => Vec::new(),
    })
}

fn environment(app: &Value, name: &Value) -> Vec<Hint> {
    let Some(name) = text(name).and_then(|name| name.parse::<EnvName>().ok()) else {
        return Vec::new();
    };
    vec![match text(app).and_then(|app| app.parse().ok()) {
        Some(app) => Hint::Environment(app, name),
        None => Hint::Unplaced(name.to_string()),
    }]
}

/// An input transformer writes a field that is absent as an empty string.
fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}
