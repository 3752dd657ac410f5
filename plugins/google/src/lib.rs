//! All that `gcp-gpu` and `gcp-tpu` share: credentials, calls, `gs://`, and the machines of Compute Engine and of the
//! TPU API. A plugin adds its [`Range`] of hardware.

mod accelerator;
mod api;
mod credentials;
mod disks;
mod errors;
mod gcs;
mod idle;
mod instance;
mod jobs;
mod local_ssd;
mod login;
mod machines;
mod metadata;
mod preflight;
mod prices;
mod registry;
mod settings;
mod several;
mod shape;
mod slices;
pub mod tpus;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;

use farfit_core::{Account, Capability, Descriptor, Opening, Pace, Result, Storage};
use farfit_objects::Objects;

pub use crate::api::{Api, Call, items, last_part, number, text, time};
pub use crate::errors::{Cause, Refusal, from_status};
use crate::gcs::Gcs;
pub use crate::machines::labels_of;
pub use crate::prices::disk_hourly_usd;
pub use crate::settings::{Settings, check_word, region_of};
pub use crate::shape::{Fitted, Kind, Provisioning, Range, Shape};

/// One project, seen through one plugin.
pub struct Google {
    pub settings: Arc<Settings>,
    pub api: Arc<Api>,
    objects: Objects<Gcs>,
    range: Box<dyn Range>,
    prices: farfit_prices::Cache,
    state_dir: PathBuf,
}

impl Google {
    pub async fn open(opening: &Opening, range: impl Range + 'static) -> Result<Arc<Self>> {
        farfit_http::warm_up();
        let settings = Arc::new(Settings::load(opening).await?);
        let api = Arc::new(Api::new(settings.clone()));
        let (objects, state_dir) = (Objects(Gcs::new(api.clone())), opening.state_dir.clone());
        let prices = farfit_prices::Cache::new(&state_dir, prices::SOURCE);
        Ok(Arc::new(Self { settings, api, objects, range: Box::new(range), prices, state_dir }))
    }

    pub fn objects(&self) -> &dyn Storage {
        &self.objects
    }

    /// Resources are named with their project, so "not found" means the same whoever asks.
    pub async fn account(&self) -> Result<Account> {
        self.api.credentials.token().await?;
        Ok(Account { id: self.settings.project()?.into(), settings: self.settings.pinned() })
    }
}

/// What both plugins declare. They have the same settings, so that `[providers.gcp]` serves both.
pub fn descriptor(name: &str, summary: &str, accelerator: Capability) -> Descriptor {
    Descriptor {
        name: name.into(),
        version: env!("CARGO_PKG_VERSION").into(),
        summary: summary.into(),
        aliases: vec!["gcp".into()],
        schemes: vec!["gs".into()],
        settings: settings::declared(),
        capabilities: farfit_vm::all_capabilities(accelerator)
            .lacking(Capability::GPU_WITH_TPU, "no Google machine has both GPUs and a TPU"),
        gb_month_usd: Some(prices::BUCKET_GB_MONTH_USD),
        pace: Pace { poll_ms: 1000, appear_secs: 60, ..Pace::default() },
        ..Descriptor::default()
    }
}
