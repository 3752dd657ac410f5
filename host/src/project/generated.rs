//! The files that `init` writes, and that a job otherwise gets without them.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use farfit_core::{Context, Result};
use serde::Serialize;

use super::{Artifact, Project, SETTINGS_FILE};
use crate::text;

const ENTRY_SCRIPT: &str = include_str!("templates/run.sh");
const DOCKERFILE: &str = include_str!("templates/Dockerfile");
const SETTINGS: &str = include_str!("templates/farfit.toml");
/// Starts the line that tells a file of ours from any other of the same name, and an edited one from the original.
const MARK: &str = "# Written by farfit init: ";

#[derive(Debug, Clone, Serialize)]
pub struct InitFile {
    pub path: PathBuf,
    /// False if one was there and was kept.
    pub written: bool,
}

/// Writes `farfit.toml`, `Dockerfile` and `run.sh` in the project of `artifact`, or of the folder `cwd`.
pub fn init(artifact: Option<&Path>, cwd: &Path, overwrite: bool) -> Result<Vec<InitFile>> {
    let project = Project::find(artifact, cwd);
    if let Some(file) = artifact {
        project.program(&Artifact::File(file.into()), cwd)?;
    }
    project.require_own_folder()?;
    let files = [
        (SETTINGS_FILE, SETTINGS.into(), 0o644),
        ("Dockerfile", marked(DOCKERFILE), 0o644),
        ("run.sh", marked(ENTRY_SCRIPT), 0o755),
    ];
    let write = |(name, content, mode): (&str, String, u32)| {
        let path = project.root.join(name);
        let written = overwrite || path.symlink_metadata().is_err();
        let replace = || {
            let mut file =
                tempfile::Builder::new().permissions(PermissionsExt::from_mode(mode)).tempfile_in(&project.root)?;
            file.write_all(content.as_bytes())?;
            file.persist(&path).map(drop).map_err(|failed| failed.error)
        };
        written.then(replace).transpose().context(|| format!("cannot write {}", path.display()))?;
        Ok(InitFile { path, written })
    };
    files.into_iter().map(write).collect()
}

/// The project's `run.sh` if `init` wrote it and the user edited it; otherwise this version's.
pub fn entry_script(project: &Project) -> Result<String> {
    let own = own_file(project, "run.sh")?.filter(|text| text.contains(MARK));
    Ok(own.unwrap_or_else(|| ENTRY_SCRIPT.into()))
}

/// The project's own `Dockerfile`, or else this version's; and whether it is the project's.
pub fn dockerfile(project: &Project) -> Result<(String, bool)> {
    Ok(own_file(project, "Dockerfile")?.map_or((DOCKERFILE.into(), false), |own| (own, true)))
}

/// The text of a file in the project, unless it is just as some version of `init` wrote it.
fn own_file(project: &Project, name: &str) -> Result<Option<String>> {
    let path = project.root.join(name);
    let text = (!project.artifact_only && path.is_file()).then(|| text::read(&path)).transpose()?;
    Ok(text.filter(|text| {
        let unmarked: String = text.split_inclusive('\n').filter(|line| !line.starts_with(MARK)).collect();
        marked(&unmarked).trim_end() != text.trim_end()
    }))
}

pub fn default_entry_script() -> String {
    ENTRY_SCRIPT.into()
}

fn marked(template: &str) -> String {
    let (first, rest) = template.split_once('\n').unwrap_or((template, ""));
    format!("{first}\n{MARK}{}\n{rest}", text::digest([template.trim_end()]))
}
