//! Finds in settings and waves.

use std::time::Duration;

use beanpole::sandbox::{Ending, Fault, Health, NewEnvironment};
use serde_json::json;

use crate::{
    shop::{PROD, SICKENS, STAGING, Shape, Shop},
    simulation::requests::VARIABLES,
    world::{World, assert_said},
};

#[tokio::test(start_paused = true)]
async fn someone_elses_change_of_the_same_option_is_not_taken_for_our_lost_call() {
    let world = World::new(&["shop-prod"]).await;
    world.fault_once(Fault::ServerError, |call| call.operation == "UpdateEnvironment");
    world.template("web", &[("MODE", "ours"), ("OTHER", "ours")]);
    world.manifest("environments: {shop-prod: {template: web, takeover: true}}");
    world.settle().await;
    world.eb().configure("shop-prod", VARIABLES, "MODE", "theirs").unwrap();
    world.minutes(10).await;
    let env = world.env("shop-prod");
    assert_eq!(["MODE", "OTHER"].map(|name| env.variable(name)), [Some("ours"); 2]);
    assert_eq!(world.said("Rollout Succeeded").len(), 1);
}

/// `MODE=a` is under watch, and `MODE=b` has followed it and failed.
async fn failed_during_a_watch() -> World {
    let world = World::new(&["shop-prod"]).await;
    world.eb().on_value(VARIABLES, "MODE", "b", Ending::Fails);
    world.manifest("environments: {shop-prod: {template: web, health: {watch: 10m, grace: 0s}}}");
    for mode in ["a", "b"] {
        world.template("web", &[("MODE", mode)]);
        world.minutes(4).await;
    }
    world
}

#[tokio::test(start_paused = true)]
async fn failed_settings_are_not_sent_again_when_the_earlier_ones_fail_their_watch() {
    let world = failed_during_a_watch().await;
    world.eb().set_health("shop-prod", Health::Red);
    world.minutes(4).await;
    assert_eq!(world.said("Rollout Failed").len(), 2);
    let sent =
        world.writes().into_iter().map(|call| call.params["OptionSettings"][0]["Value"].clone());
    assert_eq!(json!(Vec::from_iter(sent)), json!(["a", "b", null]), "the last is the rollback");
}

#[tokio::test(start_paused = true)]
async fn settings_that_fail_their_watch_as_they_are_requested_again_count_as_failed() {
    let world = failed_during_a_watch().await;
    world.template("web", &[("MODE", "a")]);
    world.eb().set_health("shop-prod", Health::Red);
    world.minutes(3).await;
    assert!(world.cli("status shop --json").await.out.contains("settings-failed"));
}

#[tokio::test(start_paused = true)]
async fn an_override_outlives_a_manifest_that_is_missing_during_the_first_update() {
    let world = World::new(&[]).await;
    let prod = NewEnvironment::new("shop", "shop-prod").label("v0");
    world.eb().add_environment(prod.option(VARIABLES, "OWN", "kept"));
    world.template("web", &[("OWN", "shared"), ("MODE", "a")]);
    for _ in 0..2 {
        world.delete_object("shop/beanpole.yml");
        world.advance(Duration::from_secs(5)).await;
        world.manifest("environments: {shop-prod: {template: web}}");
        world.advance(Duration::from_secs(5)).await;
    }
    world.minutes(6).await;
    assert_eq!(world.env("shop-prod").variable("OWN"), Some("kept"));
}

#[tokio::test(start_paused = true)]
async fn harmful_settings_are_said_to_stay_though_the_template_has_moved_on() {
    let world = World::new(&["shop-prod"]).await;
    world.template("web", &[("MODE", "a")]);
    world.manifest("environments: {shop-prod: {template: web, rollback: version}}");
    world.minutes(6).await;
    world.eb().on_value(VARIABLES, "MODE", "b", Ending::Turns(Health::Red, Duration::ZERO));
    world.template("web", &[("MODE", "b")]);
    world.minutes(3).await;
    assert_eq!(world.cli("freeze shop-prod").await.code, 0);
    world.template("web", &[("MODE", "c")]);
    world.minutes(8).await;
    assert_eq!(world.env("shop-prod").variable("MODE"), Some("b"));
    assert_said(&world, "Rollout Failed", "The settings stay");
}

#[tokio::test(start_paused = true)]
async fn an_outside_value_is_an_override_once_the_first_binding_has_been_rolled_back() {
    let world = World::new(&["shop-prod"]).await;
    world.eb().on_value(VARIABLES, "MODE", "bad", Ending::Turns(Health::Red, Duration::ZERO));
    world.template("web", &[("MODE", "bad")]);
    world
        .manifest("environments: {shop-prod: {template: web, drift: repair, health: {grace: 0s}}}");
    world.minutes(8).await;
    assert_eq!(world.said("Rollback Succeeded").len(), 1);
    world.eb().configure("shop-prod", VARIABLES, "MODE", "theirs").unwrap();
    world.minutes(2).await;
    world.template("web", &[("MODE", "good")]);
    world.minutes(6).await;
    assert_eq!(world.env("shop-prod").variable("MODE"), Some("theirs"));
    assert_said(&world, "Settings Differ", "Kept as its own until `takeover`");
}

