//! Writes and reads one pack. The same files always give the same bytes.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;

use farfit_core::{Context, Error, Result};
use tar::{EntryType, Header};
use tempfile::TempPath;

use super::Pack;
use super::index::{Indexed, Member, content_hash};
use crate::project::{Entry, Kind};

/// The two empty blocks that end a tar file.
pub const TRAILER: u64 = 1024;
/// The time of every member: 2001, since wheels and zip files take none before 1980.
const MODIFIED: u64 = 1_000_000_000;
const BUFFER: usize = 256 << 10;

pub fn build(root: &Path, entries: &[Entry], scratch: &Path) -> Result<(TempPath, Indexed)> {
    let (file, path) = tempfile::NamedTempFile::new_in(scratch)?.into_parts();
    let summing =
        Summing { file, hash: blake3::Hasher::new(), crc: crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc64Nvme) };
    let mut archive = tar::Builder::new(BufWriter::with_capacity(BUFFER, summing));
    let add = |entry: &Entry| {
        let hash = append(&mut archive, root, entry).context(|| format!("cannot pack {}", entry.path))?;
        Ok(Member { path: entry.path.clone(), size: entry.packed_size(), stamp: entry.stamp, hash })
    };
    let members = entries.iter().map(add).collect::<Result<_>>()?;
    let Summing { hash, crc, .. } = archive.into_inner()?.into_inner().map_err(|failed| failed.into_error())?;
    let pack = Pack { hash: hash.finalize().to_hex()[..32].into(), size: hash.count(), crc64: crc.finalize() };
    Ok((path, Indexed { pack, members }))
}

fn append(archive: &mut tar::Builder<impl Write>, root: &Path, entry: &Entry) -> Result<String> {
    let mut header = Header::new_gnu();
    header.set_mtime(MODIFIED);
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(0);
    header.set_mode(0o755);
    let mut content = blake3::Hasher::new();
    match &entry.kind {
        Kind::Folder => {
            header.set_entry_type(EntryType::Directory);
            archive.append_data(&mut header, &entry.path, io::empty())?;
        }
        Kind::Link(target) => {
            header.set_entry_type(EntryType::Symlink);
            archive.append_link(&mut header, &entry.path, target)?;
        }
        Kind::File { executable } => {
            header.set_entry_type(EntryType::Regular);
            header.set_mode(if *executable { 0o755 } else { 0o644 });
            header.set_size(entry.size);
            let file = File::open(root.join(&entry.path))?;
            let reader = Hashing { reader: (&file).take(entry.size), hash: &mut content };
            archive.append_data(&mut header, &entry.path, reader)?;
            if content.count() != entry.size || !entry.is_unchanged(&file.metadata()?) {
                return Err(
                    Error::other("it changed while it was being read").hint("submit again, or ignore that file")
                );
            }
        }
    }
    Ok(content_hash(&entry.kind, content))
}

pub fn unpack(pack: &Path, folder: &Path) -> io::Result<()> {
    tar::Archive::new(BufReader::with_capacity(BUFFER, File::open(pack)?)).unpack(folder)
}

struct Summing {
    file: File,
    hash: blake3::Hasher,
    crc: crc_fast::Digest,
}

impl Write for Summing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_all(bytes)?;
        self.hash.update(bytes);
        self.crc.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

struct Hashing<'a, R> {
    reader: R,
    hash: &'a mut blake3::Hasher,
}

impl<R: Read> Read for Hashing<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.hash.update(&buffer[..count]);
        Ok(count)
    }
}
