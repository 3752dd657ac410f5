//! Jobs: listing, following, cancelling and fetching them.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use farfit::core::log::Level;
use farfit::{Error, Event, FetchOptions, Host, JobState, LogOptions, MetricsOptions};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyMapping, PyString};

use crate::errors::{JobFailedError, raised_as};
use crate::lines::Lines;
use crate::{convert, messages, session, submit};

/// A job. `state` looks at it afresh, as each method does; the other attributes are as of the last look.
#[pyclass(frozen, module = "farfit")]
pub struct Job {
    host: Arc<Host>,
    #[pyo3(get)]
    id: String,
    seen: Mutex<farfit::Job>,
}

/// The active jobs and the newest 50, or all, the newest first; or those of one sweep, in order.
#[pyfunction]
#[pyo3(signature = (sweep=None, *, all=false))]
pub fn jobs(py: Python<'_>, sweep: Option<&str>, all: bool) -> PyResult<Vec<Job>> {
    let host = &session::host(py)?;
    let found = match sweep {
        Some(sweep) => session::call(py, |_| host.jobs_named(sweep))?,
        None => session::call(py, |_| host.jobs(all))?,
    };
    Ok(found.into_iter().map(|job| Job::new(host, job)).collect())
}

/// Cancels a whole sweep, or one job, by its id or name, and returns the jobs once they have ended.
#[pyfunction]
pub fn cancel(py: Python<'_>, sweep: &str) -> PyResult<Vec<Job>> {
    let host = &session::host(py)?;
    let ended = session::call(py, |emit| async move { host.cancel_all(sweep, &emit).await })?;
    ended.into_iter().map(|job| Job::new(host, job)).map(|job| job.warn_unless_released(py).map(|()| job)).collect()
}

/// The job with this id, or the newest with this name or tag.
#[pyfunction]
pub fn job(py: Python<'_>, job: &str) -> PyResult<Job> {
    let host = &session::host(py)?;
    Ok(Job::new(host, session::call(py, |_| host.status(job))?))
}

/// Copies a job's outputs into a folder, and returns that. With its store's `url`, any computer's job will do.
#[pyfunction]
#[pyo3(signature = (dir, job, url=None, *, overwrite=false, checkpoints=false))]
pub fn fetch(
    py: Python<'_>,
    dir: PathBuf,
    job: &str,
    url: Option<String>,
    overwrite: bool,
    checkpoints: bool,
) -> PyResult<PathBuf> {
    let mut options = FetchOptions::default();
    (options.url, options.overwrite, options.checkpoints) = (url, overwrite, checkpoints);
    fetch_with(py, &*session::host(py)?, job, &dir, &options)
}

fn fetch_with(py: Python<'_>, host: &Host, job: &str, dir: &Path, options: &FetchOptions) -> PyResult<PathBuf> {
    Ok(session::transfer(py, host, |emit| async move { host.fetch(job, dir, options, &emit).await })?.dir)
}

impl Job {
    fn new(host: &Arc<Host>, job: farfit::Job) -> Self {
        Self { host: host.clone(), id: job.id.clone(), seen: Mutex::new(job) }
    }

    /// Notes are shown only on request, and that a job bills must not go unnoticed.
    pub fn submitted(py: Python<'_>, host: &Arc<Host>, job: farfit::Job) -> PyResult<Self> {
        if job.hourly_usd != Some(0.0) {
            let text = format!("{} bills{} until it ends or is cancelled", job.id, messages::rate(job.hourly_usd));
            messages::say(py, Level::Warn, text)?;
        }
        Ok(Self::new(host, job))
    }

    fn seen(&self) -> MutexGuard<'_, farfit::Job> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps what a call has seen of it.
    pub fn saw(&self, job: farfit::Job) {
        *self.seen() = job;
    }

    fn failure(&self) -> Option<Error> {
        let farfit::Job { id, state, message, released, .. } = &*self.seen();
        let reason = message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
        if *state != JobState::Succeeded {
            return Some(Error::other(format!("{id} ended as {state}{reason}")).hint("its logs() tell more"));
        }
        (!released).then(|| Error::other(format!("{id} succeeded, but may still bill")).hint("farfit keeps trying"))
    }

    fn warn_unless_released(&self, py: Python<'_>) -> PyResult<()> {
        let farfit::Job { resource, released, .. } = self.seen().clone();
        let text = format!("{resource} is not confirmed gone, so it may still bill; see `farfit status {}`", self.id);
        if released { Ok(()) } else { messages::say(py, Level::Warn, text) }
    }
}

#[pymethods]
impl Job {
    /// One of queued, starting, running, recovering, succeeded, failed, cancelled and timed_out.
    #[getter]
    fn state(&self, py: Python<'_>) -> PyResult<String> {
        self.saw(session::call(py, |_| self.host.status(&self.id))?);
        Ok(self.seen().state.to_string())
    }

