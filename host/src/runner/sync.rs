//! Watches the script's files on a machine that may vanish, and has each whole save stored.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::Duration;

use farfit_core::process::table;
use farfit_core::{Result, Timestamp};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::log::Log;
use super::save::{Parting, Saver, Taking};
use super::settle::{Look, Role, Seen, Watcher, is_named_as_log};
use super::workspace::Written;
use crate::job::{Ending, Exit, Progress};
use crate::project::Entry;

const LOOK_EVERY: Duration = Duration::from_millis(500);
const LOOK_IN_A_HURRY: Duration = Duration::from_millis(100);
/// Between snapshots of a script that never pauses, and between those in which only logs have grown.
const PAUSE: Duration = Duration::from_secs(10);
/// To end a writer, through any launcher above it.
const SIGNAL_TAKES: Duration = Duration::from_millis(250);
const COMPLAIN_AFTER: Duration = Duration::from_secs(120);

pub struct Sync<'a> {
    job: &'a str,
    quiet: Duration,
    watcher: Watcher,
    began: Instant,
    /// Of each file at the last look: its stamp, its size, and the bytes at both of its ends.
    marks: HashMap<String, (u64, u64, Option<Vec<u8>>)>,
    /// The inode time of each file when it was last seen with something in it.
    filled: HashMap<String, Timestamp>,
    logs: HashSet<String>,
    was_writing: bool,
    last_writing: Option<Instant>,
}

/// Noted at once, since finding out why the script ended takes time in which its files would seem to come to rest.
pub struct LastMoment {
    at: Timestamp,
    since_told: Duration,
    was_writing: bool,
}

fn key(file: &Written) -> String {
    format!("{}/{}", file.area, file.path)
}

/// By its inode's time, which unlike its modification time no program sets.
fn changed(file: &Written) -> Timestamp {
    Timestamp::new(file.metadata.ctime(), file.metadata.ctime_nsec() as i32).unwrap_or_default()
}

fn age(file: &Written, at: Timestamp) -> Duration {
    at.duration_since(changed(file)).try_into().unwrap_or_default()
}

/// The first and the last few of a file's first `size` bytes.
fn ends(file: &Written, size: u64) -> Option<Vec<u8>> {
    let (opened, count) = (File::open(&file.file).ok()?, size.min(256) as usize);
    let mut bytes = vec![0; 2 * count];
    opened.read_exact_at(&mut bytes[..count], 0).ok()?;
    opened.read_exact_at(&mut bytes[count..], size - count as u64).ok()?;
    Some(bytes)
}

impl<'a> Sync<'a> {
    pub fn new(job: &'a str, quiet: Duration) -> Self {
        let (watcher, began) = (Watcher::new(quiet), Instant::now());
        let (marks, filled, logs) = Default::default();
        Self { job, quiet, watcher, began, marks, filled, logs, was_writing: false, last_writing: None }
    }

    /// For a script that has just ended, this long after it was sent SIGTERM.
    pub fn last_moment(&self, since_told: Duration) -> LastMoment {
        // The last look may have come after the writer's death.
        let was_writing =
            self.was_writing || self.last_writing.is_some_and(|at| at.elapsed() < self.quiet + since_told);
        LastMoment { at: Timestamp::now(), since_told, was_writing }
    }

