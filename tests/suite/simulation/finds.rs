//! What the simulation has found, each as the shortest history that shows it.

use std::time::Duration;

use beanpole::sandbox::{
    BUCKET, Call, Delivery, Ending, Fault, Function, Health, NewEnvironment, Pause, Service, Setup,
    Shown,
};
use serde_json::json;

use super::{
    requests::VARIABLES,
    run::{cleanup, resync},
};
use crate::world::{World, assert_said};

/// With no trail, only a resync learns what others have done.
async fn without_trail(environments: &[&str]) -> World {
    let mut setup = Setup::default();
    setup.switches.trail = false;
    World::with(setup, environments).await
}

async fn pair() -> World {
    let world = without_trail(&["shop-green"]).await;
    let blue = NewEnvironment::new("shop", "shop-blue").label("v0").cname_prefix("shop-api");
    world.eb().add_environment(blue);
    world.manifest(
        "environments: {shop-api: {pair: [shop-blue, shop-green], cname_prefix: shop-api, follow: '*'}}",
    );
    world
}

async fn until_live(world: &World, side: &str) {
    for _ in 0..100 {
        if world.env(side).cname_prefix() == Some("shop-api") {
            return;
        }
        world.advance(Duration::from_secs(10)).await;
    }
    panic!("{side} never went live");
}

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
async fn a_manifest_that_breaks_during_a_swaps_watch_does_not_keep_the_tick_busy() {
    let world = pair().await;
    world.upload("v1");
    until_live(&world, "shop-green").await;
    let manifest = world.object(BUCKET, "shop/beanpole.yml").unwrap();
    world.manifest("environments: {");
    world.minutes(4).await;
    world.clear_calls();
    world.minutes(3).await;
    assert!(world.calls().iter().all(|call| call.service != Service::Beanstalk));

    world.put_object("shop/beanpole.yml", manifest.body);
    world.minutes(4).await;
    assert_eq!(world.said("Rollout Succeeded").last().unwrap()["change"], "swap");
}

#[tokio::test(start_paused = true)]
async fn a_rollback_does_not_leave_a_version_that_is_requested_again() {
    let world = World::new(&["shop-prod"]).await;
    world.eb().on_label("v2", Ending::Fails);
    world.manifest("environments: {shop-prod: {follow: '*'}}");
    // Each follows before the last is proven, so the last good version is still v0.
    for label in ["v1", "v2", "v1"] {
        world.upload(label);
        world.advance(Duration::from_secs(70)).await;
    }
    world.minutes(6).await;
    assert_eq!(world.updates("shop-prod"), ["v1", "v2", "v1"]);
    assert_eq!(world.said("Drift Detected").len(), 0);
}

