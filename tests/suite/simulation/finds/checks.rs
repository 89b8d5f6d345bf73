//! Finds in checks.

use std::time::Duration;

use beanpole::sandbox::{Call, Fault};

use crate::world::{World, messages};

fn pass_last_request(world: &World) {
    let request = world.said("Check Requested").pop().unwrap();
    world.put_object(request["key"].as_str().unwrap(), r#"{"result":"pass"}"#);
}

#[tokio::test(start_paused = true)]
async fn settings_still_owe_their_check_after_a_rollback_of_the_version() {
    let world = World::new(&["shop-stage", "shop-prod"]).await;
    world.template("web", &[("GREETING", "hello")]);
    world.upload("v1");
    world.manifest(
        "environments: {shop-stage: {follow: '*', template: web, checks: [smoke]},
           shop-prod: {template: web, after: shop-stage, soak: 0s}}",
    );
    world.minutes(12).await;
    pass_last_request(&world);
    world.minutes(8).await;
    assert_eq!(world.env("shop-prod").variable("GREETING"), Some("hello"));

    world.template("web", &[("GREETING", "howdy")]);
    world.minutes(8).await;
    assert_eq!(world.cli("rollback shop-stage").await.code, 0);
    world.minutes(15).await;
    assert_eq!(world.label("shop-stage"), "v0");
    assert_eq!(world.env("shop-prod").variable("GREETING"), Some("hello"));

    pass_last_request(&world);
    world.minutes(8).await;
    assert_eq!(world.env("shop-prod").variable("GREETING"), Some("howdy"));
}

#[tokio::test(start_paused = true)]
async fn a_request_does_not_time_out_under_an_update_whose_reply_was_lost() {
    let world = World::new(&["shop-prod"]).await;
    world
        .manifest("environments: {shop-prod: {follow: '*', checks: [{name: smoke, timeout: 5m}]}}");
    world.upload("v1");
    while world.said("Check Requested").is_empty() {
        world.minutes(1).await;
    }
    world.minutes(4).await;
    world.pace(|durations| durations.deploy = Duration::from_secs(240));
    let is_update = |call: &Call| call.operation == "UpdateEnvironment";
    world.fault_once(Fault::LostReply, is_update);
    world.upload("v2");
    world.minutes(6).await;
    assert_eq!(world.label("shop-prod"), "v2");
    assert_eq!(messages(&world, "Rollout Failed"), [""; 0]);
}
