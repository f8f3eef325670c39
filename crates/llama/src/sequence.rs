//! The model's state for one run of tokens, and the way to any other run that reads the fewest.
//!
//! Invariant: the context holds exactly `tokens`, and `rows` are the positions in it whose logits are at hand.

use std::ops::Range;
use std::sync::Arc;

use groundfloor_core::{Cancel, Error, Work};
use llama_cpp_2::context::params::{KvCacheType, LlamaContextParams};
use llama_cpp_2::context::session::{LlamaStateSeqFlags, SeqState};
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;

use crate::cache::{Cache, common_prefix};
use crate::engine_error;
use crate::load::{self, Context};
use crate::vocab::Token;

/// Tokens to a pass. A cancelled turn stops between passes.
const BATCH: usize = 256;

/// The most positions that one pass gives logits for.
pub const MAX_ROWS: usize = 40;

/// Restoring a state costs about as much as reading this many tokens.
const RESTORE_COST: usize = 12;

pub struct Sequence {
    context: Context,
    cache: Cache<SeqState>,
    rewinds: bool,
    window: usize,
    tokens: Vec<Token>,
    rows: Range<usize>,
    /// The position of the first token of the last pass.
    pass_start: usize,
    work: Work,
}

impl Sequence {
    pub fn new(
        model: Arc<LlamaModel>,
        window: usize,
        threads: Option<usize>,
        cache_bytes: usize,
        rewinds: bool,
    ) -> Result<Self, String> {
        // On a CPU, flash attention slows the short passes that most of a turn is made of.
        let flash_attention = if load::has_gpu() {
            llama_cpp_sys_2::LLAMA_FLASH_ATTN_TYPE_AUTO
        } else {
            llama_cpp_sys_2::LLAMA_FLASH_ATTN_TYPE_DISABLED
        };
        // Where the CPU multiplies bfloat16 directly, attention over it takes half the instructions.
        let attention_type =
            if cfg!(target_feature = "avx512bf16") && !load::has_gpu() { KvCacheType::BF16 } else { KvCacheType::F16 };
        let params = LlamaContextParams::default()
            .with_n_batch(BATCH as u32)
            .with_n_ubatch(BATCH as u32)
            .with_swa_full(true)
            .with_type_k(attention_type)
            .with_type_v(attention_type)
            .with_flash_attention_policy(flash_attention);
        Ok(Self {
            context: load::context(model, window.max(BATCH), threads, params)?,
            cache: Cache::new(cache_bytes, rewinds),
            rewinds,
            window,
            tokens: Vec::new(),
            rows: 0..0,
            pass_start: 0,
            work: Work::default(),
        })
    }

    /// Whether tokens can be read on trial and taken back.
    pub fn rewinds(&self) -> bool {
        self.rewinds
    }

    /// The work done since this was last called.
    pub fn take_work(&mut self) -> Work {
        std::mem::take(&mut self.work)
    }

    /// How many of `tokens` need not be read again.
    pub fn cached(&self, tokens: &[Token]) -> usize {
        self.cache.reusable(&self.tokens, tokens).max(self.cache.coverage(tokens))
    }

    /// The logits for what follows `tokens`, if the last pass gave them.
    pub fn logits_after(&self, tokens: &[Token]) -> Option<&[f32]> {
        let position = tokens.len().checked_sub(1)?;
        (self.rows.contains(&position) && self.tokens.starts_with(tokens))
            .then(|| self.context.borrow_dependent().get_logits_ith((position - self.pass_start) as i32))
    }

    /// The logits for what follows `tokens`. If that takes a pass, it also reads what `guess` says may follow.
    pub fn predict(
        &mut self,
        tokens: &[Token],
        guess: impl FnOnce(usize) -> Vec<Token>,
        cancel: &Cancel,
    ) -> Result<&[f32], Error> {
        if self.logits_after(tokens).is_none() {
            self.seek(&tokens[..tokens.len().saturating_sub(1)])?;
            let mut guessed = if self.rewinds { guess(tokens.len() - self.tokens.len()) } else { Vec::new() };
            guessed.truncate(MAX_ROWS - 1);
            let mut trial = [tokens, &guessed].concat();
            let rows = tokens.len().saturating_sub(1)..trial.len();
            // Kernels take tokens in fours and the rest one by one, so filling up the last four is quicker.
            let unread = trial.len() - self.tokens.len();
            if self.rewinds && unread > 1 && !unread.is_multiple_of(4) && trial.len() + 4 <= self.window {
                trial.resize(self.tokens.len() + unread.next_multiple_of(4), trial[trial.len() - 1]);
            }
            self.read(&trial, rows, cancel)?;
        }
        self.logits_after(tokens).ok_or_else(|| engine_error("the prompt is empty"))
    }

