//! Platform versions, and the branches that they belong to.

use serde::{Deserialize, Serialize};

use super::printable;

/// A platform version's ARN: `arn:aws:elasticbeanstalk:REGION::platform/BRANCH/VERSION`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PlatformArn(String);

impl PlatformArn {
    pub fn parse(arn: &str) -> Option<Self> {
        let (_, version) = arn.split_once(":platform/")?.1.rsplit_once('/')?;
        numbers(version).map(|_| Self(arn.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn branch(&self) -> &str {
        let stem = self.0.rsplit_once('/').map_or("", |(stem, _)| stem);
        stem.split_once(":platform/").map_or(stem, |(_, branch)| branch)
    }

    pub fn version(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// Another version of the same branch.
    pub fn at(&self, version: &str) -> Self {
        Self(format!("{}{version}", &self.0[..self.0.len() - self.version().len()]))
    }

    /// What orders the versions of one branch.
    pub fn rank(&self) -> [u32; 3] {
        numbers(self.version()).unwrap_or_default()
    }
}

/// The three numbers of a version such as `4.7.1`.
pub fn numbers(version: &str) -> Option<[u32; 3]> {
    let number = |text: &str| text.parse().ok().filter(|it: &u32| it.to_string() == text);
    version.split('.').map(number).collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// An entry's `platform`.
#[derive(Clone, Debug, PartialEq)]
pub enum PlatformRule {
    Recommended,
    Pinned(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BranchState {
    Beta,
    Supported,
    Deprecated,
    Retired,
}

/// What Beanstalk says of one branch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Branch {
    pub state: Option<BranchState>,
    pub recommended: Option<String>,
    pub versions: Vec<String>,
}

/// How current one environment's platform is. This is released JSON output.
#[derive(Clone, Debug, Serialize)]
pub struct Currency {
    pub branch: String,
    pub version: String,
    /// The recommended version, if that is newer.
    pub newer: Option<String>,
    pub branch_state: Option<BranchState>,
}

impl Currency {
    pub fn of(arn: &PlatformArn, branch: &Branch) -> Self {
        let newer = branch.recommended.clone().filter(|it| arn.at(it).rank() > arn.rank());
        Self {
            branch: arn.branch().into(),
            version: arn.version().into(),
            newer,
            branch_state: branch.state,
        }
    }

    /// `deprecated` or `retired`, if its branch is.
    pub fn decline(&self) -> Option<&'static str> {
        match self.branch_state? {
            BranchState::Deprecated => Some("deprecated"),
            BranchState::Retired => Some("retired"),
            BranchState::Beta | BranchState::Supported => None,
        }
    }

    /// A sentence on how an environment's platform falls behind, if it does.
    pub fn news(&self, name: &str) -> Option<String> {
        let branch = printable(&self.branch);
        let decline =
            self.decline().map(|state| format!("{name} is on {branch}, which is {state}"));
        let newer = self.newer.as_ref();
        decline
            .or(newer
                .map(|newer| format!("Platform {newer} is out; {name} is on {}", self.version)))
    }

    /// What to do, if it is outdated.
    pub fn advice(&self) -> Option<&'static str> {
        let newer = self.newer.as_ref().map(|_| "`platform: recommended` keeps it current");
        self.decline().map(|_| OTHER_BRANCH).or(newer)
    }
}

/// The way to another branch.
pub const OTHER_BRANCH: &str = "beanpole never changes a branch: launch an environment on the new one, \
    try it, and swap the two CNAMEs";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_ordered_by_their_numbers() {
        let arn = "arn:aws:elasticbeanstalk:eu-west-1::platform/Node.js 22 running on 64bit Amazon Linux 2023/6.9.0";
        let arn = PlatformArn::parse(arn).unwrap();
        assert_eq!(arn.branch(), "Node.js 22 running on 64bit Amazon Linux 2023");
        assert!(arn.at("6.10.0").rank() > arn.rank() && arn.at("6.10.0").branch() == arn.branch());
        for version in ["4.7", "4.7.1.2", "v4.7.1", "4.07.1", "4.+7.1", ""] {
            assert_eq!(numbers(version), None, "{version}");
        }
    }
}
