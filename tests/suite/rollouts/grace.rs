//! Health is a stretch of time: passing Red does no harm, and spells that add up do.

use super::*;

/// Each good update is Red from and until these seconds after it ends, and has this colour in it.
fn noisy(from: u64, until: u64, updating: Health) -> Setup {
    let mut setup = Setup::default();
    setup.switches.passing_red = Duration::from_secs(from)..Duration::from_secs(until);
    setup.switches.health_while_updating = updating;
    setup
}

async fn red_for(world: &World, name: &str, minutes: u64) {
    world.eb().set_health(name, Health::Red);
    world.minutes(minutes).await;
    world.eb().set_health(name, Health::Green);
}

#[tokio::test(start_paused = true)]
async fn passing_red_fails_neither_a_version_nor_settings() {
    for setup in [noisy(0, 200, Health::Red), noisy(45, 200, Health::Green)] {
        let world = single_in(setup, "follow: '*', template: web").await;
        world.release("v1").await;
        assert_eq!(story(&world, PROD), ["Rollout Started v1"], "the spell restarts the watch");
        world.minutes(3).await;
        set_mode(&world, "b");
        world.minutes(9).await;
        let ends =
            ["Rollout Succeeded v1", "Rollout Started settings", "Rollout Succeeded settings"];
        assert_eq!(story(&world, PROD)[1..], ends);
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn lasting_red_fails_when_the_grace_is_used_up_and_the_rollback_has_its_own() {
    let world = single_in(noisy(0, 200, Health::Green), "follow: '*'").await;
    world.eb().on_label("v1", SICKENS);
    world.release("v1").await;
    assert_eq!(world.updates(PROD), ["v1"]);
    world.minutes(11).await;
    let ends = ["Rollout Failed v1", "Rollback Started v0", "Rollback Succeeded v0"];
    assert_eq!(story(&world, PROD)[1..], ends);
}

#[tokio::test(start_paused = true)]
async fn flapping_fails() {
    let world = single("follow: '*'").await;
    world.eb().on_label("v1", Ending::Flaps(Duration::from_secs(40)));
    world.upload("v1");
    world.minutes(15).await;
    assert_eq!(world.updates(PROD), ["v1", "v0"]);
}

#[tokio::test(start_paused = true)]
async fn without_a_watch_or_a_grace_one_look_fails() {
    for keys in ["watch: 0s", "grace: 0s"] {
        let world = single(&format!("follow: '*', health: {{{keys}}}")).await;
        world.eb().on_label("v1", Ending::Turns(Health::Red, Duration::ZERO));
        world.upload("v1");
        world.minutes(2).await;
        assert_eq!(world.updates(PROD), ["v1", "v0"], "{keys}");
    }
}

#[tokio::test(start_paused = true)]
async fn passing_red_as_a_bad_version_sets_out_does_not_excuse_it() {
    let world = single("follow: '*'").await;
    world.eb().on_label("v1", SICKENS);
    world.eb().set_health(PROD, Health::Red);
    world.upload("v1");
    world.minutes(9).await;
    assert_eq!(world.updates(PROD), ["v1", "v0"]);
}

#[tokio::test(start_paused = true)]
async fn a_short_spell_does_not_restart_a_soak_and_a_long_one_does() {
    for (minutes, promoted) in [(2, vec!["v1"]), (6, vec![])] {
        let world = World::new(&[STAGING, PROD]).await;
        let prod = format!("{PROD}: {{promote: {STAGING}, soak: 20m}}");
        start(&world, &format!("environments: {{{STAGING}: {{follow: '*'}}, {prod}}}")).await;
        world.release("v1").await;
        red_for(&world, STAGING, minutes).await;
        world.minutes(18 - minutes).await;
        assert_eq!(world.updates(PROD), promoted);
        world.minutes(RESYNC).await;
        assert_eq!(world.updates(PROD), ["v1"]);
    }
}

#[tokio::test(start_paused = true)]
async fn passing_red_on_either_side_of_a_pair_keeps_the_swap() {
    let world = pair_in(noisy(0, 100, Health::Red), "follow: '*'").await;
    world.upload("v1");
    until(&world, || live(&world) == "green v1").await;
    red_for(&world, GREEN, 3).await;
    world.minutes(4).await;
    assert_eq!(story(&world, PAIR), ["Rollout Started swap v1", "Rollout Succeeded swap v1"]);
}

#[tokio::test(start_paused = true)]
async fn passing_red_on_the_old_side_only_delays_a_swap_back() {
    let world = pair("follow: '*'").await;
    world.upload("v1");
    until(&world, || live(&world) == "green v1").await;
    world.eb().set_health(GREEN, Health::Red);
    world.minutes(4).await;
    red_for(&world, BLUE, 3).await;
    assert_eq!(live(&world), "green v1");
    world.minutes(2).await;
    assert_eq!(live(&world), "blue v0");
}
