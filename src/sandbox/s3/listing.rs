//! Listings of objects and of their versions.

use std::ops::Bound;

use s3s::S3Result;
use s3s::dto::{self, *};

use crate::sandbox::{Object, World};

#[derive(Default)]
struct Query<'a> {
    bucket: &'a str,
    prefix: Option<&'a str>,
    delimiter: Option<&'a str>,
    /// Start after this key or common prefix, or with `after_version` within it.
    after: Option<&'a str>,
    after_version: Option<&'a str>,
    max: Option<i32>,
    all_versions: bool,
}

#[derive(Default)]
struct Page {
    /// With whether each is its key's latest version.
    objects: Vec<(Object, bool)>,
    prefixes: Vec<String>,
    /// The last key and version id, when there is more.
    next: Option<(String, Option<String>)>,
}

impl Page {
    fn common_prefixes(&self, encoding: Option<&EncodingType>) -> Option<Vec<CommonPrefix>> {
        let entry = |prefix: &String| CommonPrefix { prefix: Some(encoded(prefix, encoding)) };
        Some(self.prefixes.iter().map(entry).collect())
    }

    fn contents(&self, encoding: Option<&EncodingType>) -> Option<Vec<dto::Object>> {
        let entry = |(object, _): &(Object, bool)| dto::Object {
            key: Some(encoded(&object.key, encoding)),
            e_tag: object.e_tag(),
            size: Some(object.body.len() as i64),
            last_modified: Some(object.modified.into()),
            storage_class: Some(ObjectStorageClass::from_static(ObjectStorageClass::STANDARD)),
            ..Default::default()
        };
        Some(self.objects.iter().map(entry).collect())
    }
}

fn encoded(key: &str, encoding: Option<&EncodingType>) -> String {
    match encoding {
        Some(_) => {
            String::from_iter(form_urlencoded::byte_serialize(key.as_bytes())).replace("%2F", "/")
        }
        None => key.to_owned(),
    }
}

fn list(world: &mut World, query: &Query) -> S3Result<Page> {
    let max = world.switches.page_size(query.max.unwrap_or(1000).clamp(0, 1000) as usize);
    let (prefix, after) = (query.prefix.unwrap_or(""), query.after.unwrap_or(""));
    let from = (Bound::Included(prefix.max(after)), Bound::Unbounded);
    let keys = world.store.bucket(query.bucket)?.keys.range::<str, _>(from);
    let (mut page, mut last) = (Page::default(), None);
    for (key, history) in keys.take_while(|(key, _)| key.starts_with(prefix)) {
        let delimiter = query.delimiter.filter(|delimiter| !delimiter.is_empty());
        let end = delimiter.and_then(|d| Some(key[prefix.len()..].find(d)? + d.len()));
        let folder = end.map(|end| &key[..prefix.len() + end]);
        let mut newest_first: Vec<_> = history.iter().rev().enumerate().collect();
        if !query.all_versions {
            newest_first.retain(|(age, object)| *age == 0 && !object.delete_marker);
        }
        if key == after {
            let marker = |id| newest_first.iter().position(|(_, o)| o.version_id == id);
            // A marker whose version has since been deleted restarts its key.
            let seen = query.after_version.map(|id| marker(id).map_or(0, |at| at + 1));
            newest_first.drain(..seen.unwrap_or(newest_first.len()));
        }
        for (age, object) in newest_first {
            let listed = |name| name == after || page.prefixes.last().is_some_and(|p| p == name);
            if folder.is_some_and(listed) {
                break;
            }
            if page.objects.len() + page.prefixes.len() == max {
                return Ok(Page { next: last, ..page });
            }
            if let Some(folder) = folder {
                page.prefixes.push(folder.to_owned());
                last = Some((folder.to_owned(), None));
            } else {
                page.objects.push((object.clone(), age == 0));
                last = Some((key.clone(), Some(object.version_id.clone())));
            }
        }
    }
    Ok(page)
}

