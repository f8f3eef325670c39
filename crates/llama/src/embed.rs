//! Sentence embeddings for the retriever.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use groundfloor_core::{Cancel, Embedder, Error};
use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::llama_batch::LlamaBatch;

use crate::engine_error;
use crate::load::{self, Context, LoadError};

/// Sentence models were trained on short text. Longer text is embedded by its beginning.
const MOST_TOKENS: usize = 192;

pub struct SentenceModel(Mutex<Context>);

impl SentenceModel {
    pub fn load(path: &Path, threads: Option<usize>) -> Result<Self, LoadError> {
        let size = MOST_TOKENS as u32;
        let params = LlamaContextParams::default().with_embeddings(true).with_n_batch(size).with_n_ubatch(size);
        let context = load::model(path).and_then(|model| load::context(model, MOST_TOKENS, threads, params));
        context.map(|context| Self(Mutex::new(context))).map_err(|reason| LoadError::new(path, reason))
    }
}

impl Embedder for SentenceModel {
    fn embed(&self, texts: &[&str], cancel: &Cancel) -> Result<Vec<Vec<f32>>, Error> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).with_dependent_mut(|model, context| {
            let embed_one = |text: &&str| {
                cancel.check()?;
                let beginning = &text[..text.floor_char_boundary(MOST_TOKENS * 8)];
                let mut tokens = model.vocab().tokenize(beginning.as_bytes(), true, false);
                if tokens.len() > MOST_TOKENS {
                    tokens.drain(MOST_TOKENS - 1..tokens.len() - 1);
                }
                let mut batch = LlamaBatch::new(tokens.len(), 1);
                batch.add_sequence(&tokens, 0, true).map_err(engine_error)?;
                context.decode(&mut batch).map_err(engine_error)?;
                let vector = context.embeddings_seq_ith(0).map_err(engine_error)?;
                let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt().max(f32::EPSILON);
                Ok(vector.iter().map(|x| x / length).collect())
            };
            texts.iter().map(embed_one).collect()
        })
    }
}
