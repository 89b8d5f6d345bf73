//! What is remembered of the uploads to one key.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    fault::Fault,
    stored::{Due, Record, push_newest},
    version::Stamp,
};
use crate::model::{App, BundleKey, Kind, Label, Notice, Reported, cleared, printable};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UploadRecord {
    /// The latest uploads that were dealt with, oldest first. Earlier ones are never looked at.
    pub handled: Vec<Handled>,
    /// What the next one waits for.
    pub waiting: Option<UploadWait>,
    /// The error that the next one keeps meeting.
    pub fault: Option<Fault>,
    #[serde(rename = "said")]
    pub reported: Reported,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Handled {
    pub version: String,
    pub stamp: Stamp,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Registered {
        label: Label,
        warnings: Vec<String>,
    },
    Rejected {
        reason: String,
    },
    /// The object was removed before it could be read.
    Vanished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UploadWait {
    Application,
    Quota,
    /// Beanstalk is processing the version, or deleting an earlier one of its label.
    Beanstalk,
    ObserveOnly,
    Fault,
}

/// The keys with an upload that register has not finished with, and what each waits for.
pub type Unhandled = Vec<(BundleKey, Option<UploadWait>)>;

impl UploadWait {
    pub fn explain(self, app: &App) -> String {
        match self {
            Self::Application => format!(
                "there is no application {app}: create it, or set `create: true` in its manifest"
            ),
            Self::Quota => "the region's quota of application versions is full".into(),
            Self::Beanstalk => "Beanstalk is still working on the version".into(),
            Self::Fault => "it cannot be read or registered".into(),
            Self::ObserveOnly => "beanpole is in observe-only mode".into(),
        }
    }
}

impl Record for UploadRecord {
    const KIND: &str = "UPLOAD";

    fn cleared_in(&self, later: &Self, path: &str) -> Vec<Notice> {
        let told = self.fault.as_ref().and_then(|fault| fault.told.as_ref());
        let fault = told.filter(|_| later.fault.is_none());
        let fault =
            fault.map(|why| cleared(Kind::UploadWaiting, &format!("{}: {why}", printable(path))));
        self.reported.cleared_in(&later.reported).chain(fault).collect()
    }

    fn due(&self, app: &str, path: &str) -> Option<Due> {
        let soon = self.waiting == Some(UploadWait::Beanstalk);
        soon.then(|| Due::Upload { key: format!("{app}/{path}") })
    }
}

/// One version of an object, as S3 lists it.
#[derive(Clone, Debug)]
pub struct ObjectVersion {
    pub key: String,
    pub id: String,
    pub time: Timestamp,
    pub size: u64,
    /// A delete marker hides it.
    pub deleted: bool,
}

impl UploadRecord {
    const KEPT: usize = 20;

    /// Why the next upload waits, if it does.
    pub fn why_waiting(&self, app: &App) -> Option<String> {
        let wait = self.waiting?.explain(app);
        let told = self.fault.iter().flat_map(|it| &it.told);
        Some(told.fold(wait, |wait, error| format!("{wait}: {error}")))
    }

    /// The next upload to deal with, given the key's versions, newest first.
    pub fn next<'a>(&self, versions: &'a [ObjectVersion]) -> Option<(&'a ObjectVersion, Stamp)> {
        let version = self.unhandled(versions).last()?;
        // A multipart upload carries the time when it began, which may be before its predecessor's.
        let (time, rank) = match self.handled.last() {
            Some(last) if last.stamp.time >= version.time => (last.stamp.time, last.stamp.rank + 1),
            _ => (version.time, 0),
        };
        Some((version, Stamp { time, rank, key: version.key.clone() }))
    }

    /// The uploads that are yet to be dealt with, newest first.
    pub fn unhandled<'a>(
        &self,
        versions: &'a [ObjectVersion],
    ) -> impl Iterator<Item = &'a ObjectVersion> {
        let is_handled = |id: &str| self.handled.iter().any(|handled| handled.version == id);
        let anchored = versions.iter().any(|version| is_handled(&version.id));
        let floor = self.handled.last().filter(|_| !anchored).map(|last| last.stamp.time);
        versions.iter().take_while(move |version| {
            !version.deleted
                && !is_handled(&version.id)
                && floor.is_none_or(|at| version.time >= at)
        })
    }

    pub fn finish(&mut self, handled: Handled) {
        push_newest(&mut self.handled, handled, Self::KEPT);
        self.waiting = None;
        self.fault = None;
        self.reported = Reported::default();
    }
}
