//! The `Backend` contract, met with a chat GGUF.

mod generate;
mod score;

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use groundfloor_core::{Backend, Cancel, Choice, Cost, Error, Generated, Generation, Next, Prompt, Scored};

use crate::chat::Chat;
use crate::disk::{Disk, DiskOptions};
use crate::grammar::Grammars;
use crate::load::{self, LoadError};
use crate::memory;
use crate::reader::{Logits, Reader};
use crate::sample::log_total;
use crate::scheduler::Scheduler;
use crate::slots::common_prefix;
use crate::vocab::{MOST_BYTES_A_TOKEN, Token, Vocab};
use score::settle;

const DEFAULT_WINDOW: usize = 8192;

const STATE_LENGTH: usize = 2048;

/// More than any template takes to open a reply.
const REPLY_HEADER_TOKENS: usize = 10;

/// A catalog's state is written to disk at once if it has this many tokens. A shorter one must first come again.
const SAVED_AT_FIRST_SIGHT: usize = 1024;

/// The last logits of this many steps are kept, since a turn's next step often starts from them.
const KEPT_LOGITS: usize = 6;

#[derive(Clone, Debug)]
pub struct EngineOptions {
    /// Tokens that a prompt and its output may hold. By default 8192, or the model's own window if that is smaller.
    pub window: Option<usize>,
    /// By default, one for each core.
    pub threads: Option<usize>,
    /// Memory for the states of earlier prompts.
    pub cache_bytes: usize,
    /// Where the states of catalogs are kept between runs.
    pub disk: Option<DiskOptions>,
    /// Keep nothing from one generation to the next, as a model behind a sealed interface does.
    pub forgets: bool,
    /// A chat template to use in the place of the file's own.
    pub template: Option<String>,
}

impl Default for EngineOptions {
    fn default() -> Self {
        Self { window: None, threads: None, cache_bytes: 1 << 30, disk: None, forgets: false, template: None }
    }
}

pub struct Engine {
    pub(crate) vocab: Arc<Vocab>,
    chat: Chat,
    grammars: Grammars,
    window: usize,
    cells: usize,
    rewinds: bool,
    forgets: bool,
    pub(crate) scheduler: Scheduler,
    readers: AtomicU64,
    recent: Mutex<Vec<Logits>>,
    disk: Option<Disk>,
}

impl Engine {
    pub fn load(path: &Path, options: &EngineOptions) -> Result<Self, LoadError> {
        Self::open(path, options, true).map_err(|reason| LoadError::new(path, reason))
    }

    /// Without `rewind`, any model is run as a recurrent one must be: with checkpoints and no drafts.
    pub(crate) fn open(path: &Path, options: &EngineOptions, rewind: bool) -> Result<Self, String> {
        let model = load::model(path)?;
        let trained = model.n_ctx_train() as usize;
        let window = options.window.unwrap_or(DEFAULT_WINDOW.min(trained));
        if window == 0 || window > trained {
            return Err(format!("the window must be between 1 and the model's own {trained} tokens, not {window}"));
        }
        let own_template = || Some(model.chat_template(None).ok()?.as_c_str().to_string_lossy().into_owned());
        let template = options.template.clone().or_else(own_template);
        let template = template.ok_or("it has no chat template, so it is not a chat model")?;
        let vocab = Arc::new(Vocab::new(model.clone())?);
        let chat = Chat::new(&template, vocab.bos_and_eos())?;
        let rewinds = rewind && !model.is_recurrent() && !model.is_hybrid();
        let cells = memory::cell_count(&model, window, if options.forgets { 0 } else { options.cache_bytes });
        // Building the grammars' tables takes about as long as clearing the cache.
        let (grammars, scheduler) = std::thread::scope(|scope| {
            let grammars = scope.spawn(|| Grammars::new(vocab.clone()));
            let scheduler = memory::start(model, cells, options.threads, rewinds);
            (grammars.join().unwrap_or_else(|_| Err("its vocabulary cannot be used".into())), scheduler)
        });
        let engine = Self {
            grammars: grammars?,
            scheduler: scheduler?,
            vocab,
            chat,
            window,
            cells,
            rewinds,
            forgets: options.forgets,
            readers: AtomicU64::new(0),
            recent: Mutex::default(),
            disk: options.disk.clone().filter(|_| rewinds).map(Disk::new),
        };
        engine.try_a_pass()?;
        Ok(engine)
    }

