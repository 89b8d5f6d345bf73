//! beanpole keeps Elastic Beanstalk environments in step with an S3 bucket.
//!
//! The product is its four binaries. The modules are public only so that those and the tests can
//! reach them: they are hidden from the documentation and may change in any release.

#[doc(hidden)]
pub mod aws;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod controller;
#[doc(hidden)]
pub mod lambda;
#[doc(hidden)]
pub mod ledger;
#[cfg(feature = "sandbox")]
#[doc(hidden)]
pub mod local;
#[doc(hidden)]
pub mod trigger;

#[doc(hidden)]
pub use beanpole_core::{model, plan};
#[cfg(feature = "sandbox")]
#[doc(hidden)]
pub use beanpole_sandbox as sandbox;

/// The stack's template, which `install` deploys and the sandbox is wired from.
#[doc(hidden)]
pub const STACK_TEMPLATE: &str = include_str!("../infra/template.yaml");
