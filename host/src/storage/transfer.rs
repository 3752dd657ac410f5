//! Copies objects in parallel parts, verified, in bounded memory.

use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crc_fast::CrcAlgorithm::Crc64Nvme;
use farfit_core::{Chunk, Context, Error, Part, Result, WriteOptions, Written, retry};
use futures::{StreamExt, stream};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::Place;
use crate::{Event, Host, Listener};

const PART: u64 = 8 << 20;
/// A file takes parts of any size. Smaller ones put more connections to use in the same memory.
const PART_OF_DOWNLOAD: u64 = 4 << 20;
/// The limit of S3 and GCS. Past 78 GiB the parts grow instead.
const MOST_PARTS: u64 = 10_000;
const MEMORY_KIB: u32 = 64 << 10;
const OBJECTS_AT_ONCE: usize = 64;
const PARTS_AT_ONCE: usize = 16;
/// From file to file there is no round trip to hide, and more would only take memory.
const PARTS_ON_DISK: usize = 3;
/// How long a failed transfer waits for the next of its calls that are still under way.
const DRAIN: Duration = Duration::from_secs(5);

/// One object to copy.
pub struct Copy {
    pub from: Place,
    pub to: Place,
    pub size: u64,
    /// The copy fails if the source is no longer this version.
    pub version: Option<String>,
    /// What the bytes must come to, if that is known.
    pub crc64: Option<u64>,
    /// Fail rather than replace an object.
    pub if_absent: bool,
}

impl Copy {
    pub fn new(from: Place, to: Place, size: u64) -> Self {
        Self { from, to, size, version: None, crc64: None, if_absent: false }
    }

    fn verify(&self, actual: u64, stored: Option<u64>) -> Result<()> {
        if self.crc64.or(stored).is_none_or(|expected| expected == actual) {
            return Ok(());
        }
        Err(Error::other(format!("{} does not match its checksum", self.from))
            .hint("it is damaged, or was changed after its checksum was taken"))
    }

    fn stored(&self, written: Written) -> Result<()> {
        match written {
            Written::Stored => Ok(()),
            Written::Exists => Err(Error::bad_input(format!("{} exists", self.to)).hint("move it away first")),
        }
    }
}

pub struct Transfer<'a> {
    host: &'a Host,
    listener: Listener<'a>,
    memory: Semaphore,
    failure: OnceLock<Error>,
    done: AtomicU64,
    total: u64,
}

impl<'a> Transfer<'a> {
    /// `total` is the number of bytes that progress is measured against.
    pub fn new(host: &'a Host, total: u64, listener: Listener<'a>) -> Self {
        let memory = Semaphore::new(MEMORY_KIB as usize);
        Self { host, listener, memory, failure: OnceLock::new(), done: AtomicU64::new(0), total }
    }

    /// Copies them all, and returns their checksums in order.
    pub async fn all(host: &'a Host, copies: &[Copy], listener: Listener<'a>) -> Result<Vec<u64>> {
        let transfer = Self::new(host, copies.iter().map(|copy| copy.size).sum(), listener);
        transfer.each(0..copies.len(), OBJECTS_AT_ONCE, |index| transfer.copy(&copies[index])).await
    }

    /// Runs `work`, which copies, on each item. The first failure ends it, and leaves no parts behind.
    pub async fn each<I, T, F>(
        &self,
        items: impl Iterator<Item = I>,
        width: usize,
        work: impl Fn(I) -> F,
    ) -> Result<Vec<T>>
    where
        F: Future<Output = Result<T>>,
    {
        self.host.discard_unfinished_uploads().await;
        let outcome = self.in_order(items, width, work).await;
        if outcome.is_err() {
            self.host.discard_unfinished_uploads().await;
        }
        (self.listener)(Event::Progress { done: self.total, total: self.total });
        outcome
    }

    /// Up to `width` at once. A slow one does not hold up those behind it.
    async fn in_order<I, T, F>(
        &self,
        items: impl Iterator<Item = I>,
        width: usize,
        work: impl Fn(I) -> F,
    ) -> Result<Vec<T>>
    where
        F: Future<Output = Result<T>>,
    {
        let numbered = items.take_while(|_| self.failure.get().is_none()).enumerate().map(|(index, item)| {
            let running = work(item);
            async move { running.await.map(|value| (index, value)) }
        });
        let (mut running, mut done) = (stream::iter(numbered).buffer_unordered(width), Vec::new());
        while let Some(outcome) = running.next().await {
            match outcome {
                Ok(value) => done.push(value),
                Err(error) => {
                    self.failure.get_or_init(|| error);
                    self.memory.close();
                    // A call that is dropped may still land, after the parts have been discarded.
                    while let Ok(Some(_)) = tokio::time::timeout(DRAIN, running.next()).await {}
                    break;
                }
            }
        }
        if let Some(first) = self.failure.get() {
            return Err(first.clone());
        }
        done.sort_by_key(|(index, _)| *index);
        Ok(done.into_iter().map(|(_, value)| value).collect())
    }

