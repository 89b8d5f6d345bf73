//! Local AWS: stand-ins at the HTTP level, wired as a stack's template says.
//!
//! This crate does not depend on the product, so it cannot share a mistaken belief with the code
//! that it tests. `docs/dev/sandbox.md` lists what is modelled.

mod bus;
mod call;
mod cbor;
mod clock;
mod cloudwatch;
mod dispatch;
mod driver;
mod dynamodb;
mod eb;
mod formation;
mod health;
mod iam;
mod inventory;
mod lambda;
mod link;
mod s3;
mod secrets;
mod setup;
mod shared;
mod stack;
mod sts;
mod tails;
#[cfg(test)]
mod tests;
mod transport;
mod wire;
mod world;
mod yaml;

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime};

use aws_config::SdkConfig;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::watch;

pub use bus::DeadLetter;
pub use call::{Call, Delivery, Fault, Outcome, Pause, Service};
use call::{Hooks, Trap};
use cloudwatch::AlarmType;
use driver::Until;
pub use eb::{
    Eb, Ending, Environment, Event, Health, Hidden, Instance, NewEnvironment, OptionKey, Options,
    Status, Tier, Version,
};
pub use iam::Iam;
use lambda::Answer;
pub use lambda::Invocation;
pub use s3::Object;
pub use setup::{ACCOUNT, BUCKET, STACK, TABLE, partition};
pub use setup::{Durations, Order, RateLimit, RefusedMoves, Setup, Shown, Switches, Time};
use shared::{Shared, lock};
pub use stack::{Function, Resource, Stack};
pub use wire::ApiError;
use wire::Reply;
use world::World;

/// A sandbox is one AWS account in one region, with beanpole's stack deployed. Clones share it.
#[derive(Clone)]
pub struct Sandbox(Arc<Shared>);

/// A handle does not keep the sandbox alive. It is for hooks that the sandbox itself holds.
#[derive(Clone, Debug)]
pub struct Handle(Weak<Shared>);

impl Handle {
    pub fn upgrade(&self) -> Option<Sandbox> {
        self.0.upgrade().map(Sandbox)
    }
}

impl Sandbox {
    /// Starts a sandbox in which this template, in YAML, has been deployed.
    pub async fn start(template: &'static str, setup: Setup) -> Self {
        let [sandbox] = Self::start_linked(template, [setup]).await;
        sandbox
    }

    /// Starts sandboxes that share one clock and reach each other's buckets. Whatever lets time
    /// pass in one does so in all. A call is recorded, and disturbed, in its caller's sandbox.
    pub async fn start_linked<const N: usize>(
        template: &'static str,
        setups: [Setup; N],
    ) -> [Self; N] {
        if setups[0].time == Time::Virtual {
            // The SDK draws its back-off jitter from this thread's generator.
            fastrand::seed(setups[0].seed);
        }
        link::start(template, setups).map(Self)
    }

    /// Returns the other sandboxes that were started with this one, and have not been dropped.
    pub fn linked(&self) -> Vec<Self> {
        let members = self.0.link.members().into_iter();
        members.filter(|member| member.position != self.0.position).map(Self).collect()
    }

    pub fn handle(&self) -> Handle {
        Handle(Arc::downgrade(&self.0))
    }

    pub fn now(&self) -> SystemTime {
        self.0.now()
    }

    pub fn account(&self) -> String {
        self.0.with(|world| world.account.clone())
    }

    /// Names the stack's bucket, and so its table.
    pub fn bucket(&self) -> String {
        self.0.with(|world| world.bucket.clone())
    }

    pub fn region(&self) -> String {
        self.0.with(|world| world.region.clone())
    }

    /// Changes switches from now on.
    pub fn switch(&self, change: impl FnOnce(&mut Switches)) {
        self.0.with(|world| change(&mut world.switches));
    }

    /// Changes how long things take from now on.
    pub fn pace(&self, change: impl FnOnce(&mut Durations)) {
        self.0.with(|world| change(&mut world.durations));
    }

    /// Returns every item of the table as plain JSON, ordered by its keys.
    pub fn items(&self) -> Vec<Value> {
        self.0
            .tables
            .items(self.stack().table().unwrap_or(&self.bucket()))
            .expect("the table can be scanned")
    }

    /// Delivers until no invocation is running and nothing is deliverable now. No schedule fires.
    pub async fn settle(&self) {
        driver::drive(&self.0, Until::Idle).await;
    }

    /// Lets time pass, then settles.
    pub async fn advance(&self, duration: Duration) {
        self.elapse(duration).await;
        self.settle().await;
    }

