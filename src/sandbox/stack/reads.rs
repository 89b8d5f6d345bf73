//! What CloudFormation, EventBridge, SQS, CloudTrail, DynamoDB and STS say about the stack.

use serde_json::{Value, json};

use crate::{ACCOUNT, ApiError, Call, Reply, STACK, Service, TABLE, World, clock, partition, yaml};

const TRAIL: &str = "management-events";

pub fn answer(world: &mut World, call: &Call) -> Reply {
    match (call.service, call.operation.as_str()) {
        (Service::CloudFormation, "DescribeStacks" | "DescribeStackResources") => {
            describe_stack(world, call)
        }
        (Service::EventBridge, _) => manage_rule(world, call),
        (Service::Sqs, "GetQueueAttributes") => queue_attributes(world, &call.params["QueueUrl"]),
        (Service::CloudTrail, "DescribeTrails") => Ok(json!({ "trailList": [{
            "Name": TRAIL,
            "TrailARN": world.arn("cloudtrail", &format!("trail/{TRAIL}")),
            "HomeRegion": world.region,
            "IsMultiRegionTrail": true,
        }] })),
        (Service::CloudTrail, "GetTrailStatus") => match call.param("Name") {
            Some(name) if name.ends_with(TRAIL) => Ok(json!({ "IsLogging": world.switches.trail })),
            _ => Err(ApiError::new("TrailNotFoundException", "Unknown trail")),
        },
        (Service::DynamoDb, _) if call.param("TableName") == Some(TABLE) => {
            let status = if world.stack.point_in_time_recovery { "ENABLED" } else { "DISABLED" };
            Ok(json!({ "ContinuousBackupsDescription": {
                "ContinuousBackupsStatus": "ENABLED",
                "PointInTimeRecoveryDescription": { "PointInTimeRecoveryStatus": status },
            } }))
        }
        (Service::DynamoDb, _) => Err(ApiError::new("TableNotFoundException", "Table not found")),
        (Service::Sts, "GetCallerIdentity") => {
            let (partition, user) = (partition(&world.region), &call.caller);
            let arn = format!("arn:{partition}:iam::{ACCOUNT}:user/{user}");
            Ok(json!({ "Account": ACCOUNT, "Arn": arn, "UserId": user }))
        }
        (_, operation) => Err(ApiError::not_modelled(operation)),
    }
}

fn describe_stack(world: &World, call: &Call) -> Reply {
    let id = world.arn("cloudformation", &format!("stack/{STACK}/sandbox"));
    let asked = call.param("StackName");
    let is_ours = asked.is_none_or(|name| name == STACK || name == id);
    let status = &world.stack.status;
    if !is_ours || status.is_none() {
        let Some(name) = asked else { return Ok(json!({ "Stacks": [] })) };
        let message = format!("Stack with id {name} does not exist");
        return Err(ApiError::new("ValidationError", message));
    }
    let time = clock::iso_millis(world.started);
    if call.operation == "DescribeStackResources" {
        let wanted = |id: &str| call.param("LogicalResourceId").is_none_or(|name| name == id);
        let resources = world.stack.resources().iter().filter(|found| wanted(&found.logical_id));
        let resources = resources.map(|resource| {
            json!({
                "StackName": STACK,
                "StackId": id,
                "LogicalResourceId": resource.logical_id,
                "PhysicalResourceId": resource.physical_id,
                "ResourceType": resource.kind,
                "ResourceStatus": "CREATE_COMPLETE",
                "Timestamp": time,
            })
        });
        return Ok(json!({ "StackResources": Value::from_iter(resources) }));
    }
    let parameters = world.stack.parameters.iter();
    let parameters = parameters.map(|(k, v)| json!({ "ParameterKey": k, "ParameterValue": v }));
    let outputs = world.stack.outputs.iter();
    let outputs = outputs.map(|(k, v)| json!({ "OutputKey": k, "OutputValue": v }));
    Ok(json!({ "Stacks": [{
        "StackName": STACK,
        "StackId": id,
        "StackStatus": status,
        "Description": world.stack.description,
        "CreationTime": time,
        "Parameters": Value::from_iter(parameters),
        "Outputs": Value::from_iter(outputs),
    }] }))
}

fn manage_rule(world: &mut World, call: &Call) -> Reply {
    let name = call.param("Name").or(call.param("Rule")).unwrap_or_default();
    let missing = || {
        let message = format!("Rule {name} does not exist on EventBus default.");
        ApiError::new("ResourceNotFoundException", message)
    };
    let rules = &mut world.bus.rules;
    let at = rules.iter().position(|rule| rule.resource.physical_id == name).ok_or_else(missing);
    match call.operation.as_str() {
        "DescribeRule" => {
            let rule = &rules[at?];
            let properties = &rule.resource.properties;
            return Ok(json!({
                "Name": name,
                "Arn": rule.resource.arn,
                "EventBusName": "default",
                "State": if rule.enabled { "ENABLED" } else { "DISABLED" },
                "Description": properties["Description"],
                "EventPattern": properties.get("EventPattern").map(yaml::text),
                "ScheduleExpression": properties["ScheduleExpression"],
            }));
        }
        "ListTargetsByRule" => return Ok(json!({ "Targets": rules[at?].targets })),
        "EnableRule" => rules[at?].enabled = true,
        "DisableRule" => rules[at?].enabled = false,
        "DeleteRule" => drop(rules.remove(at?)),
        "RemoveTargets" => {
            let ids = yaml::items(&call.params["Ids"]);
            rules[at?].targets.retain(|target| !ids.contains(&target["Id"]));
        }
        operation => return Err(ApiError::not_modelled(operation)),
    }
    Ok(json!({}))
}

fn queue_attributes(world: &World, url: &Value) -> Reply {
    let missing = ApiError::new("QueueDoesNotExist", "The specified queue does not exist.");
    let queue = world.stack.named(url).ok_or(missing)?;
    let (visible, hidden) = world.bus.depth(&queue.logical_id, world.now);
    let mut attributes = json!({
        "QueueArn": queue.arn,
        "ApproximateNumberOfMessages": visible.to_string(),
        "ApproximateNumberOfMessagesNotVisible": hidden.to_string(),
    });
    for name in ["VisibilityTimeout", "RedrivePolicy", "MessageRetentionPeriod"] {
        if let Some(value) = queue.properties.get(name) {
            attributes[name] = json!(yaml::text(value));
        }
    }
    Ok(json!({ "Attributes": attributes }))
}
