//! What a failure leaves behind goes back, and only what is at fault is blamed.

use super::*;

#[tokio::test(start_paused = true)]
async fn settings_that_stay_after_an_error_are_taken_back() {
    for shape in SHAPES {
        let shop = Shop::new(shape, &[(PROD, "template: web, follow: '*'")]).await;
        shop.set_bad_mode(Ending::AppliedWithErrors);
        shop.minutes(20).await;
        let all = shop.eb().environments();
        assert!(all.iter().all(|env| env.variable("MODE") == Some("a")), "{shape:?}");
        assert!(!shop.order("status shop").await.contains("up to date"));
        shop.ship("v1").await;
        assert_eq!((shop.runs(PROD), shop.sent("bad").len()), ("v1 a".into(), 1), "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn settings_go_back_with_the_version_that_was_pinned_with_them() {
    let shop = Shop::new(Shape::Lone, &[(PROD, "template: web, version: v0")]).await;
    shop.eb().on_label("v1", Ending::Fails);
    shop.ship("v1").await;
    shop.ship("v2").await;
    shop.apply(&[(PROD, "template: web, version: v1")], &[("MODE", "b")], "").await;
    shop.minutes(20).await;
    assert_eq!(shop.runs(PROD), "v0 a");
    shop.apply(&[(PROD, "template: web, version: v2")], &[("MODE", "b")], "").await;
    shop.minutes(20).await;
    assert_eq!(shop.runs(PROD), "v2 b");
}

#[tokio::test(start_paused = true)]
async fn a_good_platform_is_not_blamed_for_a_bad_version_that_shares_its_watch() {
    for shape in SHAPES {
        let shop = Shop::new(shape, &[(PROD, "follow: '*', platform: recommended")]).await;
        shop.eb().release_platform("4.7.1");
        shop.skip(Duration::from_secs(25 * 3600));
        shop.until(|| !shop.sent("4.7.1").is_empty()).await;
        shop.eb().on_label("bad", if shape == Shape::Pair { FAILS_UNDER_TRAFFIC } else { SICKENS });
        shop.upload("bad");
        shop.minutes(60).await;
        let serving = shop.env(&shop.serving(PROD));
        assert_eq!(serving.platform_version(), Some("4.7.1"), "{shape:?}");
        assert_eq!((shop.runs(PROD), serving.health), ("v0 a".into(), Health::Green));
    }
}

#[tokio::test(start_paused = true)]
async fn a_bad_platform_still_goes_back_when_a_version_shares_its_watch() {
    let shop = Shop::new(Shape::Lone, &[(PROD, "follow: '*', platform: recommended")]).await;
    shop.eb().on_platform("4.7.1", SICKENS);
    shop.eb().release_platform("4.7.1");
    shop.skip(Duration::from_secs(25 * 3600));
    shop.until(|| !shop.sent("4.7.1").is_empty()).await;
    shop.upload("v1");
    shop.minutes(60).await;
    assert_eq!(shop.env(PROD).platform_version(), Some("4.7.0"));
    assert_eq!(shop.health(PROD), Health::Green);
}
