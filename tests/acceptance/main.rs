//! The acceptance suite: what only AWS can settle, as cases. `docs/dev/acceptance.md` is its manual.
//!
//! With `--account` it runs them in that account. Without, it is an ordinary test program that runs
//! them in the sandbox, and never reads credentials.

mod account;
mod args;
mod cases;
mod cleanup;
mod cloud;
mod files;
mod lab;
mod problem;
mod rehearsal;
mod report;
mod run;
mod scrub;
mod stacks;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    if std::env::args().skip(1).any(|word| args::is_for_an_account(&word)) {
        return account::main(args::Args::parse());
    }
    rehearsal::main()
}
