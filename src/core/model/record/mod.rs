//! What the ledger stores. Later releases must read it, so a stored name never changes:
//! docs/ledger.md gives the rules.

mod app;
mod applied;
mod change;
mod entry;
mod environment;
mod fault;
mod files;
mod health;
mod pending;
mod rollout;
mod settings;
mod stored;
mod undo;
mod upkeep;
mod upload;
mod version;

pub use {app::*, applied::*, change::*, entry::*, environment::*, health::*, rollout::*};
pub use {
    fault::*, files::*, pending::*, settings::*, stored::*, undo::*, upkeep::*, upload::*,
    version::*,
};
