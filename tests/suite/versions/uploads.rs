//! Uploads that are not named `.zip`, `.war` or `.jar`.

use beanpole::sandbox::Delivery;

use super::*;
use crate::world::bundle;

const FOLLOW: &str = "environments: {shop-prod: {follow: '*'}}";
const DOCKERRUN: &str = r#"{"AWSEBDockerrunVersion": "1", "Image": {"Name": "shop:1"}}"#;

async fn applications(world: &World) -> Vec<Value> {
    let status = world.cli("status --json").await.json();
    status["applications"]
        .as_array()
        .unwrap()
        .iter()
        .map(|app| app["application"].clone())
        .collect()
}

#[tokio::test(start_paused = true)]
async fn what_beanstalk_takes_is_registered_deployed_and_cleaned_up() {
    let world = shop(&["shop-prod"]).await;
    manifest(&world, FOLLOW).await;
    task(&world, "resync").await;
    let docker = "64bit Amazon Linux 2023 v4.7.0 running Docker";
    world.eb().edit("shop-prod", |env| env.solution_stack = Some(docker.into()));
    for (path, body, label, ending) in [
        ("Dockerrun.aws.json", DOCKERRUN.into(), "Dockerrun", ".Dockerrun.aws.json"),
        ("v2/Dockerrun.aws.json", DOCKERRUN.into(), "v2", ".Dockerrun.aws.json"),
        ("v3-Dockerfile", b"# shop\nFROM nginx\n".to_vec(), "v3", ".Dockerfile"),
        ("release/3f2a91c", bundle("a"), "release-3f2a91c", ".zip"),
        ("main.a1b2c3d", bundle("c"), "main.a1b2c3d", ".zip"),
        ("v1.4.2", bundle("b"), "v1.4.2", ".zip"),
    ] {
        put(&world, path, body.clone()).await;
        roll_out(&world).await;
        assert_eq!((world.label("shop-prod"), bytes(&world, label)), (label.into(), body));
        let version = world.eb().versions("shop").into_iter().find(|it| it.label == label);
        assert!(version.unwrap().bundle.unwrap().1.ends_with(ending), "{path}");
    }
    let rules = "keep_last: 0, keep_days: 0, keep_per_environment: 0, trash_days: 0";
    manifest(&world, &format!("{FOLLOW}\nretention: {{{rules}, delete_uploads: true}}")).await;
    register(&world, &["v5", "v6"]).await;
    roll_out(&world).await;
    roll_out(&world).await;
    clean_after_days(&world, 1).await;
    clean_after_days(&world, 1).await;
    assert_eq!((count(&world, "shop/Docker"), count(&world, "shop/release/")), (0, 0));
    assert_eq!(copies(&world), world.labels().iter().filter(|label| *label != "v0").count());
}

#[tokio::test(start_paused = true)]
async fn any_other_upload_is_passed_over_once_with_the_cause() {
    for (path, body, cause) in [
        ("v1.tgz", b"\x1f\x8b\x08\0".to_vec(), "gzip"),
        ("v1.7z", b"7z\xbc\xaf\x27\x1c".to_vec(), "7z"),
        ("v1.zip.bak", bundle("v1"), "not named as a bundle"),
        ("v1.zip.1", bundle("v1"), "not named as a bundle"),
        ("report.docx", bundle("v1"), "not named as a bundle"),
        ("v1.json", DOCKERRUN.into(), "Dockerrun.aws.json"),
        ("docker-compose.yml", b"services: {}".to_vec(), "Compose"),
        ("latest", b"v1".to_vec(), "not a zip"),
        ("letter", b"From the team".to_vec(), "not a zip"),
        ("Dockerrun.aws.json", b"{}".to_vec(), "AWSEBDockerrunVersion"),
        ("Dockerfile", b"RUN true".to_vec(), "FROM"),
        ("v1/Dockerfile", b"FROM nginx".to_vec(), "no environment"),
    ] {
        let world = shop(&["shop-prod"]).await;
        put(&world, path, body).await;
        task(&world, "resync").await;
        assert_said(&world, "Version Rejected", cause);
        assert_eq!((copies(&world), world.said("Upload Found").len()), (0, 0), "{path}");
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_plainly_no_upload_is_not_spoken_of() {
    let world = shop(&[]).await;
    manifest(&world, "{}").await;
    task(&world, "resync").await;
    let paths = "/ release/ release_$folder$ templates/ templates/options.json README README.md \
                 .DS_Store .git/objects/3f/2a91c v1.zip.sha256 v1.zip.sig old/beanpole.yml";
    for path in paths.split(' ').chain([""]) {
        put(&world, path, b"text".to_vec()).await;
    }
    task(&world, "resync").await;
    assert!(world.published().iter().all(|event| event["source"] != "beanpole"));
}

#[tokio::test(start_paused = true)]
async fn what_an_earlier_release_passed_over_stays_so() {
    for first in ["resync", "upload"] {
        let world = shop(&["shop-prod"]).await;
        manifest(&world, FOLLOW).await;
        world.deliveries(|_, _| Delivery::Drop);
        put(&world, "latest", bundle("old")).await;
        put(&world, "Dockerrun.aws.json", DOCKERRUN.into()).await;
        put(&world, "old.tgz", b"\x1f\x8b".to_vec()).await;
        world.put_object("backups/20260101", bundle("old"));
        world.minutes(30).await;
        world.stop_faults();
        if first == "resync" {
            task(&world, "resync").await;
            world.minutes(1).await;
        }
        put(&world, "latest", bundle("new")).await;
        let detail = json!({ "key": "shop/Dockerrun.aws.json" });
        let replayed =
            json!({ "source": "beanpole", "detail-type": "Upload Found", "detail": detail });
        world.invoke(Function::Register, replayed).await.unwrap();
        task(&world, "resync").await;
        roll_out(&world).await;
        assert_eq!(world.labels(), ["latest", "v0"]);
        assert_eq!(bytes(&world, "latest"), bundle("new"));
        assert_eq!(world.said("Version Rejected").len() + world.said("Upload Found").len(), 0);
        assert_eq!(applications(&world).await, ["shop"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_event_is_made_up_for_even_without_a_manifest() {
    let world = shop(&[]).await;
    world.put_object("blog/beanpole.yml", "{}");
    task(&world, "resync").await;
    world.minutes(1).await;
    world.deliveries(|_, _| Delivery::Drop);
    put(&world, "v1/Dockerrun.aws.json", DOCKERRUN.into()).await;
    world.stop_faults();
    task(&world, "resync").await;
    assert_eq!(world.labels(), ["v1"]);
}

#[tokio::test(start_paused = true)]
async fn an_uploader_can_push_each_kind() {
    let (world, folder) = (shop(&[]).await, tempfile::tempdir().unwrap());
    for (name, body, flags, label) in [
        ("Dockerrun.aws.json", DOCKERRUN.into(), " --label v1", "v1\n"),
        ("Dockerfile", b"FROM nginx".to_vec(), "", "Dockerfile\n"),
        ("v1.2", bundle("a"), "", "v1.2\n"),
    ] {
        let path = folder.path().join(name);
        std::fs::write(&path, body).unwrap();
        let run = world.cli_as("uploader", &format!("push shop {}{flags}", path.display())).await;
        assert_eq!((run.code, &*run.out), (0, label), "{run:?}");
    }
}
