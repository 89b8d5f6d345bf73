//! Why nothing is being sent.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use crate::model::{
    EVERY_TICK, EnvName, Failure, IN_TURN, Label, Waiting, options, printable, shorten,
};

/// The way to another branch for an idle side that cannot move in place.
pub const RELAUNCH: &str = "end the idle side, and `create: true` launches it on that branch";

/// The ways on from a move that failed on the idle side. `old` is the branch that users are still on.
pub fn after_a_failed_move(old: Option<&str>) -> String {
    let off = old.map(|old| format!(" `branch: {old}` calls the move off.")).unwrap_or_default();
    format!(
        "`beanpole retry` or a new version tries again.{off} If it cannot move in place, {RELAUNCH}"
    )
}

/// A reason to leave something alone. Its JSON form is released, and its text below says what it means.
/// An `until` of `None` is an end that is not known.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "reason", rename_all = "kebab-case")]
pub enum Wait {
    // The state of the entry or its environment.
    Unmanaged,
    Suspended,
    ObserveOnly,
    Held { label: Label },
    SettingsHeld,
    HoldRefused { why: String },
    BrokenFile { error: String },
    Failing { error: String },
    Unsupported,
    NoEnvironment,
    Terminated,
    Busy,
    InFlight { change: String },
    Overdue,
    Watching { until: Timestamp },
    Checking { check: String, url: Option<String>, until: Timestamp },
    Unchecked,
    CheckFailed { why: String },
    NotReady { until: Timestamp },
    NeverReady,
    Firing { source: EnvName, name: String },
    UnknownAlarm { name: String },
    AlarmsDenied,
    AlarmsUnread,

    // The gates that a team sets.
    Unapproved { change: Option<String> },
    Frozen { until: Option<Timestamp> },
    Window { until: Option<Timestamp> },

    // Versions, groups and promotion.
    NoUpload { pattern: String },
    Inherited,
    NewerUpload { key: String },
    NoVersion { label: Label },
    VersionNotReady { label: Label },
    VersionFailed { label: Label },
    VersionDrift { label: Label },
    VersionWithdrawn { label: Label },
    VersionRejected { label: Label },
    LeavingRejected { label: Label, to: Label },
    RunsRejected { label: Label, why: String },
    LeavingRecalled { label: Label, to: Label },
    RunsRecalled { label: Label, why: String },
    GroupTurn { member: EnvName, label: Label },
    GroupWaits { member: EnvName, label: Label, cause: Option<Box<Wait>> },
    GroupBusy { label: Label },
    GroupStopped { group: EnvName, member: EnvName, label: Label },
    GroupGoingBack { member: EnvName },
    BehindSettings { label: Label },
    Unproven { source: EnvName },
    Soaking { source: EnvName, until: Timestamp },
    Lagging { source: EnvName, label: Label },
    SourceUnread { source: EnvName },
    SourceUnusable { source: EnvName, why: String },
    Vouching { source: EnvName, label: Label, until: Timestamp },
    Copying { source: EnvName, label: Label },
    CopyFailed { source: EnvName, label: Label, why: String, again: Option<Timestamp> },
    RunsDisowned { source: EnvName, label: Label, why: String },
    Approval { label: Label },
    Backwards { label: Label },

    // Settings and waves.
    After { earlier: EnvName },
    Turn,
    WaveStopped { by: EnvName },
    NoProof { on: EnvName },
    SettingsFailed { error: String },
    RepairStopped,
    SettingsWithdrawn,
    FilesChanging { until: Timestamp },
    HeldSettingsDue,

    // Platform updates and restarts.
    NoRecommendation,
    PlatformRefused { why: String },
    PlatformFailed { version: String },
    PlatformWithdrawn { version: String },
    Unwell,
    Rotating { until: Timestamp },
    RestartFailed,
    UpkeepStopped { change: String, by: EnvName },

