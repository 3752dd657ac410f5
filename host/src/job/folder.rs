//! Where everything of a job lies in its store.

use bytes::Bytes;
use farfit_core::layout::{JobPath, LOG_SEGMENT, RECIPIENTS, SECRETS};
use farfit_core::{Error, Plan, Result};
use futures::future::try_join_all;

use super::{Claim, History, JobSpec, Manifest, NodeStatus, Record, check_format};
use crate::storage::Place;
use crate::text;

#[derive(Clone)]
pub struct JobFolder {
    pub place: Place,
}

impl JobFolder {
    pub fn new(store: &Place, id: &str) -> Self {
        Self { place: store.join(format_args!("jobs/{id}")) }
    }

    /// An empty object for each job of this name or tag, so that it is found without listing every job.
    fn index(store: &Place, name: &str) -> Place {
        store.join(format_args!("names/{}", text::digest([name])))
    }

    pub async fn create(store: &Place, spec: &JobSpec) -> Result<()> {
        let mut names = vec![&spec.name, &spec.tag];
        names.dedup();
        let entry = format!("{:020}-{}", spec.created.as_nanosecond(), spec.id);
        let index =
            async |name: &String| Self::index(store, name).join(&entry).write(&Default::default(), Bytes::new()).await;
        let own = Self::new(store, &spec.id).spec();
        let mark = async {
            let Some(history) = History::of(store, &spec.id) else { return Ok(()) };
            history.mark_active().await
        };
        futures::try_join!(own.put_json(spec), mark, try_join_all(names.into_iter().map(index))).map(drop)
    }

    /// The job with this id, or the newest with this name or tag.
    pub async fn find(store: &Place, job: &str) -> Result<(Self, JobSpec)> {
        let newest = Self::index(store, job).list().await?.pop();
        let id = newest.as_ref().and_then(|entry| entry.path.split_once('-')).map_or(job, |(_, id)| id);
        let folder = Self::new(store, id);
        let spec = if text::slug(id, 50, "") == id { folder.read_spec().await? } else { None };
        let missing =
            || Error::bad_input(format!("there is no job `{job}` in {store}")).hint("check the tag and the URL");
        Ok((folder, spec.ok_or_else(missing)?))
    }

    pub fn spec(&self) -> Place {
        self.place.join("job.json")
    }

    pub async fn read_spec(&self) -> Result<Option<JobSpec>> {
        let Some(json) = self.spec().get_json::<serde_json::Value>().await? else { return Ok(None) };
        check_format(json["format"].as_u64().unwrap_or_default() as u32, self.spec())?;
        Ok(Some(serde_json::from_value(json)?))
    }

    /// Whether all of its packs are still there.
    pub async fn has_code(store: &Place, spec: &JobSpec) -> Result<bool> {
        Ok(try_join_all(spec.packs().map(|pack| pack.is_in(store))).await?.into_iter().all(|is_there| is_there))
    }

    pub fn secrets(&self) -> Place {
        self.place.join(SECRETS)
    }

    pub async fn remove_secrets(&self) -> Result<()> {
        self.place.remove([SECRETS]).await
    }

    pub fn recipients(&self) -> Place {
        self.place.join(RECIPIENTS)
    }

    pub async fn remove_recipients(&self) -> Result<()> {
        self.place.remove([RECIPIENTS]).await
    }

    /// Exists once that recipient has been told of the attempt's end.
    pub fn told(&self, attempt: u32, recipient: impl std::fmt::Display) -> Place {
        self.place.join(format_args!("attempt-{attempt}/told-{recipient}"))
    }

    pub fn claim(&self, attempt: u32) -> Place {
        self.place.join(format_args!("attempt-{attempt}/claim.json"))
    }

