//! Counts of what the histories reached. An invariant that is never put to the test proves nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use beanpole::sandbox::Fault;

use super::features::{self, Feature};

macro_rules! seen {
    ($($kind:ident)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Seen { $($kind,)* }

        const ALL: &[Seen] = &[$(Seen::$kind,)*];
    };
}

seen! {
    Call LogLine
    Registration LabelClash Deploy Promotion Rollback Launch SettingsUpdate WaveStep Swap SwapBack
    Deletion Purge Restore
    CleanupRace CleanupSpared DeletedInWindow
    OutsideDeploy OutsideSettings OutsideSwap OutsideDeletion Termination Illness Order BrokenFile
    Throttle ServerError TransactionConflict LostReply ServerErrorAfter CrashBefore CrashAfter Delay
    LostBeanstalkReply EventLost EventLate EventRepeated Overlap LedgerRace NextPage
    PassingRed GoodChange AlarmFired Rebuff Drained Denial FullQuota Approval Override Layers
    RejectedBundle Abort WideWave ReachedWithNoResync
    Revert CrashAfterSaving WayBackUnderBrokenManifest EditAfterHarm HarmMustStay
    BlightedNeighbour Rename
    OldSideAfterVerdict CopyToIdleSide ApplyArrivedWhole SwapTookTurn LeftByHand
    HeldSettings CameBackWhole LeftRejected Recovery
    ApprovedChange AfterFreeze InWindow WayBackPastGate JointPromotion ExcludedUpload
    PlatformUpdate DowntimeAllowed StagedPlatform PlatformRollback ManagedUpdate AskedRestart RotationRestart SwapAfterRestart
    CheckRequested CheckFailed CheckTimedOut StaleAnswer SwapAfterCheck ProofAfterCheck RollbackPastCheck
    GroupStart GroupTurn GroupDeploy GroupGoesBack GroupInReverse GroupTogether
    Offer Import PromotionFromStack WithdrawalTold LostSourceTold TamperedBundle CopyOutlivedSource
    Move MoveWithVersion StagedMove MoveRefused OldSideFollowed SwapToBranch SwapBackToBranch OutsideMove
    ConvergedOnImport ConvergedOnBranch
    ConvergedOnPlatform ConvergedOnSecret
    ConvergedOnDisturbedPair ConvergedOnVersion ConvergedOnSettings RecoveredFromBadVersion
}

/// What the fixed seeds must reach of checks, groups and other stacks.
pub const PATH: &[Seen] = &[
    Seen::CheckFailed,
    Seen::SwapAfterCheck,
    Seen::GroupTurn,
    Seen::GroupGoesBack,
    Seen::Offer,
    Seen::PromotionFromStack,
];

impl From<Fault> for Seen {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Throttle => Self::Throttle,
            Fault::ServerError => Self::ServerError,
            Fault::Denied | Fault::Error(..) => Self::Denial,
            Fault::TransactionConflict => Self::TransactionConflict,
            Fault::LostReply => Self::LostReply,
            Fault::ServerErrorAfter => Self::ServerErrorAfter,
            Fault::CrashBefore => Self::CrashBefore,
            Fault::CrashAfter => Self::CrashAfter,
            Fault::DelayBefore(_) | Fault::DelayAfter(_) => Self::Delay,
        }
    }
}

/// What one run reached, or several.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Coverage {
    /// For each kind: how often it happened, and in how many runs.
    seen: BTreeMap<Seen, (u64, u64)>,
    pub stays: Stays,
    /// The features of a single run.
    features: BTreeSet<Feature>,
    /// For each two features, the runs that used both.
    together: BTreeMap<[Feature; 2], u64>,
}

/// For each grace in seconds: the seconds from a bad version's arrival to the call that undid it.
type Stays = BTreeMap<u32, Vec<u64>>;

impl Coverage {
    pub fn add(&mut self, seen: Seen) {
        self.seen.entry(seen).or_insert((0, 1)).0 += 1;
    }

    pub fn add_feature(&mut self, feature: Feature) {
        if self.features.insert(feature) {
            for other in self.features.iter().filter(|other| **other != feature) {
                self.together.insert([feature.min(*other), feature.max(*other)], 1);
            }
        }
    }

    /// The features that no run used together.
    pub fn never_together(&self) -> Vec<[Feature; 2]> {
        features::couples().filter(|couple| !self.together.contains_key(couple)).collect()
    }

    pub fn merge(&mut self, other: &Self) {
        for (seen, (times, runs)) in &other.seen {
            let total = self.seen.entry(*seen).or_default();
            *total = (total.0 + times, total.1 + runs);
        }
        for (couple, runs) in &other.together {
            *self.together.entry(*couple).or_default() += runs;
        }
        for (grace, stays) in &other.stays {
            self.stays.entry(*grace).or_default().extend(stays);
        }
    }

    /// Those of some kinds that no run reached.
    pub fn lacking(&self, kinds: &[Seen]) -> Vec<Seen> {
        kinds.iter().copied().filter(|seen| !self.seen.contains_key(seen)).collect()
    }

    /// The kinds that fewer than this many runs reached.
    pub fn rarer_than(&self, runs: u64) -> Vec<Seen> {
        ALL.iter().copied().filter(|seen| self.seen.get(seen).is_none_or(|n| n.1 < runs)).collect()
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "seeds in which two features were used together:")?;
        for (row, second) in features::ALL.iter().enumerate() {
            write!(f, "{:>2} {:<18}", row + 1, format!("{second:?}"))?;
            for first in &features::ALL[..row] {
                write!(f, "{:>5}", self.together.get(&[*first, *second]).unwrap_or(&0))?;
            }
            writeln!(f, "{:>5}", format!("({})", row + 1))?;
        }
        writeln!(f, "{:<24} {:>9} {:>7}", "", "times", "seeds")?;
        for (grace, stays) in &self.stays {
            let mut stays = stays.clone();
            stays.sort_unstable();
            let [median, most] = [2, 20].map(|part| stays[stays.len() * (part - 1) / part]);
            let count = stays.len();
            writeln!(
                f,
                "grace {grace}s: {count} Red versions stayed {median}s (median), {most}s (95%)"
            )?;
        }
        ALL.iter().try_for_each(|seen| {
            let (times, runs) = self.seen.get(seen).copied().unwrap_or_default();
            writeln!(f, "{:<24} {times:>9} {runs:>7}", format!("{seen:?}"))
        })
    }
}
