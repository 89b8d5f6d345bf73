//! What the ledger stores. Later releases must read it, so a stored name never changes:
//! docs/dev/ledger.md gives the rules.

mod app;
mod applied;
mod branch_move;
mod change;
mod checks;
mod entry;
mod environment;
mod evidence;
mod fault;
mod files;
mod group;
mod health;
mod migration;
mod pair;
mod release;
mod rollout;
mod settings;
mod sharing;
mod signature;
mod stored;
mod undo;
mod upkeep;
mod upload;
mod version;
mod way_back;

pub use {app::*, applied::*, change::*, entry::*, environment::*, evidence::*, fault::*};
pub use {branch_move::*, checks::*, group::*, sharing::*};
pub use {files::*, health::*, pair::*, release::*, rollout::*, settings::*, stored::*};
pub use {signature::*, undo::*, upkeep::*, upload::*, version::*, way_back::*};
