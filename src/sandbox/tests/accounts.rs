//! Linked sandboxes: their own names, one clock, and S3's rules between accounts and regions.

use aws_config::Region;
use aws_sdk_s3::operation::copy_object::builders::CopyObjectFluentBuilder;
use aws_sdk_s3::operation::get_object::builders::GetObjectFluentBuilder;
use aws_sdk_s3::types::ChecksumAlgorithm;

use super::*;

const OTHER: &str = "222222222222";
const OFFER: &str = ".beanpole/shared/shop/shop-staging.v1.json";
const BUNDLE: &str = ".beanpole/bundles/shop/a.zip";
const DENIED: &str = "AccessDenied: Access Denied";

/// The setups of a source, and of a follower in another account and region, with both grants.
fn setups() -> [Setup; 2] {
    let source =
        Setup { parameters: [("ShareWith".into(), OTHER.into())].into(), ..Setup::default() };
    let follower = Setup {
        account: OTHER.into(),
        region: "eu-west-1".into(),
        bucket: "production".into(),
        parameters: [("PromoteFrom".into(), format!("arn:aws:s3:::{BUCKET}"))].into(),
        ..Setup::default()
    };
    [source, follower]
}

async fn start(setups: [Setup; 2]) -> [Sandbox; 2] {
    let sandboxes = Sandbox::start_linked(TEMPLATE, setups).await;
    sandboxes[0].put_object(OFFER, "offer");
    sandboxes[0].put_object(BUNDLE, "bundle");
    sandboxes
}

fn client(sandbox: &Sandbox, caller: &str, region: &'static str) -> aws_sdk_s3::Client {
    let config = sandbox.config(caller).into_builder().retry_config(RetryConfig::disabled());
    aws_sdk_s3::Client::new(&config.region(Region::new(region)).build())
}

fn read(follower: &Sandbox, caller: &str, key: &str) -> GetObjectFluentBuilder {
    client(follower, caller, "us-east-1").get_object().bucket(BUCKET).key(key)
}

fn copy(follower: &Sandbox, region: &'static str, key: &str) -> CopyObjectFluentBuilder {
    let copy = client(follower, "register", region).copy_object();
    copy.bucket("production").key(BUNDLE).copy_source(format!("{BUCKET}/{key}"))
}

