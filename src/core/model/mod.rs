//! Data and parsing. Nothing here does I/O.

mod alarm;
mod alert;
mod author;
pub mod beanstalk;
mod branch_name;
mod bucket_policy;
mod build;
pub mod bundle;
mod chat;
mod check;
pub mod config;
pub mod digest;
mod grant;
pub mod key;
pub mod manifest;
pub mod name;
pub mod notice;
mod offer;
pub mod option;
pub mod options;
mod platform;
pub mod record;
pub mod template;
pub mod text;
mod values;
mod window;

pub use {alarm::*, alert::*, beanstalk::*, config::FileError, digest::*, key::*, manifest::*};
pub use {author::*, bucket_policy::*, build::*, chat::*, grant::*, platform::*, window::*};
pub use {branch_name::*, check::*, offer::*};
pub use {name::*, notice::*, option::*, record::*, template::*, text::*, values::*};
