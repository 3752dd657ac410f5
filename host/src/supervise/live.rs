//! The real world of one job: this computer's ledger, the job's store and its provider.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use farfit_core::{Capability, Error, ErrorKind, Pace, Plan, Removal, Result, Run, Timestamp, TrainDriver, retry};

use super::world::{Called, World};
use crate::job::{Area, History, JobFolder, JobSpec, NodeStatus, Phase, Private, Record};
use crate::plugins::Opened;
use crate::storage::Place;
use crate::storage::packs::Unsent;
use crate::submit::{RunnerFiles, carry, places, submission};
use crate::sweep::Kit;
use crate::{Host, Listener, runner, text};

/// Whoever makes one holds the job's lock.
pub struct Live<'a> {
    host: &'a Host,
    provider: &'a Arc<Opened>,
    store: &'a Place,
    folder: JobFolder,
    history: Option<History>,
    /// As the ledger has it.
    saved: Mutex<Option<Record>>,
    /// To be stored before the next create call. What `private` lacks stays as it is.
    pub spec: Option<JobSpec>,
    pub unsent: Unsent,
    pub private: Private,
    pub listener: Listener<'a>,
}

impl<'a> Live<'a> {
    pub fn new(host: &'a Host, provider: &'a Arc<Opened>, store: &'a Place, record: &Record) -> Self {
        Self {
            host,
            provider,
            store,
            folder: JobFolder::new(store, &record.id),
            history: History::of(store, &record.id),
            saved: Mutex::new(Some(record.clone())),
            spec: None,
            unsent: Unsent::default(),
            private: Private::default(),
            listener: &|_| {},
        }
    }

    fn remember(&self, record: &Record) {
        *self.saved.lock().unwrap_or_else(PoisonError::into_inner) = Some(record.clone());
    }

    async fn keep(&self, record: &Record, Private { secrets, recipients }: &Private) -> Result<()> {
        if !secrets.is_empty() {
            self.folder.secrets().put_json(secrets).await?;
        }
        self.host.keep_recipients(record, &self.folder, self.provider, recipients).await
    }

    /// Each file of the first node's newest save, with its checksum.
    async fn files_saved(&self, attempt: u32) -> Result<BTreeSet<(Area, String, u64)>> {
        let files = self.folder.newest_save(attempt, 0).await?.into_iter().flat_map(|(_, manifest)| manifest.files);
        Ok(files.map(|file| (file.area, file.path, file.crc64)).collect())
    }

    /// A service that restarts a run by itself does not say so, but each new runner takes the next attempt's number.
    async fn follow_restarts(&self, record: &mut Record) -> Result<()> {
        while record.attempt().restarts
            && self.folder.node(record.attempt().number + 1, 0).seat().stat().await?.is_some()
        {
            let mut next = record.attempt().clone();
            next.number += 1;
            // The provider bills the run as a whole, so the newest attempt carries all of its time.
            let earlier = record.attempt_mut();
            (earlier.phase, earlier.billed_seconds) = (Phase::Released, Some(0));
            record.attempts.push(next);
        }
        Ok(())
    }
}

