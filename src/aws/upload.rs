//! Uploading a bundle, in parts if it is large.

use std::io::Read;

use aws_sdk_s3::types::{ChecksumAlgorithm, CompletedMultipartUpload, CompletedPart};
use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    bucket::Bucket,
    error::{Cause, Error, Result},
};
use crate::model::shorten;

const CALL: &str = "s3:PutObject";
const PART: u64 = 8 << 20;

/// Uploads to our bucket, and returns the new version's id.
pub async fn upload(
    bucket: &Bucket,
    key: &str,
    mut bytes: impl Read,
    size: u64,
    description: Option<&str>,
) -> Result<String> {
    let metadata =
        description.map(|text| [("description".to_owned(), header(&shorten(text, 200)))].into());
    let (s3, name) = (bucket.patient(), &*bucket.name);
    let version = if size <= PART {
        let request = s3.put_object().bucket(name).key(key).set_metadata(metadata);
        request.body(part(&mut bytes)?.into()).send().await.map_err(Error::of(CALL))?.version_id
    } else {
        // The bucket's lifecycle rule removes the parts of an upload that is abandoned.
        let request = s3.create_multipart_upload().bucket(name).key(key).set_metadata(metadata);
        let output = request.checksum_algorithm(ChecksumAlgorithm::Crc32).send().await;
        let id = output.map_err(Error::of(CALL))?.upload_id.unwrap_or_default();
        let mut parts = CompletedMultipartUpload::builder();
        for number in (1..).take(size.div_ceil(PART) as usize) {
            let request = s3.upload_part().bucket(name).key(key).upload_id(&id).part_number(number);
            let request = request.checksum_algorithm(ChecksumAlgorithm::Crc32);
            let output =
                request.body(part(&mut bytes)?.into()).send().await.map_err(Error::of(CALL))?;
            let part = CompletedPart::builder().part_number(number).set_e_tag(output.e_tag);
            parts = parts.parts(part.set_checksum_crc32(output.checksum_crc32).build());
        }
        let request = s3.complete_multipart_upload().bucket(name).key(key).upload_id(id);
        request.multipart_upload(parts.build()).send().await.map_err(Error::of(CALL))?.version_id
    };
    let unversioned = "it is uploaded, but the bucket's versioning is off: turn it on";
    version.ok_or_else(|| Error::new(CALL, Cause::Refused(0), unversioned))
}

fn part(bytes: &mut impl Read) -> Result<Vec<u8>> {
    let mut part = Vec::new();
    let read = bytes.take(PART).read_to_end(&mut part);
    read.map(|_| part)
        .map_err(|error| Error::new("reading the bundle", Cause::Refused(0), error.to_string()))
}

/// A metadata header. It carries only ASCII, so anything else goes as an RFC 2047 encoded word.
fn header(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_graphic() || c == ' ');
    if is_plain {
        text.trim().into()
    } else {
        format!("=?UTF-8?B?{}?=", BASE64_STANDARD.encode(text))
    }
}
