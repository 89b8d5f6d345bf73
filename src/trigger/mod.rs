//! A Lambda payload, turned into hints of where to look. Nothing else in it is acted on.

#[cfg(test)]
mod bounds;
mod hint;
mod witness;

use aws_lambda_events::sns::SnsMessage;
use aws_lambda_events::sqs::{SqsEvent, SqsMessage};
pub use hint::{Hint, Malformed};
use serde::Deserialize;
use serde_json::Value;
pub use witness::Sighting;

use self::hint::{from_event, from_object, parse};

/// How deep an event may be wrapped. SQS inside SNS inside SQS is as deep as anyone goes.
const MAX_WRAPPERS: usize = 4;

#[derive(Debug)]
pub struct Message {
    /// The id of a message in an SQS batch, which can fail by itself.
    pub id: Option<String>,
    /// Its hints, of which a message that is meant for nobody has none.
    pub hints: Result<Vec<Hint>, Malformed>,
    pub sightings: Vec<Sighting>,
}

pub fn read(payload: &Value, bucket: &str) -> Vec<Message> {
    let is_sqs = |record: &SqsMessage| record.event_source.as_deref() == Some("aws:sqs");
    let message = |SqsMessage { message_id: id, body, .. }| {
        let mut sightings = Vec::new();
        Message { id, hints: open_text(body, bucket, 0, &mut sightings), sightings }
    };
    match SqsEvent::deserialize(payload) {
        Ok(batch) if batch.records.iter().any(is_sqs) => {
            batch.records.into_iter().map(message).collect()
        }
        _ => {
            let mut sightings = Vec::new();
            vec![Message { id: None, hints: open(payload, bucket, 0, &mut sightings), sightings }]
        }
    }
}

type Opened = Result<Vec<Hint>, Malformed>;

fn open_text(text: Option<String>, bucket: &str, depth: usize, seen: &mut Vec<Sighting>) -> Opened {
    let (Some(text), ..MAX_WRAPPERS) = (text, depth) else {
        return Err(Malformed("it has no body"));
    };
    let inner = serde_json::from_str(&text).map_err(|_| Malformed("its body is not JSON"))?;
    open(&inner, bucket, depth + 1, seen)
}

/// The hints in a payload, which is read as the type that its sender's name calls for.
fn open(payload: &Value, bucket: &str, depth: usize, seen: &mut Vec<Sighting>) -> Opened {
    if payload["Type"] == "Notification" {
        return open_text(sns_message(payload), bucket, depth, seen);
    }
    let Some(records) = payload["Records"].as_array() else {
        return from_event(payload, bucket)
            .inspect(|hints| seen.extend(Sighting::of(payload, hints)));
    };
    let mut hints = Vec::new();
    for record in records {
        hints.extend(match record["eventSource"].as_str().or(record["EventSource"].as_str()) {
            Some("aws:s3") => from_object(parse(&record["s3"])?, bucket, false)
                .inspect(|hints| seen.extend(Sighting::of(record, hints)))?,
            Some("aws:sns") => open_text(sns_message(&record["Sns"]), bucket, depth, seen)?,
            Some("aws:sqs") => open_text(parse::<SqsMessage>(record)?.body, bucket, depth, seen)?,
            _ => Vec::new(),
        });
    }
    Ok(hints)
}

/// The text in an SNS envelope, which a FIFO topic or a relay sends without its signature.
fn sns_message(envelope: &Value) -> Option<String> {
    parse(envelope).map(|whole: SnsMessage| whole.message).or(parse(&envelope["Message"])).ok()
}
