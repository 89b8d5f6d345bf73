//! A failure says why.

use beanpole::sandbox::Fault;

use super::*;

#[tokio::test(start_paused = true)]
async fn a_failed_deploy_names_its_instance() {
    let world = single("follow: '*'").await;
    world.eb().on_label("v1", Ending::Fails);
    world.release("v1").await;
    let instance = format!("'{}'", world.env(PROD).instances[0].id);
    assert!(only_message(&world, "Rollout Failed").contains(&instance));
}

#[tokio::test(start_paused = true)]
async fn a_failed_launch_keeps_its_first_error() {
    for terminated in [false, true] {
        let world = World::new(&[]).await;
        world.eb().add_application("shop");
        world.eb().on_next(PROD, Ending::Fails);
        start(&world, &format!("environments: {{{PROD}: {{template: web, create: true}}}}")).await;
        if terminated {
            world.eb().finish(PROD);
            world.eb().call("TerminateEnvironment", json!({ "EnvironmentName": PROD })).unwrap();
        }
        world.minutes(6).await;
        let message = only_message(&world, "Rollout Failed");
        assert!(message.contains("'CREATE_FAILED' Reason: The following resource(s)"), "{message}");
    }
}

#[tokio::test(start_paused = true)]
async fn bad_health_comes_with_its_causes_if_they_can_be_read() {
    for denied in [false, true] {
        let world = single("follow: '*'").await;
        let is_denied = move |call: &Call| denied && call.operation == "DescribeEnvironmentHealth";
        world.faults(move |call| is_denied(call).then_some(Fault::Denied));
        world.eb().on_label("v1", SICKENS);
        world.upload("v1");
        world.minutes(9).await;
        let message = only_message(&world, "Rollout Failed");
        assert_eq!(
            message.contains("turned Red: 100.0 % of the requests are"),
            !denied,
            "{message}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_value_from_a_fixed_choice_is_no_secret() {
    let world = single("follow: '*', settings: {aws:elasticbeanstalk:environment: {LoadBalancerType: application}}").await;
    world.eb().on_label("v1", Ending::Fails);
    world.release("v1").await;
    assert!(only_message(&world, "Rollout Failed").contains("Failed to deploy application."));
}
