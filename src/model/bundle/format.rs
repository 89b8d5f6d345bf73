//! What a file is, going by its first bytes, when it has no zip directory of its own.

use super::Report;

const ARCHIVES: [(usize, &[u8], &str); 7] = [
    (257, b"ustar", "tar"),
    (0, b"\x1f\x8b", "gzip"),
    (0, b"BZh", "bzip2"),
    (0, b"\xfd7zXZ", "xz"),
    (0, b"\x28\xb5\x2f\xfd", "zstd"),
    (0, b"7z\xbc\xaf", "7z"),
    (0, b"Rar!", "RAR"),
];

/// The report on a file that starts with `head`, or `None` if its format is unknown.
pub(super) fn recognise(head: &[u8]) -> Option<Report> {
    let has = |at: usize, magic| head.get(at..).is_some_and(|rest| rest.starts_with(magic));
    let docker = |line: &str| {
        let line = line.trim_start_matches(['\u{feff}', ' ']).to_ascii_lowercase();
        line.starts_with("from ")
            || line.starts_with("services:")
            || line.contains("\"awsebdockerrunversion\"")
    };
    Some(if head.starts_with(b"PK\x03\x04") {
        Report::refused(
            "The bundle is truncated or damaged: it starts as a zip archive, but its directory \
             is missing; let the archive finish writing, then upload it again.",
        )
    } else if let Some((.., name)) = ARCHIVES.iter().find(|(at, magic, _)| has(*at, *magic)) {
        Report::refused(format!(
            "The bundle is a {name} file, not a zip archive; pack it with \
             `zip -r ../app.zip .` or `git archive --format=zip`."
        ))
    } else if head.starts_with(b"version https://git-lfs") {
        Report::refused(
            "The bundle is a Git LFS pointer, not a zip archive; run `git lfs pull`, then \
             upload the real file.",
        )
    } else if String::from_utf8_lossy(head).lines().any(docker) {
        // The Docker platform takes a lone Dockerfile, Compose file or `Dockerrun.aws.json`.
        Report::warned(
            "The bundle looks like a lone Docker file, not a zip archive; only the Docker \
             platform can run that, so zip it for any other.",
        )
    } else {
        return None;
    })
}