    // Moves to another branch.
    MoveUnchecked { branch: String, error: String },
    MoveRefused { branch: String, why: String },
    MoveStopped { branch: String, why: String, until: String, old: String },
    MoveFailed { side: EnvName, branch: String, old: Option<String> },
    NoMoveInPlace { side: EnvName, branch: String },
    NoVersionForMove { source: EnvName, branch: String },
    BehindMove { label: Option<Label> },
    SidesApart { side: EnvName, branch: String, live: String },

    // Pairs.
    NoLiveSide { prefix: String },
    NoLaunchWithPrefix { prefix: String, why: String },
    Idle,
    Draining { until: Timestamp },
    IdleNotReady { side: EnvName },
    IdleUnhealthy { side: EnvName },
    SwapFailed,
    SwapWouldLose { options: Vec<String> },
    NewSideLacks { side: EnvName, options: Vec<String> },
}

impl Wait {
    /// The wait of settings that have failed, or were rolled back by hand.
    pub fn of_failure(failure: &Failure) -> Self {
        if failure.is_withdrawn {
            Self::SettingsWithdrawn
        } else {
            Self::SettingsFailed { error: failure.message.clone() }
        }
    }

    /// When to plan again, for the waits that no event is sure to end. With none, only an event or the
    /// resync does.
    pub fn due(&self) -> Option<Timestamp> {
        match self {
            Self::Busy
            | Self::InFlight { .. }
            | Self::Watching { .. }
            | Self::VersionNotReady { .. }
            | Self::NewerUpload { .. }
            | Self::Firing { .. }
            | Self::HeldSettingsDue
            | Self::Checking { .. }
            | Self::GroupGoingBack { .. }
            | Self::SourceUnread { .. }
            | Self::Copying { .. }
            | Self::MoveUnchecked { .. }
            | Self::AlarmsUnread => Some(EVERY_TICK),
            Self::CopyFailed { again, .. } => *again,
            Self::Turn => Some(IN_TURN),
            // The other member is not planned for what it would wait for, so this one must be.
            Self::GroupWaits { cause: Some(cause), .. } => match **cause {
                Self::Turn => Some(EVERY_TICK),
                _ => cause.due(),
            },
            Self::Frozen { until } | Self::Window { until } => *until,
            Self::Vouching { until, .. }
            | Self::Soaking { until, .. }
            | Self::NotReady { until }
            | Self::Draining { until }
            | Self::FilesChanging { until }
            | Self::Rotating { until } => Some(*until),
            _ => None,
        }
    }

    /// Whether it is a gate that a team sets on every change to an entry. Such a gate keeps a whole
    /// group from starting, and a command that waits exits with 3 at it.
    pub fn is_team_gate(&self) -> bool {
        matches!(self, Self::Unapproved { .. } | Self::Frozen { .. } | Self::Window { .. })
    }

    /// When it opens, if it is a team's gate. If that is not known, it is the end of time.
    pub fn opens(&self) -> Option<Timestamp> {
        if let Self::GroupWaits { cause, .. } = self {
            return cause.as_ref()?.opens();
        }
        self.is_team_gate().then(|| self.due().unwrap_or(Timestamp::MAX))
    }

    /// Its text without the remedy, for a row of a table.
    pub fn brief(&self) -> String {
        match self {
            Self::SettingsFailed { .. } => "a change of settings failed".into(),
            Self::BrokenFile { .. } => "a file cannot be used".into(),
            Self::Unapproved { .. } | Self::Approval { .. } => "not approved yet".into(),
            Self::InFlight { change } => change.clone(),
            Self::Checking { check, .. } => format!("the check {check} is open"),
            Self::Watching { until } => format!("watched until {}", until.strftime("%H:%M UTC")),
            _ => shorten(self.to_string().split("; ").next().unwrap_or_default(), 100),
        }
    }

    /// Whether it ends by itself, given time.
    pub fn is_pending(&self) -> bool {
        match self {
            Self::After { .. } | Self::GroupTurn { .. } | Self::GroupBusy { .. } => true,
            Self::GroupWaits { cause, .. } => cause.as_ref().is_none_or(|cause| cause.is_pending()),
            _ => self.due().is_some(),
        }
    }

