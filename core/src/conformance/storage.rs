use futures::future::try_join_all;

use super::{Subject, Verdict, ensure, unique_name};
use crate::boundary::Proxy;
use crate::*;

impl<'a> Subject<'a> {
    /// Runs `check` in a new folder, and empties that afterwards.
    pub(super) async fn in_scratch<F>(&self, check: fn(&'a Proxy, Location) -> F) -> Result<Verdict>
    where
        F: Future<Output = Result<()>>,
    {
        let Some(scratch) = &self.scratch else {
            return Ok(Verdict::Skipped("no folder to write in was given".into()));
        };
        let folder = scratch.join(unique_name());
        let checked = check(self.provider, folder.clone()).await;
        let left = paths(self.provider, &folder).await?;
        self.provider.remove(left.iter().map(|path| folder.join(path)).collect()).await?;
        checked.map(|()| Verdict::Passed)
    }
}

async fn paths(store: &Proxy, folder: &Location) -> Result<Vec<String>> {
    let mut paths: Vec<_> = store.list_all(folder).await?.into_iter().map(|object| object.path).collect();
    paths.sort();
    Ok(paths)
}

async fn put(store: &Proxy, object: &Location, text: &'static str) -> Result<Written> {
    store.write(object.clone(), WriteOptions::default(), text.into()).await
}

pub async fn objects(store: &Proxy, folder: Location) -> Result<()> {
    let object = folder.join("a b/%20 +é 模型#?&[1]~*.txt");
    let read = |offset, length, version| store.read(object.clone(), offset, length, version);
    ensure(store.stat(object.clone()).await?.is_none(), "a missing object must stat as none")?;
    ensure(read(0, 1, None).await.is_err_and(|e| e.kind == ErrorKind::NotFound), "a missing object must be not found")?;

    put(store, &object, "").await?;
    ensure(read(0, 10, None).await?.data.is_empty(), "an empty object must read as nothing")?;
    let empty = store.stat(object.clone()).await?.and_then(|found| found.version);
    put(store, &object, "0123456789").await?;
    let found = store.stat(object.clone()).await?.unwrap_or_default();
    ensure(found.size == 10, "a write must replace the object")?;
    ensure(paths(store, &folder).await? == ["a b/%20 +é 模型#?&[1]~*.txt"], "a name must be kept as it is")?;
    ensure(store.stat(folder.join("a b")).await?.is_none(), "a folder must stat as none")?;
    ensure(read(2, 3, found.version).await?.data == "234", "a range must be honoured")?;
    ensure(read(8, 100, None).await?.data == "89", "a range must be cut at the object's end")?;
    ensure(read(10, 100, None).await?.data.is_empty(), "a range past the end must read as nothing")?;
    ensure(empty.is_none() || read(0, 1, empty).await.is_err(), "reading a version that was replaced must fail")
}

pub async fn claims(store: &Proxy, folder: Location) -> Result<()> {
    let object = folder.join("claim");
    let options = WriteOptions { if_absent: true, ..WriteOptions::default() };
    let claims = (0..8u8).map(|writer| store.write(object.clone(), options.clone(), vec![writer].into()));
    let written = try_join_all(claims).await?;
    let winners: Vec<u8> = (0..8).filter(|&writer| written[usize::from(writer)] == Written::Stored).collect();
    ensure(
        store.read(object, 0, 8, None).await?.data == winners,
        "exactly one writer must win, and its bytes must stay",
    )
}

pub async fn listing(store: &Proxy, folder: Location) -> Result<()> {
    for path in ["run-1/a", "run-1/deep/er/b", "run-10/c", "run-1.txt"] {
        put(store, &folder.join(path), "x").await?;
    }
    let run = folder.join("run-1");
    ensure(paths(store, &run).await? == ["a", "deep/er/b"], "a listing must hold all of a folder and no more")?;
    ensure(paths(store, &folder.join("none")).await?.is_empty(), "a missing folder must list as empty")?;
    store.remove(vec![run.join("a"), run.join("never-there")]).await?;
    ensure(paths(store, &run).await? == ["deep/er/b"], "removal must take the named objects and no others")
}

pub async fn parts(store: &Proxy, folder: Location) -> Result<()> {
    const FIRST: usize = 5 << 20;
    let object = folder.join("large");
    let upload = store.begin_upload(object.clone(), WriteOptions::default()).await?;
    let written = async {
        let last = store.write_part(upload.clone(), Part { index: 1, offset: FIRST as u64 }, "end".into()).await?;
        let first = store.write_part(upload.clone(), Part::default(), vec![b'.'; FIRST].into()).await?;
        ensure(paths(store, &folder).await?.is_empty(), "an unfinished upload must not show")?;
        store.finish_upload(upload.clone(), vec![first, last]).await
    };
    let written = written.await;
    store.abort_upload(upload).await?;
    written?;
    ensure(store.read(object, FIRST as u64 - 2, 10, None).await?.data == "..end", "parts must be joined in order")?;

    let abandoned = store.begin_upload(folder.join("abandoned"), WriteOptions::default()).await?;
    let part = store.write_part(abandoned.clone(), Part::default(), "x".into()).await;
    store.abort_upload(abandoned).await?;
    part?;
    ensure(paths(store, &folder).await? == ["large"], "an aborted upload must leave nothing")
}
