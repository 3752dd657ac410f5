//! Chooses the project's files to send, and tells the user what is left out.

use std::collections::BTreeMap;
use std::path::Path;

use bytesize::ByteSize;
use farfit_core::Result;

use super::hardware;
use crate::job::{Input, JobSpec};
use crate::ledger::Ledger;
use crate::project::{self, IGNORED, Project, Rules, SETTINGS_FILE, Tree};
use crate::{Event, FitOptions, Host, Listener, text};

const DEFAULT_PROJECT_LIMIT: u64 = 1 << 30;

pub fn scan(
    host: &Host,
    (project, cwd): (&Project, &Path),
    spec: &JobSpec,
    options: &FitOptions,
    same_machine: bool,
    listener: Listener,
) -> Result<Tree> {
    let artifact = spec.program.file();
    let holds_artifact = |folder: &Path| artifact.is_some_and(|file| project.root.join(file).starts_with(folder));
    let inputs = spec.inputs.values().filter_map(|input| if let Input::At(at) = input { at.as_path() } else { None });
    let own =
        [&host.dirs.state, &host.dirs.cache, &host.dirs.plugins].into_iter().flat_map(|folder| folder.canonicalize());
    let has_ledger = Ledger::file(&host.dirs.state).exists();
    let limit = options.max_project_size.as_ref().map(|text| hardware::size("--max-project-size", text));
    let rules = Rules {
        include: options.include.clone(),
        needed: artifact.into_iter().map(Into::into).collect(),
        elsewhere: inputs.filter(|path| !holds_artifact(path)).map(Into::into).chain(own).collect(),
        fetched: if has_ledger { host.ledger()?.fetched_below(&project.root)? } else { Default::default() },
        same_machine,
        max_bytes: limit.transpose()?.unwrap_or(DEFAULT_PROJECT_LIMIT),
    };
    let project::Scan { tree, left_out } = project::scan(project, &rules)?;

    let size = format!("{}, {}", text::count(tree.files().count(), "file"), ByteSize(tree.bytes()));
    listener(Event::Note(format!("project {}: {size}", project.root.display())));
    if project.artifact_only {
        listener(Event::Note(
            "left out: all else in that folder; give the project a folder of its own to send more".into(),
        ));
    } else if !project.is_marked && project.root != cwd && project.root.starts_with(cwd) {
        let note = format!("left out: all above that folder; a {SETTINGS_FILE} in {} would send it too", cwd.display());
        listener(Event::Note(note));
    }
    let mut by_reason: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    left_out.into_iter().for_each(|(path, reason)| by_reason.entry(reason).or_default().push(path));
    for (reason, paths) in by_reason {
        let more = if paths.len() > 5 { format!(" and {} more", paths.len() - 5) } else { String::new() };
        let remedy = if reason == IGNORED { "; if the job needs any, use --include or --input" } else { "" };
        listener(Event::Note(format!("left out ({reason}): {}{more}{remedy}", paths[..paths.len().min(5)].join(", "))));
    }
    Ok(tree)
}
