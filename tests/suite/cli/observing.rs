//! A stack that only observes shows the deploy that an upload would cause.

use beanpole::sandbox::{NewEnvironment, Setup};
use serde_json::{Value, json};

use crate::world::{World, messages, only_message};

const PIPELINE: &str = "shop-staging: {follow: 'v*'}, shop-prod: {promote: shop-staging, soak: 0s}";

async fn observing(entries: &str) -> World {
    let parameters = [("ObserveOnly".to_owned(), "true".to_owned())].into();
    let setup = Setup { parameters, ..Setup::default() };
    let world = World::with(setup, &["shop-staging", "shop-prod"]).await;
    world.manifest(&format!("environments: {{{entries}}}"));
    world.minutes(16).await;
    world
}

async fn planned(world: &World, name: &str) -> Value {
    let plan = world.cli_as("viewer", "plan shop --json").await.json();
    plan["environments"].as_array().unwrap().iter().find(|env| env["name"] == name).unwrap().clone()
}

/// What an environment's plan has for `wanted`, `next`, `pending` and the reasons that it waits.
async fn outlook(world: &World, name: &str) -> Value {
    let env = planned(world, name).await;
    let reasons = Vec::from_iter(env["waiting"].as_array().unwrap().iter().map(|it| &it["reason"]));
    json!([env["wanted"], env["next"], env["pending"], reasons])
}

#[tokio::test(start_paused = true)]
async fn an_upload_is_shown_as_its_deploy_and_the_promotion_that_follows() {
    let world = observing(PIPELINE).await;
    world.release("v2").await;
    assert_eq!(
        only_message(&world, "Change Planned"),
        "Would register shop/v2.zip as v2, and deploy it to shop-staging. shop-prod would follow \
         by promotion"
    );
    let event = &world.said("Change Planned")[0];
    assert_eq!([&event["label"], &event["change"]], ["v2", "version"]);
    assert!(event["environment"].is_null());

    world.release("v3").await;
    world.put_object("shop/v4.zip", "not a zip");
    world.release("other").await;
    let expected = json!(["v3", "deploy v3", true, ["observe-only"]]);
    assert_eq!(outlook(&world, "shop-staging").await, expected);
    let plan = world.cli("plan shop --check").await;
    assert_eq!(plan.code, 3);
    for words in ["shop-staging: deploy v3", "version: v0 -> v3", "v3 follows, once shop-staging"] {
        assert!(plan.out.contains(words), "{plan:?}");
    }
    assert!(world.cli("status").await.words().contains("would deploy v3"));
    let waited = world.cli("wait shop-staging").await;
    assert!(waited.code == 1 && waited.err.contains("only observes"), "{waited:?}");
    assert!(world.writes().is_empty());
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn the_event_and_the_plan_go_by_the_manifest() {
    let closed = "windows: [{deny: '* * * * *', for: 1h}]";
    for (entries, words, staging) in [
        (
            "shop-staging: {follow: 'rc*'}".into(),
            ". No entry follows it or is pinned to it, so nothing would deploy it",
            json!([null, null, false, ["no-upload"]]),
        ),
        (
            "shop-staging: {version: v2}, shop-prod: {promote: shop-staging, soak: 0s, approval: manual}"
                .into(),
            ", and deploy it to shop-staging. shop-prod (once approved) would follow by promotion",
            json!(["v2", "deploy v2", true, ["observe-only"]]),
        ),
        (
            "shop-staging: {follow: '*', suspend: true}, shop-prod: {promote: shop-staging, soak: 0s}".into(),
            ". shop-staging would take it, but is suspended",
            json!(["v2", null, true, ["suspended"]]),
        ),
        (
            format!("shop-staging: {{follow: '*', approval: always, {closed}}}"),
            ", and deploy it to shop-staging (once approved and when its window is open)",
            json!(["v2", null, true, ["unapproved", "window"]]),
        ),
    ] {
        let world = observing(&entries).await;
        world.release("v2").await;
        let expected = format!("Would register shop/v2.zip as v2{words}");
        assert_eq!(messages(&world, "Change Planned"), [expected]);
        assert_eq!(outlook(&world, "shop-staging").await, staging, "{entries}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_event_tells_of_a_newer_upload_and_of_a_label_that_is_taken() {
    let world = observing("shop-staging: {follow: '*'}").await;
    world.eb().add_version("shop", "v2");
    world.upload("v1");
    world.release("v2").await;
    let mut said = messages(&world, "Change Planned");
    said.sort();
    assert_eq!(
        said,
        [
            "Would register shop/v1.zip as v1. shop-staging would take shop/v2.zip, which is newer",
            "Would register shop/v2.zip as v2 (with a suffix, if the v2 that exists is another \
             bundle), and deploy it to shop-staging"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_pair_would_deploy_to_its_idle_side() {
    let world = observing("").await;
    let blue = NewEnvironment::new("shop", "shop-blue").label("v0");
    world.eb().add_environment(blue.cname_prefix("shop-www"));
    world.manifest(
        "environments: {shop-www: {pair: [shop-blue, shop-prod], cname_prefix: shop-www, follow: '*'}}",
    );
    world.release("v2").await;
    let idle = json!(["v2", "deploy v2", true, ["observe-only"]]);
    assert_eq!(outlook(&world, "shop-prod").await, idle);
    assert_eq!(outlook(&world, "shop-blue").await, json!(["v2", null, true, []]));
}
