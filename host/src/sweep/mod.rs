//! Sweeps: one upload, and a job for each point of a grid. The supervisor starts them, a few at a time.

mod admit;
mod grid;
mod kit;

use std::time::Duration;

use farfit_core::{Error, Result, Timestamp};
pub use kit::Kit;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::job::{Phase, Record};
use crate::submit::{self, Ready};
use crate::{DryRun, Event, FitRequest, Host, Job, JobState, Listener, ResumeRequest, text};

const USUAL_CONCURRENCY: u32 = 4;
const POLL: Duration = Duration::from_millis(100);

/// The jobs of a sweep.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Sweep {
    /// For each job, the arguments that follow the request's own.
    pub jobs: Vec<Vec<String>>,
    /// How many run at once.
    pub concurrency: u32,
}

impl Sweep {
    pub fn new(jobs: Vec<Vec<String>>) -> Self {
        Self { jobs, concurrency: USUAL_CONCURRENCY }
    }

    /// From the text of an experiment file in Caliban's format. Errors call it `name`.
    pub fn from_grid(name: &str, text: &str) -> Result<Self> {
        grid::expand(name, text).map(Self::new)
    }

    /// The same from a file, or from standard input for `stdin` or `-`.
    pub fn from_file(path: &std::path::Path) -> Result<Self> {
        let is_input = ["stdin", "-"].iter().any(|word| path.as_os_str() == *word);
        let text = text::read(if is_input { "/dev/stdin".as_ref() } else { path })?;
        Self::from_grid(&path.display().to_string(), &text)
    }

    fn check(&self) -> Result<()> {
        if self.concurrency == 0 || !(1..=grid::MOST_JOBS).contains(&self.jobs.len()) {
            return Err(Error::bad_input(format!(
                "a sweep has 1 to {} jobs, and runs at least one at a time",
                grid::MOST_JOBS
            )));
        }
        Ok(())
    }
}

/// What a job's record says of its sweep.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    pub id: String,
    pub parameters: Vec<String>,
    pub concurrency: u32,
    /// For all that its jobs spend from `since` on.
    pub max_cost_usd: Option<f64>,
    pub since: Timestamp,
}

impl Host {
    /// Sends the code once, and records the jobs as queued. `--max-cost` is for all of them together.
    pub async fn sweep(&self, request: &FitRequest, sweep: &Sweep, listener: Listener<'_>) -> Result<Vec<Job>> {
        sweep.check()?;
        let Ready { job, mut record, store, files, survey } = self.ready_for_all(request, listener).await?;
        let (spec, unsent) = job.send(self, &store, &files, survey, listener).await?;
        unsent.send(self).await?;
        let (id, count) = (spec.id.clone(), sweep.jobs.len());
        Kit::new(self, &id).pack(&spec, &job.private, &job.provider)?;
        let max_cost_usd = record.request.max_cost_usd;
        record.wait_for_turn(&job.plan, self.config.owner());
        let member = |(index, parameters): (usize, &Vec<String>)| {
            let (concurrency, since) = (sweep.concurrency, record.created);
            let sweep =
                Some(Membership { id: id.clone(), parameters: parameters.clone(), concurrency, max_cost_usd, since });
            Record { id: format!("{id}-{:01$}", index + 1, count.to_string().len()), sweep, ..record.clone() }
        };
        let records: Vec<_> = sweep.jobs.iter().enumerate().map(member).collect();
        self.ledger()?.begin_all(&records)?;
        self.ensure_supervisor()?;

        let note = |text: String| listener(Event::Note(text));
        let at_once = count.min(sweep.concurrency as usize);
        note(format!(
            "queued {} as {id}, {at_once} at a time: {}",
            text::count(count, "job"),
            record.attempt().machine
        ));
        job.plan.notes.iter().cloned().for_each(note);
        if !job.provider.plugin.descriptor.free {
            let view = record.view();
            let each = view.hourly_usd.zip(view.max_seconds).map(|(rate, seconds)| rate * seconds as f64 / 3600.0);
            let most = each.map(|each| each * count as f64).into_iter().chain(max_cost_usd).reduce(f64::min);
            let account = view.account.map(|account| format!("billed to {account}; ")).unwrap_or_default();
            note(
                account + &most.map_or("what it may cost is unknown".into(), |most| format!("up to ${most:.2} in all")),
            );
        }
        if !job.provider.plugin.descriptor.same_machine {
            note("the queued ones start only while this computer is on".into());
        }
        Ok(records.iter().map(Record::view).collect())
    }

    pub async fn dry_run_sweep(&self, request: &FitRequest, sweep: &Sweep, listener: Listener<'_>) -> Result<DryRun> {
        sweep.check()?;
        self.dry_run_each(request, &sweep.jobs, listener).await
    }

