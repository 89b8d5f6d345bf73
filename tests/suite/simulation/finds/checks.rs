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

#[tokio::test(start_paused = true)]
async fn a_release_still_owes_its_check_after_the_manifest_was_deleted_and_put_back() {
    const MANIFEST: &str = "environments: {shop-stage: {follow: '*', checks: [smoke]},
        shop-prod: {promote: shop-stage, soak: 0s}}";
    // The deploy is under way, is being watched, or waits for the answer.
    for minutes in [1, 3, 6] {
        let world = World::new(&["shop-stage", "shop-prod"]).await;
        world.manifest(MANIFEST);
        world.upload("v1");
        world.minutes(minutes).await;
        world.delete_object("shop/beanpole.yml");
        world.minutes(10).await;
        world.manifest(MANIFEST);
        world.minutes(10).await;
        assert_eq!(world.label("shop-prod"), "v0", "{minutes}");
        pass_last_request(&world);
        world.minutes(6).await;
        assert_eq!(world.label("shop-prod"), "v1", "{minutes}");
    }
}

#[tokio::test(start_paused = true)]
async fn one_failed_read_after_an_outage_does_not_fail_a_check_that_has_passed() {
    let world = World::new(&["shop-prod"]).await;
    world.manifest("environments: {shop-prod: {follow: '*', checks: [smoke]}}");
    world.release("v1").await;
    world.faults(|call| {
        let is_answer = call.param("Key").is_some_and(|key| key.contains("/answers/"));
        is_answer.then_some(Fault::Throttle)
    });
    pass_last_request(&world);
    world.skip(Duration::from_hours(2));
    world.minutes(2).await;
    world.stop_faults();
    world.minutes(5).await;
    assert_eq!(messages(&world, "Rollout Failed"), [""; 0]);
    assert_eq!(messages(&world, "Rollout Succeeded").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_is_not_checked_for_settings_that_have_passed() {
    let world = World::new(&["shop-prod"]).await;
    world.eb().add_version("shop", "theirs");
    world.template("web", &[("GREETING", "hello")]);
    world.manifest("environments: {shop-prod: {template: web, checks: [smoke]}}");
    world.minutes(6).await;
    pass_last_request(&world);
    world.minutes(2).await;
    world.eb().deploy("shop-prod", "theirs").unwrap();
    world.minutes(6).await;
    assert_eq!(world.said("Check Requested").len(), 2);

    assert_eq!(world.cli("rollback shop-prod").await.code, 0);
    world.minutes(6).await;
    assert_eq!(world.said("Check Requested").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn settings_that_failed_a_check_are_no_proof_after_a_platform_update_is_rolled_back() {
    let fail_last_request = |world: &World| {
        let request = world.said("Check Requested").pop().unwrap();
        world.put_object(request["key"].as_str().unwrap(), r#"{"result":"fail"}"#);
    };
    let manifest = |keys: &str| {
        format!(
            "environments: {{shop-stage: {{template: web, checks: [smoke], rollback: version, {keys}}},
               shop-prod: {{template: web, after: shop-stage, soak: 0s}}}}"
        )
    };
    let world = World::new(&["shop-stage", "shop-prod"]).await;
    world.eb().release_platform("4.7.3");
    world.template("web", &[]);
    world.manifest(&manifest(""));
    world.minutes(16).await;
    world.template("web", &[("GREETING", "howdy")]);
    world.minutes(8).await;
    fail_last_request(&world);
    world.minutes(3).await;

    world.manifest(&manifest("platform: 4.7.3, allow_downtime: true"));
    world.minutes(15).await;
    fail_last_request(&world);
    world.minutes(20).await;
    assert_eq!(world.updates("shop-stage")[1..], ["4.7.3", "4.7.0"]);
    assert_eq!(world.env("shop-prod").variable("GREETING"), None);

    pass_last_request(&world);
    world.minutes(20).await;
    assert_eq!(world.env("shop-prod").variable("GREETING"), Some("howdy"));
}
