//! What a sandbox starts with: its time, its pace, and which reading of AWS it follows.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::health::Health;
use super::{ApiError, Reply};

pub const ACCOUNT: &str = "123456789012";
pub const BUCKET: &str = "beanpole-sandbox";
pub const TABLE: &str = BUCKET;
pub const STACK: &str = "beanpole";

/// A setup is all that can be chosen before a sandbox starts.
#[derive(Clone, Debug)]
pub struct Setup {
    /// The seed decides every id, all jitter and `Order::Shuffled`.
    pub seed: u64,
    pub account: String,
    pub region: String,
    /// The stack's bucket has this name, and so has its table.
    pub bucket: String,
    pub time: Time,
    pub switches: Switches,
    pub durations: Durations,
    /// The stack is there from the start. If not, a caller can create it.
    pub installed: bool,
    /// These values replace the defaults of the stack template's parameters.
    pub parameters: BTreeMap<String, String>,
}

impl Setup {
    /// Sets up a sandbox that people and other processes talk to.
    pub fn real_time() -> Self {
        let durations = Durations {
            latency: Duration::ZERO,
            jitter: Duration::ZERO,
            processing: Duration::from_secs(1),
            launch: Duration::from_secs(3),
            deploy: Duration::from_secs(3),
            configure: Duration::from_secs(3),
            restart: Duration::from_secs(1),
            revert: Duration::from_secs(1),
            abort: Duration::from_secs(1),
            swap: Duration::from_secs(1),
            terminate: Duration::from_secs(3),
        };
        Self { time: Time::Real, durations, ..Self::default() }
    }
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            seed: 0,
            account: ACCOUNT.into(),
            region: "us-east-1".into(),
            bucket: BUCKET.into(),
            time: Time::Virtual,
            switches: Switches::default(),
            durations: Durations::default(),
            installed: true,
            parameters: BTreeMap::new(),
        }
    }
}

/// A place is what the names of a stack's resources depend on.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub account: String,
    pub region: String,
    pub bucket: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Time {
    /// The tokio runtime is paused. The clock starts at 2026-01-05T00:00:00Z and `advance` sleeps.
    Virtual,
    /// The runtime is not paused. The clock starts now and `advance` jumps over idle time.
    Real,
}

#[derive(Clone, Debug)]
pub struct Durations {
    /// Latency is the round trip of a call: half on the way there, half on the way back.
    pub latency: Duration,
    /// Up to this much is added to each round trip.
    pub jitter: Duration,
    /// Processing lasts from `PROCESSING` to a version's final status.
    pub processing: Duration,
    pub launch: Duration,
    pub deploy: Duration,
    pub configure: Duration,
    pub restart: Duration,
    /// A revert lasts from "Failed to deploy configuration." until the environment is Ready again.
    pub revert: Duration,
    pub abort: Duration,
    /// A swap takes this long, and so does a tag update.
    pub swap: Duration,
    pub terminate: Duration,
}

impl Default for Durations {
    fn default() -> Self {
        Self {
            latency: Duration::from_millis(10),
            jitter: Duration::ZERO,
            processing: Duration::from_secs(5),
            launch: Duration::from_secs(180),
            deploy: Duration::from_secs(90),
            configure: Duration::from_secs(90),
            restart: Duration::from_secs(15),
            revert: Duration::from_secs(32),
            abort: Duration::from_secs(20),
            swap: Duration::from_secs(5),
            terminate: Duration::from_secs(120),
        }
    }
}

