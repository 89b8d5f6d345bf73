//! What follows a failure.

use super::*;

const ROLLED_BACK: [&str; 4] =
    ["Rollout Started v1", "Rollout Failed v1", "Rollback Started v0", "Rollback Succeeded v0"];

#[tokio::test(start_paused = true)]
async fn a_deploy_that_fails_or_turns_red_is_rolled_back_once() {
    for ending in [Ending::Fails, SICKENS, Ending::Turns(Health::Red, Duration::ZERO)] {
        for setup in readings() {
            let world = single_in(setup, "follow: '*'").await;
            world.eb().on_label("v1", ending);
            world.upload("v1");
            world.minutes(9 + GRACE).await;
            assert_eq!(story(&world, PROD), ROLLED_BACK, "{ending:?}");
            assert_eq!(world.updates(PROD), ["v1", "v0"]);
            assert!(world.env(PROD).instances.iter().all(|i| i.label.as_deref() == Some("v0")));
            world.assert_at_rest().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_bad_version_is_tried_again_only_when_someone_asks() {
    let world = single("follow: '*'").await;
    world.eb().on_next(PROD, Ending::Fails);
    world.release("v1").await;
    world.release("v1").await;
    assert_eq!(world.updates(PROD), ["v1", "v0"]);
    assert!(reasons(&world).await.contains("version-failed"));
    order(&world, "retry shop-prod").await;
    world.minutes(6).await;
    assert_eq!(world.updates(PROD), ["v1", "v0", "v1"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_rollback_that_fails_stops_and_keeps_its_version_as_the_way_back() {
    let world = single("follow: '*'").await;
    world.release("v1").await;
    (0..3).for_each(|_| world.eb().on_next(PROD, Ending::Fails));
    world.release("v2").await;
    assert!(only_message(&world, "Rollback Failed").contains("Nothing more is sent"));
    world.assert_at_rest().await;
    world.release("v3").await;
    assert_eq!(world.updates(PROD), ["v1", "v2", "v1", "v3", "v1"]);
}

#[tokio::test(start_paused = true)]
async fn an_aborted_rollback_to_the_label_that_never_moved_has_failed() {
    let world = single("follow: '*'").await;
    world.eb().on_label("v1", Ending::Fails);
    world.upload("v1");
    until(&world, || world.updates(PROD).len() == 2).await;
    abort(&world, PROD);
    world.minutes(6).await;
    assert_eq!(story(&world, PROD)[3..], ["Rollback Failed v0"]);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_has_its_whole_watch_for_health_to_recover() {
    for (recovers, end) in [(true, "Rollback Succeeded v0"), (false, "Rollback Failed v0")] {
        let world = single("follow: '*'").await;
        world.eb().on_next(PROD, SICKENS);
        world.eb().on_next(PROD, Ending::Turns(Health::Red, Duration::ZERO));
        world.upload("v1");
        until(&world, || world.updates(PROD).len() == 2).await;
        seconds(&world, 150).await;
        if recovers {
            world.eb().set_health(PROD, Health::Green);
        }
        world.minutes(3 + GRACE).await;
        assert_eq!(story(&world, PROD)[3..], [end]);
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_fix_that_is_waiting_goes_in_place_of_the_rollback() {
    let world = single("follow: '*'").await;
    world.eb().on_label("v1", Ending::Fails);
    world.upload("v1");
    seconds(&world, 30).await;
    world.release("v2").await;
    assert_eq!(world.updates(PROD), ["v1", "v2"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_rollback_goes_before_waiting_settings() {
    let world = single("follow: '*', template: web").await;
    world.eb().on_label("v1", Ending::Fails);
    world.upload("v1");
    seconds(&world, 30).await;
    set_mode(&world, "b");
    world.minutes(8).await;
    assert_eq!(world.updates(PROD), ["v1", "v0", "settings"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_rollback_skips_a_version_that_was_never_proven() {
    let world = single("follow: '*'").await;
    world.eb().on_label("v2", Ending::Fails);
    world.upload("v1");
    seconds(&world, 100).await;
    world.release("v2").await;
    assert_eq!(world.updates(PROD), ["v1", "v2", "v0"]);
}

#[tokio::test(start_paused = true)]
async fn without_rollback_both_versions_of_a_mixed_fleet_outlive_cleanup() {
    let world = World::new(&[PROD]).await;
    let retention = "{keep_last: 0, keep_days: 0, keep_per_environment: 0}";
    let entry = "{follow: '*', rollback: false}";
    world.manifest(&format!("environments: {{{PROD}: {entry}}}\nretention: {retention}"));
    world.eb().on_label("v2", Ending::Fails);
    world.eb().on_label("v3", Ending::Fails);
    for label in ["v1", "v2", "v3"] {
        world.release(label).await;
    }
    world.minutes(61).await;
    assert_eq!(world.updates(PROD), ["v1", "v2", "v3"]);
    assert_eq!(world.labels(), ["v0", "v1", "v2", "v3"]);
    world.release("v4").await;
    world.minutes(61).await;
    assert_eq!(world.labels(), ["v0", "v4"]);
}

#[tokio::test(start_paused = true)]
async fn with_no_good_manifest_in_reach_a_rollback_waits_for_one() {
    let world = single("follow: '*'").await;
    world.eb().on_label("v1", Ending::Fails);
    world.upload("v1");
    seconds(&world, 30).await;
    (0..25).for_each(|_| world.manifest("environments: ["));
    world.minutes(4).await;
    assert_eq!(story(&world, PROD), ROLLED_BACK[..2]);
    assert_said(&world, "Rollout Failed", "has to wait");
    world.manifest("environments: {shop-prod: {follow: '*'}}");
    world.minutes(5).await;
    assert_eq!(story(&world, PROD), ROLLED_BACK);
}

#[tokio::test(start_paused = true)]
async fn an_environment_that_left_the_manifest_is_promised_no_rollback() {
    let world = single("follow: '*'").await;
    world.eb().on_label("v1", Ending::Fails);
    world.upload("v1");
    seconds(&world, 30).await;
    world.manifest("{}");
    world.minutes(4).await;
    assert!(!only_message(&world, "Rollout Failed").contains("Rolling back"));
    assert_eq!(world.updates(PROD), ["v1"]);
}

#[tokio::test(start_paused = true)]
async fn failed_settings_name_the_options_and_the_way_back_and_are_not_resent() {
    for ending in [Ending::Fails, SICKENS] {
        let world = single("template: web, rollback: version").await;
        let good = set_mode(&world, "b");
        world.minutes(5).await;
        world.eb().on_value(VARIABLES, "MODE", "hunter2", ending);
        let bad = set_mode(&world, "hunter2");
        world.minutes(5 + GRACE).await;
        let message = only_message(&world, "Rollout Failed");
        assert!(message.contains("MODE") && message.contains(&good), "{message}");
        assert!(world.said("Rollout Failed")[0]["cause"].as_str().unwrap().contains(&bad));
        let mut ours = world.published();
        ours.retain(|event| event["source"] == "beanpole");
        assert!(!json!([ours, world.items()]).to_string().contains("hunter2"));
        world.assert_at_rest().await;
        assert_eq!(world.updates(PROD), ["settings", "settings"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_version_behind_failed_settings_keeps_waiting_and_a_later_one_goes_on() {
    let world = single("follow: '*', template: web").await;
    world.eb().on_value(VARIABLES, "MODE", "b", Ending::Fails);
    set_mode(&world, "b");
    world.release("v1").await;
    world.assert_at_rest().await;
    world.release("v2").await;
    assert_eq!(world.updates(PROD), ["settings", "v2"]);
}
