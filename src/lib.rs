//! beanpole keeps Elastic Beanstalk environments in step with an S3 bucket.
//!
//! The product is its four binaries. The modules are public only so that those and the tests can
//! reach them: they are hidden from the documentation and may change in any release.

#[doc(hidden)]
pub mod aws;
#[cfg(all(test, feature = "sandbox"))]
mod bounds;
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
pub mod model;
#[doc(hidden)]
pub mod plan;
#[cfg(feature = "sandbox")]
#[doc(hidden)]
pub mod sandbox;
#[doc(hidden)]
pub mod trigger;
