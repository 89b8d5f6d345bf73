//! Suspension, and an operator's orders to one environment.

use super::*;

#[tokio::test(start_paused = true)]
async fn suspend_in_the_manifest_stops_changes_and_still_records_references() {
    for suspended in [
        "environments: {shop-prod: {follow: '*', template: web, suspend: true}}",
        "environments: {shop-prod: {follow: '*', template: web}}\nsuspend: true",
    ] {
        let world = World::new(&[PROD]).await;
        start(&world, suspended).await;
        set_mode(&world, "b");
        world.eb().add_version("shop", "theirs");
        world.eb().deploy(PROD, "theirs").unwrap();
        world.release("v1").await;
        assert_eq!(world.updates(PROD), NOTHING);
        assert_eq!(story(&world, PROD), ["Outside Change theirs"]);
        world.assert_at_rest().await;
        world.manifest("environments: {shop-prod: {follow: '*'}}");
        world.minutes(3).await;
        assert_eq!(world.updates(PROD), ["v1"]);
    }
}

#[tokio::test(start_paused = true)]
async fn suspension_defers_a_rollback_and_not_the_verdict() {
    let world = single("follow: '*'").await;
    world.eb().on_label("v1", Ending::Fails);
    world.upload("v1");
    seconds(&world, 30).await;
    order(&world, "suspend shop-prod").await;
    world.minutes(5).await;
    assert_eq!(story(&world, PROD), ["Rollout Started v1", "Rollout Failed v1"]);
    order(&world, "resume shop-prod").await;
    world.minutes(5).await;
    assert_eq!(world.updates(PROD), ["v1", "v0"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_hold_beats_suspend_and_freezes_versions_and_settings_until_resume() {
    let world = single("follow: '*', template: web").await;
    world.release("v1").await;
    order(&world, "suspend shop-prod").await;
    set_mode(&world, "b");
    order(&world, "deploy shop-prod v0 --no-wait").await;
    world.release("v2").await;
    assert_eq!(world.updates(PROD), ["v1", "v0"]);
    world.assert_at_rest().await;
    order(&world, "resume shop-prod").await;
    world.assert_at_rest().await;
    order(&world, "resume shop-prod").await;
    world.minutes(7).await;
    assert_eq!(world.updates(PROD), ["v1", "v0", "settings", "v2"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn each_rollback_goes_one_good_version_further_back() {
    let world = single("follow: '*'").await;
    world.release("v1").await;
    world.release("v2").await;
    for label in ["v1", "v0"] {
        order(&world, "rollback shop-prod").await;
        assert_eq!(world.label(PROD), label);
    }
    assert_ne!(world.cli("rollback shop-prod").await.code, 0);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_version_that_a_second_rollback_passed_over_is_not_returned_to() {
    let world = single("follow: '*'").await;
    for label in ["v1", "v2", "v3"] {
        world.release(label).await;
    }
    for _ in 0..2 {
        order(&world, "rollback shop-prod --no-wait").await;
        seconds(&world, 30).await;
    }
    world.minutes(7).await;
    order(&world, "rollback shop-prod").await;
    assert_eq!(world.updates(PROD)[3..], ["v2", "v1", "v0"]);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_during_a_deploy_returns_to_what_ran_before_it() {
    for ending in [Ending::Succeeds, Ending::Fails] {
        let world = single("follow: '*'").await;
        world.release("v1").await;
        world.eb().on_label("v2", ending);
        world.upload("v2");
        seconds(&world, 30).await;
        order(&world, "rollback shop-prod --no-wait").await;
        world.minutes(7).await;
        assert_eq!(world.updates(PROD), ["v1", "v2", "v1"]);
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_that_failed_can_be_asked_for_again() {
    let world = single("follow: '*'").await;
    world.release("v1").await;
    (0..2).for_each(|_| world.eb().on_next(PROD, Ending::Fails));
    world.release("v2").await;
    order(&world, "rollback shop-prod").await;
    assert_eq!(world.updates(PROD), ["v1", "v2", "v1", "v1"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_hold_may_name_a_bad_version_and_is_rolled_back_if_it_fails_again() {
    let world = single("follow: '*'").await;
    world.eb().on_label("v1", Ending::Fails);
    world.release("v1").await;
    order(&world, "deploy shop-prod v1 --no-wait").await;
    world.minutes(7).await;
    assert_eq!(world.updates(PROD), ["v1", "v0", "v1", "v0"]);
    world.assert_at_rest().await;
}
