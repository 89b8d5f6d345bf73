//! What a file's name says that it is.

const DOCKERFILE: &str = "Dockerfile";
const DOCKERRUN: &str = "Dockerrun.aws.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Zip,
    War,
    Jar,
    /// A name with no extension, such as a commit's id or `v1.4.2`. It must be a zip archive.
    Bare,
    Dockerfile,
    Dockerrun,
    /// No bundle has such a name.
    Other,
}

impl Form {
    /// The form of the file with this name or path.
    pub fn of(path: &str) -> Self {
        let name = path.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
        let parts: Vec<_> = name.split('.').skip(1).collect();
        let is_archive = |part: &&str| matches!(*part, "zip" | "war" | "jar" | "tar" | "7z");
        match parts.last().copied() {
            Some("zip") => Self::Zip,
            Some("war") => Self::War,
            Some("jar") => Self::Jar,
            _ if path.ends_with(DOCKERFILE) => Self::Dockerfile,
            _ if path.ends_with(DOCKERRUN) => Self::Dockerrun,
            _ if parts.iter().any(is_archive) => Self::Other,
            Some(last) if last.len() >= 7 && last.chars().all(|c| c.is_ascii_hexdigit()) => {
                Self::Bare
            }
            Some(last) if !last.starts_with(|c: char| c.is_ascii_digit()) => Self::Other,
            _ => Self::Bare,
        }
    }

    pub fn is_named_archive(self) -> bool {
        matches!(self, Self::Zip | Self::War | Self::Jar)
    }

    pub fn is_docker(self) -> bool {
        matches!(self, Self::Dockerfile | Self::Dockerrun)
    }

    /// What follows the last dot, or the label, in the name of a copy.
    pub fn ending(self) -> &'static str {
        match self {
            Self::Zip | Self::Bare | Self::Other => "zip",
            Self::War => "war",
            Self::Jar => "jar",
            Self::Dockerfile => DOCKERFILE,
            Self::Dockerrun => DOCKERRUN,
        }
    }

    /// The part of the path that names the version.
    pub fn stem(self, path: &str) -> &str {
        let front = path.strip_suffix(self.ending()).unwrap_or(path);
        match (self, front.trim_end_matches(['/', '.', '-', '_'])) {
            (Self::Bare | Self::Other, _) => path,
            (Self::Dockerfile, "") => DOCKERFILE,
            (Self::Dockerrun, "") => "Dockerrun",
            (Self::Dockerfile | Self::Dockerrun, stem) => stem,
            _ => path.rsplit_once('.').map_or("", |(stem, _)| stem),
        }
    }
}
