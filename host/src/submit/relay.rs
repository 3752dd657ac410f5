//! An input that the job's machine cannot read comes by way of this computer, which keeps the credentials for it.

use bytesize::ByteSize;
use farfit_core::{Location, Result};

use crate::project::Tree;
use crate::storage::packs::{self, Staged};
use crate::storage::{Copy, Place, Transfer};
use crate::{Event, Host, Listener, dirs, text};

pub struct Relay {
    from: Location,
    /// In the cache. It holds one version of the input, in `files`.
    folder: std::path::PathBuf,
    copies: Vec<Copy>,
}

impl Relay {
    /// Unless `online`, it is taken to be empty.
    pub async fn of(host: &Host, from: &Location, online: bool) -> Result<Self> {
        let folder = host.dirs.cache.join("inputs-1").join(text::digest([from.as_str()]));
        let (source, target) = (host.place(from, None).await?, host.path(&folder.join("files")).await?);
        let copies = if online { source.copies_into(&target).await? } else { Vec::new() };
        Ok(Self { from: from.clone(), folder, copies })
    }

    pub fn bytes(&self) -> u64 {
        self.copies.iter().map(|copy| copy.size).sum()
    }

    /// Fetches it unless the cache has this very version, and sends what the store lacks.
    pub async fn stage(&self, host: &Host, store: &Place, listener: Listener<'_>) -> Result<Staged> {
        let _lock = dirs::lock_file(&self.folder.join("lock"))?.acquired().await?;
        let (files, note) = (self.folder.join("files"), self.folder.join("version"));
        let versions = self.copies.iter().map(|copy| Some([copy.from.location.as_str(), copy.version.as_ref()?]));
        let version = versions.collect::<Option<Vec<_>>>().map(|versions| text::digest(versions.concat()));
        if version.is_none() || version != dirs::read_cache(&note) || !files.exists() {
            listener(Event::Note(format!("fetching {} ({}) to send it on", self.from, ByteSize(self.bytes()))));
            let _ = std::fs::remove_file(&note);
            if files.exists() {
                std::fs::remove_dir_all(&files)?;
            }
            Transfer::all(host, &self.copies, listener).await?;
            dirs::write_cache(&note, &version);
        }
        packs::stage(host, &Tree::whole(&files)?, store, listener).await
    }
}
