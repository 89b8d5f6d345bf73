//! A configuration template, as read from Beanstalk's saved-configuration format.

use std::collections::BTreeMap;

use super::Layer;

#[derive(Clone, Debug, Default)]
pub struct Template {
    pub options: Layer,
    /// The platform, tier and tags are used only to launch an environment.
    pub platform: Option<Platform>,
    pub tier: Option<Tier>,
    pub tags: BTreeMap<String, String>,
    /// The names under `Extensions`, which stand for resources such as a database.
    pub extensions: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Platform {
    Arn(String),
    SolutionStack(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    Web,
    Worker,
    Cluster,
}