#[tokio::test(start_paused = true)]
async fn an_update_that_was_never_sent_does_not_fail_when_its_environment_is_terminated() {
    let world = World::new(&["shop-east", "shop-west"]).await;
    world.template("web", &[("MODE", "a")]);
    world.manifest("environments: {shop-east: {template: web}, shop-west: {template: web}}");
    world.minutes(6).await;
    world.fault_once(Fault::CrashBefore, |call| call.operation == "UpdateEnvironment");
    world.template("web", &[("MODE", "b")]);
    world.elapse(Duration::from_secs(10)).await;
    world.eb().call("TerminateEnvironment", json!({ "EnvironmentName": "shop-east" })).unwrap();
    world.minutes(12).await;
    assert!(world.said("Rollout Failed").is_empty());
    assert_eq!(world.env("shop-west").variable("MODE"), Some("b"));
}

#[tokio::test(start_paused = true)]
async fn a_failed_template_stays_stopped_when_the_manifest_is_put_back() {
    let world = World::new(&["shop-a", "shop-b", "shop-c"]).await;
    let entry = "{template: web, takeover: true}";
    let manifest = format!("environments: {{shop-a: {entry}, shop-b: {entry}, shop-c: {entry}}}");
    world.template("web", &[("MODE", "good")]);
    world.manifest(&manifest);
    world.minutes(12).await;
    world.eb().on_value(VARIABLES, "MODE", "bad", Ending::Fails);
    world.template("web", &[("MODE", "bad")]);
    world.minutes(6).await;
    assert_eq!(world.updates("shop-b").len(), 1);
    world.delete_object("shop/beanpole.yml");
    world.minutes(1).await;
    world.manifest(&manifest);
    world.minutes(6).await;
    assert_eq!(world.updates("shop-b").len(), 1, "the failed template has spread");
}

#[tokio::test(start_paused = true)]
async fn own_settings_that_went_back_with_a_template_wait_with_its_next_edit() {
    let prod = "template: web, after: shop-staging, soak: 0s";
    let shop = Shop::new(Shape::Lone, &[(STAGING, "template: web"), (PROD, prod)]).await;
    let own = format!("{prod}, settings: {{{VARIABLES}: {{OWN: bad}}}}");
    shop.eb().on_next(PROD, SICKENS);
    shop.apply(&[(STAGING, "template: web"), (PROD, &own)], &[("MODE", "b")], "").await;
    shop.until(|| shop.variable(PROD, "OWN") == "bad").await;
    // The next edit waits for staging, and production is not unhealthy for long enough to need a fix.
    shop.order("freeze shop-staging").await;
    shop.set_mode("c");
    shop.minutes(30).await;
    assert_eq!([shop.variable(PROD, "MODE"), shop.variable(PROD, "OWN")], ["a", "-"]);
    assert_eq!(shop.updates(PROD).len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_retry_on_a_later_entry_lets_the_one_before_it_take_the_template() {
    let shop = Shop::new(Shape::Lone, &[(STAGING, ""), (PROD, "template: web")]).await;
    shop.eb().on_next(PROD, SICKENS);
    shop.roll_out_mode("b").await;
    let first = "template: web, takeover: true";
    shop.entries(&[(STAGING, first), (PROD, "template: web, after: shop-staging")]);
    shop.minutes(10).await;
    assert_eq!([shop.runs(STAGING), shop.runs(PROD)], ["v0 a", "v0 a"]);

    shop.order("retry shop-prod").await;
    shop.minutes(12).await;
    assert_eq!([shop.runs(STAGING), shop.runs(PROD)], ["v0 b", "v0 b"]);
}

#[tokio::test(start_paused = true)]
async fn an_entry_that_shares_takes_its_turn_when_that_comes() {
    let world = World::new(&["shop-a", "shop-b"]).await;
    world.template("web", &[]);
    let keys = "{template: web, follow: '*', share: true}";
    world.manifest(&format!("environments: {{shop-a: {keys}, shop-b: {keys}}}"));
    world.upload("v1");
    world.minutes(120).await;
    world.template("web", &[("GREETING", "hello")]);
    while world.said("Rollout Succeeded").len() < 3 {
        world.minutes(1).await;
    }
    world.minutes(1).await;
    assert_eq!(["shop-a", "shop-b"].map(|name| world.updates(name).len()), [2, 2]);
}
