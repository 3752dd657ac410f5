//! What the supervisor needs to start a sweep's jobs, in files that only the user can read.

use std::ffi::OsString;
use std::path::PathBuf;

use farfit_core::{Context, Result};
use serde::de::DeserializeOwned;

use super::Membership;
use crate::job::{JobSpec, Private, Record};
use crate::lock::LockFile;
use crate::plugins::Opened;
use crate::{Host, dirs};

pub struct Kit<'a> {
    host: &'a Host,
    id: &'a str,
    folder: PathBuf,
}

impl<'a> Kit<'a> {
    pub fn new(host: &'a Host, id: &'a str) -> Self {
        Self { host, id, folder: host.dirs.state.join("sweeps").join(id) }
    }

    pub fn pack(&self, template: &JobSpec, private: &Private, provider: &Opened) -> Result<()> {
        dirs::write_private(&self.folder.join("job.json"), &serde_json::to_vec(template)?)?;
        dirs::write_private(&self.folder.join("private.json"), &serde_json::to_vec(private)?)?;
        if provider.plugin.descriptor.same_machine {
            let variables: Vec<(OsString, OsString)> = std::env::vars_os().collect();
            dirs::write_private(&self.shell(), &serde_json::to_vec(&variables)?)?;
        }
        self.host.save_credentials(self.id, provider)
    }

    /// The variables that a job on this computer inherits.
    pub fn shell(&self) -> PathBuf {
        self.folder.join("shell.json")
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let path = self.folder.join(name);
        Ok(serde_json::from_slice(&std::fs::read(&path).context(|| format!("cannot read {}", path.display()))?)?)
    }

    pub fn template(&self) -> Result<JobSpec> {
        self.read("job.json")
    }

    pub fn private(&self) -> Result<Private> {
        self.read("private.json")
    }

    pub fn spec_of(&self, member: &Record, sweep: &Membership) -> Result<JobSpec> {
        let mut spec = JobSpec { id: member.id.clone(), ..self.template()? };
        spec.args.extend(sweep.parameters.iter().cloned());
        Ok(spec)
    }

    pub fn lend_credentials(&self, member: &str) -> Result<()> {
        let Ok(kept) = std::fs::read(self.host.credentials_file(self.id)) else { return Ok(()) };
        dirs::write_private(&self.host.credentials_file(member), &kept)
    }

    fn lock_file(&self) -> Result<LockFile> {
        dirs::lock_file(&self.folder.join("lock"))
    }

    /// Keeps it from being emptied between its refill and the jobs' being recorded as active again.
    pub async fn hold(&self) -> Result<LockFile> {
        self.lock_file()?.acquired().await
    }

    /// The template stays, for `resume`.
    pub fn empty_if_done(&self) -> Result<()> {
        let lock = self.lock_file()?;
        if dirs::locked(lock.try_lock())? && !self.host.ledger()?.has_active_member(self.id)? {
            for file in [self.folder.join("private.json"), self.shell(), self.host.credentials_file(self.id)] {
                let _ = std::fs::remove_file(file);
            }
        }
        Ok(())
    }
}
