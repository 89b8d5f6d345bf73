//! All that Beanstalk holds, and how calls find things in it.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde_json::Value;

use super::branch::Branch;
use super::params::{Tags, invalid, missing, required};
use super::saved::Template;
use super::script::Script;
use super::{Environment, Health, Status};
use crate::{ApiError, Call, Reply};

pub struct Application {
    pub description: Option<String>,
    pub created: SystemTime,
    pub lifecycle: Value,
}

#[derive(Clone, Debug)]
pub struct Version {
    pub application: String,
    pub label: String,
    pub description: Option<String>,
    /// A bundle is a bucket and key, with no version id: Beanstalk reads the key at each deploy.
    pub bundle: Option<(String, String)>,
    /// The status is as on the wire, in upper case.
    pub status: &'static str,
    pub created: SystemTime,
    pub updated: SystemTime,
    pub(super) sequence: u64,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub time: SystemTime,
    pub application: String,
    pub environment: String,
    pub environment_id: String,
    pub request_id: Option<String>,
    pub severity: &'static str,
    pub message: String,
}

/// A step is what a timer does. It names an environment by position, with the timer's epoch.
pub enum Step {
    Process((String, String)),
    Finish(usize, u64),
    Turn(usize, u64, Health),
    Swap([usize; 2], String),
}

#[derive(Default)]
pub struct Beanstalk {
    /// These are the branches that differ from their defaults, by name.
    pub branches: BTreeMap<String, Branch>,
    pub applications: BTreeMap<String, Application>,
    /// Versions are kept by application and label.
    pub versions: BTreeMap<(String, String), Version>,
    /// These are deleted versions, with when each leaves the listing.
    pub lingering: Vec<(SystemTime, Version)>,
    /// Terminated environments stay here, so a position identifies an environment for good.
    pub environments: Vec<Environment>,
    /// These API edits did not reach their file. Each has its key and its `Object::sequence`.
    pub unwritten: BTreeMap<String, (u64, Template)>,
    /// Tags are kept by ARN.
    pub tags: BTreeMap<String, Tags>,
    pub events: Vec<Event>,
    /// Each outage is the request id of an update that left an environment with no instance.
    pub outages: Vec<String>,
    pub timers: BTreeMap<(SystemTime, u64), Step>,
    pub sequence: u64,
    /// These are the rate limit's tokens, and when they were counted.
    pub tokens: Option<(f64, SystemTime)>,
    pub script: Script,
}

impl Beanstalk {
    pub fn next_due(&self) -> Option<SystemTime> {
        self.timers.keys().next().map(|(time, _)| *time)
    }

    pub fn schedule(&mut self, due: SystemTime, step: Step) {
        self.sequence += 1;
        self.timers.insert((due, self.sequence), step);
    }

    /// Returns the name of the application that a call is about, which must exist.
    pub fn application<'a>(&self, call: &'a Call) -> Reply<&'a str> {
        let name = required(call, "ApplicationName")?;
        let found = self.applications.contains_key(name).then_some(name);
        found.ok_or_else(|| invalid(format!("No Application named '{name}' found.")))
    }

    pub fn versions_of(&self, application: &str) -> impl Iterator<Item = &Version> {
        let from = self.versions.range((application.to_owned(), String::new())..);
        from.map(|(_, version)| version).take_while(move |found| found.application == application)
    }

    pub fn version(&self, application: &str, label: &str) -> Option<&Version> {
        self.versions.get(&(application.to_owned(), label.to_owned()))
    }

    /// Checks that a label can be deployed.
    pub fn usable(&self, application: &str, label: &str) -> Reply<()> {
        match self.version(application, label).map(|version| version.status) {
            None => Err(invalid(format!("No Application Version named '{label}' found."))),
            Some(status @ ("PROCESSING" | "FAILED")) => Err(invalid(format!(
                "Application version {label} is unusable because its status is {status}."
            ))),
            Some(_) => Ok(()),
        }
    }

    pub fn live(&self, name: &str) -> Option<usize> {
        let is_it = |env: &Environment| env.name == name && env.status != Status::Terminated;
        self.environments.iter().position(is_it)
    }

    /// Finds the environment in a call's `{role}EnvironmentId` or `{role}EnvironmentName`. Only an
    /// id finds a terminated one.
    pub fn addressed(&self, call: &Call, role: &str) -> Reply<usize> {
        let [id, name] = ["Id", "Name"].map(|by| call.param(&format!("{role}Environment{by}")));
        let (by, given, found) = match (id, name) {
            (Some(id), _) => ("Id", id, self.environments.iter().position(|env| env.id == id)),
            (_, Some(name)) => ("Name", name, self.live(name)),
            _ => return Err(missing("either EnvironmentId or EnvironmentName")),
        };
        let application = call.param("ApplicationName");
        let belongs =
            |at: &usize| application.is_none_or(|name| name == self.environments[*at].application);
        found.filter(belongs).ok_or_else(|| {
            let rest = format!("not found with {by}: {given} in account '{}'", call.account);
            invalid(match call.operation.as_str() {
                "UpdateEnvironment" => format!("Environment {rest}"),
                "SwapEnvironmentCNAMEs" => format!("{} environment {rest}", role.to_lowercase()),
                _ => format!("No Environment found for Environment{by} = '{given}'."),
            })
        })
    }

    pub fn ready(&self, at: usize) -> Reply<usize> {
        let env = &self.environments[at];
        let idle = env.status == Status::Ready && !self.script.jammed.contains(&env.name);
        idle.then_some(at).ok_or_else(|| self.wrong_state(at, "Ready"))
    }

    pub fn wrong_state(&self, at: usize, wanted: &str) -> ApiError {
        let name = &self.environments[at].name;
        invalid(format!(
            "Environment named {name} is in an invalid state for this operation. Must be {wanted}."
        ))
    }

    pub fn scripted(&self, name: &str) -> usize {
        self.live(name).unwrap_or_else(|| panic!("the sandbox has no environment {name}"))
    }
}
