//! `install` grants promotion between stacks, and `doctor` checks both ends.

use beanpole::{
    cli::Cli,
    local,
    sandbox::{ACCOUNT, BUCKET, Setup},
};
use clap::Parser;
use serde_json::json;

use super::installing::install;
use crate::{iam::Rights, world::World};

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
