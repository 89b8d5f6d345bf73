//! Immutable updates, which replace instances and may change nothing else.

use beanpole::sandbox::Ending;

use super::*;

const IMMUTABLE: Row =
    ("aws:autoscaling:updatepolicy:rollingupdate", "RollingUpdateType", "Immutable");

fn both(value: &str) -> [Row<'_>; 2] {
    [(LAUNCH, "EC2KeyName", value), var("A", value)]
}

/// Each update: its environment, and its version or first option.
fn steps(world: &World) -> Vec<String> {
    let step = |call: &Call| {
        let option = call.params["OptionSettings"][0]["OptionName"].as_str();
        let what = call.param("VersionLabel").or(option)?;
        Some(format!("{} {what}", call.param("EnvironmentName")?))
    };
    world.writes().iter().filter_map(step).collect()
}

/// Two environments with immutable updates, bound to one template.
async fn fleet(manifest: &str) -> World {
    let world = World::new(&[]).await;
    for name in ["shop-a", "shop-b"] {
        let new = NewEnvironment::new("shop", name).label("v0");
        world.eb().add_environment(new.option(IMMUTABLE.0, IMMUTABLE.1, IMMUTABLE.2));
    }
    put_template(&world, "web", &[]);
    world.manifest(manifest);
    world.minutes(2).await;
    world
}

const WAVES: [&str; 2] = [
    "{max_parallel: 1, environments: {shop-a: {template: web}, shop-b: {template: web}}}",
    "{max_parallel: 2, environments: {shop-a: {template: web}, shop-b: {template: web, after: shop-a}}}",
];

#[tokio::test(start_paused = true)]
async fn instances_are_replaced_in_a_second_update_and_the_version_waits_for_both() {
    let world = bound(&[IMMUTABLE], &[], "version: v0").await;
    world.eb().add_version("shop", "v1");
    put_template(&world, "web", &both("1"));
    change_entry(&world, "template: web, version: v1").await;
    world.minutes(10).await;
    assert_eq!(steps(&world), ["shop-prod A", "shop-prod EC2KeyName", "shop-prod v1"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn only_an_update_that_is_or_becomes_immutable_is_split() {
    let world = bound(&[], &both("1"), "").await;
    change_template(&world, &[&both("2")[..], &[IMMUTABLE]].concat()).await;
    world.minutes(5).await;
    assert_eq!(sent(&world), ["EC2KeyName A", "RollingUpdateType A", "EC2KeyName"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_wave_goes_on_only_after_both_updates() {
    for manifest in WAVES {
        let world = fleet(manifest).await;
        put_template(&world, "web", &both("1"));
        world.minutes(20).await;
        let expected = ["shop-a A", "shop-a EC2KeyName", "shop-b A", "shop-b EC2KeyName"];
        assert_eq!(steps(&world), expected);
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_of_either_update_stops_the_wave() {
    for manifest in WAVES {
        for ((namespace, name, value), updates) in both("1").into_iter().zip([2, 1]) {
            let world = fleet(manifest).await;
            world.eb().on_value(namespace, name, value, Ending::Fails);
            put_template(&world, "web", &both("1"));
            world.minutes(15).await;
            assert_eq!(steps(&world), ["shop-a A", "shop-a EC2KeyName"][..updates]);
            assert_said_once(&world, "Rollout Failed", name);
            world.assert_at_rest().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_reload_reaches_the_second_update_too() {
    // Beanstalk hides this option, so a reload always sends it.
    let template = [&both("1")[..], &[("aws:elasticbeanstalk:customoption", "Mine", "1")]].concat();
    let world = bound(&[&both("own")[..], &[IMMUTABLE]].concat(), &template, "").await;
    world.clear_calls();
    world.cli("reload shop-prod --yes").await;
    world.minutes(10).await;
    assert_eq!(sent(&world), ["A Mine", "EC2KeyName"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_load_balancers_subnets_go_with_the_load_balancer() {
    let world = bound(&[IMMUTABLE], &[], "").await;
    change_template(&world, &[&both("1")[..], &[(VPC, "ELBSubnets", "subnet-1")]].concat()).await;
    assert_eq!(sent(&world), ["ELBSubnets A", "EC2KeyName"]);
}

#[tokio::test(start_paused = true)]
async fn a_change_that_went_in_two_updates_goes_back_in_two() {
    let world = bound(&[IMMUTABLE], &both("1"), "").await;
    world.minutes(5).await;
    let sickens = Ending::Turns(beanpole::sandbox::Health::Red, std::time::Duration::ZERO);
    world.eb().on_value(LAUNCH, "EC2KeyName", "2", sickens);
    put_template(&world, "web", &both("2"));
    world.minutes(20).await;
    assert_eq!(sent(&world)[2..], ["A", "EC2KeyName", "A", "EC2KeyName"]);
    assert_eq!(variable(&world, "A").as_deref(), Some("1"));
    assert_eq!(world.said("Rollback Succeeded").len(), 1);
    world.assert_at_rest().await;
}
