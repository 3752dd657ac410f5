//! farfit's [`Storage`] over any [`object_store`] backend. A plugin only says how to reach a bucket.
//!
//! Build each store without retries: the host repeats what fails transiently.

mod errors;
mod transport;

use std::sync::Arc;
use std::time::Duration;

use farfit_core::layout::is_place_of_secrets;
use farfit_core::{
    Bytes, Chunk, Error, Listing, Location, Object, Part, Recycled, Result, Storage, Timestamp, Upload, WriteOptions,
    Written, async_trait,
};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{Attribute, Attributes, GetOptions, GetResult, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};

pub use crate::errors::{reply_of, translate};
pub use crate::transport::{Hooks, Transport};

/// The metadata key of an object's checksum. Azure allows no hyphen in one.
const CRC_NAME: &str = "farfitcrc64";
const CRC_KEY: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed(CRC_NAME));
/// A name alone could be that of a user's own file.
pub const SECRET_MARK: &str = "farfitsecret";
/// The empty objects of so many pages are asked after together.
const PAGES_AT_ONCE: usize = 3;
/// A download that is silent for this long has been cut.
const SILENCE: Duration = Duration::from_secs(60);

/// How a provider reaches its buckets.
pub trait Buckets: Send + Sync + Sized {
    type Store: ObjectStore + MultipartStore + PaginatedListStore;

    /// Runs `call` on the store of `location`'s bucket, again if a change of region or identity may help, and
    /// [translates](translate) its error.
    fn with<T, F>(
        &self,
        location: &Location,
        call: impl Fn(Arc<Self::Store>) -> F + Send + Sync,
    ) -> impl Future<Output = Result<T>> + Send
    where
        T: Send,
        F: Future<Output = object_store::Result<T>> + Send;

    /// Refuses a job's secrets if the bucket would keep them after their removal.
    fn admit_secret(&self, _object: &Location) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Follows their removal, to destroy what the bucket has kept. Each version has [`SECRET_MARK`] in its metadata.
    fn forget_secret(&self, _object: &Location) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// For a store that takes metadata only when an upload's parts are joined: the same buckets, sending it.
    fn with_metadata(&self, _key: &str, _value: &str) -> Option<Self> {
        None
    }
}

pub struct Objects<B>(pub B);

#[async_trait]
impl<B: Buckets> Storage for Objects<B> {
    async fn stat(&self, object: Location) -> Result<Option<Object>> {
        let path = &path_of(&object)?;
        if path.as_ref().is_empty() {
            return Ok(None);
        }
        let found = self.0.with(&object, |store| async move { if_there(store.head(path).await) }).await?;
        Ok(found.map(|meta| describe(object.name(), meta)))
    }

    async fn read(&self, object: Location, offset: u64, length: u64, version: Option<String>) -> Result<Chunk> {
        let path = &path_of(&object)?;
        let range = (length > 0).then(|| (offset..offset.saturating_add(length)).into());
        let options = &GetOptions { head: range.is_none(), range, if_match: version, ..GetOptions::default() };
        let read = |store: Arc<B::Store>| async move {
            match store.get_opts(path, options.clone()).await {
                Ok(found) => collect(found, options.head).await,
                Err(error) if reply_of(&error).is_some_and(|(status, _)| status == 416) => Ok(Chunk::default()),
                Err(error) => Err(error),
            }
        };
        self.0.with(&object, read).await
    }

    async fn write(&self, object: Location, options: WriteOptions, data: Bytes) -> Result<Written> {
        let (path, data) = (&path_of(&object)?, &data);
        let mode = if options.if_absent { PutMode::Create } else { PutMode::Overwrite };
        let mut attributes = attributes(&options);
        if options.private && is_place_of_secrets(&object) {
            self.0.admit_secret(&object).await?;
            attributes.insert(Attribute::Metadata(SECRET_MARK.into()), "1".into());
        }
        let options = &object_store::PutOptions { mode, attributes, ..Default::default() };
        let write = |store: Arc<B::Store>| async move {
            match store.put_opts(path, data.clone().into(), options.clone()).await {
                Err(error @ object_store::Error::AlreadyExists { .. })
                    if options.mode == PutMode::Create && !errors::is_conflict(&error) =>
                {
                    Ok(Written::Exists)
                }
                written => written.map(|_| Written::Stored),
            }
        };
        self.0.with(&object, write).await
    }

    async fn list(&self, folder: Location, cursor: Option<String>) -> Result<Listing> {
        let prefix = &Some(path_of(&folder)?).filter(|key| !key.as_ref().is_empty()).map(|key| format!("{key}/"));
        let cursor = &cursor;
        let list = |store: Arc<B::Store>| async move {
            let (mut listed, mut cursor) = (Vec::new(), cursor.clone());
            for _ in 0..PAGES_AT_ONCE {
                let options = PaginatedListOptions { page_token: cursor, ..PaginatedListOptions::default() };
                let page = store.list_paginated(prefix.as_deref(), options).await?;
                listed.extend(page.result.objects);
                cursor = page.page_token;
                if cursor.is_none() {
                    break;
                }
            }
            // A console's marker for a folder, `name/`, is listed as an empty object `name`. Only asking tells them apart.
            let store = &store;
            let real = |meta: ObjectMeta| async move {
                if meta.size > 0 { Ok(Some(meta)) } else { if_there(store.head(&meta.location).await) }
            };
            let mut found: Vec<_> = stream::iter(listed).map(real).buffer_unordered(64).try_collect().await?;
            found.sort_by_cached_key(|meta| Some(meta.as_ref()?.location.clone()));
            let relative = |meta: ObjectMeta| {
                let path = meta.location.as_ref().strip_prefix(prefix.as_deref().unwrap_or_default())?.to_owned();
                Some(describe(&path, meta))
            };
            Ok(Listing { objects: found.into_iter().flatten().filter_map(relative).collect(), cursor })
        };
        self.0.with(&folder, list).await
    }

