//! What follows the script's end: its files are stored, and what no attempt needs any more is removed.

use std::ops::RangeInclusive;

use farfit_core::{Error, Result, Timestamp};
use futures::{StreamExt, TryStreamExt, stream};

use super::log::Log;
use super::save::{Parting, Saver};
use super::workspace::Written;
use super::{Runner, Turn, takeover};
use crate::job::{Ending, History, Interruption, NodeFolder, NodeStatus};

impl Runner {
    pub(super) async fn store_outputs(
        &self,
        turn: &Turn,
        ending: Ending,
        parting: impl Fn(&[Written]) -> Parting,
        mut saver: Saver<'_>,
        log: &Log,
    ) -> Ending {
        let saved = async {
            let files = saver.workspace.written(&|note| log.say(note))?;
            let parting = if self.host.plugins.on_machine { parting(&files) } else { Parting::Whole(Timestamp::MIN) };
            takeover::note(&saver.workspace.root, &ending, parting);
            if parting == Parting::Torn {
                log.say(
                    "the script may have been killed in the middle of a save; a new attempt starts from the one before",
                );
            }
            let has_files = !files.is_empty();
            saver.last(files, parting).await?;
            if has_files && parting != Parting::Torn {
                turn.progress.send_modify(|progress| {
                    (progress.saved, progress.from, progress.problem) = (Some(Timestamp::now()), None, None)
                });
            }

            if parting == Parting::Done {
                self.prune_earlier_attempts(turn).await.unwrap_or_else(|error| ::log::warn!("{error}"));
            }
            Ok::<_, Error>(())
        };
        let unsaved = saved.await.err().map(|error| format!("its outputs could not be stored: {error}"));
        Ending { unsaved: unsaved.is_some(), error: ending.error.or(unsaved), ..ending }
    }

    /// Once the script has succeeded, nothing will go on from the snapshots of the attempts before.
    async fn prune_earlier_attempts(&self, turn: &Turn) -> Result<()> {
        // Another machine's script may yet fail, and this attempt have no snapshot that all of them share.
        let is_done = |status: &Option<NodeStatus>| {
            status.as_ref().and_then(|status| status.ending.as_ref()).is_some_and(Ending::is_success)
        };
        if turn.attempt == 1
            || self.folder.statuses(turn.attempt, self.nodes()).await?.iter().filter(|status| !is_done(status)).count()
                > 1
        {
            return Ok(());
        }
        self.prune_attempts(turn.attempt - 1, 0..=self.nodes() - 1).await;
        Ok(())
    }

    /// Removes what these machines saved in the attempts up to `last`, and keeps their logs.
    pub(super) async fn prune_attempts(&self, last: u32, ranks: RangeInclusive<u32>) {
        // Such a store keeps each run's files with the run. Locally, an attempt's files are the user's to look at.
        if !History::is_kept_in(&self.store) {
            return;
        }
        let nodes: Vec<_> =
            (1..=last).flat_map(|attempt| ranks.clone().map(move |rank| self.folder.node(attempt, rank))).collect();
        let pruned = stream::iter(nodes).map(NodeFolder::discard_saves).buffer_unordered(16).try_collect().await;
        pruned.unwrap_or_else(|error| ::log::warn!("{error}"));
    }

    /// The host does this too, but the laptop may be closed.
    pub(super) async fn forget_secrets(&self, turn: &Turn) -> Result<()> {
        let may_restart = |why| match why {
            Interruption::Deadline => self.claim.has_more_time,
            Interruption::Stop => self.claim.restarts,
            Interruption::Preemption => true,
        };
        // Another machine may have been preempted, or may yet be.
        let is_over = |status: &Option<NodeStatus>| {
            let ending = status.as_ref().and_then(|status| status.ending.as_ref());
            ending.is_some_and(|ending| !ending.interrupted.is_some_and(may_restart))
        };
        if !self.spec.secrets.is_empty() && self.folder.statuses(turn.attempt, self.nodes()).await?.iter().all(is_over)
        {
            self.folder.remove_secrets().await?;
        }
        Ok(())
    }
}
