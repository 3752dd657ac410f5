//! Builds a project's container image, and puts it where the provider can pull it.

mod engine;

use std::fs;
use std::path::Path;

pub use engine::Engine;
use farfit_core::{Context, Error, Result, TrainDriver, retry};

use crate::job::{JobSpec, Program};
use crate::plugins::Opened;
use crate::project::{Entry, Kind, Project, Tree, generated};
use crate::runner::setup;
use crate::{Event, FitOptions, Host, Listener, dirs, text};

const GPU_BASE: &str = "docker.io/nvidia/cuda:12.8.1-runtime-ubuntu24.04";
const INSTALL: &str = include_str!("install.sh");

/// An image that `--build-driver` asks for.
pub struct Build {
    /// The last part of its repository's name.
    name: String,
    dockerfile: String,
    /// It is the user's own, and may read any file of the project.
    pub is_own: bool,
    base: Option<String>,
    pub for_gpu: bool,
}

impl Build {
    pub fn wanted(options: &FitOptions, project: &Project) -> Result<Option<Self>> {
        let Some(driver) = options.build_driver.as_deref().map(str::to_lowercase) else { return Ok(None) };
        if !["local", "local-gpu"].contains(&driver.as_str()) {
            return Err(Error::bad_input(format!("unknown --build-driver `{driver}`"))
                .hint(text::suggest(&driver, ["local", "local-gpu"])));
        }
        let for_gpu = driver == "local-gpu";
        let (dockerfile, is_own) = generated::dockerfile(project)?;
        let name = text::slug(&project.root.file_name().unwrap_or_default().to_string_lossy(), 40, "project");
        Ok(Some(Self {
            name,
            dockerfile,
            is_own,
            base: options.image.clone().or(for_gpu.then(|| GPU_BASE.into())),
            for_gpu,
        }))
    }

    /// Stands for the image until it is built.
    pub fn placeholder(&self) -> String {
        format!("registry.invalid/{}@sha256:{}", self.name, "0".repeat(64))
    }

    /// Returns a reference to the image that cannot come to mean another.
    pub async fn publish(
        &self,
        host: &Host,
        provider: &Opened,
        spec: &JobSpec,
        tree: &Tree,
        listener: Listener<'_>,
    ) -> Result<String> {
        let engine = Engine::find(&host.config).await?;
        let registry = retry(|| provider.proxy.registry(self.name.clone())).await?;
        let key = format!(
            "{}{}",
            spec.environment.key,
            if matches!(spec.program, Program::Notebook(_)) { "-notebook" } else { "" }
        );
        let inputs = [&self.dockerfile, self.base.as_deref().unwrap_or_default(), &key, &spec.entry_script, INSTALL];
        let version = text::digest(inputs);
        let tag = format!("localhost/farfit/{}:{version}", self.name);

        if self.is_own || engine.image_id(&tag).await.is_err() {
            listener(Event::Note(format!("building the image with {engine}")));
            dirs::create_private(&host.dirs.cache)?;
            let context = tempfile::tempdir_in(&host.dirs.cache)?;
            self.fill(context.path(), spec, tree).context(|| "cannot prepare the image's build context")?;
            let base = self.base.iter().map(|base| format!("BASE_IMAGE={base}"));
            engine.build(context.path(), &tag, base.chain([format!("FARFIT_ENV_KEY={key}")]), listener).await?;
        }
        let Some(registry) = registry else { return engine.image_id(&tag).await };
        listener(Event::Note(format!("pushing the image to {}", registry.repository)));
        let id = engine.image_id(&tag).await?;
        engine.push(&id, &registry, listener).await
    }

    /// The context holds what a job is sent, and so no secret and nothing that is ignored.
    fn fill(&self, folder: &Path, spec: &JobSpec, tree: &Tree) -> std::io::Result<()> {
        let context = folder.join("context");
        fs::create_dir(&context)?;
        // Rules that were written for another Dockerfile could hide what the generated one needs.
        let is_rules = |entry: &&Entry| [".dockerignore", ".containerignore"].contains(&entry.path.as_str());
        for entry in tree.entries.iter().filter(|entry| self.is_own || !is_rules(entry)) {
            let target = context.join(&entry.path);
            fs::create_dir_all(if entry.kind == Kind::Folder { &target } else { target.parent().unwrap_or(&context) })?;
            match &entry.kind {
                Kind::File { .. } => drop(fs::copy(tree.root.join(&entry.path), target)?),
                Kind::Link(link) => std::os::unix::fs::symlink(link, target)?,
                Kind::Folder => {}
            }
        }
        // A Dockerfile that knows nothing of this folder might copy it into a layer.
        if self.dockerfile.contains(".farfit/") {
            let own = context.join(".farfit");
            setup::write(spec, &own, &context)?;
            let variables = setup::variables(spec, Path::new("/tmp/project/.farfit"), Path::new("/tmp/project"), true);
            let exports: String =
                variables.iter().map(|(name, value)| format!("export {name}={}\n", text::quote(value))).collect();
            fs::write(own.join("variables.sh"), exports)?;
            fs::write(own.join("install.sh"), INSTALL)?;
        }
        fs::write(folder.join("Dockerfile"), &self.dockerfile)
    }
}
