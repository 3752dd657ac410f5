//! Partitions as offers. Nothing is kept outside a job.

use farfit_core::{Accelerator, Device, DeviceRequest, Error, Hardware, Offer, Removal, Result, async_trait};

use crate::{Slurm, partitions};

pub const NOTHING_IS_KEPT: &str = "a cluster lends its GPUs to jobs only; `salloc` gives a shell on one";

#[async_trait]
impl Accelerator for Slurm {
    async fn offers(&self, wanted: Hardware) -> Result<Vec<Offer>> {
        let mut offers = Vec::new();
        let all = partitions::all(&self.login, wanted.machine_type.is_some()).await;
        for partition in all.map_err(|error| self.login.unless_no_cluster(error))? {
            let plain = Offer { machine_type: partition.name, ..Offer::default() };
            if wanted.gpus.is_none() && (wanted.no_gpu || partition.gpus.is_empty()) {
                offers.push(plain);
                continue;
            }
            let fitting =
                partition.gpus.iter().filter(|own| wanted.gpus.iter().all(|chips| own.distance_from(chips).is_some()));
            offers.extend(fitting.map(|gpus| Offer { gpus: Some(gpus.chips()), ..plain.clone() }));
        }
        offers.retain(|offer| wanted.machine_type.iter().all(|name| *name == offer.machine_type));
        Ok(offers)
    }

    async fn up(&self, _request: DeviceRequest) -> Result<Device> {
        Err(Error::unsupported(NOTHING_IS_KEPT))
    }

    async fn device(&self, _name: String) -> Result<Option<Device>> {
        Ok(None)
    }

    async fn devices(&self, _owner: String) -> Result<Vec<Device>> {
        Ok(Vec::new())
    }

    async fn down(&self, _name: String) -> Result<Removal> {
        Ok(Removal::Confirmed)
    }
}
