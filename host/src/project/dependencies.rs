//! Turns a project's dependency file into what the entry script installs.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use farfit_core::accelerators::first_pytorch_without;
use farfit_core::{Error, Result};
use pep440_rs::{Version, VersionSpecifiers};
use serde::{Deserialize, Serialize};

use super::Project;
use super::ignoring::read_shared;
use super::package::Package;
use super::requirements::{Requirements, local_target};
use crate::text;

/// In the order of preference.
const FILES: [&str; 5] = ["requirements.txt", "pyproject.toml", "setup.py", "environment.yml", "environment.yaml"];

/// The Python environment of a job.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Environment {
    /// Names the cached environment. Empty if the project has no dependency file.
    pub key: String,
    /// The folder of the project that relative paths in all of the rest start from.
    pub folder: String,
    pub requirements: String,
    pub constraints: String,
    /// The project's own packages, by folder. They are installed apart, so that an edit rebuilds nothing else.
    pub packages: Vec<String>,
    /// A conda environment file, and the folder that its relative paths start from.
    pub conda: Option<(String, String)>,
    pub requires_python: String,
    /// The versions that meet it, newest first: whole series such as `3.12`, and single releases.
    pub pythons: Vec<String>,
    /// The user wants nothing installed, not even the script's framework.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_declined: bool,
}

/// The dependency files in a folder, in any letter case, best first.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let names = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    let mut found: Vec<_> =
        names.filter_map(|name| Some((FILES.iter().position(|f| name.eq_ignore_ascii_case(f))?, name))).collect();
    found.sort();
    found.into_iter().map(|(_, name)| folder.join(name)).filter(|path| path.is_file()).collect()
}

/// As pip must be given a folder, to tell it from a package's name.
pub fn spelt_from(base: &Path, folder: &Path) -> String {
    format!("./{}", pathdiff::diff_paths(folder, base).unwrap_or_default().display())
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    extensions.iter().any(|wanted| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(wanted)))
}

impl Environment {
    /// From `envfile`, which may be `none`, or the dependency file nearest to the artifact.
    ///
    /// `extras` must exist; of `hardware_extras`, the first that the project defines is added.
    pub fn of(project: &Project, envfile: Option<&Path>, extras: &[String], hardware_extras: &[&str]) -> Result<Self> {
        // The word has been taken for a path by now. A file of that name wins.
        let is_declined = envfile.is_some_and(|file| file.ends_with("none") && !file.is_file());
        let candidates = match envfile {
            _ if is_declined => Vec::new(),
            Some(file) => vec![
                file.canonicalize()
                    .map_err(|error| Error::bad_input(format!("--envfile {}: {error}", file.display())))?,
            ],
            None if project.artifact_only => Vec::new(),
            None => {
                let mut folders = project.start.ancestors().take_while(|folder| folder.starts_with(&project.root));
                folders.find_map(|folder| Some(files_in(folder)).filter(|files| !files.is_empty())).unwrap_or_default()
            }
        };
        let package = candidates.iter().find(|file| has_extension(file, &["toml", "py"]));
        let package = package.map(|file| Package::read(file)).transpose()?.filter(Package::declares_anything);
        let chosen = candidates.iter().find(|file| package.is_some() || !has_extension(file, &["toml", "py"]));

        let folder = chosen.filter(|_| envfile.is_none()).and_then(|file| project.relative(file.parent()?));
        let mut environment = Self { folder: folder.unwrap_or_default(), is_declined, ..Self::default() };
        let mut pip = Requirements::default();
        match chosen {
            Some(file) if has_extension(file, &["yml", "yaml"]) => environment.read_conda(project, file, &mut pip)?,
            Some(file) if !has_extension(file, &["toml", "py"]) => pip.read(file)?,
            _ => {}
        }
        let is_chosen = chosen.is_some_and(|file| has_extension(file, &["toml", "py"]));
        match &package {
            Some(package) if is_chosen || !extras.is_empty() => {
                package.require(&project.root.join(&environment.folder), extras, hardware_extras, &mut pip)?
            }
            None if !extras.is_empty() => {
                return Err(Error::bad_input("--extras needs a pyproject.toml or setup.py that defines them")
                    .hint("leave --extras out, or name that file with --envfile"));
            }
            _ => {}
        }
        environment.requires_python = package.as_ref().map_or("", Package::requires_python).into();
        environment.pythons = pythons(&environment.requires_python)?;
        if chosen.is_some() {
            environment.seal(project, pip)?;
        }
        Ok(environment)
    }

