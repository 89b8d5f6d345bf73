//! The `beanpole` command. What it shows of the future comes from the planner.

mod args;
mod commands;
#[cfg(feature = "sandbox")]
mod demo;
mod exit;
mod follow;
mod local;
mod moment;
mod output;
mod rights;
mod session;
mod setup;

use std::process::ExitCode;

pub use args::Cli;
use clap::{CommandFactory, Parser};
pub use exit::Exit;
pub use output::Out;

use self::{
    args::{Command, SchemaOf},
    exit::{Exited, Stop},
    session::{Entries, Named, Session},
};
use crate::model::printable;

pub fn main() -> ExitCode {
    // Windows gives the main thread 1 MiB, which the SDK's futures can outgrow.
    let thread = std::thread::Builder::new().stack_size(8 << 20).spawn(start);
    thread.expect("a thread can be started").join().unwrap_or(ExitCode::from(101))
}

fn start() -> ExitCode {
    let cli = Cli::parse();
    let out = Out::terminal(cli.global.json);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    // The demo's clock jumps over every wait.
    #[cfg(feature = "sandbox")]
    runtime.start_paused(matches!(cli.command, Command::Demo));
    let exit = match runtime.enable_all().build() {
        Ok(runtime) => runtime.block_on(run(cli, &out, None)),
        Err(error) => conclude(&out, Err(error.into())),
    };
    ExitCode::from(exit as u8)
}

/// Runs one command. Without a `config` it loads the standard one.
pub async fn run(cli: Cli, out: &Out, config: Option<aws_config::SdkConfig>) -> Exit {
    let outcome = match cli.command {
        #[cfg(feature = "sandbox")]
        Command::Demo => Box::pin(demo::story::run(out)).await,
        #[cfg(feature = "sandbox")]
        Command::Sandbox { port, empty, lambda_url } => {
            demo::serve::run(out, port, empty, lambda_url).await
        }
        Command::Check { files } => commands::check::run(out, &files),
        Command::Install(args) => {
            Box::pin(setup::install::run(&cli.global, out, config, &args)).await
        }
        Command::Uninstall { yes } => {
            Box::pin(setup::uninstall::run(&cli.global, out, config, yes)).await
        }
        Command::Schema { file } => {
            out.raw(match file {
                SchemaOf::Manifest => include_str!("../../schema/manifest.schema.json"),
                SchemaOf::Template => include_str!("../../schema/template.schema.json"),
            });
            Ok(Exit::Fine)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "beanpole", &mut script);
            out.raw(&String::from_utf8_lossy(&script));
            Ok(Exit::Fine)
        }
        Command::Remote(command) => match Session::open(&cli.global, out.clone(), config).await {
            Ok(mut session) => {
                if command.has_author() {
                    session.sign(cli.global.reason.as_deref()).await;
                }
                Box::pin(commands::run(&session, command)).await
            }
            Err(stop) => Err(stop),
        },
    };
    conclude(out, outcome)
}

fn conclude(out: &Out, outcome: Exited) -> Exit {
    let lost = out.failure().map(|error| Stop::failed(format!("the output was lost: {error}")));
    outcome.and_then(|exit| lost.map_or(Ok(exit), Err)).unwrap_or_else(|Stop(exit, message)| {
        out.error(&printable(&message));
        exit
    })
}
