//! `doctor` finds each kind of damage, and names its fix.

use std::time::Duration;

use beanpole::sandbox::{BUCKET, Fault, Function, Hidden, Setup};
use serde_json::{Value, json};

use crate::world::{World, template};

async fn healthy() -> World {
    let parameters =
        [("PassRoles".to_owned(), "arn:aws:iam::123456789012:role/ec2".to_owned())].into();
    let world = World::with(Setup { parameters, ..Setup::default() }, &["shop-prod"]).await;
    world.manifest("environments: {shop-prod: {}}");
    world.skip(Duration::from_secs(59 * 60));
    world.minutes(2).await;
    world
}

/// The exit code, and each check that is not ok as `level check`.
async fn findings(world: &World) -> (u8, Vec<String>) {
    let run = world.cli("doctor --json").await;
    let checks = run.json()["checks"].as_array().unwrap().clone();
    let faults = checks.iter().filter(|check| check["level"] != "ok").map(|check| {
        assert!(check["fix"].as_str().is_some_and(|fix| !fix.is_empty()), "{check}");
        format!("{} {}", check["level"].as_str().unwrap(), check["check"].as_str().unwrap())
    });
    (run.code, faults.collect())
}

#[tokio::test(start_paused = true)]
async fn a_sound_stack_has_no_findings_and_a_new_one_only_warnings() {
    assert_eq!(findings(&healthy().await).await, (0, vec![]));
    let (code, found) = findings(&World::new(&[]).await).await;
    assert_eq!((code, found.join(", ").as_str()), (0, "warning schedules, warning schedules"));
}

#[tokio::test(start_paused = true)]
async fn a_fix_that_deploys_names_the_stack() {
    let parameters = [("ObserveOnly".to_owned(), "true".to_owned())].into();
    let run = World::with(Setup { parameters, ..Setup::default() }, &[]).await.cli("doctor").await;
    assert!(run.out.contains("beanpole install --stack beanpole --no-observe-only"), "{run:?}");
}

#[tokio::test(start_paused = true)]
async fn broken_wiring_is_found() {
    let world = healthy().await;
    let config = world.config("intruder");
    let rule = world.stack().resource("TickRule").unwrap().physical_id.clone();
    aws_sdk_eventbridge::Client::new(&config).disable_rule().name(&rule).send().await.unwrap();
    let silence = aws_sdk_s3::types::NotificationConfiguration::builder().build();
    let s3 = aws_sdk_s3::Client::new(&config);
    s3.put_bucket_notification_configuration()
        .bucket(BUCKET)
        .notification_configuration(silence)
        .send()
        .await
        .unwrap();
    world.edit_stack(|stack| {
        (stack.status, stack.point_in_time_recovery) =
            (Some("UPDATE_ROLLBACK_FAILED".into()), false)
    });
    world.switch(|switches| {
        (switches.trail, switches.version_quota, switches.schedules) = (false, 1, false)
    });
    world.send_message(Function::Register, "garbled");
    world.minutes(40).await;
    let (code, found) = findings(&world).await;
    let expected = "failed stack, failed rules, failed storage, warning storage, failed schedules, \
                    warning trail, failed dead letters, failed quota";
    assert_eq!((code, found.join(", ").as_str()), (1, expected));
    assert!(
        world
            .cli("doctor")
            .await
            .out
            .contains(&format!("fix: aws events enable-rule --name {rule}"))
    );
}

#[tokio::test(start_paused = true)]
async fn rights_that_the_functions_lack_are_found() {
    let world = healthy().await;
    world.faults(|call| {
        (call.caller == "reconcile" && call.operation == "DescribeConfigurationSettings")
            .then_some(Fault::Denied)
    });
    world.manifest("environments: {shop-prod: {description: Shop}}");
    world.minutes(2).await;
    assert_eq!(findings(&world).await, (1, vec!["failed permissions".into()]));

    let world = healthy().await;
    world.eb().hide(Hidden::Environment("shop-prod".into()));
    world.minutes(15).await;
    world.eb().reveal_all();
    assert!(world.cli("doctor").await.out.contains("the functions do not see shop-prod"));
}

#[tokio::test(start_paused = true)]
async fn the_deny_in_the_security_page_is_what_doctor_looks_for() {
    let world = healthy().await;
    let bucket = world.eb().bucket();
    world.put_object_in(&bucket, "resources/templates/shop/web", template(&[]));
    world.manifest("environments: {shop-prod: {template: 'saved:web'}}");
    world.settle().await;
    let page = include_str!("../../../docs/operate/security.md")
        .replace("REGION-ACCOUNT", "us-east-1-123456789012");
    let deny: Value =
        serde_json::from_str(page.split("```").nth(1).unwrap().trim_start_matches("json")).unwrap();
    let mut tls_only = deny.clone();
    tls_only["Condition"] = json!({ "Bool": { "aws:SecureTransport": "false" } });
    let s3 = aws_sdk_s3::Client::new(&world.config("admin"));
    for (statement, expected) in
        [(tls_only, vec!["warning saved configurations".to_owned()]), (deny, vec![])]
    {
        let policy = json!({ "Statement": [statement] }).to_string();
        s3.put_bucket_policy().bucket(&bucket).policy(policy).send().await.unwrap();
        assert_eq!(findings(&world).await.1, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn an_options_name_is_not_taken_for_a_denial() {
    let world = healthy().await;
    world.manifest(
        "environments: {shop-prod: {settings: {aws:autoscaling:asg: {permission denied: 1}}}}",
    );
    world.minutes(2).await;
    assert_eq!(world.said("Change Refused").len(), 1);
    assert_eq!(findings(&world).await, (0, vec![]));
}
