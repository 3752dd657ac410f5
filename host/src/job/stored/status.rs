//! An attempt's claim, and what its runners report.

use std::fmt;

use farfit_core::{Hardware, JobRequest, Run, Timestamp};
use serde::{Deserialize, Serialize};

/// `attempt-N/claim.json`: created once, by whoever starts the attempt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub at: Timestamp,
    pub run: Run,
    /// What was asked for, and what each machine was planned to have.
    pub request: JobRequest,
    pub hardware: Hardware,
    /// The runner starts the script in this image.
    pub container: Option<String>,
    /// The script runs in an image, that one or the service's.
    pub in_image: bool,
    pub restarts: bool,
    /// The request's time limit is this run's alone, and the job may go on in another.
    #[serde(default)]
    pub has_more_time: bool,
    /// The entry of the job's history that began it.
    #[serde(default)]
    pub revision: u32,
    #[serde(default)]
    pub notifies: bool,
    /// The supervisor began it after a setback.
    #[serde(default)]
    pub is_recovery: bool,
}

/// `attempt-N/node-R/status.json`: the runner's word.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeStatus {
    pub updated: Timestamp,
    /// What it waits for, before it starts.
    pub waiting: Option<String>,
    pub started: Option<Timestamp>,
    /// Written last, once the log and the outputs are stored.
    pub ending: Option<Ending>,
    #[serde(default)]
    pub progress: Option<Progress>,
}

impl NodeStatus {
    pub fn now() -> Self {
        Self { updated: Timestamp::now(), waiting: None, started: None, ending: None, progress: None }
    }
}

/// How far a machine's files are stored.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// Of its newest snapshot, and when that was taken. 0 is none.
    pub number: u32,
    pub saved: Option<Timestamp>,
    /// Since when the files had been as that snapshot has them.
    #[serde(default)]
    pub from: Option<Timestamp>,
    /// Nothing but logs had changed since by then.
    pub until: Timestamp,
    /// Why no newer one is stored.
    pub problem: Option<String>,
    /// Since when nothing has used the accelerator, once that is long.
    #[serde(default)]
    pub unused_since: Option<Timestamp>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    /// `None` if the script never ran.
    pub exit: Option<Exit>,
    pub interrupted: Option<Interruption>,
    /// What went wrong outside the script.
    pub error: Option<String>,
    /// The machine has work that the store lacks.
    #[serde(default)]
    pub unsaved: bool,
}

impl Ending {
    pub fn is_success(&self) -> bool {
        *self == Self { exit: Some(Exit::Code(0)), ..Self::default() }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(String),
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with code {code}"),
            Self::Signal(name) if name == "SIGKILL" => write!(f, "was killed by {name}, perhaps for lack of memory"),
            Self::Signal(name) => write!(f, "was killed by {name}"),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Interruption {
    /// The runner got SIGTERM, and cannot tell from whom.
    Stop,
    Deadline,
    Preemption,
}
