//! What Beanstalk reports, without the SDK's types.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    App, EnvName, Health, Label, Message, OptionKey, Options, Platform, PlatformArn, Tier, Value,
    options,
};

#[derive(Clone, Debug)]
pub struct Environment {
    pub app: App,
    pub name: EnvName,
    pub id: String,
    pub arn: String,
    pub status: Status,
    pub health: Health,
    pub label: Option<Label>,
    pub cname: Option<String>,
    pub tier: Tier,
    /// Its solution stack's name, and its platform's ARN.
    pub platform: Vec<Platform>,
    pub linux: bool,
    /// Whether its platform may run a lone Docker file.
    pub docker: bool,
    pub description: Value,
    pub created: Timestamp,
    pub updated: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Status {
    Ready,
    Launching,
    /// Also aborting, linking, and any status that Beanstalk may add.
    Updating,
    Terminating,
    Terminated,
}

impl Environment {
    pub fn is_ready(&self) -> bool {
        self.status == Status::Ready
    }

    pub fn is_alive(&self) -> bool {
        !matches!(self.status, Status::Terminating | Status::Terminated)
    }

    pub fn platform_arn(&self) -> Option<PlatformArn> {
        self.platform.iter().find_map(|platform| match platform {
            Platform::Arn(arn) => PlatformArn::parse(arn),
            Platform::SolutionStack(_) => None,
        })
    }

    pub fn prefix(&self) -> Option<String> {
        options::cname_prefix(self.cname.as_deref()?)
    }

    pub fn holds(&self, prefix: &str) -> bool {
        self.is_alive() && self.prefix().is_some_and(|held| held.eq_ignore_ascii_case(prefix))
    }
}

#[derive(Clone, Debug)]
pub struct Application {
    pub name: App,
    pub arn: String,
    pub lifecycle_policy: bool,
}

#[derive(Clone, Debug)]
pub struct Version {
    pub app: App,
    pub label: Label,
    pub status: VersionStatus,
    pub bundle: Option<Location>,
    pub description: Option<String>,
    pub created: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VersionStatus {
    Usable,
    Processing,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    pub bucket: String,
    pub key: String,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub time: Timestamp,
    pub request: Option<String>,
    pub kind: EventKind,
    pub message: Message,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    /// An update of any kind has begun.
    Updating,
    Deploying,
    Configuring,
    Swapping,
    Restarting,
    Completed,
    /// An error, an abort or a revert, whatever its severity.
    Failed,
    Other,
}

impl EventKind {
    /// What an event of this kind says, if it is a step of an update. Its own words may quote a value.
    pub fn words(self) -> Option<&'static str> {
        Some(match self {
            Self::Updating => "Environment update is starting.",
            Self::Deploying => "Deploying the new version.",
            Self::Configuring => "Updating the settings.",
            Self::Swapping => "Swapping CNAMEs.",
            Self::Restarting => "Restarting the application servers.",
            Self::Completed => "Beanstalk has completed it.",
            Self::Failed | Self::Other => return None,
        })
    }
}

/// An error that validation found.
#[derive(Clone, Debug)]
pub struct Problem {
    pub option: Option<OptionKey>,
    pub message: Message,
}

/// An environment to create.
#[derive(Clone, Debug)]
pub struct Launch {
    pub env: EnvName,
    pub platform: Platform,
    pub tier: Tier,
    pub options: Options,
    pub tags: BTreeMap<String, String>,
    pub label: Option<Label>,
    pub cname_prefix: Option<String>,
}

/// How Beanstalk answered a call to create a version.
#[derive(Debug)]
pub enum Creation {
    Created(Box<Version>),
    Exists,
    NoApplication,
    NoBundle,
    QuotaFull,
}

/// How Beanstalk answered a call that must not be repeated blindly.
#[derive(Clone, Debug)]
pub enum Answer {
    Accepted {
        request: Option<String>,
    },
    /// Certainly not taken, and worth sending again: throttled, say.
    NotNow,
    /// Not taken, because Beanstalk says that the environment is busy or gone.
    NotReady,
    NoSuchVersion,
    Refused(Message),
    /// The reply was lost. Beanstalk may or may not have taken the call.
    Unknown,
}
