//! A crash before and after every call.

use std::sync::atomic::{AtomicUsize, Ordering};

use beanpole::sandbox::Fault;

use super::*;
use crate::world::bundle;

/// Runs `story` once for each call that `caller` makes in it, and each side of that call.
async fn at_every_call(
    caller: &'static str,
    scene: impl AsyncFn() -> World,
    story: impl AsyncFn(&World),
) {
    for fault in [Fault::CrashBefore, Fault::CrashAfter] {
        for at in 0.. {
            let (world, seen) = (scene().await, AtomicUsize::new(0));
            world.fault_once(fault, move |call| {
                call.caller == caller && seen.fetch_add(1, Ordering::Relaxed) == at
            });
            println!("{fault:?} call {at}");
            story(&world).await;
            assert!(world.dead_letters().is_empty());
            if world.calls().iter().all(|call| call.fault.is_none()) {
                assert!(at > 5, "the story makes too few calls to be the right one");
                break;
            }
        }
    }
}

/// Counts an event once, however often it was published.
fn recorded(world: &World, kind: &str) -> usize {
    let history = |item: &&Value| item["pk"] == "HISTORY#shop/" && item["data"]["event"] == kind;
    world.items().iter().filter(history).count()
}

async fn registered() -> World {
    let world = shop(&["shop-prod"]).await;
    register(&world, &["v1"]).await;
    manifest(&world, STRICT).await;
    world
}

async fn trashed() -> World {
    let world = registered().await;
    assert_eq!(world.cli("delete shop v1").await.code, 0);
    world
}

#[tokio::test(start_paused = true)]
async fn a_registration_resumes() {
    let story = async |world: &World| {
        world.upload("v1");
        world.minutes(7).await;
        world.stop_faults();
        task(world, "tick").await;
        assert_eq!((world.labels(), copies(world)), (vec!["v1".into()], 1));
        assert_eq!(bytes(world, "v1"), bundle("v1"));
        assert_eq!(recorded(world, "Version Registered"), 1);
        assert!(!world.said("Version Registered").is_empty());
    };
    at_every_call("register", async || shop(&[]).await, story).await;
}

#[tokio::test(start_paused = true)]
async fn a_deletion_resumes_and_can_be_undone() {
    let story = async |world: &World| {
        _ = world.invoke(Function::Cleanup, schedule()).await;
        world.stop_faults();
        world.skip(Duration::from_secs(3600));
        clean(world).await;
        assert_eq!((world.labels().len(), recorded(world, "Version Deleted")), (1, 1));
        assert_eq!(world.cli("restore shop v1").await.out, "v1 is restored.\n");
        assert_eq!(bytes(world, "v1"), bundle("v1"));
    };
    at_every_call("cleanup", registered, story).await;
}

#[tokio::test(start_paused = true)]
async fn emptying_the_trash_resumes() {
    let story = async |world: &World| {
        world.skip(Duration::from_secs(8 * 24 * 3600));
        _ = world.invoke(Function::Cleanup, schedule()).await;
        world.stop_faults();
        world.skip(Duration::from_secs(3600));
        clean(world).await;
        assert_eq!((copies(world), count(world, "shop/v1.zip")), (0, 1));
    };
    at_every_call("cleanup", trashed, story).await;
}

#[tokio::test(start_paused = true)]
async fn a_restore_for_a_pin_resumes() {
    let story = async |world: &World| {
        manifest(world, "environments: {shop-prod: {version: v1}}").await;
        world.stop_faults();
        world.minutes(7).await;
        task(world, "tick").await;
        assert_eq!(bytes(world, "v1"), bundle("v1"));
        assert_eq!(world.updates("shop-prod").last().unwrap(), "v1");
        assert_eq!(recorded(world, "Version Restored"), 1);
    };
    at_every_call("reconcile", trashed, story).await;
}

#[tokio::test(start_paused = true)]
async fn an_operators_restore_that_is_cut_off_can_be_run_again() {
    for fault in [Fault::CrashBefore, Fault::CrashAfter] {
        for at in 0.. {
            let (world, seen) = (trashed().await, AtomicUsize::new(0));
            // A command is not killed by a fault, so it loses every call from that one on.
            world.faults(move |_| match seen.fetch_add(1, Ordering::Relaxed) {
                number if number == at => Some(fault),
                number => (number > at).then_some(Fault::Denied),
            });
            world.cli("restore shop v1").await;
            world.stop_faults();
            assert_eq!(world.cli("restore shop v1").await.code, 0, "{fault:?} {at}");
            clean_after_days(&world, 6).await;
            assert_eq!(bytes(&world, "v1"), bundle("v1"), "{fault:?} {at}");
            if world.calls().iter().all(|call| call.fault.is_none()) {
                break;
            }
        }
    }
}
