//! The state behind a `Sandbox`.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use aws_smithy_async::time::TimeSource;

use super::call::Hooks;
use super::clock::Clock;
use super::dynamodb::Tables;
use super::lambda::Lambda;
use super::link::Link;
use super::{Call, Setup, Time, World, eb, formation};

/// This is what all clones of a `Sandbox`, its clients and its invocations hold in common.
pub struct Shared {
    pub time: Time,
    pub clock: Clock,
    pub link: Arc<Link>,
    /// This is the sandbox's position among those of its link.
    pub position: usize,
    world: Mutex<World>,
    pub tables: Tables,
    pub lambda: Mutex<Lambda>,
    pub hooks: Mutex<Hooks>,
    pub calls: Mutex<Vec<Call>>,
    pub next_call: AtomicU64,
    /// This is signalled when there may be something new to deliver or to wait for.
    pub changed: Arc<tokio::sync::Notify>,
}

impl Shared {
    pub fn new(template: &'static str, setup: Setup, link: &Arc<Link>, position: usize) -> Self {
        let clock = link.clock.clone();
        let tables = Tables::new(clock.clone()).expect("an in-memory database is opened");
        let time = setup.time;
        let mut world = World::new(template, setup, clock.now());
        formation::preinstall(&mut world, &tables);
        Self {
            time,
            world: Mutex::new(world),
            tables,
            clock,
            link: link.clone(),
            position,
            lambda: Mutex::default(),
            hooks: Mutex::default(),
            calls: Mutex::default(),
            next_call: AtomicU64::new(0),
            changed: link.changed.clone(),
        }
    }

    pub fn now(&self) -> SystemTime {
        self.clock.now()
    }

    /// Takes one step in the world, after bringing Beanstalk up to the clock.
    pub fn with<T>(&self, step: impl FnOnce(&mut World) -> T) -> T {
        let mut world = lock(&self.world);
        let agenda = |world: &World| (world.bus.unrouted.len(), world.eb.next_due());
        let before = agenda(&world);
        eb::catch_up(&mut world, self.now());
        let result = step(&mut world);
        if agenda(&world) != before {
            self.changed.notify_waiters();
        }
        result
    }

    pub fn resume_panic(&self) {
        let panic = lock(&self.lambda).panic.take();
        if let Some(panic) = panic {
            std::panic::resume_unwind(panic);
        }
    }
}

/// Locks even a poisoned mutex, so that no second panic hides a hook's failed assertion.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
