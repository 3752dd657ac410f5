use bytes::Bytes;

use crate::Job;

/// Something that a user would want to see while a call runs.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Event {
    Note(String),
    Warning(String),
    /// Bytes moved so far in the transfer under way. It is over when `done` reaches `total`.
    Progress {
        done: u64,
        total: u64,
    },
    /// The job's state, or its reason, has changed.
    Changed(Box<Job>),
    /// The next bytes that the job printed. They need not be UTF-8, or whole lines.
    Log(Bytes),
}

/// Receives events. The call waits for it, so a slow reader costs no memory.
pub type Listener<'a> = &'a (dyn Fn(Event) + Sync);
