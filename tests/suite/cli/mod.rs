//! The command line, run in this process against the sandbox.

mod diff;
mod doctor;
mod grants;
mod history;
mod installing;
mod logs;
mod observing;
mod offline;
mod reading;
mod regrouping;
mod setup;
mod sharing;
mod tags;
mod terraform;
mod waiting;
