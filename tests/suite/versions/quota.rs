//! The region's quota of versions.

use super::*;
use crate::world::bundle;

#[tokio::test(start_paused = true)]
async fn a_full_quota_is_freed_under_each_applications_own_rules() {
    for lingers in [0, 600] {
        let world = shop(&[]).await;
        world.switch(|switches| {
            switches.version_quota = 3;
            switches.deleted_version_lingers = Duration::from_secs(lingers);
        });
        world.eb().add_application("blog");
        world.put_object("blog/b1.zip", bundle("b1"));
        register(&world, &["v1", "v2"]).await;
        manifest(&world, "retention: {keep_last: 1, keep_days: 0}").await;
        world.put_object("blog/b2.zip", bundle("b2"));
        world.settle().await;
        assert_eq!(world.labels(), ["v2"]);
        assert_eq!(world.eb().versions("blog").len(), 2);
        assert!(world.said("Quota Exhausted").is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn when_nothing_may_go_the_holders_are_named_and_the_upload_waits() {
    let world = shop(&[]).await;
    world.switch(|switches| switches.version_quota = 3);
    ["b1", "b2"].iter().for_each(|label| world.eb().add_version("blog", label));
    register(&world, &["v1", "v2"]).await;
    task(&world, "resync").await;
    assert_said(&world, "Quota Exhausted", "blog (2)");
    assert_eq!(world.said("Quota Reached").len(), 2, "once for the upload, once for the resync");
    world.switch(|switches| switches.version_quota = 10);
    task(&world, "resync").await;
    assert_eq!(world.labels(), ["v1", "v2"]);
}

#[tokio::test(start_paused = true)]
async fn a_restore_that_finds_no_room_asks_for_cleanup_once_and_goes_through_later() {
    let world = shop(&["shop-prod"]).await;
    register(&world, &["v1"]).await;
    assert_eq!(world.cli("delete shop v1").await.code, 0);
    world.switch(|switches| switches.version_quota = 1);
    manifest(&world, "environments: {shop-prod: {version: v1}}").await;
    task(&world, "tick").await;
    assert_eq!(world.said("Quota Reached").len(), 1);
    world.switch(|switches| switches.version_quota = 2);
    roll_out(&world).await;
    assert_eq!(world.updates("shop-prod"), ["v1"]);
}

#[tokio::test(start_paused = true)]
async fn cleanup_warns_once_at_four_fifths() {
    let world = shop(&[]).await;
    world.switch(|switches| switches.version_quota = 5);
    register(&world, &["v1", "v2", "v3"]).await;
    clean(&world).await;
    assert!(world.said("Cleanup Warning").is_empty());
    register(&world, &["v4"]).await;
    clean(&world).await;
    assert!(world.cli("cleanup").await.out.contains("80%"));
    assert_said(&world, "Cleanup Warning", "80%");
}

#[tokio::test(start_paused = true)]
async fn cleanup_warns_of_beanstalks_own_lifecycle_policy() {
    let world = shop(&[]).await;
    register(&world, &["v1"]).await;
    let rule = json!({ "MaxCountRule": { "Enabled": "true", "MaxCount": "50" } });
    let config = json!({ "ServiceRole": "role", "VersionLifecycleConfig": rule });
    let params = json!({ "ApplicationName": "shop", "ResourceLifecycleConfig": config });
    world.eb().call("UpdateApplicationResourceLifecycle", params).unwrap();
    assert!(world.cli("cleanup --dry-run").await.out.contains("lifecycle policy is on"));
    clean(&world).await;
    assert_said(&world, "Cleanup Warning", "lifecycle policy is on for shop");
}

#[tokio::test(start_paused = true)]
async fn uploads_that_wait_for_room_cost_the_same_each_however_many_they_are() {
    for count in [5, 20] {
        let world = shop(&[]).await;
        (0..count).for_each(|at| world.eb().add_version("blog", &format!("b{at}")));
        world.switch(|switches| switches.version_quota = count);
        (0..count).for_each(|at| world.upload(&format!("v{at}")));
        world.settle().await;
        for at in 0..count {
            let version = json!({ "ApplicationName": "blog", "VersionLabel": format!("b{at}") });
            world.eb().call("DeleteApplicationVersion", version).unwrap();
            task(&world, "resync").await;
        }
        assert_eq!(world.labels().len(), count);
        let calls = world.calls();
        let calls =
            calls.iter().filter(|call| call.service == beanpole::sandbox::Service::Beanstalk);
        let each = calls.count() / count;
        println!("{count} uploads: {each} calls each");
        assert!(each <= 25, "{count} uploads: {each} calls each");
    }
}

#[tokio::test(start_paused = true)]
async fn one_cleanup_runs_at_a_time() {
    let world = shop(&[]).await;
    let is_start = |call: &beanpole::sandbox::Call| call.operation == "DescribeApplications";
    let pause = world.pause(is_start);
    for _ in 0..3 {
        world.send_message(Function::Cleanup, &schedule().to_string());
        world.settle().await;
    }
    pause.release();
    world.settle().await;
    assert_eq!(world.calls().into_iter().filter(is_start).count(), 1);
    clean(&world).await;
    assert_eq!(world.calls().into_iter().filter(is_start).count(), 2);
}
