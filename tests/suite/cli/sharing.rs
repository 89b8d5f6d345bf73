//! `install` grants promotion between stacks, and `doctor` checks both ends.

use beanpole::{
    cli::Cli,
    local,
    sandbox::{ACCOUNT, BUCKET, Fault, Setup},
};
use clap::Parser;
use serde_json::json;

use super::installing::install;
use crate::{
    iam::Rights,
    world::{World, bundle},
};

const OFFER: &str = ".beanpole/shared/shop/shop-staging.v1.json";
const PROD: &str = "222222222222";
const FURTHER: &str = "333333333333";

fn shares_with(world: &World, account: &str) -> bool {
    let offer = format!("arn:aws:s3:::{}/{OFFER}", world.bucket());
    Rights::shared(&world.stack(), account).allow("s3:GetObject", &offer)
}

fn reads(world: &World, bucket: &str) -> bool {
    let offer = format!("arn:aws:s3:::{bucket}/{OFFER}");
    Rights::of(&world.stack(), "reconcile").allow("s3:GetObject", &offer)
}

/// Staging and production, neither with its grant.
async fn strangers() -> [World; 2] {
    let setups = [0, 1].map(|number| local::elsewhere(&Setup::default(), number));
    World::linked_with(setups, [&["shop-staging"], &["shop-prod"]]).await
}

#[tokio::test(start_paused = true)]
async fn each_end_shows_its_grant_and_names_the_command_for_the_other() {
    let [staging, prod] = strangers().await;
    let run = install(&staging, &format!("--share-with {PROD}")).await;
    assert!(run.words().contains(&format!("every application's bundles: {PROD}")), "{run:?}");
    assert!(run.out.contains(&format!("beanpole install --promote-from {BUCKET}\n")), "{run:?}");
    assert!(shares_with(&staging, PROD) && !shares_with(&staging, FURTHER));

    let run = install(&prod, &format!("--promote-from {BUCKET}")).await;
    assert!(run.words().contains(&format!("in these buckets: {BUCKET}")), "{run:?}");
    assert!(run.out.contains(&format!("beanpole install --share-with {PROD}\n")), "{run:?}");
    assert!(reads(&prod, BUCKET) && !shares_with(&prod, ACCOUNT));
}

#[tokio::test(start_paused = true)]
async fn a_grant_stays_until_it_is_taken_back_by_name() {
    let world = World::new(&[]).await;
    install(&world, &format!("--share-with {PROD} --promote-from one --promote-from one")).await;
    let more = format!("--share-with {FURTHER} --share-with {PROD} --promote-from two --json");
    let told = install(&world, &more).await.json();
    assert_eq!(told["share_with"], json!([PROD, FURTHER]));
    assert_eq!(told["promote_from"], json!(["one", "two"]));

    for options in ["", "--app shop --reset-grants"] {
        let run = install(&world, options).await;
        assert!(run.code == 0 && !run.out.contains("these accounts"), "{run:?}");
        assert!(shares_with(&world, PROD) && shares_with(&world, FURTHER));
        assert!(reads(&world, "one") && reads(&world, "two"));
    }

    let less = format!("--no-share-with {PROD} --no-promote-from one --no-promote-from two");
    let run = install(&world, &less).await;
    assert!(run.words().contains(&format!("stops sharing with these accounts: {PROD}")), "{run:?}");
    assert!(!shares_with(&world, PROD) && shares_with(&world, FURTHER));
    assert!(world.stack().resource("SourceOffersPolicy").is_none());

    let run = install(&world, &less).await;
    let warning = format!("ShareWith does not have {PROD}. It keeps {FURTHER}");
    assert!(run.code == 0 && run.err.contains(&warning), "{run:?}");
}

#[tokio::test(start_paused = true)]
async fn a_first_install_takes_both_and_names_buckets_in_its_own_partition() {
    let setup = Setup { installed: false, region: "cn-north-1".into(), ..Setup::default() };
    let world = World::with(setup, &[]).await;
    let run = install(&world, &format!("--share-with {PROD} --promote-from one")).await;
    assert_eq!(run.code, 0, "{run:?}");
    let parameters = world.stack().parameters;
    assert_eq!(
        [&parameters["ShareWith"], &parameters["PromoteFrom"]],
        [PROD, "arn:aws-cn:s3:::one"]
    );
}

