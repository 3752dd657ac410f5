//! Remembers what a folder's last packs held, to tell which of them still serve.

use std::collections::HashMap;
use std::fs::File;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Pack;
use crate::project::{Entry, Kind, Tree};

/// A pack below this size is merged into the next new one, so that edits do not pile up packs.
const SMALL_PACK: u64 = 64 << 10;
/// File times are this coarse on some file systems: a second write within it may leave the stamp as it was.
const TIME_GRAIN_SECS: i64 = 2;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Index {
    /// When the stamps were read.
    scanned_at: i64,
    pub packs: Vec<Indexed>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Indexed {
    pub pack: Pack,
    pub members: Vec<Member>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Member {
    pub path: String,
    pub size: u64,
    pub stamp: u64,
    pub hash: String,
}

/// Covers all that a pack keeps of an entry: its content, kind, mode and link target.
pub fn content_hash(kind: &Kind, mut content: blake3::Hasher) -> String {
    let tag = match kind {
        Kind::Folder => "d",
        Kind::File { executable: false } => "f",
        Kind::File { executable: true } => "x",
        Kind::Link(target) => {
            content.update(target.as_os_str().as_encoded_bytes());
            "l"
        }
    };
    format!("{tag}{}", &content.finalize().to_hex()[..24])
}

impl Index {
    /// The packs worth keeping, and the entries that they do not hold as they are now.
    pub fn reuse(mut self, tree: &Tree) -> (Self, Vec<&Entry>) {
        let entries: HashMap<&str, &Entry> = tree.entries.iter().map(|entry| (entry.path.as_str(), entry)).collect();
        let settled = self.scanned_at - TIME_GRAIN_SECS;
        let refresh = |member: &mut Member| {
            let entry = entries.get(member.path.as_str())?;
            let untouched = member.stamp == entry.stamp && entry.changed_at < settled;
            let fresh =
                untouched || member.size == entry.packed_size() && hash_now(tree, entry) == Some(member.hash.clone());
            member.stamp = if fresh { entry.stamp } else { 0 };
            // A later pack can replace a file with a file, but can neither remove one nor change its kind.
            (fresh || matches!(entry.kind, Kind::File { .. }) && member.hash.starts_with(['f', 'x'])).then_some(fresh)
        };
        let useful = |mut old: Indexed| {
            let fresh: Vec<bool> = old.members.par_iter_mut().with_min_len(256).map(refresh).collect::<Option<_>>()?;
            let fresh_bytes: u64 =
                old.members.iter().zip(&fresh).filter(|(_, fresh)| **fresh).map(|(m, _)| m.size).sum();
            (fresh_bytes * 2 > old.members.iter().map(|member| member.size).sum()).then_some((old, fresh))
        };
        let mut kept: Vec<_> = std::mem::take(&mut self.packs).into_iter().filter_map(useful).collect();
        if !missing(tree, &kept).is_empty() {
            kept.retain(|(old, _)| old.pack.size >= SMALL_PACK);
        }
        let missing = missing(tree, &kept);
        (Self { scanned_at: tree.scanned_at, packs: kept.into_iter().map(|(old, _)| old).collect() }, missing)
    }
}

fn missing<'t>(tree: &'t Tree, kept: &[(Indexed, Vec<bool>)]) -> Vec<&'t Entry> {
    // The last pack that holds a path decides what is unpacked there.
    let paths = kept.iter().flat_map(|(old, fresh)| old.members.iter().map(|member| member.path.as_str()).zip(fresh));
    let held: HashMap<&str, &bool> = paths.collect();
    tree.entries.iter().filter(|entry| held.get(entry.path.as_str()) != Some(&&true)).collect()
}

fn hash_now(tree: &Tree, entry: &Entry) -> Option<String> {
    let mut content = blake3::Hasher::new();
    if let Kind::File { .. } = entry.kind {
        content.update_reader(File::open(tree.root.join(&entry.path)).ok()?).ok()?;
    }
    Some(content_hash(&entry.kind, content))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::prelude::*;

    use super::super::archive;
    use super::*;

    fn contents(folder: &std::path::Path) -> Vec<(String, Option<String>)> {
        let tree = Tree::whole(folder).unwrap();
        tree.entries.iter().map(|entry| (entry.path.clone(), hash_now(&tree, entry))).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, ..crate::seeded() })]

        /// Edits come faster than file times change, and include reverts, deletions and changes of kind.
        #[test]
        fn reused_packs_always_unpack_to_the_present_folder(edits in prop::collection::vec((0..4u8, 0..6u8), 1..10)) {
            let [project, store] = [(); 2].map(|()| tempfile::tempdir().unwrap());
            for name in 0..8 {
                fs::write(project.path().join(name.to_string()), [0; 70_000]).unwrap();
            }
            let mut index = Index::default();
            for (name, edit) in [(0, 0)].into_iter().chain(edits) {
                let path = project.path().join(name.to_string());
                if !path.is_file() || path.is_symlink() || edit > 2 {
                    let _ = (fs::remove_file(&path), fs::remove_dir_all(&path));
                }
                match edit {
                    0..=2 => fs::write(&path, [edit; 70_000]).unwrap(),
                    3 => fs::create_dir_all(path.join("inner")).unwrap(),
                    4 => std::os::unix::fs::symlink("nowhere", &path).unwrap(),
                    _ => {}
                }
                let tree = Tree::whole(project.path()).unwrap();
                let missing;
                (index, missing) = index.reuse(&tree);
                let missing: Vec<_> = missing.into_iter().cloned().collect();
                let (file, built) = archive::build(&tree.root, &missing, store.path()).unwrap();
                file.persist(store.path().join(&built.pack.hash)).unwrap();
                index.packs.push(built);

                let copy = tempfile::tempdir().unwrap();
                for held in &index.packs {
                    archive::unpack(&store.path().join(&held.pack.hash), copy.path()).unwrap();
                }
                prop_assert_eq!(contents(copy.path()), contents(project.path()));
            }
        }
    }
}
