//! The events that beanpole publishes, and keeps as history.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{App, Author, CheckResult, EnvName, Label, Origin, UNKNOWN, sha256, shorten};

/// Declares each kind of event with its detail-type.
macro_rules! kinds {
    ($($kind:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Kind {
            $(#[serde(rename = $name)] $kind,)*
        }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                }
            }
        }
    };
}

kinds! {
    UploadFound = "Upload Found",
    UploadWaiting = "Upload Waiting",
    VersionRegistered = "Version Registered",
    VersionRejected = "Version Rejected",
    VersionDeleted = "Version Deleted",
    VersionRestored = "Version Restored",
    VersionWithdrawn = "Version Withdrawn",
    RolloutStarted = "Rollout Started",
    RolloutSucceeded = "Rollout Succeeded",
    RolloutFailed = "Rollout Failed",
    RolloutUnproven = "Rollout Unproven",
    RolloutSuperseded = "Rollout Superseded",
    RollbackStarted = "Rollback Started",
    RollbackSucceeded = "Rollback Succeeded",
    RollbackFailed = "Rollback Failed",
    ApprovalNeeded = "Approval Needed",
    CheckRequested = "Check Requested",
    CheckAnswered = "Check Answered",
    StillWaiting = "Still Waiting",
    AlertCleared = "Alert Cleared",
    NoLongerManaged = "No Longer Managed",
    ChangeRequested = "Change Requested",
    ChangePlanned = "Change Planned",
    ChangeRefused = "Change Refused",
    OutsideChange = "Outside Change",
    DriftDetected = "Drift Detected",
    RepairStopped = "Repair Stopped",
    SettingsDiffer = "Settings Differ",
    FileRejected = "File Rejected",
    TemplateMismatch = "Template Mismatch",
    PlatformOutdated = "Platform Outdated",
    QuotaReached = "Quota Reached",
    QuotaExhausted = "Quota Exhausted",
    CleanupWarning = "Cleanup Warning",
}

impl Kind {
    /// Whether a person must act on it, unless the notice itself says otherwise.
    pub fn is_an_alert(self) -> bool {
        use Kind::*;
        matches!(
            self,
            StillWaiting
                | UploadWaiting
                | VersionRejected
                | RolloutFailed
                | RolloutUnproven
                | RollbackFailed
                | ApprovalNeeded
                | ChangeRefused
                | DriftDetected
                | RepairStopped
                | FileRejected
                | TemplateMismatch
                | PlatformOutdated
                | QuotaExhausted
                | CleanupWarning
        )
    }

    /// Whether it is the bad end of a rollout or a rollback.
    pub fn is_a_failure(self) -> bool {
        matches!(self, Self::RolloutFailed | Self::RolloutUnproven | Self::RollbackFailed)
    }

    fn urgency(self) -> Urgency {
        match self {
            Self::AlertCleared => Urgency::Resolved,
            _ if self.is_an_alert() => Urgency::Act,
            _ => Urgency::Routine,
        }
    }

    /// The CloudWatch metric that counts it.
    pub fn metric(self) -> Option<&'static str> {
        Some(match self {
            Self::RolloutStarted => "RolloutsStarted",
            Self::RolloutSucceeded => "RolloutsSucceeded",
            Self::RolloutFailed | Self::RollbackFailed => "RolloutsFailed",
            Self::RollbackStarted => "Rollbacks",
            Self::DriftDetected => "Drifts",
            Self::ChangeRefused | Self::FileRejected | Self::VersionRejected => "Refusals",
            Self::VersionRegistered => "VersionsRegistered",
            Self::VersionDeleted => "VersionsDeleted",
            _ => return None,
        })
    }
}

/// What a notice asks of whoever is on call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Urgency {
    Routine,
    /// Something went wrong, and beanpole is mending it.
    Watch,
    Act,
    /// Something that a person was told of is over.
    Resolved,
}

/// What a rollout changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    Version,
    Settings,
    Launch,
    Swap,
    Platform,
    Restart,
    /// A release that failed a check, with no change of beanpole's under watch.
    Check,
}

/// One event of beanpole's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// An id that sorts by time. It is filled in, with `time`, when the notice is recorded.
    pub id: String,
    pub time: Timestamp,
    pub event: Kind,
    pub message: String,
    /// Formats 1 and 2 stored none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub urgency: Option<Urgency>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub application: Option<App>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<EnvName>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<Subject>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<Label>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<String>,
    /// Who is behind it. While it is empty, it is whoever records the notice.
    #[serde(default = "unknown")]
    pub actor: String,
    #[serde(default)]
    pub reason: Option<String>,
    /// The id of the rollout that it belongs to, or takes back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<String>,
    /// The number of the release that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<u32>,
    /// The SHA-256 of the bundle that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    /// The name of the check that it is about, and the id of that request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check_id: Option<String>,
    /// The answer that was given to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<CheckResult>,
    /// Where the release that is to be checked can be reached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// When the check fails for want of an answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
}

