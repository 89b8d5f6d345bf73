//! `push`, `wait`, `deploy` and `rollback`: each exits with the verdict.

use std::{fs, time::Duration};

use beanpole::{
    local,
    sandbox::{BUCKET, Ending, Health},
};
use serde_json::json;

use crate::world::{Run, World, bundle};

const FOLLOWS: &str = "environments: {shop-prod: {follow: '*'}}";

async fn following(manifest: &str, environments: &[&str]) -> World {
    let world = World::new(environments).await;
    world.manifest(manifest);
    world.settle().await;
    world
}

/// Pushes with no more than the uploader's rights.
async fn push(world: &World, name: &str, bytes: Vec<u8>, flags: &str) -> Run {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    world
        .cli_as(
            "uploader",
            format!("push shop {} {flags}", folder.path().join(name).display()).trim(),
        )
        .await
}

async fn after(seconds: u64, act: impl FnOnce()) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
    act();
}

#[tokio::test(start_paused = true)]
async fn push_prints_only_the_label_and_follows_the_rollout() {
    let world = following(FOLLOWS, &["shop-prod"]).await;
    let first = push(&world, "latest.zip", bundle("a"), "--wait --description café").await;
    assert_eq!((first.code, first.out.as_str()), (0, "latest\n"), "{first:?}");
    assert!(
        first.err.contains("Environment update is starting")
            && first.err.contains("[Rollout Succeeded]")
    );
    assert_eq!(world.eb().versions("shop")[0].description.as_deref(), Some("café"));

    let second = push(&world, "latest.zip", bundle("b"), "--wait --json").await;
    assert_eq!(
        (second.code, second.json()["label"].as_str()),
        (0, Some(&*world.label("shop-prod")))
    );
    assert!(world.label("shop-prod").starts_with("latest-"));
    assert_eq!(
        push(&world, "latest.zip", bundle("b"), "--wait").await.code,
        0,
        "a re-run is success"
    );
    assert_eq!(world.updates("shop-prod").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn push_sends_a_large_bundle_in_parts() {
    let world = following(FOLLOWS, &["shop-prod"]).await;
    let mut bytes = vec![b'#'; 9 << 20];
    bytes.extend(bundle("a"));
    assert_eq!(push(&world, "app.jar", bytes.clone(), "--label v1").await.out, "v1\n");
    assert!(world.object(BUCKET, "shop/v1.jar").unwrap().body == bytes);
    assert_eq!(world.calls().iter().filter(|call| call.operation == "UploadPart").count(), 2);
}

#[tokio::test(start_paused = true)]
async fn push_fails_with_the_rollout_and_again_on_a_re_run() {
    for ending in [Ending::Fails, Ending::Turns(Health::Red, Duration::from_secs(30))] {
        let world = following(FOLLOWS, &["shop-prod"]).await;
        world.eb().on_label("v1", ending);
        assert_eq!(push(&world, "v1.zip", bundle("a"), "--wait").await.code, 1);
        world.minutes(5).await;
        let again = push(&world, "v1.zip", bundle("a"), "--wait").await;
        assert!(again.code == 1 && again.err.contains("beanpole retry"), "{again:?}");
        assert_eq!(push(&world, "v2.zip", bundle("b"), "--wait").await.code, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn push_exits_with_4_when_a_newer_upload_takes_its_place() {
    for busy in [false, true] {
        let world = following(FOLLOWS, &["shop-prod"]).await;
        if busy {
            world.upload("v1");
            world.advance(Duration::from_secs(2)).await;
        }
        let (run, ()) = tokio::join!(
            push(&world, "v2.zip", bundle("a"), "--wait"),
            after(20, || world.upload("v3"))
        );
        assert_eq!(run.code, 4, "{run:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn push_does_not_wait_for_what_cannot_happen() {
    let world =
        following("environments: {shop-prod: {follow: 'v*', suspend: true}}", &["shop-prod"]).await;
    for (name, bytes, expected) in [
        ("x1.zip", bundle("a"), "no environment follows x1"),
        ("v1.zip", local::zip(&[("app/Procfile", "web: a")]), "app"),
    ] {
        let run = push(&world, name, bytes, "--wait").await;
        assert!(run.code == 1 && run.err.contains(expected), "{run:?}");
    }
    assert_eq!(world.objects(BUCKET).len(), 1, "nothing was uploaded");
    let run = push(&world, "v2.zip", bundle("a"), "--wait").await;
    assert!(run.code == 1 && run.err.contains("failed: suspended"), "{run:?}");
    assert_eq!(push(&world, "v3.tgz", bundle("a"), "").await.code, 2);
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_times_out_exits_with_1_and_does_not_say_that_the_rollout_failed() {
    let manifest =
        "environments: {shop-test: {follow: '*'}, shop-prod: {promote: shop-test, soak: 3m}}";
    let world = following(manifest, &["shop-test", "shop-prod"]).await;
    world.eb().on_label("v1", Ending::NeverEnds);
    let run = push(&world, "v1.zip", bundle("a"), "--env shop-prod --timeout 1m").await;
    for expected in ["shop-test: timed out: no verdict after 1m", "shop-prod: timed out: "] {
        assert!(run.code == 1 && run.err.contains(expected), "{run:?}");
    }
    let run = world.cli("wait shop-test --timeout 1m --json").await;
    assert!(run.code == 1 && run.err.contains("shop-test: timed out: "), "{run:?}");
    let message = "no verdict after 1m; the rollout goes on";
    assert_eq!(
        run.json()["environments"],
        json!([{ "environment": "shop-test", "outcome": "failed", "message": message }])
    );
}

#[tokio::test(start_paused = true)]
async fn push_follows_a_promotion_and_stops_when_its_source_fails() {
    let manifest =
        "environments: {shop-test: {follow: '*'}, shop-prod: {promote: shop-test, soak: 3m}}";
    let world = following(manifest, &["shop-test", "shop-prod"]).await;
    assert_eq!(push(&world, "v1.zip", bundle("a"), "--env shop-prod").await.code, 0);
    assert_eq!(world.label("shop-prod"), "v1");
    world.eb().on_label("v2", Ending::Fails);
    let run = push(&world, "v2.zip", bundle("b"), "--env shop-prod").await;
    assert!(
        run.code == 1 && run.err.contains("shop-test") && !run.err.contains("no verdict"),
        "{run:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn push_waits_for_a_pin_whose_version_was_missing() {
    let world = following("environments: {shop-prod: {version: v1}}", &["shop-prod"]).await;
    assert_eq!(push(&world, "v1.zip", bundle("a"), "--wait").await.code, 0);
    assert_eq!(world.label("shop-prod"), "v1");
}

#[tokio::test(start_paused = true)]
async fn push_waits_for_a_pairs_swap() {
    let world = World::new(&["shop-green"]).await;
    world.eb().add_environment(
        beanpole::sandbox::NewEnvironment::new("shop", "shop-blue")
            .label("v0")
            .cname_prefix("shop"),
    );
    world.manifest("environments: {shop-api: {pair: [shop-blue, shop-green], cname_prefix: shop, follow: '*'}}");
    assert_eq!(push(&world, "v1.zip", bundle("a"), "--wait").await.code, 0);
    assert!(world.env("shop-green").cname.unwrap().starts_with("shop."));
    assert_eq!(world.cli("rollback shop-api").await.code, 0);
    assert!(world.env("shop-blue").cname.unwrap().starts_with("shop."));
}

#[tokio::test(start_paused = true)]
async fn wait_sees_a_change_that_the_controller_has_not_seen_yet() {
    let world =
        following("environments: {shop-prod: {follow: '*', template: web}}", &["shop-prod"]).await;
    assert_eq!(world.cli("wait shop-prod").await.code, 1, "the template is missing");
    world.template("web", &[("MODE", "a")]);
    assert_eq!(world.cli("wait shop-prod").await.code, 0);
    assert_eq!(world.said("Rollout Succeeded").len(), 1);
    world.eb().on_label("v1", Ending::Fails);
    world.upload("v1");
    assert_eq!(world.cli("wait shop-prod").await.code, 1);
    world.minutes(5).await;
    world.upload("v2");
    let (run, ()) = tokio::join!(world.cli("wait shop-prod"), after(20, || world.upload("v3")));
    assert_eq!(run.code, 4, "{run:?}");
}

#[tokio::test(start_paused = true)]
async fn rollback_and_deploy_hold_until_resume_and_status_keeps_saying_so() {
    let world = following(FOLLOWS, &["shop-prod"]).await;
    world.release("v1").await;
    world.release("v2").await;
    assert_eq!(world.cli("suspend shop").await.code, 0);
    assert_eq!(
        (world.cli("rollback shop-prod").await.code, world.label("shop-prod").as_str()),
        (0, "v1")
    );
    assert_eq!(world.cli("resume shop").await.code, 0);
    let held = push(&world, "v3.zip", bundle("c"), "--wait").await;
    assert!(held.code == 1 && held.err.contains("held on v1"), "{held:?}");
    assert!(world.cli("status shop-prod").await.words().contains("held on v1 by user/operator"));
    assert_eq!(
        (world.cli("deploy shop-prod v0").await.code, world.label("shop-prod").as_str()),
        (0, "v0")
    );
    assert_eq!(world.cli("deploy shop-prod v0").await.code, 0, "it is there already");
    assert_eq!(world.cli("resume shop-prod").await.code, 0);
    assert_eq!(world.cli("wait shop-prod").await.code, 0);
    assert_eq!(world.updates("shop-prod"), ["v1", "v2", "v1", "v0", "v3"]);
}

#[tokio::test(start_paused = true)]
async fn deploy_takes_a_label_that_we_deleted_and_someone_else_registered_again() {
    let world = following("environments: {shop-prod: {}}", &["shop-prod"]).await;
    world.upload("v1");
    world.minutes(1).await;
    assert_eq!(world.cli("delete shop v1").await.code, 0);
    let deleted = world.cli("deploy shop-prod v1").await;
    assert!(deleted.code == 1 && deleted.err.contains("no usable version v1"), "{deleted:?}");

    world.eb().add_version("shop", "v1");
    let run = world.cli("deploy shop-prod v1").await;
    assert_eq!(run.code, 0, "{run:?}");
    assert_eq!(world.updates("shop-prod"), ["v1"]);
    assert!(world.said("Version Restored").is_empty(), "our bundle stays in the trash");
}
