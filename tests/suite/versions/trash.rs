//! The trash, restoring, and what is forgotten in the end.

use beanpole::sandbox::{Fault, NewEnvironment};

use super::*;
use crate::world::bundle;

/// `v1` is in the trash.
async fn trashed() -> World {
    let world = shop(&["shop-prod"]).await;
    register(&world, &["v1"]).await;
    manifest(&world, STRICT).await;
    clean(&world).await;
    assert_eq!(world.labels(), ["v0"]);
    world
}

fn ledger(world: &World) -> Vec<String> {
    let keys = world.items().into_iter().map(|item| item["pk"].as_str().unwrap().to_owned());
    keys.filter(|pk| !pk.starts_with("HISTORY#")).collect()
}

#[tokio::test(start_paused = true)]
async fn a_bundle_stays_for_trash_days_and_the_version_never_returns_by_itself() {
    let world = trashed().await;
    clean_after_days(&world, 6).await;
    assert_eq!(copies(&world), 1);
    for _ in 0..2 {
        clean_after_days(&world, 200).await;
        task(&world, "resync").await;
    }
    assert_eq!((copies(&world), count(&world, "shop/v1.zip"), world.labels().len()), (0, 1, 1));
    assert!(world.cli("restore shop v1").await.err.contains("Upload it again"));
    register(&world, &["v1"]).await;
    assert_eq!(bytes(&world, "v1"), bundle("v1"));
}

#[tokio::test(start_paused = true)]
async fn a_restored_version_is_not_the_newest_and_is_safe_for_trash_days() {
    let world = trashed().await;
    manifest(&world, &format!("environments: {{shop-prod: {{follow: '*'}}}}\n{STRICT}")).await;
    assert_eq!(world.cli("restore shop v1").await.out, "v1 is restored.\n");
    clean_after_days(&world, 6).await;
    assert_eq!(bytes(&world, "v1"), bundle("v1"));
    assert!(world.updates("shop-prod").is_empty());
    clean_after_days(&world, 2).await;
    assert_eq!(world.labels(), ["v0"]);
}

#[tokio::test(start_paused = true)]
async fn a_deleted_label_keeps_its_bytes() {
    let world = trashed().await;
    put(&world, "v1.zip", bundle("other")).await;
    assert!(world.labels()[1].starts_with("v1-"));
    register(&world, &["v1"]).await;
    assert_eq!(bytes(&world, "v1"), bundle("v1"));
}

#[tokio::test(start_paused = true)]
async fn pinning_a_deleted_version_restores_and_deploys_it() {
    let world = trashed().await;
    manifest(&world, "environments: {shop-prod: {version: v1}}").await;
    assert_said(&world, "Version Restored", "v1");
    assert_eq!(world.updates("shop-prod"), ["v1"]);
}

#[tokio::test(start_paused = true)]
async fn a_running_version_that_someone_else_deletes_comes_back_as_it_was() {
    let world = shop(&["shop-prod", "shop-test"]).await;
    register(&world, &["v1", "v2"]).await;
    world.eb().deploy("shop-prod", "v2").unwrap();
    roll_out(&world).await;
    delete_outside(&world, "v2");
    world.settle().await;
    assert_eq!(bytes(&world, "v2"), bundle("v2"));
    manifest(&world, "environments: {shop-test: {follow: '*'}}").await;
    assert_eq!(world.updates("shop-test"), ["v2"]);
}

#[tokio::test(start_paused = true)]
async fn an_unneeded_version_that_someone_else_deletes_goes_to_the_trash() {
    let world = shop(&["shop-prod"]).await;
    register(&world, &["v1"]).await;
    manifest(&world, "retention: {}").await;
    delete_outside(&world, "v1");
    task(&world, "resync").await;
    clean_after_days(&world, 1).await;
    assert_said(&world, "Version Deleted", "by someone else");
    assert_eq!((world.labels().len(), copies(&world)), (1, 1));
    clean_after_days(&world, 8).await;
    assert_eq!(copies(&world), 0);
}

