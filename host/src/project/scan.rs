//! Walks a project and decides what is sent.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use farfit_core::{Error, Result};
use ignore::gitignore::Gitignore;
use rayon::prelude::*;

use super::ignoring::{self, Repository};
use super::tree::not_text;
use super::{Entry, Project, Tree};

/// The reason for leaving out a file that the user can overrule.
pub const IGNORED: &str = "ignored";

const MOST_FILES: usize = 200_000;
const DEEPEST: usize = 100;
const TOO_LARGE: &str = "list what the job does not need in .farfitignore, and pass data with --input";

#[derive(Default)]
pub struct Rules {
    pub include: Vec<String>,
    /// Files that are sent whatever the rules say, as a link's content if need be.
    pub needed: Vec<String>,
    /// Folders that reach the job as inputs, or are farfit's own.
    pub elsewhere: HashSet<PathBuf>,
    /// The stamps of files that a fetch put there.
    pub fetched: HashMap<PathBuf, u64>,
    /// The job runs on this computer, where links that leave the project still lead somewhere.
    pub same_machine: bool,
    pub max_bytes: u64,
}

pub struct Scan {
    pub tree: Tree,
    /// Paths, with the reason. Caches and `.git` go without saying.
    pub left_out: Vec<(String, &'static str)>,
}

pub fn scan(project: &Project, rules: &Rules) -> Result<Scan> {
    let root = &project.root;
    let mut scan = Scan { tree: Tree::empty(root), left_out: Vec::new() };
    if !project.artifact_only {
        let Repository { rules: git, tracked } = Repository::around(root)?;
        let include = ignoring::patterns(root, &rules.include, "include")?;
        Walk { rules, include, tracked, git, own: Vec::new(), scan: &mut scan }.folder("", Within::default())?;
    }
    let Scan { tree, left_out } = &mut scan;
    tree.entries.retain(|entry| !rules.needed.contains(&entry.path));
    left_out.retain(|(path, _)| !rules.needed.contains(path));
    for path in &rules.needed {
        ignoring::refuse_secret(&root.join(path))?;
        tree.entries.push(Entry::new(path.clone(), &root.join(path).metadata()?, None));
    }
    tree.entries.sort_by(|a, b| a.path.cmp(&b.path));
    if tree.bytes() > rules.max_bytes {
        let (size, limit) = (ByteSize(tree.bytes()), ByteSize(rules.max_bytes));
        let message = format!(
            "the project {} is {size}, over the limit of {limit}; largest: {}",
            root.display(),
            tree.largest(false)
        );
        return Err(Error::bad_input(message).hint(format!("{TOO_LARGE}; or raise --max-project-size")));
    }
    Ok(scan)
}

/// What the folders above a path were matched by.
#[derive(Default, Clone, Copy)]
struct Within {
    git_ignored: bool,
    own_ignored: bool,
    included: bool,
    depth: usize,
}

struct Walk<'a> {
    rules: &'a Rules,
    include: Gitignore,
    tracked: HashSet<String>,
    git: Vec<Gitignore>,
    own: Vec<Gitignore>,
    scan: &'a mut Scan,
}

