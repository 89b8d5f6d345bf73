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
mod rollout;
mod settings;
mod stored;
mod undo;
mod upload;
mod version;

pub use {app::*, applied::*, change::*, entry::*, environment::*, health::*, rollout::*};
pub use {fault::*, files::*, settings::*, stored::*, undo::*, upload::*, version::*};
