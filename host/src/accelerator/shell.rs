//! SSH to a kept accelerator, with a key of farfit's own and the host keys that the cloud vouches for.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use farfit_core::{Accelerator as _, Capability, Context, Error, Login, Result, retry};
use tokio::process::Command;
use tokio::time::{Instant, sleep};

use super::Accelerator;
use crate::{Host, dirs, text};

/// How long a machine may take to accept a new key.
const KEY_PATIENCE: Duration = Duration::from_secs(90);

/// The way in to one machine.
pub struct Shell {
    login: Login,
    folder: PathBuf,
}

impl Accelerator {
    /// One for each of its machines, in the order of their ranks.
    pub async fn shells(&self, host: &Host) -> Result<Vec<Shell>> {
        self.opened.plugin.require(&Capability::SHELL, "a shell")?;
        let folder = host.dirs.state.join("ssh");
        let public_key = public_key(&folder).await?;
        let logins = retry(|| self.opened.proxy.login(self.name().into(), public_key.clone())).await?;
        let shells: Vec<_> = logins.into_iter().map(|login| Shell { login, folder: folder.clone() }).collect();
        futures::future::try_join_all(shells.iter().map(Shell::prepare)).await?;
        Ok(shells)
    }
}

async fn public_key(folder: &Path) -> Result<String> {
    let _lock = dirs::lock_file(&folder.join("lock"))?.acquired().await?;
    if !folder.join("key").exists() {
        let mut generate = Command::new("ssh-keygen");
        generate.args(["-q", "-t", "ed25519", "-N", "", "-C", "farfit", "-f"]).arg(folder.join("key"));
        let no_ssh = |error| Error::bad_input(format!("cannot run ssh-keygen: {error}")).hint("install OpenSSH");
        generate.stdin(Stdio::null()).status().await.map_err(no_ssh)?;
    }
    Ok(text::read(&folder.join("key.pub"))?.trim().into())
}

impl Shell {
    /// Addresses and names are reused, so host keys are kept under the machine's id.
    fn alias(&self) -> String {
        text::digest([&self.login.id])
    }

    async fn prepare(&self) -> Result<()> {
        if !self.login.host_keys.is_empty() {
            let mut lines = Vec::new();
            for key in &self.login.host_keys {
                writeln!(lines, "{} {}", self.alias(), key.replace(char::is_control, ""))?;
            }
            dirs::write_private(&self.folder.join(self.alias()), &lines)?;
        }
        let deadline = Instant::now() + KEY_PATIENCE;
        while self.login.is_new && Instant::now() < deadline {
            let tried =
                self.running(&["true".into()]).stdin(Stdio::null()).output().await.context(|| "cannot run ssh")?;
            if tried.status.success() || String::from_utf8_lossy(&tried.stderr).contains("Host key verification") {
                break;
            }
            sleep(Duration::from_millis(500)).await;
        }
        Ok(())
    }

    /// `ssh`, lacking only what the machine's shell is to run.
    pub fn command(&self) -> std::process::Command {
        // ssh expands `%` in its paths, and splits them at spaces.
        let path = |name: &str| format!("{:?}", self.folder.join(name).to_string_lossy().replace('%', "%%"));
        let options = [
            format!("IdentityFile={}", path("key")),
            format!("UserKnownHostsFile={}", path(&self.alias())),
            format!("HostKeyAlias={}", self.alias()),
            format!("StrictHostKeyChecking={}", if self.login.host_keys.is_empty() { "accept-new" } else { "yes" }),
        ];
        let fixed = ["IdentitiesOnly=yes", "BatchMode=yes", "CheckHostIP=no", "ConnectTimeout=15", "LogLevel=ERROR"];
        let mut command = std::process::Command::new("ssh");
        command.args(options.iter().map(String::as_str).chain(fixed).flat_map(|option| ["-o", option]));
        command.args(["-l", &self.login.user, "--", &self.login.address]);
        command
    }

    /// Runs exactly these words there.
    pub(crate) fn running(&self, words: &[String]) -> Command {
        let mut command = Command::from(self.command());
        command.args(words.iter().map(|word| text::quote(word))).kill_on_drop(true);
        command
    }
}
