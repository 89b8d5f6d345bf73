//! Beanstalk's SDK types, turned into ours.

use aws_sdk_elasticbeanstalk::types as sdk;
use aws_smithy_types::DateTime;
use jiff::Timestamp;

use super::wording::{event_kind, without_advice};
use crate::model::{
    App, Application, EnvName, Environment, Event, Health, Label, Location, Message, OptionKey,
    Options, Platform, Status, Tier, VARIABLES, Value, Version, VersionStatus,
};

pub fn time(time: Option<&DateTime>) -> Timestamp {
    time.and_then(|time| Timestamp::from_nanosecond(time.as_nanos()).ok()).unwrap_or_default()
}

pub fn environment(env: sdk::EnvironmentDescription) -> Environment {
    let platform = env.solution_stack_name().or(env.platform_arn()).unwrap_or_default();
    let tier = env.tier().map(|tier| [tier.name(), tier.r#type()].map(Option::unwrap_or_default));
    Environment {
        status: match env.status().map(sdk::EnvironmentStatus::as_str) {
            Some("Ready") => Status::Ready,
            Some("Launching") => Status::Launching,
            Some("Terminating") => Status::Terminating,
            Some("Terminated") => Status::Terminated,
            _ => Status::Updating,
        },
        health: match env.health().map(sdk::EnvironmentHealth::as_str) {
            Some("Green") => Health::Green,
            Some("Yellow") => Health::Yellow,
            Some("Red") => Health::Red,
            _ => Health::Grey,
        },
        tier: match tier {
            Some(names) if names.iter().any(|name| name.contains("Cluster")) => Tier::Cluster,
            Some(["Worker", _]) => Tier::Worker,
            _ => Tier::Web,
        },
        platform: (env.solution_stack_name.clone().map(Platform::SolutionStack).into_iter())
            .chain(env.platform_arn.clone().map(Platform::Arn))
            .collect(),
        linux: platform.contains("Linux") && !platform.contains("Windows"),
        docker: platform.is_empty() || ["Docker", "ECS"].iter().any(|name| platform.contains(name)),
        created: time(env.date_created()),
        updated: time(env.date_updated()),
        app: App::known(env.application_name.unwrap_or_default()),
        name: EnvName::known(env.environment_name.unwrap_or_default()),
        id: env.environment_id.unwrap_or_default(),
        arn: env.environment_arn.unwrap_or_default(),
        label: env.version_label.filter(|label| !label.is_empty()).map(Label::known),
        cname: env.cname,
        description: Value::new(env.description.unwrap_or_default()),
    }
}

pub fn application(app: sdk::ApplicationDescription) -> Application {
    let rules =
        app.resource_lifecycle_config().and_then(|config| config.version_lifecycle_config());
    Application {
        lifecycle_policy: rules.is_some_and(|rules| {
            rules.max_count_rule().is_some_and(sdk::MaxCountRule::enabled)
                || rules.max_age_rule().is_some_and(sdk::MaxAgeRule::enabled)
        }),
        name: App::known(app.application_name.unwrap_or_default()),
        arn: app.application_arn.unwrap_or_default(),
    }
}

pub fn version(version: sdk::ApplicationVersionDescription) -> Version {
    // The wire has upper case, which the SDK's enum does not know.
    let status = version.status().map(|status| status.as_str().to_lowercase());
    let location = |at: sdk::S3Location| Some(Location { bucket: at.s3_bucket?, key: at.s3_key? });
    Version {
        status: match status.as_deref() {
            Some("processing" | "building") => VersionStatus::Processing,
            Some("failed") => VersionStatus::Failed,
            _ => VersionStatus::Usable,
        },
        created: time(version.date_created()),
        app: App::known(version.application_name.unwrap_or_default()),
        label: Label::known(version.version_label.unwrap_or_default()),
        bundle: version.source_bundle.and_then(location),
        description: version.description,
    }
}

pub fn event(event: sdk::EventDescription) -> Event {
    let (text, time) = (event.message().unwrap_or_default(), time(event.event_date()));
    let severe =
        matches!(event.severity().map(sdk::EventSeverity::as_str), Some("ERROR" | "FATAL"));
    Event {
        time,
        kind: event_kind(text, severe),
        message: Message::new(without_advice(text)),
        request: event.request_id,
    }
}

/// The options in these rows. One without a value is unset, but a variable then exists and is blank.
pub fn options(settings: &[sdk::ConfigurationOptionSetting]) -> Options {
    let option = |row: &sdk::ConfigurationOptionSetting| {
        let key = OptionKey::new(row.namespace()?, row.resource_name(), row.option_name()?);
        let value = row.value().or((key.namespace == VARIABLES).then_some(""))?;
        Some((key, Value::new(value)))
    };
    settings.iter().filter_map(option).collect()
}

pub fn setting(key: &OptionKey, value: &Value) -> sdk::ConfigurationOptionSetting {
    sdk::ConfigurationOptionSetting::builder()
        .namespace(&key.namespace)
        .set_resource_name(key.resource.clone())
        .option_name(&key.name)
        .value(value.expose())
        .build()
}
