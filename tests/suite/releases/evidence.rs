//! Nothing starts on a proof that no longer stands, and no edit erases a failure.

use super::*;

const OTHER: &str = "shop-other";

/// Staging has proven `v1` and then `v2`, which a freeze keeps from production.
async fn proven(pairs: Vec<&'static str>, sources: &str) -> Shop {
    let prod = format!("promote: {sources}, soak: 2m");
    let entries = [(STAGING, "follow: '*'"), (OTHER, "follow: '*'"), (PROD, &prod)];
    let shop = Shop::with_pairs(pairs, &entries).await;
    shop.ship("v1").await;
    shop.minutes(15).await;
    shop.order("freeze shop-prod").await;
    shop.ship("v2").await;
    assert_eq!([shop.runs(STAGING), shop.runs(PROD)], ["v2 a", "v1 a"]);
    shop
}

#[tokio::test(start_paused = true)]
async fn a_rollback_by_hand_withdraws_the_proof() {
    for (pairs, sources, command) in [
        (vec![], STAGING, "rollback shop-staging"),
        (vec![], STAGING, "deploy shop-staging v1"),
        (vec![STAGING, PROD], STAGING, "rollback shop-staging"),
        (vec![], "[shop-staging, shop-other]", "rollback shop-other"),
    ] {
        let shop = proven(pairs, sources).await;
        shop.order(command).await;
        shop.order("resume shop-prod").await;
        shop.minutes(30).await;
        assert_eq!(shop.runs(PROD), "v1 a", "{command}");
    }
}

#[tokio::test(start_paused = true)]
async fn harm_that_is_still_there_suspends_the_proof() {
    let shop = proven(vec![], STAGING).await;
    shop.eb().set_health(STAGING, Health::Red);
    shop.minutes(30).await;
    shop.order("resume shop-prod").await;
    shop.minutes(30).await;
    assert_eq!(shop.runs(PROD), "v1 a");
    shop.eb().set_health(STAGING, Health::Green);
    shop.minutes(30).await;
    assert_eq!(shop.runs(PROD), "v2 a");
}

#[tokio::test(start_paused = true)]
async fn a_proof_that_is_withdrawn_stops_a_pair_before_its_swap() {
    let shop = proven(vec![PROD], STAGING).await;
    shop.order("resume shop-prod").await;
    shop.until(|| shop.sent("v2").len() == 3).await;
    shop.order("rollback shop-staging").await;
    shop.minutes(30).await;
    assert_eq!(shop.runs(PROD), "v1 a");
}

