//! Beanstalk's saved configurations as templates, however they are edited.

use std::time::Duration;

use beanpole::sandbox::{Fault, Function};

use super::*;

fn call(world: &World, operation: &str, rows: &[Row]) {
    let row = |row: &Row| json!({ "Namespace": row.0, "OptionName": row.1, "Value": row.2 });
    let params = json!({
        "ApplicationName": "shop",
        "TemplateName": "web",
        "SolutionStackName": STACK,
        "OptionSettings": Value::from_iter(rows.iter().map(row)),
    });
    world.eb().call(operation, params).unwrap();
}

fn edit_by_api(world: &World, rows: &[Row]) {
    call(world, "UpdateConfigurationTemplate", rows);
}

/// All that `eb config put` changes.
fn edit_in_s3(world: &World, rows: &[Row]) {
    world.put_object_in(&world.eb().bucket(), "resources/templates/shop/web", template_text(rows));
}

async fn bound_to_saved() -> World {
    let world = running(&[var("THEIRS", "x")]).await;
    call(&world, "CreateConfigurationTemplate", &[var("A", "1"), var("OWN", "1")]);
    let own = block(&[var("OWN", "mine")]);
    change_entry(&world, &format!("template: 'saved:web', takeover: true, settings: {own}")).await;
    assert_eq!(sent(&world), ["A OWN"], "none of Beanstalk's defaults is copied");
    world
}

#[tokio::test(start_paused = true)]
async fn an_api_edit_reloads_on_its_event() {
    let world = bound_to_saved().await;
    world.switch(|switches| switches.schedules = false);
    edit_by_api(&world, &[var("A", "2"), var("OWN", "2")]);
    world.advance(Duration::from_secs(5)).await;
    assert_eq!(sent(&world), ["A OWN", "A"]);
    world.switch(|switches| switches.schedules = true);
    world.minutes(5).await;
    assert_eq!(
        ["A", "OWN", "THEIRS"].map(|name| variable(&world, name).unwrap()),
        ["2", "mine", "x"]
    );
    assert!(world.said("Template Mismatch").is_empty());
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn an_edit_without_an_event_is_found_within_a_minute() {
    for edit in [edit_in_s3, edit_by_api] {
        let world = bound_to_saved().await;
        world.switch(|switches| switches.trail = false);
        edit(&world, &[var("A", "2")]);
        world.minutes(1).await;
        assert_eq!(sent(&world), ["A OWN", "A"]);
        world.minutes(5).await;
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_api_edit_that_leaves_the_file_behind_is_reported_once() {
    for (row, words) in [(var("A", "2"), "in A."), (var("NEW", "1"), "options that the file lacks")]
    {
        let world = bound_to_saved().await;
        world.switch(|switches| switches.api_edit_rewrites_file = false);
        edit_by_api(&world, &[row]);
        world.minutes(1).await;
        assert_said_once(&world, "Template Mismatch", words);
        world.assert_at_rest().await;
        assert_eq!(sent(&world).len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_saved_configuration_that_is_replaced_changes_nothing_while_it_is_gone() {
    let world = bound_to_saved().await;
    call(&world, "DeleteConfigurationTemplate", &[]);
    world.minutes(1).await;
    assert_said_once(&world, "File Rejected", "no saved configuration of this name");
    world.assert_at_rest().await;
    edit_in_s3(&world, &[var("B", "1")]);
    world.minutes(3).await;
    assert_eq!(sent(&world), ["A OWN", "B -A"]);
}

#[tokio::test(start_paused = true)]
async fn a_cross_check_that_is_denied_holds_up_no_reload() {
    let world = bound_to_saved().await;
    world.faults(|call| call.param("TemplateName").map(|_| Fault::Denied));
    edit_in_s3(&world, &[var("A", "2")]);
    world.minutes(6).await;
    assert_eq!(variable(&world, "A").unwrap(), "2");
    assert_said_once(&world, "Template Mismatch", "cannot be cross-checked");
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn an_edit_under_a_broken_manifest_costs_the_tick_nothing_and_is_not_lost() {
    let world = bound_to_saved().await;
    change_entry(&world, "nonsense: 1").await;
    edit_in_s3(&world, &[var("A", "2")]);
    world.clear_calls();
    world.invoke(Function::Reconcile, json!({ "task": "tick" })).await.unwrap();
    assert!(world.calls().iter().all(|call| call.operation != "DescribeEnvironments"));
    change_entry(&world, "template: 'saved:web'").await;
    assert_eq!(variable(&world, "A").unwrap(), "2");
    world.assert_at_rest().await;
}
