//! The resync and the cleanup, while many environments wait for a turn.

use std::{collections::BTreeSet, time::Duration};

use beanpole::{
    model::option::VARIABLES,
    sandbox::{Call, Delivery, Fault, Function, Health},
};
use serde_json::{Value, json};

use super::{cleanup, edit_manifest, reads_every_record, save, single_file, task};
use crate::{
    released::put_items,
    world::{World, bundle, template},
};

/// The first has taken the edit, and the last is hours from its turn.
const FIRST: &str = "app0-0000";
const LAST: &str = "app0-0041";

/// 42 environments, half an hour into taking an edit one at a time. No event reaches reconcile any more.
async fn long_wave() -> World {
    let world = single_file(42).await;
    save(&world, "app0", "second");
    world.minutes(30).await;
    world.switch(|switches| switches.schedules = false);
    world.deliveries(|function, payload| match (function, payload.get("task")) {
        (Function::Reconcile, None) => Delivery::Drop,
        _ => Delivery::Normal,
    });
    assert!(!is_whole(&world).await);
    world
}

/// Lets an edit of the files take effect and grow old, with the tick and the resync running.
async fn digest_edit(world: &World) {
    world.switch(|switches| switches.schedules = true);
    world.minutes(30).await;
    world.switch(|switches| switches.schedules = false);
}

fn record(world: &World, name: &str) -> Value {
    world.items().into_iter().find(|it| it["pk"] == "ENV#app0" && it["sk"] == name).unwrap()
}

/// Runs a resync, and says whether it read every environment's record.
async fn is_whole(world: &World) -> bool {
    task(world, "resync").await.iter().any(reads_every_record)
}

#[tokio::test(start_paused = true)]
async fn resyncs_read_every_record_again_once_few_are_left() {
    let world = long_wave().await;
    world.stop_faults();
    world.switch(|switches| switches.schedules = true);
    world.minutes(70).await;
    assert_eq!(world.env(LAST).variable("MODE"), Some("first"));
    assert!(is_whole(&world).await);
}

#[tokio::test(start_paused = true)]
async fn cleanup_runs_once_a_day() {
    let (world, mut runs) = (long_wave().await, 0);
    for _ in 0..24 {
        world.skip(Duration::from_secs(3600));
        runs += usize::from(cleanup(&world).await.iter().any(reads_every_record));
    }
    assert_eq!(runs, 1);
}

#[tokio::test(start_paused = true)]
async fn an_outside_change_is_found_without_reading_every_record() {
    let world = long_wave().await;
    world.eb().configure(FIRST, VARIABLES, "SETTING_1", "theirs").unwrap();
    world.minutes(3).await;
    assert_eq!(world.said("Drift Detected").len(), 0);
    assert!(!is_whole(&world).await);
    assert_eq!(world.said("Drift Detected")[0]["environment"], FIRST);
}

#[tokio::test(start_paused = true)]
async fn a_fall_in_health_is_recorded() {
    let world = long_wave().await;
    let before = record(&world, FIRST);
    world.eb().set_health(FIRST, Health::Red);
    assert!(!is_whole(&world).await);
    assert_ne!(record(&world, FIRST), before);
}

#[tokio::test(start_paused = true)]
async fn an_edit_of_the_manifest_is_found() {
    let world = long_wave().await;
    edit_manifest(&world, |manifest| {
        manifest["environments"]["app0-0001"]["settings"] = json!({ VARIABLES: { "OWN": "yes" } });
    });
    world.settle().await;
    task(&world, "resync").await;
    world.minutes(2).await;
    assert_eq!(world.env("app0-0001").variable("OWN"), Some("yes"));
}

#[tokio::test(start_paused = true)]
async fn a_new_version_is_found() {
    let world = long_wave().await;
    world.put_object("app0/next.zip", bundle("next"));
    world.settle().await;
    task(&world, "resync").await;
    assert_eq!(world.updates(FIRST), ["next"]);
}

#[tokio::test(start_paused = true)]
async fn a_version_is_found_when_a_long_processing_ends() {
    let world = long_wave().await;
    world.pace(|pace| pace.processing = Duration::from_secs(32 * 60));
    edit_manifest(&world, |manifest| manifest["process"] = true.into());
    world.put_object("app0/next.zip", bundle("next"));
    digest_edit(&world).await;
    assert!(!is_whole(&world).await);
    world.minutes(3).await;
    task(&world, "tick").await;
    world.settle().await;
    task(&world, "resync").await;
    assert_eq!(world.updates(FIRST), ["next"]);
}

#[tokio::test(start_paused = true)]
async fn a_damaged_record_is_no_longer_shown_once_it_is_mended() {
    let world = long_wave().await;
    let (sound, mut damaged) = (record(&world, FIRST), record(&world, FIRST));
    damaged["data"] = 7.into();
    put_items(&world, &[damaged]).await;
    world.eb().set_health(FIRST, Health::Yellow);
    task(&world, "resync").await;
    let is_told = async || world.cli("status app0").await.out.contains("is held up");
    assert!(is_told().await);
    put_items(&world, &[sound]).await;
    task(&world, "resync").await;
    assert!(!is_told().await);
}