    pub async fn claim_attempt(&self, record: &Record, plan: &Plan) -> Result<()> {
        let attempt = record.attempt().clone();
        let claim = Claim {
            at: attempt.submitted,
            run: attempt.run,
            request: record.run_request(),
            hardware: attempt.hardware,
            container: record.request.image.clone().filter(|_| plan.image.is_none()),
            in_image: record.request.image.is_some() || plan.image.is_some(),
            restarts: attempt.restarts,
            has_more_time: record.attempt().has_more_time(),
            notifies: record.notifies,
            is_recovery: record.spell().iter().rev().skip(1).any(|earlier| earlier.started.is_some()),
            revision: record.revision,
        };
        if self.claim(attempt.number).claim(&claim).await? {
            return Ok(());
        }
        Err(Error::other(format!("attempt {} of {} was started from elsewhere", attempt.number, record.id)))
    }

    pub fn node(&self, attempt: u32, rank: u32) -> NodeFolder {
        NodeFolder { place: self.place.join(format_args!("attempt-{attempt}/node-{rank}")) }
    }

    pub async fn statuses(&self, attempt: u32, nodes: u32) -> Result<Vec<Option<NodeStatus>>> {
        let read = async |rank| {
            let json = self.node(attempt, rank).status().read_if_there(0, 1 << 20).await?;
            // One that a power cut left empty says no more than a missing one.
            Ok(json.and_then(|json| serde_json::from_slice(&json).ok()))
        };
        try_join_all((0..nodes).map(read)).await
    }

    /// The newest save of a node, whole or not, in `attempt` or before it.
    pub async fn newest_save(&self, attempt: u32, rank: u32) -> Result<Option<(NodeFolder, Manifest)>> {
        for node in (1..=attempt).rev().map(|attempt| self.node(attempt, rank)) {
            if let Some(manifest) = node.read_manifest().await? {
                return Ok(Some((node, manifest)));
            }
        }
        Ok(None)
    }
}

/// What one machine wrote in one attempt.
#[derive(Clone)]
pub struct NodeFolder {
    pub place: Place,
}

impl NodeFolder {
    /// Created once, by the runner that takes this place.
    pub fn seat(&self) -> Place {
        self.place.join("seat.json")
    }

    pub fn status(&self) -> Place {
        self.place.join(JobPath::STATUS)
    }

    pub fn manifest(&self) -> Place {
        self.place.join("manifest.json")
    }

    pub async fn read_manifest(&self) -> Result<Option<Manifest>> {
        let manifest: Option<Manifest> = self.manifest().get_json().await?;
        manifest.iter().try_for_each(Manifest::check).map(|()| manifest)
    }

    /// The manifest goes first, so that it never lists what is gone.
    pub async fn discard_saves(self) -> Result<()> {
        let is_saved =
            |path: &String| ["saves/", "outputs/", "project/", "checkpoints/"].iter().any(|top| path.starts_with(top));
        let saved: Vec<_> = self.place.list().await?.into_iter().map(|object| object.path).filter(is_saved).collect();
        if !saved.is_empty() {
            self.place.remove(["manifest.json"]).await?;
            self.place.remove(saved).await?;
        }
        Ok(())
    }

    /// The whole log, in a store that is a folder.
    pub fn log_file(&self) -> Option<Place> {
        self.place.location.as_path().map(|_| self.place.join("log.txt"))
    }

    pub fn log_segment(&self, index: u64) -> Place {
        self.place.join(format_args!("log/{index:06}.txt"))
    }

    /// Its last bytes, up to `most`.
    pub async fn log_tail(&self, most: u64) -> Result<Vec<u8>> {
        let length = match self.log_file() {
            Some(file) => file.stat().await?.map_or(0, |found| found.size),
            None => self.place.join("log").list().await?.iter().map(|segment| segment.size).sum(),
        };
        let (start, mut tail) = (length.saturating_sub(most), Vec::new());
        while start + (tail.len() as u64) < length {
            let more = self.read_log(start + tail.len() as u64).await?;
            if more.is_empty() {
                break;
            }
            tail.extend(more);
        }
        Ok(tail)
    }

    /// Some of the log from `offset`; nothing once the reader has caught up.
    pub async fn read_log(&self, offset: u64) -> Result<Bytes> {
        let (object, start) = match self.log_file() {
            Some(file) => (file, offset),
            None => (self.log_segment(offset / LOG_SEGMENT), offset % LOG_SEGMENT),
        };
        Ok(object.read_if_there(start, 1 << 20).await?.unwrap_or_default())
    }
}
