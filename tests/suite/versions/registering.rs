//! Labels, the newest upload, processing and descriptions.

use beanpole::sandbox::{Delivery, Ending, NewEnvironment, Tier};

use super::*;
use crate::world::bundle;

const FOLLOW: &str = "environments: {shop-prod: {follow: '*'}}";

#[tokio::test(start_paused = true)]
async fn a_repeated_event_and_a_repeated_upload_give_one_version() {
    let world = shop(&[]).await;
    world.deliveries(|_, _| Delivery::Repeat(Duration::from_secs(1)));
    let id = world.put_object("shop/v1.zip", bundle("v1"));
    world.minutes(1).await;
    assert_said(&world, "Version Registered", "is version v1");
    let copy = world.calls().into_iter().find(|call| call.operation == "CopyObject").unwrap();
    assert!(copy.params.to_string().contains(&id), "{}", copy.params);
    register(&world, &["v1"]).await;
    assert_eq!(world.labels(), ["v1"]);
    assert!(messages(&world, "Version Registered")[1].contains("has the same bytes"));
}

#[tokio::test(start_paused = true)]
async fn overwriting_latest_with_a_then_b_then_a_ends_on_a() {
    let world = shop(&["shop-prod"]).await;
    manifest(&world, "environments: {shop-prod: {follow: latest}}").await;
    for content in ["a", "b", "a"] {
        put(&world, "latest.zip", bundle(content)).await;
        roll_out(&world).await;
    }
    let second = &world.labels()[1];
    assert_eq!(second.strip_prefix("latest-").map(str::len), Some(8));
    assert_eq!(world.updates("shop-prod"), ["latest", second, "latest"]);
    assert_eq!((bytes(&world, "latest"), bytes(&world, second)), (bundle("a"), bundle("b")));
}

#[tokio::test(start_paused = true)]
async fn a_then_b_then_a_within_one_second_ends_on_a() {
    let world = shop(&["shop-prod"]).await;
    for content in ["a", "b", "a"] {
        world.put_object("shop/latest.zip", bundle(content));
    }
    world.settle().await;
    manifest(&world, FOLLOW).await;
    assert_eq!(world.labels().len(), 3);
    assert_eq!(world.updates("shop-prod"), ["latest"]);
}

