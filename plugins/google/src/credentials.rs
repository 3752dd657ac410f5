//! Access tokens. gcp_auth's own chain is not used: it asks the metadata address on any computer.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use farfit_core::{Error, ErrorKind, Result, Timestamp, Value, json};
use farfit_http::{TokenCache, causes};
use gcp_auth::{CustomServiceAccount, GCloudAuthorizedUser, TokenProvider};

use crate::api::text;
use crate::errors::SIGN_IN;
use crate::settings::{Settings, read_text};

pub const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

type Fresh = (String, Duration);

fn refused(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Auth, why).hint(SIGN_IN)
}

/// A service account's key, or a file that gcloud wrote.
pub struct KeyFile(Value);

impl KeyFile {
    pub fn read(path: &Path) -> Result<Self> {
        let unreadable = |why: &dyn std::fmt::Display| refused(format!("cannot read {}: {why}", path.display()));
        let content = read_text(path).map_err(|error| unreadable(&error))?;
        serde_json::from_str(&content).map(Self).map_err(|error| unreadable(&error))
    }

    pub fn project(&self) -> Option<String> {
        self.0["project_id"].as_str().or(self.0["quota_project_id"].as_str()).map(Into::into)
    }
}

pub struct Credentials {
    settings: Arc<Settings>,
    pub cache: TokenCache,
    /// The project whose quota a person's calls count against.
    pub quota_project: Option<String>,
}

impl Credentials {
    pub fn new(settings: Arc<Settings>) -> Self {
        let file = settings.credentials_file.as_deref().filter(|_| settings.access_token.is_none());
        let quota_project =
            file.and_then(|file| Some(KeyFile::read(file).ok()?.0["quota_project_id"].as_str()?.into()));
        Self { settings, cache: TokenCache::default(), quota_project }
    }

    pub async fn token(&self) -> Result<String> {
        self.cache.get(self.fetch()).await
    }

    /// Whom the token belongs to.
    pub async fn email(&self) -> Result<String> {
        let key = self.settings.credentials_file.as_deref().filter(|_| self.settings.access_token.is_none());
        if let Some(email) = key.and_then(|file| KeyFile::read(file).ok()?.0["client_email"].as_str().map(Into::into)) {
            return Ok(email);
        }
        let request = http::Request::post(format!("{}/tokeninfo", self.settings.base_url("oauth2")));
        let reply =
            exchange(request.header("authorization", format!("Bearer {}", self.token().await?)), String::new()).await?;
        reply["email"].as_str().map(Into::into).ok_or_else(|| refused("your credentials do not say whose they are"))
    }

    async fn fetch(&self) -> Result<Fresh> {
        let settings = &self.settings;
        if let Some(token) = &settings.access_token {
            return Ok((token.trim().into(), Duration::MAX));
        }

        if let Some(file) = &settings.credentials_file {
            return self.of_file(&KeyFile::read(file)?.0).await;
        }
        if let Some(metadata) = &settings.metadata {
            let none = || refused("this machine has no service account");
            let reply = farfit_core::if_there(metadata.json("instance/service-accounts/default/token").await)?;
            return Ok(of_oauth(&reply.ok_or_else(none)?));
        }
        let none = || refused("no Google credentials were found");
        if !settings.has_gcloud_login {
            return Err(none());
        }
        // It waits for gcloud without yielding.
        let runtime = tokio::runtime::Handle::current();
        let of_gcloud = move || runtime.block_on(async { GCloudAuthorizedUser::new().await?.token(&[SCOPE]).await });
        let token = tokio::task::spawn_blocking(of_gcloud).await?;
        // gcloud hands out the token that it has, however old.
        let token = token.map_err(|_| none())?;
        Ok((token.as_str().into(), Duration::from_secs(300)))
    }

    async fn of_file(&self, file: &Value) -> Result<Fresh> {
        match text(&file["type"]) {
            "service_account" => of_key(file).await,
            "authorized_user" => {
                let fields = ["client_id", "client_secret", "refresh_token"].map(|key| (key, text(&file[key])));
                let form = form_urlencoded::Serializer::new(String::new())
                    .append_pair("grant_type", "refresh_token")
                    .extend_pairs(fields)
                    .finish();
                let request = http::Request::post(format!("{}/token", self.settings.base_url("oauth2")));
                Ok(of_oauth(
                    &exchange(request.header("content-type", "application/x-www-form-urlencoded"), form).await?,
                ))
            }
            "impersonated_service_account" => {
                let (own, _) = Box::pin(self.of_file(&file["source_credentials"])).await?;
                let target = text(&file["service_account_impersonation_url"]).rsplit('/').next().unwrap_or_default();
                let url =
                    format!("{}/v1/projects/-/serviceAccounts/{target}", self.settings.base_url("iamcredentials"));
                let request = http::Request::post(url).header("authorization", format!("Bearer {own}"));
                let body =
                    json!({ "scope": [SCOPE], "delegates": file["delegates"].as_array().unwrap_or(&Vec::new()) });
                let reply = exchange(request.header("content-type", "application/json"), body.to_string()).await?;
                Ok((text(&reply["accessToken"]).into(), until(text(&reply["expireTime"]).parse().unwrap_or_default())))
            }
            other => Err(Error::new(ErrorKind::Auth, format!("farfit cannot use credentials of the type `{other}`"))
                .hint("export CLOUDSDK_AUTH_ACCESS_TOKEN=$(gcloud auth application-default print-access-token)")),
        }
    }
}

async fn of_key(key: &Value) -> Result<Fresh> {
    let whose = format!("the key of {}", text(&key["client_email"]));
    let account = CustomServiceAccount::from_json(&key.to_string());
    let account = account.map_err(|error| refused(format!("{whose} cannot be used: {error}")))?;
    let unreachable = |why: String| Error::new(ErrorKind::Transient, format!("cannot get a token for {whose}: {why}"));
    match tokio::time::timeout(farfit_http::TIMEOUT, account.token(&[SCOPE])).await {
        Ok(Ok(token)) => Ok((token.as_str().into(), until(token.expires_at()))),
        Ok(Err(gcp_auth::Error::Str(_))) => Err(refused(format!("Google does not accept {whose}"))),
        Ok(Err(error)) => Err(unreachable(causes(&error))),
        Err(late) => Err(unreachable(late.to_string())),
    }
}

async fn exchange(request: http::request::Builder, body: String) -> Result<Value> {
    let reply = farfit_http::send(request.body(body.into()).map_err(Error::bad_input)?).await?;
    let body: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
    let why = body["error_description"].as_str().or(body["error"]["message"].as_str()).unwrap_or(text(&body["error"]));
    match reply.status().as_u16() {
        200 => Ok(body),
        429 | 500.. => Err(Error::new(ErrorKind::Transient, format!("Google gives no token: {}", reply.status()))),
        _ => Err(refused(format!("Google does not accept your credentials: {why}"))),
    }
}

fn of_oauth(reply: &Value) -> Fresh {
    (text(&reply["access_token"]).into(), Duration::from_secs(reply["expires_in"].as_u64().unwrap_or_default()))
}

fn until(expiry: Timestamp) -> Duration {
    expiry.duration_since(Timestamp::now()).try_into().unwrap_or_default()
}
