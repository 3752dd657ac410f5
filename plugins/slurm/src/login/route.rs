//! The command that gives a login shell on the cluster.

use std::fs::DirBuilder;
use std::io::IsTerminal;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::process::Stdio;

use farfit_core::{Context, Error, Result};
use serde::Deserialize;
use tokio::process::Command;

const LOGIN_SHELL: [&str; 3] = ["bash", "-l", "-s"];

#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Route {
    /// `None` on the login node itself.
    pub host: Option<String>,
    pub bin: Option<PathBuf>,
    pub slurm_conf: Option<String>,
    pub ssh_config: Option<PathBuf>,
    pub ssh_agent: Option<String>,
    ssh_persist: String,
    kerberos_cache: Option<String>,
}

impl Route {
    pub async fn shell(&self) -> Result<Command> {
        let Some(host) = &self.host else { return Ok(self.local_shell()) };
        let mut ssh = self.sharing_ssh(host).await?;
        // Without -v, an ssh that persists throws away what a jump host has said.
        ssh.args(["-v", "-T", "-a", "-x", "-oRemoteCommand=none", "-oClearAllForwardings=yes"]);
        ssh.args((!std::io::stdin().is_terminal()).then_some("-oBatchMode=yes")).args(["--", host]).args(LOGIN_SHELL);
        Ok(ssh)
    }

    /// Whether nothing but a login profile could lead to a cluster.
    pub fn is_a_guess(&self) -> bool {
        self.host.is_none() && self.bin.is_none() && self.slurm_conf.is_none()
    }

    /// Whether a connection is open that needs no new login.
    pub async fn is_connected(&self) -> bool {
        let Some(host) = &self.host else { return false };
        let Ok(mut ssh) = self.sharing_ssh(host).await else { return false };
        ssh.args(["-O", "check", "--", host]).output().await.is_ok_and(|output| output.status.success())
    }

    /// A job inherits this shell's variables, so they are a fresh login's, whichever process submits it.
    fn local_shell(&self) -> Command {
        let kept = ["HOME", "USER", "LOGNAME", "PATH"].map(|name| Some((name, std::env::var_os(name)?)));
        let mut shell = Command::new(LOGIN_SHELL[0]);
        shell.args(&LOGIN_SHELL[1..]).env_clear().envs(kept.into_iter().flatten()).envs(self.variables());
        shell
    }

    fn variables(&self) -> impl Iterator<Item = (&str, &String)> {
        let all = [
            ("SLURM_CONF", &self.slurm_conf),
            ("SSH_AUTH_SOCK", &self.ssh_agent),
            ("KRB5CCNAME", &self.kerberos_cache),
        ];
        all.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?)))
    }

    fn ssh(&self) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.envs(self.variables()).stdin(Stdio::null());
        if let Some(file) = &self.ssh_config {
            ssh.arg("-F").arg(file);
        }
        ssh
    }

    /// Adds what it takes to keep one connection and to notice its loss, wherever the user's configuration is silent.
    async fn sharing_ssh(&self, host: &str) -> Result<Command> {
        let asked = self.ssh().args(["-G", "--", host]).output().await;
        let asked =
            asked.map_err(|error| Error::bad_input(format!("cannot run ssh: {error}")).hint("install OpenSSH"))?;
        if !asked.status.success() {
            let why = String::from_utf8_lossy(&asked.stderr);
            return Err(Error::bad_input(format!("ssh {host}: {}", why.trim())).hint("check your SSH configuration"));
        }
        let configured = String::from_utf8_lossy(&asked.stdout);
        let is_set = |key: &str| {
            let mut pairs = configured.lines().filter_map(|line| line.split_once(' '));
            pairs.any(|(name, value)| name == key && !["no", "none", "false", "0"].contains(&value))
        };
        let mut defaults = vec![
            ("controlmaster", "auto".into()),
            ("controlpersist", self.ssh_persist.clone()),
            ("connecttimeout", "20".into()),
            ("serveraliveinterval", "15".into()),
        ];
        if !is_set("controlpath") {
            defaults.push(("controlpath", format!("{}/%C", socket_folder()?)));
        }
        let mut ssh = self.ssh();
        ssh.args(defaults.iter().filter(|(key, _)| !is_set(key)).map(|(key, value)| format!("-o{key}={value}")));
        Ok(ssh)
    }
}

/// A socket's path holds only about 100 bytes, which rules out farfit's state folder.
fn socket_folder() -> Result<String> {
    let user = rustix::process::getuid().as_raw();
    let folder = format!("/tmp/farfit-ssh-{user}");
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    let found = made.and_then(|()| std::fs::symlink_metadata(&folder)).context(|| format!("cannot create {folder}"))?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o077 != 0 {
        return Err(Error::bad_input(format!("{folder} is not yours alone"))
            .hint("remove it, or set ControlPath in your SSH configuration"));
    }
    Ok(folder)
}
