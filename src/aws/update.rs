//! The calls that change an environment. None is sent again unless Beanstalk certainly refused it.

use aws_sdk_elasticbeanstalk::{
    operation::{RequestId, update_environment::builders::UpdateEnvironmentFluentBuilder},
    types::{EnvironmentTier, OptionSpecification, Tag},
};

use super::{
    beanstalk::{Beanstalk, Repeat, some},
    convert,
    error::{Cause, Result},
    wording::Meaning,
};
use crate::model::{Answer, App, EnvName, Label, Launch, Layer, OptionKey, Platform, Task, Tier};

const UPDATE: &str = "elasticbeanstalk:UpdateEnvironment";

pub async fn deploy(eb: &Beanstalk, app: &App, env: &EnvName, id: &str, label: &Label) -> Answer {
    let request = update(eb, app, env, id).version_label(&**label);
    answer(eb.call(UPDATE, Repeat::IfThrottled, || request.clone().send()).await)
}

pub async fn configure(
    eb: &Beanstalk,
    app: &App,
    env: &EnvName,
    id: &str,
    layer: &Layer,
    label: Option<&Label>,
) -> Answer {
    let (mut set, mut remove, mut description) = (Vec::new(), Vec::new(), None);
    for (key, value) in layer {
        match value {
            Some(value) if *key == OptionKey::description() => description = Some(value.expose()),
            Some(value) => set.push(convert::setting(key, value)),
            None => remove.push(
                OptionSpecification::builder()
                    .namespace(&key.namespace)
                    .set_resource_name(key.resource.clone())
                    .option_name(&key.name)
                    .build(),
            ),
        }
    }
    let request = update(eb, app, env, id)
        .set_version_label(label.map(ToString::to_string))
        .set_description(description.map(Into::into))
        .set_option_settings(some(set))
        .set_options_to_remove(some(remove));
    answer(eb.call(UPDATE, Repeat::IfThrottled, || request.clone().send()).await)
}

pub async fn upkeep(
    eb: &Beanstalk,
    app: &App,
    env: &EnvName,
    id: &str,
    task: &Task,
    label: Option<&Label>,
) -> Answer {
    if let Some(arn) = task.platform() {
        let request = update(eb, app, env, id)
            .platform_arn(arn.as_str())
            .set_version_label(label.map(ToString::to_string));
        return answer(eb.call(UPDATE, Repeat::IfThrottled, || request.clone().send()).await);
    }
    let send = || eb.client.restart_app_server().environment_name(&**env).environment_id(id).send();
    answer(eb.call("elasticbeanstalk:RestartAppServer", Repeat::IfThrottled, send).await)
}

pub async fn launch(eb: &Beanstalk, app: &App, launch: &Launch) -> Answer {
    let mut options = launch.options.clone();
    let description = options.remove(&OptionKey::description());
    let (name, kind) = match launch.tier {
        Tier::Worker => ("Worker", "SQS/HTTP"),
        _ => ("WebServer", "Standard"),
    };
    let tags = launch.tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build());
    let request = (eb.client.create_environment())
        .application_name(&**app)
        .environment_name(&*launch.env)
        .tier(EnvironmentTier::builder().name(name).r#type(kind).build())
        .set_description(description.map(|text| text.expose().into()))
        .set_version_label(launch.label.as_ref().map(ToString::to_string))
        .set_cname_prefix(launch.cname_prefix.clone())
        .set_tags(some(tags.collect()))
        .set_option_settings(some(options.iter().map(|(k, v)| convert::setting(k, v)).collect()));
    let request = match &launch.platform {
        Platform::Arn(arn) => request.platform_arn(arn),
        Platform::SolutionStack(stack) => request.solution_stack_name(stack),
    };
    let call = "elasticbeanstalk:CreateEnvironment";
    answer(eb.call(call, Repeat::IfThrottled, || request.clone().send()).await)
}

/// Swaps CNAMEs, once even if it is throttled: they must be looked at before another attempt.
pub async fn swap(eb: &Beanstalk, from: &str, to: &str) -> Answer {
    let request = eb.client.swap_environment_cnames();
    let send = || request.clone().source_environment_id(from).destination_environment_id(to).send();
    answer(eb.call("elasticbeanstalk:SwapEnvironmentCNAMEs", Repeat::Never, send).await)
}

/// An update by name, for those who read CloudTrail, and by id, so that no namesake is touched.
fn update(eb: &Beanstalk, app: &App, env: &EnvName, id: &str) -> UpdateEnvironmentFluentBuilder {
    let request = eb.client.update_environment().application_name(&**app);
    request.environment_name(&**env).environment_id(id)
}

fn answer(result: Result<impl RequestId>) -> Answer {
    let error = match result {
        Ok(output) => return Answer::Accepted { request: output.request_id().map(Into::into) },
        Err(error) => error,
    };
    tracing::warn!(call = error.call, code = error.code, cause = ?error.cause, "not accepted");
    match error.cause {
        Cause::Unknown => Answer::Unknown,
        Cause::Throttled | Cause::Credentials | Cause::Conflict | Cause::Newer => Answer::NotNow,
        _ if error.means(Meaning::NotNow) => Answer::NotReady,
        _ if error.means(Meaning::NoSuchVersion) => Answer::NoSuchVersion,
        Cause::Denied | Cause::Refused(_) => Answer::Refused(error.to_message()),
    }
}
