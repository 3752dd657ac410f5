//! From a request to a run that the provider has accepted.

mod carry;
mod cheapest;
mod code;
mod environment;
pub mod hardware;
mod inputs;
mod moving;
pub mod places;
mod relay;
mod resolve;
mod resume;
mod runner_files;
mod script;
mod sending;
mod submission;

use std::path::PathBuf;

pub use carry::carry;
use farfit_core::{ApiRequest, Capability, Location, Plan, Result, TrainDriver};
use futures::FutureExt;
pub use hardware::gigabytes;
pub use resume::ResumeRequest;
pub(crate) use resume::require_unexpired;
pub use runner_files::RunnerFiles;
pub use script::{expand, input_variable};
use serde::Serialize;
pub use submission::submission;

use self::resolve::Layers;
use crate::job::{JobFolder, Record};
use crate::storage::Place;
use crate::supervise::{Live, launch};
use crate::{Artifact, Choice, Event, FitOptions, Host, Job, Listener, dirs};

/// More than this is sent first, so that no machine bills while it waits.
const SENT_WHILE_BOOTING: u64 = 128 << 20;

/// A job to run.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FitRequest {
    pub artifact: Artifact,
    /// For the script.
    pub args: Vec<String>,
    pub name: Option<String>,
    pub options: FitOptions,
    /// The provider's own settings, as `KEY=VALUE`.
    pub config: Vec<String>,
    /// Relative paths start here, and the job starts at the same place in its copy of the project.
    pub cwd: PathBuf,
    /// Where the caller means to fetch to, so that a folder that cannot be written is found out first.
    pub out: Option<PathBuf>,
    /// Go ahead where the answer would be [`NeedsYes`](crate::ErrorKind::NeedsYes).
    pub yes: bool,
}

impl FitRequest {
    pub fn new(artifact: Artifact) -> Result<Self> {
        let cwd = std::env::current_dir()?;
        Ok(Self {
            artifact,
            args: Vec::new(),
            name: None,
            options: FitOptions::default(),
            config: Vec::new(),
            cwd,
            out: None,
            yes: false,
        })
    }
}

/// A request that its provider has room for. Nothing has been sent or recorded.
pub struct Ready {
    pub job: resolve::Resolved,
    pub record: Record,
    pub store: Place,
    pub files: RunnerFiles,
    pub survey: Option<sending::Survey>,
}

/// What a request would do.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct DryRun {
    pub project: PathBuf,
    /// From the project's root.
    pub files: Vec<String>,
    pub jobs: Vec<PlannedJob>,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct PlannedJob {
    pub args: Vec<String>,
    pub provider: String,
    pub machine: String,
    pub hourly_usd: Option<f64>,
    pub max_seconds: Option<u64>,
    pub requests: Vec<ApiRequest>,
}

impl Host {
    /// Checks the request, sends the code, and returns once the provider has accepted the job.
    pub async fn fit(&self, request: &FitRequest, listener: Listener<'_>) -> Result<Job> {
        let layers = Layers::load(self, request)?;
        if layers.wants_cheapest() {
            Box::pin(self.fit_cheapest(request, listener)).await
        } else {
            self.fit_with(request, layers, listener).await
        }
    }

    async fn fit_with(&self, request: &FitRequest, layers: Layers, listener: Listener<'_>) -> Result<Job> {
        let Ready { job, mut record, store, files, survey } = self.ready(request, layers, listener).await?;
        let is_early = job.request.on.is_none()
            && job.provider.plugin.capabilities().has(&Capability::EARLY_BOOT)
            && job.tree.bytes() + job.inputs.bytes() <= SENT_WHILE_BOOTING;
        let (_lock, owner) = (self.lock_job(&record.id).await?, self.config.owner());
        let mut world = Live::new(self, &job.provider, &store, &record);
        (world.private, world.listener) = (job.private.clone(), listener);
        let send = job.send(self, &store, &files, survey, listener);
        if is_early {
            // The spec lists the code, so it is written after that.
            let upload = async {
                let (spec, unsent) = send.await?;
                unsent.send(self).await?;
                JobFolder::create(&store, &spec).await
            };
            launch(&world, &mut record, &job.plan, owner, upload).await?;
        } else {
            (world.spec, world.unsent) = send.await.map(|(spec, unsent)| (Some(spec), unsent))?;
            launch(&world, &mut record, &job.plan, owner, async { Ok(()) }).await?;
        }
        submission::announce(&record, &job.provider, &store, &job.plan, listener);
        Ok(record.view())
    }

