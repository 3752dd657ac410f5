use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Accelerator, Descriptor, Instance, Result, Settings, Storage, TrainDriver};

/// A plugin's entry point. Hand out the interfaces that the descriptor's capabilities name.
#[async_trait]
pub trait Provider: Send + Sync + 'static {
    fn describe() -> Descriptor
    where
        Self: Sized;

    /// Needs no network and no credentials: a dry run opens the provider too.
    async fn open(opening: Opening) -> Result<Self>
    where
        Self: Sized;

    /// Whom the credentials belong to. The host acts on a job only through the account that the job recorded.
    async fn account(&self) -> Result<Account> {
        Ok(Account::default())
    }

    fn instance(&self) -> Option<&dyn Instance> {
        None
    }

    fn accelerator(&self) -> Option<&dyn Accelerator> {
        None
    }

    fn storage(&self) -> Option<&dyn Storage> {
        None
    }

    fn train(&self) -> Option<&dyn TrainDriver> {
        None
    }
}

/// All that a provider is told when it is opened.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Opening {
    pub settings: Settings,
    /// One of the descriptor's `other_drivers`, if the user chose it.
    pub driver: Option<String>,
    /// A folder on this computer that is the provider's own. It may not exist yet.
    pub state_dir: std::path::PathBuf,
    /// The runner opened it on the job's machine: use the machine's identity.
    pub on_machine: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    /// The account, project or subscription that is billed. Empty where there is none.
    pub id: String,
    /// Settings that reopen this same account later, such as a region that was read from the cloud's own files.
    pub settings: Settings,
}