    /// Whether it keeps the desired state from being met until a person acts.
    pub fn is_blocking(&self) -> bool {
        use Wait::*;
        self.is_trouble()
            || matches!(self, Suspended | ObserveOnly | Terminated | VersionDrift { .. })
            || matches!(self, GroupWaits { cause: Some(cause), .. } if cause.is_blocking())
            || self.is_withdrawal()
    }

    /// Whether an operator has taken back what the files ask for.
    pub fn is_withdrawal(&self) -> bool {
        use Wait::*;
        matches!(self, VersionWithdrawn { .. } | VersionRejected { .. } | GroupStopped { .. })
            || matches!(self, SettingsWithdrawn | PlatformWithdrawn { .. })
    }

    /// Whether something is wrong.
    pub fn is_trouble(&self) -> bool {
        use Wait::*;
        self.is_bad_input()
            || matches!(self, Unsupported | NoEnvironment | Overdue | RepairStopped | SwapFailed)
            || matches!(self, NoVersion { .. } | VersionFailed { .. } | WaveStopped { .. })
            || matches!(self, NoLiveSide { .. } | IdleUnhealthy { .. } | Failing { .. })
            || matches!(self, PlatformRefused { .. } | PlatformFailed { .. } | HoldRefused { .. })
            || matches!(self, RestartFailed | UpkeepStopped { .. } | SwapWouldLose { .. })
            || matches!(self, RunsRejected { .. } | RunsRecalled { .. } | RunsDisowned { .. })
            || matches!(self, CheckFailed { .. } | SourceUnusable { .. } | CopyFailed { .. })
            || matches!(self, NoLaunchWithPrefix { .. } | NewSideLacks { .. })
            || matches!(self, NoProof { .. } | NeverReady | UnknownAlarm { .. } | AlarmsDenied)
            || self.is_about_branches()
    }

    /// Whether a pair takes no release until a person has settled which branch its sides are on.
    pub fn is_about_branches(&self) -> bool {
        use Wait::*;
        matches!(self, MoveRefused { .. } | MoveStopped { .. } | MoveFailed { .. })
            || matches!(self, NoMoveInPlace { .. } | SidesApart { .. })
    }

    /// Whether beanpole itself refuses the platform version or the branch that the manifest names, or cannot check it.
    pub fn refuses_platform(&self) -> bool {
        use Wait::*;
        matches!(self, PlatformRefused { .. } | MoveRefused { .. } | MoveUnchecked { .. })
    }

    /// The version that it goes back to, if it tells of leaving one that was rejected or recalled.
    pub fn going_back_to(&self) -> Option<&Label> {
        match self {
            Self::LeavingRejected { to, .. } | Self::LeavingRecalled { to, .. } => Some(to),
            _ => None,
        }
    }

    /// Whether it keeps a change back because that, or an earlier one, did harm elsewhere.
    pub fn is_stop(&self) -> bool {
        matches!(self, Self::WaveStopped { .. } | Self::NoProof { .. })
    }

    /// Whether an operator keeps what the files ask for back, until someone ends that.
    pub fn is_an_operators_stop(&self) -> bool {
        matches!(
            self,
            Self::Held { .. } | Self::SettingsHeld | Self::Suspended | Self::SettingsWithdrawn
        )
    }

    /// Whether it is for Beanstalk to stop answering "Must be Ready".
    pub fn is_rebuff(&self) -> bool {
        matches!(self, Self::NotReady { .. } | Self::NeverReady)
    }

