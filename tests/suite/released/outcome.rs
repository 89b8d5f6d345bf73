//! What beanpole sends and publishes over some steps, and where that leaves things. No wording.

use std::collections::BTreeSet;

use beanpole::sandbox::{BUCKET, Call, Outcome, Service};
use serde_json::Value;

use super::stage::Stage;
use crate::world::World;

/// These only prompt work, and are repeated for as long as it is undone.
const PROMPTS: [&str; 2] = ["Upload Found", "Quota Reached"];

/// Takes the steps, and returns their outcome as sorted lines.
pub async fn of(stage: &mut Stage, steps: &[String]) -> Vec<String> {
    let (calls, events) = (stage.world.calls().len(), stage.world.published().len());
    stage.run(steps).await;
    let world = &stage.world;
    assert!(world.dead_letters().is_empty(), "{:?}", world.dead_letters());

    let mut calls = world.calls().split_off(calls);
    calls.retain(is_change);
    let (taken, refused): (Vec<_>, Vec<_>) = calls.iter().partition(|c| c.outcome == Outcome::Ok);
    let mut lines: Vec<_> = taken.iter().map(|call| format!("sent {}", describe(call))).collect();
    // How often a refused call is tried is a matter of timing.
    lines.extend(BTreeSet::from_iter(refused.iter().map(|c| format!("tried {}", describe(c)))));

    for event in world.published().split_off(events) {
        if event["source"] == "beanpole" && !PROMPTS.iter().any(|p| event["detail-type"] == *p) {
            let about = ["event", "environment", "change", "label", "key", "options"];
            lines.push(format!("published {}", words(about.map(|name| &event["detail"][name]))));
        }
    }
    lines.extend(state(world).await);
    lines.sort();
    lines
}

/// Whether beanpole asked Beanstalk or S3 to write something.
pub fn is_write(call: &Call) -> bool {
    matches!(call.service, Service::Beanstalk | Service::S3)
        && !call.is_read()
        && call.caller != "stage"
}

/// Whether it is a write that a user would notice. Saving the values of settings is not.
fn is_change(call: &Call) -> bool {
    let is_values = |key: &str| {
        [".beanpole/settings/", ".beanpole/releases/"].iter().any(|it| key.starts_with(it))
    };
    is_write(call) && !call.param("Key").is_some_and(is_values)
}

fn describe(call: &Call) -> String {
    let lists = ["OptionSettings", "OptionsToRemove"].map(|name| &call.params[name]);
    let options = lists.into_iter().flat_map(each).map(|option| &option["OptionName"]);
    let mut names = vec![&call.params["EnvironmentName"], &call.params["VersionLabel"]];
    if call.operation == "UpdateEnvironment" {
        names.push(&call.params["PlatformArn"]);
    }
    format!("{} {}", call.operation, words(names.into_iter().chain(options))).trim().into()
}

async fn state(world: &World) -> Vec<String> {
    let objects = world.objects(BUCKET);
    let copies = objects.iter().filter(|it| it.key.starts_with(".beanpole/bundles/")).count();
    let mut lines =
        vec![format!("left {copies} copies, and versions {}", world.labels().join(" "))];
    let status = world.cli("status shop --json").await.json();
    for env in each(&status["applications"][0]["environments"]) {
        let facts = ["name", "version", "health", "live", "drift"].map(|name| &env[name]);
        let waits = each(&env["waiting"]).map(|wait| &wait["reason"]);
        lines.push(format!("left {}", words(facts.into_iter().chain(waits))));
    }
    lines
}

/// The items of an array, or the value alone unless it is null.
pub fn each(value: &Value) -> impl Iterator<Item = &Value> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().filter(|item| !item.is_null())
}

pub fn word(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn words<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    values.into_iter().flat_map(each).map(word).collect::<Vec<_>>().join(" ")
}