    /// One token goes through nearly every weight, so most damage shows here and not in a client's turn.
    fn try_a_pass(&self) -> Result<(), String> {
        let tokens = &self.vocab.ends()[..1];
        let mut reader = self.reader(tokens);
        reader.forgets = true;
        let outcome = reader.predict(tokens, |_| Vec::new(), &Cancel::default()).map(drop);
        outcome.map_err(|error| self.fault().unwrap_or(error.to_string()))
    }

    /// Text that is far too long is refused without being tokenized.
    pub(crate) fn render(&self, prompt: &Prompt) -> Result<String, Error> {
        let text = self.chat.render(prompt, &|text| self.vocab.disarm(text))?;
        if text.len() > self.window * MOST_BYTES_A_TOKEN {
            return Err(Error::Overflow {
                needed: self.vocab.estimate(&text).max(self.window + 1),
                window: self.window,
            });
        }
        Ok(text)
    }

    pub(crate) fn tokenize(&self, prompt: &Prompt) -> Result<Vec<Token>, Error> {
        Ok(self.vocab.tokenize_prompt(&self.render(prompt)?))
    }

    fn reader(&self, tokens: &[Token]) -> Reader<'_> {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let last = recent.iter().rposition(|logits| logits.after(tokens).is_some()).map(|at| recent.remove(at));
        Reader {
            scheduler: &self.scheduler,
            id: self.readers.fetch_add(1, Ordering::Relaxed),
            rewinds: self.rewinds,
            forgets: self.forgets,
            last: last.unwrap_or_default(),
            cost: Cost { prompt_tokens: tokens.len(), cached_tokens: tokens.len(), ..Cost::default() },
        }
    }

    /// Runs `work` on `tokens` of `prompt` that need `room` more, and counts the cost.
    fn run<T>(
        &self,
        (prompt, tokens): (&Prompt, &[Token]),
        room: usize,
        cancel: &Cancel,
        work: impl FnOnce(&mut Reader) -> Result<T, Error>,
    ) -> Result<Scored<T>, Error> {
        if tokens.len() + room > self.window {
            return Err(Error::Overflow { needed: tokens.len() + room, window: self.window });
        }
        let mut reader = self.reader(tokens);
        if !self.rewinds && !self.forgets {
            // Templates rewrite a reply's header once the reply is history, so the state is kept from before it.
            let conversation = self.tokenize(&Prompt { calls: Vec::new(), next: Next::Anything, ..prompt.clone() })?;
            reader.absorb(&conversation[..conversation.len().saturating_sub(REPLY_HEADER_TOKENS)], cancel)?;
            self.scheduler.release(reader.id, false);
        }
        let value = work(&mut reader)?;
        reader.cost.work.generations = reader.cost.work.passes.min(1);
        if !self.forgets {
            let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
            recent.push(std::mem::take(&mut reader.last));
            let surplus = recent.len().saturating_sub(KEPT_LOGITS);
            recent.drain(..surplus);
        }
        Ok(Scored { value, cost: reader.cost })
    }

    /// The token that would begin a call after `prompt`, whose tokens are `tokens`.
    fn call_token(&self, tokens: &[Token], prompt: &Prompt) -> Result<Option<Token>, Error> {
        let calling = self.tokenize(&Prompt { next: Next::Name, ..prompt.clone() })?;
        Ok(calling.get(common_prefix(tokens, &calling)).copied())
    }
}

impl Backend for Engine {
    fn window(&self) -> usize {
        self.window
    }

    fn count_prompt(&self, prompt: &Prompt) -> Result<usize, Error> {
        match self.tokenize(prompt) {
            Err(Error::Overflow { needed, .. }) => Ok(needed),
            tokens => Ok(tokens?.len()),
        }
    }

    fn capacity(&self) -> usize {
        self.cells
    }

    fn fault(&self) -> Option<String> {
        self.scheduler.fault()
    }

