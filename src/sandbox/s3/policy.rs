//! Bucket policies, which are checked and kept. `access` enforces them between sandboxes.

use s3s::dto::{PutBucketPolicyInput, PutBucketPolicyOutput};
use s3s::{S3Result, s3_error};
use serde_json::Value;

use super::statements::one_or_more;
use crate::World;

const MAX_BYTES: usize = 20 * 1024;

pub fn put(world: &mut World, input: PutBucketPolicyInput) -> S3Result<PutBucketPolicyOutput> {
    world.store.bucket(&input.bucket)?;
    check(world, &input.policy).map_err(|why| s3_error!(MalformedPolicy, "{why}"))?;
    world.store.bucket(&input.bucket)?.policy = Some(input.policy);
    Ok(PutBucketPolicyOutput::default())
}

fn check(world: &World, text: &str) -> Result<(), &'static str> {
    let policy = serde_json::from_str::<Value>(text).ok().filter(Value::is_object);
    let policy = policy.ok_or("Policies must be valid JSON and the first byte must be '{'")?;
    if policy.to_string().len() > MAX_BYTES {
        return Err("Normalized policy document exceeds the maximum allowed size of 20480 bytes");
    }
    let statements =
        one_or_more(policy.get("Statement").ok_or("Missing required field Statement")?);
    if statements.is_empty() {
        return Err("Could not parse the policy: Statement is empty!");
    }
    let principals = statements.iter().flat_map(|it| one_or_more(&it["Principal"]["AWS"]));
    let mut arns = principals.filter_map(Value::as_str);
    let account = &world.account;
    if arns
        .any(|arn| arn.contains(&format!(":{account}:role/")) && !world.iam.has_role(account, arn))
    {
        return Err("Invalid principal in policy");
    }
    Ok(())
}
