//! A sandbox with the controller attached, and the application `shop`.
//!
//! Tests run on a paused clock: `#[tokio::test(start_paused = true)]`.

use std::{ops::Deref, time::Duration};

use beanpole::{
    cli::{self, Cli, Out},
    local,
    model::option::VARIABLES,
    sandbox::{Call, Environment, Function, NewEnvironment, Sandbox, Service, Setup},
};
use clap::Parser;
use serde_json::{Value, json};

pub const STACK: &str = "64bit Amazon Linux 2023 v4.7.0 running Python 3.13";

pub struct World {
    sandbox: Sandbox,
    /// The linked sandboxes live as long as any of their worlds.
    _linked: Vec<Sandbox>,
}

impl Deref for World {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

/// Whatever a test made the functions and the command do, their policies must allow it.
impl Drop for World {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            crate::iam::assert_allowed(self);
        }
    }
}

/// What a command printed, and its exit code.
#[derive(Debug)]
pub struct Run {
    pub code: u8,
    pub out: String,
    pub err: String,
}

impl Run {
    /// The standard output as one line, however it was aligned and wrapped.
    pub fn words(&self) -> String {
        Vec::from_iter(self.out.split_whitespace()).join(" ")
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

impl World {
    /// Each environment is Ready and Green on `v0`, which someone else registered.
    pub async fn new(environments: &[&str]) -> Self {
        Self::with(Setup::default(), environments).await
    }

    pub async fn with(setup: Setup, environments: &[&str]) -> Self {
        let [world] = Self::linked_with([setup], [environments]).await;
        world
    }

    /// Stacks in accounts and regions of their own, each of which may promote from the one before
    /// it. Whatever lets time pass in one does so in all.
    pub async fn linked<const N: usize>(environments: [&[&str]; N]) -> [Self; N] {
        Self::linked_with(local::chain(&Setup::default()), environments).await
    }

    /// As `linked`, with only the grants that the setups have.
    pub async fn linked_with<const N: usize>(
        setups: [Setup; N],
        environments: [&[&str]; N],
    ) -> [Self; N] {
        let observes =
            |setup: &Setup| setup.parameters.get("ObserveOnly").is_some_and(|it| it == "true");
        let observe_only = setups.each_ref().map(observes);
        let sandboxes = local::start_linked(setups).await;
        std::array::from_fn(|at| {
            let sandbox = sandboxes[at].clone();
            local::attach(&sandbox, observe_only[at]);
            sandbox.eb().add_application("shop");
            for name in environments[at] {
                sandbox.eb().add_environment(NewEnvironment::new("shop", name).label("v0"));
            }
            Self { _linked: sandbox.linked(), sandbox }
        })
    }

    /// The value by which another world's manifest names this one: `stacks: {staging: ADDRESS}`.
    pub fn address(&self) -> String {
        local::address(self)
    }

    pub fn manifest(&self, text: &str) {
        self.put_object("shop/beanpole.yml", text.to_owned());
    }

    /// A template that sets these variables. Returns its S3 version id.
    pub fn template(&self, name: &str, variables: &[(&str, &str)]) -> String {
        self.put_object(&format!("shop/templates/{name}.cfg.yml"), template(variables))
    }

    /// Uploads `LABEL.zip`, whose bytes follow from the label.
    pub fn upload(&self, label: &str) {
        self.put_object(&format!("shop/{label}.zip"), bundle(label));
    }

    /// Uploads, and waits until a rollout with the default watch would have ended.
    pub async fn release(&self, label: &str) {
        self.upload(label);
        self.minutes(6).await;
    }

    pub async fn minutes(&self, minutes: u64) {
        self.advance(Duration::from_secs(60 * minutes)).await;
    }

    /// Runs the hourly cleanup now.
    pub async fn clean_up(&self) {
        let event =
            json!({ "source": "aws.events", "detail-type": "Scheduled Event", "detail": {} });
        self.invoke(Function::Cleanup, event).await.unwrap();
    }

    pub fn env(&self, name: &str) -> Environment {
        self.eb().environment(name).unwrap_or_else(|| panic!("there is no environment {name}"))
    }

    pub fn label(&self, name: &str) -> String {
        self.env(name).label.unwrap_or_default()
    }

    /// The versions that Beanstalk has, sorted.
    pub fn labels(&self) -> Vec<String> {
        self.eb().versions("shop").into_iter().map(|version| version.label).collect()
    }

    /// Forgets the calls so far, once they have been held against the policies.
    pub fn clear_calls(&self) {
        crate::iam::assert_allowed(self);
        self.sandbox.clear_calls();
    }

    /// Every call to Beanstalk that could change something.
    pub fn writes(&self) -> Vec<Call> {
        let is_write = |call: &Call| call.service == Service::Beanstalk && !call.is_read();
        self.calls().into_iter().filter(is_write).collect()
    }

    /// What each UpdateEnvironment for it asked for: a label, a platform version, or `settings`.
    pub fn updates(&self, name: &str) -> Vec<String> {
        let is_update = |call: &Call| {
            call.operation == "UpdateEnvironment" && call.param("EnvironmentName") == Some(name)
        };
        let what = |call: Call| {
            let platform = call.param("PlatformArn").and_then(|arn| arn.rsplit('/').next());
            call.param("VersionLabel").or(platform).unwrap_or("settings").to_owned()
        };
        self.writes().into_iter().filter(is_update).map(what).collect()
    }

    /// The details of the events that beanpole published with this detail-type.
    pub fn said(&self, kind: &str) -> Vec<Value> {
        let is_it = |event: &Value| event["source"] == "beanpole" && event["detail-type"] == kind;
        self.published().into_iter().filter(is_it).map(|event| event["detail"].clone()).collect()
    }

    /// Runs `beanpole ARGS` in this process, as the caller `operator`, while time goes on.
    pub async fn cli(&self, args: &str) -> Run {
        self.cli_as("operator", args).await
    }

    pub async fn cli_as(&self, caller: &str, args: &str) -> Run {
        self.cli_with(caller, args.split(' ').map(String::from).collect()).await
    }

    pub async fn cli_with(&self, caller: &str, args: Vec<String>) -> Run {
        let cli = Cli::try_parse_from(["beanpole".into()].into_iter().chain(args)).unwrap();
        let out = Out::keeping(cli.global.json);
        let code = tokio::select! {
            biased;
            exit = Box::pin(cli::run(cli, &out, Some(self.config(caller)))) => exit as u8,
            () = self.run() => unreachable!("the sandbox runs for ever"),
        };
        let [out, err] = out.kept();
        Run { code, out, err }
    }

    /// Two more resyncs send nothing and publish nothing, and no message was lost.
    pub async fn assert_at_rest(&self) {
        let before = (self.writes().len(), self.published().len());
        self.minutes(31).await;
        let sent: Vec<_> =
            self.writes().split_off(before.0).into_iter().map(|call| call.params).collect();
        assert_eq!(sent, [Value::Null; 0], "more was sent to Beanstalk");
        let mut published = self.published().split_off(before.1);
        published.retain(|event| {
            event["source"] == "beanpole" && event["detail-type"] != "Upload Found"
        });
        assert_eq!(published, [Value::Null; 0], "more was published");
        assert!(self.dead_letters().is_empty(), "{:?}", self.dead_letters());
    }
}

pub fn bundle(content: &str) -> Vec<u8> {
    local::zip(&[("Procfile", "web: ./run"), ("run", content)])
}

/// A template's text, with a platform and these variables.
pub fn template(variables: &[(&str, &str)]) -> String {
    let variables: serde_json::Map<_, _> =
        variables.iter().map(|(name, value)| (name.to_string(), json!(value))).collect();
    template_with(json!({ VARIABLES: variables }))
}

/// A template's text, with a platform and these `OptionSettings`.
pub fn template_with(options: Value) -> String {
    let template = json!({
        "AWSConfigurationTemplateVersion": "1.1.0.0",
        "SolutionStack": STACK,
        "OptionSettings": options,
    });
    template.to_string()
}

/// The messages of the events that beanpole published with this detail-type.
pub fn messages(world: &World, kind: &str) -> Vec<String> {
    world.said(kind).iter().map(|detail| detail["message"].as_str().unwrap().to_owned()).collect()
}

/// The message of the only event of this kind.
#[track_caller]
pub fn only_message(world: &World, kind: &str) -> String {
    let mut said = messages(world, kind);
    assert_eq!(said.len(), 1, "{kind}: {said:?}");
    said.remove(0)
}

/// Asserts that exactly one event of the kind was published, and that it has these words.
#[track_caller]
pub fn assert_said(world: &World, kind: &str, words: &str) {
    let message = only_message(world, kind);
    assert!(message.contains(words), "{kind}: {message}");
}
