//! The S3 operations that the sandbox answers. `s3s` refuses all others as not implemented.

use std::sync::Arc;

use bytes::Bytes;
use s3s::dto::*;
use s3s::{S3Request, S3Response, S3Result, s3_error};

use super::{listing, objects};
use crate::sandbox::{Shared, World};

type Answer<T> = S3Result<S3Response<T>>;

pub struct Operations(pub Arc<Shared>);

impl Operations {
    fn run<I, O>(
        &self,
        request: S3Request<I>,
        step: impl FnOnce(&mut World, I) -> S3Result<O>,
    ) -> Answer<O> {
        self.0.with(|world| step(world, request.input)).map(S3Response::new)
    }
}

async fn collect(body: Option<StreamingBlob>) -> S3Result<Bytes> {
    let mut body = body.map_or_else(s3s::Body::empty, Into::into);
    body.store_all_limited(usize::MAX).await.map_err(|_| s3_error!(IncompleteBody))
}

#[async_trait::async_trait]
impl s3s::S3 for Operations {
    async fn put_object(&self, mut r: S3Request<PutObjectInput>) -> Answer<PutObjectOutput> {
        let body = collect(r.input.body.take()).await?;
        self.run(r, |world, input| objects::put(world, input, body))
    }

    async fn upload_part(&self, mut r: S3Request<UploadPartInput>) -> Answer<UploadPartOutput> {
        let body = collect(r.input.body.take()).await?;
        self.run(r, |world, input| objects::put_part(world, input, body))
    }

    async fn copy_object(&self, r: S3Request<CopyObjectInput>) -> Answer<CopyObjectOutput> {
        // `s3s` does not know that a copy can be conditional.
        let condition =
            |name| ETagCondition::parse_http_header(r.headers.get(name)?.as_bytes()).ok();
        let (if_match, if_none_match) = (condition("if-match"), condition("if-none-match"));
        self.run(r, |world, input| objects::copy(world, input, if_match, if_none_match))
    }

    async fn upload_part_copy(
        &self,
        r: S3Request<UploadPartCopyInput>,
    ) -> Answer<UploadPartCopyOutput> {
        self.run(r, objects::copy_part)
    }

    async fn get_object(&self, r: S3Request<GetObjectInput>) -> Answer<GetObjectOutput> {
        self.run(r, objects::get)
    }

    async fn head_object(&self, r: S3Request<HeadObjectInput>) -> Answer<HeadObjectOutput> {
        self.run(r, objects::head)
    }

    async fn create_multipart_upload(
        &self,
        r: S3Request<CreateMultipartUploadInput>,
    ) -> Answer<CreateMultipartUploadOutput> {
        self.run(r, objects::begin_upload)
    }

    async fn complete_multipart_upload(
        &self,
        r: S3Request<CompleteMultipartUploadInput>,
    ) -> Answer<CompleteMultipartUploadOutput> {
        self.run(r, objects::complete_upload)
    }

    async fn abort_multipart_upload(
        &self,
        r: S3Request<AbortMultipartUploadInput>,
    ) -> Answer<AbortMultipartUploadOutput> {
        self.run(r, |world, input| {
            objects::upload(world, &input.upload_id)?;
            world.store.uploads.remove(&input.upload_id);
            Ok(Default::default())
        })
    }

    async fn list_objects(&self, r: S3Request<ListObjectsInput>) -> Answer<ListObjectsOutput> {
        self.run(r, listing::list_v1)
    }

    async fn list_objects_v2(
        &self,
        r: S3Request<ListObjectsV2Input>,
    ) -> Answer<ListObjectsV2Output> {
        self.run(r, listing::list_v2)
    }

    async fn list_object_versions(
        &self,
        r: S3Request<ListObjectVersionsInput>,
    ) -> Answer<ListObjectVersionsOutput> {
        self.run(r, listing::list_versions)
    }

    async fn delete_object(&self, r: S3Request<DeleteObjectInput>) -> Answer<DeleteObjectOutput> {
        self.run(r, |world, input| {
            world.store.bucket(&input.bucket)?;
            let gone = objects::delete_object(
                world,
                &input.bucket,
                &input.key,
                input.version_id.as_deref(),
            );
            Ok(DeleteObjectOutput {
                delete_marker: gone.as_ref().map(|object| object.delete_marker),
                version_id: gone.and_then(|object| object.version()),
                ..Default::default()
            })
        })
    }

