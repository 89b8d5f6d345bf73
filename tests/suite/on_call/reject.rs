//! `reject`: a version goes back everywhere, and stays out.

use super::*;

#[tokio::test(start_paused = true)]
async fn each_entry_goes_back_and_a_fix_follows_unasked() {
    for shape in SHAPES {
        let shop = Shop::new(shape, &[(STAGING, FOLLOWS), (PROD, PROMOTES)]).await;
        for label in ["v1", "v2"] {
            shop.ship(label).await;
            shop.minutes(15).await;
        }
        shop.roll_out_mode("b").await;
        shop.minutes(15).await;
        let said = shop.order("reject shop v2 --reason leaks").await;
        for name in [STAGING, PROD] {
            assert!(said.contains(&format!("{name} goes back from v2 to v1\n")), "{said}");
        }
        shop.minutes(15).await;
        assert_eq!([shop.runs(STAGING), shop.runs(PROD)], ["v1 b", "v1 b"], "{shape:?}");
        for started in shop.said("Rollback Started") {
            assert_eq!([&started["cause"], &started["reason"]], ["the rejection of v2", "leaks"]);
        }
        assert_eq!(shop.said("Version Withdrawn")[0]["label"], "v2");
        assert!(shop.verdicts().await.contains(&"rolled-back".into()));

        shop.order("retry shop-staging").await;
        shop.upload("v2");
        shop.minutes(16).await;
        shop.assert_at_rest().await;
        assert_eq!(shop.runs(STAGING), "v1 b");
        assert_eq!(shop.cli("plan shop --check").await.code, 0);
        assert_eq!(paged(&shop), NOTHING);

        shop.ship("v3").await;
        shop.minutes(15).await;
        assert_eq!([shop.runs(STAGING), shop.runs(PROD)], ["v3 b", "v3 b"], "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn it_passes_every_gate_and_ends_no_stop() {
    for shape in SHAPES {
        let shop = following(shape).await;
        shop.ship("v2").await;
        shop.entries(&[(PROD, &format!("{FOLLOWS}, approval: always, rollback: false"))]);
        shop.order("freeze shop-prod").await;
        shop.set_mode("b");
        shop.minutes(1).await;
        shop.order("reject shop v2").await;
        shop.minutes(15).await;
        assert_eq!(shop.runs(PROD), "v1 a", "{shape:?}");
        let stops = summary(&shop, PROD).await["stops"].take();
        assert_eq!((stops.as_array().unwrap().len(), text(&stops[0]["kind"])), (1, "freeze"));
        shop.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn one_that_is_on_its_way_goes_back_too() {
    for (shape, seconds) in [(Shape::Lone, 20), (Shape::Pair, 20), (Shape::Pair, 270)] {
        let shop = following(shape).await;
        shop.upload("v2");
        shop.advance(Duration::from_secs(seconds)).await;
        let said = shop.order("reject shop v2").await;
        assert!(said.contains("shop-prod "), "{said}");
        shop.minutes(20).await;
        assert_eq!(shop.runs(PROD), "v1 a", "{shape:?} {seconds}");
        shop.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_proof_of_it_promotes_nothing_and_it_cannot_be_approved() {
    let manual = format!("{PROMOTES}, approval: manual");
    let shop = Shop::new(Shape::Lone, &[(STAGING, FOLLOWS), (PROD, &manual)]).await;
    shop.ship("v1").await;
    shop.order("freeze shop-prod").await;
    shop.order("approve shop-prod v1").await;
    shop.minutes(1).await;
    assert!(shop.order("reject shop v1").await.contains("shop-prod will not take v1"));
    shop.order("deploy shop-staging v1").await;
    shop.order("resume shop-prod").await;
    shop.minutes(30).await;
    assert_eq!([shop.runs(STAGING), shop.runs(PROD)], ["v1 a", "v0 a"]);
    let refused = shop.cli("approve shop-prod v1").await;
    assert!(refused.code == 1 && refused.err.contains("v1 was rejected"), "{refused:?}");
}

#[tokio::test(start_paused = true)]
async fn deploy_forces_it_until_resume_and_says_so() {
    for shape in SHAPES {
        let shop = following(shape).await;
        shop.ship("v2").await;
        shop.order("reject shop v2 --reason leaks").await;
        shop.minutes(15).await;
        let said = shop.order("deploy shop-prod v2").await;
        assert!(said.contains("v2 was rejected by") && said.contains("(reason: leaks)"), "{said}");
        shop.minutes(31).await;
        assert_eq!(shop.runs(PROD), "v2 a", "{shape:?}");
        shop.order("resume shop-prod").await;
        shop.minutes(15).await;
        assert_eq!(shop.runs(PROD), "v1 a", "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_earlier_hold_moves_and_stays_a_hold() {
    for shape in SHAPES {
        let shop = following(shape).await;
        shop.ship("v2").await;
        shop.order("deploy shop-prod v2").await;
        assert!(shop.order("reject shop v2").await.contains("to v1, and stays held there"));
        shop.ship("v3").await;
        assert_eq!(shop.runs(PROD), "v1 a", "{shape:?}");
        shop.order("resume shop-prod").await;
        shop.minutes(15).await;
        assert_eq!(shop.runs(PROD), "v3 a", "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_suspension_keeps_it_there_and_a_person_is_told() {
    let shop = following(Shape::Lone).await;
    shop.ship("v2").await;
    shop.order("suspend shop-prod").await;
    assert!(shop.order("reject shop v2").await.contains("stays on v2, since it is suspended"));
    shop.minutes(20).await;
    assert_eq!(shop.runs(PROD), "v2 a");
    assert_eq!(summary(&shop, PROD).await["advice"]["command"], "beanpole rollback shop-prod");
    shop.order("resume shop-prod").await;
    shop.minutes(10).await;
    assert_eq!(shop.runs(PROD), "v1 a");
    assert_eq!(paged(&shop), ["Change Refused act", "Alert Cleared resolved"]);
}

#[tokio::test(start_paused = true)]
async fn no_way_back_leads_to_it() {
    for (shape, ending) in [(Shape::Lone, SICKENS), (Shape::Pair, FAILS_UNDER_TRAFFIC)] {
        let shop = following(shape).await;
        shop.ship("v2").await;
        shop.eb().on_label("v3", ending);
        shop.upload("v3");
        shop.until(|| shop.runs(PROD) == "v3 a").await;
        shop.order("reject shop v2").await;
        shop.clear_calls();
        shop.minutes(25).await;
        assert_eq!(
            (shop.runs(PROD), shop.health(PROD)),
            ("v1 a".into(), Health::Green),
            "{shape:?}"
        );
        assert_eq!(shop.sent("\"v2\""), NOTHING);
        assert_eq!(shop.swaps(), usize::from(shape == Shape::Pair));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_by_hand_passes_over_it() {
    let shop = following(Shape::Lone).await;
    shop.ship("v2").await;
    shop.ship("v3").await;
    shop.order("reject shop v2").await;
    assert!(shop.cli("rollback shop-prod --to 3").await.err.contains("v2 was rejected"));
    shop.order("rollback shop-prod").await;
    assert_eq!(shop.runs(PROD), "v1 a");
}

#[tokio::test(start_paused = true)]
async fn a_rollback_or_a_resume_meanwhile_changes_no_more_than_it_names() {
    for (command, is_held) in [("rollback shop-prod", true), ("resume shop-prod", false)] {
        let shop = following(Shape::Lone).await;
        shop.ship("v2").await;
        shop.order("freeze shop-prod").await;
        shop.order("reject shop v2").await;
        shop.advance(Duration::from_secs(20)).await;
        shop.order(command).await;
        shop.minutes(15).await;
        assert_eq!(shop.runs(PROD), "v1 a", "{command}");
        assert_eq!(
            summary(&shop, PROD).await["stops"].as_array().unwrap().len(),
            2 * usize::from(is_held)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_upload_before_it_takes_its_place_in_the_queue() {
    let shop = following(Shape::Lone).await;
    shop.order("freeze shop-prod").await;
    shop.ship("v2").await;
    shop.ship("v3").await;
    assert!(shop.order("reject shop v3").await.contains("will not take v3, and waits for v2"));
    shop.order("resume shop-prod").await;
    shop.minutes(10).await;
    assert_eq!(shop.updates(PROD), ["v1", "v2"]);
}

#[tokio::test(start_paused = true)]
async fn with_no_good_version_it_stays_until_a_fix() {
    let shop = Shop::new(Shape::Lone, &[(PROD, FOLLOWS)]).await;
    assert!(shop.order("reject shop v0").await.contains("since it has no good version"));
    shop.ship("v1").await;
    assert_eq!(shop.runs(PROD), "v1 a");
    assert_eq!(paged(&shop), ["Change Refused act", "Alert Cleared resolved"]);
}

#[tokio::test(start_paused = true)]
async fn it_can_be_undone_and_a_wrong_label_changes_nothing() {
    for shape in SHAPES {
        let shop = following(shape).await;
        shop.ship("v2").await;
        assert!(shop.cli("reject shop v9").await.err.contains("shop has no version v9"));
        assert!(shop.cli("reject shop v2 --undo").await.err.contains("v2 is not rejected"));
        shop.order("reject shop v2").await;
        shop.minutes(15).await;
        assert!(shop.order("versions shop").await.contains("v2 was rejected by"));
        assert!(shop.order("reject shop v2 --undo").await.contains("shop-prod takes v2"));
        shop.minutes(15).await;
        assert_eq!(shop.runs(PROD), "v2 a", "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_push_of_it_fails_at_once_and_a_push_of_the_fix_waits_for_its_turn() {
    let shop = following(Shape::Lone).await;
    shop.ship("v2").await;
    shop.order("reject shop v2").await;
    let folder = tempfile::tempdir().unwrap();
    for (label, code) in [("v2", 1), ("v3", 0)] {
        let file = folder.path().join(format!("{label}.zip"));
        std::fs::write(&file, crate::world::bundle(label)).unwrap();
        let run = shop.cli(&format!("push shop {} --wait", file.display())).await;
        assert_eq!(
            (run.code, run.err.contains("failed: v2 was rejected")),
            (code, code == 1),
            "{run:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_launched_on_it() {
    let shop = following(Shape::Lone).await;
    shop.ship("v2").await;
    shop.order("reject shop v2").await;
    shop.entries(&[(PROD, FOLLOWS), ("shop-new", "template: web, version: v2, create: true")]);
    shop.minutes(20).await;
    assert!(shop.eb().environment("shop-new").is_none());
}

#[tokio::test(start_paused = true)]
async fn a_pair_whose_last_good_version_fails_goes_to_the_one_before() {
    let shop = following(Shape::Pair).await;
    shop.ship("v2").await;
    shop.roll_out_mode("b").await;
    shop.eb().on_label("v1", SICKENS);
    shop.order("reject shop v2").await;
    shop.minutes(45).await;
    assert_eq!(shop.runs(PROD), "v0 b");
    shop.ship("v3").await;
    assert_eq!(shop.runs(PROD), "v3 b");
}

#[tokio::test(start_paused = true)]
async fn a_pair_that_cannot_go_back_says_so_and_takes_a_fix() {
    let shop = following(Shape::Pair).await;
    shop.ship("v2").await;
    shop.eb().set_health(if shop.serving(PROD) == BLUE { GREEN } else { BLUE }, Health::Red);
    shop.minutes(20).await;
    shop.order("reject shop v2").await;
    shop.minutes(31).await;
    let told = messages(&shop, "Change Refused");
    let is_it = |it: &&String| {
        it.contains("it runs v2, which was rejected, and stays since the way back is blocked")
    };
    assert_eq!(told.iter().filter(is_it).count(), 1, "{told:?}");
    shop.ship("v3").await;
    assert_eq!(shop.runs(PROD), "v3 a");
    assert!(messages(&shop, "Alert Cleared").iter().any(|it| it.contains("it runs v2")));
}

#[tokio::test(start_paused = true)]
async fn a_hold_on_a_hotfix_that_failed_does_not_keep_it() {
    for shape in SHAPES {
        let shop = following(shape).await;
        shop.ship("v2").await;
        shop.order("freeze shop-prod").await;
        shop.eb().on_label("v3", Ending::Fails);
        shop.ship("v3").await;
        assert_eq!(shop.cli("deploy shop-prod v3").await.code, 1);
        shop.minutes(15).await;
        assert!(
            shop.order("reject shop v2").await.contains("goes back from v2 to v1"),
            "{shape:?}"
        );
        shop.minutes(20).await;
        assert_eq!(shop.runs(PROD), "v1 a", "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn someone_elses_deploy_of_it_goes_back_to_what_is_held() {
    let shop = following(Shape::Lone).await;
    shop.ship("v2").await;
    shop.order("deploy shop-prod v0").await;
    shop.order("reject shop v2").await;
    shop.eb().deploy(PROD, "v2").unwrap();
    shop.minutes(20).await;
    assert_eq!(shop.runs(PROD), "v0 a");
}

#[tokio::test(start_paused = true)]
async fn it_takes_no_place_among_the_good_versions_until_it_is_undone() {
    let shop = following(Shape::Lone).await;
    shop.ship("v2").await;
    shop.ship("v3").await;
    shop.manifest(&format!(
        "{}retention: {{keep_last: 1, keep_per_environment: 1}}",
        shop.manifest_text(&[(PROD, FOLLOWS)])
    ));
    shop.order("reject shop v2").await;
    shop.minutes(2).await;
    let versions = shop.cli("versions shop --json").await.json()["versions"].take();
    let is_needed = |it: &&Value| !it["needed_by"].as_array().unwrap().is_empty();
    assert_eq!(
        Vec::from_iter(
            versions.as_array().unwrap().iter().filter(is_needed).map(|it| &it["label"])
        ),
        ["v3", "v1"]
    );
    shop.eb().set_health(PROD, Health::Red);
    assert_eq!(summary(&shop, PROD).await["advice"]["does"], "goes back to v1");
    shop.order("reject shop v2 --undo").await;
    shop.order("rollback shop-prod").await;
    assert_eq!(shop.runs(PROD), "v2 a");
}
