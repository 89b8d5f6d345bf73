//! The commands that make and remove an installation.

mod functions;
pub mod install;
mod site;
pub mod uninstall;