#[test]
fn only_an_accounts_id_and_a_buckets_name_are_taken() {
    for (option, values, fix) in [
        ("share-with", ["", "*", "2222-2222-2222", "222222222222,333333333333"], "12 digits"),
        ("promote-from", ["", "shop-*", "s3://shop", "arn:aws:s3:::shop"], "output Bucket"),
    ] {
        for value in values {
            for flag in [format!("--{option}"), format!("--no-{option}")] {
                let error = Cli::try_parse_from(["beanpole", "install", &flag, value]).err();
                assert!(error.unwrap().to_string().contains(fix), "{flag} {value}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_grant_that_cannot_be_meant_or_does_not_fit_changes_nothing() {
    let world = World::new(&[]).await;
    let many = Vec::from_iter((0..40).map(|number| format!("--promote-from {number:063}")));
    for (options, code, why) in [
        (format!("--share-with {PROD} --no-share-with {PROD}"), 2, "leave one out"),
        (format!("--promote-from {BUCKET}"), 2, "this stack's own bucket"),
        (many.join(" "), 1, "PromoteFrom would be over its 2500 characters"),
    ] {
        let run = install(&world, &options).await;
        assert!(run.code == code && run.err.contains(why), "{run:?}");
    }
    assert!(world.calls().iter().all(|call| call.is_read()));
}

#[tokio::test(start_paused = true)]
async fn uninstall_warns_that_the_bucket_goes_on_sharing() {
    let [staging, _] = World::linked([&[], &[]]).await;
    let run = staging.cli_as("admin", "uninstall --yes").await;
    assert!(run.err.contains(&format!("{PROD} can still read its offers")), "{run:?}");
    assert!(staging.bucket_policy(BUCKET).unwrap().contains(PROD));
}

async fn link_manifests(staging: &World, prod: &World) {
    staging.manifest("environments: {shop-staging: {follow: '*', share: true}}");
    staging.release("v1").await;
    let entries = "{shop-prod: {promote: staging/shop-staging, soak: 0s}}";
    prod.manifest(&format!("stacks: {{staging: {}}}\nenvironments: {entries}", staging.address()));
    prod.minutes(1).await;
}

/// What `doctor` finds under one check, a line for each finding: its level, detail and fix.
async fn found(world: &World, check: &str) -> String {
    let checks = world.cli("doctor --json").await.json()["checks"].take();
    let findings = checks.as_array().unwrap().iter().filter(|it| it["check"] == check);
    let line = |it: &serde_json::Value| {
        ["level", "detail", "fix"].map(|field| it[field].as_str().unwrap_or_default()).join(" | ")
    };
    Vec::from_iter(findings.map(line)).join("\n")
}

#[track_caller]
fn assert_has(found: &str, start: &str, words: &str) {
    assert!(found.lines().any(|line| line.starts_with(start) && line.contains(words)), "{found}");
}

#[tokio::test(start_paused = true)]
async fn doctors_fixes_lead_from_no_grant_to_a_promotion() {
    let [staging, prod] = strangers().await;
    link_manifests(&staging, &prod).await;
    let fix = "run beanpole install --stack beanpole --share-with ACCOUNT";
    assert_has(&found(&staging, "offers").await, "warning | no other account may read", fix);
    let fix = format!("run beanpole install --stack beanpole --promote-from {BUCKET}");
    assert_has(&found(&prod, "sources").await, "failed | shop: staging/shop-staging is in", &fix);

    install(&prod, &format!("--promote-from {BUCKET}")).await;
    prod.minutes(2).await;
    let fix = format!("run `beanpole install --share-with {PROD}`");
    assert_has(&found(&prod, "sources").await, "failed", &fix);
    assert_eq!(prod.label("shop-prod"), "v0");

    install(&staging, &format!("--share-with {PROD}")).await;
    prod.minutes(10).await;
    assert_eq!(prod.label("shop-prod"), "v1");
    for (world, check) in [(&staging, "offers"), (&prod, "sources")] {
        let found = found(world, check).await;
        assert_has(&found, "ok", "shop-staging wrote its offer at 2026-01-05");
        assert_eq!(found.lines().count(), 1, "{found}");
    }
    assert_eq!(found(&prod, "offers").await, "ok | no entry shares | ");
    assert_eq!(found(&staging, "sources").await, "ok | none is in another stack | ");
}

#[tokio::test(start_paused = true)]
async fn doctor_finds_a_silent_source_at_both_ends() {
    let [staging, prod] = World::linked([&["shop-staging"], &["shop-prod"]]).await;
    link_manifests(&staging, &prod).await;
    staging.switch(|switches| switches.schedules = false);
    prod.minutes(50).await;
    assert_has(&found(&staging, "offers").await, "failed", "last wrote its offer at");
    let there = format!("in the account {ACCOUNT} and the region us-east-1");
    assert_has(
        &found(&prod, "sources").await,
        "failed | shop: staging/shop-staging has been silent",
        &there,
    );
}

#[tokio::test(start_paused = true)]
async fn doctor_finds_an_offer_that_is_missing_or_garbled_and_a_resync_mends_it() {
    let [staging, prod] = World::linked([&["shop-staging"], &["shop-prod"]]).await;
    link_manifests(&staging, &prod).await;
    staging.switch(|switches| switches.schedules = false);
    staging.delete_object(OFFER);
    assert_has(&found(&staging, "offers").await, "failed", "shop-staging has no offer");

    staging.put_object(OFFER, "garbled");
    prod.minutes(2).await;
    for (world, check) in [(&staging, "offers"), (&prod, "sources")] {
        assert_has(&found(world, check).await, "failed", "it is not in beanpole's format");
    }

    staging.switch(|switches| switches.schedules = true);
    prod.minutes(17).await;
    for (world, check) in [(&staging, "offers"), (&prod, "sources")] {
        assert_has(&found(world, check).await, "ok", "wrote its offer");
    }
}

#[tokio::test(start_paused = true)]
async fn doctor_only_warns_of_a_fault_that_may_pass_and_of_a_source_that_observes() {
    let [staging, prod] = World::linked([&["shop-staging"], &["shop-prod"]]).await;
    prod.faults(|call| (call.param("Bucket") == Some(BUCKET)).then_some(Fault::ServerError));
    link_manifests(&staging, &prod).await;
    assert_has(&found(&prod, "sources").await, "warning", "has not been read since");

    // Its calls so far are held against the rights that it had then.
    staging.clear_calls();
    install(&staging, "--observe-only").await;
    assert_has(&found(&staging, "offers").await, "warning", "--no-observe-only");
}

#[tokio::test(start_paused = true)]
async fn the_example_workflow_reaches_production_with_the_policies_that_its_page_names() {
    const JOB: &str = "uploader+answerer";
    let [staging, prod] = World::linked([&["shop-staging"], &["shop-prod"]]).await;
    staging.manifest(include_str!("../../../examples/github-actions/staging/beanpole.yml"));
    let manifest = include_str!("../../../examples/github-actions/production/beanpole.yml");
    prod.manifest(&manifest.replace("staging-bucket", BUCKET).replace("111122223333", ACCOUNT));
    let folder = tempfile::tempdir().unwrap();

    for (label, result, code) in [("v1", "pass", 0), ("v2", "fail", 1)] {
        let file = folder.path().join(format!("{label}.zip"));
        std::fs::write(&file, bundle(label)).unwrap();
        let pushed =
            staging.cli_as(JOB, &format!("push shop {} --wait --json", file.display())).await;
        assert_eq!(pushed.code, 3, "{pushed:?}");
        let id = pushed.json()["checks"][0]["id"].take();
        let answer = format!("answer shop-staging smoke {result} --id {}", id.as_str().unwrap());
        let answered = staging.cli_as(JOB, &answer).await;
        assert_eq!(answered.code, 0, "{answered:?}");
        let waited = staging.cli_as(&format!("{JOB}+viewer"), "wait shop-staging").await;
        assert_eq!(waited.code, code, "{waited:?}");
        prod.minutes(45).await;
        assert_eq!([staging.label("shop-staging"), prod.label("shop-prod")], ["v1"; 2]);
    }
}