    async fn remove(&self, objects: Vec<Location>) -> Result<()> {
        let bucket = |location: &Location| location.bucket_and_key().map(|(bucket, _)| bucket.to_owned());
        for batch in objects.chunk_by(|a, b| bucket(a) == bucket(b)).collect::<Vec<_>>() {
            let paths = &batch.iter().map(path_of).collect::<Result<Vec<_>>>()?;
            let remove = |store: Arc<B::Store>| async move {
                let removed = store.delete_stream(stream::iter(paths.clone()).map(Ok).boxed());
                removed.map(if_there).try_for_each(|_| std::future::ready(Ok(()))).await
            };
            self.0.with(&batch[0], remove).await?;
        }
        for object in objects.iter().filter(|object| is_place_of_secrets(object)) {
            self.0.forget_secret(object).await?;
        }
        Ok(())
    }

    async fn begin_upload(&self, object: Location, options: WriteOptions) -> Result<Upload> {
        if options.if_absent {
            return Err(Error::unsupported(format!("{object} is too large to be written only if absent")));
        }
        let path = &path_of(&object)?;
        let request = &object_store::PutMultipartOptions { attributes: attributes(&options), ..Default::default() };
        let begin = |store: Arc<B::Store>| async move {
            match store.create_multipart_opts(path, request.clone()).await {
                Err(object_store::Error::NotSupported { .. }) => store.create_multipart(path).await,
                begun => begun,
            }
        };
        let id = self.0.with(&object, begin).await?;
        Ok(Upload { object, id, options })
    }

    async fn write_part(&self, upload: Upload, part: Part, data: Bytes) -> Result<String> {
        let (path, id, data) = (&path_of(&upload.object)?, &upload.id, &data);
        let write =
            |store: Arc<B::Store>| async move { store.put_part(path, id, part.index, data.clone().into()).await };
        Ok(self.0.with(&upload.object, write).await?.content_id)
    }

    async fn finish_upload(&self, upload: Upload, receipts: Vec<String>) -> Result<Written> {
        let (path, id) = (&path_of(&upload.object)?, &upload.id);
        let parts = &receipts.into_iter().map(|content_id| PartId { content_id }).collect::<Vec<_>>();
        let marking = upload.options.crc64.and_then(|crc64| self.0.with_metadata(CRC_NAME, &format!("{crc64:016x}")));
        let finish = |store: Arc<B::Store>| async move { store.complete_multipart(path, id, parts.clone()).await };
        marking.as_ref().unwrap_or(&self.0).with(&upload.object, finish).await?;
        Ok(Written::Stored)
    }

    async fn abort_upload(&self, upload: Upload) -> Result<()> {
        let (path, id) = (&path_of(&upload.object)?, &upload.id);
        self.0
            .with(&upload.object, |store| async move { if_there(store.abort_multipart(path, id).await) })
            .await
            .map(drop)
    }
}

fn path_of(location: &Location) -> Result<Path> {
    let (_, key) = location.bucket_and_key().ok_or_else(|| Error::bad_input(format!("{location} is not a URL")))?;
    Path::parse(key).map_err(|_| {
        Error::bad_input(format!("{:?} cannot be an object's name", location.as_str()))
            .hint("a name may hold no control character, and no part that is empty, `.` or `..`")
    })
}

/// A missing object is an answer. A missing bucket is a mistake.
fn if_there<T>(outcome: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match outcome {
        Err(error @ object_store::Error::NotFound { .. }) if !errors::is_missing_bucket(&error) => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn describe(path: &str, meta: ObjectMeta) -> Object {
    let modified = Timestamp::from_millisecond(meta.last_modified.timestamp_millis()).ok();
    Object { path: path.into(), size: meta.size, modified, version: meta.e_tag }
}

fn attributes(options: &WriteOptions) -> Attributes {
    options.crc64.iter().map(|crc64| (CRC_KEY, format!("{crc64:016x}"))).collect()
}

async fn collect(found: GetResult, head_only: bool) -> object_store::Result<Chunk> {
    let crc64 = found.attributes.get(&CRC_KEY).and_then(|text| u64::from_str_radix(text, 16).ok());
    let length = if head_only { 0 } else { (found.range.end - found.range.start) as usize };
    let (mut data, mut body) = (Recycled::with_room(length), found.into_stream());
    while data.as_ref().len() < length {
        match tokio::time::timeout(SILENCE, body.next()).await {
            Ok(Some(bytes)) => data.append(&bytes?),
            Ok(None) | Err(_) => return Err(errors::cut_short()),
        }
    }
    // Reading on to the end lets the connection be used again.
    let _ = tokio::time::timeout(SILENCE, body.next()).await;
    Ok(Chunk { data: data.into(), crc64 })
}
