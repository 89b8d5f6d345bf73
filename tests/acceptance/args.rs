//! The command line of a run in an account.

use std::path::PathBuf;

use clap::{CommandFactory, Parser, builder::PossibleValuesParser};

use crate::{cases, cloud::Name};

const BRANCH: &str = "Python 3.13 running on 64bit Amazon Linux 2023";
pub const NEXT_BRANCH: &str = "Python 3.14 running on 64bit Amazon Linux 2023";

/// Runs beanpole's acceptance cases in an AWS account, which costs money. Without these options it
/// runs them in the sandbox, and takes the arguments of any Rust test.
#[derive(Parser)]
#[command(bin_name = "cargo test --test acceptance --")]
pub struct Args {
    /// The account to use. The credentials must belong to it
    #[arg(long, value_name = "ID", value_parser = account)]
    pub account: String,
    /// The region to use. It needs a default VPC
    #[arg(long)]
    pub region: String,
    /// The folder of the functions' zips, as for `beanpole install`
    #[arg(long, value_name = "DIR", required_unless_present = "clean_up")]
    pub from: Option<PathBuf>,
    /// The processor that those were built for
    #[arg(long, value_parser = ["arm64", "x86_64"], default_value = "arm64")]
    pub architecture: String,
    /// The platform branch to launch on: one of Python on Amazon Linux
    #[arg(long, default_value = BRANCH)]
    pub branch: String,
    /// The platform branch that the case `move` goes to
    #[arg(long, default_value = NEXT_BRANCH)]
    pub next_branch: String,
    /// Run only these. install, launch and uninstall always run [default: all]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = case_names())]
    pub cases: Vec<String>,
    /// Run no case, and remove what the run of this name has left
    #[arg(long, value_name = "NAME", conflicts_with_all = ["from", "cases"])]
    pub clean_up: Option<Name>,
    /// Do not ask
    #[arg(long)]
    pub yes: bool,
}

/// Whether a word is one of these options. Any of them without `--account` is then an error, and not
/// a run in the sandbox that could be taken for one on AWS.
pub fn is_for_an_account(word: &str) -> bool {
    let Some(option) = word.strip_prefix("--") else { return false };
    let name = option.split('=').next();
    name == Some("help") || Args::command().get_arguments().any(|known| known.get_long() == name)
}

fn account(text: &str) -> Result<String, &'static str> {
    if text.len() == 12 && text.bytes().all(|it| it.is_ascii_digit()) {
        Ok(text.into())
    } else {
        Err("give the account's 12 digits, which `aws sts get-caller-identity` shows")
    }
}

fn case_names() -> PossibleValuesParser {
    PossibleValuesParser::new(cases::all().map(|case| case.name))
}
