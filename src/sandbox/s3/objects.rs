//! Writing, copying and reading objects.

use std::collections::BTreeMap;
use std::time::SystemTime;

use bytes::Bytes;
use md5::{Digest, Md5};
use s3s::dto::*;
use s3s::{S3Request, S3Result, s3_error};
use serde_json::json;

use super::checksum::{self, with_checksums, with_fields};
use super::store::{UNVERSIONED, Upload};
use crate::{Object, World, clock, partition};

const MIN_PART: usize = 5 << 20;

pub fn put(world: &mut World, input: PutObjectInput, body: Bytes) -> S3Result<PutObjectOutput> {
    world.store.check(&input.bucket, &input.key, [input.if_match, input.if_none_match])?;
    let checksum = checksum::verify(&with_checksums!(input, Checksum::default()), &body)?;
    let object = Object { checksum, ..Object::new(&input.key, body) };
    let object = object.described(input.metadata, input.content_type);
    let object = write(world, &input.bucket, object, "PutObject");
    let output = PutObjectOutput {
        e_tag: object.e_tag(),
        version_id: object.version(),
        ..Default::default()
    };
    Ok(with_checksums!(object.checksum, output))
}

pub fn copy(
    world: &mut World,
    request: S3Request<CopyObjectInput>,
    source: Object,
) -> S3Result<CopyObjectOutput> {
    let S3Request { input, headers, .. } = request;
    let source = source.matching(&input.copy_source_if_match)?;
    // `s3s` does not know that a copy can be conditional.
    let condition = |name| ETagCondition::parse_http_header(headers.get(name)?.as_bytes()).ok();
    world.store.check(&input.bucket, &input.key, ["if-match", "if-none-match"].map(condition))?;
    let algorithm = input.checksum_algorithm.as_ref().map(ChecksumAlgorithm::as_str);
    let algorithm = algorithm.or(checksum::algorithm(&source.checksum));
    let checksum = checksum::compute(algorithm, &source.body);
    let object = Object { checksum, ..Object::new(&input.key, source.body.clone()) };
    let mut object = with_fields!(source, object; metadata, content_type);
    if input.metadata_directive.is_some_and(|directive| directive.as_str() == "REPLACE") {
        object = object.described(input.metadata, input.content_type);
    }
    let object = write(world, &input.bucket, object, "CopyObject");
    let result = CopyObjectResult {
        e_tag: object.e_tag(),
        last_modified: Some(object.modified.into()),
        checksum_type: Some(ChecksumType::from_static(ChecksumType::FULL_OBJECT)),
        ..Default::default()
    };
    Ok(CopyObjectOutput {
        copy_object_result: Some(with_checksums!(object.checksum, result)),
        copy_source_version_id: source.version(),
        version_id: object.version(),
        ..Default::default()
    })
}

pub fn get(world: &mut World, input: GetObjectInput) -> S3Result<GetObjectOutput> {
    let object = world.store.read(&input.bucket, &input.key, input.version_id.as_deref())?;
    let object = object.matching(&input.if_match)?;
    if input.if_none_match.is_some_and(|known| object.satisfies(&known)) {
        return Err(s3_error!(NotModified));
    }
    let size = object.body.len() as u64;
    let unsatisfiable = |_| s3_error!(InvalidRange, "The requested range is not satisfiable");
    let range = input.range.map(|range| range.check(size)).transpose().map_err(unsatisfiable)?;
    // The last bytes of an empty object are the whole of it.
    let range = range.filter(|range| !range.is_empty());
    let span = range.clone().unwrap_or(0..size);
    let body = object.body.slice(span.start as usize..span.end as usize);
    let output = GetObjectOutput {
        accept_ranges: Some("bytes".into()),
        content_length: Some(body.len() as i64),
        content_range: range.as_ref().map(|r| format!("bytes {}-{}/{size}", r.start, r.end - 1)),
        content_type: object.content_type.clone().or(Some("binary/octet-stream".into())),
        body: Some(s3s::Body::from(body).into()),
        e_tag: object.e_tag(),
        last_modified: Some(object.modified.into()),
        metadata: Some(object.metadata.clone().into_iter().collect()),
        version_id: object.version(),
        ..Default::default()
    };
    let whole = input.checksum_mode.is_some() && range.is_none();
    Ok(if whole { with_checksums!(object.checksum, output) } else { output })
}

