//! Runs one attempt of a job on its machine, the same on every provider: code, inputs, script, log and outputs.

mod container;
mod finish;
mod interruption;
mod log;
mod orders;
mod redact;
mod restore;
mod save;
mod script;
mod settle;
pub(crate) mod setup;
mod sync;
mod takeover;
mod telling;
mod tree;
mod unused;
mod workspace;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use farfit_core::{Admission, Capability, Context, Error, JobRequest, Result, Seat, Timestamp, TrainDriver};
use futures::FutureExt;
pub use orders::Orders;
pub(crate) use save::salvage;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use self::log::Log;
use self::save::Saver;
use self::script::Script;
use self::sync::Sync;
pub(crate) use self::workspace::Workspace;
use self::workspace::Written;
use crate::Host;
use crate::dirs::Dirs;
use crate::disks::mount;
use crate::job::{
    Claim, Ending, Exit, History, Interruption, JobFolder, JobSpec, NodeFolder, NodeStatus, Phase, Progress,
};
use crate::plugins::{Opened, Plugin};
use crate::settings::{UserConfig, provider_settings};
use crate::storage::Place;

const ADMISSION_POLL: Duration = Duration::from_millis(250);

const HEARTBEAT: Duration = Duration::from_secs(10);
/// The boot script's own limit comes first.
const UPLOAD_PATIENCE: Duration = Duration::from_secs(2 * 3600);

/// The whole life of the runner's process. Returns its exit status.
pub async fn run(executable: PathBuf, args: &[String]) -> Result<u8> {
    if let Some(outbox) = args.iter().find_map(|arg| arg.strip_prefix(crate::notify::SEND_FLAG)) {
        return crate::notify::send_file(outbox.as_ref()).await.map(|()| 0);
    }
    let orders = Orders::from_args(args)?;
    orders.enter_shell(&executable)?;
    let mut stop = signal(SignalKind::terminate())?;
    let runner = Runner::open(executable, orders).await?;
    let (seat, given_up) = tokio::select! {
        entered = async { futures::try_join!(runner.enter(), runner.is_given_up().map(Ok)) } => entered?,
        _ = stop.recv() => return Err(Error::other("it was stopped before it started")),
    };
    let turn = if given_up { None } else { runner.take_turn(&seat).await? };
    let Some(turn) = turn else {
        let taken_over = runner.take_over(&seat).await;
        runner.leave(&seat, taken_over.as_ref().ok().and_then(Option::as_ref), taken_over.is_ok()).await?;
        return taken_over.map(|_| 0);
    };
    let mut attempt = Box::pin(runner.with_heartbeat(&turn, runner.attempt(&turn, stop)));
    let ending = tokio::select! {
        ending = &mut attempt => ending,
        () = runner.tell_of_recovery(&turn) => attempt.await,
    };
    let reported = runner.report(&turn, Some(ending.clone())).await;
    runner.forget_secrets(&turn).await.unwrap_or_else(|error| ::log::warn!("{error}"));
    runner.tell_of_end(&turn, runner.leave(&seat, Some(&ending), !ending.unsaved && reported.is_ok())).await?;
    reported.context(|| "cannot store the job's result")?;
    Ok(match ending {
        Ending { interrupted: Some(_), .. } => 143,
        Ending { error: None, exit: Some(Exit::Code(code)), .. } => code as u8,
        _ => 1,
    })
}

fn reason(ending: &Ending) -> Option<String> {
    match ending {
        Ending { error: Some(error), .. } => Some(error.clone()),
        Ending { interrupted: Some(Interruption::Deadline), .. } => Some("the job reached its time limit".into()),
        Ending { exit: Some(exit), interrupted: None, .. } if *exit != Exit::Code(0) => {
            Some(format!("the script {exit}"))
        }
        _ => None,
    }
}

struct Runner {
    host: Host,
    provider: Arc<Opened>,
    store: Place,
    folder: JobFolder,
    spec: JobSpec,
    claim: Claim,
    claimed_attempt: u32,
}

/// This runner's place: which node it is, in which attempt.
struct Turn {
    seat: Seat,
    attempt: u32,
    node: NodeFolder,
    started: Timestamp,
    deadline: Option<Instant>,
    progress: watch::Sender<Progress>,
}

