//! What the command line reads about the stack itself. The functions need none of it.

use std::collections::BTreeMap;

use aws_config::SdkConfig;
use aws_sdk_dynamodb::types::PointInTimeRecoveryStatus;
use aws_sdk_eventbridge::types::RuleState;
use aws_sdk_s3::types::BucketVersioningStatus;
use aws_sdk_sqs::types::QueueAttributeName;
use jiff::Timestamp;

use super::{
    bucket::Bucket,
    bus::Bus,
    error::{Error, Result},
};
use crate::model::FIRST_RELEASE;

/// The ARN of whoever makes the calls. It needs no right.
pub async fn caller(config: &SdkConfig) -> Result<Option<String>> {
    let output = aws_sdk_sts::Client::new(config).get_caller_identity().send().await;
    Ok(output.map_err(Error::of("sts:GetCallerIdentity"))?.arn)
}

/// A stack's tags, by key.
pub type Tags = BTreeMap<String, String>;

pub struct Stack {
    pub name: String,
    pub id: String,
    pub description: String,
    pub status: String,
    pub updated: Timestamp,
    pub parameters: BTreeMap<String, String>,
    pub outputs: BTreeMap<String, String>,
    pub tags: Tags,
    config: SdkConfig,
}

impl Stack {
    pub async fn find(config: &SdkConfig, name: &str) -> Result<Option<Self>> {
        let request = aws_sdk_cloudformation::Client::new(config).describe_stacks();
        let described = request.stack_name(name).send().await;
        let stacks = match described.map_err(Error::of("cloudformation:DescribeStacks")) {
            Err(error) if error.code == "ValidationError" => return Ok(None),
            described => described?.stacks,
        };
        Ok(stacks.into_iter().flatten().next().map(|stack| Self {
            name: stack.stack_name().unwrap_or(name).into(),
            id: stack.stack_id().unwrap_or(name).into(),
            description: stack.description().unwrap_or_default().into(),
            updated: (stack.last_updated_time.or(stack.creation_time))
                .and_then(|time| Timestamp::from_second(time.secs()).ok())
                .unwrap_or_default(),
            status: stack.stack_status().map(ToString::to_string).unwrap_or_default(),
            parameters: (stack.parameters.into_iter().flatten())
                .filter_map(|parameter| parameter.parameter_key.zip(parameter.parameter_value))
                .collect(),
            outputs: (stack.outputs.into_iter().flatten())
                .filter_map(|o| o.output_key.zip(o.output_value))
                .collect(),
            tags: (stack.tags.into_iter().flatten())
                .filter_map(|tag| tag.key.zip(tag.value))
                .collect(),
            config: config.clone(),
        }))
    }

    /// The release that made it. The first one did not say.
    pub fn release(&self) -> &str {
        self.outputs.get("Version").map_or(FIRST_RELEASE, String::as_str)
    }

    pub fn account(&self) -> &str {
        self.id.split(':').nth(4).unwrap_or_default()
    }

    /// The names of its EventBridge rules.
    pub async fn rules(&self) -> Result<Vec<String>> {
        let request = aws_sdk_cloudformation::Client::new(&self.config).describe_stack_resources();
        let output = request.stack_name(&self.name).send().await;
        let output = output.map_err(Error::of("cloudformation:DescribeStackResources"))?;
        let resources = output.stack_resources.into_iter().flatten();
        let rules =
            resources.filter(|resource| resource.resource_type() == Some("AWS::Events::Rule"));
        Ok(rules.filter_map(|rule| rule.physical_resource_id).collect())
    }

    pub async fn messages(&self, queue: &str) -> Result<u64> {
        const COUNT: QueueAttributeName = QueueAttributeName::ApproximateNumberOfMessages;
        let request =
            aws_sdk_sqs::Client::new(&self.config).get_queue_attributes().queue_url(queue);
        let output = request.attribute_names(COUNT).send().await;
        let output = output.map_err(Error::of("sqs:GetQueueAttributes"))?;
        Ok(output.attributes().and_then(|all| all.get(&COUNT)?.parse().ok()).unwrap_or(0))
    }

    /// Whether any trail that covers the region is logging.
    pub async fn has_trail(&self) -> Result<bool> {
        let client = aws_sdk_cloudtrail::Client::new(&self.config);
        let trails = client.describe_trails().send().await;
        let trails = trails.map_err(Error::of("cloudtrail:DescribeTrails"))?;
        let mut outcome = Ok(false);
        for trail in trails.trail_list() {
            match client.get_trail_status().set_name(trail.trail_arn.clone()).send().await {
                Ok(status) if status.is_logging() == Some(true) => return Ok(true),
                Ok(_) => {}
                // An organisation's trail may be unreadable while another one is logging.
                Err(error) => outcome = Err(Error::from_sdk("cloudtrail:GetTrailStatus", error)),
            }
        }
        outcome
    }

    pub async fn is_recoverable(&self, table: &str) -> Result<bool> {
        let request = aws_sdk_dynamodb::Client::new(&self.config).describe_continuous_backups();
        let output = request.table_name(table).send().await;
        let backups = output.map_err(Error::of("dynamodb:DescribeContinuousBackups"))?;
        let recovery = backups
            .continuous_backups_description()
            .and_then(|all| all.point_in_time_recovery_description());
        Ok(recovery.and_then(|it| it.point_in_time_recovery_status())
            == Some(&PointInTimeRecoveryStatus::Enabled))
    }
}

pub enum RuleFault {
    Gone,
    Disabled,
    NoTarget,
}

pub async fn rule_fault(bus: &Bus, name: &str) -> Result<Option<RuleFault>> {
    let rule = bus.client.describe_rule().name(name).send().await;
    match rule.map_err(Error::of("events:DescribeRule")) {
        Err(error) if error.code == "ResourceNotFoundException" => {
            return Ok(Some(RuleFault::Gone));
        }
        Ok(rule) if rule.state == Some(RuleState::Disabled) => {
            return Ok(Some(RuleFault::Disabled));
        }
        rule => rule?,
    };
    let targets = bus.client.list_targets_by_rule().rule(name).send().await;
    let targets = targets.map_err(Error::of("events:ListTargetsByRule"))?;
    Ok(targets.targets().is_empty().then_some(RuleFault::NoTarget))
}

pub async fn is_versioned(bucket: &Bucket) -> Result<bool> {
    let output = bucket.s3.get_bucket_versioning().bucket(&*bucket.name).send().await;
    let status = output.map_err(Error::of("s3:GetBucketVersioning"))?.status;
    Ok(status == Some(BucketVersioningStatus::Enabled))
}

pub async fn sends_events(bucket: &Bucket) -> Result<bool> {
    let output = bucket.s3.get_bucket_notification_configuration().bucket(&*bucket.name).send();
    Ok(output
        .await
        .map_err(Error::of("s3:GetBucketNotification"))?
        .event_bridge_configuration
        .is_some())
}
