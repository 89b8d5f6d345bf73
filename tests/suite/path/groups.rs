//! Groups: members take a version in order, and go back together.

use beanpole::sandbox::{Ending, Health};

use super::*;

const THREE: [&str; 3] = [JOBS, WORK, PROD];

async fn three(shape: Shape, keys: &str) -> Shop {
    grouped(shape, &THREE.map(|name| (name, keys))).await
}

/// Has the next update of `shop-prod` fail once users meet it.
fn spoil_prod(shop: &Shop, shape: Shape) {
    match shape {
        Shape::Lone => shop.eb().on_next(PROD, Ending::Fails),
        Shape::Pair => [BLUE, GREEN]
            .into_iter()
            .filter(|side| **side != shop.serving(PROD))
            .for_each(|idle| shop.eb().on_next(idle, Ending::Fails)),
    }
}

#[tokio::test(start_paused = true)]
async fn each_member_starts_after_the_verdict_of_the_one_before() {
    for shape in SHAPES {
        for order in [[WORK, PROD], [PROD, WORK]] {
            let shop = grouped(shape, &order.map(|name| (name, FOLLOWS))).await;
            let from = shop.published().len();
            let pushed = push(&shop, "v2", "--env production").await;
            assert_eq!(pushed.code, 0, "{pushed:?}");
            let expected = order
                .map(|it| ["Started", "Succeeded"].map(|step| format!("{it} Rollout {step} v2")));
            assert_eq!(steps(&shop, from), expected.concat(), "{shape:?}");
            shop.minutes(3).await;
            shop.assert_at_rest().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_takes_the_others_back_in_reverse_order_until_retry() {
    for shape in SHAPES {
        let shop = three(shape, FOLLOWS).await;
        spoil_prod(&shop, shape);
        let from = shop.published().len();
        assert_eq!(push(&shop, "v2", "--wait").await.code, 1);
        shop.minutes(25).await;
        let back =
            Vec::from_iter(steps(&shop, from).into_iter().filter(|it| it.contains("Rollback")));
        let going_back = if shape == Shape::Lone { &[PROD, WORK, JOBS][..] } else { &[WORK, JOBS] };
        let expected = going_back
            .iter()
            .flat_map(|it| ["Started", "Succeeded"].map(|step| format!("{it} Rollback {step} v1")));
        assert_eq!(back, Vec::from_iter(expected), "{shape:?}");
        assert!(shop.order("status shop-work").await.contains("beanpole retry production"));
        shop.assert_at_rest().await;

        shop.order("retry production").await;
        shop.minutes(30).await;
        assert_eq!(versions(&shop, &THREE), ["v2"; 3], "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_pair_swaps_back_for_a_later_member_and_a_fix_then_reaches_both() {
    let shop = grouped(Shape::Pair, &[(PROD, FOLLOWS), (WORK, FOLLOWS)]).await;
    shop.eb().on_next(WORK, Ending::Fails);
    shop.upload("v2");
    shop.until(|| shop.runs(PROD) == "v2 a").await;
    shop.order("freeze production").await;
    shop.order("resume shop-work").await;
    shop.minutes(20).await;
    assert_eq!(versions(&shop, &[PROD, WORK]), ["v1"; 2], "a freeze stops no way back");
    shop.order("resume production").await;
    shop.ship("v3").await;
    shop.minutes(10).await;
    assert_eq!(versions(&shop, &[PROD, WORK]), ["v3"; 2]);
    assert_eq!(shop.verdicts().await, ["good", "good", "rolled-back", "good", "good"]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_on_the_first_member_reaches_no_other_and_holds_no_settings_back() {
    for shape in SHAPES {
        let shop = production(shape).await;
        shop.eb().on_next(WORK, Ending::Fails);
        shop.ship("v2").await;
        shop.roll_out_mode("b").await;
        assert_eq!([shop.runs(WORK), shop.runs(PROD)], ["v1 b"; 2], "{shape:?}");
        assert_eq!(shop.sent("\"v2\""), [WORK]);
        shop.order("retry production").await;
        shop.minutes(25).await;
        assert_eq!([shop.runs(WORK), shop.runs(PROD)], ["v2 b"; 2], "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_starts_until_every_members_gates_admit_it() {
    let closed = format!("{FOLLOWS}, windows: [{{deny: '* * * * *', for: 1h}}]");
    let approved = format!("{FOLLOWS}, approval: always");
    for shape in SHAPES {
        for (keys, shut, open, said) in [
            (FOLLOWS, "freeze shop-prod", "resume shop-prod", "frozen"),
            (FOLLOWS, "suspend shop-prod", "resume shop-prod", "suspended"),
            (FOLLOWS, "deploy shop-prod v1", "resume shop-prod", "held on v1"),
            (&approved, "status", "approve production --yes", "waits for `beanpole approve`"),
            (&closed, "status", "", "its window is closed"),
        ] {
            let shop = grouped(shape, &[(WORK, FOLLOWS), (PROD, keys)]).await;
            shop.order(shut).await;
            shop.ship("v2").await;
            assert_eq!(shop.sent("\"v2\""), NOTHING, "{shape:?} {said}");
            let status = shop.cli("status shop-work").await.words();
            assert!(
                status.contains("once shop-prod can take it") && status.contains(said),
                "{status}"
            );
            if open.is_empty() {
                shop.manifest(&group_manifest(&shop, &[(WORK, FOLLOWS), (PROD, FOLLOWS)]));
            } else {
                shop.order(open).await;
            }
            shop.minutes(14).await;
            assert_eq!(versions(&shop, &[WORK, PROD]), ["v2"; 2], "{shape:?} {said}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_version_that_has_begun_passes_a_window_and_goes_before_a_newer_one() {
    for shape in SHAPES {
        let shop = production(shape).await;
        shop.upload("v2");
        shop.until(|| shop.label(WORK) == "v2").await;
        let closed = format!("{FOLLOWS}, windows: [{{deny: '* * * * *', for: 1h}}]");
        shop.manifest(&group_manifest(&shop, &[(WORK, FOLLOWS), (PROD, &closed)]));
        shop.ship("v3").await;
        shop.minutes(10).await;
        assert_eq!(versions(&shop, &[WORK, PROD]), ["v2"; 2], "{shape:?}");
        shop.manifest(&group_manifest(&shop, &[(WORK, FOLLOWS), (PROD, FOLLOWS)]));
        shop.minutes(20).await;
        assert_eq!(versions(&shop, &[WORK, PROD]), ["v3"; 2], "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_member_that_cannot_take_its_turn_sends_the_others_back() {
    let shop = production(Shape::Lone).await;
    shop.upload("v2");
    shop.until(|| shop.label(WORK) == "v2").await;
    shop.eb().call("TerminateEnvironment", serde_json::json!({ "EnvironmentName": PROD })).unwrap();
    shop.minutes(25).await;
    assert_eq!(shop.updates(WORK), ["v1", "v2", "v1"]);
    assert_paged(&shop, "It cannot follow its group to v2: terminated");
}

#[tokio::test(start_paused = true)]
async fn a_fix_overtakes_a_rollout_that_is_stuck_and_its_failure_leads_all_the_way_back() {
    let shop = production(Shape::Lone).await;
    shop.eb().on_label("v2", Ending::Turns(Health::Grey, std::time::Duration::ZERO));
    shop.upload("v2");
    shop.minutes(25).await;
    assert_eq!(versions(&shop, &[WORK, PROD]), ["v2", "v1"]);
    shop.eb().on_next(PROD, Ending::Fails);
    shop.ship("v3").await;
    shop.minutes(15).await;
    assert_eq!(shop.updates(WORK), ["v1", "v2", "v3", "v1"]);
    assert_eq!(versions(&shop, &[WORK, PROD]), ["v1"; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_withdrawn_proof_takes_back_what_has_begun() {
    let promotes = "template: web, promote: shop-staging, soak: 0s";
    for shape in SHAPES {
        let shop = grouped(shape, &[(STAGING, FOLLOWS), (WORK, promotes), (PROD, promotes)]).await;
        shop.upload("v2");
        shop.until(|| shop.label(WORK) == "v2").await;
        shop.order("rollback shop-staging").await;
        shop.minutes(15).await;
        assert_eq!(versions(&shop, &[WORK, PROD]), ["v1"; 2], "{shape:?}");
        assert_paged(&shop, "its proof was withdrawn");
        shop.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_member_proves_a_version_only_once_its_whole_group_has_it() {
    let follower = "template: web, promote: shop-work, soak: 0s";
    let shop = grouped(Shape::Lone, &[(WORK, FOLLOWS), (PROD, FOLLOWS), (STAGING, follower)]).await;
    shop.eb().on_next(PROD, Ending::Fails);
    shop.ship("v2").await;
    shop.minutes(10).await;
    assert_eq!(shop.updates(STAGING), ["v1"]);
    shop.ship("v3").await;
    assert_eq!(shop.updates(STAGING), ["v1", "v3"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_check_is_a_failure_of_the_group() {
    let checked = format!("{FOLLOWS}, checks: smoke");
    for shape in SHAPES {
        let shop = grouped(shape, &[(WORK, &checked), (PROD, &checked)]).await;
        assert_eq!(push(&shop, "v2", "--wait").await.code, 3);
        shop.minutes(10).await;
        assert_eq!(shop.sent("\"v2\""), [WORK]);
        shop.order("answer production smoke pass").await;
        let waited = shop.cli("wait production --json").await;
        assert_eq!((waited.code, text(&waited.json()["checks"][0]["environment"])), (3, PROD));
        shop.order("answer production smoke fail").await;
        assert_eq!(shop.cli("wait production").await.code, 1);
        shop.minutes(10).await;
        assert_eq!(versions(&shop, &[WORK, PROD]), ["v1"; 2], "{shape:?}");
        assert_eq!(shop.said("Check Requested").len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rejection_goes_back_in_reverse_order_and_waits_for_no_member_that_is_suspended() {
    for shape in SHAPES {
        let shop = three(shape, FOLLOWS).await;
        shop.ship("v2").await;
        shop.minutes(10).await;
        shop.order("suspend shop-work").await;
        let from = shop.published().len();
        shop.order("reject shop v2 --yes").await;
        shop.minutes(10).await;
        let expected = [PROD, JOBS]
            .map(|it| ["Started", "Succeeded"].map(|step| format!("{it} Rollback {step} v1")));
        assert_eq!(steps(&shop, from), expected.concat(), "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_suspended_member_pages_and_goes_back_once_it_is_resumed() {
    let shop = production(Shape::Lone).await;
    shop.eb().on_next(PROD, Ending::Fails);
    shop.upload("v2");
    shop.until(|| shop.label(WORK) == "v2").await;
    shop.order("suspend shop-work").await;
    shop.minutes(20).await;
    assert_paged(
        &shop,
        "it runs v2, which its group has given up, and stays since it is suspended",
    );
    shop.order("resume shop-work").await;
    shop.minutes(6).await;
    assert_eq!(versions(&shop, &[WORK, PROD]), ["v1"; 2]);
}

#[tokio::test(start_paused = true)]
async fn settings_that_were_pinned_with_a_version_wait_for_the_members_turn() {
    let pinned =
        |label: &str| format!("template: web, version: {label}, {}", own(&format!("FOR: {label}")));
    let shop = grouped(Shape::Lone, &[(WORK, &pinned("v1")), (PROD, &pinned("v1"))]).await;
    shop.upload("v2");
    shop.eb().on_label("v2", Ending::Fails);
    let manifest = group_manifest(&shop, &[(WORK, &pinned("v2")), (PROD, &pinned("v2"))]);
    shop.apply_manifest(&manifest, &[("MODE", "a")], "--yes").await;
    shop.minutes(25).await;
    assert_eq!([shop.variable(WORK, "FOR"), shop.variable(PROD, "FOR")], ["v1"; 2]);
    assert!(!shop.sent("\"v2\"").contains(&PROD.to_owned()));
}

#[tokio::test(start_paused = true)]
async fn cleanup_keeps_what_the_members_would_go_back_to() {
    let shop = production(Shape::Lone).await;
    let rules = "retention: {keep_last: 0, keep_days: 0, keep_per_environment: 0}";
    let manifest =
        group_manifest(&shop, &[(WORK, FOLLOWS), (PROD, &format!("{FOLLOWS}, checks: smoke"))]);
    shop.manifest(&format!("{manifest}{rules}"));
    shop.ship("v2").await;
    shop.clean_up().await;
    write_answer(&shop, &request(&shop), FAIL);
    shop.until(|| shop.label(PROD) == "v1").await;
    shop.minutes(10).await;
    assert_eq!(versions(&shop, &[WORK, PROD]), ["v1"; 2]);
    assert!(shop.said("Version Restored").is_empty());
}

#[tokio::test(start_paused = true)]
async fn members_are_launched_in_order() {
    let world = World::new(&[]).await;
    world.template("web", &[]);
    let keys = format!("{{{FOLLOWS}, create: true}}");
    world.manifest(&format!("{{environments: {{shop-work: {keys}, shop-prod: {keys}}}, groups: {{production: [shop-work, shop-prod]}}}}"));
    assert_eq!(push(&world, "v1", "--wait").await.code, 0);
    let expected = [WORK, PROD]
        .map(|it| ["Started", "Succeeded"].map(|step| format!("{it} Rollout {step} v1")));
    assert_eq!(steps(&world, 0), expected.concat());
}

#[tokio::test(start_paused = true)]
async fn a_member_whose_settings_cannot_be_read_goes_back_all_the_same() {
    let shop = production(Shape::Lone).await;
    shop.eb().on_next(PROD, Ending::Fails);
    shop.upload("v2");
    shop.until(|| shop.sent("\"v2\"").len() == 2).await;
    let is_read =
        |call: &beanpole::sandbox::Call| call.operation == "DescribeConfigurationSettings";
    shop.faults(move |call| is_read(call).then_some(beanpole::sandbox::Fault::Denied));
    shop.set_mode("b");
    shop.minutes(15).await;
    assert_eq!(versions(&shop, &[WORK, PROD]), ["v1"; 2]);
}