    /// Looks at it afresh, and returns it.
    fn refresh(this: Bound<'_, Self>) -> PyResult<Bound<'_, Self>> {
        this.get().state(this.py()).map(|_| this)
    }

    /// Returns it once it has ended and its machines are gone. With `check`, raises unless it succeeded.
    ///
    /// Ctrl-C, and the TimeoutError after `timeout` seconds, leave it running.
    #[pyo3(signature = (timeout=None, *, check=false))]
    fn wait(this: Bound<'_, Self>, timeout: Option<f64>, check: bool) -> PyResult<Bound<'_, Self>> {
        let (py, job) = (this.py(), this.get());
        if timeout.is_some_and(|seconds| seconds.is_nan() || seconds < 0.0) {
            return Err(PyValueError::new_err("timeout must be zero or more seconds, or None"));
        }
        let deadline =
            timeout.and_then(|seconds| Instant::now().checked_add(Duration::try_from_secs_f64(seconds).ok()?));
        let wait = |emit| async move { job.host.wait(&job.id, &emit).await };
        job.saw(session::run(py, deadline, |event| messages::deliver(py, event), wait)?);
        job.warn_unless_released(py)?;
        job.failure().filter(|_| check).map_or(Ok(this), |failure| Err(raised_as(py, JobFailedError::new_err, failure)))
    }

    /// The curves in the CSV and JSON Lines files that it has written so far; with `files`, in those alone.
    #[pyo3(signature = (files=None))]
    fn metrics<'py>(&self, py: Python<'py>, files: Option<Vec<String>>) -> PyResult<Bound<'py, PyAny>> {
        let mut options = MetricsOptions::default();
        options.files = files.unwrap_or_default();
        convert::plain(py, &session::call(py, |_| self.host.metrics(&self.id, &options))?)
    }

    /// All that it has printed so far; with `platform`, the provider's own log of its machine.
    #[pyo3(signature = (*, platform=false))]
    fn logs<'py>(&self, py: Python<'py>, platform: bool) -> PyResult<Bound<'py, PyString>> {
        let (mut options, mut log) = (LogOptions::default(), Vec::new());
        options.platform = platform;
        let keep = |event| match event {
            Event::Log(bytes) => {
                log.extend_from_slice(&bytes);
                Ok(())
            }
            other => messages::deliver(py, other),
        };
        self.saw(session::run(py, None, keep, |emit| async move { self.host.logs(&self.id, &options, &emit).await })?);
        Ok(PyString::new(py, &String::from_utf8_lossy(&log)))
    }

    /// The lines of its log as they are printed, from the first until it has ended.
    fn follow(this: Bound<'_, Self>) -> Lines {
        let (host, id) = (this.get().host.clone(), this.get().id.clone());
        Lines::new(host, id, this.unbind())
    }

    /// Copies its outputs into a folder, by default farfit-out/<id>, and returns that.
    #[pyo3(signature = (dir=None, *, overwrite=false, checkpoints=false))]
    fn fetch(&self, py: Python<'_>, dir: Option<PathBuf>, overwrite: bool, checkpoints: bool) -> PyResult<PathBuf> {
        let mut options = FetchOptions::default();
        (options.overwrite, options.checkpoints) = (overwrite, checkpoints);
        fetch_with(py, &self.host, &self.id, &dir.unwrap_or_else(|| Path::new("farfit-out").join(&self.id)), &options)
    }

    /// Lets the script save, ends it, waits for that, and returns the job.
    fn cancel(this: Bound<'_, Self>) -> PyResult<Bound<'_, Self>> {
        let (py, job) = (this.py(), this.get());
        job.saw(session::call(py, |emit| async move { job.host.cancel(&job.id, &emit).await })?);
        job.warn_unless_released(py).map(|()| this)
    }

    /// Goes on with a failed, cancelled or timed-out job from what it saved, and returns it.
    ///
    /// The changes are the flags of `farfit resume`: another provider, other hardware or other limits.
    #[pyo3(signature = (*, config=None, yes=false, **changes))]
    fn resume<'py>(
        this: Bound<'py, Self>,
        config: Option<&Bound<'_, PyMapping>>,
        yes: bool,
        changes: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Bound<'py, Self>> {
        let job = this.get();
        job.saw(submit::resume_on(this.py(), &job.host, &job.id, None, config, yes, changes)?.seen().clone());
        Ok(this)
    }

    /// All that `farfit status --json` prints.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let seen = self.seen().clone();
        convert::plain(py, &seen)
    }

    fn __repr__(&self) -> String {
        let seen = self.seen();
        format!("<farfit.Job {} on {}: {}>", self.id, seen.provider, seen.state)
    }

    #[getter]
    fn name(&self) -> String {
        self.seen().name.clone()
    }

    #[getter]
    fn provider(&self) -> String {
        self.seen().provider.clone()
    }

    /// What it waits for, or why it ended as it did.
    #[getter]
    fn message(&self) -> Option<String> {
        self.seen().message.clone()
    }

    #[getter]
    fn attempt(&self) -> u32 {
        self.seen().attempt
    }

    #[getter]
    fn exit_code(&self) -> Option<i32> {
        self.seen().exit_code
    }

    /// An estimate for all attempts so far. None where the price is unknown.
    #[getter]
    fn cost_usd(&self) -> Option<f64> {
        self.seen().cost_usd
    }

    /// Whether the provider has confirmed that nothing of it runs or bills any more.
    #[getter]
    fn released(&self) -> bool {
        self.seen().released
    }

    #[getter]
    fn created_at(&self) -> PyResult<SystemTime> {
        self.seen().created_at.try_into().map_err(|error| PyValueError::new_err(format!("{error}")))
    }

    /// The folder that holds its log and outputs.
    #[getter]
    fn url(&self) -> String {
        self.seen().url.clone()
    }
}