    /// Lets exactly this much time pass, and leaves running whatever is running by then.
    pub async fn elapse(&self, duration: Duration) {
        driver::drive(&self.0, Until::Time(self.now() + duration)).await;
    }

    /// Jumps the clock. Beanstalk's operations finish; the schedules jumped over never fire.
    pub fn skip(&self, duration: Duration) {
        self.0.clock.jump(duration);
        for member in self.0.link.members() {
            member.with(|world| world.bus.skip_schedules(world.now));
        }
        self.0.changed.notify_waiters();
    }

    /// Keeps the sandbox going for ever.
    pub async fn run(&self) {
        driver::drive(&self.0, Until::Never).await;
    }

    /// Gives a function its code. The handler gets the payload and the invocation's deadline.
    pub fn attach(
        &self,
        function: Function,
        handler: impl Fn(Value, SystemTime) -> BoxFuture<'static, Answer> + Send + Sync + 'static,
    ) {
        lock(&self.0.lambda).handlers.insert(function, Arc::new(handler));
        self.0.changed.notify_waiters();
    }

    /// Invokes a function once. The events that it causes wait for `settle` or `advance`.
    pub async fn invoke(&self, function: Function, payload: Value) -> Answer {
        let answer = driver::launch(&self.0, function, payload, None).await;
        self.0.resume_panic();
        answer.unwrap_or_else(|error| Err(error.to_string()))
    }

    pub fn invocations(&self) -> Vec<Invocation> {
        lock(&self.0.lambda).log.clone()
    }

    /// Configures SDK clients that reach this sandbox in-process and keep its time.
    pub fn config(&self, caller: &str) -> SdkConfig {
        transport::config(&self.0, caller)
    }

    /// Listens on 127.0.0.1 for as long as the runtime lives. Port 0 picks a free one.
    pub async fn serve(&self, port: u16) -> io::Result<SocketAddr> {
        transport::serve(&self.0, port).await
    }

    pub fn eb(&self) -> Eb<'_> {
        Eb(&self.0)
    }

    pub fn iam(&self) -> Iam<'_> {
        Iam(&self.0)
    }

    /// Returns the stack that has the functions, or that last had them.
    pub fn stack(&self) -> Stack {
        self.0.with(|world| world.formation.wired().clone())
    }

    /// Lists what exists in the account, each as its kind and its name, such as `bucket NAME`.
    pub fn inventory(&self) -> BTreeSet<String> {
        self.0.with(|world| inventory::of(world, &self.0.tables))
    }

    /// Changes what is reported about the stack. The wiring stays as it is.
    pub fn edit_stack(&self, change: impl FnOnce(&mut Stack)) {
        self.0.with(|world| change(world.formation.wired_mut()));
    }

    /// Lists every event that AWS or a caller put on the bus, as a rule sees it, schedules aside.
    pub fn published(&self) -> Vec<Value> {
        self.0.with(|world| world.bus.published.clone())
    }

    /// Returns what reached the topic for what needs a person.
    pub fn notifications(&self) -> Vec<Value> {
        self.sent_to("Topic")
    }

    /// Returns what reached the SNS topic with this logical id.
    pub fn sent_to(&self, topic: &str) -> Vec<Value> {
        driver::route(&self.0);
        let all = self.0.with(|world| world.bus.notifications.clone());
        all.into_iter().filter(|(to, _)| to == topic).map(|(_, message)| message).collect()
    }

    pub fn dead_letters(&self) -> Vec<DeadLetter> {
        self.0.with(|world| world.bus.dead_letters.clone())
    }

    /// Counts the messages on their way to a function, delayed and in flight ones included.
    pub fn backlog(&self) -> usize {
        driver::route(&self.0);
        self.0.with(|world| world.bus.lanes.iter().map(|lane| lane.messages.len()).sum())
    }

    /// Emits the event that says that a secret or a parameter has a new value.
    pub fn rotate(&self, arn: &str) {
        self.0.with(|world| secrets::announce(world, arn));
        self.0.changed.notify_waiters();
    }

    /// Returns the value of a secret that a stack has made.
    pub fn secret(&self, arn: &str) -> Option<String> {
        self.0.with(|world| world.secrets.get(arn).cloned())
    }

    /// Sends any text to the function's queue, as if a rule had.
    pub fn send_message(&self, function: Function, body: &str) {
        self.0.with(|world| {
            let lane = world.bus.lanes.iter().position(|lane| lane.function == function);
            lane.map(|lane| world.send(lane, body.to_owned(), Duration::ZERO))
        });
        self.0.changed.notify_waiters();
    }
}