/// A bucket that was deleted holds no report and no secret, and never will.
fn unless_store_is_gone<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind == ErrorKind::BadInput => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl World for Live<'_> {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn pace(&self) -> Pace {
        self.provider.plugin.descriptor.pace
    }

    fn name(&self) -> String {
        let system = rustix::system::uname();
        text::digest([system.nodename().to_bytes(), self.host.dirs.state.as_os_str().as_encoded_bytes()])
    }

    fn begin(&self, record: &Record) -> Result<()> {
        self.host.ledger()?.begin(record).map(|()| self.remember(record))
    }

    fn save(&self, record: &Record) -> Result<()> {
        if self.saved.lock().unwrap_or_else(PoisonError::into_inner).as_ref() == Some(record) {
            return Ok(());
        }
        self.host.ledger()?.save(record)?;
        self.remember(record);
        let sweep = record.sweep.as_ref().filter(|_| !record.is_active());
        sweep.map_or(Ok(()), |sweep| Kit::new(self.host, &sweep.id).empty_if_done())
    }

    async fn append(&self, record: &Record) -> Result<bool> {
        let Some(history) = &self.history else { return Ok(true) };
        history.append(record).await
    }

    async fn revision(&self, number: u32) -> Result<Option<Record>> {
        let Some(history) = &self.history else { return Ok(None) };
        Ok(unless_store_is_gone(history.revision(number).await)?.flatten())
    }

    async fn lacks_code(&self) -> bool {
        self.provider.plugin.capabilities().has(&Capability::EARLY_BOOT) && self.folder.spec().stat().await == Ok(None)
    }

    async fn reports(&self, record: &mut Record) -> Result<Vec<Option<NodeStatus>>> {
        let read = async {
            self.follow_restarts(record).await?;
            self.folder.statuses(record.attempt().number, record.attempt().nodes()).await
        };
        Ok(unless_store_is_gone(read.await)?.unwrap_or_else(|| vec![None; record.attempt().nodes() as usize]))
    }

    async fn plan_next(&self, record: &Record) -> Result<Plan> {
        let attempt = record.attempt();
        if let Some(sweep) = record.sweep.as_ref().filter(|_| attempt.phase == Phase::Waiting) {
            let kit = Kit::new(self.host, &sweep.id);
            if attempt.number == 0 {
                JobFolder::create(self.store, &kit.spec_of(record, sweep)?).await?;
            }
            self.keep(record, &kit.private()?).await?;
        }
        runner::salvage(self.host, &self.folder, attempt).await?;
        if record.goes_on()
            && attempt.retry_at.is_none()
            && self.files_saved(attempt.number).await?.is_subset(&self.files_saved(attempt.number - 1).await?)
        {
            return Err(Error::other("it saved nothing new, and would only start over")
                .hint("write checkpoints to FARFIT_CHECKPOINT_DIR, and load them at the start"));
        }
        let (request, order) = (record.next_request(), record.goes_on().then(|| attempt.next_places()));
        let plan = places::plan(self.provider, &request, &record.grants, true).await?;
        let plan = places::prepare(self.provider, &request, plan, order, &record.grants, self.listener).await?;
        RunnerFiles::of(self.host, self.provider, &plan)?.stage(self.host, self.store, self.listener).await?;
        Ok(plan)
    }

    async fn stage(&self, record: &Record, plan: &Plan) -> Result<()> {
        let Self { host, provider, store, folder, .. } = self;
        host.save_credentials(&record.id, provider)?;
        host.ensure_supervisor()?;
        let spec = async {
            match (&self.spec, &self.history) {
                (Some(spec), _) => JobFolder::create(store, spec).await,
                (None, Some(history)) if record.attempts.len() > 1 => history.mark_active().await,
                (None, _) => Ok(()),
            }
        };
        futures::try_join!(
            spec,
            self.unsent.send(host),
            self.keep(record, &self.private),
            folder.claim_attempt(record, plan)
        )?;
        let submission = submission(host, provider, record, plan, &RunnerFiles::of(host, provider, plan)?);
        carry(provider, store, record, &submission, self.listener).await
    }

    async fn submit(&self, record: &Record, plan: &Plan) -> Called {
        let mut tries = 0;
        let called = async {
            let files = RunnerFiles::of(self.host, self.provider, plan)?;
            let submission = submission(self.host, self.provider, record, plan, &files);
            if let Some(name) = &record.request.on {
                self.host.enqueue(self.provider, name, &submission).await?;
            }
            retry(|| {
                tries += 1;
                self.provider.proxy.submit(submission.clone())
            })
            .await
        };
        let outcome = called.await;
        let kind = outcome.as_ref().err().map(|error| error.kind);
        Called { outcome, is_unsure: tries > 1 || matches!(kind, Some(ErrorKind::PluginFault | ErrorKind::Other)) }
    }

    async fn stop(&self, run: &Run) -> Result<Removal> {
        self.provider.proxy.stop(run.clone()).await
    }

    async fn destroy(&self, run: &Run) -> Result<Removal> {
        self.provider.proxy.destroy(run.clone()).await
    }

    async fn tidy(&self, record: &mut Record) -> Result<()> {
        if record.has_secrets {
            unless_store_is_gone(self.folder.remove_secrets().await)?;
        }
        if record.notifies {
            self.host.notify_for_runner(record, &self.folder).await.unwrap_or_else(|error| log::warn!("{error}"));
        }
        if let Some(history) = &self.history {
            // Whoever finds the mark later sees that the job has ended, and removes it.
            history.unmark().await.unwrap_or_else(|error| log::debug!("{error}"));
        }
        if let Err(error) = runner::salvage(self.host, &self.folder, record.attempt()).await {
            let work = self.host.dirs.work(&record.attempt().run.name);
            let left = format!("its files could not be stored ({error}) and are still in {}", work.display());
            record.message = Some(record.message.take().map_or(left.clone(), |message| format!("{message}; {left}")));
        }
        let _ = std::fs::remove_file(self.host.credentials_file(&record.id));
        Ok(())
    }
}
