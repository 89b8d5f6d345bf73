//! Seeing a platform fall behind, and moving it within its branch.

use std::convert::identity;

use super::*;

const BOTH: &str = "shop-staging: {platform: recommended},
    shop-prod: {platform: recommended, after: shop-staging, soak: 2d}";

#[tokio::test(start_paused = true)]
async fn without_the_key_each_decline_is_told_once_and_nothing_is_sent() {
    let world = with(&[STAGING, PROD], identity, "shop-staging: {}, shop-prod: {}").await;
    release(&world, "4.7.1").await;
    world.clear_calls();
    next_day(&world, 180).await;
    assert_eq!(calls(&world, "ListPlatformVersions").len(), 1, "once a day, for the branch");
    assert_eq!(messages(&world, "Platform Outdated").len(), 2);
    assert!(world.cli("status").await.words().contains("platform 4.7.1 is out"));

    world.eb().set_branch_state("Retired");
    next_day(&world, 40).await;
    assert_eq!(messages(&world, "Platform Outdated").len(), 4);
    assert!(messages(&world, "Platform Outdated")[3].contains("make it a pair"));
    assert!(world.cli("doctor").await.out.contains("retired"));
    assert!(world.writes().is_empty());
}

#[tokio::test(start_paused = true)]
async fn production_takes_what_staging_proved_and_not_what_came_out_meanwhile() {
    let world = with(&[STAGING, PROD], identity, BOTH).await;
    release(&world, "4.7.1").await;
    next_day(&world, 1).await;
    assert_eq!((world.updates(STAGING), world.updates(PROD).len()), (vec!["4.7.1".into()], 0));
    world.manifest(&format!("environments: {{{}}}", BOTH.replace("2d", "2d, approval: always")));
    next_day(&world, 20).await;
    release(&world, "4.7.2").await;
    let shown = world.cli("approve shop-prod").await.out;
    assert!(shown.contains("from 4.7.0 to 4.7.1"), "{shown}");
    world.minutes(10).await;
    assert_eq!([world.updates(STAGING), world.updates(PROD)].concat(), ["4.7.1", "4.7.2", "4.7.1"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn it_is_sent_alone_when_a_version_and_settings_are_due_too() {
    let world = with(&[PROD], identity, "shop-prod: {}").await;
    release(&world, "4.7.1").await;
    world.upload("v1");
    world.manifest(
        "environments: {shop-prod: {platform: recommended, follow: '*', description: new}}",
    );
    world.minutes(20).await;
    assert_eq!(world.updates(PROD), ["settings", "v1", "4.7.1"]);
    let sent = calls(&world, "UpdateEnvironment").pop().unwrap().params;
    let keys = Vec::from_iter(sent.as_object().unwrap().keys());
    assert_eq!(keys, ["ApplicationName", "EnvironmentId", "EnvironmentName", "PlatformArn"]);
}

#[tokio::test(start_paused = true)]
async fn a_harmful_version_is_taken_back_and_goes_no_further_and_the_next_one_does() {
    let entries = "shop-a: {platform: recommended}, shop-b: {platform: recommended}";
    for (ending, sent) in [(SICKENS, &["4.7.1", "4.7.0"][..]), (Ending::Fails, &["4.7.1"])] {
        let world = with(&["shop-a", "shop-b"], identity, entries).await;
        world.eb().on_platform("4.7.1", ending);
        release(&world, "4.7.1").await;
        assert_eq!([world.updates("shop-a"), world.updates("shop-b")].concat(), sent);
        assert!(world.cli("status").await.words().contains("did not succeed on shop-a"));
        world.assert_at_rest().await;
        release(&world, "4.7.2").await;
        for name in ["shop-a", "shop-b"] {
            assert_eq!(world.env(name).platform_version(), Some("4.7.2"));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn if_beanstalk_will_not_go_back_that_is_told_once_and_the_wave_stops() {
    let world = with(&[STAGING, PROD], identity, &BOTH.replace("2d", "0s")).await;
    world.eb().on_platform("4.7.1", SICKENS);
    world.eb().withdraw_platform("4.7.0");
    release(&world, "4.7.1").await;
    world.assert_at_rest().await;
    assert!(only_message(&world, "Rollback Failed").contains("4.7.0"));
    assert_eq!(world.updates(PROD), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn what_a_managed_update_installed_stays_unless_a_version_is_pinned() {
    let managed = |new: NewEnvironment| {
        new.option("aws:elasticbeanstalk:managedactions", "ManagedActionsEnabled", "true")
    };
    let world = with(&[PROD], managed, "shop-prod: {platform: recommended}").await;
    world.eb().release_platform("4.7.1");
    world.eb().update_platform(PROD, "4.7.1").unwrap();
    world.minutes(40).await;
    assert_eq!(world.updates(PROD), NOTHING, "it still takes 4.7.0 for the recommended one");

    world.manifest("environments: {shop-prod: {platform: 4.7.0}}");
    world.minutes(10).await;
    assert_eq!(world.updates(PROD), ["4.7.0"]);
    assert!(only_message(&world, "Drift Detected").contains("conflicts with its managed updates"));
}

#[tokio::test(start_paused = true)]
async fn a_custom_image_and_another_branch_are_refused_with_the_reason() {
    let custom = |new: NewEnvironment| {
        new.option("aws:autoscaling:launchconfiguration", "ImageId", "ami-0ur0wn")
    };
    let world = with(&[PROD], custom, "shop-prod: {platform: recommended}").await;
    release(&world, "4.7.1").await;
    assert!(only_message(&world, "Change Refused").contains("custom image"));
    assert_eq!(world.updates(PROD), NOTHING);

    let world = with(&[PROD], identity, "shop-prod: {platform: 6.6.0}").await;
    assert!(only_message(&world, "Change Refused").contains("with `branch`"));
    assert_eq!((world.updates(PROD).len(), world.cli("plan shop").await.code), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_pair_updates_its_idle_side_and_swaps_only_to_a_healthy_one() {
    let world = pair(identity, "platform: recommended, follow: '*'").await;
    release(&world, "4.7.1").await;
    assert_eq!((live(&world), world.updates("shop-blue").len()), ("shop-green", 0));
    world.eb().on_platform("4.7.2", SICKENS);
    release(&world, "4.7.2").await;
    assert_eq!(
        (live(&world), world.updates("shop-blue")),
        ("shop-green", vec!["4.7.2".into(), "4.7.0".into()])
    );
    world.assert_at_rest().await;

    world.release("v1").await;
    world.minutes(20).await;
    let now = world.env(live(&world));
    assert_eq!((now.label.as_deref(), now.platform_version()), (Some("v1"), Some("4.7.1")));
}

#[tokio::test(start_paused = true)]
async fn a_version_that_came_out_today_can_be_pinned_and_an_ill_environment_can_go_back() {
    let world = with(&[PROD], identity, "shop-prod: {}").await;
    world.minutes(60).await;
    world.eb().release_platform("4.7.1");
    world.manifest("environments: {shop-prod: {platform: 4.7.1}}");
    world.minutes(20).await;
    assert_eq!(world.updates(PROD), ["4.7.1"]);

    world.eb().set_health(PROD, Health::Red);
    world.manifest("environments: {shop-prod: {platform: 4.7.0}}");
    world.minutes(10).await;
    assert_eq!(world.updates(PROD), ["4.7.1", "4.7.0"]);
}

#[tokio::test(start_paused = true)]
async fn a_pair_s_platform_is_no_setting_and_a_deploy_keeps_it() {
    let world = pair(identity, "platform: recommended").await;
    release(&world, "4.7.1").await;
    let run = world.cli("rollback shop-api --settings").await;
    assert_eq!((run.code, live(&world)), (1, "shop-green"), "{run:?}");

    world.release("v1").await;
    let run = world.cli("deploy shop-api v1").await;
    assert_eq!((run.code, world.label(live(&world)).as_str()), (0, "v1"), "{run:?}");
    assert_eq!(world.env(live(&world)).platform_version(), Some("4.7.1"));
}

#[tokio::test(start_paused = true)]
async fn a_rollback_is_followed_to_its_own_swap_s_verdict() {
    let world = pair(identity, "platform: recommended, health: {watch: 20m}").await;
    world.eb().release_platform("4.7.1");
    next_day(&world, 1).await;
    while live(&world) == "shop-blue" {
        world.minutes(1).await;
    }
    world.minutes(2).await;
    let run = world.cli("rollback shop-api").await;
    assert_eq!((run.code, live(&world)), (0, "shop-blue"), "{run:?}");
}

#[tokio::test(start_paused = true)]
async fn an_arm_environment_on_the_stock_image_is_updated() {
    let cases: [fn(NewEnvironment) -> NewEnvironment; 2] = [
        |new| new.option("aws:ec2:instances", "SupportedArchitectures", "arm64"),
        |new| new.option("aws:ec2:instances", "InstanceTypes", "c7gn.large, t4g.small"),
    ];
    for make in cases {
        let world = with(&[PROD], make, "shop-prod: {platform: recommended}").await;
        release(&world, "4.7.1").await;
        assert_eq!(world.updates(PROD), ["4.7.1"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pin_that_the_account_cannot_use_is_answered_with_those_that_it_can() {
    let world = with(&[PROD], identity, "shop-prod: {}").await;
    world.eb().release_platform("4.7.1");
    release(&world, "4.7.10").await;
    world.manifest("environments: {shop-prod: {platform: 4.7.1}}");
    world.minutes(5).await;
    let refusal = only_message(&world, "Change Refused");
    assert!(refusal.contains("4.7.10, 4.7.0") && !refusal.contains("CNAME"), "{refusal}");
    assert_eq!(world.updates(PROD), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn no_swap_takes_users_back_to_a_platform_that_the_old_side_could_not_leave() {
    let world = pair(identity, "platform: recommended, follow: '*'").await;
    release(&world, "4.7.1").await;
    world.eb().on_platform("4.7.1", Ending::Fails);
    world.release("v1").await;
    world.minutes(20).await;
    assert_eq!(live(&world), "shop-green");
    assert!(world.cli("status").await.out.contains("platform 4.7.1 failed here"));

    world.eb().on_platform("4.7.1", Ending::Succeeds);
    world.cli("retry shop-api").await;
    world.minutes(20).await;
    let now = world.env(live(&world));
    assert_eq!((now.label.as_deref(), now.platform_version()), (Some("v1"), Some("4.7.1")));
}
