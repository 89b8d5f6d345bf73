//! `create: true`, and CNAMEs.

use beanpole::sandbox::{Ending, Fault, Setup, Status, Tier};

use super::*;

const CREATE: &str = "template: web, create: true";

fn launches(world: &World) -> usize {
    world.writes().iter().filter(|call| call.operation == "CreateEnvironment").count()
}

#[tokio::test(start_paused = true)]
async fn a_missing_application_and_environment_are_launched_on_the_first_upload() {
    let world = World::new(&[]).await;
    let rows = [var("A", "1"), (ASG, "MaxSize", "8"), (ASG, "MinSize", "2")];
    world.put_object("blog/templates/web.cfg.yml", template_text(&rows));
    let entry = json!({
        "template": "web", "create": true, "follow": "*", "cname_prefix": "news",
        "description": "News", "settings": block(&[var("A", "own")]), "ignore": "*:MinSize",
    });
    world.put_object(
        "blog/beanpole.yml",
        json!({ "environments": { "blog-prod": entry } }).to_string(),
    );
    world.minutes(2).await;
    assert_eq!(launches(&world), 0);
    world.put_object("blog/v1.zip", crate::world::bundle("v1"));
    world.minutes(6).await;
    let env = world.env("blog-prod");
    let (label, description) = (env.label.as_deref(), env.description.as_deref());
    assert_eq!([label, description, env.cname_prefix()], ["v1", "News", "news"].map(Some));
    assert_eq!(Vec::from_iter(env.options.into_values()), ["8", "2", "own"]);
    assert_eq!((launches(&world), world.updates("blog-prod").len()), (1, 0));
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_worker_is_launched_without_web_options_and_follows_later_edits() {
    let world = World::new(&[]).await;
    put_template(&world, "web", &[("aws:elb:listener", "ListenerEnabled", "false"), var("A", "1")]);
    world.put_object("shop/templates/worker.cfg.yml", "EnvironmentTier: {Name: Worker}");
    change_entry(&world, "template: [web, worker], create: true, cname_prefix: shop").await;
    assert_eq!((world.env(PROD).tier, world.env(PROD).cname), (Tier::Worker, None));
    change_template(&world, &[var("A", "2")]).await;
    assert_eq!(sent(&world), ["A"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn what_a_person_terminates_stays_terminated_until_retry() {
    let world = World::new(&[]).await;
    put_template(&world, "web", &[]);
    change_entry(&world, CREATE).await;
    world.eb().call("TerminateEnvironment", json!({ "EnvironmentName": PROD })).unwrap();
    world.minutes(3).await;
    world.manifest("{}");
    world.minutes(1).await;
    change_entry(&world, CREATE).await;
    world.skip(std::time::Duration::from_secs(50 * 24 * 3600));
    world.minutes(61).await;
    change_template(&world, &[var("A", "1")]).await;
    assert_eq!((launches(&world), world.env(PROD).status), (1, Status::Terminated));
    world.cli("retry shop-prod").await;
    world.minutes(5).await;
    assert_eq!((launches(&world), variable(&world, "A").unwrap()), (2, "1".into()));
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_launch_that_fails_or_loses_its_reply_is_not_repeated() {
    for lost in [true, false] {
        let world = World::new(&[]).await;
        match lost {
            true => {
                world.fault_once(Fault::LostReply, |call| call.operation == "CreateEnvironment")
            }
            false => world.eb().on_next(PROD, Ending::Fails),
        }
        put_template(&world, "web", &[var("A", "1")]);
        change_entry(&world, CREATE).await;
        assert_said_once(
            &world,
            if lost { "Rollout Succeeded" } else { "Rollout Failed" },
            "launch",
        );
        world.assert_at_rest().await;
        assert_eq!(world.writes().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_prefix_that_is_taken_is_reported_once_and_another_is_tried() {
    let world = World::new(&[]).await;
    world.eb().add_environment(NewEnvironment::new("other", "other-prod").cname_prefix("shop"));
    put_template(&world, "web", &[]);
    change_entry(&world, &format!("{CREATE}, cname_prefix: shop")).await;
    assert_said_once(&world, "Change Refused", "is not available");
    world.assert_at_rest().await;
    change_entry(&world, &format!("{CREATE}, cname_prefix: shop2")).await;
    assert_eq!((launches(&world), world.env(PROD).cname_prefix()), (2, Some("shop2")));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_launched_without_a_platform_or_with_too_many_variables() {
    let world = World::new(&[]).await;
    world.put_object("shop/templates/web.cfg.yml", "{}");
    change_entry(&world, CREATE).await;
    assert_said_once(&world, "Change Refused", "`SolutionStack`");
    change_template(&world, &[var("A", &"a".repeat(4095))]).await;
    assert_said_once(&world, "Change Refused", "4097 bytes");
    assert_eq!(launches(&world), 0);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_url_swap_is_no_reason_to_update_or_launch_in_any_partition() {
    for region in ["us-gov-west-1", "cn-north-1"] {
        let world =
            World::with(Setup { region: region.into(), ..Setup::default() }, &["shop-next"]).await;
        put_template(&world, "web", &[(ENVIRONMENT, "ServiceRole", "shop-service")]);
        change_entry(&world, &format!("{CREATE}, cname_prefix: shop, drift: repair")).await;
        let sides =
            json!({ "SourceEnvironmentName": PROD, "DestinationEnvironmentName": "shop-next" });
        world.eb().call("SwapEnvironmentCNAMEs", sides).unwrap();
        world.assert_at_rest().await;
        assert_eq!(
            (world.writes().len(), world.env("shop-next").cname_prefix()),
            (1, Some("shop"))
        );
        assert!(world.said("Settings Differ").is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn options_that_contradict_each_other_for_good_stop_a_launch() {
    let application = (ENVIRONMENT, "LoadBalancerType", "application");
    let shared = (ENVIRONMENT, "LoadBalancerIsShared", "true");
    let balancer = ("aws:elbv2:loadbalancer", "SharedLoadBalancer", "arn:aws:shared");
    let listener = ("aws:elbv2:listener:443", "Protocol", "HTTPS");
    for (rows, lacking) in [
        (&[application, balancer][..], shared),
        (&[application, shared], balancer),
        (&[shared, balancer], application),
        (&[listener], application),
        (&[(VPC, "Subnets", "subnet-1")], (VPC, "VPCId", "vpc-1")),
    ] {
        let world = World::new(&[]).await;
        put_template(&world, "web", rows);
        change_entry(&world, CREATE).await;
        assert_eq!(launches(&world), 0, "{rows:?}");
        assert_said_once(&world, "Change Refused", lacking.1);
        let plan = world.cli("plan shop").await;
        assert!(plan.code == 1 && plan.out.contains(lacking.1), "{plan:?}");
        assert!(plan.out.contains(": refused"), "{plan:?}");
        change_template(&world, &[rows, &[lacking]].concat()).await;
        assert_eq!(launches(&world), 1, "{rows:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_single_instance_gets_no_balancer_from_options_that_contradict_each_other() {
    let single = (ENVIRONMENT, "EnvironmentType", "SingleInstance");
    let balancer = ("aws:elbv2:loadbalancer", "SharedLoadBalancer", "arn:aws:shared");
    let application = (ENVIRONMENT, "LoadBalancerType", "application");
    let world = World::new(&[]).await;
    put_template(&world, "web", &[single, application, balancer]);
    change_entry(&world, CREATE).await;
    assert_eq!(launches(&world), 1);
    let balanced = (ENVIRONMENT, "EnvironmentType", "LoadBalanced");
    change_template(&world, &[balanced, application, balancer]).await;
    assert_said_once(&world, "Change Refused", "LoadBalancerIsShared");
    assert!(sent(&world).is_empty());
}
