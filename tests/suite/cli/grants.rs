//! `install` grants what the environments need and no more, and protects saved configurations.

use beanpole::sandbox::{ACCOUNT, Fault, NewEnvironment, Setup, Switches, Tier};
use serde_json::{Value, json};

use super::installing::install;
use crate::{
    iam::Rights,
    world::{World, template, template_with},
};

const LAUNCH: &str = "aws:autoscaling:launchconfiguration";
const ENVIRONMENT: &str = "aws:elasticbeanstalk:environment";
const TOPICS: &str = "aws:elasticbeanstalk:sns:topics";
const SID: &str = "InstancesCannotWriteSavedConfigurations";
const BALANCER: &str =
    "arn:aws:elasticloadbalancing:us-east-1:123456789012:loadbalancer/app/front/50dc6c495c0c9188";

pub fn role(name: &str) -> String {
    format!("arn:aws:iam::{ACCOUNT}:role/{name}")
}

fn may(world: &World, action: &str, resource: &str) -> bool {
    Rights::of(&world.stack(), "reconcile").allow(action, resource)
}

fn may_pass(world: &World, name: &str) -> bool {
    may(world, "iam:PassRole", &role(name))
}

/// Adds an environment whose instances have the role `NAME-role`, through the profile `NAME`.
fn add(world: &World, app: &str, name: &str) {
    world.iam().add_role(&format!("{name}-role"));
    world.iam().add_instance_profile(name, &format!("{name}-role"));
    let new = NewEnvironment::new(app, name).label("v0").option(LAUNCH, "IamInstanceProfile", name);
    world.eb().add_environment(new.option(
        ENVIRONMENT,
        "ServiceRole",
        "aws-elasticbeanstalk-service-role",
    ));
}

/// An account with no stack, and the applications `shop` and `blog`.
pub async fn account() -> World {
    let switches = Switches { page_size: Some(2), ..Switches::default() };
    let world = World::with(Setup { installed: false, switches, ..Setup::default() }, &[]).await;
    add(&world, "shop", "shop-prod");
    add(&world, "blog", "blog-prod");
    world
}

fn policy(world: &World) -> Value {
    world.bucket_policy(&world.eb().bucket()).map_or(Value::Null, |text| text.parse().unwrap())
}

