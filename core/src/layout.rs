//! The paths of a job's folder, for a store that is made of its runs or keeps old versions. Others need not know them.

use crate::Location;

/// An object cannot be appended to, so a log in a bucket is a row of objects of this size. The last one is rewritten.
pub const LOG_SEGMENT: u64 = 256 << 10;

/// In a job's folder: the values of `--secret`.
pub const SECRETS: &str = "secrets.json";
/// In a job's folder: the addresses of `--notify`, which may hold tokens.
pub const RECIPIENTS: &str = "notify.json";

/// Whether a job keeps secrets there, of which a store must keep no copy.
pub fn is_place_of_secrets(object: &Location) -> bool {
    let mut parts = object.as_str().rsplit('/');
    matches!(parts.next(), Some(SECRETS | RECIPIENTS)) && parts.nth(1) == Some("jobs")
}

pub fn run_name(job: &str, attempt: u32) -> String {
    format!("farfit-{job}-{attempt}")
}

/// An object that belongs to a run on one machine.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct JobPath<'a> {
    job: &'a str,
    attempt: u32,
    /// Below the folder that the runner writes. `None` for what the host writes: the job's spec, and a claim.
    pub in_node: Option<&'a str>,
}

impl<'a> JobPath<'a> {
    /// The runner's word on how the job is doing.
    pub const STATUS: &'static str = "status.json";

    /// `path` is from the store's top. The spec counts as the first attempt's.
    pub fn parse(path: &'a str) -> Option<Self> {
        let (job, rest) = path.strip_prefix("jobs/")?.split_once('/')?;
        if rest == "job.json" {
            return Some(Self { job, attempt: 1, in_node: None });
        }
        let (attempt, rest) = rest.strip_prefix("attempt-")?.split_once('/')?;
        let in_node = if rest == "claim.json" { None } else { Some(rest.strip_prefix("node-0/")?) };
        Some(Self { job, attempt: attempt.parse().ok()?, in_node })
    }

    /// Only for the object that is created when an attempt is begun.
    pub fn of_claim(path: &'a str) -> Option<Self> {
        Self::parse(path).filter(|at| at.in_node.is_none() && path.ends_with("/claim.json"))
    }

    pub fn run_name(&self) -> String {
        run_name(self.job, self.attempt)
    }

    pub fn node_folder(&self) -> String {
        format!("jobs/{}/attempt-{}/node-0", self.job, self.attempt)
    }

    /// For a segment of the log, its offset in the whole.
    pub fn log_start(&self) -> Option<u64> {
        self.in_node?.strip_prefix("log/")?.strip_suffix(".txt")?.parse::<u64>().ok()?.checked_mul(LOG_SEGMENT)
    }
}
