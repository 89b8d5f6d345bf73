//! The record of calls, and the hooks through which a test watches and disturbs them.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::watch;

use super::{Function, Sandbox, lock};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Service {
    Beanstalk,
    S3,
    DynamoDb,
    EventBridge,
    CloudFormation,
    CloudTrail,
    Sqs,
    Sts,
}

impl Service {
    pub(super) const ALL: [Self; 8] = [
        Self::Beanstalk,
        Self::S3,
        Self::DynamoDb,
        Self::EventBridge,
        Self::CloudFormation,
        Self::CloudTrail,
        Self::Sqs,
        Self::Sts,
    ];

    /// The name in a signature's scope and in IAM actions.
    pub fn name(self) -> &'static str {
        match self {
            Self::Beanstalk => "elasticbeanstalk",
            Self::S3 => "s3",
            Self::DynamoDb => "dynamodb",
            Self::EventBridge => "events",
            Self::CloudFormation => "cloudformation",
            Self::CloudTrail => "cloudtrail",
            Self::Sqs => "sqs",
            Self::Sts => "sts",
        }
    }
}

/// One HTTP request: each retry by an SDK is a call of its own.
#[derive(Clone, Debug)]
pub struct Call {
    /// Counts from 0 in order of arrival.
    pub number: u64,
    /// The name given to `Sandbox::config`, or over a socket the access key id.
    pub caller: String,
    /// The `Invocation::number` of the invocation whose task made the call.
    pub invocation: Option<u64>,
    pub time: SystemTime,
    pub service: Service,
    pub operation: String,
    /// Named as in the API reference. Outside the JSON protocols every scalar is a string.
    pub params: Value,
    pub request_id: String,
    pub fault: Option<Fault>,
    pub outcome: Outcome,
    /// The size of the service's answer, in bytes.
    pub reply_size: usize,
}

impl Call {
    /// A top-level string parameter.
    pub fn param(&self, name: &str) -> Option<&str> {
        self.params[name].as_str()
    }

    pub fn is_read(&self) -> bool {
        ["Describe", "Get", "Head", "List", "Check", "Validate", "Query", "Scan", "BatchGet"]
            .iter()
            .any(|verb| self.operation.starts_with(verb))
    }
}

/// What the service did, whether or not the caller heard of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It has not reached the service yet, or its caller died first.
    NotExecuted,
    Ok,
    /// With the error's code.
    Error(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Throttle,
    ServerError,
    Denied,
    /// Affects only DynamoDB writes.
    TransactionConflict,
    /// Executed, then the connection breaks.
    LostReply,
    /// Executed, then answered with a 500.
    ServerErrorAfter,
    /// The invocation is killed and the call never arrives. Other callers lose the connection.
    CrashBefore,
    /// Executed, then the invocation is killed. Other callers lose the connection.
    CrashAfter,
    DelayBefore(Duration),
    DelayAfter(Duration),
}

/// What becomes of one event on its way to one function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delivery {
    Normal,
    Drop,
    Delay(Duration),
    /// Now, and again after this long.
    Repeat(Duration),
}

type CallHook<T> = Option<Arc<dyn Fn(&Call) -> T + Send + Sync>>;
type Observer = Arc<dyn Fn(&Sandbox, &Call) + Send + Sync>;
type EventHook = Arc<dyn Fn(Function, &Value) -> Delivery + Send + Sync>;

#[derive(Clone, Default)]
pub(super) struct Hooks {
    pub fault: CallHook<Option<Fault>>,
    pub gate: CallHook<Option<BoxFuture<'static, ()>>>,
    pub observer: Option<Observer>,
    pub event: Option<EventHook>,
    pub pauses: Vec<Trap>,
}

#[derive(Clone)]
pub(super) struct Trap {
    pub matches: Arc<dyn Fn(&Call) -> bool + Send + Sync>,
    /// Closed when the `Pause` is dropped.
    pub caught: watch::Sender<Option<Call>>,
}

/// Holds one call just before it is executed, until released or dropped.
pub struct Pause(watch::Receiver<Option<Call>>);

impl Pause {
    /// The call being held, if one has matched.
    pub fn held(&self) -> Option<Call> {
        self.0.borrow().clone()
    }

    pub async fn reached(&mut self) -> Option<Call> {
        self.0.wait_for(Option::is_some).await.ok()?.clone()
    }

    pub fn release(self) {}
}

/// Each hook replaces the one before it. Hooks run outside the sandbox's locks and may inspect it.
impl Sandbox {
    pub fn calls(&self) -> Vec<Call> {
        lock(&self.0.calls).clone()
    }

    pub fn clear_calls(&self) {
        lock(&self.0.calls).clear();
    }

    pub fn faults(&self, hook: impl Fn(&Call) -> Option<Fault> + Send + Sync + 'static) {
        lock(&self.0.hooks).fault = Some(Arc::new(hook));
    }

    /// Sets a fault hook that strikes the first matching call only.
    pub fn fault_once(&self, fault: Fault, when: impl Fn(&Call) -> bool + Send + Sync + 'static) {
        let unspent = std::sync::Mutex::new(Some(fault));
        self.faults(move |call| lock(&unspent).take_if(|_| when(call)));
    }

    /// The future that the hook returns is awaited just before the call is executed.
    pub fn gate(
        &self,
        hook: impl Fn(&Call) -> Option<BoxFuture<'static, ()>> + Send + Sync + 'static,
    ) {
        lock(&self.0.hooks).gate = Some(Arc::new(hook));
    }

    /// Holds the first matching call. `settle` does not wait for an invocation that is held.
    pub fn pause(&self, when: impl Fn(&Call) -> bool + Send + Sync + 'static) -> Pause {
        let (caught, receiver) = watch::channel(None);
        let mut hooks = lock(&self.0.hooks);
        hooks.pauses.retain(|trap| !trap.caught.is_closed());
        hooks.pauses.push(Trap { matches: Arc::new(when), caught });
        Pause(receiver)
    }

    /// Runs as soon as each call has been executed or refused. A panic in it reaches `settle`.
    pub fn observe(&self, hook: impl Fn(&Sandbox, &Call) + Send + Sync + 'static) {
        lock(&self.0.hooks).observer = Some(Arc::new(hook));
    }

    /// Decides the fate of each payload that a rule sends towards a function.
    pub fn deliveries(&self, hook: impl Fn(Function, &Value) -> Delivery + Send + Sync + 'static) {
        lock(&self.0.hooks).event = Some(Arc::new(hook));
    }

    /// Removes every hook but the observer.
    pub fn stop_faults(&self) {
        let mut hooks = lock(&self.0.hooks);
        *hooks = Hooks { observer: hooks.observer.take(), ..Hooks::default() };
    }
}