#[tokio::test(start_paused = true)]
async fn a_running_version_that_someone_deleted_is_restored() {
    let world = long_wave().await;
    world.switch(|switches| switches.deleting_running_version_refused = false);
    let version = json!({ "ApplicationName": "app0", "VersionLabel": "v00000" });
    world.eb().call("DeleteApplicationVersion", version).unwrap();
    world.minutes(2).await;
    assert!(is_whole(&world).await);
    world.settle().await;
    assert_eq!(world.eb().versions("app0").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn those_at_rest_have_their_settings_read_in_a_day() {
    let (world, mut read) = (long_wave().await, BTreeSet::new());
    // The next to take a turn keeps it all day.
    edit_manifest(&world, |manifest| {
        let entries = manifest["environments"].as_object_mut().unwrap().values_mut();
        entries.for_each(|entry| entry["health"] = json!({ "watch": "30h" }));
    });
    let mut whole = 0;
    for _ in 0..96 {
        world.skip(Duration::from_secs(900));
        let calls = task(&world, "resync").await;
        whole += usize::from(calls.iter().any(reads_every_record));
        let settings = calls.iter().filter(|it| it.operation == "DescribeConfigurationSettings");
        let name = |call: &Call| {
            call.param("EnvironmentName").or(call.param("TemplateName")).map(String::from)
        };
        read.extend(settings.filter_map(name));
    }
    assert!((0..7).all(|env| read.contains(&format!("app0-{env:04}"))), "{read:?}");
    assert!(read.contains("web") && whole < 5, "{whole} of the resyncs were whole");
}

#[tokio::test(start_paused = true)]
async fn a_resync_that_cannot_tell_what_changed_reads_everything() {
    let world = long_wave().await;
    world.fault_once(Fault::Denied, |call| call.operation == "DescribeEvents");
    assert!(is_whole(&world).await);
    world.fault_once(Fault::Denied, |call| call.operation == "DescribeApplications");
    world.invoke(Function::Reconcile, json!({ "task": "resync" })).await.unwrap_err();
    assert!(is_whole(&world).await);
    assert!(!is_whole(&world).await);
}

#[tokio::test(start_paused = true)]
async fn an_alarm_of_one_that_another_comes_after_is_recorded() {
    let world = long_wave().await;
    world.set_alarm("errors", false);
    edit_manifest(&world, |manifest| {
        manifest["environments"][FIRST]["health"] = json!({ "alarms": "errors" });
        manifest["environments"]["app0-0001"]["after"] = FIRST.into();
    });
    digest_edit(&world).await;
    let before = record(&world, FIRST);
    world.set_alarm("errors", true);
    assert!(!is_whole(&world).await);
    assert_ne!(record(&world, FIRST), before);
}

#[tokio::test(start_paused = true)]
async fn a_pinned_version_that_someone_else_creates_is_deployed() {
    let world = long_wave().await;
    edit_manifest(&world, |manifest| {
        manifest["environments"][FIRST] = json!({ "template": "saved:web", "version": "theirs" });
    });
    digest_edit(&world).await;
    assert!(!is_whole(&world).await);
    world.eb().add_version("app0", "theirs");
    task(&world, "resync").await;
    assert_eq!(world.updates(FIRST), ["theirs"]);
}

/// A long wave in which the first environment has a second template, which is a file.
async fn with_a_file() -> World {
    let world = long_wave().await;
    world.put_object("app0/templates/own.cfg.yml", template(&[("OWN", "old")]));
    edit_manifest(&world, |manifest| {
        manifest["environments"][FIRST]["template"] = json!(["saved:web", "own"])
    });
    world
}

#[tokio::test(start_paused = true)]
async fn an_edit_of_a_template_is_found() {
    let world = with_a_file().await;
    digest_edit(&world).await;
    assert!(!is_whole(&world).await);
    world.put_object("app0/templates/own.cfg.yml", "OptionSettings: [");
    task(&world, "resync").await;
    assert_eq!(world.said("File Rejected").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_template_that_was_denied_is_read_again() {
    let world = with_a_file().await;
    let reads_it = |call: &Call| call.param("Key").is_some_and(|key| key.contains("own.cfg"));
    world.faults(move |call| reads_it(call).then_some(Fault::Denied));
    digest_edit(&world).await;
    assert_eq!(world.said("File Rejected").len(), 1);
    world.faults(|_| None);
    assert!(is_whole(&world).await);
    assert!(!is_whole(&world).await);
}

#[tokio::test(start_paused = true)]
async fn a_fault_of_cleanup_stands_until_a_run_has_got_past_it() {
    let world = long_wave().await;
    let reads_uploads =
        |call: &Call| call.params["ExpressionAttributeValues"][":pk"]["S"] == "UPLOAD#app0";
    world.faults(move |call| {
        (call.caller == "cleanup" && reads_uploads(call)).then_some(Fault::Denied)
    });
    for _ in 0..25 {
        world.skip(Duration::from_secs(3600));
        cleanup(&world).await;
    }
    let is_told = async || world.cli("status app0").await.out.contains("its cleanup is held up");
    assert!(is_told().await);
    world.faults(|_| None);
    cleanup(&world).await;
    assert!(!is_told().await);
}
