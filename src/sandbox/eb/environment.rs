//! An environment's true state, with the operation that is under way in it.

use std::time::{Duration, SystemTime};

use super::options::{Configuration, VARIABLES};
use super::{OptionKey, Options, Tier};
use crate::health::Health;

/// A status is named as on the wire, like `Health`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Launching,
    Updating,
    Ready,
    Aborting,
    Terminating,
    Terminated,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub id: String,
    pub label: Option<String>,
    pub deployment: u64,
    /// The status is `Deployed` or `Failed`.
    pub status: &'static str,
}

#[derive(Clone, Debug)]
pub struct Environment {
    pub id: String,
    pub name: String,
    pub application: String,
    pub description: Option<String>,
    /// The label is the last version deployed successfully.
    pub label: Option<String>,
    pub status: Status,
    pub health: Health,
    pub cname: Option<String>,
    pub tier: Tier,
    pub solution_stack: Option<String>,
    /// Whether its defaults are those of a system before Amazon Linux 2023.
    pub has_old_defaults: bool,
    /// This is the saved configuration that it was launched from.
    pub template: Option<String>,
    /// The options are what was set directly or loaded from a template, as it was sent.
    pub options: Options,
    pub instances: Vec<Instance>,
    pub created: SystemTime,
    pub updated: SystemTime,
    pub(super) operation: Option<Operation>,
    /// The epoch grows with each operation, so that earlier timers can tell that they are stale.
    pub(super) epoch: u64,
    /// These are the options of a configuration update that failed, until the next one.
    pub(super) failed_draft: Option<Options>,
}

impl Environment {
    pub fn option(&self, namespace: &str, name: &str) -> Option<&str> {
        self.options.get(&OptionKey::new(namespace, name)).map(String::as_str)
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.option(VARIABLES, name)
    }

    /// Returns the version that is being deployed.
    pub fn moving_to(&self) -> Option<&str> {
        let Work::Update(change) = self.work()? else { return None };
        change.label.as_deref()
    }

    /// Whether an operation is under way. A restart may leave the status Ready meanwhile.
    pub fn is_busy(&self) -> bool {
        self.operation.is_some()
    }

    pub fn platform_branch(&self) -> Option<String> {
        super::stacks::split(self.solution_stack.as_deref()?).map(|(branch, _)| branch)
    }

    /// Returns the version of its platform, such as `4.7.0`.
    pub fn platform_version(&self) -> Option<&str> {
        self.solution_stack.as_deref().and_then(version_of)
    }

    pub fn cname_prefix(&self) -> Option<&str> {
        self.cname.as_deref()?.split('.').next()
    }

    pub(super) fn work(&self) -> Option<&Work> {
        self.operation.as_ref().map(|operation| &operation.work)
    }

    pub(super) fn configuration(&self) -> Configuration<'_> {
        Configuration { tier: self.tier, options: &self.options }
    }

    pub(super) fn security_group(&self, by_id: bool) -> String {
        if by_id {
            format!("sg-0{}", &hex::encode(&self.id)[8..])
        } else {
            format!("awseb-{}-stack-AWSEBSecurityGroup-{}", self.id, self.id[2..].to_uppercase())
        }
    }

    pub(super) fn endpoint(&self, region: &str) -> String {
        format!("awseb-{}-AWSEBLoa.{region}.elb.amazonaws.com", self.id)
    }
}

pub(super) fn version_of(stack: &str) -> Option<&str> {
    Some(stack.split_once(" running ")?.0.rsplit_once(" v")?.1)
}

/// An ending is how a launch, an update or a restart turns out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Succeeds,
    /// An update returns to Ready with its old label, options and health; a launch ends Red.
    Fails,
    /// It succeeds, and takes this health this long afterwards. With zero it is never Green.
    Turns(Health, Duration),
    /// It succeeds, and turns Red this long after users reach it: see `Eb::visit`. Without users it
    /// is Green.
    TurnsUnderTraffic(Duration),
    /// A change of settings ends with an error, and its values stay. It is Red while it has them.
    AppliedWithErrors,
    /// It succeeds, and is then Green and Red by turns, each for this long. It ends Red.
    Flaps(Duration),
    /// It stays busy until it is aborted, or until `Eb::finish`.
    NeverEnds,
}

impl Ending {
    /// Returns how long health stays as it is once the operation has ended.
    pub(super) fn delay(self) -> Duration {
        match self {
            Self::Turns(_, after) | Self::TurnsUnderTraffic(after) | Self::Flaps(after) => after,
            _ => Duration::ZERO,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Operation {
    pub request_id: String,
    pub work: Work,
    pub started: SystemTime,
    /// These are the health and `DateUpdated` from before the call.
    pub before: (Health, SystemTime),
    pub ending: Ending,
}

#[derive(Clone, Debug)]
pub enum Work {
    Launch,
    Update(Change),
    /// It undoes a configuration update that failed.
    Revert,
    Abort(Change),
    Restart,
    Swap,
    Tag,
    Terminate,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub label: Option<String>,
    pub options: Option<Options>,
    pub solution_stack: Option<String>,
}
