//! S3: our bucket, and the saved configurations in Beanstalk's.

use std::{collections::BTreeMap, sync::Arc};
use std::{env, ops::Range};

use aws_config::SdkConfig;
use aws_sdk_s3::types::{
    AnnotationDirective, ChecksumAlgorithm, ChecksumMode, EncodingType, MetadataDirective,
    TaggingDirective,
};
use aws_sdk_s3::{
    Client,
    config::Builder,
    operation::{
        copy_object::builders::CopyObjectFluentBuilder,
        get_object::builders::GetObjectFluentBuilder,
    },
};
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    config::{CALL_LIMIT, timeouts},
    convert::time,
    error::{Cause, Error, Result},
    metadata::Metadata,
};
use crate::model::{Location, ObjectVersion, OtherStack, form_decode};

pub(super) const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_');

/// Each key's versions, newest first.
pub type Objects = BTreeMap<String, Vec<ObjectVersion>>;

pub enum Fetched {
    Missing,
    Unchanged,
    Found(File),
}

pub struct File {
    /// Its content, cut off just past the largest size that a reader takes.
    pub bytes: Vec<u8>,
    pub etag: String,
    pub version: Option<String>,
    pub modified: Timestamp,
    pub metadata: Metadata,
}

/// Our bucket, and the client that also reads Beanstalk's.
#[derive(Clone)]
pub struct Bucket {
    pub name: Arc<str>,
    pub(super) s3: Client,
}

impl Bucket {
    pub const COPY: &str = "s3:PutObject";
    /// The calls by which an upload is read and copied.
    pub const MOVES_UPLOADS: [&str; 2] = ["s3:GetObjectVersion", Self::COPY];

    pub fn new(config: &SdkConfig, name: &str) -> Self {
        // A stand-in for S3 has no DNS name for each bucket.
        let local = config.endpoint_url().is_some() || env::var_os("AWS_ENDPOINT_URL_S3").is_some();
        let config = Builder::from(config).force_path_style(local);
        Self { name: name.into(), s3: Client::from_conf(config.build()) }
    }

    /// A client for the calls that move a whole bundle.
    pub(super) fn patient(&self) -> Client {
        let config = self.s3.config().to_builder().timeout_config(timeouts(CALL_LIMIT * 10));
        Client::from_conf(config.build())
    }

    /// A manifest or a template, unless it still has the same ETag.
    pub async fn file(&self, bucket: &str, key: &str, etag: Option<&str>) -> Result<Fetched> {
        self.fetch(bucket, self.s3.get_object().key(key).set_if_none_match(etag.map(Into::into)))
            .await
    }

    /// An earlier content of a file in our bucket.
    pub async fn former(&self, file: &ObjectVersion) -> Result<Fetched> {
        self.fetch(&self.name, self.s3.get_object().key(&file.key).set_version_id(pin(&file.id).0))
            .await
    }

    /// Whether an object is there. One that may not be looked at is taken to be.
    pub async fn may_have(&self, at: &Location) -> bool {
        let head = Box::pin(self.s3.head_object().bucket(&at.bucket).key(&at.key).send()).await;
        !matches!(
            head.map_err(Error::of("s3:GetObject")),
            Err(Error { cause: Cause::Refused(404), .. })
        )
    }

