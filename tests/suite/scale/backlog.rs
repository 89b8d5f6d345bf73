//! What one reconcile cannot reach is marked due. None of it is missed, and none of it delays a rollback.

use beanpole::sandbox::{Delivery, Ending, Health};

use super::*;

/// Leaves all to events and ticks.
fn drop_resyncs(world: &World) {
    world.deliveries(
        |_, payload| if payload["task"] == "resync" { Delivery::Drop } else { Delivery::Normal },
    );
}

fn all_have(world: &World, mode: &str) -> bool {
    world.eb().environments().iter().all(|env| env.variable("MODE") == Some(mode))
}

/// Twelve environments, whose calls are so slow that a tick can update only a few. Nothing is scheduled.
async fn slow_fleet() -> World {
    let world = fleet(1, 12, 1).await;
    world.pace(|pace| {
        (pace.latency, pace.configure) = (Duration::from_secs(1), Duration::from_secs(3600))
    });
    world.switch(|switches| switches.schedules = false);
    world
}

fn updated(calls: &[Call]) -> Vec<&str> {
    let updates = calls.iter().filter(|call| call.operation == "UpdateEnvironment");
    updates.filter_map(|call| call.param("EnvironmentName")).collect()
}

#[tokio::test(start_paused = true)]
async fn the_ticks_take_what_a_reconcile_has_not_reached() {
    let world = slow_fleet().await;
    save(&world, "app0", "second");
    let mut calls = task(&world, "tick").await;
    assert!((1..12).contains(&updated(&calls).len()), "{:?}", updated(&calls));
    for _ in 0..5 {
        calls.extend(task(&world, "tick").await);
    }
    let all = Vec::from_iter((0..12).map(|env| format!("app0-{env:04}")));
    assert_eq!(updated(&calls), all);
}

#[tokio::test(start_paused = true)]
async fn a_resync_during_a_wave_covers_every_environment_from_the_other_end() {
    let world = slow_fleet().await;
    save(&world, "app0", "second");
    let first = updated(&task(&world, "tick").await).len();
    let resync = task(&world, "resync").await;
    assert!(resync.iter().any(reads_every_record));
    let rest = Vec::from_iter((first..12).rev().map(|env| format!("app0-{env:04}")));
    assert_eq!(updated(&resync), rest);
}

#[tokio::test(start_paused = true)]
async fn a_crash_while_the_rest_is_being_marked_misses_none() {
    let world = slow_fleet().await;
    save(&world, "app0", "second");
    world.fault_once(Fault::CrashBefore, |call| {
        !call.is_read() && call.params.to_string().contains("app0-0009")
    });
    assert!(world.invoke(Function::Reconcile, json!({ "task": "tick" })).await.is_err());
    let mut calls = world.calls();
    for _ in 0..6 {
        calls.extend(task(&world, "tick").await);
    }
    assert_eq!(updated(&calls).len(), 12);
}

#[tokio::test(start_paused = true)]
async fn a_second_edit_during_a_wave_misses_none() {
    let world = fleet(1, 30, 1).await;
    world.pace(|pace| pace.latency = Duration::from_millis(500));
    for mode in ["second", "third"] {
        save(&world, "app0", mode);
        world.elapse(Duration::from_secs(100)).await;
    }
    drop_resyncs(&world);
    world.minutes(15).await;
    assert!(all_have(&world, "third"));
}

#[tokio::test(start_paused = true)]
async fn a_watch_in_a_wide_wave_lasts_from_the_first_look() {
    let world = fleet(1, 25, 1).await;
    world.switch(|switches| switches.schedules = false);
    world.deliveries(|_, _| Delivery::Drop);
    save(&world, "app0", "second");
    task(&world, "tick").await;
    world.minutes(10).await;
    task(&world, "tick").await;
    assert_eq!(world.said("Rollout Succeeded").len(), 25, "only those of the first binding");
    world.minutes(2).await;
    task(&world, "tick").await;
    assert_eq!(world.said("Rollout Succeeded").len(), 50);
}

