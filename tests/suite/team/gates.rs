//! Lists in `follow` and `promote`, windows and freezes.

use super::*;

/// The sandbox's time, some minutes from now and to the minute.
fn in_minutes(world: &World, minutes: u64) -> jiff::Timestamp {
    let time = jiff::Timestamp::try_from(world.now() + Duration::from_secs(60 * minutes)).unwrap();
    jiff::Timestamp::from_second(time.as_second() / 60 * 60).unwrap()
}

/// A daily window of an hour in Berlin, from this time.
fn window_from(time: jiff::Timestamp) -> String {
    let cron = time.in_tz("Europe/Berlin").unwrap().strftime("%-M %-H * * *").to_string();
    format!("windows: [{{allow: '{cron}', for: 1h, zone: Europe/Berlin}}]")
}

#[tokio::test(start_paused = true)]
async fn follow_passes_over_what_it_excludes() {
    for follow in ["['*', '!pr-*']", "'!pr-*'", "[v*, hotfix-*]"] {
        let world = single(&format!("follow: {follow}")).await;
        for label in ["v1", "pr-7", "hotfix-1", "pr-8"] {
            world.release(label).await;
        }
        assert_eq!(world.updates(PROD), ["v1", "hotfix-1"], "{follow}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_label_is_promoted_only_once_all_its_sources_have_proven_it() {
    let world = World::new(&[STAGING, "shop-jobs", PROD]).await;
    world.manifest(
        "environments: {shop-staging: {follow: '*'}, shop-jobs: {follow: '*'},
           shop-prod: {promote: [shop-staging, shop-jobs], soak: 1m}}",
    );
    world.minutes(2).await;
    world.eb().on_next("shop-jobs", Ending::Fails);
    world.release("v1").await;
    world.minutes(20).await;
    assert_eq!((world.label(STAGING).as_str(), world.updates(PROD).len()), ("v1", 0));
    assert!(order(&world, "status shop").await.out.contains("shop-jobs has yet to prove v1 too"));
    let file = folder("{}", &[]);
    write(&file, "v2.zip", bundle("v2"));
    order(&world, &format!("push shop {}/v2.zip --env shop-prod", path(&file))).await;
    assert_eq!(world.updates(PROD), ["v2"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn the_tick_starts_what_waited_for_a_window_and_asks_nothing_meanwhile() {
    let world = single("").await;
    let opens = in_minutes(&world, 52);
    let manifest = format!(
        "{}\nenvironments: {{shop-prod: {{template: web, follow: '*'}}}}",
        window_from(opens)
    );
    let folder = folder(&manifest, &[("web", &[("MODE", "b")])]);
    let run = world.cli(&format!("apply shop {} --wait", path(&folder))).await;
    let when = format!("its window opens at {opens}");
    assert!(run.code == 3 && run.out.contains(&when) && run.err.contains(&when), "{run:?}");
    write(&folder, "v1.zip", bundle("v1"));
    assert_eq!(
        world.cli_as("uploader", &format!("push shop {}/v1.zip --wait", path(&folder))).await.code,
        3
    );
    assert!(order(&world, "status").await.out.contains(&when));
    world.clear_calls();
    world.minutes(50).await;
    assert!(world.calls().iter().filter(|call| call.service == Service::Beanstalk).count() < 25);
    assert_eq!(world.updates(PROD), NOTHING);
    order(&world, "wait shop-prod").await;
    let late = jiff::Timestamp::try_from(world.writes()[0].time).unwrap().duration_since(opens);
    assert!((0..=61).contains(&late.as_secs()), "{late:?}");
    assert_eq!(world.updates(PROD), ["settings", "v1"]);
}

#[tokio::test(start_paused = true)]
async fn no_gate_delays_a_rollback_of_a_version_of_settings_or_by_an_operator() {
    let closed = "approval: always, windows: [{deny: '* * * * *', for: 1h}]";
    for kind in ["version", "settings", "operator"] {
        let keys = "template: web, follow: '*', health: {grace: 1m}";
        let world = single(keys.trim_start_matches("template: web, ")).await;
        if kind != "operator" {
            world.eb().on_next(PROD, SICKENS);
        }
        match kind {
            "settings" => _ = world.template("web", &[("MODE", "b")]),
            _ => world.upload("v1"),
        }
        world.elapse(Duration::from_secs(10)).await;
        world.manifest(&format!("environments: {{shop-prod: {{{keys}, {closed}}}}}"));
        order(&world, "freeze shop").await;
        world.minutes(7).await;
        if kind == "operator" {
            order(&world, "rollback shop-prod").await;
        }
        assert_eq!(world.updates(PROD).len(), 2, "{kind}");
        assert_eq!([world.label(PROD), mode(&world, PROD)], ["v0", "a"], "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_freeze_ends_at_its_time_or_on_resume() {
    let world = single("follow: '*'").await;
    assert_eq!(world.cli("freeze shop --until 2001-01-01").await.code, 2);
    let until = in_minutes(&world, 10);
    order(&world, &format!("freeze shop --until {}", until.in_tz("Asia/Tokyo").unwrap())).await;
    assert!(order(&world, "status shop-prod").await.words().contains(&format!("until {until}")));
    world.release("v1").await;
    assert_eq!(world.updates(PROD), NOTHING);
    world.minutes(5).await;
    assert_eq!(world.updates(PROD), ["v1"]);

    order(&world, "freeze shop-prod").await;
    world.release("v2").await;
    assert!(order(&world, "resume shop").await.err.contains("shop-prod stays frozen"));
    world.assert_at_rest().await;
    order(&world, "resume shop-prod").await;
    world.minutes(1).await;
    assert_eq!(world.updates(PROD), ["v1", "v2"]);
}

#[tokio::test(start_paused = true)]
async fn one_approval_takes_a_pair_through_its_swap_and_a_freeze_holds_that_back() {
    let world = World::new(&["shop-green"]).await;
    world.eb().add_environment(
        NewEnvironment::new("shop", "shop-blue").label("v0").cname_prefix("shop-api"),
    );
    world.manifest("environments: {shop-api: {pair: [shop-blue, shop-green], cname_prefix: shop-api, follow: '*', approval: always}}");
    world.release("v1").await;
    assert_eq!(
        (world.writes().len(), asked_for(&world).len()),
        (1, 1),
        "only the version was made"
    );
    order(&world, "approve shop-api").await;
    world.minutes(1).await;
    order(&world, "freeze shop-api --until 20m").await;
    world.minutes(15).await;
    assert_eq!(
        (world.label("shop-green").as_str(), world.env("shop-blue").cname_prefix()),
        ("v1", Some("shop-api"))
    );
    world.minutes(8).await;
    assert_eq!(
        (world.env("shop-green").cname_prefix(), asked_for(&world).len()),
        (Some("shop-api"), 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_mistake_in_a_gate_is_named_with_its_fix() {
    let world = World::new(&[]).await;
    for (keys, cause) in [
        ("windows: [{allow: '0 9 * *', for: 1h}]", "five cron fields"),
        ("windows: [{allow: '0 0 30 2 *', for: 1h}]", "never comes"),
        ("windows: [{allow: '0 9 * * *'}]", "and `for`"),
        ("windows: [{allow: '0 9 * * *', deny: '0 9 * * *', for: 1h}]", "keep one"),
        ("windows: [{allow: '0 9 * * *', for: 10s}]", "from 2m"),
        ("windows: [{allow: '0 9 * * *', for: 1h, zone: Berlin}]", "Europe/Berlin"),
        ("follow: []", "needs a glob"),
        ("follow: '!'", "a glob of 1 to"),
        ("promote: [shop-a, shop-a], soak: 0s", "twice"),
        ("promote: [shop-a, shop-prod], soak: 0s", "waits for itself"),
    ] {
        let folder = folder(&format!("environments: {{shop-a: {{}}, shop-prod: {{{keys}}}}}"), &[]);
        let run = world.cli(&format!("check {}", path(&folder))).await;
        assert!(run.code == 1 && run.out.contains(cause), "{keys}: {run:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_resume_that_ends_a_hold_leaves_a_freeze() {
    let world = single("follow: '*'").await;
    world.release("v1").await;
    order(&world, "freeze shop-prod --until 7d").await;
    world.release("v2").await;
    order(&world, "rollback shop-prod").await;
    assert!(order(&world, "resume shop-prod").await.out.contains("stays frozen"));
    world.assert_at_rest().await;
    order(&world, "resume shop-prod").await;
    world.minutes(1).await;
    assert_eq!(world.updates(PROD), ["v1", "v0", "v2"]);
}

#[tokio::test(start_paused = true)]
async fn a_plan_warns_of_the_gates_and_entries_that_it_takes_away() {
    let world = World::new(&[STAGING, PROD]).await;
    world.manifest("environments: {shop-staging: {}, shop-prod: {approval: always, windows: [{allow: '0 9 * * *', for: 1h}]}}");
    let folder = folder("environments: {shop-prod: {}}", &[]);
    let out = order(&world, &format!("plan shop --file {}", path(&folder))).await.out;
    for words in
        ["`approval` of shop-prod", "`windows` of shop-prod", "shop-staging is no longer managed"]
    {
        assert!(out.contains(words), "{out}");
    }
}
