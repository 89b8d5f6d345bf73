//! The swap itself, and the swap back.

use beanpole::sandbox::Fault;

use super::{faults::FAULTS, pairs::go_live, *};

async fn sicken_once_live(world: &World) {
    until(world, || live(world).starts_with("green")).await;
    world.eb().set_health(GREEN, Health::Red);
}

#[tokio::test(start_paused = true)]
async fn whatever_befalls_the_call_a_swap_happens_once() {
    for fault in FAULTS {
        for setup in readings() {
            let world = pair_in(setup, "follow: '*'").await;
            world.fault_once(fault, is_swap);
            world.upload("v1");
            world.minutes(18).await;
            assert_eq!((live(&world), taken(&world, is_swap)), ("green v1".into(), 1), "{fault:?}");
            let story = story(&world, PAIR);
            assert_eq!(
                story,
                ["Rollout Started swap v1", "Rollout Succeeded swap v1"],
                "{fault:?}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn whatever_befalls_the_call_a_swap_back_happens_once() {
    for fault in FAULTS {
        let world = pair("follow: '*'").await;
        world.upload("v1");
        sicken_once_live(&world).await;
        world.fault_once(fault, is_swap);
        world.minutes(13 + GRACE).await;
        assert_eq!((live(&world), taken(&world, is_swap)), ("blue v0".into(), 2), "{fault:?}");
        let ends =
            ["Rollout Failed swap v1", "Rollback Started swap v0", "Rollback Succeeded swap v0"];
        assert_eq!(story(&world, PAIR)[1..], ends, "{fault:?}");
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_swap_whose_reply_was_lost_is_not_sent_again() {
    let world = pair("follow: '*'").await;
    world.pace(|pace| pace.swap = Duration::from_secs(360));
    world.fault_once(Fault::LostReply, is_swap);
    world.upload("v1");
    world.minutes(20).await;
    assert_eq!((live(&world), taken(&world, is_swap)), ("green v1".into(), 1));
    assert!(world.notifications().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_swap_that_was_undone_before_anyone_looked_is_not_sent_again() {
    let world = pair("follow: '*'").await;
    world.fault_once(Fault::LostReply, is_swap);
    world.upload("v1");
    until(&world, || live(&world) == "green v1").await;
    swap_by_hand(&world);
    world.minutes(12).await;
    world.assert_at_rest().await;
    assert_eq!((live(&world), taken(&world, is_swap)), ("blue v0".into(), 1));
}

#[tokio::test(start_paused = true)]
async fn a_refused_swap_waits_for_retry_or_a_new_request() {
    for retry in [true, false] {
        let world = pair("follow: '*'").await;
        world.fault_once(Fault::Denied, is_swap);
        go_live(&world, "v1").await;
        assert_eq!(story(&world, PAIR), ["Rollout Failed swap v1"]);
        world.assert_at_rest().await;
        match retry {
            true => order(&world, "retry shop-api").await,
            false => world.upload("v2"),
        }
        world.minutes(6).await;
        assert_eq!(live(&world), if retry { "green v1" } else { "green v2" });
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_late_in_a_long_watch_is_still_swapped_back() {
    let world = pair("follow: '*', health: {watch: 2h}").await;
    world.release("v1").await;
    world.skip(Duration::from_secs(2 * 3600));
    world.minutes(3).await;
    assert_eq!(live(&world), "green v1");
    world.skip(Duration::from_secs(90 * 60));
    world.eb().set_health(GREEN, Health::Red);
    world.minutes(2 + GRACE).await;
    assert_eq!(live(&world), "blue v0");
}

#[tokio::test(start_paused = true)]
async fn there_is_no_swap_back_to_a_side_that_is_sick_or_was_changed() {
    for changed in [true, false] {
        let world = pair("follow: '*', health: {watch: 5m}").await;
        world.eb().add_version("shop", "theirs");
        world.upload("v1");
        until(&world, || live(&world) == "green v1").await;
        world.minutes(1).await;
        match changed {
            true => _ = world.eb().deploy(BLUE, "theirs").unwrap(),
            false => world.eb().set_health(BLUE, Health::Red),
        }
        world.minutes(2).await;
        world.eb().set_health(GREEN, Health::Red);
        world.minutes(2 + GRACE).await;
        assert!(only_message(&world, "Rollback Failed").contains("no swap back"));
        assert_eq!(live(&world), "green v1");
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn without_rollback_a_sick_side_stays_live() {
    let world = pair("follow: '*', rollback: false").await;
    world.upload("v1");
    sicken_once_live(&world).await;
    world.minutes(2 + GRACE).await;
    assert_eq!(story(&world, PAIR)[1..], ["Rollout Failed swap v1"]);
    world.assert_at_rest().await;
    go_live(&world, "v2").await;
    assert_eq!(live(&world), "blue v2");
}

#[tokio::test(start_paused = true)]
async fn settings_that_sicken_the_live_side_are_swapped_back_and_named() {
    let world = pair("template: web").await;
    set_mode(&world, "b");
    sicken_once_live(&world).await;
    world.minutes(5 + GRACE).await;
    assert_eq!(live(&world), "blue v0");
    assert!(only_message(&world, "Rollout Failed").contains("The template before this change was"));
    assert!(world.said("Rollout Failed")[0]["options"].to_string().contains("MODE"));
    world.assert_at_rest().await;
    set_mode(&world, "c");
    world.minutes(9).await;
    assert_eq!((live(&world), mode(&world, GREEN)), ("green v0".into(), "c".into()));
}

#[tokio::test(start_paused = true)]
async fn retry_after_a_swap_back_deploys_afresh() {
    let world = pair("follow: '*'").await;
    world.upload("v1");
    sicken_once_live(&world).await;
    world.minutes(5 + GRACE).await;
    order(&world, "rollback shop-api --no-wait").await;
    assert_ne!(world.cli("rollback shop-api --no-wait").await.code, 0, "v1 is no way back");
    order(&world, "resume shop-api").await;
    order(&world, "retry shop-api").await;
    world.minutes(9 + DRAIN).await;
    assert_eq!(world.updates(GREEN), ["v1", "v1"]);
    assert_eq!((live(&world), world.updates(BLUE).len()), ("green v1".into(), 0));
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_refused_swap_repeats_no_value() {
    let world = pair("template: web, follow: '*'").await;
    set_mode(&world, "hunter2");
    let refusal = beanpole::sandbox::Fault::Error(400, "InvalidParameterValue", "Not with hunter2");
    world.faults(move |call| is_swap(call).then_some(refusal));
    world.minutes(10).await;
    assert_said(&world, "Rollout Failed", "refused the swap: Not with ***");
}
