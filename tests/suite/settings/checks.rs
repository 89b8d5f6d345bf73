//! What is checked before an update, and what follows one that fails.

use beanpole::sandbox::Ending;

use super::*;

const UPDATES: &str = "aws:autoscaling:updatepolicy:rollingupdate";
const COUPLED: Row = (DATABASE, "HasCoupledDatabase", "true");
const DECOUPLED: Row = (DATABASE, "HasCoupledDatabase", "false");

fn policy(value: &str) -> Row<'_> {
    (DATABASE, "DBDeletionPolicy", value)
}

#[tokio::test(start_paused = true)]
async fn an_invalid_value_is_refused_once_by_name_and_the_fix_goes_through() {
    let world = bound(&[], &[], "").await;
    change_template(&world, &[(COMMAND, "Timeout", "soon"), (ASG, "MaxSzie", "2")]).await;
    assert_said_once(&world, "Change Refused", "OptionName: 'Timeout'");
    assert_said_once(&world, "Change Refused", "Did you mean MaxSize?");
    world.assert_at_rest().await;
    change_template(&world, &[(COMMAND, "Timeout", "900")]).await;
    assert_eq!(sent(&world), ["Timeout"]);
}

#[tokio::test(start_paused = true)]
async fn layers_that_are_valid_alone_are_refused_together() {
    let own = format!("settings: {}", block(&[(COMMAND, "DeploymentPolicy", "Rolling")]));
    let world = bound(&[], &[], &own).await;
    change_template(&world, &[(UPDATES, "RollingUpdateType", "Immutable")]).await;
    assert_eq!(sent(&world), ["DeploymentPolicy"]);
    assert_said_once(&world, "Change Refused", "cannot be combined");
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn an_option_that_is_being_removed_clashes_with_nothing() {
    let world = bound(&[], &[(COMMAND, "DeploymentPolicy", "Rolling")], "takeover: true").await;
    change_template(&world, &[(UPDATES, "RollingUpdateType", "Immutable")]).await;
    assert_eq!(sent(&world), ["DeploymentPolicy", "RollingUpdateType -DeploymentPolicy"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_blank_option_that_may_not_be_sent_blocks_nothing() {
    let world =
        bound(&[], &[(ENVIRONMENT, "ExternalExtensionsS3Key", ""), var("A", "1")], "").await;
    assert_eq!(sent(&world), ["A"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn variables_are_totalled_with_other_peoples_to_the_byte() {
    let (theirs, fits, over) = ("t".repeat(2000), "a".repeat(2091), "a".repeat(2092));
    let world = bound(&[var("T", &theirs)], &[var("A", &over)], "").await;
    assert!(world.writes().is_empty());
    assert_said_once(&world, "Change Refused", "4097 bytes");
    change_template(&world, &[var("A", &fits)]).await;
    assert_eq!(variable(&world, "A").unwrap(), fits);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn options_that_cannot_change_are_reported_once_and_block_nothing() {
    let held = [(VPC, "VPCId", "vpc-1"), (VPC, "Subnets", "subnet-1")];
    let world = bound(&held, &held, "").await;
    let moved = |value| {
        let balancer = (ENVIRONMENT, "LoadBalancerType", "application");
        [(VPC, "VPCId", "vpc-2"), (VPC, "Subnets", "subnet-2"), balancer, var("A", value)]
    };
    change_template(&world, &moved("1")).await;
    change_template(&world, &moved("2")).await;
    assert_eq!(sent(&world), ["A", "A"]);
    assert_said_once(&world, "Change Refused", "Subnets, VPCId, LoadBalancerType");
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_database_is_decoupled_only_after_its_policy_has_changed() {
    let rows = [COUPLED, policy("Delete")];
    let world = bound(&rows, &rows, "").await;
    change_template(&world, &[DECOUPLED, policy("Retain")]).await;
    assert_said_once(&world, "Change Refused", "could delete the data");
    change_template(&world, &[COUPLED, policy("Retain")]).await;
    change_template(&world, &[DECOUPLED, policy("Retain")]).await;
    assert_eq!(sent(&world), ["DBDeletionPolicy", "HasCoupledDatabase"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_database_is_not_decoupled_while_an_override_would_delete_it() {
    let world = bound(&[COUPLED, policy("Delete")], &[COUPLED, policy("Retain")], "").await;
    change_template(&world, &[DECOUPLED, policy("Retain")]).await;
    assert!(world.writes().is_empty());
    assert_said_once(&world, "Change Refused", "could delete the data");
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn database_options_that_create_nothing_are_reported() {
    let world = bound(&[], &[(DATABASE, "DBEngine", "postgres")], "drift: repair").await;
    assert_eq!(sent(&world), ["DBEngine"]);
    assert_said_once(&world, "Settings Differ", "did not keep this as sent");
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_failed_change_is_tried_once_and_going_back_needs_no_update() {
    let world = bound(&[], &[var("A", "good")], "drift: repair").await;
    world.eb().on_value(VARIABLES, "A", "fatal", Ending::Fails);
    change_template(&world, &[var("A", "fatal")]).await;
    assert_said_once(
        &world,
        "Rollout Failed",
        "The template before this change was shop/templates/web.cfg.yml",
    );
    world.assert_at_rest().await;
    change_template(&world, &[var("A", "good")]).await;
    assert_eq!(sent(&world), ["A", "A"]);
    assert_eq!(world.cli("plan shop --check").await.code, 0);
}

#[tokio::test(start_paused = true)]
async fn what_a_coupled_database_cannot_change_is_named_and_the_rest_is_sent() {
    for (name, old, new) in [
        ("DBEngineVersion", "13.1", "13.10"),
        ("DBEngine", "postgres", "mysql"),
        ("DBUser", "shop", "admin"),
        ("DBSnapshotIdentifier", "monday", "friday"),
        ("DBAllocatedStorage", "100", "20"),
    ] {
        let rows = [COUPLED, (DATABASE, name, old)];
        let world = bound(&rows, &rows, "drift: repair").await;
        change_template(&world, &[COUPLED, (DATABASE, name, new), var("A", "1")]).await;
        assert_said_once(&world, "Change Refused", &format!("environment: {name}"));
        change_template(&world, &rows).await;
        change_template(&world, &[COUPLED, var("B", "1")]).await;
        assert_eq!(sent(&world), ["A", "-A", "B"], "{name}");
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_database_can_be_added_with_any_engine_and_its_storage_can_grow() {
    let rows = |size| {
        [COUPLED, (DATABASE, "DBEngine", "postgres"), (DATABASE, "DBAllocatedStorage", size)]
    };
    let world = bound(&[], &rows("20"), "takeover: true").await;
    change_template(&world, &rows("100")).await;
    let first = "DBAllocatedStorage DBEngine HasCoupledDatabase";
    assert_eq!(sent(&world), [first, "DBAllocatedStorage"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn an_engine_version_that_has_moved_on_is_not_repaired_and_blocks_nothing() {
    let rows = [COUPLED, (DATABASE, "DBEngineVersion", "13.1")];
    let world = bound(&rows, &rows, "drift: repair").await;
    change_unseen(&world, (DATABASE, "DBEngineVersion", "13.2"));
    change_template(&world, &[rows[0], rows[1], var("A", "1")]).await;
    assert_eq!(sent(&world), ["A"]);
    assert_said_once(&world, "Change Refused", "Cannot change");
    world.assert_at_rest().await;
}
