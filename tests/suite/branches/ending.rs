//! A move that Beanstalk refuses, and the launch of a side that was ended.

use super::*;

#[tokio::test(start_paused = true)]
async fn a_refusal_is_told_once_and_the_ended_side_is_launched_on_the_new_branch() {
    let world =
        pair_with(refusing(RefusedMoves::All), |new| new, "follow: '*', create: true").await;
    move_with(&world, "v1", "create: true").await;
    world.release("v2").await;
    world.assert_at_rest().await;
    let told = pages(&world);
    assert!(
        told.len() == 1 && told[0].contains("end the idle side, and `create: true` launches it"),
        "{told:?}"
    );
    assert_eq!((steps(&world, GREEN).len(), world.updates(GREEN).len()), (0, 2));
    assert_eq!(
        world.cli("plan shop").await.code,
        0,
        "an `apply` of the remedy must not be refused"
    );

    terminate(&world, GREEN);
    world.minutes(30).await;
    assert_users(&world, "v2", NEW);

    world.release("v3").await;
    assert_eq!(pages(&world).len(), 2, "the old side cannot follow either: {:#?}", story(&world));
    assert_users(&world, "v2", NEW);
    terminate(&world, BLUE);
    world.minutes(30).await;
    assert_users(&world, "v3", NEW);
    assert!(world.writes().iter().all(|call| call.operation != "TerminateEnvironment"));
    assert_eq!(world.cli("status").await.code, 0);
}

#[tokio::test(start_paused = true)]
async fn an_old_side_that_is_ended_is_not_launched_until_a_change_needs_it() {
    let world = pair("follow: '*', create: true").await;
    move_with(&world, "v1", "create: true").await;
    terminate(&world, BLUE);
    world.minutes(40).await;
    assert!(world.writes().iter().all(|call| call.operation != "CreateEnvironment"));
    world.upload("v2");
    world.minutes(30).await;
    assert_users(&world, "v2", NEW);
}

#[tokio::test(start_paused = true)]
async fn a_launch_that_ends_by_itself_is_not_repeated() {
    let world = pair_with(refusing(RefusedMoves::All), |new| new, "create: true").await;
    ask_to_move(&world, "create: true");
    world.minutes(5).await;
    terminate(&world, GREEN);
    while world.writes().iter().all(|call| call.operation != "CreateEnvironment") {
        world.advance(Duration::from_secs(5)).await;
    }
    terminate(&world, GREEN);
    world.minutes(60).await;
    assert_eq!(
        world.writes().iter().filter(|call| call.operation == "CreateEnvironment").count(),
        1
    );
}

#[tokio::test(start_paused = true)]
async fn no_check_is_asked_of_what_a_refused_move_has_left_on_the_idle_side() {
    let world = pair_with(refusing(RefusedMoves::All), |new| new, "checks: [smoke]").await;
    ask_to_move(&world, "checks: [smoke], description: edited");
    world.minutes(30).await;
    assert_eq!(steps(&world, GREEN), ["settings"]);
    assert_eq!(messages(&world, "Check Requested"), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn nor_is_a_check_asked_if_the_move_paused_before_it_was_refused() {
    let world = pair_with(refusing(RefusedMoves::All), |new| new, "checks: [smoke]").await;
    order(&world, "freeze shop-api").await;
    world.template("web", &[("GREETING", "hello")]);
    ask_to_move(&world, "checks: [smoke]");
    world.minutes(2).await;
    order(&world, "resume shop-api").await;
    until_sent(&world, GREEN).await;
    order(&world, "freeze shop-api").await;
    world.minutes(10).await;
    order(&world, "resume shop-api").await;
    world.minutes(20).await;
    assert_said(&world, "Change Refused", "end the idle side");
    assert_eq!(messages(&world, "Check Requested"), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_stands_though_that_side_is_live_for_a_while() {
    let world = pair_with(refusing(RefusedMoves::All), |new| new, "").await;
    ask_to_move(&world, "");
    for _ in 0..2 {
        world.minutes(15).await;
        order(&world, "restart shop-api --no-wait").await;
    }
    world.minutes(30).await;
    assert_eq!((swaps(&world), world.updates(GREEN).len()), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn ending_the_side_launches_it_when_neither_order_could_work_as_the_page_says() {
    let world = pair("follow: '*', create: true").await;
    world.eb().on_branch(NEW, Some("v0"), Ending::Fails);
    world.eb().on_branch(OLD, Some("v1"), Ending::Fails);
    move_with(&world, "v1", "create: true").await;
    assert_said(&world, "Rollout Failed", "end the idle side, and `create: true` launches it");
    terminate(&world, GREEN);
    world.minutes(40).await;
    assert_eq!(behind(&world, "shop-api"), ("v1".into(), NEW.into()), "{:#?}", pages(&world));
}

#[tokio::test(start_paused = true)]
async fn an_idle_side_that_is_ended_during_its_move_is_launched() {
    let world = pair("follow: '*', create: true").await;
    ask_to_move(&world, "create: true");
    world.minutes(3).await;
    terminate(&world, GREEN);
    world.minutes(60).await;
    assert_users(&world, "v0", NEW);
}

#[tokio::test(start_paused = true)]
async fn no_alert_to_end_the_idle_side_stands_on_a_side_that_has_gone_live() {
    let world = pair_with(refusing(RefusedMoves::All), |new| new, "follow: '*'").await;
    ask_to_move(&world, "");
    world.minutes(5).await;
    order(&world, "restart shop-api").await;
    world.minutes(40).await;
    assert_eq!(world.env(GREEN).cname_prefix(), Some("shop-api"));
    let on_green = |kind| world.said(kind).iter().filter(|it| it["environment"] == GREEN).count();
    assert_eq!(on_green("Alert Cleared"), on_green("Change Refused"), "{:#?}", pages(&world));
}
