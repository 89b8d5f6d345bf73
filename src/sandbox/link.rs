//! Sandboxes that were started together: accounts and regions of one AWS, on one clock.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock, Weak};

use tokio::sync::Notify;

use super::clock::Clock;
use super::{Setup, Shared, partition};

/// A link is what those sandboxes have in common. A lone sandbox has one of its own.
pub struct Link {
    pub clock: Clock,
    pub changed: Arc<Notify>,
    members: OnceLock<Vec<Weak<Shared>>>,
}

pub fn start<const N: usize>(template: &'static str, setups: [Setup; N]) -> [Arc<Shared>; N] {
    let time = setups[0].time;
    assert!(setups.iter().all(|setup| setup.time == time), "linked sandboxes have one clock");
    let buckets = BTreeSet::from_iter(setups.iter().map(|setup| &setup.bucket));
    assert_eq!(buckets.len(), N, "each linked sandbox needs a bucket name of its own");

    let clock = Clock::new(time);
    let link = Arc::new(Link { clock, changed: Arc::default(), members: OnceLock::new() });
    let mut position = 0;
    let members = setups.map(|setup| {
        let member = Shared::new(template, setup, &link, position);
        position += 1;
        Arc::new(member)
    });
    link.members.get_or_init(|| members.iter().map(Arc::downgrade).collect());
    members
}

impl Link {
    /// Returns the sandboxes that have not been dropped, in the order of their setups.
    pub fn members(&self) -> Vec<Arc<Shared>> {
        self.members.get().into_iter().flatten().filter_map(Weak::upgrade).collect()
    }

    pub fn is_lone(&self) -> bool {
        self.members.get().is_none_or(|members| members.len() == 1)
    }
}

/// Finds the sandbox that holds a bucket. Each partition has names of its own.
pub fn holder(asking: &Arc<Shared>, bucket: &str) -> Option<Arc<Shared>> {
    let own = asking.with(|world| partition(&world.region));
    let holds = |member: &Arc<Shared>| {
        member.with(|world| {
            partition(&world.region) == own && world.store.buckets.contains_key(bucket)
        })
    };
    [asking.clone()].into_iter().chain(asking.link.members()).find(holds)
}
