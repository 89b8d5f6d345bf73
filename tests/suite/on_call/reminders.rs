//! `Still Waiting`: once a day, for a stop that keeps something back.

use super::*;

#[tokio::test(start_paused = true)]
async fn a_hold_or_a_suspension_that_keeps_a_change_back_is_named_each_day() {
    for shape in SHAPES {
        for (stop, end) in
            [("deploy shop-prod v1", "resume shop-prod"), ("suspend shop", "resume --app shop")]
        {
            let shop = following(shape).await;
            shop.order(&format!("{stop} --reason audit")).await;
            days(&shop, 2).await;
            shop.minutes(16).await;
            assert_eq!(paged(&shop), NOTHING, "nothing is kept back");
            shop.upload("v2");
            shop.set_mode("b");
            days(&shop, 3).await;
            assert_eq!(paged(&shop), ["Still Waiting act"; 3], "{shape:?} {stop}");
            let message = messages(&shop, "Still Waiting").remove(0);
            let ending =
                format!("(reason: audit), which keeps back v2, MODE. `beanpole {end}` ends that");
            assert!(message.ends_with(&ending), "{message}");
            shop.order(end).await;
            days(&shop, 2).await;
            assert_eq!(paged(&shop)[3..], ["Alert Cleared resolved"]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn what_was_rolled_back_or_is_frozen_is_no_reason_for_one() {
    let shop = Shop::new(Shape::Lone, &[(STAGING, FOLLOWS), (PROD, FOLLOWS)]).await;
    shop.order("freeze shop-staging").await;
    shop.ship("v1").await;
    shop.order("rollback shop-prod").await;
    days(&shop, 3).await;
    assert_eq!(paged(&shop), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn an_approval_is_asked_for_again_each_day() {
    for approval in ["manual", "always"] {
        let keys = format!("{PROMOTES}, approval: {approval}");
        let shop = Shop::new(Shape::Lone, &[(STAGING, FOLLOWS), (PROD, &keys)]).await;
        shop.ship("v1").await;
        shop.minutes(16).await;
        days(&shop, 2).await;
        assert_eq!(paged(&shop), ["Approval Needed act", "Still Waiting act", "Still Waiting act"]);
        assert!(messages(&shop, "Still Waiting")[0].contains("Still not approved: v1"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rotated_secret_behind_a_hold_is_named() {
    let shop = Shop::new(Shape::Lone, &[(PROD, "restart_on_rotation: true")]).await;
    shop.order("deploy shop-prod v0").await;
    shop.rotate(SECRET);
    shop.minutes(16).await;
    days(&shop, 1).await;
    crate::world::assert_said(&shop, "Still Waiting", "keeps back a rotated secret");
}
