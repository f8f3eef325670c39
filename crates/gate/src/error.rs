use std::fmt::Display;
use std::path::{Path, PathBuf};

/// Why a gate could not run. A wrong reply is no error: it is a [`Failure`](crate::Failure).
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {message}", path.display())]
    File { path: PathBuf, message: String },
    #[error("{}:{line}: {message}", path.display())]
    Line { path: PathBuf, line: usize, message: String },
    #[error("stopped at case {case}, which is left unscored: {reason}")]
    Stopped { case: String, reason: String },
    /// The options ask for something that the cases or the machine do not have.
    #[error("{0}")]
    Options(String),
    #[error("cannot write the report: {0}")]
    Render(String),
}

impl Error {
    pub(crate) fn file(path: &Path, message: impl Display) -> Self {
        Self::File { path: path.to_owned(), message: message.to_string() }
    }

    pub(crate) fn line(path: &Path, line: usize, message: impl Display) -> Self {
        Self::Line { path: path.to_owned(), line, message: message.to_string() }
    }
}
