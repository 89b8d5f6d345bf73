//! A command changes only what it names, and says what is true.

use super::*;

const FOLLOWS: &str = "template: web, follow: '*'";

#[tokio::test(start_paused = true)]
async fn a_rollback_after_an_automatic_one_holds_where_that_led() {
    for (shape, ending) in [
        (Shape::Lone, SICKENS),
        (Shape::Lone, Ending::Fails),
        (Shape::Pair, SICKENS),
        (Shape::Pair, FAILS_UNDER_TRAFFIC),
    ] {
        let shop = Shop::new(shape, &[(PROD, FOLLOWS)]).await;
        shop.ship("v1").await;
        shop.ship("v2").await;
        shop.eb().on_label("v3", ending);
        shop.ship("v3").await;
        shop.minutes(10).await;
        let said = shop.order("rollback shop-prod").await;
        assert!(said.contains("already"), "{said}");
        assert_eq!(shop.runs(PROD), "v2 a", "{shape:?} {ending:?}");
        shop.order("rollback shop-prod").await;
        assert_eq!(shop.runs(PROD), "v1 a", "{shape:?} {ending:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn so_does_a_rollback_of_settings() {
    for (shape, ending) in
        [(Shape::Lone, SICKENS), (Shape::Lone, Ending::Fails), (Shape::Pair, FAILS_UNDER_TRAFFIC)]
    {
        let shop = Shop::new(shape, &[(PROD, FOLLOWS)]).await;
        shop.set_mode("b");
        shop.minutes(15).await;
        shop.set_bad_mode(ending);
        shop.minutes(25).await;
        let said = shop.order("rollback shop-prod --settings").await;
        assert!(said.contains("already"), "{said}");
        shop.minutes(10).await;
        assert_eq!(shop.runs(PROD), "v0 b", "{shape:?} {ending:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn what_was_rolled_back_by_hand_stays_out_until_someone_asks_for_it() {
    for shape in SHAPES {
        let shop = Shop::new(shape, &[(PROD, FOLLOWS)]).await;
        shop.ship("v1").await;
        shop.ship("v2").await;
        shop.order("rollback shop-prod").await;
        assert_eq!(shop.said("Rollback Succeeded").last().unwrap()["label"], "v1");
        let said = shop.order("resume shop-prod").await;
        assert!(said.contains("v2") && said.contains("beanpole retry"), "{said}");
        shop.minutes(20).await;
        assert_eq!(shop.runs(PROD), "v1 a", "{shape:?}");
        shop.order("retry shop-prod").await;
        shop.minutes(20).await;
        assert_eq!(shop.runs(PROD), "v2 a", "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn resume_says_what_goes_now() {
    let shop = Shop::new(Shape::Lone, &[(PROD, FOLLOWS)]).await;
    shop.order("deploy shop-prod v0").await;
    shop.ship("v1").await;
    let said = shop.order("resume shop-prod").await;
    assert!(said.contains("deploy v1") || said.contains("the deploy of v1"), "{said}");
}

#[tokio::test(start_paused = true)]
async fn an_old_hold_does_not_undo_what_was_deployed_while_nothing_was_managed() {
    for shape in SHAPES {
        let shop = Shop::new(shape, &[(PROD, "follow: '*'")]).await;
        shop.ship("v1").await;
        shop.order("deploy shop-prod v1").await;
        shop.delete_object("shop/beanpole.yml");
        shop.minutes(20).await;
        shop.eb().add_version("shop", "v9");
        shop.eb().deploy(&shop.serving(PROD), "v9").unwrap();
        shop.minutes(20).await;
        shop.clear_calls();
        shop.entries(&[(PROD, "version: v9")]);
        shop.minutes(20).await;
        assert_eq!((shop.runs(PROD), shop.writes().len()), ("v9 a".into(), 0), "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn ending_one_stop_does_not_end_another() {
    for (name, first, others) in [
        (PROD, "freeze NAME --until 7d", &["suspend NAME", "resume NAME"][..]),
        (PROD, "freeze NAME --until 7d", &["freeze NAME --until 1h"]),
        ("shop", "freeze NAME --until 7d", &["suspend NAME", "resume NAME"]),
        ("shop", "freeze NAME", &["freeze NAME --until 1h"]),
        (PROD, "suspend NAME", &["deploy NAME v0", "resume NAME"]),
        (PROD, "deploy NAME v0", &["suspend NAME", "resume NAME"]),
    ] {
        let shop = Shop::new(Shape::Lone, &[(PROD, FOLLOWS)]).await;
        let mut said = String::new();
        for command in [&first].into_iter().chain(others) {
            said = shop.order(&command.replace("NAME", name)).await;
        }
        assert!(said.contains("stays"), "{first}, {others:?}: {said}");
        shop.upload("v1");
        shop.minutes(70).await;
        assert_eq!(shop.runs(PROD), "v0 a", "{first}, {others:?}");
        shop.order(&format!("resume {name}")).await;
        shop.minutes(5).await;
        assert_eq!(shop.runs(PROD), "v1 a", "{first}, {others:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_pin_cannot_be_approved_before_its_upload() {
    let shop = Shop::new(Shape::Lone, &[(PROD, "approval: always")]).await;
    shop.entries(&[(PROD, "approval: always, version: v1")]);
    shop.minutes(2).await;
    assert_eq!(shop.cli("approve shop-prod").await.code, 1);
    shop.ship("v1").await;
    assert_eq!(shop.runs(PROD), "v0 a");
    shop.order("approve shop-prod").await;
    shop.minutes(5).await;
    assert_eq!(shop.runs(PROD), "v1 a");
}

#[tokio::test(start_paused = true)]
async fn an_approval_during_a_soak_counts_for_what_was_shown_or_is_refused() {
    let prod = "template: web, promote: shop-staging, soak: 30m, approval: always";
    let shop = Shop::new(Shape::Lone, &[(STAGING, FOLLOWS), (PROD, prod)]).await;
    shop.minutes(30).await;
    shop.ship("v1").await;
    assert_eq!(shop.cli("approve shop-prod").await.code, 1, "only a soak is under way");
    shop.set_mode("b");
    shop.minutes(5).await;
    shop.order("approve shop-prod").await;
    shop.minutes(60).await;
    assert_eq!(shop.runs(PROD), "v0 b", "the settings were shown, and v1 was not");
    shop.order("approve shop-prod").await;
    shop.minutes(5).await;
    assert_eq!(shop.runs(PROD), "v1 b");
}

#[tokio::test(start_paused = true)]
async fn an_apply_that_a_stop_keeps_back_exits_with_3() {
    for (shape, stop, keys, mode) in [
        (Shape::Lone, "deploy shop-prod v0", "template: web", "b"),
        (Shape::Pair, "deploy shop-prod v0", "template: web", "b"),
        (Shape::Lone, "deploy shop-prod v0", "template: web, version: v1", "a"),
        (Shape::Lone, "suspend shop-prod", "template: web", "b"),
    ] {
        let shop = Shop::new(shape, &[(PROD, "template: web")]).await;
        shop.ship("v1").await;
        shop.order(stop).await;
        let run = shop.apply(&[(PROD, keys)], &[("MODE", mode)], "--wait").await;
        assert_eq!((run.code, shop.runs(PROD)), (3, "v0 a".into()), "{stop} {keys}: {run:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn sending_settings_keeps_a_held_version_that_is_on_its_way() {
    for shape in SHAPES {
        let shop = Shop::new(shape, &[(PROD, "template: web")]).await;
        shop.ship("hotfix").await;
        shop.set_mode("b");
        shop.advance(Duration::from_secs(5)).await;
        shop.order("deploy shop-prod hotfix --no-wait").await;
        shop.order("deploy shop-prod --settings").await;
        assert_eq!(shop.runs(PROD), "hotfix b", "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_held_version_is_repaired() {
    for shape in SHAPES {
        let shop = Shop::new(shape, &[(PROD, "template: web, drift: repair")]).await;
        shop.ship("hotfix").await;
        shop.order("deploy shop-prod hotfix").await;
        shop.eb().deploy(&shop.serving(PROD), "v0").unwrap();
        shop.minutes(20).await;
        assert_eq!(shop.runs(PROD), "hotfix a", "{shape:?}");
    }
}
