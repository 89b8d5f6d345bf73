//! A thin adapter for each service. SDK types and Beanstalk's wording stop here.

pub mod answer;
mod beanstalk;
mod bucket;
mod bus;
mod clock;
#[cfg(feature = "cli")]
pub mod cloudformation;
mod cloudwatch;
#[cfg(feature = "cli")]
pub mod code;
mod config;
mod convert;
pub mod earlier;
mod error;
#[cfg(feature = "cli")]
pub mod iam;
#[cfg(feature = "cli")]
pub mod logs;
mod metadata;
pub mod offer;
pub mod platforms;
#[cfg(feature = "cli")]
pub mod saved_policy;
#[cfg(feature = "cli")]
pub mod stack;
pub mod update;
#[cfg(feature = "cli")]
pub mod upload;
pub mod values;
pub mod wording;

pub use beanstalk::{Beanstalk, Filter, Repeat};
pub use bucket::{Bucket, Fetched, File, Objects};
pub use bus::Bus;
pub use clock::{Clock, Pace};
pub use cloudwatch::CloudWatch;
pub use config::{AGENT, configure, loader};
pub use error::{Cause, Error, Result};
pub use metadata::{Metadata, UNFINISHED};
