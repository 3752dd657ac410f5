//! A file lock that ends when it is dropped.

use std::fs::File;
use std::ops::{Deref, DerefMut};

use farfit_core::Result;

/// Closing a file would not end its lock while a forked child of the embedding program has it open too.
pub struct LockFile(pub File);

impl LockFile {
    /// Waits for the lock, and holds up no other task.
    pub async fn acquired(self) -> Result<Self> {
        Ok(tokio::task::spawn_blocking(move || self.lock().map(|()| self)).await??)
    }
}

impl Deref for LockFile {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}

impl DerefMut for LockFile {
    fn deref_mut(&mut self) -> &mut File {
        &mut self.0
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

#[cfg(test)]
mod tests {
    use crate::dirs::lock_file;

    #[test]
    fn an_inherited_descriptor_does_not_keep_the_lock() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second] = [(); 2].map(|()| lock_file(&folder.path().join("lock")).unwrap());
        first.lock().unwrap();
        let _inherited = first.try_clone().unwrap();
        assert!(second.try_lock().is_err());
        drop(first);
        second.try_lock().unwrap();
    }
}
