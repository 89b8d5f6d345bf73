//! Elastic Beanstalk. Messages are worded as AWS's are, where a source gives the wording.

mod applications;
mod branch;
mod catalog;
mod control;
mod describe;
mod environment;
mod events;
mod hooks;
mod logs;
mod moves;
mod operations;
mod options;
mod params;
mod platforms;
mod progress;
mod replacement;
mod saved;
mod script;
mod settings;
mod shell;
mod stacks;
mod state;
mod templates;
mod versions;

use serde_json::json;

pub use super::health::Health;
use super::{ApiError, Call, Reply, World, clock};
pub use control::{Eb, NewEnvironment};
pub use environment::{Ending, Environment, Instance, Status};
pub use options::{OptionKey, Options, Tier};
pub use progress::catch_up;
pub use script::Hidden;
pub use state::{Beanstalk, Event, Version};

/// Applies the rate limit to one call.
pub fn admit(world: &mut World) -> Reply<()> {
    let Some(limit) = world.switches.rate_limit else { return Ok(()) };
    let (left, counted) = world.eb.tokens.unwrap_or((limit.burst, world.now));
    let gained = clock::between(counted, world.now).as_secs_f64() * limit.per_second;
    let tokens = limit.burst.min(left + gained);
    if tokens < 1.0 {
        return Err(ApiError::new("Throttling", "Rate exceeded"));
    }
    world.eb.tokens = Some((tokens - 1.0, world.now));
    Ok(())
}

pub fn execute(world: &mut World, call: &Call, user_agent: &str) -> Reply {
    let reply = answer(world, call);
    if world.switches.trail && !call.is_read() {
        events::trail(world, call, user_agent, reply.as_ref().err());
    }
    reply
}

pub fn answer(world: &mut World, call: &Call) -> Reply {
    match call.operation.as_str() {
        "CreateApplication" => applications::create(world, call),
        "UpdateApplication" => applications::update(world, call),
        "UpdateApplicationResourceLifecycle" => applications::update_lifecycle(world, call),
        "DeleteApplication" => applications::delete(world, call),
        "DescribeApplications" => Ok(applications::describe(world, call)),
        "DescribeAccountAttributes" => Ok(applications::quotas(world)),
        "CreateStorageLocation" => Ok(json!({ "S3Bucket": world.create_storage() })),
        "ListTagsForResource" => applications::list_tags(world, call),
        "UpdateTagsForResource" => applications::update_tags(world, call),

        "CreateApplicationVersion" => versions::create(world, call),
        "UpdateApplicationVersion" => versions::update(world, call),
        "DeleteApplicationVersion" => versions::delete(world, call),
        "DescribeApplicationVersions" => versions::describe(world, call),

        "CreateEnvironment" => operations::create(world, call),
        "UpdateEnvironment" => operations::update(world, call),
        "RestartAppServer" => operations::restart(world, call),
        "AbortEnvironmentUpdate" => operations::abort(world, call),
        "TerminateEnvironment" => operations::terminate(world, call),
        "RebuildEnvironment" => operations::rebuild(world, call),
        "SwapEnvironmentCNAMEs" => operations::swap_cnames(world, call),
        "CheckDNSAvailability" => operations::check_dns(world, call),
        "DescribeEnvironments" => describe::environments(world, call),
        "DescribeEnvironmentHealth" => describe::health(world, call),
        "DescribeEnvironmentResources" => describe::resources(world, call),
        "DescribeInstancesHealth" => describe::instances(world, call),
        "DescribeEvents" => events::describe(world, call),
        "RequestEnvironmentInfo" => logs::request(world, call),
        "RetrieveEnvironmentInfo" => logs::retrieve(world, call),

        "CreateConfigurationTemplate" => templates::create(world, call),
        "UpdateConfigurationTemplate" => templates::update(world, call),
        "DeleteConfigurationTemplate" => templates::delete(world, call),
        "DescribeConfigurationOptions" => templates::describe_options(world, call),
        "DescribeConfigurationSettings" => templates::describe_settings(world, call),
        "ValidateConfigurationSettings" => templates::validate_settings(world, call),

        "ListAvailableSolutionStacks" => Ok(platforms::list()),
        "ListPlatformBranches" => Ok(platforms::branches(world, call)),
        "DescribePlatformVersion" => platforms::describe(world, call),
        "ListPlatformVersions" => platforms::versions(world, call),
        other => Err(ApiError::not_modelled(other)),
    }
}
