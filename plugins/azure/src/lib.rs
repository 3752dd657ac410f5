//! The `azure` provider: virtual machines, in a resource group for each job, and Blob Storage.

mod accelerator;
mod accounts;
mod arm;
mod backstop;
mod blobs;
mod credentials;
mod disks;
mod instance;
mod jobs;
mod login;
mod machines;
mod metadata;
mod preflight;
mod prices;
mod registry;
mod roles;

mod settings;
mod shape;
mod sizes;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;

use farfit_core::{
    Accelerator, Account, Capability, Descriptor, Instance, Opening, Pace, Provider, Result, Storage, TrainDriver,
    async_trait,
};
use farfit_objects::Objects;
use farfit_vm::Vms;

use crate::arm::Arm;
use crate::blobs::Blobs;
use crate::credentials::{Audience, Credentials};
use crate::settings::Settings;

farfit_core::export_plugin!(Plugin);

/// One subscription.
struct Azure {
    settings: Arc<Settings>,
    credentials: Arc<Credentials>,
    arm: Arm,
    compute: azure_mgmt_compute::Client,
    objects: Objects<Blobs>,
    looks: machines::Pacer,
    prices: farfit_prices::Cache,
    state_dir: PathBuf,
    on_machine: bool,
}

struct Plugin {
    azure: Arc<Azure>,
    driver: Vms,
}

#[async_trait]
impl Provider for Plugin {
    fn describe() -> Descriptor {
        Descriptor {
            name: "azure".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            summary: "Azure GPU VMs, with Blob Storage".into(),
            schemes: vec!["az".into()],
            settings: settings::declared(),
            capabilities: farfit_vm::all_capabilities(Capability::GPU)
                .lacking(Capability::TPU, "Azure has no TPUs")
                .lacking(Capability::GPU_WITH_TPU, "Azure has no TPUs"),
            gb_month_usd: Some(prices::BLOB_GB_MONTH_USD),
            // A create call that lands late finds its group gone, so little patience is needed.
            pace: Pace { poll_ms: 1000, appear_secs: 10, ..Pace::default() },
            ..Descriptor::default()
        }
    }

    async fn open(opening: Opening) -> Result<Self> {
        farfit_http::warm_up();
        let settings = Arc::new(Settings::load(&opening).await?);
        let credentials = Arc::new(Credentials::new(settings.clone(), opening.on_machine));
        let arm = Arm::new(&settings.endpoint, credentials.clone())?;
        let azure = Arc::new(Azure {
            compute: arm.compute()?,
            objects: Objects(Blobs::new(settings.clone(), credentials.clone(), arm.clone())),
            looks: machines::Pacer::default(),
            prices: farfit_prices::Cache::new(&opening.state_dir, prices::SOURCE),
            state_dir: opening.state_dir,
            on_machine: opening.on_machine,
            settings,
            credentials,
            arm,
        });
        Ok(Self { driver: Vms::new(azure.clone()), azure })
    }

    /// Resources are named with their subscription, so "not found" means the same whoever asks.
    async fn account(&self) -> Result<Account> {
        let Azure { credentials, settings, .. } = &*self.azure;
        credentials.token(Audience::Management).await?;
        Ok(Account { id: settings.subscription()?.into(), settings: settings.pinned() })
    }

    fn instance(&self) -> Option<&dyn Instance> {
        Some(&*self.azure)
    }

    fn accelerator(&self) -> Option<&dyn Accelerator> {
        Some(&*self.azure)
    }

    fn storage(&self) -> Option<&dyn Storage> {
        Some(&self.azure.objects)
    }

    fn train(&self) -> Option<&dyn TrainDriver> {
        Some(&self.driver)
    }
}
