//! `farfit storage`.

use bytesize::ByteSize;
use farfit::core::Location;
use farfit::{Result, Transferred};

use crate::args::Storage;
use crate::commands::Session;
use crate::tables;

impl Session {
    pub async fn storage(&self, command: Storage) -> Result<()> {
        let (host, console) = (&self.host, self.console);
        let listener = &|event| console.event(event);
        match command {
            Storage::Cp { from, to } => self.report(&host.storage_copy(&from, &to, listener).await?),
            Storage::Sync { from, to, delete, yes } => {
                let synced = host.storage_sync(&from, &to, listener).await?;
                if delete && !synced.extra.is_empty() {
                    let folder = Location::parse(&to, &std::env::current_dir()?)?;
                    self.remove(&to, synced.extra.iter().map(|path| folder.join(path)).collect(), yes).await?;
                }
                self.report(&synced);
            }
            Storage::Ls { url } => {
                let objects = host.storage_list(&url).await?;
                console.answer(&objects, || (!objects.is_empty()).then(|| tables::objects(&objects)));
            }
            Storage::Rm { url, recursive, yes } => {
                let objects = host.storage_select(&url, recursive).await?;
                self.remove(&url, objects.clone(), yes).await?;
                console.answer(&objects, || None);
            }
        }
        Ok(())
    }

    async fn remove(&self, url: &str, objects: Vec<Location>, yes: bool) -> Result<()> {
        let what =
            if let [only] = &objects[..] { only.to_string() } else { format!("{} files in {url}", objects.len()) };
        self.console.confirm(&format!("this removes {what}"), yes)?;
        self.host.storage_remove(url, objects).await?;
        self.console.say(format_args!("removed {what}"));
        Ok(())
    }

    fn report(&self, done: &Transferred) {
        let unchanged = if done.unchanged > 0 { format!("; {} unchanged", done.unchanged) } else { String::new() };
        let files = if done.files == 1 { "file" } else { "files" };
        self.console.say(format_args!("copied {} {files} ({}){unchanged}", done.files, ByteSize(done.bytes)));
        self.console.answer(done, || None);
    }
}
