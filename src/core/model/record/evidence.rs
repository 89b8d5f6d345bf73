//! Evidence: what is known of one part of a release, from the environment that ran it.
//!
//! No edit of the manifest erases it. A failure ends when the part runs well there, or when an
//! operator asks for it again. The ledger indexes it for the whole application, as marks.

use serde::{Deserialize, Serialize};

use crate::model::{Digest, Label, PlatformArn};

/// The most evidence that an environment keeps about versions, and about each other kind of part.
const MAX_VERSIONS: usize = 100;
const MAX_OTHERS: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub part: Part,
    pub finding: Finding,
}

/// What evidence is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Part {
    Version(Label),
    /// One content of a template, or one change to an entry's list of templates.
    Content(Digest),
    /// The template of this name, whatever its content.
    Template(String),
    Platform(PlatformArn),
}

impl Part {
    /// Whether it is a version of this platform branch.
    pub fn is_of_branch(&self, branch: &str) -> bool {
        matches!(self, Self::Platform(arn) if arn.branch() == branch)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Finding {
    /// It ran well here before it had anywhere else.
    RanWell,
    Failed,
    /// An operator rolled it back.
    Withdrawn,
    /// A template's last change here failed, or proved nothing.
    InDoubt,
    /// An operator has asked for it again, and it is yet to be sent.
    Retried,
}

impl Evidence {
    /// Its entry in the application's index, if other environments must know of it.
    pub fn mark(&self) -> Option<Digest> {
        match (&self.part, self.finding) {
            (Part::Version(_), _) => None,
            (Part::Content(content), Finding::RanWell) => Some(content.proof()),
            (Part::Content(content), _) => Some(content.clone()),
            (Part::Template(name), _) => Some(Digest::suspect(name)),
            (Part::Platform(arn), _) => Some(Digest::upkeep_stop(arn.as_str())),
        }
    }
}

/// One environment's evidence, oldest first, with one finding for each part.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Findings(Vec<Evidence>);

impl Findings {
    pub fn iter(&self) -> impl Iterator<Item = &Evidence> {
        self.0.iter()
    }

    pub fn of(&self, part: &Part) -> Option<Finding> {
        self.iter().find(|evidence| evidence.part == *part).map(|evidence| evidence.finding)
    }

    pub fn of_version(&self, label: &Label) -> Option<Finding> {
        self.of(&Part::Version(label.clone()))
    }

    /// Whether a part has failed or been withdrawn, and so is not sent here again.
    pub fn bars(&self, part: &Part) -> bool {
        matches!(self.of(part), Some(Finding::Failed | Finding::Withdrawn))
    }

    pub fn bars_version(&self, label: &Label) -> bool {
        self.bars(&Part::Version(label.clone()))
    }

    pub fn bars_platform(&self, arn: &PlatformArn) -> bool {
        self.bars(&Part::Platform(arn.clone()))
    }

    pub fn has_failed_version(&self) -> bool {
        self.iter().any(|it| matches!(it.part, Part::Version(_)) && it.finding == Finding::Failed)
    }

    /// The names of the templates that are in doubt.
    pub fn doubts(&self) -> impl Iterator<Item = &String> {
        self.iter().filter_map(|evidence| match &evidence.part {
            Part::Template(name) => Some(name),
            _ => None,
        })
    }

    /// Whether it keeps some change from other environments.
    pub fn stops_others(&self) -> bool {
        self.iter().any(|it| it.mark().is_some() && it.finding != Finding::RanWell)
    }

    pub fn marks(&self) -> impl Iterator<Item = Digest> {
        self.iter().filter_map(Evidence::mark)
    }

    /// Records a finding in place of any earlier one about the same part.
    pub fn note(&mut self, part: Part, finding: Finding) {
        if self.of(&part) == Some(finding) {
            return;
        }
        self.forget(&part);
        let kind = std::mem::discriminant(&part);
        let most = if matches!(part, Part::Version(_)) { MAX_VERSIONS } else { MAX_OTHERS };
        let is_alike = |other: &Evidence| std::mem::discriminant(&other.part) == kind;
        if self.iter().filter(|other| is_alike(other)).count() >= most
            && let Some(oldest) = self.0.iter().position(is_alike)
        {
            self.0.remove(oldest);
        }
        self.0.push(Evidence { part, finding });
    }

    pub fn forget(&mut self, part: &Part) {
        self.retain(|evidence| evidence.part != *part);
    }

    /// Forgets what stands against a content, and keeps any proof of it.
    pub fn lift_stop(&mut self, content: &Digest) {
        let part = Part::Content(content.clone());
        self.retain(|evidence| evidence.part != part || evidence.finding == Finding::RanWell);
    }

    pub fn retain(&mut self, keep: impl FnMut(&Evidence) -> bool) {
        self.0.retain(keep);
    }
}