    async fn ready(&self, request: &FitRequest, mut layers: Layers, listener: Listener<'_>) -> Result<Ready> {
        self.find_host(&mut layers.options, &request.config).await?;
        let mut job = resolve::resolve(self, request, layers, true, listener).await?;
        let (provider, grants) = (&job.provider, self.grants(&job.request, request.yes));
        let prepare = async {
            let prepare = places::prepare(provider, &job.request, job.plan.clone(), None, &grants, listener);
            let (prepared, account) = futures::join!(prepare, provider.account());
            prepared.and_then(|plan| account.map(|_| plan))
        };
        let (plan, survey) = futures::try_join!(prepare, job.survey_known_store(self).map(Ok))?;
        job.plan = plan;

        let files = RunnerFiles::of(self, provider, &job.plan)?;
        if let Some(build) = &job.build {
            job.request.image = Some(build.publish(self, provider, &job.spec, &job.tree, listener).await?);
            job.plan.image = job.plan.image.and(job.request.image.clone());
        }
        dirs::create_private(&self.dirs.state)?;
        let store = self.place(&self.store_of(&job.plan)?, Some(provider)).await?;
        let record = Record::new(&job.spec, provider.target(), store.location.clone(), job.request.clone());
        let record = Record { grants, notifies: !job.private.recipients.is_empty(), ..record };
        Ok(Ready { job, record, store, files, survey })
    }

    /// With `--on`, the provider is whichever has that accelerator.
    async fn find_host(&self, options: &mut FitOptions, config: &[String]) -> Result<()> {
        let Some(name) = options.on.as_deref() else { return Ok(()) };
        let choice = Choice {
            provider: options.provider.clone().filter(|name| name != "cheapest"),
            config: config.into(),
            ..Choice::default()
        };
        let kept = self.accelerator(&choice, Some(name), &|_| {}).await?;
        options.provider = Some(kept.provider().into());
        self.check_enrolled(&kept)
    }

    /// For jobs that start later: `cheapest` means the cheapest now.
    pub(crate) async fn ready_for_all(&self, request: &FitRequest, listener: Listener<'_>) -> Result<Ready> {
        self.ready(request, self.layers_at_best_price(request, true, listener).await?, listener).await
    }

    async fn layers_at_best_price(&self, request: &FitRequest, online: bool, listener: Listener<'_>) -> Result<Layers> {
        let mut layers = Layers::load(self, request)?;
        if layers.wants_cheapest() {
            layers.options.provider = self.by_price(request, online, listener).await?.into_iter().next();
        }
        Ok(layers)
    }

    pub(crate) fn store_of(&self, plan: &Plan) -> Result<Location> {
        plan.store.clone().map_or_else(|| Location::from_path(&self.dirs.store()), Ok)
    }

    /// Needs no credentials and no network, and creates nothing.
    pub async fn dry_run(&self, request: &FitRequest, listener: Listener<'_>) -> Result<DryRun> {
        self.dry_run_each(request, &[Vec::new()], listener).await
    }

    /// A job for each of `more_args`.
    pub(crate) async fn dry_run_each(
        &self,
        request: &FitRequest,
        more_args: &[Vec<String>],
        listener: Listener<'_>,
    ) -> Result<DryRun> {
        let layers = self.layers_at_best_price(request, false, listener).await?;
        let job = resolve::resolve(self, request, layers, false, listener).await?;
        job.plan.notes.iter().for_each(|note| listener(Event::Note(note.clone())));
        let new = Record::new(&job.spec, job.provider.target(), self.store_of(&job.plan)?, job.request);
        let (files, owner) = (RunnerFiles::of(self, &job.provider, &job.plan)?, self.config.owner());
        let mut jobs = Vec::new();
        for (number, more) in (1..).zip(more_args) {
            let mut record = new.clone();
            record.id.extend((more_args.len() > 1).then(|| format!("-{number}")));
            record.begin_attempt(&job.plan, owner.clone());
            let requests =
                job.provider.proxy.preview(submission(self, &job.provider, &record, &job.plan, &files)).await?;
            let Job { provider, machine, hourly_usd, max_seconds, .. } = record.view();
            jobs.push(PlannedJob {
                args: [&job.spec.args[..], more].concat(),
                provider,
                machine,
                hourly_usd,
                max_seconds,
                requests,
            });
        }
        Ok(DryRun { files: job.tree.files().map(Into::into).collect(), project: job.tree.root, jobs })
    }
}
