//! What a store no longer needs: the code and the checkpoints of jobs that ended long ago. Never outputs or logs.

use std::collections::{BTreeMap, HashSet};

use farfit_core::{Object, Result, Timestamp};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::{Estate, contents, in_job};
use crate::job::{Area, History, JobFolder, Manifest, Record};
use crate::storage::Place;

#[derive(Clone, Serialize)]
#[non_exhaustive]
pub struct Expired {
    pub store: String,
    /// Those that lose their checkpoints.
    pub jobs: Vec<String>,
    pub files: usize,
    pub bytes: u64,
    #[serde(skip)]
    pub(super) place: Place,
    /// To be replaced first, so that none lists what is gone.
    #[serde(skip)]
    manifests: Vec<(String, Manifest)>,
    #[serde(skip)]
    pub(super) objects: Vec<Object>,
}

/// What of one job's is needed, or has expired.
#[derive(Default)]
struct Share {
    id: String,
    needed_packs: Vec<String>,
    is_active: bool,
    manifests: Vec<(String, Manifest)>,
    objects: Vec<Object>,
}

pub struct Rule<'a> {
    pub estate: &'a Estate,
    pub owner: String,
    pub before: Timestamp,
}

impl Rule<'_> {
    fn is_old(&self, object: &Object) -> bool {
        object.modified.is_some_and(|at| at < self.before)
    }

    pub async fn find(&self, store: &Place) -> Result<Expired> {
        let (mut by_job, mut shared) = (BTreeMap::<String, Vec<Object>>::new(), Vec::new());
        for object in contents(store).await? {
            match in_job(&object.path) {
                Some((id, _)) => by_job.entry(id.into()).or_default().push(object),
                None => shared.push(object),
            }
        }
        let shares = stream::iter(by_job).map(|(id, objects)| self.share_of(store, id, objects)).buffered(16);
        let mut shares: Vec<Share> = shares.try_collect().await?;
        let needed: HashSet<_> = shares.iter().flat_map(|share| &share.needed_packs).collect();
        // Which runner a job uses is not recorded, and a submit sends one that is missing.
        let is_in_use = shares.iter().any(|share| share.is_active);
        shared.retain(|object| {
            let pack = object.path.strip_prefix("packs/").and_then(|name| name.strip_suffix(".tar"));
            let is_runner = object.path.ends_with("/farfit") || object.path.ends_with("/plugin.so");
            let is_pack = |hash: &str| hash.len() >= 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
            self.is_old(object)
                && pack.map_or(is_runner && !is_in_use, |hash| is_pack(hash) && !needed.contains(&hash.to_owned()))
        });
        shares.retain(|share| !share.objects.is_empty());
        let jobs = shares.iter().map(|share| share.id.clone()).collect();
        let (mut manifests, mut objects) = (Vec::new(), shared);
        for share in shares {
            manifests.extend(share.manifests);
            objects.extend(share.objects);
        }
        let (files, bytes) = (objects.len(), objects.iter().map(|object| object.size).sum());
        Ok(Expired { store: store.to_string(), jobs, files, bytes, place: store.clone(), manifests, objects })
    }

    /// The newer of the ledger's word and the store's.
    async fn record(&self, store: &Place, id: &str) -> Result<Option<Record>> {
        let known = self.estate.jobs.get(id).cloned();
        let Some(history) = History::of(store, id) else { return Ok(known) };
        let stored = history.newest().await?;
        Ok(stored.into_iter().chain(known).max_by_key(|record| record.revision))
    }

    async fn share_of(&self, store: &Place, id: String, objects: Vec<Object>) -> Result<Share> {
        let record = self.record(store, &id).await?;
        let is_active = record.as_ref().is_some_and(|job| !job.state.is_final() || job.view().holds_work);
        let has_expired = !is_active
            && objects.iter().all(|object| self.is_old(object) || object.path.ends_with("/manifest.json"))
            && record.is_some_and(|job| {
                job.attempt().labels.owner == self.owner && job.attempt().ended.is_some_and(|at| at < self.before)
            });
        if !has_expired {
            let spec = JobFolder::new(store, &id).read_spec().await?;
            let needed_packs = spec.iter().flat_map(|spec| spec.packs()).map(|pack| pack.hash.clone()).collect();
            return Ok(Share { id, needed_packs, is_active, ..Share::default() });
        }
        let mut share = Share::default();
        for path in objects.iter().map(|object| &object.path) {
            let Some(node) = path.strip_suffix("manifest.json").filter(|node| node.matches('/').count() == 4) else {
                continue;
            };
            let Some(mut manifest) = store.join(path).get_json::<Manifest>().await? else { continue };
            manifest.files.retain(|file| file.area != Area::Checkpoints);
            // What is left is no longer a snapshot to go on from.
            (manifest.earlier, manifest.torn, manifest.expired) = (Vec::new(), true, true);
            let kept: HashSet<_> = manifest.files.iter().map(|file| file.object.as_str()).collect();
            let is_spent = |below: &str| {
                (below.starts_with("saves/") || below.starts_with("checkpoints/")) && !kept.contains(below)
            };
            let before = share.objects.len();
            share
                .objects
                .extend(objects.iter().filter(|object| object.path.strip_prefix(node).is_some_and(is_spent)).cloned());
            share.manifests.extend((share.objects.len() > before).then(|| (path.clone(), manifest)));
        }
        Ok(Share { id, ..share })
    }
}

impl Expired {
    /// Removes what this and an `earlier` finding have in common.
    pub(super) async fn remove_if_in(&self, earlier: &Self) -> Result<()> {
        let agreed: HashSet<_> = earlier.objects.iter().map(|object| &object.path).collect();
        let rewritten: HashSet<_> = earlier.manifests.iter().map(|(path, _)| path).collect();
        for (path, manifest) in self.manifests.iter().filter(|(path, _)| rewritten.contains(path)) {
            self.place.join(path).put_json(manifest).await?;
        }
        let paths: Vec<_> =
            self.objects.iter().map(|object| &object.path).filter(|path| agreed.contains(path)).collect();
        for batch in paths.chunks(1000) {
            self.place.remove(batch).await?;
        }
        Ok(())
    }
}