/// The seconds from when the first environment of a throttled wave turns Red, with no event, until
/// its rollback is sent.
pub async fn rollback_in_a_wave(envs: usize) -> u64 {
    let world = fleet(1, envs, 1).await;
    edit_manifest(&world, |it| {
        it["environments"]["app0-0000"]["health"] = json!({ "grace": "0s" })
    });
    world.settle().await;
    world.switch(|switches| switches.rate_limit = Some(RateLimit::REPORTED));
    world.pace(|pace| pace.configure = Duration::from_secs(20));
    world.deliveries(|_, payload| match payload["detail-type"].as_str() {
        Some("Health status change") => Delivery::Drop,
        _ => Delivery::Normal,
    });
    world.eb().on_next("app0-0000", Ending::Turns(Health::Red, Duration::from_secs(10)));
    save(&world, "app0", "second");
    let (mut red, limit) = (None, world.now() + Duration::from_secs(600));
    while world.updates("app0-0000").len() < 2 {
        assert!(world.now() < limit, "it was never rolled back");
        world.elapse(Duration::from_secs(1)).await;
        if world.env("app0-0000").health == Health::Red {
            red.get_or_insert(world.now());
        }
    }
    assert!(world.writes().len() < envs, "the wave was still being sent");
    world.now().duration_since(red.unwrap()).unwrap().as_secs()
}

#[tokio::test(start_paused = true)]
async fn a_rollback_in_a_throttled_wave_waits_no_longer_than_a_tick() {
    let seconds = rollback_in_a_wave(60).await;
    assert!(seconds <= 60, "{seconds}");
}

#[tokio::test(start_paused = true)]
async fn a_rollback_for_an_alarm_does_not_wait_for_the_backlog_that_it_comes_after() {
    let world = fleet(1, 16, 1).await;
    world.set_alarm("errors", false);
    let own = |value| world.put_object("app0/templates/own.cfg.yml", template(&[("OWN", value)]));
    own("1");
    let health = json!({ "alarms": "errors", "watch": "10m" });
    let entry = json!({ "template": "own", "after": "app0-0015", "health": health });
    edit_manifest(&world, |manifest| manifest["environments"]["app0-0001"] = entry);
    world.minutes(13).await;
    own("2");
    world.minutes(3).await;
    drop_resyncs(&world);
    world.clear_calls();
    world.pace(|pace| pace.latency = Duration::from_secs(1));
    save(&world, "app0", "second");
    world.elapse(Duration::from_secs(70)).await;
    world.set_alarm("errors", true);
    world.elapse(Duration::from_secs(80)).await;
    assert_eq!(world.updates("app0-0001"), ["settings"]);
    assert!(world.writes().len() < 16, "the wave is still being sent");
}

#[tokio::test(start_paused = true)]
async fn alarms_that_never_answer_do_not_starve_the_backlog() {
    let world = fleet(1, 8, 1).await;
    edit_manifest(&world, |manifest| {
        for env in 0..4 {
            let alarm = format!("alarm-{env}");
            world.set_alarm(&alarm, false);
            manifest["environments"][format!("app0-{env:04}")]["health"] =
                json!({ "alarms": alarm });
        }
    });
    world.minutes(2).await;
    drop_resyncs(&world);
    let hang = Fault::DelayBefore(Duration::from_secs(3600));
    world.faults(move |call| (call.operation == "DescribeAlarms").then_some(hang));
    save(&world, "app0", "second");
    world.elapse(Duration::from_secs(10 * 60)).await;
    assert!(all_have(&world, "second"));
}

#[tokio::test(start_paused = true)]
async fn one_that_cannot_be_marked_is_not_missed_after_a_crash() {
    let world = slow_fleet().await;
    save(&world, "app0", "second");
    world.faults(|call| {
        let writes = |text| !call.is_read() && call.params.to_string().contains(text);
        let error = writes("app0-0009").then_some(Fault::ServerError);
        error.or(writes("\"APP#").then_some(Fault::CrashAfter))
    });
    assert!(world.invoke(Function::Reconcile, json!({ "task": "tick" })).await.is_err());
    world.stop_faults();
    let mut calls = world.calls();
    for _ in 0..8 {
        calls.extend(task(&world, "tick").await);
    }
    assert_eq!(updated(&calls).len(), 12);
}
