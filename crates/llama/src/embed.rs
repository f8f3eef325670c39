//! Sentence embeddings for the retriever.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use groundfloor_core::{Cancel, Embedder, Error};
use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use lru::LruCache;
use xxhash_rust::xxh3::xxh3_128;

use crate::disk::{Disk, DiskOptions};
use crate::engine_error;
use crate::load::{self, Context, LoadError};

/// Sentence models were trained on short text. Longer text is embedded by its beginning.
const MOST_TOKENS: usize = 192;

/// Fewer texts than this are not worth another thread, or a file.
const MANY_TEXTS: usize = 12;

/// Each step of a loop searches for the same request again, so the vectors of this many lone texts are kept.
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

pub struct SentenceModel {
    model: Arc<LlamaModel>,
    /// Each runs on its caller's thread alone: a second team of OpenMP threads would stop the chat model's spinning.
    idle: Mutex<Vec<Context>>,
    remembered: Mutex<LruCache<u128, Vec<f32>>>,
    threads: usize,
    disk: Option<Disk>,
}

impl SentenceModel {
    pub fn load(path: &Path, threads: Option<usize>, disk: Option<DiskOptions>) -> Result<Self, LoadError> {
        let fault = |reason| LoadError::new(path, reason);
        let model = load::model(path).map_err(fault)?;
        let idle = Mutex::new(vec![context(&model).map_err(fault)?]);
        let remembered = Mutex::new(LruCache::new(REMEMBERED));
        Ok(Self { model, idle, remembered, threads: crate::cpu::thread_count(threads), disk: disk.map(Disk::new) })
    }

    /// The tokens of `text`, or its first ones and true if it has more than are read.
    fn tokenize(&self, text: &str) -> (Vec<LlamaToken>, bool) {
        let beginning = &text[..text.floor_char_boundary(MOST_TOKENS * 8)];
        let mut tokens = self.model.vocab().tokenize(beginning.as_bytes(), true, false);
        let is_cut = tokens.len() > MOST_TOKENS || beginning.len() < text.len();
        if tokens.len() > MOST_TOKENS {
            tokens.drain(MOST_TOKENS - 1..tokens.len() - 1);
        }
        (tokens, is_cut)
    }

    fn recall(&self, text: &str, cancel: &Cancel) -> Result<Vec<f32>, Error> {
        let remembered = || self.remembered.lock().unwrap_or_else(PoisonError::into_inner);
        let key = xxh3_128(text.as_bytes());
        if let Some(known) = remembered().get(&key) {
            return Ok(known.clone());
        }
        let vector = self.embed_in_turn(&[text], cancel)?.concat();
        remembered().put(key, vector.clone());
        Ok(vector)
    }

    fn embed_in_turn(&self, texts: &[&str], cancel: &Cancel) -> Result<Vec<Vec<f32>>, Error> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let taken = idle().pop();
        let mut context = taken.map_or_else(|| context(&self.model).map_err(engine_error), Ok)?;
        let vectors = context.with_dependent_mut(|_, context| {
            let embed_one = |text: &&str| {
                cancel.check()?;
                let (tokens, _) = self.tokenize(text);
                let mut batch = LlamaBatch::new(tokens.len(), 1);
                batch.add_sequence(&tokens, 0, true).map_err(engine_error)?;
                context.decode(&mut batch).map_err(engine_error)?;
                let vector = context.embeddings_seq_ith(0).map_err(engine_error)?;
                let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt().max(f32::EPSILON);
                Ok(vector.iter().map(|x| x / length).collect())
            };
            texts.iter().map(embed_one).collect()
        });
        let mut idle = idle();
        if idle.len() < self.threads {
            idle.push(context);
        }
        vectors
    }
}

fn context(model: &Arc<LlamaModel>) -> Result<Context, String> {
    let size = MOST_TOKENS as u32;
    let params = LlamaContextParams::default().with_embeddings(true).with_n_batch(size).with_n_ubatch(size);
    load::context(model.clone(), MOST_TOKENS, 1, params)
}

impl Embedder for SentenceModel {
    fn embed(&self, texts: &[&str], cancel: &Cancel) -> Result<Vec<Vec<f32>>, Error> {
        if let [text] = texts {
            return Ok(vec![self.recall(text, cancel)?]);
        } else if texts.len() < MANY_TEXTS {
            return self.embed_in_turn(texts, cancel);
        }
        std::thread::scope(|scope| {
            let shares = texts.chunks(texts.len().div_ceil(self.threads).max(MANY_TEXTS / 2));
            let threads: Vec<_> = shares.map(|texts| scope.spawn(|| self.embed_in_turn(texts, cancel))).collect();
            let vectors =
                threads.into_iter().map(|thread| thread.join().map_err(|_| engine_error("a thread failed"))?);
            Ok(vectors.collect::<Result<Vec<_>, Error>>()?.concat())
        })
    }

    fn embed_catalog(&self, texts: &[&str], cancel: &Cancel) -> Result<Vec<Vec<f32>>, Error> {
        let Some(disk) = self.disk.as_ref().filter(|_| texts.len() >= MANY_TEXTS) else {
            return self.embed(texts, cancel);
        };
        let path = disk.path(format!("{texts:?}").as_bytes());
        if let Some(bytes) = disk.read(&path) {
            let floats = |vector: &[u8]| vector.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
            return Ok(bytes.chunks(bytes.len() / texts.len()).map(floats).collect());
        }
        let vectors = self.embed(texts, cancel)?;
        disk.write(path, vectors.iter().flatten().flat_map(|x| x.to_le_bytes()).collect());
        Ok(vectors)
    }

    fn count(&self, text: &str) -> Option<usize> {
        let (tokens, is_cut) = self.tokenize(text);
        (!is_cut).then_some(tokens.len())
    }
}
