//! Finds in deploys and their rollbacks.

use std::time::Duration;

use beanpole::sandbox::{Delivery, Ending, Function, Health};
use serde_json::json;

use super::without_trail;
use crate::{
    shop::{PROD, SECRET, Shape, Shop},
    simulation::{requests::VARIABLES, run::resync},
    world::World,
};

#[tokio::test(start_paused = true)]
async fn a_rollback_does_not_leave_a_version_that_is_requested_again() {
    let world = World::new(&["shop-prod"]).await;
    world.eb().on_label("v2", Ending::Fails);
    world.manifest("environments: {shop-prod: {follow: '*'}}");
    // Each follows before the last is proven, so the last good version is still v0.
    for label in ["v1", "v2", "v1"] {
        world.upload(label);
        world.advance(Duration::from_secs(70)).await;
    }
    world.minutes(6).await;
    assert_eq!(world.updates("shop-prod"), ["v1", "v2", "v1"]);
    assert_eq!(world.said("Drift Detected").len(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_outside_change_before_a_launch_is_judged_is_drift() {
    for ending in [Ending::Succeeds, Ending::Fails] {
        let world = World::new(&[]).await;
        world.switch(|switches| switches.schedules = false);
        world.eb().on_next("shop-prod", ending);
        world.template("web", &[("MODE", "ours")]);
        world.manifest("environments: {shop-prod: {template: web, create: true, drift: repair}}");
        world.settle().await;
        world.deliveries(|_, _| Delivery::Drop);
        world.minutes(4).await;
        world.eb().configure("shop-prod", VARIABLES, "MODE", "theirs").unwrap();
        world.minutes(2).await;
        resync(&world);
        world.minutes(2).await;
        assert_eq!(world.env("shop-prod").variable("MODE"), Some("ours"), "{ending:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_outside_deploy_before_a_launch_is_judged_stands() {
    let world = without_trail(&[]).await;
    world.switch(|switches| switches.schedules = false);
    ["v1", "theirs"].into_iter().for_each(|label| world.eb().add_version("shop", label));
    world.template("web", &[("MODE", "ours")]);
    world.manifest("environments: {shop-prod: {template: web, create: true, version: v1}}");
    world.settle().await;
    world.deliveries(|_, _| Delivery::Drop);
    world.minutes(4).await;
    world.eb().deploy("shop-prod", "theirs").unwrap();
    world.minutes(2).await;
    resync(&world);
    world.minutes(2).await;
    assert_eq!((&*world.label("shop-prod"), world.said("Drift Detected").len()), ("theirs", 1));
}

#[tokio::test(start_paused = true)]
async fn a_bad_version_sent_in_the_passing_red_of_a_good_change_is_rolled_back() {
    // After the grace, Red is no longer that change's echo but an outage, which v2 did not cause.
    for (pause, expected) in [(3, &["v1", "v2", "v1"][..]), (9, &["v1", "v2"])] {
        let world = World::new(&["shop-prod"]).await;
        world.manifest("environments: {shop-prod: {follow: '*', health: {watch: 0s, grace: 5m}}}");
        world.upload("v1");
        world.minutes(pause).await;
        assert_eq!(world.said("Rollout Succeeded").len(), 1);
        world.eb().set_health("shop-prod", Health::Red);
        world.eb().on_label("v2", Ending::Turns(Health::Red, Duration::ZERO));
        world.upload("v2");
        world.minutes(15).await;
        assert_eq!(world.updates("shop-prod"), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_bad_version_that_is_sent_in_the_passing_red_of_an_outside_deploy_is_rolled_back() {
    let world = World::new(&["shop-prod"]).await;
    world.manifest("environments: {shop-prod: {follow: '*'}}");
    world.minutes(2).await;
    world.switch(|switches| switches.passing_red = Duration::ZERO..Duration::from_secs(100));
    world.eb().deploy("shop-prod", "v0").unwrap();
    world.eb().on_label("bad", Ending::Turns(Health::Red, Duration::ZERO));
    world.upload("bad");
    world.minutes(20).await;
    assert_eq!(world.updates("shop-prod")[0], "bad");
    assert_eq!(world.label("shop-prod"), "v0", "the bad version stays");
}

#[tokio::test(start_paused = true)]
async fn a_restart_that_ends_while_the_manifest_is_gone_answers_its_rotation() {
    let entries = [(PROD, "template: web, restart_on_rotation: true")];
    let shop = Shop::new(Shape::Lone, &entries).await;
    shop.rotate(SECRET);
    shop.until(|| !shop.taken("RestartAppServer").is_empty()).await;
    shop.delete_object("shop/beanpole.yml");
    shop.minutes(3).await;
    shop.entries(&entries);
    shop.minutes(2).await;
    let mut events = shop.published().into_iter();
    let rotation = events.find(|event| event["source"] == "aws.secretsmanager").unwrap();
    shop.send_message(Function::Reconcile, &rotation.to_string());
    shop.minutes(10).await;
    assert_eq!(shop.taken("RestartAppServer").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_hold_stays_put_when_our_own_deploy_ends_while_the_manifest_is_gone() {
    let entries = [(PROD, "follow: '*'")];
    let shop = Shop::new(Shape::Lone, &entries).await;
    shop.upload("v1");
    shop.until(|| !shop.updates(PROD).is_empty()).await;
    shop.order("deploy shop-prod v0 --no-wait").await;
    shop.delete_object("shop/beanpole.yml");
    shop.minutes(6).await;
    shop.entries(&entries);
    shop.minutes(6).await;
    assert_eq!(shop.updates(PROD), ["v1", "v0"]);
}

#[tokio::test(start_paused = true)]
async fn a_launch_under_a_hold_has_the_settings_that_are_held() {
    let shop = Shop::new(Shape::Lone, &[(PROD, "template: web, create: true")]).await;
    shop.order("deploy shop-prod --settings").await;
    shop.set_mode("b");
    shop.eb().call("TerminateEnvironment", json!({ "EnvironmentName": PROD })).unwrap();
    shop.minutes(6).await;
    shop.order("retry shop-prod").await;
    shop.minutes(10).await;
    assert_eq!((shop.runs(PROD), shop.updates(PROD)), ("v0 a".into(), vec![]));
}
