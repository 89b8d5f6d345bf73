//! The two ways in: an SDK client that needs no socket, and a server on loopback.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Weak};

use aws_config::identity::IdentityCache;
use aws_config::stalled_stream_protection::StalledStreamProtectionConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_smithy_async::rt::sleep::TokioSleep;
use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use aws_smithy_types::byte_stream::ByteStream;
use aws_smithy_types::retry::RetryConfig;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use super::wire::Request;
use super::{Shared, dispatch::dispatch};

pub fn config(shared: &Arc<Shared>, caller: &str) -> SdkConfig {
    let connector = InProcess { shared: Arc::downgrade(shared), caller: caller.to_owned() };
    let connector = SharedHttpConnector::new(connector);
    let keys = Credentials::new("sandbox", "sandbox", None, None, "sandbox");
    SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new(shared.with(|world| world.region.clone())))
        // Never dialled. An address in place of a name makes S3 clients use path-style URLs.
        .endpoint_url("http://127.0.0.1:1")
        .credentials_provider(SharedCredentialsProvider::new(keys))
        .identity_cache(IdentityCache::no_cache())
        .http_client(http_client_fn(move |_, _| connector.clone()))
        .time_source(shared.clock.clone())
        .sleep_impl(TokioSleep::new())
        .retry_config(RetryConfig::standard())
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        .build()
}

pub async fn serve(shared: &Arc<Shared>, port: u16) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    let address = listener.local_addr()?;
    let shared = shared.clone();
    tokio::spawn(async move {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Out of file descriptors, most likely; some will be closed soon.
                tokio::time::sleep(std::time::Duration::from_millis(50)).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            let shared = shared.clone();
            let service = hyper::service::service_fn(move |r| answer(shared.clone(), r));
            let server = hyper::server::conn::http1::Builder::new();
            tokio::spawn(server.serve_connection(TokioIo::new(stream), service));
        }
    });
    Ok(address)
}

async fn answer(
    shared: Arc<Shared>,
    request: http::Request<Incoming>,
) -> Result<http::Response<Full<bytes::Bytes>>, BoxError> {
    let (parts, body) = request.into_parts();
    let request = Request::from_parts(parts, body.collect().await?.to_bytes());
    Ok(dispatch(&shared, None, request).await?.map(Full::new))
}

/// This connector holds the sandbox weakly, since handlers hold clients and would keep it for ever.
#[derive(Clone, Debug)]
struct InProcess {
    shared: Weak<Shared>,
    caller: String,
}

impl HttpConnector for InProcess {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let Self { shared, caller } = self.clone();
        let sent = async move {
            let shared = shared.upgrade().ok_or("the sandbox has been dropped")?;
            let (parts, body) = request.try_into_http1x()?.into_parts();
            let body = ByteStream::new(body).collect().await?.into_bytes();
            let response = dispatch(&shared, Some(&caller), Request::from_parts(parts, body));
            Ok(response.await?.map(SdkBody::from).try_into()?)
        };
        HttpConnectorFuture::new(async { sent.await.map_err(ConnectorError::io) })
    }
}
