//! The user's project: where it begins, what is run, what is sent, and what it needs installed.

mod dependencies;
mod framework;
pub mod generated;
mod ignoring;
mod notebook;
mod package;
mod requirements;
mod scan;
mod tree;

use std::path::{Path, PathBuf};

pub use dependencies::Environment;
use farfit_core::{Error, Result};
pub use framework::{companions, framework};
pub use generated::{InitFile, init};
pub use ignoring::{is_cache, is_environment, patterns};
pub use scan::{IGNORED, Rules, Scan, scan};
pub use tree::{Entry, Kind, Tree};

use crate::job::Program;
use crate::text;

pub const SETTINGS_FILE: &str = "farfit.toml";

/// What to run.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Artifact {
    /// A `.py`, `.ipynb` or `.sh` file.
    File(PathBuf),
    /// As in `python -m MODULE`.
    Module(String),
    /// A line for bash.
    Command(String),
}

#[derive(Debug, Clone)]
pub struct Project {
    pub root: PathBuf,
    /// The artifact's folder, or the caller's.
    pub start: PathBuf,
    /// The root is the home folder or above, so nothing but the artifact is sent.
    pub artifact_only: bool,
    /// A file marks the root, which is otherwise just the artifact's folder.
    pub is_marked: bool,
}

impl Project {
    /// The project of a file, or of the folder `cwd`.
    pub fn find(file: Option<&Path>, cwd: &Path) -> Self {
        let start = file.and_then(Path::parent).map_or_else(|| cwd.into(), |folder| cwd.join(folder));
        let start = start.canonicalize().unwrap_or(start);
        let folders = below_home(&start);
        let in_repository = folders.iter().position(|folder| folder.join(".git").exists());
        let folders = &folders[..in_repository.map_or(folders.len(), |last| last + 1)];
        let root = (folders.iter().find(|folder| folder.join(SETTINGS_FILE).is_file()))
            .or_else(|| folders.iter().find(|folder| !dependencies::files_in(folder).is_empty()));
        Self {
            root: root.copied().unwrap_or(&start).into(),
            artifact_only: folders.is_empty(),
            is_marked: root.is_some(),
            start,
        }
    }

    /// `path` from the root, if it is inside.
    pub fn relative(&self, path: &Path) -> Option<String> {
        path.strip_prefix(&self.root).ok()?.to_str().map(Into::into)
    }

    /// Checks the artifact, and gives how to run it and its tag.
    pub fn program(&self, artifact: &Artifact, cwd: &Path) -> Result<(Program, String)> {
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let (program, stem) = match artifact {
            Artifact::File(typed) => {
                let path = existing_file(typed, cwd)?;
                let relative =
                    self.relative(&path).ok_or_else(|| Error::bad_input(format!("{path:?} is not UTF-8")))?;
                let program = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
                    Some("py") => Program::Script(relative),
                    Some("sh") => Program::Shell(relative),
                    Some("ipynb") => notebook::check(&path).map(|()| Program::Notebook(relative))?,
                    _ => return Err(unsupported(typed)),
                };
                let stem = path.file_stem().unwrap_or_default().to_string_lossy();
                return Ok((program, format!("{}/{stem}", name(path.parent().unwrap_or(&path)))));
            }
            Artifact::Module(module) => {
                let is_name = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || c == '_');
                if !module.split('.').all(is_name) {
                    return Err(
                        Error::bad_input(format!("`{module}` is not a module name")).hint("write it as in pkg.train")
                    );
                }
                (Program::Module(module.clone()), module.clone())
            }
            Artifact::Command(line) => {
                let empty = || Error::bad_input("--command is empty").hint("give the line to run");
                (Program::Command(line.clone()), name(line.split_whitespace().next().ok_or_else(empty)?.as_ref()))
            }
        };
        self.require_own_folder()?;
        Ok((program, format!("{}/{stem}", name(&self.root))))
    }

    fn require_own_folder(&self) -> Result<()> {
        if self.artifact_only {
            return Err(Error::bad_input(format!("{} holds too much else to be a project", self.root.display()))
                .hint("give your code a folder of its own, and change to it"));
        }
        Ok(())
    }
}

/// `folder` and those above it, short of any that is not one project's: the home folder, the temporary one, the root.
fn below_home(folder: &Path) -> Vec<&Path> {
    let wide: Vec<_> =
        std::env::home_dir().into_iter().chain(["/tmp".into()]).flat_map(|wide| wide.canonicalize()).collect();
    folder
        .ancestors()
        .take_while(|folder| folder.parent().is_some() && !wide.iter().any(|wide| wide.starts_with(folder)))
        .collect()
}

fn existing_file(typed: &Path, cwd: &Path) -> Result<PathBuf> {
    let path = cwd.join(typed);
    if path.is_dir() {
        return Err(unsupported(typed));
    }
    let folder = path.parent().unwrap_or(cwd);
    let name = path.file_name().unwrap_or_default();
    if !path.is_file() {
        let siblings = folder.read_dir().into_iter().flatten().flatten();
        let siblings: Vec<_> = siblings.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        let near = text::nearest(&name.to_string_lossy(), siblings.iter().map(String::as_str));
        let hint = near.map_or("check the path".into(), |near| {
            format!("did you mean `{}`?", typed.with_file_name(near).display())
        });
        return Err(Error::bad_input(format!("there is no file {}", typed.display())).hint(hint));
    }
    Ok(folder.canonicalize()?.join(name))
}

fn unsupported(typed: &Path) -> Error {
    Error::bad_input(format!("cannot run {}: it is not a .py, .ipynb or .sh file", typed.display()))
        .hint("name such a file, or use -m MODULE or --command 'LINE'")
}
