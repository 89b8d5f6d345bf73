//! S3: a versioned store behind `s3s`, which does the parsing and the XML.

mod checksum;
mod listing;
mod objects;
mod request;
mod service;
mod store;

pub use objects::{delete_object, write_object};
pub use request::{decode, execute};
pub use store::{Object, Store};
