//! The job's output: from a pipe, through redaction, to a file, and from there to the store.
//!
//! The file in between means that a slow store never holds up the script.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use farfit_core::layout::LOG_SEGMENT;
use farfit_core::{Context, Error, Result, WriteOptions};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::redact::Redactor;
use crate::dirs;
use crate::job::NodeFolder;

const FILE: &str = "log.txt";
const SHIP_EVERY: Duration = Duration::from_secs(1);
/// A process that could not be killed may keep the pipe open for ever.
const LAST_WORDS: Duration = Duration::from_secs(10);

pub struct Log {
    pipe: PipeWriter,
    /// As a progress bar leaves it.
    is_mid_line: Arc<AtomicBool>,
    drained: oneshot::Receiver<io::Result<()>>,
    shipper: Option<(oneshot::Sender<()>, JoinHandle<Result<()>>)>,
}

impl Log {
    /// With `echo`, the log goes to the runner's own output too, which the provider may keep.
    pub fn open<'a>(
        node: &NodeFolder,
        work: &Path,
        secrets: impl Iterator<Item = &'a String>,
        echo: bool,
    ) -> Result<Self> {
        let stored = node.log_file().and_then(|file| file.location.as_path().map(Path::to_owned));
        let path = stored.clone().unwrap_or_else(|| work.join(FILE));
        dirs::create_private(path.parent().unwrap_or(work))?;
        let file = File::create(&path).context(|| format!("cannot create {}", path.display()))?;
        let redactor = Redactor::new(secrets)?;
        let (reader, pipe) = io::pipe()?;
        let (done, drained) = oneshot::channel();
        let mut log = Self { pipe, is_mid_line: Arc::default(), drained, shipper: None };
        let is_mid_line = log.is_mid_line.clone();
        std::thread::spawn(move || done.send(drain(reader, redactor, file, echo, &is_mid_line)));
        if stored.is_none() {
            let (close, closed) = oneshot::channel();
            log.shipper = Some((close, tokio::spawn(ship(File::open(path)?, node.clone(), closed))));
        }
        Ok(log)
    }

    /// For the script's standard output and error.
    pub fn writer(&self) -> io::Result<PipeWriter> {
        self.pipe.try_clone()
    }

    pub fn say(&self, text: impl std::fmt::Display) {
        let end = if self.is_mid_line.swap(false, Ordering::Relaxed) { "\n" } else { "" };
        let _ = (&self.pipe).write_all(format!("{end}farfit: {text}\n").as_bytes());
    }

    /// Returns once all of it is stored.
    pub async fn close(self) -> Result<()> {
        drop(self.pipe);
        let drained = timeout(LAST_WORDS, self.drained).await;
        if let Some((close, shipper)) = self.shipper {
            drop(close);
            shipper.await??;
        }
        drained.ok().and_then(Result::ok).transpose().map(drop).map_err(Error::from)
    }
}

/// Reads to the end even when the disk is full, since the script would otherwise block.
fn drain(
    mut pipe: PipeReader,
    mut redactor: Redactor,
    mut file: File,
    echo: bool,
    is_mid_line: &AtomicBool,
) -> io::Result<()> {
    let (mut buffer, mut safe, mut outcome) = (vec![0; 64 << 10], Vec::new(), Ok(()));
    loop {
        let count = match pipe.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            read => read?,
        };
        is_mid_line.store(!buffer[..count].ends_with(b"\n"), Ordering::Relaxed);
        safe.clear();
        redactor.feed(&buffer[..count], &mut safe);
        outcome = file.write_all(&safe).and(outcome);
        if echo {
            let _ = io::stdout().write_all(&safe).and_then(|()| io::stdout().flush());
        }
        if count == 0 {
            return outcome;
        }
    }
}

/// Stores the log that an earlier runner left in `work`.
pub async fn ship_leftover(node: &NodeFolder, work: &Path) -> Result<()> {
    let (_, closed) = oneshot::channel();
    ship(File::open(work.join(FILE))?, node.clone(), closed).await
}

/// A failure is made up for in the next round; only the last round's counts.
async fn ship(file: File, node: NodeFolder, mut closed: oneshot::Receiver<()>) -> Result<()> {
    let mut shipped = 0;
    loop {
        let last = timeout(SHIP_EVERY, &mut closed).await.is_ok();
        let length = file.metadata()?.len();
        let put = async |index: u64| {
            let mut bytes = vec![0; LOG_SEGMENT.min(length - index * LOG_SEGMENT) as usize];
            file.read_exact_at(&mut bytes, index * LOG_SEGMENT)?;
            node.log_segment(index).write(&WriteOptions::default(), bytes.into()).await.map(drop)
        };
        let segments = shipped / LOG_SEGMENT..if length > shipped { length.div_ceil(LOG_SEGMENT) } else { 0 };
        let outcome = stream::iter(segments).map(put).buffered(16).try_collect::<()>().await;
        if outcome.is_ok() {
            shipped = length;
        }
        if last {
            return outcome;
        }
    }
}