    /// Whether the files or the settings in them are at fault.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::BrokenFile { .. } | Self::SettingsFailed { .. })
    }

    /// Whether `beanpole reload` is refused at it. A reload can be approved, so it waits for that.
    pub fn bars_reload(&self) -> bool {
        use Wait::*;
        self.is_bad_input()
            || (self.is_team_gate() && !matches!(self, Unapproved { .. }))
            || matches!(self, Suspended | Busy | Overdue | InFlight { .. })
            || matches!(self, Terminated | NoEnvironment | Unsupported)
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const RETRY: &str = "`beanpole retry` tries again";
        match self {
            Self::Unmanaged => f.write_str("not in the manifest"),
            Self::Suspended => f.write_str("suspended"),
            Self::ObserveOnly => f.write_str("a change is planned, and beanpole only observes"),
            Self::Held { label } => write!(f, "held on {label} until `beanpole resume`"),
            Self::SettingsHeld => {
                f.write_str("held on its earlier settings until `beanpole resume`")
            }
            Self::HoldRefused { why } => {
                write!(f, "what is held is not sent, since {why}; {RETRY}")
            }
            Self::BrokenFile { error } => write!(f, "{error}"),
            Self::Failing { error } => write!(f, "the functions cannot work on it: {error}"),
            Self::Unsupported => f.write_str("environments of the Cluster tier are not supported"),
            Self::NoEnvironment => f.write_str(
                "the application has no such environment: check the name, or set `create`",
            ),
            Self::Terminated => write!(f, "terminated; with `create`, {RETRY}"),
            Self::Busy => f.write_str("busy with someone else's operation"),
            Self::InFlight { change } => write!(f, "under way: {change}"),
            Self::Overdue => {
                f.write_str("an update has run for longer than it should: look at it, or abort it")
            }
            Self::Watching { until } => write!(f, "watching its health until {until:.0}"),
            Self::Checking { check, url, until } => {
                let place = url.as_ref().map(|url| format!(" of {url}")).unwrap_or_default();
                write!(f, "the check {check}{place} waits for `beanpole answer` until {until:.0}")
            }
            Self::Unchecked => f.write_str("its checks are asked for once it is healthy"),
            Self::CheckFailed { why } => write!(f, "{why}; `beanpole retry` asks again"),
            Self::NotReady { until } => {
                write!(f, "Beanstalk says that it is not Ready; the next try is at {until:.0}")
            }
            Self::NeverReady => write!(
                f,
                "Beanstalk lists it as Ready, but keeps answering \"Must be Ready\": rebuild it, \
                 or ask AWS Support. {RETRY}"
            ),
            Self::Firing { source, name } => write!(f, "the alarm {name} of {source} is firing"),
            Self::UnknownAlarm { name } => {
                write!(f, "CloudWatch has no alarm named {name}: correct `health.alarms`")
            }
            Self::AlarmsDenied => f.write_str(
                "the role may not call cloudwatch:DescribeAlarms: deploy this release's stack",
            ),
            Self::AlarmsUnread => f.write_str("its alarms could not be read"),
            Self::Draining { until } => {
                write!(f, "DNS may still send users here, so it is left alone until {until:.0}")
            }
            Self::Unapproved { change: None } => f.write_str("changes wait for `beanpole approve`"),
            Self::Unapproved { change: Some(id) } => {
                write!(f, "the change {id} waits for `beanpole approve`")
            }
            Self::Frozen { until: None } => f.write_str("frozen until `beanpole resume`"),
            Self::Frozen { until: Some(until) } => write!(f, "frozen until {until:.0}"),
            Self::Window { until: None } => {
                f.write_str("its window is closed, with no opening in sight: check `windows`")
            }
            Self::Window { until: Some(until) } => write!(f, "its window opens at {until:.0}"),
            Self::Lagging { source, label } => write!(f, "{source} has yet to prove {label} too"),
            Self::NoUpload { pattern } => write!(f, "no upload matches {pattern}"),
            Self::NewerUpload { key } => {
                write!(f, "{} is newer, and is yet to be registered", printable(key))
            }
            Self::Inherited => f.write_str(
                "the uploads came with a copy of a bucket, so none is known to be newer than what \
                 runs here: upload again in five minutes, or `beanpole deploy` one",
            ),
            Self::NoVersion { label } => {
                write!(f, "there is no usable version {label}: upload it, or `beanpole restore` it")
            }
            Self::VersionNotReady { label } => write!(f, "version {label} is not ready yet"),
            Self::VersionFailed { label } => write!(f, "{label} failed here; {RETRY}"),
            Self::VersionWithdrawn { label } => {
                write!(f, "{label} was rolled back by hand; `beanpole retry` lets it go out again")
            }
            Self::VersionRejected { label } => {
                write!(f, "{label} was rejected; a newer version is needed")
            }
            Self::LeavingRejected { label, to } => {
                write!(f, "{label} was rejected, so it goes back to {to}")
            }
            Self::RunsRejected { label, why } => {
                write!(f, "it runs {label}, which was rejected, and stays since {why}")
            }
            Self::VersionDrift { label } => write!(f, "deployed from outside, in place of {label}"),
            Self::LeavingRecalled { label, to } => {
                write!(f, "its group could not finish {label}, so it goes back to {to}")
            }
            Self::RunsRecalled { label, why } => {
                write!(f, "it runs {label}, which its group has given up, and stays since {why}")
            }
            Self::GroupTurn { member, label } => {
                write!(f, "{label} must first run well on {member}, of the same group")
            }
            Self::GroupWaits { member, label, cause: Some(cause) } => {
                write!(f, "its group starts {label} once {member} can take it: {cause}")
            }
            Self::GroupWaits { member, label, cause: None } => {
                write!(f, "its group starts {label} once {member} has chosen it too")
            }
            Self::GroupBusy { label } => write!(f, "its group has yet to finish {label}"),
            Self::GroupStopped { group, member, label } => write!(
                f,
                "{label} failed on {member}, or was rolled back there; `beanpole retry {group}` \
                 lets it go out again"
            ),
            Self::GroupGoingBack { member } => write!(f, "{member}, of its group, goes back first"),
            Self::SourceUnread { source } => write!(f, "the offer of {source} is yet to be read"),
            Self::SourceUnusable { source, why } => {
                write!(f, "nothing is promoted from {source}, since {why}")
            }
            Self::Vouching { source, label, until } => {
                write!(f, "{label} is soaking until {source} vouches for it up to {until:.0}")
            }
            Self::Copying { source, label } => write!(f, "{label} is being copied from {source}"),
            Self::CopyFailed { source, label, why, again: Some(_) } => {
                write!(f, "{label} cannot be copied from {source} yet: {why}")
            }
            Self::CopyFailed { source, label, why, again: None } => {
                write!(f, "the copy of {label} from {source} was refused: {why}; {RETRY}")
            }
            Self::RunsDisowned { source, label, why } => {
                write!(f, "it runs {label}, which {source} has withdrawn: {why}")
            }
            Self::BehindSettings { label } => write!(f, "{label} waits behind the settings"),
            Self::Unproven { source } => write!(f, "{source} has not proven its version"),
            Self::Soaking { source, until } => write!(f, "soaking on {source} until {until:.0}"),
            Self::Approval { label } => write!(f, "{label} waits for `beanpole approve`"),
            Self::Backwards { label } => {
                write!(f, "{label} is older than what runs here; `beanpole deploy` can go back")
            }
            Self::After { earlier } => write!(f, "the change must first succeed on {earlier}"),
            Self::Turn => f.write_str("the change waits its turn (`max_parallel`)"),
            Self::WaveStopped { by } => write!(
                f,
                "the template change failed on {by}, or was rolled back there; correct it, or \
                 `beanpole retry {by}`"
            ),
            Self::FilesChanging { until } => {
                write!(f, "a removal waits until {until:.0}, in case more files are on their way")
            }
            Self::HeldSettingsDue => f.write_str("it is yet to take the settings that are held"),
            Self::NoProof { on } => write!(
                f,
                "the template must first run well on {on}, where its last change did not; \
                 `beanpole retry {on}` lets it go on"
            ),
            Self::SettingsFailed { error } => write!(f, "{error} After a fix elsewhere, {RETRY}"),
            Self::SettingsWithdrawn => f.write_str(
                "its settings were rolled back by hand; `beanpole retry` lets them go out again",
            ),
            Self::RepairStopped => write!(f, "repairs keep being undone; {RETRY}"),
            Self::NoRecommendation => {
                f.write_str("no recommended version of its platform is known")
            }
            Self::PlatformRefused { why } => write!(f, "its platform is not updated, since {why}"),
            Self::PlatformFailed { version } => {
                write!(f, "platform {version} failed here; {RETRY}")
            }
            Self::PlatformWithdrawn { version } => write!(
                f,
                "platform {version} was rolled back by hand; `beanpole retry` lets it go out again"
            ),
            Self::Unwell => f.write_str("its platform is not updated until it is healthy"),
            Self::Rotating { until } => {
                write!(f, "a secret was rotated; it waits for any more until {until:.0}")
            }
            Self::RestartFailed => write!(f, "a restart failed here; {RETRY}"),
            Self::UpkeepStopped { change, by } => {
                write!(f, "{change} did not succeed on {by}; `beanpole retry {by}` lets it go on")
            }
            Self::MoveUnchecked { branch, error } => {
                write!(f, "the move to {branch} is yet to be checked, since {error}")
            }
            Self::MoveRefused { branch, why } => {
                write!(f, "the move to {branch} is refused; {why}")
            }
            Self::MoveStopped { branch, why, until, old } => write!(
                f,
                "the move to {branch} has stopped, since {why}; no release goes out until \
                 {until}, or `branch: {old}` calls it off"
            ),
            Self::MoveFailed { side, branch, old } => {
                write!(
                    f,
                    "the move of {side} to {branch} failed; {}",
                    after_a_failed_move(old.as_deref())
                )
            }
            Self::NoMoveInPlace { side, branch } => {
                write!(f, "Beanstalk does not move {side} to {branch} in place; {RELAUNCH}")
            }
            Self::NoVersionForMove { source, branch } => {
                write!(f, "the move waits for a version that {source} has run well on {branch}")
            }
            Self::BehindMove { label: Some(label) } => {
                write!(f, "{label} waits to go with the move")
            }
            Self::BehindMove { label: None } => {
                f.write_str("its settings wait to go with the move")
            }
            Self::SidesApart { side, branch, live } => write!(
                f,
                "a swap to {side} would move users to {branch}; add `branch: {live}` to bring {side} \
                 to their branch, or `branch: {branch}` to move them"
            ),
            Self::NoLaunchWithPrefix { prefix, why } => {
                write!(f, "no side is launched with the CNAME prefix {prefix}, since {why}")
            }
            Self::NoLiveSide { prefix } => {
                write!(f, "neither side holds the CNAME prefix {prefix}")
            }
            Self::Idle => f.write_str("the idle side"),
            Self::IdleNotReady { side } => write!(f, "the swap waits for {side}"),
            Self::IdleUnhealthy { side } => {
                write!(f, "there is no swap until {side} is healthy and runs one version")
            }
            Self::SwapFailed => write!(f, "the swap failed; {RETRY}"),
            Self::NewSideLacks { side, options } => write!(
                f,
                "{side} was launched without the live side's values of {}: put them in the files or \
                 on {side}, or give one up with `null` in `settings`",
                options::named(options)
            ),
            Self::SwapWouldLose { options } => write!(
                f,
                "a swap would lose the live side's values of {}: put them in the files, or give \
                 them up with `beanpole reload`, once no hold stands",
                options::named(options)
            ),
        }
    }
}

/// Each wait once.
pub fn distinct(waits: Vec<Wait>) -> Vec<Wait> {
    let firsts = waits.iter().enumerate().filter(|(at, wait)| !waits[..*at].contains(wait));
    firsts.map(|(_, wait)| wait.clone()).collect()
}

/// The waits as the ledger keeps them, and when the first is due.
pub fn summary(waits: &[Wait]) -> (Option<Waiting>, Option<Timestamp>) {
    let due = waits.iter().filter_map(Wait::due).min();
    let text = waits.iter().map(Wait::to_string).collect::<Vec<_>>().join("; ");
    let blocked = due.is_none() && waits.iter().any(Wait::is_blocking);
    let gated = waits.iter().filter_map(Wait::opens).max();
    ((!text.is_empty()).then_some(Waiting { text, blocked, gated }), due)
}
