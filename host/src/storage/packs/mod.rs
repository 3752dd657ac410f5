//! A folder as a few content-addressed tar files, which are unpacked in order.
//!
//! An edit adds one small pack on top of those that the store has already.

mod archive;
mod index;

use std::fs::DirEntry;
use std::path::{Path, PathBuf};
use std::time::Duration;

use farfit_core::{Context, Error, Location, Result};
use futures::future::try_join_all;
use index::{Index, Indexed};
use serde::{Deserialize, Serialize};
use tempfile::TempPath;

use super::{Copy, Place, Transfer, crc_of_file};
use crate::project::{Entry, Tree};
use crate::{Host, Listener, dirs, text};

const PACK_BYTES: u64 = 8 << 20;
const PACKS_AT_ONCE: usize = 8;
const SMALL_EDIT: u64 = 128 << 10;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pack {
    /// Of its bytes, with BLAKE3.
    pub hash: String,
    pub size: u64,
    pub crc64: u64,
}

impl Pack {
    pub fn place(&self, store: &Place) -> Place {
        store.join(format!("packs/{}.tar", self.hash))
    }

    pub async fn is_in(&self, store: &Place) -> Result<bool> {
        Ok(self.place(store).stat().await?.is_some_and(|found| found.size == self.size))
    }
}

pub struct Staged {
    pub packs: Vec<Pack>,
    pub bytes_sent: u64,
}

/// The pack of a small edit. It can go along with other objects, and so costs no round trip of its own.
#[derive(Default)]
#[must_use]
pub struct Unsent(Vec<(TempPath, Copy)>);

impl Unsent {
    pub async fn send(&self, host: &Host) -> Result<()> {
        let transfer = Transfer::new(host, 0, &|_| {});
        try_join_all(self.0.iter().map(|(_, copy)| transfer.copy(copy))).await.map(drop)
    }
}

/// Sends what the store lacks of `tree`.
pub async fn stage(host: &Host, tree: &Tree, store: &Place, listener: Listener<'_>) -> Result<Staged> {
    let shortfall = Stock::remembered(host, tree, &store.location).shortfall(tree, store).await?;
    let (staged, unsent) = shortfall.top_up(host, tree, store, listener).await?;
    unsent.send(host).await.map(|()| staged)
}

/// The packs of a tree that were sent to a store before.
pub struct Stock {
    index: Index,
    index_file: PathBuf,
}

impl Stock {
    pub fn remembered(host: &Host, tree: &Tree, store: &Location) -> Self {
        let key = text::digest([tree.root.as_os_str().as_encoded_bytes(), store.as_str().as_bytes()]);
        let index_file = host.dirs.cache.join("packs-1").join(key);
        Self { index: dirs::read_cache(&index_file).unwrap_or_default(), index_file }
    }

    pub fn is_empty(&self) -> bool {
        self.index.packs.is_empty()
    }

    /// Only a pack that the store still has is reused, so an old version of a file never travels anywhere new.
    pub async fn shortfall(self, tree: &Tree, store: &Place) -> Result<Shortfall> {
        let Self { mut index, index_file } = self;
        // It seldom lacks any, so the files are compared while it is asked.
        let asked = try_join_all(index.packs.iter().map(|old| old.pack.is_in(store)));
        let (present, hoped) = futures::try_join!(asked, async { Ok(index.clone().reuse(tree)) })?;
        let (has_all, is_edit) = (!present.contains(&false), present.contains(&true));
        let mut present = present.into_iter();
        index.packs.retain(|_| present.next().unwrap_or(false));
        let (index, missing) = if has_all { hoped } else { index.reuse(tree) };
        Ok(Shortfall { index, index_file, missing: split(missing), is_edit })
    }
}

/// The packs that still serve a tree, and its other files, by the pack that they are to go in.
pub struct Shortfall {
    index: Index,
    index_file: PathBuf,
    missing: Vec<Vec<Entry>>,
    is_edit: bool,
}

