//! The command line's grammar.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use jiff::SignedDuration;

use super::{moment::Moment, setup::tags};
use crate::model::{App, EnvName, Label, MAX_REASON_BYTES, OtherStack, config};

const EXIT_CODES: &str = "Exit codes: 0 fine, 1 failed, 2 usage, 3 changes pending (plan --check, or at a gate or a check), \
4 superseded by a newer rollout.";

/// Keeps Elastic Beanstalk environments in step with an S3 bucket.
#[derive(Parser)]
#[command(name = "beanpole", version, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The AWS profile
    #[arg(long, global = true)]
    pub profile: Option<String>,
    /// The AWS region
    #[arg(long, global = true)]
    pub region: Option<String>,
    /// The stack, in place of BEANPOLE_BUCKET and BEANPOLE_TABLE [default: beanpole]
    #[arg(long, global = true)]
    pub stack: Option<String>,
    /// Why you are changing something, for its history and events
    #[arg(long, global = true, value_name = "TEXT", value_parser = reason)]
    pub reason: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Global {
    /// The options that chose the account and the region, each after a space, for a command to repeat.
    pub fn place(&self) -> String {
        let given = [("profile", &self.profile), ("region", &self.region)].into_iter();
        given.filter_map(|(flag, it)| Some(format!(" --{flag} {}", it.as_ref()?))).collect()
    }
}

#[derive(Args)]
#[command(
    after_help = "An option that is left out keeps the stack's value. An empty value ('') clears a role or a policy."
)]
pub struct InstallArgs {
    /// The folder of the functions' zips [default: `functions`, beside this program]
    #[arg(long, value_name = "DIR")]
    pub from: Option<PathBuf>,
    /// The functions' processor [at first: arm64]
    #[arg(long, value_parser = ["arm64", "x86_64"])]
    pub architecture: Option<String>,
    /// Plan and report, but change nothing in Elastic Beanstalk
    #[arg(long, overrides_with = "no_observe_only")]
    pub observe_only: bool,
    /// Act [at first]
    #[arg(long)]
    pub no_observe_only: bool,
    /// Grant what this application's environments need; may be repeated [default: ask, or those with a manifest]
    #[arg(long = "app", value_name = "APP")]
    pub apps: Vec<App>,
    /// First take back all that earlier runs granted
    #[arg(long, requires = "apps")]
    pub reset_grants: bool,
    /// Keep instances from writing saved configurations, by a Deny on Beanstalk's bucket [at first]
    #[arg(long, overrides_with = "no_protect_saved")]
    pub protect_saved: bool,
    /// Leave the policy of Beanstalk's bucket alone
    #[arg(long)]
    pub no_protect_saved: bool,
    /// Names or ARNs of the roles that environments may be given, in place of those that are found
    #[arg(long, value_name = "ROLE,...", value_parser = roles)]
    pub pass_roles: Option<String>,
    /// Let the stacks of this account promote from this one; may be repeated
    #[arg(long, value_name = "ACCOUNT", value_parser = account)]
    pub share_with: Vec<String>,
    /// Take back an earlier --share-with; may be repeated
    #[arg(long, value_name = "ACCOUNT", value_parser = account)]
    pub no_share_with: Vec<String>,
    /// Let this stack promote from the one that has this bucket; may be repeated
    #[arg(long, value_name = "BUCKET", value_parser = bucket)]
    pub promote_from: Vec<String>,
    /// Take back an earlier --promote-from; may be repeated
    #[arg(long, value_name = "BUCKET", value_parser = bucket)]
    pub no_promote_from: Vec<String>,
    /// A boundary for the functions' roles
    #[arg(long, value_name = "ARN", value_parser = policy)]
    pub permissions_boundary: Option<String>,
    /// Further rights that deploying your environments needs
    #[arg(long, value_name = "ARN", value_parser = policy)]
    pub extra_deploy_policy: Option<String>,
    /// Tag both stacks and their resources; may be repeated
    #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = tags::parse)]
    pub tags: Vec<(String, String)>,
    /// Remove a tag; may be repeated
    #[arg(long = "no-tag", value_name = "KEY")]
    pub no_tags: Vec<String>,
    /// Only check the credentials, the options and the stack, and print the architecture
    #[arg(long)]
    pub check: bool,
    /// Change nothing, and print what would be installed as variables for the Terraform module
    #[arg(long, conflicts_with = "check")]
    pub print_terraform: bool,
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
}

