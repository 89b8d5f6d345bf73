//! Offers are foreign input, and a source may be unreadable, silent or wrong.

use std::time::Duration;

use beanpole::sandbox::{Call, Fault};
use serde_json::json;

use super::{
    stacks::{SHARES, follower_manifest, linked, source_manifest},
    *,
};
use crate::world::assert_said;

const OFFER: &str = ".beanpole/shared/shop/shop-staging.v1.json";

type Edit = fn(&mut Value);

fn offer(staging: &World) -> Value {
    serde_json::from_slice(&staging.object(&staging.bucket(), OFFER).unwrap().body).unwrap()
}

/// Stops a stack's functions from doing anything.
fn silence(world: &World) {
    let account = world.account();
    world.faults(move |call| (call.account == account).then_some(Fault::CrashBefore));
}

fn reads_offer(call: &Call) -> bool {
    call.operation == "GetObject" && call.param("Key") == Some(OFFER)
}

/// `v2` has run well at a source that has since stopped, and production has not yet looked.
async fn tampered(edit: impl FnOnce(&mut Value)) -> [World; 2] {
    let [staging, prod] = linked("soak: 0s").await;
    prod.manifest("environments: {shop-prod: {}}");
    staging.release("v2").await;
    silence(&staging);
    let mut offer = offer(&staging);
    edit(&mut offer);
    staging.put_object(OFFER, offer.to_string());
    follower_manifest(&prod, &staging, "soak: 0s");
    prod.minutes(20).await;
    [staging, prod]
}

#[tokio::test(start_paused = true)]
async fn a_silent_stack_proves_nothing_and_its_silence_is_no_soak() {
    let [staging, prod] = linked("soak: 1h").await;
    staging.upload("v2");
    staging.minutes(20).await;
    silence(&staging);
    prod.minutes(120).await;
    assert_paged(&prod, "it has been silent since");
    staging.stop_faults();
    prod.minutes(55).await;
    assert_eq!(prod.label(PROD), "v1");
    assert_said(&prod, "Alert Cleared", "silent");
    prod.minutes(35).await;
    assert_eq!(prod.label(PROD), "v2");
}