    /// What is to be made of its files.
    pub fn parting(&self, ending: &Ending, files: &[Written], last: &LastMoment) -> Parting {
        let &LastMoment { at: now, since_told, was_writing } = last;
        let is_log = |file: &&Written| {
            self.logs.contains(&key(file)) || !self.marks.contains_key(&key(file)) && is_named_as_log(&file.path)
        };
        let pause = files.iter().filter(|file| !is_log(file)).map(|file| age(file, now)).min().unwrap_or(Duration::MAX);
        // On a busy disk, opening a file to rewrite it can outlast the signal, and so look like a handler's work.
        let is_emptied = |file: &Written| file.metadata.len() == 0 && self.filled.contains_key(&key(file));
        let has_just_emptied =
            files.iter().filter(|file| !is_log(file)).any(|file| is_emptied(file) && age(file, now) <= since_told);
        let is_cut = match (&ending.exit, ending.interrupted) {
            (Some(Exit::Code(0)), None) => return Parting::Done,
            (Some(Exit::Code(0)), Some(_)) | (Some(Exit::Code(..=128)), None) => false,
            // A shell or a container reports its program's signal as a code above 128.
            (Some(Exit::Code(137)), _) | (_, None) => was_writing || pause < self.quiet,
            (Some(Exit::Signal(name)), _) if name == "SIGKILL" => was_writing || pause < self.quiet,
            // It went on writing after the signal, so it has a handler, and ended when that was done.
            _ if pause.saturating_add(SIGNAL_TAKES) < since_told => has_just_emptied,
            _ => was_writing || pause < self.quiet + since_told,
        };
        let changed = now.checked_sub(pause).ok();
        let at_rest = changed.and_then(|changed| changed.checked_add(self.quiet).ok()).unwrap_or(Timestamp::MIN);
        if is_cut { Parting::Torn } else { Parting::Whole(at_rest) }
    }

    /// Ages count up to `listed`, before the files were read: nothing is known of them since.
    fn look(&mut self, files: &[Written], listed: Timestamp) -> Look {
        let open = table::files_written_by("FARFIT_JOB_ID", self.job);
        let (mut earlier, mut filled) = (std::mem::take(&mut self.marks), std::mem::take(&mut self.filled));
        let see = |file: &Written| {
            let (key, stamp, size) = (key(file), Entry::stamp_of(&file.metadata), file.metadata.len());
            let (has_grown, mark) = match earlier.remove(&key) {
                Some(same) if same.0 == stamp => (false, same),
                Some((_, was, old)) => (size > was && old == ends(file, was), (stamp, size, ends(file, size))),
                None => (false, (stamp, size, ends(file, size))),
            };
            self.marks.insert(key.clone(), mark);
            let last_filled = if size > 0 { Some(changed(file)) } else { filled.remove(&key) };
            self.filled.extend(last_filled.map(|at| (key.clone(), at)));
            // An open that truncates empties the file first. Its time and its descriptor follow when the disk is ready.
            let is_being_opened = size == 0 && last_filled == Some(changed(file));
            let is_open = is_being_opened || open.contains(&(file.metadata.dev(), file.metadata.ino()));
            Seen { key, stamp, age: age(file, listed), is_open, has_grown }
        };
        let seen: Vec<_> = files.iter().map(see).collect();
        let look = self.watcher.look(self.began.elapsed(), &seen);
        let others = seen.into_iter().zip(&look.roles).filter(|(_, role)| **role != Role::State);
        self.last_writing = (self.was_writing || look.blocker.is_some()).then(Instant::now).or(self.last_writing);
        (self.logs, self.was_writing) = (others.map(|(file, _)| file.key).collect(), look.blocker.is_some());
        look
    }

    /// `progress` is what the heartbeat tells the host.
    pub async fn run(&mut self, saver: &mut Saver<'_>, log: &Log, progress: &watch::Sender<Progress>) -> Infallible {
        let (mut saved, mut blocked) = (Instant::now(), None);
        let (mut pause, mut last_took) = (LOOK_EVERY, Duration::ZERO);
        loop {
            sleep(pause).await;
            let began = Instant::now();
            let problem = match self.round(saver, saved.elapsed() >= PAUSE, progress).await {
                Ok((look, has_saved)) => {
                    saved = if has_saved { Instant::now() } else { saved };
                    // A look at very many files must not take a core from the script. One slow look is a stall.
                    let took = if has_saved { last_took } else { began.elapsed() };
                    let least = if has_saved { Duration::ZERO } else { took.min(last_took) * 10 };
                    last_took = took;
                    pause = least.max(if look.is_hurried { LOOK_IN_A_HURRY } else { LOOK_EVERY });
                    blocked = look.blocker.as_ref().map(|_| blocked.unwrap_or(began));
                    let is_long = blocked.is_some_and(|since| since.elapsed() > COMPLAIN_AFTER);
                    look.blocker.filter(|_| is_long).map(|file| format!("{file} is still open for writing"))
                }
                Err(error) => {
                    pause = PAUSE;
                    Some(error.to_string())
                }
            };
            progress.send_if_modified(|known| {
                let is_news = known.problem != problem;
                if let Some(problem) = problem.as_ref().filter(|_| is_news) {
                    log.say(format_args!("WARNING: the work so far is not saved: {problem}"));
                }
                known.problem = problem;
                is_news
            });
        }
    }

