//! Every sample in `events/`, and what a bad message does to its batch.

use std::{fs, path::Path, time::Duration};

use beanpole::sandbox::{Delivery, Fault, Function, Service};
use serde_json::{Value, json};

use crate::world::World;

fn samples(folder: &str) -> Vec<(String, Value)> {
    let files =
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("events").join(folder)).unwrap();
    let read = |path: &Path| {
        (path.display().to_string(), serde_json::from_slice(&fs::read(path).unwrap()).unwrap())
    };
    let samples: Vec<_> = files.map(|file| read(&file.unwrap().path())).collect();
    assert!(!samples.is_empty());
    samples
}

/// A world in which nothing happens unless a test delivers the payload itself.
async fn deaf() -> World {
    let world = World::new(&["shop-staging"]).await;
    world.deliveries(|_, _| Delivery::Drop);
    world.switch(|switches| switches.schedules = false);
    world
}

async fn run(world: &World, function: Function, name: &str, payload: Value) {
    let answer =
        world.invoke(function, payload).await.unwrap_or_else(|error| panic!("{name}: {error}"));
    assert!(
        answer == json!({}) || answer == json!({ "batchItemFailures": [] }),
        "{name}: {answer}"
    );
}

#[tokio::test(start_paused = true)]
async fn each_register_sample_makes_one_version_however_often_it_comes() {
    for (name, payload) in samples("register") {
        let world = deaf().await;
        world.upload("v1");
        run(&world, Function::Register, &name, payload.clone()).await;
        run(&world, Function::Register, &name, payload).await;
        let expected = usize::from(!name.contains("test-event"));
        assert_eq!(
            (world.writes().len(), world.said("Version Registered").len()),
            (expected, expected),
            "{name}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn each_reconcile_sample_brings_the_pending_change() {
    for (name, payload) in samples("reconcile") {
        let world = deaf().await;
        world.template("web", &[("MODE", "live")]);
        world.manifest("environments: {shop-staging: {template: web}}");
        if name.ends_with("tick.json") {
            assert_eq!(world.cli("resume --app shop").await.code, 0);
        }
        run(&world, Function::Reconcile, &name, payload).await;
        assert_eq!(world.updates("shop-staging"), ["settings"], "{name}");
        assert!(
            !json!([world.items(), world.published()]).to_string().contains("never-log-this-value")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn each_cleanup_sample_runs_a_cleanup() {
    for (name, payload) in samples("cleanup") {
        let world = deaf().await;
        world.eb().add_version("shop", "unused");
        world.manifest("retention: {keep_last: 0, keep_days: 0, adopt: true}");
        world.skip(Duration::from_secs(60));
        run(&world, Function::Cleanup, &name, payload).await;
        assert_eq!(world.labels(), ["v0"], "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_payload_for_nobody_succeeds_without_a_call() {
    let world = deaf().await;
    let object = |bucket: &str, key: &str| {
        let detail = json!({ "bucket": { "name": bucket }, "object": { "key": key } });
        json!({ "source": "aws.s3", "detail-type": "Object Created", "detail": detail })
    };
    let other_stack = json!({ "bucket": "other", "application": "shop", "key": "shop/v1.zip" });
    for payload in [
        json!(null),
        json!({ "Records": [] }),
        json!({ "source": "aws.ec2", "detail": {} }),
        json!({ "source": "beanpole", "detail-type": "Upload Found", "detail": other_stack }),
        object("beanpole-sandbox", ".beanpole/bundles/shop/a.zip"),
        object("beanpole-sandbox", "shop/notes.txt"),
        object("another-bucket", "shop/v1.zip"),
    ] {
        for function in Function::ALL {
            run(&world, function, &payload.to_string(), payload.clone()).await;
        }
    }
    assert!(world.calls().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_bad_message_fails_alone() {
    let world = deaf().await;
    ["v1", "v2"].iter().for_each(|label| world.upload(label));
    world.faults(|call| {
        (call.service == Service::S3 && call.param("Key") == Some("shop/v2.zip"))
            .then_some(Fault::ServerError)
    });
    let found = |key: &str| {
        json!({ "source": "beanpole", "detail-type": "Upload Found", "detail": { "key": key } })
            .to_string()
    };
    let record = |(id, body): (&str, String)| json!({ "eventSource": "aws:sqs", "messageId": id, "body": body });
    let records = [
        ("garbled", "{not json".into()),
        ("failing", found("shop/v2.zip")),
        ("good", found("shop/v1.zip")),
    ];
    let answer =
        world.invoke(Function::Register, json!({ "Records": records.map(record) })).await.unwrap();
    assert_eq!(
        answer,
        json!({ "batchItemFailures": [{ "itemIdentifier": "garbled" }, { "itemIdentifier": "failing" }] })
    );
    assert_eq!(world.labels(), ["v0", "v1"]);
}

#[tokio::test(start_paused = true)]
async fn with_every_event_lost_the_resync_still_releases() {
    let world = World::new(&["shop-prod"]).await;
    let is_ours =
        |payload: &Value| payload["task"].is_string() || payload["detail-type"] == "Upload Found";
    world.deliveries(
        move |_, payload| if is_ours(payload) { Delivery::Normal } else { Delivery::Drop },
    );
    world.manifest("environments: {shop-prod: {follow: '*'}}");
    world.upload("v1");
    world.minutes(36).await;
    assert_eq!(world.said("Rollout Succeeded")[0]["label"], "v1");
}

#[tokio::test(start_paused = true)]
async fn an_unsigned_sns_envelope_is_read_and_a_broken_event_is_not_passed_over() {
    let world = deaf().await;
    world.upload("v1");
    let text = include_str!("../../events/register/s3-notification.json");
    run(&world, Function::Register, "unsigned", json!({ "Type": "Notification", "Message": text }))
        .await;
    assert_eq!(world.labels(), ["v0", "v1"]);
    let broken = json!({ "source": "aws.elasticbeanstalk", "time": "" });
    assert!(world.invoke(Function::Reconcile, broken).await.is_err());
    let broken = json!({ "source": "aws.events", "detail-type": "Scheduled Event", "time": "" });
    assert!(world.invoke(Function::Cleanup, broken).await.is_err());
}
