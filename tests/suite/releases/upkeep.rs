//! A rotated secret arrives whatever else is stuck, or someone is told.

use super::*;

const ROTATES: &str = "template: web, restart_on_rotation: true";
const AFTER: &str = "restart_on_rotation: true, after: shop-staging";

fn restarted(shop: &Shop) -> Vec<String> {
    let name = |call: &Call| call.param("EnvironmentName").unwrap().to_owned();
    shop.taken("RestartAppServer").iter().map(name).collect()
}

#[tokio::test(start_paused = true)]
async fn a_pair_whose_settings_have_failed_still_restarts() {
    for ending in [Ending::Fails, FAILS_UNDER_TRAFFIC] {
        let shop = Shop::new(Shape::Pair, &[(PROD, ROTATES)]).await;
        shop.set_bad_mode(ending);
        shop.minutes(30).await;
        shop.rotate(SECRET);
        shop.minutes(30).await;
        assert_eq!(restarted(&shop), [GREEN], "{ending:?}");
        assert_eq!((shop.serving(PROD), shop.runs(PROD)), (GREEN.into(), "v0 a".into()));
        shop.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_held_entry_keeps_back_only_its_own_secrets() {
    let other = SECRET.replace("db", "other");
    let shop = Shop::new(Shape::Lone, &[(STAGING, ROTATES), (PROD, AFTER)]).await;
    shop.eb().configure(STAGING, SECRETS, "DB", &other).unwrap();
    shop.minutes(5).await;
    shop.order("deploy shop-staging v0").await;
    shop.rotate(&other);
    shop.rotate(SECRET);
    shop.minutes(20).await;
    assert_eq!(restarted(&shop), [PROD]);
}

#[tokio::test(start_paused = true)]
async fn someone_is_told_of_a_secret_that_cannot_arrive() {
    let shop = Shop::new(Shape::Lone, &[(STAGING, ROTATES), (PROD, AFTER)]).await;
    shop.order("deploy shop-staging v0").await;
    shop.rotate(SECRET);
    shop.minutes(120).await;
    let told =
        Vec::from_iter(shop.said("Change Refused").iter().map(|it| it["environment"].clone()));
    assert_eq!((restarted(&shop).len(), told), (0, vec![STAGING.into(), PROD.into()]));
}

#[tokio::test(start_paused = true)]
async fn rotations_that_never_pause_do_not_starve_a_later_entry() {
    let shop = Shop::new(Shape::Lone, &[(STAGING, ROTATES), (PROD, AFTER)]).await;
    for _ in 0..40 {
        shop.rotate(SECRET);
        shop.minutes(1).await;
    }
    assert_eq!(restarted(&shop)[..2], [STAGING, PROD]);
}

#[tokio::test(start_paused = true)]
async fn a_recommended_platform_does_not_follow_settings_past_the_window() {
    let keys = "template: web, platform: recommended, windows: [{allow: '0 * * * *', for: 2m}]";
    let shop = Shop::new(Shape::Lone, &[(PROD, keys)]).await;
    shop.eb().release_platform("4.7.1");
    shop.skip(Duration::from_secs(25 * 3600));
    shop.set_mode("b");
    shop.until(|| shop.runs(PROD) == "v0 b").await;
    shop.minutes(30).await;
    assert_eq!(shop.updates(PROD), ["settings"]);
    shop.minutes(40).await;
    assert_eq!(shop.updates(PROD), ["settings", "4.7.1"]);
}

#[tokio::test(start_paused = true)]
async fn a_restart_that_goes_past_failed_settings_keeps_the_version_that_is_live() {
    let keys = "template: web, follow: '*', restart_on_rotation: true";
    let shop = Shop::new(Shape::Pair, &[(PROD, keys)]).await;
    shop.ship("v1").await;
    shop.set_bad_mode(Ending::Fails);
    shop.ship("v2").await;
    shop.rotate(SECRET);
    shop.minutes(30).await;
    assert_eq!((shop.swaps(), shop.runs(PROD)), (2, "v1 a".into()));
    shop.assert_at_rest().await;
    shop.ship("v3").await;
    assert_eq!(shop.runs(PROD), "v3 a");
}

#[tokio::test(start_paused = true)]
async fn a_platform_that_is_rolled_back_during_its_watch_stays_out() {
    let shop = Shop::new(Shape::Lone, &[(PROD, "template: web, platform: recommended")]).await;
    shop.eb().release_platform("4.7.1");
    shop.skip(Duration::from_secs(25 * 3600));
    shop.until(|| shop.env(PROD).platform_version() == Some("4.7.1")).await;
    shop.switch(|switches| switches.schedules = false);
    shop.minutes(5).await;
    shop.order("rollback shop-prod --to 1 --no-wait").await;
    shop.switch(|switches| switches.schedules = true);
    shop.minutes(15).await;
    shop.order("resume shop-prod").await;
    shop.minutes(20).await;
    assert_eq!(shop.env(PROD).platform_version(), Some("4.7.0"));
}

#[tokio::test(start_paused = true)]
async fn a_platform_waits_while_users_meet_bad_health_and_a_fix_does_not() {
    for shape in SHAPES {
        let shop = Shop::new(shape, &[(PROD, "follow: '*', platform: recommended")]).await;
        shop.eb().set_health(&shop.serving(PROD), Health::Red);
        shop.minutes(25).await;
        shop.eb().release_platform("4.7.1");
        shop.skip(Duration::from_secs(25 * 3600));
        shop.minutes(30).await;
        assert_eq!(shop.sent("PlatformArn"), NOTHING, "{shape:?}");
        shop.ship("fix").await;
        shop.minutes(30).await;
        assert_eq!(shop.runs(PROD), "fix a", "{shape:?}");
        assert_eq!(shop.env(&shop.serving(PROD)).platform_version(), Some("4.7.1"), "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_secret_that_is_kept_back_is_told() {
    let shop = Shop::new(Shape::Lone, &[(PROD, "restart_on_rotation: true")]).await;
    for times in 1..=2 {
        shop.order("freeze shop-prod").await;
        shop.rotate(SECRET);
        shop.minutes(80).await;
        assert_eq!(messages(&shop, "Change Refused").len(), times);
        shop.order("resume shop-prod").await;
        shop.advance(Duration::from_secs(5)).await;
    }
}
