//! The system's process table. Elsewhere than on Linux it is empty.

use rustix::process::{Pid, Signal, kill_process};

#[derive(Debug, Clone)]
pub struct Process {
    pub id: i32,
    pub parent: i32,
    pub group: i32,
    pub name: String,
    /// All of its threads have ended. Until the last has, it holds its files and its GPU's memory.
    pub zombie: bool,
}

/// Signals a process that may have ended meanwhile.
pub fn signal(id: i32, signal: Signal) {
    if let Some(pid) = Pid::from_raw(id) {
        let _ = kill_process(pid, signal);
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::collections::HashSet;
    use std::ffi::OsStr;
    use std::fs::DirEntry;
    use std::os::unix::fs::MetadataExt;

    use super::Process;

    fn every() -> impl Iterator<Item = procfs::process::Process> {
        procfs::process::all_processes().into_iter().flatten().flatten()
    }

    pub fn all() -> Vec<Process> {
        let stats = every().filter_map(|process| process.stat().ok());
        stats
            .map(|s| Process {
                id: s.pid,
                parent: s.ppid,
                group: s.pgrp,
                zombie: s.state == 'Z' && s.num_threads <= 1,
                name: s.comm,
            })
            .collect()
    }

    /// The file name of its program. For a script, that is the interpreter's.
    pub fn program(id: i32) -> Option<String> {
        Some(procfs::process::Process::new(id).ok()?.exe().ok()?.file_name()?.to_string_lossy().into())
    }

    /// The processes that were started with this variable.
    pub fn with_variable(name: &str, value: &str) -> Vec<i32> {
        let marked = |process: &procfs::process::Process| {
            process.environ().is_ok_and(|env| env.get(OsStr::new(name)).is_some_and(|found| found == value))
        };
        every().filter(marked).map(|process| process.pid).collect()
    }

    /// The device and inode of each file that those processes have open for writing.
    pub fn files_written_by(name: &str, value: &str) -> HashSet<(u64, u64)> {
        let descriptors = |id: i32| std::fs::read_dir(format!("/proc/{id}/fd")).into_iter().flatten().flatten();
        // The link's own permissions are the descriptor's mode.
        let is_written = |link: &DirEntry| link.metadata().is_ok_and(|link| link.mode() & 0o200 != 0);
        let links = with_variable(name, value).into_iter().flat_map(descriptors).filter(is_written);
        links.flat_map(|link| link.path().metadata()).map(|file| (file.dev(), file.ino())).collect()
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub fn all() -> Vec<super::Process> {
        Vec::new()
    }

    pub fn program(_id: i32) -> Option<String> {
        None
    }

    pub fn files_written_by(_name: &str, _value: &str) -> std::collections::HashSet<(u64, u64)> {
        Default::default()
    }

    pub fn with_variable(_name: &str, _value: &str) -> Vec<i32> {
        Vec::new()
    }
}

pub use system::{all, files_written_by, program, with_variable};
