//! The one place where files become text and JSON.

use std::path::Path;

use groundfloor_core::Tool;
use groundfloor_core::text::decode;
use groundfloor_files::whole_lines;
use groundfloor_wire::tools::parse_tools;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Error;

pub fn read_text(path: &Path) -> Result<String, Error> {
    let bytes = std::fs::read(path).map_err(|error| Error::file(path, error))?;
    decode(&bytes).map_err(|fault| Error::file(path, fault))
}

pub fn read_json(path: &Path) -> Result<Value, Error> {
    serde_json::from_str(&read_text(path)?).map_err(|error| Error::file(path, error))
}

pub fn read_tools(path: &Path) -> Result<Vec<Tool>, Error> {
    parse_tools(&read_json(path)?).map_err(|error| Error::file(path, error))
}

/// The lines that hold something, each with its number as an editor shows it.
pub fn numbered_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty())
}

/// Reads a JSON Lines file through `parse`, and puts the file and line on any complaint.
pub fn read_lines<T>(path: &Path, mut parse: impl FnMut(usize, Value) -> Result<T, String>) -> Result<Vec<T>, Error> {
    let bytes = std::fs::read(path).map_err(|error| Error::file(path, error))?;
    // A recording may have been cut off in its last line. A file with no other line is more likely a mistake.
    let whole = Some(whole_lines(&bytes)).filter(|whole| !whole.is_empty()).unwrap_or(&bytes);
    if whole.len() < bytes.len() {
        tracing::warn!("{}: the last line breaks off, so it is left out", path.display());
    }
    numbered_lines(&decode(whole).map_err(|fault| Error::file(path, fault))?)
        .map(|(number, line)| {
            object(line).and_then(|value| parse(number, value)).map_err(|why| Error::line(path, number, why))
        })
        .collect()
}

pub fn object(line: &str) -> Result<Value, String> {
    match serde_json::from_str(line) {
        Ok(value @ Value::Object(_)) => Ok(value),
        Ok(_) => Err("each line must hold one JSON object".into()),
        Err(error) => {
            let reason = error.to_string().replace(" at line 1 column ", " at column ");
            Err(format!("{reason}; each line must hold one whole JSON object"))
        }
    }
}

/// Deserializes, naming the field at fault.
pub fn typed<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
}
