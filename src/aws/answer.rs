//! The answers to checks, in our bucket.

use super::{
    bucket::{Bucket, Fetched},
    error::Result,
};
use crate::{model::CheckAnswer, plan::AnswerReading};

/// How many objects at one key are looked through besides the newest, and how large one may be.
const MAX_TRIES: usize = 10;
const MAX_BYTES: u64 = 16 << 10;

/// The first answer that was written at a key. The bucket is versioned, so no later one replaces it.
pub async fn read(bucket: &Bucket, key: &str) -> Result<AnswerReading> {
    let written = bucket.objects(key).await?.remove(key).unwrap_or_default();
    let newest = written.first().filter(|_| written.len() > MAX_TRIES);
    for object in
        written.iter().rev().take(MAX_TRIES).chain(newest).filter(|it| it.size <= MAX_BYTES)
    {
        if let Fetched::Found(file) = bucket.former(object).await? {
            let actor = file.metadata.author.as_ref().map(|author| &*author.actor);
            if let Some(answer) = CheckAnswer::parse(&file.bytes, object.time, actor) {
                return Ok(AnswerReading::Found(answer));
            }
        }
    }
    Ok(if written.is_empty() { AnswerReading::Missing } else { AnswerReading::Malformed })
}

/// Writes an answer. That needs no right but to write it.
#[cfg(feature = "cli")]
pub async fn write(
    bucket: &Bucket,
    key: &str,
    answer: &crate::model::AnswerFile,
    metadata: &super::Metadata,
) -> Result<()> {
    let request = bucket.s3.put_object().bucket(&*bucket.name).key(key);
    let body = serde_json::json!(answer).to_string().into_bytes();
    let request = request.set_metadata(metadata.headers()).body(body.into());
    request.send().await.map(drop).map_err(super::Error::of("s3:PutObject"))
}
