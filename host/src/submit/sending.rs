//! Sends what the store lacks of a job's code, runner and inputs.

use bytesize::ByteSize;
use farfit_core::{Location, Result};

use super::RunnerFiles;
use super::resolve::Resolved;
use crate::job::JobSpec;
use crate::storage::packs::{Shortfall, Stock, Unsent};
use crate::storage::{Copy, Place};
use crate::{Event, Host, Listener};

/// What a store was found to lack of the code and the runner.
pub struct Survey {
    store: Location,
    code: Shortfall,
    runner: Vec<Copy>,
}

impl Resolved {
    async fn survey(&self, host: &Host, store: &Place, code: Stock, files: &RunnerFiles) -> Result<Survey> {
        let (runner, code) = futures::try_join!(files.missing(host, store), code.shortfall(&self.tree, store))?;
        Ok(Survey { store: store.location.clone(), code, runner })
    }

    /// Only reads, so it can go on while the provider prepares. A store that is new to the project may not exist yet.
    pub async fn survey_known_store(&self, host: &Host) -> Option<Survey> {
        let location = self.plan.store.as_ref()?;
        let code = Some(Stock::remembered(host, &self.tree, location)).filter(|code| !code.is_empty())?;
        let store = host.place(location, Some(&self.provider)).await.ok()?;
        self.survey(host, &store, code, &RunnerFiles::of(host, &self.provider, &self.plan).ok()?).await.ok()
    }

    /// Returns the spec that lists it all, and what is left to the caller to send.
    pub async fn send(
        &self,
        host: &Host,
        store: &Place,
        files: &RunnerFiles,
        survey: Option<Survey>,
        listener: Listener<'_>,
    ) -> Result<(JobSpec, Unsent)> {
        let Survey { code, runner, .. } = match survey.filter(|survey| survey.store == store.location) {
            Some(survey) => survey,
            None => self.survey(host, store, Stock::remembered(host, &self.tree, &store.location), files).await?,
        };
        let ((code, unsent), ()) = futures::try_join!(
            code.top_up(host, &self.tree, store, listener),
            RunnerFiles::send(host, &runner, listener)
        )?;
        let mut spec = JobSpec { code: code.packs, ..self.spec.clone() };
        let sent = code.bytes_sent + self.inputs.stage(host, &mut spec, store, listener).await?;
        if store.location.scheme().is_some() {
            listener(Event::Note(format!("sent {} that {store} did not have", ByteSize(sent))));
        }
        Ok((spec, unsent))
    }
}
