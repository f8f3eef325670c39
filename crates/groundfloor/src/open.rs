//! From options to a floor that is ready for turns.

use std::path::PathBuf;

use groundfloor_core::{Backend, Calibration, Embedder, Floor, FloorOptions, Strategy};
use groundfloor_llama::{Engine, EngineOptions, LoadError, SentenceModel};
use groundfloor_models::{DEFAULT_MODEL, Progress, RETRIEVER, Store};

use crate::calibration::{self, CalibrationError, CalibrationFile, Identity};

/// Which model to run, and how.
pub struct Options {
    /// A preset's name, a hub repository, a GGUF file or a folder of safetensors.
    pub model: String,
    /// A file from `groundfloor calibrate`. Without one, the default model uses the calibration that ships with it.
    pub calibration: Option<PathBuf>,
    pub engine: EngineOptions,
    pub floor: FloorOptions,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            model: DEFAULT_MODEL.into(),
            calibration: None,
            engine: EngineOptions::default(),
            floor: FloorOptions::default(),
        }
    }
}

pub struct Opened {
    pub floor: Floor,
    /// The model's short name.
    pub model: String,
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
    Calibration(#[from] CalibrationError),
}

impl Options {
    /// Fetches what is not stored yet, then loads it. This blocks: call it outside any async runtime.
    pub fn open(self, on_progress: &mut dyn FnMut(Progress)) -> Result<Opened, OpenError> {
        let Parts { backend, retriever, calibration, model } = self.load(on_progress)?;
        Ok(Opened { floor: Floor::new(backend, retriever, calibration, self.floor), model: model.name })
    }

    pub fn load(&self, on_progress: &mut dyn FnMut(Progress)) -> Result<Parts, OpenError> {
        let file =
            self.calibration.as_deref().map(|path| CalibrationFile::read(path).map(|file| (file, path))).transpose()?;
        let store = Store::open()?;
        let stored = store.fetch(&self.model, on_progress)?;
        let model = Identity { weights: stored.fingerprint()?, name: stored.name };
        let calibration = match file {
            Some((file, path)) => file.heads_for(&model, path)?,
            None => calibration::shipped(&model),
        };
        let engine = Engine::load(&stored.path, &EngineOptions { disk: Some(groundfloor_llama::DiskOptions { folder: store.home().join("cache"), most_bytes: 2 << 30, weights: model.weights.clone() }), ..self.engine.clone() })?;
        let retriever = match self.floor.strategy {
            // Someone offline with a model file of their own should still get answers.
            Strategy::Grounded => open_retriever(&store, self.engine.threads, on_progress)
                .inspect_err(|error| tracing::warn!("no retriever, so tools are ranked by their words alone: {error}"))
                .ok(),
            _ => None,
        };
        Ok(Parts { backend: Box::new(engine), retriever, calibration, model })
    }
}

fn open_retriever(
    store: &Store,
    threads: Option<usize>,
    on_progress: &mut dyn FnMut(Progress),
) -> Result<Box<dyn Embedder>, OpenError> {
    Ok(Box::new(SentenceModel::load(&store.fetch(RETRIEVER, on_progress)?.path, threads, None)?))
}
