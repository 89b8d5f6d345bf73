//! Finds in groups.

use beanpole::sandbox::{Call, Delivery, Fault};

use crate::{
    shop::{PROD, STAGING, Shape, Shop},
    world::{World, messages},
};

const GROUP: &str = "groups: {production: [shop-staging, shop-prod]}";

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

#[tokio::test(start_paused = true)]
async fn a_group_starts_once_a_later_members_old_side_has_drained() {
    let entries = [(STAGING, "follow: '*'"), (PROD, "follow: '*', template: web")];
    let shop = Shop::new(Shape::Pair, &entries).await;
    shop.manifest(&format!("{GROUP}\n{}", shop.manifest_text(&entries)));
    shop.deliveries(
        |_, payload| if payload["task"] == "resync" { Delivery::Drop } else { Delivery::Normal },
    );
    shop.set_mode("b");
    shop.until(|| shop.swaps() == 1).await;
    shop.minutes(3).await;
    shop.upload("v1");
    shop.minutes(8).await;
    assert_eq!(shop.updates(STAGING), ["v1"]);
}

#[tokio::test(start_paused = true)]
async fn a_group_goes_back_in_order_while_its_last_member_is_still_deploying() {
    let entries = [(STAGING, "follow: '*'"), (PROD, "follow: '*'")];
    let shop = Shop::new(Shape::Lone, &entries).await;
    shop.manifest(&format!("{GROUP}\n{}", shop.manifest_text(&entries)));
    shop.upload("v1");
    shop.until(|| !shop.updates(PROD).is_empty()).await;
    shop.order("rollback production").await;
    assert_eq!(shop.sent("v0"), [PROD, STAGING]);
}