pub fn head(world: &mut World, input: HeadObjectInput) -> S3Result<HeadObjectOutput> {
    let input = with_fields!(input, GetObjectInput::default();
        bucket, key, version_id, if_match, if_none_match, checksum_mode, range);
    let found = get(world, input)?;
    Ok(with_fields!(found, with_checksums!(found, HeadObjectOutput::default());
        accept_ranges, content_length, content_type, e_tag, last_modified, metadata, version_id))
}

pub fn begin_upload(
    world: &mut World,
    input: CreateMultipartUploadInput,
) -> S3Result<CreateMultipartUploadOutput> {
    world.store.bucket(&input.bucket)?;
    let id = world.digits(36, 32);
    let mut object = Object::new(&input.key, Bytes::new());
    object = object.described(input.metadata, input.content_type);
    // S3 dates a multipart object from the start of its upload.
    object.modified = clock::whole_seconds(world.now);
    let upload = Upload { bucket: input.bucket.clone(), object, parts: BTreeMap::new() };
    world.store.uploads.insert(id.clone(), upload);
    Ok(CreateMultipartUploadOutput {
        bucket: Some(input.bucket),
        key: Some(input.key),
        upload_id: Some(id),
        checksum_algorithm: input.checksum_algorithm,
        ..Default::default()
    })
}

pub fn put_part(
    world: &mut World,
    input: UploadPartInput,
    body: Bytes,
) -> S3Result<UploadPartOutput> {
    let claimed = with_checksums!(input, Checksum::default());
    checksum::verify(&claimed, &body)?;
    let part = Object::new(&input.key, body);
    let output = UploadPartOutput { e_tag: part.e_tag(), ..Default::default() };

    world.store.upload(&input.upload_id)?.parts.insert(input.part_number, part);
    Ok(with_checksums!(claimed, output))
}

pub fn copy_part(
    world: &mut World,
    input: UploadPartCopyInput,
    source: Object,
) -> S3Result<UploadPartCopyOutput> {
    let mut body = source.matching(&input.copy_source_if_match)?.body;
    if let Some(range) = input.copy_source_range {
        let span = Range::parse(&range).ok().and_then(|r| r.check(body.len() as u64).ok());
        let span = span.ok_or_else(|| s3_error!(InvalidArgument, "The range is not valid."))?;
        body = body.slice(span.start as usize..span.end as usize);
    }
    let part = Object::new(&input.key, body);
    let result = CopyPartResult { e_tag: part.e_tag(), ..Default::default() };

    world.store.upload(&input.upload_id)?.parts.insert(input.part_number, part);
    Ok(UploadPartCopyOutput { copy_part_result: Some(result), ..Default::default() })
}

