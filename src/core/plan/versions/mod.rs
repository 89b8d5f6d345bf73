//! The life cycle of application versions: registering, keeping, deleting and restoring them.

pub mod deletion;
pub mod housekeeping;
pub mod quota;
pub mod registration;
pub mod restoration;
pub mod retention;
pub(super) mod supply;
#[cfg(test)]
mod tests;
