use farfit_core::{Error, Result};

/// Gathers what is wrong with a request, so that the user hears all of it at once.
#[derive(Default)]
pub struct Problems(Vec<Error>);

impl Problems {
    pub fn push(&mut self, problem: Error) {
        self.0.push(problem);
    }

    pub fn check<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|problem| self.push(problem)).ok()
    }

    pub fn finish(self) -> Result<()> {
        Error::all(self.0)
    }

    /// The value that could only be built if nothing was wrong.
    pub fn finish_with<T>(self, value: Option<T>) -> Result<T> {
        self.finish()?;
        value.ok_or_else(|| Error::other("the request could not be resolved"))
    }
}
