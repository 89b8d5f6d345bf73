//! `restart`, and restarts for rotated secrets.

use std::convert::identity;

use beanpole::sandbox::Delivery;

use super::*;

const SECRET: &str = "arn:aws:secretsmanager:us-east-1:123456789012:secret:shop/db-a1B2c3";
const PARAMETER: &str = "arn:aws:ssm:us-east-1:123456789012:parameter/shop/key";
const WAVE: &str = "shop-staging: {restart_on_rotation: true}, shop-other: {},
    shop-prod: {restart_on_rotation: true, after: shop-staging}";

fn with_secrets(new: NewEnvironment) -> NewEnvironment {
    let space = "aws:elasticbeanstalk:application:environmentsecrets";
    new.option(space, "DB", &format!("{SECRET}:password")).option(space, "KEY", PARAMETER)
}

fn restarted(world: &World) -> Vec<String> {
    let name = |call: &Call| call.param("EnvironmentName").unwrap().to_owned();
    calls(world, "RestartAppServer").iter().map(name).collect()
}

#[tokio::test(start_paused = true)]
async fn a_restart_warns_first_waits_for_what_is_under_way_and_has_its_actor() {
    let world = with(&[PROD], identity, "shop-prod: {follow: '*'}").await;
    world.upload("v1");
    world.minutes(1).await;
    let run = world.cli("restart shop-prod --reason stuck").await;
    assert!(run.code == 0 && run.err.contains("all its instances at once"), "{run:?}");
    let verdicts = world.said("Rollout Succeeded");
    assert_eq!([&verdicts[0]["change"], &verdicts[1]["change"]], ["version", "restart"]);
    assert!(verdicts[1]["actor"].as_str().unwrap().ends_with("/operator"));
    assert_eq!(verdicts[1]["reason"], "stuck");
    world.assert_at_rest().await;

    world.eb().on_restart(SICKENS);
    assert_eq!(world.cli("restart shop-prod").await.code, 1);
    world.assert_at_rest().await;
    assert_eq!(restarted(&world), [PROD, PROD]);
}

#[tokio::test(start_paused = true)]
async fn a_pair_restarts_its_idle_side_and_swaps() {
    let world = pair(with_secrets, "restart_on_rotation: true").await;
    let run = world.cli("restart shop-api").await;
    assert_eq!((run.code, live(&world)), (0, "shop-green"), "{run:?}");
    world.rotate(SECRET);
    world.minutes(20).await;
    assert_eq!(
        (live(&world), restarted(&world)),
        ("shop-blue", vec!["shop-green".into(), "shop-blue".into()])
    );
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_rotations_is_one_restart_each_in_the_order_of_the_wave() {
    let world = with(&[PROD, STAGING, "shop-other"], with_secrets, WAVE).await;
    world.deliveries(|_, _| Delivery::Repeat(Duration::from_secs(600)));
    world.rotate(&SECRET.replace("db", "other"));
    world.minutes(10).await;
    assert_eq!(restarted(&world), NOTHING);
    for arn in [SECRET, PARAMETER, SECRET] {
        world.rotate(arn);
        world.minutes(1).await;
    }
    world.minutes(20).await;
    assert_eq!(restarted(&world), [STAGING, PROD]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_rotation_stops_where_it_does_harm_and_the_next_value_goes_on() {
    for entries in
        [WAVE, "shop-staging: {restart_on_rotation: true}, shop-prod: {restart_on_rotation: true}"]
    {
        let world = with(&[PROD, STAGING, "shop-other"], with_secrets, entries).await;
        world.eb().on_restart(SICKENS);
        world.rotate(PARAMETER);
        world.minutes(20).await;
        let [harmed] = &restarted(&world)[..] else { panic!("{:?}", restarted(&world)) };
        assert!(only_message(&world, "Rollout Failed").contains("put its earlier value back"));
        world.assert_at_rest().await;

        world.eb().on_restart(Ending::Succeeds);
        world.rotate(PARAMETER);
        world.minutes(20).await;
        assert_eq!((restarted(&world).len(), &restarted(&world)[1]), (3, harmed));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rotation_waits_at_a_gate_and_an_operator_does_not() {
    let world = with(&[PROD], with_secrets, "shop-prod: {restart_on_rotation: true}").await;
    world.cli("freeze shop-prod").await;
    assert_eq!(world.cli("restart shop-prod").await.code, 0);
    world.rotate(SECRET);
    world.minutes(20).await;
    assert_eq!(restarted(&world).len(), 1);
    world.cli("resume shop-prod").await;
    world.minutes(2).await;
    assert_eq!(restarted(&world).len(), 2);
}

#[tokio::test(start_paused = true)]
async fn one_that_has_got_over_a_bad_restart_waits_for_staging_again() {
    let entries = "shop-staging: {restart_on_rotation: true},
        shop-prod: {restart_on_rotation: true, after: shop-staging}";
    let world = with(&[PROD, STAGING], with_secrets, entries).await;
    world.eb().on_restart(SICKENS);
    world.cli("restart shop-prod").await;
    world.eb().set_health(PROD, Health::Green);
    world.rotate(SECRET);
    world.minutes(20).await;
    assert_eq!(restarted(&world), [PROD, STAGING]);
}
