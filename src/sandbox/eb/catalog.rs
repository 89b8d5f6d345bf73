//! The options that Beanstalk knows, read from `catalog.txt`.

use std::sync::LazyLock;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::clock;

pub static CATALOG: LazyLock<Vec<Namespace>> = LazyLock::new(|| {
    let mut catalog: Vec<Namespace> = Vec::new();
    for line in include_str!("catalog.txt").lines().filter(|line| !line.is_empty()) {
        if line.starts_with('[') {
            catalog.push(Namespace::parse(line).expect("a catalogue heading"));
        } else if let Some(namespace) = catalog.last_mut() {
            namespace.options.push(Definition::parse(line).expect("a catalogue entry"));
        }
    }
    catalog
});

pub struct Namespace {
    pub pattern: &'static str,
    pub scope: Scope,
    pub resource: Option<&'static str>,
    pub options: Vec<Definition>,
}

/// A scope is the environments that a namespace applies to.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    All,
    /// The environment is not a single instance.
    Scaling,
    Classic,
    ClassicOrSingle,
    /// The environment has an application or network load balancer.
    V2,
    Worker,
    Cluster,
    Database,
}

pub struct Definition {
    pub name: &'static str,
    pub kind: Kind,
    pub default: Option<&'static str>,
    pub fixed: bool,
    pub web_only: bool,
}

/// A kind says what a value may be, and how it comes back.
#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// It comes back exactly, even when empty.
    Exact,
    /// It comes back as sent, and empty as the default.
    Text,
    Boolean,
    Number(i64, i64),
    Choice(Vec<String>),
    /// It comes back sorted, without spaces.
    Set,
    /// It comes back in order, with a space after each comma.
    Spaced,
    /// It comes back as a set, plus the environment's own security group.
    Groups,
    /// It comes back as a set, and empty as the group that was made for the load balancer.
    BalancerGroups,
    /// It comes back as sent, and empty as the queue that was made for the worker.
    Queue,
    /// It comes back as a list, plus the CNAME behind a shared load balancer.
    Hosts,
    /// It comes back without spaces, and with `null` for a source group.
    Ssh,
    /// An ARN becomes a name.
    Profile,
    /// A name becomes an ARN.
    Role,
    Interval,
    Json,
    Upper,
    Time,
    Secret,
    /// It is accepted, and never described.
    Hidden,
    /// It is described, and never accepted.
    Unsendable,
}

pub fn find(namespace: &str, name: &str) -> Option<(&'static Namespace, &'static Definition)> {
    let found = CATALOG.iter().find(|entry| entry.covers(namespace))?;
    let named = |name| found.options.iter().find(|option| option.name == name);
    Some((found, named(name).or_else(|| named("*"))?))
}

/// Reads the name of a `Scope` or a `Kind`.
fn variant<T: DeserializeOwned>(word: &str) -> Option<T> {
    serde_json::from_value(word.into()).ok()
}

impl Namespace {
    fn parse(line: &'static str) -> Option<Self> {
        let mut words = line.split(' ');
        let pattern = words.next()?.trim_matches(['[', ']']);
        let scope = variant(words.next()?)?;
        Some(Self { pattern, scope, resource: words.next(), options: Vec::new() })
    }

    pub fn covers(&self, namespace: &str) -> bool {
        let stem = self.pattern.strip_suffix('*');
        stem.map_or(self.pattern == namespace, |stem| namespace.starts_with(stem))
    }
}

impl Definition {
    fn parse(line: &'static str) -> Option<Self> {
        let mut fields = line.split('|').map(str::trim);
        let (name, mut words) = (fields.next()?, fields.next()?.split(' '));
        let kind = match words.next()? {
            "number" => Kind::Number(words.next()?.parse().ok()?, words.next()?.parse().ok()?),
            "choice" => Kind::Choice(words.map(str::to_owned).collect()),
            word => variant(word)?,
        };
        let default = fields.next().filter(|text| !text.is_empty()).map(|t| t.trim_matches('"'));
        let flags = fields.next().unwrap_or_default();
        let (fixed, web_only) = (flags.contains("fixed"), flags.contains("web"));
        Some(Self { name, kind, default, fixed, web_only })
    }

    /// Says why a value is refused, if it is.
    pub fn objection(&self, value: &str) -> Option<String> {
        let is = |word: &str| word.eq_ignore_ascii_case(value);
        Some(match &self.kind {
            Kind::Unsendable => "Value cannot be set.".into(),
            _ if value.is_empty() => return None,
            Kind::Boolean if !is("true") && !is("false") => "Invalid Boolean value.".into(),
            Kind::Choice(choices) if !choices.iter().any(|choice| is(choice)) => {
                format!("Value is not one of the allowed values: [{}]", choices.join(", "))
            }
            Kind::Number(min, max) => match value.trim().parse::<i64>() {
                Err(_) => "Value is not a valid integer.".into(),
                Ok(n) if n < *min => format!("Value is less than minimum allowed value: {min}"),
                Ok(n) if n > *max => format!("Value exceeds maximum allowed value: {max}"),
                Ok(_) => return None,
            },
            Kind::Json if value.parse::<Value>().is_err() => "Value is not valid JSON.".into(),
            Kind::Time if clock::parse(value).is_none() => "Value is not a valid time.".into(),
            _ => return None,
        })
    }
}
