//! What CloudFormation says about stacks.

use serde_json::{Value, json};

use super::{Record, is_living};
use crate::{Call, Reply, World, clock};

pub fn stacks(world: &World, call: &Call) -> Reply {
    let records = &world.formation.records;
    let listed = if call.param("StackName").is_some() {
        vec![&records[world.formation.addressed(call)?]]
    } else {
        records.iter().filter(|record| is_living(&record.stack)).collect()
    };
    Ok(json!({ "Stacks": Value::from_iter(listed.into_iter().map(stack_json)) }))
}

fn stack_json(Record { stack, created, updated, .. }: &Record) -> Value {
    let parameters = stack.parameters.iter();
    let parameters = parameters.map(|(k, v)| json!({ "ParameterKey": k, "ParameterValue": v }));
    let outputs = stack.outputs.iter().map(|(k, v)| json!({ "OutputKey": k, "OutputValue": v }));
    let tags = stack.tags.iter().map(|(k, v)| json!({ "Key": k, "Value": v }));
    json!({
        "StackName": stack.name,
        "StackId": stack.id,
        "StackStatus": stack.status,
        "Description": stack.description,
        "CreationTime": clock::iso_millis(*created),
        "LastUpdatedTime": updated.map(clock::iso_millis),
        "Parameters": Value::from_iter(parameters),
        "Outputs": Value::from_iter(outputs),
        "Tags": Value::from_iter(tags),
    })
}

pub fn resources(world: &World, call: &Call) -> Reply {
    let Record { stack, created, .. } =
        &world.formation.records[world.formation.addressed(call)?];
    let wanted = |id: &str| call.param("LogicalResourceId").is_none_or(|name| name == id);
    let resources = stack.resources().iter().filter(|found| wanted(&found.logical_id));
    let resources = resources.map(|resource| {
        json!({
            "StackName": stack.name,
            "StackId": stack.id,
            "LogicalResourceId": resource.logical_id,
            "PhysicalResourceId": resource.physical_id,
            "ResourceType": resource.kind,
            "ResourceStatus": "CREATE_COMPLETE",
            "Timestamp": clock::iso_millis(*created),
        })
    });
    Ok(json!({ "StackResources": Value::from_iter(resources) }))
}

/// Lists a stack's events, newest first.
pub fn events(world: &World, call: &Call) -> Reply {
    let record = &world.formation.records[world.formation.addressed(call)?];
    let all = record.events.iter().rev().collect();
    let (page, next) = world.switches.page(all, call.param("NextToken"), 100)?;
    Ok(json!({ "StackEvents": page, "NextToken": next }))
}