/// A switch is behaviour that AWS leaves undocumented, that its sources dispute, or that differs
/// by account.
#[derive(Clone, Debug)]
pub struct Switches {
    /// `UpdateConfigurationTemplate` rewrites the saved configuration's file.
    pub api_edit_rewrites_file: bool,
    /// How long an environment is still described as it was before an update.
    pub stale_ready: Duration,
    /// Which label is described during a deploy.
    pub label_while_updating: Shown,
    /// The colour during an update.
    pub health_while_updating: Health,
    /// How long after a good update ends it is Red, and until when.
    pub passing_red: Range<Duration>,
    /// One update cannot carry both a version and settings.
    pub label_with_options_refused: bool,
    /// Which moves to another platform branch Beanstalk does not make in place.
    pub refused_moves: RefusedMoves,
    /// A move cannot carry a version.
    pub label_with_move_refused: bool,
    /// A move cannot carry `OptionsToRemove`.
    pub removal_with_move_refused: bool,
    /// A move is logged as a change of configuration.
    pub move_logs_configuration: bool,
    /// The options that nobody set take the new branch's defaults.
    pub move_takes_new_defaults: bool,
    /// A move that fails leaves the environment Red on the new branch; otherwise it goes back.
    pub failed_move_stays: bool,
    /// Beanstalk protects a version that is in use.
    pub deleting_running_version_refused: bool,
    /// A failed application deploy has a native event.
    pub failed_deploy_emits_event: bool,
    /// A trail is logging, so API calls reach the bus.
    pub trail: bool,
    /// Both environments are `Updating` during a swap.
    pub swap_shows_updating: bool,
    /// An environment is `Updating` during a restart.
    pub restart_shows_updating: bool,
    /// How long a deleted version stays listed.
    pub deleted_version_lingers: Duration,
    /// The order in which versions are listed.
    pub version_order: Order,
    /// `IncludeDeleted` when the caller omits it.
    pub include_deleted_by_default: bool,
    /// An environment names the template that it was launched from.
    pub template_name_returned: bool,
    /// An option that does not apply is an error; otherwise it is left out of the description.
    pub inapplicable_options_refused: bool,
    /// One token bucket for all Beanstalk calls.
    pub rate_limit: Option<RateLimit>,
    /// The longest page from Beanstalk, S3, DynamoDB, CloudWatch, CloudFormation and IAM.
    pub page_size: Option<usize>,
    /// Application versions in the account.
    pub version_quota: usize,
    /// Scheduled rules fire.
    pub schedules: bool,
}

impl Switches {
    /// Says how many items a page holds when the caller allows `asked`.
    pub(super) fn page_size(&self, asked: usize) -> usize {
        self.page_size.map_or(asked, |size| size.max(1).min(asked))
    }

    /// Returns the page of a listing that begins at a token, and the token for the next.
    pub(super) fn page<T>(
        &self,
        all: Vec<T>,
        token: Option<&str>,
        asked: usize,
    ) -> Reply<(Vec<T>, Option<String>)> {
        let start = token.map_or(Ok(0), str::parse::<usize>);
        let start = start.map_err(|_| ApiError::new("ValidationError", "Invalid token."))?;
        let end = start.saturating_add(self.page_size(asked));
        let next = (end < all.len()).then(|| end.to_string());
        Ok((all.into_iter().take(end).skip(start).collect(), next))
    }
}

impl Default for Switches {
    fn default() -> Self {
        Self {
            api_edit_rewrites_file: true,
            stale_ready: Duration::ZERO,
            label_while_updating: Shown::Old,
            health_while_updating: Health::Grey,
            passing_red: Duration::ZERO..Duration::ZERO,
            label_with_options_refused: true,
            refused_moves: RefusedMoves::ToRetired,
            label_with_move_refused: true,
            removal_with_move_refused: true,
            move_logs_configuration: true,
            move_takes_new_defaults: true,
            failed_move_stays: false,
            deleting_running_version_refused: false,
            failed_deploy_emits_event: true,
            trail: true,
            swap_shows_updating: false,
            restart_shows_updating: false,
            deleted_version_lingers: Duration::ZERO,
            version_order: Order::NewestFirst,
            include_deleted_by_default: true,
            template_name_returned: false,
            inapplicable_options_refused: false,
            rate_limit: None,
            page_size: None,
            version_quota: 1000,
            schedules: true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusedMoves {
    None,
    ToRetired,
    /// Such as from Amazon Linux 2 to Amazon Linux 2023.
    BetweenSystems,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shown {
    Old,
    New,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    NewestFirst,
    OldestFirst,
    Shuffled,
}

/// A rate limit is one token bucket for all calls to Beanstalk.
#[derive(Clone, Copy, Debug)]
pub struct RateLimit {
    pub per_second: f64,
    pub burst: f64,
}

impl RateLimit {
    /// This is what AWS Support has quoted for `DescribeEnvironments` and `DescribeEvents`.
    pub const REPORTED: Self = Self { per_second: 2.0, burst: 15.0 };
}

/// A partition is the second field of an ARN, and the region decides it.
pub fn partition(region: &str) -> &'static str {
    if region.starts_with("cn-") {
        "aws-cn"
    } else if region.starts_with("us-gov-") {
        "aws-us-gov"
    } else {
        "aws"
    }
}
