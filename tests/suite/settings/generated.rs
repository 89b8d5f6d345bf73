//! What Beanstalk makes for one environment: security groups, a queue, an image and a database.

use beanpole::sandbox::Tier;

use super::*;

const SQSD: &str = "aws:elasticbeanstalk:sqsd";
const BALANCER: &str = "aws:elbv2:loadbalancer";
const THEIR_GROUP: &str = "awseb-e-abcdefghij-stack-AWSEBSecurityGroup-1";
const THEIR_QUEUE: &str =
    "https://sqs.eu-west-1.amazonaws.com/1/awseb-e-abcdefghij-stack-AWSEBWorkerQueue-1";

fn put_saved(world: &World, file: Value) {
    world.put_object("shop/templates/web.cfg.yml", file.to_string());
}

#[tokio::test(start_paused = true)]
async fn a_blank_is_met_by_what_beanstalk_generates_and_by_nothing_else() {
    for (tier, balancer, namespace, name, own) in [
        (Tier::Worker, "classic", SQSD, "WorkerQueueURL", "https://sqs.example/1/jobs"),
        (Tier::Web, "classic", "aws:elb:loadbalancer", "SecurityGroups", "sg-1"),
        (Tier::Web, "application", BALANCER, "SecurityGroups", "sg-1"),
        (Tier::Web, "application", BALANCER, "ManagedSecurityGroup", "sg-1"),
    ] {
        let world = World::new(&[]).await;
        let new = NewEnvironment::new("shop", PROD).tier(tier);
        world.eb().add_environment(new.option(ENVIRONMENT, "LoadBalancerType", balancer));
        put_template(&world, "web", &[(namespace, name, "")]);
        change_entry(&world, "template: web, takeover: true, drift: repair").await;
        world.assert_at_rest().await;
        assert!(world.writes().is_empty(), "{name}");
        change_template(&world, &[(namespace, name, own)]).await;
        change_template(&world, &[(namespace, name, "")]).await;
        change_outside(&world, (namespace, name, own)).await;
        assert_eq!(sent(&world), [name; 3]);
        assert!(world.said("Settings Differ").is_empty(), "{name}");
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_launch_leaves_out_what_belongs_to_the_environment_that_was_saved() {
    let groups = format!("{THEIR_GROUP},shop-db");
    let rows = [
        (LAUNCH, "SecurityGroups", groups.as_str()),
        (LAUNCH, "ImageId", "ami-old"),
        (SQSD, "WorkerQueueURL", THEIR_QUEUE),
    ];
    for keys in ["drift: repair", "ignore: '*'"] {
        let world = World::new(&[]).await;
        put_saved(
            &world,
            json!({ "SolutionStack": STACK, "EnvironmentTier": "Worker", "OptionSettings": block(&rows) }),
        );
        change_entry(&world, &format!("template: web, create: true, {keys}")).await;
        assert_eq!(Vec::from_iter(world.env(PROD).options.into_values()), ["shop-db"], "{keys}");
        world.assert_at_rest().await;
        assert_eq!(world.writes().len(), 1);
        if keys == "drift: repair" {
            assert_said_once(&world, "Settings Differ", "WorkerQueueURL (it belongs to another");
            assert_eq!(world.said("Settings Differ").len(), 1);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_entrys_own_settings_may_name_an_image_and_share_a_group() {
    let world = World::new(&[]).await;
    put_template(&world, "web", &[]);
    let own = block(&[(LAUNCH, "ImageId", "ami-custom"), (LAUNCH, "SecurityGroups", THEIR_GROUP)]);
    change_entry(&world, &format!("template: web, create: true, settings: {own}")).await;
    assert_eq!(Vec::from_iter(world.env(PROD).options.into_values()), ["ami-custom", THEIR_GROUP]);
}

#[tokio::test(start_paused = true)]
async fn a_running_environment_gains_no_group_of_anothers_and_loses_none_that_it_has() {
    for (held, kept) in [("a", "a,b".to_owned()), (THEIR_GROUP, format!("a,{THEIR_GROUP},b"))] {
        let groups = format!("a,{THEIR_GROUP},b");
        let rows = [(LAUNCH, "SecurityGroups", groups.as_str())];
        let world = bound(&[(LAUNCH, "SecurityGroups", held)], &rows, "takeover: true").await;
        assert_eq!(world.env(PROD).option(LAUNCH, "SecurityGroups"), Some(kept.as_str()));
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_arn_under_solution_stack_is_sent_as_an_arn() {
    let world = World::new(&[]).await;
    let arn = "arn:aws:elasticbeanstalk:eu-west-1::platform/Docker running on 64bit Amazon Linux 2023/4.7.0";
    put_saved(&world, json!({ "SolutionStack": arn }));
    change_entry(&world, "template: web, create: true").await;
    assert_eq!(world.writes()[0].param("PlatformArn"), Some(arn));
    assert_said_once(&world, "Rollout Succeeded", "launched");
}

#[tokio::test(start_paused = true)]
async fn a_saved_database_is_launched_or_left_only_when_the_settings_say_which() {
    for answer in ["true", "false"] {
        let world = World::new(&[]).await;
        let extensions = json!({ "RDS.EBConsoleSnippet": { "Order": null } });
        put_saved(&world, json!({ "SolutionStack": STACK, "Extensions": extensions }));
        change_entry(&world, "template: web, create: true").await;
        assert_said_once(&world, "Change Refused", "HasCoupledDatabase");
        world.assert_at_rest().await;
        assert!(world.writes().is_empty());
        let own = block(&[(DATABASE, "HasCoupledDatabase", answer)]);
        change_entry(&world, &format!("template: web, create: true, settings: {own}")).await;
        assert_eq!(world.env(PROD).option(DATABASE, "HasCoupledDatabase"), Some(answer));
    }
}
