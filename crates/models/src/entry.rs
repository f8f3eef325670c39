//! One model's files in the store.
//!
//! A model is present when its manifest is, and the manifest is written last. So readers need no lock, and whatever
//! an interrupted writer leaves behind is never taken for a model.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use groundfloor_files::write_atomically;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{AtPath, Error, Result};
use crate::files;
use crate::progress::{Meter, Progress, Stage};

/// Raise this when the manifest or the importer's output changes: older entries are then fetched again.
const FORMAT: u64 = 1;
const MODELS_FOLDER: &str = "models";

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    format: u64,
    pub id: String,
    /// The repository, hub file or folder that the weights came from.
    pub origin: String,
    pub bytes: u64,
    /// Of the GGUF file as it was stored. Older records have none.
    pub checksum: Option<String>,
    /// The state of a local folder when it was imported.
    pub stamp: Option<String>,
}

pub struct Entry {
    id: String,
    pub gguf: PathBuf,
    manifest: PathBuf,
    lock: PathBuf,
    /// Holds downloads and the unfinished GGUF, on the same file system as the finished one.
    pub staging: PathBuf,
}

impl Entry {
    pub fn new(home: &Path, id: &str) -> Self {
        let key = file_key(id);
        Self {
            id: id.into(),
            gguf: home.join(MODELS_FOLDER).join(format!("{key}.gguf")),
            manifest: home.join(MODELS_FOLDER).join(format!("{key}.json")),
            lock: home.join("locks").join(&key),
            staging: home.join("staging").join(&key),
        }
    }

    /// Every entry that has a manifest, whole or not.
    pub fn all(home: &Path) -> Result<Vec<Self>> {
        let folder = home.join(MODELS_FOLDER);
        if !folder.exists() {
            return Ok(Vec::new());
        }
        let mut entries = Vec::new();
        for file in fs::read_dir(&folder).at(&folder)? {
            let path = file.at(&folder)?.path();
            if path.extension().is_some_and(|extension| extension == "json")
                && let Ok(manifest) = files::read_json::<Value>(&path)
                && let Some(id) = manifest["id"].as_str()
            {
                entries.push(Self::new(home, id));
            }
        }
        entries.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(entries)
    }

    /// The manifest, if the model is whole and in today's format.
    pub fn read(&self) -> Result<Option<Manifest>> {
        let Ok(json) = files::read_json::<Value>(&self.manifest) else { return Ok(None) };
        if json["format"].as_u64() > Some(FORMAT) {
            return Err(Error::NewerFormat(self.id.clone()));
        }
        let bytes = self.gguf.metadata().ok().map(|metadata| metadata.len());
        Ok(Manifest::deserialize(json)
            .ok()
            .filter(|manifest| manifest.format == FORMAT && Some(manifest.bytes) == bytes))
    }

    /// Waits to be the only writer. The system releases the lock when the file closes, even after a crash.
    pub fn lock(&self, progress: &mut dyn FnMut(Progress)) -> Result<File> {
        files::create_parent(&self.lock)?;
        let file = File::create(&self.lock).at(&self.lock)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                Meter::start(Stage::Waiting, &self.id, 0, 0, progress);
                file.lock().at(&self.lock)?;
            }
            Err(TryLockError::Error(error)) => return Err(error).at(&self.lock),
        }
        Ok(file)
    }

    /// Moves a finished GGUF into place and clears the staging folder. Needs the lock.
    pub fn publish(&self, gguf: &Path, origin: String, stamp: Option<String>) -> Result<()> {
        let bytes = gguf.metadata().at(gguf)?.len();
        let checksum = Some(files::checksum(gguf)?);
        let manifest = Manifest { format: FORMAT, id: self.id.clone(), origin, bytes, checksum, stamp };
        let json = serde_json::to_vec_pretty(&manifest).map_err(Into::into).at(&self.manifest)?;

        files::create_parent(&self.gguf)?;
        files::remove(&self.manifest)?;
        fs::rename(gguf, &self.gguf).at(&self.gguf)?;
        write_atomically(&self.manifest, &[&json]).at(&self.manifest)?;
        files::remove(&self.staging).map(drop)
    }

    pub fn has_files(&self) -> bool {
        self.paths().iter().any(|path| path.exists())
    }

    /// Needs the lock, whose file stays: removing it would let two writers lock different files.
    pub fn remove(&self) -> Result<()> {
        self.paths().into_iter().try_for_each(|path| files::remove(path).map(drop))
    }

    fn paths(&self) -> [&Path; 3] {
        [&self.manifest, &self.gguf, &self.staging]
    }
}

/// A preset keeps its name. Anything else gets its last part, for people, and a digest, to tell namesakes apart.
fn file_key(id: &str) -> String {
    if files::is_plain_name(id) {
        return id.into();
    }
    let last_part = id.rsplit(['/', '\\']).next().unwrap_or(id);
    let slug: String = last_part.chars().take(64).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
    format!("{slug}-{}", files::short_digest(id))
}