    /// Sets aside the state after `tokens`, for a model that could not come back to it otherwise.
    pub fn checkpoint(&mut self, tokens: &[Token], cancel: &Cancel) -> Result<(), Error> {
        if !self.rewinds && self.cache.wants(tokens, 0) {
            self.seek(tokens)?;
            self.read(tokens, tokens.len()..tokens.len(), cancel)?;
            self.set_aside()?;
        }
        Ok(())
    }

    /// Leaves the context holding the longest prefix of `wanted` that can be had without reading.
    fn seek(&mut self, wanted: &[Token]) -> Result<(), Error> {
        self.rows = 0..0;
        let live = self.cache.reusable(&self.tokens, wanted);
        let restore = self.cache.coverage(wanted) > live + RESTORE_COST;
        if self.rewinds && self.cache.wants(&self.tokens, live) {
            if restore {
                // Marks it, so that making room for the present state does not evict it.
                self.cache.reuse(wanted);
            }
            self.set_aside()?;
        }
        if restore && self.cache.coverage(wanted) > live {
            self.clear();
            if let Some((tokens, state)) = self.cache.reuse(wanted) {
                self.context.with_dependent_mut(|_, context| context.state_seq_set(state, 0)).map_err(engine_error)?;
                self.tokens = tokens.to_vec();
            }
        }
        let keep = self.cache.reusable(&self.tokens, wanted);
        if keep < self.tokens.len() {
            match self.context.with_dependent_mut(|_, context| context.kv_cache_seq_rm(0, Some(keep as u32), None)) {
                Ok(()) => self.tokens.truncate(keep),
                Err(_) => self.clear(),
            }
        }
        Ok(())
    }

    fn set_aside(&mut self) -> Result<(), Error> {
        let state =
            self.context.borrow_dependent().state_seq_get(0, LlamaStateSeqFlags::empty()).map_err(engine_error)?;
        let bytes = state.byte_len();
        self.cache.keep(self.tokens.clone(), state, bytes);
        Ok(())
    }

    fn clear(&mut self) {
        self.tokens.clear();
        // Unlike clearing the cache, this does not spend time zeroing it. Removing a whole sequence cannot fail.
        let _ = self.context.with_dependent_mut(|_, context| context.kv_cache_seq_rm(0, None, None));
    }

    /// Extends the context to `tokens`, with logits for `rows`, which lie near their end.
    fn read(&mut self, tokens: &[Token], rows: Range<usize>, cancel: &Cancel) -> Result<(), Error> {
        debug_assert_eq!(common_prefix(&self.tokens, tokens), self.tokens.len());
        while self.tokens.len() < tokens.len() {
            cancel.check()?;
            let start = self.tokens.len();
            // Logits last only until the next pass, so all the rows go in the last one.
            let end = if tokens.len() - start <= BATCH { tokens.len() } else { (start + BATCH).min(rows.start) };
            let mut batch = LlamaBatch::new(end - start, 1);
            for (position, &token) in (start..).zip(&tokens[start..end]) {
                batch
                    .add(LlamaToken(token as i32), position as i32, &[0], rows.contains(&position))
                    .map_err(engine_error)?;
            }
            if let Err(error) = self.context.with_dependent_mut(|_, context| context.decode(&mut batch)) {
                self.clear();
                return Err(engine_error(error));
            }
            self.tokens.extend(&tokens[start..end]);
            self.pass_start = start;
            self.work += Work { generations: 0, tokens: end - start, passes: 1 };
        }
        self.rows = rows;
        Ok(())
    }
}
