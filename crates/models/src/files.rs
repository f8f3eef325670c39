//! Small file chores that the store, the hub and the importer share.

use std::path::Path;
use std::{fs, io};

use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::Xxh3;

use crate::error::{AtPath, Error, Result};

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&fs::read(path).at(path)?).map_err(|error| Error::damaged(path, error))
}

pub fn read_json_if_present<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    path.exists().then(|| read_json(path)).transpose()
}

/// Removes a file or a whole folder, and says whether there was one.
pub fn remove(path: &Path) -> Result<bool> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        outcome => outcome.map(|()| true).at(path),
    }
}

pub fn create_parent(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), |parent| fs::create_dir_all(parent).at(parent))
}

/// Whether a name from outside stays below the folder or URL that it is joined to, on every platform.
pub fn is_plain_name(name: &str) -> bool {
    let is_plain_char = |c: char| c.is_ascii_alphanumeric() || "-_.+".contains(c);
    !name.is_empty() && !name.starts_with('.') && name.chars().all(is_plain_char)
}

/// A digest short enough for a file name.
pub fn short_digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..8])
}

/// A hash of every byte, quick enough to check whenever a model is loaded. It finds damage, not forgery.
pub fn checksum(path: &Path) -> Result<String> {
    let mut file = io::BufReader::with_capacity(1 << 20, fs::File::open(path).at(path)?);
    let mut hasher = Xxh3::new();
    io::copy(&mut file, &mut hasher).at(path)?;
    Ok(format!("xxh3:{:032x}", hasher.digest128()))
}