fn unknown() -> String {
    UNKNOWN.into()
}

/// How many notices of one moment are published apart. A transaction holds 100 items, two for each.
const APART: usize = 15;
const MAX_MESSAGE: usize = 4000;

impl Notice {
    pub fn new(event: Kind, message: impl AsRef<str>) -> Self {
        Self {
            id: String::new(),
            time: Timestamp::UNIX_EPOCH,
            event,
            message: shorten(message.as_ref(), MAX_MESSAGE),
            urgency: Some(event.urgency()),
            application: None,
            environment: None,
            change: None,
            label: None,
            key: None,
            cause: None,
            options: Vec::new(),
            actor: String::new(),
            reason: None,
            rollout: None,
            release: None,
            sha256: None,
            check: None,
            check_id: None,
            result: None,
            url: None,
            deadline: None,
        }
    }

    pub fn urgency(&self) -> Urgency {
        self.urgency.unwrap_or(self.event.urgency())
    }

    pub fn with_urgency(self, urgency: Urgency) -> Self {
        Self { urgency: Some(urgency), ..self }
    }

    /// Whether a person should hear of it.
    pub fn needs_attention(&self) -> bool {
        self.urgency() != Urgency::Routine
    }

    /// The notice as it is published. An alert, or the end of one, first says whether the reader
    /// must act, and where.
    pub fn for_readers(&self) -> Self {
        let lead = match self.urgency() {
            Urgency::Act => "Action needed",
            Urgency::Watch => "No action needed yet",
            Urgency::Routine if !self.event.is_an_alert() => return self.clone(),
            Urgency::Routine | Urgency::Resolved => "No action needed",
        };
        let place = self.environment.as_deref().or(self.application.as_deref());
        let place = place.map(|name| format!(" on {name}")).unwrap_or_default();
        let message = shorten(&format!("{lead}{place}: {}", self.message), MAX_MESSAGE);
        Self { message, urgency: Some(self.urgency()), ..self.clone() }
    }

    /// The first few as they are, and the rest as one notice for each kind of event.
    pub fn fold(notices: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut notices = notices.into_iter();
        let mut folded: Vec<_> = notices.by_ref().take(APART).collect();
        let mut rest: Vec<_> = notices.collect();
        rest.sort_by_key(|notice| notice.event.name());
        folded.extend(rest.chunk_by(|a, b| a.event == b.event).map(|same| match same {
            [only] => only.clone(),
            _ => {
                let messages = Vec::from_iter(same.iter().map(|notice| &*notice.message));
                let message = format!("{} more: {}", same.len(), messages.join("; "));
                let app = &same[0].application;
                let application =
                    app.clone().filter(|_| same.iter().all(|it| it.application == *app));
                Self { application, ..Self::new(same[0].event, message) }
            }
        }));
        folded
    }

    /// Gives it its time, its id, and an author if it has none. `place` orders those of one moment.
    pub fn stamp(&mut self, time: Timestamp, place: usize, recorder: &Author) {
        if self.actor.is_empty() {
            self.sign(recorder);
        }
        self.time = time;
        let digest = sha256(serde_json::json!(self).to_string());
        self.id = format!("{}-{place:02}-{}", id_at(time), &digest[..12]);
    }

    pub fn sign(&mut self, author: &Author) {
        (self.actor, self.reason) = (author.actor.clone(), author.reason.clone());
    }

    pub fn origin(mut self, origin: Option<&Origin>) -> Self {
        if let Some(Origin { rollout, author, release }) = origin {
            self.sign(author);
            self.rollout = Some(rollout.clone());
            self.release = *release;
        }
        self
    }

    pub fn app(self, app: &App) -> Self {
        Self { application: Some(app.clone()), ..self }
    }

    pub fn environment(self, name: &EnvName) -> Self {
        Self { environment: Some(name.clone()), ..self }
    }

    pub fn change(self, subject: Subject) -> Self {
        Self { change: Some(subject), ..self }
    }

    pub fn label(self, label: &Label) -> Self {
        Self { label: Some(label.clone()), ..self }
    }

    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    pub fn sha256(self, digest: &str) -> Self {
        Self { sha256: Some(digest.into()), ..self }
    }

    pub fn cause(self, cause: &str) -> Self {
        Self { cause: Some(cause.into()), ..self }
    }

    pub fn options<T: ToString>(self, options: impl IntoIterator<Item = T>) -> Self {
        Self { options: options.into_iter().take(200).map(|key| key.to_string()).collect(), ..self }
    }
}

/// What the ids of the notices at this time begin with.
pub fn id_at(time: Timestamp) -> String {
    format!("{:016}", time.as_microsecond())
}
