//! Items of the ledger that cannot be read.

use beanpole::sandbox::TABLE;

use super::*;
use crate::released::put_items;

async fn damage(world: &World, pk: &str, sk: &str, data: Value) {
    let item = json!({ "pk": pk, "sk": sk, "v": 2, "rev": 9, "data": data, "taking": "many" });
    put_items(world, &[item]).await;
}

#[tokio::test(start_paused = true)]
async fn other_applications_go_on_whichever_item_is_damaged() {
    let world = World::new(&[]).await;
    let items = [
        ("ill0", "APP#", "ill0"),
        ("ill1", "ENV#ill1", "ill1-prod"),
        ("ill2", "COURSE#ill2", "ill2-prod"),
        ("ill3", "VERSION#ill3", "v0"),
        ("ill4", "UPLOAD#ill4", "v1.zip"),
        ("ill5", "TALLY#ill5", "tally"),
        ("ill6", "DUE", "ill6/ENV#0"),
    ];
    add_application(&world, "shop", &["prod"]);
    items.iter().for_each(|(app, ..)| add_application(&world, app, &["prod"]));
    world.settle().await;
    for (_, pk, sk) in items {
        damage(&world, pk, sk, json!("rubbish")).await;
    }
    assert_prod_works(&world, "").await;
    for _ in 0..2 {
        world.clean_up().await;
    }
    let status = format!("{:?}", world.cli("status").await);
    assert!(status.contains(PROD), "{status}");
    for (app, pk, sk) in items {
        let (told, item) = (alerts(&world, app), format!("`{pk}`, `{sk}`"));
        let is_named = told.iter().all(|message| message.contains(&item));
        assert!(is_named && (1..=2).contains(&told.len()), "{item}: {told:#?}");
        assert!(pk == "DUE" || status.contains(&item), "{item}: {status}");
    }
    world.assert_at_rest().await;

    // The runbook's repair.
    let db = aws_sdk_dynamodb::Client::new(&world.config("stage"));
    for (app, pk, sk) in items {
        let key = serde_dynamo::to_item(json!({ "pk": pk, "sk": sk })).unwrap();
        db.delete_item().table_name(TABLE).set_key(Some(key)).send().await.unwrap();
        world.put_object(&format!("{app}/v2.zip"), bundle("v2"));
    }
    world.minutes(16).await;
    world.clean_up().await;
    for (app, ..) in items {
        assert_eq!(world.updates(&format!("{app}-prod")), ["v2"], "{app}");
    }
    let status = world.cli("status").await;
    assert!(status.code == 0 && !status.out.contains("held up"), "{status:?}");
}

#[tokio::test(start_paused = true)]
async fn a_damaged_record_is_never_taken_for_an_empty_one() {
    for (pk, data) in
        [("ENV#shop", json!(7)), ("COURSE#shop", json!({ "hold": 7 })), ("ENV#shop", json!(null))]
    {
        let world = World::new(&["shop-ill", PROD]).await;
        let retention = "{keep_last: 0, keep_days: 0, keep_per_environment: 0}";
        let entries = "shop-ill: {follow: '*'}, shop-prod: {follow: '*', health: {watch: 0s}}";
        world.manifest(&format!("{{environments: {{{entries}}}, retention: {retention}}}"));
        world.settle().await;
        damage(&world, pk, "shop-ill", data).await;
        assert_prod_works(&world, pk).await;
        world.clean_up().await;
        assert!(world.updates("shop-ill").is_empty(), "{pk}");
        assert_eq!(world.labels(), ["bad", "good", "v0"], "it may protect any of them");
        let status = world.cli("status").await;
        assert!(status.code == 1 && status.out.contains(PROD), "{status:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_damaged_record_of_an_old_version_keeps_no_release_back() {
    let world = World::new(&[]).await;
    add_application(&world, "shop", &["prod"]);
    damage(&world, "VERSION#shop", "ancient", json!("rubbish")).await;
    damage(&world, "HISTORY#shop/shop-prod", "1", json!("rubbish")).await;
    assert_prod_works(&world, "").await;
    assert!(world.cli("history shop-prod").await.out.contains("`HISTORY#shop/shop-prod`, `1`"));
}

#[tokio::test(start_paused = true)]
async fn an_older_upload_is_not_followed_in_place_of_one_whose_record_is_damaged() {
    let world = World::new(&[PROD]).await;
    for label in ["v1", "v2"] {
        world.release(label).await;
    }
    let mut items = world.items();
    items.retain(|item| item["pk"] == "VERSION#shop" && item["sk"] == "v2");
    damage(&world, "VERSION#shop", "v2", json!("rubbish")).await;
    world.manifest("environments: {shop-prod: {follow: '*'}}");
    world.minutes(3).await;
    assert_eq!(world.updates(PROD), [""; 0]);
    assert_said(&world, "Change Refused", "`VERSION#shop`, `v2`");
    put_items(&world, &items).await;
    world.minutes(3).await;
    assert_eq!(world.updates(PROD), ["v2"]);
}

#[tokio::test(start_paused = true)]
async fn a_watch_goes_on_when_its_reminder_or_the_counters_are_damaged() {
    for pk in ["DUE", "TALLY#shop"] {
        let world = World::new(&[PROD]).await;
        world.set_alarm("errors", false);
        world.manifest(
            "environments: {shop-prod: {follow: '*', health: {watch: 10m, alarms: errors}}}",
        );
        world.settle().await;
        world.upload("v1");
        world.minutes(3).await;
        for item in world.items().iter().filter(|item| item["pk"] == pk) {
            damage(&world, pk, item["sk"].as_str().unwrap(), json!("rubbish")).await;
        }
        world.minutes(2).await;
        world.set_alarm("errors", true);
        world.minutes(2).await;
        assert_eq!(world.updates(PROD), ["v1", "v0"], "{pk}");
    }
}
