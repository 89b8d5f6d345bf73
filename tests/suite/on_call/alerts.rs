//! What reaches the pager: what needs a person, and the end of what did.

use beanpole::model::option::VARIABLES;

use super::*;

#[tokio::test(start_paused = true)]
async fn a_recovery_reaches_whoever_heard_of_the_failure() {
    for (shape, ending) in
        [(Shape::Lone, SICKENS), (Shape::Pair, SICKENS), (Shape::Pair, FAILS_UNDER_TRAFFIC)]
    {
        let shop = following(shape).await;
        shop.eb().on_label("v2", ending);
        shop.ship("v2").await;
        shop.minutes(10).await;
        shop.ship("v3").await;
        assert_eq!(
            paged(&shop),
            ["Rollout Failed watch", "Rollback Succeeded resolved"],
            "{shape:?}"
        );
        let [failure, recovery] = &pages(&shop)[..] else { unreachable!() };
        assert_eq!(failure["environment"], recovery["environment"]);
        assert!(
            text(&failure["message"]).starts_with("No action needed yet on shop-prod"),
            "{failure}"
        );
        assert!(
            text(&recovery["message"]).starts_with("No action needed on shop-prod"),
            "{recovery}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_stays_asks_for_a_person_until_the_fix_has_succeeded() {
    for (shape, ending) in [(Shape::Lone, SICKENS), (Shape::Pair, FAILS_UNDER_TRAFFIC)] {
        let shop = Shop::new(shape, &[(PROD, &format!("{FOLLOWS}, rollback: false"))]).await;
        shop.eb().on_label("v1", ending);
        shop.ship("v1").await;
        shop.minutes(31).await;
        assert_eq!(paged(&shop), ["Rollout Failed act"], "{shape:?}");
        assert!(text(&pages(&shop)[0]["message"]).starts_with("Action needed on shop-prod: "));
        shop.ship("v2").await;
        assert_eq!(paged(&shop)[1..], ["Rollout Succeeded resolved"], "{shape:?}");
        assert_eq!(pages(&shop)[1]["environment"], PROD);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_with_nothing_to_send_ends_when_all_is_well() {
    let shop = following(Shape::Lone).await;
    shop.set_bad_mode(Ending::Fails);
    shop.minutes(40).await;
    assert_eq!(paged(&shop), ["Rollout Failed act"]);
    shop.roll_out_mode("a").await;
    assert_eq!(paged(&shop)[1..], ["Alert Cleared resolved"]);
    shop.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn letting_go_of_a_red_environment_is_no_recovery() {
    let shop =
        Shop::new(Shape::Lone, &[(PROD, &format!("{FOLLOWS}, rollback: false")), (STAGING, "")])
            .await;
    shop.eb().on_label("v1", SICKENS);
    shop.ship("v1").await;
    shop.entries(&[(STAGING, "")]);
    shop.minutes(31).await;
    assert_eq!(paged(&shop), ["Rollout Failed act"]);
    shop.delete_object("shop/beanpole.yml");
    shop.minutes(31).await;
    assert_eq!(
        messages(&shop, "No Longer Managed"),
        ["The manifest no longer names it", "The manifest was deleted"]
            .map(|why| format!("{why}, so beanpole leaves it as it is"))
    );
    assert!(shop.order("history shop-prod").await.contains("No Longer Managed"));
}

#[tokio::test(start_paused = true)]
async fn the_end_of_a_standing_alert_is_told() {
    let shop = following(Shape::Lone).await;
    shop.manifest("environments: [");
    shop.minutes(20).await;
    shop.entries(&[(PROD, FOLLOWS)]);
    shop.minutes(1).await;
    shop.eb().configure(PROD, VARIABLES, "MODE", "theirs").unwrap();
    shop.minutes(20).await;
    shop.order("reload shop-prod --yes").await;
    shop.minutes(20).await;
    let cleared = "Alert Cleared resolved";
    assert_eq!(paged(&shop), ["File Rejected act", cleared, "Drift Detected act", cleared]);
    let pages = pages(&shop);
    assert_eq!(pages[1]["key"], "shop/beanpole.yml");
    assert!(text(&pages[3]["message"]).starts_with(
        "No action needed on shop-prod: Drift Detected no longer stands. It said: Changed from outside: MODE"
    ));
}

#[tokio::test(start_paused = true)]
async fn a_new_platform_needs_a_person_only_if_beanpole_will_not_update_it() {
    let shop = Shop::new(Shape::Lone, &[(STAGING, ""), (PROD, "platform: recommended")]).await;
    shop.eb().release_platform("4.7.1");
    days(&shop, 2).await;
    let mut said = Vec::from_iter(
        shop.said("Platform Outdated")
            .iter()
            .map(|it| format!("{} {}", it["attention"], text(&it["message"]))),
    );
    said.sort();
    assert_eq!(
        said,
        [
            "false No action needed on shop-prod: Platform 4.7.1 is out; shop-prod is on 4.7.0. beanpole will update it",
            "true Action needed on shop-staging: Platform 4.7.1 is out; shop-staging is on 4.7.0. `platform: recommended` keeps it current",
        ]
    );
    assert_eq!(paged(&shop), ["Platform Outdated act"]);
}

#[tokio::test(start_paused = true)]
async fn an_approval_is_asked_for_once_the_earlier_entry_has_proven_the_change() {
    for shape in SHAPES {
        let always = format!("{PROMOTES}, approval: always");
        let shop = Shop::new(shape, &[(STAGING, FOLLOWS), (PROD, &always)]).await;
        shop.set_bad_mode(SICKENS);
        shop.minutes(30).await;
        shop.set_mode("b");
        shop.minutes(6).await;
        assert_eq!(messages(&shop, "Approval Needed"), NOTHING, "{shape:?}");
        shop.minutes(6).await;
        assert_eq!(messages(&shop, "Approval Needed").len(), 1, "{shape:?}");
        assert_eq!(summary(&shop, PROD).await["advice"]["command"], "beanpole approve shop-prod");
        shop.order("approve shop-prod").await;
        shop.minutes(15).await;
        assert_eq!(shop.runs(PROD), "v0 b");
        assert_eq!(paged(&shop).last().unwrap(), "Alert Cleared resolved");
    }
}

#[tokio::test(start_paused = true)]
async fn an_approval_is_asked_for_once_no_stop_is_in_the_way() {
    for approval in ["manual", "always"] {
        for stop in ["freeze shop-prod", "suspend shop-prod", "deploy shop-prod v0"] {
            let keys = format!("{PROMOTES}, approval: {approval}");
            let shop = Shop::new(Shape::Lone, &[(STAGING, FOLLOWS), (PROD, &keys)]).await;
            shop.order(stop).await;
            shop.ship("v1").await;
            assert_eq!(paged(&shop), NOTHING, "{approval} {stop}");
            shop.order("resume shop-prod").await;
            shop.minutes(1).await;
            assert_eq!(paged(&shop), ["Approval Needed act"], "{approval} {stop}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_approval_is_asked_for_once_until_its_change_is_gone() {
    for shape in SHAPES {
        let shop = Shop::new(shape, &[(PROD, &format!("{FOLLOWS}, approval: always"))]).await;
        shop.ship("v1").await;
        for command in
            ["freeze shop-prod", "resume shop-prod", "deploy shop-prod v0", "resume shop-prod"]
        {
            shop.order(command).await;
            shop.minutes(16).await;
        }
        assert_eq!(paged(&shop), ["Approval Needed act"], "{shape:?}");
        shop.order("reject shop v1").await;
        days(&shop, 2).await;
        assert_eq!(paged(&shop)[1..], ["Alert Cleared resolved"], "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn health_that_returns_after_a_failed_rollback_is_told() {
    let shop = following(Shape::Lone).await;
    shop.eb().on_label("v1", SICKENS);
    shop.eb().on_label("v2", SICKENS);
    shop.ship("v2").await;
    shop.minutes(31).await;
    assert_eq!(paged(&shop), ["Rollout Failed watch", "Rollback Failed act"]);
    shop.eb().set_health(PROD, Health::Green);
    shop.minutes(31).await;
    assert_eq!(paged(&shop)[2..], ["Alert Cleared resolved"]);
}

#[tokio::test(start_paused = true)]
async fn a_versions_success_is_no_recovery_from_settings_that_still_fail() {
    for shape in SHAPES {
        let shop = following(shape).await;
        shop.set_bad_mode(Ending::Fails);
        shop.minutes(20).await;
        shop.ship("v2").await;
        shop.minutes(16).await;
        assert_eq!(
            (shop.runs(PROD), paged(&shop)),
            ("v2 a".into(), vec!["Rollout Failed act".into()]),
            "{shape:?}"
        );
        shop.roll_out_mode("b").await;
        assert!(paged(&shop).last().unwrap().ends_with("resolved"), "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_repair_needs_a_person_only_behind_a_gate() {
    for (stop, urgency) in [("retry shop-prod", "watch"), ("freeze shop-prod", "act")] {
        let shop = Shop::new(Shape::Lone, &[(PROD, &format!("{FOLLOWS}, drift: repair"))]).await;
        shop.ship("v1").await;
        shop.order(stop).await;
        shop.eb().deploy(PROD, "v0").unwrap();
        shop.minutes(16).await;
        shop.eb().configure(PROD, VARIABLES, "MODE", "theirs").unwrap();
        shop.minutes(16).await;
        let drifts = shop.said("Drift Detected");
        assert_eq!(Vec::from_iter(drifts.iter().map(|it| &it["urgency"])), [urgency; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pair_that_fails_while_suspended_says_what_swaps_back() {
    let shop = following(Shape::Pair).await;
    shop.eb().on_label("v2", FAILS_UNDER_TRAFFIC);
    shop.upload("v2");
    shop.until(|| shop.runs(PROD) == "v2 a").await;
    shop.order("suspend shop-prod").await;
    shop.minutes(15).await;
    assert_eq!(paged(&shop), ["Rollout Failed act"]);
    assert!(text(&pages(&shop)[0]["message"]).ends_with("`beanpole rollback shop-prod` does"));
    let summary = summary(&shop, PROD).await;
    assert_eq!(
        [&summary["release"]["version"], &summary["advice"]["command"]],
        ["v2", "beanpole rollback shop-prod"]
    );
}
