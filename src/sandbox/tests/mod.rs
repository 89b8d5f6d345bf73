//! The sandbox as the real SDK clients see it.

mod accounts;
mod beanstalk;
mod delivery;
mod faults;
mod settings;
mod storage;
mod wiring;

use std::time::Duration;

use aws_sdk_elasticbeanstalk::error::ProvideErrorMetadata;
use aws_smithy_types::retry::RetryConfig;
use serde_json::json;

use super::*;

const TEMPLATE: &str = include_str!("../../../infra/template.yaml");

/// A sandbox where `shop-prod` runs `v1` on two instances, and `v2` exists.
async fn shop() -> Sandbox {
    let sandbox = Sandbox::start(TEMPLATE, Setup::default()).await;
    let prod = NewEnvironment::new("shop", "shop-prod").label("v1").cname_prefix("shop");
    sandbox.eb().add_environment(prod.option("aws:autoscaling:asg", "MinSize", "2"));
    sandbox.eb().add_version("shop", "v2");
    sandbox
}

fn config(sandbox: &Sandbox) -> aws_config::SdkConfig {
    sandbox.config("test").into_builder().retry_config(RetryConfig::disabled()).build()
}

fn s3(sandbox: &Sandbox) -> aws_sdk_s3::Client {
    aws_sdk_s3::Client::new(&config(sandbox))
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// The error as `code: message`.
fn refusal<T>(result: Result<T, impl ProvideErrorMetadata>) -> String {
    let Err(error) = result else { panic!("the call was accepted") };
    format!("{}: {}", error.code().unwrap_or("none"), error.message().unwrap_or_default())
}

fn beanstalk(sandbox: &Sandbox) -> aws_sdk_elasticbeanstalk::Client {
    aws_sdk_elasticbeanstalk::Client::new(&config(sandbox))
}

fn prod(sandbox: &Sandbox) -> Environment {
    sandbox.eb().environment("shop-prod").unwrap()
}

/// The `Status` of each native event so far.
fn native_events(sandbox: &Sandbox) -> Vec<String> {
    let status = |event: &Value| event["detail"]["Status"].as_str().map(str::to_owned);
    sandbox.published().iter().filter_map(status).collect()
}