    /// Also says whether it stored a snapshot.
    async fn round(
        &mut self,
        saver: &mut Saver<'_>,
        has_paused: bool,
        progress: &watch::Sender<Progress>,
    ) -> Result<(Look, bool)> {
        let (now, files) = (Timestamp::now(), saver.workspace.written(&|_| {})?);
        let look = self.look(&files, now);
        let files: Vec<_> =
            files.into_iter().zip(look.roles.clone()).filter(|(_, role)| *role != Role::Unfinished).collect();
        let is_stored =
            |logs_too: bool| saver.has(files.iter().map(|(file, role)| (file, logs_too || *role == Role::State)));
        let (has_state, has_all) = (is_stored(false), is_stored(true));
        if has_state && look.blocker.is_none() {
            saver.vouch(now);
            progress.send_if_modified(|known| {
                known.until = now;
                false
            });
        }
        let is_due = if has_state || look.is_hurried { has_paused && !has_all } else { true };
        let Some(at_rest) = look.at_rest.filter(|_| is_due) else { return Ok((look, false)) };
        let from = now.checked_sub(at_rest).unwrap_or(Timestamp::MIN);
        let number = saver.snapshot(files, Taking { from, at: now, must_copy: look.is_hurried }).await?;
        if let Some(number) = number {
            progress.send_modify(|known| {
                *known = Progress { number, saved: Some(now), from: Some(from), until: now, problem: None, ..*known }
            });
        }
        Ok((look, number.is_some()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::{Area, Interruption};

    fn write(folder: &tempfile::TempDir, content: &str) -> [Written; 1] {
        let file = folder.path().join("model.pt");
        std::fs::write(&file, content).unwrap();
        [Written {
            area: Area::Project,
            path: "model.pt".into(),
            metadata: file.metadata().unwrap(),
            file,
            is_link: false,
        }]
    }

    #[test]
    fn a_file_that_is_empty_before_its_time_has_changed_is_being_written() {
        let (folder, mut sync) = (tempfile::tempdir().unwrap(), Sync::new("job", Duration::ZERO));
        let files = write(&folder, "");
        assert!(sync.look(&files, Timestamp::now()).at_rest.is_some());
        sync.filled.insert(key(&files[0]), changed(&files[0]));
        assert_eq!(sync.look(&files, Timestamp::now()).at_rest, None);
    }

    #[test]
    fn a_script_that_dies_late_has_saved_unless_it_only_emptied_a_file() {
        let is_torn = |content| {
            let (folder, mut sync) = (tempfile::tempdir().unwrap(), Sync::new("job", Duration::ZERO));
            sync.look(&write(&folder, "old"), Timestamp::now());
            let (exit, interrupted) = (Some(Exit::Signal("SIGTERM".into())), Some(Interruption::Preemption));
            let (files, last) = (write(&folder, content), sync.last_moment(Duration::from_secs(600)));
            sync.parting(&Ending { exit, interrupted, ..Ending::default() }, &files, &last) == Parting::Torn
        };
        assert_eq!([is_torn(""), is_torn("new")], [true, false]);
    }
}
