//! The commands that need the sandbox.

pub mod serve;
pub mod story;
