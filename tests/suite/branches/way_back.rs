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
