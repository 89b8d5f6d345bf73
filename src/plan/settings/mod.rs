//! Settings: what is desired, how it differs from what Beanstalk holds, and the update to send.

mod desired;
mod diff;
mod digests;
mod files;
mod sync;
mod update;

pub use desired::{DesiredSettings, desired_digest, desired_settings};
pub use digests::Digests;
pub use files::{file_errors, mismatch};
pub use sync::{SettingsState, sync_settings};
pub use update::remember;
