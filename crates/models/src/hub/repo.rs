use std::path::{Path, PathBuf};

use reqwest::header::{HeaderMap, LINK};
use serde::Deserialize;

use super::checksum::Checksum;
use super::download::{Download, with_retries};
use super::{Connection, describe, transfer_failed};
use crate::error::{Error, Result};
use crate::{Progress, files};

/// What to take when a repository has several GGUFs: Q4_0 first, since CPUs run it fastest.
const PREFERRED_QUANTIZATIONS: [&str; 3] = ["Q4_0", "Q4_K_M", "Q8_0"];
/// Pages hold a thousand files.
const MAX_PAGES: usize = 20;

/// A repository and the files on its main branch.
pub struct Repo {
    pub name: String,
    files: Vec<Listed>,
    connection: Connection,
}

#[derive(Deserialize)]
struct Listed {
    #[serde(rename = "type")]
    kind: String,
    path: String,
    #[serde(default)]
    size: u64,
    oid: String,
    lfs: Option<LargeFile>,
}

#[derive(Deserialize)]
struct LargeFile {
    oid: String,
}

impl Repo {
    pub(super) fn list(connection: Connection, name: &str) -> Result<Self> {
        let mut files = Vec::new();
        let mut query = String::from("recursive=true");
        for _ in 0..MAX_PAGES {
            let (page, next): (Vec<Listed>, _) = with_retries(|| {
                let response = connection.get(&format!("/api/models/{name}/tree/main?{query}"), 0, name)?;
                let next = next_page_query(response.headers());
                Ok((response.json().map_err(|error| transfer_failed(name, describe(error)))?, next))
            })?;
            files.extend(page);
            let Some(next) = next else { break };
            query = next;
        }
        // Only listed files can be downloaded, so this is what keeps every download inside its folder.
        files.retain(|file| file.kind == "file" && file.path.split('/').all(files::is_plain_name));
        Ok(Self { name: name.into(), files, connection })
    }

    pub fn has(&self, path: &str) -> bool {
        self.files.iter().any(|file| file.path == path)
    }

    pub fn has_gguf(&self) -> bool {
        !self.ggufs().is_empty()
    }

    /// Changes when any file does.
    pub fn revision(&self) -> String {
        files::short_digest(self.files.iter().flat_map(|file| [&*file.path, &*file.oid]).collect::<String>())
    }

    /// The GGUF that `variant` names, by file name or quantization; without one, the best for us.
    pub fn choose_gguf(&self, variant: Option<&str>) -> Result<&str> {
        let ggufs = self.ggufs();
        let find = |variant: &str| ggufs.iter().copied().find(|path| is_variant(path, variant));
        let chosen = match (variant, &ggufs[..]) {
            (_, []) => return Err(self.unavailable("it holds no model in a single GGUF file")),
            (Some(variant), _) => find(variant),
            (None, &[only]) => Some(only),
            (None, _) => PREFERRED_QUANTIZATIONS.into_iter().find_map(find),
        };
        chosen
            .ok_or_else(|| self.unavailable(&format!("choose a file as {}:FILE from {}", self.name, ggufs.join(", "))))
    }

    /// Downloads a file to its own path below `folder`, where it appears only once verified.
    pub fn download(&self, path: &str, folder: &Path, progress: &mut dyn FnMut(Progress)) -> Result<PathBuf> {
        let file = self.files.iter().find(|file| file.path == path);
        let file = file.ok_or_else(|| self.unavailable(&format!("it has no file {path}")))?;
        let checksum = match &file.lfs {
            Some(large) => Checksum::sha256(&large.oid),
            None => Checksum::git_blob(&file.oid),
        };
        let checksum = checksum.ok_or_else(|| {
            self.unavailable(&format!("the hub gives no checksum for {path}; set HF_TOKEN if it is gated"))
        })?;
        let target = folder.join(path);
        let download = Download {
            connection: &self.connection,
            url_path: format!("/{}/resolve/main/{path}", self.name),
            label: format!("{}/{path}", self.name),
            size: file.size,
            checksum,
        };
        download.save(&target, progress)?;
        Ok(target)
    }

    pub fn unavailable(&self, reason: &str) -> Error {
        Error::Unavailable { what: self.name.clone(), reason: reason.into() }
    }

    /// Whole models only: not the parts of a split one, nor vision projectors or importance matrices.
    fn ggufs(&self) -> Vec<&str> {
        let is_model = |path: &&str| !["-of-0", "mmproj", "imatrix.gguf"].iter().any(|mark| path.contains(mark));
        self.files
            .iter()
            .map(|file| file.path.as_str())
            .filter(|path| path.ends_with(".gguf"))
            .filter(is_model)
            .collect()
    }
}

fn is_variant(path: &str, variant: &str) -> bool {
    let ending = format!("{variant}.gguf").to_lowercase();
    path == variant || path.to_lowercase().strip_suffix(&ending).is_some_and(|rest| rest.ends_with(['-', '.', '_']))
}

/// Only the query is taken from the link, so that the next request goes to the same hub as the last.
fn next_page_query(headers: &HeaderMap) -> Option<String> {
    let link = headers.get(LINK)?.to_str().ok()?.split(',').find(|link| link.contains("rel=\"next\""))?;
    Some(link.split_once('?')?.1.split_once('>')?.0.into())
}
