//! Promotion between stacks in other accounts and regions.

use beanpole::sandbox::{Ending, Fault, Health, NewEnvironment};

use super::*;
use crate::world::assert_said;

pub const SHARES: &str = "follow: 'v*', share: true";

pub fn source_manifest(staging: &World, keys: &str) {
    staging.manifest(&format!("environments: {{shop-staging: {{{keys}}}}}"));
}

/// Has `shop-prod` promote from the other stack's `shop-staging`. `rest` is its other keys.
pub fn follower_manifest(prod: &World, staging: &World, rest: &str) {
    prod.manifest(&format!(
        "stacks: {{staging: {}}}\nenvironments:\n  shop-prod: {{promote: staging/shop-staging, {rest}}}\n",
        staging.address()
    ));
}

/// Two stacks that both run `v1`, which came by promotion. `shop-prod` then has these keys.
pub async fn linked(keys: &str) -> [World; 2] {
    let [staging, prod] = World::linked([&[STAGING], &[PROD]]).await;
    source_manifest(&staging, SHARES);
    staging.minutes(1).await;
    follower_manifest(&prod, &staging, "soak: 0s");
    staging.upload("v1");
    staging.minutes(16).await;
    assert_eq!((prod.label(PROD), pages(&prod)), ("v1".into(), vec![]));
    follower_manifest(&prod, &staging, keys);
    prod.minutes(1).await;
    [staging, prod]
}

fn bytes_of(world: &World, label: &str) -> Vec<u8> {
    let version = world.eb().versions("shop").into_iter().find(|it| it.label == label).unwrap();
    let (bucket, key) = version.bundle.unwrap();
    assert_eq!(bucket, world.bucket(), "the version has a copy of its own");
    world.object(&bucket, &key).unwrap().body.to_vec()
}

