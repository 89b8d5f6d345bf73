//! `rollback --to` and `deploy --settings`.

use serde_json::json;

use super::*;

const FOLLOWS: &str = "template: web, follow: '*'";

#[tokio::test(start_paused = true)]
async fn a_release_comes_back_whole_and_what_it_replaced_stays_out() {
    for (shape, in_two_calls) in [(Shape::Lone, false), (Shape::Lone, true), (Shape::Pair, false)] {
        let shop = Shop::new(shape, &[(PROD, FOLLOWS)]).await;
        shop.switch(|switches| switches.label_with_options_refused = in_two_calls);
        shop.edit(&[("MODE", "b"), ("OLD", "1")]).await;
        shop.ship("v1").await;
        shop.edit(&[("MODE", "c"), ("NEW", "1")]).await;
        shop.ship("v2").await;
        shop.order("freeze shop-prod").await;
        shop.order("rollback shop-prod --to 3").await;
        let has = || [shop.runs(PROD), shop.variable(PROD, "OLD"), shop.variable(PROD, "NEW")];
        assert_eq!(has(), ["v1 b", "1", "-"], "{shape:?} {in_two_calls}");
        assert_eq!(shop.summary().await[4..], ["5 v2 rolled-back", "6 v1 good*"]);
        assert_eq!(shop.said("Rollback Succeeded").last().unwrap()["release"], 6);
        shop.order("resume shop-prod").await;
        shop.order("resume shop-prod").await;
        shop.assert_at_rest().await;
        shop.order("retry shop-prod").await;
        shop.minutes(25).await;
        assert_eq!(has(), ["v2 c", "-", "1"], "{shape:?} {in_two_calls}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_release_comes_back_with_its_platform() {
    for shape in SHAPES {
        let shop = Shop::new(shape, &[(PROD, "template: web, follow: '*', platform: 4.7.0")]).await;
        shop.eb().release_platform("4.7.1");
        shop.skip(Duration::from_secs(25 * 3600));
        shop.entries(&[(PROD, "template: web, follow: '*', platform: 4.7.1")]);
        shop.minutes(20).await;
        shop.ship("v1").await;
        let platform = || shop.env(&shop.serving(PROD)).platform_version().unwrap().to_owned();
        assert_eq!(platform(), "4.7.1");
        shop.order("rollback shop-prod --to 1").await;
        assert_eq!([shop.runs(PROD), platform()], ["v0 a", "4.7.0"], "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_release_that_cannot_come_back_whole_is_refused_by_its_part() {
    let shop = Shop::new(Shape::Lone, &[(PROD, FOLLOWS)]).await;
    shop.ship("v1").await;
    shop.edit(&[("MODE", "b")]).await;
    shop.ship("v2").await;
    let version = json!({ "ApplicationName": "shop", "VersionLabel": "v0" });
    shop.eb().call("DeleteApplicationVersion", version).unwrap();
    for (number, why) in [(9, "not on record"), (1, "its version v0 is gone")] {
        let run = shop.cli(&format!("rollback shop-prod --to {number}")).await;
        assert!(run.code == 1 && run.err.contains(why), "{run:?}");
    }
    shop.assert_at_rest().await;

    shop.values_files().iter().for_each(|key| shop.delete_object(key));
    let run = shop.cli("rollback shop-prod --to 2").await;
    assert!(
        run.code == 1 && run.err.contains("settings of that release cannot come back"),
        "{run:?}"
    );
    shop.minutes(10).await;
    assert_eq!(shop.runs(PROD), "v2 b", "half a release went back");
}

#[tokio::test(start_paused = true)]
async fn the_values_of_the_last_ten_good_releases_outlast_any_time() {
    let shop = Shop::new(Shape::Lone, &[(PROD, "template: web")]).await;
    for value in 2..=12 {
        shop.set_mode(&value.to_string());
        shop.minutes(5).await;
    }
    shop.skip(Duration::from_secs(400 * 24 * 3600));
    shop.clean_up().await;
    assert_eq!(shop.values_files().len(), 10);
    assert_eq!(shop.cli("rollback shop-prod --to 2").await.code, 1);
    shop.order("rollback shop-prod --to 3").await;
    assert_eq!(shop.runs(PROD), "v0 3");
}

#[tokio::test(start_paused = true)]
async fn a_settings_hotfix_in_a_freeze_is_one_command_for_one_entry() {
    for shape in SHAPES {
        let prod = "template: web, follow: '*', after: shop-staging, approval: always";
        let shop = Shop::new(shape, &[(STAGING, "template: web"), (PROD, prod)]).await;
        shop.order("freeze --app shop").await;
        shop.set_mode("fix");
        shop.ship("v1").await;
        shop.order("deploy shop-prod --settings").await;
        assert_eq!([shop.runs(PROD), shop.runs(STAGING)], ["v0 fix", "v0 a"], "{shape:?}");
        shop.set_mode("later");
        shop.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_fix_that_needs_a_new_variable_gets_out_of_a_version_that_cannot_start() {
    for in_two_calls in [false, true] {
        let shop = Shop::new(Shape::Lone, &[(PROD, "template: web")]).await;
        shop.switch(|switches| switches.label_with_options_refused = in_two_calls);
        shop.eb().break_start("v0");
        shop.eb().require_variable("fix", "KEY");
        shop.upload("fix");
        shop.edit(&[("MODE", "a"), ("KEY", "1")]).await;
        assert_eq!(shop.variable(PROD, "KEY"), "-");
        let run = shop.cli("deploy shop-prod fix --settings").await;
        shop.minutes(10).await;
        let has = (shop.runs(PROD), shop.variable(PROD, "KEY"), shop.health(PROD));
        assert_eq!(has, ("fix a".into(), "1".into(), Health::Green), "{in_two_calls} {run:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_hotfix_that_does_harm_goes_back_whole() {
    for (shape, ending) in
        [(Shape::Lone, SICKENS), (Shape::Lone, Ending::Fails), (Shape::Pair, FAILS_UNDER_TRAFFIC)]
    {
        for in_two_calls in [false, true] {
            let shop = Shop::new(shape, &[(PROD, "template: web")]).await;
            shop.switch(|switches| switches.label_with_options_refused = in_two_calls);
            shop.order("freeze shop-prod").await;
            shop.eb().on_label("v1", ending);
            shop.set_mode("b");
            shop.ship("v1").await;
            let run = shop.cli("deploy shop-prod v1 --settings").await;
            shop.minutes(20).await;
            assert_eq!(
                (run.code, shop.runs(PROD)),
                (1, "v0 a".into()),
                "{shape:?} {ending:?} {in_two_calls} {run:?}"
            );
            shop.assert_at_rest().await;
        }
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
async fn a_release_from_a_template_is_refused_once_the_entry_has_none() {
    let shop = Shop::new(Shape::Lone, &[(PROD, FOLLOWS)]).await;
    shop.roll_out_mode("b").await;
    shop.roll_out_mode("c").await;
    shop.entries(&[(PROD, "")]);
    shop.minutes(20).await;
    let run = shop.cli("rollback shop-prod --to 2").await;
    assert!(run.code == 1 && run.err.contains("now has none"), "{run:?}");
    assert_eq!(shop.runs(PROD), "v0 c");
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
