//! Beanstalk's reads, and its writes that are safe to repeat.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use aws_sdk_elasticbeanstalk::types::{
    ConfigurationDeploymentStatus, InstancesHealthAttribute, S3Location, ValidationSeverity,
};
use aws_smithy_runtime_api::client::{orchestrator::HttpResponse, result::SdkError};
use aws_smithy_types::{DateTime, error::metadata::ProvideErrorMetadata};
use jiff::{SignedDuration, Timestamp};

use super::{Aws, Cause, Error, convert};
use crate::model::{
    beanstalk::{Application, Environment, Event, Location, Problem, Version},
    name::{App, EnvName, Label, TemplateName},
    option::{OptionKey, Options},
    text::Message,
};

const PAGE: i32 = 1000;

/// Which failures a call may be sent again after.
#[derive(Clone, Copy)]
pub(super) enum Repeat {
    Always,
    /// Only when Beanstalk certainly did not take it.
    IfThrottled,
    Never,
}

/// Which environments to list. Empty parts match all.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub app: Option<App>,
    pub names: Vec<EnvName>,
    pub ids: Vec<String>,
    /// Terminated ones are listed for this long, and for two hours at the least.
    pub terminated: SignedDuration,
}

impl Filter {
    pub fn app(app: &App) -> Self {
        Self { app: Some(app.clone()), ..Self::default() }
    }
}

pub enum Creation {
    Created(Box<Version>),
    Exists,
    NoApplication,
    NoBundle,
    QuotaFull,
}

impl Aws {
    pub(super) async fn call<T, E, F>(
        &self,
        call: &'static str,
        repeat: Repeat,
        send: impl Fn() -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>>,
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let mut attempt = 0;
        loop {
            let error = match send().await {
                Ok(output) => return Ok(output),
                Err(error) => Error::from_sdk(call, error),
            };
            attempt += 1;
            let attempts = match (error.cause, repeat) {
                (Cause::Throttled, Repeat::Always | Repeat::IfThrottled) => 16,
                (Cause::Unknown, Repeat::Always) => 4,
                _ => 0,
            };
            if attempt >= attempts || !self.back_off(attempt).await {
                return Err(error);
            }
        }
    }

