//! Calls to shell functions on a login node. Arguments travel as data, so no shell ever parses a user's text.

mod errors;
mod route;
mod session;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use farfit_core::{Error, ErrorKind, Result};
use tokio::sync::Semaphore;
use tokio::time::Instant;

pub use self::route::Route;
use self::session::Session;

/// sshd allows ten on a connection, and the supervisor and the user's commands share one.
const SESSIONS: usize = 3;
/// Clusters lock out those who keep failing to log in.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(600);

pub struct Login {
    route: Route,
    idle: Mutex<Vec<Session>>,
    turns: Semaphore,
    /// Why the last try failed, and until when that stands. Held while connecting, so that the user is asked once.
    failure: tokio::sync::Mutex<Option<(Error, Instant)>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Login {
    /// Jobs with different settings open the provider again, and still share its sessions.
    pub fn shared(route: &Route) -> Arc<Self> {
        static ALL: LazyLock<Mutex<HashMap<Route, Arc<Login>>>> = LazyLock::new(Mutex::default);
        let turns = Semaphore::new(SESSIONS);
        let new = || Arc::new(Self { route: route.clone(), idle: Mutex::default(), turns, failure: None.into() });
        locked(&ALL).entry(route.clone()).or_insert_with(new).clone()
    }

    /// `words` are the function's name and its arguments. Returns what it printed.
    pub async fn call(&self, words: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        if words.iter().any(|word| word.contains('\0')) {
            return Err(Error::bad_input("a name or a setting holds a NUL character"));
        }
        let _turn = self.turns.acquire().await.map_err(Error::other)?;
        let idle = std::iter::from_fn(|| locked(&self.idle).pop()).find_map(Session::if_alive);
        let mut session = match idle {
            Some(session) => session,
            None => self.connect().await?,
        };
        // A call that fails here, or is dropped, takes its session with it.
        let reply = session.call(words, input).await.map_err(|said| errors::of_connection(&self.route, &said))?;
        locked(&self.idle).push(session);
        reply.map_err(|said| errors::of_command(&self.route, &said))
    }

    pub async fn text(&self, words: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.call(words, &[]).await?).into())
    }

    /// For the first question to a cluster. On a computer with no sign of Slurm, a profile that breaks the shell, as
    /// `exec zsh` does, must not fail the commands that ask every provider.
    pub fn unless_no_cluster(&self, error: Error) -> Error {
        if error.kind != ErrorKind::Transient || !self.route.is_a_guess() {
            return error;
        }
        Error::bad_input(format!("there is no sign of Slurm on this computer, and farfit {}", error.message))
            .hint("name a login node in slurm's `host` setting, or the folder of sbatch in `bin`")
    }

    async fn connect(&self) -> Result<Session> {
        let mut failure = self.failure.lock().await;
        if let Some((error, until)) = &*failure
            && Instant::now() < *until
            && !self.route.is_connected().await
        {
            return Err(error.clone());
        }
        let began = Instant::now();
        let opened = Session::open(self.route.shell().await?, self.route.bin.as_deref()).await?;
        let opened = opened.map_err(|said| errors::of_connection(&self.route, &said));
        // The host repeats calls, and each of them should not wait out a timeout of its own.
        let pause =
            |error: &Error| if error.kind == ErrorKind::Auth { PAUSE_AFTER_REFUSAL } else { began.elapsed() * 2 };
        *failure = opened.as_ref().err().map(|error| (error.clone(), Instant::now() + pause(error)));
        opened
    }
}
