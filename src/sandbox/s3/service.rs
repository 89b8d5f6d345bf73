//! The S3 operations that the sandbox answers. `s3s` refuses all others as not implemented.

use std::sync::Arc;

use bytes::Bytes;
use s3s::dto::*;
use s3s::{S3Request, S3Response, S3Result, s3_error};

use super::{listing, objects, policy};
use crate::{Shared, World};

type In<T> = S3Request<T>;
type Answer<T> = S3Result<S3Response<T>>;

/// These are the sandboxes that hold the buckets of one request.
pub struct Operations {
    pub home: Arc<Shared>,
    /// A copy is made from a bucket of this one.
    pub source: Arc<Shared>,
}

async fn collect(body: Option<StreamingBlob>) -> S3Result<Bytes> {
    let mut body = body.map_or_else(s3s::Body::empty, Into::into);
    body.store_all_limited(usize::MAX).await.map_err(|_| s3_error!(IncompleteBody))
}

impl Operations {
    fn run<I, O>(&self, input: I, step: impl FnOnce(&mut World, I) -> S3Result<O>) -> Answer<O> {
        self.home.with(|world| step(world, input)).map(S3Response::new)
    }
}

/// Lists a bucket's lifecycle rules, each with its id, status and prefix only.
fn lifecycle(
    world: &mut World,
    input: GetBucketLifecycleConfigurationInput,
) -> S3Result<GetBucketLifecycleConfigurationOutput> {
    let declared = &world.store.bucket(&input.bucket)?.lifecycle;
    if declared.is_empty() {
        let message = "The lifecycle configuration does not exist";
        return Err(s3_error!(NoSuchLifecycleConfiguration, "{message}"));
    }
    let rules = declared.iter().map(|rule| {
        let text = |name: &str| rule[name].as_str().map(str::to_owned);
        LifecycleRule {
            id: text("Id"),
            status: text("Status").unwrap_or_default().into(),
            filter: Some(LifecycleRuleFilter { prefix: text("Prefix"), ..Default::default() }),
            abort_incomplete_multipart_upload: None,
            expiration: None,
            noncurrent_version_expiration: None,
            noncurrent_version_transitions: None,
            prefix: None,
            transitions: None,
        }
    });
    Ok(GetBucketLifecycleConfigurationOutput { rules: Some(rules.collect()), ..Default::default() })
}

/// Implements the operations that need a body, a header or a source, and each listed one as its step.
macro_rules! operations {
    ($($name:ident($input:ty) -> $output:ty = $step:expr;)*) => {
        #[async_trait::async_trait]
        impl s3s::S3 for Operations {
            async fn put_object(&self, mut r: In<PutObjectInput>) -> Answer<PutObjectOutput> {
                let body = collect(r.input.body.take()).await?;
                self.run(r.input, |world, input| objects::put(world, input, body))
            }

            async fn upload_part(&self, mut r: In<UploadPartInput>) -> Answer<UploadPartOutput> {
                let body = collect(r.input.body.take()).await?;
                self.run(r.input, |world, input| objects::put_part(world, input, body))
            }

            async fn copy_object(&self, r: In<CopyObjectInput>) -> Answer<CopyObjectOutput> {
                let source = self.source.with(|world| world.store.source(&r.input.copy_source))?;
                self.run(r, |world, request| objects::copy(world, request, source))
            }

            async fn upload_part_copy(
                &self,
                r: In<UploadPartCopyInput>,
            ) -> Answer<UploadPartCopyOutput> {
                let source = self.source.with(|world| world.store.source(&r.input.copy_source))?;
                self.run(r.input, |world, input| objects::copy_part(world, input, source))
            }

            $(async fn $name(&self, request: In<$input>) -> Answer<$output> {
                self.run(request.input, $step)
            })*
        }
    };
}

