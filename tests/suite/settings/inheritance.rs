//! Layers, an entry's own settings, removal, and letting go.

use beanpole::sandbox::{Ending, Tier};

use super::*;

#[tokio::test(start_paused = true)]
async fn later_layers_win_and_each_option_says_where_it_came_from() {
    let world = running(&[]).await;
    put_template(&world, "base", &[var("A", "base"), var("B", "base"), var("C", "base")]);
    put_template(&world, "web", &[var("B", "web"), var("C", "web")]);
    let own = block(&[var("C", "own")]);
    change_entry(&world, &format!("template: [base, web], settings: {own}")).await;
    assert_eq!(["A", "B", "C"].map(|name| variable(&world, name).unwrap()), ["base", "web", "own"]);
    let plan = world.cli("plan shop --explain").await.out;
    for origin in
        ["A comes from template base", "B comes from template web", "C comes from settings"]
    {
        assert!(plan.contains(origin), "{plan}");
    }
    assert_eq!(sent(&world), ["A B C"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn null_takes_away_what_we_set_and_nothing_of_other_peoples() {
    let world = bound(&[var("THEIRS", "x")], &[var("A", "1"), var("B", "1")], "").await;
    let nulls = json!({ VARIABLES: { "A": null, "THEIRS": null } });
    change_entry(&world, &format!("template: web, settings: {nulls}")).await;
    assert_eq!(sent(&world), ["A B", "-A"]);
    assert_eq!(variable(&world, "THEIRS").unwrap(), "x");
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_dropped_own_setting_falls_back_to_the_template_and_is_not_removed_as_well() {
    let own = block(&[var("A", "own"), var("B", "own")]);
    let world = bound(&[], &[var("A", "web")], &format!("settings: {own}")).await;
    change_entry(&world, "template: web").await;
    assert_eq!(sent(&world), ["A B", "A -B"]);
    assert_eq!(variable(&world, "A").unwrap(), "web");
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn switching_to_another_template_reloads_only_what_differs() {
    let world = bound(&[], &[var("A", "1"), var("B", "1"), var("C", "1")], "").await;
    put_template(&world, "next", &[var("A", "1"), var("B", "2"), (COMMAND, "Timeout", "900")]);
    change_entry(&world, "template: next").await;
    assert_eq!(sent(&world), ["A B C", "B Timeout -C"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn an_edit_that_uncovers_a_lower_layer_still_goes_to_staging_first() {
    let world = World::new(&["shop-staging", PROD]).await;
    put_template(&world, "base", &[var("MODE", "fatal")]);
    put_template(&world, "web", &[var("MODE", "fine")]);
    world.manifest(
        "environments:
           shop-staging: {template: [base, web]}
           shop-prod: {template: [base, web], after: shop-staging}",
    );
    world.minutes(10).await;
    world.eb().on_value(VARIABLES, "MODE", "fatal", Ending::Fails);
    change_template(&world, &[]).await;
    assert_eq!(world.updates("shop-staging").len(), 2);
    assert_eq!(sent(&world), ["MODE"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn one_template_serves_web_and_worker() {
    let world = running(&[(ENVIRONMENT, "LoadBalancerType", "application")]).await;
    world.switch(|switches| switches.inapplicable_options_refused = true);
    world.eb().add_environment(NewEnvironment::new("shop", "shop-jobs").tier(Tier::Worker));
    let rows = [
        (VPC, "ELBSubnets", "subnet-1"),
        ("aws:elb:listener:443", "ListenerEnabled", "false"),
        ("aws:elbv2:listener:443", "Protocol", "HTTPS"),
        ("aws:elasticbeanstalk:sqsd", "HttpPath", "/jobs"),
    ];
    put_template(&world, "web", &rows);
    world.manifest(
        "environments: {shop-prod: {template: web}, shop-jobs: {template: web, takeover: true}}",
    );
    world.minutes(9).await;
    assert_eq!(sent(&world), ["ELBSubnets Protocol"]);
    assert_eq!(Vec::from_iter(world.env("shop-jobs").options.into_values()), ["/jobs"]);
    assert_said_once(&world, "Settings Differ", "ELBSubnets (a worker has no load balancer)");
    assert_said_once(&world, "Settings Differ", "HttpPath (only a worker reads a queue)");
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn options_that_apply_once_another_is_dropped_go_in_the_same_update() {
    let single = (ENVIRONMENT, "EnvironmentType", "SingleInstance");
    let world = bound(&[single], &[single], "").await;
    change_template(&world, &[(ASG, "MaxSize", "8")]).await;
    assert_eq!(sent(&world), ["MaxSize -EnvironmentType"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_templates_platform_tier_and_image_stay_off_a_running_environment() {
    let world = running(&[]).await;
    let template = json!({
        "SolutionStack": "64bit Amazon Linux 2 v3.0.0 running Python 3.8",
        "EnvironmentTier": { "Name": "Worker" },
        "OptionSettings": block(&[(LAUNCH, "ImageId", "ami-old"), var("A", "1")]),
    });
    world.put_object("shop/templates/web.cfg.yml", template.to_string());
    change_entry(&world, "template: web, takeover: true").await;
    let custom = block(&[(LAUNCH, "ImageId", "ami-custom")]);
    change_entry(&world, &format!("template: web, settings: {custom}")).await;
    change_entry(&world, "template: web").await;
    assert_eq!(sent(&world), ["A", "ImageId", "-ImageId"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn scheduled_actions_are_told_apart_by_name() {
    let action = |name| format!("{name}.aws:autoscaling:scheduledaction");
    let (day, night) = (action("day"), action("night"));
    let world = bound(&[], &[(&day, "MinSize", "4"), (&night, "MinSize", "1")], "").await;
    change_template(&world, &[(&day, "MinSize", "4")]).await;
    let left = world.env(PROD).options.into_keys().map(|key| key.resource.unwrap());
    assert_eq!(Vec::from_iter(left), ["day"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_description_is_sent_once_and_stays_when_it_is_dropped() {
    let world = running(&[]).await;
    change_entry(&world, "description: Storefront").await;
    change_entry(&world, "").await;
    assert_eq!(world.env(PROD).description.unwrap(), "Storefront");
    assert_eq!((sent(&world).len(), world.said("Rollout Succeeded").len()), (1, 1));
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn letting_go_in_any_way_leaves_the_values_in_place() {
    let world = bound(&[], &[var("A", "1")], "").await;
    let ignoring = "environments: {shop-prod: {template: web, ignore: ['*:A']}}";
    for manifest in [Some(ignoring), Some("environments: {shop-prod: {}}"), Some("{}"), None] {
        match manifest {
            Some(text) => world.manifest(text),
            None => world.delete_object("shop/beanpole.yml"),
        }
        world.minutes(1).await;
        change_entry(&world, "template: web").await;
    }
    world.delete_object("shop/beanpole.yml");
    change_template(&world, &[]).await;
    assert_eq!(sent(&world), ["A"]);
    world.assert_at_rest().await;
}
