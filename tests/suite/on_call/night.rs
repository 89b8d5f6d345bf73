//! The night of docs/operate/runbook.md. Each step runs only the command that `status` names.

use super::*;

/// Checks the state and the next command, and runs that.
async fn follow_advice(shop: &Shop, name: &str, state: &str, command: &str) {
    println!("{}{}", shop.order("status").await, shop.order(&format!("status {name}")).await);
    let summary = summary(shop, name).await;
    assert_eq!([text(&summary["state"]), text(&summary["advice"]["command"])], [state, command]);
    shop.order(&command["beanpole ".len()..]).await;
}

#[tokio::test(start_paused = true)]
async fn a_night_needs_only_the_alerts_and_status() {
    for shape in SHAPES {
        let shop = Shop::new(shape, &[(STAGING, FOLLOWS), (PROD, PROMOTES)]).await;
        shop.ship("v1").await;
        shop.minutes(15).await;

        // A bad release fails on staging, and goes back by itself.
        shop.eb().on_label("v2", SICKENS);
        shop.ship("v2").await;
        assert_eq!(paged(&shop), ["Rollout Failed watch", "Rollback Succeeded resolved"]);
        follow_advice(&shop, STAGING, "needs-attention", "beanpole logs shop-staging").await;

        // Another passes its watch, and production turns Red later.
        shop.ship("v3").await;
        shop.minutes(15).await;
        shop.eb().set_health(&shop.serving(PROD), Health::Red);
        shop.minutes(1).await;
        follow_advice(&shop, PROD, "unhealthy", "beanpole rollback shop-prod").await;
        assert_eq!((shop.runs(PROD), shop.health(PROD)), ("v1 a".into(), Health::Green));

        // The hold is forgotten, and keeps the fix back.
        shop.ship("v4").await;
        days(&shop, 1).await;
        assert_eq!(paged(&shop)[2..], ["Still Waiting act"]);
        follow_advice(&shop, PROD, "held", "beanpole resume shop-prod").await;
        shop.minutes(15).await;
        assert_eq!(shop.runs(PROD), "v4 a");

        // A bad template stops on staging.
        shop.set_bad_mode(SICKENS);
        shop.minutes(20).await;
        follow_advice(&shop, PROD, "needs-attention", "beanpole status shop-staging").await;
        assert_eq!(summary(&shop, STAGING).await["advice"]["command"], "beanpole apply shop DIR");
        shop.roll_out_mode("a").await;

        // A hotfix goes out in a freeze.
        shop.order("freeze shop-prod --until 2d --reason sale").await;
        shop.ship("v5").await;
        follow_advice(&shop, PROD, "frozen", "beanpole deploy shop-prod v5").await;
        assert_eq!(shop.runs(PROD), "v5 a");
        follow_advice(&shop, PROD, "held", "beanpole resume shop-prod").await;
        shop.minutes(1).await;
        assert_eq!(summary(&shop, PROD).await["state"], "frozen");

        pages(&shop).iter().for_each(|page| println!("{}", text(&page["message"])));
        assert_eq!(paged(&shop).iter().filter(|page| page.ends_with("resolved")).count(), 3);
    }
}
