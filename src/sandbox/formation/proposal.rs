//! Reading a template that a caller sends, and change sets.

use percent_encoding::percent_decode_str;
use serde_json::json;

use super::lifecycle::{self, changes};
use super::{PROPOSED, Record, invalid, is_living, required};
use crate::dynamodb::Tables;
use crate::{ApiError, Call, Reply, Stack, World, yaml};

const MAX_BODY: usize = 51_200;
const NO_CHANGES: &str = "The submitted information didn't contain changes. Submit different \
    information to create a change set.";

pub struct ChangeSet {
    name: String,
    /// This is the position of its stack.
    at: usize,
    proposed: Stack,
}

pub fn create_stack(world: &mut World, tables: &Tables, call: &Call) -> Reply {
    let name = required(call, "StackName")?;
    if world.formation.find(name).is_some() {
        let message = format!("Stack [{name}] already exists");
        return Err(ApiError::new("AlreadyExistsException", message));
    }
    let empty = unborn(world, name);
    let proposed = read(world, &empty, call)?;
    let reply = json!({ "StackId": empty.id });
    let at = add(world, empty);
    lifecycle::deploy(world, tables, at, proposed);
    Ok(reply)
}

pub fn create(world: &mut World, call: &Call) -> Reply {
    let stack_name = required(call, "StackName")?;
    let name = required(call, "ChangeSetName")?;
    let found = world.formation.find(stack_name);
    let old = match found {
        Some(at) => world.formation.records[at].stack.clone(),
        None => unborn(world, stack_name),
    };
    let is_new = old.status.as_deref() == Some(PROPOSED);
    match (call.param("ChangeSetType") == Some("CREATE"), is_new) {
        (true, false) => {
            return Err(invalid(format!(
                "Stack [{stack_name}] already exists and cannot be created again with the \
                 changeSet [{name}]."
            )));
        }
        (false, true) => return Err(invalid(format!("Stack [{stack_name}] does not exist"))),
        _ => {}
    }
    let proposed = read(world, &old, call)?;
    let path = format!("changeSet/{name}/{}", world.uuid());
    let id = world.arn("cloudformation", &path);
    let reply = json!({ "Id": id, "StackId": old.id });
    let at = found.unwrap_or_else(|| add(world, old));
    world.formation.change_sets.insert(id, ChangeSet { name: name.into(), at, proposed });
    Ok(reply)
}

pub fn describe(world: &World, call: &Call) -> Reply {
    let (id, set) = addressed(world, call)?;
    let old = &world.formation.records[set.at].stack;
    let rows = changes(old, &set.proposed).into_iter().map(|(action, resource)| {
        json!({ "Type": "Resource", "ResourceChange": {
            "Action": format!("{action:?}"),
            "LogicalResourceId": resource.logical_id,
            "ResourceType": resource.kind,
        } })
    });
    let (page, next) = world.switches.page(rows.collect(), call.param("NextToken"), 100)?;
    let is_empty = is_empty(world, set);
    Ok(json!({
        "ChangeSetId": id,
        "ChangeSetName": set.name,
        "StackId": old.id,
        "StackName": old.name,
        "Status": if is_empty { "FAILED" } else { "CREATE_COMPLETE" },
        "StatusReason": is_empty.then_some(NO_CHANGES),
        "ExecutionStatus": if is_empty { "UNAVAILABLE" } else { "AVAILABLE" },
        "Changes": page,
        "NextToken": next,
    }))
}

pub fn execute(world: &mut World, tables: &Tables, call: &Call) -> Reply {
    let (id, set) = addressed(world, call)?;
    if is_empty(world, set) {
        let message =
            format!("ChangeSet [{id}] cannot be executed in its current status of [FAILED]");
        return Err(ApiError::new("InvalidChangeSetStatus", message));
    }
    let (at, proposed) = (set.at, set.proposed.clone());
    world.formation.change_sets.retain(|_, other| other.at != at);
    lifecycle::deploy(world, tables, at, proposed);
    Ok(json!({}))
}

pub fn delete(world: &mut World, call: &Call) -> Reply {
    let id = addressed(world, call)?.0.clone();
    world.formation.change_sets.remove(&id);
    Ok(json!({}))
}