    /// For a project with no dependency file, on a machine that lacks its framework: the build for the accelerator.
    pub fn for_framework(
        project: &Project,
        framework: &str,
        accelerator: &str,
        gpu: Option<&str>,
        companions: &[&str],
    ) -> Result<Self> {
        let (mut environment, mut pip) = (Self::default(), Requirements::default());
        let old_torch = gpu.and_then(first_pytorch_without).map(|version| format!("torch<{version}"));
        pip.add(match (framework, accelerator) {
            ("jax", "gpu") => "jax[cuda12]",
            ("jax", "tpu") => "jax[tpu]",
            ("tensorflow", "gpu") => "tensorflow[and-cuda]",
            ("torch", "tpu") => "torch_xla[tpu]",
            ("torch", _) => old_torch.as_deref().unwrap_or(framework),
            _ => framework,
        });
        companions.iter().for_each(|name| pip.add(name));
        environment.seal(project, pip).map(|()| environment)
    }

    fn read_conda(&mut self, project: &Project, file: &Path, pip: &mut Requirements) -> Result<()> {
        let folder = file.parent().unwrap_or(file);
        let mut yaml = String::new();
        for line in read_shared(file)?.lines() {
            let item = line.trim_start().strip_prefix("- ").unwrap_or_default().trim();
            match local_target(item).filter(|target| target.starts_with('.')) {
                Some(target) => {
                    pip.local.push(folder.join(target.split('[').next().unwrap_or(target)));
                    yaml += &line.replace(item, target);
                }
                None => yaml += line,
            }
            yaml.push('\n');
            // conda reads that file itself, but the cached environment depends on it too.
            if let Some(nested) = item.strip_prefix("-r ") {
                yaml += &format!(
                    "# {}\n",
                    text::digest([text::read(&folder.join(nested.trim().trim_start_matches("file:")))?])
                );
            }
        }
        self.conda = Some((yaml, project.relative(folder).unwrap_or_default()));
        Ok(())
    }

    /// Takes the key from all that decides what is installed.
    fn seal(&mut self, project: &Project, pip: Requirements) -> Result<()> {
        let (base, mut inputs) = (project.root.join(&self.folder), Vec::new());
        for typed in &pip.local {
            let path = base.join(typed).canonicalize().ok().filter(|path| path.starts_with(&project.root));
            let path = path.ok_or_else(|| {
                Error::bad_input(format!(
                    "the requirement {} is not in the project {}",
                    typed.display(),
                    project.root.display()
                ))
                .hint("move it there, or put a farfit.toml in a folder that holds both")
            })?;
            if path.is_dir() {
                let declarations = files_in(&path).into_iter().chain([path.join("setup.cfg")]);
                inputs.extend(declarations.filter_map(|file| text::read(&file).ok()));
                self.packages.push(spelt_from(&base, &path));
            } else {
                inputs.push(blake3::Hasher::new().update_reader(std::fs::File::open(path)?)?.finalize().to_string());
            }
        }
        self.packages.dedup();
        (self.requirements, self.constraints) = (pip.requirements, pip.constraints);
        inputs.push(serde_json::to_string(self)?);
        self.key = text::digest(inputs);
        Ok(())
    }
}