#[tokio::test(start_paused = true)]
async fn the_newest_is_the_same_in_any_order_of_events() {
    for (gap, newest) in [(2, "a"), (0, "c")] {
        for late in ["a", "b", "c"] {
            let world = shop(&["shop-prod"]).await;
            manifest(&world, FOLLOW).await;
            world.deliveries(move |function, event| {
                let is_late = event.to_string().contains(&format!("shop/{late}.zip"));
                match function == Function::Register && is_late {
                    true => Delivery::Delay(Duration::from_secs(30)),
                    false => Delivery::Normal,
                }
            });
            for label in ["c", "b", "a"] {
                world.upload(label);
                world.skip(Duration::from_secs(gap));
            }
            roll_out(&world).await;
            assert_eq!(world.label("shop-prod"), newest, "gap {gap}, {late} late");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn odd_keys_each_give_a_version_of_their_own() {
    let world = shop(&[]).await;
    let plain = ["a b", "a+b", "a%20b", "100%", "a?b#c&d=<e>", "é 日本", &"版".repeat(100)]
        .map(String::from);
    let long = "x".repeat(1000);
    let odd = [
        "a/b",
        "a-b",
        "a//b",
        "../up",
        "",
        " ",
        " edge ",
        "🚀",
        "🔥",
        "tab\t",
        "line\nfeed",
        "cr\r",
        "\u{1}",
        "\u{1b}[2J",
        &format!("{long}1"),
        &format!("{long}2"),
    ]
    .map(String::from);
    let stems = [&plain[..], &odd[..]].concat();
    for stem in &stems {
        world.put_object(&format!("shop/{stem}.ZIP"), bundle(stem));
    }
    world.settle().await;
    let labels = world.labels();
    assert_eq!(labels.len(), stems.len(), "{labels:?}");
    for stem in &plain {
        assert_eq!(bytes(&world, stem), bundle(stem));
    }
    for stem in &odd {
        assert!(labels.iter().any(|label| bytes(&world, label) == bundle(stem)), "{stem:?}");
    }
    assert!(!messages(&world, "Version Registered").concat().contains(char::is_control));

    world.switch(|switches| switches.page_size = Some(3));
    task(&world, "resync").await;
    assert_eq!(world.said("Upload Found"), [Value::Null; 0]);
    manifest(
        &world,
        "retention: {keep_last: 0, keep_days: 0, trash_days: 0, delete_uploads: true}",
    )
    .await;
    clean(&world).await;
    assert_eq!(count(&world, ""), 1, "only the manifest is left");
}

#[tokio::test(start_paused = true)]
async fn someone_elses_label_is_never_claimed_even_for_a_moment() {
    let world = shop(&["shop-prod"]).await;
    world.observe(|sandbox, _| {
        let claimed = |item: &Value| item["sk"] == "v0" && item["data"]["state"] == "Pending";
        assert!(!sandbox.items().iter().any(claimed));
    });
    register(&world, &["v0", "v0"]).await;
    let labels = world.labels();
    assert_eq!(labels.len(), 2);
    assert_eq!((bytes(&world, "v0"), bytes(&world, &labels[1])), (b"v0".into(), bundle("v0")));
}

#[tokio::test(start_paused = true)]
async fn a_lost_event_is_made_up_for_and_a_withdrawn_upload_is_not() {
    let world = shop(&[]).await;
    world.deliveries(|_, _| Delivery::Drop);
    register(&world, &["kept", "withdrawn"]).await;
    world.delete_object("shop/withdrawn.zip");
    world.settle().await;
    world.stop_faults();
    task(&world, "resync").await;
    assert_eq!(world.labels(), ["kept"]);
}

#[tokio::test(start_paused = true)]
async fn an_upload_waits_days_for_its_application_and_is_then_processed() {
    let world = shop(&[]).await;
    world.put_object("blog/beanpole.yml", format!("process: true\n{STRICT}"));
    world.put_object("blog/v1.zip", bundle("v1"));
    world.settle().await;
    clean_after_days(&world, 30).await;
    task(&world, "resync").await;
    assert_said(&world, "Upload Waiting", "there is no application blog");
    world.eb().call("CreateApplication", json!({ "ApplicationName": "blog" })).unwrap();
    roll_out(&world).await;
    assert_said(&world, "Version Registered", "is version v1");
    assert_eq!(world.eb().versions("blog")[0].status, "PROCESSED");
}

#[tokio::test(start_paused = true)]
async fn a_version_is_deployed_only_once_it_is_processed() {
    let world = shop(&["shop-prod"]).await;
    manifest(&world, &format!("process: true\n{FOLLOW}")).await;
    register(&world, &["v1"]).await;
    task(&world, "resync").await;
    assert!(world.updates("shop-prod").is_empty());
    roll_out(&world).await;
    assert_eq!(world.updates("shop-prod"), ["v1"]);
}

#[tokio::test(start_paused = true)]
async fn processing_that_fails_or_never_ends_is_final() {
    for ending in [Ending::Fails, Ending::NeverEnds] {
        let world = shop(&["shop-prod"]).await;
        world.eb().on_processing("v1", ending);
        manifest(&world, &format!("process: true\n{FOLLOW}")).await;
        register(&world, &["v1"]).await;
        world.minutes(61).await;
        task(&world, "tick").await;
        assert_said(&world, "Version Rejected", "could not process it");
        world.clear_calls();
        register(&world, &["v1"]).await;
        task(&world, "resync").await;
        assert_eq!((world.writes().len(), world.label("shop-prod")), (0, "v0".into()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_description_is_kept_cleaned_and_shortened() {
    let world = shop(&[]).await;
    let bucket = beanpole::aws::Bucket::new(&world.config("uploader"), BUCKET);
    let s3 = aws_sdk_s3::config::Builder::from(&world.config("uploader")).force_path_style(true);
    let body = bundle("a");
    let description = Some("Fix 🚀 the\ncafé".into());
    let text = &beanpole::aws::Metadata { description, ..Default::default() };
    beanpole::aws::upload::upload(&bucket, "shop/a.zip", &body[..], body.len() as u64, text)
        .await
        .unwrap();
    let put = aws_sdk_s3::Client::from_conf(s3.build()).put_object().bucket(BUCKET);
    let put = put.key("shop/b.zip").metadata("description", "x".repeat(900));
    put.body(body.into()).send().await.unwrap();
    world.settle().await;
    let kept: Vec<_> =
        world.eb().versions("shop").into_iter().filter_map(|version| version.description).collect();
    assert_eq!(kept[0], "Fix the café");
    assert!(kept[1].starts_with(&"x".repeat(190)) && kept[1].chars().count() <= 200);
}

#[tokio::test(start_paused = true)]
async fn a_cluster_environment_is_not_supported_but_keeps_its_version() {
    let world = shop(&[]).await;
    register(&world, &["v1", "v2", "v3"]).await;
    let cluster = NewEnvironment::new("shop", "shop-prod").label("v1").tier(Tier::Cluster);
    world.eb().add_environment(cluster);
    manifest(&world, &format!("{FOLLOW}\n{STRICT}")).await;
    clean(&world).await;
    assert_said(&world, "Change Refused", "not supported");
    assert_eq!(world.labels(), ["v1", "v3"]);
    assert!(world.updates("shop-prod").is_empty());
}
