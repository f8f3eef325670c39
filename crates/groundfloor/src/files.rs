//! Files as people save them. Every error names the file, and the line or the field.

use std::path::{Path, PathBuf};

use groundfloor_core::Tool;
pub use groundfloor_core::text::decode;
use groundfloor_wire as wire;

#[derive(Debug, thiserror::Error)]
#[error("{}: {reason}", path.display())]
pub struct FileError {
    path: PathBuf,
    reason: String,
}

impl FileError {
    pub(crate) fn new(path: &Path, reason: impl ToString) -> Self {
        Self { path: path.into(), reason: reason.to_string() }
    }
}

/// Reads a text file and gives it to `parse`.
pub fn read<T, E: ToString>(path: &Path, parse: impl FnOnce(&str) -> Result<T, E>) -> Result<T, FileError> {
    let bytes = std::fs::read(path).map_err(|error| FileError::new(path, error))?;
    parse(&decode(&bytes).map_err(|fault| FileError::new(path, fault))?).map_err(|fault| FileError::new(path, fault))
}

/// Reads a catalog of tools in OpenAI's, Anthropic's or MCP's form.
pub fn read_tools(path: impl AsRef<Path>) -> Result<Vec<Tool>, FileError> {
    read(path.as_ref(), |text| wire::tools::parse_tools(&wire::json::parse(text.as_bytes())?))
}
