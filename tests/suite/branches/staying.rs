//! No swap moves users to a branch that nobody asked for.

use super::*;

/// A pair that a person has moved, by a swap of their own.
async fn moved_by_hand(keys: &str) -> World {
    let world = pair(keys).await;
    move_by_hand(&world, GREEN).await;
    let names = json!({ "SourceEnvironmentName": BLUE, "DestinationEnvironmentName": GREEN });
    world.eb().call("SwapEnvironmentCNAMEs", names).unwrap();
    world.minutes(20).await;
    world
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
