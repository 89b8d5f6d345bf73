//! Where a rollback by hand leads, and what stays out after it.

use super::*;

const FOLLOWS: &str = "template: web, follow: 'v*'";

#[tokio::test(start_paused = true)]
async fn a_rollback_that_fails_returns_to_what_ran_and_not_to_a_mix() {
    let shop = Shop::new(Shape::Lone, &[(PROD, FOLLOWS)]).await;
    shop.ship("v1").await;
    shop.roll_out_mode("b").await;
    shop.ship("v2").await;
    shop.eb().on_label("v1", SICKENS);
    assert_eq!(shop.cli("rollback shop-prod --to 2").await.code, 1);
    shop.minutes(30).await;
    let runs = shop.runs(PROD);
    assert_eq!(runs, "v2 b");
}

#[tokio::test(start_paused = true)]
async fn settings_that_are_rolled_back_on_their_way_stay_out() {
    let shop = Shop::new(Shape::Lone, &[(PROD, FOLLOWS)]).await;
    shop.ship("v1").await;
    shop.set_mode("b");
    shop.advance(Duration::from_secs(10)).await;
    shop.order("rollback shop-prod --to 2").await;
    shop.order("resume shop-prod").await;
    shop.minutes(30).await;
    assert_eq!(shop.runs(PROD), "v1 a");
}

#[tokio::test(start_paused = true)]
async fn settings_that_are_rolled_back_in_the_watch_of_their_swap_stay_out() {
    let shop = Shop::new(Shape::Pair, &[(PROD, FOLLOWS)]).await;
    shop.ship("v1").await;
    shop.set_mode("b");
    shop.until(|| shop.swaps() == 2).await;
    shop.advance(Duration::from_secs(30)).await;
    shop.order("rollback shop-prod --to 2").await;
    shop.order("resume shop-prod").await;
    shop.minutes(40).await;
    assert_eq!(shop.runs(PROD), "v1 a");
}

#[tokio::test(start_paused = true)]
async fn a_second_rollback_of_settings_on_a_pair_skips_none() {
    let shop = Shop::new(Shape::Pair, &[(PROD, FOLLOWS)]).await;
    shop.roll_out_mode("b").await;
    shop.roll_out_mode("c").await;
    shop.roll_out_mode("d").await;
    shop.order("rollback shop-prod --settings").await;
    assert_eq!(shop.runs(PROD), "v0 c");
    shop.order("rollback shop-prod --settings").await;
    assert_eq!(shop.runs(PROD), "v0 b");
}

#[tokio::test(start_paused = true)]
async fn a_rollback_after_one_to_a_release_goes_further_back() {
    for shape in SHAPES {
        let shop = Shop::new(shape, &[(PROD, FOLLOWS)]).await;
        shop.ship("v1").await;
        shop.ship("v2").await;
        shop.ship("v3").await;
        shop.order("rollback shop-prod --to 2").await;
        shop.order("rollback shop-prod").await;
        assert_eq!(shop.runs(PROD), "v0 a", "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_of_settings_after_one_to_a_release_does_not_bring_back_what_that_left() {
    let shop = Shop::new(Shape::Lone, &[(PROD, FOLLOWS)]).await;
    shop.roll_out_mode("b").await;
    shop.roll_out_mode("c").await;
    shop.roll_out_mode("d").await;
    shop.order("rollback shop-prod --to 2").await;
    shop.cli("rollback shop-prod --settings").await;
    assert_eq!(shop.runs(PROD), "v0 a");
}

#[tokio::test(start_paused = true)]
async fn a_platform_that_was_rolled_back_by_hand_is_not_said_to_have_failed() {
    let shop = Shop::new(Shape::Lone, &[(PROD, "template: web, platform: recommended")]).await;
    shop.eb().release_platform("4.7.1");
    shop.skip(Duration::from_secs(48 * 3600));
    shop.minutes(40).await;
    shop.order("rollback shop-prod --to 1").await;
    let said = shop.order("resume shop-prod").await;
    assert!(!said.contains("failed"), "{said}");
}

#[tokio::test(start_paused = true)]
async fn a_later_edit_does_not_wait_for_a_pin_that_was_rolled_back() {
    let shop = Shop::new(Shape::Lone, &[(PROD, "template: web, version: v0")]).await;
    shop.ship("v1").await;
    let pinned = [(PROD, "template: web, version: v1")];
    shop.apply(&pinned, &[("MODE", "b")], "--wait").await;
    shop.order("rollback shop-prod").await;
    shop.order("resume shop-prod").await;
    let run = shop.apply(&pinned, &[("MODE", "c")], "--wait").await;
    assert_eq!(shop.runs(PROD), "v0 c", "{run:?}");
}

#[tokio::test(start_paused = true)]
async fn an_apply_of_settings_that_stay_out_does_not_say_that_nothing_is_pending() {
    let shop = Shop::new(Shape::Lone, &[(PROD, FOLLOWS)]).await;
    shop.roll_out_mode("b").await;
    shop.order("rollback shop-prod --settings").await;
    shop.order("resume shop-prod").await;
    let run = shop.apply(&[(PROD, FOLLOWS)], &[("MODE", "b")], "--wait").await;
    assert_eq!(shop.runs(PROD), "v0 a");
    assert_eq!(run.code, 3, "{run:?}");
}

#[tokio::test(start_paused = true)]
async fn a_pair_whose_sides_are_alike_has_nothing_to_swap_back_to() {
    let shop = Shop::new(Shape::Pair, &[(PROD, FOLLOWS)]).await;
    for command in ["rollback shop-prod", "rollback shop-prod --settings"] {
        assert_eq!((shop.cli(command).await.code, shop.swaps()), (1, 0), "{command}");
    }
}
