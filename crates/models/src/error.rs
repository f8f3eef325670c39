use std::io;
use std::path::{Path, PathBuf};

use crate::presets;

/// Why a model could not be had. Each message is whole: it includes its cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("this platform has no data folder; set GROUNDFLOOR_HOME")]
    NoHome,
    #[error(
        "unknown model `{0}`; give a preset ({presets}), a hub repository (owner/name), \
         a GGUF file or a folder of safetensors",
        presets = presets::names()
    )]
    UnknownModel(String),
    #[error("no such file or folder: {0}")]
    NoSuchPath(PathBuf),
    #[error("{0} is not a GGUF file; give a GGUF file, or the folder that holds the safetensors")]
    NotGguf(PathBuf),
    #[error("`{0}` is not in the store")]
    NotStored(String),
    #[error("`{0}` was stored by a newer groundfloor; upgrade, or remove the model and pull it again")]
    NewerFormat(String),
    /// The hub does not offer this to us; another source might.
    #[error("{what} is not available: {reason}")]
    Unavailable { what: String, reason: String },
    /// Trying again may help, and resumes.
    #[error("could not download {what}: {reason}")]
    Transfer { what: String, reason: String },
    #[error("the download of {0} does not match the hub's size and checksum, and was discarded; try again")]
    Mismatch(String),
    #[error("cannot use the hub: {0}")]
    Hub(String),
    #[error("cannot import {0}; use a GGUF of this model instead")]
    Unsupported(String),
    #[error(
        "the weights of {0} are damaged: their bytes have changed since they were stored; `groundfloor pull` with the model's name fetches them again"
    )]
    Changed(String),
    #[error("{path} is damaged: {reason}")]
    Damaged { path: PathBuf, reason: String },
    #[error("{path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn damaged(path: &Path, reason: impl ToString) -> Self {
        Self::Damaged { path: path.into(), reason: reason.to_string() }
    }
}

/// Refuses the import unless `supported`; `feature` completes "cannot import …".
pub(crate) fn require(supported: bool, feature: &str) -> Result<()> {
    if supported { Ok(()) } else { Err(Error::Unsupported(feature.into())) }
}

/// Names the file in an I/O error.
pub(crate) trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { path: path.into(), cause })
    }
}
