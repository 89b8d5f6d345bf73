//! Blue/green: releases, settings, launches and swaps by hand.

use super::*;

pub async fn go_live(world: &World, label: &str) {
    world.upload(label);
    world.minutes(9).await;
}

#[tokio::test(start_paused = true)]
async fn releases_go_to_the_idle_side_and_swap_after_the_watch() {
    for setup in readings() {
        let world = pair_in(setup, "follow: '*'").await;
        world.upload("v1");
        world.minutes(3).await;
        assert_eq!((live(&world), world.label(GREEN)), ("blue v0".into(), "v1".into()));
        world.minutes(6).await;
        assert_eq!(story(&world, PAIR), ["Rollout Started swap v1", "Rollout Succeeded swap v1"]);
        go_live(&world, "v2").await;
        assert_eq!(live(&world), "blue v2");
        assert_eq!([world.updates(GREEN), world.updates(BLUE)], [["v1"], ["v2"]]);
        assert!(world.notifications().is_empty());
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_bad_release_never_goes_live_and_the_next_does() {
    for ending in [Ending::Fails, SICKENS] {
        let world = pair("follow: '*'").await;
        world.eb().on_label("v1", ending);
        go_live(&world, "v1").await;
        world.minutes(GRACE).await;
        assert_eq!(world.updates(GREEN), ["v1", "v0"]);
        world.assert_at_rest().await;
        go_live(&world, "v2").await;
        assert_eq!((live(&world), taken(&world, is_swap)), ("green v2".into(), 1));
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_side_that_has_the_version_and_is_unhealthy_is_reported() {
    let world = pair("follow: '*'").await;
    go_live(&world, "v1").await;
    world.eb().set_health(BLUE, Health::Red);
    world.manifest(&format!("environments: {{{PAIR}: {{{SIDES}, version: v0}}}}"));
    world.minutes(3 + GRACE).await;
    assert!(only_message(&world, "Change Refused").contains("shop-blue is healthy"));
    world.assert_at_rest().await;
    world.eb().set_health(BLUE, Health::Green);
    world.minutes(RESYNC + 4).await;
    assert_eq!(live(&world), "blue v0");
}

#[tokio::test(start_paused = true)]
async fn settings_go_to_the_idle_side_with_the_live_version() {
    let world = pair("follow: '*', template: web").await;
    go_live(&world, "v1").await;
    let revision = set_mode(&world, "b");
    world.minutes(11 + DRAIN).await;
    assert_eq!((live(&world), mode(&world, BLUE)), ("blue v1".into(), "b".into()));
    assert_eq!(world.updates(GREEN), ["v1"]);
    let swap = world.said("Rollout Succeeded").pop().unwrap();
    assert!(swap["cause"].as_str().unwrap().contains(&revision), "{swap}");
    world.assert_at_rest().await;
    go_live(&world, "v2").await;
    assert_eq!((live(&world), mode(&world, GREEN)), ("green v2".into(), "b".into()));
}

#[tokio::test(start_paused = true)]
async fn failed_settings_do_not_keep_a_later_release_back() {
    let world = pair("follow: '*', template: web").await;
    world.eb().on_value(VARIABLES, "MODE", "b", Ending::Fails);
    set_mode(&world, "b");
    world.minutes(6).await;
    world.assert_at_rest().await;
    go_live(&world, "v1").await;
    assert_eq!((live(&world), mode(&world, GREEN)), ("green v1".into(), "a".into()));
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_release_never_takes_stale_settings_live() {
    let world = pair("follow: '*', template: web").await;
    set_mode(&world, "b");
    world.minutes(9).await;
    world.eb().on_value(VARIABLES, "MODE", "c", Ending::Fails);
    set_mode(&world, "c");
    world.minutes(6).await;
    go_live(&world, "v1").await;
    assert_eq!((live(&world), mode(&world, BLUE)), ("blue v1".into(), "b".into()));
    world.minutes(5).await;
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_swap_by_hand_stands_until_the_next_request() {
    for setup in readings() {
        let world = pair_in(setup, "follow: '*', template: web, drift: repair").await;
        go_live(&world, "v1").await;
        swap_by_hand(&world);
        world.minutes(RESYNC).await;
        assert_eq!(story(&world, PAIR)[2..], ["Outside Change swap v0"]);
        world.assert_at_rest().await;
        set_mode(&world, "b");
        world.minutes(11).await;
        assert_eq!(live(&world), "green v0");
        go_live(&world, "v2").await;
        assert_eq!(live(&world), "blue v2");
    }
}

#[tokio::test(start_paused = true)]
async fn a_whole_release_by_hand_is_not_repaired() {
    let world = pair("follow: '*', drift: repair").await;
    go_live(&world, "v1").await;
    go_live(&world, "v2").await;
    world.eb().add_version("shop", "theirs");
    world.eb().deploy(GREEN, "theirs").unwrap();
    world.minutes(5).await;
    swap_by_hand(&world);
    world.minutes(RESYNC).await;
    world.assert_at_rest().await;
    assert_eq!((live(&world), taken(&world, is_update)), ("green theirs".into(), 2));
}

#[tokio::test(start_paused = true)]
async fn a_swap_by_hand_during_the_idle_sides_watch_is_not_undone() {
    let world = pair("follow: '*'").await;
    world.upload("v1");
    world.minutes(2).await;
    swap_by_hand(&world);
    world.minutes(4).await;
    world.assert_at_rest().await;
    assert_eq!((live(&world), taken(&world, is_swap)), ("green v1".into(), 0));
}

#[tokio::test(start_paused = true)]
async fn create_launches_both_sides_and_needs_no_swap() {
    let world = World::new(&[]).await;
    let keys = "follow: '*', template: web, create: true";
    start(&world, &format!("environments: {{{PAIR}: {{{SIDES}, {keys}}}}}")).await;
    go_live(&world, "v1").await;
    assert_eq!((live(&world), world.label(GREEN)), ("blue v1".into(), "v1".into()));
    assert_eq!((taken(&world, is_swap), taken(&world, is_update)), (0, 0));
    world.assert_at_rest().await;
    go_live(&world, "v2").await;
    assert_eq!(live(&world), "green v2");
    assert!(world.notifications().is_empty());
}

#[tokio::test(start_paused = true)]
async fn create_adds_whichever_side_is_missing() {
    let world = World::new(&[]).await;
    world.eb().add_environment(NewEnvironment::new("shop", GREEN).label("v0").cname_prefix(PAIR));
    let keys = "follow: '*', template: web, create: true";
    start(&world, &format!("environments: {{{PAIR}: {{{SIDES}, {keys}}}}}")).await;
    world.upload("v1");
    world.minutes(14).await;
    assert_eq!((live(&world), world.updates(GREEN).len()), ("blue v1".into(), 0));
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn create_adds_no_live_side_beside_one_that_may_have_users() {
    let world = World::new(&[]).await;
    world
        .eb()
        .add_environment(NewEnvironment::new("shop", GREEN).label("v0").cname_prefix("shop-other"));
    let keys = "follow: '*', template: web, create: true";
    start(&world, &format!("environments: {{{PAIR}: {{{SIDES}, {keys}}}}}")).await;
    world.release("v1").await;
    assert!(only_message(&world, "Change Refused").contains("`cname_prefix: shop-other`"));
    assert_eq!((world.eb().environments().len(), world.updates(GREEN).len()), (1, 0));
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_pair_in_which_nobody_holds_the_prefix_is_left_alone() {
    let world = World::new(&[BLUE, GREEN]).await;
    start(&world, &format!("environments: {{{PAIR}: {{{SIDES}, follow: '*'}}}}")).await;
    world.release("v1").await;
    assert!(only_message(&world, "Change Refused").contains("neither side"));
    assert_eq!(taken(&world, is_update), 0);
    world.assert_at_rest().await;
}
