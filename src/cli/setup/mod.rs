//! The commands that make and remove an installation.

mod discovery;
mod functions;
mod grants;
pub mod install;
mod protection;
mod sharing;
mod site;
pub mod tags;
mod terraform;
pub mod uninstall;
