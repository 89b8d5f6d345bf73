//! Rollbacks and hotfixes around a move.

use super::*;

#[tokio::test(start_paused = true)]
async fn each_kind_of_rollback_takes_users_back_by_a_swap_and_the_move_stays_out() {
    for command in ["rollback shop-api", "rollback shop-api --to 1", "reject shop v1 --yes"] {
        let world = moved().await;
        order(&world, command).await;
        world.minutes(15).await;
        assert_users(&world, "v0", OLD);
        assert_eq!(steps(&world, BLUE), NOTHING, "{command}");
        assert!(story(&world).iter().any(|it| it.contains(&format!("Users move to {OLD}"))));

        world.cli("resume shop-api").await;
        world.release("v2").await;
        world.assert_at_rest().await;
        assert_users(&world, "v0", OLD);
        assert_said(&world, "Change Refused", "it was rolled back");
        order(&world, "retry shop-api").await;
        world.minutes(25).await;
        assert_users(&world, "v2", NEW);
    }
}

#[tokio::test(start_paused = true)]
async fn a_move_with_no_other_change_can_be_rolled_back() {
    let world = pair("").await;
    ask_to_move(&world, "");
    world.minutes(20).await;
    let run = order(&world, "rollback shop-api").await;
    assert!(
        format!("{}{}", run.out, run.err).contains(&format!("Users go back to {OLD}")),
        "{run:?}"
    );
    assert_users(&world, "v0", OLD);
}

#[tokio::test(start_paused = true)]
async fn once_both_sides_have_moved_only_a_whole_release_goes_back_in_place() {
    let world = moved().await;
    world.upload("v2");
    world.minutes(25).await;
    order(&world, "rollback shop-api").await;
    assert_users(&world, "v1", NEW);
    let further = world.cli("rollback shop-api").await;
    assert!(further.err.contains("`--to 1` brings its branch back too"), "{further:?}");
    assert_users(&world, "v1", NEW);
    order(&world, "rollback shop-api --to 1").await;
    assert_users(&world, "v0", OLD);
}

#[tokio::test(start_paused = true)]
async fn a_deploy_keeps_users_on_their_branch() {
    let world = moved().await;
    order(&world, "freeze shop-api").await;
    world.release("v2").await;
    order(&world, "deploy shop-api v2").await;
    assert_users(&world, "v2", NEW);

    let world = pair("follow: 'v*'").await;
    world.eb().on_branch(NEW, None, SICKENS);
    ask(&world, &format!("follow: 'v*', branch: {NEW}"));
    world.minutes(20).await;
    world.release("fix").await;
    order(&world, "deploy shop-api fix").await;
    assert_users(&world, "fix", OLD);
    order(&world, "resume shop-api").await;
    world.minutes(20).await;
    assert_eq!(runs(&world, BLUE).1, OLD, "what failed is not sent again unasked");
}

#[tokio::test(start_paused = true)]
async fn a_rollback_that_beanstalk_will_not_move_for_says_what_to_do() {
    let make = |new: NewEnvironment| {
        new.solution_stack("64bit Amazon Linux 2023 v4.7.0 running Python 3.9")
    };
    let world = pair_with(Switches::default(), make, "follow: '*', create: true").await;
    world.release("v1").await;
    world.minutes(10).await;
    world.eb().on_branch(NEW, None, SICKENS);
    ask_to_move(&world, "create: true");
    world.minutes(20).await;
    let stays = order(&world, "rollback shop-api").await;
    assert!(stays.err.contains(&format!("already gone back from {NEW}")), "{stays:?}");
    let run = world.cli("rollback shop-api").await;
    assert!(
        run.code == 1 && format!("{}{}", run.out, run.err).contains("end the idle side"),
        "{run:?}"
    );
    terminate(&world, BLUE);
    world.minutes(30).await;
    assert_users(&world, "v0", "Python 3.9 running on 64bit Amazon Linux 2023");
}

