//! No swap moves users to a branch that nobody asked for.

use super::*;

const SECRET: &str = "arn:aws:secretsmanager:us-east-1:123456789012:secret:shop/db-a1B2c3";

/// A pair that a person has moved, by a swap of their own.
async fn moved_by_hand(keys: &str) -> World {
    let world = pair(keys).await;
    move_by_hand(&world, GREEN).await;
    swap_by_hand(&world).await;
    world
}

async fn swap_by_hand(world: &World) {
    let names = json!({ "SourceEnvironmentName": BLUE, "DestinationEnvironmentName": GREEN });
    world.eb().call("SwapEnvironmentCNAMEs", names).unwrap();
    world.minutes(30).await;
}

#[tokio::test(start_paused = true)]
async fn without_the_key_no_change_swaps_users_back_onto_the_old_branch() {
    for change in ["upload", "template", "restart shop-api", "deploy shop-api v1"] {
        for keys in ["follow: 'v[2-9]'", "follow: 'v[2-9]', platform: recommended"] {
            let world = moved_by_hand(keys).await;
            world.release("v1").await;
            match change {
                "upload" => world.upload("v2"),
                "template" => _ = world.template("web", &[("A", "1")]),
                command => _ = world.cli(command).await,
            }
            world.minutes(20).await;
            assert_eq!((swaps(&world), steps(&world, BLUE).len()), (0, 0), "{change}");
            assert_said(&world, "Change Refused", &format!("add `branch: {NEW}`"));

            ask(&world, &format!("{keys}, branch: {NEW}"));
            world.minutes(25).await;
            assert_eq!((swaps(&world), runs(&world, BLUE).1), (1, NEW.into()), "{change}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn nor_does_one_move_them_forward() {
    let world = pair("follow: '*'").await;
    move_by_hand(&world, GREEN).await;
    world.release("v1").await;
    world.assert_at_rest().await;
    assert_users(&world, "v0", OLD);
    assert!(only_message(&world, "Change Refused").contains(&format!("would move users to {NEW}")));
}

#[tokio::test(start_paused = true)]
async fn a_rollback_does_not_take_an_old_side_that_someone_has_moved_since() {
    let world = pair("follow: '*'").await;
    world.release("v1").await;
    world.minutes(10).await;
    move_by_hand(&world, BLUE).await;
    assert_eq!(world.cli("rollback shop-api").await.code, 1);
    assert_users(&world, "v1", OLD);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_undoes_a_move_by_hand() {
    let world = moved_by_hand("follow: '*'").await;
    order(&world, "rollback shop-api").await;
    assert_users(&world, "v0", OLD);
}

#[tokio::test(start_paused = true)]
async fn the_old_side_follows_though_the_key_has_gone() {
    let world = moved().await;
    ask(&world, "follow: '*'");
    world.upload("v2");
    world.minutes(25).await;
    assert_users(&world, "v2", NEW);
}

#[tokio::test(start_paused = true)]
async fn a_rotation_after_a_swap_back_by_hand_leaves_users_on_their_branch() {
    let keys = "restart_on_rotation: true";
    let make = |new: NewEnvironment| {
        new.option("aws:elasticbeanstalk:application:environmentsecrets", "DB", SECRET)
    };
    let world = pair_with(Switches::default(), make, &format!("follow: '*', {keys}")).await;
    move_with(&world, "v1", keys).await;
    swap_by_hand(&world).await;
    assert_users(&world, "v0", OLD);
    world.rotate(SECRET);
    world.minutes(40).await;
    assert_eq!(behind(&world, "shop-api"), ("v0".into(), OLD.into()));
}

#[tokio::test(start_paused = true)]
async fn a_restart_after_a_swap_back_by_hand_leaves_users_on_their_branch() {
    let world = pair("follow: '*'").await;
    move_with(&world, "v1", "").await;
    swap_by_hand(&world).await;
    assert_users(&world, "v0", OLD);
    world.cli("restart shop-api").await;
    assert_eq!(behind(&world, "shop-api"), ("v0".into(), OLD.into()));
}

#[tokio::test(start_paused = true)]
async fn a_live_side_that_someone_takes_off_the_named_branch_stays_until_retry() {
    let world = pair(&format!("follow: '*', branch: {OLD}")).await;

    move_by_hand(&world, BLUE).await;
    world.minutes(60).await;
    assert_said(&world, "Change Refused", "someone else has put users on another branch");
    assert!(world.writes().is_empty() && status(&world).await.contains("beanpole retry shop-api"));
    order(&world, "retry shop-api").await;
    world.minutes(20).await;
    assert_users(&world, "v0", OLD);
}
