//! Groups whose rollout meets something else: an edit, a command for one member, or harm.

use beanpole::sandbox::{Ending, Health};

use super::*;
use crate::world::assert_said;

const BOTH: [&str; 2] = [WORK, PROD];
const APART: &str = "The members of production run different versions";

/// `shop-work` has just got `v2`, and `shop-prod` is yet to start on it.
async fn begin(shop: &Shop) {
    shop.upload("v2");
    shop.until(|| shop.label(WORK) == "v2").await;
}

#[tokio::test(start_paused = true)]
async fn approvals_that_are_given_one_by_one_meet_on_one_version() {
    let keys = "template: web, promote: shop-staging, soak: 0s, approval: always";
    for shape in SHAPES {
        let shop = grouped(shape, &[(STAGING, FOLLOWS), (WORK, keys), (PROD, keys)]).await;
        shop.ship("v2").await;
        shop.order("approve shop-prod").await;
        shop.ship("v3").await;
        shop.order("approve shop-work").await;
        shop.minutes(14).await;
        assert_eq!(versions(&shop, &BOTH), ["v2"; 2], "{shape:?}");
        shop.order("approve production").await;
        shop.minutes(16).await;
        assert_eq!(versions(&shop, &BOTH), ["v3"; 2], "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn members_that_are_left_apart_page_once_however_that_came_about() {
    for case in ["a canary", "harm after the verdict", "a rollback that failed"] {
        let shop = production(Shape::Lone).await;
        match case {
            "a canary" => {
                shop.order("freeze production").await;
                shop.ship("v2").await;
                shop.order("deploy shop-work v2").await;
                shop.minutes(20).await;
                assert_eq!(pages(&shop), NOTHING, "a hold explains it");
                shop.eb().on_next(PROD, Ending::Fails);
                shop.order("resume shop-work").await;
                shop.order("resume production").await;
            }
            "harm after the verdict" => {
                begin(&shop).await;
                shop.order("freeze shop-prod").await;
                shop.minutes(20).await;
                assert_eq!(pages(&shop), NOTHING, "a freeze explains it");
                shop.eb().set_health(WORK, Health::Red);
                shop.order("resume shop-prod").await;
            }
            _ => {
                shop.ship("v2").await;
                shop.eb().on_next(PROD, Ending::Fails);
                assert_eq!(shop.cli("rollback production").await.code, 1);
            }
        }
        shop.minutes(40).await;
        assert_paged(&shop, APART);
        shop.eb().set_health(WORK, Health::Green);
        shop.order("deploy production v2").await;
        shop.minutes(2).await;
        assert!(
            crate::world::messages(&shop, "Alert Cleared").iter().any(|it| it.contains(APART)),
            "{case}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn settings_that_come_in_mid_rollout_and_must_wait_do_not_hold_the_version_back() {
    let keys = format!("{FOLLOWS}, after: shop-staging, soak: 1d");
    for shape in SHAPES {
        let shop = grouped(shape, &[(STAGING, FOLLOWS), (WORK, &keys), (PROD, &keys)]).await;
        begin(&shop).await;
        shop.set_mode("b");
        shop.minutes(15).await;
        assert_eq!([shop.runs(WORK), shop.runs(PROD)], ["v2 a"; 2], "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_version_that_waits_for_the_group_holds_no_settings_or_restart_back() {
    for shape in SHAPES {
        let shop = production(shape).await;
        shop.order("freeze shop-work").await;
        shop.ship("v2").await;
        shop.order("restart shop-prod --yes").await;
        shop.roll_out_mode("b").await;
        assert_eq!(shop.runs(PROD), "v1 b", "{shape:?}");
        shop.order("resume shop-work").await;
        shop.minutes(20).await;
        assert_eq!([shop.runs(WORK), shop.runs(PROD)], ["v2 b"; 2], "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_hotfix_in_mid_rollout_is_not_replaced_by_the_older_version() {
    let keys = "template: web, promote: shop-staging, soak: 0s";
    let shop = grouped(Shape::Lone, &[(STAGING, FOLLOWS), (WORK, keys), (PROD, keys)]).await;
    begin(&shop).await;
    shop.upload("fix");
    shop.settle().await;
    shop.order("deploy shop-prod fix").await;
    shop.order("resume shop-prod").await;
    shop.minutes(30).await;
    assert_eq!(shop.updates(PROD), ["v1", "fix"]);
    assert_paged(&shop, APART);
}

#[tokio::test(start_paused = true)]
async fn resume_ends_one_stop_of_the_whole_group_and_no_members_own_hold() {
    let shop = production(Shape::Lone).await;
    for command in ["deploy shop-prod v0", "freeze production", "suspend production"] {
        shop.order(command).await;
    }
    for expected in [["freeze", "hold freeze"], ["", "hold"], ["", "hold"]] {
        shop.order("resume production").await;
        let status = shop.cli("status production --json").await.json();
        let stops = |at: usize| {
            let stops = status["applications"][0]["entries"][at]["stops"].as_array().unwrap();
            Vec::from_iter(stops.iter().map(|stop| text(&stop["kind"]))).join(" ")
        };
        assert_eq!([stops(0), stops(1)], expected);
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_failed_deploy_every_member_is_held_on_what_it_ran() {
    let shop = production(Shape::Lone).await;
    shop.upload("fix");
    shop.settle().await;
    shop.eb().on_next(PROD, Ending::Fails);
    assert_eq!(shop.cli("deploy production fix").await.code, 1);
    shop.minutes(15).await;
    assert_eq!(shop.cli("status production").await.words().matches("held on v1").count(), 2);
    assert_eq!(shop.updates(PROD), ["v1", "fix", "v1"]);
}

#[tokio::test(start_paused = true)]
async fn a_rejection_in_mid_rollout_leaves_no_member_waiting_for_a_skipped_version() {
    let shop = production(Shape::Lone).await;
    shop.order("freeze production").await;
    shop.release("v2").await;
    shop.release("v3").await;
    shop.order("resume production").await;
    shop.until(|| shop.label(WORK) == "v3").await;
    shop.order("reject shop v3 --yes").await;
    shop.minutes(10).await;
    shop.order("wait production --timeout 5m").await;
    let status = shop.order("status production").await;
    assert!(!status.contains("On its way"), "{status}");
}

#[tokio::test(start_paused = true)]
async fn settings_that_were_pinned_with_a_recalled_version_go_back_with_it() {
    let pinned =
        |label: &str| format!("template: web, version: {label}, {}", own(&format!("FOR: {label}")));
    for shape in SHAPES {
        let shop = grouped(shape, &[(PROD, &pinned("v1")), (WORK, &pinned("v1"))]).await;
        shop.minutes(10).await;
        shop.upload("v2");
        let manifest = group_manifest(&shop, &[(PROD, &pinned("v2")), (WORK, &pinned("v2"))]);
        shop.apply_manifest(&manifest, &[("MODE", "a")], "--yes").await;
        shop.until(|| shop.runs(PROD) == "v2 a").await;
        shop.eb().on_label("v2", Ending::Fails);
        shop.minutes(35).await;
        assert_eq!(versions(&shop, &BOTH), ["v1"; 2], "{shape:?}");
        assert_eq!(BOTH.map(|it| shop.variable(it, "FOR")), ["v1"; 2], "{shape:?}");
        let started = shop.said("Rollback Started").into_iter();
        let mut of_prod = started.filter(|it| it["environment"] == PROD);
        let work = shop
            .said("Rollback Succeeded")
            .into_iter()
            .rfind(|it| it["environment"] == WORK)
            .unwrap();
        assert!(
            of_prod
                .all(|it| text(&it["id"]) > text(&work["id"])
                    && text(&it["cause"]).contains("group"))
        );
        shop.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_member_that_failed_is_named_and_so_is_the_command_that_helps() {
    let shop = production(Shape::Lone).await;
    shop.eb().on_next(PROD, Ending::Fails);
    shop.ship("v2").await;
    shop.minutes(5).await;
    assert_said(&shop, "Rollout Failed", "v2");
    assert!(shop.order("status shop-work").await.contains("v2 failed on shop-prod"));
    assert!(shop.order("retry shop-prod").await.contains("`beanpole retry production`"));
    assert!(
        shop.order("rollback production")
            .await
            .contains("Another `beanpole rollback` goes further")
    );
}

#[tokio::test(start_paused = true)]
async fn a_pair_that_is_recalled_in_mid_swap_goes_back() {
    let shop = production(Shape::Pair).await;
    shop.pace(|durations| durations.swap = std::time::Duration::from_secs(200));
    let swaps = shop.swaps();
    shop.upload("v2");
    shop.until(|| shop.swaps() > swaps).await;
    shop.order("rollback shop-work").await;
    shop.minutes(15).await;
    assert_eq!(versions(&shop, &BOTH), ["v1"; 2]);
}
