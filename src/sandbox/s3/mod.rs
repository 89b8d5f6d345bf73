//! S3: a versioned store behind `s3s`, which does the parsing and the XML.

mod access;
mod checksum;
mod listing;
mod objects;
mod policy;
mod service;
mod statements;
mod store;

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderName, HeaderValue};
use http_body_util::BodyExt;
use percent_encoding::percent_decode_str;
use s3s::service::S3ServiceBuilder;
use serde_json::{Value, json};
use tracing::instrument::WithSubscriber;

use super::wire::{self, Request, Response, header};
use super::{ApiError, Call, Outcome, Shared};
pub use objects::{delete, write};
pub use store::{Object, Store};

/// Reads the operation and its parameters. Leaves the request unsigned and with a plain body:
/// `s3s` would check the signature against a known secret and the real clock.
pub fn decode(request: &mut Request) -> Option<(String, Value)> {
    if request.headers_mut().remove("x-amz-decoded-content-length").is_some() {
        unchunk(request)?;
    }
    let size = request.body().len();
    let headers = request.headers_mut();
    headers.remove("authorization");
    headers.remove("x-amz-content-sha256");
    headers.remove("transfer-encoding");
    headers.insert("content-length", size.into());

    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let path = decoded(request.uri().path().strip_prefix('/')?);
    let (bucket, key) = path.split_once('/').unwrap_or((&path, ""));
    let mut params = json!({ "Bucket": bucket });
    if !key.is_empty() {
        params["Key"] = json!(key);
    }
    for (name, value) in form_urlencoded::parse(request.uri().query().unwrap_or("").as_bytes()) {
        if name != "x-id" {
            params[pascal_case(&name)] = json!(value);
        }
    }
    let directives = ["x-amz-tagging-directive", "x-amz-object-annotation-directive"];
    for name in
        ["range", "if-match", "if-none-match", "x-amz-copy-source"].into_iter().chain(directives)
    {
        if let Some(value) = header(request, name) {
            params[pascal_case(name.trim_start_matches("x-amz-"))] = json!(decoded(value));
        }
    }
    for (name, param) in [
        ("x-amz-expected-bucket-owner", "ExpectedBucketOwner"),
        ("x-amz-source-expected-bucket-owner", "ExpectedSourceBucketOwner"),
    ] {
        if let Some(account) = header(request, name) {
            params[param] = json!(account);
        }
    }
    Some((operation(request.method().as_str(), &params), params))
}

pub async fn execute(shared: &Arc<Shared>, call: &Call, request: Request) -> Response {
    let service = match access::admit(shared, call) {
        Ok(operations) => S3ServiceBuilder::new(operations).build(),
        Err(refusal) => return refusal.response(call),
    };
    let exchange = async {
        let (parts, body) = service.call(request.map(Into::into)).await.ok()?.into_parts();
        Some(Response::from_parts(parts, body.collect().await.ok()?.to_bytes()))
    };
    // `s3s` logs every 404 as an error, which would end up among the caller's own logs.
    let Some(mut response) = exchange.with_subscriber(tracing::Dispatch::none()).await else {
        let error = ApiError::new("InternalError", "The request could not be read.");
        return wire::encode(call, Err(ApiError { status: 500, ..error }));
    };
    if !response.status().is_success() {
        let body = String::from_utf8_lossy(response.body());
        let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<'));
        let code = code.map_or_else(|| response.status().as_str().into(), |(code, _)| code.into());
        response.extensions_mut().insert(Outcome::Error(code));
    }
    response
}

fn operation(method: &str, params: &Value) -> String {
    let has = |name: &str| params.get(name).is_some();
    let verb = pascal_case(&method.to_lowercase());
    let name = match (method, has("Key")) {
        ("POST", true) if has("Uploads") => "CreateMultipartUpload",
        ("POST", true) if has("UploadId") => "CompleteMultipartUpload",
        ("DELETE", true) if has("UploadId") => "AbortMultipartUpload",
        ("GET", true) if has("UploadId") => "ListParts",
        ("PUT", true) if has("UploadId") && has("CopySource") => "UploadPartCopy",
        ("PUT", true) if has("UploadId") => "UploadPart",
        ("PUT", true) if has("CopySource") => "CopyObject",
        (_, true) => {
            let part = ["Acl", "Tagging", "Attributes"].into_iter().find(|name| has(name));
            return format!("{verb}Object{}", part.unwrap_or_default());
        }
        _ if params["Bucket"] == "" => "ListBuckets",
        ("POST", _) if has("Delete") => "DeleteObjects",
        ("GET", _) if has("Versions") => "ListObjectVersions",
        ("GET", _) if has("ListType") => "ListObjectsV2",
        _ if has("Lifecycle") => return format!("{verb}BucketLifecycleConfiguration"),
        _ if has("Notification") => return format!("{verb}BucketNotificationConfiguration"),
        _ => match ["Policy", "Versioning", "Location"].into_iter().find(|name| has(name)) {
            None if method == "GET" => "ListObjects",
            None if method == "PUT" => "CreateBucket",
            part => return format!("{verb}Bucket{}", part.unwrap_or_default()),
        },
    };
    name.to_owned()
}

fn pascal_case(name: &str) -> String {
    let capitalise = |word: &str| {
        let mut letters = word.chars();
        letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
    };
    name.split('-').map::<String, _>(capitalise).collect()
}

/// Undoes `aws-chunked`, moving the trailers among the headers.
fn unchunk(request: &mut Request) -> Option<()> {
    let chunked = request.body().clone();
    let (mut rest, mut body) = (&chunked[..], Vec::with_capacity(chunked.len()));
    loop {
        let end = rest.windows(2).position(|pair| pair == b"\r\n")?;
        let size = str::from_utf8(&rest[..end]).ok()?.split(';').next()?;
        let size = usize::from_str_radix(size, 16).ok()?;
        let (chunk, after) = rest[end + 2..].split_at_checked(size)?;
        if size == 0 {
            rest = after;
            break;
        }
        body.extend_from_slice(chunk);
        rest = after.strip_prefix(b"\r\n")?;
    }
    let headers = request.headers_mut();
    headers.remove("content-encoding");
    headers.remove("x-amz-trailer");
    for (name, value) in str::from_utf8(rest).ok()?.lines().filter_map(|l| l.split_once(':')) {
        headers.insert(HeaderName::try_from(name).ok()?, HeaderValue::try_from(value.trim()).ok()?);
    }
    *request.body_mut() = Bytes::from(body);
    Some(())
}
