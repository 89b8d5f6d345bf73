//! CloudWatch alarms, as health.

use beanpole::sandbox::Fault;

use super::*;

const WATCHED: &str = "follow: '*', health: {alarms: [shop-5xx, shop-all]}";

fn quiet(world: &World) {
    world.set_alarm("shop-5xx", false);
    world.set_composite_alarm("shop-all", false);
}

async fn watched() -> World {
    let world = World::new(&[PROD]).await;
    quiet(&world);
    start(&world, &format!("environments: {{{PROD}: {{{WATCHED}}}}}")).await;
    world
}

async fn promoting() -> World {
    let world = World::new(&[STAGING, PROD]).await;
    quiet(&world);
    let prod = format!("{PROD}: {{promote: {STAGING}, soak: 10m}}");
    start(&world, &format!("environments: {{{STAGING}: {{{WATCHED}}}, {prod}}}")).await;
    world
}

#[tokio::test(start_paused = true)]
async fn an_alarm_that_starts_firing_fails_the_change_at_once() {
    let world = watched().await;
    world.upload("v1");
    world.minutes(2).await;
    world.set_composite_alarm("shop-all", true);
    seconds(&world, 70).await;
    assert!(only_message(&world, "Rollout Failed").contains("the alarm shop-all started firing"));
    world.minutes(5).await;
    assert_eq!(story(&world, PROD)[2..], ["Rollback Started v0", "Rollback Succeeded v0"]);
}

#[tokio::test(start_paused = true)]
async fn a_slower_alarm_of_the_bad_version_does_not_fail_its_rollback() {
    let world = watched().await;
    world.upload("v1");
    world.minutes(2).await;
    world.set_alarm("shop-5xx", true);
    until(&world, || world.updates(PROD).len() == 2).await;
    seconds(&world, 10).await;
    world.set_composite_alarm("shop-all", true);
    seconds(&world, 120).await;
    quiet(&world);
    world.minutes(4).await;
    assert_eq!(story(&world, PROD)[2..], ["Rollback Started v0", "Rollback Succeeded v0"]);
}

#[tokio::test(start_paused = true)]
async fn an_alarm_that_was_firing_lets_a_fix_go_out() {
    let world = watched().await;
    world.set_alarm("shop-5xx", true);
    seconds(&world, 5).await;
    world.release("v1").await;
    assert_eq!(story(&world, PROD), ["Rollout Started v1", "Rollout Succeeded v1"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn an_unknown_alarm_is_told_once_and_proves_nothing() {
    let world = promoting().await;
    world.delete_alarm("shop-5xx");
    world.release("v1").await;
    world.minutes(RESYNC).await;
    assert!(only_message(&world, "Rollout Unproven").contains("no alarm named shop-5xx"));
    assert!(only_message(&world, "Change Refused").contains("no alarm named shop-5xx"));
    assert_eq!(world.updates(PROD), NOTHING);
    let doctor = world.cli("doctor --json").await;
    assert!(doctor.json().to_string().contains("no alarm named shop-5xx"), "{doctor:?}");
    world.minutes(6).await;
    quiet(&world);
    world.minutes(9).await;
    assert_eq!(world.updates(PROD), NOTHING, "the soak begins when the alarm can be read");
    world.minutes(RESYNC).await;
    assert_eq!(world.updates(PROD), ["v1"]);
}

#[tokio::test(start_paused = true)]
async fn alarms_that_cannot_be_read_prove_nothing_and_keep_no_rollback_back() {
    for fault in [Fault::Denied, Fault::ServerError] {
        let world = watched().await;
        world.faults(move |call| (call.operation == "DescribeAlarms").then_some(fault));
        world.release("v1").await;
        world.minutes(15).await;
        assert_eq!(world.said("Rollout Unproven").len(), 1);
        world.eb().on_label("v2", Ending::Fails);
        world.release("v2").await;
        assert_eq!(world.updates(PROD), ["v1", "v2", "v1"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_alarm_restarts_a_soak() {
    let world = promoting().await;
    world.release("v1").await;
    world.set_alarm("shop-5xx", true);
    world.minutes(2).await;
    assert!(reasons(&world).await.contains("the alarm shop-5xx of shop-staging is firing"));
    quiet(&world);
    world.minutes(8).await;
    assert_eq!(world.updates(PROD), NOTHING);
    world.minutes(4).await;
    assert_eq!(world.updates(PROD), ["v1"]);
}

#[tokio::test(start_paused = true)]
async fn a_version_that_an_alarm_failed_soaks_afresh_after_a_retry() {
    let world = World::new(&[STAGING, PROD]).await;
    quiet(&world);
    let staging = format!("{STAGING}: {{{WATCHED}, rollback: false}}");
    let prod = format!("{PROD}: {{promote: {STAGING}, soak: 10m}}");
    start(&world, &format!("environments: {{{staging}, {prod}}}")).await;
    world.upload("v1");
    world.minutes(2).await;
    world.set_alarm("shop-5xx", true);
    world.minutes(2).await;
    order(&world, "suspend shop-staging").await;
    world.minutes(23).await;
    quiet(&world);
    order(&world, "retry shop-staging").await;
    world.minutes(9).await;
    assert_eq!(world.updates(PROD), NOTHING);
    world.minutes(3).await;
    assert_eq!(world.updates(PROD), ["v1"]);
}

#[tokio::test(start_paused = true)]
async fn a_pairs_alarm_judges_the_swap_and_not_the_idle_side() {
    for (is_swapped, expected) in [(false, "green v1"), (true, "blue v0")] {
        let world = World::new(&[]).await;
        add_sides(&world);
        quiet(&world);
        start(&world, &format!("environments: {{{PAIR}: {{{SIDES}, {WATCHED}}}}}")).await;
        world.upload("v1");
        until(&world, || world.label(GREEN) == "v1" && is_swapped == (live(&world) == "green v1"))
            .await;
        world.set_alarm("shop-5xx", true);
        world.minutes(8).await;
        assert_eq!(live(&world), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn cloudwatch_is_not_called_without_alarms() {
    let world = single("follow: '*'").await;
    world.release("v1").await;
    world.cli("doctor").await;
    assert!(world.calls().iter().all(|call| call.operation != "DescribeAlarms"));
}
