//! A deploy of `v1` against its deletion, in every order of the steps at which the two can meet.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use beanpole::sandbox::{Call, Outcome};
use tokio::sync::oneshot;

use super::*;
use crate::world::bundle;

/// The caller, what the call does, and which of its calls of that kind it is.
const STEPS: &[(&str, &str, usize)] = &[
    ("cleanup", "read version", 1),
    ("cleanup", "read requests", 1),
    ("cleanup", "write version", 1),
    ("cleanup", "DescribeEnvironments", 2),
    ("cleanup", "DeleteApplicationVersion", 1),
    ("cleanup", "write version", 2),
    ("operator", "write version", 1),
    ("reconcile", "write version", 1),
    ("reconcile", "UpdateEnvironment", 1),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Deletion,
    Deploy,
}

#[derive(Clone, Default)]
struct Turnstile(Arc<Mutex<BTreeMap<Side, Vec<oneshot::Sender<()>>>>>);

impl Turnstile {
    fn wait(&self, side: Side) -> impl Future<Output = ()> + use<> {
        let (open, opened) = oneshot::channel();
        self.0.lock().unwrap().entry(side).or_default().push(open);
        async { _ = opened.await }
    }

    fn install(&self, world: &World) {
        let (turnstile, counts) = (self.clone(), Mutex::new(BTreeMap::<_, usize>::new()));
        world.gate(move |call| {
            let mut counts = counts.lock().unwrap();
            let count = counts.entry((call.caller.clone(), kind(call).to_owned())).or_default();
            *count += 1;
            let side = if call.caller == "cleanup" { Side::Deletion } else { Side::Deploy };
            let is_step = STEPS.contains(&(&call.caller, kind(call), *count));
            is_step.then(|| Box::pin(turnstile.wait(side)) as _)
        });
    }

    /// Where both sides wait, follows `path`, and past its end lets the deletion go first.
    async fn steer(&self, world: &World, path: &mut Vec<Side>) {
        let mut depth = 0;
        loop {
            world.elapse(Duration::from_millis(700)).await;
            let mut waiting = self.0.lock().unwrap();
            let Some(mut side) = waiting.keys().next().copied() else { return };
            if waiting.len() == 2 {
                path.resize(path.len().max(depth + 1), Side::Deletion);
                side = path[depth];
                depth += 1;
            }
            waiting.remove(&side);
        }
    }
}

fn kind(call: &Call) -> &str {
    let touches = |partition| call.params.to_string().contains(partition);
    match call.operation.as_str() {
        "Query" if touches("VERSION#") => "read version",
        "Query" if touches("COURSE#") => "read requests",
        "TransactWriteItems" if touches("VERSION#") => "write version",
        operation => operation,
    }
}

/// `request` says whether it was accepted. Returns each pair of (deleted, deployed) that came about.
async fn every_order(request: impl AsyncFn(&World) -> bool) -> BTreeSet<(bool, bool)> {
    let (mut path, mut endings) = (Vec::new(), BTreeSet::new());
    loop {
        let (world, turnstile) = (shop(&["shop-prod"]).await, Turnstile::default());
        register(&world, &["v1"]).await;
        manifest(&world, &format!("environments: {{shop-prod: {{}}}}\n{STRICT}")).await;
        turnstile.install(&world);
        let deploy = async {
            turnstile.wait(Side::Deploy).await;
            request(&world).await
        };
        let deletion = world.invoke(Function::Cleanup, schedule());
        let (accepted, cleaned, ()) =
            tokio::join!(deploy, deletion, turnstile.steer(&world, &mut path));
        cleaned.unwrap();
        world.stop_faults();
        task(&world, "tick").await;

        let writes = world.writes();
        let at = |operation| writes.iter().position(|call| call.operation == operation);
        let (deleted, deployed) = (at("DeleteApplicationVersion"), at("UpdateEnvironment"));
        assert!(writes.iter().all(|call| call.outcome == Outcome::Ok), "{path:?}: {writes:?}");
        assert!(deleted.zip(deployed).is_none_or(|(first, then)| first < then), "{path:?}");
        assert!(if accepted { deployed.is_some() } else { deleted.or(deployed).is_some() });
        if deployed.is_some() {
            assert_eq!(world.updates("shop-prod"), ["v1"], "{path:?}");
            assert_eq!(bytes(&world, "v1"), bundle("v1"), "{path:?}");
        }
        endings.insert((deleted.is_some(), deployed.is_some()));

        let Some(turn) = path.iter().rposition(|side| *side == Side::Deletion) else {
            return endings;
        };
        path.truncate(turn);
        path.push(Side::Deploy);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pin_either_spares_the_version_or_restores_it() {
    let endings = every_order(async |world| {
        world.manifest(&format!("environments: {{shop-prod: {{version: v1}}}}\n{STRICT}"));
        true
    });
    assert_eq!(endings.await, [(false, true), (true, true)].into());
}

#[tokio::test(start_paused = true)]
async fn a_follow_deploys_the_version_unless_it_was_already_gone() {
    let endings = every_order(async |world| {
        world.manifest(&format!("environments: {{shop-prod: {{follow: '*'}}}}\n{STRICT}"));
        let state = |item: Value| item["data"]["state"].get("Deleted").is_some();
        !world.items().into_iter().any(state)
    });
    assert_eq!(endings.await, [(false, true), (true, true), (true, false)].into());
}

#[tokio::test(start_paused = true)]
async fn an_operators_deploy_either_spares_the_version_or_is_refused() {
    let deploy = async |world: &World| world.cli("deploy shop-prod v1 --no-wait").await.code == 0;
    assert_eq!(every_order(deploy).await, [(false, true), (true, false)].into());
}

#[tokio::test(start_paused = true)]
async fn a_deploy_from_outside_is_seen_by_the_last_look_or_else_repaired() {
    for (step, deletions) in [("write version", 0), ("DeleteApplicationVersion", 1)] {
        let world = shop(&["shop-prod"]).await;
        register(&world, &["v1"]).await;
        manifest(&world, STRICT).await;
        let mut pause = world.pause(move |call| call.caller == "cleanup" && kind(call) == step);
        let outsider = async {
            pause.reached().await;
            world.eb().deploy("shop-prod", "v1").unwrap();
            pause.release();
        };
        tokio::join!(clean(&world), outsider);
        roll_out(&world).await;
        assert_eq!(world.said("Version Deleted").len(), deletions);
        assert_eq!(bytes(&world, "v1"), bundle("v1"));
    }
}
