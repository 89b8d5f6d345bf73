//! EventBridge's `PutEvents`.

use serde_json::{Value, json};

use crate::{ApiError, Reply, World, yaml};

const MAX_EVENT_BYTES: usize = 256 * 1024;

pub fn put_events(world: &mut World, params: &Value) -> Reply {
    let entries = yaml::items(&params["Entries"]);
    let size = |entry: &Value| entry["Detail"].as_str().map_or(0, str::len);
    let refuse = |message| Err(ApiError::new("ValidationException", message));
    if !(1..=10).contains(&entries.len()) {
        return refuse("Value at 'entries' failed to satisfy constraint: from 1 to 10 members");
    }
    if entries.iter().map(size).sum::<usize>() > MAX_EVENT_BYTES {
        return refuse("Total size of the entries in the request is over the limit.");
    }
    let results: Vec<Value> = entries.iter().map(|entry| put_event(world, entry)).collect();
    let failed = results.iter().filter(|result| result.get("ErrorCode").is_some()).count();
    Ok(json!({ "FailedEntryCount": failed, "Entries": results }))
}

fn put_event(world: &mut World, entry: &Value) -> Value {
    let refuse = |code, message| json!({ "ErrorCode": code, "ErrorMessage": message });
    let [Some(source), Some(kind), Some(detail)] =
        ["Source", "DetailType", "Detail"].map(|name| entry[name].as_str())
    else {
        return refuse("InvalidArgument", "Source, DetailType and Detail are required.");
    };
    if source.starts_with("aws.") {
        return refuse("NotAuthorizedForSourceException", "Not authorized for the source.");
    }
    let Ok(detail @ Value::Object(_)) = serde_json::from_str(detail) else {
        return refuse("MalformedDetail", "Detail is malformed.");
    };
    // An event for a bus that does not exist is accepted, and lost.
    if entry["EventBusName"].as_str().is_some_and(|bus| !bus.ends_with("default")) {
        return json!({ "EventId": world.uuid() });
    }
    let resources = json!(yaml::items(&entry["Resources"]));
    json!({ "EventId": world.emit(source, kind, resources, detail) })
}
