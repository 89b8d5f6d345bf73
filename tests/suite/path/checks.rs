//! Checks: a release waits for an answer, and counts only once it has passed.

use beanpole::sandbox::{Ending, Fault, Health};

use super::*;
use crate::world::{assert_said, messages};

const CHECKED: &str = "template: web, follow: 'v*', checks: [smoke]";

async fn checked(shape: Shape) -> Shop {
    Shop::new(shape, &[(PROD, CHECKED)]).await
}

async fn until_asked(shop: &Shop) -> Value {
    let before = shop.said("Check Requested").len();
    shop.until(|| shop.said("Check Requested").len() > before).await;
    request(shop)
}

/// `shop-prod` has passed its check on `v1`, and waits for that of `v2`.
async fn asking(shape: Shape) -> (Shop, Value) {
    let shop = checked(shape).await;
    shop.upload("v1");
    write_answer(&shop, &until_asked(&shop).await, PASS);
    shop.minutes(12).await;
    shop.upload("v2");
    let request = until_asked(&shop).await;
    (shop, request)
}

#[tokio::test(start_paused = true)]
async fn one_job_pushes_tests_answers_and_waits() {
    for shape in SHAPES {
        let shop = checked(shape).await;
        assert!(shop.said("Check Requested").is_empty(), "what ran already is not checked");
        let pushed = push(&shop, "v1", "--wait --json").await;
        assert_eq!(pushed.code, 3, "{pushed:?}");
        let (check, event) = (pushed.json()["checks"][0].take(), request(&shop));
        let tested = if shape == Shape::Pair { GREEN } else { PROD };
        assert_eq!(text(&check["url"]), format!("http://{}", shop.env(tested).cname.unwrap()));
        assert_eq!([&event["url"], &event["check_id"]], [&check["url"], &check["id"]]);
        assert_eq!((&event["release"], text(&event["label"])), (&2.into(), "v1"));
        assert!(pushed.err.contains(text(&check["url"])), "{pushed:?}");
        shop.minutes(10).await;
        assert_eq!((shop.swaps(), shop.said("Rollout Succeeded").len()), (0, 0));

        let answer = format!("answer shop-prod smoke pass --id {}", text(&check["id"]));
        let answered = shop.cli_as("uploader+answerer", &answer).await;
        assert!(answered.code == 0 && answered.out.contains("has passed for v1"), "{answered:?}");
        assert_eq!(shop.cli("wait shop-prod").await.code, 0);
        assert_eq!(shop.summary().await, ["1 v0 good", "2 v1 good*"]);
        assert_eq!((shop.said("Check Requested").len(), pages(&shop).len()), (1, 0));
        shop.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_fail_or_a_timeout_is_taken_back_like_bad_health() {
    for shape in SHAPES {
        for (answer, why) in [(Some(FAIL), "the cart is empty"), (None, "had no answer by")] {
            let (shop, request) = asking(shape).await;
            let swaps = shop.swaps();
            answer.inspect(|answer| write_answer(&shop, &request, answer));
            shop.minutes(if answer.is_some() { 8 } else { 38 }).await;
            assert_said(&shop, "Rollout Failed", why);
            assert_eq!((shop.runs(PROD), shop.swaps()), ("v1 a".into(), swaps), "{shape:?}");
            assert_eq!(shop.verdicts().await, ["good", "good", "failed"]);
            assert_eq!(shop.said("Check Requested").len(), 2, "the rollback is not checked");
            shop.assert_at_rest().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_counts_only_for_its_own_request() {
    for shape in SHAPES {
        let (shop, old) = asking(shape).await;
        shop.upload("v3");
        let new = until_asked(&shop).await;
        write_answer(&shop, &old, PASS);
        let late =
            shop.cli(&format!("answer shop-prod smoke pass --id {}", text(&old["check_id"]))).await;
        assert!(late.code == 1 && late.err.contains("another request is open"), "{late:?}");
        shop.minutes(10).await;
        assert_eq!(shop.verdicts().await, ["good", "good", "superseded", "pending"]);

        // The first answer is final, and `retry` makes a new request.
        write_answer(&shop, &new, FAIL);
        write_answer(&shop, &new, PASS);
        shop.minutes(10).await;
        assert_eq!(shop.runs(PROD), "v1 a");
        shop.order("retry shop-prod").await;
        let again = until_asked(&shop).await;
        assert!(again["check_id"] != new["check_id"] && again["label"] == "v3", "{again}");
        shop.order("answer shop-prod smoke pass").await;
        shop.minutes(10).await;
        assert_eq!(shop.summary().await.pop().unwrap(), "5 v3 good*");
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_no_answer_is_told_once_and_a_real_one_still_counts() {
    let (shop, request) = asking(Shape::Lone).await;
    write_answer(&shop, &request, "OK");
    shop.minutes(5).await;
    assert_paged(&shop, "is no answer");
    write_answer(&shop, &request, "\u{feff}{\r\n  \"result\": \"pass\", \"took\": 3\r\n}\r\n");
    shop.minutes(2).await;
    assert_eq!(shop.verdicts().await, ["good", "good", "good"]);
}

#[tokio::test(start_paused = true)]
async fn every_check_must_pass_and_each_has_its_own_timeout() {
    let keys = "template: web, follow: 'v*', checks: [smoke, {name: soak-test, timeout: 2h}]";
    let shop = Shop::new(Shape::Pair, &[(PROD, keys)]).await;
    shop.ship("v1").await;
    let wrong = shop.cli("answer shop-prod smok pass").await;
    assert!(wrong.code == 1 && wrong.err.contains("it waits for smoke, soak-test"), "{wrong:?}");
    shop.order("answer shop-prod smoke pass").await;
    shop.minutes(90).await;
    assert!(shop.order("status shop-prod").await.contains("the check soak-test of"));
    assert_eq!(shop.swaps(), 0);
    shop.order("answer shop-prod soak-test pass --reason fine").await;
    shop.minutes(5).await;
    assert_eq!(shop.runs(PROD), "v1 a");
    assert_eq!(shop.said("Check Answered")[1]["reason"], "fine");
}

#[tokio::test(start_paused = true)]
async fn bad_health_fails_a_release_whose_check_is_open() {
    let (shop, request) = asking(Shape::Lone).await;
    shop.minutes(10).await;
    shop.eb().set_health(PROD, Health::Red);
    shop.until(|| shop.label(PROD) == "v1").await;
    write_answer(&shop, &request, PASS);
    shop.minutes(10).await;
    assert_said(&shop, "Rollout Failed", "its health turned Red");
    assert_eq!(shop.said("Check Answered").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn no_check_delays_a_rollback() {
    for shape in SHAPES {
        for command in ["rollback shop-prod", "reject shop v2 --yes"] {
            let (shop, request) = asking(shape).await;
            if shape == Shape::Pair {
                write_answer(&shop, &request, PASS);
                shop.minutes(12).await;
                shop.upload("v3");
                until_asked(&shop).await;
                shop.order("freeze shop-prod").await;
            }
            let asked = shop.said("Check Requested").len();
            shop.order(command).await;
            shop.minutes(10).await;
            assert_eq!(shop.runs(PROD), "v1 a", "{shape:?} {command}");
            assert_eq!(shop.said("Check Requested").len(), asked, "{shape:?} {command}");
            shop.minutes(40).await;
            assert_eq!(pages(&shop), NOTHING, "{shape:?} {command}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn settings_are_checked_and_a_restart_is_not() {
    for shape in SHAPES {
        let shop = checked(shape).await;
        shop.order("restart shop-prod --yes").await;
        assert!(shop.said("Check Requested").is_empty());
        shop.set_mode("b");
        write_answer(&shop, &until_asked(&shop).await, FAIL);
        shop.minutes(15).await;
        assert_eq!(shop.runs(PROD), "v0 a", "{shape:?}");
        shop.set_mode("c");
        write_answer(&shop, &until_asked(&shop).await, PASS);
        shop.minutes(15).await;
        assert_eq!((shop.runs(PROD), shop.said("Check Requested").len()), ("v0 c".into(), 2));
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_promoted_until_a_pass_however_it_arrived() {
    let promotes = "template: web, promote: shop-staging, soak: 0s";
    let shop = Shop::new(Shape::Lone, &[(STAGING, CHECKED), (PROD, promotes)]).await;
    shop.ship("v1").await;
    assert_eq!(shop.runs(PROD), "v0 a");
    write_answer(&shop, &request(&shop), PASS);
    shop.minutes(10).await;
    assert_eq!(shop.runs(PROD), "v1 a");

    // A deploy from outside has no watch, and is not taken back.
    shop.eb().add_version("shop", "by-hand");
    shop.eb().deploy(STAGING, "by-hand").unwrap();
    write_answer(&shop, &until_asked(&shop).await, FAIL);
    shop.minutes(30).await;
    assert_said(&shop, "Rollout Failed", "It stays, and proves nothing");
    assert_eq!(versions(&shop, &[STAGING, PROD]), ["by-hand", "v1"]);
    assert!(shop.order("status shop-staging").await.contains("beanpole retry shop-staging"));
    shop.order("retry shop-staging").await;
    shop.minutes(3).await;
    shop.order("answer shop-staging smoke pass").await;
    shop.minutes(10).await;
    assert_eq!(shop.runs(PROD), "by-hand a");
}

#[tokio::test(start_paused = true)]
async fn a_launch_is_checked() {
    let world = World::new(&[]).await;
    world.template("web", &[]);
    world.manifest(&format!("environments: {{shop-prod: {{{CHECKED}, create: true}}}}"));
    assert_eq!(push(&world, "v1", "--wait").await.code, 3);
    assert_eq!(world.cli("answer shop-prod smoke fail").await.code, 0);
    assert_eq!(world.cli("wait shop-prod").await.code, 1);
}

#[tokio::test(start_paused = true)]
async fn an_old_side_is_checked_before_a_deploy_makes_it_live_again() {
    let (shop, request) = asking(Shape::Pair).await;
    write_answer(&shop, &request, PASS);
    shop.minutes(12).await;
    let deployed = shop.cli("deploy shop-prod v1").await;
    assert_eq!((deployed.code, shop.runs(PROD)), (3, "v2 a".into()), "{deployed:?}");
    shop.order("answer shop-prod smoke pass").await;
    shop.minutes(5).await;
    assert_eq!(shop.runs(PROD), "v1 a");
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_cannot_be_read_is_no_pass_and_a_late_look_is_no_timeout() {
    for (outage, ends_on) in [(32, "v2"), (45, "v1")] {
        let (shop, request) = asking(Shape::Lone).await;
        shop.faults(|call| call.param("Key")?.contains("/answers/").then_some(Fault::Denied));
        write_answer(&shop, &request, PASS);
        shop.minutes(outage).await;
        shop.stop_faults();
        shop.minutes(5).await;
        assert_eq!(shop.label(PROD), ends_on, "{:?}", messages(&shop, "Rollout Failed"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_check_is_judged_under_a_broken_manifest_and_ends_with_its_key() {
    let (shop, request) = asking(Shape::Lone).await;
    shop.manifest("environments: [");
    shop.minutes(2).await;
    write_answer(&shop, &request, FAIL);
    shop.minutes(8).await;
    assert_eq!(shop.runs(PROD), "v1 a");
    shop.entries(&[(PROD, CHECKED)]);
    shop.ship("v3").await;
    let applied = shop.apply(&[(PROD, FOLLOWS)], &[("MODE", "a")], "--yes").await;
    assert!(format!("{applied:?}").contains("drops the check smoke"), "{applied:?}");
    shop.minutes(2).await;
    assert_eq!(shop.summary().await.pop().unwrap(), "4 v3 good*");
}

#[tokio::test(start_paused = true)]
async fn settings_keep_their_check_and_their_way_back_when_a_version_fails_beside_them() {
    let shop = checked(Shape::Lone).await;
    shop.set_mode("b");
    until_asked(&shop).await;
    shop.eb().on_label("v1", Ending::Fails);
    shop.upload("v1");
    write_answer(&shop, &until_asked(&shop).await, FAIL);
    shop.minutes(8).await;
    assert_eq!(shop.runs(PROD), "v0 a");
}

#[tokio::test(start_paused = true)]
async fn a_version_keeps_its_check_and_its_way_back_through_a_rollback_of_settings() {
    let shop = checked(Shape::Lone).await;
    shop.set_mode("b");
    write_answer(&shop, &until_asked(&shop).await, PASS);
    shop.minutes(2).await;
    shop.upload("v1");
    until_asked(&shop).await;
    shop.order("rollback shop-prod --settings").await;
    shop.minutes(2).await;
    write_answer(&shop, &request(&shop), FAIL);
    shop.minutes(8).await;
    assert_eq!(shop.runs(PROD), "v0 a");
}

#[tokio::test(start_paused = true)]
async fn a_repair_of_drift_is_not_checked() {
    for shape in SHAPES {
        let shop = Shop::new(shape, &[(PROD, &format!("{CHECKED}, drift: repair"))]).await;
        shop.upload("v1");
        write_answer(&shop, &until_asked(&shop).await, PASS);
        shop.minutes(10).await;
        shop.eb().deploy(&shop.serving(PROD), "v0").unwrap();
        shop.minutes(12).await;
        assert_eq!((shop.runs(PROD), shop.said("Check Requested").len()), ("v1 a".into(), 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_release_that_someone_swaps_in_unchecked_goes_back_to_what_users_had() {
    let (shop, request) = asking(Shape::Pair).await;
    let sides =
        serde_json::json!({ "SourceEnvironmentName": BLUE, "DestinationEnvironmentName": GREEN });
    shop.eb().call("SwapEnvironmentCNAMEs", sides).unwrap();
    shop.minutes(3).await;
    write_answer(&shop, &request, FAIL);
    shop.minutes(10).await;
    assert_eq!(shop.runs(PROD), "v1 a");
}

#[tokio::test(start_paused = true)]
async fn a_request_ends_when_its_release_is_no_longer_to_go_live() {
    let (shop, _) = asking(Shape::Pair).await;
    shop.order("deploy shop-prod v1").await;
    shop.minutes(35).await;
    assert_eq!(messages(&shop, "Rollout Failed"), NOTHING);
    shop.order("resume shop-prod").await;
    assert_eq!((text(&until_asked(&shop).await["label"]), shop.runs(PROD)), ("v2", "v1 a".into()));
}

#[tokio::test(start_paused = true)]
async fn a_fail_of_new_settings_is_not_put_down_to_the_version_that_an_idle_side_caught_up_with() {
    let shop = checked(Shape::Pair).await;
    shop.upload("v1");
    write_answer(&shop, &until_asked(&shop).await, PASS);
    shop.minutes(12).await;
    shop.set_mode("b");
    write_answer(&shop, &until_asked(&shop).await, FAIL);
    shop.minutes(5).await;
    assert_said(&shop, "Rollout Failed", "The change of MODE failed");
}

#[tokio::test(start_paused = true)]
async fn an_apply_ends_at_a_check_while_others_wait_for_their_turn() {
    let entries = [(PROD, CHECKED), (WORK, CHECKED)];
    let shop = Shop::new(Shape::Lone, &entries).await;
    let applied = shop.apply(&entries, &[("MODE", "b")], "--yes --wait --json").await;
    assert_eq!(
        (applied.code, applied.json()["checks"].as_array().unwrap().len()),
        (3, 1),
        "{applied:?}"
    );
    let status = shop.cli("status shop-prod").await.words();
    assert!(
        status.contains(&format!("the check smoke of {} waits", text(&request(&shop)["url"]))),
        "{status}"
    );
    shop.order("answer shop-prod smoke pass").await;
    assert_eq!(shop.cli("wait shop-work").await.code, 3);
}
