//! A pair brings users only whole releases, and keeps its way back until the verdict.

use serde_json::json;

use super::*;

const FOLLOWS: &str = "template: web, follow: '*'";

#[tokio::test(start_paused = true)]
async fn an_upload_does_not_use_up_the_way_back_from_a_swap() {
    for is_version in [false, true] {
        let shop = Shop::new(Shape::Pair, &[(PROD, FOLLOWS)]).await;
        if is_version {
            shop.eb().on_label("v1", FAILS_UNDER_TRAFFIC);
            shop.upload("v1");
        } else {
            shop.set_bad_mode(FAILS_UNDER_TRAFFIC);
        }
        shop.until(|| shop.health(PROD) == Health::Red).await;
        shop.upload("v2");
        shop.until(|| shop.swaps() == 2).await;
        shop.minutes(1).await;
        assert_eq!(shop.runs(PROD), "v0 a", "it swaps back first");
        shop.minutes(40).await;
        assert_eq!((shop.sent("bad").len(), shop.health(PROD)), (!is_version as _, Health::Green));
        assert!(!shop.order("status shop").await.contains("v2 failed"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_hotfix_goes_live_with_the_settings_that_are_live() {
    let shop = Shop::new(Shape::Pair, &[(PROD, "template: web")]).await;
    shop.set_mode("b");
    shop.minutes(15).await;
    shop.order("freeze shop-prod").await;
    shop.template("web", &[("MODE", "b"), ("UNRELATED", "x")]);
    shop.ship("hotfix").await;
    shop.order("deploy shop-prod hotfix").await;
    assert_eq!(shop.runs(PROD), "hotfix b");
    assert_eq!(shop.variable(PROD, "UNRELATED"), "-");
    shop.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn settings_that_failed_do_not_come_back_with_a_later_version() {
    for by_command in [true, false] {
        let shop = Shop::new(Shape::Pair, &[(PROD, "template: web, follow: 'v*'")]).await;
        shop.set_bad_mode(FAILS_UNDER_TRAFFIC);
        shop.minutes(30).await;
        assert_eq!((shop.swaps(), shop.runs(PROD)), (2, "v0 a".into()));
        let label = if by_command { "hotfix" } else { "v2" };
        shop.ship(label).await;
        if by_command {
            shop.order("deploy shop-prod hotfix").await;
        }
        shop.minutes(5).await;
        assert_eq!((shop.swaps(), shop.runs(PROD)), (3, format!("{label} a")));
        shop.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_idle_side_is_repaired_before_it_goes_live() {
    const ASG: &str = "aws:autoscaling:asg";
    let keys = format!("follow: 'v*', settings: {{'{ASG}': {{MinSize: 4, MaxSize: 8}}}}");
    for label in ["v1", "hotfix"] {
        let shop = Shop::new(Shape::Pair, &[(PROD, &keys)]).await;
        shop.ship("v00").await;
        let idle = if shop.serving(PROD) == BLUE { GREEN } else { BLUE };
        shop.eb().configure(idle, ASG, "MinSize", "1").unwrap();
        shop.minutes(5).await;
        shop.ship(label).await;
        if label == "hotfix" {
            shop.order("deploy shop-prod hotfix").await;
        }
        assert_eq!((shop.serving(PROD), shop.env(idle).instances.len()), (idle.into(), 4));
    }
}

#[tokio::test(start_paused = true)]
async fn a_swap_that_would_lose_a_change_by_hand_is_refused_by_name() {
    let shop = Shop::new(Shape::Pair, &[(PROD, FOLLOWS)]).await;
    shop.eb().configure(BLUE, VARIABLES, "MODE", "by-hand").unwrap();
    shop.minutes(5).await;
    shop.ship("v1").await;
    assert_eq!(shop.runs(PROD), "v0 by-hand");
    let refusals = messages(&shop, "Change Refused");
    assert!(matches!(&refusals[..], [only] if only.contains("MODE")), "{refusals:?}");
    shop.set_mode("by-hand");
    shop.minutes(15).await;
    assert_eq!(shop.runs(PROD), "v1 by-hand");
}

#[tokio::test(start_paused = true)]
async fn a_hotfix_carries_a_change_by_hand_along_and_it_is_still_not_lost_later() {
    let shop = Shop::new(Shape::Pair, &[(PROD, "template: web, follow: 'v*'")]).await;
    shop.eb().configure(BLUE, VARIABLES, "MODE", "by-hand").unwrap();
    shop.ship("hotfix").await;
    shop.order("deploy shop-prod hotfix").await;
    assert_eq!(shop.runs(PROD), "hotfix by-hand");
    shop.order("resume shop-prod").await;
    shop.ship("v1").await;
    shop.minutes(15).await;
    assert_eq!(shop.variable(PROD, "MODE"), "by-hand");
}

#[tokio::test(start_paused = true)]
async fn a_pair_keeps_its_turn_until_its_swap_has_a_verdict() {
    let names = ["shop-a", "shop-b", "shop-c", "shop-d"];
    let shop = Shop::with_pairs(names.into(), &names.map(|name| (name, "template: web"))).await;
    shop.set_bad_mode(FAILS_UNDER_TRAFFIC);
    shop.minutes(60).await;
    assert_eq!((shop.sent("bad"), shop.swaps()), (vec!["shop-a-green".into()], 2));
    shop.set_mode("b");
    shop.minutes(60).await;
    assert_eq!(names.map(|name| shop.runs(name)), ["v0 b"; 4]);
}

#[tokio::test(start_paused = true)]
async fn a_side_that_was_prepared_does_not_go_live_once_its_change_has_failed_elsewhere() {
    let entries = [(PROD, "template: web"), (STAGING, "template: web")];
    let shop = Shop::new(Shape::Pair, &entries).await;
    shop.set_bad_mode(FAILS_UNDER_TRAFFIC);
    shop.until(|| shop.sent("bad") == [GREEN]).await;
    shop.order("freeze shop-prod").await;
    shop.minutes(30).await;
    assert_eq!(shop.sent("bad"), [GREEN, STAGING]);
    shop.order("resume shop-prod").await;
    shop.minutes(30).await;
    assert_eq!(shop.swaps(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_pair_that_is_first_seen_during_an_outside_deploy_still_swaps() {
    let shop = Shop { world: World::new(&[]).await, pairs: vec![PROD] };
    shop.eb().add_environment(NewEnvironment::new("shop", BLUE).label("v0").cname_prefix(PROD));
    shop.eb().add_environment(NewEnvironment::new("shop", GREEN).label("v0"));
    shop.eb().add_version("shop", "theirs");
    shop.eb().deploy(GREEN, "theirs").unwrap();
    shop.entries(&[(PROD, "version: theirs")]);
    shop.minutes(20).await;
    assert_eq!(shop.runs(PROD), "theirs -");
}

#[tokio::test(start_paused = true)]
async fn a_swap_that_is_only_planned_is_not_shown_as_under_way() {
    let mut setup = beanpole::sandbox::Setup::default();
    setup.parameters.insert("ObserveOnly".into(), "true".into());
    let shop = Shop { world: World::with(setup, &[]).await, pairs: vec![PROD] };
    shop.eb().add_environment(NewEnvironment::new("shop", BLUE).label("v0").cname_prefix(PROD));
    shop.eb().add_environment(NewEnvironment::new("shop", GREEN).label("v1"));
    shop.entries(&[(PROD, "version: v1")]);
    shop.minutes(20).await;
    let status = shop.order("status shop --json").await;
    assert!(status.contains("swap CNAMEs") && !status.contains("in-flight"), "{status}");
}

#[tokio::test(start_paused = true)]
async fn bad_settings_on_the_idle_side_do_not_fail_the_version_that_is_live() {
    let shop = Shop::new(Shape::Pair, &[(PROD, "template: web, follow: 'v*'")]).await;
    shop.ship("v1").await;
    shop.set_bad_mode(SICKENS);
    shop.minutes(40).await;
    shop.set_mode("fixed");
    shop.minutes(60).await;
    assert_eq!(shop.runs(PROD), "v1 fixed", "{}", shop.order("status shop").await);
}

#[tokio::test(start_paused = true)]
async fn settings_that_failed_do_not_come_back_after_the_manifest_was_put_back() {
    let entries = [(PROD, "template: web, follow: '*', takeover: true")];
    let shop = Shop::new(Shape::Pair, &entries).await;
    shop.set_bad_mode(FAILS_UNDER_TRAFFIC);
    shop.minutes(25).await;
    shop.delete_object("shop/beanpole.yml");
    shop.minutes(16).await;
    shop.entries(&entries);
    shop.ship("v1").await;
    shop.cli("deploy shop-prod v1").await;
    assert_eq!((shop.runs(PROD), shop.swaps()), ("v1 a".into(), 3));
}

#[tokio::test(start_paused = true)]
async fn a_version_that_failed_on_the_idle_side_and_then_ran_well_keeps_no_edit_back() {
    let shop = Shop::new(Shape::Pair, &[(PROD, "template: web, follow: '*'")]).await;
    shop.eb().on_next(GREEN, Ending::Fails);
    shop.ship("v1").await;
    shop.eb().deploy(BLUE, "v1").unwrap();
    shop.minutes(17).await;
    shop.roll_out_mode("b").await;
    assert_eq!(shop.runs(PROD), "v1 b");
}

#[tokio::test(start_paused = true)]
async fn the_live_version_is_not_blamed_for_the_platform_of_the_idle_side() {
    let shop = Shop::new(Shape::Pair, &[(PROD, "follow: '*', platform: recommended")]).await;
    shop.eb().on_platform("4.7.1", SICKENS);
    shop.eb().release_platform("4.7.1");
    shop.skip(Duration::from_secs(25 * 3600));
    shop.until(|| shop.env(GREEN).health == Health::Red).await;
    shop.upload("v1");
    shop.minutes(40).await;
    assert_eq!(shop.sent("\"v0\""), [GREEN]);
    assert!(shop.said("Rollout Failed").iter().all(|event| event["label"] != "v0"));
}

#[tokio::test(start_paused = true)]
async fn drift_that_a_rollback_has_put_back_does_not_go_live() {
    let shop = Shop::new(Shape::Pair, &[(PROD, FOLLOWS)]).await;
    shop.eb().configure(GREEN, VARIABLES, "MODE", "theirs").unwrap();
    shop.eb().on_label("v1", SICKENS);
    shop.ship("v1").await;
    shop.minutes(15).await;
    shop.ship("v2").await;
    shop.minutes(15).await;
    assert_eq!(shop.runs(PROD), "v2 a");
}

#[tokio::test(start_paused = true)]
async fn a_hotfix_takes_the_live_settings_of_a_template_that_has_just_been_bound() {
    let shop = Shop::new(Shape::Pair, &[(PROD, "template: web")]).await;
    shop.roll_out_mode("b").await;
    shop.entries(&[(PROD, "")]);
    shop.ship("hotfix").await;
    shop.order("deploy shop-prod hotfix --no-wait").await;
    shop.until(|| shop.label(BLUE) == "hotfix" && shop.env(BLUE).status == Status::Ready).await;
    shop.minutes(1).await;
    shop.entries(&[(PROD, "template: web")]);
    shop.minutes(20).await;
    assert_eq!(shop.runs(PROD), "hotfix b");
}

#[tokio::test(start_paused = true)]
async fn a_live_side_with_no_good_version_returns_to_what_it_ran() {
    let shop = Shop::new(Shape::Pair, &[(PROD, FOLLOWS)]).await;
    shop.ship("v1").await;
    shop.order("deploy shop-prod v0").await;
    shop.order("rollback shop-prod").await;
    shop.order("resume shop-prod").await;
    shop.minutes(15).await;
    shop.eb().on_label("v2", SICKENS);
    shop.upload("v2");
    shop.until(|| shop.label(BLUE) == "v2" && shop.env(BLUE).status == Status::Ready).await;
    let sides = json!({ "SourceEnvironmentName": BLUE, "DestinationEnvironmentName": GREEN });
    shop.eb().call("SwapEnvironmentCNAMEs", sides).unwrap();
    shop.minutes(20).await;
    assert_eq!((shop.runs(PROD), shop.health(PROD)), ("v0 a".into(), Health::Green));
}

#[tokio::test(start_paused = true)]
async fn an_edit_follows_a_rollback_whichever_side_is_live() {
    let shop = Shop::new(Shape::Pair, &[(PROD, "template: web")]).await;
    shop.template("extra", &[("EXTRA", "x")]);
    shop.entries(&[(PROD, "layers: [extra, web]")]);
    shop.ship("hotfix").await;
    for command in ["rollback shop-prod", "deploy shop-prod hotfix", "resume shop-prod"] {
        shop.order(command).await;
    }
    shop.roll_out_mode("b").await;
    shop.minutes(15).await;
    assert_eq!(shop.runs(PROD), "hotfix b");
}

#[tokio::test(start_paused = true)]
async fn a_dropped_layer_waits_for_the_earlier_entry_while_only_the_idle_side_is_bound() {
    let shop = Shop::new(Shape::Pair, &[(STAGING, ""), (PROD, "")]).await;
    let bind = |layers: &str| {
        let prod = format!("layers: [{layers}], after: shop-staging, soak: 20m");
        shop.entries(&[(STAGING, &format!("layers: [{layers}]")), (PROD, &prod)]);
    };
    shop.template("base", &[("BASE", "1")]);
    shop.template("web", &[("MODE", "a"), ("NEW", "1")]);
    bind("base, web");
    shop.until(|| shop.sent("BASE").len() == 2).await;
    bind("web");
    shop.minutes(10).await;
    assert_eq!(shop.sent("BASE"), [STAGING, GREEN, STAGING]);
}
