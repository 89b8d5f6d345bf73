//! Finds in groups.

use beanpole::sandbox::{Call, Fault};

use crate::world::{World, messages};

/// A group whose first update never arrives, and is due again when this returns.
async fn with_lost_start(keys: &str) -> World {
    let world = World::new(&["shop-work", "shop-web"]).await;
    world.manifest(&format!(
        "{{groups: {{production: [shop-work, shop-web]}}, {keys}
          environments: {{shop-work: {{follow: '*'}}, shop-web: {{follow: '*'}}}}}}"
    ));
    world.faults(|call| (call.operation == "UpdateEnvironment").then_some(Fault::ServerError));
    world.upload("v1");
    world.minutes(1).await;
    assert!(!world.updates("shop-work").is_empty());
    world.stop_faults();
    world
}

#[tokio::test(start_paused = true)]
async fn a_first_call_that_was_lost_is_not_sent_again_outside_the_window() {
    let world = with_lost_start("windows: [{allow: '0 * * * *', for: 2m}],").await;
    world.minutes(30).await;
    assert_eq!(world.label("shop-work"), "v0");
    world.minutes(45).await;
    assert_eq!([world.label("shop-work"), world.label("shop-web")], ["v1", "v1"]);
}

#[tokio::test(start_paused = true)]
async fn a_first_call_that_was_lost_is_not_sent_again_while_another_member_is_frozen() {
    let world = with_lost_start("").await;
    assert_eq!(world.cli("freeze shop-web").await.code, 0);
    world.minutes(30).await;
    assert_eq!(world.label("shop-work"), "v0");
}

#[tokio::test(start_paused = true)]
async fn a_version_that_no_member_took_is_not_given_up_when_its_proof_ends() {
    let world = World::new(&["shop-stage", "shop-work", "shop-web"]).await;
    world.manifest(
        "{groups: {production: [shop-work, shop-web]}, environments: {shop-stage: {follow: '*'},
          shop-work: {promote: shop-stage, soak: 0s}, shop-web: {promote: shop-stage, soak: 0s}}}",
    );
    let is_first = |call: &Call| {
        call.operation == "UpdateEnvironment" && call.param("EnvironmentName") == Some("shop-work")
    };
    world.faults(move |call| is_first(call).then_some(Fault::CrashBefore));
    world.upload("v1");
    while world.updates("shop-work").is_empty() {
        world.minutes(1).await;
    }
    assert_eq!(world.cli("rollback shop-stage").await.code, 0);
    world.minutes(20).await;
    assert_eq!(messages(&world, "Rollout Failed"), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_version_that_one_member_alone_was_given_is_no_proof() {
    let world = World::new(&["shop-work", "shop-web", "shop-prod"]).await;
    world.manifest(
        "{groups: {staging: [shop-work, shop-web]}, environments: {shop-work: {follow: 'v*'},
          shop-web: {follow: 'v*'}, shop-prod: {promote: shop-web, soak: 0s}}}",
    );
    world.release("hotfix").await;
    assert_eq!(world.cli("deploy shop-web hotfix").await.code, 0);
    world.minutes(20).await;
    assert_eq!(world.label("shop-prod"), "v0");
    assert_eq!(world.cli("deploy shop-work hotfix").await.code, 0);
    world.minutes(20).await;
    assert_eq!(world.label("shop-prod"), "hotfix");
}