    /// The id of the sweep that an id, a name or a tag means, if it means one.
    pub async fn sweep_named(&self, typed: &str) -> Result<Option<String>> {
        let ledger = self.ledger()?;
        if ledger.has_sweep(typed)? {
            return Ok(Some(typed.into()));
        }
        let job = ledger.find(typed)?;
        Ok(job.sweep.filter(|_| job.name == typed || job.tag == typed).map(|sweep| sweep.id))
    }

    /// A sweep's jobs in order, or else the one job.
    pub async fn jobs_named(&self, typed: &str) -> Result<Vec<Job>> {
        let Some(id) = self.sweep_named(typed).await? else { return Ok(vec![self.status(typed).await?]) };
        self.catch_up().await?;
        Ok(self.ledger()?.members(&id, false)?.iter().map(Record::view).collect())
    }

    /// Returns once all have ended. Each one that ends meanwhile is an [`Event::Changed`].
    pub async fn wait_all(&self, typed: &str, listener: Listener<'_>) -> Result<Vec<Job>> {
        let mut jobs = self.jobs_named(typed).await?;
        // Nearly always the first is the next to end, so one at a time is watched.
        for job in jobs.iter_mut().filter(|job| !job.released) {
            while self.ledger()?.is_waiting(&job.id)? {
                self.ensure_supervisor()?;
                sleep(POLL).await;
            }
            *job = self.wait(&job.id, &|_| {}).await?;
            listener(Event::Changed(Box::new(job.clone())));
        }
        Ok(jobs)
    }

    /// Those that have not started never will.
    pub async fn cancel_all(&self, typed: &str, listener: Listener<'_>) -> Result<Vec<Job>> {
        if let Some(id) = self.sweep_named(typed).await? {
            self.end_waiting(&id, JobState::Cancelled, None)?;
        }
        let mut active = self.jobs_named(typed).await?;
        active.retain(|job| !job.released);
        active.iter().try_for_each(|job| self.ledger()?.request_cancel(&job.id))?;
        for job in &active {
            self.cancel(&job.id, listener).await?;
        }
        self.jobs_named(typed).await
    }

    /// Queues again those that failed, were cancelled or timed out, with the limits afresh. Of the request, only a new
    /// time or cost limit and whom to notify count.
    pub async fn resume_sweep(&self, id: &str, request: &ResumeRequest) -> Result<Vec<Job>> {
        let mut others = request.clone();
        (others.options.max_cost, others.options.max_time) = (None, None);
        if others.is_change() {
            return Err(
                Error::bad_input("a sweep goes on where it ran").hint("to move its jobs, resume them one by one")
            );
        }
        let mut problems = crate::problems::Problems::default();
        let limits = submit::hardware::request(&request.options, false, &mut problems);
        problems.finish()?;
        self.catch_up().await?;
        let (_lock, ledger) = (self.lock_job(id).await?, self.ledger()?);
        let mut records = ledger.members(id, false)?;
        if records.iter().any(Record::is_active) {
            return Err(Error::bad_input(format!("{id} is still active")).hint("wait for it, or cancel it"));
        }
        records.retain(|record| record.state != JobState::Succeeded);
        let held = Kit::new(self, id).hold().await?;
        let notifies = self.refill_kit(id, &records, request).await?;
        let now = Timestamp::now();
        for record in &mut records {
            if request.options.max_time.is_some() {
                record.request.max_seconds = limits.max_seconds;
            }
            record.sweep.iter_mut().for_each(|sweep| {
                (sweep.since, sweep.max_cost_usd) = (now, limits.max_cost_usd.or(sweep.max_cost_usd))
            });
            record.notifies = notifies;
            record.wait_again(self.config.owner());
        }
        ledger.begin_all(&records)?;
        drop(held);
        self.ensure_supervisor()?;
        self.jobs_named(id).await
    }

    /// Secrets and credentials are read anew, as for any job that is resumed. Says whether anyone is to be notified.
    async fn refill_kit(&self, id: &str, jobs: &[Record], request: &ResumeRequest) -> Result<bool> {
        let first = jobs.first().ok_or_else(|| Error::bad_input(format!("every job of {id} has succeeded")))?;
        let (kit, provider) = (Kit::new(self, id), self.reopen(&first.target, None).await?);
        let spec = kit.template()?;
        submit::require_unexpired(&self.place(&first.store, Some(&provider)).await?, &spec, jobs).await?;
        let private = self.private_anew(&spec, request)?;
        kit.pack(&spec, &private, &provider).map(|()| !private.recipients.is_empty())
    }

    pub(crate) fn end_waiting(&self, id: &str, state: JobState, message: Option<String>) -> Result<()> {
        let ledger = self.ledger()?;
        let mut waiting = ledger.waiting(id, u32::MAX)?;
        for record in &mut waiting {
            record.end(state, message.clone(), Timestamp::now());
            record.attempt_mut().phase = Phase::Released;
        }
        ledger.save_if_waiting(&waiting)?;
        Kit::new(self, id).empty_if_done()
    }
}
