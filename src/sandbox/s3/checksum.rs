//! S3's additional checksums.

use s3s::checksum::ChecksumHasher;
use s3s::crypto::Checksum as _;
use s3s::dto::Checksum;
use s3s::{S3Result, s3_error};

/// Copies the named fields from one of `s3s`'s types to another, since they share no trait.
macro_rules! with_fields {
    ($from:expr, $to:expr; $($field:ident),+) => {{
        let mut to = $to;
        $(to.$field.clone_from(&$from.$field);)+
        to
    }};
}

macro_rules! with_checksums {
    ($from:expr, $to:expr) => {
        with_fields!($from, $to;
            checksum_crc32, checksum_crc32c, checksum_crc64nvme, checksum_sha1, checksum_sha256)
    };
}
pub(super) use {with_checksums, with_fields};

pub fn algorithm(checksum: &Checksum) -> Option<&'static str> {
    let fields = [
        ("CRC32", &checksum.checksum_crc32),
        ("CRC32C", &checksum.checksum_crc32c),
        ("CRC64NVME", &checksum.checksum_crc64nvme),
        ("SHA1", &checksum.checksum_sha1),
        ("SHA256", &checksum.checksum_sha256),
    ];
    fields.into_iter().find_map(|(name, value)| value.as_ref().map(|_| name))
}

pub fn compute(algorithm: Option<&str>, body: &[u8]) -> Checksum {
    let mut hasher = ChecksumHasher::default();
    match algorithm {
        Some("CRC32") => hasher.crc32 = Some(s3s::crypto::Crc32::new()),
        Some("CRC32C") => hasher.crc32c = Some(s3s::crypto::Crc32c::new()),
        Some("SHA1") => hasher.sha1 = Some(s3s::crypto::Sha1::new()),
        Some("SHA256") => hasher.sha256 = Some(s3s::crypto::Sha256::new()),
        // What S3 adds when it is asked for none.
        _ => hasher.crc64nvme = Some(s3s::crypto::Crc64Nvme::new()),
    }
    hasher.update(body);
    hasher.finalize()
}

/// Returns the body's checksum, which must be the one claimed, if any is.
pub fn verify(claimed: &Checksum, body: &[u8]) -> S3Result<Checksum> {
    let actual = compute(algorithm(claimed), body);
    let Some(name) = algorithm(claimed) else { return Ok(actual) };
    let message = format!("The {name} you specified did not match the calculated checksum.");
    if actual == *claimed { Ok(actual) } else { Err(s3_error!(BadDigest, "{message}")) }
}
