//! Commands that are given to a group.

use beanpole::sandbox::Ending;

use super::*;

const BOTH: [&str; 2] = [WORK, PROD];

async fn on_v2(shape: Shape) -> Shop {
    let shop = production(shape).await;
    shop.ship("v2").await;
    shop.minutes(6).await;
    shop
}

#[tokio::test(start_paused = true)]
async fn a_rollback_goes_in_reverse_order_and_each_one_further() {
    for shape in SHAPES {
        let shop = on_v2(shape).await;
        shop.order("freeze production").await;
        let from = shop.published().len();
        shop.order("rollback production").await;
        let expected = [PROD, WORK]
            .map(|it| ["Started", "Succeeded"].map(|step| format!("{it} Rollback {step} v1")));
        assert_eq!(steps(&shop, from), expected.concat(), "{shape:?}");
        shop.order("rollback production").await;
        assert_eq!(versions(&shop, &BOTH), ["v0"; 2], "{shape:?}");
        let none = shop.cli("rollback production").await;
        assert!(none.code == 1 && none.err.contains("on every member"), "{none:?}");
        shop.order("resume production").await;
        shop.order("resume production").await;
        shop.minutes(20).await;
        assert_eq!(versions(&shop, &BOTH), ["v0"; 2], "what was rolled back stays out");
        shop.ship("v3").await;
        shop.minutes(5).await;
        assert_eq!(versions(&shop, &BOTH), ["v3"; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_brings_members_that_are_apart_together_and_goes_no_further() {
    for shape in SHAPES {
        for case in ["in mid-rollout", "after one alone", "after a failure"] {
            let shop = production(shape).await;
            match case {
                "in mid-rollout" => {
                    shop.upload("v2");
                    shop.until(|| shop.label(WORK) == "v2").await;
                }
                "after one alone" => {
                    shop.ship("v2").await;
                    let said = shop.order("rollback shop-prod").await;
                    assert!(said.contains("give the command to production"), "{said}");
                    assert_eq!(versions(&shop, &BOTH), ["v2", "v1"]);
                }
                _ => {
                    shop.eb().on_next(WORK, Ending::Fails);
                    shop.ship("v2").await;
                }
            }
            shop.order("rollback production").await;
            shop.minutes(20).await;
            assert_eq!(versions(&shop, &BOTH), ["v1"; 2], "{shape:?} {case}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_of_one_member_in_mid_rollout_takes_the_others_back() {
    let shop = production(Shape::Lone).await;
    shop.upload("v2");
    shop.until(|| shop.label(PROD) == "v2").await;
    shop.order("rollback shop-prod").await;
    shop.minutes(8).await;
    assert_eq!(versions(&shop, &BOTH), ["v1"; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_deploy_goes_in_order_past_the_gates() {
    for shape in SHAPES {
        let shop = production(shape).await;
        shop.order("freeze production").await;
        shop.upload("fix-1");
        shop.minutes(1).await;
        let from = shop.published().len();
        shop.order("deploy production fix-1").await;
        let expected = BOTH
            .map(|it| ["Started", "Succeeded"].map(|step| format!("{it} Rollout {step} fix-1")));
        assert_eq!(steps(&shop, from), expected.concat(), "{shape:?}");
        shop.minutes(3).await;
        shop.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_deploy_that_fails_on_any_member_leaves_all_as_they_were() {
    for shape in SHAPES {
        for order in [[WORK, PROD], [PROD, WORK]] {
            let shop = grouped(shape, &order.map(|name| (name, FOLLOWS))).await;
            shop.upload("fix-1");
            shop.minutes(1).await;
            shop.eb().on_next(WORK, Ending::Fails);
            let deployed = shop.cli("deploy production fix-1").await;
            assert_eq!(deployed.code, 1, "{deployed:?}");
            shop.minutes(20).await;
            assert_eq!(versions(&shop, &BOTH), ["v1"; 2], "{shape:?} {order:?}");
            shop.assert_at_rest().await;
            shop.order("deploy production fix-1").await;
            assert_eq!(versions(&shop, &BOTH), ["fix-1"; 2], "{shape:?} {order:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn one_approval_promotes_the_whole_group() {
    let promotes = "template: web, promote: shop-staging, soak: 0s, approval: manual";
    let shop =
        grouped(Shape::Pair, &[(STAGING, FOLLOWS), (WORK, promotes), (PROD, promotes)]).await;
    shop.ship("v2").await;
    assert!(pages(&shop).iter().all(|page| page.contains("`beanpole approve production`")));
    shop.order("approve shop-work").await;
    shop.minutes(10).await;
    assert_eq!(versions(&shop, &BOTH), ["v1"; 2]);
    shop.ship("v3").await;
    shop.order("approve production").await;
    shop.order("wait production").await;
    assert_eq!(versions(&shop, &BOTH), ["v3"; 2]);
}

#[tokio::test(start_paused = true)]
async fn status_and_history_tell_of_each_member_and_other_commands_ask_for_one() {
    let shop = production(Shape::Pair).await;
    let frozen = shop.cli("freeze production --json").await.json();
    assert_eq!(
        (text(&frozen["group"]), frozen["environments"].as_array().unwrap().len()),
        ("production", 2)
    );
    let status = shop.cli_as("viewer", "status production --json").await.json();
    let entries = status["applications"][0]["entries"].as_array().unwrap();
    let line = |it: &Value| ["name", "group", "state"].map(|key| text(&it[key])).join(" ");
    assert_eq!(
        Vec::from_iter(entries.iter().map(line)),
        ["shop-work production frozen", "shop-prod production frozen"]
    );
    assert_eq!(shop.order("status production").await.matches("Runs ").count(), 2);
    assert_eq!(shop.order("history production").await.matches("An operator froze").count(), 2);
    for command in
        ["releases production", "rollback production --to 1", "deploy production --settings"]
    {
        let run = shop.cli(command).await;
        assert!(run.code == 2 && run.err.contains("name one of shop-work, shop-prod"), "{run:?}");
    }
}
