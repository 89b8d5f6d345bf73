//! Data and parsing. Nothing here does I/O.

mod alarm;
mod alert;
pub mod beanstalk;
pub mod bundle;
pub mod config;
pub mod digest;
pub mod key;
pub mod manifest;
pub mod name;
pub mod notice;
pub mod option;
pub mod options;
pub mod record;
pub mod template;
pub mod text;

pub use {alarm::*, alert::*, beanstalk::*, config::FileError, digest::*, key::*, manifest::*};
pub use {name::*, notice::*, option::*, record::*, template::*, text::*};