    pub(super) async fn fetch(
        &self,
        bucket: &str,
        request: GetObjectFluentBuilder,
    ) -> Result<Fetched> {
        const CALL: &str = "s3:GetObject";
        let mut output = match Box::pin(request.bucket(bucket).send()).await {
            Ok(output) => output,
            Err(error) => {
                return match Error::from_sdk(CALL, error) {
                    Error { cause: Cause::Refused(304), .. } => Ok(Fetched::Unchanged),
                    error if error.code == "NoSuchKey" => Ok(Fetched::Missing),
                    error if error.code == "NoSuchBucket" && bucket != &*self.name => {
                        Ok(Fetched::Missing)
                    }
                    error => Err(error),
                };
            }
        };
        let mut bytes = Vec::new();
        while bytes.len() <= crate::model::config::MAX_FILE_BYTES + super::UNFINISHED.len()
            && let Some(chunk) = output.body.next().await
        {
            bytes.extend(chunk.map_err(|cut| Error::new(CALL, Cause::Unknown, cut.to_string()))?);
        }
        let metadata = Metadata::read(output.metadata());
        if metadata.is_unfinished && bytes.ends_with(super::UNFINISHED) {
            bytes.truncate(bytes.len() - super::UNFINISHED.len());
        }
        Ok(Fetched::Found(File {
            bytes,
            metadata,
            modified: time(output.last_modified()),
            etag: output.e_tag.unwrap_or_default(),
            version: output.version_id.filter(|id| id != "null"),
        }))
    }

    /// The ETag of each object under a prefix.
    pub async fn etags(&self, bucket: &str, prefix: &str) -> Result<BTreeMap<String, String>> {
        let request = self.s3.list_objects_v2().bucket(bucket).prefix(prefix);
        let (mut all, mut pages) = (BTreeMap::new(), request.into_paginator().send());
        while let Some(page) = pages.next().await {
            let page = match page.map_err(Error::of("s3:ListBucket")) {
                Err(error) if error.code == "NoSuchBucket" => break,
                page => page?,
            };
            all.extend(page.contents.into_iter().flatten().filter_map(|o| o.key.zip(o.e_tag)));
        }
        Ok(all)
    }

    /// Every version of every object under a prefix of our bucket.
    pub async fn objects(&self, prefix: &str) -> Result<Objects> {
        let (mut all, mut markers) = (Objects::new(), Vec::new());
        let request = self.s3.list_object_versions().bucket(&*self.name).prefix(prefix);
        let mut next = Some(request.clone());
        while let Some(this) = next {
            let page = Box::pin(this.encoding_type(EncodingType::Url).send()).await;
            let page = page.map_err(Error::of("s3:ListBucketVersions"))?;
            let decode = |key: Option<&str>| match page.encoding_type() {
                Some(_) => form_decode(key.unwrap_or_default()),
                None => key.unwrap_or_default().to_owned(),
            };
            for version in page.versions() {
                let (key, time) = (decode(version.key()), time(version.last_modified()));
                // Without versioning every upload has one id, so its ETag and time stand in.
                let id = match version.version_id() {
                    None | Some("null") => {
                        format!("null {} {time}", version.e_tag().unwrap_or_default())
                    }
                    Some(id) => id.into(),
                };
                let size = version.size().and_then(|size| size.try_into().ok()).unwrap_or(0);
                let version = ObjectVersion { key: key.clone(), id, time, size, deleted: false };
                all.entry(key).or_default().push(version);
            }
            for marker in page.delete_markers() {
                let latest = marker.is_latest() == Some(true);
                let at = if latest { Timestamp::MAX } else { time(marker.last_modified()) };
                markers.push((decode(marker.key()), at));
            }
            next = (page.is_truncated() == Some(true)).then(|| {
                let request = request.clone().key_marker(decode(page.next_key_marker()));
                request.set_version_id_marker(page.next_version_id_marker.clone())
            });
        }
        for (key, at) in markers {
            all.get_mut(&key).into_iter().flatten().for_each(|v| v.deleted |= v.time < at);
        }
        Ok(all)
    }

