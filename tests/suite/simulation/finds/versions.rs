//! Finds in registering, deleting and restoring versions.

use std::time::Duration;

use beanpole::sandbox::{BUCKET, Ending, Fault, Function, Pause, Setup, Shown};
use serde_json::json;

use super::without_trail;
use crate::{
    simulation::run::{cleanup, resync},
    world::World,
};

#[tokio::test(start_paused = true)]
async fn a_running_version_is_restored_by_the_resync_that_also_sends_settings() {
    let world = without_trail(&["shop-prod"]).await;
    world.template("web", &[("MODE", "a")]);
    world.manifest("environments: {shop-prod: {template: web, follow: '*'}}");
    world.release("v1").await;
    let version = json!({ "ApplicationName": "shop", "VersionLabel": "v1" });
    world.eb().call("DeleteApplicationVersion", version).unwrap();
    world.template("web", &[("MODE", "b")]);
    world.invoke(Function::Reconcile, json!({ "task": "resync" })).await.unwrap();
    assert_eq!(world.updates("shop-prod").last().unwrap(), "settings");
    assert_eq!(world.labels(), ["v0", "v1"]);
}

#[tokio::test(start_paused = true)]
async fn with_no_days_in_the_trash_a_version_deleted_under_a_deploy_still_comes_back() {
    for stale in [0, 10] {
        let world = World::new(&["shop-prod"]).await;
        world.switch(|switches| switches.stale_ready = Duration::from_secs(stale));
        world.manifest("retention: {keep_last: 0, keep_days: 0, trash_days: 0}");
        world.release("v1").await;
        let pause = world.pause(|call| call.operation == "DeleteApplicationVersion");
        cleanup(&world);
        world.settle().await;
        assert!(pause.held().is_some());
        world.eb().deploy("shop-prod", "v1").unwrap();
        pause.release();
        world.minutes(3).await;
        assert_eq!(world.said("Version Deleted").len(), 1);
        assert_eq!(world.label("shop-prod"), "v1");
        assert_eq!(world.labels(), ["v0", "v1"]);
    }
}

#[tokio::test(start_paused = true)]
async fn with_no_days_in_the_trash_a_bundle_goes_in_the_same_run() {
    let world = World::new(&["shop-prod"]).await;
    world.manifest("retention: {keep_last: 0, keep_days: 0, trash_days: 0}");
    world.release("v1").await;
    cleanup(&world);
    world.settle().await;
    assert_eq!(world.labels(), ["v0"]);
    assert!(world.objects(BUCKET).iter().all(|object| !object.key.starts_with(".beanpole/")));
}

#[tokio::test(start_paused = true)]
async fn an_upload_that_is_registered_twice_at_once_is_one_version() {
    let world = World::new(&["shop-prod"]).await;
    let pause = world
        .pause(|call| call.caller == "register" && call.operation == "DescribeApplicationVersions");
    world.upload("v1");
    world.settle().await;
    assert!(pause.held().is_some());
    resync(&world);
    world.settle().await;
    assert_eq!(world.labels(), ["v0", "v1"]);
    pause.release();
    world.minutes(1).await;
    assert_eq!(world.labels(), ["v0", "v1"]);
}

#[tokio::test(start_paused = true)]
async fn a_restored_version_of_someone_elses_does_not_block_a_promotion() {
    let world = World::new(&["shop-stage", "shop-prod"]).await;
    world.eb().add_version("shop", "theirs");
    world.manifest(
        "environments: {shop-stage: {follow: '*'}, shop-prod: {promote: shop-stage, soak: 1m}}\n\
         retention: {keep_last: 0, keep_days: 0, adopt: true}",
    );
    let pause = world.pause(|call| call.operation == "DeleteApplicationVersion");
    cleanup(&world);
    world.settle().await;
    world.eb().deploy("shop-prod", "theirs").unwrap();
    pause.release();
    world.upload("v1");
    world.minutes(12).await;
    assert_eq!(world.said("Version Restored").len(), 1);
    assert_eq!(world.label("shop-prod"), "v1");
}

/// `theirs` is deleted just as an outside deploy of it begins, and stays listed for ten minutes.
async fn deleted_under_a_deploy_and_still_listed() -> World {
    let world = World::new(&["shop-prod"]).await;
    world.switch(|switches| switches.deleted_version_lingers = Duration::from_secs(600));
    world.eb().add_version("shop", "theirs");
    world.manifest("retention: {keep_last: 0, keep_days: 0, adopt: true}");
    let pause = world.pause(|call| call.operation == "DeleteApplicationVersion");
    cleanup(&world);
    world.settle().await;
    world.eb().deploy("shop-prod", "theirs").unwrap();
    pause.release();
    world
}

#[tokio::test(start_paused = true)]
async fn a_deleted_version_that_is_still_listed_is_not_taken_for_a_restore_that_failed() {
    let world = deleted_under_a_deploy_and_still_listed().await;
    world.fault_once(Fault::ServerError, |call| call.operation == "CreateApplicationVersion");
    world.minutes(3).await;
    assert_eq!(world.labels(), ["theirs", "v0"]);
}

#[tokio::test(start_paused = true)]
async fn a_restored_version_of_someone_elses_that_goes_again_is_restored_by_the_resync() {
    let world = deleted_under_a_deploy_and_still_listed().await;
    world.minutes(3).await;
    let version = json!({ "ApplicationName": "shop", "VersionLabel": "theirs" });
    world.eb().call("DeleteApplicationVersion", version).unwrap();
    world.minutes(28).await;
    assert_eq!(world.labels(), ["theirs", "v0"]);
}

