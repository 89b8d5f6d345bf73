//! `sandbox`: the stand-in for AWS on loopback, with the controller attached.

use std::collections::BTreeMap;
use std::env;
use std::sync::Arc;

use aws_smithy_http_client::{
    Connector,
    tls::{Provider, rustls_provider::CryptoMode},
};
use aws_smithy_runtime_api::{box_error::BoxError, client::http::HttpConnector};
use aws_smithy_types::{body::SdkBody, byte_stream::ByteStream};
use serde_json::Value;
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::{
    cli::{Exit, Exited, Out, Stop},
    controller::IGNORED,
    local,
    sandbox::{BUCKET, Function, Sandbox, Setup, TABLE},
};

pub async fn run(out: &Out, port: u16, empty: bool, lambda_url: Option<String>) -> Exited {
    let lines = fmt::layer().with_writer(std::io::stderr).with_target(false);
    let ours = Targets::new().with_target("beanpole", Level::INFO);
    tracing_subscriber::registry().with(lines).with(ours.with_target(IGNORED, Level::WARN)).init();

    let sandbox = local::start(Setup::real_time()).await;
    let fix = "choose another, or leave --port out";
    let busy = |error| Stop::failed(format!("port {port} cannot be used ({error}): {fix}"));
    let address = sandbox.serve(port).await.map_err(busy)?;
    match lambda_url {
        Some(url) => attach_processes(&sandbox, &url),
        None => local::attach(&sandbox, false),
    }
    if !empty {
        local::add_shop(&sandbox);
    }
    let unproxied =
        unproxied(["NO_PROXY", "no_proxy"].map(|name| env::var(name).unwrap_or_default()));
    let variables = BTreeMap::from([
        ("AWS_ENDPOINT_URL", format!("http://{address}")),
        ("AWS_REGION", sandbox.region()),
        ("AWS_DEFAULT_REGION", sandbox.region()),
        ("AWS_ACCESS_KEY_ID", "sandbox".into()),
        ("AWS_SECRET_ACCESS_KEY", "sandbox".into()),
        ("AWS_EC2_METADATA_DISABLED", "true".into()),
        ("BEANPOLE_BUCKET", BUCKET.into()),
        ("BEANPOLE_TABLE", TABLE.into()),
        ("NO_PROXY", unproxied.clone()),
        ("no_proxy", unproxied),
    ]);
    out.value(&variables);
    out.line("unset AWS_PROFILE AWS_SESSION_TOKEN");
    for (name, value) in &variables {
        out.line(format!("export {name}={}", quoted(value)));
    }
    out.progress(
        "Paste those lines into another shell. Ctrl-C stops the sandbox, and nothing is kept.",
    );
    tokio::select! {
        () = sandbox.run() => {}
        stopped = tokio::signal::ctrl_c() => stopped?,
    }
    Ok(Exit::Fine)
}

/// The hosts that no proxy is used for: those in the user's lists, and the sandbox.
fn unproxied(lists: [String; 2]) -> String {
    let listed = lists.iter().flat_map(|list| list.split(',')).map(str::trim);
    let mut hosts = Vec::new();
    for host in listed.chain(["127.0.0.1"]) {
        // Most programs take `*` for every host only when it stands alone.
        if host == "*" {
            return host.into();
        }
        if !host.is_empty() && !hosts.contains(&host) {
            hosts.push(host);
        }
    }
    hosts.join(",")
}

/// A value as a shell needs it.
fn quoted(value: &str) -> String {
    if value.chars().all(|it| it.is_ascii_alphanumeric() || "-_.,:/".contains(it)) {
        value.into()
    } else {
        format!("'{}'", value.replace('\'', r"'\''"))
    }
}

fn attach_processes(sandbox: &Sandbox, lambda_url: &str) {
    let tls = Provider::Rustls(CryptoMode::AwsLc);
    let client = Arc::new(Connector::builder().tls_provider(tls).build());
    for (function, name) in [
        (Function::Register, "beanpole-register"),
        (Function::Reconcile, "beanpole-reconcile"),
        (Function::Cleanup, "beanpole-cleanup"),
    ] {
        let url = format!("{lambda_url}/2015-03-31/functions/{name}/invocations");
        let client = client.clone();
        sandbox.attach(function, move |payload, _| {
            let (client, url) = (client.clone(), url.clone());
            Box::pin(async move {
                invoke(&client, &url, &payload).await.map_err(|error| {
                    tracing::warn!(%url, %error, "an invocation failed");
                    error.to_string()
                })
            })
        });
    }
}

async fn invoke(client: &Connector, url: &str, payload: &Value) -> Result<Value, BoxError> {
    let request = http::Request::post(url).body(SdkBody::from(payload.to_string()))?;
    let response = client.call(request.try_into()?).await?;
    let failed =
        !response.status().is_success() || response.headers().contains_key("x-amz-function-error");
    let body = ByteStream::new(response.into_body()).collect().await?.into_bytes();
    if failed {
        return Err(String::from_utf8_lossy(&body).into());
    }
    Ok(serde_json::from_slice(&body)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_is_added_to_the_hosts_that_the_user_keeps_from_a_proxy() {
        for (lists, exported) in [
            (["", ""], "127.0.0.1"),
            (["a.test, 127.0.0.1", "b.test,a.test"], "a.test,127.0.0.1,b.test"),
            (["*.test", ""], "'*.test,127.0.0.1'"),
            (["*", ""], "'*'"),
            (["", "it's"], r"'it'\''s,127.0.0.1'"),
        ] {
            assert_eq!(quoted(&unproxied(lists.map(String::from))), exported);
        }
    }
}
