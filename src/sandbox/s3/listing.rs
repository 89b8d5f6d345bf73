//! Listings of objects and of their versions.

use std::ops::Bound;

use s3s::S3Result;
use s3s::dto::{self, *};

use super::checksum::with_fields;
use crate::{Object, World};

#[derive(Clone, Default)]
struct Query {
    bucket: String,
    prefix: Option<String>,
    delimiter: Option<String>,
    max_keys: Option<i32>,
    encoding_type: Option<EncodingType>,
    /// The listing starts after this key or common prefix, or with `after_version` within it.
    after: Option<String>,
    after_version: Option<String>,
    all_versions: bool,
}

/// Takes from an input what all three listings are asked.
macro_rules! query {
    ($input:ident) => {
        with_fields!($input, Query::default(); bucket, prefix, delimiter, max_keys, encoding_type)
    };
}

/// Fills in what all three listings answer.
macro_rules! output {
    ($page:ident, $output:ident) => {{
        let folder = |prefix: &String| CommonPrefix { prefix: Some($page.encoded(prefix)) };
        $output {
            common_prefixes: Some($page.prefixes.iter().map(folder).collect()),
            is_truncated: Some($page.next.is_some()),
            prefix: $page.query.prefix.as_ref().map(|prefix| $page.encoded(prefix)),
            name: Some($page.query.bucket),
            encoding_type: $page.query.encoding_type,
            ..Default::default()
        }
    }};
}

#[derive(Default)]
struct Page {
    query: Query,
    /// Each object comes with whether it is its key's latest version.
    objects: Vec<(Object, bool)>,
    prefixes: Vec<String>,
    /// These are the last key and version id, when there is more.
    next: Option<(String, Option<String>)>,
}

impl Page {
    fn encoded(&self, key: &str) -> String {
        if self.query.encoding_type.is_none() {
            return key.to_owned();
        }
        String::from_iter(form_urlencoded::byte_serialize(key.as_bytes())).replace("%2F", "/")
    }

    fn next_key(&self) -> Option<String> {
        self.next.as_ref().map(|(key, _)| self.encoded(key))
    }

    fn contents(&self) -> Option<Vec<dto::Object>> {
        let entry = |(object, _): &(Object, bool)| dto::Object {
            key: Some(self.encoded(&object.key)),
            e_tag: object.e_tag(),
            size: Some(object.body.len() as i64),
            last_modified: Some(object.modified.into()),
            storage_class: Some(ObjectStorageClass::from_static(ObjectStorageClass::STANDARD)),
            ..Default::default()
        };
        Some(self.objects.iter().map(entry).collect())
    }
}

fn list(world: &mut World, query: Query) -> S3Result<Page> {
    let max = world.switches.page_size(query.max_keys.unwrap_or(1000).clamp(0, 1000) as usize);
    let [prefix, after] = [&query.prefix, &query.after].map(|text| text.as_deref().unwrap_or(""));
    let from = (Bound::Included(prefix.max(after)), Bound::Unbounded);
    let keys = world.store.bucket(&query.bucket)?.keys.range::<str, _>(from);
    let (mut page, mut last) = (Page { query: query.clone(), ..Page::default() }, None);
    for (key, history) in keys.take_while(|(key, _)| key.starts_with(prefix)) {
        let delimiter = query.delimiter.as_ref().filter(|delimiter| !delimiter.is_empty());
        let end = delimiter.and_then(|d| Some(key[prefix.len()..].find(d)? + d.len()));
        let folder = end.map(|end| &key[..prefix.len() + end]);
        let mut newest_first: Vec<_> = history.iter().rev().enumerate().collect();
        if !query.all_versions {
            newest_first.retain(|(age, object)| *age == 0 && !object.delete_marker);
        }
        if key == after {
            let marker = |id| newest_first.iter().position(|(_, o)| o.version_id == id);
            // A marker whose version has since been deleted restarts its key.
            let seen = query.after_version.as_deref().map(|id| marker(id).map_or(0, |at| at + 1));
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

pub fn v1(world: &mut World, input: ListObjectsInput) -> S3Result<ListObjectsOutput> {
    let page = list(world, Query { after: input.marker, ..query!(input) })?;
    let (contents, next_marker) = (page.contents(), page.next_key());
    Ok(ListObjectsOutput { contents, next_marker, ..output!(page, ListObjectsOutput) })
}

pub fn v2(world: &mut World, input: ListObjectsV2Input) -> S3Result<ListObjectsV2Output> {
    let token = input.continuation_token.as_ref();
    let resumed = token.map(|token| String::from_utf8(hex::decode(token).ok()?).ok());
    let invalid = || s3s::s3_error!(InvalidArgument, "The continuation token is incorrect");
    let resumed = resumed.map(|key| key.ok_or_else(invalid)).transpose()?;
    let page = list(world, Query { after: resumed.or(input.start_after), ..query!(input) })?;
    Ok(ListObjectsV2Output {
        contents: page.contents(),
        key_count: Some((page.objects.len() + page.prefixes.len()) as i32),
        next_continuation_token: page.next.as_ref().map(|(key, _)| hex::encode(key)),
        ..output!(page, ListObjectsV2Output)
    })
}

pub fn versions(
    world: &mut World,
    input: ListObjectVersionsInput,
) -> S3Result<ListObjectVersionsOutput> {
    let (after, after_version) = (input.key_marker, input.version_id_marker);
    let page = list(world, Query { after, after_version, all_versions: true, ..query!(input) })?;
    let (mut versions, mut markers) = (Vec::new(), Vec::new());
    for (object, latest) in &page.objects {
        let version = ObjectVersion {
            key: Some(page.encoded(&object.key)),
            is_latest: Some(*latest),
            version_id: Some(object.version_id.clone()),
            last_modified: Some(object.modified.into()),
            e_tag: object.e_tag(),
            size: Some(object.body.len() as i64),
            ..Default::default()
        };
        if object.delete_marker {
            let marker = DeleteMarkerEntry::default();
            markers.push(with_fields!(version, marker; key, is_latest, version_id, last_modified));
        } else {
            versions.push(version);
        }
    }
    Ok(ListObjectVersionsOutput {
        versions: Some(versions),
        delete_markers: Some(markers),
        next_key_marker: page.next_key(),
        next_version_id_marker: page.next.clone().and_then(|(_, version)| version),
        ..output!(page, ListObjectVersionsOutput)
    })
}