#[tokio::test(start_paused = true)]
async fn an_approval_starts_nothing_while_the_source_is_silent() {
    let [staging, prod] = linked("soak: 0s, approval: manual").await;
    staging.upload("v2");
    staging.minutes(10).await;
    silence(&staging);
    prod.minutes(50).await;
    prod.cli("approve shop-prod v2").await;
    prod.minutes(10).await;
    assert_eq!(prod.label(PROD), "v1");
    staging.stop_faults();
    prod.minutes(25).await;
    assert_eq!(prod.label(PROD), "v2");
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_source_holds_up_only_its_followers_and_is_told_once() {
    let hang = Fault::DelayBefore(Duration::from_secs(3600));
    for fault in [Fault::Denied, Fault::ServerError, hang] {
        let [staging, prod] = linked("soak: 0s").await;
        prod.eb().add_environment(beanpole::sandbox::NewEnvironment::new("shop", WORK).label("v0"));
        follower_manifest(&prod, &staging, "soak: 0s}\n  shop-work: {follow: 'w*'");
        prod.faults(move |call| reads_offer(call).then_some(fault));
        staging.upload("v2");
        prod.upload("w1");
        prod.elapse(Duration::from_secs(40 * 60)).await;
        assert_eq!([prod.label(WORK), prod.label(PROD)], ["w1", "v1"], "{fault:?}");
        assert_paged(&prod, "nothing is promoted from staging/shop-staging");
        assert_eq!(prod.cli("rollback shop-prod").await.code, 0, "{fault:?}");
        prod.cli("resume shop-prod").await;
        prod.stop_faults();
        prod.minutes(10).await;
        assert_eq!((prod.label(PROD), pages(&prod).len()), ("v2".into(), 1), "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_mistake_in_setting_up_is_named() {
    for (right, wrong, words) in [
        ("us-east-1", "eu-north-1", "is not in eu-north-1: correct `region`"),
        ("123456789012", "999999999999", "Check `bucket` and `account` too"),
        ("staging/shop-staging", "staging/shop-stage", "shop-stage needs `share: true` there"),
    ] {
        let [staging, prod] = World::linked([&[STAGING], &[PROD]]).await;
        source_manifest(&staging, SHARES);
        staging.release("v1").await;
        let entry = "shop-prod: {promote: staging/shop-staging, soak: 0s}";
        let manifest =
            format!("{{stacks: {{staging: {}}}, environments: {{{entry}}}}}", staging.address());
        prod.manifest(&manifest.replace(right, wrong));
        prod.minutes(35).await;
        assert_paged(&prod, words);
        assert_eq!(prod.labels(), ["v0"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_bundle_with_another_digest_is_never_registered() {
    let [staging, prod] =
        tampered(|offer| offer["versions"][1]["key"] = offer["versions"][0]["key"].clone()).await;
    assert_paged(&prod, "the copy of v2 from staging/shop-staging was refused: its SHA-256 is");
    assert_eq!(prod.labels(), ["v0", "v1"]);
    let copies = || prod.calls().iter().filter(|call| call.operation == "CopyObject").count();
    assert_eq!(copies(), 2, "v1, and v2 once");
    prod.cli("retry shop-prod").await;
    prod.minutes(5).await;
    assert_eq!((copies(), prod.labels().len()), (3, 2));
    staging.stop_faults();
    prod.minutes(25).await;
    assert_eq!(prod.label(PROD), "v2");
}

#[tokio::test(start_paused = true)]
async fn an_offer_that_cannot_be_true_is_refused_whole() {
    let edits: [(Edit, &str); 6] = [
        (|it| it["format"] = json!(2), "another format"),
        (|it| it["entry"] = json!("shop-other"), "another entry's"),
        (|it| it["written"] = json!("2100-01-01T00:00:00Z"), "in the future"),
        (|it| it["versions"][1]["label"] = json!("v2\u{1b}[2J"), "that cannot be"),
        (|it| it["versions"] = json!(vec![it["versions"][1].clone(); 51]), "too many"),
        (|it| it["padding"] = json!("x".repeat(2 << 20)), "larger than 256 KiB"),
    ];
    for (edit, words) in edits {
        let [_, prod] = tampered(edit).await;
        assert_paged(&prod, words);
        assert_eq!(prod.labels(), ["v0", "v1"], "{words}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_offer_of_a_later_release_works_and_what_is_unknown_proves_nothing() {
    let edits: [(Edit, &str); 3] = [
        (|it| (it["new"], it["versions"][1]["new"]) = (json!(1), json!({ "a": [] })), "v2"),
        (|it| it["versions"][1]["state"] = json!("canary"), "v1"),
        (|it| it["versions"][1]["key"] = json!("shop/templates/web.cfg.yml"), "v1"),
    ];
    for (edit, runs) in edits {
        let [_, prod] = tampered(edit).await;
        assert_eq!((prod.label(PROD), pages(&prod)), (runs.into(), vec![]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_is_denied_is_told_once_and_goes_on_by_itself() {
    let [staging, prod] = linked("soak: 0s").await;
    prod.faults(|call| (call.operation == "CopyObject").then_some(Fault::Denied));
    staging.upload("v2");
    prod.minutes(45).await;
    assert_paged(&prod, "v2 cannot be copied from staging/shop-staging yet");
    prod.stop_faults();
    prod.minutes(12).await;
    assert_eq!(prod.label(PROD), "v2");
    assert!(prod.items().iter().all(|item| !item.to_string().contains("IMPORT#")));
}

#[tokio::test(start_paused = true)]
async fn an_offer_that_cannot_be_written_holds_up_nothing_at_the_source() {
    let [staging, prod] = linked("soak: 0s").await;
    let is_write = |call: &Call| call.operation == "PutObject" && call.param("Key") == Some(OFFER);
    staging.faults(move |call| is_write(call).then_some(Fault::Denied));
    staging.upload("v2");
    staging.minutes(35).await;
    assert_paged(&staging, "the offer of shop-staging is held up");
    assert_eq!([staging.label(STAGING), prod.label(PROD)], ["v2", "v1"]);
    staging.stop_faults();
    staging.minutes(12).await;
    assert_eq!(prod.label(PROD), "v2");
}

#[tokio::test(start_paused = true)]
async fn an_idle_follower_calls_beanstalk_only_for_a_new_offer_or_a_resync() {
    let [staging, prod] = linked("soak: 0s").await;
    staging.minutes(180).await;
    prod.clear_calls();
    staging.minutes(60).await;
    let is_listing =
        |call: &&Call| call.caller == "reconcile" && call.operation == "DescribeEnvironments";
    assert_eq!(prod.calls().iter().filter(is_listing).count(), 4 + 4);
    let text = offer(&staging).to_string();
    assert!(text.contains("\"state\":\"well\"") && !text.contains("MODE"), "{text}");
}

/// Makes an item of a stack's ledger unreadable.
async fn damage(world: &World, pk: &str, sk: &str) {
    let item = json!({ "pk": pk, "sk": sk, "v": 3, "rev": 9, "data": "rubbish" });
    let db = aws_sdk_dynamodb::Client::new(&world.config("stage"));
    let item = serde_dynamo::to_item(item).unwrap();
    db.put_item().table_name(world.bucket()).set_item(Some(item)).send().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_damaged_record_of_an_offer_a_copy_or_an_old_version_stops_no_rollback() {
    let [staging, prod] = linked("soak: 0s").await;
    let id = beanpole::model::import_id("v3", &beanpole::model::sha256(bundle("v3")));
    damage(&prod, "IMPORT#shop", &id).await;
    damage(&prod, "OFFER#shop", "staging/shop-staging").await;
    for label in ["v2", "v3"] {
        staging.release(label).await;
        staging.minutes(6).await;
    }
    assert_paged(&prod, "see docs/operate/runbook.md");
    assert_eq!((prod.cli("rollback shop-prod").await.code, prod.label(PROD)), (0, "v1".into()));
    damage(&staging, "VERSION#shop", "v1").await;
    assert_eq!(staging.cli("rollback shop-staging").await.code, 0);
    assert_eq!(offer(&staging)["versions"][0]["state"], "rolled-back");
}

#[tokio::test(start_paused = true)]
async fn a_source_whose_settings_cannot_be_read_still_tells_of_a_rejection() {
    let [staging, _prod] = linked("soak: 0s, approval: manual").await;
    staging.release("v2").await;
    staging.release("v3").await;
    staging.faults(|call| {
        (call.operation == "DescribeConfigurationSettings").then_some(Fault::Denied)
    });
    staging.template("web", &[("MODE", "a")]);
    source_manifest(&staging, &format!("{SHARES}, template: web"));
    staging.minutes(2).await;
    staging.cli("reject shop v2 --yes").await;
    staging.minutes(2).await;
    assert_eq!(offer(&staging)["versions"][1]["state"], "rejected");
}

#[tokio::test(start_paused = true)]
async fn a_pair_does_not_vouch_again_for_a_rolled_back_version_that_a_swap_has_kept_live() {
    use beanpole::sandbox::{Health, NewEnvironment};

    let world = World::new(&[]).await;
    let side = |name| NewEnvironment::new("shop", name).label("v0");
    world.eb().add_environment(side("shop-blue").cname_prefix("shop-live"));
    world.eb().add_environment(side("shop-green"));
    world.template("web", &[]);
    let keys = "pair: [shop-blue, shop-green], cname_prefix: shop-live, template: web";
    source_manifest(&world, &format!("{SHARES}, {keys}"));
    world.upload("v1");
    world.minutes(25).await;
    assert_eq!(offer(&world)["versions"][0]["state"], "well");

    world.eb().set_health("shop-blue", Health::Red);
    world.minutes(5).await;
    assert_eq!(world.cli("rollback shop-staging").await.code, 1);
    assert_eq!(world.cli("resume shop-staging").await.code, 0);
    world.eb().set_health("shop-blue", Health::Green);
    world.template("web", &[("MODE", "a")]);
    world.minutes(40).await;
    let blue = world.env("shop-blue");
    assert_eq!((blue.cname_prefix(), blue.label.as_deref()), (Some("shop-live"), Some("v1")));
    assert_eq!(offer(&world)["versions"][0]["state"], "rolled-back");
}