pub fn list_v1(world: &mut World, input: ListObjectsInput) -> S3Result<ListObjectsOutput> {
    let page = list(
        world,
        &Query {
            bucket: &input.bucket,
            prefix: input.prefix.as_deref(),
            delimiter: input.delimiter.as_deref(),
            after: input.marker.as_deref(),
            max: input.max_keys,
            ..Query::default()
        },
    )?;
    let encoding = input.encoding_type.as_ref();
    Ok(ListObjectsOutput {
        contents: page.contents(encoding),
        common_prefixes: page.common_prefixes(encoding),
        is_truncated: Some(page.next.is_some()),
        next_marker: page.next.map(|(key, _)| encoded(&key, encoding)),
        name: Some(input.bucket),
        prefix: input.prefix.map(|prefix| encoded(&prefix, encoding)),
        encoding_type: input.encoding_type,
        ..Default::default()
    })
}

pub fn list_v2(world: &mut World, input: ListObjectsV2Input) -> S3Result<ListObjectsV2Output> {
    let token = input.continuation_token.as_ref();
    let resumed = token.map(|token| String::from_utf8(hex::decode(token).ok()?).ok());
    let invalid = || s3s::s3_error!(InvalidArgument, "The continuation token is incorrect");
    let resumed = resumed.map(|key| key.ok_or_else(invalid)).transpose()?;
    let page = list(
        world,
        &Query {
            bucket: &input.bucket,
            prefix: input.prefix.as_deref(),
            delimiter: input.delimiter.as_deref(),
            after: resumed.as_deref().or(input.start_after.as_deref()),
            max: input.max_keys,
            ..Query::default()
        },
    )?;
    let encoding = input.encoding_type.as_ref();
    Ok(ListObjectsV2Output {
        contents: page.contents(encoding),
        common_prefixes: page.common_prefixes(encoding),
        key_count: Some((page.objects.len() + page.prefixes.len()) as i32),
        is_truncated: Some(page.next.is_some()),
        next_continuation_token: page.next.map(|(key, _)| hex::encode(key)),
        name: Some(input.bucket),
        prefix: input.prefix.map(|prefix| encoded(&prefix, encoding)),
        encoding_type: input.encoding_type,
        ..Default::default()
    })
}

pub fn list_versions(
    world: &mut World,
    input: ListObjectVersionsInput,
) -> S3Result<ListObjectVersionsOutput> {
    let page = list(
        world,
        &Query {
            bucket: &input.bucket,
            prefix: input.prefix.as_deref(),
            delimiter: input.delimiter.as_deref(),
            after: input.key_marker.as_deref(),
            after_version: input.version_id_marker.as_deref(),
            max: input.max_keys,
            all_versions: true,
        },
    )?;
    let encoding = input.encoding_type.as_ref();
    let (mut versions, mut markers) = (Vec::new(), Vec::new());
    for (object, latest) in &page.objects {
        let (key, is_latest) = (Some(encoded(&object.key, encoding)), Some(*latest));
        let version_id = Some(object.version_id.clone());
        let last_modified = Some(object.modified.into());
        if object.delete_marker {
            let owner = None;
            markers.push(DeleteMarkerEntry { key, is_latest, version_id, last_modified, owner });
        } else {
            versions.push(ObjectVersion {
                key,
                is_latest,
                version_id,
                last_modified,
                e_tag: object.e_tag(),
                size: Some(object.body.len() as i64),
                ..Default::default()
            });
        }
    }
    Ok(ListObjectVersionsOutput {
        versions: Some(versions),
        delete_markers: Some(markers),
        common_prefixes: page.common_prefixes(encoding),
        is_truncated: Some(page.next.is_some()),
        next_key_marker: page.next.as_ref().map(|(key, _)| encoded(key, encoding)),
        next_version_id_marker: page.next.and_then(|(_, version)| version),
        name: Some(input.bucket),
        prefix: input.prefix.map(|prefix| encoded(&prefix, encoding)),
        encoding_type: input.encoding_type,
        ..Default::default()
    })
}
