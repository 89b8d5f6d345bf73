//! What cleanup keeps, and when it deletes nothing.

use beanpole::sandbox::{Delivery, Ending, Fault, Hidden, NewEnvironment, Order};

use super::*;

#[tokio::test(start_paused = true)]
async fn without_rules_or_with_a_broken_manifest_nothing_goes() {
    let world = shop(&[]).await;
    register(&world, &["v1", "v1"]).await;
    for text in ["environments: {}", &format!("{STRICT}\nenvironmnts: {{}}")] {
        manifest(&world, text).await;
        clean_after_days(&world, 400).await;
        assert_eq!((world.labels().len(), copies(&world)), (1, 2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_suspended_application_is_cleaned_only_by_an_operator() {
    let world = shop(&[]).await;
    register(&world, &["v1"]).await;
    manifest(&world, &format!("{STRICT}\nsuspend: true")).await;
    clean(&world).await;
    assert_eq!(world.cli("suspend --app shop").await.code, 0);
    manifest(&world, STRICT).await;
    clean(&world).await;
    assert_eq!(world.labels(), ["v1"]);
    assert_eq!((world.cli("cleanup shop").await.code, world.labels().len()), (0, 0));
    clean_after_days(&world, 8).await;
    assert_eq!(copies(&world), 1);
    assert_eq!(world.cli("resume --app shop").await.code, 0);
    clean(&world).await;
    assert_eq!(copies(&world), 0);
}

#[tokio::test(start_paused = true)]
async fn a_pinned_version_is_not_restored_into_an_application_that_is_gone() {
    let world = shop(&[]).await;
    register(&world, &["v1"]).await;
    manifest(&world, STRICT).await;
    clean(&world).await;
    world.eb().call("DeleteApplication", json!({ "ApplicationName": "shop" })).unwrap();
    world.clear_calls();
    manifest(&world, "environments: {shop-prod: {version: v1}}").await;
    task(&world, "resync").await;
    assert!(world.writes().is_empty(), "{:?}", world.writes());
}

#[tokio::test(start_paused = true)]
async fn each_rule_keeps_its_versions_whatever_the_order_and_paging() {
    for order in [Order::OldestFirst, Order::Shuffled] {
        let world = shop(&[]).await;
        world.switch(|switches| (switches.version_order, switches.page_size) = (order, Some(2)));
        world.eb().add_version("shop", "theirs");
        register(&world, &["release-1", "z-old"]).await;
        world.skip(Duration::from_secs(5 * 24 * 3600));
        register(&world, &["young", "newest"]).await;
        manifest(&world, "retention: {keep_last: 1, keep_days: 3, keep: ['release-*']}").await;
        clean(&world).await;
        assert_eq!(world.labels(), ["newest", "release-1", "theirs", "young"]);
        assert_said(&world, "Version Deleted", "z-old was deleted: nothing needs it");
        for (label, reason) in [
            ("newest", "among the newest 1"),
            ("young", "under 3 days"),
            ("release-1", "matches release-*"),
            ("theirs", "`adopt` is off"),
        ] {
            assert!(why(&world, label).await.contains(reason), "{label}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn staging_does_not_push_out_the_history_of_an_unmanaged_production() {
    let world = shop(&["shop-prod", "shop-staging"]).await;
    let rules = "retention: {keep_last: 0, keep_days: 0, keep_per_environment: 1}";
    manifest(&world, &format!("environments: {{shop-staging: {{follow: '*'}}}}\n{rules}")).await;
    for label in ["v1", "v2", "v3", "v4", "v5", "v6"] {
        register(&world, &[label]).await;
        if label <= "v3" {
            world.eb().deploy("shop-prod", label).unwrap();
        }
        roll_out(&world).await;
    }
    clean(&world).await;
    assert_eq!(world.labels(), ["v0", "v2", "v3", "v5", "v6"]);
    assert_eq!(why(&world, "v2").await, "shop-prod ran it well before");
    assert_eq!(why(&world, "v3").await, "shop-prod runs it");
}

#[tokio::test(start_paused = true)]
async fn a_pin_keeps_its_version_though_the_environment_does_not_exist() {
    let world = shop(&[]).await;
    register(&world, &["v1", "v2"]).await;
    manifest(&world, &format!("environments: {{shop-next: {{version: v1}}}}\n{STRICT}")).await;
    clean(&world).await;
    assert_eq!(world.labels(), ["v1"]);
    assert_eq!(why(&world, "v1").await, "the manifest pins shop-next to it");
}

#[tokio::test(start_paused = true)]
async fn what_a_failed_deploy_may_have_left_on_instances_stays() {
    let world = shop(&["shop-prod"]).await;
    world.eb().on_label("v1", Ending::Fails);
    let entry = "environments: {shop-prod: {follow: '*', rollback: false}}";
    manifest(&world, entry).await;
    register(&world, &["v1"]).await;
    roll_out(&world).await;
    manifest(&world, STRICT).await;
    clean(&world).await;
    assert_eq!(why(&world, "v1").await, "instances of shop-prod may still run it");
    world.eb().add_version("shop", "fix");
    world.eb().deploy("shop-prod", "fix").unwrap();
    roll_out(&world).await;
    clean(&world).await;
    assert_eq!(world.labels(), ["fix", "v0"]);
}

#[tokio::test(start_paused = true)]
async fn a_version_that_only_an_instance_reports_stays() {
    let world = shop(&["shop-prod"]).await;
    register(&world, &["v1"]).await;
    manifest(&world, STRICT).await;
    world.eb().edit("shop-prod", |env| env.instances[0].label = Some("v1".into()));
    clean(&world).await;
    assert_eq!(why(&world, "v1").await, "instances of shop-prod may still run it");
}

#[tokio::test(start_paused = true)]
async fn a_terminated_environment_keeps_its_version_for_the_grace_period() {
    let world = shop(&[]).await;
    register(&world, &["v1"]).await;
    world.eb().add_environment(NewEnvironment::new("shop", "shop-old").label("v1"));
    manifest(&world, "retention: {keep_last: 0, keep_days: 0, keep_terminated_days: 5}").await;
    terminate(&world, "shop-old");
    roll_out(&world).await;
    clean_after_days(&world, 4).await;
    assert_eq!(why(&world, "v1").await, "a rebuild of shop-old needs it");
    clean_after_days(&world, 2).await;
    assert!(world.labels().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_environment_missing_from_the_listing_keeps_its_references() {
    let world = shop(&[]).await;
    register(&world, &["v1", "v2", "v3"]).await;
    world.eb().add_environment(NewEnvironment::new("shop", "shop-prod").label("v1"));
    manifest(&world, "retention: {keep_last: 0, keep_days: 0, keep_terminated_days: 0}").await;
    world.eb().deploy("shop-prod", "v2").unwrap();
    roll_out(&world).await;
    world.eb().hide(Hidden::Environment("shop-prod".into()));
    task(&world, "resync").await;
    clean_after_days(&world, 41).await;
    assert_eq!(world.labels(), ["v1", "v2"]);
}

#[tokio::test(start_paused = true)]
async fn a_listing_that_breaks_off_deletes_nothing() {
    for operation in ["DescribeEnvironments", "DescribeApplicationVersions", "Query"] {
        let world = shop(&["shop-aaaa", "shop-bbbb"]).await;
        register(&world, &["v1", "v2"]).await;
        manifest(&world, STRICT).await;
        world.switch(|switches| switches.page_size = Some(1));
        world.faults(move |call| {
            let later = ["NextToken", "ExclusiveStartKey"].map(|name| call.params.get(name));
            (call.operation == operation && later != [None, None]).then_some(Fault::ServerError)
        });
        assert!(world.invoke(Function::Cleanup, schedule()).await.is_err(), "{operation}");
        assert_eq!(world.labels(), ["v0", "v1", "v2"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_listing_that_hides_everything_costs_no_bundle() {
    for hidden in [Hidden::Application("shop".into()), Hidden::Version("v1".into())] {
        let world = shop(&[]).await;
        register(&world, &["v1"]).await;
        manifest(&world, "retention: {delete_uploads: true}").await;
        world.eb().hide(hidden);
        for _ in 0..3 {
            clean_after_days(&world, 8).await;
        }
        assert_eq!((copies(&world), count(&world, "shop/v1.zip")), (1, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn our_own_update_lets_cleanup_go_on_and_an_outside_one_right_after_it_does_not() {
    let world = shop(&["shop-prod"]).await;
    register(&world, &["v1", "v2", "v3"]).await;
    let entry = "environments: {shop-prod: {version: v3}}";
    manifest(&world, &format!("{entry}\nretention: {{keep_last: 2, keep_days: 0}}")).await;
    clean(&world).await;
    assert_eq!(world.labels(), ["v0", "v2", "v3"]);

    world.deliveries(|_, _| Delivery::Drop);
    world.minutes(2).await;
    world.eb().deploy("shop-prod", "v2").unwrap();
    manifest(&world, &format!("{entry}\n{STRICT}")).await;
    clean(&world).await;
    assert_eq!(world.labels(), ["v0", "v2", "v3"]);
}

#[tokio::test(start_paused = true)]
async fn a_version_that_failed_processing_takes_no_place_and_cannot_come_back() {
    let world = shop(&[]).await;
    world.eb().on_processing("v2", Ending::Fails);
    manifest(&world, "process: true\nretention: {keep_last: 1, keep_days: 0}").await;
    register(&world, &["v1", "v2"]).await;
    roll_out(&world).await;
    clean(&world).await;
    assert_eq!(world.cli("restore shop v2").await.code, 1);
    assert_eq!((world.labels(), copies(&world)), (vec!["v1".into()], 2));
    clean_after_days(&world, 8).await;
    assert_eq!(copies(&world), 1);
}