    /// Every page, or an error: a partial listing is never returned.
    async fn pages<P, I, T, E, F>(
        &self,
        call: &'static str,
        send: impl Fn(Option<String>) -> F,
        open: impl Fn(P) -> (Option<Vec<I>>, Option<String>),
        convert: impl Fn(I) -> T,
    ) -> Result<Vec<T>, Error>
    where
        F: Future<Output = Result<P, SdkError<E, HttpResponse>>>,
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let (mut all, mut token) = (Vec::new(), None);
        loop {
            let (items, next) =
                open(self.call(call, Repeat::Always, || send(token.clone())).await?);
            all.extend(items.into_iter().flatten().map(&convert));
            token = next.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(all);
            }
        }
    }

    pub async fn environments(&self, filter: &Filter) -> Result<Vec<Environment>, Error> {
        let back_to = self.now() - filter.terminated.max(SignedDuration::from_hours(2));
        let names = filter.names.iter().map(ToString::to_string).collect();
        let request = (self.eb.describe_environments())
            .set_application_name(filter.app.as_ref().map(ToString::to_string))
            .set_environment_names(some(names))
            .set_environment_ids(some(filter.ids.clone()))
            .include_deleted(true)
            .included_deleted_back_to(DateTime::from_secs(back_to.as_second()))
            .max_records(PAGE);
        let send = |token| request.clone().set_next_token(token).send();
        let call = "elasticbeanstalk:DescribeEnvironments";
        self.pages(call, send, |page| (page.environments, page.next_token), convert::environment)
            .await
    }

    pub async fn applications(&self, app: Option<&App>) -> Result<Vec<Application>, Error> {
        let names = app.map(|app| vec![app.to_string()]);
        let send = || self.eb.describe_applications().set_application_names(names.clone()).send();
        let output =
            self.call("elasticbeanstalk:DescribeApplications", Repeat::Always, send).await?;
        Ok(output.applications.into_iter().flatten().map(convert::application).collect())
    }

    /// Of one application, or of the whole region.
    pub async fn versions(&self, app: Option<&App>) -> Result<Vec<Version>, Error> {
        self.list_versions(app, None).await
    }

    pub async fn version(&self, app: &App, label: &Label) -> Result<Option<Version>, Error> {
        Ok(self
            .list_versions(Some(app), Some(label))
            .await?
            .into_iter()
            .find(|v| v.label == *label))
    }

    async fn list_versions(
        &self,
        app: Option<&App>,
        label: Option<&Label>,
    ) -> Result<Vec<Version>, Error> {
        let request = (self.eb.describe_application_versions())
            .set_application_name(app.map(ToString::to_string))
            .set_version_labels(label.map(|label| vec![label.to_string()]))
            .max_records(PAGE);
        let send = |token| request.clone().set_next_token(token).send();
        let call = "elasticbeanstalk:DescribeApplicationVersions";
        self.pages(
            call,
            send,
            |page| (page.application_versions, page.next_token),
            convert::version,
        )
        .await
    }

    /// Oldest first.
    pub async fn events(
        &self,
        app: &App,
        env: &EnvName,
        since: Timestamp,
    ) -> Result<Vec<Event>, Error> {
        let request = (self.eb.describe_events())
            .application_name(&**app)
            .environment_name(&**env)
            .start_time(DateTime::from_secs(since.as_second()));
        let send = |token| request.clone().set_next_token(token).send();
        let call = "elasticbeanstalk:DescribeEvents";
        let events = self.pages(call, send, |page| (page.events, page.next_token), convert::event);
        Ok(events.await?.into_iter().rev().collect())
    }

    /// What the environment runs with. A draft that is pending or has failed is not that.
    pub async fn settings(&self, app: &App, env: &EnvName) -> Result<Options, Error> {
        const CALL: &str = "elasticbeanstalk:DescribeConfigurationSettings";
        let request = self.eb.describe_configuration_settings().application_name(&**app);
        let send = || request.clone().environment_name(&**env).send();
        let output = self.call(CALL, Repeat::Always, send).await?;
        let deployed = output.configuration_settings().iter().find(|set| {
            set.deployment_status().is_none_or(|s| *s == ConfigurationDeploymentStatus::Deployed)
        });
        let missing =
            || Error::new(CALL, Cause::Unknown, format!("{env} has no deployed settings"));
        Ok(convert::options(deployed.ok_or_else(missing)?.option_settings()))
    }

    /// A saved configuration as Beanstalk describes it, defaults and all.
    pub async fn saved(&self, app: &App, name: &TemplateName) -> Result<Option<Options>, Error> {
        let request = self.eb.describe_configuration_settings().application_name(&**app);
        let send = || request.clone().template_name(&**name).send();
        match self
            .call("elasticbeanstalk:DescribeConfigurationSettings", Repeat::Always, send)
            .await
        {
            Ok(output) => Ok((output.configuration_settings().first())
                .map(|set| convert::options(set.option_settings()))),
            Err(error)
                if matches!(error.cause, Cause::Refused(_)) && !error.says("Access Denied") =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    pub async fn validate(
        &self,
        app: &App,
        env: &EnvName,
        options: &Options,
    ) -> Result<Vec<Problem>, Error> {
        let settings = options.iter().map(|(key, value)| convert::setting(key, value)).collect();
        let request = (self.eb.validate_configuration_settings())
            .application_name(&**app)
            .environment_name(&**env)
            .set_option_settings(Some(settings));
        let call = "elasticbeanstalk:ValidateConfigurationSettings";
        let messages = match self.call(call, Repeat::Always, || request.clone().send()).await {
            Ok(output) => output.messages.unwrap_or_default(),
            // Any other refusal of these options may quote one, and would only be repeated.
            Err(error) if matches!(error.cause, Cause::Refused(400)) && !error.is_not_now() => {
                return Ok(vec![Problem { option: None, message: error.to_message() }]);
            }
            Err(error) => return Err(error),
        };
        let errors = messages.iter().filter(|m| m.severity() == Some(&ValidationSeverity::Error));
        Ok(errors
            .map(|m| Problem {
                option: m
                    .namespace()
                    .zip(m.option_name())
                    .map(|(ns, name)| OptionKey::new(ns, None, name)),
                message: Message::new(m.message().unwrap_or_default()),
            })
            .collect())
    }

    /// What each instance runs. Beanstalk tells only under enhanced health.
    pub async fn instance_labels(&self, env: &Environment) -> Result<Vec<Label>, Error> {
        let request = (self.eb.describe_instances_health())
            .environment_id(&env.id)
            .attribute_names(InstancesHealthAttribute::Deployment);
        let tells = AtomicBool::new(false);
        let labels = self.pages(
            "elasticbeanstalk:DescribeInstancesHealth",
            |token| request.clone().set_next_token(token).send(),
            |page| {
                tells.store(true, Relaxed);
                (page.instance_health_list, page.next_token)
            },
            |instance| instance.deployment?.version_label,
        );
        match labels.await {
            Err(Error { cause: Cause::Refused(_), .. }) if !tells.load(Relaxed) => Ok(Vec::new()),
            labels => Ok(labels?.into_iter().flatten().map(Label::known).collect()),
        }
    }

    pub async fn version_quota(&self) -> Result<Option<usize>, Error> {
        let send = || self.eb.describe_account_attributes().send();
        let output =
            self.call("elasticbeanstalk:DescribeAccountAttributes", Repeat::Always, send).await?;
        let quota = output.resource_quotas().and_then(|quotas| quotas.application_version_quota());
        Ok(quota.and_then(|quota| usize::try_from(quota.maximum()?).ok()))
    }

    /// After a lost reply this is an error, and the next attempt finds that the label exists.
    pub async fn create_version(
        &self,
        app: &App,
        label: &Label,
        bundle: &Location,
        description: Option<&str>,
        process: bool,
    ) -> Result<Creation, Error> {
        let source = S3Location::builder().s3_bucket(&bundle.bucket).s3_key(&bundle.key).build();
        let request = (self.eb.create_application_version())
            .application_name(&**app)
            .version_label(&**label)
            .source_bundle(source)
            .set_description(description.map(Into::into))
            .process(process);
        let call = "elasticbeanstalk:CreateApplicationVersion";
        match self.call(call, Repeat::IfThrottled, || request.clone().send()).await {
            Ok(output) => Ok((output.application_version.map(convert::version))
                .map_or(Creation::Exists, |version| Creation::Created(version.into()))),
            Err(error) if error.code.contains("TooManyApplicationVersions") => {
                Ok(Creation::QuotaFull)
            }
            Err(error) if error.says("No Application named") => Ok(Creation::NoApplication),
            Err(error) if error.says("already exists") => Ok(Creation::Exists),
            Err(error) if error.says("Reason: Not Found") => Ok(Creation::NoBundle),
            Err(error) => Err(error),
        }
    }

    /// The bundle stays. A lost reply is not followed up, since the last look would then be stale.
    pub async fn delete_version(&self, app: &App, label: &Label) -> Result<(), Error> {
        let request = self.eb.delete_application_version().application_name(&**app);
        let send = || request.clone().version_label(&**label).delete_source_bundle(false).send();
        self.call("elasticbeanstalk:DeleteApplicationVersion", Repeat::Never, send).await.map(drop)
    }

    pub async fn create_application(&self, app: &App) -> Result<(), Error> {
        let send = || self.eb.create_application().application_name(&**app).send();
        match self.call("elasticbeanstalk:CreateApplication", Repeat::IfThrottled, send).await {
            Err(error) if !error.says("already exists") => Err(error),
            _ => Ok(()),
        }
    }
}

/// The Query protocol sends an empty list as a parameter of its own.
pub(super) fn some<T>(list: Vec<T>) -> Option<Vec<T>> {
    (!list.is_empty()).then_some(list)
}
