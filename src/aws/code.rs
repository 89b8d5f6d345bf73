//! The bucket from which CloudFormation reads the functions' code and the stack's template.

use std::time::Duration;

use aws_sdk_s3::presigning::PresigningConfig;

use super::{
    bucket::Bucket,
    error::{Error, Result},
};
use crate::model::sha256;

/// Uploads under a key that changes with the content, and returns that.
pub async fn put(bucket: &Bucket, name: &str, bytes: Vec<u8>) -> Result<String> {
    let key = format!("{}-{name}", &sha256(&bytes)[..32]);
    let request = bucket.patient().put_object().bucket(&*bucket.name).key(&key);
    request.body(bytes.into()).send().await.map_err(Error::of("s3:PutObject"))?;
    Ok(key)
}

/// An object's address, in whichever partition the SDK finds it.
pub async fn url(bucket: &Bucket, key: &str) -> Result<String> {
    let briefly = PresigningConfig::expires_in(Duration::from_secs(1)).expect("under a week");
    let signed = bucket.s3.get_object().bucket(&*bucket.name).key(key).presigned(briefly).await;
    let signed = signed.map_err(Error::of("s3:GetObject"))?;
    Ok(signed.uri().split('?').next().unwrap_or_default().into())
}

pub async fn empty(bucket: &Bucket) -> Result<()> {
    let keys = match bucket.etags(&bucket.name, "").await {
        Err(error) if error.code == "NoSuchBucket" => return Ok(()),
        listed => listed?.into_keys(),
    };
    for key in keys {
        let request = bucket.s3.delete_object().bucket(&*bucket.name).key(key);
        request.send().await.map_err(Error::of("s3:DeleteObject"))?;
    }
    Ok(())
}
