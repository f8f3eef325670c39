//! From options to a floor that is ready for turns.

use groundfloor_core::{Embedder, Floor, FloorOptions, Strategy};
use groundfloor_llama::{Engine, EngineOptions, LoadError, SentenceModel};
use groundfloor_models::{DEFAULT_MODEL, Progress, RETRIEVER, Store};

/// Which model to run, and how.
pub struct Options {
    /// A preset's name, a hub repository, a GGUF file or a folder of safetensors.
    pub model: String,
    pub engine: EngineOptions,
    pub floor: FloorOptions,
}

impl Default for Options {
    fn default() -> Self {
        Self { model: DEFAULT_MODEL.into(), engine: EngineOptions::default(), floor: FloorOptions::default() }
    }
}

pub struct Opened {
    pub floor: Floor,
    /// The model's short name.
    pub model: String,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Fetch(#[from] groundfloor_models::Error),
    #[error(transparent)]
    Load(#[from] LoadError),
}

impl Options {
    /// Fetches what is not stored yet, then loads it. This blocks: call it outside any async runtime.
    pub fn open(self, on_progress: &mut dyn FnMut(Progress)) -> Result<Opened, OpenError> {
        let store = Store::open()?;
        let model = store.fetch(&self.model, on_progress)?;
        let engine = Engine::load(&model.path, &self.engine)?;
        let retriever = match self.floor.strategy {
            // Someone offline with a model file of their own should still get answers.
            Strategy::Grounded => open_retriever(&store, self.engine.threads, on_progress)
                .inspect_err(|error| tracing::warn!("no retriever, so tools are ranked by their words alone: {error}"))
                .ok(),
            _ => None,
        };
        Ok(Opened { floor: Floor::new(Box::new(engine), retriever, self.floor), model: model.name })
    }
}

fn open_retriever(
    store: &Store,
    threads: Option<usize>,
    on_progress: &mut dyn FnMut(Progress),
) -> Result<Box<dyn Embedder>, OpenError> {
    Ok(Box::new(SentenceModel::load(&store.fetch(RETRIEVER, on_progress)?.path, threads)?))
}
