//! The number and the verdict that each release gets.

use serde_json::json;

use super::*;

const FOLLOWS: &str = "template: web, follow: 'v*'";

#[tokio::test(start_paused = true)]
async fn releases_are_listed_with_their_verdicts_and_events_carry_their_numbers() {
    for (shape, ending) in [(Shape::Lone, SICKENS), (Shape::Pair, FAILS_UNDER_TRAFFIC)] {
        let shop = Shop::new(shape, &[(PROD, FOLLOWS)]).await;
        shop.ship("v1").await;
        shop.edit(&[("MODE", "hush-b")]).await;
        shop.eb().on_label("v2", ending);
        shop.ship("v2").await;
        shop.minutes(10).await;
        let expected = ["1 v0 good", "2 v1 good", "3 v1 good*", "4 v2 failed"];
        assert_eq!(shop.summary().await, expected, "{shape:?}");
        let ids = Vec::from_iter(shop.releases().await.iter().map(|it| it["settings"].clone()));
        assert!(ids[0] == ids[1] && ids[1] != ids[2] && ids[2] == ids[3] && ids[3].is_string());
        let numbers = |kind| Vec::from_iter(shop.said(kind).iter().map(|it| it["release"].clone()));
        assert_eq!(
            (numbers("Rollout Failed"), numbers("Rollback Succeeded")),
            (vec![json!(4)], vec![json!(3)])
        );
        let table = shop.order("releases shop-prod").await;
        assert!(table.contains("good, current") && !table.contains("hush"), "{table}");
        assert!(!json!(shop.items()).to_string().contains("hush"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_release_that_a_rollback_overtakes_does_not_stay_pending() {
    for shape in SHAPES {
        let shop = Shop::new(shape, &[(PROD, FOLLOWS)]).await;
        shop.ship("v1").await;
        shop.set_mode("b");
        shop.advance(Duration::from_secs(10)).await;
        shop.order("rollback shop-prod --to 2").await;
        shop.minutes(120).await;
        let table = shop.order("releases shop-prod").await;
        assert!(!table.contains("pending"), "{shape:?} {table}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_to_the_last_good_release_does_not_mark_that_one_rolled_back() {
    let shop = Shop::new(Shape::Lone, &[(PROD, FOLLOWS)]).await;
    shop.eb().on_label("v1", SICKENS);
    shop.upload("v1");
    shop.advance(Duration::from_secs(100)).await;
    shop.order("suspend shop-prod").await;
    shop.minutes(30).await;
    let before = shop.verdicts().await;
    shop.order("rollback shop-prod").await;
    assert_eq!(shop.verdicts().await[0], "good", "{before:?}");
}

#[tokio::test(start_paused = true)]
async fn a_release_that_was_rolled_back_in_its_watch_has_not_failed() {
    for shape in SHAPES {
        let shop = Shop::new(shape, &[(PROD, FOLLOWS)]).await;
        shop.ship("v1").await;
        shop.upload("v2");
        shop.until(|| shop.runs(PROD) == "v2 a").await;
        shop.advance(Duration::from_secs(30)).await;
        shop.order("rollback shop-prod").await;
        assert!(shop.said("Rollout Failed").is_empty());
        assert_ne!(shop.verdicts().await[2], "failed", "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn settings_that_failed_and_stay_are_one_release() {
    let shop = Shop::new(Shape::Lone, &[(PROD, "template: web, rollback: false")]).await;
    shop.set_bad_mode(SICKENS);
    shop.minutes(40).await;
    assert_eq!(shop.verdicts().await, ["good", "failed"]);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_of_settings_is_a_new_release_by_whoever_asked() {
    let shop = Shop::new(Shape::Lone, &[(PROD, FOLLOWS)]).await;
    shop.roll_out_mode("b").await;
    shop.roll_out_mode("c").await;
    shop.order("rollback shop-prod --settings").await;
    let listed = shop.cli("releases shop-prod --json").await.json();
    let newest = &listed["releases"][0];
    assert!(newest["actor"].as_str().unwrap().contains("operator"), "{listed}");
    assert_eq!(shop.said("Rollback Succeeded").last().unwrap()["release"], newest["number"]);
}

#[tokio::test(start_paused = true)]
async fn a_manifest_that_is_removed_and_put_back_opens_no_release() {
    let shop = Shop::new(Shape::Lone, &[(PROD, FOLLOWS)]).await;
    shop.ship("v1").await;
    shop.delete_object("shop/beanpole.yml");
    shop.minutes(20).await;
    shop.entries(&[(PROD, FOLLOWS)]);
    shop.minutes(20).await;
    assert_eq!(shop.verdicts().await, ["good", "good"]);
}

#[tokio::test(start_paused = true)]
async fn a_release_that_still_runs_is_not_listed_as_rolled_back() {
    let shop = Shop::new(Shape::Lone, &[(PROD, FOLLOWS)]).await;
    shop.ship("v1").await;
    shop.roll_out_mode("b").await;
    shop.values_files().iter().for_each(|key| shop.delete_object(key));
    assert_eq!(shop.cli("rollback shop-prod --to 2").await.code, 1);
    assert_eq!(shop.verdicts().await, ["good"; 3]);
}
