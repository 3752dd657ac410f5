//! Starts the user's program, with all that a training script is promised.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use farfit_core::{Context, Result};

use super::log::Log;
use super::tree::ProcessTree;
use super::workspace::{CONDA_FILE, Workspace};
use super::{Runner, Turn};
use crate::job::{Ending, Interruption, Program};
use crate::submit::{expand, input_variable};
use crate::text;

const NOTEBOOK_EXECUTOR: &str = include_str!("farfit_notebook.py");
const MASTER_PORT: &str = "29500";

pub struct Script<'a> {
    pub(super) runner: &'a Runner,
    pub(super) turn: &'a Turn,
    pub workspace: &'a Workspace,
    pub cache: &'a Path,
    pub secrets: &'a BTreeMap<String, String>,
}

fn shown(path: impl AsRef<Path>) -> String {
    path.as_ref().display().to_string()
}

impl Script<'_> {
    /// Runs it until it ends or is interrupted. No process of it is left afterwards.
    pub async fn run(&self, log: &Log, interruption: impl Future<Output = Interruption>) -> Result<Ending> {
        self.write_setup().context(|| "cannot write its entry script")?;
        let mut command = Command::new("bash");
        command.args(self.arguments()).envs(self.variables()).current_dir(self.working_dir());
        command.envs(self.secrets).stdin(Stdio::null()).stdout(log.writer()?).stderr(log.writer()?);
        let mut tree = ProcessTree::spawn(command).context(|| "cannot start bash")?;
        let interrupted = tokio::select! {
            biased;
            exit = tree.wait() => exit.map(|_| None)?,
            why = interruption => Some(why),
        };
        if let Some(why) = interrupted {
            let grace = self.runner.spec.stop_grace_secs;
            let cause = match why {
                Interruption::Stop => "told to stop",
                Interruption::Deadline => "the time limit is reached",
                Interruption::Preemption => "the machine is being preempted",
            };
            log.say(format_args!("{cause}; the script has {grace} s to save"));
            tree.stop(Duration::from_secs(grace)).await;
        }
        Ok(Ending { exit: Some(tree.finish().await?), interrupted, error: None })
    }

    fn setup(&self) -> PathBuf {
        self.workspace.root.join("setup")
    }

    fn working_dir(&self) -> PathBuf {
        self.workspace.project().join(&self.runner.spec.working_dir).components().collect()
    }

    fn write_setup(&self) -> std::io::Result<()> {
        let (spec, setup) = (&self.runner.spec, self.setup());
        let packages: String = spec.environment.packages.iter().map(|folder| format!("{folder}\n")).collect();
        let files = [
            ("run.sh", spec.entry_script.as_str()),
            ("requirements.txt", &spec.environment.requirements),
            ("constraints.txt", &spec.environment.constraints),
            ("packages.txt", &packages),
            ("farfit_notebook.py", NOTEBOOK_EXECUTOR),
        ];
        fs::create_dir_all(&setup)?;
        files.iter().try_for_each(|(name, content)| fs::write(setup.join(name), content))
    }

    fn placeholder(&self, name: &str) -> Option<String> {
        match name {
            "output" => Some(shown(&self.workspace.output)),
            "checkpoint" => Some(shown(self.workspace.checkpoints())),
            "job" => Some(self.runner.spec.id.clone()),
            _ => self.workspace.inputs.get(name.strip_prefix("input:")?).cloned(),
        }
    }

    /// The entry script, then the program that it is to run.
    fn arguments(&self) -> Vec<String> {
        let spec = &self.runner.spec;
        let resume_args = spec.resume_args.iter().filter(|_| self.workspace.restored);
        let args: Vec<_> =
            spec.args.iter().chain(resume_args).map(|arg| expand(arg, |name| self.placeholder(name))).collect();
        let file = |path: &str| self.workspace.project().join(path);
        let program = match &spec.program {
            Program::Script(path) => vec!["python".into(), shown(file(path))],
            Program::Module(name) => vec!["python".into(), "-m".into(), name.clone()],
            Program::Notebook(path) => {
                vec!["python".into(), shown(self.setup().join("farfit_notebook.py")), shown(file(path))]
            }
            Program::Shell(path) if fs::read(file(path)).is_ok_and(|text| text.starts_with(b"#!")) => {
                vec![shown(file(path))]
            }
            Program::Shell(path) => vec!["bash".into(), shown(file(path))],
            Program::Command(line) => {
                let line = expand(line, |name| self.placeholder(name).map(|value| text::quote(&value)));
                let line = if args.is_empty() { line } else { format!("{} \"$@\"", line.trim_end()) };
                vec!["bash".into(), "-c".into(), line, "bash".into()]
            }
        };
        [shown(self.setup().join("run.sh"))].into_iter().chain(program).chain(args).collect()
    }

    /// All but the secrets. The user's own come last, and so win.
    fn variables(&self) -> BTreeMap<String, String> {
        let Self { runner, turn, workspace, .. } = self;
        let (spec, environment) = (&runner.spec, &runner.spec.environment);
        let master = turn.seat.master_addr.clone().unwrap_or("127.0.0.1".into());
        let flag = |set: bool| if set { "1" } else { "" }.to_owned();
        let conda_file =
            environment.conda.as_ref().map(|(_, folder)| shown(workspace.project().join(folder).join(CONDA_FILE)));
        let mut own = vec![
            ("FARFIT_JOB_ID", spec.id.clone()),
            ("FARFIT_ATTEMPT", turn.attempt.to_string()),
            ("FARFIT_OUTPUT_DIR", shown(&workspace.output)),
            ("SM_MODEL_DIR", shown(&workspace.output)),
            ("FARFIT_CHECKPOINT_DIR", shown(workspace.checkpoints())),
            ("FARFIT_NODE_RANK", turn.seat.rank.to_string()),
            ("FARFIT_NUM_NODES", runner.nodes().to_string()),
            ("FARFIT_MASTER_ADDR", master.clone()),
            ("PYTHONUNBUFFERED", "1".into()),
            ("PWD", shown(self.working_dir())),
            // The rest is for the entry script.
            ("FARFIT_PROJECT_DIR", shown(workspace.project())),
            ("FARFIT_SETUP_DIR", shown(self.setup())),
            ("FARFIT_CACHE_DIR", shown(self.cache)),
            ("FARFIT_ENV_KEY", environment.key.clone()),
            ("FARFIT_CODE_KEY", text::digest(spec.code.iter().map(|pack| &pack.hash))),
            ("FARFIT_CONDA_FILE", conda_file.unwrap_or_default()),
            ("FARFIT_REQUIRES_PYTHON", environment.requires_python.clone()),
            ("FARFIT_PYTHONS", environment.pythons.join(" ")),
            ("FARFIT_NOTEBOOK", flag(matches!(spec.program, Program::Notebook(_)))),
            ("FARFIT_IN_IMAGE", flag(runner.claim.in_image)),
            ("FARFIT_SECRET_NAMES", spec.secrets.join(" ")),
        ];
        if runner.nodes() > 1 {
            // `torchrun` takes its options from PET_*; Lightning and plain torch.distributed read the others.
            own.extend(["PET_NNODES"].map(|name| (name, runner.nodes().to_string())));
            own.extend(["PET_NODE_RANK", "NODE_RANK"].map(|name| (name, turn.seat.rank.to_string())));
            own.extend(["PET_MASTER_ADDR", "MASTER_ADDR"].map(|name| (name, master.clone())));
            own.extend(["PET_MASTER_PORT", "MASTER_PORT"].map(|name| (name, MASTER_PORT.into())));
            own.push(("JAX_COORDINATOR_ADDRESS", format!("{master}:{MASTER_PORT}")));
        }
        let mut all = turn.seat.env.clone();
        all.extend(own.into_iter().map(|(name, value)| (name.to_owned(), value)));
        for prefix in ["FARFIT_INPUT_"].into_iter().chain(turn.seat.input_prefix.as_deref()) {
            all.extend(workspace.inputs.iter().map(|(name, folder)| (input_variable(prefix, name), folder.clone())));
        }
        all.extend(spec.env.iter().map(|(name, value)| (name.clone(), expand(value, |name| self.placeholder(name)))));
        all
    }
}
