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

    pub fn shares_branch(&self, other: &Self) -> bool {
        self.branch() == other.branch()
    }

    /// Whether it is an earlier version of the other's branch. Versions of two branches have no order.
    pub fn precedes(&self, other: &Self) -> bool {
        self.shares_branch(other) && self.rank() < other.rank()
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

impl BranchState {
    /// `deprecated` or `retired`, if it is.
    pub fn decline(self) -> Option<&'static str> {
        match self {
            Self::Deprecated => Some("deprecated"),
            Self::Retired => Some("retired"),
            Self::Beta | Self::Supported => None,
        }
    }
}

/// What Beanstalk says of one branch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Branch {
    pub state: Option<BranchState>,
    pub recommended: Option<String>,
    pub versions: Vec<String>,
    /// The recommended version, or else the latest that is listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub newest: Option<PlatformArn>,
    /// The supported branch to name in its place: its successor if it is on its way out, and the one
    /// that was probably meant if Beanstalk does not have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instead: Option<String>,
}

/// How current one environment's platform is. This is released JSON output.
#[derive(Clone, Debug, Serialize)]
pub struct Currency {
    pub branch: String,
    pub version: String,
    /// The recommended version, if that is newer.
    pub newer: Option<String>,
    pub branch_state: Option<BranchState>,
    /// The branch to move to, if this one is on its way out.
    pub successor: Option<String>,
}

impl Currency {
    pub fn of(arn: &PlatformArn, branch: &Branch) -> Self {
        let newer = branch.recommended.clone().filter(|it| arn.at(it).rank() > arn.rank());
        Self {
            branch: arn.branch().into(),
            version: arn.version().into(),
            newer,
            branch_state: branch.state,
            successor: branch.instead.clone(),
        }
    }

    /// `deprecated` or `retired`, if its branch is.
    pub fn decline(&self) -> Option<&'static str> {
        self.branch_state?.decline()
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
    pub fn advice(&self, is_pair: bool) -> Option<String> {
        if self.decline().is_none() {
            return self.newer.as_ref().map(|_| "`platform: recommended` keeps it current".into());
        }
        let line = format!("`branch: {}`", printable(self.successor.as_deref().unwrap_or("NAME")));
        let mut advice = if is_pair {
            format!("To move it, give its entry the line {line}")
        } else {
            format!("To move it, {MAKE_A_PAIR}. Then add the line {line}")
        };
        if self.successor.is_none() {
            advice += ". `aws elasticbeanstalk list-platform-branches` has the names";
        }
        Some(advice)
    }
}

/// The way for a lone environment to become one side of a pair.
pub const MAKE_A_PAIR: &str = "make it a pair: give its entry a new name, `pair: [ITS_NAME, \
    ANOTHER]`, `cname_prefix` with all of its CNAME before the region, and `create: true`";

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
