//! Reads files from the signed addresses that Kaggle hands out. Those get no credentials, and are never stored.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use farfit_core::{Bytes, Context, Error, ErrorKind, Result, retry};
use farfit_http::following_client;
use reqwest::header::{CONTENT_RANGE, RANGE};
use reqwest::{Response, StatusCode};
use tokio::io::AsyncWriteExt;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::{Client, broken, header, send};
use crate::address::Ref;

const WHAT: &str = "a download";
pub const PART: u64 = 8 << 20;
pub const PART_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Remote {
    Dataset { dataset: Ref, version: u64, file: String },
    Output { kernel: Ref, file: String },
}

pub type Downloads = Mutex<HashMap<Remote, Arc<Mutex<Source>>>>;

/// What a file's address has turned out to do with a range.
#[derive(Default)]
pub struct Source {
    takes_ranges: bool,
    spool: Option<Spool>,
}

/// A file that came whole. It is kept until all of it has been read, so that it does not come again for each part.
struct Spool {
    file: File,
    size: u64,
    served: u64,
}

impl Spool {
    async fn fill(mut reply: Response, folder: &Path) -> Result<Self> {
        std::fs::create_dir_all(folder)?;
        let mut spool = Self { file: tempfile::tempfile_in(folder)?, size: 0, served: 0 };
        while let Some(piece) = patiently(reply.chunk()).await?.map_err(|error| broken(WHAT, error))? {
            spool.file.write_all_at(&piece, spool.size).context(|| format!("cannot write in {}", folder.display()))?;
            spool.size += piece.len() as u64;
        }
        Ok(spool)
    }

    fn serve(mut self, offset: u64, length: u64, source: &mut Source) -> Result<(Bytes, u64)> {
        let (mut bytes, size) = (vec![0; length.min(self.size.saturating_sub(offset)) as usize], self.size);
        self.file.read_exact_at(&mut bytes, offset)?;
        self.served += bytes.len() as u64;
        source.spool = (size > PART && self.served < size).then_some(self);
        Ok((bytes.into(), size))
    }
}

async fn patiently<T>(step: impl Future<Output = T>) -> Result<T> {
    timeout(PART_TIMEOUT, step).await.map_err(|_| Error::new(ErrorKind::Transient, "a download makes no progress"))
}

impl Client {
    /// Up to `length` bytes from `offset`, and the whole file's size.
    pub async fn read(&self, remote: &Remote, offset: u64, length: u64) -> Result<(Bytes, u64)> {
        let (bytes, size) = self.read_part(remote, offset, length).await?;
        if let Remote::Dataset { dataset, version, file } = remote
            && let Some(listed) = self.listings.size(dataset, *version, file).await.filter(|&listed| listed != size)
        {
            return Err(Error::other(format!("Kaggle sends {size} bytes for {file} of {dataset}, which has {listed}"))
                .hint("it may have zipped the file; download it from the dataset's page"));
        }
        Ok((bytes, size))
    }

    async fn read_part(&self, remote: &Remote, offset: u64, length: u64) -> Result<(Bytes, u64)> {
        let shared = self.downloads.lock().await.entry(remote.clone()).or_default().clone();
        let mut source = shared.lock().await;
        if let Some(spool) = source.spool.take() {
            return spool.serve(offset, length, &mut source);
        }
        // Other parts wait to learn whether they can be asked for by themselves.
        let held = (!source.takes_ranges).then_some(source);
        let reply = self.ask(remote, offset, length).await?;
        let mut source = match held {
            Some(source) => source,
            None => shared.lock().await,
        };
        source.takes_ranges = reply.status() != StatusCode::OK;
        if !source.takes_ranges {
            return match reply.content_length().filter(|_| length == 0) {
                Some(size) => Ok((Bytes::new(), size)),
                None => Spool::fill(reply, &self.outputs.unzipped).await?.serve(offset, length, &mut source),
            };
        }
        drop(source);
        let size = header(&reply, CONTENT_RANGE).and_then(|range| range.rsplit('/').next()?.parse().ok());
        if reply.status() == StatusCode::RANGE_NOT_SATISFIABLE {
            return Ok((Bytes::new(), size.unwrap_or(offset)));
        }
        let size = size.ok_or_else(|| Error::other("Kaggle sends a part of a file without the file's size"))?;
        let bytes = patiently(reply.bytes()).await?.map_err(|error| broken(WHAT, error))?;
        Ok((bytes.slice(..bytes.len().min(length as usize)), size))
    }

    /// The reply has the range, or the whole file, or says that the range is past the end.
    async fn ask(&self, remote: &Remote, offset: u64, length: u64) -> Result<Response> {
        let (Remote::Dataset { file, .. } | Remote::Output { file, .. }) = remote;
        let url = match remote {
            Remote::Dataset { dataset, version, .. } => self.dataset_link(dataset, *version, file).await?,
            Remote::Output { kernel, .. } => self.output_link(kernel, file).await?,
        };
        let range = format!("bytes={offset}-{}", offset.saturating_add(length.max(1) - 1));
        let reply = patiently(send(following_client()?.get(url).header(RANGE, range), WHAT)).await??;
        let status = reply.status().as_u16();
        if matches!(status, 200 | 206 | 416) {
            return Ok(reply);
        }
        // The address may have expired, so the next try asks for a new one.
        match remote {
            Remote::Dataset { dataset, version, .. } => self.listings.forget_link(dataset, *version, file).await,
            Remote::Output { kernel, .. } => self.outputs.forget(kernel).await,
        }
        Err(Error::new(ErrorKind::Transient, format!("cannot download {file}: HTTP {status}")))
    }

    /// Goes on from what an interrupted download left in `path`.
    pub async fn download(&self, remote: &Remote, path: &Path) -> Result<()> {
        let unwritable = || format!("cannot write {}", path.display());
        path.parent().map_or(Ok(()), std::fs::create_dir_all).context(unwritable)?;
        let mut file = tokio::fs::File::options().create(true).append(true).open(path).await.context(unwritable)?;
        let mut offset = file.metadata().await?.len();
        loop {
            let (bytes, size) = retry(|| self.read(remote, offset, PART)).await?;
            file.write_all(&bytes).await.context(unwritable)?;
            offset += bytes.len() as u64;
            if offset >= size || bytes.is_empty() {
                return file.flush().await.context(unwritable);
            }
        }
    }
}
