//! Registering, cleanup and restoring. Schedules are off, and each test fires those it needs.

mod bundles;
mod commands;
mod crashes;
mod names;
mod quota;
mod race;
mod registering;
mod retention;
mod trash;
mod uploads;

use std::time::Duration;

use beanpole::sandbox::{BUCKET, Function};
use serde_json::{Value, json};

use crate::world::{World, assert_said, messages};

/// A manifest under which every version that nothing needs may go.
const STRICT: &str = "retention: {keep_last: 0, keep_days: 0}";

async fn shop(environments: &[&str]) -> World {
    let world = World::new(environments).await;
    world.switch(|switches| switches.schedules = false);
    world
}

/// Uploads each, two seconds apart, and lets it be registered.
async fn register(world: &World, labels: &[&str]) {
    for label in labels {
        put(world, &format!("{label}.zip"), crate::world::bundle(label)).await;
    }
}

async fn put(world: &World, path: &str, bytes: Vec<u8>) {
    world.put_object(&format!("shop/{path}"), bytes);
    world.advance(Duration::from_secs(2)).await;
}

async fn manifest(world: &World, text: &str) {
    world.manifest(text);
    world.settle().await;
}

fn schedule() -> Value {
    json!({ "source": "aws.events", "detail-type": "Scheduled Event", "detail": {} })
}

async fn clean(world: &World) {
    world.clean_up().await;
    world.settle().await;
}

/// `tick` or `resync`.
async fn task(world: &World, name: &str) {
    world.invoke(Function::Reconcile, json!({ "task": name })).await.unwrap();
    world.settle().await;
}

/// Lets an update and its watch end.
async fn roll_out(world: &World) {
    for _ in 0..2 {
        world.minutes(3).await;
        task(world, "tick").await;
    }
}

async fn clean_after_days(world: &World, days: u64) {
    world.skip(Duration::from_secs(days * 24 * 3600));
    clean(world).await;
}

/// How many object versions there are under a prefix.
fn count(world: &World, prefix: &str) -> usize {
    world.object_versions(BUCKET).iter().filter(|object| object.key.starts_with(prefix)).count()
}

fn copies(world: &World) -> usize {
    count(world, ".beanpole/bundles/")
}

/// What Beanstalk would deploy for the label.
fn bytes(world: &World, label: &str) -> Vec<u8> {
    let version = world.eb().versions("shop").into_iter().find(|version| version.label == label);
    let (bucket, key) = version.unwrap_or_else(|| panic!("no version {label}")).bundle.unwrap();
    world.object(&bucket, &key).expect("its bundle is there").body.to_vec()
}

/// The reason that `beanpole versions` gives.
async fn why(world: &World, label: &str) -> String {
    let listing = world.cli("versions shop --json").await.json();
    let versions = listing["versions"].as_array().unwrap();
    let version = versions.iter().find(|version| version["label"] == label);
    version.unwrap_or_else(|| panic!("no {label}: {listing}"))["why"].as_str().unwrap().into()
}

fn delete_outside(world: &World, label: &str) {
    let params = json!({ "ApplicationName": "shop", "VersionLabel": label });
    world.eb().call("DeleteApplicationVersion", params).unwrap();
}

fn terminate(world: &World, name: &str) {
    world.eb().call("TerminateEnvironment", json!({ "EnvironmentName": name })).unwrap();
}
