//! Files as people save them. Every error names the file, and the line or the field.

use std::path::Path;

use anyhow::{Context, anyhow};
use groundfloor::{Tool, wire};
use serde_json::Value;

/// Reads a text file and gives it to `parse`.
pub fn read<T>(path: &Path, parse: impl FnOnce(&str) -> anyhow::Result<T>) -> anyhow::Result<T> {
    let parsed = || parse(&decode(&std::fs::read(path)?)?);
    parsed().with_context(|| path.display().to_string())
}

pub fn read_json<T>(path: &Path, parse: impl FnOnce(Value) -> anyhow::Result<T>) -> anyhow::Result<T> {
    read(path, |text| parse(wire::json::parse(text.as_bytes())?))
}

pub fn read_tools(path: &Path) -> anyhow::Result<Vec<Tool>> {
    read_json(path, |catalog| Ok(wire::tools::parse_tools(&catalog)?))
}

/// UTF-8 text without its byte-order mark and carriage returns.
pub fn decode(bytes: &[u8]) -> anyhow::Result<String> {
    let text = str::from_utf8(bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
        anyhow!("line {line} is not UTF-8 text")
    })?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}
