//! The record of calls, and the hooks through which a test watches and disturbs them.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::watch;

use super::Function;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Service {
    Beanstalk,
    S3,
    DynamoDb,
    EventBridge,
    CloudFormation,
    CloudTrail,
    CloudWatch,
    Iam,
    SecretsManager,
    Sqs,
    Sts,
}

impl Service {
    /// Finds the service that a signature's scope names.
    pub(super) fn named(name: &str) -> Option<Self> {
        use Service::*;
        let all = [
            Beanstalk,
            S3,
            DynamoDb,
            EventBridge,
            CloudFormation,
            CloudTrail,
            Iam,
            SecretsManager,
            Sqs,
            Sts,
        ];
        match name {
            "monitoring" => Some(CloudWatch),
            _ => all.into_iter().find(|service| service.name() == name),
        }
    }

    /// Returns the name in IAM actions. A signature's scope has the same, except for CloudWatch.
    pub fn name(self) -> &'static str {
        match self {
            Self::Beanstalk => "elasticbeanstalk",
            Self::S3 => "s3",
            Self::DynamoDb => "dynamodb",
            Self::EventBridge => "events",
            Self::CloudFormation => "cloudformation",
            Self::CloudTrail => "cloudtrail",
            Self::CloudWatch => "cloudwatch",
            Self::Iam => "iam",
            Self::SecretsManager => "secretsmanager",
            Self::Sqs => "sqs",
            Self::Sts => "sts",
        }
    }
}

/// A call is one HTTP request: each retry by an SDK is a call of its own.
#[derive(Clone, Debug)]
pub struct Call {
    /// Calls are numbered from 0 in order of arrival.
    pub number: u64,
    /// The caller is the name given to `Sandbox::config`, or over a socket the access key id.
    pub caller: String,
    /// This is the caller's account.
    pub account: String,
    /// This is the region that the request was signed for.
    pub region: String,
    /// This is the `Invocation::number` of the invocation whose task made the call.
    pub invocation: Option<u64>,
    pub time: SystemTime,
    pub service: Service,
    pub operation: String,
    /// Parameters are named as in the API reference. In forms and URLs, scalars are strings.
    pub params: Value,
    pub request_id: String,
    pub fault: Option<Fault>,
    pub outcome: Outcome,
    /// This is the size of the service's answer, in bytes.
    pub reply_size: usize,
}

impl Call {
    /// Returns a top-level string parameter.
    pub fn param(&self, name: &str) -> Option<&str> {
        self.params[name].as_str()
    }

    pub fn is_read(&self) -> bool {
        "Describe Get Head List Check Validate Query Scan BatchGet Retrieve"
            .split(' ')
            .any(|verb| self.operation.starts_with(verb))
    }
}

/// An outcome is what the service did, whether or not the caller heard of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It has not reached the service yet, or its caller died first.
    NotExecuted,
    Ok,
    /// It was refused with this code.
    Error(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Throttle,
    ServerError,
    Denied,
    /// The call is answered with this HTTP status, code and message.
    Error(u16, &'static str, &'static str),
    /// A DynamoDB write meets another transaction. Other calls are not affected.
    TransactionConflict,
    /// The call is executed, then the connection breaks.
    LostReply,
    /// The call is executed, then answered with a 500.
    ServerErrorAfter,
    /// The invocation is killed and the call never arrives. Other callers lose the connection.
    CrashBefore,
    /// The call is executed, then the invocation is killed. Other callers lose the connection.
    CrashAfter,
    DelayBefore(Duration),
    DelayAfter(Duration),
}

/// A delivery is what becomes of one event on its way to one function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delivery {
    Normal,
    Drop,
    Delay(Duration),
    /// It arrives now, and again after this long.
    Repeat(Duration),
}

type CallHook<T> = Option<Arc<dyn Fn(&Call) -> T + Send + Sync>>;
type EventHook = Arc<dyn Fn(Function, &Value) -> Delivery + Send + Sync>;

#[derive(Clone, Default)]
pub(super) struct Hooks {
    pub fault: CallHook<Option<Fault>>,
    pub gate: CallHook<Option<BoxFuture<'static, ()>>>,
    pub observer: CallHook<()>,
    pub event: Option<EventHook>,
    pub pauses: Vec<Trap>,
}

#[derive(Clone)]
pub(super) struct Trap {
    pub matches: Arc<dyn Fn(&Call) -> bool + Send + Sync>,
    /// This channel is closed when the `Pause` is dropped.
    pub caught: watch::Sender<Option<Call>>,
}

/// A pause holds one call just before it is executed, until released or dropped.
pub struct Pause(pub(super) watch::Receiver<Option<Call>>);

impl Pause {
    /// Returns the call being held, if one has matched.
    pub fn held(&self) -> Option<Call> {
        self.0.borrow().clone()
    }

    pub async fn reached(&mut self) -> Option<Call> {
        self.0.wait_for(Option::is_some).await.ok()?.clone()
    }

    pub fn release(self) {}
}
