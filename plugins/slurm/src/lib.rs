//! The `slurm` provider: jobs as batch jobs, and the cluster's shared file system as storage.
//!
//! The user's side does everything through a shell on a login node, reached directly or with `ssh`. The runner's side
//! uses the same folders as plain files.

mod login;
mod offers;
mod partitions;
mod paths;
mod settings;
mod storage;
mod train;

use std::sync::Arc;

use farfit_core::{
    Accelerator, Account, Capabilities, Capability, Descriptor, Opening, Pace, Provider, Result, Storage, TrainDriver,
    async_trait,
};

use crate::login::Login;
use crate::settings::Settings;
use crate::storage::{Mounted, Remote};
use crate::train::{Node, Watcher};

farfit_core::export_plugin!(Slurm);

struct Slurm {
    settings: Settings,
    login: Arc<Login>,
    storage: Box<dyn Storage>,
    watcher: Watcher,
    /// Set in the runner.
    node: Option<Node>,
}

#[async_trait]
impl Provider for Slurm {
    fn describe() -> Descriptor {
        use Capability as C;
        let interfaces = [C::ACCELERATOR, C::STORAGE, C::TRAIN];
        let jobs = [C::WRITE, C::MOUNTS, C::GPU, C::MACHINE_TYPE, C::NODES, C::SECRETS, C::TIME_LIMIT, C::PLATFORM_LOG];
        let not_yours = "a cluster's nodes are its administrators' to start and stop";
        let shared_files = "jobs use the cluster's shared file system";
        Descriptor {
            name: "slurm".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            summary: "A Slurm cluster, from its login node or over SSH".into(),
            schemes: vec![paths::SCHEME.into()],
            settings: settings::declared(),
            capabilities: Capabilities::of(interfaces.into_iter().chain(jobs))
                .lacking(C::INSTANCE, not_yours)
                .lacking(C::STOP_INSTANCE, not_yours)
                .lacking(C::KEEP, offers::NOTHING_IS_KEPT)
                .lacking(C::SHELL, offers::NOTHING_IS_KEPT)
                .lacking(C::TPU, "it asks Slurm for GPUs only")
                .lacking(C::SPOT, "the partition or the QOS decides whether a job may be preempted")
                .lacking(C::IMAGE, "clusters seldom allow Docker or Podman; use the `modules` and `setup` settings")
                .lacking(C::COST_LIMIT, "Slurm tells no prices; use --max-time")
                .lacking(C::DISK_SIZE, shared_files)
                .lacking(C::DISKS, shared_files),
            free: true,
            pace: Pace { poll_ms: 1000, appear_secs: 60, wind_down_secs: 1800 },
            ..Descriptor::default()
        }
    }

    async fn open(opening: Opening) -> Result<Self> {
        let settings = Settings::load(&opening.settings)?;
        let login = Login::shared(&settings.route);
        let storage: Box<dyn Storage> = if opening.on_machine {
            Box::new(Mounted)
        } else {
            Box::new(Remote { login: login.clone(), cluster: settings.cluster().into() })
        };
        let node = opening.on_machine.then(Node::open).transpose()?;
        Ok(Self { settings, login, storage, watcher: Watcher::default(), node })
    }

    async fn account(&self) -> Result<Account> {
        let user = self.login.text(&["slurm_user"]).await.map_err(|error| self.login.unless_no_cluster(error))?;
        Ok(Account { id: format!("{}@{}", user.trim(), self.settings.cluster()), settings: self.settings.pinned() })
    }

    fn accelerator(&self) -> Option<&dyn Accelerator> {
        Some(self)
    }

    fn storage(&self) -> Option<&dyn Storage> {
        Some(&*self.storage)
    }

    fn train(&self) -> Option<&dyn TrainDriver> {
        Some(self)
    }
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}