impl Runner {
    async fn open(executable: PathBuf, orders: Orders) -> Result<Self> {
        let mut host = match orders.dirs {
            Some(dirs) => Host::in_dirs(executable, dirs)?,
            None => {
                let home = std::env::var_os("FARFIT_HOME").map_or(std::env::temp_dir().join("farfit"), PathBuf::from);
                Host::with(executable, Dirs::under(&home), UserConfig::default())
            }
        };
        let plugin = orders.plugin.as_deref().map_or_else(|| Plugin::linked(&orders.provider), Plugin::from_file)?;
        let plugin = plugin
            .answering_to(&orders.provider)
            .ok_or_else(|| Error::other("the runner was given another provider's plugin"))?;
        host.plugins.on_machine = !plugin.descriptor.same_machine;
        // The machine's own variables say how to get its identity.
        let mut settings = provider_settings(&plugin.descriptor, &[], &[])?;
        settings.0.extend(orders.settings.0);
        let provider = host.plugins.open(plugin, settings).await?;
        let store = host.place(&orders.store, Some(&provider)).await?;
        let folder = JobFolder::new(&store, &orders.job);
        let claim = folder.claim(orders.attempt);
        let (mut spec, claim) = futures::try_join!(folder.read_spec(), claim.get_json())?;
        let (may_be_early, began) = (provider.plugin.capabilities().has(&Capability::EARLY_BOOT), Instant::now());
        while spec.is_none() && claim.is_some() && may_be_early && began.elapsed() < UPLOAD_PATIENCE {
            sleep(ADMISSION_POLL).await;
            spec = folder.read_spec().await?;
        }
        let (spec, claim) =
            spec.zip(claim).ok_or_else(|| Error::not_found(format!("the job is not at {}", folder.place)))?;
        Ok(Self { host, provider, store, folder, spec, claim, claimed_attempt: orders.attempt })
    }

    fn nodes(&self) -> u32 {
        self.claim.hardware.nodes.unwrap_or(1)
    }

    /// A create call may land after its attempt was ended, and another begun.
    async fn is_given_up(&self) -> bool {
        let Some(history) = History::of(&self.store, &self.spec.id) else { return false };
        let mut revision = self.claim.revision + 1;
        while let Ok(Some(record)) = history.revision(revision).await {
            if record.attempt().run.name != self.claim.run.name || record.attempt().phase >= Phase::Ending {
                return true;
            }
            revision += 1;
        }
        false
    }

    async fn enter(&self) -> Result<Seat> {
        let request = JobRequest { hardware: self.claim.hardware.clone(), ..self.claim.request.clone() };
        let mut told = None;
        loop {
            match self.provider.proxy.enter(self.claim.run.clone(), request.clone()).await? {
                Admission::Seated(seat) => return Ok(seat),
                // Among several machines, one that is not seated does not know which status is its own.
                Admission::Wait(reason) if self.nodes() == 1 && told.as_ref() != Some(&reason) => {
                    told = Some(reason);
                    let status = NodeStatus { waiting: told.clone(), ..NodeStatus::now() };
                    self.folder.node(self.claimed_attempt, 0).status().put_json(&status).await?;
                }
                Admission::Wait(_) => sleep(ADMISSION_POLL).await,
            }
        }
    }

    /// `None` if another runner has had this attempt. After a restart by the service, it takes the next one.
    async fn take_turn(&self, seat: &Seat) -> Result<Option<Turn>> {
        let mut left = self.claim.request.max_seconds.map(Duration::from_secs);
        let mut attempt = self.claimed_attempt;
        loop {
            let (node, started) = (self.folder.node(attempt, seat.rank), Timestamp::now());
            if node.seat().claim(&(started, fastrand::u64(..))).await? {
                let deadline = left.map(|left| Instant::now() + left);
                return Ok(Some(Turn {
                    seat: seat.clone(),
                    attempt,
                    node,
                    started,
                    deadline,
                    progress: Default::default(),
                }));
            } else if !self.claim.restarts {
                return Ok(None);
            }
            if let Some(NodeStatus { started: Some(started), updated, .. }) = node.status().get_json().await? {
                left = left.map(|left| left.saturating_sub(updated.duration_since(started).unsigned_abs()));
            }
            attempt += 1;
        }
    }

