//! Who changed production, and why.

use super::*;

/// The actor and reason of the latest event of a kind.
fn last(world: &World, kind: &str) -> (String, Value) {
    let event = world.said(kind).pop().unwrap_or_else(|| panic!("no {kind}"));
    (event["actor"].as_str().unwrap().into(), event["reason"].clone())
}

async fn history(world: &World, args: &str) -> Vec<Value> {
    order(world, &format!("history --json{args}")).await.json()["history"]
        .as_array()
        .unwrap()
        .clone()
}

#[tokio::test(start_paused = true)]
async fn a_rollout_carries_the_actor_and_reason_of_its_cause() {
    let world = World::new(&[STAGING, PROD]).await;
    let manifest = "environments: {shop-staging: {template: web, follow: '*'},
        shop-prod: {template: web, promote: shop-staging, soak: 1m}}";
    let files = folder(manifest, &[("web", &[("MODE", "a")])]);
    write(&files, "v1.zip", bundle("v1"));
    for (caller, command, reason) in [
        ("ada", format!("apply shop {} --wait", path(&files)), "première"),
        ("uploader", format!("push shop {}/v1.zip --env shop-prod", path(&files)), "fix/\"cart\""),
        ("bob", "rollback shop-prod".into(), "errors"),
        ("eve", "rollback shop-staging --settings".into(), "slow"),
    ] {
        let before = world.published().len();
        let run = world.cli_as(caller, &format!("{command} --reason {reason}")).await;
        assert_eq!(run.code, 0, "{run:?}");
        let events = Vec::from_iter(
            world.published().split_off(before).into_iter().filter(|it| it["source"] == "beanpole"),
        );
        assert!(events.len() >= 3, "{events:?}");
        for detail in events.iter().map(|event| &event["detail"]) {
            assert_eq!(
                [&detail["actor"], &detail["reason"]],
                [&json!(user(caller)), &json!(reason)],
                "{detail}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn what_no_command_did_is_put_down_to_whom_the_event_names_or_else_to_beanpole() {
    let world = single("follow: '*', health: {grace: 0s}").await;
    let account = (ACCOUNT.to_owned(), Value::Null);
    order(&world, "freeze shop --until 5m").await;
    world.template("web", &[("MODE", "b")]);
    world.minutes(12).await;
    assert_eq!(last(&world, "Rollout Succeeded"), account, "long after its event");
    world.eb().on_next(PROD, SICKENS);
    world.release("v1").await;
    for kind in ["Version Registered", "Rollout Failed"] {
        assert_eq!(last(&world, kind), account, "{kind}");
    }
    assert_eq!(last(&world, "Rollback Started"), ("beanpole".into(), Value::Null));

    world.eb().add_version("shop", "theirs");
    world.minutes(4).await;
    world.eb().deploy(PROD, "theirs").unwrap();
    world.minutes(4).await;
    assert!(
        last(&world, "Outside Change").0.starts_with(&user("")),
        "{:?}",
        last(&world, "Outside Change")
    );
    world.manifest("environments: [");
    world.minutes(1).await;
    assert_eq!(last(&world, "File Rejected"), account);
}

#[tokio::test(start_paused = true)]
async fn a_command_goes_on_without_sts() {
    let world = single("").await;
    world.faults(|call| {
        (call.service == Service::Sts).then_some(Fault::DelayBefore(Duration::from_secs(600)))
    });
    assert!(order(&world, "freeze shop-prod --reason sale").await.err.contains("warning"));
    assert_eq!(last(&world, "Change Requested"), ("unknown".into(), json!("sale")));
}

#[tokio::test(start_paused = true)]
async fn history_covers_an_application_or_all_of_them_since_a_time() {
    let world = single("follow: '*'").await;
    world.put_object("blog/beanpole.yml", "environments: [");
    world.minutes(30).await;
    world.release("v1").await;
    order(&world, "suspend shop-prod --reason lunch").await;
    let kinds = |events: Vec<Value>| {
        Vec::from_iter(events.iter().map(|it| it["event"].as_str().unwrap().to_owned()))
    };
    let recent = ["Version Registered", "Rollout Started", "Rollout Succeeded", "Change Requested"];
    assert_eq!(kinds(history(&world, " shop --since 10m").await), recent);
    assert_eq!(
        kinds(history(&world, " --limit 5").await),
        [&["File Rejected"][..], &recent].concat()
    );
    assert_eq!(history(&world, " --since 1960-01-01").await.len(), 7);
    let table = order(&world, "history --limit 5").await.out;
    assert!(
        table.contains("user/operator  shop/shop-prod: An operator suspended it. Reason: lunch"),
        "{table}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_unique_prefix_stands_for_a_label_and_a_label_never_for_a_longer_one() {
    let (world, files) = (single("").await, folder("{}", &[]));
    for label in ["abc1234ff", "abc1299", "v1.2", "v1.20"] {
        write(&files, "app.zip", bundle(label));
        order(
            &world,
            &format!(
                "push shop {}/app.zip --label {label} --description about-{label}",
                path(&files)
            ),
        )
        .await;
    }
    assert!(order(&world, "versions shop").await.out.contains("about-abc1299"));
    assert!(
        world.cli("deploy shop-prod abc12").await.err.contains("choose from abc1234ff, abc1299")
    );
    order(&world, "deploy shop-prod abc1234").await;
    assert_eq!(world.label(PROD), "abc1234ff");
    order(&world, "delete shop v1.2").await;
    assert_eq!(world.cli("delete shop v1.2").await.code, 1);
    order(&world, "delete shop abc129").await;
    order(&world, "restore shop abc129").await;
    assert_eq!(world.labels(), ["abc1234ff", "abc1299", "v0", "v1.20"]);
}
