//! Commands that meet a watch, a failure, a broken file or each other.

use beanpole::sandbox::BUCKET;

use super::*;

const FOLLOWS: &str = "template: web, follow: 'v*'";

impl Shop {
    /// Edits the template, and waits until a pair would have its verdict too.
    async fn roll_out_mode(&self, value: &str) {
        self.set_mode(value);
        self.minutes(17).await;
    }

    /// The verdicts of `shop-prod`'s releases, oldest first.
    async fn verdicts_by_number(&self) -> Vec<String> {
        let listed = self.cli("releases shop-prod --json").await.json();
        let releases = listed["releases"].as_array().unwrap().iter().rev();
        releases.map(|release| release["verdict"].as_str().unwrap().into()).collect()
    }
}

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
    assert!(["v0 a", "v1 a", "v1 b", "v2 b"].contains(&&*runs), "no release was {runs}");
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
async fn a_rollback_to_a_release_is_not_ended_by_the_watch_that_it_cuts_short() {
    for shape in SHAPES {
        let shop = Shop::new(shape, &[(PROD, FOLLOWS)]).await;
        shop.ship("v1").await;
        shop.roll_out_mode("b").await;
        shop.upload("v2");
        shop.advance(Duration::from_secs(100)).await;
        let run = shop.cli("rollback shop-prod --to 2").await;
        assert_eq!((run.code, shop.runs(PROD)), (0, "v1 a".into()), "{shape:?} {run:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_to_a_release_is_not_failed_by_the_version_that_it_leaves() {
    let shop = Shop::new(Shape::Lone, &[(PROD, FOLLOWS)]).await;
    shop.ship("v1").await;
    shop.roll_out_mode("b").await;
    shop.eb().on_label("v2", SICKENS);
    shop.upload("v2");
    shop.minutes(7).await;
    let run = shop.cli("rollback shop-prod --to 2").await;
    assert_eq!((run.code, shop.runs(PROD)), (0, "v1 a".into()), "{run:?}");
}

#[tokio::test(start_paused = true)]
async fn a_rollback_to_a_release_succeeds_under_a_broken_manifest() {
    for shape in SHAPES {
        let shop = Shop::new(shape, &[(PROD, FOLLOWS)]).await;
        shop.ship("v1").await;
        shop.roll_out_mode("b").await;
        shop.ship("v2").await;
        shop.manifest("environments: [");
        shop.minutes(2).await;
        let run = shop.cli("rollback shop-prod --to 2").await;
        assert_eq!((run.code, shop.runs(PROD)), (0, "v1 a".into()), "{shape:?} {run:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_settings_hotfix_without_its_template_fails_and_does_not_lie_in_wait() {
    let shop = Shop::new(Shape::Pair, &[(PROD, FOLLOWS)]).await;
    shop.ship("v1").await;
    shop.delete_object("shop/templates/web.cfg.yml");
    shop.ship("v2").await;
    let run = shop.cli("deploy shop-prod v2 --settings").await;
    let then = shop.runs(PROD);
    shop.order("freeze shop-prod").await;
    shop.roll_out_mode("later").await;
    assert_eq!((run.code, shop.runs(PROD)), (1, then), "{run:?}");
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
    assert_ne!(shop.runs(PROD), "v0 d");
}

#[tokio::test(start_paused = true)]
async fn a_release_comes_back_after_its_template_was_unbound() {
    let shop = Shop::new(Shape::Lone, &[(PROD, FOLLOWS)]).await;
    shop.roll_out_mode("b").await;
    shop.roll_out_mode("c").await;
    shop.entries(&[(PROD, "")]);
    shop.minutes(20).await;
    let run = shop.cli("rollback shop-prod --to 2").await;
    assert!(run.code == 1 || shop.runs(PROD) == "v0 b", "{} {run:?}", shop.runs(PROD));
}

#[tokio::test(start_paused = true)]
async fn a_release_whose_platform_is_gone_does_not_come_back_in_part() {
    let shop =
        Shop::new(Shape::Lone, &[(PROD, "template: web, follow: 'v*', platform: recommended")])
            .await;
    shop.eb().release_platform("4.7.1");
    shop.skip(Duration::from_secs(48 * 3600));
    shop.minutes(40).await;
    shop.ship("v1").await;
    shop.eb().withdraw_platform("4.7.0");
    shop.skip(Duration::from_secs(48 * 3600));
    shop.minutes(20).await;
    let run = shop.cli("rollback shop-prod --to 1").await;
    assert_eq!((run.code, shop.runs(PROD)), (1, "v1 a".into()), "{run:?}");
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
async fn a_rollback_to_the_last_good_release_does_not_mark_that_one_rolled_back() {
    let shop = Shop::new(Shape::Lone, &[(PROD, FOLLOWS)]).await;
    shop.eb().on_label("v1", SICKENS);
    shop.upload("v1");
    shop.advance(Duration::from_secs(100)).await;
    shop.order("suspend shop-prod").await;
    shop.minutes(30).await;
    let before = shop.verdicts_by_number().await;
    shop.order("rollback shop-prod").await;
    assert_eq!(shop.verdicts_by_number().await[0], "good", "{before:?}");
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
        assert_ne!(shop.verdicts_by_number().await[2], "failed", "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn settings_that_failed_and_stay_are_one_release() {
    let shop = Shop::new(Shape::Lone, &[(PROD, "template: web, rollback: false")]).await;
    shop.set_bad_mode(SICKENS);
    shop.minutes(40).await;
    assert_eq!(shop.verdicts_by_number().await, ["good", "failed"]);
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
    assert_eq!(shop.verdicts_by_number().await, ["good", "good"]);
}

#[tokio::test(start_paused = true)]
async fn a_settings_hotfix_on_a_pair_carries_a_change_by_hand_along() {
    let shop = Shop::new(Shape::Pair, &[(PROD, FOLLOWS)]).await;
    shop.eb().configure(BLUE, VARIABLES, "MODE", "by-hand").unwrap();
    shop.minutes(17).await;
    shop.order("freeze shop-prod").await;
    shop.template("web", &[("MODE", "a"), ("FIX", "1")]);
    let run = shop.cli("deploy shop-prod --settings").await;
    let has = [shop.runs(PROD), shop.variable(PROD, "FIX")];
    assert_eq!(has, ["v0 by-hand", "1"], "{run:?}");
}

#[tokio::test(start_paused = true)]
async fn a_rollback_whose_values_are_lost_withdraws_nothing() {
    let shop = Shop::new(Shape::Lone, &[(PROD, FOLLOWS)]).await;
    shop.ship("v1").await;
    shop.roll_out_mode("b").await;
    for object in shop.objects(BUCKET) {
        if object.key.starts_with(".beanpole/releases/") {
            shop.delete_object(&object.key);
        }
    }
    assert_eq!(shop.cli("rollback shop-prod --to 2").await.code, 1);
    assert_eq!(shop.verdicts_by_number().await, ["good"; 3]);
}

#[tokio::test(start_paused = true)]
async fn an_apply_of_settings_that_stay_out_does_not_say_that_nothing_is_pending() {
    let shop = Shop::new(Shape::Lone, &[(PROD, FOLLOWS)]).await;
    shop.roll_out_mode("b").await;
    shop.order("rollback shop-prod --settings").await;
    shop.order("resume shop-prod").await;
    let run = shop.apply(&[(PROD, FOLLOWS)], &[("MODE", "b")], "--wait").await;
    assert_eq!(shop.runs(PROD), "v0 a");
    assert_ne!(run.code, 0, "{run:?}");
}

#[tokio::test(start_paused = true)]
async fn bad_settings_on_the_idle_side_do_not_fail_the_version_that_is_live() {
    let shop = Shop::new(Shape::Pair, &[(PROD, FOLLOWS)]).await;
    shop.ship("v1").await;
    shop.set_bad_mode(SICKENS);
    shop.minutes(40).await;
    shop.set_mode("fixed");
    shop.minutes(60).await;
    assert_eq!(shop.runs(PROD), "v1 fixed", "{}", shop.order("status shop").await);
}