    async fn report(&self, turn: &Turn, ending: Option<Ending>) -> Result<()> {
        let progress = Some(turn.progress.borrow().clone());
        let status = NodeStatus { started: Some(turn.started), ending, progress, ..NodeStatus::now() };
        turn.node.status().put_json(&status).await
    }

    /// A beat is never cut off, since it could then land after the last report.
    async fn with_heartbeat(&self, turn: &Turn, work: impl Future<Output = Ending>) -> Ending {
        if !self.host.plugins.on_machine {
            return work.await;
        }
        let (done, mut news) = (Notify::new(), turn.progress.subscribe());
        let beat = async {
            loop {
                tokio::select! {
                    biased;
                    () = done.notified() => break,
                    _ = timeout(HEARTBEAT, news.changed()) => drop(self.report(turn, None).await),
                }
            }
        };
        futures::join!(work.inspect(|_| done.notify_one()), beat).0
    }

    async fn leave(&self, seat: &Seat, ending: Option<&Ending>, saved: bool) -> Result<()> {
        if let Some((file, reason)) = seat.failure_file.as_ref().zip(ending.and_then(reason)) {
            let _ = std::fs::write(file, reason);
        }
        self.provider.proxy.leave(self.claim.run.clone(), saved).await
    }

    async fn attempt(&self, turn: &Turn, mut stop: Signal) -> Ending {
        let failed = |error: Error| Ending { error: Some(error.to_string()), ..Ending::default() };
        let root = self.host.dirs.work(&self.claim.run.name);
        let opened = async {
            let secrets = self.secrets().await?;
            let log = Log::open(&turn.node, &root, secrets.values(), self.host.plugins.on_machine)?;
            self.report(turn, None).await?;
            Result::Ok((secrets, log))
        };
        let (secrets, log) = match opened.await {
            Ok(opened) => opened,
            Err(error) => return failed(error),
        };

        let mut interruption = Box::pin(self.interruption(turn, &mut stop));
        let prepared = tokio::select! {
            prepared = Workspace::prepare(self, turn, root, &log) => prepared.map_err(failed),
            why = &mut interruption => Err(Ending { interrupted: Some(why), ..Ending::default() }),
        };
        let mut ending = match prepared {
            Err(ending) => {
                drop(interruption);
                Ending { interrupted: self.in_hindsight(ending.interrupted, &mut stop).await, ..ending }
            }
            Ok(workspace) => {
                let script = Script { runner: self, turn, workspace: &workspace, secrets: &secrets };
                let mut saver = Saver::new(&self.host, &turn.node, &workspace, None);
                let mut sync = Sync::new(&self.spec.id, Duration::from_millis(self.spec.save_quiet_ms));
                let mut told = None;
                let interruption = interruption.inspect(|_| told = Some(Instant::now()));
                let mut ending = tokio::select! {
                    ran = script.run(&log, interruption) => ran.unwrap_or_else(failed),
                    // On the user's own computer the files are safe where they are.
                    never = sync.run(&mut saver, &log, &turn.progress), if self.host.plugins.on_machine => match never {},
                    never = self.watch_accelerator(&log, &turn.progress) => match never {},
                };
                let last = sync.last_moment(told.map(|told| told.elapsed()).unwrap_or_default());
                ending.interrupted = self.in_hindsight(ending.interrupted, &mut stop).await;
                let parting = |files: &[Written]| sync.parting(&ending, files, &last);
                self.store_outputs(turn, ending.clone(), parting, saver, &log).await
            }
        };
        mount::release(&self.claim.request.disks).await;
        ending.error.iter().for_each(|error| log.say(error));
        if let Err(error) = log.close().await {
            ending.error.get_or_insert(format!("its log could not be stored whole: {error}"));
        }
        ending
    }

    async fn secrets(&self) -> Result<BTreeMap<String, String>> {
        if self.spec.secrets.is_empty() {
            return Ok(BTreeMap::new());
        }
        self.folder.secrets().get_json().await?.ok_or_else(|| Error::not_found("its secrets are gone from the store"))
    }
}
