//! Someone else deploys another version.

use super::*;

async fn drifted(setup: Setup, policy: &str) -> World {
    let world = single_in(setup, &format!("follow: '*', drift: {policy}")).await;
    world.release("v1").await;
    deploy_by_hand(&world).await;
    world
}

async fn deploy_by_hand(world: &World) {
    world.eb().deploy(PROD, "v0").unwrap();
    world.minutes(7).await;
}

#[tokio::test(start_paused = true)]
async fn reported_drift_stands_until_the_next_request() {
    for setup in readings() {
        let world = drifted(setup, "report").await;
        assert_eq!(story(&world, PROD)[2..], ["Outside Change v0", "Drift Detected v1"]);
        world.assert_at_rest().await;
        world.release("v2").await;
        assert_eq!(world.updates(PROD), ["v1", "v2"]);
    }
}

#[tokio::test(start_paused = true)]
async fn ignored_drift_is_recorded_and_pages_nobody() {
    let world = drifted(Setup::default(), "ignore").await;
    assert_eq!(story(&world, PROD)[2..], ["Outside Change v0"]);
    assert!(world.notifications().is_empty());
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn repair_gives_up_on_a_fight_until_someone_asks() {
    let world = drifted(Setup::default(), "repair").await;
    assert_eq!(world.label(PROD), "v1");
    for _ in 0..3 {
        deploy_by_hand(&world).await;
    }
    assert_eq!((world.updates(PROD).len(), world.label(PROD)), (4, "v0".into()));
    assert_eq!(world.said("Repair Stopped").len(), 1);
    world.assert_at_rest().await;
    order(&world, "retry shop-prod").await;
    world.minutes(3).await;
    assert_eq!(world.label(PROD), "v1");
}

#[tokio::test(start_paused = true)]
async fn repairs_that_have_held_for_three_days_are_forgotten() {
    let world = drifted(Setup::default(), "repair").await;
    deploy_by_hand(&world).await;
    deploy_by_hand(&world).await;
    world.skip(Duration::from_secs(73 * 3600));
    world.minutes(RESYNC).await;
    deploy_by_hand(&world).await;
    assert_eq!(world.label(PROD), "v1");
}

#[tokio::test(start_paused = true)]
async fn a_rollback_goes_to_what_someone_else_deployed_if_that_ran_well() {
    let world = drifted(Setup::default(), "report").await;
    world.eb().on_label("v2", Ending::Fails);
    world.release("v2").await;
    assert_eq!(world.updates(PROD), ["v1", "v2", "v0"]);
}
