//! One HTTP client for the SDK, the object store and the plain calls, so that certificates are loaded once.

use std::sync::LazyLock;
use std::time::Duration;

use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use farfit_core::{Bytes, Error, ErrorKind, Result};
use reqwest::Client;

use crate::errors::causes;

/// For a call with a small request and a small reply.
pub const TIMEOUT: Duration = Duration::from_secs(30);

fn build(builder: reqwest::ClientBuilder) -> Result<Client> {
    let built = builder.connect_timeout(Duration::from_secs(10)).redirect(reqwest::redirect::Policy::none()).build();
    built.map_err(|error| {
        Error::other(format!("cannot set up HTTPS: {}", causes(&error))).hint("install CA certificates")
    })
}

pub fn client() -> Result<Client> {
    static CLIENT: LazyLock<Result<Client>> = LazyLock::new(|| build(Client::builder()));
    CLIENT.clone()
}

/// A machine's own credential services must not be reached through a proxy.
fn client_for(host: &str) -> Result<Client> {
    static DIRECT: LazyLock<Result<Client>> = LazyLock::new(|| build(Client::builder().no_proxy()));
    if host.starts_with("169.254.") { DIRECT.clone() } else { client() }
}

pub async fn send(request: http::Request<Vec<u8>>) -> Result<http::Response<Bytes>> {
    let host = request.uri().host().unwrap_or_default().to_owned();
    let failed = |error: reqwest::Error| {
        let kind = if error.is_builder() { ErrorKind::BadInput } else { ErrorKind::Transient };
        Error::new(kind, format!("cannot reach {host}: {}", causes(&error.without_url())))
    };
    let mut request = reqwest::Request::try_from(request).map_err(failed)?;
    *request.timeout_mut() = Some(TIMEOUT);
    let reply = client_for(&host)?.execute(request).await.map_err(failed)?;
    let mut response = http::Response::new(Bytes::new());
    (*response.status_mut(), *response.headers_mut()) = (reply.status(), reply.headers().clone());
    *response.body_mut() = reply.bytes().await.map_err(failed)?;
    Ok(response)
}

/// The SDK's transport. `sts` is where its own calls to STS go, for a profile that assumes a role.
#[derive(Debug, Clone, Default)]
pub struct Transport {
    pub sts: Option<String>,
}

impl HttpConnector for Transport {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let sts = self.sts.clone();
        let exchange = async move {
            let request = request.try_into_http1x().map_err(Error::other)?;
            let mut request = request.map(|body| body.bytes().unwrap_or_default().to_vec());
            // The SDK takes that endpoint from the process's environment alone, which the supervisor lacks.
            if let Some((endpoint, signed_for)) = sts.zip(request.uri().host().filter(|host| host.starts_with("sts.")))
            {
                let host = signed_for.parse().map_err(Error::other)?;
                request.headers_mut().insert(http::header::HOST, host);
                *request.uri_mut() = endpoint.parse().map_err(Error::other)?;
            }
            HttpResponse::try_from(send(request).await?.map(SdkBody::from)).map_err(Error::other)
        };
        HttpConnectorFuture::new(async { exchange.await.map_err(|error| ConnectorError::io(error.into())) })
    }
}

pub fn for_sdk(connector: impl HttpConnector + 'static) -> SharedHttpClient {
    let shared = SharedHttpConnector::new(connector);
    http_client_fn(move |_, _| shared.clone())
}
