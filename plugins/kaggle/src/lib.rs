//! The `kaggle` provider: jobs as kernels, and datasets as storage.
//!
//! A kernel can reach no store, so the plugin stands in for one at both ends. What the host writes waits on the laptop
//! and travels as datasets and in the kernel's source. What the runner writes becomes the kernel's output.

mod address;
mod client;
mod credentials;
mod kernel;
mod machines;
mod orders;
mod settings;
mod shapes;
mod storage;
mod train;

use std::sync::Arc;

use farfit_core::{
    Accelerator, Account, Capabilities, Capability, Descriptor, Instance, Opening, Pace, Provider, Result, Storage,
    TrainDriver, async_trait,
};

use crate::client::Client;
use crate::kernel::Kernel;
use crate::settings::Settings;
use crate::storage::Laptop;
use crate::train::Loading;

farfit_core::export_plugin!(Kaggle);

struct Kaggle {
    settings: Settings,
    client: Arc<Client>,
    laptop: Arc<Laptop>,
    loading: Loading,
    /// Set in the runner.
    kernel: Option<Kernel>,
}

#[async_trait]
impl Provider for Kaggle {
    fn describe() -> Descriptor {
        use Capability as C;
        let machines = [C::STOP_INSTANCE, C::GPU, C::TPU, C::MACHINE_TYPE];
        let jobs = [C::WRITE, C::CARRY, C::MOUNTS, C::TIME_LIMIT, C::COST_LIMIT, C::PLATFORM_LOG];
        Descriptor {
            name: "kaggle".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            summary: "Kaggle kernels, with datasets as storage".into(),
            schemes: vec!["kaggle".into()],
            settings: settings::declared(),
            capabilities: Capabilities::of(C::INTERFACES.into_iter().chain(machines).chain(jobs))
                .lacking(C::SECRETS, "Kaggle's API cannot attach a secret, and it keeps a kernel's source")
                .lacking(C::IMAGE, "Kaggle runs its own images only")
                .lacking(C::SHELL, "Kaggle gives no shell on a kernel")
                .lacking(C::KEEP, machines::NOTHING_IS_KEPT)
                .lacking(C::GENTLE_STOP, "Kaggle ends a cancelled kernel at once, with no signal")
                .lacking(C::GPU_WITH_TPU, "a kernel has GPUs or a TPU, not both")
                .lacking(C::SPOT, "Kaggle has one kind of machine, and it is free")
                .lacking(C::NODES, "a kernel is one machine")
                .lacking(C::DISK_SIZE, "a kernel's disk has a fixed size")
                .lacking(
                    C::DISKS,
                    "Kaggle keeps no disks; a dataset is mounted with --input NAME=kaggle://OWNER/DATASET",
                ),
            free: true,
            gb_month_usd: Some(0.0),
            pace: Pace { poll_ms: 500, appear_secs: 60, wind_down_secs: 120 },
            ..Descriptor::default()
        }
    }

    async fn open(opening: Opening) -> Result<Self> {
        farfit_http::warm_up();
        let settings = Settings::load(&opening.settings)?;
        let client = Arc::new(Client::new(settings.clone(), opening.state_dir.join("unzipped")));
        Ok(Self {
            laptop: Arc::new(Laptop::new(client.clone(), opening.state_dir)),
            kernel: opening.on_machine.then(Kernel::open).transpose()?,
            loading: Loading::default(),
            settings,
            client,
        })
    }

    async fn account(&self) -> Result<Account> {
        Ok(Account { id: self.client.user().await?.into(), settings: self.settings.pinned() })
    }

    fn instance(&self) -> Option<&dyn Instance> {
        Some(self)
    }

    fn accelerator(&self) -> Option<&dyn Accelerator> {
        Some(self)
    }

    fn storage(&self) -> Option<&dyn Storage> {
        Some(self)
    }

    fn train(&self) -> Option<&dyn TrainDriver> {
        Some(self)
    }
}

/// Waits for other processes. The lock ends when the file is dropped.
async fn lock(path: std::path::PathBuf) -> Result<std::fs::File> {
    let locked = tokio::task::spawn_blocking(move || {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        let file = std::fs::File::create(path)?;
        file.lock().map(|()| file)
    });
    Ok(locked.await??)
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}
