//! Jobs as detached processes. Each runner waits for its own GPUs, so the queue needs no supervisor.

use farfit_core::{
    Admission, Hardware, JobRequest, Observation, Owned, Plan, Removal, Result, Run, Seat, Submission, TrainDriver,
    async_trait,
};

use crate::{Local, blocking, gpus};

#[async_trait]
impl TrainDriver for Local {
    async fn plan(&self, request: JobRequest) -> Result<Plan> {
        let gpus = gpus::choose(&request.hardware).await?.map(|(wanted, _)| wanted);
        Ok(Plan { machine: "this computer".into(), gpus, hourly_usd: Some(0.0), ..Plan::default() })
    }

    async fn submit(&self, submission: Submission) -> Result<()> {
        let command = submission.runner.command(|file| file.location.to_string());
        let runs = self.runs.clone();
        blocking(move || runs.start(&submission, &command)).await
    }

    async fn observe(&self, runs: Vec<Run>) -> Result<Vec<Observation>> {
        Ok(runs.iter().map(|run| self.runs.observe(run)).collect())
    }

    async fn stop(&self, run: Run) -> Result<Removal> {
        Ok(self.runs.stop(&run))
    }

    async fn destroy(&self, run: Run) -> Result<Removal> {
        let runs = self.runs.clone();
        blocking(move || runs.destroy(&run)).await
    }

    async fn list_owned(&self, owner: String) -> Result<Owned> {
        self.runs.list_owned(&owner)
    }

    async fn enter(&self, run: Run, JobRequest { hardware, .. }: JobRequest) -> Result<Admission> {
        // The hardware is the plan's: a job that was planned without a GPU takes none.
        let hardware = Hardware { no_gpu: hardware.gpus.is_none(), ..hardware };
        let mut indices = Vec::new();
        if let Some((wanted, gpus)) = gpus::choose(&hardware).await? {
            let held = self.leases.update(move |queue| queue.request(&run.name, &wanted, &gpus, None)).await?;
            if held.is_empty() {
                return Ok(Admission::Wait("waiting for a free GPU (a job with --nogpu needs none)".into()));
            }
            indices = held.iter().map(|gpu| gpu.index.to_string()).collect();
        }
        // nvidia-smi counts in PCI order, and CUDA by default does not.
        let env = [("CUDA_VISIBLE_DEVICES", indices.join(",")), ("CUDA_DEVICE_ORDER", "PCI_BUS_ID".into())];
        Ok(Admission::Seated(Seat { env: env.map(|(name, value)| (name.into(), value)).into(), ..Seat::default() }))
    }
}
