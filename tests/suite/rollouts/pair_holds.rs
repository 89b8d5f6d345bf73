//! An operator's orders to a pair.

use super::{pairs::go_live, *};

#[tokio::test(start_paused = true)]
async fn a_rollback_is_a_swap_and_a_second_goes_further_back() {
    let world = pair("follow: '*'").await;
    go_live(&world, "v1").await;
    go_live(&world, "v2").await;
    order(&world, "rollback shop-api").await;
    assert_eq!((live(&world), taken(&world, is_update)), ("green v1".into(), 2));
    order(&world, "rollback shop-api").await;
    assert_eq!(live(&world), "blue v0");
    go_live(&world, "v3").await;
    assert_eq!(live(&world), "blue v0");
    world.assert_at_rest().await;
    order(&world, "resume shop-api").await;
    world.minutes(9).await;
    assert_eq!(live(&world), "green v3");
}

#[tokio::test(start_paused = true)]
async fn a_rollback_of_settings_is_a_swap_and_only_retry_brings_them_again() {
    let world = pair("template: web").await;
    set_mode(&world, "b");
    world.minutes(9).await;
    order(&world, "rollback shop-api").await;
    assert_eq!((live(&world), mode(&world, BLUE)), ("blue v0".into(), "a".into()));
    world.assert_at_rest().await;
    order(&world, "resume shop-api").await;
    world.assert_at_rest().await;
    order(&world, "retry shop-api").await;
    world.minutes(6).await;
    assert_eq!(live(&world), "green v0");
}

#[tokio::test(start_paused = true)]
async fn a_rollback_redeploys_when_the_idle_side_has_moved_on() {
    let world = pair("follow: '*'").await;
    go_live(&world, "v1").await;
    world.upload("v2");
    seconds(&world, 30).await;
    order(&world, "rollback shop-api --no-wait").await;
    world.minutes(11).await;
    assert_eq!((live(&world), taken(&world, is_swap)), ("blue v0".into(), 2));
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_held_version_goes_live_with_the_live_sides_settings() {
    let world = pair("template: web").await;
    set_mode(&world, "b");
    world.minutes(9).await;
    world.eb().add_version("shop", "hotfix");
    order(&world, "deploy shop-api hotfix").await;
    assert_eq!((live(&world), mode(&world, BLUE)), ("blue hotfix".into(), "b".into()));
    set_mode(&world, "c");
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_held_version_that_fails_is_rolled_back_on_the_idle_side() {
    let world = pair("follow: '*'").await;
    world.eb().add_version("shop", "hotfix");
    world.eb().on_label("hotfix", Ending::Fails);
    order(&world, "deploy shop-api hotfix --no-wait").await;
    world.minutes(7).await;
    assert_eq!((live(&world), taken(&world, is_swap)), ("blue v0".into(), 0));
    assert_eq!(world.updates(GREEN), ["hotfix", "v0"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn suspension_holds_back_the_swap() {
    let world = pair("follow: '*'").await;
    world.upload("v1");
    seconds(&world, 30).await;
    order(&world, "suspend shop-green").await;
    world.minutes(8).await;
    assert_eq!(live(&world), "blue v0");
    order(&world, "resume shop-api").await;
    world.minutes(4).await;
    assert_eq!(live(&world), "green v1");
    world.assert_at_rest().await;
}
