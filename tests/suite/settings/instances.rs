//! `InstanceType`, and the `InstanceTypes` that outranks it.

use super::*;

const INSTANCES: &str = "aws:ec2:instances";
const SPOT: Row = (INSTANCES, "EnableSpot", "true");

fn one(value: &str) -> Row<'_> {
    (LAUNCH, "InstanceType", value)
}

fn list(value: &str) -> Row<'_> {
    (INSTANCES, "InstanceTypes", value)
}

#[tokio::test(start_paused = true)]
async fn a_new_instance_type_takes_effect_whether_or_not_the_environment_has_a_list() {
    for held in [one("t3.small"), list("t3.small,t3.medium")] {
        let world = bound(&[held], &[one("t3.small")], "drift: repair").await;
        change_template(&world, &[one("m5.large")]).await;
        assert_eq!(sent(&world), ["InstanceType InstanceTypes"]);
        assert_eq!(world.env(PROD).option(INSTANCES, "InstanceTypes"), Some("m5.large"));
        assert!(world.said("Settings Differ").is_empty());
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_that_is_desired_or_is_a_spot_pool_wins_and_is_named() {
    let pool = list("t3.small,t3.medium");
    for (held, others) in [(&[pool][..], &[pool][..]), (&[pool, SPOT], &[])] {
        let world = bound(held, &[others, &[one("t3.small")]].concat(), "drift: repair").await;
        change_template(&world, &[others, &[one("m5.large")]].concat()).await;
        assert!(world.writes().is_empty());
        assert_said_once(&world, "Settings Differ", "aws:ec2:instances:InstanceTypes outranks it");
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn moving_between_the_two_options_keeps_the_type() {
    let world = bound(&[one("t3.small")], &[one("t3.small")], "drift: repair").await;
    change_template(&world, &[list("t3.small")]).await;
    assert!(world.writes().is_empty());
    change_template(&world, &[list("m5.large"), one("m5.large")]).await;
    change_template(&world, &[one("m5.large")]).await;
    assert_eq!(sent(&world), ["InstanceTypes"]);
    change_template(&world, &[]).await;
    assert_eq!(sent(&world)[1..], ["-InstanceType -InstanceTypes"]);
    assert!(world.said("Settings Differ").is_empty());
    world.assert_at_rest().await;
}
