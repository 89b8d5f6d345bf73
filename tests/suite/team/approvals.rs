//! An approval covers what was shown, and nothing else.

use super::*;

#[tokio::test(start_paused = true)]
async fn an_approval_covers_the_change_that_was_shown_and_no_later_one() {
    let world = single("follow: '*', approval: always").await;
    assert!(world.cli("approve shop-prod").await.err.contains("nothing waits"));
    world.template("web", &[("MODE", "b")]);
    world.minutes(1).await;
    world.upload("v1");
    world.minutes(20).await;
    let [first, second] = &asked_for(&world)[..] else { panic!("{:?}", asked_for(&world)) };
    for stale in [&format!("--change {first}"), "v0"] {
        assert!(
            world.cli(&format!("approve shop-prod {stale}")).await.err.contains("another change")
        );
    }
    assert_eq!(world.updates(PROD), NOTHING);

    let shown = order(&world, &format!("approve shop-prod --change {second}")).await.out;
    assert!(shown.contains("MODE") && shown.contains("v0 -> v1"), "{shown}");
    world.minutes(8).await;
    assert_eq!(world.updates(PROD), ["settings", "v1"]);

    order(&world, "freeze shop-prod --until 10m").await;
    world.template("web", &[("MODE", "c")]);
    order(&world, "approve shop-prod").await;
    world.template("web", &[("MODE", "d")]);
    world.minutes(20).await;
    assert_eq!(mode(&world, PROD), "b");
    world.assert_at_rest().await;
    assert!(
        !world.calls().iter().rev().take(40).any(|call| call.operation.starts_with("Validate"))
    );
    order(&world, "approve shop-prod").await;
    world.minutes(3).await;
    assert_eq!(mode(&world, PROD), "d");
}

#[tokio::test(start_paused = true)]
async fn an_approval_that_has_been_used_does_not_cover_a_repair() {
    let world = single("follow: '*', approval: always, drift: repair").await;
    world.release("v1").await;
    order(&world, "approve shop-prod").await;
    world.minutes(6).await;
    world.eb().configure(PROD, VARIABLES, "MODE", "theirs").unwrap();
    world.minutes(6).await;
    assert_eq!((mode(&world, PROD).as_str(), asked_for(&world).len()), ("theirs", 2));
    order(&world, "approve shop-prod").await;
    world.minutes(3).await;
    assert_eq!(mode(&world, PROD), "a");
}

#[tokio::test(start_paused = true)]
async fn approve_without_a_label_takes_the_promotion_that_waits() {
    let world = World::new(&[STAGING, PROD]).await;
    world.manifest("environments: {shop-staging: {follow: '*'}, shop-prod: {promote: shop-staging, soak: 0s, approval: manual}}");
    world.release("v1").await;
    order(&world, "approve shop-prod").await;
    world.minutes(3).await;
    assert_eq!(world.label(PROD), "v1");
}

#[tokio::test(start_paused = true)]
async fn it_covers_the_repairs_that_were_shown_and_none_that_came_up_later() {
    let world = single("follow: '*', approval: always, drift: repair").await;
    order(&world, "freeze shop-prod").await;
    world.release("v1").await;
    order(&world, "approve shop-prod").await;
    world.eb().configure(PROD, VARIABLES, "MODE", "hotfix").unwrap();
    world.minutes(3).await;
    order(&world, "resume shop-prod").await;
    world.minutes(6).await;
    assert_eq!(world.updates(PROD), NOTHING);
    order(&world, "approve shop-prod").await;
    world.minutes(10).await;
    assert_eq!(world.updates(PROD), ["settings", "v1"]);

    world.eb().deploy(PROD, "v0").unwrap();
    world.minutes(4).await;
    let plan = world.cli("plan shop --check").await;
    assert!(plan.code == 3 && plan.out.contains("v0 -> v1"), "{plan:?}");
    let used = format!("approve shop-prod --change {}", asked_for(&world)[0]);
    assert!(world.cli(&used).await.err.contains("another change"));
}

#[tokio::test(start_paused = true)]
async fn a_launch_is_shown_whole_and_another_one_needs_another() {
    let world = World::new(&[STAGING]).await;
    let manifest = |prefix| {
        format!(
            "environments: {{shop-prod: {{create: true, template: web, approval: always, cname_prefix: {prefix}}}}}"
        )
    };
    order(&world, "freeze --app shop").await;
    world.template("web", &[("MODE", "a")]);
    world.manifest(&manifest("first"));
    let shown = order(&world, "approve shop-prod").await.out;
    assert!(
        ["Python 3.13", "first", "MODE", "not validated"].iter().all(|it| shown.contains(it)),
        "{shown}"
    );
    world.minutes(1).await;
    world.manifest(&manifest("second"));
    order(&world, "resume shop").await;
    world.minutes(5).await;
    assert!(world.writes().is_empty());
    order(&world, "approve shop-prod").await;
    world.minutes(5).await;
    assert_eq!(world.env(PROD).cname_prefix(), Some("second"));
}

#[tokio::test(start_paused = true)]
async fn what_a_swap_changes_for_users_is_shown_though_the_idle_side_has_it_already() {
    let world = World::new(&["shop-green"]).await;
    world.eb().add_environment(
        NewEnvironment::new("shop", "shop-blue").label("v0").cname_prefix("shop-api"),
    );
    let entry = "pair: [shop-blue, shop-green], cname_prefix: shop-api, follow: '*', template: web";
    world.manifest(&format!("environments: {{shop-api: {{{entry}}}}}"));
    for value in ["old", "new"] {
        world.template("web", &[("DB", value)]);
        world.minutes(20).await;
    }
    world.manifest(&format!("environments: {{shop-api: {{{entry}, approval: always}}}}"));
    world.template("web", &[("DB", "old")]);
    let shown = order(&world, "approve shop-api --show-values").await.out;
    assert!(shown.contains(r#"DB: "new" -> "old""#), "{shown}");
}
