//! A configuration option's name and its value.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

pub const VARIABLES: &str = "aws:elasticbeanstalk:application:environment";
pub const SCHEDULED_ACTION: &str = "aws:autoscaling:scheduledaction";

/// The options that an environment holds.
pub type Options = BTreeMap<OptionKey, Value>;

/// What one template or `settings` block asks for. `None` takes an inherited option away.
pub type Layer = BTreeMap<OptionKey, Option<Value>>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub struct OptionKey {
    pub namespace: String,
    /// A scheduled action's name. Elsewhere Beanstalk adds and renames resources as it likes.
    pub resource: Option<String>,
    pub name: String,
}

impl OptionKey {
    pub fn new(namespace: &str, resource: Option<&str>, name: &str) -> Self {
        let resource = if namespace == SCHEDULED_ACTION { resource } else { None };
        Self { namespace: namespace.into(), resource: resource.map(Into::into), name: name.into() }
    }

    /// The environment's description. It travels in the same call as options, so it is one here.
    pub fn description() -> Self {
        Self::new("environment", None, "Description")
    }
}

/// The stored form. Tabs part the three names, as any of them may hold a colon or a dot.
impl From<OptionKey> for String {
    fn from(key: OptionKey) -> Self {
        format!("{}\t{}\t{}", key.namespace, key.resource.unwrap_or_default(), key.name)
    }
}

impl From<String> for OptionKey {
    fn from(stored: String) -> Self {
        let mut parts = stored.splitn(3, '\t');
        let mut next = || parts.next().unwrap_or_default();
        Self::new(next(), Some(next()).filter(|resource| !resource.is_empty()), next())
    }
}

/// `[resource.]namespace:name`, the form that `ignore` matches.
impl fmt::Display for OptionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(resource) = &self.resource {
            write!(f, "{resource}.")?;
        }
        write!(f, "{}:{}", self.namespace, self.name)
    }
}

/// A setting's value. It may be a secret, so it cannot be displayed or serialised by accident.
#[derive(Clone, PartialEq, Eq)]
pub struct Value(String);

impl Value {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}