impl Shortfall {
    /// Sends those files, but for a small edit.
    pub async fn top_up(
        self,
        host: &Host,
        tree: &Tree,
        store: &Place,
        listener: Listener<'_>,
    ) -> Result<(Staged, Unsent)> {
        let Self { mut index, index_file, missing, is_edit } = self;
        let scratch = host.dirs.cache.join("packing");
        dirs::create_private(&scratch)?;
        remove_abandoned(&scratch);
        let transfer = Transfer::new(host, missing.iter().flatten().map(Entry::packed_size).sum(), listener);
        let send = async |entries: Vec<Entry>| {
            let (root, scratch) = (tree.root.clone(), scratch.clone());
            let (file, built) =
                tokio::task::spawn_blocking(move || archive::build(&root, &entries, &scratch)).await??;
            let Indexed { pack, .. } = &built;
            let copy =
                Copy { crc64: Some(pack.crc64), ..Copy::new(host.path(&file).await?, pack.place(store), pack.size) };
            // A small edit is hardly there already, and sending it takes no longer than asking.
            if is_edit && pack.size <= SMALL_EDIT {
                return Ok((pack.size, built, Some((file, copy))));
            } else if pack.is_in(store).await? {
                transfer.advance(pack.size);
                return Ok((0, built, None));
            }
            transfer.copy(&copy).await?;
            Ok((pack.size, built, None))
        };
        let (sent, built, unsent): (Vec<u64>, Vec<_>, Vec<_>) =
            transfer.each(missing.into_iter(), PACKS_AT_ONCE, send).await?.into_iter().collect();
        index.packs.extend(built);
        dirs::write_cache(&index_file, &index);
        let packs = index.packs.into_iter().map(|indexed| indexed.pack).collect();
        Ok((Staged { packs, bytes_sent: sent.iter().sum() }, Unsent(unsent.into_iter().flatten().collect())))
    }
}

/// A submit that was killed leaves its packs behind.
fn remove_abandoned(scratch: &Path) {
    const ABANDONED_AFTER: Duration = Duration::from_secs(7 * 24 * 3600);
    let is_old = |file: &DirEntry| Some(file.metadata().ok()?.modified().ok()?.elapsed().ok()? > ABANDONED_AFTER);
    for file in scratch.read_dir().into_iter().flatten().flatten().filter(|file| is_old(file) == Some(true)) {
        let _ = std::fs::remove_file(file.path());
    }
}

fn split(entries: Vec<&Entry>) -> Vec<Vec<Entry>> {
    let mut groups: Vec<Vec<Entry>> = Vec::new();
    let mut room = 0;
    for entry in entries {
        match groups.last_mut().filter(|_| entry.packed_size() <= room) {
            Some(group) => group.push(entry.clone()),
            None => {
                groups.push(vec![entry.clone()]);
                room = PACK_BYTES - archive::TRAILER;
            }
        }
        room = room.saturating_sub(entry.packed_size());
    }
    groups
}

/// Verifies the packs and unpacks them into `folder`.
pub async fn unpack(host: &Host, store: &Place, packs: &[Pack], folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    let downloads = tempfile::tempdir_in(folder.parent().unwrap_or(folder))?;
    let transfer = Transfer::new(host, 0, &|_| {});
    // A few at a time, so that the disk need not hold the packs beside their contents.
    for batch in packs.chunks(PACKS_AT_ONCE) {
        let fetch = async |index: usize| {
            let (pack, stored) = (&batch[index], batch[index].place(store));
            if let Some(path) = stored.location.as_path() {
                let damaged = || Error::other(format!("{stored} is damaged")).hint("delete it and submit again");
                return (crc_of_file(path, pack.size).await? == pack.crc64)
                    .then(|| path.to_owned())
                    .ok_or_else(damaged);
            }
            let path = downloads.path().join(index.to_string());
            let copy = Copy::new(stored, host.path(&path).await?, pack.size);
            transfer.copy(&Copy { crc64: Some(pack.crc64), ..copy }).await.map(|_| path)
        };
        let files = transfer.each(0..batch.len(), PACKS_AT_ONCE, fetch).await?;
        let target = folder.to_owned();
        let unpacked =
            tokio::task::spawn_blocking(move || files.iter().try_for_each(|file| archive::unpack(file, &target)));
        unpacked.await?.context(|| format!("cannot unpack into {}", folder.display()))?;
    }
    Ok(())
}