#[tokio::test(start_paused = true)]
async fn only_an_operator_undoes_a_forced_deletion() {
    let world = shop(&["shop-prod"]).await;
    register(&world, &["v1"]).await;
    manifest(&world, &format!("environments: {{shop-prod: {{version: v1}}}}\n{STRICT}")).await;
    roll_out(&world).await;
    assert_eq!(world.cli("delete shop v1 --force").await.code, 0);
    clean_after_days(&world, 30).await;
    task(&world, "resync").await;
    assert_eq!(world.labels(), ["v0"]);
    assert_eq!(world.cli("restore shop v1").await.code, 0);
    assert_eq!(bytes(&world, "v1"), bundle("v1"));
}

#[tokio::test(start_paused = true)]
async fn an_adopted_version_can_be_restored_and_its_bundle_is_never_deleted() {
    let world = shop(&[]).await;
    world.eb().add_version("shop", "theirs");
    manifest(&world, "retention: {keep_last: 0, keep_days: 0, adopt: true, delete_uploads: true}")
        .await;
    clean(&world).await;
    assert_eq!(world.cli("restore shop theirs").await.out, "theirs is restored.\n");
    for _ in 0..2 {
        clean_after_days(&world, 8).await;
    }
    assert!(world.labels().is_empty() && !ledger(&world).contains(&"VERSION#shop".into()));
    assert!(world.object(&world.eb().bucket(), "shop/theirs.zip").is_some());
}

#[tokio::test(start_paused = true)]
async fn what_another_version_names_or_someone_else_wrote_is_never_deleted() {
    let world = shop(&[]).await;
    register(&world, &["v1"]).await;
    world.put_object(".beanpole/bundles/shop/notes.zip", "mine");
    let (_, copy) = world.eb().versions("shop").remove(0).bundle.unwrap();
    world.eb().add_application("blog");
    for (label, key) in [("copy", &*copy), ("upload", "shop/v1.zip")] {
        let source = json!({ "S3Bucket": BUCKET, "S3Key": key });
        let params =
            json!({ "ApplicationName": "blog", "VersionLabel": label, "SourceBundle": source });
        world.eb().call("CreateApplicationVersion", params).unwrap();
    }
    manifest(&world, "retention: {keep_last: 0, keep_days: 0, delete_uploads: true}").await;
    for _ in 0..3 {
        clean_after_days(&world, 8).await;
    }
    assert_eq!((world.labels().len(), copies(&world), count(&world, "shop/v1.zip")), (0, 2, 1));
}

#[tokio::test(start_paused = true)]
async fn an_object_that_cannot_be_deleted_does_not_hold_up_the_rest() {
    let world = shop(&[]).await;
    register(&world, &["v1", "v2"]).await;
    manifest(&world, "retention: {keep_last: 0, keep_days: 0, delete_uploads: true}").await;
    world.faults(|call| (call.param("Key") == Some("shop/v1.zip")).then_some(Fault::Denied));
    clean(&world).await;
    assert_said(&world, "Cleanup Warning", "s3:DeleteObjectVersion was denied");
    assert_eq!((count(&world, "shop/v1.zip"), count(&world, "shop/v2.zip")), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn nothing_piles_up() {
    let world = shop(&["shop-prod"]).await;
    manifest(&world, "retention: {keep_last: 0, keep_days: 0, delete_uploads: true}").await;
    let before = ledger(&world);
    for content in ["a", "b", "a"] {
        put(&world, "latest.zip", bundle(content)).await;
    }
    world.eb().add_environment(NewEnvironment::new("shop", "shop-temp").label("latest"));
    task(&world, "resync").await;
    for name in ["shop-temp", "shop-prod"] {
        terminate(&world, name);
    }
    roll_out(&world).await;
    world.eb().add_environment(NewEnvironment::new("shop", "shop-prod").label("v0"));
    task(&world, "resync").await;
    for days in [43, 8, 1] {
        clean_after_days(&world, days).await;
    }
    assert_eq!(count(&world, ""), 1, "only the manifest is left");
    let mut after = ledger(&world);
    after.retain(|pk| !["RUN#", "BRANCH#", "TALLY#shop"].contains(&pk.as_str()));
    assert_eq!(after, before);
    for item in world.items() {
        assert!(item["data"]["retired"].as_object().is_none_or(|ids| ids.is_empty()), "{item}");
        assert_eq!(item["pk"].to_string().contains("HISTORY#"), item.get("ttl").is_some());
    }
}
