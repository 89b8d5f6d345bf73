//! beanpole's model and planner: what the files and the ledger hold, and every decision.
//!
//! This crate does no I/O, and depends on no SDK and no runtime. It serves the `beanpole` package
//! only, and may change in any release.

#[cfg(test)]
mod bounds;
pub mod model;
pub mod plan;