    /// Returns the object's checksum.
    pub async fn copy(&self, copy: &Copy) -> Result<u64> {
        if copy.size > PART {
            return self.copy_in_parts(copy).await;
        }
        let (_room, chunk, crc64) = self.read(copy, 0, copy.size).await?;
        copy.verify(crc64, chunk.crc64)?;
        let options = WriteOptions { if_absent: copy.if_absent, crc64: Some(crc64), private: false };
        copy.stored(copy.to.write(&options, chunk.data).await?)?;
        self.advance(copy.size);
        Ok(crc64)
    }

    async fn copy_in_parts(&self, copy: &Copy) -> Result<u64> {
        // A store takes the checksum when the upload begins, so it is needed first.
        let announced = match (copy.crc64, copy.to.location.as_path(), copy.from.location.as_path()) {
            (None, None, Some(file)) => Some(crc_of_file(file, copy.size).await?),
            (None, None, None) => copy.from.read(0, 0, copy.version.as_deref()).await?.crc64,
            (known, ..) => known,
        };
        let options = WriteOptions { if_absent: copy.if_absent, crc64: announced, private: false };
        let open = self.host.begin_upload(&copy.to, options).await?;
        let is_download = copy.to.location.as_path().is_some();
        let part_size = if is_download { PART_OF_DOWNLOAD } else { PART.max(copy.size.div_ceil(MOST_PARTS)) };
        let send = async |(index, offset): (usize, u64)| {
            let length = part_size.min(copy.size - offset);
            let (_room, chunk, crc64) = self.read(copy, offset, length).await?;
            let write =
                || copy.to.storage().write_part(open.upload.clone(), Part { index, offset }, chunk.data.clone());
            let receipt = retry(write).await?;
            self.advance(length);
            Ok((receipt, crc64, length, chunk.crc64))
        };
        let width = if is_download && copy.from.location.as_path().is_some() { PARTS_ON_DISK } else { PARTS_AT_ONCE };
        let parts = self.in_order((0..copy.size).step_by(part_size as usize).enumerate(), width, send).await?;

        let crc64 = parts.iter().fold(0, |so_far, part| crc_fast::checksum_combine(Crc64Nvme, so_far, part.1, part.2));
        copy.verify(crc64, announced.or(parts[0].3))?;
        let receipts: Vec<_> = parts.into_iter().map(|part| part.0).collect();
        match retry(|| copy.to.storage().finish_upload(open.upload.clone(), receipts.clone())).await {
            Ok(written) => copy.stored(written)?,
            // A finish whose reply was lost cannot be repeated, but the object tells that it worked.
            Err(_) if copy.to.read(0, 0, None).await.is_ok_and(|chunk| chunk.crc64 == Some(crc64)) => return Ok(crc64),
            Err(error) => return Err(error),
        }
        open.finished();
        Ok(crc64)
    }

    /// The bytes and their checksum, once there is room for them in memory.
    async fn read(&self, copy: &Copy, offset: u64, length: u64) -> Result<(SemaphorePermit<'_>, Chunk, u64)> {
        let kib = u32::try_from(length >> 10).unwrap_or(u32::MAX).min(MEMORY_KIB);
        let room = self.memory.acquire_many(kib).await.map_err(Error::other)?;
        let chunk = copy.from.read(offset, length, copy.version.as_deref()).await?;
        if chunk.data.len() as u64 != length {
            return Err(Error::other(format!("{} is shorter than the {} bytes expected", copy.from, copy.size)));
        }
        let crc64 = crc_fast::checksum(Crc64Nvme, &chunk.data);
        Ok((room, chunk, crc64))
    }

    pub fn advance(&self, bytes: u64) {
        let done = self.done.fetch_add(bytes, Ordering::Relaxed) + bytes;
        if done < self.total {
            (self.listener)(Event::Progress { done, total: self.total });
        }
    }
}

/// The checksum of a file's first `length` bytes.
pub async fn crc_of_file(path: &Path, length: u64) -> Result<u64> {
    let owned = path.to_owned();
    let summed = tokio::task::spawn_blocking(move || {
        let mut digest = crc_fast::Digest::new(Crc64Nvme);
        let file = std::io::Read::take(std::fs::File::open(owned)?, length);
        std::io::copy(&mut std::io::BufReader::with_capacity(length.min(256 << 10) as usize + 1, file), &mut digest)?;
        std::io::Result::Ok(digest.finalize())
    });
    summed.await?.context(|| format!("cannot read {}", path.display()))
}
