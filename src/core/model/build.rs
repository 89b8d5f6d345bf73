//! Which release of beanpole this is.

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The release that recorded no version.
pub const FIRST_RELEASE: &str = "0.1.0";

/// Each function logs this, and `install` knows a function's release by finding it in the binary.
pub const RELEASE_MARK: &str = concat!("beanpole (", env!("CARGO_PKG_VERSION"), ")");