#[tokio::test(start_paused = true)]
async fn a_restart_goes_on_while_the_move_waits() {
    let world = pair("follow: '*'").await;
    ask(&world, "follow: '*', branch: Nothing, description: waits");
    world.minutes(1).await;
    world.release("v1").await;
    order(&world, "restart shop-api --no-wait").await;
    world.minutes(15).await;
    assert_eq!((swaps(&world), steps(&world, GREEN).len()), (1, 0));
    ask_to_move(&world, "description: waits");
    world.minutes(25).await;
    assert_users(&world, "v1", NEW);
    assert_eq!(world.env(BLUE).description.as_deref(), Some("waits"));
}

#[tokio::test(start_paused = true)]
async fn that_restart_keeps_users_on_the_platform_version_that_they_have() {
    let world = pair("platform: recommended").await;
    world.eb().release_platform("4.7.1");
    world.eb().update_platform(BLUE, "4.7.1").unwrap();
    ask(&world, "platform: recommended, branch: Nothing");
    world.minutes(20).await;
    order(&world, "restart shop-api --no-wait").await;
    world.minutes(25).await;
    assert_eq!((swaps(&world), world.env(GREEN).platform_version()), (1, Some("4.7.1")));
}

#[tokio::test(start_paused = true)]
async fn a_rollback_does_not_swap_users_onto_the_branch_that_has_just_failed_under_them() {
    let world = pair("follow: '*'").await;
    world.eb().on_branch(NEW, None, SICKENS_LIVE);
    ask_to_move(&world, "");
    world.minutes(20).await;
    assert_eq!(swaps(&world), 2, "there and back");
    let run = world.cli("rollback shop-api").await;
    assert_eq!(swaps(&world), 2, "{}", run.err);
}

#[tokio::test(start_paused = true)]
async fn a_later_rollback_does_not_redo_a_move_that_was_rolled_back() {
    let world = pair("follow: '*'").await;
    world.upload("v1");
    world.minutes(20).await;
    ask_to_move(&world, "");
    world.minutes(20).await;
    order(&world, "rollback shop-api").await;
    order(&world, "resume shop-api").await;
    world.minutes(10).await;
    world.cli("rollback shop-api").await;
    assert_eq!(behind(&world, "shop-api").1, OLD);
}

#[tokio::test(start_paused = true)]
async fn rejecting_the_bundle_of_a_move_does_not_send_users_the_old_one_on_the_new_branch() {
    let world = pair("version: v0").await;
    world.release("v1").await;
    ask(&world, &format!("version: v1, branch: {NEW}"));
    until_sent(&world, GREEN).await;
    order(&world, "reject shop v1 --yes").await;
    world.minutes(30).await;
    assert_eq!(behind(&world, "shop-api"), ("v0".into(), OLD.into()));
}

#[tokio::test(start_paused = true)]
async fn a_live_side_is_launched_again_on_the_branch_that_a_rollback_holds() {
    let world = pair("follow: '*', create: true").await;
    move_with(&world, "v1", "create: true").await;
    order(&world, "rollback shop-api").await;
    world.minutes(10).await;
    terminate(&world, BLUE);
    world.minutes(10).await;
    order(&world, "retry shop-api").await;
    world.minutes(30).await;
    assert_eq!(behind(&world, "shop-api"), ("v0".into(), OLD.into()));
}

#[tokio::test(start_paused = true)]
async fn status_does_not_say_that_resume_lets_a_rolled_back_move_go_on() {
    let world = moved().await;
    order(&world, "rollback shop-api").await;
    let shown = status(&world).await;
    assert!(!shown.contains(&format!("lets {NEW} go on")), "{shown}");
}

#[tokio::test(start_paused = true)]
async fn a_rollback_of_settings_that_swaps_back_says_that_it_changes_the_branch() {
    let world = pair("follow: '*'").await;
    order(&world, "freeze shop-api").await;
    world.template("web", &[("A", "1")]);
    ask_to_move(&world, "");
    world.minutes(2).await;
    order(&world, "resume shop-api").await;
    world.minutes(25).await;
    let run = order(&world, "rollback shop-api --settings").await;
    assert!(run.err.contains("Users go back to"), "{run:?}");
    assert_users(&world, "v0", OLD);
}
