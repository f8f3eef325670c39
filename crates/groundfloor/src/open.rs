//! From options to a floor that is ready for turns.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use groundfloor_core::{Backend, Calibration, Embedder, FloorOptions, Strategy};
use groundfloor_llama::{DiskOptions, Engine, EngineOptions, Kernels, LoadError, SentenceModel};
use groundfloor_models::{DEFAULT_MODEL, Model, Progress, RETRIEVER, Store};

use crate::calibration::{CalibrationFile, Identity, Reads, preset_with_weights};
use crate::files::FileError;

/// The name of Apple's on-device model.
pub const APPLE: &str = "apple";

/// How to get a build for this very CPU.
pub const FASTER_BUILD: &str =
    "for full speed, build again with `make build`, or with RUSTFLAGS=\"-C target-cpu=native\" before `cargo install`";

/// Which model to run, and how.
#[derive(Clone, Debug)]
pub struct Options {
    /// A preset's name, a hub repository, a GGUF file, a folder of safetensors, or [`APPLE`].
    pub model: String,
    /// A file from `groundfloor calibrate`. Without one, the default model uses the calibration that ships with it.
    pub calibration: Option<PathBuf>,
    pub profile: Option<Profile>,
    /// The room in the store for catalogs' states and indexes, which keep them warm across restarts.
    pub disk_cache_bytes: u64,
    pub engine: EngineOptions,
    pub floor: FloorOptions,
}

/// Another model's limits, to which the embedded engine can be confined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    Apple,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            model: DEFAULT_MODEL.into(),
            calibration: None,
            profile: None,
            disk_cache_bytes: 2 << 30,
            engine: EngineOptions::default(),
            floor: FloorOptions::default(),
        }
    }
}

/// What a floor is made of.
pub struct Parts {
    pub backend: Box<dyn Backend>,
    pub retriever: Option<Box<dyn Embedder>>,
    pub calibration: Calibration,
    pub model: Identity,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Fetch(#[from] groundfloor_models::Error),
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error(transparent)]
    Calibration(#[from] FileError),
    #[error(transparent)]
    Apple(#[from] groundfloor_apple::Unavailable),
    #[error("a server that is running this model says that {0}")]
    Broken(String),
    #[error("tier {name}: {reason}")]
    Tier { name: String, reason: String },
}

/// A model that has been fetched and matched with its calibration, but not loaded.
pub(crate) struct Fetched {
    pub options: Options,
    /// Apple's model has no file.
    stored: Option<Model>,
    pub model: Identity,
    pub calibration: CalibrationFile,
}

impl Options {
    /// Fetches what is not stored yet, then loads it. This blocks: call it outside any async runtime.
    pub fn load(&self, on_progress: &mut dyn FnMut(Progress)) -> Result<Parts, OpenError> {
        let fetched = self.fetch(on_progress)?;
        let backend = fetched.load()?;
        let retriever = (self.floor.strategy == Strategy::Grounded).then(|| self.open_retriever(on_progress)).flatten();
        Ok(Parts { backend, retriever: boxed(retriever), calibration: fetched.calibration.heads, model: fetched.model })
    }

    /// Checks that the model is sound and that the calibration suits it. Says whether a checksum vouches for its bytes.
    ///
    /// A model without one is loaded, which shows gross damage. What is not stored yet is fetched.
    pub fn check(&self, on_progress: &mut dyn FnMut(Progress)) -> Result<bool, OpenError> {
        let mut fetched = self.fetch(on_progress)?;
        if let Some(fault) = crate::sharing::fault_of_lender(&fetched.socket(&Store::open()?)) {
            return Err(OpenError::Broken(fault));
        }
        if fetched.stored.as_ref().map(Model::verify).transpose()? == Some(true) {
            return Ok(true);
        }
        fetched.options.engine.cache_bytes = 0;
        fetched.load().map(|_| false)
    }

    pub(crate) fn fetch(&self, on_progress: &mut dyn FnMut(Progress)) -> Result<Fetched, OpenError> {
        // Read first, so that a mistyped name costs no download.
        let file = self.calibration.as_deref().map(CalibrationFile::read).transpose()?;
        let stored = (self.model != APPLE).then(|| Store::open()?.fetch(&self.model, on_progress)).transpose()?;
        let model = match (&stored, self.profile) {
            (None, _) => Identity { name: APPLE.into(), weights: APPLE.into() },
            (Some(stored), None) => Identity { name: stored.name.clone(), weights: stored.fingerprint()? },
            (Some(stored), Some(Profile::Apple)) => {
                Identity { name: stored.name.clone(), weights: format!("{} as {APPLE}", stored.fingerprint()?) }
            }
        };
        let preset = stored.as_ref().and_then(|stored| stored.preset).or_else(|| preset_with_weights(&model.weights));
        let reads = if stored.is_some() && self.profile.is_none() { Reads::Logits(preset) } else { Reads::Words };
        let calibration = CalibrationFile::choose(file.zip(self.calibration.as_deref()), &model, reads)?;
        let mut options = self.clone();
        options.engine.template =
            options.engine.template.or(preset.and_then(|preset| preset.template).map(String::from));
        Ok(Fetched { options, stored, model, calibration })
    }

    /// Someone offline with a model file of their own should still get answers, so a failure here is only a warning.
    pub(crate) fn open_retriever(&self, on_progress: &mut dyn FnMut(Progress)) -> Option<Arc<dyn Embedder>> {
        let mut open = || -> Result<Arc<dyn Embedder>, OpenError> {
            let stored = Store::open()?.fetch_verified(RETRIEVER, on_progress)?;
            Ok(Arc::new(SentenceModel::load(&stored.path, self.engine.threads, self.disk(stored.fingerprint()?)?)?))
        };
        open()
            .inspect_err(|error| tracing::warn!("no retriever, so tools are ranked by their words alone: {error}"))
            .ok()
    }

    fn disk(&self, weights: String) -> Result<Option<DiskOptions>, OpenError> {
        let folder = Store::open()?.home().join("cache");
        Ok((self.disk_cache_bytes > 0).then_some(DiskOptions { folder, most_bytes: self.disk_cache_bytes, weights }))
    }
}

impl Fetched {
    pub fn load(&self) -> Result<Box<dyn Backend>, OpenError> {
        let Some(stored) = &self.stored else { return Ok(groundfloor_apple::system()?) };
        if Kernels::detect().are_slow() {
            tracing::warn!("this build does not use all of this CPU's instructions; {FASTER_BUILD}");
        }
        let mut options = self.options.engine.clone();
        if self.options.profile.is_none() {
            options.disk = options.disk.or(self.options.disk(self.model.weights.clone())?);
        }
        // Loading keeps one core busy, so the check costs little time on another.
        let (verified, engine) = std::thread::scope(|scope| {
            let verifying = scope.spawn(|| stored.verify());
            let engine = Engine::load(&stored.path, &options);
            (verifying.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), engine)
        });
        verified?;
        let engine = Box::new(engine?);
        Ok(if self.options.profile.is_some() { groundfloor_apple::profile(engine) } else { engine })
    }

    /// The model's file, unless it is Apple's.
    pub fn path(&self) -> Option<&Path> {
        self.stored.as_ref().map(|stored| stored.path.as_path())
    }
}

pub(crate) fn boxed(retriever: Option<Arc<dyn Embedder>>) -> Option<Box<dyn Embedder>> {
    retriever.map(|retriever| Box::new(retriever) as _)
}
