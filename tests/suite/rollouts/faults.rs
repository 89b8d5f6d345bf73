//! Lost replies, crashes, throttling and lost events around UpdateEnvironment.

use beanpole::sandbox::{Delivery, Fault, Function, RateLimit, Service};

use super::*;

pub const FAULTS: [Fault; 6] = [
    Fault::LostReply,
    Fault::ServerErrorAfter,
    Fault::CrashAfter,
    Fault::CrashBefore,
    Fault::ServerError,
    Fault::Throttle,
];

#[tokio::test(start_paused = true)]
async fn whatever_befalls_the_call_a_deploy_happens_once() {
    for fault in FAULTS {
        for setup in readings() {
            let world = single_in(setup, "follow: '*'").await;
            world.fault_once(fault, is_update);
            world.upload("v1");
            world.minutes(12).await;
            assert_eq!(taken(&world, is_update), 1, "{fault:?}");
            let story = story(&world, PROD);
            assert_eq!(story, ["Rollout Started v1", "Rollout Succeeded v1"], "{fault:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn whatever_befalls_the_call_settings_change_once() {
    for fault in FAULTS {
        let world = single("template: web").await;
        world.fault_once(fault, is_update);
        set_mode(&world, "b");
        world.minutes(12).await;
        assert_eq!((taken(&world, is_update), mode(&world, PROD)), (1, "b".into()), "{fault:?}");
        assert_eq!(story(&world, PROD), ["Rollout Started settings", "Rollout Succeeded settings"]);
        world.assert_at_rest().await;
    }
}

#[tokio::test(start_paused = true)]
async fn whatever_befalls_a_failing_deploy_or_its_rollback_each_happens_once() {
    for fault in FAULTS {
        for label in ["v1", "v0"] {
            let world = single("follow: '*'").await;
            world.eb().on_label("v1", Ending::Fails);
            let is_it = move |call: &Call| call.param("VersionLabel") == Some(label);
            world.fault_once(fault, move |call| is_update(call) && is_it(call));
            world.upload("v1");
            world.minutes(14).await;
            assert_eq!(taken(&world, is_update), 2, "{fault:?} {label}");
            assert_eq!(story(&world, PROD)[3..], ["Rollback Succeeded v0"], "{fault:?} {label}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_never_arrived_is_not_confused_with_someone_elses_deploy() {
    let world = single("follow: '*'").await;
    world.eb().add_version("shop", "theirs");
    world.fault_once(Fault::CrashBefore, is_update);
    world.upload("v1");
    seconds(&world, 20).await;
    world.eb().deploy(PROD, "theirs").unwrap();
    world.minutes(12).await;
    let told = ["Outside Change theirs", "Rollout Started v1", "Rollout Succeeded v1"];
    assert_eq!(story(&world, PROD), told);
}

#[tokio::test(start_paused = true)]
async fn throttled_reads_do_not_fail_a_deploy() {
    let mut setup = Setup::default();
    setup.switches.rate_limit = Some(RateLimit::REPORTED);
    let world = single_in(setup, "follow: '*'").await;
    world.upload("v1");
    seconds(&world, 30).await;
    world.faults(|call| (call.service == Service::Beanstalk).then_some(Fault::Throttle));
    world.elapse(Duration::from_secs(300)).await;
    world.stop_faults();
    world.minutes(10).await;
    assert_eq!(story(&world, PROD), ["Rollout Started v1", "Rollout Succeeded v1"]);
    world.assert_at_rest().await;
}

#[tokio::test(start_paused = true)]
async fn a_rollback_needs_no_event_from_beanstalk_and_survives_repeated_ones() {
    for fate in [Delivery::Drop, Delivery::Repeat(Duration::from_secs(40))] {
        let world = single("follow: '*'").await;
        world.eb().on_label("v1", SICKENS);
        world.upload("v1");
        seconds(&world, 10).await;
        world.deliveries(move |function, payload| match payload.get("task") {
            None if function == Function::Reconcile => fate.clone(),
            _ => Delivery::Normal,
        });
        world.minutes(10 + GRACE).await;
        assert_eq!(world.updates(PROD), ["v1", "v0"]);
        assert_eq!(story(&world, PROD).len(), 4);
    }
}

#[tokio::test(start_paused = true)]
async fn a_denied_deploy_is_reported_and_not_repeated() {
    let world = single("follow: '*'").await;
    world.fault_once(Fault::Denied, is_update);
    world.release("v1").await;
    assert_eq!(story(&world, PROD), ["Change Refused v1"]);
    world.assert_at_rest().await;
    order(&world, "retry shop-prod").await;
    world.minutes(3).await;
    assert_eq!(world.label(PROD), "v1");
}