#[tokio::test(start_paused = true)]
async fn it_shows_and_grants_the_roles_of_the_named_applications_alone() {
    let world = account().await;
    let run = install(&world, "--app shop").await;
    let shown = format!("pass the role {}, for shop-prod", role("shop-prod-role"));
    assert!(run.code == 0 && run.out.contains(&shown), "{run:?}");
    assert!(may_pass(&world, "shop-prod-role"));
    assert!(may_pass(&world, "service-role/aws-elasticbeanstalk-service-role"));
    assert!(!may_pass(&world, "blog-prod-role"));
    assert!(world.stack().resource("KindsPolicy").is_none());

    install(&world, "--app blog").await;
    assert!(may_pass(&world, "shop-prod-role") && may_pass(&world, "blog-prod-role"));
    install(&world, "--app blog --reset-grants").await;
    assert!(!may_pass(&world, "shop-prod-role") && may_pass(&world, "blog-prod-role"));
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_environment_brings_its_own_rights_and_no_others() {
    type Make = fn(NewEnvironment) -> NewEnvironment;
    let arn = |service: &str, rest: &str| format!("arn:aws:{service}:us-east-1:{ACCOUNT}:{rest}");
    let kinds: [(Make, &str, String); 6] = [
        (|new| new.tier(Tier::Worker), "sqs:CreateQueue", arn("sqs", "awseb-e-1-stack-Queue")),
        (
            |new| new.option("aws:rds:dbinstance", "HasCoupledDatabase", "true"),
            "rds:ModifyDBInstance",
            arn("rds", "db:awseb-e-1-stack-awsebrdsdatabase"),
        ),
        (
            |new| NewEnvironment {
                solution_stack: Some("64bit Amazon Linux 2023 v4.2.0 running ECS".into()),
                ..new
            },
            "ecs:RegisterTaskDefinition",
            arn("ecs", "task-definition/awseb-shop"),
        ),
        (
            |new| new.option(TOPICS, "Notification Endpoint", "ops@example.com"),
            "sns:Subscribe",
            arn("sns", "ElasticBeanstalkNotifications-Environment-shop-prod"),
        ),
        (
            |new| {
                new.option(
                    TOPICS,
                    "Notification Topic ARN",
                    "arn:aws:sns:us-east-1:123456789012:ops",
                )
            },
            "sns:Publish",
            arn("sns", "ops"),
        ),
        (
            |new| {
                new.option(ENVIRONMENT, "LoadBalancerType", "application")
                    .option(ENVIRONMENT, "LoadBalancerIsShared", "true")
                    .option("aws:elbv2:loadbalancer", "SharedLoadBalancer", BALANCER)
            },
            "elasticloadbalancing:CreateRule",
            format!("{}/f2f7dc8efc522ab2", BALANCER.replace(":loadbalancer/", ":listener/")),
        ),
    ];
    for (make, own, _) in &kinds {
        let world = World::new(&[]).await;
        world.eb().add_environment(make(NewEnvironment::new("shop", "shop-prod")));
        let run = install(&world, "--app shop").await;
        for (_, action, resource) in &kinds {
            assert_eq!(may(&world, action, resource), action == own, "{action}: {run:?}");
        }
        assert!(!may(&world, "rds:DeleteDBInstance", &arn("rds", "db:orders")));
        install(&world, "--observe-only").await;
        assert!(kinds.iter().all(|(_, action, resource)| !may(&world, action, resource)));
    }
}

#[tokio::test(start_paused = true)]
async fn the_bundle_that_runs_from_a_bucket_of_yours_can_be_rolled_back_to() {
    let world = World::new(&[]).await;
    world.put_object_in("builds", "shop/v0.zip", "v0");
    let bundle = json!({ "S3Bucket": "builds", "S3Key": "shop/v0.zip" });
    let version =
        json!({ "ApplicationName": "shop", "VersionLabel": "v0", "SourceBundle": bundle });
    world.eb().call("CreateApplicationVersion", version).unwrap();
    world.eb().add_environment(NewEnvironment::new("shop", "shop-prod").label("v0"));
    install(&world, "--app shop").await;
    assert!(may(&world, "s3:GetObject", "arn:aws:s3:::builds/shop/v0.zip"));
    assert!(!may(&world, "s3:GetObject", "arn:aws:s3:::builds-of-others/shop/v0.zip"));
}

#[tokio::test(start_paused = true)]
async fn plan_and_doctor_name_what_has_outgrown_the_stack_and_only_a_named_application_widens_it() {
    let world = account().await;
    install(&world, "--app shop").await;
    world.manifest("environments: {shop-prod: {}, shop-work: {}}");
    world.eb().add_environment(NewEnvironment::new("shop", "shop-work").tier(Tier::Worker));
    world.minutes(1).await;
    let outgrown = "changes to shop-work can be refused, since the stack may not manage workers'";
    for (caller, command) in [("viewer", "plan shop"), ("operator", "doctor")] {
        let run = world.cli_as(caller, command).await;
        assert!(run.code == 0 && run.out.contains(outgrown), "{run:?}");
        assert!(run.out.contains("beanpole install --stack beanpole --app shop"), "{run:?}");
    }

    let unnamed = install(&world, "--json").await.json();
    assert_eq!(unnamed["granted"], json!([]));
    assert_eq!(unnamed["not_granted"][0]["environments"], json!(["shop-work"]));
    assert_eq!(world.stack().parameters["Workers"], "false");

    install(&world, "--app shop").await;
    for command in ["plan shop", "doctor"] {
        assert!(!world.cli(command).await.out.contains("can be refused"), "{command}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_launch_counts_and_a_manifest_cannot_ask_for_a_wildcard() {
    let world = account().await;
    install(&world, "").await;
    let options = json!({
        LAUNCH: { "IamInstanceProfile": "blog-prod" },
        ENVIRONMENT: { "ServiceRole": "*" },
        TOPICS: { "Notification Topic ARN": "arn:aws:sns:us-east-1:123456789012:*" },
    });
    world.put_object("wiki/templates/web.cfg.yml", template_with(options));
    let manifest = "environments: {wiki-prod: {template: web, create: true, suspend: true}}";
    world.put_object("wiki/beanpole.yml", manifest);
    world.minutes(1).await;
    let run = install(&world, "--app wiki").await;
    assert!(run.err.contains("that these name: wiki-prod"), "{run:?}");
    let parameters = world.stack().parameters;
    assert_eq!(parameters["PassRoles"], role("blog-prod-role"));
    assert_eq!(parameters["NotificationTopics"], "");
}

#[tokio::test(start_paused = true)]
async fn explicit_roles_win() {
    let world = account().await;
    let run = install(&world, "--app shop --pass-roles blog-prod-role").await;
    assert!(run.out.contains("It does not grant"), "{run:?}");
    assert_eq!(world.stack().parameters["PassRoles"], role("blog-prod-role"));
}

#[tokio::test(start_paused = true)]
async fn what_cannot_be_granted_is_refused_before_anything_is_made() {
    let world = account().await;
    for number in 0..70 {
        add(&world, "many", &format!("an-environment-with-a-long-name-{number}"));
    }
    world.set_bucket_policy(&world.eb().bucket(), &json!({ "Id": "a".repeat(20_400) }).to_string());
    let before = world.inventory();
    for (options, why) in [
        ("--app shpo", "there is no application shpo: choose from"),
        ("--app shpo --check", "there is no application shpo"),
        ("--app many", "PassRoles would be over its 4096 characters"),
        ("--app shop", "over S3's 20 KB"),
    ] {
        let run = install(&world, options).await;
        assert!(run.code == 1 && run.err.contains(why), "{run:?}");
    }
    assert_eq!(world.inventory(), before);
}

#[tokio::test(start_paused = true)]
async fn the_deny_is_added_beside_the_other_statements_and_grows_with_the_roles() {
    let world = account().await;
    let theirs = json!({ "Sid": "eb-1", "Effect": "Deny", "Principal": { "AWS": "*" }, "Action": "s3:DeleteBucket", "Resource": "*" });
    let before = json!({ "Version": "2008-10-17", "Id": "eb", "Statement": theirs });
    world.set_bucket_policy(&world.eb().bucket(), &before.to_string());
    assert!(install(&world, "--app shop").await.out.contains(SID));
    install(&world, "--app blog").await;
    let after = policy(&world);
    assert_eq!((&after["Version"], &after["Id"]), (&before["Version"], &before["Id"]));
    let [first, ours] = &after["Statement"].as_array().unwrap()[..] else { panic!("{after}") };
    assert_eq!(*first, theirs);
    let denied = &ours["Condition"]["ArnEquals"]["aws:PrincipalArn"];
    assert_eq!(*denied, json!([role("blog-prod-role"), role("shop-prod-role")]));

    assert!(!install(&world, "--app shop").await.out.contains(SID));
    let run = world.cli_as("admin", "uninstall --yes").await;
    assert!(run.out.contains(&format!("It leaves the statement {SID}")), "{run:?}");
    assert_eq!(policy(&world), after);
}

#[tokio::test(start_paused = true)]
async fn until_the_deny_is_there_each_saved_template_is_warned_of() {
    let world = account().await;
    install(&world, "--app shop --observe-only").await;
    install(&world, "--app shop --no-observe-only --no-protect-saved").await;
    install(&world, "--app shop").await;
    assert_eq!(policy(&world), Value::Null);
    for name in ["web", "data"] {
        let key = format!("resources/templates/shop/{name}");
        world.put_object_in(&world.eb().bucket(), &key, template(&[]));
    }
    let folder = tempfile::tempdir().unwrap();
    let manifest = "environments: {shop-prod: {template: ['saved:web', 'saved:data']}}";
    std::fs::write(folder.path().join("beanpole.yml"), manifest).unwrap();
    let apply = format!("apply shop {}", folder.path().display());
    let warnings = async |command: &str| {
        let run = world.cli(command).await;
        world.settle().await;
        run.out.matches("an instance could overwrite saved:").count()
    };
    for command in [&apply, "plan shop", "doctor"] {
        assert_eq!(warnings(command).await, 2, "{command}");
    }
    install(&world, "--app blog --protect-saved").await;
    assert_eq!(warnings("plan shop").await, 2, "that Deny is for another role");
    install(&world, "").await;
    assert_eq!(warnings("plan shop").await + warnings("doctor").await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_cannot_be_read_or_written_is_left_as_it_is_and_named() {
    for (operation, why) in [
        ("GetBucketPolicy", "nothing was changed"),
        ("PutBucketPolicy", "the stack is installed, but"),
    ] {
        let world = account().await;
        world.faults(move |call| (call.operation == operation).then_some(Fault::Denied));
        let run = install(&world, "--app shop").await;
        assert!(
            run.code == 1 && run.err.contains(why) && run.err.contains("--no-protect-saved"),
            "{run:?}"
        );
        assert_eq!(policy(&world), Value::Null);
    }
}

#[tokio::test(start_paused = true)]
async fn a_plan_and_an_upgrade_go_on_when_the_rights_cannot_be_checked() {
    let world = account().await;
    install(&world, "--app shop").await;
    world.manifest("environments: {shop-prod: {}}");
    world.minutes(1).await;
    world.faults(|call| (call.operation == "ListRoles").then_some(Fault::Denied));
    let run = world.cli("plan shop").await;
    assert!(run.code == 0 && run.out.contains("rights were not checked"), "{run:?}");
    assert_eq!(install(&world, "").await.code, 0);
    assert!(may_pass(&world, "shop-prod-role"));
    assert_eq!(install(&world, "--app shop").await.code, 1);
}

#[tokio::test(start_paused = true)]
async fn a_launch_is_provided_for_in_an_account_that_is_new_to_beanstalk() {
    let world = World::new(&[]).await;
    world.eb().call("DeleteApplication", json!({ "ApplicationName": "shop" })).unwrap();
    let profile = json!({ LAUNCH: { "IamInstanceProfile": "aws-elasticbeanstalk-ec2-role" } });
    world.put_object("shop/templates/web.cfg.yml", template_with(profile));
    world.manifest("environments: {shop-prod: {template: web, create: true, suspend: true}}");
    world.minutes(1).await;
    let run = install(&world, "--app shop").await;
    assert!(run.code == 0 && may_pass(&world, "aws-elasticbeanstalk-ec2-role"), "{run:?}");
}

#[tokio::test(start_paused = true)]
async fn nothing_is_granted_for_a_value_that_will_not_be_sent() {
    let world = account().await;
    install(&world, "").await;
    let options = json!({
        LAUNCH: { "IamInstanceProfile": "blog-prod" },
        "aws:elbv2:loadbalancer": { "SharedLoadBalancer": BALANCER },
    });
    world.put_object("shop/templates/web.cfg.yml", template_with(options));
    world.manifest("environments: {shop-prod: {template: web}}");
    world.minutes(1).await;
    install(&world, "--app shop").await;
    assert!(may_pass(&world, "shop-prod-role") && !may_pass(&world, "blog-prod-role"));
    assert_eq!(world.stack().parameters["SharedLoadBalancers"], "");
}

#[tokio::test(start_paused = true)]
async fn an_application_that_cannot_be_read_is_named_and_the_others_are_protected() {
    let world = account().await;
    install(&world, "").await;
    world.manifest("environments: {shop-prod: {}}");
    world.put_object("blog/beanpole.yml", "environments: {blog-prod: {}}");
    world.minutes(1).await;
    world.faults(|call| (call.param("ApplicationName") == Some("blog")).then_some(Fault::Denied));
    let run = install(&world, "").await;
    assert!(run.code == 0 && run.err.contains("warning: blog"), "{run:?}");
    assert!(policy(&world).to_string().contains("shop-prod-role"));
}

#[tokio::test(start_paused = true)]
async fn the_command_that_a_warning_gives_keeps_the_region_and_works_while_observing() {
    let world = account().await;
    install(&world, "--observe-only").await;
    world.put_object_in(&world.eb().bucket(), "resources/templates/shop/web", template(&[]));
    world.manifest("environments: {shop-prod: {template: 'saved:web'}}");
    world.minutes(1).await;
    let options = "--stack beanpole --region us-east-1 --app shop --protect-saved";
    for command in ["plan shop --region us-east-1", "doctor --region us-east-1"] {
        assert!(world.cli(command).await.out.contains(options), "{command}");
    }
    install(&world, options).await;
    assert!(!world.cli("plan shop").await.out.contains("warning"));
}

#[tokio::test(start_paused = true)]
async fn a_deleted_role_in_the_policy_is_named_as_the_cause() {
    let world = account().await;
    let stale = json!({ "Effect": "Allow", "Principal": { "AWS": role("gone") }, "Action": "s3:GetObject", "Resource": "*" });
    world.set_bucket_policy(&world.eb().bucket(), &json!({ "Statement": [stale] }).to_string());
    let run = install(&world, "--app shop").await;
    assert!(run.code == 1 && run.err.contains("any role that has been deleted"), "{run:?}");
}
