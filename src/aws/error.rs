//! A failed call, sorted by what can be done about it.

use std::{error::Error as _, fmt, iter};

use aws_smithy_runtime_api::client::{orchestrator::HttpResponse, result::SdkError};
use aws_smithy_types::error::metadata::ProvideErrorMetadata;

use super::wording::{Meaning, missing_right};
use crate::model::{Alert, Message, Notice, Value, printable};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub struct Error {
    /// The call, as IAM spells it: `service:Operation`.
    pub call: &'static str,
    pub cause: Cause,
    pub code: String,
    pub(super) message: Value,
    /// What is shown in place of a message that may repeat a setting.
    instead: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The ledger changed since it was read.
    Conflict,
    /// The record holds a field of a later release, and so may not be written.
    Newer,
    Throttled,
    /// No usable reply came. The call may have taken effect.
    Unknown,
    Credentials,
    Denied,
    /// The service understood, and said no with this HTTP status.
    Refused(u16),
}

impl Error {
    pub fn new(call: &'static str, cause: Cause, message: impl Into<String>) -> Self {
        Self { call, cause, code: String::new(), message: Value::new(message), instead: None }
    }

    pub fn from_sdk<E>(call: &'static str, error: SdkError<E, HttpResponse>) -> Self
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let SdkError::ServiceError(service) = &error else {
            let chain = iter::successors(error.source(), |error| (*error).source());
            let chain: Vec<_> = chain.map(ToString::to_string).collect();
            let unsent = chain.iter().any(|text| Meaning::Credentials.is_in(text));
            let cause = if unsent { Cause::Credentials } else { Cause::Unknown };
            return Self::new(call, cause, chain.last().cloned().unwrap_or(error.to_string()));
        };
        let code = error.code().unwrap_or_default();
        let is_any = |parts: &[&str]| parts.iter().any(|part| code.contains(part));
        let status = service.raw().status().as_u16();
        let cause = match status {
            _ if is_any(&["Throttl", "ThroughputExceeded"]) => Cause::Throttled,
            429 => Cause::Throttled,
            500.. => Cause::Unknown,
            _ if is_any(&["Token", "AccessKeyId", "Signature", "UnrecognizedClient"]) => {
                Cause::Credentials
            }
            403 => Cause::Denied,
            _ if code.contains("AccessDenied") => Cause::Denied,
            _ => Cause::Refused(status),
        };
        let message = error.message().map_or_else(|| format!("HTTP status {status}"), String::from);
        Self { code: code.into(), ..Self::new(call, cause, message) }
    }

    /// `from_sdk`, as the function that `map_err` takes.
    pub fn of<E>(call: &'static str) -> impl Fn(SdkError<E, HttpResponse>) -> Self
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        move |error| Self::from_sdk(call, error)
    }

    pub fn is_conflict(&self) -> bool {
        self.cause == Cause::Conflict
    }

    /// Whether trying again is pointless until someone has mended something.
    pub fn is_lasting(&self) -> bool {
        matches!(self.cause, Cause::Denied | Cause::Refused(_) | Cause::Newer)
    }

    /// Says what it is about.
    pub fn about(self, subject: &str) -> Self {
        Self { message: Value::new(format!("{subject}: {}", self.message.expose())), ..self }
    }

    /// Keeps of its message only the right that is missing, for a call that carried or read settings.
    pub(super) fn without_words(self) -> Self {
        if matches!(self.cause, Cause::Credentials | Cause::Unknown) && self.code.is_empty() {
            return self;
        }
        let right = missing_right(self.message.expose()).map(|it| format!("it lacks {it}"));
        let file = self.means(Meaning::FileDenied).then(|| "Access Denied to a file in S3".into());
        Self { instead: Some(right.or(file).unwrap_or("see CloudTrail".into())), ..self }
    }

    /// Passes over a write that someone else has made first, or that a later release must make.
    pub fn unless_conflict(self) -> Result<()> {
        if matches!(self.cause, Cause::Conflict | Cause::Newer) { Ok(()) } else { Err(self) }
    }

    pub(super) fn means(&self, meaning: Meaning) -> bool {
        meaning.is_in(&self.code) || meaning.is_in(self.message.expose())
    }

    /// An alert about it, which AWS's own words identify.
    pub fn alert(&self, notice: Notice) -> Alert {
        let alert = Alert::new(notice, (self.call, &self.code, self.words()));
        if self.instead.is_some() { alert.by_facts_alone() } else { alert }
    }

    /// AWS's message, made safe to pass on. Beanstalk's may quote a value.
    fn words(&self) -> String {
        match &self.instead {
            Some(words) => words.clone(),
            None if self.call.starts_with("elasticbeanstalk:") => {
                self.to_message().scrubbed(&[], [])
            }
            None => printable(self.message.expose()),
        }
    }

    pub(super) fn to_message(&self) -> Message {
        Message::new(self.message.expose())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const LOG_IN: &str = "run `aws configure` or `aws sso login`, or pass --profile";
        let (Self { call, code, .. }, message) = (self, self.words());
        match self.cause {
            Cause::Conflict => write!(f, "the ledger keeps changing under this request: try again"),
            Cause::Credentials if self.means(Meaning::NoCredentials) => {
                write!(f, "no AWS credentials: {LOG_IN}")
            }
            Cause::Credentials if self.means(Meaning::EmptyProfile) => {
                write!(f, "that --profile has no credentials: see `aws configure list-profiles`")
            }
            Cause::Credentials => write!(f, "no usable AWS credentials ({message}): {LOG_IN}"),
            Cause::Denied => {
                write!(f, "{call} was denied, so check the caller's policy: {message}")
            }
            _ if code.is_empty() => write!(f, "{call} failed: {message}"),
            _ => write!(f, "{call} failed with {code}: {message}"),
        }
    }
}
