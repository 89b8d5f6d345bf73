//! The names that Beanstalk knows things by, checked once at the edge.

use std::{borrow::Borrow, fmt, ops::Deref, str::FromStr};

use serde::{Deserialize, Serialize};

/// A name that Beanstalk would refuse.
#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not a valid {kind}: use {rule}")]
pub struct BadName {
    text: String,
    kind: &'static str,
    rule: &'static str,
}

macro_rules! name {
    ($name:ident, $kind:literal, $rule:literal, $valid:expr) => {
        #[doc = concat!("A valid ", $kind, ".")]
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            /// Takes a name that Beanstalk reported, whatever its shape.
            pub fn known(text: impl Into<String>) -> Self {
                Self(text.into())
            }
        }

        impl FromStr for $name {
            type Err = BadName;

            fn from_str(text: &str) -> Result<Self, BadName> {
                let bad = || BadName { text: text.into(), kind: $kind, rule: $rule };
                if $valid(text) { Ok(Self(text.into())) } else { Err(bad()) }
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

name!(App, "application name", "1 to 100 characters and no slash", is_segment);
name!(Label, "version label", "1 to 100 characters and no slash", is_segment);
name!(TemplateName, "template name", "1 to 100 characters and no slash", is_segment);
name!(EnvName, "environment name", "4 to 40 letters, digits and inner hyphens", is_environment);

fn is_segment(text: &str) -> bool {
    (1..=100).contains(&text.encode_utf16().count())
        && !text.contains(|c: char| c == '/' || c.is_control())
}

fn is_environment(text: &str) -> bool {
    (4..=40).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        && !text.starts_with('-')
        && !text.ends_with('-')
}
