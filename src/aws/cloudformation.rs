//! Changing a stack, for `install` and `uninstall`.

use std::collections::BTreeMap;

use aws_config::SdkConfig;
use aws_sdk_cloudformation::{
    Client,
    types::{
        Capability, ChangeAction, ChangeSetStatus, ChangeSetType, EventFilter, Parameter,
        Replacement, ResourceChange, Tag,
    },
};
use serde::Serialize;

use super::{
    error::{Error, Result},
    stack::Tags,
    wording::Meaning,
};

pub struct CloudFormation(Client);

pub enum Template {
    Text(&'static str),
    /// For one that is too long to be sent as text.
    Url(String),
}

/// A proposal is all that a stack is to be made from.
pub struct Proposal<'a> {
    pub template: Template,
    pub parameters: &'a BTreeMap<String, String>,
    /// The stack's tags are replaced by these, even by an empty set.
    pub tags: &'a Tags,
}

pub struct ChangeSet {
    id: String,
    /// The id of its stack.
    pub stack: String,
}

pub enum Review {
    Pending,
    Unchanged,
    Refused(String),
    Changes(Vec<Change>),
}

#[derive(Serialize)]
pub struct Change {
    pub action: &'static str,
    pub resource: String,
    #[serde(rename = "type")]
    pub kind: String,
}

pub struct StackEvent {
    pub id: String,
    pub resource: String,
    pub status: String,
    pub reason: String,
}

impl StackEvent {
    /// Whether it is a failure, and not only the result of another one.
    pub fn is_cause(&self) -> bool {
        self.status.ends_with("_FAILED") && !Meaning::Cancelled.is_in(&self.reason)
    }
}

impl CloudFormation {
    pub fn new(config: &SdkConfig) -> Self {
        Self(Client::new(config))
    }

    pub async fn propose(
        &self,
        stack: &str,
        is_new: bool,
        Proposal { template, parameters, tags }: Proposal<'_>,
    ) -> Result<ChangeSet> {
        let parameter = |(key, value): (&String, &String)| {
            Parameter::builder().parameter_key(key).parameter_value(value).build()
        };
        let tag = |(key, value): (&String, &String)| Tag::builder().key(key).value(value).build();
        let request = (self.0.create_change_set().stack_name(stack))
            .change_set_name(format!("beanpole-{:016x}", fastrand::u64(..)))
            .change_set_type(if is_new { ChangeSetType::Create } else { ChangeSetType::Update })
            .capabilities(Capability::CapabilityIam)
            .set_parameters(Some(parameters.iter().map(parameter).collect()))
            .set_tags(Some(tags.iter().map(tag).collect()));
        let request = match template {
            Template::Text(text) => request.template_body(text),
            Template::Url(url) => request.template_url(url),
        };
        let made = request.send().await.map_err(Error::of("cloudformation:CreateChangeSet"))?;
        Ok(ChangeSet { id: made.id.unwrap_or_default(), stack: made.stack_id.unwrap_or_default() })
    }

    pub async fn review(&self, set: &ChangeSet) -> Result<Review> {
        let request = self.0.describe_change_set().change_set_name(&set.id);
        let (mut pages, mut changes) = (request.into_paginator().send(), Vec::new());
        while let Some(page) = pages.next().await {
            let page = page.map_err(Error::of("cloudformation:DescribeChangeSet"))?;
            let reason = page.status_reason.unwrap_or_default();
            match page.status {
                Some(ChangeSetStatus::CreateComplete) => {}
                Some(ChangeSetStatus::CreatePending | ChangeSetStatus::CreateInProgress) => {
                    return Ok(Review::Pending);
                }
                _ if Meaning::NoChanges.is_in(&reason) => return Ok(Review::Unchanged),
                _ => return Ok(Review::Refused(self.objections(set).await.unwrap_or(reason))),
            }
            let listed = page.changes.into_iter().flatten();
            changes.extend(listed.filter_map(|it| it.resource_change).map(change));
        }
        Ok(Review::Changes(changes))
    }

    /// The resources that failed validation, such as a name that is taken. A change set's own reason
    /// says only that some did.
    async fn objections(&self, set: &ChangeSet) -> Option<String> {
        let request = self.0.describe_events().stack_name(&set.stack).change_set_name(&set.id);
        let failed = EventFilter::builder().failed_events(true).build();
        let events = request.filters(failed).send().await.ok()?.operation_events?;
        let named = events.into_iter().filter_map(|event| {
            Some(format!("{}: {}", event.logical_resource_id?, event.validation_status_reason?))
        });
        Some(Vec::from_iter(named).join("; ")).filter(|all| !all.is_empty())
    }

    pub async fn execute(&self, set: &ChangeSet) -> Result<()> {
        // With the token, a retry after a lost reply is no second request.
        let request = self.0.execute_change_set().change_set_name(&set.id);
        let sent =
            request.client_request_token(format!("beanpole-{:016x}", fastrand::u64(..))).send();
        sent.await.map(drop).map_err(Error::of("cloudformation:ExecuteChangeSet"))
    }

    /// One that stays does no harm, and goes when the next is executed.
    pub async fn discard(&self, set: &ChangeSet) {
        _ = self.0.delete_change_set().change_set_name(&set.id).send().await;
    }

    pub async fn delete(&self, stack: &str) -> Result<()> {
        let sent = self.0.delete_stack().stack_name(stack).send().await;
        sent.map(drop).map_err(Error::of("cloudformation:DeleteStack"))
    }

    /// The events after the one with this id, oldest first. Without an id, the latest page.
    pub async fn events(&self, stack: &str, after: Option<&str>) -> Result<Vec<StackEvent>> {
        let request = self.0.describe_stack_events().stack_name(stack);
        let (mut pages, mut events) = (request.into_paginator().send(), Vec::new());
        while let Some(page) = pages.next().await {
            let page = page.map_err(Error::of("cloudformation:DescribeStackEvents"))?;
            let (listed, before) = (page.stack_events(), events.len());
            let new = listed.iter().take_while(|event| event.event_id() != after);
            events.extend(new.map(|event| StackEvent {
                id: event.event_id().unwrap_or_default().into(),
                resource: event.logical_resource_id().unwrap_or_default().into(),
                status: event.resource_status().map(ToString::to_string).unwrap_or_default(),
                reason: event.resource_status_reason().unwrap_or_default().into(),
            }));
            if after.is_none() || events.len() - before < listed.len() {
                break;
            }
        }
        events.reverse();
        Ok(events)
    }
}

fn change(change: ResourceChange) -> Change {
    let action = match (change.action, change.replacement) {
        (Some(ChangeAction::Add), _) => "add",
        (Some(ChangeAction::Remove), _) => "remove",
        (_, Some(Replacement::True)) => "replace",
        (_, Some(Replacement::Conditional)) => "change or replace",
        _ => "change",
    };
    let resource = change.logical_resource_id.unwrap_or_default();
    Change { action, resource, kind: change.resource_type.unwrap_or_default() }
}