#[tokio::test(start_paused = true)]
async fn an_adopted_version_that_is_pinned_just_after_its_deletion_is_restored_first() {
    let world = World::new(&["shop-prod"]).await;
    world.switch(|switches| switches.deleted_version_lingers = Duration::from_secs(600));
    world.eb().add_version("shop", "theirs");
    world.manifest("retention: {keep_last: 0, keep_days: 0, trash_days: 0, adopt: true}");
    cleanup(&world);
    world.minutes(1).await;
    assert_eq!(world.labels(), ["v0"]);
    world.manifest("environments: {shop-prod: {version: theirs}}");
    world.minutes(3).await;
    assert_eq!(world.updates("shop-prod"), ["theirs"]);
    assert_eq!(world.label("shop-prod"), "theirs");
}

#[tokio::test(start_paused = true)]
async fn a_deleted_version_that_is_still_listed_is_not_taken_for_a_restore_without_room() {
    let world = deleted_under_a_deploy_and_still_listed().await;
    world.switch(|switches| switches.version_quota = 1);
    world.minutes(3).await;
    assert_eq!((world.labels().len(), world.said("Version Restored").len()), (1, 0));
    assert!(!world.said("Quota Reached").is_empty());
}

/// Cleanup finds `spare` unneeded. Before it marks it, someone deploys it, which ends as `ending`.
/// Returns whether instances still ran it when cleanup went on, and whether it is still a version.
async fn deployed_after_the_survey(drift: &str, ending: Ending) -> (bool, bool) {
    let mut setup = Setup::default();
    (setup.switches.label_while_updating, setup.switches.schedules) = (Shown::New, false);
    let world = World::with(setup, &["shop-prod"]).await;
    world.eb().add_version("shop", "spare");
    world.eb().on_label("spare", ending);
    world.manifest(&format!(
        "environments: {{shop-prod: {{version: v0, drift: {drift}}}}}
retention: {{keep_last: 0, keep_days: 0, keep_per_environment: 0, adopt: true}}"
    ));
    world.minutes(1).await;
    let mark = world.pause(|call| call.caller == "cleanup" && !call.is_read());
    cleanup(&world);
    world.elapse(Duration::from_secs(1)).await;
    assert!(mark.held().is_some());

    world.pace(|durations| durations.deploy = Duration::from_secs(3));
    world.eb().deploy("shop-prod", "spare").unwrap();
    world.pace(|durations| durations.deploy = Duration::from_secs(90));
    world.elapse(Duration::from_secs(10)).await;
    let env = world.env("shop-prod");
    let in_use = env.instances.iter().any(|instance| instance.label.as_deref() == Some("spare"));
    mark.release();
    world.advance(Duration::from_secs(5)).await;
    (in_use, world.said("Version Deleted").is_empty())
}

#[tokio::test(start_paused = true)]
async fn a_version_stays_while_a_repair_is_moving_away_from_it() {
    assert_eq!(deployed_after_the_survey("repair", Ending::Succeeds).await, (true, true));
}

#[tokio::test(start_paused = true)]
async fn a_version_stays_that_a_failed_deploy_has_just_left_on_instances() {
    assert_eq!(deployed_after_the_survey("report", Ending::Fails).await, (true, true));
}

/// Cleanup finds `spare` unneeded, and is held before it marks it.
async fn about_to_mark() -> (World, Pause) {
    let mut setup = Setup::default();
    setup.switches.schedules = false;
    let world = World::with(setup, &["shop-prod", "shop-other"]).await;
    world.eb().add_version("shop", "spare");
    world.manifest(
        "environments: {shop-prod: {follow: '*'}}
retention: {keep_last: 0, keep_days: 0, keep_per_environment: 0, adopt: true}",
    );
    world.minutes(1).await;
    let mark = world.pause(|call| call.params.to_string().contains("Condemned"));
    cleanup(&world);
    world.elapse(Duration::from_secs(1)).await;
    assert!(mark.held().is_some());
    world.pace(|durations| durations.deploy = Duration::from_secs(3));
    (world, mark)
}

#[tokio::test(start_paused = true)]
async fn a_version_stays_whose_deploy_failed_unseen_before_our_own_update() {
    let (world, mark) = about_to_mark().await;
    world.eb().on_label("spare", Ending::Fails);
    world.eb().deploy("shop-prod", "spare").unwrap();
    world.elapse(Duration::from_secs(5)).await;
    world.pace(|durations| durations.deploy = Duration::from_secs(90));
    world.upload("v1");
    world.elapse(Duration::from_secs(2)).await;
    assert_eq!(world.env("shop-prod").moving_to(), Some("v1"));
    mark.release();
    world.advance(Duration::from_secs(5)).await;
    assert!(world.labels().contains(&"spare".into()));
}

#[tokio::test(start_paused = true)]
async fn a_version_stays_whose_deploy_begins_during_the_closer_look() {
    let (world, mark) = about_to_mark().await;
    world.eb().deploy("shop-prod", "v0").unwrap();
    world.elapse(Duration::from_secs(5)).await;
    let look = world.pause(|call| call.operation == "DescribeInstancesHealth");
    mark.release();
    world.elapse(Duration::from_secs(1)).await;
    assert!(look.held().is_some());
    world.eb().deploy("shop-other", "spare").unwrap();
    look.release();
    world.advance(Duration::from_secs(5)).await;
    assert!(world.said("Version Deleted").is_empty());
}
