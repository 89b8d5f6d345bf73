//! Updates as Beanstalk really runs them: each policy's events and pace, and one that is stuck.

use beanpole::sandbox::Fault;

use super::*;

fn set(world: &World, namespace: &str, name: &str, value: &str) {
    let key = OptionKey::new(&format!("aws:elasticbeanstalk:{namespace}"), name);
    world.eb().edit(PROD, |env| _ = env.options.insert(key, value.into()));
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_is_judged_under_every_deployment_policy() {
    for policy in ["Rolling", "RollingWithAdditionalBatch", "Immutable", "TrafficSplitting"] {
        for (ending, updates, verdict) in [
            (Ending::Succeeds, vec!["v1"], "Rollout Succeeded v1"),
            (Ending::Fails, vec!["v1", "v0"], "Rollout Failed v1"),
        ] {
            let world = single("follow: '*'").await;
            set(&world, "command", "DeploymentPolicy", policy);
            world.eb().on_label("v1", ending);
            world.fault_once(Fault::LostReply, is_update);
            world.upload("v1");
            world.minutes(12).await;
            assert_eq!(world.updates(PROD), updates, "{policy}");
            assert_eq!(story(&world, PROD)[..2], ["Rollout Started v1", verdict], "{policy}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_canary_may_take_as_long_as_its_settings_say() {
    let world = single("follow: '*'").await;
    set(&world, "environment", "LoadBalancerType", "application");
    set(&world, "command", "DeploymentPolicy", "TrafficSplitting");
    set(&world, "trafficsplitting", "EvaluationTime", "90");
    world.upload("v1");
    world.minutes(96).await;
    assert_eq!(story(&world, PROD), ["Rollout Started v1", "Rollout Succeeded v1"]);
}

#[tokio::test(start_paused = true)]
async fn must_be_ready_for_ever_is_tried_less_and_less_and_told_once() {
    for (world, name, call) in [
        (single("follow: '*'").await, PROD, is_update as fn(&Call) -> bool),
        (pair("follow: '*'").await, BLUE, is_swap),
    ] {
        let tries = || world.writes().iter().filter(|it| call(it)).count();
        world.eb().jam(name, true);
        world.upload("v1");
        until(&world, || tries() > 0).await;
        world.minutes(9).await;
        assert_eq!(world.said("Change Refused").len(), 0);
        world.minutes(30).await;
        assert!(only_message(&world, "Change Refused").contains("Must be Ready"));
        assert!((5..=10).contains(&tries()), "{} tries", tries());
        world.eb().jam(name, false);
        world.minutes(2 * RESYNC).await;
        assert_eq!(taken(&world, call), 1);
        assert!(!reasons(&world).await.contains("Must be Ready"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_pairs_old_side_drains_before_it_takes_a_change() {
    let world = pair("follow: '*'").await;
    world.upload("v1");
    until(&world, || live(&world) == "green v1").await;
    world.upload("v2");
    world.minutes(4).await;
    assert_eq!(world.updates(BLUE), NOTHING);
    assert!(reasons(&world).await.contains("DNS may still send users here"));
    world.minutes(3).await;
    assert_eq!(world.updates(BLUE), ["v2"]);
}

#[tokio::test(start_paused = true)]
async fn a_swap_back_does_not_wait_for_the_drain() {
    let world = pair("follow: '*', health: {grace: 0s}").await;
    world.upload("v1");
    until(&world, || live(&world) == "green v1").await;
    world.eb().set_health(GREEN, Health::Red);
    world.minutes(2).await;
    assert_eq!(live(&world), "blue v0");
}

#[tokio::test(start_paused = true)]
async fn an_operators_deploy_does_not_wait_for_the_drain() {
    let world = pair("follow: '*'").await;
    world.eb().add_version("shop", "fix");
    world.upload("v1");
    until(&world, || live(&world) == "green v1").await;
    world.minutes(1).await;
    order(&world, "deploy shop-api fix --no-wait").await;
    world.minutes(1).await;
    assert_eq!(world.updates(BLUE), ["fix"]);
}
