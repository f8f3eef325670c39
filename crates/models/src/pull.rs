//! Makes a model's GGUF in a staging folder, from whichever source its name leads to.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::hub::Repo;
use crate::import::{self, Blueprint};
use crate::presets::{Preset, Source};
use crate::spec::Spec;
use crate::{Hub, Precision, Progress, files, gguf};

pub struct Pull<'a> {
    pub hub: &'a Hub,
    pub staging: &'a Path,
    pub progress: &'a mut dyn FnMut(Progress),
}

pub struct Pulled {
    pub gguf: PathBuf,
    pub origin: String,
}

impl Pull<'_> {
    pub fn run(&mut self, spec: &Spec) -> Result<Pulled> {
        match spec {
            Spec::Preset(preset) => self.preset(preset),
            Spec::Repo { repo, variant } => {
                let repo = self.hub.repo(repo)?;
                if repo.has_gguf() {
                    return self.gguf(&repo, variant.as_deref());
                }
                match variant.as_deref().map(str::to_uppercase).as_deref() {
                    None | Some("Q4_0") => self.safetensors(&repo, Precision::Q4),
                    Some("Q8_0") => self.safetensors(&repo, Precision::Q8),
                    Some(_) => Err(repo.unavailable("it holds no model in a GGUF file, and an import is Q4_0 or Q8_0")),
                }
            }
            Spec::Folder(folder) => self.import(&Blueprint::read(folder)?, spec.id(), Precision::Q4),
            Spec::File(path) => Err(Error::NotStored(path.display().to_string())),
        }
    }

    /// Moves on only from a source that is refused. A broken transfer is better resumed than swapped for a larger one.
    fn preset(&mut self, preset: &Preset) -> Result<Pulled> {
        let mut refusals = String::from("none of its sources is");
        for source in preset.sources {
            match self.source(source) {
                Err(refusal @ Error::Unavailable { .. }) => {
                    tracing::debug!(%refusal, "passing over a source");
                    refusals += &format!("\n  {refusal}");
                }
                outcome => return outcome,
            }
        }
        Err(Error::Unavailable { what: preset.name.into(), reason: refusals })
    }

    fn source(&mut self, source: &Source) -> Result<Pulled> {
        match *source {
            Source::Gguf { repo, file } => self.gguf(&self.hub.repo(repo)?, Some(file)),
            Source::Safetensors { repo, precision } => self.safetensors(&self.hub.repo(repo)?, precision),
        }
    }

    fn gguf(&mut self, repo: &Repo, variant: Option<&str>) -> Result<Pulled> {
        let file = repo.choose_gguf(variant)?;
        let gguf = repo.download(file, self.staging, self.progress)?;
        gguf::check_magic(&gguf)?;
        Ok(Pulled { gguf, origin: format!("{}:{file}", repo.name) })
    }

    fn safetensors(&mut self, repo: &Repo, precision: Precision) -> Result<Pulled> {
        let has_weights = repo.has(import::SINGLE_FILE) || repo.has(import::SHARD_INDEX);
        if !has_weights || !repo.has(import::CONFIG) {
            return Err(repo.unavailable("it holds neither a GGUF file nor a model in safetensors"));
        }
        // A folder for each revision, so that files left by an earlier try never mix with newer ones.
        let folder = self.staging.join(repo.revision());
        for file in import::DESCRIPTION_FILES.iter().filter(|file| repo.has(file)) {
            repo.download(file, &folder, self.progress)?;
        }
        // A model that cannot be imported is refused here, before gigabytes are downloaded.
        let blueprint = Blueprint::read(&folder).inspect_err(|_| drop(files::remove(&folder)))?;
        for file in import::weight_files(&folder)? {
            repo.download(&file, &folder, self.progress)?;
        }
        self.import(&blueprint, repo.name.clone(), precision)
    }

    fn import(&mut self, blueprint: &Blueprint, origin: String, precision: Precision) -> Result<Pulled> {
        let gguf = self.staging.join("imported.gguf");
        let name = origin.rsplit(['/', '\\']).next().unwrap_or(&origin);
        blueprint.write(name, &gguf, precision, self.progress)?;
        Ok(Pulled { gguf, origin })
    }
}
