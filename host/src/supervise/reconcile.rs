//! Asks an account's provider after all of its jobs at once, and takes each job's step under its lock.

use std::sync::Arc;
use std::time::Duration;

use farfit_core::{Error, Observation, Result, RunState, Timestamp, TrainDriver};
use futures::future::OptionFuture;
use futures::{StreamExt, stream};
use tokio::time::sleep;

use super::go_on::go_on;
use super::live::Live;
use super::step::step;
use crate::job::{JobFolder, Record};
use crate::lock::LockFile;
use crate::plugins::{Opened, Target};
use crate::{Host, dirs};

pub const STEPS_AT_ONCE: usize = 64;
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(5);
/// A provider that has very many jobs is asked less often.
const PAUSE_FOR_EACH_JOB: Duration = Duration::from_millis(15);
/// While a job waits only for its last machine to be confirmed gone.
const HURRY: Duration = Duration::from_millis(250);

/// What a provider has said of one job.
pub struct Sighting {
    /// As it was before the provider was asked.
    pub record: Record,
    pub observation: Observation,
    asked_at: Timestamp,
    /// `None` if it could not be opened.
    provider: Option<Arc<Opened>>,
}

impl Host {
    fn job_lock_file(&self, id: &str) -> Result<LockFile> {
        dirs::lock_file(&self.dirs.state.join("locks").join(id))
    }

    /// Only the holder of this lock changes a job's record or acts on its run.
    pub(crate) async fn lock_job(&self, id: &str) -> Result<LockFile> {
        self.job_lock_file(id)?.acquired().await
    }

    pub(crate) async fn job_folder(&self, record: &Record) -> Result<JobFolder> {
        self.folder_in(&record.id, &record.target, &record.store).await
    }

    /// A job in a local store needs no plugin to be read.
    pub(crate) async fn folder_in(
        &self,
        id: &str,
        target: &Target,
        store: &farfit_core::Location,
    ) -> Result<JobFolder> {
        let has_settings = store.scheme().filter(|_| !target.settings.0.is_empty());
        let provider = OptionFuture::from(has_settings.map(|_| self.reopen(target, Some(id))));
        Ok(JobFolder::new(&self.place(store, provider.await.transpose()?.as_ref()).await?, id))
    }

    /// One pass over jobs that share an account. It starts no attempt.
    pub(crate) async fn reconcile(&self, records: Vec<Record>) {
        let (sightings, _) = self.observe(records).await;
        stream::iter(sightings).for_each_concurrent(STEPS_AT_ONCE, |seen| self.take_step(seen, false)).await;
    }

    /// Also returns the pause until the provider may be asked again.
    pub(super) async fn observe(&self, records: Vec<Record>) -> (Vec<Sighting>, Duration) {
        let credentials_given = |record: &&Record| {
            let file = (!record.target.secret_keys.is_empty()).then(|| self.credentials_file(&record.id))?;
            file.metadata().and_then(|file| file.modified()).ok()
        };
        let Some(newest) = records.iter().max_by_key(credentials_given) else { return (Vec::new(), Duration::ZERO) };
        let provider = self.reopen(&newest.target, Some(&newest.id)).await;
        let attempts = records.iter().map(Record::attempt).filter(|attempt| !attempt.is_stand_in());
        let runs: Vec<_> = attempts.map(|attempt| attempt.run.clone()).collect();
        let count = runs.len();
        let asked_at = Timestamp::now();
        let observed = async {
            let Opened { proxy, plugin, .. } = &**provider.as_ref().map_err(Clone::clone)?;
            let seen = if runs.is_empty() { Vec::new() } else { proxy.observe(runs).await? };
            if seen.len() != count {
                return Err(proxy.fault("train.observe", &format!("{} answers for {count} runs", seen.len())));
            }
            Ok((seen, Duration::from_millis(plugin.descriptor.pace.poll_ms)))
        };
        let (seen, pause) = observed.await.unwrap_or_else(|error: Error| {
            log::warn!("{error}");
            let unknown = Observation { detail: Some(error.to_string()), ..RunState::Unknown.into() };
            (vec![unknown; records.len()], PAUSE_AFTER_ERROR)
        });
        let (pause, provider) = (pause.max(PAUSE_FOR_EACH_JOB * records.len() as u32), provider.ok());
        let mut seen = seen.into_iter();
        let sighting = |record: Record| {
            let has_run = !record.attempt().is_stand_in() || provider.is_none();
            let observation = has_run.then(|| seen.next()).flatten().unwrap_or_default();
            Sighting { record, observation, asked_at, provider: provider.clone() }
        };
        (records.into_iter().map(sighting).collect(), pause)
    }

    pub(super) async fn take_step(&self, seen: Sighting, may_go_on: bool) {
        let id = seen.record.id.clone();
        self.try_step(seen, may_go_on).await.unwrap_or_else(|error| log::warn!("{id}: {error}"));
    }

    async fn try_step(&self, seen: Sighting, may_go_on: bool) -> Result<()> {
        let Sighting { record: before, observation, asked_at, provider } = seen;
        let (ledger, lock) = (self.ledger()?, self.job_lock_file(&before.id)?);
        if !dirs::locked(lock.try_lock())? {
            return Ok(());
        }
        let mut record = ledger.get(&before.id)?;
        // What was seen before a submit ended says nothing about its run.
        if record.attempt() != before.attempt() || !record.is_active() {
            return Ok(());
        }
        let Some(provider) = provider else {
            let message = observation.detail.map(|detail| format!("its provider cannot be asked: {detail}"));
            let is_news = !record.state.is_final() && record.message != message;
            return if is_news { ledger.save(&Record { message, ..record }) } else { Ok(()) };
        };
        let store = self.place(&record.store, Some(&provider)).await?;
        let world = Live::new(self, &provider, &store, &record);
        step(&world, &mut record, observation, asked_at).await?;
        while may_go_on && go_on(&world, &mut record).await? {
            sleep(HURRY).await;
            record = ledger.get(&before.id)?;
        }
        Ok(())
    }
}
