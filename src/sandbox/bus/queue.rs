//! The ways into a function: an SQS queue with its mapping, or Lambda's own queue for events.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use md5::{Digest, Md5};
use serde_json::{Value, json};

use crate::yaml::{self, number};
use crate::{Function, Resource, Stack, clock};

#[derive(Clone, Debug)]
pub struct DeadLetter {
    pub function: Function,
    /// This is the logical id of the dead-letter queue.
    pub queue: String,
    pub body: String,
}

pub struct Lane {
    /// The ARN is the queue's, or the function's when it is a target itself.
    pub arn: String,
    pub function: Function,
    source: Source,
    concurrency: usize,
    pub running: usize,
    pub messages: BTreeMap<Place, Message>,
}

enum Source {
    Queue(Queue),
    Direct { retries: u64 },
}

struct Queue {
    logical_id: String,
    batch_size: usize,
    visibility: Duration,
    reports_failures: bool,
    /// A redrive policy is a receive limit and a dead-letter queue.
    redrive: Option<(u64, String)>,
}

/// A place is when a message is next visible, and a tie-break.
type Place = (SystemTime, u64);
type Placed = (Place, Message);

#[derive(Clone)]
pub struct Message {
    pub id: String,
    pub body: String,
    pub sent: SystemTime,
    pub receives: u64,
}

pub struct Batch {
    pub function: Function,
    pub lane: usize,
    pub messages: Vec<Placed>,
}

impl Lane {
    pub fn all(stack: &Stack) -> Vec<Self> {
        let mappings = stack.of_type("AWS::Lambda::EventSourceMapping");
        let queues = mappings.filter_map(|mapping| Self::queue(stack, mapping));
        queues.chain(Function::ALL.into_iter().filter_map(|f| Self::direct(stack, f))).collect()
    }

    fn queue(stack: &Stack, mapping: &Resource) -> Option<Self> {
        let mapping = &mapping.properties;
        let queue = stack.named(&mapping["EventSourceArn"])?;
        let visibility = number(&queue.properties["VisibilityTimeout"]).unwrap_or(30);
        let redrive = &queue.properties["RedrivePolicy"];
        let dead_letters = stack.named(&redrive["deadLetterTargetArn"]);
        let source = Source::Queue(Queue {
            logical_id: queue.logical_id.clone(),
            batch_size: number(&mapping["BatchSize"]).unwrap_or(10) as usize,
            visibility: Duration::from_secs(visibility),
            reports_failures: mapping["FunctionResponseTypes"][0] == "ReportBatchItemFailures",
            redrive: number(&redrive["maxReceiveCount"])
                .zip(dead_letters.map(|queue| queue.logical_id.clone())),
        });
        let limit = &mapping["ScalingConfig"]["MaximumConcurrency"];
        Some(Self::new(queue, stack.function(&mapping["FunctionName"])?, source, limit))
    }

    fn direct(stack: &Stack, function: Function) -> Option<Self> {
        let retries = stack
            .of_type("AWS::Lambda::EventInvokeConfig")
            .find(|config| stack.function(&config.properties["FunctionName"]) == Some(function))
            .and_then(|config| number(&config.properties["MaximumRetryAttempts"]));
        let resource = stack.resource(function.logical_id())?;
        let source = Source::Direct { retries: retries.unwrap_or(2) };
        let limit = &resource.properties["ReservedConcurrentExecutions"];
        Some(Self::new(resource, function, source, limit))
    }

    fn new(target: &Resource, function: Function, source: Source, limit: &Value) -> Self {
        let concurrency = number(limit).unwrap_or(1000) as usize;
        let arn = target.arn.clone();
        Self { arn, function, source, concurrency, running: 0, messages: BTreeMap::new() }
    }

    pub fn next_visible(&self, attached: &[Function]) -> Option<SystemTime> {
        let free = self.running < self.concurrency && attached.contains(&self.function);
        if free { self.messages.keys().next().map(|(time, _)| *time) } else { None }
    }

    pub fn receive(&mut self, now: SystemTime, dead: &mut Vec<DeadLetter>) -> Vec<Placed> {
        let mut taken = Vec::new();
        while let Some(first) = self.messages.first_entry().filter(|first| first.key().0 <= now) {
            let ((_, order), mut message) = first.remove_entry();
            message.receives += 1;
            let Source::Queue(queue) = &self.source else { return vec![((now, order), message)] };
            match &queue.redrive {
                Some((limit, queue)) if message.receives > *limit => {
                    let (function, queue) = (self.function, queue.clone());
                    dead.push(DeadLetter { function, queue, body: message.body });
                }
                _ => taken.push(((now + queue.visibility, order), message)),
            }
            if taken.len() == queue.batch_size {
                break;
            }
        }
        self.messages.extend(taken.clone());
        taken
    }

    pub fn payload(&self, messages: &[Placed], account: &str, region: &str) -> Value {
        if let (Source::Direct { .. }, [(_, message)]) = (&self.source, messages) {
            return serde_json::from_str(&message.body).unwrap_or_default();
        }
        let records = messages.iter().map(|(_, message)| {
            json!({
                "messageId": message.id,
                "receiptHandle": format!("{}/{}", message.id, message.receives),
                "body": message.body,
                "md5OfBody": hex::encode(Md5::digest(&message.body)),
                "attributes": {
                    "ApproximateReceiveCount": message.receives.to_string(),
                    "ApproximateFirstReceiveTimestamp": clock::millis(message.sent).to_string(),
                    "SentTimestamp": clock::millis(message.sent).to_string(),
                    "SenderId": account,
                },
                "messageAttributes": {},
                "eventSource": "aws:sqs",
                "eventSourceARN": self.arn,
                "awsRegion": region,
            })
        });
        json!({ "Records": Value::from_iter(records) })
    }

    pub fn finish(&mut self, batch: Batch, answer: &Result<Value, String>, now: SystemTime) {
        self.running -= 1;
        match (&self.source, answer) {
            (Source::Queue(queue), Ok(answer)) => {
                let report = if queue.reports_failures { answer } else { &Value::Null };
                let failures = yaml::items(&report["batchItemFailures"]).iter();
                let failed: Vec<_> = failures.map(|failure| &failure["itemIdentifier"]).collect();
                // One identifier that is empty or unknown fails the whole batch.
                if failed.iter().all(|id| batch.messages.iter().any(|(_, m)| **id == m.id)) {
                    for (place, message) in &batch.messages {
                        if !failed.iter().any(|id| **id == message.id) {
                            self.messages.remove(place);
                        }
                    }
                }
            }
            (Source::Direct { retries }, Err(_)) => {
                for ((_, order), message) in batch.messages {
                    if message.receives <= *retries {
                        let wait = Duration::from_secs(60 * message.receives);
                        self.messages.insert((now + wait, order), message);
                    }
                }
            }
            _ => {}
        }
    }

    /// Counts the messages that are visible and those that are not, if this is the named queue.
    pub fn depth(&self, logical_id: &str, now: SystemTime) -> Option<(usize, usize)> {
        let visible = self.messages.keys().take_while(|(time, _)| *time <= now).count();
        matches!(&self.source, Source::Queue(queue) if queue.logical_id == logical_id)
            .then_some((visible, self.messages.len() - visible))
    }
}