#[tokio::test(start_paused = true)]
async fn each_has_its_own_names_and_events() {
    let [source, follower] = start(setups()).await;
    let stack = follower.stack();
    assert_eq!([&stack.outputs["Bucket"], &stack.outputs["Table"]], ["production"; 2]);
    assert!(!format!("{:?}", stack.resources()).contains(ACCOUNT));
    assert_eq!(follower.eb().bucket(), format!("elasticbeanstalk-eu-west-1-{OTHER}"));

    follower.put_object("shop/v1.zip", "bytes");
    let [event] = &follower.published()[..] else { panic!("{:?}", follower.published()) };
    assert_eq!([&event["account"], &event["region"]], [OTHER, "eu-west-1"]);
    assert_eq!([source.backlog(), follower.backlog()], [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn time_passes_in_all_whichever_is_driven() {
    let sandboxes = start(setups()).await;
    for sandbox in &sandboxes {
        sandbox.attach(Function::Reconcile, |_, _| {
            Box::pin(async {
                tokio::time::sleep(seconds(2)).await;
                Ok(Value::Null)
            })
        });
    }
    let ended = |sandbox: &Sandbox| sandbox.invocations().iter().flat_map(|it| &it.ended).count();
    sandboxes[0].advance(seconds(121)).await;
    assert_eq!(sandboxes.each_ref().map(ended), [2, 2]);

    sandboxes[1].skip(seconds(300));
    sandboxes[1].advance(seconds(60)).await;
    assert_eq!(sandboxes.each_ref().map(ended), [3, 3]);
    assert_eq!(sandboxes[0].now(), sandboxes[1].now());
}

#[tokio::test(start_paused = true)]
async fn a_read_needs_the_buckets_policy_and_the_callers() {
    let [source, follower] = start(setups()).await;
    let offer = read(&follower, "reconcile", OFFER).send().await.unwrap();
    assert_eq!(offer.body.collect().await.unwrap().into_bytes(), "offer");
    assert_eq!([source.calls().len(), follower.calls().len()], [0, 1]);
    assert_eq!(refusal(read(&follower, "cleanup", OFFER).send().await), DENIED);

    for (side, grant) in ["ShareWith", "PromoteFrom"].into_iter().enumerate() {
        let mut setups = setups();
        setups[side].parameters.remove(grant);
        let [_source, follower] = start(setups).await;
        assert_eq!(refusal(read(&follower, "reconcile", OFFER).send().await), DENIED, "{grant}");
        assert_eq!(refusal(copy(&follower, "eu-west-1", BUNDLE).send().await), DENIED, "{grant}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_administrator_gets_no_more_than_the_buckets_policy_gives() {
    let [source, follower] = start(setups()).await;
    let version = source.put_object(OFFER, "newer");
    source.put_object("shop/beanpole.yml", "environments: {}");
    let s3 = client(&follower, "admin", "us-east-1");
    read(&follower, "admin", OFFER).send().await.unwrap();
    assert_eq!(refusal(read(&follower, "admin", "shop/beanpole.yml").send().await), DENIED);
    assert_eq!(refusal(read(&follower, "admin", OFFER).version_id(version).send().await), DENIED);
    assert_eq!(refusal(s3.list_objects_v2().bucket(BUCKET).send().await), DENIED);
    assert_eq!(refusal(s3.put_object().bucket(BUCKET).key(OFFER).send().await), DENIED);

    let back = client(&source, "admin", "eu-west-1").put_object().bucket("production").key(OFFER);
    assert_eq!(refusal(back.send().await), DENIED);
}

#[tokio::test(start_paused = true)]
async fn a_missing_key_is_forbidden_to_whoever_may_not_list() {
    let [source, follower] = start(setups()).await;
    source.delete_object(OFFER);
    source.delete_object(BUNDLE);
    assert_eq!(refusal(read(&follower, "reconcile", OFFER).send().await), DENIED);
    assert_eq!(refusal(copy(&follower, "eu-west-1", BUNDLE).send().await), DENIED);

    let all = json!({ "Effect": "Allow", "Principal": { "AWS": OTHER }, "Action": "s3:*", "Resource": "*" });
    source.set_bucket_policy(BUCKET, &json!({ "Statement": all }).to_string());
    assert!(refusal(read(&follower, "admin", OFFER).send().await).starts_with("NoSuchKey"));
    assert_eq!(refusal(read(&follower, "reconcile", OFFER).send().await), DENIED);
}

#[tokio::test(start_paused = true)]
async fn a_deny_wins_and_a_condition_narrows() {
    let [source, follower] = start(setups()).await;
    let statement = |effect: &str, condition: Value| {
        json!({
            "Effect": effect,
            "Principal": { "AWS": format!("arn:aws:iam::{OTHER}:root") },
            "Action": "s3:GetObject",
            "Resource": "*",
            "Condition": condition,
        })
    };
    let roles = json!({ "ArnLike": { "aws:PrincipalArn": "arn:aws:iam::*:role/*" } });
    let unknown = json!({ "IpAddress": { "aws:SourceIp": "192.0.2.0/24" } });
    for (statements, expected) in [
        (vec![statement("Allow", roles.clone())], [true, false]),
        (vec![statement("Allow", Value::Null), statement("Deny", roles)], [false, true]),
        (vec![statement("Allow", unknown)], [false, false]),
    ] {
        source.set_bucket_policy(BUCKET, &json!({ "Statement": statements }).to_string());
        for (caller, is_allowed) in ["reconcile", "admin"].into_iter().zip(expected) {
            let result = read(&follower, caller, OFFER).send().await;
            assert_eq!(result.is_ok(), is_allowed, "{caller} under {statements:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn another_region_of_the_same_account_needs_only_the_callers_policy() {
    let mut setups = setups();
    setups[0].parameters.clear();
    setups[1].account = ACCOUNT.into();
    let [_source, follower] = start(setups).await;
    read(&follower, "reconcile", OFFER).send().await.unwrap();
    assert_eq!(refusal(read(&follower, "reconcile", BUNDLE).send().await), DENIED);
}

#[tokio::test(start_paused = true)]
async fn a_request_to_the_wrong_region_is_redirected() {
    let [_source, follower] = start(setups()).await;
    let read = client(&follower, "reconcile", "eu-west-1").get_object().bucket(BUCKET).key(OFFER);
    let error = read.send().await.unwrap_err();
    let response = error.raw_response().unwrap();
    assert_eq!((response.status().as_u16(), error.code()), (301, Some("PermanentRedirect")));
    assert_eq!(response.headers().get("x-amz-bucket-region"), Some("us-east-1"));

    let refused = refusal(copy(&follower, "us-east-1", BUNDLE).send().await);
    assert!(refused.starts_with("PermanentRedirect"), "{refused}");
}

#[tokio::test(start_paused = true)]
async fn another_partition_does_not_know_the_bucket() {
    let mut setups = setups();
    setups[1].region = "cn-north-1".into();
    let [_source, follower] = start(setups).await;
    assert!(refusal(read(&follower, "admin", OFFER).send().await).starts_with("NoSuchBucket"));
}

#[tokio::test(start_paused = true)]
async fn an_owner_that_is_not_the_expected_one_is_forbidden() {
    let [_source, follower] = start(setups()).await;
    let read = |owner| read(&follower, "reconcile", OFFER).expected_bucket_owner(owner).send();
    read(ACCOUNT).await.unwrap();
    assert_eq!(refusal(read(OTHER).await), DENIED);

    let copy = |from, to| {
        let copy = copy(&follower, "eu-west-1", BUNDLE);
        copy.expected_source_bucket_owner(from).expected_bucket_owner(to).send()
    };
    assert_eq!(refusal(copy(OTHER, OTHER).await), DENIED);
    assert_eq!(refusal(copy(ACCOUNT, ACCOUNT).await), DENIED);
    copy(ACCOUNT, OTHER).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_copy_sent_to_its_destination_crosses_accounts_and_regions() {
    let [source, follower] = start(setups()).await;
    let copy = copy(&follower, "eu-west-1", BUNDLE).checksum_algorithm(ChecksumAlgorithm::Sha256);
    let result = copy.send().await.unwrap().copy_object_result.unwrap();
    assert_eq!(result.checksum_sha256(), Some("Hm7WXXfWNk7q7Vp0W6XEmFritwDdhdfPfwJ73ylKM/w="));
    source.delete_object(BUNDLE);
    assert_eq!(follower.object("production", BUNDLE).unwrap().body, "bundle");
}

#[tokio::test(start_paused = true)]
async fn the_callers_faults_strike_its_calls_to_another_account() {
    let [_source, follower] = start(setups()).await;
    follower.fault_once(Fault::Throttle, |call| call.param("Bucket") == Some(BUCKET));
    assert!(refusal(read(&follower, "reconcile", OFFER).send().await).starts_with("SlowDown"));
    read(&follower, "reconcile", OFFER).send().await.unwrap();

    follower.fault_once(Fault::LostReply, |call| call.operation == "CopyObject");
    copy(&follower, "eu-west-1", BUNDLE).send().await.unwrap_err();
    assert!(follower.object("production", BUNDLE).is_some());
}
