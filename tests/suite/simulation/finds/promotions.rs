//! Finds in promotions and soaks.

use beanpole::sandbox::{Call, Fault, Function, Service};
use serde_json::json;

use crate::{
    shop::{PROD, STAGING, Shape, Shop},
    world::{World, assert_said},
};

#[tokio::test(start_paused = true)]
async fn an_entry_follows_at_once_when_the_one_before_it_gets_over_an_error() {
    let world = World::new(&["shop-stage", "shop-prod"]).await;
    world.manifest(
        "environments: {shop-stage: {follow: '*'}, shop-prod: {promote: shop-stage, soak: 0s}}",
    );
    world.upload("v1");
    world.minutes(2).await;
    let has_verdict = |call: &Call| {
        call.operation == "TransactWriteItems"
            && call.params.to_string().contains("Rollout Succeeded")
    };
    world.faults(move |call| has_verdict(call).then_some(Fault::Denied));
    world.minutes(4).await;
    assert!(world.updates("shop-prod").is_empty());
    world.stop_faults();
    world.minutes(2).await;
    assert_eq!(world.updates("shop-prod"), ["v1"]);
}

/// Whether three minutes between two resyncs pass with no call to Beanstalk.
async fn rests(world: &World) -> bool {
    world.switch(|switches| switches.schedules = false);
    world.clear_calls();
    for _ in 0..3 {
        world.minutes(1).await;
        world.invoke(Function::Reconcile, json!({ "task": "tick" })).await.unwrap();
    }
    world.switch(|switches| switches.schedules = true);
    world.calls().iter().all(|call| call.service != Service::Beanstalk)
}

#[tokio::test(start_paused = true)]
async fn a_firing_alarm_is_not_read_every_tick_where_nothing_follows() {
    let world = World::new(&["shop-stage", "shop-prod"]).await;
    world.set_alarm("errors", true);
    world.manifest(
        "environments: {shop-stage: {follow: '*'},
           shop-prod: {promote: shop-stage, soak: 1m, health: {alarms: errors}}}",
    );
    world.minutes(4).await;
    assert!(rests(&world).await);
}

#[tokio::test(start_paused = true)]
async fn a_source_is_not_read_every_tick_on_a_version_that_failed_there() {
    let world = World::new(&["shop-stage", "shop-jobs", "shop-prod"]).await;
    world.set_alarm("errors", false);
    world.manifest(
        "environments: {shop-stage: {follow: '*'},
           shop-jobs: {follow: '*', rollback: false, health: {alarms: errors}},
           shop-prod: {promote: [shop-stage, shop-jobs], after: shop-stage, soak: 1m}}",
    );
    world.upload("v1");
    world.minutes(2).await;
    world.set_alarm("errors", true);
    world.minutes(6).await;
    assert_said(&world, "Rollout Failed", "the alarm errors started firing");
    assert!(rests(&world).await);
}

#[tokio::test(start_paused = true)]
async fn a_source_is_read_every_tick_only_for_the_soak_of_its_own_follower() {
    let world = World::new(&["shop-dev", "shop-stage", "shop-prod"]).await;
    world.set_alarm("errors", false);
    world.manifest(
        "environments: {shop-dev: {follow: '*', health: {alarms: errors}},
           shop-stage: {promote: shop-dev, soak: 10m}, shop-prod: {promote: shop-stage, soak: 2d}}",
    );
    world.minutes(2).await;
    assert!(!rests(&world).await);
    world.minutes(7).await;
    assert!(rests(&world).await);
}

#[tokio::test(start_paused = true)]
async fn an_approval_keeps_no_rejected_version_from_cleanup() {
    let prod = "promote: shop-staging, soak: 1h, approval: manual";
    let shop = Shop::new(Shape::Lone, &[(STAGING, "follow: '*'"), (PROD, prod)]).await;
    shop.ship("v1").await;
    shop.order("approve shop-prod v1").await;
    shop.order("reject shop v1").await;
    shop.ship("v2").await;
    shop.order("delete shop v1").await;
    assert_eq!(shop.labels(), ["v0", "v2"]);
}
