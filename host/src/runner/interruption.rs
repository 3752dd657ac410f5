//! What can end a script before it is done.

use std::time::Duration;

use farfit_core::{Result, TrainDriver};
use futures::FutureExt;
use tokio::signal::unix::Signal;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{Runner, Turn};
use crate::job::Interruption;

const NOTICE_POLL: Duration = Duration::from_secs(1);
/// A preemption that is taken for a stop is not recovered from. This leaves most of a 30 s notice for the last save.
const CAUSE_PATIENCE: Duration = Duration::from_secs(8);
/// A shutdown signals every process within this time.
const SAME_SHUTDOWN: Duration = Duration::from_millis(50);

impl Runner {
    pub(super) async fn interruption(&self, turn: &Turn, stop: &mut Signal) -> Interruption {
        let (driver, run) = (&self.provider.proxy, &self.claim.run);
        tokio::select! {
            _ = stop.recv() => Interruption::Stop,
            () = sleep_until(turn.deadline.unwrap_or_else(Instant::now)), if turn.deadline.is_some() => Interruption::Deadline,
            () = self.notice(|| driver.told_to_stop(run.clone())) => Interruption::Stop,
            () = self.notice(|| driver.preempting(run.clone())) => Interruption::Preemption,
        }
    }

    /// On the user's own computer nobody takes the machine away, and a stop is a signal.
    async fn notice<F: Future<Output = Result<bool>>>(&self, has_come: impl Fn() -> F) {
        while !self.host.plugins.on_machine || has_come().await != Ok(true) {
            sleep(NOTICE_POLL).await;
        }
    }

    /// At a shutdown the script gets SIGTERM when the runner does, and may save and exit with 0 before the runner has
    /// seen either that or the cloud's notice. It has not succeeded.
    pub(super) async fn in_hindsight(&self, seen: Option<Interruption>, stop: &mut Signal) -> Option<Interruption> {
        if !self.host.plugins.on_machine || seen.is_some_and(|why| why != Interruption::Stop) {
            return seen;
        }
        let is_stopped = seen.is_some() || timeout(SAME_SHUTDOWN, stop.recv()).await.is_ok();
        // Even with no signal, which may be late: the notice comes before the shutdown.
        if timeout(CAUSE_PATIENCE, self.provider.proxy.preempting(self.claim.run.clone())).await == Ok(Ok(true)) {
            return Some(Interruption::Preemption);
        }
        (is_stopped || stop.recv().now_or_never().is_some()).then_some(Interruption::Stop)
    }
}
