//! Data and parsing. Nothing here does I/O.

mod alarm;
mod alert;
mod author;
pub mod beanstalk;
pub mod bundle;
mod chat;
pub mod config;
pub mod digest;
pub mod key;
pub mod manifest;
pub mod name;
pub mod notice;
pub mod option;
pub mod options;
mod platform;
pub mod record;
mod release;
pub mod template;
pub mod text;
mod window;

pub use {alarm::*, alert::*, beanstalk::*, config::FileError, digest::*, key::*, manifest::*};
pub use {author::*, chat::*, platform::*, release::*, window::*};
pub use {name::*, notice::*, option::*, record::*, template::*, text::*};
