//! Changes made from outside, under each policy.

use super::*;

#[tokio::test(start_paused = true)]
async fn reported_drift_stands_until_the_request_for_that_option_changes() {
    let world = bound(&[], &[var("A", "1")], "").await;
    change_outside(&world, var("A", "hotfix")).await;
    change_template(&world, &[var("A", "1"), var("B", "1")]).await;
    assert_eq!(variable(&world, "A").unwrap(), "hotfix");
    change_template(&world, &[var("A", "2"), var("B", "1")]).await;
    assert_eq!(sent(&world), ["A", "B", "A"]);
    assert_said_once(&world, "Drift Detected", "outside: A.");
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn ignored_drift_is_repaired_once_the_policy_says_so() {
    let world = bound(&[], &[var("A", "1")], "drift: ignore").await;
    change_outside(&world, var("A", "hotfix")).await;
    assert!(world.said("Drift Detected").is_empty() && sent(&world).len() == 1);
    change_entry(&world, "template: web, drift: repair").await;
    assert_eq!(variable(&world, "A").unwrap(), "1");
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn other_peoples_options_and_ignored_ones_are_no_drift() {
    let world = bound(&[], &[var("A", "1"), var("B", "1")], "drift: repair, ignore: '*:B'").await;
    change_outside(&world, var("B", "2")).await;
    change_outside(&world, var("THEIRS", "2")).await;
    assert_eq!(sent(&world), ["A"]);
    assert!(world.said("Drift Detected").is_empty());
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_repair_that_keeps_being_undone_stops_until_retry() {
    let world = bound(&[], &[var("A", "1")], "drift: repair").await;
    for _ in 0..4 {
        change_outside(&world, var("A", "theirs")).await;
    }
    assert_eq!((sent(&world).len(), variable(&world, "A").unwrap()), (4, "theirs".into()));
    assert_said_once(&world, "Repair Stopped", "keep being undone");
    world.assert_at_rest().await;
    world.cli("retry shop-prod").await;
    world.minutes(5).await;
    assert_eq!(variable(&world, "A").unwrap(), "1");
}

#[tokio::test(start_paused = true)]
async fn a_last_repair_that_holds_for_three_days_allows_more() {
    let world = bound(&[], &[var("A", "1")], "drift: repair").await;
    for _ in 0..3 {
        change_outside(&world, var("A", "theirs")).await;
    }
    world.skip(std::time::Duration::from_secs(72 * 3600));
    change_outside(&world, var("A", "theirs")).await;
    assert_eq!((sent(&world).len(), variable(&world, "A").unwrap()), (5, "1".into()));
    assert!(world.said("Repair Stopped").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_version_deployed_from_outside_follows_the_policy() {
    for (policy, label, reports) in
        [("report", "theirs", 1), ("ignore", "theirs", 0), ("repair", "v0", 1)]
    {
        let world = running(&[]).await;
        change_entry(&world, &format!("version: v0, drift: {policy}")).await;
        world.eb().add_version("shop", "theirs");
        world.eb().deploy(PROD, "theirs").unwrap();
        world.minutes(7).await;
        assert_eq!((&*world.label(PROD), world.said("Drift Detected").len()), (label, reports));
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn what_beanstalk_did_not_keep_is_reported_and_a_later_outside_change_is_still_repaired() {
    let world = running(&[]).await;
    world.eb().rewrite(|_, value| Some(value.to_lowercase()));
    put_template(&world, "web", &[var("A", "LOUD")]);
    change_entry(&world, "template: web, drift: repair").await;
    assert_said_once(&world, "Settings Differ", "Beanstalk did not keep this as sent");
    world.assert_at_rest().await;
    change_outside(&world, var("A", "theirs")).await;
    assert_eq!(sent(&world), ["A", "A"]);
    // The new request looks like the old echo, and is not what the instances have.
    change_template(&world, &[var("A", "loud")]).await;
    assert_eq!(variable(&world, "A").unwrap(), "loud");
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn beanstalks_own_spellings_are_no_drift_and_a_dropped_group_is_a_change() {
    let rows = |groups| {
        [
            (LAUNCH, "SecurityGroups", groups),
            (LAUNCH, "IamInstanceProfile", "arn:aws:iam::123456789012:instance-profile/shop"),
            (LAUNCH, "SSHSourceRestriction", "tcp, 22, 22, sg-1"),
            (ENVIRONMENT, "ServiceRole", "shop-service"),
            (VPC, "Subnets", "subnet-2, subnet-1"),
            ("aws:elasticbeanstalk:customoption", "Unseen", "x"),
        ]
    };
    let world = bound(&[], &rows("sg-2,sg-1"), "drift: repair, takeover: true").await;
    change_template(&world, &rows("sg-1")).await;
    assert_eq!(sent(&world)[1..], ["SecurityGroups"]);
    assert!(world.said("Settings Differ").is_empty() && world.said("Drift Detected").is_empty());
    world.assert_at_rest().await;
}

const NIGHT: &str = "night.aws:autoscaling:scheduledaction";
const ASLEEP: [Row; 2] = [(NIGHT, "MinSize", "0"), (NIGHT, "MaxSize", "0")];
const AWAKE: [Row; 2] = [(ASG, "MinSize", "2"), (ASG, "MaxSize", "6")];

/// An environment that its scheduled action has just scaled to nothing.
async fn at_night() -> World {
    let world = bound(&AWAKE, &[AWAKE, ASLEEP].concat(), "drift: repair").await;
    change_unseen(&world, (ASG, "MinSize", "0"));
    change_unseen(&world, (ASG, "MaxSize", "0"));
    world.clear_calls();
    world
}

#[tokio::test(start_paused = true)]
async fn sizes_that_a_scheduled_action_set_are_no_drift_and_others_are() {
    let world = at_night().await;
    change_template(&world, &[&AWAKE[..], &ASLEEP, &[var("A", "1")]].concat()).await;
    assert_eq!(sent(&world), ["A"]);
    assert!(world.said("Drift Detected").is_empty() && world.said("Settings Differ").is_empty());
    world.assert_at_rest().await;
    change_outside(&world, (ASG, "MaxSize", "9")).await;
    assert_eq!(sent(&world), ["A", "MaxSize"]);
}

#[tokio::test(start_paused = true)]
async fn sizes_come_back_when_their_scheduled_action_is_dropped_or_suspended() {
    for action in [&[][..], &[ASLEEP[0], ASLEEP[1], (NIGHT, "Suspend", "true")]] {
        let world = at_night().await;
        change_template(&world, &[&AWAKE, action].concat()).await;
        world.minutes(5).await;
        assert_eq!(sent(&world)[1..], ["MaxSize MinSize"]);
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_size_brings_the_other_along_if_a_scheduled_one_would_clash() {
    let world = at_night().await;
    change_template(&world, &[[(ASG, "MinSize", "3"), AWAKE[1]], ASLEEP].concat()).await;
    assert_eq!(sent(&world), ["MaxSize MinSize"]);
    assert!(world.said("Drift Detected").is_empty());
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn only_an_action_that_can_have_run_excuses_a_size() {
    let daily = (NIGHT, "Recurrence", "0 22 * * *");
    for (times, is_excused) in [
        (&[daily][..], true),
        (&[daily, (NIGHT, "EndTime", "2021-01-01T00:00:00Z")], false),
        (&[(NIGHT, "StartTime", "2021-01-01T00:00:00Z")], false),
        (&[daily, (NIGHT, "StartTime", "2031-01-01T00:00:00Z")], false),
    ] {
        let world = bound(&AWAKE, &[&AWAKE, &ASLEEP, times].concat(), "").await;
        change_outside(&world, (ASG, "MinSize", "0")).await;
        assert_eq!(world.said("Drift Detected").is_empty(), is_excused, "{times:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_action_that_runs_once_excuses_its_size_until_the_size_has_been_put_back() {
    let hours = |count: u64| std::time::Duration::from_secs(3600 * count);
    let world = running(&AWAKE).await;
    let start = jiff::Timestamp::try_from(world.now() + hours(1)).unwrap();
    let start = format!("{start:.0}");
    let rows = [&AWAKE[..], &ASLEEP, &[(NIGHT, "StartTime", &start)]].concat();
    put_template(&world, "web", &rows);
    change_entry(&world, "template: web").await;
    world.skip(hours(2));
    change_unseen(&world, (ASG, "MinSize", "0"));
    for value in ["1", "2"] {
        change_template(&world, &[&rows[..], &[var("A", value)]].concat()).await;
        world.skip(hours(72));
    }
    assert!(world.said("Drift Detected").is_empty());

    change_outside(&world, AWAKE[0]).await;
    change_outside(&world, (ASG, "MinSize", "0")).await;
    assert_said_once(&world, "Drift Detected", "MinSize");
}

#[tokio::test(start_paused = true)]
async fn a_change_that_slips_in_just_before_our_call_is_drift() {
    let world = bound(&[var("A", "1")], &[var("A", "1")], "").await;
    let pause = world.pause(|call| call.operation == "UpdateEnvironment");
    put_template(&world, "web", &[var("A", "1"), var("B", "1")]);
    world.settle().await;
    world.eb().configure(PROD, VARIABLES, "A", "theirs").unwrap();
    world.eb().finish(PROD);
    drop(pause);
    world.minutes(EDIT).await;
    assert_eq!(variable(&world, "B").unwrap(), "1");
    assert_said_once(&world, "Drift Detected", "outside: A.");
}
