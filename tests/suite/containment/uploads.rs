//! Uploads that cannot be read, and events that come late.

use beanpole::sandbox::{Delivery, Function, TABLE};

use super::*;

async fn following() -> World {
    let world = World::new(&[]).await;
    add_application(&world, "shop", &["prod"]);
    world.settle().await;
    world
}

#[tokio::test(start_paused = true)]
async fn an_upload_that_cannot_be_read_shows_and_gives_way_to_the_next() {
    let world = following().await;
    let id = world.put_object("shop/app.zip", bundle("locked"));
    world.faults(move |call| (call.param("VersionId") == Some(&id)).then_some(DISABLED_KEY));
    world.minutes(31).await;
    assert_said(&world, "Upload Waiting", "The key is disabled");
    let status = world.cli("status").await.out;
    assert!(status.contains("shop/app.zip waits") && status.contains("KMS.Disabled"), "{status}");
    world.put_object("shop/app.zip", bundle("readable"));
    world.minutes(3).await;
    assert_said(&world, "Version Rejected", "a later upload takes its place");
    assert_eq!(world.updates(PROD), ["app"]);
    assert!(!world.cli("status").await.out.contains("waits"));
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn an_upload_that_could_not_be_read_goes_through_once_it_can() {
    let world = following().await;
    world.faults(|call| (call.operation == "CopyObject").then_some(DISABLED_KEY));
    world.release("v1").await;
    world.stop_faults();
    world.minutes(16).await;
    assert_eq!(world.updates(PROD), ["v1"]);
}

#[tokio::test(start_paused = true)]
async fn an_upload_is_not_deployed_past_a_newer_one_unless_that_is_rejected() {
    for (newest, expected) in [(bundle("v4"), "v4"), (b"no archive".to_vec(), "v3")] {
        let world = following().await;
        world.deliveries(|to, event| match event["detail"]["object"]["key"].as_str() {
            Some(key) if to == Function::Register => {
                Delivery::Delay(Duration::from_secs(100 * key[6..7].parse::<u64>().unwrap()))
            }
            _ => Delivery::Normal,
        });
        for (label, bytes) in [("v2", bundle("v2")), ("v3", bundle("v3")), ("v4", newest)] {
            world.put_object(&format!("shop/{label}.zip"), bytes);
            world.elapse(Duration::from_secs(2)).await;
        }
        world.elapse(Duration::from_secs(250)).await;
        assert!(world.cli("status").await.out.contains("is newer, and is yet to be registered"));
        world.minutes(6).await;
        assert_eq!(world.updates(PROD), [expected]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_emptied_ledger_moves_nothing_back() {
    let world = following().await;
    for label in ["v1", "v2", "v3"] {
        world.release(label).await;
    }
    let db = aws_sdk_dynamodb::Client::new(&world.config("stage"));
    for item in world.items() {
        let key = serde_dynamo::to_item(json!({ "pk": item["pk"], "sk": item["sk"] })).unwrap();
        db.delete_item().table_name(TABLE).set_key(Some(key)).send().await.unwrap();
    }
    world.clear_calls();
    world.pace(|pace| pace.latency = Duration::from_millis(700));
    world.minutes(20).await;
    let status = world.cli("status shop --json").await.json();
    assert!(!status["applications"][0]["environments"].to_string().contains("\"reason\""));
    world.release("v4").await;
    assert_eq!(world.updates(PROD), ["v4"]);
}

#[tokio::test(start_paused = true)]
async fn an_upload_whose_copy_hangs_gives_way_to_the_next() {
    let world = following().await;
    let id = world.put_object("shop/app.zip", bundle("stuck"));
    world.faults(move |call| {
        (call.operation == "CopyObject" && call.params.to_string().contains(&id)).then_some(HANG)
    });
    world.elapse(Duration::from_secs(60)).await;
    world.put_object("shop/app.zip", bundle("readable"));
    world.elapse(Duration::from_secs(40 * 60)).await;
    assert_said(&world, "Version Rejected", "a later upload takes its place");
    assert_eq!(world.updates(PROD), ["app"]);
}

#[tokio::test(start_paused = true)]
async fn an_upload_is_not_deployed_past_one_that_was_registered_while_it_was_planned() {
    let world = following().await;
    let slow = |seconds| Some(Fault::DelayBefore(Duration::from_secs(seconds)));
    world.faults(move |call| match (&*call.caller, &*call.operation) {
        ("register", "CreateApplicationVersion") => slow(10),
        ("reconcile", "ListObjectVersions") => slow(15),
        _ => None,
    });
    for label in ["v1", "v2"] {
        world.upload(label);
        world.elapse(Duration::from_secs(5)).await;
    }
    world.minutes(6).await;
    assert_eq!(world.updates(PROD), ["v2"]);
}