fn pythons(requires: &str) -> Result<Vec<String>> {
    if requires.is_empty() {
        return Ok(Vec::new());
    }
    let refuse =
        |why: &str| Error::bad_input(format!("requires-python `{requires}` {why}")).hint("write it as in >=3.10");
    let specifiers = VersionSpecifiers::from_str(requires).map_err(|_| refuse("is not a version range"))?;
    const PATCHES: u64 = 40;
    let series = |minor: u64| {
        let releases = (0..PATCHES).filter(|&patch| specifiers.contains(&Version::new([3, minor, patch])));
        let releases: Vec<_> = releases.map(|patch| format!("3.{minor}.{patch}")).collect();
        if releases.len() as u64 == PATCHES { vec![format!("3.{minor}")] } else { releases }
    };
    let versions: Vec<_> = (5..=25).rev().flat_map(series).collect();
    if versions.is_empty() { Err(refuse("allows no Python 3")) } else { Ok(versions) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_gpu_gets_a_pytorch_that_can_use_it() {
        let project = Project::find(None, Path::new("/"));
        let on = |gpu| Environment::for_framework(&project, "torch", "gpu", Some(gpu), &[]).unwrap().requirements;
        assert_eq!([on("V100").trim(), on("P4").trim(), on("L4").trim()], ["torch<2.11", "torch<2.8", "torch"]);
    }

    fn environment(files: &[(&str, &str)], extras: &[&str], hardware: &[&str]) -> Result<Environment> {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        let project = Project::find(None, folder.path());
        Environment::of(&project, None, &extras.iter().map(|&extra| extra.into()).collect::<Vec<_>>(), hardware)
    }

    const PLAIN: &str = "[project]\nname = 'my_app'\ndependencies = ['a']\n\
                         [project.optional-dependencies]\ncpu = ['c']\nplot = ['p']\nall = ['my-app[plot, all]']";

    #[test]
    fn extras_follow_the_hardware_and_the_request() {
        let listed =
            |extras, hardware| environment(&[("pyproject.toml", PLAIN)], extras, hardware).map(|e| e.requirements);
        assert_eq!(listed(&[], &["gpu"]).unwrap(), "a\n");
        assert_eq!(listed(&[], &["tpu", "cpu"]).unwrap(), "a\nc\n");
        assert_eq!(listed(&["all"], &[]).unwrap(), "a\np\n");
        assert_eq!(listed(&["plots"], &[]).unwrap_err().hint.unwrap(), "did you mean `plot`?");

        let built = environment(&[("setup.py", "setup(extras_require={'gpu': []})")], &[], &["gpu"]).unwrap();
        assert_eq!((built.requirements.as_str(), built.packages), ("./[gpu]\n", vec!["./".to_owned()]));
    }

    #[test]
    fn a_project_that_says_it_is_no_package_is_not_built() {
        let listed = |tool: &str| {
            let toml = format!("{PLAIN}\n[build-system]\nrequires = []\n{tool}");
            environment(&[("pyproject.toml", &toml)], &[], &[]).unwrap().requirements
        };
        let tools = ["[tool.poetry]\npackage-mode = false", "[tool.uv]\npackage = false", "[tool.uv]\npackage = true"];
        assert_eq!(tools.map(listed), ["a\n", "a\n", "./\n"]);
    }

    #[test]
    fn the_key_follows_the_content_alone() {
        let key = |files| environment(files, &[], &[]).unwrap().key;
        assert_eq!(key(&[("requirements.txt", "a\nb\n")]), key(&[("Requirements.TXT", "\u{feff}a\r\nb")]));
        assert_ne!(key(&[("requirements.txt", "-r b"), ("b", "x")]), key(&[("requirements.txt", "-r b"), ("b", "y")]));
        assert_ne!(key(&[("setup.py", "setup()")]), key(&[("setup.py", "setup(install_requires=['a'])")]));
        assert_eq!(key(&[("pyproject.toml", "[tool.ruff]")]), "");
    }

    #[test]
    fn a_version_range_becomes_a_list() {
        assert_eq!(pythons(">=3.10.38,<3.13,!=3.11.*").unwrap(), ["3.12", "3.10.38", "3.10.39"]);
        assert!(pythons("3.10").is_err() && pythons("<3").is_err());
    }
}
