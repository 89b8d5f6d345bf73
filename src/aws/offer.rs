//! Offers in S3: publishing our own, and reading another stack's.

use aws_sdk_s3::{Client, config::Region};
use jiff::Timestamp;

use super::{
    bucket::{Bucket, Fetched},
    error::{Cause, Error, Result},
};
use crate::model::{App, EnvName, Offer, Remote, offer_key};

/// Another stack's offer, unless it still has this ETag. The SDK follows no redirect, so the request goes
/// to that stack's region.
pub async fn read(any: &Bucket, app: &App, remote: &Remote, etag: Option<&str>) -> Result<Fetched> {
    let Remote { stack, entry } = remote;
    let config = any.s3.config().to_builder().region(Region::new(stack.region.clone()));
    let request = (Client::from_conf(config.build()).get_object().key(offer_key(app, entry)))
        .expected_bucket_owner(&stack.account)
        .set_if_none_match(etag.map(Into::into));
    any.fetch(&stack.bucket, request).await
}

/// The ETag of one of our own entries' offers, and the offer or what is wrong with it.
pub async fn own(
    bucket: &Bucket,
    app: &App,
    entry: &EnvName,
    now: Timestamp,
) -> Result<Option<(String, Result<Offer, String>)>> {
    Ok(match bucket.file(&bucket.name, &offer_key(app, entry), None).await? {
        Fetched::Found(file) => Some((file.etag, Offer::parse(&file.bytes, app, entry, now))),
        Fetched::Missing | Fetched::Unchanged => None,
    })
}

/// Publishes an offer, unless that or a later one is there already.
pub async fn publish(bucket: &Bucket, offer: &Offer, now: Timestamp) -> Result<()> {
    let Offer { application, entry, .. } = offer;
    let request = bucket.s3.put_object().bucket(&*bucket.name).key(offer_key(application, entry));
    let request = match own(bucket, application, entry, now).await? {
        Some((_, Ok(there))) if there == *offer || there.written > offer.written => return Ok(()),
        Some((etag, _)) => request.if_match(etag),
        None => request.if_none_match("*"),
    };
    let body = serde_json::json!(offer).to_string().into_bytes();
    let request = request.content_type("application/json").body(body.into());
    match Box::pin(request.send()).await.map_err(Error::of("s3:PutObject")) {
        Err(Error { call, cause: Cause::Refused(404 | 409 | 412), .. }) => {
            Err(Error::new(call, Cause::Conflict, ""))
        }
        written => written.map(drop),
    }
}
