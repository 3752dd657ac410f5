//! One HTTP client for all that a plugin does, so that certificates are loaded once.

mod json;
mod token;

use std::error::Error as StdError;
use std::sync::LazyLock;
use std::time::Duration;

use farfit_core::{Bytes, Error, ErrorKind, Result};
use reqwest::Client;
use reqwest::redirect::Policy;

pub use crate::json::{items, last_part, text};
pub use crate::token::TokenCache;

/// For a call with a small request and a small reply.
pub const TIMEOUT: Duration = Duration::from_secs(30);

const MOST_REDIRECTS: usize = 5;

fn build(builder: reqwest::ClientBuilder, redirects: Policy) -> Result<Client> {
    let built = builder.connect_timeout(Duration::from_secs(10)).redirect(redirects).build();
    built.map_err(|error| {
        Error::other(format!("cannot set up HTTPS: {}", causes(&error))).hint("install CA certificates")
    })
}

/// It follows no redirect, so credentials go only where they are sent.
pub fn client() -> Result<Client> {
    static CLIENT: LazyLock<Result<Client>> = LazyLock::new(|| build(Client::builder(), Policy::none()));
    CLIENT.clone()
}

/// For a plugin that is being opened: loads the certificates while the host is still busy with other things.
pub fn warm_up() {
    tokio::task::spawn_blocking(client);
}

/// Never for a request with credentials. It sends no `Referer`, which would give a signed address to the next host.
/// After too many redirects, the last is the reply.
pub fn following_client() -> Result<Client> {
    static FOLLOWING: LazyLock<Result<Client>> = LazyLock::new(|| {
        let few = Policy::custom(|hop| if hop.previous().len() > MOST_REDIRECTS { hop.stop() } else { hop.follow() });
        build(Client::builder().referer(false), few)
    });
    FOLLOWING.clone()
}

/// A machine's own credential services must not be reached through a proxy.
fn client_for(host: &str) -> Result<Client> {
    static DIRECT: LazyLock<Result<Client>> = LazyLock::new(|| build(Client::builder().no_proxy(), Policy::none()));
    if host.starts_with("169.254.") || host.ends_with(".internal") { DIRECT.clone() } else { client() }
}

/// Any reply is a success, whatever its status. No reply is a [transient](ErrorKind::Transient) error.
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

/// For a URL's path or query. Slashes stay.
pub fn percent_encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20").replace("%2F", "/")
}

/// An error, then what led to it.
pub fn chain<'a>(error: &'a (dyn StdError + 'static)) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// An error and what led to it, on one line.
pub fn causes(error: &(dyn StdError + 'static)) -> String {
    let text = chain(error).map(ToString::to_string).collect::<Vec<_>>().join(": ");
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
