//! Which paths stay home.

use std::collections::HashSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};

use farfit_core::{Error, Result};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::text;

/// Patterns in the syntax of `.gitignore`, for paths below `root`.
pub fn patterns(root: &Path, lines: &[String], what: &str) -> Result<Gitignore> {
    let refuse = |error| Error::bad_input(format!("{what}: {error}")).hint("write it as in a .gitignore file");
    let mut builder = GitignoreBuilder::new(root);
    for line in lines {
        builder.add_line(None, line.trim_start_matches("./")).map_err(refuse)?;
    }
    builder.build().map_err(refuse)
}

/// The rules in an ignore file, for paths below `root`. Like git, it passes over a line that is no pattern.
pub fn rules_in(root: &Path, file: &Path) -> Result<Gitignore> {
    let mut builder = GitignoreBuilder::new(root);
    for line in text::read(file)?.lines() {
        let _ = builder.add_line(None, line);
    }
    builder.build().map_err(|error| Error::bad_input(format!("{}: {error}", file.display())))
}

/// What the innermost rule that mentions `path` says: ignore it, or keep it.
pub fn verdict(outermost_first: &[Gitignore], path: &Path, is_dir: bool) -> Option<bool> {
    outermost_first.iter().rev().map(|rules| rules.matched(path, is_dir)).find(|m| !m.is_none()).map(|m| m.is_ignore())
}

/// What git knows of a project that is in a repository.
#[derive(Default)]
pub struct Repository {
    /// Rules from above the project, outermost first.
    pub rules: Vec<Gitignore>,
    /// Tracked files that ignore rules match, and the folders above them.
    pub tracked: HashSet<String>,
}

impl Repository {
    pub fn around(root: &Path) -> Result<Self> {
        let folders = super::below_home(root);
        let Some(top) = folders.iter().position(|folder| folder.join(".git").exists()) else {
            return Ok(Self::default());
        };
        let general =
            ignore::gitignore::gitconfig_excludes_path().into_iter().chain([folders[top].join(".git/info/exclude")]);
        let above = folders[1..=top].iter().rev().map(|folder| (*folder, folder.join(".gitignore")));
        let files = general.map(|file| (folders[top], file)).chain(above).filter(|(_, file)| file.is_file());
        let rules = files.map(|(folder, file)| rules_in(folder, &file)).collect::<Result<_>>()?;

        let mut git = Command::new("git");
        // A repository's own configuration must not get to run a program.
        git.args(["-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]);
        let listed =
            git.current_dir(root).stdin(Stdio::null()).output().map(|output| output.stdout).unwrap_or_default();
        let listed = String::from_utf8_lossy(&listed);
        let paths = listed.split('\0').flat_map(|path| Path::new(path).ancestors());
        Ok(Self { rules, tracked: paths.map(|path| path.to_string_lossy().into()).collect() })
    }
}

pub fn is_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").exists() || folder.join("conda-meta").is_dir()
}

/// Folders that tools make again when they are missing.
pub fn is_cache(name: &str) -> bool {
    const CACHES: [&str; 8] = [
        "__pycache__",
        ".ipynb_checkpoints",
        ".mypy_cache",
        ".pytest_cache",
        ".ruff_cache",
        ".tox",
        ".cache",
        "node_modules",
    ];
    CACHES.contains(&name)
}

/// The text of a file that the project names, and that travels with the job. A link or a path in a cloned project
/// must not be a way to send off the user's credentials.
pub fn read_shared(path: &Path) -> Result<String> {
    refuse_secret(path)?;
    text::read(path)
}

pub fn refuse_secret(path: &Path) -> Result<()> {
    let real = path.canonicalize().unwrap_or_default();
    let secret = |part: &Path| Some(is_secret(part, &part.file_name()?.to_string_lossy(), &part.metadata().ok()?));
    if real.starts_with("/proc") || real.ancestors().any(|part| secret(part) == Some(true)) {
        return Err(Error::bad_input(format!("{} leads to {}, which holds secrets", path.display(), real.display()))
            .hint("farfit never sends such a file; remove the line or the link that names it"));
    }
    Ok(())
}

/// Variables files, credentials and private keys, which no rule can send.
pub fn is_secret(path: &Path, name: &str, metadata: &Metadata) -> bool {
    const STORES: [&str; 9] =
        [".ssh", ".aws", ".azure", ".gnupg", ".kaggle", ".netrc", ".pypirc", ".git-credentials", "kaggle.json"];
    let name = name.to_ascii_lowercase();
    if STORES.contains(&name.as_str()) || !metadata.is_file() {
        return STORES.contains(&name.as_str());
    }
    let extension = name.rsplit_once('.').map(|(_, extension)| extension);
    let is_sample = matches!(extension, Some("example" | "sample" | "template"));
    if name.starts_with(".env.") && !is_sample || matches!(extension, Some("env" | "envrc" | "p12" | "pfx" | "ppk")) {
        return true;
    }
    // Reading every file would be slow; these are the ones that keys are kept in.
    let may_be_key = matches!(extension, Some("pem" | "key" | "p8" | "asc" | "json"))
        || extension.is_none() && metadata.mode() & 0o077 == 0
        || name.starts_with("id_")
        || name.contains("key");
    let holds_key = |text: String| {
        let after_begin =
            |(_, rest): (&str, &str)| rest.split_once("-----").is_some_and(|(kind, _)| kind.contains("PRIVATE KEY"));
        text.match_indices("-----BEGIN").any(|(at, _)| after_begin(text.split_at(at + 5)))
    };
    let is_source = matches!(extension, Some("py" | "ipynb" | "sh" | "md"));
    may_be_key && !is_source && metadata.len() < 32 << 10 && text::read(path).is_ok_and(holds_key)
}
