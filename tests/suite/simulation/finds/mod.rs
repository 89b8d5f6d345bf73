//! What the simulation has found, each as the shortest history that shows it.

mod checks;
mod deploys;
mod groups;
mod pairs;
mod promotions;
mod settings;
mod versions;

use beanpole::sandbox::Setup;

use crate::world::World;

/// With no trail, only a resync learns what others have done.
async fn without_trail(environments: &[&str]) -> World {
    let mut setup = Setup::default();
    setup.switches.trail = false;
    World::with(setup, environments).await
}
