use std::path::{Path, PathBuf};

use crate::error::{AtPath, Error, Result};
use crate::files::is_plain_name;
use crate::presets::{PRESETS, Preset};

/// What a model's name turned out to mean.
#[derive(Debug)]
pub enum Spec {
    Preset(&'static Preset),
    /// `owner/name`, or `owner/name:variant` for a quantization, or for one GGUF of several by its file name.
    Repo {
        repo: String,
        variant: Option<String>,
    },
    File(PathBuf),
    Folder(PathBuf),
}

impl Spec {
    /// A preset wins over a path, and a path that exists over a repository.
    pub fn parse(text: &str) -> Result<Self> {
        if let Some(preset) = PRESETS.iter().find(|preset| preset.name.eq_ignore_ascii_case(text)) {
            return Ok(Self::Preset(preset));
        }
        let path = Path::new(text);
        if path.is_dir() {
            return Ok(Self::Folder(path.canonicalize().at(path)?));
        }
        if path.exists() {
            // Links stay unresolved: hub caches link a well-named file to a blob named by its hash.
            return Ok(Self::File(std::path::absolute(path).at(path)?));
        }
        let (repo, variant) = text.split_once(':').map_or((text, None), |(repo, variant)| (repo, Some(variant)));
        let names_weights = repo.ends_with(".gguf") || repo.ends_with(".safetensors");
        if !names_weights && is_repo(repo) {
            Ok(Self::Repo { repo: repo.into(), variant: variant.map(Into::into) })
        } else if names_weights || (text.contains(['/', '\\']) && !text.contains("://")) {
            Err(Error::NoSuchPath(path.into()))
        } else {
            Err(Error::UnknownModel(text.into()))
        }
    }

    /// The one spelling that the store files this model under.
    pub fn id(&self) -> String {
        match self {
            Self::Preset(preset) => preset.name.into(),
            Self::Repo { repo, variant: None } => repo.clone(),
            Self::Repo { repo, variant: Some(variant) } => format!("{repo}:{variant}"),
            Self::File(path) | Self::Folder(path) => path.display().to_string(),
        }
    }

    /// The name to show to clients, which leaves out where local files are kept.
    pub fn name(&self) -> String {
        let local_name = match self {
            Self::File(path) => path.file_stem(),
            Self::Folder(path) => path.file_name(),
            Self::Preset(_) | Self::Repo { .. } => None,
        };
        local_name.map_or_else(|| self.id(), |name| name.to_string_lossy().into())
    }
}

fn is_repo(text: &str) -> bool {
    text.split_once('/').is_some_and(|(owner, name)| is_plain_name(owner) && is_plain_name(name))
}
