//! The order in which environments take a shared template change.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use beanpole::sandbox::{Delivery, Fault, Status};

use super::*;

const FLEET: [&str; 5] = ["shop-a", "shop-b", "shop-c", "shop-d", "shop-e"];

async fn fleet(max_parallel: usize) -> World {
    let world = World::new(&FLEET).await;
    let entries = FLEET.map(|name| format!("{name}: {{template: web}}")).join(", ");
    start(&world, &format!("max_parallel: {max_parallel}\nenvironments: {{{entries}}}")).await;
    world
}

async fn ordered(keys: &str) -> World {
    let world = World::new(&[STAGING, PROD]).await;
    let entries = format!("{STAGING}: {{template: web}}, {PROD}: {{template: web, {keys}}}");
    start(&world, &format!("max_parallel: 5\nenvironments: {{{entries}}}")).await;
    world
}

fn modes(world: &World) -> String {
    FLEET.map(|name| mode(world, name)).concat()
}

/// The most environments that were ever updating at once.
fn peak(world: &World) -> Arc<AtomicUsize> {
    let peak = Arc::new(AtomicUsize::new(0));
    let seen = peak.clone();
    world.observe(move |sandbox, call| {
        if is_update(call) {
            let envs = sandbox.eb().environments();
            let busy = envs.iter().filter(|env| env.status != Status::Ready).count();
            seen.fetch_max(busy, Ordering::Relaxed);
        }
    });
    peak
}

#[tokio::test(start_paused = true)]
async fn max_parallel_take_it_at_a_time_even_when_invocations_overlap() {
    for most in [1, 2] {
        let world = fleet(most).await;
        let peak = peak(&world);
        world.pace(|pace| pace.jitter = Duration::from_millis(400));
        world.deliveries(|_, _| Delivery::Repeat(Duration::from_millis(300)));
        set_mode(&world, "b");
        world.minutes(24).await;
        assert_eq!((modes(&world).as_str(), taken(&world, is_update)), ("bbbbb", 5));
        assert_eq!(peak.load(Ordering::Relaxed), most);
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_stops_the_wave_and_a_fixed_template_restarts_it() {
    for ending in [Ending::Fails, SICKENS] {
        let world = fleet(1).await;
        world.eb().on_value(VARIABLES, "MODE", "b", ending);
        set_mode(&world, "b");
        world.minutes(TAKEN_BACK).await;
        world.assert_at_rest().await;
        assert_eq!((modes(&world).as_str(), world.updates("shop-b").len()), ("aaaaa", 0));
        assert!(reasons(&world).await.contains("wave-stopped"));
        set_mode(&world, "c");
        world.minutes(23).await;
        assert_eq!(modes(&world), "ccccc");
    }
}

#[tokio::test(start_paused = true)]
async fn going_back_to_the_old_template_touches_only_the_environment_that_took_the_new() {
    let world = fleet(1).await;
    world.eb().on_value(VARIABLES, "MODE", "b", SICKENS);
    set_mode(&world, "b");
    world.minutes(6).await;
    set_mode(&world, "a");
    world.minutes(6).await;
    assert_eq!((modes(&world).as_str(), taken(&world, is_update)), ("aaaaa", 2));
    assert!(!reasons(&world).await.contains("reason"));
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn retry_restarts_a_stopped_wave() {
    let world = fleet(2).await;
    world.eb().on_next("shop-a", Ending::Fails);
    set_mode(&world, "b");
    world.minutes(10).await;
    assert_eq!(modes(&world), "abaaa");
    order(&world, "retry shop-a").await;
    world.minutes(15).await;
    assert_eq!(modes(&world), "bbbbb");
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_change_that_never_ends_stops_the_wave() {
    let world = fleet(1).await;
    world.eb().on_next("shop-a", Ending::NeverEnds);
    set_mode(&world, "b");
    world.minutes(1).await;
    world.skip(Duration::from_secs(3600));
    world.minutes(3).await;
    assert!(reasons(&world).await.contains("wave-stopped"));
    world.eb().finish("shop-a");
    world.minutes(22).await;
    assert_eq!(modes(&world), "bbbbb");
}

#[tokio::test(start_paused = true)]
async fn a_crash_does_not_lose_a_turn() {
    let world = fleet(1).await;
    let peak = peak(&world);
    world.fault_once(Fault::CrashBefore, is_update);
    set_mode(&world, "b");
    world.minutes(30).await;
    assert_eq!((modes(&world).as_str(), peak.load(Ordering::Relaxed)), ("bbbbb", 1));
}

#[tokio::test(start_paused = true)]
async fn after_waits_for_the_earlier_environments_watch_and_the_soak() {
    for (keys, quiet) in [("after: shop-staging", 3), ("promote: shop-staging, soak: 10m", 11)] {
        let world = ordered(keys).await;
        set_mode(&world, "b");
        world.minutes(quiet).await;
        assert_eq!((mode(&world, STAGING), world.updates(PROD).len()), ("b".into(), 0));
        world.minutes(7).await;
        assert_eq!(mode(&world, PROD), "b");
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn after_holds_a_change_that_failed_or_is_unproven() {
    for ending in [Ending::Fails, SICKENS, Ending::Turns(Health::Grey, Duration::ZERO)] {
        let world = ordered("after: shop-staging").await;
        world.eb().on_next(STAGING, ending);
        set_mode(&world, "b");
        world.minutes(32).await;
        assert_eq!(world.updates(PROD), NOTHING, "{ending:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_pair_means_after_its_swap_is_proven() {
    for (health, expected) in [(Health::Green, "b"), (Health::Red, "a")] {
        let world = World::new(&[PROD]).await;
        add_sides(&world);
        let prod = format!("{PROD}: {{template: web, after: {PAIR}}}");
        start(&world, &format!("environments: {{{PAIR}: {{{SIDES}, template: web}}, {prod}}}"))
            .await;
        set_mode(&world, "b");
        until(&world, || live(&world) == "green v0").await;
        seconds(&world, 90).await;
        assert_eq!(world.updates(PROD), NOTHING);
        world.eb().set_health(GREEN, health);
        world.minutes(8 + GRACE).await;
        assert_eq!(mode(&world, PROD), expected);
        assert_eq!(reasons(&world).await.contains("wave-stopped"), health == Health::Red);
        world.assert_at_rest().await;
    }
}
