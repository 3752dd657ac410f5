use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use farfit_core::{
    Chunk, Context, Error, ErrorKind, Location, Object, Result, Settings, Storage, WriteOptions, Written,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Copy;
use crate::plugins::{Opened, Plugin};
use crate::settings::SettingsFile;
use crate::{Host, text};

/// Repeats a call that is safe to repeat while it fails transiently, for about half a minute.
pub async fn retry<T, F: Future<Output = Result<T>>>(call: impl FnMut() -> F) -> Result<T> {
    let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(40)).with_max_times(9).with_jitter();
    let transient = |error: &Error| error.kind == ErrorKind::Transient;
    call.retry(backoff).when(transient).notify(|error, wait| log::debug!("again in {wait:.1?}: {error}")).await
}

/// A location, with the provider that serves it.
#[derive(Clone)]
pub struct Place {
    pub provider: Arc<Opened>,
    pub location: Location,
}

impl Host {
    /// `open` is used if it serves the location; otherwise the provider that does is opened with the user's settings.
    pub(crate) async fn place(&self, location: &Location, open: Option<&Arc<Opened>>) -> Result<Place> {
        let provider = match (location.scheme(), open) {
            (None, _) => self.plugins.open(Plugin::built_in(), Settings::default()).await?,
            (Some(scheme), Some(open)) if open.plugin.descriptor.schemes.iter().any(|own| own == scheme) => {
                open.clone()
            }
            (Some(scheme), _) => {
                self.open_provider(self.plugins.for_scheme(scheme).await?, &SettingsFile::default(), &[]).await?
            }
        };
        Ok(Place { provider, location: location.clone() })
    }

    pub(crate) async fn path(&self, path: &Path) -> Result<Place> {
        self.place(&Location::from_path(path)?, None).await
    }
}

impl Place {
    pub fn storage(&self) -> &dyn Storage {
        &self.provider.proxy
    }

    pub fn join(&self, relative: impl Display) -> Self {
        Self { provider: self.provider.clone(), location: self.location.join(relative) }
    }

    pub async fn stat(&self) -> Result<Option<Object>> {
        retry(|| self.storage().stat(self.location.clone())).await
    }

    /// All objects below it, by path.
    pub async fn list(&self) -> Result<Vec<Object>> {
        let mut objects = retry(|| self.storage().list_all(&self.location)).await?;
        objects.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(objects)
    }

    /// What it takes to put this object, or all that is below this folder, into `folder`.
    pub async fn copies_into(&self, folder: &Self) -> Result<Vec<Copy>> {
        let copy = |from: Self, object: Object| {
            text::check_relative(&object.path).context(|| format!("cannot copy {from}"))?;
            Ok(Copy { version: object.version, ..Copy::new(from, folder.join(&object.path), object.size) })
        };
        if let Some(object) = self.stat().await? {
            return Ok(vec![copy(self.clone(), object)?]);
        }
        let objects = self.list().await?;
        if objects.is_empty() {
            return Err(Error::not_found(format!("there is nothing at {self}")).hint("check the path"));
        }
        objects.into_iter().map(|object| copy(self.join(&object.path), object)).collect()
    }

    pub async fn read(&self, offset: u64, length: u64, version: Option<&str>) -> Result<Chunk> {
        retry(|| self.storage().read(self.location.clone(), offset, length, version.map(Into::into))).await
    }

    /// `None` if the object does not exist.
    pub async fn read_if_there(&self, offset: u64, length: u64) -> Result<Option<Bytes>> {
        match self.read(offset, length, None).await {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            read => read.map(|chunk| Some(chunk.data)),
        }
    }

    pub async fn write(&self, options: &WriteOptions, data: Bytes) -> Result<Written> {
        retry(|| self.storage().write(self.location.clone(), options.clone(), data.clone())).await
    }

    /// Removes the objects at these paths below it.
    pub async fn remove(&self, paths: impl IntoIterator<Item = impl Display>) -> Result<()> {
        let objects: Vec<_> = paths.into_iter().map(|path| self.location.join(path)).collect();
        retry(|| self.storage().remove(objects.clone())).await
    }

    pub async fn get_json<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        const LARGEST: u64 = 1 << 30;
        let json = self.read_if_there(0, LARGEST).await?;
        json.map(|json| serde_json::from_slice(&json)).transpose().context(|| format!("cannot read {self}"))
    }

    pub async fn put_json(&self, value: &impl Serialize) -> Result<()> {
        let options = WriteOptions { private: true, ..WriteOptions::default() };
        self.write(&options, serde_json::to_vec(value)?.into()).await.map(drop)
    }

    /// Creates the object unless someone else has. `value` must differ from any other claimant's.
    pub async fn claim(&self, value: &impl Serialize) -> Result<bool> {
        let json = Bytes::from(serde_json::to_vec(value)?);
        match self.write(&WriteOptions { if_absent: true, ..WriteOptions::default() }, json.clone()).await? {
            Written::Stored => Ok(true),
            // It may be our own, from a try whose reply was lost.
            Written::Exists => Ok(self.read(0, json.len() as u64 + 1, None).await?.data == json),
        }
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location.fmt(f)
    }
}