/// Finds a change set and its id, from that id or from its name and its stack's.
fn addressed<'a>(world: &'a World, call: &Call) -> Reply<(&'a String, &'a ChangeSet)> {
    let name = required(call, "ChangeSetName")?;
    let formation = &world.formation;
    let stack = call.param("StackName").and_then(|stack| formation.find(stack));
    let mut sets = formation.change_sets.iter();
    let found = sets.find(|(id, set)| *id == name || (set.name == name && Some(set.at) == stack));
    found.filter(|(_, set)| is_living(&formation.records[set.at].stack)).ok_or_else(|| ApiError {
        status: 404,
        ..ApiError::new("ChangeSetNotFound", format!("ChangeSet [{name}] does not exist"))
    })
}

fn is_empty(world: &World, set: &ChangeSet) -> bool {
    let (old, new) = (&world.formation.records[set.at].stack, &set.proposed);
    changes(old, new).is_empty()
        && old.parameters == new.parameters
        && old.outputs == new.outputs
        && old.tags == new.tags
}

/// Makes a stack that has a name and an id, and nothing else.
fn unborn(world: &World, name: &str) -> Stack {
    let path = format!("stack/{name}/sandbox-{}", world.formation.records.len());
    let mut stack = Stack::empty(name, &world.arn("cloudformation", &path));
    stack.status = Some(PROPOSED.into());
    stack
}

fn add(world: &mut World, stack: Stack) -> usize {
    world.formation.records.push(Record::new(stack, world.now));
    world.formation.records.len() - 1
}

/// Returns the stack that a call's template, parameters and tags would make of `old`.
fn read(world: &World, old: &Stack, call: &Call) -> Reply<Stack> {
    let parameters = yaml::items(&call.params["Parameters"]).iter().filter_map(|parameter| {
        let key = parameter["ParameterKey"].as_str()?;
        let value = if parameter["UsePreviousValue"] == "true" {
            old.parameters.get(key)?
        } else {
            parameter["ParameterValue"].as_str()?
        };
        Some((key.to_owned(), value.to_owned()))
    });
    let text = template(world, call)?;
    let mut new =
        old.with_template(&text, &world.place(), &parameters.collect()).map_err(invalid)?;
    // A call that leaves out `Tags` keeps the stack's, and an empty list removes them all.
    if !call.params["Tags"].is_null() {
        let tags = yaml::items(&call.params["Tags"]).iter();
        new.tags = tags.map(|tag| (yaml::text(&tag["Key"]), yaml::text(&tag["Value"]))).collect();
    }
    let has_iam = new.resources().iter().any(|resource| resource.kind.starts_with("AWS::IAM::"));
    let mut granted = yaml::items(&call.params["Capabilities"]).iter();
    if has_iam && !granted.any(|it| it == "CAPABILITY_IAM" || it == "CAPABILITY_NAMED_IAM") {
        let message = "Requires capabilities : [CAPABILITY_IAM]";
        return Err(ApiError::new("InsufficientCapabilitiesException", message));
    }
    let wired = world.formation.wired();
    if new.has_functions() && is_living(wired) && wired.id != new.id {
        let message =
            format!("The sandbox runs the functions of one stack: delete {}.", wired.name);
        return Err(invalid(message));
    }
    Ok(new)
}

fn template(world: &World, call: &Call) -> Reply<String> {
    if let Some(body) = call.param("TemplateBody") {
        if body.len() > MAX_BODY {
            return Err(invalid(format!(
                "1 validation error detected: Value at 'templateBody' failed to satisfy \
                 constraint: Member must have length less than or equal to {MAX_BODY}"
            )));
        }
        return Ok(body.into());
    }
    let url = percent_decode_str(required(call, "TemplateURL")?).decode_utf8_lossy();
    // The sandbox's S3 has path-style addresses: SCHEME://HOST/BUCKET/KEY.
    let place = url.splitn(4, '/').nth(3).and_then(|path| path.split_once('/'));
    let object = place.and_then(|(bucket, key)| world.store.current(bucket, key));
    let object = object.ok_or_else(|| invalid("S3 error: The specified key does not exist."))?;
    Ok(String::from_utf8_lossy(&object.body).into())
}