#[tokio::test(start_paused = true)]
async fn a_version_is_copied_and_promoted_once_the_source_has_vouched_for_its_soak() {
    let [staging, prod] = linked("soak: 1h").await;
    push(&staging, "v2", "--reason tested --description second").await;
    staging.minutes(58).await;
    assert_eq!(prod.label(PROD), "v1");
    let status = prod.cli_as("viewer", "status shop-prod").await.words();
    assert!(status.contains("v2 is soaking until staging/shop-staging vouches"), "{status}");
    staging.minutes(15).await;
    assert_eq!((prod.label(PROD), bytes_of(&prod, "v2")), ("v2".into(), bundle("v2")));
    let [there, here] = [&staging, &prod].map(|it| it.said("Version Registered").pop().unwrap());
    assert_eq!([&here["sha256"], &here["reason"]], [&there["sha256"], &"tested".into()]);
    assert_eq!([pages(&staging), pages(&prod)], [NOTHING; 2]);
    prod.assert_at_rest().await;
    staging.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn other_bytes_under_the_same_label_get_a_suffix_and_a_person_is_told() {
    let [staging, prod] = linked("soak: 0s").await;
    prod.put_object("shop/v2.zip", bundle("built again"));
    staging.minutes(1).await;
    staging.upload("v2");
    staging.minutes(12).await;
    let label = prod.label(PROD);
    assert!(label.starts_with("v2-"), "{label}");
    assert_eq!(bytes_of(&prod, &label), bundle("v2"));
    assert_paged(&prod, "v2 here is not known to hold the same bytes");

    // The same bytes need no copy.
    prod.upload("v3");
    staging.upload("v3");
    prod.clear_calls();
    staging.minutes(12).await;
    assert_eq!((prod.label(PROD), pages(&prod).len()), ("v3".into(), 1));
    assert!(prod.calls().iter().all(|it| it.operation != "CopyObject"
        || !it.params.to_string().contains(&format!("{}/", staging.bucket()))));
}

#[tokio::test(start_paused = true)]
async fn a_withdrawal_there_stops_it_here_and_pages_if_it_runs_here() {
    for command in ["rollback shop-staging", "reject shop v2 --yes"] {
        let [staging, prod] = linked("soak: 0s, approval: manual").await;
        staging.release("v2").await;
        staging.minutes(4).await;
        assert_paged(&prod, "staging/shop-staging has proven v2");
        // The approval comes before any tick could have seen the withdrawal.
        prod.cli("freeze shop-prod").await;
        assert_eq!(prod.cli("approve shop-prod v2").await.code, 0);
        assert_eq!(
            staging.cli(&command.replace("shop-staging", "shop-staging --no-wait")).await.code,
            0
        );
        staging.settle().await;
        prod.cli("resume shop-prod").await;
        prod.minutes(20).await;
        assert_eq!(
            (prod.updates(PROD), pages(&prod).len()),
            (vec!["v1".to_owned()], 1),
            "{command}"
        );

        let [staging, prod] = linked("soak: 0s").await;
        staging.release("v2").await;
        staging.minutes(10).await;
        staging.cli(command).await;
        prod.minutes(40).await;
        assert_paged(&prod, "It runs v2, which staging/shop-staging has withdrawn");
        assert!(prod.cli("status shop-prod").await.out.contains("beanpole reject shop v2"));
        assert_eq!(prod.cli("reject shop v2 --yes").await.code, 0);
        prod.minutes(10).await;
        assert_eq!(prod.label(PROD), "v1");
        assert_said(&prod, "Alert Cleared", "Version Withdrawn no longer stands");
    }
}

#[tokio::test(start_paused = true)]
async fn what_fails_or_sickens_there_is_not_promoted() {
    let [staging, prod] = linked("soak: 30m").await;
    staging.eb().on_next(STAGING, Ending::Fails);
    staging.release("v2").await;
    staging.release("v3").await;
    staging.minutes(15).await;
    staging.eb().set_health(STAGING, Health::Red);
    staging.minutes(40).await;
    staging.eb().set_health(STAGING, Health::Green);
    staging.minutes(25).await;
    assert_eq!((prod.updates(PROD), pages(&prod)), (vec!["v1".to_owned()], vec![]));
    staging.minutes(30).await;
    assert_eq!(prod.updates(PROD), ["v1", "v3"]);
}

#[tokio::test(start_paused = true)]
async fn an_alarm_between_two_offers_restarts_the_soak() {
    let [staging, prod] = linked("soak: 4h").await;
    staging.set_alarm("errors", false);
    source_manifest(&staging, &format!("{SHARES}, health: {{alarms: errors}}"));
    staging.upload("v2");
    staging.minutes(200).await;
    staging.set_alarm("errors", true);
    staging.minutes(2).await;
    staging.set_alarm("errors", false);
    staging.minutes(100).await;
    assert_eq!(prod.label(PROD), "v1");
}

#[tokio::test(start_paused = true)]
async fn a_proof_stands_when_the_source_moves_on() {
    let [staging, prod] = linked("soak: 10m, approval: manual").await;
    for label in ["v2", "v3"] {
        staging.upload(label);
        staging.minutes(20).await;
    }
    assert_eq!(prod.cli("approve shop-prod v2").await.code, 0);
    prod.minutes(6).await;
    assert_eq!(prod.label(PROD), "v2");
}

#[tokio::test(start_paused = true)]
async fn a_chain_carries_a_version_and_its_withdrawal_to_the_end() {
    let [staging, first, second] = World::linked([&[STAGING], &[PROD], &[PROD, WORK]]).await;
    source_manifest(&staging, SHARES);
    staging.minutes(1).await;
    follower_manifest(&first, &staging, "soak: 0s, share: true");
    staging.minutes(1).await;
    second.manifest(&format!(
        "stacks: {{first: {}}}
environments:
  shop-work: {{promote: first/shop-prod, soak: 10m}}
  shop-prod: {{promote: shop-work, soak: 1h}}",
        first.address()
    ));
    staging.upload("v1");
    staging.minutes(100).await;
    assert_eq!((second.label(PROD), bytes_of(&second, "v1")), ("v1".into(), bundle("v1")));
    staging.upload("v2");
    staging.minutes(40).await;
    assert_eq!([second.label(WORK), second.label(PROD)], ["v2", "v1"]);
    staging.cli("reject shop v2 --yes").await;
    staging.minutes(90).await;
    assert_eq!(second.label(PROD), "v1");
    assert_paged(&first, "It runs v2");
    assert_paged(&second, "It runs v2, which first/shop-prod has withdrawn: it was rejected");
}

#[tokio::test(start_paused = true)]
async fn a_list_waits_for_this_stack_and_the_other() {
    let [staging, prod] = World::linked([&[STAGING], &[PROD, WORK, JOBS]]).await;
    source_manifest(&staging, SHARES);
    staging.minutes(1).await;
    prod.manifest(&format!(
        "stacks: {{staging: {}}}
environments:
  shop-jobs: {{follow: '*'}}
  shop-work: {{version: v0}}
  shop-prod: {{promote: [staging/shop-staging, shop-work], soak: 0s}}",
        staging.address()
    ));
    staging.upload("v1");
    staging.minutes(20).await;
    assert_eq!(prod.labels(), ["v0", "v1"]);
    assert_eq!([prod.label(JOBS), prod.label(PROD)], ["v0"; 2], "a copy is no upload for `follow`");
    prod.cli("deploy shop-work v1").await;
    prod.minutes(6).await;
    assert_eq!(prod.label(PROD), "v1");
}

#[tokio::test(start_paused = true)]
async fn the_source_keeps_what_it_offers_and_the_copy_outlives_that() {
    let [staging, prod] = linked("soak: 0s").await;
    let rules = "retention: {keep_last: 0, keep_days: 0, keep_per_environment: 0, trash_days: 0}";
    let manifest = |keys: &str| format!("{rules}\nenvironments: {{shop-staging: {{{keys}}}}}");
    staging.manifest(&manifest(SHARES));
    staging.release("v2").await;
    staging.minutes(130).await;
    assert!(staging.cli("versions shop").await.words().contains("offers it to other stacks"));
    assert_eq!(staging.labels(), ["v0", "v1", "v2"]);
    staging.manifest(&manifest("follow: 'v*'"));
    staging.minutes(190).await;
    assert_eq!(staging.labels(), ["v0", "v2"]);
    assert_eq!(prod.cli("rollback shop-prod").await.code, 0);
    assert_eq!((prod.label(PROD), bytes_of(&prod, "v1")), ("v1".into(), bundle("v1")));
}

#[tokio::test(start_paused = true)]
async fn a_group_with_a_pair_and_a_check_follows_another_stack() {
    let [staging, world] = World::linked([&[STAGING], &[WORK, GREEN]]).await;
    let blue = beanpole::sandbox::NewEnvironment::new("shop", BLUE).label("v0").cname_prefix(PROD);
    world.eb().add_environment(blue);
    let prod = Shop { world, pairs: vec![PROD] };
    source_manifest(&staging, &format!("{SHARES}, checks: smoke"));
    staging.minutes(1).await;
    let keys = "promote: staging/shop-staging, soak: 0s";
    let manifest =
        group_manifest(&prod, &[(WORK, keys), (PROD, &format!("{keys}, checks: smoke"))]);
    prod.manifest(&format!("{manifest}stacks: {{staging: {}}}", staging.address()));
    staging.upload("v1");
    staging.minutes(20).await;
    assert_eq!(prod.labels(), ["v0"]);
    write_answer(&staging, &request(&staging), PASS);
    staging.minutes(20).await;
    assert_eq!(versions(&prod, &[WORK, PROD]), ["v1", "v0"]);
    write_answer(&prod, &request(&prod), PASS);
    staging.minutes(6).await;
    assert_eq!((versions(&prod, &[WORK, PROD]), pages(&prod)), (vec!["v1".to_owned(); 2], vec![]));
}

#[tokio::test(start_paused = true)]
async fn an_application_that_uses_none_of_it_makes_no_new_call() {
    let shop =
        Shop::new(Shape::Pair, &[(STAGING, FOLLOWS), (PROD, "promote: shop-staging, soak: 0s")])
            .await;
    shop.ship("v1").await;
    shop.order("rollback shop-prod").await;
    shop.order("status").await;
    shop.clean_up().await;
    for call in shop.calls() {
        let params = call.params.to_string();
        for new in ["OFFER#", "IMPORT#", ".beanpole/shared", ".beanpole/answers"] {
            assert!(!params.contains(new), "{} {params}", call.operation);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_version_older_than_what_runs_here_is_not_promoted_and_can_be_deployed() {
    let [staging, prod] = World::linked([&[STAGING], &[]]).await;
    source_manifest(&staging, SHARES);
    staging.release("v1").await;
    prod.eb().add_environment(beanpole::sandbox::NewEnvironment::new("shop", PROD).label("sample"));
    follower_manifest(&prod, &staging, "soak: 0s");
    prod.minutes(5).await;
    let status = prod.cli("status shop-prod").await.words();
    assert!(status.contains("v1 is older than what runs here; `beanpole deploy` can"), "{status}");
    assert_eq!((prod.cli("deploy shop-prod v1").await.code, prod.label(PROD)), (0, "v1".into()));
}

#[tokio::test(start_paused = true)]
async fn a_version_that_is_still_soaking_can_be_deployed_or_rejected_here() {
    for (command, runs) in [("deploy shop-prod v2", "v2"), ("reject shop v2 --yes", "v1")] {
        let [staging, prod] = linked("soak: 20m").await;
        staging.release("v2").await;
        let run = prod.cli(command).await;
        assert_eq!(run.code, 0, "{run:?}");
        prod.minutes(30).await;
        assert_eq!(prod.label(PROD), runs);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rejection_of_other_bytes_under_that_label_stops_nothing() {
    let [staging, prod] = linked("soak: 0s").await;
    prod.put_object("shop/v2.zip", bundle("stray"));
    prod.minutes(1).await;
    prod.cli("reject shop v2 --yes").await;
    staging.upload("v2");
    staging.minutes(12).await;
    assert_eq!(bytes_of(&prod, &prod.label(PROD)), bundle("v2"));
}

#[tokio::test(start_paused = true)]
async fn a_withdrawal_stands_when_the_source_stops_sharing_and_a_rollback_to_it_warns() {
    let [staging, prod] = linked("soak: 0s").await;
    for label in ["v2", "v3"] {
        staging.upload(label);
        staging.minutes(12).await;
    }
    staging.cli("reject shop v2 --yes").await;
    staging.minutes(2).await;
    let back = prod.cli("rollback shop-prod").await;
    assert!(back.err.contains("staging/shop-staging has withdrawn v2"), "{back:?}");
    source_manifest(&staging, "follow: 'v*'");
    staging.minutes(5).await;
    assert_paged(&prod, "It runs v2");
    assert!(prod.said("Alert Cleared").is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_idle_side_that_fails_to_catch_up_takes_no_proof_away() {
    let shares = format!("template: web, {SHARES}");
    let promotes = "promote: shop-prod, soak: 30m";
    let shop = Shop::new(Shape::Pair, &[(PROD, &shares), (WORK, promotes)]).await;
    shop.ship("v1").await;
    shop.eb().on_next(BLUE, Ending::Fails);
    shop.cli("restart shop-prod --yes").await;
    shop.minutes(35).await;
    assert_eq!(shop.label(WORK), "v1");
    let offer = shop.object(&shop.bucket(), ".beanpole/shared/shop/shop-prod.v1.json").unwrap();
    let offer: Value = serde_json::from_slice(&offer.body).unwrap();
    assert!(offer["versions"][0]["longest_seconds"].as_u64() > Some(1800), "{offer}");
}

#[tokio::test(start_paused = true)]
async fn a_rejected_copy_is_not_made_again_after_cleanup_has_deleted_it() {
    let [staging, prod] = linked("soak: 0s").await;
    prod.manifest(&format!(
        "stacks: {{staging: {}}}
environments: {{shop-prod: {{promote: staging/shop-staging, soak: 0s}}}}
retention: {{keep_last: 0, keep_days: 0, trash_days: 0}}",
        staging.address()
    ));
    staging.upload("v2");
    staging.minutes(16).await;
    assert_eq!(prod.cli("reject shop v2").await.code, 0);
    prod.minutes(4 * 60).await;
    assert_eq!(prod.labels(), ["v0", "v1"]);
    assert_eq!(prod.said("Version Deleted").len(), 1);

    assert_eq!(prod.cli("reject shop v2 --undo").await.code, 0);
    prod.minutes(20).await;
    assert_eq!(prod.label(PROD), "v2");
}

#[tokio::test(start_paused = true)]
async fn a_withdrawal_stands_further_down_when_the_entry_before_is_renamed() {
    let [staging, prod] = World::linked([&[STAGING], &["shop-blue", PROD]]).await;
    let green = NewEnvironment::new("shop", "shop-green").label("v0").cname_prefix("shop-api");
    prod.eb().add_environment(green);
    let name_it = |name: &str| {
        prod.manifest(&format!(
            "stacks: {{staging: {}}}
environments:
  {name}: {{pair: [shop-blue, shop-green], cname_prefix: shop-api, promote: staging/shop-staging, soak: 0s}}
  shop-prod: {{promote: {name}, soak: 0s}}",
            staging.address()
        ))
    };
    source_manifest(&staging, SHARES);
    staging.minutes(1).await;
    name_it("shop-api");
    staging.upload("v1");
    staging.minutes(40).await;
    assert_eq!(staging.cli("reject shop v1 --yes").await.code, 0);
    prod.minutes(20).await;
    let told =
        || prod.said("Version Withdrawn").iter().filter(|it| it["environment"] == PROD).count();
    assert_eq!(told(), 1);
    prod.faults(|call| {
        let is_its_record = call.params.to_string().contains(r#""sk":{"S":"shop-web"}"#);
        (is_its_record && !call.is_read()).then_some(Fault::ServerError)
    });
    name_it("shop-web");
    prod.minutes(2).await;
    prod.stop_faults();
    prod.minutes(20).await;
    assert_eq!(told(), 1);
}
