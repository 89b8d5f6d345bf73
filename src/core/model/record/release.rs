//! Releases: what an entry runs, whole, under a number of its own.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Author, Digest, Label, PlatformArn};

/// How many good releases are kept with their values, and how many of the latest of any kind.
pub const KEPT_RELEASES: usize = 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Release {
    pub number: u32,
    pub parts: Parts,
    pub verdict: ReleaseVerdict,
    /// When its first call was decided, or when it was first seen to run.
    pub time: Timestamp,
    pub author: Author,
}

/// What a release consists of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Parts {
    pub version: Option<Label>,
    /// The name of its values in the bucket. It is `None` if beanpole manages no settings there,
    /// or has never seen them all in place.
    pub settings: Option<Digest>,
    pub platform: Option<PlatformArn>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReleaseVerdict {
    /// It is on its way, or is being watched.
    Pending,
    Good,
    Failed,
    /// It runs, and has yet to be seen healthy.
    Unproven,
    /// Another followed before it was proven.
    Superseded,
    /// It was good, and an operator has since gone back from it.
    RolledBack,
}

impl Release {
    pub fn was_good(&self) -> bool {
        matches!(self.verdict, ReleaseVerdict::Good | ReleaseVerdict::RolledBack)
    }
}

/// An entry's latest releases.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Releases {
    /// Oldest first.
    all: Vec<Release>,
    /// The number of the one that was last seen to serve users, with nothing under way.
    serving: Option<u32>,
}

impl Releases {
    /// Whether users have had this version, and it ran well, on this platform branch.
    pub fn was_good_on(&self, label: &Label, branch: &str) -> bool {
        self.newest_first().filter(|release| release.was_good()).any(|Release { parts, .. }| {
            parts.version.as_ref() == Some(label)
                && parts.platform.as_ref().is_some_and(|arn| arn.branch() == branch)
        })
    }

    pub fn newest_first(&self) -> impl Iterator<Item = &Release> {
        self.all.iter().rev()
    }

    pub fn get(&self, number: u32) -> Option<&Release> {
        self.all.iter().find(|release| release.number == number)
    }

    /// The one with the highest number. An automatic rollback does not change that.
    pub fn newest(&self) -> Option<&Release> {
        self.all.last()
    }

    /// The one that users have.
    pub fn serving(&self) -> Option<&Release> {
        self.get(self.serving?)
    }

    /// The newest, while it has no verdict.
    pub fn pending(&self) -> Option<&Release> {
        self.newest().filter(|release| release.verdict == ReleaseVerdict::Pending)
    }

    /// The newest good release that has these parts.
    pub fn good_with(&self, parts: &Parts) -> Option<&Release> {
        self.newest_first().find(|it| it.verdict == ReleaseVerdict::Good && it.parts == *parts)
    }

    /// Those whose values are kept: the last good ones, and any that runs or is on its way.
    pub fn with_values(&self) -> impl Iterator<Item = &Release> {
        let good = self.newest_first().filter(|release| release.was_good()).take(KEPT_RELEASES);
        good.chain(self.serving()).chain(self.pending())
    }

    /// Adds a release, which supersedes any that is pending, and returns its number.
    pub fn open(&mut self, parts: Parts, time: Timestamp, author: Author) -> u32 {
        self.supersede();
        let number = self.newest().map_or(1, |newest| newest.number + 1);
        self.all.push(Release { number, parts, verdict: ReleaseVerdict::Pending, time, author });
        let kept = self.newest_first().take(KEPT_RELEASES).chain(self.with_values());
        let kept = Vec::from_iter(kept.map(|release| release.number));
        self.all.retain(|release| kept.contains(&release.number));
        number
    }

    /// Gives up the release that is pending, if one is.
    pub fn supersede(&mut self) {
        if let Some(number) = self.pending().map(|release| release.number) {
            self.judge(number, ReleaseVerdict::Superseded);
        }
    }

    pub fn judge(&mut self, number: u32, verdict: ReleaseVerdict) {
        if let Some(release) = self.all.iter_mut().find(|release| release.number == number) {
            release.verdict = verdict;
        }
    }

    /// Notes that a release serves, and the platform version that it was found to have.
    pub fn serve(&mut self, number: u32, parts: &Parts) {
        self.serving = Some(number);
        if let Some(release) = self.all.iter_mut().find(|release| release.number == number) {
            release.parts.platform.clone_from(&parts.platform);
        }
    }

    /// Names the settings of the release that serves, which were not known when it was first seen.
    pub fn learn_settings(&mut self, settings: &Digest) {
        let serving = self.all.iter_mut().find(|release| Some(release.number) == self.serving);
        if let Some(release) = serving {
            release.parts.settings.get_or_insert(settings.clone());
        }
    }
}
