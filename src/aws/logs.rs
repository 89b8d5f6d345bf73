//! The logs that instances leave in Beanstalk's bucket. They may hold secrets.

use aws_sdk_elasticbeanstalk::operation::RequestId;
use aws_sdk_elasticbeanstalk::types::{EnvironmentInfoDescription, EnvironmentInfoType};
use jiff::Timestamp;
use percent_encoding::percent_decode_str;

use super::{
    beanstalk::{Beanstalk, Repeat},
    bucket::Bucket,
    convert,
    error::{Cause, Error, Result},
    wording::Meaning,
};
use crate::model::{Environment, Location, Value, saved_bucket};

/// The most that is read of one log.
pub const MAX_BYTES: usize = 256 * 1024;

const FOLDER: &str = "resources/environments/logs/";
const RETRIEVE: &str = "elasticbeanstalk:RetrieveEnvironmentInfo";

/// The end of a log.
pub struct Log {
    pub text: Value,
    /// Whether its beginning was left out.
    pub truncated: bool,
}

/// The tail logs of one instance at one time.
pub struct Sample {
    pub instance: String,
    pub time: Timestamp,
    pub location: Location,
}

/// How Beanstalk answered a request for tail logs.
pub enum Requested {
    Accepted { request: Option<String> },
    Busy,
}

/// Where the log of the operation with this request id is, if the platform wrote one.
pub fn of_deployment(env: &Environment, request: &str) -> Location {
    locate(env, &format!("deployments/{}/eb-deployment-{request}.log", env.id))
}

/// Asks each instance to upload the last lines of its logs.
pub async fn request_tails(eb: &Beanstalk, env: &Environment) -> Result<Requested> {
    let request = eb.client.request_environment_info().environment_id(&env.id);
    let send = || request.clone().info_type(EnvironmentInfoType::Tail).send();
    match eb.call("elasticbeanstalk:RequestEnvironmentInfo", Repeat::Always, send).await {
        Ok(output) => Ok(Requested::Accepted { request: output.request_id().map(Into::into) }),
        Err(error) if error.means(Meaning::NotNow) => Ok(Requested::Busy),
        Err(error) => Err(error),
    }
}

/// The tail logs that Beanstalk has, whoever asked for them and when.
pub async fn samples(eb: &Beanstalk, env: &Environment) -> Result<Vec<Sample>> {
    let request = eb.client.retrieve_environment_info().environment_id(&env.id);
    let send = || request.clone().info_type(EnvironmentInfoType::Tail).send();
    let output = match eb.call(RETRIEVE, Repeat::Always, send).await {
        Err(error) if error.means(Meaning::NotNow) => return Ok(Vec::new()),
        output => output?,
    };
    let sample = |info: &EnvironmentInfoDescription| {
        let foreign = || Error::new(RETRIEVE, Cause::Unknown, "its link is not to a log in S3");
        Ok(Sample {
            instance: info.ec2_instance_id().unwrap_or_default().into(),
            time: convert::time(info.sample_timestamp()),
            location: locate(env, &info.message().and_then(linked_path).ok_or_else(foreign)?),
        })
    };
    output.environment_info().iter().map(sample).collect()
}

/// The last `MAX_BYTES` of a log. `None` if there is no such file.
pub async fn read(bucket: &Bucket, at: &Location) -> Result<Option<Log>> {
    const CALL: &str = "s3:GetObject";
    let request = bucket.s3.get_object().bucket(&at.bucket).key(&at.key);
    let output = request.range(format!("bytes=-{MAX_BYTES}")).send().await;
    let output = match output.map_err(Error::of(CALL)) {
        Err(Error { cause: Cause::Refused(404), .. }) => return Ok(None),
        // An empty file has no range to give.
        Err(Error { cause: Cause::Refused(416), .. }) => {
            return Ok(Some(Log { text: Value::new(""), truncated: false }));
        }
        output => output?,
    };
    let truncated = output.content_range().is_some_and(|range| !range.starts_with("bytes 0-"));
    let body = output.body.collect().await;
    let bytes = body.map_err(|cut| Error::new(CALL, Cause::Unknown, cut.to_string()))?.to_vec();
    Ok(Some(Log { text: Value::new(String::from_utf8_lossy(&bytes)), truncated }))
}

fn locate(env: &Environment, path: &str) -> Location {
    Location { bucket: saved_bucket(&env.arn).unwrap_or_default(), key: format!("{FOLDER}{path}") }
}

/// The path under `FOLDER` that a presigned URL leads to. The URL is a credential, so it goes no
/// further: the file is read with the caller's own rights.
fn linked_path(url: &str) -> Option<String> {
    let (_, path) = url.split('?').next()?.split_once(FOLDER)?;
    Some(percent_decode_str(path).decode_utf8().ok()?.into())
}

#[cfg(test)]
mod tests {
    use super::linked_path;

    #[test]
    fn only_the_path_of_a_link_is_kept() {
        for start in ["https://bucket.s3.invalid", "https://s3.invalid/bucket"] {
            let url = format!("{start}/resources/environments/logs/tail/e-1/a%20b.txt?Signature=x");
            assert_eq!(linked_path(&url).as_deref(), Some("tail/e-1/a b.txt"));
        }
        assert_eq!(linked_path("https://s3.invalid/a?b=resources/environments/logs/c"), None);
    }
}