fn roles(text: &str) -> Result<String, &'static str> {
    if text.contains(['*', '?']) {
        Err("it takes no wildcard: name each role")
    } else if text.split([',', ' ']).any(|role| role.contains(':') && !is_arn(role, "role")) {
        Err("give a role's name, or an ARN such as arn:aws:iam::ACCOUNT:role/NAME")
    } else {
        Ok(text.into())
    }
}

fn account(text: &str) -> Result<String, &'static str> {
    if OtherStack::is_account(text) {
        Ok(text.into())
    } else {
        Err("give one account's id: 12 digits, with no hyphens. Repeat the option for another")
    }
}

fn bucket(text: &str) -> Result<String, &'static str> {
    if OtherStack::is_bucket(text) {
        Ok(text.into())
    } else {
        Err(
            "give the name in the other stack's output Bucket, and no ARN or URL. Repeat the option for another",
        )
    }
}

fn policy(text: &str) -> Result<String, &'static str> {
    match text.is_empty() || is_arn(text, "policy") {
        true => Ok(text.into()),
        false => Err("give a policy's ARN, such as arn:aws:iam::ACCOUNT:policy/NAME"),
    }
}

fn is_arn(text: &str, kind: &str) -> bool {
    matches!(Vec::from_iter(text.split([':', '/']))[..], ["arn", _, "iam", "", _, it, _, ..] if it == kind)
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the controller through a short story against a local stand-in for AWS
    #[cfg(feature = "sandbox")]
    Demo,
    /// Serve the stand-in for AWS on loopback, with the controller attached
    #[cfg(feature = "sandbox")]
    Sandbox {
        /// 0 picks a free port
        #[arg(long, default_value_t = 0)]
        port: u16,
        /// Start without the example application
        #[arg(long)]
        empty: bool,
        /// Invoke the functions through this Lambda API, such as that of `cargo lambda watch`
        #[arg(long, value_name = "URL", value_parser = lambda_url)]
        lambda_url: Option<String>,
    },
    /// Validate manifests, templates and bundles, offline
    Check {
        /// Files, or an application's folder
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Create or update the stack
    #[command(args_override_self = true)]
    Install(InstallArgs),
    /// Remove the stack and its code. The bucket, the table and every environment stay
    Uninstall {
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Print a JSON Schema, for editors
    Schema { file: SchemaOf },
    /// Print a completion script
    Completions { shell: clap_complete::Shell },
    #[command(flatten)]
    Remote(Remote),
}

#[derive(Clone, Copy, ValueEnum)]
pub enum SchemaOf {
    Manifest,
    Template,
}

/// The commands that need the stack.
#[derive(Subcommand)]
pub enum Remote {
    /// Print a manifest for what runs today. Applying it changes nothing
    Import {
        app: App,
        /// Write it to this folder instead, with the settings
        dir: Option<PathBuf>,
        /// Also write the values of variables and of other options that may be secrets, in clear
        #[arg(long, requires = "dir")]
        with_variables: bool,
    },
    /// Put a folder's manifest and templates in as one change
    Apply(ApplyArgs),
    /// Write the manifest and templates that are in force to a folder
    Export {
        app: App,
        dir: PathBuf,
        /// Overwrite and remove the folder's files where they differ
        #[arg(long)]
        force: bool,
    },
    /// Show what would happen, and why
    Plan(PlanArgs),
    /// Show every environment in one table, problems first, or tell one environment's story
    Status {
        /// An environment, a group or an application [default: all]
        name: Option<String>,
    },
    /// Show what has changed, who asked for it and why
    History {
        /// An environment, a group or an application [default: all]
        name: Option<String>,
        /// How many of the latest to show [default: 50, or with --since all]
        #[arg(long)]
        limit: Option<usize>,
        /// From this long ago, such as 2d, or from this date or time
        #[arg(long, value_name = "TIME")]
        since: Option<Moment>,
        /// Up to this long ago, or up to this date or time
        #[arg(long, value_name = "TIME")]
        until: Option<Moment>,
    },
    /// Show the log of the last failed deployment, or else the instances' tail logs
    Logs(LogsArgs),
    /// Upload a bundle, and print its label
    Push(PushArgs),
    /// Follow an environment until nothing is pending, and exit with the verdict
    Wait {
        /// An environment, or a group
        env: String,
        #[command(flatten)]
        patience: Patience,
    },
    /// Deploy a version now, and hold it until `resume`
    Deploy {
        /// An environment, or a group
        env: String,
        /// The version [with --settings, default: the one that is held, or runs]
        #[arg(required_unless_present = "settings")]
        label: Option<Label>,
        /// Send the desired settings too, past every gate, to this environment alone
        #[arg(long)]
        settings: bool,
        #[command(flatten)]
        follow: Follow,
    },
    /// Deploy the previous good version now, and hold it until `resume`
    Rollback {
        /// An environment, or a group
        env: String,
        /// Put back the last change of settings instead
        #[arg(long)]
        settings: bool,
        /// Bring back this release whole: its version, settings and platform
        #[arg(long, value_name = "N", conflicts_with = "settings")]
        to: Option<u32>,
        #[command(flatten)]
        follow: Follow,
    },
    /// List an environment's releases, newest first
    Releases { env: String },
    /// Show how two environments or releases differ in version, platform and options
    Diff {
        /// An environment as it is now, or one of its releases
        #[arg(value_name = "ENV[@N]")]
        from: String,
        /// The environment or release to compare it with
        #[arg(value_name = "ENV[@N]")]
        to: String,
        /// Show the values of an environment's variables and passwords. A release's stay hidden
        #[arg(long)]
        show_values: bool,
    },
    /// Show the promotion or change that waits for approval, and let it go ahead
    Approve(ApproveArgs),
    /// Pass or fail the check that a release waits for
    Answer(AnswerArgs),
    /// Apply the template now and in full, past `after` and kept overrides
    Reload {
        env: String,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
        /// Show the values of variables and passwords
        #[arg(long)]
        show_values: bool,
    },
    /// Restart the application servers. On a pair, restart the idle side and swap
    Restart {
        env: String,
        /// Do not ask, even on a terminal
        #[arg(long, short)]
        yes: bool,
        #[command(flatten)]
        follow: Follow,
    },
    /// Withdraw a version everywhere. Whatever runs it goes back to its last good one
    Reject(RejectArgs),
    /// Try again what failed on an environment or a group
    Retry { env: String },
    /// Stop all changes. References are still recorded
    Suspend(NameOrApp),
    /// Let no change start. Watches and rollbacks go on
    Freeze {
        #[command(flatten)]
        subject: NameOrApp,
        /// For this long, such as 2h, or until this date or time [default: until `resume`]
        #[arg(long, value_name = "TIME")]
        until: Option<Moment>,
    },
    /// End one stop: the later of a suspension and a hold, or else a freeze
    Resume(NameOrApp),
    /// List an application's versions, and who needs each
    Versions { app: App },
    /// Delete the versions that `retention` lets go
    Cleanup {
        app: Option<App>,
        /// Only show what would go
        #[arg(long)]
        dry_run: bool,
    },
    /// Delete one version, unless something needs it
    Delete {
        app: App,
        label: Label,
        /// Delete it even if it is needed
        #[arg(long)]
        force: bool,
    },
    /// Bring back a deleted version
    Restore { app: App, label: Label },
    /// Check the stack's wiring, permissions, trail, dead letters and quota
    Doctor,
}

impl Remote {
    /// Whether it may change something, and so has an author.
    pub fn has_author(&self) -> bool {
        use Remote::*;
        !matches!(self, Import { .. } | Export { .. } | Plan(_) | Status { .. } | History { .. })
            && !matches!(self, Logs(_) | Wait { .. } | Versions { .. } | Releases { .. } | Doctor)
            && !matches!(self, Diff { .. })
    }
}

#[derive(Args)]
pub struct ApplyArgs {
    pub app: App,
    /// The folder with beanpole.yml and templates/
    pub dir: PathBuf,
    /// Do not ask, even on a terminal
    #[arg(long, short)]
    pub yes: bool,
    /// Show the values of variables and passwords
    #[arg(long)]
    pub show_values: bool,
    /// Follow the change on every environment that it reaches
    #[arg(long)]
    pub wait: bool,
    #[command(flatten)]
    pub patience: Patience,
}

#[derive(Args)]
pub struct ApproveArgs {
    /// An environment, or a group
    pub env: String,
    /// Only this version
    pub label: Option<Label>,
    /// Only the change with this id, from `plan` or the Approval Needed event
    #[arg(long, value_name = "ID")]
    pub change: Option<String>,
    /// Do not ask, even on a terminal
    #[arg(long, short)]
    pub yes: bool,
    /// Show the values of variables and passwords
    #[arg(long)]
    pub show_values: bool,
}

#[derive(Args)]
pub struct AnswerArgs {
    /// An environment, or a group
    pub env: String,
    /// The check's name in the manifest
    pub check: String,
    pub result: CheckWord,
    /// Only the request with this id, from `push --wait` or the Check Requested event
    #[arg(long)]
    pub id: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum CheckWord {
    Pass,
    Fail,
}

#[derive(Args)]
pub struct RejectArgs {
    pub app: App,
    pub label: Label,
    /// Let a rejected version go out again
    #[arg(long)]
    pub undo: bool,
    /// Do not ask, even on a terminal
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Args)]
pub struct PlanArgs {
    pub app: App,
    /// Use this manifest, template or folder in place of the bucket's. May be repeated
    #[arg(long = "file", short, value_name = "PATH")]
    pub files: Vec<PathBuf>,
    /// Exit with 3 if changes are pending
    #[arg(long)]
    pub check: bool,
    /// Show the values of variables and passwords
    #[arg(long)]
    pub show_values: bool,
    /// List every option that is desired, with its layer
    #[arg(long)]
    pub explain: bool,
}

#[derive(Args)]
pub struct LogsArgs {
    pub env: String,
    /// Fetch tail logs, even if a deployment has failed
    #[arg(long)]
    pub tail: bool,
    /// How long to wait for tail logs
    #[arg(long, default_value = "2m", value_parser = duration)]
    pub timeout: SignedDuration,
}

#[derive(Args)]
pub struct PushArgs {
    pub app: App,
    /// A file, or s3://BUCKET/KEY
    pub file: PathBuf,
    /// The label [default: the file's name without its extension]
    #[arg(long)]
    pub label: Option<Label>,
    /// The version's description
    #[arg(long)]
    pub description: Option<String>,
    /// Follow the rollout on the environments that follow this label
    #[arg(long)]
    pub wait: bool,
    /// Follow it on this environment or group. May be repeated, and implies --wait
    #[arg(long)]
    pub env: Vec<EnvName>,
    #[command(flatten)]
    pub patience: Patience,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct NameOrApp {
    /// An environment, a group or an application
    pub name: Option<String>,
    /// An application, where an environment has the same name
    #[arg(long)]
    pub app: Option<App>,
}

#[derive(Args, Clone, Copy)]
pub struct Patience {
    /// How long to wait, such as 90s or 1h
    #[arg(long, default_value = "30m", value_parser = duration)]
    pub timeout: SignedDuration,
}

#[derive(Args, Clone, Copy)]
pub struct Follow {
    /// Return once the request is recorded
    #[arg(long)]
    pub no_wait: bool,
    #[command(flatten)]
    pub patience: Patience,
}

fn reason(text: &str) -> Result<String, String> {
    match text.len() {
        ..=MAX_REASON_BYTES => Ok(text.into()),
        length => Err(format!("it has {length} bytes: shorten it to {MAX_REASON_BYTES}")),
    }
}

fn duration(text: &str) -> Result<SignedDuration, &'static str> {
    config::duration(text).ok_or("use a duration such as 90s, 30m or 1h")
}

#[cfg(feature = "sandbox")]
fn lambda_url(text: &str) -> Result<String, &'static str> {
    match text.parse::<http::Uri>() {
        Ok(url) if matches!(url.scheme_str(), Some("http" | "https")) => {
            Ok(text.trim_end_matches('/').into())
        }
        _ => Err("use a URL such as http://127.0.0.1:9000"),
    }
}
