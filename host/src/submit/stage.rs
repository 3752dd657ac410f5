//! Puts what a job needs into its store, each thing once.

use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use farfit_core::{Context, Error, Location, Plan, Result, Runner, RunnerFile};
use sha2::{Digest, Sha256};

use crate::job::{Input, JobSpec};
use crate::plugins::Opened;
use crate::project::{Entry, Tree};
use crate::storage::{Copy, Place, Transfer, packs};
use crate::{Event, Host, Listener, dirs, text};

impl Host {
    pub(crate) fn store_of(&self, plan: &Plan) -> Result<Location> {
        plan.store.clone().map_or_else(|| Location::from_path(&self.dirs.store()), Ok)
    }
}

pub async fn stage_project(
    host: &Host,
    code: &Tree,
    local_inputs: &[(String, Tree)],
    spec: &mut JobSpec,
    store: &Place,
    listener: Listener<'_>,
) -> Result<()> {
    dirs::create_private(&host.dirs.state)?;
    let staged = packs::stage(host, code, store, listener).await?;
    let mut sent = staged.bytes_sent;
    spec.code = staged.packs;
    for (name, tree) in local_inputs {
        let staged = packs::stage(host, tree, store, listener).await.context(|| format!("--input {name}"))?;
        sent += staged.bytes_sent;
        spec.inputs.insert(name.clone(), Input::Packed(staged.packs));
    }
    if store.location.scheme().is_some() {
        listener(Event::Note(format!("sent {} that {store} did not have", ByteSize(sent))));
    }
    Ok(())
}

/// The executable and the plugin for the job's machine, on this computer.
fn runner_paths(host: &Host, provider: &Opened) -> (PathBuf, Option<PathBuf>) {
    let plugin = provider.plugin.path.clone();
    match host.config.runner.as_ref().filter(|_| !provider.plugin.descriptor.same_machine) {
        // Another build of farfit has its own plugins beside it.
        Some(other) => (
            other.clone(),
            plugin.map(|own| other.with_file_name(own.with_extension("so").file_name().unwrap_or_default())),
        ),
        None => (host.executable.clone(), plugin),
    }
}

fn runner_file(
    provider: &Opened,
    store: &Location,
    path: &Path,
    sha256: impl FnOnce() -> Result<String>,
) -> Result<RunnerFile> {
    if provider.plugin.descriptor.same_machine {
        return Ok(RunnerFile { location: Location::from_path(path)?, sha256: String::new() });
    }
    let sha256 = sha256()?;
    let name = if path.extension().is_some_and(|extension| extension == "so") { "plugin.so" } else { "farfit" };
    Ok(RunnerFile { location: store.join(format_args!("runner/{sha256}/{name}")), sha256 })
}

pub fn runner_placeholders(host: &Host, provider: &Opened, store: &Location) -> Result<Runner> {
    let file = |path: PathBuf| runner_file(provider, store, &path, || Ok("0".repeat(64)));
    let (executable, plugin) = runner_paths(host, provider);
    Ok(Runner { executable: file(executable)?, plugin: plugin.map(file).transpose()?, args: Vec::new() })
}

/// Uploads the runner's files unless the store has them, or the job runs on this computer.
pub async fn stage_runner(host: &Host, provider: &Opened, store: &Place, listener: Listener<'_>) -> Result<Runner> {
    let stage = async |path: PathBuf| {
        let file = runner_file(provider, &store.location, &path, || sha256(host, &path))?;
        if !provider.plugin.descriptor.same_machine {
            let (target, size) = (Place { location: file.location.clone(), ..store.clone() }, path.metadata()?.len());
            if target.stat().await?.is_none_or(|found| found.size != size) {
                listener(Event::Note(format!(
                    "sending {} ({}), once for this version",
                    path.display(),
                    ByteSize(size)
                )));
                Transfer::all(host, &[Copy::new(host.path(&path).await?, target, size)], listener).await?;
            }
        }
        Ok::<_, Error>(file)
    };
    let (executable, plugin) = runner_paths(host, provider);
    let plugin = async { futures::future::OptionFuture::from(plugin.map(&stage)).await.transpose() };
    let (executable, plugin) = futures::try_join!(stage(executable), plugin)?;
    Ok(Runner { executable, plugin, args: Vec::new() })
}

/// Of a file that cloud machines can run. It is remembered for as long as the file is unchanged.
fn sha256(host: &Host, path: &Path) -> Result<String> {
    let unreadable = || format!("cannot read the runner's file {}", path.display());
    let stamp = Entry::stamp_of(&path.metadata().context(unreadable)?);
    let cached =
        host.dirs.cache.join("runners").join(text::digest([path.as_os_str().as_encoded_bytes(), &stamp.to_le_bytes()]));
    if let Some(known) = std::fs::read_to_string(&cached).ok().filter(|known| known.len() == 64) {
        return Ok(known);
    }
    let bytes = std::fs::read(path).context(unreadable)?;
    const X86_64: [u8; 2] = [62, 0];
    if !bytes.starts_with(b"\x7fELF") || bytes.get(18..20) != Some(&X86_64) {
        return Err(Error::bad_input(format!(
            "{} is not built for x86-64 Linux, so cloud machines cannot run it",
            path.display()
        ))
        .hint("name such a build of farfit in the `runner` setting, with its plugins beside it"));
    }
    let sum: String = Sha256::digest(&bytes).iter().map(|byte| format!("{byte:02x}")).collect();
    let _ = dirs::write_private(&cached, sum.as_bytes());
    Ok(sum)
}
