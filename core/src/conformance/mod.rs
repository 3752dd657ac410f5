//! What every provider must do, as checks that are chosen by its capabilities. `farfit plugins check` runs them.
//!
//! The checks create real resources under names of their own, and remove them whether they pass or not.

mod machines;
mod storage;
mod train;

use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde::Serialize;

use crate::boundary::Proxy;
use crate::*;

/// The provider under test.
pub struct Subject<'a> {
    pub provider: &'a Proxy,
    pub capabilities: &'a Capabilities,
    pub pace: Pace,
    /// A folder that the storage checks may write below.
    pub scratch: Option<Location>,
    pub trials: &'a dyn Trials,
    /// How long to wait for a machine to start or go.
    pub patience: Duration,
}

/// The host's part in a trial job.
#[async_trait]
pub trait Trials: Send + Sync {
    /// Puts a job that runs this shell command into the provider's store.
    async fn stage(&self, command: &str) -> Result<Submission>;
    /// What the job has printed so far.
    async fn log(&self, submission: &Submission) -> Result<String>;
    /// Removes what `stage` and the runner stored.
    async fn discard(&self, submission: &Submission) -> Result<()>;
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "result", content = "reason", rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    Failed(String),
    Skipped(String),
}

#[derive(Debug, Clone, Serialize)]
pub struct Outcome {
    pub check: &'static str,
    #[serde(flatten)]
    pub verdict: Verdict,
}

/// A name, the capabilities that it needs, and the work.
type Check<'a> = (&'static str, &'a [Capability], BoxFuture<'a, Result<Verdict>>);

/// Runs the checks in turn, and reports each as it ends.
pub async fn run(subject: &Subject<'_>, report: &(dyn Fn(&Outcome) + Sync)) -> Vec<Outcome> {
    use Capability as C;
    let s = subject;
    let checks: [Check; 12] = [
        ("interfaces match the declaration", &[], interfaces(s).boxed()),
        ("instance: a missing machine", &[C::INSTANCE], machines::missing_instance(s).boxed()),
        ("accelerator: offers and a missing device", &[C::ACCELERATOR], machines::offers(s).boxed()),
        ("accelerator: up, adopt, list, down", &[C::ACCELERATOR], machines::lifecycle(s).boxed()),
        ("storage: names, ranges and versions", &[C::STORAGE, C::WRITE], s.in_scratch(storage::objects).boxed()),
        ("storage: create-if-absent has one winner", &[C::STORAGE, C::WRITE], s.in_scratch(storage::claims).boxed()),
        ("storage: listing and removal", &[C::STORAGE, C::WRITE], s.in_scratch(storage::listing).boxed()),
        ("storage: writing in parts", &[C::STORAGE, C::WRITE], s.in_scratch(storage::parts).boxed()),
        ("train: a plan is repeatable", &[C::TRAIN], train::plan(s).boxed()),
        ("train: a missing run", &[C::TRAIN], train::missing_run(s).boxed()),
        ("train: submit twice, run once, destroy", &[C::TRAIN], train::to_the_end(s).boxed()),
        ("train: stop reaches the script", &[C::TRAIN], train::stopped(s).boxed()),
    ];
    let mut outcomes = Vec::new();
    for (check, needs, running) in checks {
        let verdict = match needs.iter().find(|need| !subject.capabilities.has(need)) {
            Some(missing) => Verdict::Skipped(format!("`{missing}` is not declared")),
            None => running.await.unwrap_or_else(|error| Verdict::Failed(error.to_string())),
        };
        let outcome = Outcome { check, verdict };
        report(&outcome);
        outcomes.push(outcome);
    }
    outcomes
}

async fn interfaces(subject: &Subject<'_>) -> Result<Verdict> {
    let provider = subject.provider;
    let object = subject.scratch.clone().unwrap_or_default().join(unique_name());
    let answers = [
        provider.find(Some(unique_name())).await.err(),
        provider.device(unique_name()).await.err(),
        provider.stat(object).await.err(),
        provider.observe(Vec::new()).await.err(),
    ];
    for (interface, error) in Capability::INTERFACES.iter().zip(answers) {
        let served = error.is_none_or(|error| error.kind != ErrorKind::Unsupported);
        let declared = subject.capabilities.has(interface);
        ensure(served == declared, &format!("`{interface}` must be served if and only if it is declared"))?;
    }
    Ok(Verdict::Passed)
}

fn ensure(holds: bool, rule: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::plugin_fault(rule)) }
}

fn unique_name() -> String {
    format!("farfit-check-{:012x}", fastrand::u64(..1 << 48))
}

impl Subject<'_> {
    /// Repeats `done` until it holds.
    async fn until<F: Future<Output = Result<bool>>>(&self, rule: &str, done: impl Fn() -> F) -> Result<()> {
        let deadline = tokio::time::Instant::now() + self.patience;
        while !done().await? {
            ensure(tokio::time::Instant::now() < deadline, rule)?;
            tokio::time::sleep(Duration::from_millis(self.pace.poll_ms)).await;
        }
        Ok(())
    }
}
