//! `releases`, `rollback --to` and `deploy --settings`.

use beanpole::sandbox::BUCKET;
use serde_json::{Value, json};

use super::*;

const FOLLOWS: &str = "template: web, follow: '*'";

impl Shop {
    async fn releases(&self) -> Vec<Value> {
        let mut listed = self.cli("releases shop-prod --json").await.json();
        serde_json::from_value(listed["releases"].take()).unwrap()
    }

    /// Each release's number, version and verdict, oldest first. A star marks the current one.
    async fn verdicts(&self) -> Vec<String> {
        let line = |it: &Value| {
            let [version, verdict] = ["version", "verdict"].map(|key| it[key].as_str().unwrap());
            format!(
                "{} {version} {verdict}{}",
                it["number"],
                if it["current"] == true { "*" } else { "" }
            )
        };
        self.releases().await.iter().rev().map(line).collect()
    }

    async fn edit(&self, variables: &[(&str, &str)]) {
        self.template("web", variables);
        self.minutes(17).await;
    }

    fn values_files(&self) -> Vec<String> {
        let keys = self.objects(BUCKET).into_iter().map(|object| object.key);
        keys.filter(|key| key.starts_with(".beanpole/releases/")).collect()
    }
}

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
        assert_eq!(shop.verdicts().await, expected, "{shape:?}");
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
        assert_eq!(shop.verdicts().await[4..], ["5 v2 rolled-back", "6 v1 good*"]);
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