operations! {
    get_object(GetObjectInput) -> GetObjectOutput = objects::get;
    head_object(HeadObjectInput) -> HeadObjectOutput = objects::head;
    list_objects(ListObjectsInput) -> ListObjectsOutput = listing::v1;
    list_objects_v2(ListObjectsV2Input) -> ListObjectsV2Output = listing::v2;
    list_object_versions(ListObjectVersionsInput) -> ListObjectVersionsOutput = listing::versions;

    delete_object(DeleteObjectInput) -> DeleteObjectOutput = |world, input| {
        world.store.check(&input.bucket, &input.key, [input.if_match, None])?;
        let gone = objects::delete(world, &input.bucket, &input.key, input.version_id.as_deref());
        let delete_marker = gone.as_ref().map(|object| object.delete_marker);
        let version_id = gone.and_then(|object| object.version());
        Ok(DeleteObjectOutput { delete_marker, version_id, ..Default::default() })
    };
    delete_objects(DeleteObjectsInput) -> DeleteObjectsOutput = |world, input| {
        world.store.bucket(&input.bucket)?;
        let mut deleted = Vec::new();
        for ObjectIdentifier { key, version_id, .. } in input.delete.objects {
            objects::delete(world, &input.bucket, &key, version_id.as_deref());
            deleted.push(DeletedObject { key: Some(key), version_id, ..Default::default() });
        }
        let deleted = (input.delete.quiet != Some(true)).then_some(deleted);
        Ok(DeleteObjectsOutput { deleted, ..Default::default() })
    };

    create_multipart_upload(CreateMultipartUploadInput) -> CreateMultipartUploadOutput =
        objects::begin_upload;
    complete_multipart_upload(CompleteMultipartUploadInput) -> CompleteMultipartUploadOutput =
        objects::complete_upload;
    abort_multipart_upload(AbortMultipartUploadInput)
        -> AbortMultipartUploadOutput = |world, input| {
        world.store.upload(&input.upload_id)?;
        world.store.uploads.remove(&input.upload_id);
        Ok(Default::default())
    };

    create_bucket(CreateBucketInput) -> CreateBucketOutput = |world, input| {
        world.store.buckets.entry(input.bucket).or_default();
        Ok(Default::default())
    };
    delete_bucket(DeleteBucketInput) -> DeleteBucketOutput = |world, input| {
        world.store.delete_bucket(&input.bucket)?;
        Ok(Default::default())
    };
    list_buckets(ListBucketsInput) -> ListBucketsOutput = |world, input| {
        let prefix = input.prefix.unwrap_or_default();
        let names = world.store.buckets.keys().filter(|name| name.starts_with(&prefix));
        let buckets = names.map(|name| Bucket { name: Some(name.clone()), ..Default::default() });
        Ok(ListBucketsOutput { buckets: Some(buckets.collect()), ..Default::default() })
    };
    head_bucket(HeadBucketInput) -> HeadBucketOutput = |world, input| {
        world.store.bucket(&input.bucket)?;
        Ok(HeadBucketOutput { bucket_region: Some(world.region.clone()), ..Default::default() })
    };
    get_bucket_location(GetBucketLocationInput) -> GetBucketLocationOutput = |world, input| {
        world.store.bucket(&input.bucket)?;
        let region = (world.region != "us-east-1").then(|| world.region.clone().into());
        Ok(GetBucketLocationOutput { location_constraint: region })
    };
    get_bucket_policy(GetBucketPolicyInput) -> GetBucketPolicyOutput = |world, input| {
        match world.store.bucket(&input.bucket)?.policy.clone() {
            None => Err(s3_error!(NoSuchBucketPolicy, "The bucket policy does not exist")),
            policy => Ok(GetBucketPolicyOutput { policy }),
        }
    };
    put_bucket_policy(PutBucketPolicyInput) -> PutBucketPolicyOutput = policy::put;
    delete_bucket_policy(DeleteBucketPolicyInput) -> DeleteBucketPolicyOutput = |world, input| {
        world.store.bucket(&input.bucket)?.policy = None;
        Ok(Default::default())
    };
    get_bucket_lifecycle_configuration(GetBucketLifecycleConfigurationInput)
        -> GetBucketLifecycleConfigurationOutput = lifecycle;
    get_bucket_versioning(GetBucketVersioningInput) -> GetBucketVersioningOutput = |world, input| {
        let versioned = world.store.bucket(&input.bucket)?.versioned;
        let status = versioned.then(|| BucketVersioningStatus::from_static("Enabled"));
        Ok(GetBucketVersioningOutput { status, ..Default::default() })
    };
    put_bucket_versioning(PutBucketVersioningInput) -> PutBucketVersioningOutput = |world, input| {
        let status = input.versioning_configuration.status;
        let enabled = status.is_some_and(|status| status.as_str() == "Enabled");
        world.store.bucket(&input.bucket)?.versioned = enabled;
        Ok(Default::default())
    };
    get_bucket_notification_configuration(GetBucketNotificationConfigurationInput)
        -> GetBucketNotificationConfigurationOutput = |world, input| {
        let emits = world.store.bucket(&input.bucket)?.emits_events;
        Ok(GetBucketNotificationConfigurationOutput {
            event_bridge_configuration: emits.then(Default::default),
            ..Default::default()
        })
    };
    put_bucket_notification_configuration(PutBucketNotificationConfigurationInput)
        -> PutBucketNotificationConfigurationOutput = |world, input| {
        let wanted = input.notification_configuration.event_bridge_configuration;
        world.store.bucket(&input.bucket)?.emits_events = wanted.is_some();
        Ok(Default::default())
    };
}
