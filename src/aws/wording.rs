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
    /// A change set is empty.
    NoChanges,
    /// CloudFormation gave up on a resource because another had failed.
    Cancelled,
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
            Self::Denial => {
                "was denied|Access Denied|AccessDenied|not authorized to|not have permission"
            }
            Self::Credentials => "credential",
            Self::NoCredentials => "no credentials found",
            Self::EmptyProfile => "provider was not enabled",
            Self::NoChanges => "didn't contain changes|No updates are to be performed",
            Self::Cancelled => "creation cancelled|update cancelled",
        };
        let quoted = text.find(['\'', '"']).zip(text.rfind(['\'', '"']));
        let own = match (self, quoted) {
            // These are said in answer to a call that carries a user's label or value in quotes.
            (Self::NotNow | Self::NoSuchVersion | Self::NoApplication, Some((first, _))) => {
                [&text[..first], ""]
            }
            (Self::Exists | Self::NoBundle, Some((first, last))) => [&text[..first], &text[last..]],
            _ => [text, ""],
        };
        phrases.split('|').any(|phrase| own.iter().any(|part| part.contains(phrase)))
    }
}

/// One of Beanstalk's events, without its advice to deploy again. beanpole does that itself.
pub fn without_advice(text: &str) -> &str {
    text.split(" To ensure all instances are running the same version").next().unwrap_or(text)
}

/// The `service:Action` that a denial names.
pub fn missing_right(text: &str) -> Option<&str> {
    let (_, rest) = text.split_once("perform: ").or(text.split_once("perform the '"))?;
    let right = rest.split(|c: char| !c.is_ascii_alphanumeric() && c != ':').next()?;
    right.contains(':').then_some(right)
}

/// The kind of one of Beanstalk's events, which is `severe` if it is an error. Only a message's
/// opening counts: a label, a name or an application's output may follow it.
pub fn event_kind(text: &str, severe: bool) -> EventKind {
    let lower = text.trim().to_lowercase();
    let opens = |phrases: &str| phrases.split('|').any(|phrase| lower.starts_with(phrase));
    let failed = "the environment was reverted|aborting|abortenvironmentupdate|\
                  environment update was aborted|environment update aborted|\
                  update environment operation is complete, but with errors|\
                  create environment operation is complete, but with errors";
    let completed = "environment update completed successfully|createenvironment completed|\
                     successfully deployed new configuration|successfully launched environment|\
                     restarted application server";
    let troubled = opens("launched environment") && lower.contains(" issues during launch");
    let configuring = opens("updating environment") && lower.contains("'s configuration settings");
    let kinds = [
        (opens("environment health has"), EventKind::Other),
        (severe || troubled || opens(failed), EventKind::Failed),
        (
            opens("swapping cnames|completed swapping cnames|swapenvironmentcnames"),
            EventKind::Swapping,
        ),
        (opens("environment update is starting"), EventKind::Updating),
        (opens("restartappserver is starting"), EventKind::Restarting),
        (configuring, EventKind::Configuring),
        (opens("deploying new version"), EventKind::Deploying),
        (opens(completed), EventKind::Completed),
    ];
    kinds.into_iter().find(|(applies, _)| *applies).map_or(EventKind::Other, |(_, kind)| kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_text_in_an_event_is_not_read_as_beanstalks() {
        for text in [
            "Incorrect application version \"fix-aborted-orders\" (deployment 4).",
            "Instance deployment: the hook said Deploying new version, was reverted",
            "Created security group named: swapping cnames",
            "Deployed 'Environment update completed successfully'",
        ] {
            assert_eq!(event_kind(text, false), EventKind::Other, "{text}");
        }
        let launched = "Successfully launched environment: aborted-carts";
        assert_eq!(event_kind(launched, false), EventKind::Completed);
    }

    #[test]
    fn a_users_text_in_a_refusal_is_not_read_as_beanstalks() {
        for (meaning, text, expected) in [
            (Meaning::NotNow, "No Application Version named 'invalid state' found.", false),
            (Meaning::NotNow, "Invalid option value: 'Must be Ready' (Namespace: 'a')", false),
            (Meaning::NotNow, "No Environment found for EnvironmentName = 'a'.", true),
            (Meaning::NoSuchVersion, "Bad value: 'No Application Version named'", false),
            (Meaning::Exists, "No Application named 'already exists' found.", false),
            (Meaning::Exists, "Application 'a' already exists.", true),
        ] {
            assert_eq!(meaning.is_in(text), expected, "{text}");
        }
    }
}