    /// Part of an upload, and its metadata. `None` if the upload is gone.
    pub async fn read(
        &self,
        upload: &ObjectVersion,
        range: Range<u64>,
    ) -> Result<Option<(Vec<u8>, Metadata)>> {
        const CALL: &str = "s3:GetObjectVersion";
        let (version, etag) = pin(&upload.id);
        let request = (self.s3.get_object().bucket(&*self.name).key(&upload.key))
            .set_version_id(version)
            .set_if_match(etag)
            .range(format!("bytes={}-{}", range.start, range.end - 1));
        let output = match request.send().await.map_err(Error::of(CALL)) {
            Err(Error { cause: Cause::Refused(404 | 412), .. }) => return Ok(None),
            output => output?,
        };
        let metadata = Metadata::read(output.metadata());
        match output.body.collect().await.map(|body| body.to_vec()) {
            Ok(bytes) if bytes.len() as u64 == range.end - range.start => {
                Ok(Some((bytes, metadata)))
            }
            _ => Err(Error::new(CALL, Cause::Unknown, "the body was cut short")),
        }
    }

    /// Copies an upload inside S3, once, and returns the SHA-256 that S3 computed. `None` if the
    /// upload is gone.
    pub async fn copy(&self, upload: &ObjectVersion, to: &str) -> Result<Option<String>> {
        let (version, etag) = pin(&upload.id);
        let mut source = format!("{}/{}", self.name, utf8_percent_encode(&upload.key, ESCAPED));
        if let Some(version) = version {
            source += &format!("?versionId={}", utf8_percent_encode(&version, ESCAPED));
        }
        let request =
            self.patient().copy_object().copy_source(source).set_copy_source_if_match(etag);
        self.copy_once(request, to).await
    }

    /// As `copy`, for a bundle in another stack's bucket. Someone else can take a deleted bucket's name,
    /// so its owner is checked.
    pub async fn import(&self, from: &OtherStack, key: &str, to: &str) -> Result<Option<String>> {
        let source = format!("{}/{}", from.bucket, utf8_percent_encode(key, ESCAPED));
        let request = self.patient().copy_object().copy_source(source);
        self.copy_once(request.expected_source_bucket_owner(&from.account), to).await
    }

    async fn copy_once(
        &self,
        request: CopyObjectFluentBuilder,
        to: &str,
    ) -> Result<Option<String>> {
        const CALL: &str = Bucket::COPY;
        let request = (request.bucket(&*self.name).key(to))
            .if_none_match("*")
            .metadata_directive(MetadataDirective::Replace)
            .tagging_directive(TaggingDirective::Replace)
            .annotation_directive(AnnotationDirective::Exclude)
            .checksum_algorithm(ChecksumAlgorithm::Sha256);
        let mut checksum = match request.send().await.map_err(Error::of(CALL)) {
            Ok(output) => output.copy_object_result.and_then(|result| result.checksum_sha256),
            Err(Error { cause: Cause::Refused(404 | 412), .. }) => None,
            Err(error) => return Err(error),
        };
        if checksum.is_none() {
            let head = self.s3.head_object().bucket(&*self.name).key(to);
            let head = head.checksum_mode(ChecksumMode::Enabled).send().await;
            checksum = match head.map_err(Error::of("s3:GetObject")) {
                Err(Error { cause: Cause::Refused(404), .. }) => return Ok(None),
                head => head?.checksum_sha256,
            };
        }
        let digest = checksum.and_then(|checksum| BASE64_STANDARD.decode(checksum).ok());
        let missing = || Error::new(CALL, Cause::Unknown, "S3 gave no SHA-256 for the copy");
        Ok(Some(hex::encode(digest.ok_or_else(missing)?)))
    }

    /// Deletes one version of an object for good.
    pub async fn delete(&self, object: &ObjectVersion) -> Result<()> {
        let (version, etag) = pin(&object.id);
        let request = self.s3.delete_object().bucket(&*self.name).key(&object.key);
        let output =
            request.version_id(version.unwrap_or("null".into())).set_if_match(etag).send().await;
        output.map(drop).map_err(Error::of("s3:DeleteObjectVersion"))
    }
}

/// The version id that fixes an upload's bytes, or else the ETag.
fn pin(id: &str) -> (Option<String>, Option<String>) {
    match id.strip_prefix("null ") {
        Some(rest) => (None, rest.split(' ').next().map(Into::into)),
        None => (Some(id.into()), None),
    }
}