impl Walk<'_> {
    /// `prefix` is empty, or ends with a slash.
    fn folder(&mut self, prefix: &str, within: Within) -> Result<()> {
        let folder = self.scan.tree.root.join(prefix);
        let unreadable = |error| {
            Error::bad_input(format!("cannot read {}: {error}", folder.display())).hint("list it in .farfitignore")
        };
        if within.depth > DEEPEST {
            return Err(
                Error::bad_input(format!("{prefix} is nested more than {DEEPEST} folders deep")).hint(TOO_LARGE)
            );
        }
        let mut children: Vec<_> = fs::read_dir(&folder).and_then(Iterator::collect).map_err(unreadable)?;
        children.sort_by_cached_key(fs::DirEntry::file_name);
        let outer = (self.git.len(), self.own.len());
        for (name, stack) in [(".gitignore", &mut self.git), (".farfitignore", &mut self.own)] {
            if folder.join(name).is_file() {
                stack.push(ignoring::rules_in(&folder, &folder.join(name))?);
            }
        }
        let found: Vec<_> = children.par_iter().with_min_len(32).map(fs::DirEntry::metadata).collect();
        for (child, metadata) in children.iter().zip(found) {
            // Editors make and remove files all the time.
            let Ok(metadata) = metadata else { continue };
            let name = child.file_name();
            self.path(&child.path(), format!("{prefix}{}", name.to_string_lossy()), &metadata, within)?;
        }
        self.git.truncate(outer.0);
        self.own.truncate(outer.1);
        Ok(())
    }

    fn path(&mut self, path: &Path, relative: String, metadata: &Metadata, above: Within) -> Result<()> {
        let (name, is_dir) = (relative.rsplit('/').next().unwrap_or_default(), metadata.is_dir());
        let own = ignoring::verdict(&self.own, path, is_dir);
        let within = Within {
            git_ignored: own.is_none()
                && (above.git_ignored || ignoring::verdict(&self.git, path, is_dir) == Some(true)),
            own_ignored: above.own_ignored || own == Some(true),
            included: ignoring::verdict(std::slice::from_ref(&self.include), path, is_dir).unwrap_or(above.included),
            depth: above.depth + 1,
        };
        if name == ".git" || is_dir && ignoring::is_cache(name) && !within.included {
            return Ok(());
        }
        let ignored =
            !within.included && (within.own_ignored || within.git_ignored && !self.tracked.contains(&relative));
        let reason = if is_dir && ignoring::is_environment(path) {
            Some("environment")
        } else if is_dir && name == "farfit-out" {
            Some("earlier output")
        } else if is_dir && self.rules.elsewhere.contains(path) && !within.included {
            Some("not code")
        } else if ignored && !(is_dir && self.may_hold_included(&relative)) {
            Some(IGNORED)
        } else if ignoring::is_secret(path, name, metadata) {
            Some("secret")
        } else if !within.included && self.rules.fetched.get(path) == Some(&Entry::stamp_of(metadata)) {
            Some("earlier output")
        } else {
            None
        };
        match reason {
            Some(reason) => self.leave(if is_dir { relative + "/" } else { relative }, reason),
            None if path.to_str().is_none() => return Err(not_text(path)),
            None if is_dir => self.descend(relative, metadata, within, ignored)?,
            None if metadata.is_symlink() => self.link(path, relative, metadata)?,
            None if metadata.is_file() => self.scan.tree.entries.push(Entry::new(relative, metadata, None)),
            None => self.leave(relative, "not a file"),
        }
        if self.scan.tree.entries.len() > MOST_FILES {
            let most = self.scan.tree.largest(true);
            return Err(Error::bad_input(format!("the project has over {MOST_FILES} files; most are in {most}"))
                .hint(TOO_LARGE));
        }
        Ok(())
    }

    fn descend(&mut self, relative: String, metadata: &Metadata, within: Within, ignored: bool) -> Result<()> {
        let before = (self.scan.tree.entries.len(), self.scan.left_out.len());
        self.folder(&format!("{relative}/"), within)?;
        if self.scan.tree.entries.len() > before.0 {
            return Ok(());
        }
        if let [(_, reason), _, ..] = self.scan.left_out[before.1..] {
            self.scan.left_out.truncate(before.1);
            self.leave(format!("{relative}/"), reason);
        }
        // A script may expect the folder to be there.
        if !ignored {
            self.scan.tree.entries.push(Entry::new(relative, metadata, None));
        }
        Ok(())
    }

    fn link(&mut self, path: &Path, relative: String, metadata: &Metadata) -> Result<()> {
        let target = match path.canonicalize() {
            Ok(real) if real.starts_with(&self.scan.tree.root) => {
                pathdiff::diff_paths(real, path.parent().unwrap_or(path)).map(|relative| Path::new(".").join(relative))
            }
            Ok(real) if self.rules.same_machine => Some(real),
            Ok(_) => None,
            Err(_) => Some(path.read_link()?),
        };
        match target {
            Some(target) => self.scan.tree.entries.push(Entry::new(relative, metadata, Some(target))),
            None => self.leave(relative, "link out of the project: pass its target with --input"),
        }
        Ok(())
    }

    /// Whether an `include` pattern could match something below this folder.
    fn may_hold_included(&self, folder: &str) -> bool {
        self.rules.include.iter().any(|pattern| {
            let anchored = pattern.trim_end_matches('/').contains('/');
            let literal = pattern.trim_start_matches("./").trim_start_matches('/').split(['*', '?', '[', '{']).next();
            !anchored || literal.is_some_and(|literal| literal.starts_with(folder) || folder.starts_with(literal))
        })
    }

    fn leave(&mut self, path: String, reason: &'static str) {
        self.scan.left_out.push((path, reason));
    }
}