    fn prepare(&self, [one, other]: &[Prompt; 2], cancel: &Cancel) -> Result<Cost, Error> {
        let Some(disk) = &self.disk else { return Ok(Cost::default()) };
        let mut tokens = self.tokenize(one)?;
        tokens.truncate(common_prefix(&tokens, &self.tokenize(other)?));
        if tokens.len() >= self.window {
            return Err(Error::Overflow { needed: tokens.len() + 1, window: self.window });
        }
        let key = tokens.iter().flat_map(|token| token.to_le_bytes()).chain([crate::cpu::wants_bf16().into()]);
        let (path, tokens) = (disk.path(&key.collect::<Vec<u8>>()), Arc::<[Token]>::from(tokens));
        let (mut reader, wanted) = (self.reader(&[]), tokens.clone());
        let is_held = self.scheduler.with(move |model| model.holds(&wanted))?;
        if !is_held && let Some(state) = disk.read(&path) {
            self.scheduler.with(move |model| model.import(&tokens, &state))?;
        } else if (is_held || tokens.len() >= SAVED_AT_FIRST_SIGHT) && disk.lacks(&path) {
            reader.absorb(&tokens, cancel)?;
            let id = reader.id;
            if let Some(state) = self.scheduler.with(move |model| model.export(&tokens, id))? {
                disk.write(path, state);
            }
        }
        Ok(reader.cost)
    }

    fn count_text(&self, text: &str) -> usize {
        self.vocab.estimate(text)
    }

    fn generate(
        &self,
        generation: &Generation,
        cancel: &Cancel,
        on_text: &mut dyn FnMut(&str),
    ) -> Result<Generated, Error> {
        self.write(generation, cancel, on_text)
    }

    fn score(
        &self,
        prompt: &Prompt,
        choices: &[Choice],
        margin: f32,
        cancel: &Cancel,
    ) -> Result<Scored<Vec<f32>>, Error> {
        let (tokens, mut candidates) = self.candidates(prompt, choices)?;
        let room =
            candidates.iter().map(|candidate| candidate.tokens.len().saturating_sub(tokens.len())).max().unwrap_or(0);
        self.run((prompt, &tokens), room, cancel, |reader| {
            settle(reader, &mut candidates, margin, cancel)?;
            Ok(candidates.iter().map(|candidate| candidate.score).collect())
        })
    }

    fn urge_to_call(&self, prompt: &Prompt, cancel: &Cancel) -> Result<Scored<f32>, Error> {
        let tokens = self.tokenize(prompt)?;
        let call_token = self.call_token(&tokens, prompt)?;
        self.run((prompt, &tokens), 1, cancel, |reader| {
            let logits = reader.predict(&tokens, |_| Vec::new(), cancel)?;
            // After a call, models differ in how they begin the next one, but not in how they stop.
            let (marked, sign) =
                if prompt.calls.is_empty() { (call_token.as_slice(), 1.0) } else { (self.vocab.ends(), -1.0) };
            let mut others = logits.to_vec();
            let marked: Vec<f32> =
                marked.iter().map(|&token| std::mem::replace(&mut others[token as usize], f32::NEG_INFINITY)).collect();
            Ok(sign * (log_total(&marked) - log_total(&others)))
        })
    }

    /// Logits are a linear map of the hidden state, so an even sample of them carries it, and needs no extra pass.
    fn state(&self, prompt: &Prompt, cancel: &Cancel) -> Result<Scored<Vec<f32>>, Error> {
        let tokens = self.tokenize(prompt)?;
        self.run((prompt, &tokens), 1, cancel, |reader| {
            let logits = reader.predict(&tokens, |_| Vec::new(), cancel)?;
            // The first quarter of a vocabulary holds its common tokens, whose rows were trained the most.
            let step = (logits.len() / 4 / STATE_LENGTH).max(1);
            let sample: Vec<f32> = logits.iter().step_by(step).take(STATE_LENGTH).copied().collect();
            let mean = sample.iter().sum::<f32>() / sample.len() as f32;
            Ok(sample.iter().map(|logit| logit - mean).collect())
        })
    }
}