#[tokio::test(start_paused = true)]
async fn settings_that_were_rolled_back_by_hand_go_no_further() {
    for pairs in [vec![], vec![STAGING]] {
        let entries = [(STAGING, "template: web"), (PROD, "template: web, after: shop-staging")];
        let shop = Shop::with_pairs(pairs, &entries).await;
        shop.order("freeze shop-prod").await;
        shop.set_mode("b");
        shop.minutes(15).await;
        shop.order("rollback shop-staging --settings").await;
        shop.order("resume shop-staging").await;
        shop.order("resume shop-prod").await;
        shop.minutes(30).await;
        assert_eq!([shop.runs(STAGING), shop.runs(PROD)], ["v0 a"; 2]);
        shop.order("retry shop-staging").await;
        shop.minutes(30).await;
        assert_eq!([shop.runs(STAGING), shop.runs(PROD)], ["v0 b"; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_platform_that_failed_stays_stopped_until_retry() {
    let prod = (PROD, "platform: recommended, after: shop-staging");
    for (edit, staging) in
        [(vec![(STAGING, ""), prod], STAGING), (vec![(PROD, "platform: recommended")], STAGING)]
    {
        let shop = Shop::new(Shape::Lone, &[(STAGING, "platform: recommended"), prod]).await;
        shop.eb().on_platform("4.7.1", SICKENS);
        shop.eb().release_platform("4.7.1");
        shop.skip(Duration::from_secs(25 * 3600));
        shop.minutes(40).await;
        shop.entries(&edit);
        shop.minutes(20).await;
        assert_eq!(shop.sent("4.7.1"), [STAGING]);
        shop.order(&format!("retry {staging}")).await;
        shop.minutes(2).await;
        assert_eq!(shop.sent("4.7.1"), [STAGING, PROD]);
    }
}

#[tokio::test(start_paused = true)]
async fn no_edit_of_the_manifest_erases_the_failure_of_a_template() {
    let bound = ["shop-a", "shop-b", "shop-c"].map(|name| (name, "template: web, takeover: true"));
    let unbound = [("shop-a", ""), bound[1], bound[2]];
    for (edit, ending) in [
        (None, Ending::Fails),
        (None, SICKENS),
        (Some(&unbound[..]), SICKENS),
        (Some(&bound[1..]), SICKENS),
    ] {
        let shop = Shop::new(Shape::Lone, &bound).await;
        shop.set_bad_mode(ending);
        shop.minutes(20).await;
        match edit {
            Some(entries) => shop.entries(entries),
            None => shop.delete_object("shop/beanpole.yml"),
        }
        shop.minutes(20).await;
        shop.entries(&bound);
        shop.minutes(20).await;
        assert_eq!(shop.sent("bad"), ["shop-a"], "{edit:?}");
        shop.set_mode("b");
        shop.minutes(20).await;
        assert_eq!(bound.map(|(name, _)| shop.runs(name)), ["v0 b"; 3], "{edit:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_turn_whose_item_is_lost_is_freed() {
    let shop = Shop::new(Shape::Lone, &[(PROD, "template: web"), (STAGING, "template: web")]).await;
    shop.set_mode("b");
    shop.minutes(1).await;
    let table = aws_sdk_dynamodb::Client::new(&shop.config("stage"));
    let text = |text: &str| aws_sdk_dynamodb::types::AttributeValue::S(text.into());
    let lose = table.delete_item().table_name(beanpole::sandbox::TABLE);
    lose.key("pk", text("ENV#shop")).key("sk", text(PROD)).send().await.unwrap();
    shop.minutes(30).await;
    assert_eq!(shop.runs(STAGING), "v0 b");
}

#[tokio::test(start_paused = true)]
async fn an_entry_that_hides_the_value_that_failed_does_not_prove_the_template() {
    for hiding in ["ignore: ['*:MODE']".into(), own("MODE: a")] {
        let prod = (PROD, "template: web, after: shop-staging");
        let shop = Shop::new(Shape::Lone, &[(STAGING, "template: web"), prod]).await;
        shop.set_bad_mode(Ending::Fails);
        shop.minutes(10).await;
        shop.entries(&[(STAGING, &format!("template: web, {hiding}")), prod]);
        shop.minutes(40).await;
        assert_eq!(shop.sent("bad"), [STAGING], "{hiding}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_layer_that_was_dropped_with_a_bad_edit_goes_on_once_that_is_corrected() {
    let entries = |list| {
        let staging = format!("template: {list}, rollback: version");
        (staging, format!("template: {list}, after: shop-staging"))
    };
    let shop = Shop::new(Shape::Lone, &[(STAGING, ""), (PROD, "")]).await;
    shop.template("base", &[("BASE", "1")]);
    let (staging, prod) = entries("[base, web]");
    shop.entries(&[(STAGING, &staging), (PROD, &prod)]);
    shop.minutes(15).await;
    let (staging, prod) = entries("web");
    shop.set_bad_mode(SICKENS);
    shop.entries(&[(STAGING, &staging), (PROD, &prod)]);
    shop.minutes(20).await;
    assert_eq!([shop.runs(STAGING), shop.variable(PROD, "BASE")], ["v0 bad", "1"]);
    shop.roll_out_mode("b").await;
    assert_eq!([shop.runs(PROD), shop.variable(PROD, "BASE")], ["v0 b", "-"]);
}

#[tokio::test(start_paused = true)]
async fn a_fix_goes_first_to_a_pair_whose_live_side_is_harmed() {
    let prod = "template: web, after: shop-staging, soak: 0s, rollback: false";
    let shop = Shop::new(Shape::Pair, &[(STAGING, "template: web"), (PROD, prod)]).await;
    shop.set_mode("b");
    shop.until(|| shop.runs(STAGING) == "v0 b").await;
    shop.eb().on_value(VARIABLES, "MODE", "b", FAILS_UNDER_TRAFFIC);
    shop.minutes(30).await;
    assert_eq!((shop.runs(PROD), shop.health(PROD)), ("v0 b".into(), Health::Red));

    shop.set_mode("fix");
    shop.minutes(40).await;
    assert_eq!([shop.runs(PROD), shop.runs(STAGING)], ["v0 fix"; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_version_that_ran_without_approval_does_not_replace_someone_elses() {
    for shape in SHAPES {
        let shop = Shop::new(shape, &[(STAGING, ""), (PROD, "")]).await;
        shop.ship("theirs").await;
        shop.ship("v1").await;
        for entry in [STAGING, PROD] {
            shop.eb().deploy(&shop.serving(entry), "v1").unwrap();
        }
        shop.minutes(20).await;
        shop.eb().deploy(&shop.serving(PROD), "theirs").unwrap();
        shop.entries(&[(STAGING, ""), (PROD, "promote: shop-staging, soak: 0s, approval: manual")]);
        shop.minutes(30).await;
        assert_eq!(shop.runs(PROD), "theirs a", "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn red_that_passes_lets_no_edit_go_ahead_of_the_earlier_entry() {
    for shape in SHAPES {
        let prod = "template: web, after: shop-staging, soak: 0s";
        let shop = Shop::new(shape, &[(STAGING, "template: web"), (PROD, prod)]).await;
        shop.roll_out_mode("b").await;
        shop.minutes(15).await;
        shop.order("freeze shop-staging").await;
        shop.order("rollback shop-prod --settings").await;
        shop.set_mode("c");
        shop.eb().set_health(&shop.serving(PROD), Health::Red);
        shop.order("resume shop-prod").await;
        shop.minutes(2).await;
        shop.eb().set_health(&shop.serving(PROD), Health::Green);
        shop.minutes(20).await;
        assert_eq!(shop.sent("\"c\""), NOTHING, "{shape:?}");
    }
}