pub fn complete_upload(
    world: &mut World,
    input: CompleteMultipartUploadInput,
) -> S3Result<CompleteMultipartUploadOutput> {
    world.store.check(&input.bucket, &input.key, [input.if_match, input.if_none_match])?;
    let upload = world.store.upload(&input.upload_id)?;
    let listed = input.multipart_upload.and_then(|list| list.parts).unwrap_or_default();
    if listed.is_empty() || !listed.is_sorted_by(|a, b| a.part_number < b.part_number) {
        return Err(s3_error!(InvalidPartOrder, "The parts must be listed in ascending order."));
    }
    let (mut body, mut digests) = (Vec::new(), Md5::new());
    for (position, entry) in listed.iter().enumerate() {
        let part = entry.part_number.and_then(|number| upload.parts.get(&number));
        let part = part.filter(|part| part.e_tag() == entry.e_tag);
        let part = part.ok_or_else(|| s3_error!(InvalidPart, "A part could not be found."))?;
        if position + 1 < listed.len() && part.body.len() < MIN_PART {
            return Err(s3_error!(EntityTooSmall, "A part is smaller than the minimum size."));
        }
        body.extend_from_slice(&part.body);
        digests.update(hex::decode(&part.etag).unwrap_or_default());
    }
    let etag = format!("{}-{}", hex::encode(digests.finalize()), listed.len());
    let object = Object { body: body.into(), etag, ..upload.object.clone() };
    let bucket = upload.bucket.clone();
    world.store.uploads.remove(&input.upload_id);
    let object = write(world, &bucket, object, "CompleteMultipartUpload");
    Ok(CompleteMultipartUploadOutput {
        bucket: Some(bucket),
        e_tag: object.e_tag(),
        version_id: object.version(),
        key: Some(object.key),
        ..Default::default()
    })
}

/// Adds a version or a delete marker, and creates the bucket if need be.
pub fn write(world: &mut World, name: &str, mut object: Object, reason: &str) -> Object {
    world.store.sequence += 1;
    object.sequence = world.store.sequence;
    if object.modified == SystemTime::UNIX_EPOCH {
        object.modified = clock::whole_seconds(world.now);
    }
    let bucket = world.store.buckets.entry(name.to_owned()).or_default();
    let history = bucket.keys.entry(object.key.clone()).or_default();
    if bucket.versioned {
        object.version_id = (0..32).map(|_| world.rng.alphanumeric()).collect();
    } else {
        object.version_id = UNVERSIONED.into();
        history.retain(|old| old.version_id != UNVERSIONED);
    }
    history.push(object.clone());
    let deletion = object.delete_marker.then_some("Delete Marker Created");
    announce(world, name, &object, reason, deletion);
    object
}

/// Deletes a key or a version. Returns the marker that was made, or the version that was removed.
pub fn delete(world: &mut World, name: &str, key: &str, version: Option<&str>) -> Option<Object> {
    let bucket = world.store.buckets.get_mut(name)?;
    if bucket.versioned && version.is_none() {
        let marker = Object { delete_marker: true, ..Object::new(key, Bytes::new()) };
        return Some(write(world, name, marker, "DeleteObject"));
    }
    let history = bucket.keys.get_mut(key)?;
    let id = version.unwrap_or(UNVERSIONED);
    let removed = history.remove(history.iter().position(|object| object.version_id == id)?);
    if history.is_empty() {
        bucket.keys.remove(key);
    }
    world.store.sequence += 1;
    announce(world, name, &removed, "DeleteObject", Some("Permanently Deleted"));
    Some(removed)
}

fn announce(world: &mut World, name: &str, object: &Object, reason: &str, deletion: Option<&str>) {
    if !world.store.buckets.get(name).is_some_and(|bucket| bucket.emits_events) {
        return;
    }
    let mut detail = json!({
        "version": "0",
        "bucket": { "name": name },
        "object": {
            "key": object.key,
            "etag": object.etag,
            "sequencer": format!("{:016x}", world.store.sequence),
        },
        "request-id": world.digits(36, 16).to_uppercase(),
        "requester": world.account,
        "source-ip-address": "127.0.0.1",
        "reason": reason,
    });
    if object.version_id != UNVERSIONED {
        detail["object"]["version-id"] = json!(object.version_id);
    }
    match deletion {
        Some(deletion) => detail["deletion-type"] = json!(deletion),
        None => detail["object"]["size"] = json!(object.body.len()),
    }
    let kind = if deletion.is_some() { "Object Deleted" } else { "Object Created" };
    let arn = format!("arn:{}:s3:::{name}", partition(&world.region));
    world.emit("aws.s3", kind, json!([arn]), detail);
}
