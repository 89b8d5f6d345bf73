//! Which rights some environments need of the stack. Beanstalk changes them with its caller's.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    choose::branch,
    converge::compose_launch,
    input::{EnvInput, Result},
    settings::{desired_settings, settled_options},
};
use crate::model::{
    EnvName, Environment, Grant, Launch, Options, Platform, Tier, Version,
    options::{has_database, text_of},
};

/// All that decides which rights one environment needs.
pub struct Footprint {
    name: EnvName,
    tier: Tier,
    platform: Vec<Platform>,
    options: Options,
    /// The ARN of the bucket with the bundle that it runs, if that is neither Beanstalk's nor ours.
    bundle_bucket: Option<String>,
}

impl Footprint {
    /// Of an environment as it runs. `ours` is the stack's bucket, once there is one.
    pub fn running(env: &Environment, held: Options, versions: &[Version], ours: &str) -> Self {
        let version = versions.iter().find(|version| Some(&version.label) == env.label.as_ref());
        let bucket = version.and_then(|version| version.bundle.as_ref()).map(|it| &it.bucket);
        let foreign = bucket.filter(|name| *name != ours && !name.starts_with("elasticbeanstalk-"));
        let partition = env.arn.split(':').nth(1).unwrap_or_default();
        Self {
            name: env.name.clone(),
            tier: env.tier,
            platform: env.platform.clone(),
            options: held,
            bundle_bucket: foreign.map(|name| format!("arn:{partition}:s3:::{name}")),
        }
    }

    /// Of an environment as its files ask for it, unless it neither runs nor is to be launched.
    pub fn desired(cx: EnvInput) -> Result<Option<Self>> {
        let Some(entry) = cx.entry else { return Ok(None) };
        let Ok(desired) = desired_settings(cx.input, entry)? else { return Ok(None) };
        if let Some(env) = cx.living() {
            let record = cx.input.records.env(cx.name).value.settings;
            let options = settled_options(cx, &desired, &record)?;
            let mut footprint = options.map(|options| Self::running(env, options, &[], ""));
            if let Some(footprint) = &mut footprint {
                footprint.platform.extend(entry.branch.clone().map(Platform::SolutionStack));
            }
            return Ok(footprint);
        }
        if !entry.create {
            return Ok(None);
        }
        let platform = branch::of_launch(cx)?.unwrap_or_default();
        let launch = compose_launch(cx, &desired, None, None, platform).ok();
        Ok(launch.map(|(Launch { env, platform, tier, options, .. }, _)| Self {
            name: env,
            tier,
            platform: vec![platform],
            options,
            bundle_bucket: None,
        }))
    }

    fn text(&self, namespace: &str, name: &str) -> Option<&str> {
        Some(text_of(&self.options, namespace, name)).filter(|text| !text.is_empty())
    }

    fn service_roles(&self) -> impl Iterator<Item = &str> {
        const MANAGED: &str = "aws:elasticbeanstalk:managedactions";
        let managed = match self.text(MANAGED, "ManagedActionsEnabled") {
            Some(word) if word.eq_ignore_ascii_case("true") => {
                self.text(MANAGED, "ServiceRoleForManagedUpdates")
            }
            _ => None,
        };
        self.text("aws:elasticbeanstalk:environment", "ServiceRole").into_iter().chain(managed)
    }

    /// The grants for its kind, and for the resources that it names.
    fn kinds(&self) -> Vec<Grant> {
        const TOPICS: &str = "aws:elasticbeanstalk:sns:topics";
        let is_ecs = |platform: &Platform| {
            let (Platform::Arn(name) | Platform::SolutionStack(name)) = platform;
            name.split([' ', '/']).any(|word| word == "ECS" || word == "Multi-container")
        };
        let topic = self.text(TOPICS, "Notification Topic ARN");
        let own_topic = topic.filter(|arn| !arn.contains(":ElasticBeanstalkNotifications-"));
        let notifies = topic.or(self.text(TOPICS, "Notification Endpoint")).is_some();
        let balancer = self.text("aws:elbv2:loadbalancer", "SharedLoadBalancer");
        let grants = [
            (self.tier == Tier::Worker).then_some(Grant::Workers),
            has_database(&self.options).then_some(Grant::Databases),
            self.platform.iter().any(is_ecs).then_some(Grant::Ecs),
            (notifies && own_topic.is_none()).then_some(Grant::Notifications),
            own_topic.filter(|arn| names_one(arn, ":sns:")).map(|arn| Grant::Topic(arn.into())),
            balancer
                .filter(|arn| names_one(arn, ":loadbalancer/app/"))
                .map(|arn| Grant::SharedBalancer(arn.into())),
            self.bundle_bucket.clone().map(Grant::BundleBucket),
        ];
        grants.into_iter().flatten().collect()
    }
}

/// Whether a value is the ARN of one resource of this kind. A wildcard or a comma would grant more.
fn names_one(arn: &str, kind: &str) -> bool {
    arn.starts_with("arn:")
        && arn.contains(kind)
        && arn.chars().all(|it| it.is_ascii_alphanumeric() || "_+=.@/:-".contains(it))
}

/// The roles of an account, as ARNs.
#[derive(Default)]
pub struct Roles {
    pub all: Vec<String>,
    /// The role in each instance profile, by the profile's ARN.
    pub of_profiles: BTreeMap<String, String>,
}

/// Whether an ARN is the one that an option means, by its name, its path or in full. IAM's names are
/// unique in an account, whatever their path and letter case.
fn is_meant(arn: &str, value: &str) -> bool {
    let name = |text: &str| text.rsplit('/').next().unwrap_or_default().to_lowercase();
    name(arn) == name(value)
}

/// What some environments need.
#[derive(Default)]
pub struct Needs {
    pub grants: BTreeMap<Grant, BTreeSet<EnvName>>,
    pub instance_roles: BTreeSet<String>,
    /// The environments that name a role or an instance profile which IAM does not list.
    pub unknown_roles: BTreeSet<EnvName>,
}

impl Needs {
    pub fn add(&mut self, footprints: &[Footprint], roles: &Roles) {
        for footprint in footprints {
            let profile =
                footprint.text("aws:autoscaling:launchconfiguration", "IamInstanceProfile");
            let instance = profile.map(|value| {
                roles.of_profiles.iter().find(|(arn, _)| is_meant(arn, value)).map(|(_, role)| role)
            });
            self.instance_roles.extend(instance.flatten().cloned());
            let service =
                footprint.service_roles().map(|it| roles.all.iter().find(|arn| is_meant(arn, it)));
            let mut grants = footprint.kinds();
            for role in instance.into_iter().chain(service) {
                match role.filter(|arn| names_one(arn, ":role/")) {
                    Some(arn) => grants.push(Grant::Role(arn.clone())),
                    None => _ = self.unknown_roles.insert(footprint.name.clone()),
                }
            }
            for grant in grants {
                self.grants.entry(grant).or_default().insert(footprint.name.clone());
            }
        }
    }
}
