//! Finds in pairs and their swaps.

use std::time::Duration;

use beanpole::sandbox::{BUCKET, Delivery, Ending, Health, NewEnvironment, Service};
use serde_json::json;

use super::without_trail;
use crate::{
    shop::{BLUE, GREEN, PROD, SICKENS, STAGING, Shape, Shop},
    world::World,
};

async fn pair() -> World {
    let world = without_trail(&["shop-green"]).await;
    let blue = NewEnvironment::new("shop", "shop-blue").label("v0").cname_prefix("shop-api");
    world.eb().add_environment(blue);
    world.manifest(
        "environments: {shop-api: {pair: [shop-blue, shop-green], cname_prefix: shop-api, follow: '*'}}",
    );
    world
}

async fn until_live(world: &World, side: &str) {
    for _ in 0..100 {
        if world.env(side).cname_prefix() == Some("shop-api") {
            return;
        }
        world.advance(Duration::from_secs(10)).await;
    }
    panic!("{side} never went live");
}

#[tokio::test(start_paused = true)]
async fn a_manifest_that_breaks_during_a_swaps_watch_does_not_keep_the_tick_busy() {
    let world = pair().await;
    world.upload("v1");
    until_live(&world, "shop-green").await;
    let manifest = world.object(BUCKET, "shop/beanpole.yml").unwrap();
    world.manifest("environments: {");
    world.minutes(4).await;
    world.clear_calls();
    world.minutes(3).await;
    assert!(world.calls().iter().all(|call| call.service != Service::Beanstalk));

    world.put_object("shop/beanpole.yml", manifest.body);
    world.minutes(4).await;
    assert_eq!(world.said("Rollout Succeeded").last().unwrap()["change"], "swap");
}

#[tokio::test(start_paused = true)]
async fn the_rollback_of_a_side_that_someone_made_live_is_no_drift() {
    let world = pair().await;
    world.manifest(
        "environments: {shop-api: {pair: [shop-blue, shop-green], cname_prefix: shop-api, follow: '*', drift: repair}}",
    );
    world.eb().on_label("v2", Ending::Fails);
    // v1 is never proven, so the last good version is still v0.
    for label in ["v1", "v2"] {
        world.upload(label);
        world.advance(Duration::from_secs(100)).await;
        world.switch(|switches| switches.schedules = false);
        world.deliveries(|_, event| match event["source"] == "aws.elasticbeanstalk" {
            true => Delivery::Drop,
            false => Delivery::Normal,
        });
    }
    let sides =
        json!({ "SourceEnvironmentName": "shop-blue", "DestinationEnvironmentName": "shop-green" });
    world.eb().call("SwapEnvironmentCNAMEs", sides).unwrap();
    world.minutes(1).await;
    world.switch(|switches| switches.schedules = true);
    world.minutes(10).await;
    assert_eq!(world.updates("shop-green"), ["v1", "v2", "v0"]);
    assert_eq!(world.said("Drift Detected").len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_swap_back_that_a_suspension_keeps_back_is_given_up() {
    let world = World::new(&["shop-green"]).await;
    let blue = NewEnvironment::new("shop", "shop-blue").label("v0");
    world.eb().add_environment(blue.cname_prefix("shop-api"));
    let keys = "pair: [shop-blue, shop-green], cname_prefix: shop-api, follow: '*'";
    world.manifest(&format!("environments: {{shop-api: {{{keys}, health: {{grace: 0s}}}}}}"));
    world.upload("v1");
    world.minutes(5).await;
    world.cli("suspend shop-api").await;
    world.eb().set_health("shop-green", Health::Red);
    world.minutes(1).await;
    assert_eq!(world.said("Rollout Failed").len(), 1);
    world.skip(Duration::from_secs(3600));
    world.minutes(2).await;
    assert_eq!(world.said("Rollback Failed").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_later_version_goes_live_without_settings_that_have_failed_elsewhere() {
    let entries =
        [(STAGING, "template: web, health: {watch: 20m}"), (PROD, "template: web, follow: '*'")];
    let shop = Shop::new(Shape::Pair, &entries).await;
    shop.manifest(&format!("max_parallel: 2\n{}", shop.manifest_text(&entries)));
    shop.eb().on_next(STAGING, SICKENS);
    shop.set_mode("b");
    shop.minutes(2).await;
    // The idle side has the edit by the time that it fails on staging.
    shop.order("freeze shop-prod --until 10m").await;
    shop.minutes(20).await;
    assert_eq!((shop.runs(PROD), shop.env(GREEN).variable("MODE")), ("v0 a".into(), Some("b")));

    shop.ship("v1").await;
    assert_eq!(shop.runs(PROD), "v1 a");
    shop.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_failed_move_is_not_sent_again_when_the_version_that_runs_is_asked_for() {
    const NEXT: &str = "branch: Python 3.14 running on 64bit Amazon Linux 2023";
    let shop = Shop::new(Shape::Pair, &[(PROD, "template: web")]).await;
    shop.eb().on_next(GREEN, Ending::Fails);
    shop.entries(&[(PROD, &format!("template: web, {NEXT}"))]);
    shop.minutes(10).await;
    shop.entries(&[(PROD, &format!("template: web, {NEXT}, version: v0"))]);
    shop.minutes(10).await;
    assert_eq!(shop.updates(GREEN), ["4.9.0"]);
}

#[tokio::test(start_paused = true)]
async fn an_idle_side_that_never_took_the_templates_waits_to_drop_one() {
    let entries = |layers: &str| {
        let keys = format!("layers: [{layers}], takeover: true");
        [keys.clone(), format!("{keys}, after: shop-staging, soak: 1h")]
    };
    let shop = Shop::new(Shape::Pair, &[(STAGING, ""), (PROD, "")]).await;
    shop.template("base", &[("MODE", "a")]);
    shop.template("web", &[("GREETING", "hello")]);
    let [staging, prod] = entries("base, web");
    shop.entries(&[(STAGING, &staging), (PROD, &prod)]);
    shop.minutes(100).await;
    assert_eq!((shop.serving(PROD), shop.updates(BLUE).len()), (GREEN.into(), 0));

    let [staging, prod] = entries("web");
    shop.entries(&[(STAGING, &staging), (PROD, &prod)]);
    shop.minutes(30).await;
    assert_eq!(shop.updates(BLUE).len(), 0);
    shop.minutes(60).await;
    assert_eq!((shop.serving(PROD), shop.env(BLUE).variable("MODE")), (BLUE.into(), None));
}