    async fn delete_objects(
        &self,
        r: S3Request<DeleteObjectsInput>,
    ) -> Answer<DeleteObjectsOutput> {
        self.run(r, |world, input| {
            world.store.bucket(&input.bucket)?;
            let mut deleted = Vec::new();
            for ObjectIdentifier { key, version_id, .. } in input.delete.objects {
                objects::delete_object(world, &input.bucket, &key, version_id.as_deref());
                deleted.push(DeletedObject { key: Some(key), version_id, ..Default::default() });
            }
            let deleted = (input.delete.quiet != Some(true)).then_some(deleted);
            Ok(DeleteObjectsOutput { deleted, ..Default::default() })
        })
    }

    async fn create_bucket(&self, r: S3Request<CreateBucketInput>) -> Answer<CreateBucketOutput> {
        self.run(r, |world, input| {
            world.store.buckets.entry(input.bucket).or_default();
            Ok(Default::default())
        })
    }

    async fn head_bucket(&self, r: S3Request<HeadBucketInput>) -> Answer<HeadBucketOutput> {
        self.run(r, |world, input| {
            world.store.bucket(&input.bucket)?;
            Ok(HeadBucketOutput { bucket_region: Some(world.region.clone()), ..Default::default() })
        })
    }

    async fn get_bucket_location(
        &self,
        r: S3Request<GetBucketLocationInput>,
    ) -> Answer<GetBucketLocationOutput> {
        self.run(r, |world, input| {
            world.store.bucket(&input.bucket)?;
            let region = Some(world.region.clone()).filter(|region| region != "us-east-1");
            Ok(GetBucketLocationOutput { location_constraint: region.map(Into::into) })
        })
    }

    async fn get_bucket_policy(
        &self,
        r: S3Request<GetBucketPolicyInput>,
    ) -> Answer<GetBucketPolicyOutput> {
        self.run(r, |world, input| match world.store.bucket(&input.bucket)?.policy.clone() {
            None => Err(s3_error!(NoSuchBucketPolicy, "The bucket policy does not exist")),
            policy => Ok(GetBucketPolicyOutput { policy }),
        })
    }

    async fn put_bucket_policy(
        &self,
        r: S3Request<PutBucketPolicyInput>,
    ) -> Answer<PutBucketPolicyOutput> {
        self.run(r, |world, input| {
            world.store.bucket(&input.bucket)?.policy = Some(input.policy);
            Ok(Default::default())
        })
    }

    async fn get_bucket_versioning(
        &self,
        r: S3Request<GetBucketVersioningInput>,
    ) -> Answer<GetBucketVersioningOutput> {
        self.run(r, |world, input| {
            let versioned = world.store.bucket(&input.bucket)?.versioned;
            let status = versioned.then(|| BucketVersioningStatus::from_static("Enabled"));
            Ok(GetBucketVersioningOutput { status, ..Default::default() })
        })
    }

    async fn put_bucket_versioning(
        &self,
        r: S3Request<PutBucketVersioningInput>,
    ) -> Answer<PutBucketVersioningOutput> {
        self.run(r, |world, input| {
            let status = input.versioning_configuration.status;
            world.store.bucket(&input.bucket)?.versioned =
                status.is_some_and(|status| status.as_str() == "Enabled");
            Ok(Default::default())
        })
    }

    async fn get_bucket_notification_configuration(
        &self,
        r: S3Request<GetBucketNotificationConfigurationInput>,
    ) -> Answer<GetBucketNotificationConfigurationOutput> {
        self.run(r, |world, input| {
            let emits = world.store.bucket(&input.bucket)?.emits_events;
            let event_bridge_configuration = emits.then(Default::default);
            Ok(GetBucketNotificationConfigurationOutput {
                event_bridge_configuration,
                ..Default::default()
            })
        })
    }

    async fn put_bucket_notification_configuration(
        &self,
        r: S3Request<PutBucketNotificationConfigurationInput>,
    ) -> Answer<PutBucketNotificationConfigurationOutput> {
        self.run(r, |world, input| {
            let wanted = input.notification_configuration.event_bridge_configuration;
            world.store.bucket(&input.bucket)?.emits_events = wanted.is_some();
            Ok(Default::default())
        })
    }
}
