//! Binding a running environment to a template, and the overrides that it keeps.

use beanpole::sandbox::{Ending, Fault, Health};

use super::*;

const KEPT: &str = "Kept as its own until `takeover`";

#[tokio::test(start_paused = true)]
async fn a_differing_value_stays_through_template_edits_until_takeover() {
    let own = format!("settings: {}", block(&[var("OWN", "new")]));
    let held = [var("DB", "prod"), var("OWN", "old")];
    let world = bound(&held, &[var("DB", "test"), var("LACKED", "1")], &own).await;
    assert_eq!(sent(&world), ["LACKED OWN"]);
    assert_said_once(&world, "Settings Differ", &format!("{KEPT}: DB"));
    let status = world.cli("status shop --json").await.json();
    assert_eq!(
        status["applications"][0]["environments"][0]["overrides"],
        json!([format!("{VARIABLES}:DB")])
    );

    // The template passes through the same value, drops the option, and brings it back.
    for rows in [&[var("DB", "prod")][..], &[], &[var("DB", "other")]] {
        change_template(&world, &[rows, &[var("LACKED", "1")]].concat()).await;
    }
    assert_eq!(sent(&world).len(), 1);
    change_entry(&world, &format!("template: web, takeover: true, {own}")).await;
    assert_eq!(variable(&world, "DB").unwrap(), "other");
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn an_environment_that_matches_is_not_updated_and_follows_later_edits() {
    let rows = [var("A", "1"), (ASG, "MinSize", "2")];
    let world = bound(&rows, &rows, "").await;
    assert!(world.writes().is_empty());
    change_template(&world, &[var("A", "2"), (ASG, "MinSize", "2")]).await;
    assert_eq!(sent(&world), ["A"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_value_that_equals_the_default_is_nobodys_override() {
    let listener = ("aws:elb:listener", "InstancePort", "8080");
    let rows = [(ASG, "MinSize", "2"), (ASG, "MaxSize", "8"), listener];
    let held = [(ASG, "MaxSize", "6"), ("aws:elb:listener", "ListenerEnabled", "true")];
    let world = bound(&held, &rows, "").await;
    assert_eq!(sent(&world), ["MinSize InstancePort"]);
    assert_said_once(&world, "Settings Differ", &format!("{KEPT}: MaxSize"));
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_first_binding_neither_takes_a_load_balancer_away_nor_adds_a_database() {
    let single = (ENVIRONMENT, "EnvironmentType", "SingleInstance");
    let world =
        bound(&[], &[single, (DATABASE, "HasCoupledDatabase", "true"), var("A", "1")], "").await;
    assert_eq!(sent(&world), ["A"]);
}

#[tokio::test(start_paused = true)]
async fn defaults_are_read_only_for_a_first_binding_that_would_keep_an_override() {
    let reads = |world: &World| {
        world.calls().iter().filter(|call| call.operation == "DescribeConfigurationOptions").count()
    };
    let world = bound(&[], &[(ASG, "MinSize", "1"), var("A", "1")], "").await;
    assert_eq!(reads(&world), 0);

    let world = bound(&[(ASG, "MaxSize", "6")], &[(ASG, "MaxSize", "8")], "").await;
    change_template(&world, &[(ASG, "MaxSize", "9"), (ASG, "MinSize", "2")]).await;
    order(&world, "plan shop").await;
    assert_eq!(reads(&world), 1);
}

#[tokio::test(start_paused = true)]
async fn a_binding_waits_while_the_defaults_cannot_be_read() {
    let world = running(&[]).await;
    world
        .faults(|call| (call.operation == "DescribeConfigurationOptions").then_some(Fault::Denied));
    put_template(&world, "web", &[(ASG, "MinSize", "2")]);
    change_entry(&world, "template: web").await;
    assert!(world.said("Settings Differ").is_empty());
    world.stop_faults();
    world.minutes(20).await;
    assert_eq!(sent(&world), ["MinSize"]);
}

#[tokio::test(start_paused = true)]
async fn a_default_gives_way_behind_a_gate_and_the_plan_says_so() {
    let world = bound(&[], &[(ASG, "MinSize", "2")], "approval: always").await;
    assert!(world.writes().is_empty());
    let plan = world.cli_as("viewer", "plan shop").await;
    assert!(plan.out.contains(r#"MinSize: "1" -> "2""#), "{plan:?}");
    order(&world, "approve shop-prod --yes").await;
    world.minutes(EDIT).await;
    assert_eq!(sent(&world), ["MinSize"]);
}

#[tokio::test(start_paused = true)]
async fn a_default_gives_way_on_a_pair_through_its_idle_side() {
    let world = bound_pair(&[], &[(ASG, "MinSize", "2")], "").await;
    world.minutes(20).await;
    let green = world.env(GREEN);
    assert_eq!([green.cname_prefix(), green.option(ASG, "MinSize")], [Some("shop"), Some("2")]);
    assert!(world.updates(BLUE).is_empty());
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_default_that_gave_way_in_a_failed_wave_comes_back_and_stays_elsewhere() {
    let world = World::new(&[PROD, "shop-work"]).await;
    world.eb().on_value(ASG, "MinSize", "2", Ending::Turns(Health::Red, Default::default()));
    put_template(&world, "web", &[(ASG, "MinSize", "2")]);
    world.manifest("environments: {shop-prod: {template: web}, shop-work: {template: web}}");
    world.minutes(20).await;
    assert_eq!(world.writes().len(), 2, "one change, and its rollback");
    for name in [PROD, "shop-work"] {
        assert_ne!(world.env(name).option(ASG, "MinSize"), Some("2"));
    }
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_null_on_someone_elses_value_is_noted_with_a_way_to_remove_it() {
    let profile = (LAUNCH, "IamInstanceProfile", "theirs");
    let null = json!({ LAUNCH: { "IamInstanceProfile": null, "EC2KeyName": null } });
    for keys in [format!("settings: {null}"), "template: nulls".into()] {
        let world = running(&[profile]).await;
        world.put_object("shop/templates/nulls.cfg.yml", template_with(null.clone()));
        change_entry(&world, &keys).await;
        let plan = order(&world, "plan shop --check").await;
        assert!(plan.contains("IamInstanceProfile: `null` has no effect"), "{plan}");
        assert!(plan.contains("first set it in `settings`") && !plan.contains("EC2KeyName"));

        change_entry(&world, &format!("settings: {}", block(&[profile]))).await;
        change_entry(&world, &format!("settings: {null}")).await;
        assert_eq!(sent(&world), ["-IamInstanceProfile"]);
        assert!(!order(&world, "plan shop").await.contains("no effect"));
    }
}

#[tokio::test(start_paused = true)]
async fn an_override_is_its_owners_to_change_until_they_bring_it_into_line() {
    let world = bound(&[var("DB", "prod")], &[var("DB", "test")], "drift: repair").await;
    change_outside(&world, var("DB", "moved")).await;
    assert!(world.writes().is_empty() && world.said("Drift Detected").is_empty());
    change_outside(&world, var("DB", "test")).await;
    change_template(&world, &[var("DB", "next")]).await;
    assert_eq!(variable(&world, "DB").unwrap(), "next");
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn an_override_outlasts_a_spell_of_ignore_and_a_switch_of_template() {
    let world = bound(&[var("DB", "prod")], &[var("DB", "test")], "").await;
    change_entry(&world, "template: web, ignore: ['*:DB']").await;
    put_template(&world, "next", &[var("DB", "next")]);
    change_entry(&world, "template: next").await;
    assert!(world.writes().is_empty());
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn reload_replaces_overrides() {
    let world = bound(&[var("DB", "prod")], &[var("DB", "test")], "").await;
    let run = world.cli("reload shop-prod --yes").await;
    assert_eq!(run.code, 0, "{run:?}");
    world.minutes(5).await;
    assert_eq!(sent(&world), ["DB"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_coupled_databases_password_is_not_replaced_unseen() {
    let held = [(DATABASE, "HasCoupledDatabase", "true"), (DATABASE, "DBPassword", "in-use")];
    let world = bound(&held, &[(DATABASE, "DBPassword", "from-template")], "").await;
    assert!(world.writes().is_empty());
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_new_database_gets_the_templates_password() {
    let own = format!("settings: {}", block(&[(DATABASE, "HasCoupledDatabase", "true")]));
    let world = bound(&[], &[(DATABASE, "DBPassword", "first")], &own).await;
    change_template(&world, &[(DATABASE, "DBPassword", "rotated")]).await;
    assert_eq!(sent(&world), ["DBPassword HasCoupledDatabase", "DBPassword"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_new_environment_under_the_old_name_is_bound_afresh() {
    let world = bound(&[], &[var("A", "1"), var("B", "1")], "drift: repair").await;
    world.eb().call("TerminateEnvironment", json!({ "EnvironmentName": PROD })).unwrap();
    world.minutes(3).await;
    world.eb().add_environment(NewEnvironment::new("shop", PROD).option(VARIABLES, "A", "own"));
    world.minutes(15).await;
    assert_eq!(sent(&world), ["A B", "B"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_null_with_no_effect_is_noted_once_for_each_side_of_a_pair() {
    let null = format!("settings: {}", json!({ VARIABLES: { "DEBUG": null } }));
    let world = bound_pair(&[var("DEBUG", "1")], &[], &null).await;
    let plan = order(&world, "plan shop --check").await;
    assert_eq!(plan.matches("DEBUG: `null` has no effect").count(), 2, "{plan}");
}
