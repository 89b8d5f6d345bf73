//! What counts as success.

use beanpole::sandbox::Status;

use super::*;

#[tokio::test(start_paused = true)]
async fn success_is_published_only_after_the_watch() {
    for setup in readings() {
        let world = single_in(setup, "follow: '*', health: {watch: 5m}").await;
        world.release("v1").await;
        assert_eq!(story(&world, PROD), ["Rollout Started v1"]);
        world.minutes(2).await;
        assert_eq!(story(&world, PROD), ["Rollout Started v1", "Rollout Succeeded v1"]);
        assert_eq!(world.updates(PROD), ["v1"]);
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_of_zero_is_one_look() {
    let world = single("follow: '*', health: {watch: 0s}").await;
    world.upload("v1");
    seconds(&world, 100).await;
    assert_eq!(story(&world, PROD), ["Rollout Started v1", "Rollout Succeeded v1"]);
}

#[tokio::test(start_paused = true)]
async fn five_uploads_during_one_update_cause_one_more() {
    for setup in readings() {
        let world = single_in(setup, "follow: '*'").await;
        for label in ["v1", "v2", "v3", "v4", "v5", "v6"] {
            world.upload(label);
            seconds(&world, 10).await;
        }
        world.minutes(7).await;
        assert_eq!(world.updates(PROD), ["v1", "v6"]);
        let ends = ["Rollout Superseded v1", "Rollout Started v6", "Rollout Succeeded v6"];
        assert_eq!(story(&world, PROD)[1..], ends);
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_newer_request_does_not_wait_for_the_watch() {
    let world = single("follow: '*', health: {watch: 1h}").await;
    world.release("v1").await;
    world.upload("v2");
    seconds(&world, 10).await;
    assert_eq!(world.updates(PROD), ["v1", "v2"]);
}

#[tokio::test(start_paused = true)]
async fn settings_go_first_and_alone() {
    for setup in readings() {
        let world = single_in(setup, "follow: '*', template: web").await;
        set_mode(&world, "b");
        world.upload("v1");
        world.minutes(8).await;
        assert_eq!(world.updates(PROD), ["settings", "v1"]);
        for call in world.writes().iter().filter(|call| is_update(call)) {
            let options = call.params["OptionSettings"].as_array().map_or(0, Vec::len);
            assert_eq!(options, usize::from(call.param("VersionLabel").is_none()));
        }
        assert_eq!(world.said("Rollout Succeeded").len(), 2);
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_environment_that_is_busy_with_tags_or_another_update_is_waited_for() {
    for setup in readings() {
        let world = single_in(setup, "follow: '*'").await;
        world.eb().configure(PROD, VARIABLES, "THEIRS", "x").unwrap();
        world.upload("v1");
        world.minutes(8).await;
        let arn =
            format!("arn:aws:elasticbeanstalk:us-east-1:123456789012:environment/shop/{PROD}");
        let tags = json!({ "ResourceArn": arn, "TagsToAdd": [{ "Key": "a", "Value": "b" }] });
        world.eb().call("UpdateTagsForResource", tags).unwrap();
        world.release("v2").await;
        assert_eq!((world.label(PROD).as_str(), taken(&world, is_update)), ("v2", 2));
        assert!(world.notifications().is_empty());
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_aborted_deploy_is_a_failure() {
    for setup in readings() {
        let world = single_in(setup, "follow: '*'").await;
        world.upload("v1");
        seconds(&world, 50).await;
        abort(&world, PROD);
        world.minutes(8).await;
        assert_eq!(world.updates(PROD), ["v1", "v0"]);
        assert!(only_message(&world, "Rollout Failed").contains("abort"));
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_aborted_change_of_settings_is_a_failure() {
    let world = single("template: web").await;
    set_mode(&world, "b");
    seconds(&world, 30).await;
    abort(&world, PROD);
    world.minutes(8).await;
    assert_eq!(story(&world, PROD), ["Rollout Started settings", "Rollout Failed settings"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn an_update_that_never_ends_is_reported_and_still_judged() {
    let world = single("follow: '*'").await;
    world.eb().on_label("v1", Ending::NeverEnds);
    world.release("v1").await;
    world.skip(Duration::from_secs(52 * 60));
    world.minutes(1).await;
    assert_eq!(story(&world, PROD), ["Rollout Started v1"]);
    world.minutes(3).await;
    assert!(only_message(&world, "Rollout Failed").contains("in the time that it should take"));
    world.assert_at_rest().await;
    world.eb().finish(PROD);
    world.minutes(4).await;
    assert_eq!(story(&world, PROD)[2..], ["Rollout Succeeded v1"]);
}

#[tokio::test(start_paused = true)]
async fn aborting_an_overdue_update_rolls_it_back() {
    let world = single("follow: '*'").await;
    world.eb().on_label("v1", Ending::NeverEnds);
    world.release("v1").await;
    world.skip(Duration::from_secs(3600));
    world.minutes(2).await;
    abort(&world, PROD);
    world.minutes(7).await;
    let ends = ["Rollout Failed v1", "Rollback Started v0", "Rollback Succeeded v0"];
    assert_eq!(story(&world, PROD)[1..], ends);
}

#[tokio::test(start_paused = true)]
async fn someone_elses_endless_update_is_reported_once() {
    let world = single("follow: '*'").await;
    world.eb().on_next(PROD, Ending::NeverEnds);
    world.eb().configure(PROD, VARIABLES, "THEIRS", "x").unwrap();
    world.release("v1").await;
    world.skip(Duration::from_secs(3600));
    world.minutes(2).await;
    assert!(only_message(&world, "Change Refused").contains("longer than it should"));
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn someone_elses_deploy_in_between_is_neither_ours_nor_undone() {
    for (ending, verdict) in [(Ending::Succeeds, "Superseded"), (Ending::Fails, "Failed")] {
        let world = single("follow: '*'").await;
        world.eb().add_version("shop", "theirs");
        world.eb().on_label("v1", ending);
        world.upload("v1");
        seconds(&world, 30).await;
        world.eb().finish(PROD);
        world.eb().deploy(PROD, "theirs").unwrap();
        world.minutes(8).await;
        assert_eq!((world.label(PROD), world.updates(PROD)), ("theirs".into(), vec!["v1".into()]));
        assert!(!only_message(&world, &format!("Rollout {verdict}")).contains("Rolling back"));
        assert!(world.said("Rollout Succeeded").is_empty());
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn someone_elses_failure_in_between_is_not_ours() {
    let world = single("follow: '*'").await;
    world.upload("v1");
    seconds(&world, 30).await;
    world.eb().finish(PROD);
    world.eb().on_next(PROD, Ending::Fails);
    world.eb().configure(PROD, VARIABLES, "THEIRS", "x").unwrap();
    world.minutes(8).await;
    assert_eq!(story(&world, PROD), ["Rollout Started v1", "Rollout Succeeded v1"]);
}

#[tokio::test(start_paused = true)]
async fn grey_is_unproven_and_not_rolled_back() {
    let world = single("follow: '*'").await;
    world.eb().on_label("v1", Ending::Turns(Health::Grey, Duration::ZERO));
    world.upload("v1");
    world.minutes(17).await;
    assert_eq!(story(&world, PROD), ["Rollout Started v1"]);
    world.minutes(3).await;
    assert_eq!(story(&world, PROD), ["Rollout Started v1", "Rollout Unproven v1"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn an_unhealthy_environment_takes_a_fix_and_is_not_rolled_back_for_staying_so() {
    let world = single("follow: '*'").await;
    world.minutes(GRACE).await;
    world.eb().set_health(PROD, Health::Red);
    world.eb().on_label("v1", Ending::Turns(Health::Red, Duration::ZERO));
    world.release("v1").await;
    world.minutes(GRACE).await;
    world.release("v2").await;
    let ends = ["Rollout Unproven v1", "Rollout Started v2", "Rollout Succeeded v2"];
    assert_eq!(story(&world, PROD)[1..], ends);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn accept_decides_whether_yellow_is_healthy() {
    for (accept, label) in [("[Green, Yellow]", "v1"), ("[Green]", "v0")] {
        let world = single(&format!("follow: '*', health: {{accept: {accept}}}")).await;
        world.eb().on_label("v1", Ending::Turns(Health::Yellow, Duration::from_secs(30)));
        world.release("v1").await;
        world.minutes(GRACE).await;
        assert_eq!(world.label(PROD), label);
    }
}

#[tokio::test(start_paused = true)]
async fn termination_during_the_watch_ends_it() {
    let world = single("follow: '*'").await;
    world.upload("v1");
    seconds(&world, 100).await;
    world.eb().call("TerminateEnvironment", json!({ "EnvironmentName": PROD })).unwrap();
    world.minutes(5).await;
    assert_eq!(world.env(PROD).status, Status::Terminated);
    assert!(only_message(&world, "Rollout Unproven").contains("terminated"));
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn settings_that_replace_settings_under_watch_end_each_rollout_once() {
    for (ending, ends) in [
        (Ending::Succeeds, ["Rollout Superseded settings", "Rollout Succeeded settings"]),
        (Ending::Fails, ["Rollout Failed settings", "Rollout Succeeded settings"]),
    ] {
        let world = single("template: web").await;
        world.eb().on_value(VARIABLES, "MODE", "c", ending);
        set_mode(&world, "b");
        seconds(&world, 100).await;
        set_mode(&world, "c");
        world.minutes(6).await;
        assert_eq!(story(&world, PROD)[2..], ends);
    }
}
