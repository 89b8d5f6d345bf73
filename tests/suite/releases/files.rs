//! Files that were changed together arrive together, and every change of a template is a wave.

use beanpole::sandbox::{BUCKET, Fault};

use super::*;

const AFTER: &str = "template: web, after: shop-staging, soak: 30m";

fn database(shop: &Shop) -> [String; 2] {
    ["DB_HOST", "DB_URL"].map(|name| shop.variable(PROD, name))
}

#[tokio::test(start_paused = true)]
async fn what_one_apply_changed_arrives_together() {
    for (shape, by_apply) in [(Shape::Lone, true), (Shape::Pair, true), (Shape::Lone, false)] {
        let before = format!("{AFTER}, {}", own("DB_HOST: old"));
        let shop = Shop::new(shape, &[(STAGING, "template: web"), (PROD, &before)]).await;
        shop.minutes(30).await;
        let after = [(STAGING, "template: web"), (PROD, AFTER)];
        let web = [("MODE", "a"), ("DB_URL", "new")];
        if by_apply {
            assert_eq!(shop.apply(&after, &web, "").await.code, 0);
        } else {
            shop.entries(&after);
            shop.advance(Duration::from_secs(5)).await;
            shop.template("web", &web);
        }
        shop.minutes(20).await;
        assert_eq!(database(&shop), ["old", "-"], "{shape:?} {by_apply}");
        shop.minutes(30).await;
        assert_eq!(database(&shop), ["-", "new"], "{shape:?} {by_apply}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_later_edit_of_the_entrys_own_settings_goes_ahead_alone() {
    let before = format!("{AFTER}, {}", own("DB_HOST: old"));
    let shop = Shop::new(Shape::Lone, &[(STAGING, "template: web"), (PROD, &before)]).await;
    let web = [("MODE", "a"), ("DB_URL", "new")];
    shop.apply(&[(STAGING, "template: web"), (PROD, AFTER)], &web, "").await;
    shop.minutes(5).await;
    let later = format!("{AFTER}, {}", own("LATER: x"));
    shop.apply(&[(STAGING, "template: web"), (PROD, &later)], &web, "").await;
    shop.minutes(5).await;
    assert_eq!(shop.variable(PROD, "LATER"), "x");
    assert_eq!(database(&shop), ["old", "-"]);
}

#[tokio::test(start_paused = true)]
async fn settings_wait_for_the_version_that_was_pinned_with_them() {
    let shop = Shop::new(Shape::Lone, &[(PROD, "template: web, version: v0")]).await;
    shop.apply(&[(PROD, "template: web, version: v1")], &[("MODE", "b")], "").await;
    shop.minutes(10).await;
    assert_eq!(shop.runs(PROD), "v0 a");
    shop.ship("v1").await;
    assert_eq!(shop.runs(PROD), "v1 b");
}

#[tokio::test(start_paused = true)]
async fn a_pinned_platform_waits_for_the_template_that_came_with_it() {
    let shop = Shop::new(Shape::Lone, &[(STAGING, "template: web"), (PROD, AFTER)]).await;
    shop.eb().release_platform("4.7.1");
    shop.skip(Duration::from_secs(25 * 3600));
    let pinned = format!("{AFTER}, platform: 4.7.1");
    shop.apply(&[(STAGING, "template: web"), (PROD, &pinned)], &[("MODE", "b")], "").await;
    shop.minutes(20).await;
    assert_eq!(shop.updates(PROD), NOTHING);
    shop.minutes(30).await;
    assert_eq!(shop.updates(PROD), ["settings", "4.7.1"]);
}

#[tokio::test(start_paused = true)]
async fn a_change_to_the_list_of_templates_is_a_wave() {
    for (before, after) in [("[web, data]", "[web]"), ("[web, data]", "[data, web]"), ("[]", "web")]
    {
        let names = ["shop-a", "shop-b", "shop-c"];
        let shop = Shop::new(Shape::Lone, &names.map(|name| (name, ""))).await;
        let bind = |list: &str| {
            let list = if list == "[]" { String::new() } else { format!("template: {list}, ") };
            let [first, rest] =
                ["", ", after: shop-c"].map(|it| format!("{list}takeover: true{it}"));
            shop.entries(&[("shop-a", &rest), ("shop-b", &rest), ("shop-c", &first)]);
        };
        shop.set_mode("bad");
        shop.template("data", &[("MODE", "a")]);
        shop.eb().on_value(VARIABLES, "MODE", "bad", SICKENS);
        bind(before);
        shop.minutes(20).await;
        bind(after);
        shop.minutes(40).await;
        assert_eq!(shop.sent("bad"), ["shop-c"], "{before} to {after}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_variable_that_a_sync_moves_between_templates_is_never_removed() {
    let shop = Shop::new(Shape::Lone, &[(PROD, "template: web")]).await;
    shop.template("data", &[]);
    shop.entries(&[(PROD, "template: [web, data]")]);
    shop.minutes(5).await;
    shop.template("web", &[]);
    shop.advance(Duration::from_secs(40)).await;
    shop.template("unused", &[]);
    shop.advance(Duration::from_secs(40)).await;
    shop.template("data", &[("MODE", "a")]);
    shop.minutes(10).await;
    assert_eq!(shop.updates(PROD), NOTHING);
    shop.template("data", &[]);
    shop.minutes(5).await;
    assert_eq!(shop.runs(PROD), "v0 -");
}

#[tokio::test(start_paused = true)]
async fn a_sync_after_a_killed_apply_writes_every_file_that_is_not_in_force() {
    let shop = Shop::new(Shape::Lone, &[(PROD, &format!("template: web, {}", own("A: x")))]).await;
    shop.faults(|call| {
        let is_second = call.param("Key").is_some_and(|key| key.ends_with("web.cfg.yml"));
        (is_second && !call.is_read()).then_some(Fault::Denied)
    });
    let (entries, web) = ([(PROD, "template: web")], [("MODE", "a"), ("A", "y")]);
    assert_eq!(shop.apply(&entries, &web, "").await.code, 1);
    shop.stop_faults();
    // `aws s3 sync` skips a file of the same size whose copy in the bucket is the newer.
    let files = [
        ("shop/beanpole.yml", shop.manifest_text(&entries)),
        ("shop/templates/web.cfg.yml", template(&web)),
    ];
    for (key, text) in files {
        if shop.object(BUCKET, key).unwrap().body.len() != text.len() {
            shop.put_object(key, text);
        }
    }
    shop.minutes(10).await;
    assert_eq!(shop.variable(PROD, "A"), "y");
}

#[tokio::test(start_paused = true)]
async fn an_entrys_own_windows_that_drop_a_shared_deny_get_a_warning() {
    let shop = Shop::new(Shape::Lone, &[(PROD, "")]).await;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("beanpole.yml");
    let manifest = "windows: [{deny: '0 0 24 12 *', for: 3d}]
environments: {shop-prod: {windows: [{allow: '0 9 * * *', for: 8h}]}}";
    fs::write(&path, manifest).unwrap();
    for command in ["check", "plan shop -f"] {
        let said = shop.order(&format!("{command} {}", path.display())).await;
        assert!(said.contains("warning") && said.contains("`deny`"), "{said}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_release_that_users_have_met_is_finished_past_its_window_and_not_past_a_freeze() {
    for is_frozen in [false, true] {
        let keys = "template: web, windows: [{allow: '0 * * * *', for: 2m}], version:";
        let shop = Shop::new(Shape::Lone, &[(PROD, &format!("{keys} v0"))]).await;
        shop.pace(|durations| durations.configure = Duration::from_secs(200));
        shop.upload("v1");
        shop.minutes(1).await;
        let run = shop.apply(&[(PROD, &format!("{keys} v1"))], &[("MODE", "b")], "").await;
        assert_eq!(run.code, 0, "{run:?}");
        shop.until(|| shop.updates(PROD) == ["settings"]).await;
        if is_frozen {
            shop.order("freeze shop-prod").await;
        }
        shop.minutes(10).await;
        assert_eq!(shop.runs(PROD), if is_frozen { "v0 b" } else { "v1 b" });
    }
}

#[tokio::test(start_paused = true)]
async fn a_command_that_comes_with_a_rename_finds_the_hold() {
    let shop = Shop::new(Shape::Pair, &[(PROD, "follow: 'v*'")]).await;
    shop.ship("hotfix").await;
    shop.order("deploy shop-prod hotfix").await;
    shop.deliveries(|_, event| match event["source"] == "aws.s3" {
        true => Delivery::Delay(Duration::from_secs(60)),
        false => Delivery::Normal,
    });
    shop.manifest(&shop.manifest_text(&[(PROD, "follow: 'v*'")]).replace("shop-prod:", "renamed:"));
    shop.order("resume renamed").await;
    shop.ship("v1").await;
    assert_eq!(shop.runs(PROD), "v1 a");
}

#[tokio::test(start_paused = true)]
async fn a_swap_that_fails_stops_its_wave_though_the_template_was_unbound_meanwhile() {
    let entries = |prod| [(PROD, prod), (STAGING, "template: web")];
    let shop = Shop::new(Shape::Pair, &entries("template: web")).await;
    shop.order("freeze shop-staging").await;
    shop.set_bad_mode(FAILS_UNDER_TRAFFIC);
    shop.until(|| shop.serving(PROD) == GREEN).await;
    shop.entries(&entries(""));
    shop.minutes(20).await;
    shop.order("resume shop-staging").await;
    shop.minutes(20).await;
    assert_eq!(shop.sent("bad"), [GREEN]);
}