#[tokio::test(start_paused = true)]
async fn someone_elses_change_of_the_same_option_is_not_taken_for_our_lost_call() {
    let world = World::new(&["shop-prod"]).await;
    world.fault_once(Fault::ServerError, |call| call.operation == "UpdateEnvironment");
    world.template("web", &[("MODE", "ours"), ("OTHER", "ours")]);
    world.manifest("environments: {shop-prod: {template: web, takeover: true}}");
    world.settle().await;
    world.eb().configure("shop-prod", VARIABLES, "MODE", "theirs").unwrap();
    world.minutes(10).await;
    let env = world.env("shop-prod");
    assert_eq!(["MODE", "OTHER"].map(|name| env.variable(name)), [Some("ours"); 2]);
    assert_eq!(world.said("Rollout Succeeded").len(), 1);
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
async fn an_outside_change_before_a_launch_is_judged_is_drift() {
    for ending in [Ending::Succeeds, Ending::Fails] {
        let world = World::new(&[]).await;
        world.switch(|switches| switches.schedules = false);
        world.eb().on_next("shop-prod", ending);
        world.template("web", &[("MODE", "ours")]);
        world.manifest("environments: {shop-prod: {template: web, create: true, drift: repair}}");
        world.settle().await;
        world.deliveries(|_, _| Delivery::Drop);
        world.minutes(4).await;
        world.eb().configure("shop-prod", VARIABLES, "MODE", "theirs").unwrap();
        world.minutes(2).await;
        resync(&world);
        world.minutes(2).await;
        assert_eq!(world.env("shop-prod").variable("MODE"), Some("ours"), "{ending:?}");
    }
}

/// `MODE=a` is under watch, and `MODE=b` has followed it and failed.
async fn failed_during_a_watch() -> World {
    let world = World::new(&["shop-prod"]).await;
    world.eb().on_value(VARIABLES, "MODE", "b", Ending::Fails);
    world.manifest("environments: {shop-prod: {template: web, health: {watch: 10m, grace: 0s}}}");
    for mode in ["a", "b"] {
        world.template("web", &[("MODE", mode)]);
        world.minutes(4).await;
    }
    world
}

#[tokio::test(start_paused = true)]
async fn failed_settings_are_not_sent_again_when_the_earlier_ones_fail_their_watch() {
    let world = failed_during_a_watch().await;
    world.eb().set_health("shop-prod", Health::Red);
    world.minutes(4).await;
    assert_eq!(world.said("Rollout Failed").len(), 2);
    let sent =
        world.writes().into_iter().map(|call| call.params["OptionSettings"][0]["Value"].clone());
    assert_eq!(json!(Vec::from_iter(sent)), json!(["a", "b", null]), "the last is the rollback");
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
async fn the_rollback_of_a_side_that_someone_made_live_is_no_drift() {
    let world = pair().await;
    world.manifest(
        "environments: {shop-api: {pair: [shop-blue, shop-green], cname_prefix: shop-api, follow: '*', drift: repair}}",
    );
    world.eb().on_label("v2", Ending::Fails);
    // v1 is never proven, so the last good version is still v0.
    for label in ["v1", "v2"] {
        world.upload(label);
        world.advance(Duration::from_secs(100)).await;
        world.switch(|switches| switches.schedules = false);
        world.deliveries(|_, event| match event["source"] == "aws.elasticbeanstalk" {
            true => Delivery::Drop,
            false => Delivery::Normal,
        });
    }
    let sides =
        json!({ "SourceEnvironmentName": "shop-blue", "DestinationEnvironmentName": "shop-green" });
    world.eb().call("SwapEnvironmentCNAMEs", sides).unwrap();
    world.minutes(1).await;
    world.switch(|switches| switches.schedules = true);
    world.minutes(10).await;
    assert_eq!(world.updates("shop-green"), ["v1", "v2", "v0"]);
    assert_eq!(world.said("Drift Detected").len(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_outside_deploy_before_a_launch_is_judged_stands() {
    let world = without_trail(&[]).await;
    world.switch(|switches| switches.schedules = false);
    ["v1", "theirs"].into_iter().for_each(|label| world.eb().add_version("shop", label));
    world.template("web", &[("MODE", "ours")]);
    world.manifest("environments: {shop-prod: {template: web, create: true, version: v1}}");
    world.settle().await;
    world.deliveries(|_, _| Delivery::Drop);
    world.minutes(4).await;
    world.eb().deploy("shop-prod", "theirs").unwrap();
    world.minutes(2).await;
    resync(&world);
    world.minutes(2).await;
    assert_eq!((&*world.label("shop-prod"), world.said("Drift Detected").len()), ("theirs", 1));
}

#[tokio::test(start_paused = true)]
async fn settings_that_fail_their_watch_as_they_are_requested_again_count_as_failed() {
    let world = failed_during_a_watch().await;
    world.template("web", &[("MODE", "a")]);
    world.eb().set_health("shop-prod", Health::Red);
    world.minutes(3).await;
    assert!(world.cli("status shop --json").await.out.contains("settings-failed"));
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

#[tokio::test(start_paused = true)]
async fn a_swap_back_that_a_suspension_keeps_back_is_given_up() {
    let world = World::new(&["shop-green"]).await;
    let blue = NewEnvironment::new("shop", "shop-blue").label("v0");
    world.eb().add_environment(blue.cname_prefix("shop-api"));
    let keys = "pair: [shop-blue, shop-green], cname_prefix: shop-api, follow: '*'";
    world.manifest(&format!("environments: {{shop-api: {{{keys}, health: {{grace: 0s}}}}}}"));
    world.upload("v1");
    world.minutes(5).await;
    world.cli("suspend shop-api").await;
    world.eb().set_health("shop-green", Health::Red);
    world.minutes(1).await;
    assert_eq!(world.said("Rollout Failed").len(), 1);
    world.skip(Duration::from_secs(3600));
    world.minutes(2).await;
    assert_eq!(world.said("Rollback Failed").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_override_outlives_a_manifest_that_is_missing_during_the_first_update() {
    let world = World::new(&[]).await;
    let prod = NewEnvironment::new("shop", "shop-prod").label("v0");
    world.eb().add_environment(prod.option(VARIABLES, "OWN", "kept"));
    world.template("web", &[("OWN", "shared"), ("MODE", "a")]);
    for _ in 0..2 {
        world.delete_object("shop/beanpole.yml");
        world.advance(Duration::from_secs(5)).await;
        world.manifest("environments: {shop-prod: {template: web}}");
        world.advance(Duration::from_secs(5)).await;
    }
    world.minutes(6).await;
    assert_eq!(world.env("shop-prod").variable("OWN"), Some("kept"));
}

#[tokio::test(start_paused = true)]
async fn a_bad_version_sent_in_the_passing_red_of_a_good_change_is_rolled_back() {
    // After the grace, Red is no longer that change's echo but an outage, which v2 did not cause.
    for (pause, expected) in [(3, &["v1", "v2", "v1"][..]), (9, &["v1", "v2"])] {
        let world = World::new(&["shop-prod"]).await;
        world.manifest("environments: {shop-prod: {follow: '*', health: {watch: 0s, grace: 5m}}}");
        world.upload("v1");
        world.minutes(pause).await;
        assert_eq!(world.said("Rollout Succeeded").len(), 1);
        world.eb().set_health("shop-prod", Health::Red);
        world.eb().on_label("v2", Ending::Turns(Health::Red, Duration::ZERO));
        world.upload("v2");
        world.minutes(15).await;
        assert_eq!(world.updates("shop-prod"), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn harmful_settings_are_said_to_stay_though_the_template_has_moved_on() {
    let world = World::new(&["shop-prod"]).await;
    world.template("web", &[("MODE", "a")]);
    world.manifest("environments: {shop-prod: {template: web, rollback: version}}");
    world.minutes(6).await;
    world.eb().on_value(VARIABLES, "MODE", "b", Ending::Turns(Health::Red, Duration::ZERO));
    world.template("web", &[("MODE", "b")]);
    world.minutes(3).await;
    assert_eq!(world.cli("freeze shop-prod").await.code, 0);
    world.template("web", &[("MODE", "c")]);
    world.minutes(8).await;
    assert_eq!(world.env("shop-prod").variable("MODE"), Some("b"));
    assert_said(&world, "Rollout Failed", "The settings stay");
}

#[tokio::test(start_paused = true)]
async fn an_entry_follows_at_once_when_the_one_before_it_gets_over_an_error() {
    let world = World::new(&["shop-stage", "shop-prod"]).await;
    world.manifest(
        "environments: {shop-stage: {follow: '*'}, shop-prod: {promote: shop-stage, soak: 0s}}",
    );
    world.upload("v1");
    world.minutes(2).await;
    let has_verdict = |call: &Call| {
        call.operation == "TransactWriteItems"
            && call.params.to_string().contains("Rollout Succeeded")
    };
    world.faults(move |call| has_verdict(call).then_some(Fault::Denied));
    world.minutes(4).await;
    assert!(world.updates("shop-prod").is_empty());
    world.stop_faults();
    world.minutes(2).await;
    assert_eq!(world.updates("shop-prod"), ["v1"]);
}

/// Whether three minutes between two resyncs pass with no call to Beanstalk.
async fn rests(world: &World) -> bool {
    world.switch(|switches| switches.schedules = false);
    world.clear_calls();
    for _ in 0..3 {
        world.minutes(1).await;
        world.invoke(Function::Reconcile, json!({ "task": "tick" })).await.unwrap();
    }
    world.switch(|switches| switches.schedules = true);
    world.calls().iter().all(|call| call.service != Service::Beanstalk)
}

#[tokio::test(start_paused = true)]
async fn a_firing_alarm_is_not_read_every_tick_where_nothing_follows() {
    let world = World::new(&["shop-stage", "shop-prod"]).await;
    world.set_alarm("errors", true);
    world.manifest(
        "environments: {shop-stage: {follow: '*'},
           shop-prod: {promote: shop-stage, soak: 1m, health: {alarms: errors}}}",
    );
    world.minutes(4).await;
    assert!(rests(&world).await);
}

#[tokio::test(start_paused = true)]
async fn a_source_is_not_read_every_tick_on_a_version_that_failed_there() {
    let world = World::new(&["shop-stage", "shop-jobs", "shop-prod"]).await;
    world.set_alarm("errors", false);
    world.manifest(
        "environments: {shop-stage: {follow: '*'},
           shop-jobs: {follow: '*', rollback: false, health: {alarms: errors}},
           shop-prod: {promote: [shop-stage, shop-jobs], after: shop-stage, soak: 1m}}",
    );
    world.upload("v1");
    world.minutes(2).await;
    world.set_alarm("errors", true);
    world.minutes(6).await;
    assert_said(&world, "Rollout Failed", "the alarm errors started firing");
    assert!(rests(&world).await);
}

#[tokio::test(start_paused = true)]
async fn a_source_is_read_every_tick_only_for_the_soak_of_its_own_follower() {
    let world = World::new(&["shop-dev", "shop-stage", "shop-prod"]).await;
    world.set_alarm("errors", false);
    world.manifest(
        "environments: {shop-dev: {follow: '*', health: {alarms: errors}},
           shop-stage: {promote: shop-dev, soak: 10m}, shop-prod: {promote: shop-stage, soak: 2d}}",
    );
    world.minutes(2).await;
    assert!(!rests(&world).await);
    world.minutes(7).await;
    assert!(rests(&world).await);
}

#[tokio::test(start_paused = true)]
async fn an_outside_value_is_an_override_once_the_first_binding_has_been_rolled_back() {
    let world = World::new(&["shop-prod"]).await;
    world.eb().on_value(VARIABLES, "MODE", "bad", Ending::Turns(Health::Red, Duration::ZERO));
    world.template("web", &[("MODE", "bad")]);
    world
        .manifest("environments: {shop-prod: {template: web, drift: repair, health: {grace: 0s}}}");
    world.minutes(8).await;
    assert_eq!(world.said("Rollback Succeeded").len(), 1);
    world.eb().configure("shop-prod", VARIABLES, "MODE", "theirs").unwrap();
    world.minutes(2).await;
    world.template("web", &[("MODE", "good")]);
    world.minutes(6).await;
    assert_eq!(world.env("shop-prod").variable("MODE"), Some("theirs"));
    assert_said(&world, "Settings Differ", "Kept as its own until `takeover`");
}

#[tokio::test(start_paused = true)]
async fn an_update_that_was_never_sent_does_not_fail_when_its_environment_is_terminated() {
    let world = World::new(&["shop-east", "shop-west"]).await;
    world.template("web", &[("MODE", "a")]);
    world.manifest("environments: {shop-east: {template: web}, shop-west: {template: web}}");
    world.minutes(6).await;
    world.fault_once(Fault::CrashBefore, |call| call.operation == "UpdateEnvironment");
    world.template("web", &[("MODE", "b")]);
    world.elapse(Duration::from_secs(10)).await;
    world.eb().call("TerminateEnvironment", json!({ "EnvironmentName": "shop-east" })).unwrap();
    world.minutes(12).await;
    assert!(world.said("Rollout Failed").is_empty());
    assert_eq!(world.env("shop-west").variable("MODE"), Some("b"));
}
