//! Settings: what is desired, how it differs from what Beanstalk holds, and the update to send.

mod desired;
mod diff;
mod digests;
mod files;
mod revert;
mod sync;
mod update;

pub use desired::{DesiredSettings, desired_digest, desired_settings};
pub use diff::Comparison;
pub use digests::Digests;
pub use files::{file_errors, mismatch};
pub use revert::{Revert, compose_revert, disown, earlier_values};
pub use sync::{SettingsState, changed_layers, prove, sync_settings};
pub use update::{objection, remember};
