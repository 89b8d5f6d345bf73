//! STS: who is calling, and keys for a role.

use std::time::Duration;

use serde_json::json;

use super::{ApiError, Call, Reply, World, clock};

/// The key of a role's session is this and the session's name, under which its calls are recorded.
pub const SESSION_KEY: &str = "ASIA-";

pub fn answer(world: &World, call: &Call) -> Reply {
    let caller = &call.caller;
    let user = world.iam_arn(&format!("user/{caller}"));
    match call.operation.as_str() {
        "GetCallerIdentity" => {
            Ok(json!({ "Account": world.account, "Arn": user, "UserId": caller }))
        }
        "AssumeRole" => {
            let role = call.param("RoleArn").unwrap_or_default();
            if !world.iam.has_role(&world.account, role) {
                let message = format!(
                    "User: {user} is not authorized to perform: sts:AssumeRole on resource: {role}"
                );
                return Err(ApiError { status: 403, ..ApiError::new("AccessDenied", message) });
            }
            let session = call.param("RoleSessionName").unwrap_or_default();
            Ok(json!({ "Credentials": {
                "AccessKeyId": format!("{SESSION_KEY}{session}"),
                "SecretAccessKey": "sandbox",
                "SessionToken": "sandbox",
                "Expiration": clock::iso_seconds(world.now + Duration::from_secs(3600)),
            } }))
        }
        other => Err(ApiError::not_modelled(other)),
    }
}
