use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Chips, Hardware, Labels, Machine, MachineState, Removal, Result};

/// Accelerators that are kept by name, apart from any job.
#[async_trait]
pub trait Accelerator: Send + Sync {
    /// What can be had that matches `wanted`.
    async fn offers(&self, wanted: Hardware) -> Result<Vec<Offer>>;

    /// Returns once the request is accepted. Repeating it adopts what exists under that name.
    async fn up(&self, request: DeviceRequest) -> Result<Device>;

    /// `None` only when the provider says that it does not exist.
    async fn device(&self, name: String) -> Result<Option<Device>>;

    /// Those that carry this owner's label.
    async fn devices(&self, owner: String) -> Result<Vec<Device>>;

    /// Releases it. One that is gone already is a success.
    async fn down(&self, name: String) -> Result<Removal>;
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Offer {
    pub machine_type: String,
    pub gpus: Option<Chips>,
    pub tpus: Option<Chips>,
    /// For each accelerator.
    pub memory_gb: Option<f64>,
    pub zone: Option<String>,
    pub spot: bool,
    /// For one machine. An unknown price is `None`, never zero.
    pub hourly_usd: Option<f64>,
    /// Where the price is from, and its date.
    pub price_source: Option<String>,
    /// Where use is rationed by time.
    pub quota_left_secs: Option<u64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeviceRequest {
    pub name: String,
    pub hardware: Hardware,
    pub labels: Labels,
}

/// A kept accelerator, with the machine that holds it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    pub machine: Machine,
    pub gpus: Option<Chips>,
    pub tpus: Option<Chips>,
    /// What is wrong with it, if the provider reports anything.
    pub fault: Option<String>,
    pub hourly_usd: Option<f64>,
}

impl Device {
    pub fn usable(&self) -> bool {
        self.machine.state == MachineState::Running && self.fault.is_none()
    }
}
