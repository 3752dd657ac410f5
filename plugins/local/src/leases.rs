//! Who has which GPU, and who waits for one, in a file that all of a user's jobs share.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;

use farfit_core::process::ProcessRuns;
use farfit_core::{Chips, Context, Labels, Removal, Result};
use serde::{Deserialize, Serialize};

use crate::blocking;
use crate::gpus::Gpu;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub name: String,
    pub wanted: Chips,
    /// The UUIDs that it may take.
    pub candidates: Vec<String>,
    /// Empty while it waits.
    pub held: Vec<String>,
    /// Set on a lease that lasts until it is released. Any other ends with the run of its name.
    pub kept: Option<Labels>,
}

/// In the order of arrival.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Queue(pub Vec<Lease>);

impl Queue {
    /// Joins the queue, or keeps its place, and takes GPUs if it is this lease's turn. Returns what it holds.
    pub fn request(&mut self, name: &str, wanted: &Chips, gpus: &[Gpu], kept: Option<Labels>) -> Vec<Gpu> {
        let place = self.0.iter().position(|lease| lease.name == name).unwrap_or_else(|| {
            let candidates = gpus.iter().map(|gpu| gpu.uuid.clone()).collect();
            self.0.push(Lease { name: name.into(), wanted: wanted.clone(), candidates, held: Vec::new(), kept });
            self.0.len() - 1
        });
        if self.0[place].held.is_empty() {
            // What an earlier lease waits for is left to it, so that small jobs cannot starve a large one.
            let awaited = self.0[..place].iter().filter(|lease| lease.held.is_empty()).flat_map(|l| &l.candidates);
            let taken: Vec<_> = self.0.iter().flat_map(|lease| &lease.held).chain(awaited).collect();
            let mut free: Vec<_> = gpus.iter().filter(|gpu| !taken.contains(&&gpu.uuid)).collect();
            // Programs other than farfit may be using some.
            free.sort_by_key(|gpu| (gpu.used_mib / 1024, gpu.index));
            if let Some(chosen) = free.get(..wanted.count as usize) {
                self.0[place].held = chosen.iter().map(|gpu| gpu.uuid.clone()).collect();
            }
        }
        gpus.iter().filter(|gpu| self.0[place].held.contains(&gpu.uuid)).cloned().collect()
    }

    pub fn release(&mut self, name: &str) {
        self.0.retain(|lease| lease.name != name);
    }
}

#[derive(Clone)]
pub struct Leases {
    folder: PathBuf,
    runs: ProcessRuns,
}

impl Leases {
    pub fn new(folder: PathBuf, runs: ProcessRuns) -> Self {
        Self { folder, runs }
    }

    /// Changes the queue under a lock, after dropping the leases of runs that have ended.
    pub async fn update<T: Send + 'static>(&self, change: impl FnOnce(&mut Queue) -> T + Send + 'static) -> Result<T> {
        let Self { folder, runs } = self.clone();
        let path = folder.join("gpus-1.json");
        let updated = blocking(move || {
            fs::create_dir_all(&folder)?;
            let lock = File::create(folder.join("gpus.lock"))?;
            lock.lock()?;
            let before = match fs::read(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => Queue::default(),
                text => serde_json::from_slice(&text?)?,
            };
            let mut queue = before.clone();
            // The script of a runner that was killed may still be on its GPU.
            let has_ended = |name| !runs.is_alive(name).unwrap_or(false) && runs.kill(name) == Removal::Confirmed;
            let ended: Vec<_> =
                before.0.iter().filter(|lease| lease.kept.is_none() && has_ended(&lease.name)).collect();
            queue.0.retain(|lease| !ended.contains(&lease));
            let answer = change(&mut queue);
            if queue != before {
                let next = tempfile::NamedTempFile::new_in(&folder)?;
                serde_json::to_writer(&next, &queue)?;
                next.as_file().sync_data()?;
                next.persist(&path).map_err(|failed| failed.error)?;
            }
            Ok(answer)
        });
        updated.await.context(|| format!("cannot share out the GPUs through {}", self.folder.display()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn gpus() -> Vec<Gpu> {
        let gpu = |index| Gpu { index, uuid: format!("GPU-{index}"), name: "T4".into(), memory_mib: None, used_mib: 0 };
        (0..4).map(gpu).collect()
    }

    #[test]
    fn a_gpu_that_another_program_uses_is_taken_last() {
        let mut gpus = gpus();
        gpus[0].used_mib = 9000;
        let held = Queue::default().request("a", &Chips { count: 1, model: None }, &gpus, None);
        assert_eq!(held[0].index, 1);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_gpu_is_shared_and_no_waiter_overtaken(steps in prop::collection::vec((0..6u32, any::<bool>()), 0..60)) {
            let mut queue = Queue::default();
            for (job, ends) in steps {
                let wanted = Chips { count: job % 4 + 1, model: None };
                if ends {
                    queue.release(&job.to_string());
                } else {
                    let held = queue.request(&job.to_string(), &wanted, &gpus(), None);
                    prop_assert!(held.is_empty() || held.len() == wanted.count as usize);
                    prop_assert!(queue.0.len() > 1 || !held.is_empty());
                }
                let held: Vec<_> = queue.0.iter().flat_map(|lease| &lease.held).collect();
                prop_assert_eq!(held.iter().collect::<std::collections::BTreeSet<_>>().len(), held.len());
                prop_assert!(queue.0.is_sorted_by_key(|lease| lease.held.is_empty()));
            }
        }
    }
}
