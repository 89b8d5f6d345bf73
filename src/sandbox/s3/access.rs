//! Which sandbox answers a request, and whether the caller may make it.
//!
//! Policies are enforced only where a request leaves its caller's sandbox.

use std::sync::Arc;

use serde_json::Value;

use super::service::Operations;
use super::statements::{self, Effect, Question, one_or_more};
use crate::wire::{self, Response};
use crate::{ApiError, Call, Shared, World, link, partition};

pub enum Refusal {
    Denied,
    /// The bucket is in this region, and the request was signed for another.
    Redirect(String),
}

impl Refusal {
    pub fn response(self, call: &Call) -> Response {
        let Self::Redirect(region) = self else {
            let error = ApiError::new("AccessDenied", "Access Denied");
            return wire::encode(call, Err(ApiError { status: 403, ..error }));
        };
        let message = "The bucket you are attempting to access must be addressed using the \
                       specified endpoint. Please send all future requests to this endpoint.";
        let error = ApiError::new("PermanentRedirect", message);
        let mut response = wire::encode(call, Err(ApiError { status: 301, ..error }));
        if let Ok(region) = region.parse() {
            response.headers_mut().insert("x-amz-bucket-region", region);
        }
        response
    }
}

/// A target is what a request does to one bucket. A copy has two.
struct Target<'a> {
    action: String,
    bucket: &'a str,
    key: Option<&'a str>,
    version: Option<&'a str>,
    expected_owner: Option<&'a str>,
}

impl<'a> Target<'a> {
    fn addressed(call: &'a Call) -> Self {
        let version = call.param("VersionId");
        let action = match call.operation.as_str() {
            "GetObject" | "HeadObject" => versioned("GetObject", version),
            "DeleteObject" => versioned("DeleteObject", version),
            "CopyObject"
            | "CreateMultipartUpload"
            | "UploadPart"
            | "UploadPartCopy"
            | "CompleteMultipartUpload" => "PutObject".into(),
            "HeadBucket" | "ListObjects" | "ListObjectsV2" => "ListBucket".into(),
            "ListObjectVersions" => "ListBucketVersions".into(),
            other => other.into(),
        };
        Self {
            action,
            bucket: call.param("Bucket").unwrap_or_default(),
            key: call.param("Key"),
            version,
            expected_owner: call.param("ExpectedBucketOwner"),
        }
    }

    fn copied(call: &'a Call) -> Option<Self> {
        let source = call.param("CopySource")?.trim_start_matches('/');
        let (path, version) = match source.rsplit_once("?versionId=") {
            Some((path, version)) => (path, Some(version)),
            None => (source, None),
        };
        let (bucket, key) = path.split_once('/')?;
        Some(Self {
            action: versioned("GetObject", version),
            bucket,
            key: Some(key),
            version,
            expected_owner: call.param("ExpectedSourceBucketOwner"),
        })
    }

    fn reads_what_is_missing(&self, holder: &mut World) -> bool {
        let key = self.key.unwrap_or_default();
        self.action.starts_with("GetObject")
            && holder.store.read(self.bucket, key, self.version).is_err()
    }
}

fn versioned(action: &str, version: Option<&str>) -> String {
    if version.is_some() { format!("{action}Version") } else { action.into() }
}

/// A principal is who makes a request.
struct Principal {
    arn: String,
    account: String,
    /// A function has the statements of its role. Any other caller is an administrator.
    statements: Option<Vec<Value>>,
}

impl Principal {
    fn of(world: &World, caller: &str) -> Self {
        let stack = world.formation.wired();
        let role = stack.role_of(caller);
        Self {
            arn: role.map_or_else(|| world.iam_arn(&format!("user/{caller}")), |it| it.arn.clone()),
            account: world.account.clone(),
            statements: role.map(|role| stack.statements_of(role)),
        }
    }

    /// Another account needs an Allow on both sides. The bucket's own needs one on either.
    fn may(&self, holder: &World, action: &str, bucket: &str, key: Option<&str>) -> bool {
        let path = key.map_or(bucket.to_owned(), |key| format!("{bucket}/{key}"));
        let question = Question {
            principal: &self.arn,
            account: &self.account,
            action: &format!("s3:{action}"),
            resource: &format!("arn:{}:s3:::{path}", partition(&holder.region)),
        };
        let policy = holder.store.buckets.get(bucket).and_then(|it| it.policy.as_deref());
        let policy: Value = policy.and_then(|text| text.parse().ok()).unwrap_or_default();
        let theirs = statements::effect(one_or_more(&policy["Statement"]), &question);
        let own = match &self.statements {
            Some(statements) => statements::effect(statements, &question),
            None => Effect::Allow,
        };
        match (own, theirs) {
            (Effect::Deny, _) | (_, Effect::Deny) => false,
            (Effect::Allow, Effect::Allow | Effect::Delegate) => true,
            (Effect::Allow, _) | (_, Effect::Allow) => self.account == holder.account,
            _ => false,
        }
    }
}

/// Finds the sandboxes that hold a request's buckets, unless S3 would refuse it.
pub fn admit(shared: &Arc<Shared>, call: &Call) -> Result<Operations, Refusal> {
    let addressed = Target::addressed(call);
    // A lone sandbox stands for whichever region its callers name.
    if !shared.link.is_lone()
        && let Some(holder) = link::holder(shared, addressed.bucket)
    {
        let region = holder.with(|world| world.region.clone());
        if region != call.region {
            return Err(Refusal::Redirect(region));
        }
    }
    let home = reach(shared, call, &addressed)?;
    let source = match Target::copied(call) {
        Some(copied) => reach(shared, call, &copied)?,
        None => home.clone(),
    };
    Ok(Operations { home, source })
}

fn reach(shared: &Arc<Shared>, call: &Call, target: &Target) -> Result<Arc<Shared>, Refusal> {
    let Some(holder) = link::holder(shared, target.bucket) else { return Ok(shared.clone()) };
    if target.expected_owner.is_some_and(|owner| holder.with(|world| world.account != owner)) {
        return Err(Refusal::Denied);
    }
    if Arc::ptr_eq(&holder, shared) {
        return Ok(holder);
    }
    let principal = shared.with(|world| Principal::of(world, &call.caller));
    let is_allowed = holder.with(|world| {
        // Only a caller who may list the bucket is told that a key is missing.
        let is_hidden = target.reads_what_is_missing(world)
            && !principal.may(world, "ListBucket", target.bucket, None);
        !is_hidden && principal.may(world, &target.action, target.bucket, target.key)
    });
    if is_allowed { Ok(holder) } else { Err(Refusal::Denied) }
}
