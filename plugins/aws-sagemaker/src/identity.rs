//! Who makes a call: the user, or the execution role where the user may only assume it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use aws_credential_types::Credentials;
use farfit_core::{Error, ErrorKind, Result, log};
use serde::Deserialize;
use tokio::sync::OnceCell;

use crate::api::Call;
use crate::credentials::{self, Cache, Temporary};
use crate::settings::Settings;

pub struct Identities {
    settings: Arc<Settings>,
    own: Cache,
    role: Cache,
    own_account: OnceCell<String>,
}

impl Identities {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, own: Cache::default(), role: Cache::default(), own_account: OnceCell::new() }
    }

    async fn own(&self) -> Result<Credentials> {
        self.own.get(Box::pin(credentials::load(&self.settings))).await
    }

    async fn own_account(&self) -> Result<&String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Caller {
            account: String,
        }
        let call = Call::query(&self.settings, "sts", "GetCallerIdentity", &[]);
        self.own_account.get_or_try_init(async || Ok(call.result::<Caller>(&self.own().await?).await?.account)).await
    }

    /// The account in the role's ARN, if it was given by one.
    fn role_account(&self) -> Option<&str> {
        self.settings.role_name.as_deref()?.strip_prefix("arn:")?.split(':').nth(3)
    }

    /// Where jobs are created and billed.
    pub async fn account(&self) -> Result<String> {
        let own = self.own_account().await?;
        Ok(self.role_account().unwrap_or(own).into())
    }

    async fn assumed(&self) -> Result<Credentials> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Assumed {
            credentials: Temporary,
        }
        let assume = async {
            let role = self.settings.role_name.as_deref().ok_or_else(|| Error::bad_input("no role is set"))?;
            let arn = role_arn(&self.settings, role, self.own_account().await?);
            let call =
                Call::query(&self.settings, "sts", "AssumeRole", &[("RoleArn", &arn), ("RoleSessionName", "farfit")]);
            Ok(call.result::<Assumed>(&self.own().await?).await?.credentials.into())
        };
        self.role.get(assume).await
    }

    /// A role of another account must always be assumed: the user's own account knows nothing of its jobs.
    async fn is_foreign(&self) -> Result<bool> {
        Ok(if let Some(account) = self.role_account() { account != self.own_account().await? } else { false })
    }
}

/// Right for a role without a path. IAM knows the ARN of any.
pub fn role_arn(settings: &Settings, role: &str, account: &str) -> String {
    if role.starts_with("arn:") {
        role.into()
    } else {
        format!("arn:{}:iam::{account}:role/{role}", settings.partition())
    }
}

/// The identity that one service is called with. It keeps to whichever last worked.
#[derive(Clone)]
pub struct Signer {
    identities: Arc<Identities>,
    as_role: Arc<AtomicBool>,
}

impl Signer {
    pub fn new(identities: &Arc<Identities>) -> Self {
        Self { identities: identities.clone(), as_role: Arc::default() }
    }

    pub async fn credentials(&self) -> Result<Credentials> {
        let as_role = self.as_role.load(Ordering::Relaxed) || self.identities.is_foreign().await?;
        if as_role { self.identities.assumed().await } else { self.identities.own().await }
    }

    /// Makes the call, and once more with fresh credentials or the other identity if that may be what it takes.
    pub async fn attempt<T, F: Future<Output = Result<T>>>(&self, call: impl Fn() -> F) -> Result<T> {
        let was_role = self.as_role.load(Ordering::Relaxed);
        let refusal = match call().await {
            Err(error) if matches!(error.kind, ErrorKind::Auth | ErrorKind::Permission) => error,
            outcome => return outcome,
        };
        if refusal.kind == ErrorKind::Auth {
            self.identities.own.forget().await;
            self.identities.role.forget().await;
            return call().await;
        }
        if let Err(error) = self.identities.assumed().await {
            log::debug!("the execution role cannot be assumed: {error}");
            return Err(refusal);
        }
        self.as_role.store(!was_role, Ordering::Relaxed);
        match call().await {
            Err(error) if error.kind == ErrorKind::Permission => {
                self.as_role.store(was_role, Ordering::Relaxed);
                Err(refusal)
            }
            outcome => outcome,
        }
    }
}

impl fmt::Debug for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Signer")
    }
}
