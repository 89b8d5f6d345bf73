//! AWS's words, turned into types. Nothing else tests the text of a message.

use crate::model::EventKind;

/// What an error's code or message may say, where its HTTP status does not tell.
#[derive(Clone, Copy)]
pub enum Meaning {
    /// The environment is busy, or has just gone.
    NotNow,
    NoSuchVersion,
    NoApplication,
    NoBundle,
    Exists,
    QuotaFull,
    /// Beanstalk could not read a file in S3.
    FileDenied,
    /// Something was not permitted, at any depth of the call.
    Denial,
    /// The SDK could not get credentials, and so sent nothing.
    Credentials,
    NoCredentials,
    EmptyProfile,
}

impl Meaning {
    pub fn is_in(self, text: &str) -> bool {
        let phrases = match self {
            Self::NotNow => {
                "OperationInProgressFailure|invalid state|Must be Ready|not found with Name|\
                 No Environment found"
            }
            Self::NoSuchVersion => "No Application Version named",
            Self::NoApplication => "No Application named",
            Self::NoBundle => "Reason: Not Found",
            Self::Exists => "already exists",
            Self::QuotaFull => "TooManyApplicationVersions",
            Self::FileDenied => "Access Denied",
            Self::Denial => "denied|not authorized|permission",
            Self::Credentials => "credential",
            Self::NoCredentials => "no credentials found",
            Self::EmptyProfile => "provider was not enabled",
        };
        phrases.split('|').any(|phrase| text.contains(phrase))
    }
}

/// The kind of one of Beanstalk's events, which is `severe` if it is an error.
pub fn event_kind(text: &str, severe: bool) -> EventKind {
    let lower = text.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    let failed = severe
        || says(&["was reverted", "but with errors", "issues during launch"])
        || says(&["aborting", "aborted", "abortenvironmentupdate"]);
    let completed = says(&["update completed successfully", "createenvironment completed"])
        || says(&["successfully deployed new configuration"]);
    let kinds = [
        (says(&["environment health has"]), EventKind::Other),
        (says(&["swapping cnames", "swapenvironmentcnames"]), EventKind::Swapping),
        (says(&["'s configuration settings"]) && !severe, EventKind::Configuring),
        (says(&["successfully launched environment"]), EventKind::Completed),
        (failed, EventKind::Failed),
        (says(&["deploying new version"]), EventKind::Deploying),
        (completed, EventKind::Completed),
    ];
    kinds.into_iter().find(|(applies, _)| *applies).map_or(EventKind::Other, |(_, kind)| kind)
}
