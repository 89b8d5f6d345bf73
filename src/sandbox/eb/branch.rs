//! Platform branches, as a test has arranged them.

/// A branch has versions, oldest first. The newest is the recommended one.
#[derive(Clone, Debug)]
pub struct Branch {
    pub versions: Vec<String>,
    /// These can no longer be moved to.
    pub withdrawn: Vec<String>,
    /// The state is `Beta`, `Supported`, `Deprecated` or `Retired`.
    pub state: &'static str,
}

impl Branch {
    pub fn with(version: &str) -> Self {
        Self { versions: vec![version.into()], withdrawn: Vec::new(), state: "Supported" }
    }

    /// Says whether a version is the recommended one. A retired branch is taken to have none.
    pub fn recommends(&self, version: &str) -> bool {
        self.state != "Retired" && self.versions.last().is_some_and(|last| last == version)
    }
}