/// These methods reach S3 directly: no call is recorded, but events are emitted as usual.
impl Sandbox {
    /// Uploads to the stack's bucket and returns the version id.
    pub fn put_object(&self, key: &str, body: impl Into<Bytes>) -> String {
        self.put_object_in(&self.bucket(), key, body)
    }

    /// Uploads to any bucket, and creates it if need be.
    pub fn put_object_in(&self, bucket: &str, key: &str, body: impl Into<Bytes>) -> String {
        let object = Object::new(key, body.into());
        self.0.with(|world| s3::write(world, bucket, object, "PutObject").version_id)
    }

    /// Leaves a delete marker in the stack's bucket.
    pub fn delete_object(&self, key: &str) {
        let bucket = self.bucket();
        self.0.with(|world| s3::delete(world, &bucket, key, None));
    }

    pub fn object(&self, bucket: &str, key: &str) -> Option<Object> {
        self.0.with(|world| world.store.current(bucket, key).cloned())
    }

    pub fn bucket_policy(&self, bucket: &str) -> Option<String> {
        self.0.with(|world| world.store.buckets.get(bucket)?.policy.clone())
    }

    /// Sets a bucket's policy to any text, and creates the bucket if need be.
    pub fn set_bucket_policy(&self, bucket: &str, policy: &str) {
        self.0.with(|world| {
            world.store.buckets.entry(bucket.into()).or_default().policy = Some(policy.into());
        });
    }

    /// Returns the current objects of a bucket, by key.
    pub fn objects(&self, bucket: &str) -> Vec<Object> {
        self.0.with(|world| {
            let latest = world.store.histories(bucket).filter_map(|history| history.last());
            latest.filter(|object| !object.delete_marker).cloned().collect()
        })
    }

    /// Returns every version and delete marker of a bucket, by key, oldest first.
    pub fn object_versions(&self, bucket: &str) -> Vec<Object> {
        self.0.with(|world| world.store.histories(bucket).flatten().cloned().collect())
    }
}

/// The methods below stand for what Beanstalk and its instances log.
impl Sandbox {
    /// Gives the first of Beanstalk's events for a request other words.
    pub fn reword_event(&self, request_id: &str, message: &str) {
        self.0.with(|world| {
            let mut events = world.eb.events.iter_mut();
            if let Some(first) = events.find(|it| it.request_id.as_deref() == Some(request_id)) {
                first.message = message.into();
            }
        });
    }

    /// Sets the text of an instance's tail logs.
    pub fn set_tail(&self, instance: &str, text: &str) {
        self.0.with(|world| {
            world.tails.scripted.insert(instance.into(), Some(text.to_owned().into()))
        });
    }

    /// Makes an instance ignore requests for its logs.
    pub fn silence_instance(&self, instance: &str) {
        self.0.with(|world| world.tails.scripted.insert(instance.into(), None));
    }
}

/// These methods stand for CloudWatch's evaluation of alarms. No call is recorded.
impl Sandbox {
    /// Puts a metric alarm in the state `ALARM` or `OK`, and creates it if need be.
    pub fn set_alarm(&self, name: &str, firing: bool) {
        self.0.with(|world| world.alarms.set(AlarmType::Metric, name, firing, world.now));
    }

    /// Puts a composite alarm in the state `ALARM` or `OK`, and creates it if need be.
    pub fn set_composite_alarm(&self, name: &str, firing: bool) {
        self.0.with(|world| world.alarms.set(AlarmType::Composite, name, firing, world.now));
    }

    /// Puts a log alarm in the state `ALARM` or `OK`, and creates it if need be.
    pub fn set_log_alarm(&self, name: &str, firing: bool) {
        self.0.with(|world| world.alarms.set(AlarmType::Log, name, firing, world.now));
    }

    /// Makes this a region that does not have log alarms, and refuses a call that asks for them.
    pub fn refuse_log_alarms(&self) {
        self.0.with(|world| world.alarms.log_type_refused = true);
    }

    pub fn delete_alarm(&self, name: &str) {
        self.0.with(|world| world.alarms.delete(name));
    }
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
        let unspent = Mutex::new(Some(fault));
        self.faults(move |call| lock(&unspent).take_if(|_| when(call)));
    }

    /// Sets a hook whose future is awaited just before the call is executed.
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

    /// Sets a hook that runs once each call is executed or refused. A panic in it reaches `settle`.
    pub fn observe(&self, hook: impl Fn(&Sandbox, &Call) + Send + Sync + 'static) {
        let handle = self.handle();
        let observer = move |call: &Call| hook(&handle.upgrade().expect("a call holds it"), call);
        lock(&self.0.hooks).observer = Some(Arc::new(observer));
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
